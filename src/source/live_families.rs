//! Most changes are in the families that have a process. A store builds only their runs again, so
//! that the cost of a new line does not grow with the history.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::model::{Id, Run, Snapshot, families};

/// The runs of some whole families, with their positions in one snapshot.
#[derive(Default)]
pub struct LiveFamilies(HashMap<Id, usize>);

impl LiveFamilies {
    /// The families of the runs that `is_live` accepts. See [`families`] for `other_sessions`.
    pub fn new<'a>(
        snapshot: &'a Snapshot,
        is_live: impl Fn(&Run) -> bool,
        other_sessions: impl Fn(&Run) -> &'a [Id],
    ) -> Self {
        let live = snapshot
            .runs
            .iter()
            .map(Arc::as_ref)
            .filter(|run| is_live(run));
        let runs = families(&snapshot.runs, live.collect(), other_sessions);
        let ids = snapshot.runs.iter().map(|run| &run.id).zip(0..);
        let members = ids.filter(|(id, _)| runs.contains(*id));
        Self(members.map(|(id, at)| (id.clone(), at)).collect())
    }

    pub fn has(&self, run: &Id) -> bool {
        self.0.contains_key(run)
    }

    pub fn ids(&self) -> impl Iterator<Item = &Id> {
        self.0.keys()
    }

    /// The runs as `whole` has them.
    pub fn runs<'a>(&self, whole: &'a Snapshot) -> impl Iterator<Item = &'a Arc<Run>> {
        self.0.values().map(|&position| &whole.runs[position])
    }

    /// Puts `part`, which was built from these families alone, into `whole`. Returns the same `Arc`
    /// if nothing has changed. `None` if the change can concern other runs or the store's warnings.
    pub fn replace(&self, whole: &Arc<Snapshot>, part: &Snapshot) -> Option<Arc<Snapshot>> {
        if part.runs.len() != self.0.len() {
            return None;
        }
        let mut next = Arc::clone(whole);
        for run in &part.runs {
            let position = *self.0.get(&run.id)?;
            let known = &whole.runs[position];
            if !is_in_same_place(known, run) {
                return None;
            }
            if known != run {
                Arc::make_mut(&mut next).runs[position] = Arc::clone(run);
            }
            let (old, new) = (&whole.context, &part.context);
            if old.receipts.get(&run.id) != new.receipts.get(&run.id)
                || old.slots_held.get(&run.id) != new.slots_held.get(&run.id)
            {
                let context = &mut Arc::make_mut(&mut next).context;
                copy_entry(&new.receipts, &mut context.receipts, &run.id);
                copy_entry(&new.slots_held, &mut context.slots_held, &run.id);
            }
        }
        Some(next)
    }
}

fn is_in_same_place(known: &Run, run: &Run) -> bool {
    (&known.requester, known.created_at, &known.flaw) == (&run.requester, run.created_at, &run.flaw)
}

fn copy_entry<T: Clone>(from: &BTreeMap<Id, T>, to: &mut BTreeMap<Id, T>, id: &Id) {
    match from.get(id) {
        Some(value) => to.insert(id.clone(), value.clone()),
        None => to.remove(id),
    };
}

/// Calls `work` while one table of a store has only the entries with these keys.
pub fn with_only<'a, S, Entry, T>(
    store: &mut S,
    table: fn(&mut S) -> &mut BTreeMap<Id, Entry>,
    keys: impl Iterator<Item = &'a Id>,
    work: impl FnOnce(&mut S) -> T,
) -> T {
    let part = keys
        .filter_map(|key| table(store).remove_entry(key))
        .collect();
    let others = std::mem::replace(table(store), part);
    let result = work(store);
    let part = std::mem::replace(table(store), others);
    table(store).extend(part);
    result
}

//! Work is listed and counted once. A session that one runtime runs in another program belongs to
//! that runtime's run, and is left out of the other program's source.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use super::store::Store;
use crate::model::{Id, Role, Run, Snapshot};

/// A store can learn the id of a live session late, so the stores are asked again this often.
const ASK_INTERVAL: Duration = Duration::from_secs(2);

/// The stores that are shown together. A clone shares the list.
#[derive(Clone, Debug, Default)]
pub struct OpenStores(Arc<Mutex<Vec<Weak<dyn Store>>>>);

/// The sessions of one store that belong to the runs of others.
pub(super) struct ClaimedSessions {
    own: Weak<dyn Store>,
    stores: OpenStores,
    /// A session stays here after its run was deleted.
    claimed: HashSet<Id>,
    /// The sessions that no store had claimed when the stores were last asked.
    unclaimed: HashSet<Id>,
    asked: Option<(Instant, usize)>,
    is_any_unclaimed_live: bool,
    /// The store's last snapshot, and what is shown of it.
    last: Option<(Arc<Snapshot>, Arc<Snapshot>)>,
}

impl ClaimedSessions {
    /// Adds the store to the open ones.
    pub fn new(store: &Arc<dyn Store>, stores: &OpenStores) -> Self {
        let own = Arc::downgrade(store);
        stores.0.lock().push(own.clone());
        Self {
            own,
            stores: stores.clone(),
            claimed: HashSet::default(),
            unclaimed: HashSet::default(),
            asked: None,
            is_any_unclaimed_live: false,
            last: None,
        }
    }

    /// Returns the same `Arc` while neither the snapshot nor the claims have changed.
    pub fn leave_out(&mut self, stored: Arc<Snapshot>) -> Arc<Snapshot> {
        self.last.take_if(|(known, _)| !Arc::ptr_eq(known, &stored));
        let store_count = self.stores.0.lock().len();
        let is_due = self.asked.is_some_and(|(at, count)| {
            count != store_count || (self.is_any_unclaimed_live && at.elapsed() > ASK_INTERVAL)
        });
        if self.last.is_none() || is_due {
            self.update_claims(&stored, is_due);
        }
        let (_, shown) = self
            .last
            .get_or_insert_with(|| (Arc::clone(&stored), without(&stored, &self.claimed)));
        Arc::clone(shown)
    }

    fn update_claims(&mut self, stored: &Snapshot, is_due: bool) {
        let is_scripted = |run: &Run| {
            run.role
                == Role::Session {
                    is_interactive: false,
                }
        };
        let mut open: Vec<&Run> = stored.runs.iter().map(Arc::as_ref).collect();
        open.retain(|run| is_scripted(run) && !self.claimed.contains(&run.id));
        let is_any_new = open.iter().any(|run| !self.unclaimed.contains(&run.id));
        // A store may write a session's id only when that session's turn ends.
        let may_have_ended = self.is_any_unclaimed_live && !open.iter().any(|run| run.is_live());
        if is_any_new || may_have_ended || (is_due && !open.is_empty()) {
            let owned = self.ask_stores();
            for run in open.extract_if(.., |run| owned.contains(&run.id)) {
                self.claimed.insert(run.id.clone());
                self.last = None;
            }
            self.unclaimed = open.iter().map(|run| run.id.clone()).collect();
        } else if is_due {
            self.asked = None;
        }
        self.is_any_unclaimed_live = open.iter().any(|run| run.is_live());
    }

    /// A store that cannot be read claims nothing, so that its sessions are at least listed.
    fn ask_stores(&mut self) -> HashSet<Id> {
        let stores = self.stores.0.lock().clone();
        let others = stores.iter().filter(|store| !store.ptr_eq(&self.own));
        let owned = others.filter_map(|store| store.upgrade()?.owned_sessions().ok());
        let owned = owned.flatten().collect();
        self.asked = Some((Instant::now(), stores.len()));
        owned
    }
}

/// The snapshot without these sessions, and without the runs under them.
fn without(stored: &Arc<Snapshot>, sessions: &HashSet<Id>) -> Arc<Snapshot> {
    if sessions.is_empty() {
        return Arc::clone(stored);
    }
    let mut children = HashMap::<&Id, Vec<&Id>>::default();
    for run in &stored.runs {
        children
            .entry(&run.requester)
            .or_default()
            .push(&run.session);
    }
    let mut left_out = HashSet::default();
    let mut unvisited = Vec::from_iter(sessions);
    while let Some(session) = unvisited.pop() {
        left_out.insert(session);
        unvisited.extend(children.remove(session).unwrap_or_default());
    }
    let mut shown = Snapshot::clone(stored);
    shown.runs.retain(|run| !left_out.contains(&run.session));
    Arc::new(shown)
}

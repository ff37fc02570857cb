//! The difference between two snapshots, so that only changes cross the link.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::activity::{Activities, Activity, Cause, Usage, UsageScope};
use crate::model::{Context, Id, Run, Session, Snapshot};

/// A large change is sent in parts, so that a slow link is still seen to be alive.
const PIECES_PER_PART: usize = 200;

/// The changed entries of a table. `None` removes an entry.
type TableChanges<Item> = BTreeMap<Id, Option<Item>>;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Delta {
    /// The new list of runs, or the next part of it.
    runs: Vec<RunsPiece>,
    /// The fields of the context, apart from the three tables below.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    context: TableChanges<Value>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    sessions: TableChanges<Session>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    activity: TableChanges<Result<Activity, Cause>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    usage: TableChanges<Result<Arc<Usage>, Cause>>,
    /// The usage that the client had requested before this snapshot was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    usage_scope: Option<UsageScope>,
    /// Another part follows.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    more: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum RunsPiece {
    /// The runs of the previous list, from the first position up to the second.
    Keep(usize, usize),
    Put(Arc<Run>),
}

/// The host's side. It remembers what the client has.
#[derive(Default)]
pub struct DeltaEncoder {
    sent: Snapshot,
    sent_fields: BTreeMap<Id, Value>,
    /// Set it before reading the snapshot that it applies to.
    pub usage_scope: Option<UsageScope>,
}

impl DeltaEncoder {
    /// The parts, at least one, that bring the client to `snapshot`.
    pub fn advance(&mut self, snapshot: Snapshot) -> Result<Vec<Delta>> {
        let mut pieces = pieces(&self.sent.runs, &snapshot.runs).into_iter();
        let mut parts = Vec::new();
        while pieces.len() > PIECES_PER_PART {
            parts.push(Delta {
                runs: pieces.by_ref().take(PIECES_PER_PART).collect(),
                more: true,
                ..Delta::default()
            });
        }
        let old = &self.sent.context;
        let new = &snapshot.context;
        let fields = fields_of(new)?;
        parts.push(Delta {
            runs: pieces.collect(),
            context: changes(&self.sent_fields, &fields),
            sessions: changes(&old.sessions, &new.sessions),
            activity: shared_changes(&old.activities.running, &new.activities.running),
            usage: shared_changes(&old.activities.usage, &new.activities.usage),
            usage_scope: self.usage_scope,
            more: false,
        });
        self.sent = snapshot;
        self.sent_fields = fields;
        Ok(parts)
    }
}

/// The context as JSON fields, without its large tables.
fn fields_of(context: &Context) -> Result<BTreeMap<Id, Value>> {
    let mut small = context.clone();
    small.sessions.clear();
    small.activities.running = Arc::default();
    small.activities.usage = Arc::default();
    Ok(serde_json::from_value(serde_json::to_value(small)?)?)
}

fn pieces(old: &[Arc<Run>], new: &[Arc<Run>]) -> Vec<RunsPiece> {
    let positions: HashMap<&str, usize> = old.iter().map(|run| &*run.run_id).zip(0..).collect();
    let mut pieces = Vec::new();
    for run in new {
        let is_unchanged = |&at: &usize| Arc::ptr_eq(&old[at], run) || old[at] == *run;
        let kept = positions.get(&*run.run_id).copied().filter(is_unchanged);
        match (kept, pieces.last_mut()) {
            (Some(at), Some(RunsPiece::Keep(_, end))) if *end == at => *end += 1,
            (Some(at), _) => pieces.push(RunsPiece::Keep(at, at + 1)),
            (None, _) => pieces.push(RunsPiece::Put(Arc::clone(run))),
        }
    }
    pieces
}

fn changes<'a, Item: Clone + PartialEq + 'a>(
    old: impl IntoIterator<Item = (&'a Id, &'a Item)>,
    new: impl IntoIterator<Item = (&'a Id, &'a Item)>,
) -> TableChanges<Item> {
    let mut removed: HashMap<_, _> = old.into_iter().collect();
    let mut changes = TableChanges::new();
    for (key, item) in new {
        if removed.remove(key) != Some(item) {
            changes.insert(key.clone(), Some(item.clone()));
        }
    }
    changes.extend(removed.into_keys().map(|key| (key.clone(), None)));
    changes
}

/// A table that has not changed keeps its `Arc`, and is not compared.
fn shared_changes<Item: Clone + PartialEq>(
    old: &Arc<HashMap<Id, Item>>,
    new: &Arc<HashMap<Id, Item>>,
) -> TableChanges<Item> {
    if Arc::ptr_eq(old, new) {
        return TableChanges::new();
    }
    changes(old.iter(), new.iter())
}

fn apply_changes<Item>(table: &mut BTreeMap<Id, Item>, changes: TableChanges<Item>) {
    for (key, item) in changes {
        match item {
            Some(item) => table.insert(key, item),
            None => table.remove(&key),
        };
    }
}

fn apply_shared_changes<Item: Clone>(
    table: &mut Arc<HashMap<Id, Item>>,
    changes: TableChanges<Item>,
) {
    for (key, item) in changes {
        match item {
            Some(item) => Arc::make_mut(table).insert(key, item),
            None => Arc::make_mut(table).remove(&key),
        };
    }
}

/// The client's side. It rebuilds the host's snapshots.
#[derive(Default)]
pub struct DeltaDecoder {
    runs: Vec<Arc<Run>>,
    /// The next list of runs, until its last part has come.
    arriving: Vec<Arc<Run>>,
    fields: BTreeMap<Id, Value>,
    sessions: BTreeMap<Id, Session>,
    activities: Activities,
    /// The usage that the host had been asked for when it made the last snapshot.
    pub usage_scope: Option<UsageScope>,
}

impl DeltaDecoder {
    /// The new snapshot, once its last part has come.
    pub fn apply(&mut self, delta: Delta) -> Result<Option<Snapshot>> {
        self.receive_runs(delta.runs)?;
        if delta.more {
            return Ok(None);
        }
        self.runs = std::mem::take(&mut self.arriving);
        self.usage_scope = delta.usage_scope;
        apply_changes(&mut self.fields, delta.context);
        apply_changes(&mut self.sessions, delta.sessions);
        apply_shared_changes(&mut self.activities.running, delta.activity);
        apply_shared_changes(&mut self.activities.usage, delta.usage);
        let mut context: Context = serde_json::from_value(serde_json::to_value(&self.fields)?)?;
        context.sessions = self.sessions.clone();
        context.activities.running = Arc::clone(&self.activities.running);
        context.activities.usage = Arc::clone(&self.activities.usage);
        Ok(Some(Snapshot {
            runs: self.runs.clone(),
            context,
        }))
    }

    fn receive_runs(&mut self, pieces: Vec<RunsPiece>) -> Result<()> {
        // A small frame must not multiply the list by keeping the same runs many times.
        let mut keepable = self.runs.len();
        for piece in pieces {
            match piece {
                RunsPiece::Put(run) => self.arriving.push(run),
                RunsPiece::Keep(start, end) => {
                    let kept = self
                        .runs
                        .get(start..end)
                        .filter(|kept| kept.len() <= keepable);
                    let kept = kept.context("it refers to runs that it never sent")?;
                    keepable -= kept.len();
                    self.arriving.extend_from_slice(kept);
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::*;

    /// What arrives, and how many bytes it took.
    fn carry(
        encoder: &mut DeltaEncoder,
        decoder: &mut DeltaDecoder,
        snapshot: &Snapshot,
    ) -> (Snapshot, usize) {
        let mut arrived = None;
        let mut bytes = 0;
        for part in encoder.advance(snapshot.clone()).unwrap() {
            let json = serde_json::to_vec(&part).unwrap();
            bytes += json.len();
            arrived = decoder
                .apply(serde_json::from_slice(&json).unwrap())
                .unwrap();
        }
        (arrived.unwrap(), bytes)
    }

    #[test]
    fn one_changed_run_of_a_thousand_costs_one_run_and_the_rest_keep_their_memory() {
        let runs = (0..1000).map(|number| Arc::new(collector(&format!("c{number}"))));
        let mut snapshot = Snapshot {
            runs: runs.collect(),
            context: up(),
        };
        let mut encoder = DeltaEncoder::default();
        let mut decoder = DeltaDecoder::default();
        let (first, whole) = carry(&mut encoder, &mut decoder, &snapshot);
        snapshot.runs[500] = Arc::new(collector("c500").yielded(0));
        let (second, change) = carry(&mut encoder, &mut decoder, &snapshot);
        assert_eq!(second, snapshot);
        assert!(change < whole / 500, "{change} of {whole}");
        assert!(Arc::ptr_eq(&first.runs[999], &second.runs[999]));
    }

    fn snapshots() -> impl Strategy<Value = Snapshot> {
        let runs = prop::collection::btree_map(0..9_u8, 0..2_i64, 0..9)
            .prop_map(Vec::from_iter)
            .prop_shuffle();
        let sessions = prop::collection::btree_map("[a-c]", any::<bool>(), 0..3);
        (runs, sessions, any::<bool>()).prop_map(|(runs, sessions, is_up)| {
            let session = |running| Session {
                running,
                ..Session::default()
            };
            let run = |(name, age): (u8, i64)| Arc::new(announce(&name.to_string()).ended(age));
            let sessions = sessions.into_iter();
            Snapshot {
                runs: runs.into_iter().map(run).collect(),
                context: Context {
                    sessions: sessions
                        .map(|(key, on)| (key.into(), session(on)))
                        .collect(),
                    ..if is_up { up() } else { down() }
                },
            }
        })
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn the_client_rebuilds_every_snapshot(history in prop::collection::vec(snapshots(), 1..5)) {
            let mut encoder = DeltaEncoder::default();
            let mut decoder = DeltaDecoder::default();
            for snapshot in history {
                prop_assert_eq!(carry(&mut encoder, &mut decoder, &snapshot).0, snapshot);
            }
        }

        #[test]
        fn keeping_runs_never_makes_the_list_longer(snapshot in snapshots(), keeps in prop::collection::vec((0..12_usize, 0..12_usize), 0..4)) {
            let mut encoder = DeltaEncoder::default();
            let mut decoder = DeltaDecoder::default();
            carry(&mut encoder, &mut decoder, &snapshot);
            let runs = keeps.into_iter().map(|(start, end)| RunsPiece::Keep(start, end)).collect();
            if let Ok(Some(changed)) = decoder.apply(Delta { runs, ..Delta::default() }) {
                prop_assert!(changed.runs.len() <= snapshot.runs.len());
            }
        }
    }
}

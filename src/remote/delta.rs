//! The difference between two snapshots, so that only changes cross the wire.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::dialect::Dialect;
use crate::model::{Context, Id, Run, Session, Snapshot};

/// A large change goes in parts, so that a slow link is still seen to be alive.
const PIECES_PER_PART: usize = 200;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Delta {
    /// The new list of runs, or the next stretch of it.
    runs: Vec<Piece>,
    /// The fields of the context that changed, but for its sessions.
    #[serde(skip_serializing_if = "Map::is_empty")]
    context: Map<String, Value>,
    /// `None` for a session that is gone.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    sessions: BTreeMap<Id, Option<Session>>,
    /// Another part follows.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    more: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Piece {
    /// The runs from one position of the previous list up to another.
    Keep(usize, usize),
    Put(Arc<Run>),
}

/// The host's side: remembers what the client has.
#[derive(Default)]
pub struct Feed {
    sent: Snapshot,
    fields: Map<String, Value>,
}

impl Feed {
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
        let fields = fields(&snapshot.context)?;
        let mut context = fields.clone();
        context.retain(|name, value| self.fields.get(name) != Some(value));
        let (old, new) = (&self.sent.context.sessions, &snapshot.context.sessions);
        let changed = |key: &&Id| old.get(*key) != new.get(*key);
        let sessions = old.keys().chain(new.keys()).filter(changed);
        parts.push(Delta {
            runs: pieces.collect(),
            context,
            sessions: sessions
                .map(|key| (key.clone(), new.get(key).cloned()))
                .collect(),
            more: false,
        });
        (self.sent, self.fields) = (snapshot, fields);
        Ok(parts)
    }
}

fn fields(context: &Context) -> Result<Map<String, Value>> {
    let without_sessions = Context {
        sessions: BTreeMap::new(),
        ..context.clone()
    };
    let mut fields: Map<String, Value> =
        serde_json::from_value(serde_json::to_value(without_sessions)?)?;
    fields.insert(
        "dialect".into(),
        serde_json::to_value(Dialect::of(context))?,
    );
    Ok(fields)
}

/// Fills in the fields that an older host does not send.
fn context_from(received: &Map<String, Value>) -> Result<Context> {
    let dialect = received.get("dialect").context("it names no dialect")?;
    let mut all = fields(&Dialect::deserialize(dialect)?.context())?;
    all.extend(received.clone());
    Ok(serde_json::from_value(Value::Object(all))?)
}

fn pieces(old: &[Arc<Run>], new: &[Arc<Run>]) -> Vec<Piece> {
    let positions: HashMap<&str, usize> = old.iter().map(|run| &*run.run_id).zip(0..).collect();
    let mut pieces = Vec::new();
    for run in new {
        let unchanged = |&at: &usize| Arc::ptr_eq(&old[at], run) || old[at] == *run;
        let kept = positions.get(&*run.run_id).copied().filter(unchanged);
        match (kept, pieces.last_mut()) {
            (Some(at), Some(Piece::Keep(_, end))) if *end == at => *end += 1,
            (Some(at), _) => pieces.push(Piece::Keep(at, at + 1)),
            (None, _) => pieces.push(Piece::Put(Arc::clone(run))),
        }
    }
    pieces
}

/// The client's side: rebuilds the host's snapshots.
#[derive(Default)]
pub struct Mirror {
    runs: Vec<Arc<Run>>,
    arriving: Vec<Arc<Run>>,
    fields: Map<String, Value>,
    sessions: BTreeMap<Id, Session>,
}

impl Mirror {
    /// The new snapshot, once its last part has come.
    pub fn apply(&mut self, delta: Delta) -> Result<Option<Snapshot>> {
        let mut unclaimed = self.runs.len();
        for piece in delta.runs {
            match piece {
                Piece::Put(run) => self.arriving.push(run),
                Piece::Keep(start, end) => {
                    let kept = self.runs.get(start..end);
                    let kept = kept.filter(|kept| kept.len() <= unclaimed);
                    let kept = kept.context("it refers to runs that it never sent")?;
                    unclaimed -= kept.len();
                    self.arriving.extend_from_slice(kept);
                }
            }
        }
        if delta.more {
            return Ok(None);
        }
        self.runs = std::mem::take(&mut self.arriving);
        self.fields.extend(delta.context);
        for (key, session) in delta.sessions {
            match session {
                Some(session) => self.sessions.insert(key, session),
                None => self.sessions.remove(&key),
            };
        }
        let context = Context {
            sessions: self.sessions.clone(),
            ..context_from(&self.fields)?
        };
        let runs = self.runs.clone();
        Ok(Some(Snapshot { runs, context }))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::*;

    /// What arrives, and how many bytes it took.
    fn carry(feed: &mut Feed, mirror: &mut Mirror, snapshot: &Snapshot) -> (Snapshot, usize) {
        let (mut arrived, mut bytes) = (None, 0);
        for part in feed.advance(snapshot.clone()).unwrap() {
            let json = serde_json::to_vec(&part).unwrap();
            bytes += json.len();
            arrived = mirror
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
        let (mut feed, mut mirror) = Default::default();
        let (first, whole) = carry(&mut feed, &mut mirror, &snapshot);
        snapshot.runs[500] = Arc::new(collector("c500").yielded(0));
        let (second, change) = carry(&mut feed, &mut mirror, &snapshot);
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
        fn the_mirror_equals_every_snapshot(history in prop::collection::vec(snapshots(), 1..5)) {
            let (mut feed, mut mirror) = Default::default();
            for snapshot in history {
                prop_assert_eq!(carry(&mut feed, &mut mirror, &snapshot).0, snapshot);
            }
        }

        #[test]
        fn no_change_conjures_runs(snapshot in snapshots(), keeps in prop::collection::vec((0..12_usize, 0..12_usize), 0..4)) {
            let (mut feed, mut mirror) = Default::default();
            carry(&mut feed, &mut mirror, &snapshot);
            let runs = keeps.into_iter().map(|(start, end)| Piece::Keep(start, end)).collect();
            if let Ok(Some(changed)) = mirror.apply(Delta { runs, ..Delta::default() }) {
                prop_assert!(changed.runs.len() <= snapshot.runs.len());
            }
        }
    }
}

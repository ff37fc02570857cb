//! Everything that one source holds at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::activity::Activities;
use super::native::NativeContext;
use super::{Code, Id, Receipt, Run, Thresholds};
use crate::support::clock::Millis;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// Every run, with its older generations. A row that has not changed keeps its `Arc`.
    pub runs: Vec<Arc<Run>>,
    pub context: Context,
}

/// What a source knows besides its runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Context {
    pub release: Option<String>,
    /// The name of the runtime whose rules the runs follow.
    pub runtime: String,
    /// What this release of the runtime can do. Each runtime names its own features.
    pub features: BTreeSet<String>,
    pub gateway: Gateway,
    /// Why the store is never edited, whatever its gateway does.
    pub edits_refused: Option<String>,
    /// How many collectors of one group may run at once.
    pub slots: Option<u32>,
    /// Inputs that wait for a session's next turn.
    pub inputs: Vec<Input>,
    /// The sessions of the runs that are still open, and of their parents.
    pub sessions: BTreeMap<Id, Session>,
    /// What their parents' transcripts show of results, by the child's run id. Without an entry, it is unknown.
    pub receipts: BTreeMap<Id, Receipt>,
    /// The runs whose findings the operator has dismissed: the one with this code, or else all.
    pub dismissed: BTreeMap<Id, Option<Code>>,
    /// The parents whose last spawn was refused because finished children hold their slots, and when.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub slots_held: BTreeMap<Id, Millis>,
    /// The runs whose processes were seen a moment ago. Their program may still be writing what became of them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub just_lost_process: BTreeSet<Id>,
    /// The limits from the viewer's config.
    pub thresholds: Thresholds,
    pub warnings: Vec<String>,
    /// Some files cannot be read, so every sum may be too low. A warning gives the cause.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub may_lack_runs: bool,
    /// Only the live runs have been read so far, so no count is known.
    #[serde(skip)]
    pub is_preview: bool,
    /// The source's clock minus ours.
    pub clock_offset: Millis,
    /// The last time for which the machine slept while we followed the source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_sleep: Option<Range<Millis>>,
    pub wal_bytes: u64,
    pub activities: Activities,
    pub native: NativeContext,
}

/// Puts each run in an `Arc`. A run that has not changed keeps the one that it has in `earlier`.
pub fn share_unchanged<'a>(
    runs: impl IntoIterator<Item = Run>,
    earlier: impl IntoIterator<Item = &'a Arc<Run>>,
) -> Vec<Arc<Run>> {
    let earlier = foldhash::HashMap::from_iter(earlier.into_iter().map(|run| (&run.id, run)));
    let share = |run: Run| match earlier.get(&run.id) {
        Some(&known) if **known == run => Arc::clone(known),
        _ => Arc::new(run),
    };
    runs.into_iter().map(share).collect()
}

impl Snapshot {
    /// It compares only pointers, so a run that was read again can count as another.
    pub fn has_same_runs(&self, other: &Self) -> bool {
        self.runs
            .iter()
            .map(Arc::as_ptr)
            .eq(other.runs.iter().map(Arc::as_ptr))
    }
}

impl Context {
    pub fn is_dismissed(&self, id: &str, code: Code) -> bool {
        let dismissed = self.dismissed.get(id);
        dismissed.is_some_and(|only| only.is_none_or(|only| only == code))
    }

    pub fn has(&self, feature: impl Into<&'static str>) -> bool {
        self.features.contains(feature.into())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Gateway {
    Up {
        pid: Option<u32>,
        since: Option<Millis>,
    },
    #[default]
    Down,
    /// We cannot tell, for this reason. Edits are refused.
    Unknown(String),
    /// The runtime works without a gateway.
    NotNeeded,
}

impl Gateway {
    pub fn is_up(&self) -> bool {
        matches!(self, Self::Up { .. })
    }

    pub fn word(&self) -> &'static str {
        match self {
            Self::Up { .. } => "up",
            Self::Down => "down",
            Self::Unknown(_) => "unknown",
            Self::NotNeeded => "none",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub id: Id,
    /// The session that it waits for.
    pub session: Id,
    pub kind: InputKind,
    /// The run id whose completion it carries.
    pub from: Option<Id>,
    /// The input's state in the source's own words, such as `pending` or `queued`.
    pub state: String,
    pub since: Millis,
    pub attempts: u32,
    pub next_at: Option<Millis>,
    pub last_error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum InputKind {
    SessionQueue,
    /// The session has accepted it, and no turn has read it yet.
    PendingInput,
    /// The input is an event in an inbox that is kept on disk.
    Event,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Session {
    /// A turn is executing in it, as far as the source can tell.
    pub running: bool,
    pub active_at: Option<Millis>,
    /// The runtime has given up restarting it.
    pub wedged: bool,
    /// How many tokens its model takes, if the runtime stores that with the session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_window: Option<u32>,
}

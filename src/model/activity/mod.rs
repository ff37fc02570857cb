//! What runs are doing, what they have cost, and the tool calls that they have made.
//!
//! A snapshot always has the [`Activity`] of its running runs, because rules read it. [`Usage`]
//! takes a whole transcript to sum, so a snapshot has it only after someone has requested it.

mod last_turn;
mod live;
mod log;
mod usage;

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub use last_turn::{
    AnswerDigest, CutOffCall, HandedDown, Incomplete, LastTurn, RefusedSpawns, RepeatedWork,
};
pub use live::{Activity, Doing, ModelFailure, Pattern, Quota, RecentCall, Repetition};
pub use log::{
    CallResult, LogCursor, LogEntry, LogPage, ModelCall, RunLog, StreamCursor, ToolCall,
};
pub use usage::{Usage, UsageScope};

use super::Id;

/// Why something could not be read. It is not yet safe for a terminal.
pub type Cause = Arc<str>;
pub type ActivityTable = HashMap<Id, Result<Activity, Cause>>;

/// What a source knows about the work of its runs. Runs are found by their stable id.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Activities {
    /// One entry for each live run and session.
    pub running: Arc<ActivityTable>,
    /// One entry for each run or session whose last turn was recent, and went wrong.
    pub last_turns: Arc<HashMap<Id, LastTurn>>,
    /// One entry for each run whose transcript has been summed. The table is copied at each change,
    /// so its entries are shared.
    pub usage: Arc<HashMap<Id, Result<Arc<Usage>, Cause>>>,
    /// The runs that the source is still going to sum for the first time. `None` when it has
    /// finished, or when nobody has requested usage.
    pub summing: Option<UsageScope>,
    /// What the runs that the runtime has deleted had spent, by the nearest session above them that it still has.
    pub deleted: Arc<HashMap<Id, Usage>>,
    /// The models whose calls have no cost, because they have no price.
    pub unpriced_models: Vec<String>,
}

/// A table that has not changed keeps its `Arc`, so most comparisons read no entry.
impl PartialEq for Activities {
    fn eq(&self, other: &Self) -> bool {
        self.summing == other.summing
            && self.deleted == other.deleted
            && self.last_turns == other.last_turns
            && self.unpriced_models == other.unpriced_models
            && (Arc::ptr_eq(&self.running, &other.running) || self.running == other.running)
            && (Arc::ptr_eq(&self.usage, &other.usage) || self.usage == other.usage)
    }
}

//! The spans of the swarm that is selected in the waterfall.

use std::sync::Weak;

use crate::model::trace::{Trace, TracedRun};
use crate::model::{Id, Report};
use crate::support::clock::Millis;

/// Each run's whole log is read, so a larger swarm is traced only in parts.
pub const MAX_TRACED_RUNS: usize = 300;

/// The node under which all runs are traced.
#[derive(PartialEq)]
pub struct TracedSwarm {
    pub source: usize,
    pub node: Id,
    /// A session that works on beside its runs would be the whole critical path. So its own spans
    /// count only while the cursor is on it.
    pub includes_node: bool,
}

pub struct LoadedTrace {
    pub swarm: TracedSwarm,
    /// It is weak, so that a trace which is no longer shown keeps no old report in memory.
    pub report: Weak<Report>,
    pub trace: Trace,
}

#[derive(Default)]
pub struct TraceView {
    pub loaded: Option<LoadedTrace>,
    /// When the read that is in progress began.
    pub reading_since: Option<Millis>,
    /// The same swarm is not read again before this time.
    pub rests_until: Millis,
}

impl TraceView {
    pub fn run(&self, source: usize, id: &Id) -> Option<&TracedRun> {
        let loaded = self
            .loaded
            .as_ref()
            .filter(|loaded| loaded.swarm.source == source)?;
        loaded.trace.runs.iter().find(|run| run.id == *id)
    }
}

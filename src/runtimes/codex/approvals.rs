//! Tells a command that waits for a person's approval from one that runs.
//!
//! Codex writes nothing when it asks. But a call that wants to leave the sandbox starts its
//! command only once it is approved, and every command has its thread's id in its environment.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::commands;
use super::thread::CodexThread;
use crate::model::Id;
use crate::transcript::activity::PendingApproval;

/// Looking for a command reads the environment of every process, so an answer is kept this long.
const SEARCH_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct ApprovalWatch {
    /// Whether each thread's open call has started a command, and when that was looked for.
    searches: HashMap<Id, (bool, Instant)>,
}

impl ApprovalWatch {
    pub fn pending(&mut self, thread: &CodexThread) -> Option<PendingApproval> {
        // A call that a rule approves needs a moment to start its command.
        let escalation = thread.turns.escalation.as_ref();
        let Some(&(_, called_at)) = escalation.filter(|_| !thread.stamp.is_recent()) else {
            self.searches.remove(&thread.id);
            return None;
        };
        let known = self.searches.get(&thread.id);
        let has_started = match known.filter(|(_, at)| at.elapsed() < SEARCH_INTERVAL) {
            Some(&(has_started, _)) => has_started,
            None => {
                let has_started = commands::has_command_since(&thread.id, called_at);
                let search = (has_started, Instant::now());
                self.searches.insert(thread.id.clone(), search);
                has_started
            }
        };
        (!has_started).then(PendingApproval::default)
    }
}

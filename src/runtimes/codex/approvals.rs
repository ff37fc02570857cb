//! Tells a call that waits for a person's approval from one that runs.
//!
//! Codex writes nothing when it asks. But an approved patch ends at once, and an approved command
//! has a process with its thread's id in the environment.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::commands;
use super::thread::CodexThread;
use crate::model::Id;
use crate::support::clock::Millis;
use crate::transcript::activity::PendingApproval;

/// Looking for a command reads the environment of every process, so an answer is kept this long.
const SEARCH_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct ApprovalWatch {
    searches: HashMap<Id, CommandSearch>,
}

/// The last search for the command of a thread's open call.
struct CommandSearch {
    called_at: Millis,
    has_started: bool,
    searched_at: Instant,
}

impl ApprovalWatch {
    pub fn pending(&mut self, thread: &CodexThread) -> Option<PendingApproval> {
        // A call that needs no approval takes a moment to start its command.
        let call = thread.turns.askable_call.as_ref();
        let Some(call) = call.filter(|_| !thread.stamp.is_recent()) else {
            self.searches.remove(&thread.id);
            return None;
        };
        let is_current = self.searches.get(&thread.id).is_some_and(|known| {
            known.called_at == call.at
                && (known.has_started || known.searched_at.elapsed() < SEARCH_INTERVAL)
        });
        if !is_current {
            let search = CommandSearch {
                called_at: call.at,
                has_started: commands::has_command_since(&thread.id, call.at),
                searched_at: Instant::now(),
            };
            self.searches.insert(thread.id.clone(), search);
        }
        (!self.searches.get(&thread.id)?.has_started).then(PendingApproval::default)
    }
}

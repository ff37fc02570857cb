//! What a plan needs to know about a thread besides the report.

use serde::{Deserialize, Serialize};

/// What kind of process a lock's holder is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Program {
    /// The shared daemon, which runs the threads of every terminal.
    Daemon,
    /// A server that another program has started, such as an editor. It too runs many sessions.
    Server,
    /// `codex exec`, which ends with its turn.
    Exec,
    /// `codex --no-daemon`.
    Terminal,
    Unknown,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ThreadFacts {
    /// The Codex home that has the thread.
    pub home: String,
    /// `None` if the thread is not loaded.
    pub program: Option<Program>,
    /// The id of the turn that is running.
    pub turn: Option<String>,
}

impl Program {
    pub fn runs_many_sessions(self) -> bool {
        matches!(self, Self::Daemon | Self::Server)
    }
}

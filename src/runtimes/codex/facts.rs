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
    /// The turn is a review, which a thread of its own carries out.
    pub is_in_review: bool,
    pub is_archived: bool,
    /// This is read only for a session that is not loaded.
    pub settings: TurnSettings,
}

/// What a session's last turn ran with. `codex exec resume` would take these from the config.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TurnSettings {
    pub model: Option<String>,
    pub effort: Option<String>,
    pub model_provider: Option<String>,
    pub cwd: Option<String>,
}

impl Program {
    pub fn runs_many_sessions(self) -> bool {
        matches!(self, Self::Daemon | Self::Server)
    }
}

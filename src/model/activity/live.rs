//! What one running run is doing now. None of its text is safe for a terminal yet.

use serde::{Deserialize, Serialize};

use crate::support::clock::Millis;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Activity {
    /// `None` if nothing executes the run, as after a crash, or if the source cannot tell.
    pub doing: Option<Doing>,
    /// When it began what it is doing.
    pub since: Option<Millis>,
    /// Its latest sign of life: a message, a tool call, a tool's result or streamed text.
    pub last_active_at: Option<Millis>,
    /// Like `last_active_at`, but a call that only repeats the call before it does not count.
    pub last_progress_at: Option<Millis>,
    /// Present if its newest two or more answered calls are identical.
    pub repetition: Option<Repetition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Doing {
    /// A tool call is open. Of several, this is the oldest.
    Tool { name: Box<str> },
    /// It waits for the model's answer.
    Model,
    /// A tool call waits for a person to approve it.
    Approval {
        tool: Box<str>,
        command: Box<str>,
        expires_at: Option<Millis>,
    },
}

/// Consecutive answered calls with the same name, arguments and result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repetition {
    pub tool: Box<str>,
    pub count: u32,
    /// When the first of them was made.
    pub since: Millis,
}

impl Doing {
    /// The word that JSON and the metrics use.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Tool { .. } => "tool",
            Self::Model => "model",
            Self::Approval { .. } => "approval",
        }
    }

    pub fn tool(&self) -> Option<&str> {
        match self {
            Self::Tool { name } | Self::Approval { tool: name, .. } => Some(name),
            Self::Model => None,
        }
    }
}

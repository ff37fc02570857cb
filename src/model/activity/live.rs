//! What one live run or session is doing now. None of its text is safe for a terminal yet.

use serde::{Deserialize, Serialize};

use crate::support::clock::Millis;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Activity {
    /// `None` if nothing executes the run, as after a crash, or if the source cannot tell.
    pub doing: Option<Doing>,
    /// The run's process is stopped, as by Ctrl-Z.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_suspended: bool,
    /// When the run began what it is doing.
    pub since: Option<Millis>,
    /// The run's latest sign of life: a message, a tool call, a tool's result or streamed text.
    pub last_active_at: Option<Millis>,
    /// Like `last_active_at`, but a call that brings nothing new does not count.
    pub last_progress_at: Option<Millis>,
    /// Present if its newest answered calls brought nothing new.
    pub repetition: Option<Repetition>,
    /// The open call waits for the run's children.
    pub waits_for_children: bool,
    /// Present if its last model call failed.
    pub model_failure: Option<ModelFailure>,
    /// The run's last few tool calls, oldest first.
    pub recent_calls: Vec<RecentCall>,
    /// The start of the last text that its model wrote.
    pub last_words: Option<Box<str>>,
    pub model: Option<Box<str>>,
    /// The size of its last request to the model.
    pub context_tokens: Option<u64>,
    /// The largest request that the model takes.
    pub context_window: Option<u64>,
    pub quotas: Vec<Quota>,
    /// The command line of a run that is a command, and has no model.
    pub command: Option<Box<str>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Doing {
    /// A tool call is open. Of several, this is the oldest.
    Tool {
        name: Box<str>,
        /// The call's main argument, such as a command or a path.
        detail: Option<Box<str>>,
    },
    /// The run waits for the model's answer.
    Model,
    /// A tool call waits for a person to approve it.
    Approval {
        tool: Box<str>,
        command: Box<str>,
        expires_at: Option<Millis>,
    },
}

/// Consecutive answered calls that only repeat earlier ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Repetition {
    /// The tool of the last call.
    pub tool: Box<str>,
    /// The main argument of the last call.
    pub detail: Option<Box<str>>,
    pub pattern: Pattern,
    /// The earlier calls had another pattern.
    pub is_mixed: bool,
    pub count: u32,
    /// When the first of the calls was made.
    pub since: Millis,
    /// The start of the last call's result, if that call failed.
    pub error: Option<Box<str>>,
    /// One of the calls waits for the run's children.
    pub waits_for_children: bool,
    /// A reworded call is open. If it still is at this time, it is not one more of the same.
    pub over_at: Option<Millis>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Pattern {
    /// One call gets the same result each time.
    #[default]
    SameCall,
    /// This many calls take turns, and each gets the same result as before.
    Cycle(u32),
    /// The calls are worded differently, and all fail in the same way.
    SameFailure,
    /// The model gives the same reply each time, and makes no call.
    SameReply,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelFailure {
    pub error: Box<str>,
    /// When the runtime tries again.
    pub retry_at: Option<Millis>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecentCall {
    pub at: Millis,
    pub tool: Box<str>,
    pub detail: Option<Box<str>>,
    /// `None` until the tool has answered.
    pub ended_at: Option<Millis>,
    pub is_error: bool,
    pub exit_code: Option<i32>,
}

/// How much of a subscription's allowance is used.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quota {
    pub used_percent: f64,
    /// The length of time that the allowance is for.
    pub window: Option<Millis>,
    pub resets_at: Option<Millis>,
}

impl Activity {
    /// The repetition, unless a different call has been open for too long to be part of it.
    pub fn repetition_at(&self, now: Millis) -> Option<&Repetition> {
        self.repetition
            .as_ref()
            .filter(|repetition| repetition.over_at.is_none_or(|over_at| now < over_at))
    }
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
            Self::Tool { name, .. } | Self::Approval { tool: name, .. } => Some(name),
            Self::Model => None,
        }
    }

    /// The main argument of the open call.
    pub fn detail(&self) -> Option<&str> {
        match self {
            Self::Tool { detail, .. } => detail.as_deref(),
            Self::Approval { command, .. } => Some(command),
            Self::Model => None,
        }
    }
}

//! A run's text, which is read only when someone asks for it. None of it is safe for a terminal yet.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::activity::Usage;
use super::process::ControlFacts;
use crate::support::clock::Millis;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Detail {
    pub task: String,
    /// The run's result. It is whole unless `result_defect` is set.
    pub result: Option<String>,
    pub result_defect: Option<TextDefect>,
    /// The runtime's own copy of the result, if that copy is cut or is another text.
    pub stored_result: Option<String>,
    /// This is present if the result is a command's output.
    pub stdout: Option<Stdout>,
    pub model: Option<String>,
    /// The run's turns go through an agent CLI, such as `claude-cli`.
    pub cli_backend: Option<String>,
    pub schema: Option<Value>,
    /// What could be admitted as its answer, the most likely first.
    pub answers: Vec<Answer>,
    /// The end of its transcript or live output, oldest first.
    pub transcript: Vec<TranscriptLine>,
    /// The sum over its whole transcript.
    pub usage: Usage,
    /// The record as stored.
    pub raw: String,
    /// What could not be read, and why.
    pub notes: Vec<String>,
    /// The run's transcript could not be read this time, and may hold more answers.
    pub unread: bool,
    /// How a message reaches its parent.
    pub parent: SessionRouting,
    /// Plans are made on the store's machine, so this never leaves that machine.
    #[serde(skip)]
    pub control: ControlFacts,
}

impl Detail {
    /// Whether the result is an answer that an operator admitted.
    pub fn is_admitted(&self) -> bool {
        let first = self.answers.first();
        first.is_some_and(|answer| answer.origin == Origin::Operator)
    }
}

/// How to get a command's exact output from its result. The engine stores this type, so its JSON
/// names must not change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stdout {
    Text,
    TextAndNewline,
    /// The output is too long for a result's text, or is not UTF-8.
    File {
        path: String,
        bytes: u64,
    },
}

/// What a message to a session needs besides the session's key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SessionRouting {
    /// The session's agent, if the key does not name it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The chat in which a person waits for the session's reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chat: Option<Chat>,
    /// The session cannot take a message during a turn, so the message must wait for the next one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub queued: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chat {
    pub channel: String,
    pub to: String,
    pub account: Option<String>,
    pub thread: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub text: String,
    pub origin: Origin,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub defect: Option<TextDefect>,
}

impl Answer {
    /// An answer that has no known defect.
    pub fn new(text: impl Into<String>, origin: Origin) -> Self {
        Self {
            text: text.into(),
            origin,
            defect: None,
        }
    }
}

/// Why a text may not be what the run answered. Such a text is never admitted or passed on as whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TextDefect {
    Cut,
    Masked,
    UnreadableEvent,
    MissingTranscript,
}

impl TextDefect {
    /// Completes the sentence "The text …".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Cut => "was cut, and no whole copy was found",
            Self::Masked => {
                "looks masked, because the runtime replaces what could be a secret with `***` or `…`"
            }
            Self::UnreadableEvent => {
                "may be only a remark, because a part of the run's last turn cannot be read"
            }
            Self::MissingTranscript => {
                "may be only a remark, because the transcript that has the yield was not found"
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    Operator,
    Record,
    StructuredOutput,
    YieldMessage,
    /// Text that the child wrote in the turn in which it yielded, before doing so.
    BeforeYield,
    LastText,
}

impl Origin {
    /// The child never offered this text as its result.
    pub fn is_guess(self) -> bool {
        matches!(
            self,
            Self::YieldMessage | Self::BeforeYield | Self::LastText
        )
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Operator => "given by the operator",
            Self::Record => "the result kept in its record",
            Self::StructuredOutput => "its structured_output call",
            Self::YieldMessage => "a guess: the message of its yield",
            Self::BeforeYield => "a guess: what it said before it yielded",
            Self::LastText => "a guess: the last text in its transcript",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TranscriptLine {
    pub at: Option<Millis>,
    /// `user`, `assistant`, `call`, `result`, or a stream's name.
    pub role: String,
    pub text: String,
}

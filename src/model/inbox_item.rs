//! One thing that waits in the inbox of a session.

use serde::Serialize;

use super::Id;
use crate::support::clock::Millis;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    pub kind: ItemKind,
    /// The stable id of the run that it comes from.
    pub from: Option<Id>,
    pub state: String,
    pub since: Millis,
    pub attempts: u32,
    pub next_attempt_at: Option<Millis>,
    pub deadline_at: Option<Millis>,
    pub last_error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ItemKind {
    Completion,
    Lease,
    Wake,
    SessionQueue,
    PendingInput,
    Event,
}

impl ItemKind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Completion => "completion",
            Self::Lease => "lease",
            Self::Wake => "wake",
            Self::SessionQueue => "queued turn",
            Self::PendingInput => "input",
            Self::Event => "event",
        }
    }
}

//! Why a message was not delivered. The kind decides what is tried next.

use crate::support::clock::Millis;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SendErrorKind {
    /// The receiver takes no message at present, and may have said for how long.
    Unavailable { retry_after: Option<Millis> },
    /// The receiver will never take this message, but may take a smaller one.
    Rejected,
    /// The cause may be the receiver or the message, as with the status 500.
    Unclear,
    /// The command ran and failed. The cause may be the command or the message.
    CommandFailed,
}

#[derive(Debug, thiserror::Error)]
#[error("{reason}{}{answer}", if .answer.is_empty() { "" } else { ": " })]
pub struct SendError {
    pub kind: SendErrorKind,
    /// This holds no secret, and no text of an alert.
    pub reason: String,
    /// The start of the receiver's own explanation, which may quote an alert.
    pub answer: String,
}

impl SendErrorKind {
    pub const UNAVAILABLE: Self = Self::Unavailable { retry_after: None };

    pub fn because(self, reason: impl ToString) -> SendError {
        SendError {
            kind: self,
            reason: reason.to_string(),
            answer: String::new(),
        }
    }
}

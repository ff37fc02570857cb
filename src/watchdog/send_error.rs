//! Why a message was not delivered. The kind decides what is tried next.

use crate::support::clock::Millis;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SendErrorKind {
    /// The receiver takes no message at present. It may have said for how long.
    Unavailable { retry_after: Option<Millis> },
    /// The receiver will never take this message.
    Rejected,
    /// The receiver may take a smaller message.
    TooLarge,
    /// The cause may be the receiver or the message, as with the status 500.
    Unclear,
    /// The command ran and failed. The cause may be the command or the message.
    CommandFailed,
}

#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct SendError {
    pub kind: SendErrorKind,
    /// It holds no secret.
    pub reason: String,
}

impl SendErrorKind {
    pub const UNAVAILABLE: Self = Self::Unavailable { retry_after: None };

    pub fn because(self, reason: impl ToString) -> SendError {
        SendError {
            kind: self,
            reason: reason.to_string(),
        }
    }
}

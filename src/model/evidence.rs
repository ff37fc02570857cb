//! What parents' transcripts show about results. A run's own row can be wrong
//! about whether its result arrived.

use serde::{Deserialize, Serialize};

/// What a parent's transcript shows of one child's result. A later variant is a better outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Receipt {
    /// The parent has not replied since the child ended.
    ParentIdle,
    /// The parent has run since, but no turn of it was given the result.
    NotGiven,
    /// A turn was given the result, and has not replied. It failed, or it is still running.
    Unanswered,
    /// The turn that was given the result failed, but the parent has replied in a later turn.
    AnsweredLater,
    /// The parent read the result and chose to say nothing.
    SilentReply,
    /// The parent read the result and replied.
    Replied,
    /// A remedy sent the result to the parent in a message.
    Relayed,
}

impl Receipt {
    /// Whether the parent's model has answered a request that held the result.
    pub fn is_read(&self) -> bool {
        *self >= Self::SilentReply
    }
}

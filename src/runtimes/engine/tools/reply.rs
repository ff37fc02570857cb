//! What a tool call returns.

use std::fs::File;

use serde_json::{Value, json};

use super::parts::PartsRead;
use crate::model::Id;
use crate::runtimes::engine::retention::ReportedResult;

#[derive(Default)]
pub struct ToolReply {
    pub body: Value,
    pub is_error: bool,
    /// Whether this call ends the caller's turn.
    pub ends_turn: bool,
    /// Pass it to `Engine::acknowledge` after the caller has been given the body.
    pub receipt: Option<ReplyReceipt>,
}

/// What a reply gives to its caller for good.
pub enum ReplyReceipt {
    Inbox(InboxReceipt),
    Results(Vec<ReportedResult>),
}

/// The inbox events in a reply. If it is dropped, they stay in the inbox and are given again.
pub struct InboxReceipt {
    pub(super) session: Id,
    /// The numbers of the events that the caller has read to the end with this reply.
    pub(super) finished: Vec<i64>,
    /// The number of an event that has more parts to come, and the client's count of read parts.
    pub(super) unfinished: Option<(i64, PartsRead)>,
    /// While this is held, no other reader is given the same events.
    pub(super) _lock: File,
}

/// An error that different arguments would not avoid.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Forbidden(pub String);

impl From<Value> for ToolReply {
    fn from(body: Value) -> Self {
        Self {
            body,
            ..Self::default()
        }
    }
}

impl ToolReply {
    pub fn error(error: &anyhow::Error) -> Self {
        let status = if error.is::<Forbidden>() {
            "forbidden"
        } else {
            "error"
        };
        Self {
            is_error: true,
            ..json!({"status": status, "error": format!("{error:#}")}).into()
        }
    }

    pub(super) fn ending_turn(body: Value) -> Self {
        Self {
            ends_turn: true,
            ..body.into()
        }
    }
}

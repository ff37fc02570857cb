//! The table `messages`, which has the transcript of every session.

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, Row};
use serde::Deserialize;
use serde_json::Value;

use super::columns::{Table, is_too_large, text, time};
use super::usage::MODEL_USAGE;
use crate::support::clock::Millis;
use crate::transcript::EventFault;

pub const DELEGATE_TOOL: &str = "delegate_task";
/// A message with images is stored as this, and then its parts in JSON.
const PARTS_PREFIX: &str = "\0json:";
/// Hermes, and not the model, writes the reply that begins with these words.
const INTERRUPTED: &str = "Operation interrupted";
/// The summary that a compression writes begins with these words.
const SUMMARY: &str = "[CONTEXT COMPACTION";

const MESSAGES: Table = Table {
    name: "messages",
    required: &["id", "session_id", "role", "content", "timestamp"],
    optional: &["tool_calls", "tool_call_id", "finish_reason"],
};

/// The queries for the schema that the database has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MessageQueries {
    by_id: String,
    unless_tool_result: String,
    /// `None` in a schema that does not divide usage by model.
    pub model_usage: Option<String>,
}

pub struct StoredMessage {
    pub id: i64,
    pub at: Option<Millis>,
    pub text: String,
    pub kind: MessageKind,
}

pub enum MessageKind {
    User,
    Assistant {
        calls: Vec<StoredCall>,
        finish_reason: Option<String>,
    },
    Interruption,
    ToolResult {
        call_id: Option<String>,
    },
    /// Bookkeeping, which is no part of a turn.
    Other,
    Unreadable(EventFault),
}

#[derive(Deserialize)]
pub struct StoredCall {
    pub id: Option<String>,
    #[serde(default)]
    pub function: CalledFunction,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CalledFunction {
    pub name: String,
    arguments: Value,
}

impl CalledFunction {
    /// The arguments in JSON.
    pub fn arguments(&self) -> String {
        match &self.arguments {
            Value::String(json) => json.clone(),
            other => other.to_string(),
        }
    }
}

impl MessageQueries {
    pub fn new(connection: &Connection) -> Result<Self> {
        let by_id = MESSAGES.select(connection)? + " WHERE stored.id = ?";
        Ok(Self {
            unless_tool_result: format!("{by_id} AND stored.role != 'tool'"),
            by_id,
            model_usage: MODEL_USAGE.select(connection).ok(),
        })
    }

    /// `None` if the message has been deleted, or is a tool's result that is not wanted. Most of
    /// the database's bytes are such results, and SQLite then does not read them.
    pub fn message(
        &self,
        connection: &Connection,
        id: i64,
        wants_tool_result: bool,
    ) -> Result<Option<StoredMessage>> {
        let mut query = connection.prepare_cached(if wants_tool_result {
            &self.by_id
        } else {
            &self.unless_tool_result
        })?;
        Ok(query.query_row([id], |row| Ok(read(id, row))).optional()?)
    }
}

fn read(id: i64, row: &Row) -> StoredMessage {
    let text = plain_text(text(row, "content").unwrap_or_default());
    StoredMessage {
        id,
        at: time(row, "timestamp"),
        kind: kind(row, &text),
        text,
    }
}

fn kind(row: &Row, content: &str) -> MessageKind {
    if is_too_large(row, "content") || is_too_large(row, "tool_calls") {
        return MessageKind::Unreadable(EventFault::TooLarge);
    }
    let finish_reason = text(row, "finish_reason");
    match text(row, "role").as_deref() {
        Some("user" | "assistant") if finish_reason.is_none() && content.starts_with(SUMMARY) => {
            MessageKind::Other
        }
        Some("user") => MessageKind::User,
        Some("tool") => MessageKind::ToolResult {
            call_id: text(row, "tool_call_id"),
        },
        Some("assistant") if finish_reason.is_none() && content.starts_with(INTERRUPTED) => {
            MessageKind::Interruption
        }
        Some("assistant") => {
            let calls = text(row, "tool_calls").filter(|json| !json.is_empty());
            match calls.map_or(Ok(Vec::new()), |json| serde_json::from_str(&json)) {
                Ok(calls) => MessageKind::Assistant {
                    calls,
                    finish_reason,
                },
                Err(_) => MessageKind::Unreadable(EventFault::Damaged),
            }
        }
        _ => MessageKind::Other,
    }
}

fn plain_text(content: String) -> String {
    let Some(json) = content.strip_prefix(PARTS_PREFIX) else {
        return content;
    };
    let parts: Vec<Value> = serde_json::from_str(json).unwrap_or_default();
    Vec::from_iter(parts.iter().filter_map(|part| part["text"].as_str())).join("\n")
}

//! The table `messages`, which has the transcript of every session.

use anyhow::Result;
use foldhash::HashSet;
use rusqlite::{Connection, OptionalExtension, Row};
use serde::Deserialize;
use serde_json::Value;

use super::columns::{Table, is_too_large, text, time, value};
use crate::model::Id;
use crate::support::clock::Millis;
use crate::transcript::EventFault;

pub const DELEGATE_TOOL: &str = "delegate_task";
/// A message with images is stored as this, and then its parts in JSON.
const PARTS_PREFIX: &str = "\0json:";
/// Hermes, and not the model, writes the reply that begins with these words.
const INTERRUPTED: &str = "Operation interrupted";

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
    /// Bookkeeping, which no model is sent.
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

/// The ids of a session's messages, oldest first. An index has them, so no message is read.
pub fn message_ids(connection: &Connection, session: &str) -> Result<Vec<i64>> {
    let mut query = connection.prepare_cached("SELECT id FROM messages WHERE session_id = ?")?;
    let ids = query.query_map([session], |row| row.get("id"))?;
    let mut ids: Vec<i64> = ids.collect::<Result<_, _>>()?;
    ids.sort_unstable();
    Ok(ids)
}

/// The ids of the messages of these sessions, oldest first, without the copies that a compression
/// makes. A copy keeps its time. Messages that were written together can share one too.
pub fn original_message_ids(connection: &Connection, sessions: &[&Id]) -> Result<Vec<i64>> {
    let mut query =
        connection.prepare_cached("SELECT id, timestamp FROM messages WHERE session_id = ?")?;
    let mut messages: Vec<(i64, Option<u64>)> = Vec::new();
    for session in sessions {
        let read = |row: &Row| Ok((row.get("id")?, value(row, "timestamp").map(f64::to_bits)));
        for message in query.query_map([session], read)? {
            messages.push(message?);
        }
    }
    messages.sort_unstable();
    let mut times = HashSet::default();
    let written_together = messages.chunk_by(|(_, at), (_, next_at)| at == next_at);
    let originals =
        written_together.filter(|together| together[0].1.is_none_or(|at| times.insert(at)));
    Ok(originals.flatten().map(|&(id, _)| id).collect())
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

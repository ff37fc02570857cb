//! The table `messages`, which has the transcript of every session.

use anyhow::Result;
use foldhash::HashMap;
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

// These are columns of `MESSAGES`. Finding each by its name for every row would be slow.
const ROLE: usize = 2;
const CONTENT: usize = 3;
const TIMESTAMP: usize = 4;
const TOOL_CALLS: usize = 5;
const TOOL_CALL_ID: usize = 6;
const FINISH_REASON: usize = 7;

/// The queries for the schema that the database has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MessageQueries {
    by_id: String,
    unless_tool_result: String,
    tool_steps: String,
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

#[derive(Clone, Copy)]
pub enum ToolStep {
    /// A reply that calls tools, and starts no child.
    Call,
    Result,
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
        let select = MESSAGES.select(connection)?;
        let by_id = format!("{select} WHERE stored.id = ?");
        Ok(Self {
            tool_steps: format!(
                "SELECT id, role = 'tool' FROM ({select} WHERE stored.session_id = ? AND stored.id >= ?)
                WHERE role = 'tool'
                OR role = 'assistant' AND finish_reason IS NOT NULL
                    AND tool_calls GLOB '[[]{{*' AND NOT instr(tool_calls, '{DELEGATE_TOOL}')"
            ),
            unless_tool_result: format!("{by_id} AND stored.role != 'tool'"),
            by_id,
            model_usage: MODEL_USAGE.select(connection).ok(),
        })
    }

    /// The session's tool steps by their ids, from the message `from` on. Nearly all messages are
    /// such steps, and this is much faster than reading each.
    pub fn tool_steps(
        &self,
        connection: &Connection,
        session: &str,
        from: i64,
    ) -> Result<HashMap<i64, ToolStep>> {
        let mut query = connection.prepare_cached(&self.tool_steps)?;
        let steps = query.query_map((session, from), |row| {
            let (id, is_result) = row.try_into()?;
            Ok((
                id,
                if is_result {
                    ToolStep::Result
                } else {
                    ToolStep::Call
                },
            ))
        })?;
        Ok(steps.collect::<Result<_, _>>()?)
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
    let text = plain_text(text(row, CONTENT).unwrap_or_default());
    StoredMessage {
        id,
        at: time(row, TIMESTAMP),
        kind: kind(row, &text),
        text,
    }
}

fn kind(row: &Row, content: &str) -> MessageKind {
    if is_too_large(row, CONTENT) || is_too_large(row, TOOL_CALLS) {
        return MessageKind::Unreadable(EventFault::TooLarge);
    }
    let finish_reason = text(row, FINISH_REASON);
    match text(row, ROLE).as_deref() {
        Some("user" | "assistant") if finish_reason.is_none() && content.starts_with(SUMMARY) => {
            MessageKind::Other
        }
        Some("user") => MessageKind::User,
        Some("tool") => MessageKind::ToolResult {
            call_id: text(row, TOOL_CALL_ID),
        },
        Some("assistant") if finish_reason.is_none() && content.starts_with(INTERRUPTED) => {
            MessageKind::Interruption
        }
        Some("assistant") => {
            let calls = text(row, TOOL_CALLS).filter(|json| !json.is_empty());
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

//! A run's messages as events. A position is the id of a message.

use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::Value;

use super::messages::{DELEGATE_TOOL, MessageKind, MessageQueries, StoredMessage};
use super::originals::message_ids;
use super::sessions::SessionRow;
use super::usage;
use crate::model::Id;
use crate::storage::database::FollowedDatabase;
use crate::storage::stamp::Cached;
use crate::support::clock::Millis;
use crate::support::hash::hash;
use crate::transcript::{
    AgentEvent, CallEvent, EventKind, EventStream, Purpose, ResultEvent, Visit, Wanted,
};

/// Each transaction costs some system calls, and a long one would hold up Hermes's checkpoint.
const MESSAGES_PER_TRANSACTION: usize = 256;

/// The message ids of the run that was opened last, with the database's version and the run's sessions.
/// A log opens its run again for each page.
pub type LastMessageIds = Mutex<Cached<(u64, Vec<Id>), Arc<[i64]>>>;

pub struct MessageStream<'a> {
    database: &'a Mutex<FollowedDatabase>,
    queries: MessageQueries,
    ids: Arc<[i64]>,
    /// Each read ends with the sums so far.
    usage: Vec<AgentEvent>,
}

impl<'a> MessageStream<'a> {
    /// `parts` are the run's sessions, oldest first.
    pub fn open(
        database: &'a Mutex<FollowedDatabase>,
        last_ids: &LastMessageIds,
        queries: MessageQueries,
        parts: &[SessionRow],
        last_at: Option<Millis>,
    ) -> Result<Self> {
        let mut followed = database.lock();
        let (connection, version) = followed.connection()?;
        let sessions = parts.iter().map(|part| part.id.clone()).collect();
        let list = || Ok(message_ids(connection, &Vec::from_iter(parts))?.into());
        let ids = Arc::clone(last_ids.lock().get((version, sessions), list)?);
        let mut usage = Vec::new();
        for (position, part) in parts.iter().enumerate() {
            let sums = match (&part.usage, &queries.model_usage) {
                (Some(sum), Some(select)) => sum.by_model(connection, select, &part.id)?,
                (sum, _) => Vec::from_iter(sum.clone()),
            };
            // The first session has every reply before the second, even if its own time is wrong.
            let from = part.started_at.filter(|_| position > 0).unwrap_or(0);
            let continued_at = parts.get(position + 1).and_then(|next| next.started_at);
            let until = continued_at.or(last_at).or(part.started_at).unwrap_or(0);
            usage.extend(usage::events(&part.id, sums, from..=until));
        }
        Ok(Self {
            database,
            queries,
            ids,
            usage,
        })
    }

    pub fn message(&self, id: i64) -> Result<Option<StoredMessage>> {
        let mut database = self.database.lock();
        let (connection, _) = database.connection()?;
        self.queries.message(connection, id, true)
    }

    fn count_before(&self, position: u64) -> usize {
        self.ids.partition_point(|id| id.unsigned_abs() < position)
    }
}

impl EventStream for MessageStream<'_> {
    fn end(&self) -> u64 {
        self.ids.last().map_or(0, |id| id.unsigned_abs() + 1)
    }

    /// Hermes rewrites a transcript by deleting its messages, and never uses an id twice.
    fn fingerprint(&self, position: u64) -> Result<u64> {
        Ok(hash(&self.ids[..self.count_before(position)]))
    }

    fn tail_start(&self, records: usize) -> Result<u64> {
        Ok(match self.ids.len().saturating_sub(records) {
            0 => 0,
            skipped => self.ids[skipped].unsigned_abs(),
        })
    }

    fn read(&self, from: u64, wanted: Wanted, visit: Visit) -> Result<u64> {
        let wants_tool_result = wanted == Wanted::Everything;
        for ids in self.ids[self.count_before(from)..].chunks(MESSAGES_PER_TRANSACTION) {
            let mut database = self.database.lock();
            let (connection, _) = database.connection()?;
            let _transaction = connection.unchecked_transaction()?;
            for &id in ids {
                let Some(message) = self.queries.message(connection, id, wants_tool_result)? else {
                    continue;
                };
                let (position, at) = (id.unsigned_abs(), message.at);
                for kind in events(message, wanted) {
                    if visit(position, AgentEvent { at, kind }) == ControlFlow::Break(()) {
                        return Ok(position);
                    }
                }
            }
        }
        for usage in &self.usage {
            _ = visit(self.end(), usage.clone());
        }
        Ok(self.end())
    }
}

fn events(message: StoredMessage, wanted: Wanted) -> Vec<EventKind> {
    let text = message.text;
    match message.kind {
        MessageKind::Assistant { calls, .. } => {
            let mut events = vec![EventKind::Reply { id: None }];
            events.extend((!text.trim().is_empty()).then_some(EventKind::Text(text)));
            events.extend(calls.into_iter().map(|call| {
                EventKind::Call(CallEvent {
                    arguments: call.function.arguments(),
                    waits_for_children: call.function.name == DELEGATE_TOOL,
                    purpose: purpose(&call.function.name),
                    id: call.id,
                    tool: call.function.name,
                    left_out: 0,
                })
            }));
            events
        }
        MessageKind::Unreadable(fault) => vec![EventKind::Unreadable(fault)],
        _ if wanted == Wanted::Usage => Vec::new(),
        MessageKind::User => vec![EventKind::Prompt(text)],
        MessageKind::ToolResult { call_id } => vec![EventKind::CallResult(result(call_id, text))],
        MessageKind::Interruption => vec![EventKind::Notice(text)],
        MessageKind::Other => Vec::new(),
    }
}

fn purpose(tool: &str) -> Purpose {
    match tool {
        DELEGATE_TOOL => Purpose::SPAWN,
        "send_message" => Purpose::Answer,
        "todo" => Purpose::Note,
        "read_file" | "search_files" | "web_search" | "web_extract" => Purpose::Read,
        _ => Purpose::Work,
    }
}

/// A tool answers in JSON. The text after that is Hermes's hint, which counts the repeats.
fn result(call_id: Option<String>, text: String) -> ResultEvent {
    let mut values = serde_json::Deserializer::from_str(&text).into_iter::<Value>();
    let reply = values.next().and_then(Result::ok).filter(Value::is_object);
    let Some(reply) = reply else {
        return ResultEvent {
            call_id,
            text,
            ..ResultEvent::default()
        };
    };
    let error = reply["error"].as_str().filter(|error| !error.is_empty());
    ResultEvent {
        call_id,
        text: match (reply["output"].as_str(), error) {
            (Some(output), None) => output.into(),
            (Some(output), Some(error)) => format!("{output}\n{error}").trim_start().into(),
            (None, _) => text[..values.byte_offset()].into(),
        },
        left_out: 0,
        launched: (reply["delegation_id"].as_str())
            .filter(|_| reply["results"].is_null())
            .map(Into::into),
        is_unfinished: reply["output"] == "Background process started",
        is_error: error.is_some() || reply["success"] == false,
        exit_code: reply["exit_code"]
            .as_i64()
            .and_then(|code| code.try_into().ok()),
    }
}

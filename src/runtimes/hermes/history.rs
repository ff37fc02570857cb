//! What a session's messages show: how it began, where it stands, and what it heard of its children.

use anyhow::Result;
use foldhash::HashMap;
use rusqlite::Connection;
use serde_json::Value;

use super::batches::{TaskEnd, goal_key, goal_keys, task_ends};
use super::messages::{DELEGATE_TOOL, MessageKind, MessageQueries, StoredMessage, ToolStep};
use super::originals::message_ids;
use super::sessions::SessionRow;
use crate::model::Id;
use crate::model::plan::notices;
use crate::support::clock::Millis;
use crate::support::text::clip;
use crate::transcript::EventFault;

/// Hermes's own message about a batch begins with this. The batch's id is on the same line.
pub const NOTICE_OPENING: &str = "[ASYNC DELEGATION";
const LABEL_COLUMNS: usize = 80;
/// The last message that a model was sent is among this many, because bookkeeping can follow it.
const LAST_MESSAGES: usize = 3;

#[derive(Clone, Debug, Default)]
pub struct SessionHistory {
    /// How many messages have been passed, and the id of the last one.
    cursor: (usize, i64),
    /// Every message has been read, and not only those at both ends.
    pub is_whole: bool,
    pub first_prompt: Option<FirstPrompt>,
    pub last: Option<LastMessage>,
    pub last_prompt: Option<(i64, Millis)>,
    /// The id of the last message that the model wrote.
    pub last_reply: i64,
    pub calls: Vec<DelegateCall>,
    /// Hermes's messages about batches, by the batch's id.
    pub notices: HashMap<Id, BatchReport>,
    /// The ids of our own messages with results, by the child's id.
    pub relays: HashMap<Id, i64>,
}

#[derive(Clone, Debug)]
pub struct FirstPrompt {
    pub id: i64,
    pub key: u64,
    pub label: Box<str>,
}

#[derive(Clone, Debug)]
pub struct LastMessage {
    pub id: i64,
    pub at: Millis,
    pub bytes: usize,
    pub kind: TurnStage,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TurnStage {
    /// The model has been asked, or a tool runs.
    Working,
    /// The model ended its turn, for this reason.
    Answered(Option<String>),
    /// The model ended its turn with no text.
    Empty,
    Interrupted,
    Unreadable(EventFault),
}

#[derive(Clone, Debug)]
pub struct DelegateCall {
    id: Option<String>,
    pub at: Millis,
    pub goals: Vec<u64>,
    pub reply: Option<CallReply>,
}

#[derive(Clone, Debug)]
pub enum CallReply {
    /// The batch with this id runs in the background.
    Dispatched(Id),
    /// The call was synchronous.
    Returned(BatchReport, Vec<TaskEnd>),
}

/// A message that tells a parent of the end of a batch.
#[derive(Clone, Copy, Debug)]
pub struct BatchReport {
    pub message: i64,
    /// After a crash, the message says only that the outcome is unknown.
    pub has_results: bool,
}

impl SessionHistory {
    /// Reads what is new. A session with no children needs only its first and its last turn.
    pub fn update(
        &mut self,
        connection: &Connection,
        queries: &MessageQueries,
        session: &SessionRow,
        has_children: bool,
    ) -> Result<()> {
        let ids = message_ids(connection, &[session])?;
        let (passed, last_id) = self.cursor;
        let continues = passed > 0 && ids.get(passed - 1) == Some(&last_id);
        let mut start = passed;
        if !continues || (has_children && !self.is_whole) {
            *self = Self::default();
            self.is_whole = has_children;
            start = 0;
            if !has_children {
                start = self.read_ends(connection, queries, &ids)?;
            }
        }
        let (middle, last) =
            ids[start..].split_at((ids.len() - start).saturating_sub(LAST_MESSAGES));
        if let Some(&from) = middle.first() {
            let steps = queries.tool_steps(connection, &session.id, from)?;
            for &id in middle {
                match steps.get(&id) {
                    Some(ToolStep::Call) => self.last_reply = id,
                    Some(ToolStep::Result) if !self.has_open_call() => {}
                    _ => self.add(queries.message(connection, id, true)?),
                }
            }
        }
        for &id in last {
            self.add(queries.message(connection, id, true)?);
        }
        self.cursor = (ids.len(), ids.last().copied().unwrap_or(0));
        Ok(())
    }

    /// Reads up to the first prompt, and returns the position of the last few messages.
    fn read_ends(
        &mut self,
        connection: &Connection,
        queries: &MessageQueries,
        ids: &[i64],
    ) -> Result<usize> {
        let mut position = 0;
        while self.first_prompt.is_none() && position < ids.len() {
            self.add(queries.message(connection, ids[position], true)?);
            position += 1;
        }
        Ok(position.max(ids.len().saturating_sub(LAST_MESSAGES)))
    }

    fn has_open_call(&self) -> bool {
        self.calls.iter().rev().any(|call| call.reply.is_none())
    }

    fn add(&mut self, message: Option<StoredMessage>) {
        let Some(StoredMessage { id, at, text, kind }) = message else {
            return;
        };
        let at = at.or(self.last.as_ref().map(|last| last.at)).unwrap_or(0);
        let kind = match kind {
            MessageKind::User => {
                self.add_prompt(id, at, &text);
                TurnStage::Working
            }
            MessageKind::Assistant {
                calls,
                finish_reason,
            } => {
                self.last_reply = id;
                let delegations = calls
                    .iter()
                    .filter(|call| call.function.name == DELEGATE_TOOL);
                self.calls.extend(delegations.map(|call| DelegateCall {
                    id: call.id.clone(),
                    at,
                    goals: goal_keys(&call.function.arguments().parse().unwrap_or_default()),
                    reply: None,
                }));
                match text.trim() {
                    _ if !calls.is_empty() => TurnStage::Working,
                    // Hermes makes up the second text for a model that said nothing.
                    "" | "(empty)" => TurnStage::Empty,
                    _ => TurnStage::Answered(finish_reason),
                }
            }
            MessageKind::ToolResult { call_id } => {
                self.add_tool_result(id, &call_id, &text);
                TurnStage::Working
            }
            MessageKind::Interruption => TurnStage::Interrupted,
            MessageKind::Unreadable(fault) => TurnStage::Unreadable(fault),
            MessageKind::Other => return,
        };
        self.last = Some(LastMessage {
            id,
            at,
            bytes: text.len(),
            kind,
        });
    }

    fn add_prompt(&mut self, id: i64, at: Millis, text: &str) {
        self.last_prompt = Some((id, at));
        self.first_prompt.get_or_insert_with(|| FirstPrompt {
            id,
            key: goal_key(text),
            label: clip(text.trim().lines().next().unwrap_or(""), LABEL_COLUMNS).into(),
        });
        // A result is an agent's text, and can quote either kind of message. The first opening counts.
        let ours = text.find(notices::RESULTS_OPENING).unwrap_or(text.len());
        let Some((_, notice)) = text[..ours].split_once(NOTICE_OPENING) else {
            for child in notices::relayed_ids(text) {
                self.relays.entry(child.into()).or_insert(id);
            }
            return;
        };
        let heading = notice.split(']').next().unwrap_or(notice);
        let batch = heading.rsplit(' ').next().unwrap_or(heading);
        let handover = BatchReport {
            message: id,
            has_results: notice.contains("(status=") || notice.contains("Status: completed"),
        };
        let known = self.notices.entry(batch.into()).or_insert(handover);
        if handover.has_results && !known.has_results {
            *known = handover;
        }
    }

    fn add_tool_result(&mut self, id: i64, call_id: &Option<String>, text: &str) {
        let last_call = self.calls.iter_mut().rfind(|call| call.id == *call_id);
        let Some(call) = last_call.filter(|call| call.reply.is_none()) else {
            return;
        };
        // Hermes can add a hint after the JSON, or put a preview in the place of a long result.
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
        let reply = values.next().and_then(Result::ok).unwrap_or_default();
        call.reply = Some(match reply["delegation_id"].as_str() {
            Some(batch) if reply["results"].is_null() => CallReply::Dispatched(batch.into()),
            _ => {
                let handover = BatchReport {
                    message: id,
                    has_results: text.contains("task_index"),
                };
                CallReply::Returned(handover, task_ends(&reply))
            }
        });
    }
}

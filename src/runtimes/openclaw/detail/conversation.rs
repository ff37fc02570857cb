//! The end of a transcript as text: who said what, and which tools were called.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use anyhow::Result;
use serde_json::Value;

use crate::model::detail::TranscriptLine;
use crate::runtimes::openclaw::transcript::{Speaker, Transcript, TranscriptMessage};
use crate::support::clock::Millis;
use crate::support::text::count;
use crate::transcript::EventFault;

/// A line is cut here for display. Answers are recovered from the whole of it.
const MAX_SHOWN_BYTES: usize = 16 << 10;

#[derive(Debug, PartialEq)]
pub struct ConversationItem {
    pub at: Option<Millis>,
    pub content: ItemContent,
}

#[derive(Debug, PartialEq)]
pub enum ItemContent {
    UserText(String),
    AssistantText(String),
    Call {
        tool: String,
        arguments: Value,
    },
    CallResult(String),
    /// An event that is damaged or too large.
    Unreadable,
}

#[derive(Default)]
pub struct ConversationEnd {
    /// Oldest first.
    pub items: Vec<ConversationItem>,
    pub cli_backend: Option<String>,
    /// The start of the transcript was not read.
    pub is_partial: bool,
    /// The conversation comes from an agent CLI's own transcript, in which nothing is masked.
    pub is_unmasked: bool,
    undecodable: usize,
    archived: usize,
}

impl ConversationEnd {
    /// Reads about the last `events` events.
    pub fn read(transcript: &Transcript, events: usize) -> Result<Self> {
        let start = transcript.tail_start(events)?;
        let mut conversation = Self {
            is_partial: start > 0,
            ..Self::default()
        };
        let mut items = VecDeque::new();
        transcript.read(start, &mut |_, event| {
            match event {
                Ok(event) => {
                    if let Some(message) = event.message {
                        let backend = message.cli_backend().map(String::from);
                        conversation.cli_backend = backend.or(conversation.cli_backend.take());
                        let item = |content| ConversationItem {
                            at: event.at,
                            content,
                        };
                        items.extend(contents(&message).map(item));
                    }
                }
                Err(EventFault::Archived) => conversation.archived += 1,
                Err(EventFault::Damaged | EventFault::TooLarge) => {
                    conversation.undecodable += 1;
                    items.push_back(ConversationItem {
                        at: None,
                        content: ItemContent::Unreadable,
                    });
                }
            }
            // A file can hold far more small events in its last bytes than were asked for.
            while items.len() > 2 * events {
                items.pop_front();
                conversation.is_partial = true;
            }
            ControlFlow::Continue(())
        })?;
        conversation.items = items.into();
        Ok(conversation)
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.is_partial {
            notes.push("only the end of its transcript was read".into());
        }
        if self.undecodable > 0 {
            let events = count(self.undecodable, "transcript event");
            notes.push(format!("{events} could not be decoded"));
        }
        if self.archived > 0 {
            let events = count(self.archived, "transcript event");
            notes.push(format!(
                "OpenClaw has archived {events}, so that text is not shown"
            ));
        }
        notes
    }
}

fn contents(message: &TranscriptMessage) -> impl Iterator<Item = ItemContent> {
    let text = message.text();
    let text = match message.role {
        _ if text.is_empty() => None,
        Speaker::Assistant => Some(ItemContent::AssistantText(text)),
        Speaker::User | Speaker::Tool => Some(ItemContent::UserText(text)),
    };
    let calls = message.calls().into_iter().map(|call| ItemContent::Call {
        arguments: serde_json::from_str(&call.arguments).unwrap_or(call.arguments.into()),
        tool: call.tool,
    });
    let results = message
        .results()
        .into_iter()
        .map(|result| ItemContent::CallResult(result.text));
    text.into_iter().chain(calls).chain(results)
}

impl ConversationItem {
    pub fn arguments_of(&self, wanted: &str) -> Option<&Value> {
        match &self.content {
            ItemContent::Call { tool, arguments } if tool == wanted => Some(arguments),
            _ => None,
        }
    }

    pub fn transcript_line(&self) -> Option<TranscriptLine> {
        let (role, text) = match &self.content {
            ItemContent::UserText(text) => ("user", text),
            ItemContent::AssistantText(text) => ("assistant", text),
            ItemContent::Call { tool, arguments } => ("call", &format!("{tool} {arguments}")),
            ItemContent::CallResult(text) => ("result", text),
            ItemContent::Unreadable => return None,
        };
        let (shown, rest) = text.split_at(text.floor_char_boundary(MAX_SHOWN_BYTES));
        Some(TranscriptLine {
            at: self.at,
            role: role.into(),
            text: match rest.len() {
                0 => shown.into(),
                more => format!("{shown} [and {}]", count(more, "more byte")),
            },
        })
    }
}

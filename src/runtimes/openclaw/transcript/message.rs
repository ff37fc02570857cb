//! Decodes one event of a transcript, OpenClaw's and Claude Code's alike.

use std::borrow::Cow;

use crate::model::activity::ModelFailure;
use crate::runtimes::openclaw::files::CLAUDE_BACKEND;
use crate::storage::decode::field::{self, Field};
use crate::storage::decode::json_objects;
use crate::support::clock::Millis;
use crate::transcript::blocks::Content;
use crate::transcript::{CallEvent, EventKind, ReplyUsage, ResultEvent, Tokens, Wanted, claude};

/// An agent CLI sees OpenClaw's tools under this prefix.
const MCP_PREFIX: &str = "mcp__openclaw__";

json_objects! {
    StoredEvent { timestamp is_sidechain is_meta } + nested { message: StoredMessage }
    StoredMessage {
        role content timestamp api provider usage tool_call_id is_error stop_reason idempotency_key
        model details error_message tool_name
        #[serde(rename = "__openclaw")] openclaw
    }
    StoredTurn { run_id }
    StoredDetails { exit_code status }
    StoredUsage { input output cache_read cache_write cost }
    StoredCost { total }
}

pub struct TranscriptEvent<'a> {
    pub at: Option<Millis>,
    /// `None` for bookkeeping, such as a change of model.
    pub message: Option<TranscriptMessage<'a>>,
}

pub struct TranscriptMessage<'a> {
    pub role: Speaker,
    stored: StoredMessage<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Speaker {
    User,
    Assistant,
    Tool,
}

/// A tool's name as the agent's author knows it, cut to the length that we keep in memory.
pub fn tool_name(stored: &str) -> String {
    field::shorten(stored.trim_start_matches(MCP_PREFIX)).into()
}

impl<'a> TranscriptEvent<'a> {
    /// `None` if it is not a JSON object.
    pub fn decode(json: &'a str) -> Option<Self> {
        let event: StoredEvent = field::object(json).ok()?;
        let stored = event.message.0.unwrap_or_default();
        let at = event.timestamp.iso_time().or(stored.timestamp.time());
        // Claude Code marks the messages of its own sub-agents, and its reminders.
        let is_aside = [event.is_sidechain.flag(), event.is_meta.flag()].contains(&Some(true));
        let role = match stored.role.text().as_deref() {
            _ if is_aside => None,
            Some("user") => Some(Speaker::User),
            Some("assistant") => Some(Speaker::Assistant),
            Some("toolResult") => Some(Speaker::Tool),
            _ => None,
        };
        Some(Self {
            at,
            message: role.map(|role| TranscriptMessage { role, stored }),
        })
    }
}

impl<'a> TranscriptMessage<'a> {
    /// The id of the turn that the message belongs to, if the release records it.
    pub fn turn_id(&self) -> Option<Cow<'a, str>> {
        if self.role == Speaker::User {
            let key = self.stored.idempotency_key.text()?;
            return Some(key.trim_end_matches(":user").to_owned().into());
        }
        self.stored.openclaw.part::<StoredTurn>()?.run_id.text()
    }

    /// Whether the model call ended in an error or was aborted.
    pub fn has_failed(&self) -> bool {
        self.stored.stop_reason.is("error") || self.stored.stop_reason.is("aborted")
    }

    /// Whether the gateway has written the reply with no model.
    fn is_from_gateway(&self) -> bool {
        self.stored.model.is("gateway-injected")
    }

    /// Whether the reply is the gateway's answer to a slash command, which is part of no turn.
    pub fn is_command_answer(&self) -> bool {
        self.is_from_gateway() && self.turn_id().is_none()
    }

    /// The backend's name, if an agent CLI wrote the reply.
    pub fn cli_backend(&self) -> Option<Cow<'a, str>> {
        if !self.stored.api.is("cli") {
            return None;
        }
        self.stored.provider.text()
    }

    /// What the user or the model said. It is empty for a tool's result.
    pub fn text(&self) -> String {
        match self.role {
            Speaker::User | Speaker::Assistant => Content::new(self.stored.content).text(),
            Speaker::Tool => String::new(),
        }
    }

    pub fn calls(&self) -> Vec<CallEvent> {
        if self.role != Speaker::Assistant {
            return Vec::new();
        }
        let calls = Content::new(self.stored.content).calls(Wanted::Everything);
        calls.into_iter().map(with_known_name).collect()
    }

    /// OpenClaw gives each result a message. Claude Code puts results in a message of the user.
    pub fn results(&self) -> Vec<ResultEvent> {
        let stored = &self.stored;
        match self.role {
            Speaker::Tool => {
                let details: StoredDetails = stored.details.part().unwrap_or_default();
                let mut result =
                    Content::new(stored.content).to_result(stored.tool_call_id, stored.is_error);
                // A refusal of the arguments repeats them. They can hold a task, which no alert may have.
                if result.is_error
                    && let Some(end) = result.text.find("\n\nReceived arguments:")
                {
                    result.text.truncate(end);
                }
                vec![ResultEvent {
                    exit_code: details.exit_code.number().map(|code| code as i32),
                    is_unfinished: details.status.is("running"),
                    // A tool that refuses a call says so only in its details.
                    is_error: result.is_error
                        || details.status.is("error")
                        || details.status.is("forbidden"),
                    ..result
                }]
            }
            Speaker::User => Content::new(stored.content).results(),
            Speaker::Assistant => Vec::new(),
        }
    }

    /// The tool's name and its structured reply, if the message is a tool's result.
    pub fn tool_details(&self) -> Option<(Cow<'a, str>, Field<'a>)> {
        Some((self.stored.tool_name.text()?, self.stored.details))
    }

    pub fn events(&self, wanted: Wanted) -> Vec<EventKind> {
        match self.role {
            Speaker::Assistant if self.is_command_answer() => vec![EventKind::Notice(self.text())],
            Speaker::Assistant => self.reply_events(wanted),
            _ if wanted == Wanted::Usage => Vec::new(),
            Speaker::User => vec![EventKind::Prompt(self.text())],
            Speaker::Tool => self
                .results()
                .into_iter()
                .map(EventKind::CallResult)
                .collect(),
        }
    }

    fn reply_events(&self, wanted: Wanted) -> Vec<EventKind> {
        let content = Content::new(self.stored.content);
        let mut events = vec![EventKind::Reply { id: None }];
        if wanted == Wanted::Everything {
            let text = content.text();
            events.extend((!text.is_empty()).then_some(EventKind::Text(text)));
        }
        let calls = content.calls(wanted).into_iter().map(with_known_name);
        events.extend(calls.map(EventKind::Call));
        events.extend(
            self.stored
                .stop_reason
                .is("length")
                .then_some(EventKind::TokenLimit),
        );
        events.extend(self.usage().map(EventKind::Usage));
        if let Some(error) = self
            .stored
            .error_message
            .short_text()
            .filter(|_| self.has_failed())
        {
            let retry_at = None;
            events.push(EventKind::ModelFailed(ModelFailure { error, retry_at }));
        }
        events
    }

    fn usage(&self) -> Option<ReplyUsage> {
        // A turn of Claude Code is stored with the tokens of only one of its model calls.
        if self.cli_backend().as_deref() == Some(CLAUDE_BACKEND) || self.is_from_gateway() {
            return None;
        }
        let usage: StoredUsage = self.stored.usage.part()?;
        let cost: StoredCost = usage.cost.part().unwrap_or_default();
        Some(ReplyUsage {
            model: self.stored.model.short_text().map(Into::into),
            tokens: Tokens {
                input: usage.input.number()? as u64,
                cache_read: usage.cache_read.count().into(),
                cache_write: usage.cache_write.count().into(),
                output: usage.output.number()? as u64,
                ..Tokens::default()
            },
            cost_usd: cost.total.dollars(),
            ..ReplyUsage::default()
        })
    }
}

/// Gives the call's tool the name under which OpenClaw knows it.
pub fn with_known_name(mut call: CallEvent) -> CallEvent {
    call.tool = tool_name(&call.tool);
    claude::with_purpose(call)
}

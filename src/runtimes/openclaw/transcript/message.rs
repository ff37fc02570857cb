//! Decodes one event of a transcript, OpenClaw's and Claude Code's alike.

use std::borrow::Cow;

use serde_json::Value;

use crate::storage::decode::field::{self, Field};
use crate::storage::decode::json_objects;
use crate::support::clock::{END_OF_TIME, Millis};
use crate::support::js;

/// Claude Code sees OpenClaw's tools under this prefix.
const MCP_PREFIX: &str = "mcp__openclaw__";

json_objects! {
    StoredEvent { timestamp message is_sidechain is_meta }
    StoredMessage {
        role id content timestamp api provider usage tool_call_id is_error stop_reason idempotency_key
        #[serde(rename = "__openclaw")] openclaw
    }
    StoredTurn { run_id }
    StoredBlock {
        r#type text id name arguments input content
        #[serde(rename = "tool_use_id")] tool_use_id
        #[serde(rename = "is_error")] is_error
    }
    StoredUsage {
        input output cost
        #[serde(rename = "input_tokens")] input_tokens
        #[serde(rename = "output_tokens")] output_tokens
    }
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

pub struct CallBlock<'a> {
    pub id: Option<Cow<'a, str>>,
    pub tool: String,
    arguments: Field<'a>,
}

pub struct ResultBlock<'a> {
    pub call_id: Option<Cow<'a, str>>,
    pub content: Field<'a>,
    pub is_error: bool,
}

/// What one model call used.
#[derive(Clone, Copy, Debug, Default)]
pub struct CallUsage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// Zero if the model has no price.
    pub cost_usd: f64,
}

/// A tool's name as the agent's author knows it, cut to the length that we keep in memory.
pub fn tool_name(stored: &str) -> String {
    field::shorten(stored.trim_start_matches(MCP_PREFIX)).into()
}

impl<'a> TranscriptEvent<'a> {
    /// `None` if it is not a JSON object.
    pub fn decode(json: &'a str) -> Option<Self> {
        let event: StoredEvent = field::object(json).ok()?;
        let stored: StoredMessage = event.message.part().unwrap_or_default();
        let written_at = event.timestamp.text();
        let written_at = written_at.and_then(|at| at.parse::<jiff::Timestamp>().ok());
        let written_at = written_at.map(jiff::Timestamp::as_millisecond);
        let at = written_at.or(stored.timestamp.time());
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
            at: at.map(|at| at.clamp(0, END_OF_TIME)),
            message: role.map(|role| TranscriptMessage { role, stored }),
        })
    }
}

impl<'a> TranscriptMessage<'a> {
    /// Claude Code writes each block of a reply as an event of its own, under the reply's id.
    pub fn reply_id(&self) -> Option<Cow<'a, str>> {
        self.stored.id.text()
    }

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
            Speaker::User | Speaker::Assistant => text_of(self.stored.content),
            Speaker::Tool => String::new(),
        }
    }

    pub fn calls(&self) -> Vec<CallBlock<'a>> {
        if self.role != Speaker::Assistant {
            return Vec::new();
        }
        let calls = blocks_of_type(
            self.stored.content,
            &["toolcall", "tooluse", "functioncall"],
        );
        let decode = |block: StoredBlock<'a>| {
            Some(CallBlock {
                id: block.id.text(),
                tool: tool_name(&block.name.text()?),
                arguments: block.arguments.or(block.input),
            })
        };
        calls.filter_map(decode).collect()
    }

    /// OpenClaw gives each result a message. Claude Code puts results in a message of the user.
    pub fn results(&self) -> Vec<ResultBlock<'a>> {
        let result = |call_id: Field<'a>, content, is_error: Field| ResultBlock {
            call_id: call_id.text(),
            content,
            is_error: is_error.flag() == Some(true),
        };
        let stored = &self.stored;
        match self.role {
            Speaker::Tool => vec![result(stored.tool_call_id, stored.content, stored.is_error)],
            Speaker::User => blocks_of_type(stored.content, &["toolresult"])
                .map(|block| result(block.tool_use_id, block.content, block.is_error))
                .collect(),
            Speaker::Assistant => Vec::new(),
        }
    }

    pub fn usage(&self) -> Option<CallUsage> {
        let usage: StoredUsage = self.stored.usage.part()?;
        let cost: StoredCost = usage.cost.part().unwrap_or_default();
        let cost_usd = cost.total.number().filter(|cost| cost.is_finite());
        Some(CallUsage {
            input_tokens: usage.input.or(usage.input_tokens).number()? as u64,
            output_tokens: usage.output.or(usage.output_tokens).number()? as u64,
            cost_usd: cost_usd.unwrap_or(0.0).clamp(0.0, 1e12),
        })
    }
}

impl CallBlock<'_> {
    /// Some providers store the arguments as a string that holds JSON. Arguments that are nested
    /// too deeply to parse are returned as their text.
    pub fn arguments(&self) -> Value {
        let parse = |json: &str| serde_json::from_str(&js::replace_lone_surrogates(json)).ok();
        let from_string = self.arguments.text().and_then(|text| parse(&text));
        let parsed = from_string.or_else(|| parse(self.arguments.json()));
        parsed.unwrap_or_else(|| self.arguments.json().into())
    }
}

impl ResultBlock<'_> {
    pub fn text(&self) -> String {
        text_of(self.content)
    }
}

/// Providers spell a block's type in camelCase or in snake_case. `types` are in lower case.
fn blocks_of_type<'a>(
    content: Field<'a>,
    types: &'static [&'static str],
) -> impl Iterator<Item = StoredBlock<'a>> {
    let blocks = content.items().into_iter().filter_map(Field::part);
    blocks.filter(|block: &StoredBlock| {
        let kind = block.r#type.text().unwrap_or_default();
        types.contains(&kind.replace('_', "").to_lowercase().as_str())
    })
}

/// Content is a string, or a list of blocks.
fn text_of(content: Field) -> String {
    if let Some(text) = content.text() {
        return text.into();
    }
    let texts = blocks_of_type(content, &["text"]).filter_map(|block| block.text.text());
    texts.collect::<Vec<_>>().join("\n")
}

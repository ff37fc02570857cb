//! One line of a rollout, which is Codex's word for the transcript of one thread.
//!
//! Most bytes are prompts and tool output. So a line's kind is read from its first bytes, and its
//! payload is parsed only if a reader needs that kind.

use std::borrow::Cow;

use memchr::memmem;
use serde::Deserialize;

use crate::storage::decode::field::Field;
use crate::support::clock::{END_OF_TIME, Millis};
use crate::transcript::EventFault;

/// A message's role is among this many of its first bytes.
const ROLE_WITHIN: usize = 160;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LineKind {
    SessionMeta,
    TurnStarted,
    /// A failure is this kind too.
    TurnCompleted,
    TurnAborted,
    TurnContext,
    UserMessage,
    AssistantMessage,
    /// One thread has written to another.
    AgentMessage,
    Reasoning,
    Call,
    CallOutput,
    ItemCompleted,
    /// A thread that an early release has started has this in place of a completed item.
    ChildActivity,
    UsageRecord,
    TokenCount,
    Other,
}

pub struct RolloutLine<'a> {
    bytes: &'a [u8],
    pub kind: LineKind,
    timestamp: &'a str,
    ordinal: Option<u64>,
}

/// The members that we read, of every kind of payload. Codex does not document them.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Payload<'a> {
    #[serde(rename = "type")]
    pub kind: Field<'a>,
    pub role: Field<'a>,
    pub content: Field<'a>,
    #[serde(rename = "internal_chat_message_metadata_passthrough")]
    pub about: Field<'a>,
    pub author: Field<'a>,
    pub name: Field<'a>,
    pub call_id: Field<'a>,
    pub arguments: Field<'a>,
    pub input: Field<'a>,
    pub output: Field<'a>,
    pub item: Field<'a>,
    pub started_at_ms: Field<'a>,
    pub thread_id: Field<'a>,
    pub turn_id: Field<'a>,
    pub root_turn_id: Field<'a>,
    pub duration_ms: Field<'a>,
    pub last_agent_message: Field<'a>,
    pub error: Field<'a>,
    pub info: Field<'a>,
    pub rate_limits: Field<'a>,
    pub approval_policy: Field<'a>,
    pub approvals_reviewer: Field<'a>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a, Body: Deserialize<'de> + Default"))]
pub struct RolloutRecord<'a, Body = Payload<'a>> {
    #[serde(default)]
    timestamp: &'a str,
    #[serde(default)]
    ordinal: Field<'a>,
    #[serde(default, rename = "type")]
    kind: Field<'a>,
    #[serde(default)]
    pub payload: Body,
    #[serde(default)]
    metadata: Field<'a>,
}

/// Where an item stands in the history. Early releases do not say.
#[derive(Default, Deserialize)]
pub struct Sequences {
    pub history_sequence: Option<u64>,
    /// How much of the history the model was last sent. All lines of one reply have the same number.
    pub sampled_through_sequence: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct ContentPart<'a> {
    text: Field<'a>,
    encrypted_content: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AboutMessage {
    content_item_kinds: Vec<String>,
}

impl<'a> RolloutLine<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self, EventFault> {
        if let Some(line) = Self::from_first_bytes(bytes)
            && bytes.trim_ascii_end().ends_with(b"}")
        {
            return Ok(line);
        }
        let record: RolloutRecord<Field> = parse(bytes)?;
        let payload: Payload = record.payload.part().unwrap_or_default();
        let [kind, payload_kind, role] =
            [record.kind, payload.kind, payload.role].map(|word| word.text().unwrap_or_default());
        Ok(Self {
            bytes,
            kind: kind_of(kind.as_bytes(), payload_kind.as_bytes(), role.as_bytes()),
            timestamp: record.timestamp,
            ordinal: record.ordinal.json().parse().ok(),
        })
    }

    /// A compaction's line repeats every image of the history, so it can be of any size.
    pub fn is_unused(start: &[u8]) -> bool {
        RolloutLine::from_first_bytes(start).is_some_and(|line| line.kind == LineKind::Other)
    }

    /// `None` unless the line begins as Codex writes its lines.
    fn from_first_bytes(bytes: &'a [u8]) -> Option<Self> {
        let (timestamp, mut rest) = until(bytes.strip_prefix(br#"{"timestamp":""#)?, b'"')?;
        let mut ordinal = None;
        if let Some(number) = rest.strip_prefix(br#"","ordinal":"#) {
            let (digits, after) = until(number, b',')?;
            ordinal = Some(str::from_utf8(digits).ok()?.parse().ok()?);
            rest = after;
        } else {
            rest = &rest[1..];
        }
        let (kind, rest) = until(rest.strip_prefix(br#","type":""#)?, b'"')?;
        let rest = rest.strip_prefix(br#"","payload":{"#)?;
        let (payload_kind, rest) = match kind {
            b"event_msg" | b"response_item" => until(rest.strip_prefix(br#""type":""#)?, b'"')?,
            _ => (&[][..], rest),
        };
        let mut role = &[][..];
        if payload_kind == b"message" {
            const KEY: &[u8] = br#""role":""#;
            let start = memmem::find(&rest[..rest.len().min(ROLE_WITHIN)], KEY)?;
            role = until(&rest[start + KEY.len()..], b'"')?.0;
        }
        Some(Self {
            bytes,
            kind: kind_of(kind, payload_kind, role),
            timestamp: str::from_utf8(timestamp).ok()?,
            ordinal,
        })
    }

    pub fn at(&self) -> Option<Millis> {
        let at: jiff::Timestamp = self.timestamp.parse().ok()?;
        Some(at.as_millisecond().clamp(0, END_OF_TIME))
    }

    /// Whether a fork has copied the line from its parent. Its own lines begin at `first_ordinal`.
    pub fn is_inherited(&self, first_ordinal: u64) -> bool {
        self.ordinal.is_some_and(|ordinal| ordinal < first_ordinal)
    }

    pub fn contains(&self, text: &str) -> bool {
        memmem::find(self.bytes, text.as_bytes()).is_some()
    }

    pub fn record<Body: Deserialize<'a> + Default>(
        &self,
    ) -> Result<RolloutRecord<'a, Body>, EventFault> {
        parse(self.bytes)
    }

    pub fn payload(&self) -> Result<Payload<'a>, EventFault> {
        Ok(self.record()?.payload)
    }

    pub fn text(&self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.bytes.trim_ascii_end())
    }
}

impl<Body> RolloutRecord<'_, Body> {
    pub fn sequences(&self) -> Sequences {
        self.metadata.part().unwrap_or_default()
    }
}

impl Payload<'_> {
    /// Whether a person or a parent wrote this user message. Codex adds others, such as its notes
    /// on the environment.
    pub fn is_typed(&self, text: &str) -> bool {
        let about: AboutMessage = self.about.part().unwrap_or_default();
        match about.content_item_kinds.as_slice() {
            [] => !text.starts_with('<') && !text.starts_with("# AGENTS.md"),
            kinds => kinds.iter().any(|kind| kind.starts_with("user.")),
        }
    }
}

/// The text of a message or of a tool's output, which is a string or a list of parts.
pub fn text_of(content: Field) -> String {
    if let Some(text) = content.text() {
        return text.into();
    }
    let mut text = String::new();
    for part in content.items() {
        let part: ContentPart = part.part().unwrap_or_default();
        let words = part.text.text().unwrap_or_default();
        // Codex puts these two parts around an image.
        if words != "</image>" && !(words.starts_with("<image ") && words.ends_with('>')) {
            text += &words;
        }
        // Only OpenAI's servers encrypt this member. Other providers leave it as plain text.
        match part.encrypted_content.text() {
            Some(secret) if secret.starts_with("gAAAA") => text += "[encrypted by OpenAI]",
            Some(plain) => text += &plain,
            None => {}
        }
    }
    text
}

fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, EventFault> {
    serde_json::from_slice(bytes).map_err(|_| EventFault::Damaged)
}

/// Splits the bytes before the first `end`.
fn until(bytes: &[u8], end: u8) -> Option<(&[u8], &[u8])> {
    Some(bytes.split_at(memchr::memchr(end, bytes)?))
}

fn kind_of(kind: &[u8], payload_kind: &[u8], role: &[u8]) -> LineKind {
    match (kind, payload_kind) {
        (b"session_meta", _) => LineKind::SessionMeta,
        (b"turn_context", _) => LineKind::TurnContext,
        (b"token_usage_record", _) => LineKind::UsageRecord,
        (b"event_msg", b"task_started") => LineKind::TurnStarted,
        (b"event_msg", b"task_complete") => LineKind::TurnCompleted,
        (b"event_msg", b"turn_aborted") => LineKind::TurnAborted,
        (b"event_msg", b"item_completed") => LineKind::ItemCompleted,
        (b"event_msg", b"sub_agent_activity") => LineKind::ChildActivity,
        (b"event_msg", b"token_count") => LineKind::TokenCount,
        (b"response_item", b"message") if role == b"user" => LineKind::UserMessage,
        (b"response_item", b"message") if role == b"assistant" => LineKind::AssistantMessage,
        (b"response_item", b"agent_message") => LineKind::AgentMessage,
        (b"response_item", b"reasoning") => LineKind::Reasoning,
        (b"response_item", b"function_call" | b"custom_tool_call") => LineKind::Call,
        (b"response_item", b"function_call_output" | b"custom_tool_call_output") => {
            LineKind::CallOutput
        }
        _ => LineKind::Other,
    }
}

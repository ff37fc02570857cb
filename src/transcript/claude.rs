//! The lines of Claude Code's own transcripts. Several runtimes run their agents through Claude Code.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::blocks::Content;
use super::event::{
    AgentEvent, CallEvent, EventFault, EventKind, Purpose, ReplyUsage, ResultEvent, Tokens,
};
use super::prices::FAST_SUFFIX;
use super::stream::Wanted;
use crate::model::activity::ModelFailure;
use crate::model::plan::notices::{INSTRUCTION_OPENING, RESULTS_OPENING};
use crate::storage::decode::field::{self, Field};
use crate::storage::decode::{self, json_objects};

/// The model's name on a reply that Claude Code wrote itself.
pub const NO_MODEL: &str = "<synthetic>";
/// These tools wait for a sub-agent.
const WAITING_TOOLS: [&str; 4] = ["Agent", "Task", "TaskOutput", "agents_wait"];
/// Of all attachments, only these are a part of the conversation.
const SPOKEN_ATTACHMENTS: [&[u8]; 3] = [
    b"queued_command",
    b"hook_additional_context",
    b"hook_stopped_continuation",
];
/// The first `type` of a line is within this many bytes.
const TYPE_WITHIN: usize = 512;
const TYPE_KEY: &[u8] = br#""type":""#;

static RESULTS: LazyLock<Finder> =
    LazyLock::new(|| Finder::new(br#""role":"user","content":[{"tool_use_id":""#));
static TYPE: LazyLock<Finder> = LazyLock::new(|| Finder::new(TYPE_KEY));

/// What a line's first bytes say about its kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LineStart {
    /// Most of a file's bytes are copies of prompts, which no reader needs.
    Bulk,
    User,
    /// A user's line that holds the results of calls. Not every such line shows that at its start.
    Results,
    Assistant,
    /// Only the whole line can tell.
    Other,
}

json_objects! {
    ClaudeLine {
        r#type timestamp attachment origin is_meta is_api_error_message has_unknown_model_cost
        #[serde(rename = "totalCostUSD")] total_cost_usd
    } + nested { message: ClaudeMessage }
    ClaudeMessage { role id model content #[serde(rename = "stop_reason")] stop_reason }
        + nested { usage: ClaudeUsage }
    ClaudeAttachment { r#type prompt content }
    ClaudeUsage {
        r#type model speed iterations
        #[serde(rename = "input_tokens")] input
        #[serde(rename = "cache_read_input_tokens")] cache_read
        #[serde(rename = "cache_creation_input_tokens")] cache_write
        #[serde(rename = "output_tokens")] output
    } + nested { #[serde(rename = "cache_creation")] cache_write_parts: ClaudeCacheWrites }
    ClaudeCacheWrites { #[serde(rename = "ephemeral_1h_input_tokens")] one_hour }
}

pub fn line_start(line: &[u8]) -> LineStart {
    let start = &line[..line.len().min(TYPE_WITHIN)];
    let Some(position) = TYPE.find(start) else {
        return LineStart::Other;
    };
    let (before, rest) = (&start[..position], &start[position + TYPE_KEY.len()..]);
    match rest.split(|&byte| byte == b'"').next().unwrap_or_default() {
        kind if before.ends_with(br#""attachment":{"#) && !SPOKEN_ATTACHMENTS.contains(&kind) => {
            LineStart::Bulk
        }
        kind if kind.starts_with(b"api-request") => LineStart::Bulk,
        b"user" if RESULTS.find(start).is_some() => LineStart::Results,
        b"user" => LineStart::User,
        b"message" | b"assistant" => LineStart::Assistant,
        _ => LineStart::Other,
    }
}

/// A [`super::lines::LineDecoder`].
pub fn decode(line: &[u8], wanted: Wanted, events: &mut Vec<AgentEvent>) -> Result<(), EventFault> {
    match line_start(line) {
        LineStart::Bulk => return Ok(()),
        LineStart::User | LineStart::Results if wanted == Wanted::Usage => return Ok(()),
        _ => {}
    }
    let text = decode::text(line);
    let line: ClaudeLine = field::object(&text).map_err(|_| EventFault::Damaged)?;
    let at = line.timestamp.iso_time();
    let mut add = |kind| events.push(AgentEvent { at, kind });
    if line.r#type.is("cost-state") && line.has_unknown_model_cost.flag() != Some(true) {
        line.total_cost_usd
            .dollars()
            .into_iter()
            .for_each(|cost| add(EventKind::CostSoFar(cost)));
    }
    let message = line.message.0.unwrap_or_default();
    let role = message.role.or(line.r#type);
    if role.is("assistant") && line.is_api_error_message.flag() == Some(true) {
        add(EventKind::ModelFailed(ModelFailure {
            error: field::shorten(&Content::new(message.content).text()),
            retry_at: None,
        }));
    } else if role.is("assistant") && !message.model.is(NO_MODEL) {
        reply_events(&message, wanted).for_each(add);
    } else if role.is("attachment") {
        attached_prompt(line.attachment)
            .into_iter()
            .for_each(|text| add(EventKind::Prompt(text)));
    } else if role.is("user") && (line.is_meta.flag() != Some(true) || line.origin.is_set()) {
        let content = Content::new(message.content);
        let results = content.results();
        let text = content.text();
        if results.is_empty() && !text.is_empty() {
            add(EventKind::Prompt(text));
        }
        for mut result in results {
            result.launched = launched_agent(&result.text);
            result.is_unfinished = is_in_background(&result.text);
            add(EventKind::CallResult(with_exit_code(result)));
        }
    }
    Ok(())
}

/// A message that reached the model in the middle of a turn.
pub fn attached_prompt(attachment: Field) -> Option<String> {
    let attachment: ClaudeAttachment = attachment.part()?;
    if attachment.r#type.is("queued_command") {
        return Some(Content::new(attachment.prompt).text());
    }
    // Another program's hook can add text after every call, and a prompt would hide a loop.
    let texts = attachment.content.items();
    let mut ours = Vec::from_iter(texts.iter().filter_map(|text| text.text()));
    ours.retain(|text| text.starts_with(INSTRUCTION_OPENING) || text.starts_with(RESULTS_OPENING));
    (attachment.r#type.is("hook_additional_context") && !ours.is_empty()).then(|| ours.join("\n"))
}

fn reply_events(message: &ClaudeMessage, wanted: Wanted) -> impl Iterator<Item = EventKind> {
    let id: Option<String> = message.id.text().map(Into::into);
    let content = Content::new(message.content);
    let mut events = vec![EventKind::Reply { id: id.clone() }];
    if wanted == Wanted::Everything {
        let text = content.text();
        events.extend((!text.is_empty()).then_some(EventKind::Text(text)));
    }
    let calls = content.calls(wanted).into_iter().map(with_purpose);
    events.extend(calls.map(EventKind::Call));
    events.extend(
        message
            .stop_reason
            .is("max_tokens")
            .then_some(EventKind::TokenLimit),
    );
    if let Some(usage) = &message.usage.0 {
        // An advisor is not the run's model, so only a sum takes its calls.
        if wanted == Wanted::Usage {
            events.extend(advisor_calls(usage, id.as_deref()).map(EventKind::Usage));
        }
        // Fast mode has prices of its own.
        let suffix = if usage.speed.is("fast") {
            FAST_SUFFIX
        } else {
            ""
        };
        events.push(EventKind::Usage(ReplyUsage {
            reply_id: id,
            model: message
                .model
                .short_text()
                .map(|name| name.into_string() + suffix),
            tokens: tokens_of(usage),
            ..ReplyUsage::default()
        }));
    }
    events.into_iter()
}

/// The calls to another model that the API made for one reply. The reply's own counts lack them.
fn advisor_calls(usage: &ClaudeUsage, reply_id: Option<&str>) -> impl Iterator<Item = ReplyUsage> {
    const KIND: &str = "advisor_message";
    let has_any = usage.iterations.json().contains(KIND);
    let steps = if has_any {
        usage.iterations.items()
    } else {
        Vec::new()
    };
    let steps = steps.into_iter().filter_map(Field::part::<ClaudeUsage>);
    let calls = steps.filter(|step| step.r#type.is(KIND)).enumerate();
    calls.map(move |(number, call)| ReplyUsage {
        reply_id: reply_id.map(|id| format!("{id} advisor {number}")),
        model: call.model.short_text().map(Into::into),
        tokens: tokens_of(&call),
        ..ReplyUsage::default()
    })
}

/// A tool of an MCP server has the server's name before its own.
pub fn plain_name(tool: &str) -> &str {
    tool.rsplit("__").next().unwrap_or(tool)
}

/// Marks a call of one of Claude Code's tools, or of those that OpenClaw and the engine give it.
pub fn with_purpose(mut call: CallEvent) -> CallEvent {
    let tool = plain_name(&call.tool);
    call.waits_for_children = WAITING_TOOLS.contains(&tool);
    call.purpose = match tool {
        "Agent" | "Task" | "sessions_spawn" => Purpose::SPAWN,
        "StructuredOutput" | "structured_output" | "SendMessage" | "message" => Purpose::Answer,
        "sessions_yield" => Purpose::Yield,
        "TodoWrite" | "TaskUpdate" | "update_plan" => Purpose::Note,
        "Read" | "Grep" | "Glob" | "WebFetch" | "WebSearch" | "read" | "web_fetch"
        | "web_search" => Purpose::Read,
        _ => Purpose::Work,
    };
    call
}

/// A command goes to the background on request, or when it has passed its time limit.
fn is_in_background(result: &str) -> bool {
    let first_sentence = result.split(['.', '\n']).next().unwrap_or_default();
    first_sentence.starts_with("Command ") && first_sentence.contains("background")
}

/// The sub-agent's id, if the result only says that it goes on in the background.
fn launched_agent(result: &str) -> Option<String> {
    let result = result.trim_start();
    let (_, rest) = match result.strip_prefix("Spawned successfully") {
        Some(of_teammate) => of_teammate.split_once("agent_id: ")?,
        None => (result.strip_prefix("Async agent launched")?).split_once("agentId: ")?,
    };
    let is_in_id = |letter: char| letter.is_alphanumeric() || "@-_".contains(letter);
    rest.split(|letter| !is_in_id(letter))
        .next()
        .map(Into::into)
}

/// Reads the `usage` of a message of Anthropic's API.
pub fn tokens(usage: Field) -> Option<Tokens> {
    usage.part().as_ref().map(tokens_of)
}

fn tokens_of(usage: &ClaudeUsage) -> Tokens {
    let parts = usage.cache_write_parts.0.as_ref();
    let one_hour = parts.map_or(0, |parts| parts.one_hour.count());
    Tokens {
        input: usage.input.count().into(),
        cache_read: usage.cache_read.count().into(),
        cache_write: usage.cache_write.count().into(),
        cache_write_1h: one_hour.min(usage.cache_write.count()).into(),
        output: usage.output.count().into(),
    }
}

/// The result of a command that failed begins with its exit code.
pub fn with_exit_code(mut result: ResultEvent) -> ResultEvent {
    if result.is_error
        && let Some(rest) = result.text.strip_prefix("Exit code ")
    {
        result.exit_code = rest.lines().next().and_then(|code| code.parse().ok());
    }
    result
}

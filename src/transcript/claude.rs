//! The lines of Claude Code's own transcripts. Several runtimes run their agents through Claude Code.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::blocks::Content;
use super::event::{AgentEvent, EventFault, EventKind, ReplyUsage, ResultEvent, Tokens};
use super::stream::Wanted;
use crate::model::activity::ModelFailure;
use crate::storage::decode::field::{self, Field};
use crate::storage::decode::json_objects;

/// The model's name on a reply that Claude Code wrote itself.
const NO_MODEL: &str = "<synthetic>";
/// These tools wait for a sub-agent.
const WAITING_TOOLS: [&str; 4] = ["Agent", "Task", "TaskOutput", "agents_wait"];
/// Most of a file's bytes are copies of prompts, in lines that begin so.
const COPY_OF_PROMPT: &[u8] = br#"{"type":"api-request-"#;

static ASSISTANT: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""assistant""#));
static COST_STATE: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""cost-state""#));

json_objects! {
    ClaudeLine {
        r#type timestamp message is_meta is_api_error_message has_unknown_model_cost
        #[serde(rename = "totalCostUSD")] total_cost_usd
    }
    ClaudeMessage { role id model content usage }
    ClaudeUsage {
        #[serde(rename = "input_tokens")] input
        #[serde(rename = "cache_read_input_tokens")] cache_read
        #[serde(rename = "cache_creation_input_tokens")] cache_write
        #[serde(rename = "cache_creation")] cache_write_parts
        #[serde(rename = "output_tokens")] output
    }
    ClaudeCacheWrites { #[serde(rename = "ephemeral_1h_input_tokens")] one_hour }
}

/// A [`super::lines::LineDecoder`].
pub fn decode(line: &[u8], wanted: Wanted, events: &mut Vec<AgentEvent>) -> Result<(), EventFault> {
    let may_have_usage = || ASSISTANT.find(line).or(COST_STATE.find(line)).is_some();
    if line.starts_with(COPY_OF_PROMPT) || (wanted == Wanted::Usage && !may_have_usage()) {
        return Ok(());
    }
    let text = String::from_utf8_lossy(line);
    let line: ClaudeLine = field::object(&text).map_err(|_| EventFault::Damaged)?;
    let at = line.timestamp.iso_time();
    let mut add = |kind| events.push(AgentEvent { at, kind });
    if line.r#type.is("cost-state") && line.has_unknown_model_cost.flag() != Some(true) {
        line.total_cost_usd
            .dollars()
            .into_iter()
            .for_each(|cost| add(EventKind::CostSoFar(cost)));
    }
    let message: ClaudeMessage = line.message.part().unwrap_or_default();
    let role = message.role.or(line.r#type);
    if role.is("assistant") && line.is_api_error_message.flag() == Some(true) {
        add(EventKind::ModelFailed(ModelFailure {
            error: field::shorten(&Content::new(message.content).text()),
            retry_at: None,
        }));
    } else if role.is("assistant") && !message.model.is(NO_MODEL) {
        reply_events(&message, wanted).for_each(add);
    } else if role.is("user") && line.is_meta.flag() != Some(true) {
        let content = Content::new(message.content);
        let results = content.results();
        let text = content.text();
        if results.is_empty() && !text.is_empty() {
            add(EventKind::Prompt(text));
        }
        for result in results {
            add(EventKind::CallResult(with_exit_code(result)));
        }
    }
    Ok(())
}

fn reply_events(message: &ClaudeMessage, wanted: Wanted) -> impl Iterator<Item = EventKind> {
    let id: Option<String> = message.id.text().map(Into::into);
    let content = Content::new(message.content);
    let mut events = vec![EventKind::Reply { id: id.clone() }];
    if wanted == Wanted::Everything {
        let text = content.text();
        events.extend((!text.is_empty()).then_some(EventKind::Text(text)));
    }
    for mut call in content.calls(wanted) {
        call.waits_for_children = is_waiting_tool(&call.tool);
        events.push(EventKind::Call(call));
    }
    if let Some(tokens) = tokens(message.usage) {
        events.push(EventKind::Usage(ReplyUsage {
            reply_id: id,
            model: message.model.short_text().map(Into::into),
            tokens,
            ..ReplyUsage::default()
        }));
    }
    events.into_iter()
}

/// A tool of an MCP server has the server's name before its own.
pub fn is_waiting_tool(tool: &str) -> bool {
    WAITING_TOOLS.contains(&tool.rsplit("__").next().unwrap_or(tool))
}

/// Reads the `usage` of a message of Anthropic's API.
pub fn tokens(usage: Field) -> Option<Tokens> {
    let usage: ClaudeUsage = usage.part()?;
    let parts: ClaudeCacheWrites = usage.cache_write_parts.part().unwrap_or_default();
    let cache_write = usage.cache_write.count().into();
    Some(Tokens {
        input: usage.input.count().into(),
        cache_read: usage.cache_read.count().into(),
        cache_write,
        cache_write_1h: u64::from(parts.one_hour.count()).min(cache_write),
        output: usage.output.count().into(),
    })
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

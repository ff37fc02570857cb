//! Turns the lines of a rollout into the events that all runtimes share.

use regex::regex;
use serde::Deserialize;
use serde_json::json;

use super::line::{LineKind, Payload, RolloutLine, RolloutRecord, text_of};
use crate::model::activity::{ModelFailure, Quota};
use crate::storage::decode::field::{Field, shorten};
use crate::support::clock::{MINUTE, Millis, SECOND};
use crate::transcript::{
    AgentEvent, CallEvent, EventFault, EventKind, Purpose, ReplyUsage, ResultEvent, Tokens, Wanted,
};

pub const NOTIFICATION_OPENING: &str = "<subagent_notification>";

/// A sum reads no other payload, so this one has a small type of its own.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct UsagePayload<'a> {
    response_id: Field<'a>,
    model: Field<'a>,
    usage: Option<TokenCounts>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TokenCounts {
    /// This includes the tokens that were read from the cache, or written to it.
    input_tokens: u64,
    cached_input_tokens: u64,
    cache_write_input_tokens: u64,
    output_tokens: u64,
}

#[derive(Deserialize)]
struct ModelInfo {
    model_context_window: Option<u64>,
}

#[derive(Deserialize)]
struct RateLimits {
    primary: Option<RateLimit>,
    secondary: Option<RateLimit>,
}

#[derive(Deserialize)]
struct RateLimit {
    used_percent: f64,
    window_minutes: Option<u32>,
    /// In Unix seconds.
    resets_at: Option<u32>,
}

#[derive(Deserialize)]
struct EndedCommand {
    exit_code: i32,
}

#[derive(Deserialize)]
struct TurnError {
    message: String,
}

/// A fork's own lines begin at `first_ordinal`.
pub fn decode(
    bytes: &[u8],
    first_ordinal: u64,
    may_lack_usage: bool,
    wanted: Wanted,
    events: &mut Vec<AgentEvent>,
) -> Result<(), EventFault> {
    let line = RolloutLine::read(bytes)?;
    let kinds = match (line.kind, wanted) {
        _ if line.is_inherited(first_ordinal) => return Ok(()),
        (LineKind::UsageRecord, _) => Vec::from_iter(usage(line.record()?.payload)),
        (LineKind::TurnContext, _) => {
            let context: UsagePayload = line.record()?.payload;
            Vec::from_iter(owned(context.model).map(EventKind::ModelChosen))
        }
        (LineKind::TokenCount, Wanted::Usage) if may_lack_usage && line.contains(r#""info":{"#) => {
            vec![EventKind::ModelCallEnded]
        }
        (LineKind::Call, Wanted::Usage) => vec![EventKind::Call(CallEvent::default())],
        (_, Wanted::Usage) => return Ok(()),
        _ => conversation(&line)?,
    };
    let at = line.at();
    events.extend(kinds.into_iter().map(|kind| AgentEvent { at, kind }));
    Ok(())
}

fn conversation(line: &RolloutLine) -> Result<Vec<EventKind>, EventFault> {
    Ok(match line.kind {
        LineKind::UserMessage | LineKind::AgentMessage => {
            Vec::from_iter(prompt(line)?.map(EventKind::Prompt))
        }
        LineKind::AssistantMessage => in_reply(line.record()?, |payload| {
            EventKind::Text(text_of(payload.content))
        }),
        LineKind::Call => in_reply(line.record()?, |payload| EventKind::Call(call(payload))),
        LineKind::CallOutput => vec![EventKind::CallResult(result(&line.payload()?))],
        LineKind::ItemCompleted if line.contains(r#""exit_code":"#) => {
            let payload = line.payload()?;
            Vec::from_iter(payload.item.part().map(|EndedCommand { exit_code }| {
                EventKind::CommandExited {
                    started_at: payload.started_at_ms.time(),
                    exit_code,
                }
            }))
        }
        LineKind::Reasoning => vec![EventKind::Notice(String::new())],
        LineKind::TokenCount => limits(&line.payload()?),
        LineKind::TurnAborted => vec![EventKind::Notice("The turn was interrupted.".into())],
        LineKind::TurnCompleted => Vec::from_iter(error_of(&line.payload()?).map(|error| {
            EventKind::ModelFailed(ModelFailure {
                error: shorten(&error),
                retry_at: None,
            })
        })),
        _ => Vec::new(),
    })
}

/// The text of a message that a person or another thread has sent.
pub fn prompt(line: &RolloutLine) -> Result<Option<String>, EventFault> {
    let payload = line.payload()?;
    let text = text_of(payload.content);
    let is_sent = line.kind == LineKind::AgentMessage
        || text.starts_with(NOTIFICATION_OPENING)
        || payload.is_typed(&text);
    Ok(is_sent.then_some(text))
}

/// Why a completed turn has failed.
pub fn error_of(payload: &Payload) -> Option<String> {
    payload.error.is_set().then(|| match payload.error.part() {
        Some(TurnError { message }) => message,
        None => payload.error.json().into(),
    })
}

fn in_reply(record: RolloutRecord, event: impl FnOnce(&Payload) -> EventKind) -> Vec<EventKind> {
    let sampled = record.sequences().sampled_through_sequence;
    let reply = sampled.map(|sequence| EventKind::Reply {
        id: Some(sequence.to_string()),
    });
    reply.into_iter().chain([event(&record.payload)]).collect()
}

fn usage(payload: UsagePayload) -> Option<EventKind> {
    let counts = payload.usage?;
    let (cache_read, cache_write) = (counts.cached_input_tokens, counts.cache_write_input_tokens);
    let cached = cache_read.saturating_add(cache_write);
    Some(EventKind::Usage(ReplyUsage {
        reply_id: owned(payload.response_id),
        model: owned(payload.model),
        tokens: Tokens {
            input: counts.input_tokens.saturating_sub(cached),
            cache_read,
            cache_write,
            cache_write_1h: 0,
            output: counts.output_tokens,
        },
        ..ReplyUsage::default()
    }))
}

/// The tokens of a `token_count` line are left out, because a usage record has them too.
fn limits(payload: &Payload) -> Vec<EventKind> {
    let mut events = Vec::from_iter(payload.info.part().map(|info: ModelInfo| {
        EventKind::Usage(ReplyUsage {
            context_window: info.model_context_window,
            ..ReplyUsage::default()
        })
    }));
    if let Some(RateLimits { primary, secondary }) = payload.rate_limits.part() {
        let quotas = primary.into_iter().chain(secondary).map(|limit| Quota {
            used_percent: limit.used_percent,
            window: limit.window_minutes.map(|n| Millis::from(n) * MINUTE),
            resets_at: limit.resets_at.map(|n| Millis::from(n) * SECOND),
        });
        let quotas = Vec::from_iter(quotas);
        if !quotas.is_empty() {
            events.push(EventKind::Quotas(quotas));
        }
    }
    events
}

fn call(payload: &Payload) -> CallEvent {
    let tool = owned(payload.name).unwrap_or_default();
    let script = owned(payload.input);
    // `wait` goes on waiting for a script, which may be one that waits for children.
    let waits_for_children = matches!(&*tool, "wait_agent" | "list_agents" | "wait")
        || script.iter().any(|code| code.contains("__wait_agent("));
    let purpose = match &*tool {
        "spawn_agent" => Purpose::Spawn {
            replies_in_json: true,
        },
        "send_message" => Purpose::Answer,
        "update_plan" => Purpose::Note,
        _ if script.iter().any(|code| code.contains("__spawn_agent(")) => Purpose::SPAWN,
        _ => Purpose::Work,
    };
    let arguments = match script {
        Some(code) => match command_in(&code).filter(|_| tool == "exec") {
            Some(command) => json!({"cmd": command, "code": code}).to_string(),
            None => code,
        },
        None => without_encrypted_text(owned(payload.arguments).unwrap_or_default()),
    };
    CallEvent {
        id: owned(payload.call_id),
        tool,
        arguments,
        left_out: 0,
        waits_for_children,
        purpose,
    }
}

/// OpenAI's servers encrypt a message to a sub-agent. Its end stays, so that different messages are not taken for a loop.
fn without_encrypted_text(arguments: String) -> String {
    let encrypted = regex!(r#""gAAAA[A-Za-z0-9_-]{40,}([A-Za-z0-9_-]{6})=*""#);
    encrypted
        .replace_all(&arguments, r#""[encrypted by OpenAI, $1]""#)
        .into()
}

/// A model calls most tools from JavaScript, in which a shell command is the member `cmd`.
fn command_in(code: &str) -> Option<String> {
    let command =
        regex!(r#"(?s)\bcmd["']?\s*:\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`)"#);
    let literal = command.captures(code)?.get(1)?.as_str();
    let inside = &literal[1..literal.len() - 1];
    Some(serde_json::from_str(literal).unwrap_or_else(|_| inside.into()))
}

/// Codex puts a header before a tool's output. Its time and its id would make every result look new.
fn result(payload: &Payload) -> ResultEvent {
    let mut text = text_of(payload.output);
    let mut exit_code = None;
    if let Some((header, output)) = text.split_once("\nOutput:\n") {
        let is_noise = |line: &&str| line.starts_with("Wall time") || line.starts_with("Chunk ID");
        let kept = Vec::from_iter(header.lines().filter(|line| !is_noise(line)));
        exit_code = kept.iter().find_map(|line| {
            let code = line.strip_prefix("Process exited with code ");
            code.or(line.strip_prefix("Exit code: "))?.parse().ok()
        });
        text = format!("{}\n{output}", kept.join("\n"));
    }
    ResultEvent {
        call_id: owned(payload.call_id),
        is_error: text.starts_with("Script failed"),
        is_unfinished: text.starts_with("Process running") || text.starts_with("Script running"),
        text,
        exit_code,
        ..ResultEvent::default()
    }
}

fn owned(field: Field) -> Option<String> {
    field.text().map(Into::into)
}

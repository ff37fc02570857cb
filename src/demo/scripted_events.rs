//! The transcript of a scripted run. The events depend only on the time, so nothing has to be stored.

use serde_json::json;

use super::scripts::{APPROVAL_TIME, RowScript, RuntimeScript};
use super::tool_calls::Behaviour;
use crate::model::activity::Quota;
use crate::support::clock::{HOUR, Millis, SECOND};
use crate::transcript::{AgentEvent, CallEvent, EventKind, ReplyUsage, ResultEvent, Tokens};

#[derive(Clone, Copy)]
pub struct Timing {
    pub demo_start: Millis,
    pub start: Millis,
    pub end: Millis,
    pub now: Millis,
}

pub fn task(row: &RowScript) -> String {
    format!(
        "{}, and tell me what you found.",
        row.label.replace('-', " ")
    )
}

pub fn until_now(script: &RuntimeScript, row: &RowScript, timing: Timing) -> Vec<AgentEvent> {
    let mut events = vec![(timing.start, EventKind::Prompt(task(row)))];
    events.extend(script.quota.map(|used_percent| {
        let quota = Quota {
            used_percent,
            window: Some(5 * HOUR),
            resets_at: Some(timing.demo_start + 2 * HOUR),
        };
        (timing.start, EventKind::Quotas(vec![quota]))
    }));
    let (result, remarks) = row.messages.split_last().unwrap_or((&"", &[]));
    let asks_at = timing.demo_start + APPROVAL_TIME.start;
    let mut at = timing.start;
    // Each run begins at another step, so that the runs do not move together.
    for step in row.label.len() as i64.. {
        let mut called_at = at + (2 + step % 3) * 700;
        let mut answered_at = called_at + (1 + step * 7 % 5) * 800;
        if answered_at > timing.end - SECOND || at > timing.now {
            break;
        }
        let (tool, mut arguments, output) = Behaviour::Working.call(step);
        let mut tool = script.tools[usize::from(tool == "read")];
        if let Some(command) = row.asks_to_run
            && (at..answered_at).contains(&asks_at)
        {
            (tool, arguments) = (script.tools[0], json!({"command": command}));
            (called_at, answered_at) = (asks_at, timing.demo_start + APPROVAL_TIME.end);
        }
        let remark = remarks.get(usize::from(at > timing.demo_start).min(remarks.len().max(1) - 1));
        let mut kinds = reply(script, step, remark.copied());
        kinds.push(EventKind::Call(CallEvent {
            tool: tool.into(),
            arguments: arguments.to_string(),
            ..CallEvent::default()
        }));
        events.extend(kinds.into_iter().map(|kind| (called_at, kind)));
        events.push((answered_at, call_result(step, output.unwrap_or_default())));
        at = answered_at;
    }
    let last_reply = reply(script, 0, Some(result));
    events.extend(last_reply.into_iter().map(|kind| (timing.end, kind)));
    events
        .into_iter()
        .take_while(|(at, _)| *at <= timing.now)
        .map(|(at, kind)| AgentEvent { at: Some(at), kind })
        .collect()
}

fn reply(script: &RuntimeScript, step: i64, text: Option<&str>) -> Vec<EventKind> {
    let step = step as u64;
    let usage = ReplyUsage {
        model: Some(script.model.into()),
        tokens: Tokens {
            input: 300 + step * 37 % 900,
            cache_read: 18_000 + step * 400,
            output: 80 + step * 53 % 300,
            ..Tokens::default()
        },
        context_window: Some(script.context_window),
        ..ReplyUsage::default()
    };
    let mut kinds = vec![EventKind::Reply { id: None }, EventKind::Usage(usage)];
    kinds.extend(text.map(|text| EventKind::Text(text.into())));
    kinds
}

/// Some runs of the tests fail.
fn call_result(step: i64, output: String) -> EventKind {
    let has_failed = step % 12 == 5;
    EventKind::CallResult(ResultEvent {
        text: if has_failed {
            format!("1 failed, {output}")
        } else {
            format!("{output}\n")
        },
        exit_code: has_failed.then_some(1),
        // The same file or command can give another result later, so this is not a loop.
        left_out: step as u64,
        ..ResultEvent::default()
    })
}

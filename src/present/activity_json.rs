//! The JSON of activity, usage, groups and tool calls. What is unknown is null, never zero.

use serde_json::{Value, json};

use crate::model::Report;
use crate::model::activity::{Activity, CallResult, Doing, ToolCall, Usage};
use crate::model::groups::RunGroup;
use crate::model::totals::{UsageTotal, UsageTotals};
use crate::source::Address;

pub fn activity(report: &Report, index: usize) -> Value {
    let unknown = Activity::default();
    let activity = report.activity(index).unwrap_or(&unknown);
    let doing = activity.doing.as_ref();
    let command = match doing {
        Some(Doing::Approval { command, .. }) => Some(command),
        _ => None,
    };
    let repeats = activity
        .repetition_at(report.at)
        .map(|calls| json!({"tool": calls.tool, "count": calls.count, "since": calls.since}));
    let last_turn = report
        .context()
        .activities
        .last_turns
        .get(&report.run(index).id);
    let cut_off = last_turn.and_then(|turn| turn.cut_off_call.as_ref());
    let other_detail = cut_off.and_then(|call| call.detail.as_deref());
    let other_detail = other_detail.or(activity.command.as_deref());
    json!({
        "doing": doing.map(Doing::word),
        "tool": doing.and_then(Doing::tool).or(cut_off.map(|call| &*call.tool)),
        "detail": doing.and_then(Doing::detail).or(other_detail),
        "since": activity.since,
        "lastActiveAt": activity.last_active_at,
        "toolCalls": report.usage(index).and_then(|usage| usage.tool_calls),
        "lastProgressAt": activity.last_progress_at,
        "repeats": repeats,
        "command": command,
        "model": activity.model,
        "contextTokens": activity.context_tokens,
        "error": report.why_activity_is_unknown(index),
    })
}

pub fn usage(usage: Usage) -> Value {
    json!({
        "inputTokens": usage.input_tokens,
        "cacheReadTokens": usage.cache_read_tokens,
        "cacheWriteTokens": usage.cache_write_tokens,
        "outputTokens": usage.output_tokens,
        "costUsd": usage.cost_usd,
        "costSource": usage.cost_source(),
    })
}

pub fn total(total: UsageTotal) -> Value {
    let mut json = usage(total.usage);
    json["partial"] = total.is_partial.into();
    json
}

pub fn group(address: &Address, group: &RunGroup, totals: Option<&UsageTotals>) -> Value {
    let progress = group.progress;
    let mut json = json!({
        "id": group.id,
        "source": address.to_string(),
        "requesterSessionKey": group.requester,
        "total": progress.total,
        "queued": progress.queued,
        "running": progress.running,
        "done": progress.done,
        "failed": progress.failed,
        "killed": progress.killed,
    });
    if let Some(totals) = totals {
        json["usage"] = total(totals.siblings(&group.members));
    }
    json
}

pub fn tool_call(call: &ToolCall) -> Value {
    let (state, ended_at, result) = match &call.result {
        CallResult::Open => ("open", None, None),
        CallResult::Interrupted => ("interrupted", None, None),
        CallResult::Answered {
            at, text, is_error, ..
        } => {
            let state = if *is_error { "error" } else { "ok" };
            (state, *at, Some(text))
        }
    };
    json!({
        "number": call.number,
        "at": call.at,
        "tool": call.tool,
        "detail": call.detail,
        "arguments": call.arguments,
        "state": state,
        "exitCode": call.exit_code(),
        "endedAt": ended_at,
        "result": result,
    })
}

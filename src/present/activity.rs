//! Activity, cost and groups in a few words. Tool names and arguments are agents' text, so the
//! results are not yet safe for a terminal.

use super::state_words::Tone;
use crate::model::activity::{CallResult, Doing, ToolCall};
use crate::model::groups::GroupProgress;
use crate::model::totals::UsageTotal;
use crate::model::{Execution, Report};
use crate::support::clock::Millis;
use crate::support::text::{clip, span};

/// Fewer identical calls in a row than this are ordinary, and are not shown.
const MIN_SHOWN_REPETITIONS: u32 = 3;
const MAX_TOOL_COLUMNS: usize = 60;

/// What a running run is doing, such as `exec`, `model` or `read ×12`. `None` if that is unknown.
pub fn doing(report: &Report, index: usize) -> Option<(String, Tone)> {
    let activity = report.activity(index)?;
    let tool_name = |name| clip(name, MAX_TOOL_COLUMNS);
    let repetition = activity
        .repetition_at(report.at)
        .filter(|repetition| repetition.count >= MIN_SHOWN_REPETITIONS);
    Some(match (activity.doing.as_ref()?, repetition) {
        (Doing::Approval { tool, .. }, _) => {
            (format!("approval: {}", tool_name(tool)), Tone::Warning)
        }
        (Doing::Tool { name, .. }, Some(repetition)) if *name != repetition.tool => {
            (tool_name(name).into(), Tone::Active)
        }
        (_, Some(repetition)) => (
            format!("{} ×{}", tool_name(&repetition.tool), repetition.count),
            Tone::Warning,
        ),
        (Doing::Tool { name, .. }, None) => (tool_name(name).into(), Tone::Active),
        (Doing::Model, None) => ("model".into(), Tone::Active),
    })
}

/// When the run last moved. `None` for a running run whose activity is unknown.
pub fn last_active_at(report: &Report, index: usize) -> Option<Millis> {
    let run = report.run(index);
    match run.execution {
        Execution::Running { .. } => report.activity(index)?.last_active_at,
        Execution::Unknown => None,
        _ => Some(run.last_moment()),
    }
}

/// An amount such as `$0.10`. A cost that is not zero is never rounded to zero.
pub fn dollars(amount: f64) -> String {
    if amount > 0.0 && amount < 0.005 {
        "<$0.01".into()
    } else if amount < 99.995 {
        format!("${amount:.2}")
    } else if amount < 9999.5 {
        format!("${amount:.0}")
    } else {
        format!("${:.0}k", amount / 1000.0)
    }
}

/// The cost, with a `+` if the cost of some of the runs is unknown.
pub fn cost(total: UsageTotal) -> Option<String> {
    let mark = if total.is_partial { "+" } else { "" };
    Some(dollars(total.usage.cost_usd?) + mark)
}

/// A count such as `950`, `12k` or `3.4M`.
pub fn tokens(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..9950 => format!("{:.1}k", count as f64 / 1e3),
        9950..999_500 => format!("{:.0}k", count as f64 / 1e3),
        999_500..99_950_000 => format!("{:.1}M", count as f64 / 1e6),
        _ => format!("{:.0}M", count as f64 / 1e6),
    }
}

/// The counts of a group that are not zero, such as `2 done` and `1 failed`.
pub fn group_progress(progress: GroupProgress) -> Vec<(String, Tone)> {
    let counted = progress.done + progress.failed + progress.running + progress.queued;
    let counts = [
        (progress.done, "done", Tone::Good),
        (progress.failed - progress.killed, "failed", Tone::Warning),
        (progress.killed, "killed", Tone::Quiet),
        (progress.running, "running", Tone::Active),
        (progress.queued, "queued", Tone::Waiting),
        (progress.total - counted, "stuck", Tone::Bad),
    ];
    counts
        .into_iter()
        .filter(|(count, ..)| *count > 0)
        .map(|(count, word, tone)| (format!("{count} {word}"), tone))
        .collect()
}

/// The state of a tool call and its duration so far, such as `ok 1.2s` or `open 5m`.
pub fn call_state(call: &ToolCall, now: Millis) -> (String, Tone) {
    let (word, until, tone) = match call.result {
        CallResult::Open => ("open", Some(now), Tone::Active),
        CallResult::Answered {
            at,
            is_error: false,
            ..
        } => ("ok", at, Tone::Good),
        CallResult::Answered {
            at, is_error: true, ..
        } => ("error", at, Tone::Warning),
        CallResult::Interrupted => ("no answer", None, Tone::Warning),
    };
    let word = match call.exit_code() {
        Some(code) if code != 0 => format!("exit {code}"),
        _ => word.into(),
    };
    match call.at.zip(until) {
        Some((from, until)) => (format!("{word} {}", span(until - from)), tone),
        None => (word, tone),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_short_and_a_small_cost_is_not_free() {
        assert_eq!(
            [0.001, 0.1, 99.999, 12_345.0].map(dollars),
            ["<$0.01", "$0.10", "$100", "$12k"]
        );
        assert_eq!(
            [999, 1234, 9999, 999_999].map(tokens),
            ["999", "1.2k", "10k", "1.0M"]
        );
    }
}

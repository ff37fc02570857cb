//! Activity and cost in a few words. Tool names and arguments are agents' text, so the
//! results are not yet safe for a terminal.

use super::facts::{Phrase, Tone};
use super::words::excerpt;
use crate::model::activity::{Activity, CallResult, Doing, ToolCall, Usage};
use crate::model::totals::UsageTotal;
use crate::model::{Execution, Report};
use crate::support::clock::Millis;
use crate::support::text::{count, span};

/// Fewer identical calls in a row than this are ordinary, and are not shown.
const MIN_SHOWN_REPETITIONS: u32 = 3;
/// What a call that waits for a person begins with.
pub const APPROVE: &str = "approve: ";
const MAX_TOOL_COLUMNS: usize = 60;
const MAX_DETAIL_COLUMNS: usize = 400;

/// What a running run is doing, such as `exec sleep 600`, `model` or `read ×12 notes.txt`.
/// `None` if that is unknown.
pub fn doing(report: &Report, index: usize) -> Option<Phrase> {
    doing_at(report.activity(index)?, report.at)
}

pub fn doing_at(activity: &Activity, now: Millis) -> Option<Phrase> {
    if let Some(command) = &activity.command {
        return Some(Tone::Active.of(excerpt(command, MAX_DETAIL_COLUMNS)));
    }
    let repetition = activity
        .repetition_at(now)
        .filter(|repetition| repetition.count >= MIN_SHOWN_REPETITIONS);
    Some(match (activity.doing.as_ref()?, repetition) {
        (Doing::Approval { tool, command, .. }, _) => {
            Tone::Warning.of(format!("{APPROVE}{}", call(tool, Some(command))))
        }
        (Doing::Tool { name, detail }, _)
            if repetition.is_none_or(|repetition| repetition.tool != *name) =>
        {
            Tone::Active.of(call(name, detail.as_deref()))
        }
        (_, Some(repetition)) => {
            let tool = excerpt(&repetition.tool, MAX_TOOL_COLUMNS);
            let counted = format!("{tool} ×{}", repetition.count);
            Tone::Warning.of(call(&counted, repetition.detail.as_deref()))
        }
        _ => match &activity.model_failure {
            Some(failure) => Tone::Warning.of(call("model failed:", Some(&failure.error))),
            None => Tone::Active.of("model"),
        },
    })
}

/// A tool with its main argument, on one line.
pub fn call(tool: &str, detail: Option<&str>) -> String {
    let tool = excerpt(tool, MAX_TOOL_COLUMNS);
    match detail {
        Some(detail) => format!("{tool} {}", excerpt(detail, MAX_DETAIL_COLUMNS)),
        None => tool,
    }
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

/// The cost, after a `~` if it is an estimate, and with a `+` if a part of it is unknown.
pub fn cost(total: UsageTotal) -> Option<String> {
    let estimate = if total.usage.is_estimated { "~" } else { "" };
    let more = if total.is_partial { "+" } else { "" };
    Some(format!(
        "{estimate}{}{more}",
        dollars(total.usage.cost_usd?)
    ))
}

/// The cost for a table, where a dash means unknown.
pub fn cost_cell(total: UsageTotal) -> Phrase {
    cost(total).map_or_else(|| Tone::Quiet.of("-"), Phrase::from)
}

/// Like [`cost_cell`], with fewer decimals if the marks would not fit otherwise.
pub fn cost_within(total: UsageTotal, columns: usize) -> Phrase {
    let mut cell = cost_cell(total);
    let excess = cell.text.len().saturating_sub(columns);
    if let Some(amount) = total
        .usage
        .cost_usd
        .filter(|&amount| amount < 100.0 && excess > 0)
    {
        let decimals = usize::from(excess == 1);
        let shorter = if amount < 0.05 {
            "<$0.1".into()
        } else {
            format!("${amount:.decimals$}")
        };
        cell.text = cell.text.replace(&dollars(amount), &shorter);
    }
    cell
}

/// A count such as `950`, `12k` or `3.4M`.
pub fn tokens(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..9950 => format!("{:.1}k", count as f64 / 1e3),
        9950..999_500 => format!("{:.0}k", count as f64 / 1e3),
        999_500..99_950_000 => format!("{:.1}M", count as f64 / 1e6),
        99_950_000..999_500_000 => format!("{:.0}M", count as f64 / 1e6),
        _ => format!("{:.1}B", count as f64 / 1e9),
    }
}

/// All tokens of a usage, with a `+` if some calls are not counted.
pub fn token_sum(usage: Usage) -> Option<String> {
    Some(tokens(usage.tokens()?) + more_mark(usage))
}

pub fn more_mark(usage: Usage) -> &'static str {
    if usage.has_uncounted_calls { "+" } else { "" }
}

/// A usage in full, such as `$0.10, 12k tokens in, 950 out, 7 tool calls`. `None` if nothing is known.
pub fn usage(total: UsageTotal) -> Option<String> {
    let usage = total.usage;
    let mut parts = Vec::from_iter(cost(total).map(|cost| {
        if usage.is_estimated {
            format!("{cost} (estimated at API prices)")
        } else {
            cost
        }
    }));
    for (number, what) in [
        (usage.input_tokens, "tokens in"),
        (
            usage.cache_read_tokens.filter(|&read| read > 0),
            "from the cache",
        ),
        (
            usage.cache_write_tokens.filter(|&written| written > 0),
            "to the cache",
        ),
        (usage.output_tokens, "out"),
    ] {
        parts.extend(number.map(|number| format!("{}{} {what}", tokens(number), more_mark(usage))));
    }
    let calls = usage.tool_calls;
    parts.extend(calls.map(|calls| count(calls as usize, "tool call")));
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// The state of a tool call and its duration so far, such as `ok 1.2s` or `open 5m`.
pub fn call_state(call: &ToolCall, now: Millis) -> (String, Tone) {
    if call.is_printed_output() {
        return ("printed".into(), Tone::Quiet);
    }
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
    fn a_narrow_cost_keeps_its_marks() {
        let cell = |cost| {
            let mut total = UsageTotal {
                is_partial: true,
                ..UsageTotal::default()
            };
            total.usage.cost_usd = Some(cost);
            total.usage.is_estimated = true;
            cost_within(total, 6).text
        };
        assert_eq!([1.26, 12.7, 250.0].map(cell), ["~$1.3+", "~$13+", "~$250+"]);
    }

    #[test]
    fn amounts_are_short_and_a_small_cost_is_not_free() {
        assert_eq!(
            [0.001, 0.1, 99.999, 12_345.0].map(dollars),
            ["<$0.01", "$0.10", "$100", "$12k"]
        );
        assert_eq!(
            [999, 1234, 9999, 999_999, 54_122_000_000].map(tokens),
            ["999", "1.2k", "10k", "1.0M", "54.1B"]
        );
    }
}

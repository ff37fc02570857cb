//! One entry of a log as text that is safe for a terminal.

use super::activity;
use crate::model::activity::{CallResult, LogEntry, ModelCall, ToolCall};
use crate::support::clock::{Millis, time_of_day};
use crate::support::text::{self, clip, indent, span};

const ARGUMENT_COLUMNS: usize = 400;
const RESULT_COLUMNS: usize = 80;
const NAME_COLUMNS: usize = 18;

/// A feed of several runs gives each one's name. With `is_full`, the call's texts follow the line.
pub fn line(entry: LogEntry, run_name: Option<&str>, is_full: bool, now: Millis) -> String {
    let mut line = format!("{:8}  ", entry.at().map(time_of_day).unwrap_or_default());
    if let Some(name) = run_name {
        line += &format!("{:NAME_COLUMNS$}  ", clip(name, NAME_COLUMNS));
    }
    let call = match entry {
        LogEntry::Tool(call) => call,
        LogEntry::Model(call) => {
            line += &format!(
                "{:10}  model  {}",
                model_state(call, now),
                model_words(call)
            );
            return text::line(line.trim_end()).into();
        }
    };
    // A piece of a command's output is no call, so it has no state.
    if !call.is_printed_output() {
        line += &format!("{:10}  ", activity::call_state(call, now).0);
    }
    line += &clip(&call.tool, 60);
    let (first, result) = texts(call);
    if is_full {
        let texts: Vec<&str> = [Some(first), result].into_iter().flatten().collect();
        let body = indent(&texts.join("\n→ "));
        return format!("{}\n{}", text::line(&line), text::lines(body.trim_end()));
    }
    if call.is_printed_output() {
        line += &format!(
            "  {}",
            first_words(first, ARGUMENT_COLUMNS + RESULT_COLUMNS)
        );
    } else {
        line += &format!("  {}", clip(first, ARGUMENT_COLUMNS));
    }
    if let Some(result) = result {
        line += &format!(" → {}", first_words(result, RESULT_COLUMNS));
    }
    text::line(&line).into()
}

/// Such as `ok 4.1s`.
pub fn model_state(call: &ModelCall, now: Millis) -> String {
    let word = match (call.end, &call.error) {
        (_, Some(_)) => "error",
        (Some(_), None) => "ok",
        (None, None) => "open",
    };
    format!("{word} {}", span(call.end.unwrap_or(now) - call.start))
}

/// The error, or else the model's name and the call's tokens. The text is not yet safe for a terminal.
pub fn model_words(call: &ModelCall) -> String {
    if let Some(error) = &call.error {
        return first_words(error, ARGUMENT_COLUMNS);
    }
    let name = call
        .model
        .as_deref()
        .map(|name| clip(name, 60).into_owned());
    let tokens = call.usage.tokens();
    let tokens = tokens.map(|count| format!("{} tokens", activity::tokens(count)));
    Vec::from_iter(name.into_iter().chain(tokens)).join(", ")
}

/// The arguments and the result, or else the output alone.
fn texts(call: &ToolCall) -> (&str, Option<&str>) {
    match &call.result {
        CallResult::Answered { text, .. } if call.is_printed_output() => (text.trim_end(), None),
        CallResult::Answered { text, .. } => (&call.arguments, Some(text.trim_end())),
        CallResult::Open | CallResult::Interrupted => (&call.arguments, None),
    }
}

/// The start of a text, on one line.
fn first_words(text: &str, columns: usize) -> String {
    let words: Vec<&str> = text.split_whitespace().take(columns).collect();
    clip(&words.join(" "), columns).into_owned()
}

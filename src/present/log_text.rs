//! One entry of a log in words, for `logs` and for the monitor's log view.

use serde_json::{Map, Value};

use super::activity;
use super::facts::{Phrase, Tone};
use super::words::padded;
use crate::model::activity::{LogEntry, ModelCall, ToolCall};
use crate::support::clock::{Millis, time_of_day};
use crate::support::text::{self, clip, indent, span};

const ARGUMENT_COLUMNS: usize = 400;
const RESULT_COLUMNS: usize = 100;
const NAME_COLUMNS: usize = 18;

/// The words are not yet safe for a terminal.
pub struct EntryWords {
    pub time: Phrase,
    pub state: Phrase,
    pub tool: Phrase,
    /// The main argument, a command's output, or what is known of a model call.
    pub what: Phrase,
    /// The start of the result after an arrow, or nothing.
    pub result: Phrase,
}

pub fn words(entry: LogEntry, now: Millis) -> EntryWords {
    let time = Tone::Quiet.of(entry.at().map(time_of_day).unwrap_or_default());
    match entry {
        LogEntry::Model(call) => {
            let (word, tone) = match (call.end, &call.error) {
                (_, Some(_)) => ("error", Tone::Warning),
                (Some(_), None) => ("ok", Tone::Quiet),
                (None, None) => ("open", Tone::Quiet),
            };
            let took = span(call.end.unwrap_or(now) - call.start);
            EntryWords {
                time,
                state: tone.of(format!("{word} {took}")),
                tool: tone.of("model"),
                what: tone.of(model_words(call)),
                result: Phrase::default(),
            }
        }
        LogEntry::Tool(call) => {
            let (state, tone) = activity::call_state(call, now);
            let (what, result) = match (call.result_text(), &call.detail) {
                (Some(output), _) if call.is_printed_output() => (output.into(), None),
                (result, Some(detail)) => (detail.to_string(), result),
                (result, None) => (named_arguments(call), result),
            };
            let result = result.map(|text| format!("→ {}", first_words(text, RESULT_COLUMNS)));
            EntryWords {
                time,
                state: tone.of(state),
                tool: Tone::Strong.of(clip(&call.tool, 60)),
                what: first_words(&what, ARGUMENT_COLUMNS).into(),
                result: Tone::Quiet.of(result.unwrap_or_default()),
            }
        }
    }
}

/// A line that is safe for a terminal. A feed of several runs gives each one's name. With
/// `is_full`, the call's arguments and result follow the line.
pub fn line(entry: LogEntry, run_name: Option<&str>, is_full: bool, now: Millis) -> String {
    let words = words(entry, now);
    let mut cells = vec![padded(&words.time.text, 8)];
    cells.extend(run_name.map(|name| padded(name, NAME_COLUMNS)));
    // A piece of a command's output is no call, so it has no state and no arguments.
    let is_output = matches!(entry, LogEntry::Tool(call) if call.is_printed_output());
    cells.extend((!is_output).then(|| format!("{:11}", words.state.text)));
    cells.push(words.tool.text);
    if let (true, LogEntry::Tool(call)) = (is_full, entry) {
        let mut texts = Vec::from_iter((!is_output).then_some(&*call.arguments));
        texts.extend(call.result_text().map(str::trim_end));
        let body = indent(&texts.join("\n→ "));
        let head = cells.join("  ");
        return format!("{}\n{}", text::line(&head), text::lines(body.trim_end()));
    }
    cells.push(format!("{} {}", words.what.text, words.result.text));
    text::line(cells.join("  ").trim_end()).into()
}

/// The error, or else the model's name and the call's tokens.
fn model_words(call: &ModelCall) -> String {
    if let Some(error) = &call.error {
        return first_words(error, ARGUMENT_COLUMNS);
    }
    let name = call.model.as_deref().map(|name| clip(name, 60).into());
    let tokens = call.usage.tokens();
    let tokens = tokens.map(|count| format!("{} tokens", activity::tokens(count)));
    Vec::from_iter(name.into_iter().chain(tokens)).join(", ")
}

/// The arguments of a call that has no main one, such as `timeout_ms=60000`.
fn named_arguments(call: &ToolCall) -> String {
    let Ok(named) = serde_json::from_str::<Map<String, Value>>(&call.arguments) else {
        return call.arguments.clone();
    };
    let pairs = named.iter().map(|(name, value)| format!("{name}={value}"));
    Vec::from_iter(pairs).join(" ")
}

/// The start of a text, on one line.
fn first_words(text: &str, columns: usize) -> String {
    let words: Vec<&str> = text.split_whitespace().take(columns).collect();
    clip(&words.join(" "), columns).into_owned()
}

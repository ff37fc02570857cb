//! The one argument that says most about a tool call.

use std::borrow::Cow;

use serde_json::Value;

use crate::support::text::clip;

/// The usual names of a main argument, the most telling first.
const MAIN_ARGUMENTS: [&str; 13] = [
    "command",
    "cmd",
    "pattern",
    "query",
    "file_path",
    "path",
    "url",
    "description",
    "label",
    "task_name",
    "task",
    "goal",
    "message",
];
/// Beside a shell command, these arguments do not change what a call does.
const TRIMMINGS: [&str; 3] = ["description", "justification", "timeout"];
const MAX_COLUMNS: usize = 200;

/// The command, path or query of a call, on one line.
pub fn main_argument(arguments: &str) -> Option<Box<str>> {
    let text = match serde_json::from_str(arguments) {
        Ok(Value::Object(named)) => MAIN_ARGUMENTS
            .iter()
            .filter_map(|name| named.get(*name))
            .chain(named.values())
            .find_map(words_of)?,
        Ok(value) => words_of(&value)?,
        Err(_) => arguments.into(),
    };
    one_line(&text)
}

/// What a call asks for. Two calls of a tool are the same if this is.
pub fn request(arguments: &str) -> Cow<'_, str> {
    match serde_json::from_str(arguments) {
        Ok(Value::Object(mut named)) if named.contains_key("command") => {
            named.retain(|name, _| !TRIMMINGS.contains(&name.as_str()));
            Value::Object(named).to_string().into()
        }
        _ => arguments.into(),
    }
}

/// The start of a text, with each run of white space as one space. `None` if the text is blank.
pub fn one_line(text: &str) -> Option<Box<str>> {
    let words: Vec<&str> = text.split_whitespace().take(MAX_COLUMNS).collect();
    (!words.is_empty()).then(|| clip(&words.join(" "), MAX_COLUMNS).into())
}

/// A command can be a list of words.
fn words_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Array(items) if !items.is_empty() => {
            let words: Option<Vec<&str>> = items.iter().map(Value::as_str).collect();
            Some(words?.join(" "))
        }
        _ => None,
    }
}

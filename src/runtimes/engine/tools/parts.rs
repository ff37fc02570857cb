//! Splits a long completion or inbox event into parts, for a client that limits a reply's size.
//!
//! Claude Code replaces a reply of over 500,000 characters with a short preview. Sizes here are in
//! bytes of JSON, and a text never has more characters than bytes.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde_json::Value;

use crate::support::text::clip;

pub const CLAUDE_MAX_REPLY_CHARS: usize = 500_000;
/// The room for items in one reply. The rest is left for the reply's short fields.
pub const REPLY_BYTES: usize = 495_000;
/// The text in one part. It leaves room for the item's other fields, and for 1,000 pending ids.
const PART_BYTES: usize = 400_000;
/// A structured result up to this size is repeated in every part. A longer one is split too.
const SHORT_STRUCTURED_BYTES: usize = 20_000;
const ERROR_COLUMNS: usize = 2000;

/// For each inbox event that one client has begun to read, the number of parts that it has read.
/// It is not stored, so a client that reconnects starts again at the first part.
#[derive(Clone, Default)]
pub struct PartsRead(Arc<Mutex<HashMap<i64, usize>>>);

impl PartsRead {
    pub(super) fn of_event(&self, number: i64) -> usize {
        self.0.lock().get(&number).copied().unwrap_or(0)
    }

    pub(super) fn add_one(&self, number: i64) {
        *self.0.lock().entry(number).or_default() += 1;
    }
}

pub fn json_bytes(value: &Value) -> usize {
    value.to_string().len()
}

/// Each part has the item's short fields, `part` (from 1), `parts`, and a piece of one long field.
/// A long `structured` value becomes pieces of JSON text in `structuredJson`.
pub fn split(item: Value) -> Vec<Value> {
    let Value::Object(mut short_fields) = item else {
        return vec![item];
    };
    let mut long_fields = Vec::new();
    for name in ["result", "message"] {
        if let Some(Value::String(text)) = short_fields.shift_remove(name) {
            long_fields.push((name, text));
        }
    }
    if let Some(json) = short_fields.get("structured").map(Value::to_string)
        && json.len() > SHORT_STRUCTURED_BYTES
    {
        short_fields.shift_remove("structured");
        long_fields.push(("structuredJson", json));
    }
    // A schema error quotes the answer, which the parts already hold.
    if let Some(Value::String(error)) = short_fields.get_mut("schemaError") {
        *error = clip(error, ERROR_COLUMNS).into_owned();
    }

    let mut parts = Vec::new();
    for (name, text) in &long_fields {
        for piece in pieces(text) {
            let mut part = Value::Object(short_fields.clone());
            part["part"] = (parts.len() + 1).into();
            part[*name] = piece.into();
            parts.push(part);
        }
    }
    let count = parts.len();
    for part in &mut parts {
        part["parts"] = count.into();
    }
    parts
}

/// Cuts a text into at least one piece. Each piece fits in a part after JSON has escaped it.
pub fn pieces(text: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut size = 0;
    for (offset, character) in text.char_indices() {
        let escaped_size = match character {
            '"' | '\\' | '\n' | '\r' | '\t' => 2,
            '\0'..='\u{1f}' => 6,
            _ => character.len_utf8(),
        };
        if size + escaped_size > PART_BYTES {
            pieces.push(&text[start..offset]);
            start = offset;
            size = 0;
        }
        size += escaped_size;
    }
    pieces.push(&text[start..]);
    pieces
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_parts_of_a_completion_fit_in_a_reply_and_join_to_the_whole() {
        let result = "é\u{1}\"x".repeat(100_000);
        let structured = json!(["\\".repeat(300_000)]);
        let parts = split(json!({"runId": "r", "result": result, "structured": structured}));
        let joined = |field: &str| -> String {
            let pieces = parts.iter().filter_map(|part| part[field].as_str());
            pieces.collect()
        };
        assert_eq!(joined("result"), result);
        assert_eq!(joined("structuredJson"), structured.to_string());
        for (number, part) in (1..).zip(&parts) {
            assert!(json_bytes(part) < PART_BYTES + 100);
            assert_eq!(part["part"], number);
            assert_eq!(part["parts"], parts.len());
        }
    }
}

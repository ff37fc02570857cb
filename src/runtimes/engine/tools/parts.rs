//! Splits a long completion or inbox event into parts, for a client that limits a reply's size.
//!
//! Sizes here are in bytes of JSON, and a text never has more characters than bytes.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde_json::Value;

/// Claude Code replaces a longer reply with a short preview.
pub const CLAUDE_MAX_REPLY_CHARS: usize = 500_000;
/// Codex removes the middle of a longer reply. Its limit depends on the model, and this is the lowest.
const CODEX_MAX_REPLY_BYTES: usize = 10_000;
/// A part needs this much for its fields other than the text.
const SHORT_FIELDS_BYTES: usize = 3000;
pub const MIN_REPLY_BYTES: usize = SHORT_FIELDS_BYTES + 1000;

/// The longest reply that a client takes whole, if we know of a limit.
pub fn limit_of_client(name: &str) -> Option<usize> {
    let limits = [
        ("claude", CLAUDE_MAX_REPLY_CHARS),
        ("codex", CODEX_MAX_REPLY_BYTES),
    ];
    limits
        .into_iter()
        .find(|(start, _)| name.starts_with(start))
        .map(|(_, limit)| limit)
}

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

/// A client's limit on the size of one reply.
pub struct ReplyLimit {
    pub bytes: usize,
    pub parts_read: PartsRead,
}

pub fn json_bytes(value: &Value) -> usize {
    value.to_string().len()
}

impl ReplyLimit {
    /// The room for whole items in this reply. Some is left for a note.
    pub(super) fn room_in(&self, reply: &Value) -> usize {
        self.bytes.saturating_sub(json_bytes(reply) + 300)
    }

    /// A long list of pending ids must not push a result over the limit.
    pub(super) fn shorten_pending(&self, reply: &mut Value) {
        let mut excess = json_bytes(reply).saturating_sub(self.bytes - 100);
        let Some(Value::Array(pending)) = reply.get_mut("pending") else {
            return;
        };
        let count = pending.len();
        // One id stays, because an empty list would say that all have finished.
        while excess > 0 && pending.len() > 1 {
            excess = excess.saturating_sub(pending.pop().as_ref().map_or(0, json_bytes));
        }
        if pending.len() < count {
            reply["pendingNotListed"] = (count - pending.len()).into();
        }
    }

    /// Drops the reply's `text`, and then the oldest items of these lists, until the reply fits.
    pub(super) fn shorten_lists(&self, reply: &mut Value, lists: &[&str]) {
        let excess = |reply: &Value| json_bytes(reply).saturating_sub(self.bytes - 100);
        if excess(reply) == 0 {
            return;
        }
        reply["text"] = "This list is too long for one reply. Some entries may be left out.".into();
        let mut excess = excess(reply);
        for name in lists {
            if let Some(Value::Array(items)) = reply.get_mut(name) {
                items.retain(|item| {
                    let is_kept = excess == 0;
                    excess = excess.saturating_sub(json_bytes(item));
                    is_kept
                });
            }
        }
    }

    /// Each part has the item's short fields, `part` (from 1), `parts`, and a piece of one long field.
    /// A long `structured` value becomes pieces of JSON text in `structuredJson`.
    pub(super) fn split(&self, item: Value) -> Vec<Value> {
        let Value::Object(mut short_fields) = item else {
            return vec![item];
        };
        let mut long_fields = Vec::new();
        for name in ["result", "message"] {
            if let Some(Value::String(text)) = short_fields.shift_remove(name) {
                long_fields.push((name, text));
            }
        }
        let short_field_bytes = self.bytes / 25;
        let exact_json = short_fields
            .get("structuredJson")
            .and_then(Value::as_str)
            .map(String::from);
        if let Some(json) =
            exact_json.or_else(|| short_fields.get("structured").map(Value::to_string))
            && json.len() > short_field_bytes
        {
            short_fields.shift_remove("structured");
            short_fields.shift_remove("structuredJson");
            long_fields.push(("structuredJson", json));
        }
        // An error quotes the answer or stderr, which the parts or the log already hold.
        for name in ["schemaError", "error"] {
            if let Some(Value::String(error)) = short_fields.get_mut(name)
                && error.len() > short_field_bytes
            {
                error.truncate(error.floor_char_boundary(short_field_bytes));
                error.push('…');
            }
        }

        let mut parts = Vec::new();
        for (name, text) in &long_fields {
            for piece in self.pieces(text) {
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
    pub(super) fn pieces<'a>(&self, text: &'a str) -> Vec<&'a str> {
        let part_bytes = self.bytes - SHORT_FIELDS_BYTES.max(self.bytes / 5);
        let mut pieces = Vec::new();
        let mut start = 0;
        let mut size = 0;
        for (offset, character) in text.char_indices() {
            let escaped_size = match character {
                '"' | '\\' | '\n' | '\r' | '\t' => 2,
                '\0'..='\u{1f}' => 6,
                _ => character.len_utf8(),
            };
            if size + escaped_size > part_bytes {
                pieces.push(&text[start..offset]);
                start = offset;
                size = 0;
            }
            size += escaped_size;
        }
        pieces.push(&text[start..]);
        pieces
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_parts_of_a_completion_fit_in_a_reply_and_join_to_the_whole() {
        let result = "é\u{1}\"x".repeat(100_000);
        let structured = json!(["\\".repeat(300_000)]);
        let limit = ReplyLimit {
            bytes: 10_000,
            parts_read: PartsRead::default(),
        };
        let parts = limit.split(json!({"runId": "r", "result": result, "structured": structured}));
        let joined = |field: &str| -> String {
            let pieces = parts.iter().filter_map(|part| part[field].as_str());
            pieces.collect()
        };
        assert_eq!(joined("result"), result);
        assert_eq!(joined("structuredJson"), structured.to_string());
        for (number, part) in (1..).zip(&parts) {
            assert!(json_bytes(part) < limit.bytes);
            assert_eq!(part["part"], number);
            assert_eq!(part["parts"], parts.len());
        }
    }
}

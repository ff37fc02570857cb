//! Up to 2026.7.35, much of a record is also kept in columns, and OpenClaw trusts the columns.

use serde_json::Value;

use super::record::RawRecord;
use crate::source::row_edits::{set, text};
use crate::source::rows::{Stored, StoredRow};
use crate::support::js;

/// Each column that copies a field which an edit may change, and the path of that field.
const COPIED_FIELDS: [(&str, &str); 21] = [
    ("ended_at", "endedAt"),
    ("outcome_json", "outcome"),
    ("ended_reason", "endedReason"),
    ("pause_reason", "pauseReason"),
    ("cleanup_completed_at", "cleanupCompletedAt"),
    ("cleanup_handled", "cleanupHandled"),
    ("suppress_announce_reason", "suppressAnnounceReason"),
    ("wake_on_descendant_settle", "wakeOnDescendantSettle"),
    ("frozen_result_text", "completion.resultText"),
    ("frozen_result_captured_at", "completion.capturedAt"),
    (
        "fallback_frozen_result_text",
        "completion.fallbackResultText",
    ),
    (
        "fallback_frozen_result_captured_at",
        "completion.fallbackCapturedAt",
    ),
    ("announce_retry_count", "delivery.attemptCount"),
    ("last_announce_retry_at", "delivery.lastAttemptAt"),
    ("last_announce_delivery_error", "delivery.lastError"),
    ("completion_announced_at", "delivery.announcedAt"),
    ("pending_final_delivery_created_at", "delivery.createdAt"),
    (
        "pending_final_delivery_last_attempt_at",
        "delivery.lastAttemptAt",
    ),
    (
        "pending_final_delivery_attempt_count",
        "delivery.attemptCount",
    ),
    ("pending_final_delivery_last_error", "delivery.lastError"),
    ("pending_final_delivery_payload_json", "delivery.payload"),
];
const OWED_COLUMN: &str = "pending_final_delivery";

pub fn copy_changes(before: &RawRecord, after: &RawRecord, row: &mut StoredRow) {
    if !row.contains_key(OWED_COLUMN) {
        return;
    }
    for (column, path) in COPIED_FIELDS {
        if before.get(path) != after.get(path) {
            set(
                row,
                column,
                after.get(path).map_or(Stored::Null, column_value),
            );
        }
    }
    let is_pending = after.get("delivery.status") == Some("\"pending\"");
    let is_owed = is_pending || after.get("delivery.payload").is_some();
    set(row, OWED_COLUMN, Stored::Integer(is_owed.into()));
}

fn column_value(json: &str) -> Stored {
    match serde_json::from_str(&js::replace_lone_surrogates(json)) {
        Ok(Value::String(string)) => Stored::Text(string),
        Ok(Value::Bool(flag)) => Stored::Integer(flag.into()),
        Ok(Value::Number(number)) => number.as_i64().map_or(Stored::Null, Stored::Integer),
        _ => text(json),
    }
}

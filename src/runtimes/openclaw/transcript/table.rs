//! Reads a transcript from `transcript_events` in an agent's database.

use anyhow::{Context, Result};
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::page::{EventPayload, PAGE_BYTES, PAGE_EVENTS, RawEvent};
use crate::runtimes::openclaw::files::AgentTables;
use crate::storage::decode::column::{optional_text, time};
use crate::transcript::{EventFault, MAX_EVENT_BYTES};

pub struct TranscriptTable<'a> {
    pub connection: &'a Connection,
    pub tables: AgentTables,
    pub session_id: &'a str,
}

fn column_if(exists: bool, expression: &str) -> &str {
    if exists { expression } else { "NULL" }
}

impl TranscriptTable<'_> {
    /// The first value of a query whose only parameter is the session id.
    fn first<T>(&self, sql: &str, decode: impl FnOnce(&Row) -> Option<T>) -> Result<Option<T>> {
        let mut query = self.connection.prepare_cached(sql)?;
        let found = query.query_row([self.session_id], |row| Ok(decode(row)));
        Ok(found.optional()?.flatten())
    }

    /// The position after its last event. `None` if it has no event.
    pub fn end(&self) -> Result<Option<u64>> {
        let sql = "SELECT max(seq) FROM transcript_events WHERE session_id = ?";
        self.first(sql, |row| Some(time(row, 0)?.unsigned_abs() + 1))
    }

    /// A word that changes when OpenClaw rewrites the transcript.
    pub fn generation(&self) -> Result<Option<String>> {
        if !self.tables.rewrites {
            return Ok(None);
        }
        let sql = "SELECT generation FROM transcript_rewrite_watermarks WHERE session_id = ?";
        self.first(sql, |row| optional_text(row, 0).map(Into::into))
    }

    /// Whether OpenClaw has moved the transcript to a cold archive.
    pub fn is_cold(&self) -> Result<bool> {
        let sql = "SELECT 1 FROM session_transcript_cold_archives WHERE session_id = ?";
        Ok(self.tables.cold_archives && self.first(sql, |_| Some(()))?.is_some())
    }

    /// Whether the index that leaves out abandoned branches is up to date.
    pub fn has_current_branch_index(&self) -> Result<bool> {
        let sql = "SELECT 1 FROM session_transcript_index_state
            WHERE session_id = ?1 AND NOT needs_rebuild
            AND indexed_seq >= (SELECT max(seq) FROM transcript_events WHERE session_id = ?1)";
        Ok(self.tables.branch_index && self.first(sql, |_| Some(()))?.is_some())
    }

    /// Where the transcript's newest events begin: at most `events` of them, in about `max_bytes`. It is zero if
    /// they are the whole transcript.
    pub fn tail_start(&self, events: usize, max_bytes: u64) -> Result<u64> {
        // `octet_length` does not load the value. Text shrinks to about a quarter under zstd.
        let mut query = self.connection.prepare_cached(&format!(
            "SELECT seq, coalesce(octet_length(event_json), {}, 0) FROM transcript_events
            WHERE session_id = ? ORDER BY seq DESC",
            column_if(
                self.tables.compressed_events,
                "4 * octet_length(event_zstd)"
            ),
        ))?;
        let mut rows = query.query([self.session_id])?;
        let mut count = 0;
        let mut bytes = 0;
        while let Some(row) = rows.next()? {
            if count == events || bytes >= max_bytes {
                return Ok(time(row, 0).unwrap_or(0).unsigned_abs() + 1);
            }
            count += 1;
            bytes += time(row, 1).unwrap_or(0).unsigned_abs();
        }
        Ok(0)
    }

    /// The page is empty at the end of the transcript.
    pub fn page(&self, from: u64, marks_branches: bool) -> Result<Vec<RawEvent>> {
        let compressed = column_if(self.tables.compressed_events, "event_zstd");
        let kind =
            "iif(json_valid(navigation_json), navigation_json ->> '$.navigation.type', NULL)";
        let is_abandoned = "NOT EXISTS (SELECT 1 FROM session_transcript_active_events
            WHERE session_id = ?1 AND event_seq = seq)";
        let size = format!("coalesce(octet_length(event_json), octet_length({compressed}))");
        let mut query = self.connection.prepare_cached(&format!(
            "SELECT seq, {}, {}, {size}, {}, event_json IS NULL,
                iif({size} <= {MAX_EVENT_BYTES}, coalesce(event_json, {compressed}), NULL)
            FROM transcript_events WHERE session_id = ?1 AND seq >= ?2 ORDER BY seq",
            column_if(self.tables.event_times, "created_at"),
            column_if(marks_branches, is_abandoned),
            column_if(self.tables.event_navigation, kind),
        ))?;
        let mut rows = query.query(params![self.session_id, i64::try_from(from)?])?;
        let mut events = Vec::new();
        let mut bytes = 0;
        while events.len() < PAGE_EVENTS
            && bytes < PAGE_BYTES
            && let Some(row) = rows.next()?
        {
            let position = row.get::<_, i64>(0).context("a `seq` is not a number")?;
            let payload = payload(row);
            bytes += payload.stored_bytes();
            events.push(RawEvent {
                position: position.unsigned_abs(),
                next_position: position.unsigned_abs() + 1,
                stored_at: time(row, 1),
                is_abandoned: time(row, 2) == Some(1),
                payload,
            });
        }
        Ok(events)
    }
}

fn payload(row: &Row) -> EventPayload {
    let has_payload = time(row, 3).is_some();
    let is_compressed = time(row, 5) == Some(1);
    if optional_text(row, 4).is_some_and(|kind| kind != "message") {
        return EventPayload::NotAMessage;
    }
    match row.get_ref(6).ok().and_then(|value| value.as_bytes().ok()) {
        Some(bytes) if is_compressed => EventPayload::Zstd(bytes.into()),
        Some(bytes) => EventPayload::Json(bytes.into()),
        None if !has_payload => EventPayload::Unreadable(EventFault::Archived),
        None if time(row, 3) > Some(MAX_EVENT_BYTES as i64) => {
            EventPayload::Unreadable(EventFault::TooLarge)
        }
        None => EventPayload::Unreadable(EventFault::Damaged),
    }
}

//! Reads a transcript that has one event on each line.

use std::io::{self, BufRead, Read, Seek, SeekFrom};

use serde::de::IgnoredAny;

use super::page::{EventFault, EventPayload, MAX_EVENT_BYTES, PAGE_BYTES, PAGE_EVENTS, RawEvent};

/// The start of the first line that begins at or after `offset`.
pub fn line_start(mut lines: impl BufRead + Seek, offset: u64) -> io::Result<u64> {
    let Some(before) = offset.checked_sub(1) else {
        return Ok(0);
    };
    lines.seek(SeekFrom::Start(before))?;
    Ok(before + lines.skip_until(b'\n')? as u64)
}

/// The page is empty at the end of the transcript.
pub fn page(mut lines: impl BufRead + Seek, from: u64) -> io::Result<Vec<RawEvent>> {
    lines.seek(SeekFrom::Start(from))?;
    let mut events = Vec::new();
    let mut position = from;
    while events.len() < PAGE_EVENTS && position - from < PAGE_BYTES as u64 {
        let Some((payload, length)) = next_line(&mut lines)? else {
            break;
        };
        events.push(RawEvent {
            position,
            next_position: position + length,
            stored_at: None,
            is_abandoned: false,
            payload,
        });
        position += length;
    }
    Ok(events)
}

/// The line and its length. `None` at the end, and for a last line that is still being written.
fn next_line(lines: &mut impl BufRead) -> io::Result<Option<(EventPayload, u64)>> {
    let mut line = Vec::new();
    let limit = MAX_EVENT_BYTES as u64 + 1;
    let length = lines.take(limit).read_until(b'\n', &mut line)? as u64;
    if length == limit && !line.ends_with(b"\n") {
        // A longer line counts as several, so that a reader can stop at its own limit.
        return Ok(Some((
            EventPayload::Unreadable(EventFault::TooLarge),
            length,
        )));
    }
    if !line.ends_with(b"\n") && serde_json::from_slice::<IgnoredAny>(&line).is_err() {
        return Ok(None);
    }
    let payload = if line.trim_ascii().is_empty() {
        EventPayload::NotAMessage
    } else {
        EventPayload::Json(line)
    };
    Ok(Some((payload, length)))
}

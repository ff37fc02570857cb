//! The end of a transcript as text: who said what, and which tools were called.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use anyhow::Result;

use super::event::{AgentEvent, EventKind};
use super::stream::{EventStream, Wanted};
use crate::model::detail::TranscriptLine;
use crate::support::clock::Millis;
use crate::support::text::count;

const SHOWN_LINES: usize = 200;
const MAX_SHOWN_BYTES: usize = 16 << 10;
/// A message is looked for in this many of the last records.
const SEARCHED_RECORDS: usize = 2000;

/// Oldest first.
pub fn last_lines(events: &dyn EventStream) -> Result<Vec<TranscriptLine>> {
    let mut lines = VecDeque::new();
    let start = events.tail_start(SEARCHED_RECORDS)?;
    events.read(start, Wanted::Everything, &mut |_, event| {
        lines.extend(to_line(event));
        if lines.len() > SHOWN_LINES {
            lines.pop_front();
        }
        ControlFlow::Continue(())
    })?;
    Ok(lines.into())
}

/// Whether the model was given a message that contains `text`, at or after `since`.
pub fn has_prompt(events: &dyn EventStream, text: &str, since: Millis) -> Result<bool> {
    let mut is_found = false;
    let start = events.tail_start(SEARCHED_RECORDS)?;
    events.read(start, Wanted::Everything, &mut |_, event| {
        is_found |= event.at >= Some(since)
            && matches!(event.kind, EventKind::Prompt(given) if given.contains(text));
        ControlFlow::Continue(())
    })?;
    Ok(is_found)
}

fn to_line(event: AgentEvent) -> Option<TranscriptLine> {
    let (role, text) = match event.kind {
        EventKind::Prompt(text) => ("user", text),
        EventKind::Text(text) => ("assistant", text),
        EventKind::Call(call) => ("call", format!("{} {}", call.tool, call.arguments)),
        EventKind::CallResult(result) => ("result", result.text),
        EventKind::Output { stream, text } => (stream, text.trim_end().into()),
        EventKind::Notice(text) if !text.is_empty() => ("system", text),
        EventKind::ModelFailed(failure) => ("system", failure.error.into()),
        _ => return None,
    };
    let (shown, rest) = text.split_at(text.floor_char_boundary(MAX_SHOWN_BYTES));
    Some(TranscriptLine {
        at: event.at,
        role: role.into(),
        text: match rest.len() {
            0 => shown.into(),
            more => format!("{shown} [and {}]", count(more, "more byte")),
        },
    })
}

//! Reads a run's calls, with their arguments and results, a page at a time.

use std::ops::ControlFlow;

use anyhow::Result;

use super::arguments::main_argument;
use super::event::{AgentEvent, EventKind};
use super::open_calls::OpenCalls;
use super::stream::{EventStream, Wanted};
use crate::model::activity::{CallResult, LogCursor, LogPage, ModelCall, ToolCall};
use crate::support::clock::Millis;

/// A page ends with the first reply after this many calls or bytes of text.
const PAGE_CALLS: usize = 500;
const PAGE_BYTES: usize = 2 << 20;
/// A longer page is only possible within one reply, whose further calls are left out.
const MAX_PAGE_CALLS: usize = 1500;

/// The calls that are open when the run is not live get no result.
pub fn read_page(events: &dyn EventStream, from: &LogCursor, is_live: bool) -> Result<LogPage> {
    let mut reader = LogReader::default();
    let mut start = 0;
    if let Some(place) = &from.place
        && events.continues(place)?
    {
        start = place.position;
        reader.first_number = from.number;
        reader.asked_at = from.asked_at;
    }
    let end = events.read(start, Wanted::Everything, &mut |position, event| {
        reader.add(position, event)
    })?;
    let mut page = reader.page;
    // A reply with an open call is read again, until all its calls have their results.
    let (position, index, asked_at) = match reader.open.iter().next() {
        Some(_) => reader.reply.unwrap_or((start, 0, from.asked_at)),
        None => (end, page.calls.len(), reader.asked_at),
    };
    if let Some(start) = reader.asked_at.filter(|_| is_live && !page.has_more) {
        page.model_calls.push(ModelCall {
            start,
            before_call: reader.first_number + page.calls.len() as u64,
            ..ModelCall::default()
        });
    }
    if !is_live {
        for &index in reader.open.iter() {
            page.calls[index].result = CallResult::Interrupted;
        }
    }
    page.next = LogCursor {
        number: reader.first_number + index as u64,
        place: Some(events.cursor_at(position)?),
        asked_at,
    };
    Ok(page)
}

#[derive(Default)]
struct LogReader {
    page: LogPage,
    first_number: u64,
    /// Indexes into the page's calls.
    open: OpenCalls<usize>,
    /// The position of the last record before which no call was open, with the next call's index
    /// and `asked_at` as they were there.
    reply: Option<(u64, usize, Option<Millis>)>,
    /// When the model was given something that it has not yet answered.
    asked_at: Option<Millis>,
    last_position: Option<u64>,
    bytes: usize,
}

impl LogReader {
    fn add(&mut self, position: u64, mut event: AgentEvent) -> ControlFlow<()> {
        self.open.join_exit_code(&mut event);
        let AgentEvent { at, kind } = event;
        let left_open = match &kind {
            EventKind::Reply { id } => self.open.begin_reply(id.clone()),
            _ => None,
        };
        for &index in left_open.iter().flatten() {
            self.page.calls[index].result = CallResult::Interrupted;
        }
        let begins_record = self.last_position.replace(position) != Some(position);
        if begins_record && self.open.iter().next().is_none() {
            if self.page.calls.len() >= PAGE_CALLS || self.bytes >= PAGE_BYTES {
                self.page.has_more = true;
                return ControlFlow::Break(());
            }
            self.reply = Some((position, self.page.calls.len(), self.asked_at));
        }
        // A page can begin in the middle of a reply.
        let is_new_reply = left_open.is_some() && !self.page.model_calls.is_empty();
        self.follow_model(at, &kind, is_new_reply);
        match kind {
            EventKind::Call(_) if self.page.calls.len() >= MAX_PAGE_CALLS => {
                self.note("a reply has too many tool calls to show them all".into());
            }
            EventKind::Call(call) => {
                self.open.open(call.id, self.page.calls.len());
                self.push(at, call.tool, call.arguments, CallResult::Open)
                    .waits_for_children = call.waits_for_children;
            }
            EventKind::CallResult(result) => {
                if let Some(index) = self.open.close(&result) {
                    self.page.calls[index].result = CallResult::Answered {
                        at,
                        is_error: result.has_failed(),
                        exit_code: result.exit_code,
                        text: self.keep(result.text),
                    };
                    // The model is asked again once the last call has its result.
                    self.asked_at = at.filter(|_| self.open.iter().next().is_none());
                }
            }
            EventKind::Output { stream, text } => {
                let first_line = text.trim().lines().next().unwrap_or_default().into();
                let result = CallResult::Answered {
                    at,
                    text: self.keep(text),
                    is_error: false,
                    exit_code: None,
                };
                self.push(at, stream.into(), first_line, result);
            }
            EventKind::Unreadable(fault) => self.note(fault.to_string()),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    /// A runtime may store no prompt before a reply, and that model call then has no duration.
    fn follow_model(&mut self, at: Option<Millis>, kind: &EventKind, is_new_reply: bool) {
        let is_answer = matches!(
            kind,
            EventKind::Reply { .. }
                | EventKind::Text(_)
                | EventKind::Call(_)
                | EventKind::ModelFailed(_)
        );
        if let EventKind::Prompt(_) = kind {
            self.asked_at = at;
        } else if is_answer
            && at.is_some()
            && let Some(start) = self.asked_at.take().or(at.filter(|_| is_new_reply))
        {
            self.page.model_calls.push(ModelCall {
                start,
                before_call: self.first_number + self.page.calls.len() as u64,
                ..ModelCall::default()
            });
        }
        let Some(call) = self.page.model_calls.last_mut() else {
            return;
        };
        // A later reply with no request before it does not make this call longer.
        let is_first_part = self.first_number + self.page.calls.len() as u64 == call.before_call;
        if is_answer
            && (call.end.is_none() || (is_first_part && matches!(kind, EventKind::Call(_))))
        {
            call.end = call.end.max(at);
        }
        match kind {
            EventKind::Usage(reply) if !reply.is_sum && reply.is_billed() => {
                call.model = reply.model.as_deref().map(Into::into);
                call.usage = reply.tokens.to_usage(reply.cost_usd, || None);
            }
            EventKind::ModelFailed(failure) => call.error = Some(failure.error.clone()),
            _ => {}
        }
    }

    fn push(
        &mut self,
        at: Option<Millis>,
        tool: String,
        arguments: String,
        result: CallResult,
    ) -> &mut ToolCall {
        let call = ToolCall {
            number: self.first_number + self.page.calls.len() as u64,
            at,
            tool,
            detail: main_argument(&arguments),
            arguments: self.keep(arguments),
            waits_for_children: false,
            result,
        };
        self.page.calls.push_mut(call)
    }

    fn note(&mut self, note: String) {
        if !self.page.notes.contains(&note) {
            self.page.notes.push(note);
        }
    }

    /// Cuts a text to the limit, and counts it.
    fn keep(&mut self, mut text: String) -> String {
        if text.len() > ToolCall::MAX_TEXT_BYTES {
            text.truncate(text.floor_char_boundary(ToolCall::MAX_TEXT_BYTES));
            text.push('…');
            text.shrink_to_fit();
        }
        self.bytes += text.len();
        text
    }
}

//! Reads a run's tool calls, with their arguments and results, a page at a time.

use std::ops::ControlFlow;

use anyhow::{Context, Result};

use super::calls::OpenCalls;
use crate::model::Run;
use crate::model::activity::{CallResult, LogCursor, LogPage, ToolCall};
use crate::runtimes::openclaw::files::StateFiles;
use crate::runtimes::openclaw::transcript::{Transcript, TranscriptMessage};
use crate::support::clock::Millis;

/// A page ends with the first reply after this many calls or bytes of text.
const PAGE_CALLS: usize = 500;
const PAGE_BYTES: usize = 2 << 20;
/// A longer page is only possible within one reply, whose further calls are left out.
const MAX_PAGE_CALLS: usize = 1500;

const CLAUDE_NOTE: &str = "its tool calls are only in Claude Code's own transcript, which was not \
    found; set CLAUDE_CONFIG_DIR to the gateway user's .claude";

pub fn read_log(files: &StateFiles, run: &Run, from: &LogCursor) -> Result<LogPage> {
    let entry = files.session(&run.session)?;
    let mut reader = LogReader::default();
    let transcript = match Transcript::of_claude(files, entry.as_ref())? {
        Some(claudes) => Some(claudes),
        None => {
            if entry.as_ref().is_some_and(|entry| entry.uses_claude) {
                reader.note(CLAUDE_NOTE.into());
            }
            Transcript::of_session(files, &run.session, entry.as_ref())?
        }
    };
    if transcript.is_none() && (run.started_at().is_none() || run.is_unended()) {
        let mut page = LogPage::default();
        if run.started_at().is_some() {
            page.notes.push("it has no transcript yet".into());
        }
        return Ok(page);
    }
    let transcript = transcript.context("its transcript is missing")?;
    let is_same_transcript = from.transcript == transcript.id && from.position <= transcript.end;
    let mut start = 0;
    if is_same_transcript {
        start = from.position;
        reader.first_number = from.number;
    }
    let end = transcript.read(start, &mut |position, event| match event {
        Ok(event) => match event.message {
            Some(message) => reader.add(position, event.at, &message),
            None => ControlFlow::Continue(()),
        },
        Err(fault) => {
            reader.note(fault.to_string());
            ControlFlow::Continue(())
        }
    })?;
    Ok(reader.finish(transcript.id, end, run.is_unended()))
}

#[derive(Default)]
struct LogReader {
    page: LogPage,
    first_number: u64,
    /// Indexes into the page's calls.
    open: OpenCalls<usize>,
    /// The position of the latest reply, and the index of its first call.
    reply: (u64, usize),
    bytes: usize,
}

impl LogReader {
    fn note(&mut self, note: String) {
        if !self.page.notes.contains(&note) {
            self.page.notes.push(note);
        }
    }

    fn add(
        &mut self,
        position: u64,
        at: Option<Millis>,
        message: &TranscriptMessage,
    ) -> ControlFlow<()> {
        if self.open.is_new_reply(message) {
            for index in self.open.begin_reply(message) {
                self.page.calls[index].result = CallResult::Interrupted;
            }
            if self.page.calls.len() >= PAGE_CALLS || self.bytes >= PAGE_BYTES {
                self.page.has_more = true;
                return ControlFlow::Break(());
            }
            self.reply = (position, self.page.calls.len());
        }
        for call in message.calls() {
            let index = self.page.calls.len();
            if index == MAX_PAGE_CALLS {
                self.note("a reply has too many tool calls to show them all".into());
                break;
            }
            let arguments = self.keep(call.arguments().to_string());
            self.open.open(call.id.as_deref(), index);
            self.page.calls.push(ToolCall {
                number: self.first_number + index as u64,
                at,
                tool: call.tool,
                arguments,
                result: CallResult::Open,
            });
        }
        for result in message.results() {
            if let Some(index) = self.open.close(&result) {
                self.page.calls[index].result = CallResult::Answered {
                    at,
                    text: self.keep(result.text()),
                    is_error: result.is_error,
                };
            }
        }
        ControlFlow::Continue(())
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

    fn finish(mut self, transcript: String, end: u64, is_running: bool) -> LogPage {
        // A reply with an open call is read again, until all its calls have their results.
        let (position, index) = match self.open.iter().next() {
            Some(_) => self.reply,
            None => (end, self.page.calls.len()),
        };
        if !is_running {
            for &index in self.open.iter() {
                self.page.calls[index].result = CallResult::Interrupted;
            }
        }
        self.page.next = LogCursor {
            number: self.first_number + index as u64,
            transcript,
            position,
        };
        self.page
    }
}

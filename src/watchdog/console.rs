//! The watchdog's standard output and error. Each has a queue and a thread, so that a reader which
//! stops reading blocks nothing.

use std::collections::VecDeque;
use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::event::Event;
use crate::support::clock::date_time;
use crate::support::text;

/// Past this, new lines are dropped and counted.
const MAX_QUEUED_BYTES: usize = 16 << 20;
/// A stream whose reader has taken no line for this long has stalled.
const STALL_TIME: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Console {
    is_json: bool,
    stdout: Arc<LineQueue>,
    stderr: Arc<LineQueue>,
}

#[derive(Default)]
struct LineQueue {
    state: Mutex<QueuedLines>,
    changed: Condvar,
}

#[derive(Default)]
struct QueuedLines {
    lines: VecDeque<Vec<u8>>,
    bytes: usize,
    dropped: usize,
    /// When the write that is in progress began.
    writing_since: Option<Instant>,
    has_failed: bool,
}

impl Console {
    pub fn start(is_json: bool) -> Self {
        let console = Self {
            is_json,
            stdout: Arc::default(),
            stderr: Arc::default(),
        };
        let for_stdout = console.clone();
        std::thread::spawn(move || for_stdout.write_forever(&for_stdout.stdout, io::stdout()));
        let for_stderr = console.clone();
        std::thread::spawn(move || for_stderr.write_forever(&for_stderr.stderr, io::stderr()));
        console
    }

    pub(super) fn event(&self, event: &Event) {
        let mut line = Vec::new();
        let written = if self.is_json {
            text::write_json_line(&mut line, event)
        } else {
            let time = date_time(event.at);
            writeln!(line, "{time}  {:<9} {}", event.kind.word(), event.message)
        };
        if written.is_ok() {
            self.stdout.push(line);
        }
    }

    /// Prints a line about the watchdog itself.
    pub fn note(&self, note: impl Display) {
        self.pass_on(&format!("unstrand: {note}"));
    }

    /// Prints a line about a fault, and logs that line.
    pub fn warn(&self, warning: impl Display) {
        tracing::warn!("{}", text::line(&warning.to_string()));
        self.note(warning);
    }

    /// Prints text on standard error, with no prefix.
    pub(super) fn pass_on(&self, lines: &str) {
        let lines = text::lines(lines.trim_end());
        self.stderr.push(format!("{lines}\n").into_bytes());
    }

    /// Whether the events are reaching the reader of standard output.
    pub(super) fn is_printing(&self) -> bool {
        let state = self.stdout.state.lock();
        let has_stalled = state
            .writing_since
            .is_some_and(|since| since.elapsed() > STALL_TIME);
        !state.has_failed && !has_stalled
    }

    /// Waits until everything has been written, or for this long. Returns whether all was written.
    pub fn flush(&self, timeout: Duration) -> bool {
        let deadline = Instant::now() + timeout;
        let is_writing =
            |state: &mut QueuedLines| state.writing_since.is_some() || !state.lines.is_empty();
        let mut is_flushed = true;
        for queue in [&self.stdout, &self.stderr] {
            let mut state = queue.state.lock();
            queue
                .changed
                .wait_while_until(&mut state, is_writing, deadline);
            is_flushed &= !is_writing(&mut state);
        }
        is_flushed
    }

    fn write_forever(&self, queue: &LineQueue, mut stream: impl Write) {
        loop {
            let line = queue.take();
            let written = stream.write_all(&line).and_then(|()| stream.flush());
            let had_failed =
                std::mem::replace(&mut queue.state.lock().has_failed, written.is_err());
            if let Err(error) = written
                && !had_failed
                && error.kind() != ErrorKind::BrokenPipe
            {
                self.warn(format_args!("cannot write the output: {error}"));
            }
            if let dropped @ 1.. = queue.take_dropped() {
                let lines = text::count(dropped, "line");
                self.warn(format_args!(
                    "dropped {lines} of output, because nothing was reading it"
                ));
            }
            queue.state.lock().writing_since = None;
            queue.changed.notify_all();
        }
    }
}

impl LineQueue {
    fn push(&self, line: Vec<u8>) {
        let mut state = self.state.lock();
        if state.bytes >= MAX_QUEUED_BYTES {
            state.dropped += 1;
            return;
        }
        state.bytes += line.len();
        state.lines.push_back(line);
        self.changed.notify_all();
    }

    /// Waits for a line.
    fn take(&self) -> Vec<u8> {
        let mut state = self.state.lock();
        loop {
            if let Some(line) = state.lines.pop_front() {
                state.bytes -= line.len();
                state.writing_since = Some(Instant::now());
                return line;
            }
            self.changed.wait(&mut state);
        }
    }

    /// The number of lines that were dropped, once the reader has caught up.
    fn take_dropped(&self) -> usize {
        let mut state = self.state.lock();
        if state.lines.is_empty() {
            std::mem::take(&mut state.dropped)
        } else {
            0
        }
    }
}

//! Records in the background, with a thread for each source, so that its caller never waits.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::{Condvar, Mutex};

use super::coverage::EXTEND_EVERY;
use super::writer::SourceWriter;
use crate::model::Report;
use crate::monitor::Watched;
use crate::source::entry::Entry;
use crate::storage::own_database::is_damage;
use crate::support::back_off::BackOff;
use crate::support::clock::Span;

/// Reports that come faster than this are merged.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// Recording takes at most `1 / DUTY_CYCLE` of the time.
const DUTY_CYCLE: u32 = 10;
const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// A search reads the whole journal, so the pause between two searches grows.
const JOURNAL_SEARCH_PAUSES: BackOff = BackOff::new(RETRY_PAUSE, Duration::from_secs(300));
/// How long the last writes are waited for at the end.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// Dropping a recorder writes what is left. The default recorder records nothing.
#[derive(Default)]
pub struct Recorder {
    queues: Mutex<Vec<Arc<RecordQueue>>>,
}

#[derive(Default)]
struct RecordQueue {
    pending: Mutex<PendingRecords>,
    changed: Condvar,
}

#[derive(Default)]
struct PendingRecords {
    /// The newest report, or `None` while the source cannot be read.
    report: Option<Arc<Report>>,
    entries: Vec<Entry>,
    has_changed: bool,
    is_closing: bool,
    is_closed: bool,
    /// Why the last write failed.
    error: Option<String>,
}

impl Recorder {
    /// The writer's source gets the next position.
    pub(super) fn add(&self, writer: SourceWriter) {
        let queue = Arc::new(RecordQueue::default());
        let thread = RecorderThread {
            queue: Arc::clone(&queue),
            writer,
            extended_at: None,
            next_search_at: None,
            search_pauses: JOURNAL_SEARCH_PAUSES,
        };
        std::thread::spawn(move || thread.run());
        self.queues.lock().push(queue);
    }

    /// Receives the latest state of the source at this position.
    pub fn observe(&self, position: usize, watched: &Watched) {
        let report = match watched.failure {
            None => watched.report.clone(),
            Some(_) => None,
        };
        self.update(position, |pending| pending.report = report);
    }

    /// Takes the journal entry of a remedy or an undo that this process has made.
    pub fn remedy(&self, position: usize, entry: &Entry) {
        self.update(position, |pending| pending.entries.push(entry.clone()));
    }

    /// Why recording fails at present.
    pub fn error(&self) -> Option<String> {
        self.queues
            .lock()
            .iter()
            .find_map(|queue| queue.pending.lock().error.clone())
    }

    /// Writes what is left. A source or a disk that does not answer is given up.
    pub fn close(&self) {
        self.close_within(CLOSE_TIMEOUT);
    }

    pub fn close_within(&self, timeout: Duration) {
        let mut open = Vec::new();
        let queues = self.queues.lock().clone();
        for queue in &queues {
            if !std::mem::replace(&mut queue.pending.lock().is_closing, true) {
                queue.changed.notify_all();
                open.push(queue);
            }
        }
        let deadline = Instant::now() + timeout;
        for queue in open {
            let is_open = |pending: &mut PendingRecords| !pending.is_closed;
            let mut pending = queue.pending.lock();
            queue
                .changed
                .wait_while_until(&mut pending, is_open, deadline);
        }
    }

    fn update(&self, position: usize, change: impl FnOnce(&mut PendingRecords)) {
        if let Some(queue) = self.queues.lock().get(position) {
            let mut pending = queue.pending.lock();
            change(&mut pending);
            pending.has_changed = true;
            queue.changed.notify_all();
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.close();
    }
}

struct RecorderThread {
    queue: Arc<RecordQueue>,
    writer: SourceWriter,
    extended_at: Option<Instant>,
    /// This is set while the journal has given no final answer.
    next_search_at: Option<Instant>,
    search_pauses: BackOff,
}

impl RecorderThread {
    fn run(mut self) {
        let mut earliest = Instant::now();
        let mut latest = earliest + Span(EXTEND_EVERY).duration();
        loop {
            let is_closing = self.wait(earliest, latest);
            let began = Instant::now();
            let mut recorded = self.record(is_closing);
            if recorded.as_ref().is_err_and(is_damage) {
                // The damaged file has been moved aside, so a second attempt can succeed.
                self.report_outcome(&recorded);
                recorded = self.record(is_closing);
            }
            self.report_outcome(&recorded);
            if is_closing {
                break;
            }
            earliest = Instant::now() + SHORTEST_PAUSE.max(began.elapsed() * (DUTY_CYCLE - 1));
            earliest = earliest.min(Instant::now() + RETRY_PAUSE);
            latest = if recorded.is_err() || self.writer.needs_journal() {
                Instant::now() + RETRY_PAUSE
            } else if self.writer.has_tasks_to_read() {
                earliest
            } else {
                self.extended_at.unwrap_or(began) + Span(EXTEND_EVERY).duration()
            };
        }
        self.queue.pending.lock().is_closed = true;
        self.queue.changed.notify_all();
    }

    /// Waits until `earliest`, and then for an update until `latest`. Returns whether to close.
    fn wait(&self, earliest: Instant, latest: Instant) -> bool {
        let changed = &self.queue.changed;
        let mut pending = self.queue.pending.lock();
        changed.wait_while_until(&mut pending, |pending| !pending.is_closing, earliest);
        let is_idle = |pending: &mut PendingRecords| !pending.is_closing && !pending.has_changed;
        changed.wait_while_until(&mut pending, is_idle, latest);
        pending.has_changed = false;
        pending.is_closing
    }

    fn record(&mut self, is_closing: bool) -> Result<()> {
        let entries = self.queue.pending.lock().entries.clone();
        if !entries.is_empty() {
            self.writer.record_remedies(&entries, None)?;
            self.queue.pending.lock().entries.drain(..entries.len());
        }
        let report = self.queue.pending.lock().report.clone();
        let Some(report) = report else {
            self.extended_at = None;
            return self.writer.end_period();
        };
        let interval = Span(EXTEND_EVERY).duration();
        let extend_period = self.extended_at.is_none_or(|at| at.elapsed() >= interval);
        if extend_period {
            self.writer.prune()?;
        }
        self.writer.record_report(&report, extend_period)?;
        if extend_period {
            self.extended_at = Some(Instant::now());
        }
        if is_closing {
            self.writer.end_period()?;
        }
        self.writer.record_tasks()?;
        self.search_journal(&report, is_closing);
        Ok(())
    }

    /// A journal that cannot be read is tried again later, and the rest is recorded meanwhile.
    fn search_journal(&mut self, report: &Report, is_closing: bool) {
        let is_due = self.next_search_at.is_none_or(|at| Instant::now() >= at);
        if !is_due && !is_closing {
            return;
        }
        if let Err(error) = self.writer.search_journal(report)
            && self.next_search_at.is_none()
        {
            tracing::warn!("cannot find the remedies for the history: {error:#}");
        }
        if self.writer.needs_journal() {
            self.next_search_at = Some(Instant::now() + self.search_pauses.next_pause());
        } else {
            self.next_search_at = None;
            self.search_pauses.reset();
        }
    }

    fn report_outcome(&mut self, recorded: &Result<()>) {
        let error = recorded.as_ref().err().map(|error| format!("{error:#}"));
        let previous = std::mem::replace(&mut self.queue.pending.lock().error, error.clone());
        if let Some(error) = error {
            // The next attempt prunes first, in case the history has reached its size limit.
            self.extended_at = None;
            self.writer.forget_previous();
            if previous.as_ref() != Some(&error) {
                tracing::warn!("{error}");
            }
        }
    }
}

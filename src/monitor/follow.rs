//! A thread for each source, which sends a report whenever the source or a verdict changes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Pace, ReadFailure, Watched, source_time};
use crate::model::Report;
use crate::model::activity::UsageScope;
use crate::source::Source;
use crate::support::clock::{self, Clock, Millis, SECOND};

/// A finding's sentence contains ages, so a report with findings is made again this often.
const REJUDGE_EVERY: Millis = 30 * SECOND;

#[derive(Clone, Copy, PartialEq)]
pub enum FirstReport {
    Whole,
    /// A large store first sends a report of its live runs alone.
    Preview,
}

/// Stops the threads when dropped, without waiting for them.
pub struct Following {
    clock: Clock,
    first_report: FirstReport,
    on_update: Arc<dyn Fn(usize, Watched) + Send + Sync>,
    stopped: Arc<AtomicBool>,
    /// One for each source, at its position.
    hints: Mutex<Vec<SyncSender<()>>>,
}

impl Following {
    /// Follows one more source, which gets the next position.
    pub fn add(&self, source: Arc<dyn Source>) {
        let (hint, hinted) = mpsc::sync_channel(1);
        let mut hints = self.hints.lock();
        let position = hints.len();
        hints.push(hint.clone());
        let stopped = Arc::clone(&self.stopped);
        let previews = self.first_report == FirstReport::Preview;
        let on_update = Arc::clone(&self.on_update);
        let mut follower = Follower {
            watched: Watched::unread(source.address().clone()),
            read_at: clock::now(),
            source,
            clock: self.clock,
        };
        std::thread::spawn(move || {
            if let Some(preview) = previews.then(|| follower.preview()).flatten() {
                on_update(position, preview);
            }
            // The first report does not wait for the file watcher to start, or for any sum.
            if let Some(update) = follower.read_again() {
                on_update(position, update);
            }
            follower
                .source
                .subscribe(Arc::new(move || _ = hint.try_send(())));
            follower.source.request_usage(UsageScope::All);
            follower.run(&hinted, &stopped, |update| on_update(position, update));
        });
    }

    /// Looks at every source again now.
    pub fn refresh(&self) {
        for hint in self.hints.lock().iter() {
            // A full channel already holds a hint.
            let _ = hint.try_send(());
        }
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::Relaxed);
        self.refresh();
    }
}

/// Calls `on_update` with a source's position in `sources`, on that source's thread.
pub fn follow(
    sources: &[Arc<dyn Source>],
    clock: Clock,
    first_report: FirstReport,
    on_update: impl Fn(usize, Watched) + Send + Sync + 'static,
) -> Following {
    let following = Following {
        clock,
        first_report,
        on_update: Arc::new(on_update),
        stopped: Arc::default(),
        hints: Mutex::default(),
    };
    for source in sources {
        following.add(Arc::clone(source));
    }
    following
}

struct Follower {
    source: Arc<dyn Source>,
    clock: Clock,
    watched: Watched,
    read_at: Millis,
}

impl Follower {
    fn run(&mut self, hinted: &Receiver<()>, stopped: &AtomicBool, send: impl Fn(Watched)) {
        let mut pace = Pace::default();
        loop {
            let pause = pace.next_pause().min(self.until_recheck());
            if hinted.recv_timeout(pause).is_ok() {
                pace.note_hint();
            }
            std::thread::sleep(
                pace.earliest_next_read()
                    .saturating_duration_since(Instant::now()),
            );
            if stopped.load(Ordering::Relaxed) {
                return;
            }
            let began = Instant::now();
            let update = self.read_again();
            // A read that finds no change can take as long as any other.
            pace.note_work(began);
            if let Some(update) = update {
                send(update);
            }
        }
    }

    fn preview(&self) -> Option<Watched> {
        let snapshot = Arc::new(self.source.preview()?);
        let at = source_time(&snapshot, self.clock);
        Some(Watched {
            report: Some(Arc::new(crate::runtimes::judge(snapshot, at))),
            ..self.watched.clone()
        })
    }

    fn until_recheck(&self) -> Duration {
        if self.watched.failure.is_some() {
            return Duration::MAX;
        }
        let report = self.watched.report.as_ref();
        let wait = report.and_then(|report| {
            Some(report.recheck_at? - source_time(&report.snapshot, self.clock))
        });
        wait.map_or(Duration::MAX, |wait| {
            Duration::from_millis(wait.max(1).unsigned_abs())
        })
    }

    /// Returns the new state, if it has changed.
    fn read_again(&mut self) -> Option<Watched> {
        match self.source.snapshot() {
            Ok(snapshot) => {
                self.read_at = clock::now();
                let at = source_time(&snapshot, self.clock);
                let current = |report: &Arc<Report>| {
                    let reworded = !report.findings.is_empty() && at >= report.at + REJUDGE_EVERY;
                    Arc::ptr_eq(&report.snapshot, &snapshot)
                        && !reworded
                        && report.recheck_at.is_none_or(|recheck| at < recheck)
                };
                if self.watched.failure.take().is_none()
                    && self.watched.report.as_ref().is_some_and(current)
                {
                    return None;
                }
                self.watched.report = Some(Arc::new(crate::runtimes::judge(snapshot, at)));
            }
            Err(error) => {
                let failure = Some(ReadFailure {
                    cause: format!("{error:#}"),
                    since: self.read_at,
                });
                if self.watched.failure == failure {
                    return None;
                }
                tracing::warn!(source = %self.watched.address, "cannot read: {error:#}");
                self.watched.failure = failure;
            }
        }
        Some(self.watched.clone())
    }
}

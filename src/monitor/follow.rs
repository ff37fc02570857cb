//! A thread for each source, which sends a report whenever the source or a verdict changes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Pace, ReadFailure, Watched, source_time};
use crate::model::activity::{ActivityTable, UsageScope};
use crate::model::{Report, Snapshot};
use crate::source::Source;
use crate::support::clock::{self, Clock, Millis, SECOND};

/// A finding's sentence contains ages, so a report with findings is made again this often.
const REJUDGE_EVERY: Millis = 30 * SECOND;
/// If no run has changed, the screen's next report waits this many times as long as the last one took.
const DELAY_FACTOR: u32 = 30;
/// A store whose delay would be shorter is cheap enough to judge at once.
const MIN_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(2);

/// Who gets the reports.
#[derive(Clone)]
pub enum Audience {
    /// It acts on them, so each change is judged at once.
    Watchdog,
    /// A person must not wait for a large store. So the first report has only the live runs, and
    /// this function gets their new activity ahead of each later report.
    Screen(Arc<dyn Fn(usize, Arc<ActivityTable>) + Send + Sync>),
}

/// Stops the threads when dropped, without waiting for them.
pub struct Following {
    clock: Clock,
    audience: Audience,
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
        let on_update = Arc::clone(&self.on_update);
        let mut follower = Follower {
            watched: Watched::unread(source.address().clone()),
            read_at: clock::now(),
            source,
            position,
            clock: self.clock,
            audience: self.audience.clone(),
            judging_took: Duration::ZERO,
            delayed: None,
        };
        std::thread::spawn(move || {
            if let Some(preview) = follower.preview() {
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
    audience: Audience,
    on_update: impl Fn(usize, Watched) + Send + Sync + 'static,
) -> Following {
    let following = Following {
        clock,
        audience,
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
    position: usize,
    clock: Clock,
    audience: Audience,
    watched: Watched,
    read_at: Millis,
    judging_took: Duration,
    /// The newest snapshot that waits for its report, and when that is due.
    delayed: Option<(Arc<Snapshot>, Instant)>,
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
        let Audience::Screen(_) = self.audience else {
            return None;
        };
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
        if let Some((_, due)) = &self.delayed {
            return due.saturating_duration_since(Instant::now());
        }
        let report = self.watched.report.as_ref();
        let wait = report.and_then(|report| {
            Some(report.recheck_at? - source_time(&report.snapshot, self.clock))
        });
        wait.map_or(Duration::MAX, |wait| {
            Duration::from_millis(wait.max(1).unsigned_abs())
        })
    }

    /// Returns whether the snapshot's report can wait. If so, the screen has got its activity.
    fn delay(
        &mut self,
        snapshot: &Arc<Snapshot>,
        delayed: Option<(Arc<Snapshot>, Instant)>,
    ) -> bool {
        let (Audience::Screen(on_activity), Some(report)) = (&self.audience, &self.watched.report)
        else {
            return false;
        };
        let delay = (self.judging_took * DELAY_FACTOR).min(MAX_DELAY);
        let (sent, due) = delayed.unwrap_or((Arc::clone(&report.snapshot), Instant::now() + delay));
        let is_new = !Arc::ptr_eq(&sent, snapshot);
        if delay < MIN_DELAY || Instant::now() >= due || (is_new && !sent.has_same_runs(snapshot)) {
            return false;
        }
        let activity = &snapshot.context.activities.running;
        if !Arc::ptr_eq(activity, &sent.context.activities.running) {
            on_activity(self.position, Arc::clone(activity));
        }
        self.delayed = Some((Arc::clone(snapshot), due));
        true
    }

    /// Returns the new state, if it has changed.
    fn read_again(&mut self) -> Option<Watched> {
        let delayed = self.delayed.take();
        match self.source.snapshot() {
            Ok(snapshot) => {
                self.read_at = clock::now();
                let at = source_time(&snapshot, self.clock);
                let is_recent = |report: &&Arc<Report>| {
                    let reworded = !report.findings.is_empty() && at >= report.at + REJUDGE_EVERY;
                    !reworded && report.recheck_at.is_none_or(|recheck| at < recheck)
                };
                if self.watched.failure.take().is_none()
                    && let Some(report) = self.watched.report.as_ref().filter(is_recent)
                    && (Arc::ptr_eq(&report.snapshot, &snapshot) || self.delay(&snapshot, delayed))
                {
                    return None;
                }
                let began = Instant::now();
                self.watched.report = Some(Arc::new(crate::runtimes::judge(snapshot, at)));
                self.judging_took = began.elapsed();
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Run;
    use crate::model::detail::Detail;
    use crate::source::{Address, Hint};
    use crate::testing::*;

    struct SetSource(Address, Mutex<Arc<Snapshot>>);

    impl Source for SetSource {
        fn address(&self) -> &Address {
            &self.0
        }

        fn snapshot(&self) -> anyhow::Result<Arc<Snapshot>> {
            Ok(Arc::clone(&self.1.lock()))
        }

        fn subscribe(&self, _: Hint) {}

        fn detail(&self, _: &Run) -> anyhow::Result<Detail> {
            Ok(Detail::default())
        }
    }

    #[test]
    fn a_slow_report_waits_only_while_no_run_has_changed_and_the_screen_has_the_activity() {
        let first = report(up(), [announce("a")]).snapshot;
        let address = Address::local("openclaw", "/store".as_ref());
        let source = Arc::new(SetSource(address.clone(), Mutex::new(first)));
        let (sender, sent) = mpsc::channel();
        let mut follower = Follower {
            source: source.clone(),
            position: 0,
            clock: Clock::Fixed(NOW),
            audience: Audience::Screen(Arc::new(move |_, activity| _ = sender.send(activity))),
            watched: Watched::unread(address),
            read_at: NOW,
            judging_took: Duration::ZERO,
            delayed: None,
        };
        let is_reported = |follower: &mut Follower, change: fn(&mut Snapshot)| {
            change(Arc::make_mut(&mut source.1.lock()));
            follower.judging_took = MAX_DELAY;
            follower.read_again().is_some()
        };
        let new_activity =
            |snapshot: &mut Snapshot| snapshot.context.activities.running = Arc::default();
        assert!(is_reported(&mut follower, |_| {}));
        assert!(!is_reported(&mut follower, new_activity));
        assert_eq!(sent.try_iter().count(), 1);

        follower.delayed.as_mut().unwrap().1 = Instant::now();
        assert!(is_reported(&mut follower, |_| {}));
        assert!(is_reported(&mut follower, |snapshot| snapshot.runs[0] =
            announce("a").ended(0).into()));
        follower.audience = Audience::Watchdog;
        assert!(is_reported(&mut follower, new_activity));
    }
}

//! A thread that keeps the usage of every run up to date, so that no snapshot waits for a sum.

use std::cmp::Reverse;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::usage::UsageCursor;
use crate::model::activity::{Cause, Usage, UsageScope};
use crate::model::{Execution, Id, Run};
use crate::runtimes::openclaw::files::{SessionOwner, StateFiles};
use crate::source::Hint;
use crate::storage::stamp::is_content_error;

/// Sums are published at most this often, because each new table makes a new report.
const PUBLISH_INTERVAL: Duration = Duration::from_millis(300);
/// The thread checks for changes this often, even if nothing wakes it.
const POLL: Duration = Duration::from_secs(1);
/// A session can take more turns after its run has ended. Each pass rechecks this many such runs.
const RECHECKS_PER_PASS: usize = 50;

type UsageTable = HashMap<Id, Result<Usage, Cause>>;

/// The thread starts with the first request, and ends when this is dropped.
pub struct UsageWorker {
    files: Arc<StateFiles>,
    on_change: Hint,
    shared: Arc<Mutex<SharedSums>>,
    wake: Option<SyncSender<()>>,
}

#[derive(Default)]
struct SharedSums {
    /// `None` until the store has been read.
    runs: Option<Arc<[Arc<Run>]>>,
    requested: Option<UsageScope>,
    finished: Option<UsageScope>,
    table: Arc<UsageTable>,
}

impl UsageWorker {
    pub fn new(files: Arc<StateFiles>, on_change: Hint) -> Self {
        Self {
            files,
            on_change,
            shared: Arc::default(),
            wake: None,
        }
    }

    pub fn request(&mut self, scope: UsageScope) {
        let mut shared = self.shared.lock();
        shared.requested = shared.requested.max(Some(scope));
        drop(shared);
        if self.wake.is_none() {
            let (wake, woken) = mpsc::sync_channel(1);
            let summer = Summer {
                files: Arc::clone(&self.files),
                on_change: Arc::clone(&self.on_change),
                shared: Arc::downgrade(&self.shared),
                runs: Arc::default(),
                sums: Vec::new(),
                owners: Vec::new(),
                last_cause: Cause::default(),
                next_recheck: 0,
                has_news: false,
            };
            std::thread::spawn(move || summer.run(&woken));
            self.wake = Some(wake);
        }
        self.wake();
    }

    pub fn set_runs(&self, runs: &[Arc<Run>]) {
        self.shared.lock().runs = Some(runs.into());
        self.wake();
    }

    /// Tells the thread that a transcript has grown.
    pub fn wake(&self) {
        if let Some(wake) = &self.wake {
            // If the channel is full, the thread is already going to check.
            _ = wake.try_send(());
        }
    }

    /// The sums so far, and the scope whose first sums are not all there yet.
    pub fn latest(&self) -> (Arc<UsageTable>, Option<UsageScope>) {
        let shared = self.shared.lock();
        let is_behind = shared.finished < shared.requested;
        let summing = if is_behind { shared.requested } else { None };
        (Arc::clone(&shared.table), summing)
    }
}

struct Summer {
    files: Arc<StateFiles>,
    on_change: Hint,
    shared: Weak<Mutex<SharedSums>>,
    runs: Arc<[Arc<Run>]>,
    /// The runs that have not finished come first, and then the newest.
    sums: Vec<RunSum>,
    owners: Vec<Option<SessionOwner>>,
    /// Most runs whose usage is unknown have the same cause, and share its text.
    last_cause: Cause,
    next_recheck: usize,
    has_news: bool,
}

struct RunSum {
    run: Arc<Run>,
    /// A position in `owners`.
    owner: usize,
    /// It is kept only once the run has a transcript, because old runs often have none.
    cursor: Option<Box<UsageCursor>>,
    usage: Option<Result<Usage, Cause>>,
    /// The version of its agent's store at the last sum. `None` if it must be summed again.
    version: Option<u64>,
}

impl Summer {
    fn run(mut self, woken: &Receiver<()>) {
        while woken.recv_timeout(POLL) != Err(RecvTimeoutError::Disconnected) {
            let Some(shared) = self.shared.upgrade() else {
                return;
            };
            let runs = shared.lock().runs.clone();
            let scope = shared.lock().requested;
            drop(shared);
            if let Some((runs, scope)) = runs.zip(scope) {
                self.adopt(runs);
                self.pass(scope);
                self.publish(Some(scope));
                std::thread::sleep(PUBLISH_INTERVAL);
            }
        }
    }

    /// Keeps the cursors of the runs that it already has.
    fn adopt(&mut self, runs: Arc<[Arc<Run>]>) {
        if Arc::ptr_eq(&runs, &self.runs) {
            return;
        }
        let mut newest = HashMap::<&Id, &Arc<Run>>::default();
        for run in runs.iter() {
            let kept = newest.entry(&run.id).or_insert(run);
            if run.recency() > kept.recency() {
                *kept = run;
            }
        }
        self.sums.retain_mut(|sum| {
            let Some(run) = newest.remove(&sum.run.id) else {
                self.has_news = true;
                return false;
            };
            if !Arc::ptr_eq(run, &sum.run) {
                sum.owner = position_of_owner(&mut self.owners, run);
                sum.run = Arc::clone(run);
                sum.version = None;
            }
            true
        });
        self.sums.extend(newest.into_values().map(|run| RunSum {
            run: Arc::clone(run),
            owner: position_of_owner(&mut self.owners, run),
            cursor: None,
            usage: None,
            version: None,
        }));
        (self.sums)
            .sort_unstable_by_key(|sum| (sum.run.is_finished(), Reverse(sum.run.created_at)));
        self.runs = runs;
    }

    fn pass(&mut self, scope: UsageScope) {
        let mut versions = vec![None; self.owners.len()];
        let mut published_at = Instant::now();
        let mut rechecks = 0;
        let first_recheck = std::mem::take(&mut self.next_recheck);
        for position in 0..self.sums.len() {
            let sum = &mut self.sums[position];
            let is_running = matches!(sum.run.execution, Execution::Running { .. });
            if scope == UsageScope::Running && !is_running {
                continue;
            }
            let version = *versions[sum.owner].get_or_insert_with(|| {
                let owner = self.owners[sum.owner].as_ref();
                let version = owner.and_then(|owner| self.files.sessions_version(owner).ok());
                version.unwrap_or(0)
            });
            let cursor = sum.cursor.as_deref();
            let has_same_version = sum.version == Some(version);
            if is_running && has_same_version && cursor.is_some_and(|cursor| cursor.is_all_in_table)
            {
                continue;
            }
            if sum.version.is_some() && !is_running {
                let is_current =
                    has_same_version || cursor.is_some_and(|cursor| cursor.is_archived);
                if is_current || position < first_recheck || rechecks == RECHECKS_PER_PASS {
                    continue;
                }
                rechecks += 1;
                if rechecks == RECHECKS_PER_PASS {
                    self.next_recheck = position + 1;
                }
            }
            self.has_news |= sum.update(&self.files, version, &mut self.last_cause);
            if published_at.elapsed() > PUBLISH_INTERVAL {
                if !self.publish(None) {
                    return;
                }
                published_at = Instant::now();
            }
        }
    }

    /// `finished` is the scope of a pass that has just ended. Returns false if nobody listens.
    fn publish(&mut self, finished: Option<UsageScope>) -> bool {
        let Some(shared) = self.shared.upgrade() else {
            return false;
        };
        let has_news = std::mem::take(&mut self.has_news);
        if has_news {
            let entry = |sum: &RunSum| Some((sum.run.id.clone(), sum.usage.clone()?));
            let table = Arc::new(self.sums.iter().filter_map(entry).collect());
            shared.lock().table = table;
        }
        let has_just_finished = finished > shared.lock().finished;
        if has_just_finished {
            shared.lock().finished = finished;
        }
        if has_news || has_just_finished {
            (self.on_change)();
        }
        true
    }
}

/// Adds the owner of the run's session if it is new.
fn position_of_owner(owners: &mut Vec<Option<SessionOwner>>, run: &Run) -> usize {
    let owner = SessionOwner::of(&run.session);
    let known = owners.iter().position(|known| *known == owner);
    known.unwrap_or_else(|| {
        owners.push(owner);
        owners.len() - 1
    })
}

impl RunSum {
    /// Returns whether its usage has changed.
    fn update(&mut self, files: &StateFiles, version: u64, last_cause: &mut Cause) -> bool {
        let mut cursor = self.cursor.take().unwrap_or_default();
        let usage = cursor.sum(files, &self.run);
        self.cursor = cursor.has_transcript().then_some(cursor);
        let may_pass = usage.as_ref().is_err_and(|error| !is_content_error(error));
        // `u64::MAX` never equals a store's version, so a later pass rechecks the run.
        self.version = Some(if may_pass { u64::MAX } else { version });
        let usage = Some(usage.map_err(|error| {
            let cause = format!("{error:#}");
            if **last_cause != cause {
                *last_cause = cause.into();
            }
            Cause::clone(last_cause)
        }));
        let has_changed = usage != self.usage;
        self.usage = usage;
        has_changed
    }
}

//! A thread that keeps the usage of every run up to date, so that no snapshot waits for a sum.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use foldhash::HashMap;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::events::Hint;
use super::freshness::{Freshness, MISSING};
use super::ledger::{CostLedger, LedgerKeeper};
use super::store::Store;
use crate::model::activity::{Activities, Cause, Usage, UsageScope};
use crate::model::{Id, Run, Snapshot};
use crate::transcript::prices::Prices;
use crate::transcript::usage::{UsageReader, UsageSum};

/// Sums are published at most this often, because each new table makes a new report.
const PUBLISH_INTERVAL: Duration = Duration::from_millis(300);
/// The thread checks for changes this often, even if nothing wakes it.
const POLL: Duration = Duration::from_secs(1);
/// A transcript can change after its run has ended. Each pass checks this many such runs again.
const RECHECKS_PER_PASS: usize = 50;
/// This many transcripts are summed in parallel between two chances to publish.
const BATCH: usize = 256;

/// The thread starts with the first request, and ends when this is dropped.
pub struct UsageSums {
    store: Arc<dyn Store>,
    prices: Arc<Prices>,
    on_change: Hint,
    shared: Arc<Mutex<SharedSums>>,
    wake: Option<SyncSender<()>>,
}

#[derive(Default)]
struct SharedSums {
    /// `None` until the store has been read.
    snapshot: Option<Arc<Snapshot>>,
    requested: Option<UsageScope>,
    finished: Option<UsageScope>,
    /// The thread takes this once the store is followed.
    ledger: Option<CostLedger>,
    /// The activity of live runs is not set.
    published: Activities,
}

impl UsageSums {
    pub fn new(store: Arc<dyn Store>, prices: Arc<Prices>, on_change: Hint) -> Self {
        Self {
            store,
            prices,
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
            let thread = UsageThread {
                store: Arc::clone(&self.store),
                prices: Arc::clone(&self.prices),
                on_change: Arc::clone(&self.on_change),
                shared: Arc::downgrade(&self.shared),
                snapshot: Arc::default(),
                scope: None,
                sums: Vec::new(),
                next_recheck: 0,
                changed: false,
                keeper: None,
            };
            std::thread::spawn(move || thread.run(&woken));
            self.wake = Some(wake);
        }
        self.wake();
    }

    pub fn keep_ledger(&self, ledger: CostLedger) {
        self.shared.lock().ledger = Some(ledger);
    }

    pub fn follow(&self, snapshot: &Arc<Snapshot>) {
        self.shared.lock().snapshot = Some(Arc::clone(snapshot));
    }

    /// Tells the thread that a transcript may have grown.
    pub fn wake(&self) {
        if let Some(wake) = &self.wake {
            // If the channel is full, the thread is already going to check.
            _ = wake.try_send(());
        }
    }

    /// The sums so far, with no run's activity.
    pub fn latest(&self) -> Activities {
        let shared = self.shared.lock();
        Activities {
            summing: shared
                .requested
                .filter(|_| shared.finished < shared.requested),
            ..shared.published.clone()
        }
    }
}

struct UsageThread {
    store: Arc<dyn Store>,
    prices: Arc<Prices>,
    on_change: Hint,
    shared: Weak<Mutex<SharedSums>>,
    snapshot: Arc<Snapshot>,
    scope: Option<UsageScope>,
    /// The runs that have not finished come first, and then the newest.
    sums: Vec<RunSum>,
    next_recheck: usize,
    changed: bool,
    keeper: Option<LedgerKeeper>,
}

pub struct RunSum {
    run: Arc<Run>,
    /// The run is new or has changed, so it is summed in the next pass.
    is_due: bool,
    freshness: Freshness,
    /// It is kept only once the run has a transcript, because old runs often have none.
    reader: Option<Box<UsageReader>>,
    usage: Option<Result<Usage, Cause>>,
    unpriced_models: Vec<String>,
}

impl UsageThread {
    fn run(mut self, woken: &Receiver<()>) {
        while woken.recv_timeout(POLL) != Err(RecvTimeoutError::Disconnected) {
            let Some(shared) = self.shared.upgrade() else {
                return;
            };
            let snapshot = shared.lock().snapshot.clone();
            let scope = shared.lock().requested;
            if let Some((snapshot, scope)) = snapshot.zip(scope) {
                let ledger = shared.lock().ledger.take();
                drop(shared);
                if let Some(ledger) = ledger {
                    self.keeper = Some(LedgerKeeper::new(
                        ledger,
                        &*self.store,
                        &snapshot,
                        &self.prices,
                    ));
                    self.changed = true;
                }
                // The sums of a smaller scope were made without prices.
                if self.scope.replace(scope) != Some(scope) {
                    self.sums.clear();
                    self.snapshot = Arc::default();
                }
                self.adopt(snapshot, scope);
                self.pass(scope);
                self.publish(Some(scope));
                if let Some(keeper) = &mut self.keeper {
                    keeper.record(&*self.store);
                }
                std::thread::sleep(PUBLISH_INTERVAL);
            }
        }
    }

    /// Keeps the cursors of the runs that it already has.
    fn adopt(&mut self, snapshot: Arc<Snapshot>, scope: UsageScope) {
        if Arc::ptr_eq(&snapshot, &self.snapshot) {
            return;
        }
        let mut newest = HashMap::<&Id, &Arc<Run>>::default();
        let all_runs = snapshot.runs.iter();
        for run in all_runs.filter(|run| scope == UsageScope::All || run.is_live()) {
            let kept = newest.entry(&run.id).or_insert(run);
            if run.recency() > kept.recency() {
                *kept = run;
            }
        }
        self.sums.retain_mut(|sum| {
            let Some(run) = newest.remove(&sum.run.id) else {
                if let (Some(keeper), Some(usage)) = (&mut self.keeper, sum.spent())
                    && scope == UsageScope::All
                {
                    keeper.note_deleted(&sum.run, usage);
                }
                self.changed = true;
                return false;
            };
            sum.is_due |= !Arc::ptr_eq(run, &sum.run);
            sum.run = Arc::clone(run);
            true
        });
        self.sums.extend(newest.into_values().map(RunSum::new));
        self.sums
            .sort_unstable_by_key(|sum| (!sum.run.is_live(), Reverse(sum.run.created_at)));
        self.snapshot = snapshot;
    }

    fn pass(&mut self, scope: UsageScope) {
        if self.next_recheck >= self.sums.len() {
            self.next_recheck = 0;
        }
        let rechecked = self.next_recheck..self.next_recheck + RECHECKS_PER_PASS;
        self.next_recheck = rechecked.end;
        for (position, sum) in self.sums.iter_mut().enumerate() {
            if !sum.is_due && (sum.run.is_live() || rechecked.contains(&position)) {
                sum.is_due = !sum.freshness.is_current(&*self.store, &sum.run);
            }
        }
        let mut published_at = Instant::now();
        for start in (0..self.sums.len()).step_by(BATCH) {
            let prices = (scope == UsageScope::All).then_some(&*self.prices);
            let batch = self.sums[start..].iter_mut().take(BATCH);
            let mut due: Vec<&mut RunSum> = batch.filter(|sum| sum.is_due).collect();
            if due.is_empty() {
                continue;
            }
            self.changed |= due
                .par_iter_mut()
                .map(|sum| sum.update(&*self.store, prices))
                .reduce(|| false, |one, other| one | other);
            if let Some(keeper) = &mut self.keeper {
                let spenders = due.iter().filter(|sum| sum.spent().is_some());
                spenders.for_each(|sum| keeper.note_change(&sum.run));
            }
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
        let changed = std::mem::take(&mut self.changed);
        if changed {
            let published = self.to_activities();
            shared.lock().published = published;
        }
        let has_just_finished = finished > shared.lock().finished;
        if has_just_finished {
            shared.lock().finished = finished;
        }
        if changed || has_just_finished {
            (self.on_change)();
        }
        true
    }

    fn to_activities(&self) -> Activities {
        let usage = self
            .sums
            .iter()
            .filter_map(|sum| Some((sum.run.id.clone(), sum.usage.clone()?)));
        let unpriced: BTreeSet<&String> = self
            .sums
            .iter()
            .flat_map(|sum| &sum.unpriced_models)
            .filter(|model| !model.is_empty() && self.scope == Some(UsageScope::All))
            .collect();
        Activities {
            usage: Arc::new(usage.collect()),
            deleted: Arc::new(
                self.keeper
                    .as_ref()
                    .map(LedgerKeeper::deleted_by_parent)
                    .unwrap_or_default(),
            ),
            unpriced_models: unpriced.into_iter().cloned().collect(),
            ..Activities::default()
        }
    }
}

impl RunSum {
    pub fn new(run: &Arc<Run>) -> Self {
        Self {
            run: Arc::clone(run),
            is_due: true,
            freshness: Freshness::default(),
            reader: None,
            usage: None,
            unpriced_models: Vec::new(),
        }
    }

    /// Reads what is new in the run's transcript, and returns the sum over all of it.
    pub fn read(&mut self, store: &dyn Store, prices: Option<&Prices>) -> Result<UsageSum> {
        let run = &*self.run;
        let sum = self.freshness.read(store, run, |events| match events {
            Some(events) => self
                .reader
                .get_or_insert_default()
                .update(events, prices)
                .map(Some),
            None if run.has_worked() || run.flaw.is_some() => Ok(None),
            None => Ok(Some(UsageReader::default().total(prices))),
        })?;
        let is_missing = sum.is_none();
        let mut sum = sum.unwrap_or_default();
        store.complete_usage(run, &mut sum.usage);
        ensure!(!is_missing || sum.usage.tokens().is_some(), MISSING);
        Ok(sum)
    }

    fn spent(&self) -> Option<Usage> {
        let usage = *self.usage.as_ref()?.as_ref().ok()?;
        usage.tokens().map(|_| usage)
    }

    /// Returns whether its usage has changed.
    fn update(&mut self, store: &dyn Store, prices: Option<&Prices>) -> bool {
        self.is_due = false;
        let usage = match self.read(store, prices) {
            Ok(sum) => {
                self.unpriced_models = sum.unpriced_models;
                Ok(sum.usage)
            }
            // A runtime can delete a transcript before its run. What the run spent stays spent.
            Err(error) if error.to_string() == MISSING && self.spent().is_some() => return false,
            Err(error) => Err(format!("{error:#}").into()),
        };
        self.usage.replace(usage) != self.usage
    }
}

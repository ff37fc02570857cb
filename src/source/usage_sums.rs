//! The usage of each run of a store, kept up to date through the ledger.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use foldhash::HashMap;
use rayon::prelude::*;

use super::freshness::{Freshness, MISSING};
use super::ledger::{self, CostLedger, LedgerEntry};
use super::store::Store;
use crate::model::activity::{Activities, Cause, Usage, UsageScope};
use crate::model::{Id, Run, Snapshot};
use crate::transcript::prices::Prices;

/// A transcript can change after its run has ended. Each pass checks this many such runs again.
const RECHECKS_PER_PASS: usize = 50;
/// This many transcripts are summed in parallel, and recorded in one transaction.
const BATCH: usize = 256;
/// A live run is recorded at most this often. Any other is recorded at once, before it can be deleted.
const LIVE_RECORDING_INTERVAL: Duration = Duration::from_secs(15);
const CACHE_INTERVAL: Duration = Duration::from_secs(300);

pub struct RunSums {
    store: Arc<dyn Store>,
    prices: Arc<Prices>,
    pub ledger: CostLedger,
    snapshot: Arc<Snapshot>,
    scope: Option<UsageScope>,
    /// The live runs come first, and then the newest.
    runs: Vec<SummedRun>,
    next_recheck: usize,
    usage: Arc<HashMap<Id, Result<Arc<Usage>, Cause>>>,
    /// The runs that the runtime has deleted, by their sessions. Runs with one session have one transcript.
    deleted: HashMap<Id, DeletedRun>,
    unpriced_models: BTreeSet<Box<str>>,
    /// Old runs often have no transcript, and share the memory of this cause.
    missing: Cause,
    has_changed: bool,
    recorded_live_at: Option<Instant>,
    saved_caches_at: Option<Instant>,
}

struct DeletedRun {
    parent_session: Id,
    usage: Usage,
}

struct SummedRun {
    run: Arc<Run>,
    /// The run is new or has changed, so it is summed in the next pass.
    is_due: bool,
    freshness: Freshness,
    /// A run that has stopped keeps its entry in memory only if the ledger does not have it.
    entry: Option<Box<LedgerEntry>>,
}

impl RunSums {
    pub fn new(store: Arc<dyn Store>, prices: Arc<Prices>) -> Self {
        Self {
            store,
            prices,
            ledger: CostLedger::default(),
            snapshot: Arc::default(),
            scope: None,
            runs: Vec::new(),
            next_recheck: 0,
            usage: Arc::default(),
            deleted: HashMap::default(),
            unpriced_models: BTreeSet::new(),
            missing: MISSING.into(),
            has_changed: false,
            recorded_live_at: None,
            saved_caches_at: None,
        }
    }

    /// Chooses the runs that are due to be summed.
    pub fn begin_pass(&mut self, snapshot: Arc<Snapshot>, scope: UsageScope) {
        if self.scope.replace(scope) != Some(scope) {
            // The sums of a smaller scope were made without prices.
            self.runs.iter_mut().for_each(|summed| summed.is_due = true);
            self.snapshot = Arc::default();
            if scope == UsageScope::All {
                let deleted = logged(self.ledger.load_deleted(&*self.store, &snapshot));
                self.add_deleted(deleted);
            }
        }
        if !Arc::ptr_eq(&snapshot, &self.snapshot) {
            self.adopt(snapshot, scope);
        }
        if self.next_recheck >= self.runs.len() {
            self.next_recheck = 0;
        }
        let rechecked = self.next_recheck..self.next_recheck + RECHECKS_PER_PASS;
        self.next_recheck = rechecked.end;
        for (position, summed) in self.runs.iter_mut().enumerate() {
            if !summed.is_due && (summed.run.is_live() || rechecked.contains(&position)) {
                summed.is_due = !summed.freshness.is_current(&*self.store, &summed.run);
            }
        }
    }

    fn add_deleted(&mut self, mut entries: Vec<LedgerEntry>) {
        for entry in &mut entries {
            entry.drop_moved_calls(&*self.store);
        }
        logged(self.ledger.save(&*self.store, entries.iter_mut()));
        for entry in entries.into_iter().filter(LedgerEntry::has_calls) {
            let usage = entry.account.sum(Some(&self.prices)).usage;
            let known = self.deleted.get(&entry.facts.session);
            if known.is_none_or(|known| known.usage.tokens() < usage.tokens()) {
                let parent_session = entry.facts.parent.unwrap_or_default();
                let deleted = DeletedRun {
                    parent_session,
                    usage,
                };
                self.deleted.insert(entry.facts.session, deleted);
                self.has_changed = true;
            }
        }
    }

    /// Keeps what it knows of the runs that it already has.
    fn adopt(&mut self, snapshot: Arc<Snapshot>, scope: UsageScope) {
        let wanted = snapshot
            .runs
            .iter()
            .filter(|run| scope == UsageScope::All || run.is_live());
        let mut newest = ledger::newest_generations(wanted);
        let is_gone = |summed: &mut SummedRun| {
            let Some(run) = newest.remove(&summed.run.id) else {
                return true;
            };
            summed.is_due |= !Arc::ptr_eq(run, &summed.run);
            summed.run = Arc::clone(run);
            false
        };
        let mut gone = Vec::from_iter(self.runs.extract_if(.., is_gone));
        for summed in &gone {
            Arc::make_mut(&mut self.usage).remove(&summed.run.id);
            self.has_changed = true;
        }
        if scope == UsageScope::All && !gone.is_empty() {
            logged(restore_entries(&self.ledger, &*self.store, &mut gone));
            let entries = gone.into_iter().filter_map(|summed| Some(*summed.entry?));
            self.add_deleted(entries.collect());
        }
        self.runs.extend(newest.into_values().map(|run| SummedRun {
            run: Arc::clone(run),
            is_due: true,
            freshness: Freshness::default(),
            entry: None,
        }));
        self.runs
            .sort_unstable_by_key(|summed| (!summed.run.is_live(), Reverse(summed.run.created_at)));
        self.snapshot = snapshot;
    }

    /// Sums some of the runs that are due. Returns false if there were none.
    pub fn sum_batch(&mut self) -> bool {
        let store = &*self.store;
        let due = self.runs.iter_mut().filter(|summed| summed.is_due);
        let mut due = Vec::from_iter(due.take(BATCH));
        let restored = restore_entries(
            &self.ledger,
            store,
            due.iter_mut().map(|summed| &mut **summed),
        );
        let may_record = ledger::may_write_after(&restored);
        logged(restored);
        let prices = (self.scope == Some(UsageScope::All)).then_some(&*self.prices);
        let sums = due.par_iter_mut().map(|summed| {
            summed.is_due = false;
            let entry = summed.entry.get_or_insert_default();
            entry.update(store, &summed.run, &mut summed.freshness);
            (
                Arc::clone(&summed.run),
                entry.sum(store, &summed.run, prices),
            )
        });
        for (run, sum) in sums.collect::<Vec<_>>() {
            let usage = match sum {
                Ok(sum) => {
                    let unpriced = sum.unpriced_models.into_iter();
                    self.unpriced_models
                        .extend(unpriced.filter(|_| prices.is_some()));
                    self.has_changed |= self.deleted.remove(&run.session).is_some();
                    Ok(Arc::new(sum.usage))
                }
                Err(error) if error.to_string() == MISSING => Err(Arc::clone(&self.missing)),
                Err(error) => Err(error.to_string().into()),
            };
            if self.usage.get(&run.id) != Some(&usage) {
                Arc::make_mut(&mut self.usage).insert(run.id.clone(), usage);
                self.has_changed = true;
            }
        }
        if !may_record {
            // These entries lack what only the ledger has, so a later pass loads them again.
            for summed in &mut due {
                summed.entry = None;
                summed.freshness = Freshness::default();
            }
        }
        let stopped = due.iter_mut().filter(|summed| !summed.run.is_live());
        let entries = stopped.filter_map(|summed| summed.entry.as_deref_mut());
        logged(self.ledger.save(store, entries));
        for summed in due.iter_mut().filter(|summed| !summed.run.is_live()) {
            summed.entry.take_if(|entry| entry.is_restorable());
        }
        !due.is_empty()
    }

    /// Records the live runs, and those whose last recording failed.
    pub fn end_pass(&mut self) {
        let is_due =
            |last: Option<Instant>, interval| last.is_none_or(|at| at.elapsed() >= interval);
        if is_due(self.recorded_live_at, LIVE_RECORDING_INTERVAL) {
            self.recorded_live_at = Some(Instant::now());
            let entries = self
                .runs
                .iter_mut()
                .filter_map(|summed| summed.entry.as_deref_mut());
            logged(self.ledger.save(&*self.store, entries));
        }
        if is_due(self.saved_caches_at, CACHE_INTERVAL) {
            self.saved_caches_at = Some(Instant::now());
            self.ledger.save_caches(&*self.store, &self.prices);
        }
    }

    /// The sums, if they have changed since the last call. The activity of live runs is not set.
    pub fn take_changed(&mut self) -> Option<Activities> {
        if !std::mem::take(&mut self.has_changed) {
            return None;
        }
        Some(Activities {
            usage: Arc::clone(&self.usage),
            deleted: Arc::new(sums_by_listed_ancestor(&self.deleted)),
            unpriced_models: self
                .unpriced_models
                .iter()
                .map(ToString::to_string)
                .collect(),
            ..Activities::default()
        })
    }
}

/// A deleted run counts for the nearest session above it that was not deleted.
fn sums_by_listed_ancestor(deleted: &HashMap<Id, DeletedRun>) -> HashMap<Id, Usage> {
    let links = deleted
        .iter()
        .map(|(session, run)| (session, &run.parent_session));
    let mut parents: HashMap<&Id, &Id> = links.collect();
    let mut sums = HashMap::<Id, Usage>::default();
    for run in deleted.values() {
        let mut ancestor = &run.parent_session;
        // Taking each link out ends a cycle. The links then lead straight to the ancestor.
        let mut path = Vec::new();
        while let Some(parent) = parents.remove(ancestor) {
            path.push(std::mem::replace(&mut ancestor, parent));
        }
        parents.extend(path.into_iter().map(|session| (session, ancestor)));
        let sum = sums.entry(ancestor.clone()).or_default();
        *sum += run.usage;
        sum.has_uncounted_calls |= run.usage.cost_usd.is_none();
    }
    sums
}

fn restore_entries<'a>(
    ledger: &CostLedger,
    store: &dyn Store,
    runs: impl IntoIterator<Item = &'a mut SummedRun>,
) -> Result<()> {
    let lacking = runs.into_iter().filter(|summed| summed.entry.is_none());
    let mut lacking: HashMap<Id, _> = lacking
        .map(|summed| (summed.run.id.clone(), summed))
        .collect();
    if lacking.is_empty() {
        return Ok(());
    }
    for entry in ledger.load(store, lacking.keys())? {
        if let Some(summed) = lacking.get_mut(&entry.facts.id) {
            summed.entry = Some(Box::new(entry));
        }
    }
    Ok(())
}

/// Without the ledger, the transcripts still give all but what was deleted.
fn logged<T: Default>(result: Result<T>) -> T {
    let result = result.inspect_err(|error| tracing::warn!("{error:#}"));
    result.unwrap_or_default()
}

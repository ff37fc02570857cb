//! Keeps the ledger up to date while a store is followed, and knows what its deleted runs had spent.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use super::entries::CostLedger;
use crate::model::activity::Usage;
use crate::model::{Id, Run, Snapshot};
use crate::source::store::Store;
use crate::transcript::prices::Prices;

/// A live run is recorded at most this often. Any other is recorded at once, before it can be deleted.
const LIVE_INTERVAL: Duration = Duration::from_secs(15);
/// This many runs are recorded in one transaction.
const BATCH: usize = 256;

pub struct LedgerKeeper {
    ledger: CostLedger,
    unrecorded: HashMap<Id, Arc<Run>>,
    recorded_live_at: Option<Instant>,
    /// The parent's session and the usage of each deleted run.
    deleted: HashMap<Id, (Id, Usage)>,
}

impl LedgerKeeper {
    pub fn new(
        ledger: CostLedger,
        store: &dyn Store,
        snapshot: &Snapshot,
        prices: &Prices,
    ) -> Self {
        let listed: HashSet<&str> = snapshot.runs.iter().map(|run| &*run.id).collect();
        let entries = ledger.load(store, |id| !listed.contains(id));
        let entries = entries.inspect_err(|error| tracing::warn!("{error:#}"));
        let deleted = entries.into_iter().flatten().map(|entry| {
            let parent = entry.facts.parent.clone().unwrap_or_default();
            (entry.facts.id.clone(), (parent, entry.usage(prices)))
        });
        Self {
            deleted: deleted.collect(),
            ledger,
            unrecorded: HashMap::default(),
            recorded_live_at: None,
        }
    }

    /// The run has spent something, or has changed since it did.
    pub fn note_change(&mut self, run: &Arc<Run>) {
        self.deleted.remove(&run.id);
        if self.ledger.is_recording {
            self.unrecorded.insert(run.id.clone(), Arc::clone(run));
        }
    }

    pub fn note_deleted(&mut self, run: &Run, usage: Usage) {
        self.deleted
            .insert(run.id.clone(), (run.requester.clone(), usage));
    }

    pub fn record(&mut self, store: &dyn Store) {
        let takes_live = self
            .recorded_live_at
            .is_none_or(|at| at.elapsed() >= LIVE_INTERVAL);
        let due = self
            .unrecorded
            .extract_if(|_, run| takes_live || !run.is_live());
        let runs: Vec<Arc<Run>> = due.map(|(_, run)| run).collect();
        if takes_live && !runs.is_empty() {
            self.recorded_live_at = Some(Instant::now());
        }
        for batch in runs.chunks(BATCH) {
            if let Err(error) = self.ledger.record(store, batch) {
                // The next change of a run, or the next report, records what is missed now.
                return tracing::warn!("{error:#}");
            }
        }
    }

    pub fn deleted_by_parent(&self) -> HashMap<Id, Usage> {
        let mut sums = HashMap::<Id, Usage>::default();
        for (parent, usage) in self.deleted.values() {
            let sum = sums.entry(parent.clone()).or_default();
            *sum += *usage;
            sum.has_uncounted_calls |= usage.cost_usd.is_none();
        }
        sums
    }
}

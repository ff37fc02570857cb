//! A thread that keeps the usage of every run up to date, so that no snapshot waits for a sum.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::events::Hint;
use super::ledger::CostLedger;
use super::store::Store;
use super::usage_sums::RunSums;
use crate::model::Snapshot;
use crate::model::activity::{Activities, UsageScope};
use crate::transcript::prices::Prices;

/// Sums are published at most this often, because each new table makes a new report.
const PUBLISH_INTERVAL: Duration = Duration::from_millis(300);
/// The thread checks for changes this often, even if nothing wakes it.
const POLL: Duration = Duration::from_secs(1);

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
    /// The thread takes this before its next pass.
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
                sums: RunSums::new(Arc::clone(&self.store), Arc::clone(&self.prices)),
                on_change: Arc::clone(&self.on_change),
                shared: Arc::downgrade(&self.shared),
            };
            std::thread::spawn(move || thread.run(&woken));
            self.wake = Some(wake);
        }
        self.wake();
    }

    pub fn use_ledger(&self, ledger: CostLedger) {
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
    sums: RunSums,
    on_change: Hint,
    shared: Weak<Mutex<SharedSums>>,
}

impl UsageThread {
    fn run(mut self, woken: &Receiver<()>) {
        while woken.recv_timeout(POLL) != Err(RecvTimeoutError::Disconnected) {
            let Some(shared) = self.shared.upgrade() else {
                return;
            };
            let (snapshot, scope) = {
                let mut shared = shared.lock();
                if let Some(ledger) = shared.ledger.take() {
                    self.sums.ledger = ledger;
                }
                (shared.snapshot.clone(), shared.requested)
            };
            drop(shared);
            if let Some((snapshot, scope)) = snapshot.zip(scope) {
                self.pass(snapshot, scope);
                std::thread::sleep(PUBLISH_INTERVAL);
            }
        }
    }

    fn pass(&mut self, snapshot: Arc<Snapshot>, scope: UsageScope) {
        self.sums.begin_pass(snapshot, scope);
        let mut published_at = Instant::now();
        while self.sums.sum_batch() {
            if published_at.elapsed() > PUBLISH_INTERVAL {
                if !self.publish(None) {
                    return;
                }
                published_at = Instant::now();
            }
        }
        self.publish(Some(scope));
        self.sums.end_pass();
    }

    /// `finished` is the scope of a pass that has just ended. Returns false if nobody listens.
    fn publish(&mut self, finished: Option<UsageScope>) -> bool {
        let Some(shared) = self.shared.upgrade() else {
            return false;
        };
        let changed = self.sums.take_changed();
        let mut shared = shared.lock();
        let has_changed = changed.is_some() || finished > shared.finished;
        shared.finished = shared.finished.max(finished);
        if let Some(changed) = changed {
            shared.published = changed;
        }
        drop(shared);
        if has_changed {
            (self.on_change)();
        }
        true
    }
}

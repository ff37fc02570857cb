//! OpenClaw and the engine run their turns in sessions of other programs, which can start
//! sub-agents of their own. Those are *nested runs*: the host lists them beneath the run that owns
//! the session, and the other program's store, the *guest*, reads them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::nested_rows::{self, GuestHome, OwnerRecords};
use super::own_cost;
use crate::model::{Id, Run, Snapshot};
use crate::source::Store;
use crate::support::home::Home;
use crate::transcript::Events;

/// The host's records are searched again after this long, or after this many times as long as that took.
const SEARCH_INTERVAL: Duration = Duration::from_secs(1);
const SEARCH_INTERVAL_IN_SEARCHES: u32 = 200;

#[derive(Default)]
pub struct NestedRuns {
    /// Without our own home, no guest is opened.
    own_home: Option<Home>,
    state: Mutex<NestedState>,
    /// This has its own lock, because the threads that sum usage need it during a snapshot.
    places: Mutex<NestedPlaces>,
}

#[derive(Default)]
struct NestedState {
    records: OwnerRecords,
    /// The host's snapshot at the last search, and the earliest time of the next.
    searched: Option<(Arc<Snapshot>, Instant)>,
    /// The records can change although the host's snapshot does not.
    is_unsettled: bool,
    /// A guest is never closed, so its events can be read with no lock held. There are few guests.
    guests: BTreeMap<GuestHome, &'static dyn Store>,
    /// The snapshots of the host and of its guests, and the one that was made of them.
    merged: Option<(Vec<Arc<Snapshot>>, Arc<Snapshot>)>,
}

#[derive(Default)]
struct NestedPlaces {
    by_id: HashMap<Id, GuestRun>,
    /// The sessions that have nested runs.
    parents: foldhash::HashSet<Id>,
}

/// A nested run as its own program's store knows it.
#[derive(Clone)]
pub struct GuestRun {
    pub store: &'static dyn Store,
    pub run: Arc<Run>,
}

impl NestedRuns {
    pub fn new(own_home: &Home) -> Self {
        Self {
            own_home: Some(own_home.clone()),
            ..Self::default()
        }
    }

    /// Adds the nested runs to the host's snapshot. Returns the same `Arc` while nothing has changed.
    pub fn add_to(
        &self,
        host: Arc<Snapshot>,
        search: impl FnOnce(&Snapshot) -> Result<OwnerRecords>,
    ) -> Arc<Snapshot> {
        let Some(own_home) = &self.own_home else {
            return host;
        };
        let state = &mut *self.state.lock();
        if state.is_search_due(&host) {
            state.search(&host, search, own_home);
        }
        let mut warnings = Vec::from_iter(state.records.warning.clone());
        if state.guests.is_empty() && state.records.runs.is_empty() && warnings.is_empty() {
            return host;
        }
        let mut guests = Vec::new();
        for (home, store) in &state.guests {
            match store.snapshot() {
                Ok(snapshot) => guests.push((home, store, snapshot)),
                Err(error) => warnings.push(format!("nested runs may be missing: {error:#}")),
            }
        }
        let of_guests = guests.iter().map(|(_, _, snapshot)| Arc::clone(snapshot));
        let parts = Vec::from_iter(of_guests.chain([Arc::clone(&host)]));
        if let Some((known, merged)) = &state.merged
            && known
                .iter()
                .map(Arc::as_ptr)
                .eq(parts.iter().map(Arc::as_ptr))
        {
            return Arc::clone(merged);
        }

        let mut merged = Snapshot::clone(&host);
        merged.context.warnings.extend(warnings);
        let mut places = NestedPlaces::default();
        let mut rows = Vec::new();
        for (home, store, snapshot) in &guests {
            for row in nested_rows::of_guest(home, snapshot, &state.records) {
                let (store, run) = (**store, Arc::clone(&row.original));
                places.parents.insert(row.run.requester.clone());
                let place = GuestRun { store, run };
                places.by_id.insert(row.run.id.clone(), place);
                rows.push(row);
            }
        }
        let earlier = state.merged.as_ref().map(|(_, merged)| &**merged);
        nested_rows::add(&mut merged, rows, &state.records, earlier);
        *self.places.lock() = places;
        let merged = Arc::new(merged);
        state.merged = Some((parts, Arc::clone(&merged)));
        merged
    }

    /// `None` for a run of the host's own, and for one that only the host has a record of.
    pub fn guest_run(&self, run: &Run) -> Option<GuestRun> {
        let find = || self.places.lock().by_id.get(&run.id).cloned();
        run.is_nested().then(find)?
    }

    /// The events of any of the host's rows. `own` opens those of a run of the host's own.
    pub fn events<'a>(
        &'a self,
        run: &Run,
        own: impl FnOnce() -> Result<Option<Events<'a>>>,
    ) -> Result<Option<Events<'a>>> {
        if let Some(guest) = self.guest_run(run) {
            guest.store.events(&guest.run)
        } else if run.is_nested() {
            Ok(None)
        } else if self.places.lock().parents.contains(&run.session) {
            Ok(own()?.map(own_cost::without_reported_cost))
        } else {
            own()
        }
    }

    pub fn folders_to_watch(&self) -> Vec<PathBuf> {
        let state = self.state.lock();
        state
            .guests
            .values()
            .flat_map(|guest| guest.folders_to_watch())
            .collect()
    }
}

impl NestedState {
    fn is_search_due(&self, host: &Arc<Snapshot>) -> bool {
        self.searched.as_ref().is_none_or(|(known, next_at)| {
            (self.is_unsettled || !Arc::ptr_eq(known, host)) && Instant::now() >= *next_at
        })
    }

    fn search(
        &mut self,
        host: &Arc<Snapshot>,
        search: impl FnOnce(&Snapshot) -> Result<OwnerRecords>,
        own_home: &Home,
    ) {
        let began = Instant::now();
        let records = search(host).unwrap_or_else(|error| OwnerRecords {
            warning: Some(format!("nested runs may be missing: {error:#}")),
            ..self.records.clone()
        });
        self.is_unsettled = host.runs.iter().any(|run| run.is_live())
            || records
                .runs
                .iter()
                .any(|run| run.is_live() || run.owes_result());
        if records != self.records {
            for home in &records.homes {
                let guest = self.guests.entry(home.clone());
                guest.or_insert_with(|| Box::leak(super::open_guest(home, own_home)));
            }
            self.records = records;
            if let Some((parts, _)) = &mut self.merged {
                parts.clear();
            }
        }
        let pause = SEARCH_INTERVAL.max(began.elapsed() * SEARCH_INTERVAL_IN_SEARCHES);
        self.searched = Some((Arc::clone(host), Instant::now() + pause));
    }
}

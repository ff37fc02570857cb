//! Keeps the activity of a store's live runs up to date.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use foldhash::HashMap;
use rayon::prelude::*;

use super::freshness::{Freshness, MISSING};
use super::store::Store;
use crate::model::activity::{Activity, ActivityTable, Cause};
use crate::model::{Id, Liveness, Run};
use crate::support::platform::inspect;
use crate::transcript::activity::{ActivityReader, LifeSigns};
use crate::transcript::prices::Prices;

/// For fewer runs, starting the threads takes longer than it saves.
const MANY_RUNS: usize = 8;

#[derive(Default)]
pub struct LiveRuns {
    runs: HashMap<Id, FollowedActivity>,
    table: Arc<ActivityTable>,
    is_table_outdated: bool,
    has_read: bool,
    /// Context windows come from the price list, so they are looked up only once prices are wanted.
    prices: Option<Arc<Prices>>,
}

struct FollowedActivity {
    run: Arc<Run>,
    freshness: Freshness,
    signs: LifeSigns,
    is_suspended: bool,
    reader: Result<ActivityReader, Cause>,
}

impl LiveRuns {
    /// Chooses the runs to follow. Those that were followed before keep their place.
    pub fn follow(&mut self, runs: &[Arc<Run>]) {
        let mut earlier = std::mem::take(&mut self.runs);
        let mut live: Vec<&Arc<Run>> = runs.iter().filter(|run| run.is_live()).collect();
        // Of two generations that both say running, the newer one comes last, and so it counts.
        live.sort_by_key(|run| run.recency());
        for run in live {
            let followed = match earlier.remove(&run.id) {
                Some(known) if Arc::ptr_eq(&known.run, run) => known,
                known => FollowedActivity {
                    run: Arc::clone(run),
                    freshness: Freshness::default(),
                    signs: LifeSigns::default(),
                    is_suspended: false,
                    reader: known.map_or(Ok(ActivityReader::default()), |known| known.reader),
                },
            };
            self.runs.insert(run.id.clone(), followed);
        }
        self.is_table_outdated = true;
    }

    pub fn add_context_windows(&mut self, prices: &Arc<Prices>) {
        self.prices = Some(Arc::clone(prices));
        self.is_table_outdated = true;
    }

    /// The folders of the transcript files.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.runs.values().flat_map(|live| live.freshness.folders())
    }

    /// Returns the same `Arc` while nothing has changed.
    pub fn read(&mut self, store: &dyn Store) -> Arc<ActivityTable> {
        let mut outdated = Vec::new();
        for live in self.runs.values_mut() {
            self.is_table_outdated |= live.refresh_signs(store);
            if !live.freshness.is_current(store, &live.run) {
                outdated.push(live);
            }
        }
        self.is_table_outdated |= !outdated.is_empty();
        let read = |live: &mut &mut FollowedActivity| live.read_transcript(store);
        // Later reads are short, and must not wait for a pool that is busy with sums.
        if !std::mem::replace(&mut self.has_read, true) && outdated.len() >= MANY_RUNS {
            store.read_in_burst(&mut || outdated.par_iter_mut().for_each(read));
        } else if !outdated.is_empty() {
            store.read_in_burst(&mut || outdated.iter_mut().for_each(read));
        }
        if std::mem::take(&mut self.is_table_outdated) {
            let mut table: ActivityTable = self
                .runs
                .iter()
                .map(|(id, live)| (id.clone(), live.activity()))
                .collect();
            table
                .values_mut()
                .flatten()
                .for_each(|activity| self.add_context_window(activity));
            if table != *self.table {
                self.table = Arc::new(table);
            }
        }
        Arc::clone(&self.table)
    }

    fn add_context_window(&self, activity: &mut Activity) {
        if let (Some(prices), Some(model)) = (&self.prices, &activity.model)
            && activity.context_window.is_none()
        {
            let window = prices.list.context_window(model);
            // A model can be run with a larger window than its usual one.
            activity.context_window = window.filter(|_| window >= activity.context_tokens);
        }
    }
}

impl FollowedActivity {
    /// Returns whether they have changed.
    fn refresh_signs(&mut self, store: &dyn Store) -> bool {
        let signs = store.life_signs(&self.run);
        let is_suspended = self.run.is_running()
            && matches!(self.run.process, Liveness::Alive { pid: Some(pid) } if inspect::is_suspended(pid));
        let has_new_signs = signs != self.signs || is_suspended != self.is_suspended;
        self.signs = signs;
        self.is_suspended = is_suspended;
        has_new_signs
    }

    fn read_transcript(&mut self, store: &dyn Store) {
        let earlier = std::mem::replace(&mut self.reader, Ok(ActivityReader::default()));
        let mut reader = earlier.unwrap_or_default();
        let read = self.freshness.read(store, &self.run, |events| {
            reader.update(events.context(MISSING)?)
        });
        self.reader = match read {
            Ok(()) => Ok(reader),
            Err(error) => Err(format!("{error:#}").into()),
        };
    }

    fn activity(&self) -> Result<Activity, Cause> {
        let reader = self.reader.as_ref().map_err(Cause::clone)?;
        let mut activity = reader
            .activity(self.run.started_at(), &self.signs)
            .map_err(|fault| fault.to_string())?;
        activity.is_suspended = self.is_suspended;
        if self.run.is_idle() {
            activity.doing = None;
            activity.since = None;
            activity.repetition = None;
        }
        Ok(activity)
    }
}

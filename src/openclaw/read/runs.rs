//! Turns stored rows into runs, decoding only those that have changed.

use std::hash::BuildHasher;
use std::sync::Arc;

use anyhow::{Result, ensure};
use foldhash::HashMap;
use foldhash::quality::RandomState;

use super::contents::{MAX_ROWS, StoreContents};
use super::decoder::RowDecoder;
use super::ledger::TaskLedger;
use super::record::RunRow;
use crate::model::{Context, Run};

/// The runs of the last read, by a hash of the rows that they came from.
#[derive(Default)]
pub struct RunCache {
    runs: HashMap<u64, Arc<Run>>,
    hasher: RandomState,
}

impl RunCache {
    pub fn len(&self) -> usize {
        self.runs.len()
    }
}

/// One pass over a store's rows.
pub struct ReadPass<'a> {
    cache: &'a mut RunCache,
    has_known_load_check: bool,
    decoder: RowDecoder,
    hashes: Vec<u64>,
    /// A run is `None` until it has been decoded.
    runs: Vec<Option<Arc<Run>>>,
}

impl<'a> ReadPass<'a> {
    pub fn new(cache: &'a mut RunCache, has_known_load_check: bool) -> Self {
        Self {
            cache,
            has_known_load_check,
            decoder: RowDecoder::new(has_known_load_check),
            hashes: Vec::new(),
            runs: Vec::new(),
        }
    }

    pub fn add(&mut self, stored: &RunRow) -> Result<()> {
        ensure!(
            self.runs.len() < MAX_ROWS,
            "it has more than the limit of {MAX_ROWS} runs"
        );
        let hash = self
            .cache
            .hasher
            .hash_one((stored, self.has_known_load_check));
        let run = self.cache.runs.get(&hash).cloned();
        if run.is_none() {
            self.decoder.add(self.runs.len(), stored);
        }
        self.hashes.push(hash);
        self.runs.push(run);
        Ok(())
    }

    pub fn finish(self, tasks: TaskLedger, mut context: Context) -> Result<StoreContents> {
        let Self {
            cache,
            hashes,
            decoder,
            mut runs,
            ..
        } = self;
        for (position, run) in decoder.finish()? {
            runs[position] = Some(run);
        }
        let mut runs: Vec<Arc<Run>> = runs.into_iter().flatten().collect();
        for run in &mut runs {
            let own_tasks = tasks.of(run);
            if run.tasks != own_tasks {
                Arc::make_mut(run).tasks = own_tasks.to_vec();
            }
        }
        context.ledger = tasks.ledger(&runs);
        context.warnings.extend(tasks.warning.clone());
        let unclaimed = tasks.unclaimed(&runs, context.ledger);
        drop(tasks);
        cache.runs.clear();
        cache
            .runs
            .extend(hashes.into_iter().zip(runs.iter().cloned()));
        runs.extend(unclaimed);
        Ok(StoreContents { runs, context })
    }
}

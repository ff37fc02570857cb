//! Turns stored rows into runs, decoding only those that have changed.

use std::hash::BuildHasher;
use std::sync::Arc;

use anyhow::{Result, ensure};
use foldhash::HashMap;
use foldhash::quality::RandomState;

use super::ledger::Tasks;
use super::record::{self, Stored};
use super::{Contents, MAX_ROWS};
use crate::swarm::{Context, Run};

/// The runs of the last read, by a hash of the rows that they came from.
#[derive(Default)]
pub struct Cache {
    runs: HashMap<u64, Arc<Run>>,
    hasher: RandomState,
}

/// One pass over a store's rows.
pub struct Pass<'a> {
    cache: &'a mut Cache,
    tasks: Tasks,
    /// Whether OpenClaw's load check is one that we know.
    checked: bool,
    hashes: Vec<u64>,
    runs: Vec<Arc<Run>>,
}

impl<'a> Pass<'a> {
    pub fn new(cache: &'a mut Cache, tasks: Tasks, checked: bool) -> Self {
        Self {
            cache,
            tasks,
            checked,
            hashes: Vec::new(),
            runs: Vec::new(),
        }
    }

    pub fn add(&mut self, stored: &Stored) -> Result<()> {
        ensure!(
            self.runs.len() < MAX_ROWS,
            "it has more than the limit of {MAX_ROWS} runs"
        );
        let hash = self.cache.hasher.hash_one((stored, self.checked));
        let mut run = match self.cache.runs.get(&hash) {
            Some(known) => Arc::clone(known),
            None => Arc::new(record::decode(stored, self.checked)),
        };
        let tasks = self.tasks.of(&run);
        if run.tasks != tasks {
            Arc::make_mut(&mut run).tasks = tasks.to_vec();
        }
        self.hashes.push(hash);
        self.runs.push(run);
        Ok(())
    }

    pub fn finish(self, mut context: Context) -> Contents {
        let Self {
            cache,
            tasks,
            hashes,
            mut runs,
            ..
        } = self;
        context.ledger = tasks.ledger(&runs);
        context.warnings.extend(tasks.warning.clone());
        let unclaimed = tasks.unclaimed(&runs, context.ledger);
        drop(tasks);
        cache.runs.clear();
        cache
            .runs
            .extend(hashes.into_iter().zip(runs.iter().cloned()));
        runs.extend(unclaimed);
        Contents { runs, context }
    }
}

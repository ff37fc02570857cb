//! Turns stored rows into runs, decoding only those that have changed.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::quality::RandomState;

use super::contents::StoreContents;
use super::ledger::TaskTable;
use super::record::{self, RunRow};
use crate::model::{Context, Run};
use crate::runtimes::openclaw::run_fields::RunFields;

/// The runs of the last read, by a hash of the rows that they came from.
#[derive(Default)]
pub struct RunCache {
    runs: HashMap<u64, Arc<Run>>,
    hasher: RandomState,
}

/// A run, and the hash of its row. Its tasks may be missing or out of date.
pub struct HashedRun(u64, Arc<Run>);

impl RunCache {
    pub fn len(&self) -> usize {
        self.runs.len()
    }

    pub fn run_of(&self, stored: &RunRow, can_predict_skipped_rows: bool) -> HashedRun {
        let hash = self.hasher.hash_one((stored, can_predict_skipped_rows));
        let decode = || Arc::new(record::decode(stored, can_predict_skipped_rows));
        HashedRun(hash, self.runs.get(&hash).cloned().unwrap_or_else(decode))
    }

    /// Joins all the runs of one read with their tasks, and keeps them for the next read.
    pub fn finish_read(
        &mut self,
        read: Vec<HashedRun>,
        tasks: TaskTable,
        mut context: Context,
    ) -> StoreContents {
        self.runs.clear();
        self.runs.reserve(read.len());
        let mut runs = Vec::with_capacity(read.len());
        for HashedRun(hash, mut run) in read {
            let own_tasks = tasks.tasks_of(&run);
            if run.openclaw().tasks != own_tasks {
                Arc::make_mut(&mut run).native.openclaw.tasks = own_tasks;
            }
            self.runs.insert(hash, Arc::clone(&run));
            runs.push(run);
        }
        context.native.openclaw.ledger = tasks.status(&runs);
        context.warnings.extend(tasks.warning.clone());
        runs.extend(tasks.orphan_runs(&runs, context.native.openclaw.ledger));
        StoreContents { runs, context }
    }
}

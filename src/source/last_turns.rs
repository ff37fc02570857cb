//! Reads the last turn of the runs and sessions that stopped recently. Older ones are settled
//! history, and cost nothing.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;

use super::freshness::Freshness;
use super::store::Store;
use crate::model::activity::LastTurn;
use crate::model::outcome_rules::RECENT;
use crate::model::{Execution, Id, Outcome, Role, Run};
use crate::transcript::last_turn;

/// At most this many runs, and as many sessions, are looked at: the newest.
const MOST_READ: usize = 64;
/// A run's answer is in its last few records. A session's spawns lie further back.
const RECORDS_OF_RUN: usize = 24;
const RECORDS_OF_SESSION: usize = 48;

#[derive(Default)]
pub struct LastTurns {
    runs: HashMap<Id, StoppedRun>,
    /// Only the turns that went wrong.
    table: Arc<HashMap<Id, LastTurn>>,
}

struct StoppedRun {
    run: Arc<Run>,
    freshness: Freshness,
    turn: LastTurn,
}

impl LastTurns {
    pub fn follow(&mut self, store: &dyn Store, runs: &[Arc<Run>]) {
        let newest = runs.iter().map(|run| run.last_moment()).max().unwrap_or(0);
        let recent = runs
            .iter()
            .filter(|run| run.last_moment() >= newest - RECENT);
        let (sessions, runs): (Vec<_>, Vec<_>) = recent
            .filter(|run| is_worth_reading(run))
            .partition(|run| run.is_session());
        let mut earlier = std::mem::take(&mut self.runs);
        for run in newest_of(sessions).into_iter().chain(newest_of(runs)) {
            let known = earlier.remove(&run.id).filter(|known| known.run == *run);
            // A transcript can get its last lines a moment after the run's record says that it ended.
            let stopped = known
                .filter(|known| {
                    known.turn == LastTurn::default() || known.freshness.is_current(store, run)
                })
                .unwrap_or_else(|| StoppedRun::read(store, run));
            self.runs.insert(run.id.clone(), stopped);
        }
        let table: HashMap<Id, LastTurn> = self
            .runs
            .iter()
            .filter(|(_, stopped)| stopped.turn != LastTurn::default())
            .map(|(id, stopped)| (id.clone(), stopped.turn.clone()))
            .collect();
        self.table = Arc::new(table);
    }

    pub fn table(&self) -> Arc<HashMap<Id, LastTurn>> {
        Arc::clone(&self.table)
    }
}

fn is_worth_reading(run: &Run) -> bool {
    match &run.execution {
        Execution::Idle { .. } => true,
        Execution::Ended(ending) => ending.outcome == Outcome::Ok && run.role != Role::Quiet,
        _ => false,
    }
}

fn newest_of(mut runs: Vec<&Arc<Run>>) -> Vec<&Arc<Run>> {
    if runs.len() > MOST_READ {
        runs.select_nth_unstable_by_key(MOST_READ, |run| Reverse(run.last_moment()));
        runs.truncate(MOST_READ);
    }
    runs
}

impl StoppedRun {
    fn read(store: &dyn Store, run: &Arc<Run>) -> Self {
        let records = if run.is_session() {
            RECORDS_OF_SESSION
        } else {
            RECORDS_OF_RUN
        };
        let mut freshness = Freshness::default();
        let turn = freshness.read(store, run, |events| match events {
            Some(events) => last_turn::read(events, records, run.completion.result_bytes as usize),
            None => Ok(LastTurn::default()),
        });
        let mut turn = turn.unwrap_or_default();
        // Nobody asks a session for an answer.
        turn.incomplete.take_if(|_| run.is_session());
        Self {
            run: Arc::clone(run),
            freshness,
            turn,
        }
    }
}

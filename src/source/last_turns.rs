//! Reads the last turn of the runs and sessions that stopped recently. Older ones are settled
//! history, and cost nothing.

use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;

use super::freshness::Freshness;
use super::repeated_work;
use super::store::Store;
use crate::model::activity::{AnswerDigest, LastTurn};
use crate::model::outcome_rules::RECENT;
use crate::model::{Id, Run};
use crate::support::clock::{self, Millis};
use crate::transcript::last_turn;

#[derive(Default)]
pub struct LastTurns {
    /// A command that is about these runs needs no verdict of the others.
    pub only: Option<Vec<Id>>,
    runs: HashMap<Id, StoppedRun>,
    /// Only the turns that went wrong.
    table: Arc<HashMap<Id, LastTurn>>,
}

struct StoppedRun {
    run: Arc<Run>,
    freshness: Freshness,
    turn: LastTurn,
    answer: Option<AnswerDigest>,
}

/// What stopped before this time is settled history. It follows the store's own last moment, so
/// that a copy of a store can be judged as of that moment.
pub fn recent_since<'a>(runs: impl Iterator<Item = &'a Arc<Run>>) -> Millis {
    let newest = runs.map(|run| run.last_moment()).max().unwrap_or(0);
    newest.min(clock::now()) - RECENT
}

impl LastTurns {
    pub fn follow(&mut self, store: &dyn Store, runs: &[Arc<Run>]) {
        let since = recent_since(runs.iter());
        let is_wanted = |run: &&Arc<Run>| {
            let is_stopped_session = run.is_session() && (run.is_idle() || run.is_over());
            run.last_moment() >= since
                && (is_stopped_session || run.should_have_answer() || is_cut_off(run))
                && self.only.as_ref().is_none_or(|ids| ids.contains(&run.id))
        };
        let mut earlier = std::mem::take(&mut self.runs);
        let mut unread = Vec::new();
        for run in runs.iter().filter(is_wanted) {
            match earlier.remove(&run.id) {
                Some(known) if known.is_current(store, run) => {
                    self.runs.insert(run.id.clone(), known);
                }
                _ => unread.push(run),
            }
        }
        let read = |run: &Arc<Run>| (run.id.clone(), StoppedRun::read(store, run));
        self.runs.par_extend(unread.into_par_iter().map(read));
        let mut table: HashMap<Id, LastTurn> = self
            .runs
            .iter()
            .filter(|(_, stopped)| stopped.turn != LastTurn::default())
            .map(|(id, stopped)| (id.clone(), stopped.turn.clone()))
            .collect();
        let answered = self
            .runs
            .values()
            .filter_map(|it| Some((&*it.run, it.answer?)));
        for (last, repeats) in repeated_work::find(answered) {
            table.entry(last.id.clone()).or_default().repeats = Some(repeats);
        }
        self.table = Arc::new(table);
    }

    pub fn table(&self) -> Arc<HashMap<Id, LastTurn>> {
        Arc::clone(&self.table)
    }
}

fn is_cut_off(run: &Run) -> bool {
    run.interrupted_at.is_some() && !run.is_session()
}

impl StoppedRun {
    fn read(store: &dyn Store, run: &Arc<Run>) -> Self {
        let mut freshness = Freshness::default();
        let turn = freshness.read(store, run, |events| match events {
            Some(events) if run.is_session() => last_turn::of_session(events),
            Some(events) if is_cut_off(run) => last_turn::of_cut_off_run(events),
            Some(events) => last_turn::of_run(events, run.completion.result_bytes as usize),
            None => Ok(LastTurn::default()),
        });
        let mut turn = turn.unwrap_or_default();
        Self {
            run: Arc::clone(run),
            freshness,
            answer: turn.answer.take(),
            turn,
        }
    }

    /// A transcript can get its last lines a moment after the run's record says that it ended.
    fn is_current(&self, store: &dyn Store, run: &Arc<Run>) -> bool {
        (Arc::ptr_eq(&self.run, run) || self.run == *run)
            && (self.turn == LastTurn::default() || self.freshness.is_current(store, run))
    }
}

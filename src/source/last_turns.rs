//! Reads the last turn of the runs and sessions that stopped recently, and of the runs that wait for
//! children. Older ones are settled history, and cost nothing.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::freshness::Freshness;
use super::repeated_work;
use super::store::Store;
use crate::model::activity::{AnswerDigest, LastTurn};
use crate::model::outcome_rules::RECENT;
use crate::model::{Id, Run};
use crate::support::clock::{self, Millis};
use crate::transcript::{EventStream, last_turn};

#[derive(Default)]
pub struct LastTurns {
    /// A command that is about these runs needs no verdict of the others.
    pub only: Option<HashSet<Id>>,
    runs: HashMap<Id, JudgedRun>,
    /// Only the turns that went wrong.
    table: Arc<HashMap<Id, LastTurn>>,
}

struct JudgedRun {
    run: Arc<Run>,
    freshness: Freshness,
    was_read: bool,
    /// `None` if nothing went wrong.
    turn: Option<Box<LastTurn>>,
    answer: Option<AnswerDigest>,
    last_call_error: Option<Box<str>>,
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
        let recent = runs
            .iter()
            .filter(|run| run.last_moment() >= since || run.is_yielded());
        let parents: HashSet<&Id> = recent.clone().map(|run| &run.requester).collect();
        let is_wanted = |run: &&Arc<Run>| {
            let is_session = run.is_session() && (run.is_live() || run.is_idle() || run.is_over());
            let is_lead = run.is_yielded() || (is_at_work(run) && parents.contains(&run.session));
            (is_session || is_lead || run.should_have_answer() || is_cut_off(run))
                && self.only.as_ref().is_none_or(|ids| ids.contains(&run.id))
        };
        let mut earlier = std::mem::take(&mut self.runs);
        let mut unread = Vec::new();
        for run in recent.filter(is_wanted) {
            match earlier.remove(&run.id) {
                Some(known) if known.is_current(store, run) => {
                    self.runs.insert(run.id.clone(), known);
                }
                _ => unread.push(run),
            }
        }
        let read = |run: &Arc<Run>| (run.id.clone(), JudgedRun::read(store, run));
        // Transcripts in a database share one connection, and threads would only queue for that.
        if unread
            .first()
            .is_none_or(|run| store.events_version(run).is_some())
        {
            store.read_in_burst(&mut || self.runs.extend(unread.drain(..).map(read)));
        } else {
            self.runs.par_extend(unread.into_par_iter().map(read));
        }
        let mut table: HashMap<Id, LastTurn> = self
            .runs
            .iter()
            .filter_map(|(id, judged)| Some((id.clone(), *judged.turn.clone()?)))
            .collect();
        let answered = self
            .runs
            .values()
            .filter_map(|judged| Some((&*judged.run, judged.answer?)));
        for (last, repeats) in repeated_work::find(answered) {
            table.entry(last.id.clone()).or_default().repeats = Some(repeats);
        }
        let failed = self
            .runs
            .values()
            .filter_map(|judged| Some((&*judged.run, judged.last_call_error.as_deref()?)));
        for (first, line) in repeated_work::find_handed_down(failed) {
            table.entry(first.id.clone()).or_default().handed_down = Some(line);
        }
        self.table = Arc::new(table);
    }

    pub fn table(&self) -> Arc<HashMap<Id, LastTurn>> {
        Arc::clone(&self.table)
    }
}

fn is_at_work(run: &Run) -> bool {
    (run.is_live() || run.is_yielded()) && !run.is_session()
}

fn is_cut_off(run: &Run) -> bool {
    run.interrupted_at.is_some() && !run.is_session()
}

impl JudgedRun {
    fn read(store: &dyn Store, run: &Arc<Run>) -> Self {
        let mut freshness = Freshness::default();
        let read = |events: Option<&dyn EventStream>| match events {
            Some(events) if run.is_session() => last_turn::of_session(events),
            Some(events) if is_cut_off(run) => last_turn::of_cut_off_run(events),
            Some(events) if is_at_work(run) => last_turn::of_lead(events, run.is_yielded()),
            Some(events) => last_turn::of_run(events, run.completion.result_bytes as usize),
            None => Ok(LastTurn::default()),
        };
        let turn = if run.should_have_answer() && store.is_command(run) {
            Ok(LastTurn::default())
        } else {
            freshness.read(store, run, read)
        };
        let was_read = turn.is_ok();
        let mut turn = turn.unwrap_or_default();
        Self {
            run: Arc::clone(run),
            freshness,
            was_read,
            answer: turn.answer.take(),
            last_call_error: turn.last_call_error.take(),
            turn: (turn != LastTurn::default()).then(|| turn.into()),
        }
    }

    /// A transcript can get its last lines a moment after the run's record says that it ended.
    fn is_current(&self, store: &dyn Store, run: &Arc<Run>) -> bool {
        let is_final = self.was_read && self.turn.is_none() && !is_at_work(run) && !run.is_live();
        (Arc::ptr_eq(&self.run, run) || self.run == *run)
            && (is_final || self.freshness.is_current(store, run))
    }
}

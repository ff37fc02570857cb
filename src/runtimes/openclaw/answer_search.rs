//! Learns which stuck runs have an answer in their transcripts, so that a finding can advise
//! `admit` or `kill`.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::model::{Id, Run};
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::support::clock::{self, Millis, SECOND};

/// The transcripts of at most this many runs are searched, the newest first. One remedy can
/// change as many runs.
const MAX_SEARCHES: usize = 2000;
/// A transcript can lag behind its run's row, so a search that finds nothing is repeated this long.
const TRANSCRIPT_LAG: Millis = 10 * SECOND;
/// A transcript that could not be read is tried again after this long.
const RETRY: Millis = 10 * SECOND;

#[derive(Default)]
pub struct AnswerSearches {
    searches: Vec<AnswerSearch>,
    /// If it is set, only the runs with these ids are searched.
    pub only: Option<HashSet<Id>>,
}

struct AnswerSearch {
    /// The run's position in the store's list.
    index: usize,
    run: Arc<Run>,
    has_answer: Option<bool>,
    /// When to search again, if at all.
    due: Option<Millis>,
}

impl AnswerSearches {
    /// Chooses the runs that could need an answer admitted. Unchanged runs keep their outcome.
    pub fn follow(&mut self, runs: &[Arc<Run>]) {
        let unsettled = runs.iter().filter(|run| {
            !run.is_finished() || run.has_undelivered_result() || run.openclaw().wake.is_some()
        });
        let waiting: HashSet<&Id> = unsettled.map(|run| &run.requester).collect();
        let needs_answer = |run: &Run| match &run.completion.record {
            Some(record) => record.schema_error.is_some(),
            None => run.lacks_record() || (run.is_yielded() && !waiting.contains(&run.session)),
        };
        let mut chosen: Vec<usize> = (0..runs.len())
            .filter(|&index| needs_answer(&runs[index]))
            .filter(|&index| {
                self.only
                    .as_ref()
                    .is_none_or(|ids| ids.contains(&runs[index].id))
            })
            .collect();
        chosen.sort_by_key(|&index| Reverse(runs[index].last_moment()));
        let earlier_searches: HashMap<*const Run, &AnswerSearch> = self
            .searches
            .iter()
            .map(|search| (Arc::as_ptr(&search.run), search))
            .collect();
        let search = |index: usize| {
            let earlier = earlier_searches.get(&Arc::as_ptr(&runs[index]));
            AnswerSearch {
                index,
                run: Arc::clone(&runs[index]),
                has_answer: earlier.and_then(|search| search.has_answer),
                due: earlier.map_or(Some(0), |search| search.due),
            }
        };
        self.searches = chosen.into_iter().take(MAX_SEARCHES).map(search).collect();
    }

    /// Makes the searches that are due. Returns whether any outcome has changed.
    pub fn search(&mut self, mut has_answer: impl FnMut(&Run) -> Option<bool>) -> bool {
        let now = clock::now();
        let mut has_changed = false;
        for search in &mut self.searches {
            if search.due.is_none_or(|due| now < due) {
                continue;
            }
            let outcome = has_answer(&search.run);
            let may_lag = (0..TRANSCRIPT_LAG).contains(&(now - search.run.last_moment()));
            search.due = match outcome {
                None => Some(now + RETRY),
                Some(false) if may_lag => Some(now),
                Some(_) => None,
            };
            has_changed |= search.has_answer != outcome;
            search.has_answer = outcome;
        }
        has_changed
    }

    /// Writes the outcomes into the runs that were passed to [`Self::follow`].
    pub fn apply(&self, runs: &mut [Arc<Run>]) {
        for search in &self.searches {
            let run = Arc::make_mut(&mut runs[search.index]);
            run.completion.recoverable = search.has_answer;
        }
    }
}

//! Joins what the store, the agents' sessions and the gateway's locks say into one snapshot.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use foldhash::HashSet;

use super::gateway::{GatewayWatcher, Link};
use super::read::{RunReader, Sessions, StoreContents};
use super::{relayed, sqlite};
use crate::model::detail::Detail;
use crate::model::{Context, Id, Run, Snapshot, plan};
use crate::support::clock::{self, Millis, SECOND};

/// Transcripts are searched for an answer for at most this many runs, the newest first.
const MAX_SEARCHES: usize = 200;
/// A transcript can lag its run's row, so a fruitless search is repeated for this long.
const TRANSCRIPT_LAG: Millis = 10 * SECOND;
/// How soon a transcript that could not be read is tried again.
const RETRY: Millis = 10 * SECOND;
/// A WAL grows with most commits, which alone is no reason to judge every run again.
const WAL_STEP: u64 = 256 << 10;

pub struct Observer {
    state_dir: PathBuf,
    own_dir: PathBuf,
    reader: RunReader,
    contents: StoreContents,
    sessions: Sessions,
    /// The runs that could need an answer admitted.
    searches: Vec<Search>,
    gateway: GatewayWatcher,
    last: Option<Arc<Snapshot>>,
}

struct Search {
    index: usize,
    run: Arc<Run>,
    recoverable: Option<bool>,
    /// When to search again, if at all.
    due: Option<Millis>,
}

impl Observer {
    pub fn new(state_dir: &Path, own_dir: &Path) -> Self {
        Self {
            state_dir: state_dir.to_owned(),
            own_dir: own_dir.to_owned(),
            reader: RunReader::new(state_dir),
            contents: StoreContents::default(),
            sessions: Sessions::default(),
            searches: Vec::new(),
            gateway: GatewayWatcher::default(),
            last: None,
        }
    }

    pub fn observe(
        &mut self,
        link: &Link,
        detail: &dyn Fn(&Run) -> Result<Detail>,
    ) -> Result<Arc<Snapshot>> {
        if let Some(contents) = self
            .reader
            .read()?
            .filter(|read| !is_same(read, &self.contents))
        {
            self.sessions.want(&self.state_dir, &contents.runs);
            self.searches = plan_searches(&contents.runs, std::mem::take(&mut self.searches));
            (self.contents, self.last) = (contents, None);
        }
        if self.search(detail) {
            self.last = None;
        }
        let context = self.context(link);
        if let Some(last) = self.last.as_ref().filter(|last| last.context == context) {
            return Ok(Arc::clone(last));
        }
        let mut runs = self.contents.runs.clone();
        for search in &self.searches {
            Arc::make_mut(&mut runs[search.index])
                .completion
                .recoverable = search.recoverable;
        }
        Ok(Arc::clone(
            self.last.insert(Arc::new(Snapshot { runs, context })),
        ))
    }

    fn context(&mut self, link: &Link) -> Context {
        let mut context = self.contents.context.clone();
        self.gateway.fill(link, &mut context);
        self.sessions.fill(&self.state_dir, &mut context);
        match relayed::read(&self.own_dir) {
            Ok(marks) => (context.relayed, context.killed) = (marks.relayed, marks.killed),
            Err(error) => context.warnings.push(format!("{error:#}")),
        }
        let wal = sqlite::sidecar(&sqlite::state_db(&self.state_dir), "-wal")
            .metadata()
            .map_or(0, |wal| wal.len());
        let known = self.last.as_ref().map(|last| last.context.wal_bytes);
        context.wal_bytes = known
            .filter(|known| known.abs_diff(wal) < WAL_STEP)
            .unwrap_or(wal);
        context
    }

    /// Whether any search came out differently.
    fn search(&mut self, detail: &dyn Fn(&Run) -> Result<Detail>) -> bool {
        let (mut changed, now) = (false, clock::now());
        for Search {
            run,
            recoverable,
            due,
            ..
        } in &mut self.searches
        {
            if due.is_none_or(|due| now < due) {
                continue;
            }
            let found = detail(run).ok().and_then(|detail| {
                let found = plan::is_recoverable(run, &detail);
                (found || !detail.unread).then_some(found)
            });
            let lagging = (0..TRANSCRIPT_LAG).contains(&(now - run.last_moment()));
            *due = match found {
                None => Some(now + RETRY),
                Some(found) => (!found && lagging).then_some(now),
            };
            changed |= std::mem::replace(recoverable, found) != found;
        }
        changed
    }
}

/// The gateway commits to other tables all the time.
fn is_same(one: &StoreContents, other: &StoreContents) -> bool {
    let same_run = |(one, other): (&Arc<Run>, &Arc<Run>)| Arc::ptr_eq(one, other) || one == other;
    one.context == other.context
        && one.runs.len() == other.runs.len()
        && one.runs.iter().zip(&other.runs).all(same_run)
}

/// Keeps the outcomes of `earlier` searches of runs that have not changed.
fn plan_searches(runs: &[Arc<Run>], earlier: Vec<Search>) -> Vec<Search> {
    let open = runs
        .iter()
        .filter(|run| !run.is_finished() || run.owes_result() || run.wake.is_some());
    let waiting: HashSet<&Id> = open.map(|run| &run.requester).collect();
    let needs_answer = |run: &Run| match &run.completion.record {
        Some(record) => record.schema_error.is_some(),
        None => run.lacks_record() || (run.is_yielded() && !waiting.contains(&run.session)),
    };
    let mut chosen: Vec<usize> = (0..runs.len())
        .filter(|&index| needs_answer(&runs[index]))
        .collect();
    chosen.sort_by_key(|&index| std::cmp::Reverse(runs[index].last_moment()));
    let search = |index: usize| {
        let known = earlier
            .iter()
            .find(|search| Arc::ptr_eq(&search.run, &runs[index]));
        Search {
            index,
            run: Arc::clone(&runs[index]),
            recoverable: known.and_then(|search| search.recoverable),
            due: known.map_or(Some(0), |search| search.due),
        }
    };
    chosen.into_iter().take(MAX_SEARCHES).map(search).collect()
}

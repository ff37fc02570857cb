//! A snapshot, judged at one moment.

use std::sync::Arc;

use foldhash::HashMap;

use super::diagnosis::{self, Code, Finding, Verdict};
use super::tree::Tree;
use super::{Context, Execution, Id, Run, Runtime, Snapshot, Surfaces};
use crate::support::clock::Millis;

/// Rows are named by their index in `rows`, which holds only within one report.
#[derive(Debug)]
pub struct Report {
    pub snapshot: Arc<Snapshot>,
    pub runtime: &'static dyn Runtime,
    /// When it was judged, by the source's clock.
    pub at: Millis,
    /// The newest generation of every run, in the source's order.
    pub rows: Vec<Row>,
    /// One for each cause, the most harmful first.
    pub findings: Vec<Finding>,
    pub counts: Counts,
    /// When time alone could next change a verdict.
    pub recheck_at: Option<Millis>,
    /// Every row, each before its children.
    pub downward: Vec<usize>,
    requested: HashMap<Id, Vec<usize>>,
    by_id: HashMap<Id, usize>,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub run: Arc<Run>,
    /// None where the requester is a top-level session. Never forms a cycle.
    pub parent: Option<usize>,
    pub depth: u32,
    /// A newer run has taken over its session, so it is history.
    pub superseded: bool,
    /// It counts among its ancestors' pending descendants.
    pub pending: bool,
    pub pending_descendants: u32,
    pub verdict: Verdict,
    /// What is wrong with this run itself, such as `queue-starved` where it only waits on another.
    pub code: Option<Code>,
    /// Its own finding, or that of the run it waits on; an index into `findings`.
    pub finding: Option<usize>,
    /// It and everything under it is over and healthy.
    pub settled: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub runs: usize,
    pub running: usize,
    pub queued: usize,
    pub yielded: usize,
    /// Finished runs whose requester has not been told.
    pub owed: usize,
    pub suspect: usize,
    pub stranded: usize,
}

#[derive(Debug, PartialEq)]
pub enum Lookup {
    Missing,
    /// The better the match, the lower the rank: an id, a label, then a prefix.
    Found {
        rank: u8,
        rows: Vec<usize>,
    },
}

impl Row {
    pub(super) fn new(run: Arc<Run>) -> Self {
        Self {
            run,
            parent: None,
            depth: 0,
            superseded: false,
            pending: false,
            pending_descendants: 0,
            verdict: Verdict::Ok,
            code: None,
            finding: None,
            settled: true,
        }
    }
}

impl Report {
    pub fn judge(snapshot: Arc<Snapshot>, runtime: &'static dyn Runtime, at: Millis) -> Self {
        let Tree {
            rows,
            requested,
            by_id,
            downward,
        } = Tree::build(&snapshot, runtime, at);
        let (findings, counts) = (Vec::new(), Counts::default());
        let mut report = Self {
            snapshot,
            runtime,
            at,
            rows,
            findings,
            counts,
            recheck_at: None,
            downward,
            requested,
            by_id,
        };
        diagnosis::diagnose(&mut report);
        report.tally();
        report
    }

    fn tally(&mut self) {
        for &index in self.downward.iter().rev() {
            let Row {
                run,
                superseded,
                pending,
                verdict,
                parent,
                ..
            } = &self.rows[index];
            let current = !superseded;
            let counts = &mut self.counts;
            counts.runs += 1;
            counts.running +=
                usize::from(current && matches!(run.execution, Execution::Running { .. }));
            counts.queued += usize::from(current && run.execution == Execution::Queued);
            counts.yielded += usize::from(current && run.is_yielded());
            counts.suspect += usize::from(*verdict == Verdict::Suspect);
            counts.stranded += usize::from(*verdict == Verdict::Stranded);
            let open = *verdict != Verdict::Ok
                || *pending
                || (current && (!run.is_finished() || run.wake.is_some()));
            let (parent, owed) = (*parent, self.is_owed(index));
            self.counts.owed += usize::from(owed);
            self.rows[index].settled &= !open && !owed;
            if let Some(parent) = parent.filter(|_| !self.rows[index].settled) {
                self.rows[parent].settled = false;
            }
        }
    }

    pub fn context(&self) -> &Context {
        &self.snapshot.context
    }

    pub fn run(&self, index: usize) -> &Run {
        &self.rows[index].run
    }

    /// The run that spawned it, unless a top-level session did.
    pub fn parent_run(&self, index: usize) -> Option<&Run> {
        Some(self.run(self.rows[index].parent?))
    }

    pub fn surfaces(&self, index: usize) -> Surfaces {
        self.runtime.surfaces(self, index)
    }

    /// The row of a stable id.
    pub fn index_of(&self, id: &str) -> Option<usize> {
        self.by_id.get(id).copied()
    }

    pub fn find(&self, id: &str) -> Option<&Run> {
        self.index_of(id).map(|index| self.run(index))
    }

    pub fn finding_of(&self, index: usize) -> Option<&Finding> {
        self.findings.get(self.rows[index].finding?)
    }

    /// The row's own code, then that of the finding it points to.
    pub fn codes_of(&self, index: usize) -> impl Iterator<Item = Code> {
        let own = self.rows[index].code;
        let cause = self
            .finding_of(index)
            .map(|finding| finding.code)
            .filter(|&code| Some(code) != own);
        own.into_iter().chain(cause)
    }

    /// The rows that a session requested, oldest first.
    pub fn requested_by(&self, session: &str) -> &[usize] {
        self.requested.get(session).map_or(&[], Vec::as_slice)
    }

    pub fn children(&self, index: usize) -> impl DoubleEndedIterator<Item = usize> {
        let requested = self.requested_by(&self.run(index).session).iter().copied();
        requested.filter(move |&child| self.rows[child].parent == Some(index))
    }

    /// Nearest first.
    pub fn ancestors(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.rows[index].parent, |&above| self.rows[above].parent)
    }

    /// Depth first, lazily, entering only the rows that `enter` accepts.
    pub fn descendants(
        &self,
        index: usize,
        enter: impl Fn(&Row) -> bool,
    ) -> impl Iterator<Item = usize> {
        let mut stack: Vec<usize> = self.children(index).rev().collect();
        std::iter::from_fn(move || {
            let next = std::iter::from_fn(|| stack.pop()).find(|&row| enter(&self.rows[row]))?;
            stack.extend(self.children(next).rev());
            Some(next)
        })
    }

    /// The pending descendants, with the settled rows that lead to them, down to the leaves that block.
    pub fn pending_below(&self, index: usize) -> impl Iterator<Item = usize> {
        self.descendants(index, |row| row.pending || row.pending_descendants > 0)
    }

    /// Finds a run by its stable id, any run id it has had, its label, or a prefix of an id.
    pub fn lookup(&self, query: &str) -> Lookup {
        fn ids(run: &Run) -> impl Iterator<Item = &Id> {
            [&run.id, &run.run_id]
                .into_iter()
                .chain(run.collector().map(|collector| &collector.wait_id))
        }
        let tests: [&dyn Fn(&Run) -> bool; 3] = [
            &|run| ids(run).any(|id| **id == *query),
            &|run| run.label.as_deref() == Some(query),
            &|run| !query.is_empty() && ids(run).any(|id| id.starts_with(query)),
        ];
        for (rank, matches) in (0..).zip(tests) {
            let hits = self.snapshot.runs.iter().filter(|run| matches(run));
            let mut rows: Vec<usize> = hits.filter_map(|run| self.index_of(&run.id)).collect();
            rows.sort_unstable();
            rows.dedup();
            if !rows.is_empty() {
                return Lookup::Found { rank, rows };
            }
        }
        Lookup::Missing
    }
}

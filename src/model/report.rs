//! A snapshot, judged at one moment.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::activity::Usage;
use super::code::CodeSet;
use super::inbox_item::Item;
use super::{
    Code, Context, DeliveryStatus, Disposition, Finding, FindingState, GatewayLife, Id, Liveness,
    Run, Snapshot, Verdict, names,
};
use crate::support::clock::Millis;

/// A row is identified by its index in `rows`. An index is valid only within one report.
#[derive(Debug)]
pub struct Report {
    pub snapshot: Arc<Snapshot>,
    /// When the snapshot was judged, by the source's clock.
    pub at: Millis,
    /// The newest generation of every run, in the source's order, and then the top-level sessions.
    pub rows: Vec<Row>,
    /// How many of the rows are runs.
    pub(super) run_count: usize,
    /// There is one finding for each cause. The most harmful comes first.
    pub findings: Vec<Finding>,
    /// The findings of the rows that are `abandoned`. They are in no count, and raise no alert.
    pub abandoned_findings: Vec<Finding>,
    pub counts: Counts,
    pub gateway_life: GatewayLife,
    /// The gateway's last start, if it was recent and cut runs off.
    pub restart: Option<Restart>,
    /// When time alone could next change a verdict.
    pub recheck_at: Option<Millis>,
    /// The indexes of all runs, with each parent before its children.
    pub downward: Vec<usize>,
    /// Inputs can wait in the runtime's memory, where we cannot see them.
    pub has_memory_inbox: bool,
    /// Each list has the rows that one session spawned, oldest first.
    pub(super) siblings: Vec<Vec<usize>>,
    /// The position of each session's list in `siblings`.
    pub(super) spawned: HashMap<Id, u32>,
    pub(super) by_id: HashMap<Id, usize>,
    /// The usage of each row. It is looked up once, because an outline asks for it many times.
    pub(super) usage: OnceLock<Vec<Option<Arc<Usage>>>>,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub run: Arc<Run>,
    /// `None` if a top-level session spawned the run. Parents never form a cycle.
    pub parent: Option<usize>,
    /// The position of its children's list in the report's `siblings`.
    pub(super) children: Option<u32>,
    pub depth: u32,
    pub liveness: Liveness,
    /// A newer run has taken over this run's session.
    pub superseded: bool,
    /// The row of that newer run.
    pub successor: Option<usize>,
    /// The run's last sign of life, if its record says running but no process executes the run.
    pub cut_off_at: Option<Millis>,
    /// The run counts among its ancestors' pending descendants.
    pub pending: bool,
    pub pending_descendants: u32,
    /// The runtime is still to resume the parent for this run.
    pub wake: Option<Box<Item>>,
    /// The run has finished, and its parent still expects its result.
    pub owed: bool,
    /// When the runtime stops trying to deliver that result.
    pub delivery_deadline: Option<Millis>,
    pub verdict: Verdict,
    /// What is wrong with this run itself, such as `queue-starved` if it only waits on another run.
    pub code: Option<Code>,
    /// The run's own finding, or that of the run which it waits on. This is an index into `findings`
    /// followed by `abandoned_findings`.
    pub finding: Option<usize>,
    /// The faults that the run may have, but that cannot be judged now.
    pub(super) deferred: CodeSet,
    /// The run has a fault, in a session that has been dead and untouched for a day.
    pub abandoned: bool,
    /// The run and all of its descendants are over and healthy.
    pub settled: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub runs: usize,
    pub running: usize,
    /// How many of the running runs have no process.
    pub cut_off: usize,
    pub queued: usize,
    pub yielded: usize,
    /// The finished runs whose parents have not had the result.
    pub owed: usize,
    pub suspect: usize,
    pub stranded: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Restart {
    pub at: Millis,
    /// The runs that were executing when the previous gateway stopped.
    pub rows: Vec<usize>,
}

#[derive(Debug, PartialEq)]
pub enum Lookup {
    Missing,
    /// A lower rank is a better match. An id is best, then a label, then the start of an id, and then its end.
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
            children: None,
            depth: 0,
            liveness: Liveness::Unknown,
            superseded: false,
            successor: None,
            cut_off_at: None,
            pending: false,
            pending_descendants: 0,
            wake: None,
            owed: false,
            delivery_deadline: None,
            deferred: CodeSet::default(),
            verdict: Verdict::Ok,
            code: None,
            finding: None,
            abandoned: false,
            settled: true,
        }
    }

    /// How long the row's run ran, or has been queued or running. The clock of a run that was cut off stands still.
    pub fn duration(&self, now: Millis) -> Option<Millis> {
        self.run.duration(self.cut_off_at.unwrap_or(now))
    }

    /// Whether the run keeps its parent's wake from firing.
    pub fn holds_wake(&self) -> bool {
        use Disposition::{Consumed, Delivered, IntentionalNonDelivery, PermanentFailure};
        let delivery = &self.run.delivery;
        let is_delivery_over = delivery.status == DeliveryStatus::Suspended
            || matches!(
                delivery.disposition,
                Delivered | Consumed | IntentionalNonDelivery | PermanentFailure
            );
        let is_awaited = self.pending && (self.run.ending().is_none() || !is_delivery_over);
        self.pending_descendants > 0 || is_awaited
    }

    /// Whether the run can continue only through its descendants.
    pub fn waits_on_descendants(&self) -> bool {
        let delivery_waits_for_them = self.pending
            && self.pending_descendants > 0
            && self.run.owes_result()
            && self.run.delivery.status == DeliveryStatus::Pending;
        self.run.collector().is_none() && (self.run.is_yielded() || delivery_waits_for_them)
    }
}

impl Report {
    pub fn context(&self) -> &Context {
        &self.snapshot.context
    }

    pub fn run(&self, index: usize) -> &Run {
        &self.rows[index].run
    }

    /// The runtime that started the run. For a nested run, that is not the source's runtime.
    pub fn runtime_of<'a>(&'a self, run: &'a Run) -> &'a str {
        run.runtime.as_deref().unwrap_or(&self.context().runtime)
    }

    /// The run that spawned this one, unless a top-level session did.
    pub fn parent_run(&self, index: usize) -> Option<&Run> {
        Some(self.run(self.rows[index].parent?))
    }

    /// Whether the run's parent still expects its result, and has not had it.
    pub fn is_owed(&self, index: usize) -> bool {
        self.rows[index].owed
    }

    /// The rows of the runs, without the sessions. A run has the same index here as in `rows`.
    pub fn runs(&self) -> &[Row] {
        &self.rows[..self.run_count]
    }

    /// The indexes of the top-level sessions' rows.
    pub fn sessions(&self) -> Range<usize> {
        self.run_count..self.rows.len()
    }

    /// The key of the top-level session that this row is, or is under. That session may have no row.
    fn top_session_key(&self, index: usize) -> &Id {
        let top = self.run(self.ancestors(index).last().unwrap_or(index));
        if top.is_session() {
            &top.session
        } else {
            &top.requester
        }
    }

    /// The row of the top-level session that this row is, or is under.
    pub fn session_of(&self, index: usize) -> Option<usize> {
        if self.run(index).is_session() {
            return Some(index);
        }
        self.index_of(self.top_session_key(index))
            .filter(|row| self.sessions().contains(row))
    }

    /// What has become of an earlier finding, given its run's stable id and its code. Any finding on
    /// the row counts as `Fault`, whatever its code.
    pub fn finding_state(&self, id: &str, code: Code) -> FindingState {
        match self.index_of(id).map(|index| &self.rows[index]) {
            Some(row) if row.finding.is_some() => FindingState::Fault,
            Some(row) if row.deferred.contains(code) => FindingState::Deferred,
            _ => FindingState::Healthy,
        }
    }

    /// The row of a stable id.
    pub fn index_of(&self, id: &str) -> Option<usize> {
        self.by_id.get(id).copied()
    }

    /// The row that this row's run has in another report.
    pub fn index_in(&self, other: &Self, index: usize) -> Option<usize> {
        let run = &self.rows[index].run;
        // Most rows keep their position, which saves a lookup by id.
        match other.rows.get(index) {
            Some(row) if Arc::ptr_eq(&row.run, run) => Some(index),
            _ => other.index_of(&run.id),
        }
    }

    pub fn find(&self, id: &str) -> Option<&Run> {
        self.index_of(id).map(|index| self.run(index))
    }

    pub fn finding_of(&self, index: usize) -> Option<&Finding> {
        let mut all = self.findings.iter().chain(&self.abandoned_findings);
        all.nth(self.rows[index].finding?)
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

    /// The rows that a session spawned, oldest first.
    pub fn spawned_by(&self, session: &str) -> &[usize] {
        self.siblings_at(self.spawned.get(session).copied())
    }

    fn siblings_at(&self, position: Option<u32>) -> &[usize] {
        position.map_or(&[], |position| &self.siblings[position as usize])
    }

    pub fn children(&self, index: usize) -> impl DoubleEndedIterator<Item = usize> {
        let spawned = self.siblings_at(self.rows[index].children).iter().copied();
        // The runs under a session have no parent run.
        let parent = (index < self.run_count).then_some(index);
        spawned.filter(move |&child| self.rows[child].parent == parent)
    }

    /// The row's parent, then that parent's parent, and so on.
    pub fn ancestors(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.rows[index].parent, |&above| self.rows[above].parent)
    }

    /// The rows under this one, depth first. A row that `enter` rejects is skipped with all its descendants.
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

    /// The pending descendants, and the rows between them and this row.
    pub fn pending_below(&self, index: usize) -> impl Iterator<Item = usize> {
        self.descendants(index, |row| row.pending || row.pending_descendants > 0)
    }

    /// Finds a run by its stable id, any run id it has had, its label, or the start or end of an id.
    pub fn lookup(&self, query: &str) -> Lookup {
        let Some((rank, runs)) = names::best_matches(&self.snapshot.runs, query) else {
            return Lookup::Missing;
        };
        let mut rows = Vec::from_iter(runs.iter().filter_map(|run| self.index_of(&run.id)));
        rows.sort_unstable();
        rows.dedup();
        if rows.first().is_some_and(|&first| first < self.run_count) {
            // A run comes before a session that matches as well.
            rows.retain(|&row| row < self.run_count);
        }
        Lookup::Found { rank, rows }
    }
}

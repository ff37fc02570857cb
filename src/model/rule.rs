//! What a rule is given, and what it answers.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;

use super::action::Action;
use super::{
    Code, Context, DeliveryStatus, Gateway, Id, Report, Row, Run, Session, Slots, Verdict,
};
use crate::support::clock::Millis;
use crate::support::noise;
use crate::support::text::span;

/// A rule checks one run for one kind of fault.
pub type Rule = fn(&Case) -> Check;

/// A rule's answer.
pub enum Check {
    Fault(Diagnosis),
    /// The run may have one of these faults, but it is too early to say. For example, a grace period
    /// is still running, or a sibling holds things up. An open incident stays open.
    Deferred(&'static [Code]),
    /// The run does not have this kind of fault.
    Healthy,
}

impl Check {
    pub fn suspect(code: Code, since: Millis, action: Action, sentence: String) -> Self {
        Self::Fault(Diagnosis::new(
            code,
            Verdict::Suspect,
            since,
            action,
            sentence,
        ))
    }
}

pub struct Diagnosis {
    pub code: Code,
    pub verdict: Verdict,
    pub since: Millis,
    /// The remedy that clears it.
    pub action: Action,
    /// What is wrong, with this run's facts. It is read after the run's name.
    pub sentence: String,
    /// Other rows that have the same cause, each with its own code.
    pub also_affects: Vec<(usize, Code)>,
}

impl Diagnosis {
    pub fn new(
        code: Code,
        verdict: Verdict,
        since: Millis,
        action: Action,
        sentence: String,
    ) -> Self {
        Self {
            code,
            verdict,
            since,
            action,
            sentence,
            also_affects: Vec::new(),
        }
    }

    /// Adds rows that have the same cause, so that they share this finding.
    pub fn affecting(mut self, rows: impl IntoIterator<Item = usize>, code: Code) -> Self {
        self.also_affects
            .extend(rows.into_iter().map(|row| (row, code)));
        self
    }
}

/// One run that is being judged, with everything that a rule may look at.
pub struct Case<'a> {
    pub report: &'a Report,
    pub index: usize,
    pub row: &'a Row,
    pub run: &'a Run,
    pub context: &'a Context,
    /// A run under it is still making progress without an operator.
    pub has_progress_below: bool,
    pub(super) cache: &'a RuleCache,
}

/// What the runs of one parent have in common.
#[derive(Clone, Copy, Default)]
pub struct Siblings {
    /// When the oldest run that holds up the parent's wake was created.
    pub holding_since: Option<Millis>,
    /// When one of the runs last ended or was cleaned up.
    pub last_settled: Millis,
    pub has_unended: bool,
}

/// The errors that differ only in their ids, times and numbers.
#[derive(Clone, Copy, PartialEq)]
pub struct ErrorKind {
    first_row: usize,
    /// How many rows have such an error.
    pub rows: usize,
}

/// A parent's session and a group's id.
type SlotGroup = (Id, Option<Box<str>>);

/// Facts about many rows. Each is computed once, so that judging takes linear time.
#[derive(Default)]
pub(super) struct RuleCache {
    pub recheck_at: Cell<Option<Millis>>,
    slots: RefCell<HashMap<SlotGroup, Rc<Slots>>>,
    siblings: RefCell<HashMap<Id, Siblings>>,
    suspended_count: OnceCell<usize>,
    newest_first: OnceCell<Vec<usize>>,
    error_kinds: OnceCell<HashMap<usize, ErrorKind>>,
}

impl Case<'_> {
    /// The rows of all finished runs, in the reverse order of their creation.
    pub fn newest_first(&self) -> &[usize] {
        self.cache.newest_first.get_or_init(|| {
            let report = self.report;
            let mut rows = Vec::from_iter(0..report.runs().len());
            rows.retain(|&row| report.run(row).is_finished());
            rows.sort_by_key(|&row| report.run(row).created_at);
            rows.reverse();
            rows
        })
    }

    /// `None` if the row has no error.
    pub fn error_kind(&self, row: usize) -> Option<ErrorKind> {
        let kinds = self
            .cache
            .error_kinds
            .get_or_init(|| error_kinds(self.report));
        kinds.get(&row).copied()
    }

    /// Whether `moment` has passed. If it has not, the monitor judges again at that moment.
    pub fn past(&self, moment: Millis) -> bool {
        let has_passed = self.report.at >= moment;
        if !has_passed {
            let planned = self.cache.recheck_at.get();
            let earliest = planned.map_or(moment, |other| other.min(moment));
            self.cache.recheck_at.set(Some(earliest));
        }
        has_passed
    }

    /// The verdict of a rule that finds the gateway late. A gateway that is down cannot be late.
    pub fn verdict_if_late(&self) -> Verdict {
        match self.context.gateway {
            Gateway::Up { .. } | Gateway::NotNeeded => Verdict::Stranded,
            Gateway::Down | Gateway::Unknown(_) => Verdict::Suspect,
        }
    }

    pub fn ago(&self, moment: Millis) -> String {
        format!("{} ago", span(self.report.at - moment))
    }

    pub fn parent(&self) -> Option<&Run> {
        self.report.parent_run(self.index)
    }

    /// The parent's name without any task's text, or the key of the top-level session that spawned the run.
    pub fn parent_name(&self) -> &str {
        self.parent().map_or(&self.run.requester, Run::public_name)
    }

    pub fn session(&self) -> Option<&Session> {
        self.context.sessions.get(&self.run.session)
    }

    /// The slots of the run's group, if it is a collector.
    pub fn slots(&self) -> Option<Rc<Slots>> {
        let group = (
            self.run.requester.clone(),
            self.run.collector()?.group.clone(),
        );
        let mut cache = self.cache.slots.borrow_mut();
        let slots = cache
            .entry(group)
            .or_insert_with(|| Rc::new(self.report.slots(self.index).unwrap_or_default()));
        Some(Rc::clone(slots))
    }

    /// What the runs that `session` spawned have in common.
    pub fn children_of(&self, session: &Id) -> Siblings {
        let mut cache = self.cache.siblings.borrow_mut();
        *cache
            .entry(session.clone())
            .or_insert_with(|| summarize_children(self.report, session))
    }

    /// How many deliveries are suspended in the whole source.
    pub fn suspended_deliveries(&self) -> usize {
        let is_suspended = |row: &&Row| row.run.delivery.status == DeliveryStatus::Suspended;
        *self
            .cache
            .suspended_count
            .get_or_init(|| self.report.runs().iter().filter(is_suspended).count())
    }
}

fn error_kinds(report: &Report) -> HashMap<usize, ErrorKind> {
    let mut by_text = HashMap::<&str, Vec<usize>>::default();
    for (index, row) in report.rows.iter().enumerate() {
        if let Some(error) = row.run.error() {
            by_text.entry(error).or_default().push(index);
        }
    }
    let mut by_kind = HashMap::<_, Vec<usize>>::default();
    for (error, rows) in by_text {
        by_kind
            .entry(noise::kind_of_error(error))
            .or_default()
            .extend(rows);
    }
    let mut kinds = HashMap::default();
    for rows in by_kind.values() {
        let kind = ErrorKind {
            first_row: rows[0],
            rows: rows.len(),
        };
        kinds.extend(rows.iter().map(|&row| (row, kind)));
    }
    kinds
}

fn summarize_children(report: &Report, session: &str) -> Siblings {
    let mut siblings = Siblings::default();
    for &index in report.spawned_by(session) {
        let row = &report.rows[index];
        siblings.has_unended |= row.run.is_unended();
        if row.holds_wake() {
            siblings.holding_since.get_or_insert(row.run.created_at);
        }
        let moments = [
            row.run.ended_at(),
            row.run.closed_at,
            row.run.attempts().suspended_at,
        ];
        for moment in moments.into_iter().flatten() {
            siblings.last_settled = siblings.last_settled.max(moment);
        }
    }
    siblings
}

//! What a rule is given, and what it gives back.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;

use super::{Code, Needs, Verdict};
use crate::model::plan::Action;
use crate::model::{Context, DeliveryStatus, Gateway, Id, Report, Row, Run, Session, Slots};
use crate::support::clock::Millis;
use crate::support::text::span;

/// A rule looks at one run. The first that matches names its fault.
pub type Rule = fn(&Case) -> Option<Diagnosis>;

pub struct Case<'a> {
    pub report: &'a Report,
    pub index: usize,
    pub row: &'a Row,
    pub run: &'a Run,
    pub context: &'a Context,
    /// Something under it is still getting on by itself.
    pub moving_below: bool,
    pub(super) memo: &'a Memo,
}

pub struct Diagnosis {
    pub code: Code,
    pub verdict: Verdict,
    pub since: Millis,
    /// What is wrong, with this run's facts, as it reads after the run's name.
    pub sentence: String,
    pub action: Action,
    pub needs: Needs,
    /// Other rows that the same cause holds, each with its own code.
    pub fellows: Vec<(usize, Code)>,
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
            sentence,
            action,
            needs: Needs::Either,
            fellows: Vec::new(),
        }
    }

    pub fn needing(self, needs: Needs) -> Self {
        Self { needs, ..self }
    }
}

/// What the runs of one requester have in common.
#[derive(Clone, Copy, Default)]
pub struct Siblings {
    /// When the oldest one that keeps the requester's wake from firing was created.
    pub holding_since: Option<Millis>,
    /// When one of them last ended or was settled.
    pub last_settled: Millis,
}

type Group = (Id, Option<Box<str>>);

/// Facts about many rows, worked out once so that judging stays linear.
#[derive(Default)]
pub(super) struct Memo {
    pub recheck_at: Cell<Option<Millis>>,
    slots: RefCell<HashMap<Group, Rc<Slots>>>,
    siblings: RefCell<HashMap<Id, Siblings>>,
    suspended: OnceCell<usize>,
}

impl Case<'_> {
    /// Whether `moment` has passed. If not, the report is judged again when it has.
    pub fn past(&self, moment: Millis) -> bool {
        if self.report.at < moment {
            let earliest = self
                .memo
                .recheck_at
                .get()
                .map_or(moment, |other| other.min(moment));
            self.memo.recheck_at.set(Some(earliest));
        }
        self.report.at >= moment
    }

    /// The verdict of a rule that rests on the gateway being late.
    pub fn late(&self) -> Verdict {
        match self.context.gateway {
            Gateway::Up { .. } | Gateway::NotNeeded => Verdict::Stranded,
            Gateway::Down | Gateway::Unknown(_) => Verdict::Suspect,
        }
    }

    pub fn ago(&self, moment: Millis) -> String {
        format!("{} ago", span(self.report.at - moment))
    }

    /// A gateway cannot be late with something before it has started.
    pub fn since_boot(&self, moment: Millis) -> Millis {
        moment.max(
            self.context
                .booted_at
                .filter(|_| self.context.gateway.is_up())
                .unwrap_or(0),
        )
    }

    pub fn parent(&self) -> Option<&Run> {
        Some(self.report.run(self.row.parent?))
    }

    pub fn requester_name(&self) -> &str {
        self.parent().map_or(&self.run.requester, Run::name)
    }

    pub fn session(&self) -> Option<&Session> {
        self.context.sessions.get(&self.run.session)
    }

    pub fn slots(&self) -> Option<Rc<Slots>> {
        let group = (
            self.run.requester.clone(),
            self.run.collector()?.group.clone(),
        );
        let mut memo = self.memo.slots.borrow_mut();
        let slots = memo
            .entry(group)
            .or_insert_with(|| Rc::new(self.report.slots(self.index).unwrap_or_default()));
        Some(Rc::clone(slots))
    }

    /// The runs that `session` requested.
    pub fn requested_by(&self, session: &Id) -> Siblings {
        *self
            .memo
            .siblings
            .borrow_mut()
            .entry(session.clone())
            .or_insert_with(|| {
                let mut siblings = Siblings::default();
                for row in self
                    .report
                    .requested_by(session)
                    .iter()
                    .map(|&index| &self.report.rows[index])
                {
                    if row.holds_wake() {
                        siblings.holding_since.get_or_insert(row.run.created_at);
                    }
                    let moments = [
                        row.run.ended_at(),
                        row.run.cleaned_at,
                        row.run.attempts().suspended_at,
                    ];
                    siblings.last_settled = moments
                        .into_iter()
                        .flatten()
                        .fold(siblings.last_settled, Millis::max);
                }
                siblings
            })
    }

    pub fn suspended_deliveries(&self) -> usize {
        let suspended = |row: &&Row| row.run.delivery.status == DeliveryStatus::Suspended;
        *self
            .memo
            .suspended
            .get_or_init(|| self.report.rows.iter().filter(suspended).count())
    }
}

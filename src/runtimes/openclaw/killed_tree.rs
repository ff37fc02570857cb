//! The runs under a killed lead, on a release whose kills are not final.
//!
//! Such a release records a killed child as ended well once its turn has stopped, and announces the
//! child to its lead. That starts a turn in the lead, even if the lead was killed too.

use super::run_fields::RunFields;
use crate::model::native::openclaw::Task;
use crate::model::{DeliveryStatus, Id, Report, Run};
use crate::support::clock::{Millis, SECOND};

/// An aborted turn stops within this time. A run that had no turn looks as if it never stops.
const WINDING_DOWN: Millis = 30 * SECOND;

pub struct KilledTree<'a> {
    report: &'a Report,
    /// The lead comes first.
    rows: Vec<usize>,
}

impl<'a> KilledTree<'a> {
    /// The lead is found by its session, because a woken lead has a new id.
    pub fn of(report: &'a Report, session: &Id) -> Self {
        let is_lead = |&index: &usize| {
            report.run(index).session == *session && !report.rows[index].superseded
        };
        match (0..report.runs().len()).find(is_lead) {
            Some(lead) => Self::under(report, lead),
            None => Self {
                report,
                rows: Vec::new(),
            },
        }
    }

    pub fn under(report: &'a Report, lead: usize) -> Self {
        let rows = [lead].into_iter().chain(report.descendants(lead, |_| true));
        Self {
            report,
            rows: rows.collect(),
        }
    }

    pub fn may_wake_lead(&self) -> bool {
        self.rows.len() > 1 && !self.is_at_rest()
    }

    /// The runs that the gateway is still working on.
    pub fn unclosed_runs(&self) -> impl Iterator<Item = &Run> {
        let runs = self.rows.iter().map(|&index| self.report.run(index));
        runs.filter(|run| run.closed_at.is_none())
    }

    /// The sessions in which a turn may be executing. The turn for an announcement has no run at first.
    ///
    /// A lead that waits for its children is left alone until that turn has a run. After an earlier
    /// abort the gateway would still owe it a wake, and only `operator.admin` can abort a wake.
    pub fn sessions_to_abort(&self) -> impl Iterator<Item = &Id> {
        let report = self.report;
        let may_be_announced_to = |index| {
            report.children(index).next().is_some()
                && !report.run(index).openclaw().wakes_after_descendants
        };
        self.rows
            .iter()
            .copied()
            .filter(move |&index| report.is_open(index) || may_be_announced_to(index))
            .map(|index| &report.run(index).session)
    }

    /// The runs that the gateway has woken, or has relaunched after an abort. They have no task to cancel.
    pub fn restarted_runs(&self) -> impl Iterator<Item = &Run> {
        self.open_runs()
            .filter(|run| !run.task().is_some_and(Task::is_active))
    }

    /// The tasks of the runs that a woken lead has spawned since the kill.
    pub fn tasks_to_cancel(&self) -> impl Iterator<Item = &str> {
        let tasks = self.open_runs().filter_map(|run| run.task());
        tasks.filter(|task| task.is_active()).map(|task| &*task.id)
    }

    fn open_runs(&self) -> impl Iterator<Item = &Run> {
        let open = self
            .rows
            .iter()
            .filter(|&&index| self.report.is_open(index));
        open.map(|&index| self.report.run(index))
    }

    /// Whether no run is executing, and no announcement or wake is still to come.
    pub fn is_at_rest(&self) -> bool {
        self.rows.iter().all(|&index| {
            let run = self.report.run(index);
            let is_stopping =
                run.openclaw().is_winding_down && self.report.at < run.last_moment() + WINDING_DOWN;
            // The lead's own announcement goes to a parent that was not killed.
            let may_start_turn = if index == self.rows[0] {
                run.openclaw().wakes_after_descendants
            } else {
                let lead = self.report.parent_run(index);
                lead.is_some_and(takes_announcements) && run.closed_at.is_none()
            };
            !self.report.is_open(index)
                && !is_stopping
                && (!may_start_turn || self.is_blocked(index))
        })
    }

    /// A suspended delivery is never tried again, and keeps every run above it from being announced.
    fn is_blocked(&self, index: usize) -> bool {
        let mut rows = self.report.descendants(index, |_| true).chain([index]);
        rows.any(|row| self.report.run(row).delivery.status == DeliveryStatus::Suspended)
    }
}

/// The gateway drops an announcement only to a lead that it closed at or after the lead's end.
/// A kill closes a lead at once, and the end of the aborted turn can then move the lead's end past that.
fn takes_announcements(lead: &Run) -> bool {
    lead.closed_at.is_none() || lead.closed_at < lead.ended_at()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Attempts;
    use crate::testing::*;

    fn is_at_rest(lead: Run, leaf: Run) -> bool {
        let report = report(up(), [lead, leaf.under("lead")]);
        KilledTree::of(&report, &session_of("lead")).is_at_rest()
    }

    #[test]
    fn a_lead_that_runs_again_without_a_task_is_to_be_aborted() {
        let report = report(
            up(),
            [announce("lead"), announce("leaf").under("lead").settled(0)],
        );
        let tree = KilledTree::of(&report, &session_of("lead"));
        assert!(tree.restarted_runs().map(Run::name).eq(["lead"]));
        assert_eq!(tree.tasks_to_cancel().count(), 0);
    }

    #[test]
    fn a_lead_that_waits_for_its_children_is_not_aborted_before_it_runs_again() {
        for (waits, aborts) in [(false, 1), (true, 0)] {
            let mut lead = announce("lead").ended(0);
            lead.native.openclaw.wakes_after_descendants = waits;
            let report = report(up(), [lead, announce("leaf").under("lead").ended(0)]);
            let tree = KilledTree::of(&report, &session_of("lead"));
            assert_eq!(tree.sessions_to_abort().count(), aborts);
        }
    }

    #[test]
    fn a_killed_tree_is_at_rest_only_when_nothing_can_wake_its_lead() {
        let lead = || announce("lead").ended(0);
        let leaf = || announce("leaf").settled(0);
        assert!(is_at_rest(lead(), leaf()));
        assert!(!is_at_rest(announce("lead"), leaf()));
        assert!(!is_at_rest(lead(), announce("leaf").ended(0)));
        assert!(is_at_rest(lead().cleaned(), announce("leaf").ended(0)));

        let mut ended_after_closing = lead().cleaned();
        ended_after_closing.closed_at = lead().ended_at().map(|at| at - SECOND);
        assert!(!is_at_rest(ended_after_closing, announce("leaf").ended(0)));

        let mut stopping = leaf();
        stopping.native.openclaw.is_winding_down = true;
        assert!(!is_at_rest(lead(), stopping));

        let mut waiting = lead();
        waiting.native.openclaw.wakes_after_descendants = true;
        assert!(!is_at_rest(waiting.clone(), leaf()));
        let suspended = announce("leaf")
            .ended(0)
            .delivery(DeliveryStatus::Suspended, Attempts::default());
        assert!(is_at_rest(waiting, suspended));
    }
}

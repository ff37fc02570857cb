//! Finds the runs to kill when the operator names a group or a session.

use crate::model::{Execution, Report};

/// The members of a parent's group that a kill would change, queued ones first.
pub fn group_runs(report: &Report, requester: &str, group: &str) -> Vec<usize> {
    let mut rows = session_runs(report, requester);
    rows.retain(|&index| {
        let collector = report.run(index).collector();
        collector.is_some_and(|collector| collector.group.as_deref() == Some(group))
    });
    rows
}

/// The children of a session that a kill would change, queued ones first.
pub fn session_runs(report: &Report, session: &str) -> Vec<usize> {
    let mut rows = report.requested_by(session).to_vec();
    rows.retain(|&index| {
        let mut descendants = report.descendants(index, |_| true);
        report.is_open(index) || descendants.any(|below| report.is_open(below))
    });
    rows.sort_by_key(|&index| report.run(index).execution != Execution::Queued);
    rows
}

impl Report {
    /// Whether the run is queued, is running, or has stopped while its parent still waits for its end.
    pub fn is_open(&self, index: usize) -> bool {
        let row = &self.rows[index];
        let run = &row.run;
        let is_waiting = run.is_yielded() && run.completion.record.is_none();
        let is_current = !row.superseded && run.flaw.is_none();
        is_current && (run.is_unended() || is_waiting || run.lacks_record())
    }
}

//! The runs that were executing when their process stopped.

use super::{Context, Execution, Gateway, Liveness, Outcome, Report, Restart, Run, Runtime};
use crate::support::clock::{DAY, Millis};

/// A restart is reported for this long after it.
const RESTART_SHOWN: Millis = DAY;

impl Context {
    /// Whether the run's record says that it runs, although its gateway is down.
    pub fn has_cut_off(&self, run: &Run) -> bool {
        let is_running = run.is_running();
        let has_own_process = run.is_nested() && run.process != Liveness::Unknown;
        self.gateway == Gateway::Down && is_running && run.flaw.is_none() && !has_own_process
    }
}

/// Marks the runs that a dead process has left running, or that the last restart cut off.
pub(super) fn mark(report: &mut Report, runtime: &dyn Runtime) {
    mark_left_running(report);
    if report.context().gateway != Gateway::Down {
        report.restart = last_restart(report, runtime);
    }
}

fn mark_left_running(report: &mut Report) {
    for index in 0..report.rows.len() {
        let row = &report.rows[index];
        let Execution::Running { started_at } = row.run.execution else {
            continue;
        };
        if row.liveness != Liveness::Gone || row.superseded || row.run.flaw.is_some() {
            continue;
        }
        let last_active = report
            .activity(index)
            .and_then(|activity| activity.last_active_at);
        let stopped_at = last_active.unwrap_or(started_at).max(started_at);
        report.rows[index].cut_off_at = Some(stopped_at);
        report.counts.cut_off += usize::from(!report.run(index).is_session());
    }
}

fn last_restart(report: &Report, runtime: &dyn Runtime) -> Option<Restart> {
    let at = report.gateway_life.booted_at?;
    if report.at > at + RESTART_SHOWN {
        return None;
    }
    let was_cut_off = |run: &Run| {
        let was_resumed = run.created_at >= at && runtime.resumes_cut_off_run(run);
        was_resumed || was_executing_at(run, at)
    };
    let rows = (0..report.runs().len()).filter(|&index| !report.rows[index].superseded);
    let rows: Vec<usize> = rows
        .filter(|&index| was_cut_off(report.run(index)))
        .collect();
    (!rows.is_empty()).then_some(Restart { at, rows })
}

/// The new gateway records the end of such a run, so that end is later than its start.
fn was_executing_at(run: &Run, boot: Millis) -> bool {
    let started_before = run.started_at().is_some_and(|started| started < boot);
    let ended_in_time_or_well = run
        .ending()
        .is_some_and(|ending| ending.ended_at < boot || ending.outcome == Outcome::Ok);
    started_before && !ended_in_time_or_well && run.flaw.is_none()
}

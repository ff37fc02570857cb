//! Rows that are broken, or that disagree with each other.

use super::grace::delay_until_gateway_ready;
use crate::model::native::openclaw::Ledger;
use crate::model::plan::Action;
use crate::model::rule::{Case, Check, Diagnosis};
use crate::model::{Code, Flaw, Run, Verdict};
use crate::runtimes::openclaw::relations;
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::runtimes::openclaw::timing::SWEEP_GRACE;
use crate::support::clock::{MINUTE, Millis};

/// OpenClaw's own maintenance cleans up a row after this long.
const MAINTENANCE_DELAY: Millis = 5 * MINUTE;

/// Whether the run's outcome is final. A collector with a record may still say yielded.
fn has_final_outcome(run: &Run) -> bool {
    run.is_finished() || run.completion.record.is_some()
}

/// We cannot read the run's record, or OpenClaw cannot.
pub fn unloadable(case: &Case) -> Check {
    const EXPORT: &str = "Export it with `show --json` before a restart deletes it.";
    let sentence = match case.run.flaw.as_deref() {
        None | Some(Flaw::TaskOnly) => return Check::Healthy,
        Some(Flaw::Unreadable(why)) => format!("Its record cannot be read: {why}. {EXPORT}"),
        Some(Flaw::Unloadable(why)) => format!("OpenClaw skips this row because {why}. {EXPORT}"),
        Some(Flaw::Oversize(limit)) => format!(
            "Its record is over the limit of {} MiB, so its state is unknown. OpenClaw may still be using it.",
            limit >> 20
        ),
    };
    let since = case.run.created_at;
    Check::suspect(Code::RowUnloadable, since, Action::Dismiss, sentence)
}

/// The run is over and owes nothing, but still counts as a pending child.
pub fn cleanup_stuck(case: &Case) -> Check {
    let Case { run, row, .. } = *case;
    let Some(parent_row) = row.parent.map(|parent| &case.report.rows[parent]) else {
        return Check::Healthy;
    };
    let was_parent_killed_by_us = row
        .parent
        .is_some_and(|parent| relations::was_killed_by_remedy(case.report, parent));
    if !has_final_outcome(run)
        || !row.pending
        || row.owed
        || run.openclaw().kill.is_some()
        || was_parent_killed_by_us
    {
        return Check::Healthy;
    }
    let since = run
        .last_moment()
        .max(case.children_of(&run.session).last_settled);
    let due = delay_until_gateway_ready(case, since + MAINTENANCE_DELAY);
    if row.pending_descendants > 0 || !case.past(due + SWEEP_GRACE) {
        return Check::Deferred(&[Code::CleanupStuck]);
    }
    let verdict = if parent_row.waits_on_descendants() {
        case.verdict_if_late()
    } else {
        Verdict::Suspect
    };
    let sentence = format!(
        "Finished {} and owes nothing, but still counts as a pending child of {}.",
        case.ago(since),
        case.parent_name()
    );
    Check::Fault(Diagnosis::new(
        Code::CleanupStuck,
        verdict,
        since,
        Action::Dismiss,
        sentence,
    ))
}

/// The run's task row says that it is active, but the run is over or gone.
pub fn task_out_of_step(case: &Case) -> Check {
    let run = case.run;
    let Some(task) = run.openclaw().tasks.iter().find(|task| task.is_active()) else {
        return Check::Healthy;
    };
    let (since, delay, state) = match run.flaw.as_deref() {
        // The task of another harness never has a run.
        Some(Flaw::TaskOnly) if run.is_unended() => return Check::Healthy,
        Some(Flaw::TaskOnly) => (task.last_event_at, MAINTENANCE_DELAY, "is gone"),
        _ if has_final_outcome(run) => (run.last_moment(), 0, "has finished"),
        _ => return Check::Healthy,
    };
    // A ledger that is no longer written is behind on every run, so it shows no fault.
    if !matches!(case.context.native.openclaw.ledger, Ledger::Kept { until } if until >= since) {
        return Check::Healthy;
    }
    if !case.past(delay_until_gateway_ready(case, since + delay + SWEEP_GRACE)) {
        return Check::Deferred(&[Code::TaskOutOfStep]);
    }
    let sentence = format!(
        "Its task says {}, but its run {state}. It counts as active work, which slows a gateway's stop.",
        task.status
    );
    Check::suspect(Code::TaskOutOfStep, since, Action::Dismiss, sentence)
}

//! Rows that are broken, or out of step with each other.

use crate::model::diagnosis::waits_on_descendants;
use crate::model::diagnosis::{Case, Diagnosis};
use crate::model::plan::Action;
use crate::model::{Code, Needs, Verdict};
use crate::model::{Flaw, Ledger};
use crate::openclaw::timing::TWO_SWEEPS;
use crate::support::clock::{MINUTE, Millis};

/// OpenClaw's own maintenance tidies a row after this long.
const TIDYING: Millis = 5 * MINUTE;

fn untidy(code: Code, since: Millis, sentence: String) -> Diagnosis {
    Diagnosis::new(code, Verdict::Suspect, since, Action::Dismiss, sentence)
        .needing(Needs::GatewayDown)
}

pub fn unloadable(case: &Case) -> Option<Diagnosis> {
    let sentence = match case.run.flaw.as_deref()? {
        Flaw::Unreadable(why) => format!(
            "Its record cannot be read: {why}. Export it with `show --json` before a restart deletes it."
        ),
        Flaw::Oversize(limit) => format!(
            "Its record is over the limit of {} MiB, so its state is unknown. OpenClaw may still be using it.",
            limit >> 20
        ),
        Flaw::Unloadable(why) => format!(
            "OpenClaw skips this row because {why}. Export it with `show --json` before a restart deletes it."
        ),
        Flaw::TaskOnly => return None,
    };
    Some(untidy(Code::RowUnloadable, case.run.created_at, sentence))
}

pub fn cleanup_stuck(case: &Case) -> Option<Diagnosis> {
    let (run, row) = (case.run, case.row);
    let over = run.is_finished() || run.completion.record.is_some();
    let parent = case
        .parent()
        .filter(|_| over && row.pending && row.pending_descendants == 0 && run.kill.is_none())?;
    if case.context.killed.contains(&parent.run_id) {
        return None;
    }
    let since = run
        .last_moment()
        .max(case.requested_by(&run.session).last_settled);
    (!case.report.is_owed(case.index) && case.past(case.since_boot(since + TIDYING) + TWO_SWEEPS))
        .then(|| {
            let sentence = format!(
                "Finished {} and owes nothing, but still counts as a pending child of {}.",
                case.ago(since),
                parent.name()
            );
            let waits = case
                .row
                .parent
                .is_some_and(|parent| waits_on_descendants(&case.report.rows[parent]));
            let verdict = if waits { case.late() } else { Verdict::Suspect };
            Diagnosis {
                verdict,
                ..untidy(Code::CleanupStuck, since, sentence)
            }
        })
}

pub fn task_out_of_step(case: &Case) -> Option<Diagnosis> {
    let run = case.run;
    let task = run.tasks.iter().find(|task| task.is_active())?;
    let (since, allowed, state) = match run.flaw.as_deref() {
        Some(Flaw::TaskOnly) => (task.last_event_at, TIDYING + TWO_SWEEPS, "is gone"),
        _ if run.is_finished() || run.completion.record.is_some() => {
            (run.last_moment(), TWO_SWEEPS, "has finished")
        }
        _ => return None,
    };
    // A ledger that has stopped being written is behind on everything, and means nothing.
    let kept = matches!(case.context.ledger, Ledger::Kept { until } if until >= since);
    (kept && case.past(since + allowed)).then(|| {
        let sentence = format!("Its task says {}, but its run {state}. It counts as active work, which slows a gateway's stop.", task.status);
        untidy(Code::TaskOutOfStep, since, sentence)
    })
}

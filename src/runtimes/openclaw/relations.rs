//! Questions about a run's parent and siblings on OpenClaw, which both rules and plans ask.

use super::release::Feature;
use crate::model::native::openclaw::{ClosedSession, Ledger};
use crate::model::{Context, DeliveryStatus, Receipt, Report, Role, Run};
use crate::runtimes::openclaw::run_fields::RunFields;

/// Whether the session is that of a scheduled job, which does not outlive its own turn.
pub fn is_cron_session(session: &str) -> bool {
    session.split(':').nth(2) == Some("cron")
}

pub fn is_subagent_session(session: &str) -> bool {
    session.contains(":subagent:")
}

/// Whether a remedy has dealt with the run's result in a way that its row cannot show.
pub fn was_handled_by_remedy(report: &Report, index: usize) -> bool {
    receipt(report, index) == Some(Receipt::Relayed)
        || was_relayed(report.run(index), report.context())
        || was_killed_by_remedy(report, index)
}

pub fn was_relayed(run: &Run, context: &Context) -> bool {
    context.native.openclaw.relayed.contains(&run.run_id)
}

pub fn was_killed_by_remedy(report: &Report, index: usize) -> bool {
    let killed = &report.context().native.openclaw.killed;
    killed.contains(&report.run(index).run_id)
}

/// What the parent's transcript shows of the run's result, if it could be read.
pub fn receipt(report: &Report, index: usize) -> Option<Receipt> {
    report
        .context()
        .receipts
        .get(&report.run(index).run_id)
        .copied()
}

/// Whether the parent's model was given the run's result, or the notice of its end.
pub fn parent_has_result(report: &Report, index: usize) -> Option<bool> {
    let run = report.run(index);
    if let Some(receipt) = receipt(report, index) {
        return Some(receipt.is_read());
    }
    match run.role {
        _ if was_relayed(run, report.context()) => Some(true),
        Role::Collector(_) => run.lacks_record().then_some(false),
        Role::Announce if run.delivery.status == DeliveryStatus::Delivered => Some(true),
        Role::Announce => report.is_owed(index).then_some(false),
        Role::Quiet | Role::Session { .. } => Some(false),
    }
}

/// Whether the parent has read the result, and nothing more had to happen to it. The reply of a
/// top-level session must also reach its chat, which its transcript does not show.
pub fn has_arrived(report: &Report, index: usize) -> bool {
    match receipt(report, index) {
        Some(Receipt::SilentReply) => true,
        Some(Receipt::Replied) => is_subagent_session(&report.run(index).requester),
        _ => false,
    }
}

/// Whether the cron run that spawned the run ended without passing its result on.
pub fn was_dropped_by_cron(report: &Report, index: usize) -> bool {
    let run = report.run(index);
    let cron_run = report
        .context()
        .native
        .openclaw
        .ended_cron_runs
        .get(&run.requester);
    cron_run.is_some_and(|cron_run| cron_run.failed || Some(cron_run.ended_at) < run.ended_at())
}

/// Whether somebody still expects the result that the run's record says it owes.
pub fn is_awaited(report: &Report, index: usize) -> bool {
    let run = report.run(index);
    if was_handled_by_remedy(report, index) || has_arrived(report, index) {
        return false;
    }
    if !run.is_handed_off() || run.openclaw().wake.is_some() {
        return true;
    }
    // OpenClaw never updates a handed-off row, even after its parent has gone on without it.
    match report.parent_run(index) {
        Some(parent) => !parent.is_finished() && Some(parent.created_at) <= run.ended_at(),
        None if is_cron_session(&run.requester) => was_dropped_by_cron(report, index),
        None => !is_subagent_session(&run.requester),
    }
}

/// Whether a remedy aborted the run's turn to let a result through, and nothing has revived the run.
pub fn awaits_revival(report: &Report, run: &Run) -> bool {
    run.is_killed()
        && report
            .context()
            .native
            .openclaw
            .interrupted
            .contains(&run.run_id)
}

/// Why no message can reach the run's parent. The words complete "its parent …".
pub fn why_parent_is_gone(report: &Report, index: usize) -> Option<&'static str> {
    let requester = &report.run(index).requester;
    match report.parent_run(index) {
        Some(parent) if parent.is_killed() && !awaits_revival(report, parent) => Some("was killed"),
        // Another turn would overwrite the result that the collector left.
        Some(parent) if parent.completion.record.is_some() => {
            Some("is a collector that has finished")
        }
        Some(_) => None,
        None if is_cron_session(requester) => Some("was a cron run that has ended"),
        None if is_subagent_session(requester) => Some("is a sub-agent that is gone"),
        None => match report
            .context()
            .native
            .openclaw
            .closed_sessions
            .get(requester)?
        {
            ClosedSession::Archived => Some("is a session that was archived"),
            ClosedSession::Deleted => Some("is a session that was deleted"),
        },
    }
}

/// Whether `tasks.retry` and `tasks.dismiss` exist, and accept this run's delivery.
pub fn takes_delivery_calls(report: &Report, index: usize) -> bool {
    let run = report.run(index);
    let context = report.context();
    context.has(Feature::DeliveryCalls)
        && matches!(context.native.openclaw.ledger, Ledger::Kept { .. })
        && run.delivery.status == DeliveryStatus::Suspended
        && run.task().is_some()
}

/// The finished runs that share this run's wake, itself among them.
pub fn wake_batch(report: &Report, index: usize) -> Vec<usize> {
    let run = report.run(index);
    let Some(wake) = run
        .openclaw()
        .wake
        .as_ref()
        .filter(|wake| wake.batch.len() > 1)
    else {
        return vec![index];
    };
    let shares_wake = |other: &Run| {
        other.openclaw().wake.is_some() && other.is_finished() && wake.batch.contains(&other.run_id)
    };
    report
        .spawned_by(&run.requester)
        .iter()
        .copied()
        .filter(|&sibling| sibling == index || shares_wake(report.run(sibling)))
        .collect()
}

/// The run and those of its siblings whose admitted answers the parent has not been told.
pub fn untold_siblings(report: &Report, index: usize) -> Vec<usize> {
    let mut siblings = report.spawned_by(&report.run(index).requester).to_vec();
    siblings.retain(|&sibling| report.run(sibling).completion.untold_since.is_some());
    siblings
}

/// Whether the result is in its parent's transcript, and the parent has not replied since.
pub fn is_unanswered(report: &Report, index: usize) -> bool {
    matches!(
        receipt(report, index),
        Some(Receipt::ParentIdle | Receipt::Unanswered)
    )
}

//! A run was told to stop, and the stop did not take full effect.

use super::grace::delay_until_gateway_ready;
use crate::model::native::openclaw::KillMark;
use crate::model::plan::Action;
use crate::model::rule::{Case, Check, Diagnosis};
use crate::model::{Code, Outcome, Verdict};
use crate::runtimes::openclaw::relations;
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::runtimes::openclaw::timing::SWEEP_GRACE;
use crate::support::clock::{MINUTE, Millis};

/// OpenClaw waits this long for a late result before it makes a kill final.
const RECONCILING: Millis = 5 * MINUTE;
/// A session may write its last rows this long after its run was stopped.
const WINDING_DOWN: Millis = MINUTE;
/// A session that has written nothing for this long is no longer working.
const RECENT: Millis = 5 * MINUTE;

/// A kill was never carried out, or never made final.
pub fn kill_stuck(case: &Case) -> Check {
    let is_awaited = case.row.pending && case.parent().is_some_and(|parent| !parent.is_killed());
    let was_killed_by_us = relations::was_killed_by_remedy(case.report, case.index);
    let (since, delay, state) = match case.run.openclaw().kill {
        None => return Check::Healthy,
        Some(KillMark::Requested(at)) => (at, 0, "never carried out"),
        // We saw this kill take effect. Only the gateway's bookkeeping is left, and nobody waits for it.
        Some(KillMark::Reconciling(_)) if was_killed_by_us && !is_awaited => return Check::Healthy,
        Some(KillMark::Reconciling(at)) => (at, RECONCILING, "never made final"),
    };
    if !case.past(delay_until_gateway_ready(case, since + delay) + SWEEP_GRACE) {
        return Check::Deferred(&[Code::KillStuck]);
    }
    // The run does harm only while it keeps an ancestor waiting.
    let verdict = if case.row.pending {
        case.verdict_if_late()
    } else {
        Verdict::Suspect
    };
    let sentence = format!("A kill was asked for {}, and {state}.", case.ago(since));
    Check::Fault(Diagnosis::new(
        Code::KillStuck,
        verdict,
        since,
        Action::Kill,
        sentence,
    ))
}

/// A `resume` aborted the parent's turn to let this result through, and did not get to revive the parent.
pub fn parent_not_revived(case: &Case) -> Check {
    let parent = case.parent();
    let Some(parent) = parent.filter(|parent| relations::awaits_revival(case.report, parent))
    else {
        return Check::Healthy;
    };
    // One message revives the parent, so only the last child that finished before the abort has the finding.
    let last_finished = case
        .report
        .spawned_by(&case.run.requester)
        .iter()
        .copied()
        .filter(|&sibling| {
            let sibling = case.report.run(sibling);
            sibling.is_finished() && !sibling.is_killed() && sibling.ended_at() <= parent.ended_at()
        })
        .max_by_key(|&sibling| case.report.run(sibling).ended_at());
    if last_finished != Some(case.index) {
        return Check::Healthy;
    }
    let since = parent.last_moment();
    if !case.past(since + SWEEP_GRACE) {
        return Check::Deferred(&[Code::ParentBusy, Code::ParentNotRun]);
    }
    let sentence = format!(
        "A `resume` aborted the turn of {} {}, and was cut off before it revived that parent.",
        case.parent_name(),
        case.ago(since)
    );
    Check::Fault(Diagnosis::new(
        Code::ParentNotRun,
        Verdict::Stranded,
        since,
        Action::Resume,
        sentence,
    ))
}

/// The run's task was cancelled, but the run goes on.
pub fn kill_ignored(case: &Case) -> Check {
    let run = case.run;
    let Some(task) = run.task() else {
        return Check::Healthy;
    };
    if !task.is_cancelled() || !run.is_unended() {
        return Check::Healthy;
    }
    let cancelled_at = task.last_event_at;
    // A run that was resumed after the cancel is meant to run.
    if run.generation > 1 && cancelled_at <= run.last_moment() {
        return Check::Healthy;
    }
    if !case.past(cancelled_at + SWEEP_GRACE) {
        return Check::Deferred(&[Code::KillIgnored]);
    }
    let sentence = format!(
        "Its task was cancelled {}, but the run was never stopped.",
        case.ago(cancelled_at)
    );
    Check::suspect(Code::KillIgnored, cancelled_at, Action::Kill, sentence)
}

/// The run is recorded as killed or timed out, but its session is still working.
pub fn still_working(case: &Case) -> Check {
    let Some(ending) = case.run.ending() else {
        return Check::Healthy;
    };
    if !matches!(ending.outcome, Outcome::Timeout | Outcome::Killed)
        || !case.context.gateway.is_up()
    {
        return Check::Healthy;
    }
    let running_session = case.session().filter(|session| session.running);
    let Some(active) = running_session.and_then(|session| session.active_at) else {
        return Check::Healthy;
    };
    if active <= ending.ended_at + WINDING_DOWN {
        return Check::Healthy;
    }
    if case.past(active + RECENT) {
        // The session still says that it runs, so it may only be in a long tool call.
        return Check::Deferred(&[Code::StillWorking]);
    }
    let sentence = format!(
        "Is recorded as ended {}, but its session was working {}.",
        case.ago(ending.ended_at),
        case.ago(active)
    );
    Check::suspect(Code::StillWorking, ending.ended_at, Action::Kill, sentence)
}

//! A ghost is a run that is recorded as running while nothing executes it.

use super::grace::delay_until_gateway_ready;
use crate::model::plan::Action;
use crate::model::rule::{Case, Check, Diagnosis};
use crate::model::{Code, Flaw, Run, Verdict};
use crate::runtimes::openclaw::release::Feature;
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::runtimes::openclaw::timing::{SWEEP_GRACE, stale_at};
use crate::support::clock::{MINUTE, Millis};
use crate::support::text::span;

/// OpenClaw calls a task lost after this long without an event.
const LOST_AFTER: Millis = 30 * MINUTE;
const MAY_BE_A_GHOST: Check = Check::Deferred(&[Code::Ghost]);

pub fn ghost(case: &Case) -> Check {
    let run = case.run;
    if !run.is_unended() {
        return Check::Healthy;
    }
    if run.flaw.as_deref() == Some(&Flaw::TaskOnly) {
        return lost_harness_task(case);
    }
    if let Some(successor) = case.row.successor {
        return replaced_in_its_session(case, case.report.run(successor));
    }
    match run.started_at() {
        Some(started) if !is_making_progress(case) => not_executing(case, started),
        _ => Check::Healthy,
    }
}

/// A run that makes progress is never a ghost, whatever its age and its record say.
fn is_making_progress(case: &Case) -> bool {
    let Some(activity) = case.report.activity(case.index) else {
        return false;
    };
    match (&activity.doing, activity.last_active_at) {
        (Some(_), Some(active)) => {
            Some(active) > case.report.gateway_life.booted_at && !case.past(active + SWEEP_GRACE)
        }
        _ => false,
    }
}

fn not_executing(case: &Case, started: Millis) -> Check {
    let Case { run, context, .. } = *case;
    let session = case.session();
    let activity = case.report.activity(case.index);
    let session_active = session.and_then(|session| session.active_at);
    let transcript_active = activity.and_then(|activity| activity.last_active_at);
    let active = session_active
        .max(transcript_active)
        .unwrap_or(started)
        .max(started);
    // The gateway is executing a call of the run. If that takes too long, the run is `silent`.
    let is_in_a_call = activity.is_some_and(|activity| {
        activity.doing.is_some() && activity.since > case.report.gateway_life.booted_at
    });
    let late = case.verdict_if_late();

    if !case.past(delay_until_gateway_ready(case, 0)) {
        return MAY_BE_A_GHOST;
    }
    if session.is_some_and(|session| session.wedged) {
        return fault(late, active, "OpenClaw has given up restarting it");
    }
    let mut awaits_restart = false;
    if let Some(boot) = case.report.gateway_life.booted_at
        && boot > started
        && !is_in_a_call
    {
        let due = delay_until_gateway_ready(case, boot) + SWEEP_GRACE;
        let is_skipped =
            run.openclaw().wake.is_some() && context.has(Feature::RestartSkipsWakingRuns);
        awaits_restart = active <= due;
        if is_skipped || (awaits_restart && case.past(due)) {
            return not_resumed(case, boot);
        }
    }
    if let Some(timeout) = run.timeout
        && case.past(started + timeout + SWEEP_GRACE)
    {
        let cause = format!(
            "its own timeout of {} ran out {}",
            span(timeout),
            case.ago(started + timeout)
        );
        return fault(late, started + timeout, &cause);
    }
    let has_session_stopped =
        session.is_some_and(|session| !session.running) && session_active > Some(started);
    if has_session_stopped && case.past(active + SWEEP_GRACE) {
        return fault(
            late,
            active,
            &format!("its session stopped {}", case.ago(active)),
        );
    }
    // The session says that it runs, and its transcript cannot be read. Age alone proves nothing then.
    let is_activity_unknown = context.gateway.is_up()
        && activity.is_none()
        && case.report.why_activity_is_unknown(case.index).is_some()
        && session.is_some_and(|session| session.running);
    if let Some(stale) = stale_at(run)
        && !is_in_a_call
        && !is_activity_unknown
        && case.past(stale)
        && case.past(active + LOST_AFTER)
    {
        return fault(
            Verdict::Suspect,
            stale,
            &format!("it was last active {}", case.ago(active)),
        );
    }
    if awaits_restart || has_session_stopped || is_activity_unknown || !context.gateway.is_up() {
        return MAY_BE_A_GHOST;
    }
    Check::Healthy
}

fn not_resumed(case: &Case, boot: Millis) -> Check {
    let mut cause = format!(
        "the gateway restarted {} and did not resume it",
        case.ago(boot)
    );
    if case.context.has(Feature::EndsInterruptedRuns) && !case.context.gateway.is_up() {
        cause += ". OpenClaw should end it within a minute of its next start";
    }
    fault(case.verdict_if_late(), boot, &cause)
}

/// Another harness, such as Codex, runs the task. Its task row is all that OpenClaw keeps of it.
fn lost_harness_task(case: &Case) -> Check {
    let last_event = case
        .run
        .openclaw()
        .tasks
        .first()
        .map_or(case.run.created_at, |task| task.last_event_at);
    if !case.past(last_event + LOST_AFTER) {
        return Check::Healthy;
    }
    let sentence = format!(
        "Is recorded as running in another harness, but its last event was {}.",
        case.ago(last_event)
    );
    Check::suspect(Code::Ghost, last_event, Action::Dismiss, sentence)
}

/// A session executes one run at a time. The newer run may wait behind this one, but not forever.
fn replaced_in_its_session(case: &Case, successor: &Run) -> Check {
    let since = successor.last_moment();
    let grace = if successor.ending().is_some() {
        SWEEP_GRACE
    } else {
        LOST_AFTER
    };
    if !case.past(delay_until_gateway_ready(case, since) + grace) {
        return MAY_BE_A_GHOST;
    }
    let sentence = format!(
        "Is recorded as running, but a newer run took over its session {}.",
        case.ago(successor.created_at)
    );
    Check::suspect(Code::Ghost, successor.created_at, Action::Dismiss, sentence)
}

fn fault(verdict: Verdict, since: Millis, cause: &str) -> Check {
    let sentence = format!("Is recorded as running, but {cause}.");
    Check::Fault(Diagnosis::new(
        Code::Ghost,
        verdict,
        since,
        Action::Kill,
        sentence,
    ))
}

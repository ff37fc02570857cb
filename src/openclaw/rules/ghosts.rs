//! A ghost is a run that is recorded as running while nothing executes it.

use crate::model::plan::Action;
use crate::model::rule::{Case, Check, Diagnosis};
use crate::model::{Code, Verdict};
use crate::openclaw::release::Feature;
use crate::openclaw::timing::{TWO_SWEEPS, stale_at};
use crate::support::clock::{MINUTE, Millis};
use crate::support::text::span;

/// A run that OpenClaw already counts as stale is reported after this long without activity.
const STALE_QUIET: Millis = 30 * MINUTE;

pub fn ghost(case: &Case) -> Check {
    let run = case.run;
    let Some(started) = run.started_at() else {
        return Check::Healthy;
    };
    if !run.is_unended() {
        return Check::Healthy;
    }
    let session = case.session();
    let session_active = session.and_then(|session| session.active_at);
    let active = session_active.unwrap_or(started).max(started);
    let late = case.verdict_if_late();

    if session.is_some_and(|session| session.wedged) {
        return fault(late, active, "OpenClaw has given up restarting it");
    }
    let mut awaits_restart = false;
    if let Some(boot) = case.context.booted_at
        && boot > started
    {
        let is_skipped = run.wake.is_some() && case.context.has(Feature::RestartSkipsWakingRuns);
        awaits_restart = active <= boot + TWO_SWEEPS;
        if is_skipped || (awaits_restart && case.past(boot + TWO_SWEEPS)) {
            let cause = format!(
                "the gateway restarted {} and did not resume it",
                case.ago(boot)
            );
            return fault(late, boot, &cause);
        }
    }
    if let Some(timeout) = run.timeout
        && case.past(started + timeout + TWO_SWEEPS)
    {
        let cause = format!(
            "its own timeout of {} ran out {}",
            span(timeout),
            case.ago(started + timeout)
        );
        return fault(late, started + timeout, &cause);
    }
    let has_session_stopped = session.is_some_and(|session| !session.running) && active > started;
    if has_session_stopped && case.past(active + TWO_SWEEPS) {
        return fault(
            late,
            active,
            &format!("its session stopped {}", case.ago(active)),
        );
    }
    if let Some(stale) = stale_at(run)
        && case.past(stale)
        && case.past(active + STALE_QUIET)
    {
        return fault(
            Verdict::Suspect,
            stale,
            &format!("it was last active {}", case.ago(active)),
        );
    }
    if awaits_restart || has_session_stopped || !case.context.gateway.is_up() {
        return Check::Deferred(&[Code::Ghost]);
    }
    Check::Healthy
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

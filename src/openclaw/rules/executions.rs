//! What the record says is executing, and what really is, have come apart.

use crate::model::diagnosis::{Case, Diagnosis};
use crate::model::plan::Action;
use crate::model::{Code, Needs, Verdict};
use crate::model::{KillMark, Outcome};
use crate::openclaw::release::Feature;
use crate::openclaw::timing::TWO_SWEEPS;
use crate::openclaw::timing::stale_at;
use crate::support::clock::MINUTE;
use crate::support::text::span;

pub fn ghost(case: &Case) -> Option<Diagnosis> {
    let run = case.run;
    let started = run.started_at().filter(|_| run.is_unended())?;
    let session = case.session();
    let active = session
        .and_then(|session| session.active_at)
        .map_or(started, |active| active.max(started));
    let found = |verdict, since, cause: String| {
        Some(Diagnosis::new(
            Code::Ghost,
            verdict,
            since,
            Action::Kill,
            format!("Is recorded as running, but {cause}."),
        ))
    };
    if session.is_some_and(|session| session.wedged) {
        return found(
            case.late(),
            active,
            "OpenClaw has given up restarting it".into(),
        );
    }
    if let Some(boot) = case.context.booted_at.filter(|&boot| boot > started) {
        // Up to 2026.9.2, restart recovery skips a row that holds a wake.
        let skipped = run.wake.is_some() && case.context.has(Feature::RestartSkipsWakingRuns);
        let idle = active <= boot + TWO_SWEEPS;
        if skipped || (idle && case.past(boot + TWO_SWEEPS)) {
            return found(
                case.late(),
                boot,
                format!(
                    "the gateway restarted {} and did not resume it",
                    case.ago(boot)
                ),
            );
        }
    }
    if let Some(timeout) = run
        .timeout
        .filter(|timeout| case.past(started + timeout + TWO_SWEEPS))
    {
        let cause = format!(
            "its own timeout of {} ran out {}",
            span(timeout),
            case.ago(started + timeout)
        );
        return found(case.late(), started + timeout, cause);
    }
    if session.is_some_and(|session| !session.running)
        && active > started
        && case.past(active + TWO_SWEEPS)
    {
        return found(
            case.late(),
            active,
            format!("its session stopped {}", case.ago(active)),
        );
    }
    let stale = stale_at(run)?;
    if case.past(stale) && case.past(active + 30 * MINUTE) {
        return found(
            Verdict::Suspect,
            stale,
            format!("it was last active {}", case.ago(active)),
        );
    }
    None
}

pub fn kill_stuck(case: &Case) -> Option<Diagnosis> {
    let awaited = case.row.pending && case.parent().is_some_and(|parent| !parent.is_killed());
    let (since, allowed, state) = match case.run.kill? {
        KillMark::Requested(at) => (at, TWO_SWEEPS, "never carried out"),
        // We saw this kill take effect, so only the gateway's bookkeeping is left, and nobody waits on it.
        KillMark::Reconciling(_) if !awaited && case.context.killed.contains(&case.run.run_id) => {
            return None;
        }
        KillMark::Reconciling(at) => (at, 5 * MINUTE + TWO_SWEEPS, "never made final"),
    };
    let due = (since + allowed).max(case.since_boot(0) + TWO_SWEEPS);
    case.past(due).then(|| {
        let sentence = format!("A kill was asked for {}, and {state}.", case.ago(since));
        // A run that has ended is only untidy, unless it still keeps an ancestor waiting.
        let verdict = if case.row.pending {
            case.late()
        } else {
            Verdict::Suspect
        };
        let needs = if case.run.is_finished() {
            Needs::GatewayDown
        } else {
            Needs::Either
        };
        Diagnosis::new(Code::KillStuck, verdict, since, Action::Kill, sentence).needing(needs)
    })
}

pub fn kill_ignored(case: &Case) -> Option<Diagnosis> {
    let task = case
        .run
        .task()
        .filter(|task| &*task.status == "cancelled" && case.run.is_unended())?;
    // A run that was resumed after the cancel was meant to run.
    let since = Some(task.last_event_at)
        .filter(|&cancelled| case.run.generation <= 1 || cancelled > case.run.last_moment())?;
    case.past(since + TWO_SWEEPS).then(|| {
        let sentence = format!(
            "Its task was cancelled {}, but the run was never stopped.",
            case.ago(since)
        );
        Diagnosis::new(
            Code::KillIgnored,
            Verdict::Suspect,
            since,
            Action::Kill,
            sentence,
        )
    })
}

pub fn still_working(case: &Case) -> Option<Diagnosis> {
    let ending = case
        .run
        .ending()
        .filter(|ending| matches!(ending.outcome, Outcome::Timeout | Outcome::Killed))?;
    let active = case
        .session()
        .filter(|session| session.running && case.context.gateway.is_up())?
        .active_at?;
    (active > ending.ended_at + MINUTE && !case.past(active + 5 * MINUTE)).then(|| {
        let sentence = format!(
            "Is recorded as ended {}, but its session was working {}.",
            case.ago(ending.ended_at),
            case.ago(active)
        );
        Diagnosis::new(
            Code::StillWorking,
            Verdict::Suspect,
            ending.ended_at,
            Action::Kill,
            sentence,
        )
        .needing(Needs::GatewayUp)
    })
}

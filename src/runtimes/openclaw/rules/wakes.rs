//! A parent has yielded, and is never woken, or is woken again and again.

use std::ops::RangeInclusive;

use super::deliveries::{STILL_OWED, undelivered};
use super::grace::{delay_until_gateway_ready, is_input_overdue, one_attempt};
use crate::model::native::openclaw::Wake;
use crate::model::plan::Action;
use crate::model::rule::{Case, Check, Diagnosis};
use crate::model::{Code, Report, Verdict};
use crate::runtimes::openclaw::relations;
use crate::runtimes::openclaw::release::Feature;
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::runtimes::openclaw::timing::SWEEP_GRACE;
use crate::support::clock::{DAY, MINUTE, Millis, SECOND};
use crate::support::text::count;

/// The gateway writes a row, and the wake that takes it over, a moment apart.
const WRITE_GRACE: Millis = 5 * SECOND;
/// A woken run's next generation appears a little after its last child settles.
const RESUME_GRACE: Millis = 30 * SECOND;
/// The time that a wake may spend between its three attempts, with its ten deferrals.
const WAKE_PAUSES: Millis = 8 * MINUTE;

/// The run has yielded, and nothing is left that would wake it.
pub fn yield_unanswered(case: &Case) -> Check {
    let run = case.run;
    if !run.is_yielded() || run.collector().is_some() || run.openclaw().kill.is_some() {
        return Check::Healthy;
    }
    if has_something_to_wait_for(case) {
        return Check::Healthy;
    }
    let children = case.report.children(case.index).count();
    let since = run
        .last_moment()
        .max(case.children_of(&run.session).last_settled);
    let (grace, cause) = if children == 0 {
        (WRITE_GRACE, "with no children to wait for".into())
    } else {
        (
            RESUME_GRACE,
            format!(
                "and its {} ended without waking it",
                count(children, "child")
            ),
        )
    };
    if !case.past(delay_until_gateway_ready(case, since + grace)) {
        return Check::Deferred(&[Code::YieldUnanswered]);
    }
    let (verdict, outlook) = if case.context.has(Feature::YieldAwaitsMessage) {
        (
            Verdict::Suspect,
            "Only a message will resume it, which it may have asked for",
        )
    } else {
        (Verdict::Stranded, "Nothing will resume it")
    };
    let action = if case.context.gateway.is_up() {
        Action::Resume
    } else if run.completion.recoverable == Some(false) {
        Action::Kill
    } else {
        Action::Admit
    };
    let sentence = format!(
        "Yielded {} {cause}. {outlook}.",
        case.ago(run.last_moment())
    );
    Check::Fault(Diagnosis::new(
        Code::YieldUnanswered,
        verdict,
        since,
        action,
        sentence,
    ))
}

fn has_something_to_wait_for(case: &Case) -> bool {
    let report = case.report;
    let will_wake_it = |child| report.run(child).openclaw().wake.is_some() || report.is_owed(child);
    let mut inputs = case.context.inputs.iter();
    case.has_progress_below
        || case.row.pending_descendants > 0
        || report.children(case.index).any(will_wake_it)
        || inputs.any(|input| input.session == case.run.session && !is_input_overdue(case, input))
}

/// Whether the run's result was handed to a wake that no row holds.
fn has_no_wake(report: &Report, index: usize) -> bool {
    let run = report.run(index);
    report.is_owed(index) && run.is_handed_off() && run.openclaw().wake.is_none()
}

/// The result was left to a wake or a turn of the parent, and that wake or turn is gone.
pub fn handoff_lost(case: &Case) -> Check {
    let Case { run, report, .. } = *case;
    if !has_no_wake(report, case.index) {
        return Check::Healthy;
    }
    // A parent that is in a turn may still yield, which creates the wake.
    if case.parent().is_some_and(|parent| !parent.is_yielded()) {
        return STILL_OWED;
    }
    if relations::was_dropped_by_cron(report, case.index) {
        return dropped_by_cron(case);
    }
    if run.openclaw().held_by_turn {
        return held_for_ended_turn(case);
    }
    let since = run.last_moment();
    if !case.past(since.max(run.closed_at.unwrap_or(0)) + WRITE_GRACE) {
        return STILL_OWED;
    }
    let code = Code::HandoffLost;
    let parent = case.parent_name();
    let stops = stopped_periods(report, case.index);
    let was_stopped_at = |time| stops.iter().any(|period| period.contains(&time));
    let was_stopped = was_stopped_at(since);
    let diagnosis = if was_stopped {
        let sentence = format!(
            "Finished, but {parent} seems to have been stopped or reset before it took the result. Dismiss it or, if the parent should go on, redeliver it."
        );
        Diagnosis::new(code, Verdict::Suspect, since, Action::Dismiss, sentence)
    } else {
        let sentence =
            format!("Finished, but its result was left to a wake of {parent} that was dropped.");
        undelivered(case, code, Verdict::Stranded, since, sentence)
    };
    let also_lost = report
        .spawned_by(&run.requester)
        .iter()
        .copied()
        .filter(|&sibling| {
            has_no_wake(report, sibling)
                && was_stopped_at(report.run(sibling).last_moment()) == was_stopped
        });
    Check::Fault(diagnosis.affecting(also_lost, code))
}

/// The lives of the run's siblings that a person has killed. `/stop`, `/new` and a reset kill a chat's
/// running children, and drop the wake of those that finished meanwhile. Sending such a result would
/// restart work that the person has ended.
fn stopped_periods(report: &Report, index: usize) -> Vec<RangeInclusive<Millis>> {
    if report.parent_run(index).is_some() {
        return Vec::new();
    }
    let siblings = report.spawned_by(&report.run(index).requester).iter();
    siblings
        .filter(|&&sibling| {
            report.run(sibling).is_killed() && !relations::was_killed_by_remedy(report, sibling)
        })
        .map(|&sibling| report.run(sibling).created_at..=report.run(sibling).last_moment())
        .collect()
}

/// The harm is done, and nobody waits any more, so the run is only suspect.
fn dropped_by_cron(case: &Case) -> Check {
    let since = case.run.last_moment();
    if !case.past(since + WRITE_GRACE) {
        return STILL_OWED;
    }
    let sentence =
        "Finished, but the job that spawned it did not pass the result on, so it reached nobody.";
    Check::Fault(undelivered(
        case,
        Code::HandoffLost,
        Verdict::Suspect,
        since,
        sentence.into(),
    ))
}

fn held_for_ended_turn(case: &Case) -> Check {
    let since = case.run.last_moment();
    let turn_end = case
        .parent()
        .map_or(since, |parent| since.max(parent.last_moment()));
    let due = delay_until_gateway_ready(case, turn_end);
    if case.report.is_parent_busy(case.index) || !case.past(due + SWEEP_GRACE) {
        return STILL_OWED;
    }
    let sentence = format!(
        "Finished, but its result is still held for a turn of {} that is over.",
        case.parent_name()
    );
    Check::Fault(undelivered(
        case,
        Code::WakeStuck,
        case.verdict_if_late(),
        since,
        sentence,
    ))
}

/// The run's wake is overdue. It is judged by its age, because a wake that loops keeps its count of
/// attempts low and its next attempt near.
pub fn wake_stuck(case: &Case) -> Check {
    let Case { run, report, .. } = *case;
    let Some(wake) = &run.openclaw().wake else {
        return Check::Healthy;
    };
    if !run.is_finished() {
        return Check::Healthy;
    }
    if !case.row.owed && relations::was_handled_by_remedy(report, case.index) {
        return Check::Healthy;
    }
    let Some(since) = overdue_since(case, wake) else {
        return if case.row.owed {
            STILL_OWED
        } else {
            Check::Deferred(&[Code::WakeStuck])
        };
    };
    let batch = relations::wake_batch(report, case.index);
    let overdue = format!(
        "Its batch of {} settled {}, but the wake of {} is still pending",
        count(batch.len(), "run"),
        case.ago(since),
        case.parent_name()
    );
    let diagnosis = if batch.iter().any(|&member| report.is_owed(member)) {
        let sentence = format!("{overdue}, so results have not arrived.");
        undelivered(
            case,
            Code::WakeStuck,
            case.verdict_if_late(),
            since,
            sentence,
        )
    } else {
        let sentence = format!("{overdue}. No result was lost.");
        Diagnosis::new(
            Code::WakeStuck,
            Verdict::Suspect,
            since,
            Action::Dismiss,
            sentence,
        )
    };
    Check::Fault(diagnosis.affecting(batch, Code::WakeStuck))
}

/// The time since which nothing has blocked the wake, if that is longer ago than a wake may take.
fn overdue_since(case: &Case, wake: &Wake) -> Option<Millis> {
    if case.row.pending_descendants > 0 {
        return None;
    }
    let ended = case.run.last_moment();
    let siblings = case.children_of(&case.run.requester);
    // Later siblings and a busy parent also delay the wake. Both are ignored after 24 hours.
    let is_a_day_old = case.past(ended + DAY);
    let is_held_by_sibling = siblings
        .holding_since
        .is_some_and(|created| created <= ended || !is_a_day_old);
    if is_held_by_sibling || (!is_a_day_old && case.report.is_parent_busy(case.index)) {
        return None;
    }
    let since = if is_a_day_old {
        ended
    } else {
        delay_until_gateway_ready(case, siblings.last_settled)
    };
    let budget = 3 * one_attempt(case) + WAKE_PAUSES;
    let due = if !case.context.gateway.is_up() {
        since + 2 * budget
    } else if wake.dispatching {
        since + budget
    } else {
        wake.next_at.unwrap_or(since).clamp(since, since + budget)
    };
    case.past(delay_until_gateway_ready(case, due + SWEEP_GRACE))
        .then_some(since)
}

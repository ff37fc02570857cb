//! A requester yielded, and is never woken, or is woken without end.

use super::deliveries::{is_input_overdue, undelivered};
use crate::model::Run;
use crate::model::diagnosis::{Case, Diagnosis};
use crate::model::plan::Action;
use crate::model::{Code, Needs, Verdict};
use crate::openclaw::relations;
use crate::openclaw::release::Feature;
use crate::openclaw::timing::TWO_SWEEPS;
use crate::support::clock::{DAY, MINUTE, Millis, SECOND};
use crate::support::text::count;

/// A row and the wake that takes it over are written a moment apart.
const WRITE_RACE: Millis = 5 * SECOND;
/// A woken lead's next generation appears a little after its last child settles.
const RESUME_RACE: Millis = 30 * SECOND;
/// Three attempts of two minutes, the waits between them, and ten deferrals.
const WAKE_BUDGET: Millis = 14 * MINUTE;

pub fn yield_unanswered(case: &Case) -> Option<Diagnosis> {
    let (run, report) = (case.run, case.report);
    if !run.is_yielded() || run.collector().is_some() || run.kill.is_some() || case.moving_below {
        return None;
    }
    let expected = |child| report.run(child).wake.is_some() || report.is_owed(child);
    let has_input = case
        .context
        .inputs
        .iter()
        .any(|input| input.session == run.session && !is_input_overdue(case, input));
    if case.row.pending_descendants > 0 || has_input || report.children(case.index).any(expected) {
        return None;
    }
    let children = report.children(case.index).count();
    let since = run
        .last_moment()
        .max(case.requested_by(&run.session).last_settled);
    if !case.past(
        since
            + if children == 0 {
                WRITE_RACE
            } else {
                RESUME_RACE
            },
    ) {
        return None;
    }
    let cause = match children {
        0 => "with no children to wait for".into(),
        _ => format!(
            "and its {} ended without waking it",
            count(children, "child")
        ),
    };
    // Its row does not say whether it asked to wait for a message.
    let (verdict, outlook) = if case.context.has(Feature::YieldAwaitsMessage) {
        (
            Verdict::Suspect,
            "Only a message will resume it, which it may have asked for",
        )
    } else {
        (Verdict::Stranded, "Nothing will resume it")
    };
    let (action, needs) = match (case.context.gateway.is_up(), run.completion.recoverable) {
        (true, _) => (Action::Resume, Needs::GatewayUp),
        (false, None | Some(true)) => (Action::Admit, Needs::Either),
        (false, Some(false)) => (Action::Kill, Needs::Either),
    };
    let sentence = format!(
        "Yielded {} {cause}. {outlook}.",
        case.ago(run.last_moment())
    );
    Some(Diagnosis::new(Code::YieldUnanswered, verdict, since, action, sentence).needing(needs))
}

pub fn handoff_lost(case: &Case) -> Option<Diagnosis> {
    let report = case.report;
    let is_lost = |index| {
        let run: &Run = report.run(index);
        run.is_handed_off() && run.wake.is_none() && report.is_owed(index)
    };
    if !is_lost(case.index) || case.parent().is_some_and(|parent| !parent.is_yielded()) {
        return None;
    }
    let (run, requester) = (case.run, case.requester_name());
    let since = run.last_moment();
    if run.held_by_turn {
        let turn_end = case.since_boot(
            case.parent()
                .map_or(since, |parent| since.max(parent.last_moment())),
        );
        return (!report.requester_is_busy(case.index) && case.past(turn_end + TWO_SWEEPS)).then(
            || {
                let sentence = format!(
                    "Finished, but its result is still held for a turn of {requester} that is over."
                );
                undelivered(case, Code::WakeStuck, case.late(), since, sentence)
            },
        );
    }
    case.past(since.max(run.cleaned_at.unwrap_or(0)) + WRITE_RACE)
        .then(|| {
            let sentence = format!(
                "Finished, but its result was left to a wake of {requester} that was dropped."
            );
            let siblings = report.requested_by(&run.requester).iter().copied();
            let fellows = siblings
                .filter(|&sibling| is_lost(sibling))
                .map(|sibling| (sibling, Code::HandoffLost))
                .collect();
            Diagnosis {
                fellows,
                ..undelivered(case, Code::HandoffLost, Verdict::Stranded, since, sentence)
            }
        })
}

/// Judged by age, because a wake that loops keeps its attempts low and its next attempt near.
pub fn stuck(case: &Case) -> Option<Diagnosis> {
    let (run, report) = (case.run, case.report);
    let wake = run
        .wake
        .as_ref()
        .filter(|_| run.is_finished() && case.row.pending_descendants == 0)?;
    let (ended, siblings) = (run.last_moment(), case.requested_by(&run.requester));
    // Runs spawned after it ended defer its wake too, but are no excuse for days.
    let ancient = case.past(ended + DAY);
    let held = siblings
        .holding_since
        .is_some_and(|created| created <= ended || !ancient);
    if held || (!ancient && report.requester_is_busy(case.index)) {
        return None;
    }
    let since = if ancient {
        ended
    } else {
        case.since_boot(siblings.last_settled)
    };
    let due = match wake.next_at {
        _ if !case.context.gateway.is_up() => since + 2 * WAKE_BUDGET,
        _ if wake.dispatching => since + WAKE_BUDGET,
        next => next.unwrap_or(since).clamp(since, since + WAKE_BUDGET),
    };
    if !case.past(due + TWO_SWEEPS) {
        return None;
    }
    let batch = relations::wake_batch(report, case.index);
    let (size, requester) = (count(batch.len(), "run"), case.requester_name());
    let overdue = format!(
        "Its batch of {size} settled {}, but the wake of {requester} is still pending",
        case.ago(since)
    );
    let diagnosis = match batch.iter().any(|&member| report.is_owed(member)) {
        true => undelivered(
            case,
            Code::WakeStuck,
            case.late(),
            since,
            format!("{overdue}, so results have not arrived."),
        ),
        false if case.context.relayed.contains(&run.run_id) => return None,
        false => Diagnosis::new(
            Code::WakeStuck,
            Verdict::Suspect,
            since,
            Action::Dismiss,
            format!("{overdue}. No result was lost."),
        )
        .needing(Needs::GatewayDown),
    };
    Some(Diagnosis {
        fellows: batch
            .into_iter()
            .map(|member| (member, Code::WakeStuck))
            .collect(),
        ..diagnosis
    })
}

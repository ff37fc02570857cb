//! A child has finished, but its result does not reach its parent, or is sent again and again.

use super::grace::{delay_until_gateway_ready, is_input_overdue, one_attempt};
use crate::model::outcome_rules::SERIES;
use crate::model::plan::Action;
use crate::model::rule::{Case, Check, Diagnosis};
use crate::model::{Code, DeliveryStatus, Receipt, Role, Verdict};
use crate::runtimes::openclaw::relations;
use crate::runtimes::openclaw::release::Feature;
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::runtimes::openclaw::timing::SWEEP_GRACE;
use crate::support::clock::{MINUTE, Millis, SECOND};
use crate::support::text::{clip, count, span};

/// How long a turn of the parent may hold its claim on a result.
const LEASE: Millis = 5 * MINUTE;
/// The gateway writes a queue entry a moment after it marks the result as queued.
const QUEUE_GRACE: Millis = 30 * SECOND;
/// The gateway's own attempts get over a short outage of the parent's model.
const OUTAGE_GRACE: Millis = 5 * MINUTE;
/// On some releases, this many suspended deliveries make every `sessions_spawn` fail.
const SPAWN_LIMIT: usize = 50;
/// Releases up to 2026.6.1 store no code for this error, only a sentence with these words.
const HANDOFF_PENDING: &str = "handoff is still pending";

/// The answer while a result is owed and the gateway may still deliver it. A new attempt does not
/// end an earlier fault; only the arrival of the result does.
pub const STILL_OWED: Check = Check::Deferred(&[
    Code::HandoffLost,
    Code::HandoffPending,
    Code::DeliverySuspended,
    Code::DeliveryFailed,
    Code::ClaimDangling,
    Code::RetriesStopped,
    Code::ParentBusy,
    Code::WakeStuck,
    Code::Unaccounted,
]);

/// A diagnosis of a result that has not arrived. The remedy depends on whether the parent still exists.
pub fn undelivered(
    case: &Case,
    code: Code,
    verdict: Verdict,
    since: Millis,
    sentence: String,
) -> Diagnosis {
    match relations::why_parent_is_gone(case.report, case.index) {
        None => Diagnosis::new(code, verdict, since, Action::Redeliver, sentence),
        Some(gone) => {
            let advice = "save the result with `show --result`, then dismiss it";
            let sentence = format!("{sentence} Its parent {gone}: {advice}.");
            Diagnosis::new(code, verdict, since, Action::Dismiss, sentence)
        }
    }
}

/// The last error in brackets, to add to a sentence.
fn last_error(case: &Case) -> String {
    let attempts = case.run.attempts();
    match attempts
        .last_error
        .as_ref()
        .or(attempts.suspended_reason.as_ref())
    {
        Some(error) => format!(" ({})", clip(error, 80)),
        None => String::new(),
    }
}

/// The gateway has stopped trying to deliver the result.
pub fn given_up(case: &Case) -> Check {
    let Case {
        run, report, index, ..
    } = *case;
    let is_given_up = matches!(
        run.delivery.status,
        DeliveryStatus::Suspended | DeliveryStatus::Failed
    );
    if !is_given_up
        || !run.has_undelivered_result()
        || relations::was_handled_by_remedy(report, index)
    {
        return Check::Healthy;
    }
    let (code, cause) = why_given_up(case);
    let parent = case.parent_name();
    let what_happened = match relations::receipt(report, index) {
        Some(Receipt::ParentIdle | Receipt::NotGiven) => format!("{parent} was never told"),
        Some(Receipt::Unanswered | Receipt::AnsweredLater) => {
            format!("the turn of {parent} that was given the result ended without a reply")
        }
        Some(Receipt::SilentReply) => format!("{parent} read the result and chose to stay silent"),
        Some(Receipt::Replied) => {
            format!("{parent} read the result and replied, and a later step failed")
        }
        Some(Receipt::Relayed) | None => format!("nothing shows that {parent} has the result"),
    };
    let sentence = format!("Finished, but {what_happened}: {cause}.");
    let since = run.last_moment();
    if relations::has_arrived(report, index) {
        let sentence = format!("{sentence} Nobody waits for it.");
        return Check::suspect(code, since, Action::Dismiss, sentence);
    }
    // The store does not show whether the parent's reply reached its chat.
    if relations::receipt(report, index) == Some(Receipt::Replied) {
        return Check::Fault(undelivered(case, code, Verdict::Suspect, since, sentence));
    }
    if case.context.has(Feature::ResultsInHistory) {
        if !case.past(delay_until_gateway_ready(case, since) + SWEEP_GRACE) {
            return STILL_OWED;
        }
        let outlook = "This release writes such a result into the parent's history within a minute of running";
        let sentence = format!("{sentence} {outlook}, but starts no turn for it.");
        return Check::Fault(undelivered(case, code, Verdict::Stranded, since, sentence));
    }
    Check::Fault(undelivered(case, code, Verdict::Stranded, since, sentence))
}

/// An operator admitted an answer, and nothing has given it to the parent. Siblings share the finding.
pub fn parent_not_told(case: &Case) -> Check {
    let Some(since) = case.run.completion.untold_since else {
        return Check::Healthy;
    };
    if case.context.gateway.is_up() && !case.past(since) {
        return Check::Deferred(&[Code::ParentNotTold]);
    }
    let sentence = format!(
        "Its answer was admitted {}, but {} has not been told.",
        case.ago(since),
        case.parent_name()
    );
    let code = Code::ParentNotTold;
    let diagnosis = undelivered(case, code, Verdict::Stranded, since, sentence);
    if diagnosis.action == Action::Dismiss {
        return Check::Fault(diagnosis);
    }
    let diagnosis = Diagnosis {
        action: Action::Resume,
        ..diagnosis
    };
    let siblings = relations::untold_siblings(case.report, case.index);
    Check::Fault(diagnosis.affecting(siblings, code))
}

/// The row says delivered, but the parent has not answered: it never ran, or its turn failed.
pub fn parent_not_run(case: &Case) -> Check {
    let Case {
        run, report, index, ..
    } = *case;
    let is_delivered =
        run.role == Role::Announce && run.delivery.status == DeliveryStatus::Delivered;
    let is_unanswered = relations::is_unanswered(report, index);
    if !is_delivered || !is_unanswered || !case.context.has(Feature::ResultsInHistory) {
        return Check::Healthy;
    }
    if relations::why_parent_is_gone(report, index).is_some()
        || relations::was_handled_by_remedy(report, index)
    {
        return Check::Healthy;
    }
    let since = run.delivery.delivered_at.unwrap_or(run.last_moment());
    if report.is_parent_busy(index)
        || run.openclaw().wake.is_some()
        || !case.past(since + SWEEP_GRACE)
    {
        return Check::Deferred(&[Code::ParentNotRun]);
    }
    let what_happened = match relations::receipt(report, index) {
        Some(Receipt::Unanswered) => "whose turn ended without a reply",
        _ => "which has not run since",
    };
    let sentence = format!(
        "Its result was written into the history of {}, {what_happened}. The parent reads it in its next turn.",
        case.parent_name()
    );
    Check::suspect(Code::ParentNotRun, since, Action::Resume, sentence)
}

fn why_given_up(case: &Case) -> (Code, String) {
    let attempts = case.run.attempts();
    let tries = match attempts.count {
        0 => String::new(),
        made => format!(" after {}", count(made as usize, "attempt")),
    };
    let error = last_error(case);
    if attempts
        .last_error
        .as_ref()
        .is_some_and(|error| error.contains(HANDOFF_PENDING))
    {
        let cause = format!("the handoff stayed pending behind its turn, and was given up{tries}");
        return (Code::HandoffPending, cause);
    }
    if case.run.delivery.status == DeliveryStatus::Failed {
        return (
            Code::DeliveryFailed,
            format!("delivery failed{tries}{error}"),
        );
    }
    let suspended = case.suspended_deliveries();
    let cause = if case.context.has(Feature::SuspendedResultsBlockSpawns)
        && suspended >= SPAWN_LIMIT
    {
        format!(
            "delivery is suspended{error}. With {suspended} suspended, every new spawn is refused"
        )
    } else {
        format!("delivery was suspended{tries}{error}")
    };
    (Code::DeliverySuspended, cause)
}

/// A turn of the parent or a queue entry has claimed the result, and never delivers it.
pub fn claim_dangling(case: &Case) -> Check {
    if case.run.delivery.status != DeliveryStatus::InProgress || !case.row.owed {
        return Check::Healthy;
    }
    match case.run.attempts().leased_at {
        Some(leased_at) => claimed_by_turn(case, leased_at),
        None => claimed_by_queue(case),
    }
}

fn claimed_by_turn(case: &Case, leased_at: Millis) -> Check {
    if !case.past(delay_until_gateway_ready(case, leased_at + LEASE)) {
        return STILL_OWED;
    }
    // The turn that holds the claim may simply be long.
    let verdict = if case.report.is_parent_busy(case.index) {
        Verdict::Suspect
    } else {
        case.verdict_if_late()
    };
    let sentence = format!(
        "A turn of {} claimed its result {}, and never confirmed it.",
        case.parent_name(),
        case.ago(leased_at)
    );
    Check::Fault(undelivered(
        case,
        Code::ClaimDangling,
        verdict,
        leased_at,
        sentence,
    ))
}

fn claimed_by_queue(case: &Case) -> Check {
    let attempts = case.run.attempts();
    let entry = case
        .context
        .inputs
        .iter()
        .find(|input| Some(&*input.id) == attempts.queue_id.as_deref());
    let since = case.run.last_moment().max(attempts.last_at.unwrap_or(0));
    let fault = match entry {
        Some(entry) if is_input_overdue(case, entry) => "the gateway has stopped serving its entry",
        None if case.past(delay_until_gateway_ready(case, since + QUEUE_GRACE)) => {
            "the queue holds no such entry"
        }
        _ => return STILL_OWED,
    };
    let sentence = format!(
        "Its result is marked as queued for {}, but {fault}.",
        case.parent_name()
    );
    Check::Fault(undelivered(
        case,
        Code::ClaimDangling,
        Verdict::Stranded,
        since,
        sentence,
    ))
}

/// The result is sent again although it has arrived, or although its deadline has passed.
pub fn repeated(case: &Case) -> Check {
    let run = case.run;
    let (Some(deadline), Some(last_attempt)) = (case.row.delivery_deadline, run.attempts().last_at)
    else {
        return Check::Healthy;
    };
    let since = match run.delivery.delivered_at {
        Some(delivered) if Some(delivered) >= run.ended_at() => delivered,
        _ => deadline,
    };
    if last_attempt <= since + SWEEP_GRACE {
        return Check::Healthy;
    }
    let sentence = format!(
        "Its result is still being sent to {} after {}, and each costs a model turn.",
        case.parent_name(),
        count(run.attempts().count as usize, "attempt")
    );
    Check::suspect(Code::ResultRepeated, since, Action::Dismiss, sentence)
}

/// The next attempt to deliver the result should have been made by now.
pub fn attempt_overdue(case: &Case) -> Check {
    let run = case.run;
    let is_retried = run.delivery.status == DeliveryStatus::Pending
        && !run.is_handed_off()
        && run.openclaw().kill.is_none();
    let Some(deadline) = case.row.delivery_deadline else {
        return Check::Healthy;
    };
    if !is_retried || !case.row.owed {
        return Check::Healthy;
    }
    // An edit has opened a new delivery window, which the next gateway will use.
    let is_requeued = run.delivery.generation > 1 && run.attempts().count == 0;
    if is_requeued && !case.context.gateway.is_up() && !case.past(deadline) {
        return Check::Healthy;
    }
    let due = next_attempt_due(case);
    if case.row.pending_descendants > 0 || !case.past(due + SWEEP_GRACE) {
        return parent_cannot_answer(case).map_or(STILL_OWED, Check::Fault);
    }
    let parent = case.parent_name();
    let window = match deadline - case.report.at {
        left if left > 0 => format!("OpenClaw gives up in {}", span(left)),
        _ => "its deadline has passed".into(),
    };
    if case.report.is_parent_busy(case.index) && case.context.gateway.is_up() {
        let sentence = format!(
            "Finished {}, but a turn of {parent} has not taken the result; {window}.",
            case.ago(run.last_moment())
        );
        return Check::suspect(Code::ParentBusy, due, Action::Resume, sentence);
    }
    let sentence = format!(
        "Finished, but the attempt to tell {parent} was due {}{}; {window}.",
        case.ago(due),
        last_error(case)
    );
    Check::Fault(undelivered(
        case,
        Code::RetriesStopped,
        case.verdict_if_late(),
        due,
        sentence,
    ))
}

/// Another attempt is no progress, if each one ends in a failure of the parent's model.
fn parent_cannot_answer(case: &Case) -> Option<Diagnosis> {
    let turn = case
        .context
        .activities
        .last_turns
        .get(&case.run.requester)?;
    let (failed_at, error) = turn.model_failure.as_ref()?;
    let (since, attempts) = (case.run.last_moment(), case.run.attempts().count as usize);
    (attempts >= SERIES && *failed_at >= since && case.past(since + OUTAGE_GRACE)).then(|| {
        let sentence = format!(
            "Finished, but {} to tell {} have failed. Its model answers: {}",
            count(attempts, "attempt"),
            case.parent_name(),
            clip(error, 200)
        );
        undelivered(case, Code::Unaccounted, Verdict::Suspect, since, sentence)
    })
}

/// When the attempt that is running must have ended, or the next one must begin.
fn next_attempt_due(case: &Case) -> Millis {
    let attempts = case.run.attempts();
    let children_settled = case.children_of(&case.run.session).last_settled;
    let moments = [
        attempts.window_started_at,
        attempts.last_at,
        Some(children_settled),
    ];
    let last_begun = moments
        .into_iter()
        .flatten()
        .fold(case.run.last_moment(), Millis::max);
    let due = match attempts.next_at {
        Some(next) if next > last_begun => next,
        _ => last_begun + one_attempt(case),
    };
    delay_until_gateway_ready(case, due)
}

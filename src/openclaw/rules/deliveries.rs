//! A child finished, and its requester was never told, or is told without end.

use crate::model::diagnosis::{Case, Diagnosis};
use crate::model::plan::Action;
use crate::model::{Code, Needs, Verdict};
use crate::model::{DeliveryStatus, Input};
use crate::openclaw::release::Feature;
use crate::openclaw::timing::{ONE_ATTEMPT, TWO_SWEEPS};
use crate::openclaw::{relations, timing};
use crate::support::clock::{MINUTE, Millis, SECOND};
use crate::support::text::{clip, count, span};

const LEASE: Millis = 5 * MINUTE;
/// Up to 2026.9.2, this many suspended deliveries make every `sessions_spawn` fail.
const SPAWN_LIMIT: usize = 50;
/// Releases up to 2026.6.1 store no code for it, only this sentence.
const HANDOFF_PENDING: &str = "handoff is still pending";

/// A diagnosis of a result that has not arrived, with the remedy that its requester allows.
pub(super) fn undelivered(
    case: &Case,
    code: Code,
    verdict: Verdict,
    since: Millis,
    mut sentence: String,
) -> Diagnosis {
    let Some(gone) = relations::requester_gone(case.report, case.index) else {
        let needs = if case.run.attempts().is_inherited() {
            Needs::GatewayUp
        } else {
            Needs::Either
        };
        return Diagnosis::new(code, verdict, since, Action::Redeliver, sentence).needing(needs);
    };
    sentence +=
        &format!(" Its requester {gone}: save the result with `show --result`, then dismiss it.");
    let by_call = relations::takes_delivery_calls(case.report, case.index);
    Diagnosis::new(code, verdict, since, Action::Dismiss, sentence).needing(if by_call {
        Needs::Either
    } else {
        Needs::GatewayDown
    })
}

/// Whether the gateway should have given an idle session this input by now.
pub(super) fn is_input_overdue(case: &Case, input: &Input) -> bool {
    let due = case.since_boot(input.since.max(input.next_at.unwrap_or(0)));
    case.context.gateway.is_up()
        && !case.report.is_busy(&input.session)
        && case.past(due + ONE_ATTEMPT + TWO_SWEEPS)
}

fn last_error(case: &Case) -> String {
    let attempts = case.run.attempts();
    let error = attempts
        .last_error
        .as_deref()
        .or(attempts.suspended_reason.as_deref());
    error
        .map(|error| format!(" ({})", clip(error, 80)))
        .unwrap_or_default()
}

pub fn given_up(case: &Case) -> Option<Diagnosis> {
    let (status, attempts) = (case.run.delivery.status, case.run.attempts());
    if !matches!(status, DeliveryStatus::Suspended | DeliveryStatus::Failed)
        || !case.report.is_owed(case.index)
    {
        return None;
    }
    let tries = if attempts.count == 0 {
        String::new()
    } else {
        format!(" after {}", count(attempts.count as usize, "attempt"))
    };
    let error = last_error(case);
    let (code, cause) = match status {
        _ if attempts
            .last_error
            .as_deref()
            .is_some_and(|error| error.contains(HANDOFF_PENDING)) =>
        {
            (
                Code::HandoffPending,
                format!("the handoff stayed pending behind its turn, and was given up{tries}"),
            )
        }
        DeliveryStatus::Failed => (
            Code::DeliveryFailed,
            format!("delivery failed{tries}{error}"),
        ),
        _ if case.context.has(Feature::SuspendedResultsBlockSpawns)
            && case.suspended_deliveries() >= SPAWN_LIMIT =>
        {
            let all = case.suspended_deliveries();
            (
                Code::DeliverySuspended,
                format!(
                    "delivery is suspended{error}. With {all} suspended, every new spawn is refused"
                ),
            )
        }
        _ => (
            Code::DeliverySuspended,
            format!("delivery was suspended{tries}{error}"),
        ),
    };
    let sentence = format!(
        "Finished, but {} was never told: {cause}.",
        case.requester_name()
    );
    Some(undelivered(
        case,
        code,
        Verdict::Stranded,
        case.run.last_moment(),
        sentence,
    ))
}

pub fn dangling(case: &Case) -> Option<Diagnosis> {
    if case.run.delivery.status != DeliveryStatus::InProgress || !case.report.is_owed(case.index) {
        return None;
    }
    let (attempts, requester) = (case.run.attempts(), case.requester_name());
    if let Some(leased_at) = attempts.leased_at {
        // The turn that holds the lease may simply be long.
        let verdict = if case.report.requester_is_busy(case.index) {
            Verdict::Suspect
        } else {
            case.late()
        };
        return case.past(leased_at + LEASE).then(|| {
            let sentence = format!(
                "A turn of {requester} claimed its result {}, and never confirmed it.",
                case.ago(leased_at)
            );
            undelivered(case, Code::ClaimDangling, verdict, leased_at, sentence)
        });
    }
    let queued = case
        .context
        .inputs
        .iter()
        .find(|input| Some(&*input.id) == attempts.queue_id.as_deref());
    let since = case.run.last_moment().max(attempts.last_at.unwrap_or(0));
    let (is_late, fault) = match queued {
        Some(input) => (
            is_input_overdue(case, input),
            "the gateway has stopped serving its entry",
        ),
        None => (
            case.past(since + 30 * SECOND),
            "the queue holds no such entry",
        ),
    };
    is_late.then(|| {
        let sentence = format!("Its result is marked as queued for {requester}, but {fault}.");
        undelivered(
            case,
            Code::ClaimDangling,
            Verdict::Stranded,
            since,
            sentence,
        )
    })
}

/// Sent again although it arrived, or although its deadline has passed.
pub fn repeated(case: &Case) -> Option<Diagnosis> {
    let run = case.run;
    let deadline = timing::delivery_deadline(run)?;
    let last = run.attempts().last_at?;
    let since = run
        .delivery
        .delivered_at
        .filter(|&delivered| Some(delivered) >= run.ended_at())
        .unwrap_or(deadline);
    (last > since + TWO_SWEEPS).then(|| {
        let (requester, tries) = (case.requester_name(), count(run.attempts().count as usize, "attempt"));
        let sentence = format!("Its result is still being sent to {requester} after {tries}, and each costs a model turn.");
        Diagnosis::new(Code::ResultRepeated, Verdict::Suspect, since, Action::Dismiss, sentence).needing(Needs::GatewayDown)
    })
}

pub fn overdue(case: &Case) -> Option<Diagnosis> {
    let (run, attempts) = (case.run, case.run.attempts());
    let retried = run.delivery.status == DeliveryStatus::Pending
        && !run.is_handed_off()
        && run.kill.is_none();
    if !retried || case.row.pending_descendants > 0 || !case.report.is_owed(case.index) {
        return None;
    }
    let deadline = timing::delivery_deadline(run)?;
    let redriven = run.delivery.generation > 1 && attempts.count == 0;
    if redriven && !case.context.gateway.is_up() && !case.past(deadline) {
        return None;
    }
    let begun = [
        attempts.window_started_at,
        attempts.last_at,
        Some(case.requested_by(&run.session).last_settled),
    ];
    let begun = begun
        .into_iter()
        .flatten()
        .fold(run.last_moment(), Millis::max);
    let due = case.since_boot(
        attempts
            .next_at
            .filter(|&next| next > begun)
            .unwrap_or(begun + ONE_ATTEMPT),
    );
    if !case.past(due + TWO_SWEEPS) {
        return None;
    }
    let requester = case.requester_name();
    let window = match deadline - case.report.at {
        left if left > 0 => format!("OpenClaw gives up in {}", span(left)),
        _ => "its deadline has passed".into(),
    };
    if case.report.requester_is_busy(case.index) && case.context.gateway.is_up() {
        let sentence = format!(
            "Finished {}, but a turn of {requester} has not taken the result; {window}.",
            case.ago(run.last_moment())
        );
        return Some(
            Diagnosis::new(
                Code::ParentBusy,
                Verdict::Suspect,
                due,
                Action::Resume,
                sentence,
            )
            .needing(Needs::GatewayUp),
        );
    }
    let sentence = format!(
        "Finished, but the attempt to tell {requester} was due {}{}; {window}.",
        case.ago(due),
        last_error(case)
    );
    Some(undelivered(
        case,
        Code::RetriesStopped,
        case.late(),
        due,
        sentence,
    ))
}

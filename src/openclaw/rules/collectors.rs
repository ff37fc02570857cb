//! Faults of collectors, whose record is their only output channel.

use crate::model::admission::{ACCEPTED, NOT_CALLED};
use crate::model::diagnosis::{Case, Diagnosis};
use crate::model::plan::Action;
use crate::model::{Code, Needs, Verdict};
use crate::model::{Execution, Outcome};
use crate::openclaw::timing::TWO_SWEEPS;
use crate::support::clock::{Millis, SECOND};

/// The record is written a moment after the end.
const RECORD_RACE: Millis = 5 * SECOND;

pub fn unrecorded(case: &Case) -> Option<Diagnosis> {
    let run = case.run;
    let ending = run
        .ending()
        .filter(|ending| run.lacks_record() && case.past(ending.ended_at + RECORD_RACE))?;
    let (code, cause) = match ending.outcome {
        _ if run.is_yielded() => (
            Code::CollectorYielded,
            "Yielded, but nothing resumes a collector",
        ),
        Outcome::Killed => (
            Code::CollectorUnrecorded,
            "Was killed, but left no collector record",
        ),
        _ => (
            Code::CollectorUnrecorded,
            "Ended, but left no collector record",
        ),
    };
    let slots = case.slots()?;
    let holds_slot = slots.leaked.contains(&case.index);
    let slot = match slots.limit {
        _ if !holds_slot => String::new(),
        Some(limit) => format!("; it holds 1 of {limit} slots"),
        None => "; it holds a slot".into(),
    };
    let sentence = format!("{cause}. {} waits forever{slot}.", case.requester_name());
    let went_well = matches!(ending.outcome, Outcome::Ok | Outcome::Unknown);
    let action = if went_well && run.completion.recoverable != Some(false) {
        Action::Admit
    } else {
        Action::Kill
    };
    let mut diagnosis = Diagnosis::new(code, Verdict::Stranded, ending.ended_at, action, sentence);
    if slots.running == 0 && slots.leaked.first() == Some(&case.index) {
        let is_full = slots
            .limit
            .is_none_or(|limit| slots.leaked.len() >= limit as usize);
        let starves = |&&queued: &&usize| {
            is_full || case.past(case.report.run(queued).created_at + TWO_SWEEPS)
        };
        diagnosis.fellows = slots
            .queued
            .iter()
            .filter(starves)
            .map(|&queued| (queued, Code::QueueStarved))
            .collect();
    }
    Some(diagnosis)
}

/// Queued behind nothing at all. A queue behind leaked slots belongs to the leak's finding.
pub fn starved(case: &Case) -> Option<Diagnosis> {
    if case.run.execution != Execution::Queued || !case.context.gateway.is_up() {
        return None;
    }
    let slots = case
        .slots()
        .filter(|slots| slots.running == 0 && slots.leaked.is_empty())?;
    let since = case.since_boot(
        case.run
            .created_at
            .max(case.requested_by(&case.run.requester).last_settled),
    );
    (slots.queued.first() == Some(&case.index) && case.past(since + TWO_SWEEPS)).then(|| {
        let sentence = format!(
            "Was queued {}, and has not started though its group runs nothing.",
            case.ago(case.run.created_at)
        );
        let fellows = slots
            .queued
            .iter()
            .map(|&queued| (queued, Code::QueueStarved))
            .collect();
        Diagnosis {
            fellows,
            ..Diagnosis::new(
                Code::QueueStarved,
                case.late(),
                since,
                Action::Kill,
                sentence,
            )
        }
    })
}

pub fn schema_failed(case: &Case) -> Option<Diagnosis> {
    let completion = &case.run.completion;
    let error = completion
        .record
        .as_ref()
        .filter(|record| &*record.status == "failed")?
        .schema_error
        .as_deref()?;
    let ending = case
        .run
        .ending()
        .filter(|ending| ending.outcome == Outcome::Ok && !error.ends_with(ACCEPTED))?;
    let (code, cause) = match error {
        NOT_CALLED if completion.result_bytes > 0 || completion.recoverable == Some(true) => (
            Code::SchemaNotOffered,
            "structured_output was not called; some backends never offer it",
        ),
        _ if completion.recoverable == Some(true) => {
            (Code::SchemaRejected, "an earlier value broke its schema")
        }
        _ => return None,
    };
    let (action, fit) = match completion.recoverable {
        Some(true) => (Action::Admit, "Its answer fits the schema."),
        None => (Action::Admit, "Its answer has not been checked yet."),
        Some(false) => (
            Action::Dismiss,
            "Its answer does not fit the schema: admit a corrected one, or dismiss.",
        ),
    };
    let sentence = format!("Answered, but was labelled failed because {cause}. {fit}");
    Some(
        Diagnosis::new(code, Verdict::Suspect, ending.ended_at, action, sentence)
            .needing(Needs::GatewayDown),
    )
}

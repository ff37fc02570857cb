//! Faults of collectors. A collector's record is the only way for its result to reach its parent.

use super::grace::delay_until_gateway_ready;
use crate::model::admission::{ACCEPTED, NOT_CALLED};
use crate::model::plan::Action;
use crate::model::rule::{Case, Check, Diagnosis};
use crate::model::{Code, Execution, Outcome, Slots, Verdict};
use crate::runtimes::openclaw::relations;
use crate::runtimes::openclaw::release::Feature;
use crate::runtimes::openclaw::timing::SWEEP_GRACE;
use crate::support::clock::{Millis, SECOND};

/// The gateway writes the record a moment after the run ends.
const RECORD_GRACE: Millis = 5 * SECOND;

/// The collector has ended, and left no record for its parent to read.
pub fn no_record(case: &Case) -> Check {
    let run = case.run;
    if !run.lacks_record() {
        return Check::Healthy;
    }
    let (Some(ending), Some(slots)) = (run.ending(), case.slots()) else {
        return Check::Healthy;
    };
    let is_ended_by_gateway = run.is_yielded() && case.context.has(Feature::EndsYieldedCollectors);
    let due = if is_ended_by_gateway {
        delay_until_gateway_ready(case, ending.ended_at) + SWEEP_GRACE
    } else {
        ending.ended_at + RECORD_GRACE
    };
    if !case.past(due) {
        return Check::Deferred(&[Code::CollectorYielded, Code::CollectorUnrecorded]);
    }
    let (code, cause) = if run.is_yielded() {
        (
            Code::CollectorYielded,
            "Yielded, but nothing resumes a collector",
        )
    } else if run.is_killed() {
        (
            Code::CollectorUnrecorded,
            "Was killed, but left no collector record",
        )
    } else {
        (
            Code::CollectorUnrecorded,
            "Ended, but left no collector record",
        )
    };
    let slot = match slots.limit {
        _ if !slots.leaked.contains(&case.index) => String::new(),
        Some(limit) => format!("; it holds 1 of {limit} slots"),
        None => "; it holds a slot".into(),
    };
    let parent = case.parent_name();
    let (verdict, sentence) = if is_ended_by_gateway && !case.context.gateway.is_up() {
        let outlook = "OpenClaw ends it by itself within a minute of its next start";
        (
            Verdict::Suspect,
            format!("{cause}. {outlook}; until then {parent} waits."),
        )
    } else {
        (
            Verdict::Stranded,
            format!("{cause}. {parent} waits forever{slot}."),
        )
    };
    let went_well = matches!(ending.outcome, Outcome::Ok | Outcome::Unknown);
    let action = if went_well && run.completion.recoverable != Some(false) {
        Action::Admit
    } else {
        Action::Kill
    };
    let diagnosis = Diagnosis::new(code, verdict, ending.ended_at, action, sentence);
    Check::Fault(diagnosis.affecting(queued_behind_leak(case, &slots), Code::QueueStarved))
}

/// The queued runs that wait for leaked slots. They join the finding of the first leak alone.
fn queued_behind_leak(case: &Case, slots: &Slots) -> Vec<usize> {
    if slots.running > 0 || slots.leaked.first() != Some(&case.index) {
        return Vec::new();
    }
    let are_all_leaked = slots
        .limit
        .is_none_or(|limit| slots.leaked.len() >= limit as usize);
    let has_waited_long = |queued| case.past(case.report.run(queued).created_at + SWEEP_GRACE);
    let queued = slots.queued.iter().copied();
    queued
        .filter(|&queued| are_all_leaked || has_waited_long(queued))
        .collect()
}

/// The collector is queued although no slot of its group is in use.
pub fn never_started(case: &Case) -> Check {
    if case.run.execution != Execution::Queued || case.row.superseded {
        return Check::Healthy;
    }
    let Some(slots) = case.slots() else {
        return Check::Healthy;
    };
    let siblings = case.children_of(&case.run.requester);
    let since = delay_until_gateway_ready(case, case.run.created_at.max(siblings.last_settled));
    // A queue behind leaked slots belongs to the finding of the leak.
    let is_group_idle = slots.running == 0 && slots.leaked.is_empty();
    let is_next = slots.queued.first() == Some(&case.index);
    if !(case.context.gateway.is_up() && is_group_idle && is_next && case.past(since + SWEEP_GRACE))
    {
        return Check::Deferred(&[Code::QueueStarved]);
    }
    let sentence = format!(
        "Was queued {}, and has not started though its group runs nothing.",
        case.ago(case.run.created_at)
    );
    let verdict = case.verdict_if_late();
    let diagnosis = Diagnosis::new(Code::QueueStarved, verdict, since, Action::Kill, sentence);
    Check::Fault(diagnosis.affecting(slots.queued.iter().copied(), Code::QueueStarved))
}

/// The collector gave an answer, but its record says that it failed its output schema.
pub fn wrongly_failed(case: &Case) -> Check {
    let completion = &case.run.completion;
    let (Some(record), Some(ending)) = (&completion.record, case.run.ending()) else {
        return Check::Healthy;
    };
    let Some(error) = record.schema_error.as_deref() else {
        return Check::Healthy;
    };
    if &*record.status != "failed" || ending.outcome != Outcome::Ok || error.ends_with(ACCEPTED) {
        return Check::Healthy;
    }
    if relations::was_handled_by_remedy(case.report, case.index) {
        return Check::Healthy;
    }
    let has_fitting_answer = completion.recoverable == Some(true);
    let (code, cause) =
        if error == NOT_CALLED && (completion.result_bytes > 0 || has_fitting_answer) {
            (
                Code::SchemaNotOffered,
                "structured_output was not called; some backends never offer it",
            )
        } else if has_fitting_answer {
            (Code::SchemaRejected, "an earlier value broke its schema")
        } else if completion.recoverable.is_none() {
            // The run's transcript has not been searched for an answer yet.
            return Check::Deferred(&[Code::SchemaNotOffered, Code::SchemaRejected]);
        } else {
            return Check::Healthy;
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
    Check::suspect(code, ending.ended_at, action, sentence)
}

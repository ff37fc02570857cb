//! Chooses the answer that a force-admit records.

use super::options::CannotPlan;
use crate::model::admission::{self, Admission, Collected, Output};
use crate::model::detail::{Answer, Detail};
use crate::model::{Ending, Execution, Outcome, Run};

/// The largest answer that we admit, which is also the most that OpenClaw captures.
pub const MAX_ANSWER_BYTES: usize = 100 << 10;

/// The given answer, or else the likeliest recovered one, that admission accepts had the run ended well.
pub fn choose_answer(
    run: &Run,
    given: Option<&Answer>,
    detail: &Detail,
) -> Result<(Answer, Option<Collected>), CannotPlan> {
    let ending = Ending {
        started_at: run.started_at(),
        ended_at: run.last_moment(),
        outcome: Outcome::Ok,
    };
    let run = &Run {
        execution: Execution::Ended(ending),
        ..run.clone()
    };
    let mut first_fault = None;
    for answer in given.map_or(detail.answers.as_slice(), std::slice::from_ref) {
        let output = Output {
            text: Some(&answer.text),
            structured: None,
            schema: detail.schema.as_ref(),
        };
        let fault = match admission::admit(run, output) {
            _ if answer.text.trim().is_empty() => "the answer is empty".into(),
            _ if answer.text.len() > MAX_ANSWER_BYTES => format!(
                "the answer is over the limit of {} KiB",
                MAX_ANSWER_BYTES >> 10
            ),
            Admission::Collected(Collected {
                schema_error: Some(error),
                ..
            }) => format!("the answer does not fit its outputSchema: {error}"),
            Admission::Collected(record) => return Ok((answer.clone(), Some(record))),
            _ => return Ok((answer.clone(), None)),
        };
        first_fault.get_or_insert(fault);
    }
    let fault = first_fault
        .unwrap_or_else(|| format!("no answer could be recovered{}", unread_notes(detail)));
    let other = if run.completion.record.is_some() {
        "dismiss"
    } else {
        "kill"
    };
    Err(CannotPlan {
        why: format!("{fault}; give one with --result, or {other} the run"),
        needs_answer: true,
    })
}

/// What could not be read of the run, to add to a sentence.
pub fn unread_notes(detail: &Detail) -> String {
    detail
        .notes
        .iter()
        .map(|note| format!(" ({note})"))
        .collect()
}

/// Whether any recovered answer could be admitted.
pub fn is_recoverable(run: &Run, detail: &Detail) -> bool {
    choose_answer(run, None, detail).is_ok()
}

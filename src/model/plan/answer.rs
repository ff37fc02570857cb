//! Chooses the answer that an admit records.

use super::options::CannotPlan;
use crate::model::admission::{self, Admission, Collected, Output};
use crate::model::detail::{Answer, Detail, TextDefect};
use crate::model::{Ending, Execution, Outcome, Run};

/// The largest answer that can be admitted.
pub const MAX_ANSWER_BYTES: usize = 100 << 10;

/// The given answer, or else the most likely recovered one that is valid, with its collector
/// record. A later text never takes the place of an answer that is damaged or too long.
pub fn choose_answer(
    run: &Run,
    given: Option<&Answer>,
    detail: &Detail,
) -> Result<(Answer, Option<Collected>), CannotPlan> {
    let succeeded = Run {
        execution: Execution::Ended(Ending {
            started_at: run.started_at(),
            ended_at: run.last_moment(),
            outcome: Outcome::Ok,
        }),
        ..run.clone()
    };
    let candidates = given.map_or(detail.answers.as_slice(), std::slice::from_ref);
    let mut first_problem = None;
    for answer in candidates {
        if let Some(problem) = why_not_whole(answer, detail) {
            first_problem = Some(problem);
            break;
        }
        match check_answer(&succeeded, answer, detail) {
            Ok(record) => return Ok((answer.clone(), record)),
            Err(problem) => first_problem.get_or_insert(problem),
        };
    }
    let problem = first_problem
        .unwrap_or_else(|| format!("no answer could be recovered{}", unread_notes(detail)));
    // A run that has its record is over, and not every runtime can dismiss one.
    let other_remedy = match run.completion.record {
        Some(_) => "",
        None => ", or kill the run",
    };
    Err(CannotPlan {
        why: format!("{problem}; give one with --result{other_remedy}"),
        needs_answer: true,
    })
}

/// Whether the run left an answer. The operator may still have to give a whole copy of a
/// collector's answer, which is no reason to advise a kill.
pub fn is_recoverable(run: &Run, detail: &Detail) -> bool {
    let needs_whole_copy = |answer| why_not_whole(answer, detail).is_some();
    choose_answer(run, None, detail).is_ok()
        || (run.completion.record.is_none() && detail.answers.iter().any(needs_whole_copy))
}

fn why_not_whole(answer: &Answer, detail: &Detail) -> Option<String> {
    if let Some(defect) = answer.defect {
        let cause = match defect {
            TextDefect::MissingTranscript => unread_notes(detail),
            _ => String::new(),
        };
        return Some(format!("the answer {}{cause}", defect.describe()));
    }
    let limit = MAX_ANSWER_BYTES >> 10;
    (answer.text.len() > MAX_ANSWER_BYTES)
        .then(|| format!("the answer is over the limit of {limit} KiB"))
}

/// The risks of admitting this answer on any runtime.
pub fn answer_risks(answer: &Answer, detail: &Detail) -> Vec<String> {
    if !answer.origin.is_guess() {
        return Vec::new();
    }
    let notes = unread_notes(detail);
    vec![format!(
        "The answer is a guess: the run never offered it as its result{notes}."
    )]
}

fn check_answer(run: &Run, answer: &Answer, detail: &Detail) -> Result<Option<Collected>, String> {
    if answer.text.trim().is_empty() {
        return Err("the answer is empty".into());
    }
    let output = Output {
        text: Some(&answer.text),
        structured: None,
        schema: detail.schema.as_ref(),
    };
    let Admission::Collected(record) = admission::admit(run, output) else {
        return Ok(None);
    };
    match &record.schema_error {
        Some(error) => Err(format!("the answer does not fit its outputSchema: {error}")),
        None => Ok(Some(record)),
    }
}

/// What could not be read of the run, to add to a sentence.
fn unread_notes(detail: &Detail) -> String {
    detail
        .notes
        .iter()
        .map(|note| format!(" ({note})"))
        .collect()
}

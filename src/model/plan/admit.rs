//! Force-admit: applies the core's admission to a run that OpenClaw left behind.

use super::planner::{Refused, Target, Way, Ways, touch};
use super::{Call, Edit, Effect, deliver, messages};
use crate::model::admission::{self, Admission, Collected, Output};
use crate::model::detail::{Answer, Detail, Origin};
use crate::model::{Dialect, Ending, Execution, Outcome, Run};

/// The largest answer that we admit, which is also the most that OpenClaw captures.
pub const MAX_ANSWER_BYTES: usize = 100 << 10;
/// OpenClaw cuts a turn's reply at this many characters.
const REPLY_LIMIT: usize = 4096;

pub(super) fn admit(target: &Target) -> Result<Ways, Refused> {
    let Target {
        report,
        index,
        run,
        intent,
        ..
    } = *target;
    if report.is_owed(index) && intent.answer.is_none() {
        return deliver::redeliver(target);
    }
    admissible(target)?;
    let detail = (target.details)(run)?;
    let (answer, record) = choose(run, intent.answer.as_ref(), &detail)?;

    let effect = Effect::Admitted { id: run.id.clone() };
    let touches = vec![touch(run, "admitted")];
    let guess = answer.origin.is_guess().then(|| {
        format!(
            "The answer is a guess: the run never offered it as its result{}.",
            unread(&detail)
        )
    });
    let live = live_risks(target, &detail, &answer).map(|risks| {
        let structured = record
            .as_ref()
            .and_then(|record| record.structured.as_ref());
        let message =
            structured.map_or_else(|| messages::restate(&answer.text), messages::resubmit);
        let operations = vec![Call::Send {
            session: run.session.clone(),
            message,
        }];
        Way {
            operations,
            touches: touches.clone(),
            risks: guess.iter().cloned().chain(risks).collect(),
            effect: effect.clone(),
        }
    });
    let untold = match record {
        Some(_) => {
            "The edit tells nobody: the parent must call agents_wait again within an hour, or OpenClaw deletes the result. `resume` nudges it once the gateway is up."
        }
        None => {
            "The gateway announces it at its next start, which must come within 30 minutes of the edit."
        }
    };
    let operations = vec![Edit::Admit {
        id: run.id.clone(),
        text: answer.text.clone(),
        record,
    }];
    let offline = Way {
        operations,
        touches,
        risks: guess.into_iter().chain([untold.into()]).collect(),
        effect,
    };
    Ok(Ways {
        live,
        offline: Ok(offline),
        answer: Some(answer),
        candidates: detail.answers,
    })
}

fn admissible(target: &Target) -> Result<(), Refused> {
    let Target {
        report,
        index,
        run,
        intent,
        ..
    } = *target;
    let ending = run
        .ending()
        .ok_or("it has not ended, so admitting it would report early; wait, or kill it")?;
    if let Some(record) = &run.completion.record {
        return match record.schema_error.is_some() && ending.outcome == Outcome::Ok {
            true => Ok(()),
            false => Err(format!("it already has a collector record ({})", record.status).into()),
        };
    }
    if run.collector().is_some() {
        return Ok(());
    }
    if !run.is_yielded() && !report.is_owed(index) {
        return Err("it has finished, and owes nothing".into());
    }
    let waking = report
        .children(index)
        .any(|child| report.run(child).wake.is_some() && report.rows[child].finding.is_none());
    if report.rows[index].pending_descendants > 0 || waking || report.has_work_below(index) {
        return Err("it is waiting for its children, so admitting it would report early".into());
    }
    if intent.answer.is_none() && report.children(index).any(|child| report.is_owed(child)) {
        return Err("it has not seen its children's results, so admitting it would report early; resume it instead".into());
    }
    Ok(())
}

/// The given answer, or else the likeliest recovered one, that admission accepts had the run ended well.
pub(super) fn choose(
    run: &Run,
    given: Option<&Answer>,
    detail: &Detail,
) -> Result<(Answer, Option<Collected>), Refused> {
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
    let fault =
        first_fault.unwrap_or_else(|| format!("no answer could be recovered{}", unread(detail)));
    let other = if run.completion.record.is_some() {
        "dismiss"
    } else {
        "kill"
    };
    Err(Refused {
        why: format!("{fault}; give one with --result, or {other} the run"),
        needs_answer: true,
    })
}

fn unread(detail: &Detail) -> String {
    detail
        .notes
        .iter()
        .map(|note| format!(" ({note})"))
        .collect()
}

/// Whether any recovered answer could be admitted.
pub fn is_recoverable(run: &Run, detail: &Detail) -> bool {
    choose(run, None, detail).is_ok()
}

fn live_risks(target: &Target, detail: &Detail, answer: &Answer) -> Result<Vec<String>, String> {
    let run = target.run;
    if run.completion.record.is_some() || (run.is_finished() && run.collector().is_none()) {
        return Err("No call replaces a finished result with an exact one.".into());
    }
    let mut risks = vec![
        "It costs a model turn in an agent that has tools, and the model may reword the answer. Staging admits the exact text with no turn.".to_owned(),
    ];
    if detail.schema.is_some()
        && detail.cli_backend.is_some()
        && target.report.context().dialect < Dialect::Continuation
    {
        risks.push("This backend never offers structured_output, so the parent will get the answer labelled failed. Staging admits it as done.".into());
    }
    if answer.text.chars().count() > REPLY_LIMIT {
        risks.push(format!(
            "OpenClaw may cut the reply at {REPLY_LIMIT} characters."
        ));
    }
    if answer.origin != Origin::Operator && run.is_killed() {
        risks.push("Its task stays cancelled.".into());
    }
    Ok(risks)
}

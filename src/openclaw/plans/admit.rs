//! Force-admit: applies the core's admission to a run that OpenClaw left behind.

use super::{deliver, messages};
use crate::model::Outcome;
use crate::model::detail::{Answer, Detail, Origin};
use crate::model::plan::{Call, Edit, Effect};
use crate::model::plan::{CannotPlan, PlanTarget, RouteOption, RouteOptions, touch};
use crate::model::plan::{choose_answer, unread_notes};
use crate::openclaw::release::Feature;

/// OpenClaw cuts a turn's reply at this many characters.
const REPLY_LIMIT: usize = 4096;

pub(super) fn admit(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let PlanTarget {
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
    let (answer, record) = choose_answer(run, intent.answer.as_ref(), &detail)?;

    let effect = Effect::Admitted { id: run.id.clone() };
    let touches = vec![touch(run, "admitted")];
    let guess = answer.origin.is_guess().then(|| {
        format!(
            "The answer is a guess: the run never offered it as its result{}.",
            unread_notes(&detail)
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
        RouteOption {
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
    let offline = RouteOption {
        operations,
        touches,
        risks: guess.into_iter().chain([untold.into()]).collect(),
        effect,
    };
    Ok(RouteOptions {
        live,
        offline: Ok(offline),
        answer: Some(answer),
        candidates: detail.answers,
    })
}

fn admissible(target: &PlanTarget) -> Result<(), CannotPlan> {
    let PlanTarget {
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

fn live_risks(
    target: &PlanTarget,
    detail: &Detail,
    answer: &Answer,
) -> Result<Vec<String>, String> {
    let run = target.run;
    if run.completion.record.is_some() || (run.is_finished() && run.collector().is_none()) {
        return Err("No call replaces a finished result with an exact one.".into());
    }
    let mut risks = vec![
        "It costs a model turn in an agent that has tools, and the model may reword the answer. Staging admits the exact text with no turn.".to_owned(),
    ];
    if detail.schema.is_some()
        && detail.cli_backend.is_some()
        && !target.report.context().has(Feature::CliStructuredOutput)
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

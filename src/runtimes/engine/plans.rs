//! Remedies for the engine's runs. All steps of a plan are made in one transaction.

use crate::model::plan::{
    Action, Call, CannotPlan, Change, Effect, PlanTarget, RouteOption, RouteOptions, answer_risks,
    choose_answer, touch,
};
use crate::model::{Execution, Outcome, Run};

const STARTS_OTHERS: &str =
    "A parent that waits for it, and queued runs that this plan does not end, may start.";

pub(super) fn route_options(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    match target.intent.action {
        _ if target.run.is_nested() => Err(target.why_not_for_nested().into()),
        Action::Admit => admit(target),
        Action::Kill => kill(target),
        Action::Resume => settle(target.run),
        Action::Retry => retry(target.run),
        Action::Send => send(target),
        Action::Redeliver | Action::Dismiss => Err(
            "the engine keeps each result in its parent's inbox until it is read; admit, kill and retry apply".into(),
        ),
    }
}

fn transition(runs: &[&Run], change: Change, risks: Vec<String>, effect: Effect) -> RouteOptions {
    let option = RouteOption {
        operations: vec![Call::Engine],
        touches: runs.iter().map(|run| touch(run, change)).collect(),
        risks,
        effect,
    };
    RouteOptions::new(Ok(option), Err("the engine's store is never edited".into()))
}

fn kill(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let PlanTarget { report, index, .. } = *target;
    let mut runs = vec![target.run];
    if !target.routes_only || target.run.is_finished() {
        let descendants = report.descendants(index, |_| true);
        runs.extend(descendants.map(|row| report.run(row)));
    }
    // A nested run ends with the process of the run above it.
    runs.retain(|run| !run.is_finished() && !run.is_nested());
    if runs.is_empty() {
        return Err("it has finished, and so has everything under it".into());
    }
    let ids = runs.iter().map(|run| run.id.clone()).collect();
    let risks = vec![STARTS_OTHERS.into()];
    let effect = Effect::Stopped { ids };
    Ok(transition(&runs, Change::Killed, risks, effect))
}

fn admit(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let run = target.run;
    let mut risks = Vec::new();
    match &run.execution {
        Execution::Ended(ending) if ending.outcome == Outcome::Ok => {
            return Err("it has finished well, and its result was admitted".into());
        }
        Execution::Ended(_) => risks.push("Its parent may already have read the failure.".into()),
        Execution::Running { .. } => {
            risks.push("It is still working; its processes are ended.".into());
        }
        _ => {}
    }
    let detail = (target.details)(run)?;
    let (answer, _) = choose_answer(run, target.intent.answer.as_ref(), &detail)?;
    risks.extend(answer_risks(&answer, &detail));
    risks.push(STARTS_OTHERS.into());
    let effect = Effect::Admitted {
        id: run.id.clone(),
        parent_not_waiting: false,
        lacks_structured: false,
    };
    Ok(RouteOptions {
        answer: Some(answer),
        candidates: detail.answers,
        ..transition(&[run], Change::Admitted, risks, effect)
    })
}

fn settle(run: &Run) -> Result<RouteOptions, CannotPlan> {
    if !matches!(run.execution, Execution::Interrupted { .. }) {
        return Err(
            "the engine resumes a run by itself; only one whose supervisor died needs this".into(),
        );
    }
    let risks = vec![
        "What is left of its processes is ended. A result that it finished is kept; \
         otherwise a first turn fails, and a later one is run again."
            .into(),
        STARTS_OTHERS.into(),
    ];
    let effect = Effect::Recovered { id: run.id.clone() };
    Ok(transition(&[run], Change::Recovered, risks, effect))
}

fn retry(run: &Run) -> Result<RouteOptions, CannotPlan> {
    if matches!(run.execution, Execution::Interrupted { .. }) {
        return Err("its supervisor has died; `unstrand fix --all` keeps its result or fails it, and a failed run can then be retried".into());
    }
    let Execution::Ended(ending) = &run.execution else {
        return Err("it has not ended, and only a failed run can be retried".into());
    };
    let record = run.completion.record.as_ref();
    let failed_its_schema = record.is_some_and(|record| record.schema_error.is_some());
    if ending.outcome == Outcome::Ok && !failed_its_schema {
        return Err("it has not failed, and a retry would overwrite its result".into());
    }
    let risks = vec![
        "Its task starts again, with its spawner's environment. It may repeat what the failed attempt did."
            .into(),
        "Its parent may already have read the failure.".into(),
    ];
    let effect = Effect::Retried {
        id: run.id.clone(),
        failed_at: ending.ended_at,
    };
    Ok(transition(&[run], Change::Retried, risks, effect))
}

fn send(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let run = target.run;
    let text = target.intent.checked_message()?;
    if run.is_finished() {
        return Err("it has ended; if it failed, retry it".into());
    }
    let risks = vec![
        "A Claude child reads the message in its current turn. A command is run once more, with the message as its input. That output becomes its result, and `logs` keeps the earlier one.".into(),
    ];
    let effect = Effect::MessageReceived {
        session: run.session.clone(),
        text: text.into(),
        reply_to_chat: false,
    };
    Ok(transition(&[run], Change::Messaged, risks, effect))
}

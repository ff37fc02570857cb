//! Remedies for the engine's runs. Each is one transition, made at once.

use crate::model::plan::{Action, Call, Effect, RouteOption, RouteOptions, choose_answer};
use crate::model::plan::{CannotPlan, PlanTarget, touch};
use crate::model::{Execution, Outcome};

const FREES_SLOTS: &str =
    "Queued runs, and a parent that waits for it, may start, with your environment.";

pub(super) fn route_options(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let PlanTarget { run, intent, .. } = *target;
    let mut step = RouteOption {
        operations: vec![Call::Engine],
        touches: Vec::new(),
        risks: Vec::new(),
        effect: Effect::Settled { id: run.id.clone() },
    };
    let mut options = RouteOptions::new(
        Err(String::new()),
        Err("the engine's store is never edited".into()),
    );
    match (intent.action, &run.execution) {
        (Action::Kill, _) => kill(target, &mut step)?,
        (Action::Admit, _) => force_admit(target, &mut step, &mut options)?,
        (Action::Resume, Execution::Interrupted { .. }) => {
            step.touches.push(touch(run, "settled"));
            step.risks.push(
                "What is left of its processes is ended. A result that it finished is kept; \
                 otherwise a first turn fails, and a later one is run again."
                    .into(),
            );
        }
        (Action::Resume, _) => {
            return Err(
                "the engine resumes a run by itself; only one whose supervisor died needs this"
                    .into(),
            );
        }
        (Action::Redeliver | Action::Dismiss, _) => {
            return Err("the engine keeps each result in its parent's inbox until it is read; admit and kill apply".into());
        }
    }
    step.risks.push(FREES_SLOTS.into());
    options.live = Ok(step);
    Ok(options)
}

fn kill(target: &PlanTarget, step: &mut RouteOption<Call>) -> Result<(), CannotPlan> {
    let PlanTarget { report, index, .. } = *target;
    let subtree = [index]
        .into_iter()
        .chain(report.descendants(index, |_| true));
    let doomed = subtree
        .map(|row| report.run(row))
        .filter(|run| !run.is_finished());
    step.touches = doomed.map(|run| touch(run, "killed")).collect();
    if step.touches.is_empty() {
        return Err("it has finished, and so has everything under it".into());
    }
    let ids = step.touches.iter().map(|touch| touch.id.clone()).collect();
    step.effect = Effect::Stopped { ids };
    Ok(())
}

fn force_admit(
    target: &PlanTarget,
    step: &mut RouteOption<Call>,
    options: &mut RouteOptions,
) -> Result<(), CannotPlan> {
    let PlanTarget { run, intent, .. } = *target;
    match &run.execution {
        Execution::Ended(ending) if ending.outcome == Outcome::Ok => {
            return Err("it has finished well, and its result was admitted".into());
        }
        Execution::Ended(_) => step
            .risks
            .push("Its parent may already have read the failure.".into()),
        Execution::Running { .. } => step
            .risks
            .push("It is still working; its processes are ended.".into()),
        _ => {}
    }
    let detail = (target.details)(run)?;
    let (answer, _) = choose_answer(run, intent.answer.as_ref(), &detail)?;
    if answer.origin.is_guess() {
        step.risks
            .push("The answer is a guess: the run never offered it as its result.".into());
    }
    options.answer = Some(answer);
    options.candidates = detail.answers;
    step.touches.push(touch(run, "admitted"));
    step.effect = Effect::Admitted { id: run.id.clone() };
    Ok(())
}

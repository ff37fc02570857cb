//! Remedies for the engine's runs. Each is one transition, made at once.

use super::planner::{Refused, Target, touch};
use super::{Action, Call, Effect, Intent, Route, Step, admit};
use crate::model::{Execution, Outcome};

const FREES_SLOTS: &str =
    "Queued runs, and a parent that waits for it, may start, with your environment.";

pub(super) fn step(target: &Target) -> Result<Step, Refused> {
    let Target { run, intent, .. } = *target;
    let mut step = Step {
        intent: Intent {
            answer: None,
            ..intent.clone()
        },
        label: run.name().into(),
        route: Route::Engine,
        touches: Vec::new(),
        calls: vec![Call::Engine],
        edits: Vec::new(),
        candidates: Vec::new(),
        risks: Vec::new(),
        effect: Effect::Settled { id: run.id.clone() },
    };
    match (intent.action, &run.execution) {
        (Action::Kill, _) => kill(target, &mut step)?,
        (Action::Admit, _) => force_admit(target, &mut step)?,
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
    Ok(step)
}

fn kill(target: &Target, step: &mut Step) -> Result<(), Refused> {
    let Target { report, index, .. } = *target;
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

fn force_admit(target: &Target, step: &mut Step) -> Result<(), Refused> {
    let Target { run, intent, .. } = *target;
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
    let (answer, _) = admit::choose(run, intent.answer.as_ref(), &detail)?;
    if answer.origin.is_guess() {
        step.risks
            .push("The answer is a guess: the run never offered it as its result.".into());
    }
    (step.intent.answer, step.candidates) = (Some(answer), detail.answers);
    step.touches.push(touch(run, "admitted"));
    step.effect = Effect::Admitted { id: run.id.clone() };
    Ok(())
}

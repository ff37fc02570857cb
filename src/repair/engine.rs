//! The route for the engine. All steps are journalled and taken together, so the
//! runtime starts nothing between two of them, and the cost grows only with their number.

use anyhow::Result;
use foldhash::HashMap;

use super::calling::POLL_INTERVAL;
use super::deadline::Deadline;
use super::job::RemedyJob;
use super::outcome;
use crate::model::plan::{Action, Route, Step};
use crate::model::{Id, Report};
use crate::monitor;
use crate::source::entry::Status;
use crate::support::clock::{self, Clock, Millis};
use crate::support::text::count;

pub fn take_steps(job: &mut RemedyJob) {
    if open_results(job).is_empty() {
        return;
    }
    let began_at = clock::now();
    let Err(error) = perform(job).and_then(|()| wait_for_effects(job, began_at)) else {
        return;
    };
    for index in open_results(job) {
        if job.result(index).status == Status::Started {
            job.conclude(index, Status::Failed, &format!("{error:#}"));
        } else {
            job.conclude(
                index,
                Status::Refused,
                &format!("nothing was sent: {error:#}"),
            );
        }
    }
}

fn open_results(job: &RemedyJob) -> Vec<usize> {
    job.open_on(&[Route::Engine])
}

fn perform(job: &mut RemedyJob) -> Result<()> {
    job.ensure_not_interrupted()?;
    let report = job.read()?;
    job.add_late_kills(&report);
    let (indices, steps): (Vec<usize>, Vec<Step>) = plan_again(job, &report).into_iter().unzip();
    let subject = match &steps[..] {
        [] => return Ok(()),
        [only] => only.label.clone(),
        many => count(many.len(), "run"),
    };
    let source = job.source;
    let outcomes = source
        .operator()?
        .perform_all(&steps, &report, &mut |what| {
            for &index in &indices {
                job.result_mut(index).status = Status::Started;
            }
            job.log_step(&format!("{subject}: {what}"))
        })?;
    for (index, outcome) in indices.into_iter().zip(outcomes) {
        if let Err(error) = outcome {
            job.conclude(index, Status::Failed, &format!("{error:#}"));
        }
    }
    Ok(())
}

/// Concludes the results that no longer fit. Returns the steps to take, each with its result.
fn plan_again(job: &mut RemedyJob, report: &Report) -> Vec<(usize, Step)> {
    let open = open_results(job);
    let plan = job.plan_again(&open, report);
    let index_of: HashMap<Id, usize> = open
        .into_iter()
        .map(|index| (job.result(index).intent.id.clone(), index))
        .collect();
    for refusal in plan.refusals {
        let Some(&index) = index_of.get(&refusal.intent.id) else {
            continue;
        };
        let has_ended = report
            .find(&refusal.intent.id)
            .is_some_and(|run| run.is_finished());
        if refusal.intent.action == Action::Kill && has_ended {
            job.conclude(index, Status::Done, "it had ended before the kill");
        } else {
            let why = format!("it no longer fits: {}", refusal.why);
            job.conclude(index, Status::Refused, &why);
        }
    }
    let mut steps = Vec::new();
    for step in plan.steps {
        let Some(&index) = index_of.get(&step.intent.id) else {
            continue;
        };
        match job.adopt(index, &step) {
            Ok(()) => steps.push((index, step)),
            Err(why) => job.conclude(index, Status::Refused, &why),
        }
    }
    steps
}

fn wait_for_effects(job: &mut RemedyJob, since: Millis) -> Result<()> {
    let deadline = Deadline::after(job.options.effect_timeout, &job.options.interrupt);
    loop {
        // The effect comes in real time, whatever `--at` says.
        let report = monitor::read(job.source, Clock::System)?;
        let is_late = deadline.has_passed();
        for index in open_results(job) {
            conclude_if_known(job, index, &report, since, is_late);
        }
        if open_results(job).is_empty() {
            return Ok(());
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn conclude_if_known(
    job: &mut RemedyJob,
    index: usize,
    report: &Report,
    since: Millis,
    is_late: bool,
) {
    let source = job.source;
    let Some(effect) = job.record.effects[index].clone() else {
        return job.conclude(index, Status::Failed, "it has no effect to wait for");
    };
    if let Some(seen) = outcome::look_for(source, &effect, report, since) {
        let result = job.result_mut(index);
        outcome::record_calls(source, result, report, true);
        outcome::conclude_call(source, result, &effect, seen, report);
        job.announce(index);
    } else if let Some(why) = effect.failure(report) {
        job.conclude(index, Status::Failed, &why);
    } else if is_late {
        let why = format!("it was not seen in time that {}", effect.describe());
        job.conclude(index, Status::Failed, &why);
    }
}

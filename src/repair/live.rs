//! The routes for a gateway that is up, and for a program that has none: choose the next step,
//! plan it again, and take it.

use anyhow::{Result, ensure};

use super::calling::{self, CallOutcome};
use super::job::RemedyJob;
use super::{direct_calls, outcome, telling};
use crate::model::Report;
use crate::model::plan::kill_order::{self, QueuedKills};
use crate::model::plan::{Action, Change, Effect, Route, Step, Touch};
use crate::runtimes::admitted_run_deleted_at;
use crate::source::entry::Status;
use crate::support::clock;

/// A kill is planned again this often if its run changes under it.
const KILL_ATTEMPTS: usize = 3;
/// A parent could answer each kill with a new spawn, so a kill gives up once runs have joined this often.
const LATE_ROUNDS: usize = 200;

#[derive(Debug, thiserror::Error)]
#[error("nothing was sent: the run has changed just now; look at it again")]
struct RunChanged;

pub fn make_calls(job: &mut RemedyJob) {
    let mut admits = Vec::new();
    // Whatever stopped one call, such as a wrong token, would stop the rest too.
    if let Err(error) = take_steps(job, &mut admits) {
        let why = format!("nothing was sent: {error:#}");
        job.conclude_all(&planned(job), Status::Refused, &why);
    }
    telling::tell_parents(job, &admits);
    telling::end(job);
}

/// The results whose steps have not begun.
fn planned(job: &RemedyJob) -> Vec<usize> {
    let mut open = job.open_on(&[Route::Rpc, Route::Direct]);
    open.retain(|&index| job.result(index).status == Status::Planned);
    open
}

/// Fails only if nothing was sent for the step that is next. `admits` gets those whose parents
/// may still have to be told.
fn take_steps(job: &mut RemedyJob, admits: &mut Vec<usize>) -> Result<()> {
    if planned(job).is_empty() {
        return Ok(());
    }
    let mut late_rounds = 0;
    loop {
        let report = job.read()?;
        let known = job.record.entry.results.len();
        job.add_late_kills(&report);
        late_rounds += usize::from(job.record.entry.results.len() > known);
        let Some(index) = next_result(job, &report) else {
            return Ok(());
        };
        job.ensure_not_interrupted()?;
        ensure!(
            late_rounds <= LATE_ROUNDS,
            "its parent goes on spawning; stop the parent, and then kill the rest"
        );
        match queued_survivor(job, index, &report) {
            Some(label) => {
                let why = format!(
                    "nothing was sent: {label} is still queued, and this kill could start it"
                );
                job.conclude(index, Status::Refused, &why);
            }
            None => take_step(job, index, report, admits)?,
        }
    }
}

/// The order of kills follows the queue as it is now, and not as it was when they were planned.
fn next_result(job: &RemedyJob, report: &Report) -> Option<usize> {
    planned(job)
        .into_iter()
        .min_by_key(|&index| kill_order::rank(report, &job.result(index).touches))
}

/// The label of a queued run that an earlier step failed to kill, if this step would free a slot.
fn queued_survivor(job: &RemedyJob, index: usize, report: &Report) -> Option<String> {
    let touches = &job.result(index).touches;
    let kills = touches.iter().any(|touch| touch.change == Change::Killed);
    if !kills || QueuedKills::of(report, touches) == QueuedKills::All {
        return None;
    }
    job.record
        .entry
        .results
        .iter()
        .filter(|result| matches!(result.status, Status::Refused | Status::Failed))
        .flat_map(|result| &result.touches)
        .find(|&touch| QueuedKills::of(report, std::slice::from_ref(touch)) == QueuedKills::All)
        .map(|touch| touch.label.clone())
}

/// Fails only if nothing was sent.
fn take_step(
    job: &mut RemedyJob,
    index: usize,
    mut report: Report,
    admits: &mut Vec<usize>,
) -> Result<()> {
    let is_kill = job.result(index).intent.action == Action::Kill;
    let mut attempts_left = if is_kill { KILL_ATTEMPTS } else { 1 };
    loop {
        attempts_left -= 1;
        let step = match recheck(job, index, &report) {
            Ok(step) => step,
            Err(why) => {
                job.result_mut(index).is_plan_outdated = true;
                conclude_unneeded(job, index, &report, &why);
                return Ok(());
            }
        };
        let made = calling::make(job, &step, &report, &mut |job| begin(job, index, &step));
        if step.stops_runs_directly()
            && !made
                .as_ref()
                .is_ok_and(|outcome| outcome.status == Status::Done)
            && let Err(error) = direct_calls::unmark_survivors(job.source, &step)
        {
            let warning = format!("a later crash may show as this kill: {error:#}");
            job.result_mut(index).warnings.push(warning);
        }
        match made {
            Ok(outcome) if outcome.is_stranded && attempts_left > 0 => {}
            Ok(mut outcome) => {
                if step.stops_runs_directly() {
                    outcome = stop_the_rest(job, index, &step, outcome);
                }
                conclude(job, index, &step, &report, outcome, admits);
                return Ok(());
            }
            Err(error) if !error.is::<RunChanged>() => {
                job.result_mut(index).status = Status::Planned;
                return Err(error);
            }
            Err(error) if attempts_left == 0 => {
                job.result_mut(index).is_plan_outdated = true;
                job.conclude(index, Status::Refused, &error.to_string());
                return Ok(());
            }
            Err(_) => {}
        }
        report = job.read()?;
    }
}

/// Stops the children and the commands that began while the kill was under way, or that it has left.
/// Returns the outcome of the whole kill.
fn stop_the_rest(
    job: &mut RemedyJob,
    index: usize,
    first: &Step,
    mut outcome: CallOutcome,
) -> CallOutcome {
    job.result_mut(index).touches.clone_from(&first.touches);
    for round in 0..=KILL_ATTEMPTS {
        let (Status::Done, Some(report)) = (outcome.status, &outcome.report) else {
            break;
        };
        let rest = job.plan_again(&[index], report).steps.pop();
        // A supervisor may have started the program again, and nobody has asked to end that one.
        let Some(rest) = rest.filter(|rest| rest.program_calls().next().is_none()) else {
            break;
        };
        if round == KILL_ATTEMPTS {
            outcome.status = Status::Failed;
            outcome.seen =
                "it goes on starting work; kill it again, or stop it in its terminal".into();
            break;
        }
        let touches = &mut job.result_mut(index).touches;
        let is_new = |touch: &&Touch| touches.iter().all(|known| known.id != touch.id);
        let new_touches = Vec::from_iter(rest.touches.iter().filter(is_new).cloned());
        touches.extend(new_touches);
        match calling::make(job, &rest, report, &mut |_| Ok(())) {
            Ok(later) if later.status == Status::Done => outcome.report = later.report,
            // A turn that has just ended cannot be interrupted.
            Ok(later) if later.status == Status::Refused => {
                outcome.report = job.read().ok().or(outcome.report)
            }
            later => {
                outcome.status = Status::Failed;
                outcome.seen =
                    later.map_or_else(|error| format!("{error:#}"), |result| result.seen);
            }
        }
    }
    outcome
}

/// The login came first, and may have taken a minute. So the step is checked once more.
fn begin(job: &mut RemedyJob, index: usize, step: &Step) -> Result<()> {
    job.ensure_not_interrupted()?;
    let report = job.read()?;
    // What such a kill misses is stopped afterwards.
    let is_same = |now: Step| step.stops_runs_directly() || now.calls == step.calls;
    let is_current = recheck(job, index, &report).is_ok_and(is_same);
    ensure!(is_current, RunChanged);
    outcome::keep_answer(job.source, job.result(index), &report)?;
    job.result_mut(index).status = Status::Started;
    Ok(())
}

/// Plans the step again, because a message to a run that has finished would overwrite its result.
fn recheck(job: &mut RemedyJob, index: usize, report: &Report) -> Result<Step, String> {
    let mut plan = job.plan_again(&[index], report);
    let Some(step) = plan.steps.pop() else {
        let why = plan.refusals.pop().map(|refusal| refusal.why);
        return Err(format!("it no longer fits: {}", why.unwrap_or_default()));
    };
    job.adopt(index, &step)?;
    Ok(step)
}

/// A run may have ended by itself, and an earlier step may have done this one's work. But neither
/// admits this run's answer.
fn conclude_unneeded(job: &mut RemedyJob, index: usize, report: &Report, why: &str) {
    let follows_others = !job.record.entry.log.is_empty();
    let seen = match &job.record.effects[index] {
        Some(effect @ (Effect::Stopped { .. } | Effect::NotRunning { .. })) => effect
            .confirmation(report)
            .map(|_| "it had ended before the kill".into()),
        Some(Effect::Admitted { .. }) | None => None,
        Some(effect) => effect
            .confirmation(report)
            .filter(|_| follows_others)
            .map(|seen| format!("after an earlier step, {seen}")),
    };
    match seen {
        Some(seen) => job.conclude(index, Status::Done, &seen),
        None => job.conclude(index, Status::Refused, why),
    }
}

fn conclude(
    job: &mut RemedyJob,
    index: usize,
    step: &Step,
    report: &Report,
    outcome: CallOutcome,
    admits: &mut Vec<usize>,
) {
    if let Err(why) = revive_parent(job, step) {
        let why = format!(
            "its parent was aborted and may not have been revived, which a second `resume` does: {why}"
        );
        return job.conclude(index, Status::Failed, &why);
    }
    let is_admit = matches!(step.effect, Effect::Admitted { .. });
    let source = job.source;
    let result = job.result_mut(index);
    result.warnings.extend(outcome.warning);
    result.status = outcome.status;
    result.seen = outcome.seen.clone();
    let mut has_ended = false;
    if let Some(report) = &outcome.report {
        has_ended = true;
        outcome::record_calls(source, result, report, outcome.status != Status::Failed);
        if outcome.status == Status::Done {
            outcome::conclude_call(source, result, &step.effect, outcome.seen, report);
        }
    } else if outcome.status == Status::Refused {
        outcome::forget_answer(source, result);
    } else if is_admit && outcome.is_stranded && telling::end_run(job, index) {
        has_ended = true;
        job.result_mut(index).tell_parent_by = admitted_run_deleted_at(report, clock::now());
    }
    if !is_admit || !has_ended {
        job.announce(index);
    } else if job.result(index).status == Status::Failed {
        // The parent may be acting on a wrong answer already.
        telling::tell_parents(job, &[index]);
    } else {
        admits.push(index);
    }
}

/// Revives a parent that the step aborted. It comes after the wait, because the turn that
/// receives the result would otherwise consume the message.
fn revive_parent(job: &mut RemedyJob, step: &Step) -> Result<(), String> {
    if !matches!(step.effect, Effect::ParentRevived { .. }) {
        return Ok(());
    }
    let report = job.read().map_err(|error| format!("{error:#}"))?;
    let Some(follow_up) = step.follow_up_step(&report) else {
        return Ok(());
    };
    match calling::make(job, &follow_up, &report, &mut |_| Ok(())) {
        Ok(outcome) if outcome.status == Status::Done => Ok(()),
        Ok(outcome) => Err(outcome.seen),
        Err(error) => Err(format!("{error:#}")),
    }
}

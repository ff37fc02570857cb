//! Ends a live admit: sees that the parent has read the answer, or else sends it the answer.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use foldhash::HashSet;

use super::calling::{self, CallOutcome, POLL_INTERVAL};
use super::deadline::Deadline;
use super::job::RemedyJob;
use super::{outcome, planning};
use crate::model::plan::{Action, Change, Intent, Step};
use crate::model::{Id, Report};
use crate::source::entry::{RunResult, Status};

/// A parent that polls its collectors may be between two calls to `agents_wait` for this long.
const BETWEEN_WAITS: Duration = Duration::from_secs(15);

/// Concludes admits whose runs have ended. Each parent gets at most one message.
pub fn tell_parents(job: &mut RemedyJob, admits: &[usize]) {
    if admits.is_empty() {
        return;
    }
    if let Ok(report) = job.read() {
        find_unread_records(job, admits, &report);
    }
    let mut tried = HashSet::default();
    for &index in admits {
        let result = job.result(index);
        if result.tell_parent_by.is_none() || tried.contains(&result.intent.id) {
            continue;
        }
        let id = result.intent.id.clone();
        // A wrong answer is corrected even after a signal.
        let may_begin = match result.status {
            Status::Failed => Ok(()),
            _ => job.ensure_not_interrupted(),
        };
        let sent = may_begin.and_then(|()| take_extra_step(job, Action::Resume, &id));
        let mut covered = HashSet::from_iter([id]);
        if let Ok((step, outcome)) = &sent {
            let relayed = step
                .touches
                .iter()
                .filter(|touch| touch.change == Change::Relayed);
            covered.extend(relayed.map(|touch| touch.id.clone()));
            record_message(job, index, step, outcome);
        }
        for &other in admits {
            let result = job.result_mut(other);
            if result.tell_parent_by.is_some() && covered.contains(&result.intent.id) {
                conclude(result, sent.as_ref().map(|(_, outcome)| outcome));
            }
        }
        tried.extend(covered);
    }
    for &index in admits {
        job.announce(index);
    }
}

/// Lets the runs whose parents could not be told have their finding at once.
pub fn end(job: &RemedyJob) {
    let Some(keeper) = job.source.answer_keeper() else {
        return;
    };
    let intents = job.record.entry.results.iter().map(|result| &result.intent);
    for admit in intents.filter(|intent| intent.action == Action::Admit) {
        if let Err(error) = keeper.end_telling(&admit.id) {
            tracing::warn!("{error:#}");
        }
    }
}

/// Ends a run that has yielded again in the turn that was to end it. Returns whether it did.
pub fn end_run(job: &mut RemedyJob, index: usize) -> bool {
    let id = job.result(index).intent.id.clone();
    let killed = take_extra_step(job, Action::Kill, &id);
    killed.is_ok_and(|(_, outcome)| outcome.status == Status::Done)
}

/// Marks the admits whose parents were expected to be waiting, and have not read the record.
fn find_unread_records(job: &mut RemedyJob, admits: &[usize], report: &Report) {
    let Some(keeper) = job.source.answer_keeper() else {
        return;
    };
    let timeout = BETWEEN_WAITS.min(job.options.effect_timeout);
    let deadline = Deadline::after(timeout, &job.options.interrupt);
    let mut released_parents = HashSet::default();
    for &index in admits {
        let result = job.result_mut(index);
        let Some(run) = report.find(&result.intent.id) else {
            continue;
        };
        let is_first_of_parent = released_parents.insert(&run.requester);
        if result.tell_parent_by.is_some() {
            continue;
        }
        let has_read = loop {
            match keeper.has_parent_read(run) {
                _ if run.collector().is_none() => break true,
                // A wait returns with the first record, so nothing says that a second one was read.
                Ok(None) => break is_first_of_parent,
                Ok(Some(true)) => break true,
                _ if deadline.has_passed() => break false,
                _ => std::thread::sleep(POLL_INTERVAL * 4),
            }
        };
        if !has_read {
            outcome::mark_parent_not_told(result, report, run.last_moment());
        } else if let Err(error) = keeper.mark_told(&run.id) {
            result.warnings.push(format!("{error:#}"));
        }
    }
}

/// Plans and takes a step that an admit needs, under the admit's own result.
fn take_extra_step(job: &mut RemedyJob, action: Action, id: &Id) -> Result<(Step, CallOutcome)> {
    let report = job.read()?;
    let run = report.find(id).context("the run is gone")?;
    let mut plan = planning::plan_again(job.source, &report, vec![Intent::new(action, run)]);
    let Some(step) = plan.steps.pop().filter(|step| !step.calls.is_empty()) else {
        let why = plan.refusals.pop().map(|refusal| refusal.why);
        bail!(why.unwrap_or_else(|| "the gateway is down".into()));
    };
    let outcome = calling::make(job, &step, &report, &mut |_| Ok(()))?;
    Ok((step, outcome))
}

/// Adds the other runs that the message reached to the admit's result.
fn record_message(job: &mut RemedyJob, index: usize, step: &Step, sent: &CallOutcome) {
    let source = job.source;
    let result = job.result_mut(index);
    if let Some(report) = &sent.report {
        result.touches.extend(step.touches.iter().cloned());
        outcome::record_calls(source, result, report, sent.status != Status::Failed);
    }
}

fn conclude(result: &mut RunResult, sent: Result<&CallOutcome, &anyhow::Error>) {
    let (status, seen) = match sent {
        Ok(outcome) => (outcome.status, outcome.seen.clone()),
        Err(error) => (Status::Failed, format!("{error:#}")),
    };
    let was_recorded = result.status == Status::Done;
    if status != Status::Done {
        result.seen = format!("{}. The message to the parent: {seen}", result.seen);
        // The admit's own effect has been seen, so its result must not stay open.
        if was_recorded {
            let may_arrive = matches!(status, Status::Unknown | Status::Started);
            result.status = if may_arrive {
                Status::Unknown
            } else {
                Status::Failed
            };
        }
        return;
    }
    result.tell_parent_by = None;
    result.seen = if was_recorded {
        format!("admitted, and the parent was sent the answer: {seen}")
    } else {
        format!("{}. The parent was then sent the true answer", result.seen)
    };
}

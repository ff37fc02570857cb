//! The route for a gateway that is up: plan again, call, and wait until the effect is seen.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::job::RemedyJob;
use super::outcome;
use crate::model::plan::{Action, CallError, Change, Effect, Route, Step};
use crate::model::{Execution, Gateway, Report, Run, Verdict};
use crate::monitor;
use crate::source::entry::Status;
use crate::support::clock::{self, Clock, Millis};
use crate::support::text::span;

pub const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A call that ended in an error may still have worked, so we wait briefly for its effect.
const TIMEOUT_AFTER_ERROR: Duration = Duration::from_secs(3);

pub fn make_calls(job: &mut RemedyJob) {
    let due = job.open_on(&[Route::Rpc]);
    let mut surviving_queued_run = None;
    for (position, &index) in due.iter().enumerate() {
        if let Some(label) = &surviving_queued_run
            && job
                .result(index)
                .touches
                .iter()
                .any(|it| it.change == Change::Killed)
            && !kills_only_queued_runs(job, index)
        {
            let why =
                format!("nothing was sent: {label} is still queued, and this kill could start it");
            job.conclude(index, Status::Refused, &why);
            continue;
        }
        // Whatever stopped this call, such as a wrong token, would stop the rest too.
        if let Err(error) = take_step(job, index, position > 0) {
            let why = format!("nothing was sent: {error:#}");
            return job.conclude_all(&due[position..], Status::Refused, &why);
        }
        if job.result(index).status != Status::Done && surviving_queued_run.is_none() {
            surviving_queued_run = queued_kills(job, index).into_iter().next();
        }
    }
}

/// The labels of the runs that a step is to kill, and that are queued now.
fn queued_kills(job: &RemedyJob, index: usize) -> Vec<String> {
    let Ok(report) = job.read() else {
        return Vec::new();
    };
    let is_queued = |id| {
        report
            .find(id)
            .is_some_and(|run| run.execution == Execution::Queued)
    };
    let touches = job.result(index).touches.iter();
    let queued = touches.filter(|touch| touch.change == Change::Killed && is_queued(&touch.id));
    queued.map(|touch| touch.label.clone()).collect()
}

/// Such a step frees no slot.
fn kills_only_queued_runs(job: &RemedyJob, index: usize) -> bool {
    queued_kills(job, index).len() == job.result(index).touches.len()
}

enum Sending {
    Accepted,
    /// A request was sent, and this error followed.
    Error(anyhow::Error),
    /// The run changed during the login, so nothing was sent.
    Outdated,
}

/// Fails only if nothing was sent.
fn take_step(job: &mut RemedyJob, index: usize, follows_others: bool) -> Result<()> {
    job.ensure_not_interrupted()?;
    let report = job.read()?;
    let began_at = clock::now();
    let step = match recheck(job, index, &report) {
        Ok(step) => step,
        Err(why) => {
            match effect_of_earlier_steps(job, index, &report) {
                Some(seen) if follows_others => job.conclude(index, Status::Done, &seen),
                _ => job.conclude(index, Status::Refused, &why),
            }
            return Ok(());
        }
    };
    let (timeout, error) = match send(job, index, &step, &report)? {
        Sending::Accepted => (job.options.effect_timeout, None),
        Sending::Error(error) => (TIMEOUT_AFTER_ERROR, Some(error)),
        Sending::Outdated => {
            let why = "nothing was sent: the run has changed just now; look at it again";
            job.conclude(index, Status::Refused, why);
            return Ok(());
        }
    };
    let waited = wait_for(job, &step, &step.first_effect(), began_at, timeout);
    if let Err(why) = follow_up(job, &step) {
        let why = format!("its parent was aborted and may not have been revived: {why}");
        job.conclude(index, Status::Failed, &why);
        return Ok(());
    }
    match (waited, error) {
        (Ok((seen, report)), error) => conclude_seen(job, index, &step, seen, &report, error),
        (Err(why), None) => job.conclude(index, Status::Failed, &why),
        (Err(_), Some(error)) => {
            let status = match error.downcast_ref() {
                Some(CallError::Declined(_)) => Status::Refused,
                _ => Status::Failed,
            };
            job.conclude(index, status, &format!("{error:#}"));
        }
    }
    Ok(())
}

/// The store shows the step's effect. `error` is what the calls ended with nevertheless.
fn conclude_seen(
    job: &mut RemedyJob,
    index: usize,
    step: &Step,
    seen: String,
    report: &Report,
    error: Option<anyhow::Error>,
) {
    let source = job.source;
    let ask_gateway = |run: &Run| source.operator().ok()?.ask_as_requester(run).ok()?;
    let result = job.result_mut(index);
    outcome::record_calls(source, result, report);
    outcome::conclude_call(source, result, &step.effect, seen, report, &ask_gateway);
    // The store cannot show whether a reply reached a chat. Only a call without an error proves it.
    let needs_chat = matches!(
        step.effect,
        Effect::MessageReceived {
            reply_to_chat: true,
            ..
        }
    );
    match error {
        Some(error) if needs_chat || matches!(error.downcast_ref(), Some(CallError::Failed(_))) => {
            result.status = Status::Failed;
            result.seen = format!("{error:#}");
        }
        Some(error) => result.warnings.push(format!("{error:#}")),
        None if needs_chat => result.seen += ", and its reply was sent to the chat",
        None => {}
    }
    job.announce(index);
}

/// An earlier step may have done this one's work, but it never admits this run's answer.
fn effect_of_earlier_steps(job: &RemedyJob, index: usize, report: &Report) -> Option<String> {
    match job.record.effects[index].as_ref()? {
        Effect::Admitted { .. } => None,
        effect => Some(format!(
            "after an earlier step, {}",
            effect.confirmation(report)?
        )),
    }
}

/// Fails only if nothing was sent.
fn send(job: &mut RemedyJob, index: usize, step: &Step, report: &Report) -> Result<Sending> {
    let mut has_sent = false;
    let mut is_outdated = false;
    let source = job.source;
    let performed = source.operator()?.perform(step, report, &mut |what| {
        // The login came first, and may have taken a minute.
        if !has_sent && step.route == Route::Rpc {
            job.ensure_not_interrupted()?;
            let report = job.read()?;
            is_outdated = !recheck(job, index, &report).is_ok_and(|now| now.calls == step.calls);
            if is_outdated {
                bail!("the run has changed");
            }
        }
        job.result_mut(index).status = Status::Started;
        job.log_step(&format!("{}: {what}", step.label))?;
        has_sent = true;
        Ok(())
    });
    match performed {
        Ok(()) => Ok(Sending::Accepted),
        Err(_) if is_outdated => Ok(Sending::Outdated),
        Err(error) if has_sent || error.is::<CallError>() => Ok(Sending::Error(error)),
        Err(error) => Err(error),
    }
}

/// Revives a parent that the step aborted. It comes after the wait, because the turn that
/// receives the result would otherwise consume the message.
fn follow_up(job: &mut RemedyJob, step: &Step) -> Result<(), String> {
    if step.first_effect() == step.effect {
        return Ok(());
    }
    let began_at = clock::now();
    let report = job.read().map_err(|error| format!("{error:#}"))?;
    let Some(follow_up) = step.follow_up_step(&report) else {
        return Ok(());
    };
    let source = job.source;
    let mut log_step = |what: &str| job.log_step(&format!("{}: {what}", step.label));
    let operator = source.operator().map_err(|refused| refused.0)?;
    let performed = operator.perform(&follow_up, &report, &mut log_step);
    performed.map_err(|error| format!("{error:#}"))?;
    let timeout = job.options.effect_timeout;
    wait_for(job, &follow_up, &follow_up.effect, began_at, timeout).map(drop)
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

/// Returns what was seen, and the report that showed it.
fn wait_for(
    job: &RemedyJob,
    step: &Step,
    effect: &Effect,
    since: Millis,
    timeout: Duration,
) -> Result<(String, Report), String> {
    let began = Instant::now();
    loop {
        let read_began = Instant::now();
        // Retry if the store cannot be read. The effect comes in real time, whatever `--at` says.
        if let Ok(report) = monitor::read(job.source, Clock::System) {
            if let Some(seen) = outcome::look_for(job.source, effect, &report, since) {
                return Ok((seen, report));
            }
            if let Some(why) = effect
                .failure(&report)
                .or_else(|| reason_to_stop_waiting(step, &report))
            {
                return Err(why);
            }
        }
        if began.elapsed() > timeout {
            let advice = match (step.route, step.intent.action) {
                (Route::Rpc, Action::Kill) => "; with --stage, an edit ends it",
                _ => "",
            };
            return Err(format!(
                "the call was accepted, but in {} it was not seen that {}{advice}",
                span(timeout.as_millis() as Millis),
                effect.describe()
            ));
        }
        // Reading takes at most a fifth of the time.
        std::thread::sleep(POLL_INTERVAL.max(read_began.elapsed() * 4));
    }
}

fn reason_to_stop_waiting(step: &Step, report: &Report) -> Option<String> {
    if report.context().gateway == Gateway::Down {
        return Some("the gateway went down before the effect was seen".into());
    }
    let index = report.index_of(&step.intent.id)?;
    let finding = report.finding_of(index)?;
    let is_stranded = finding.verdict == Verdict::Stranded && finding.index == index;
    let took_a_turn = report.run(index).run_id != step.intent.run_id;
    (is_stranded && took_a_turn).then(|| {
        format!(
            "it took a turn and is stranded again ({}); try once more, or use --stage",
            finding.code.name()
        )
    })
}

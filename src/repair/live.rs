//! The routes for something that runs: check again, call, and wait until the effect is seen.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::job::Job;
use crate::model::plan::{Action, Change, Effect, Route, Step};
use crate::model::{Gateway, Report, Run, Verdict};
use crate::monitor;
use crate::source::entry::{RunResult, Status};
use crate::source::{Evidence, Operator, Source};
use crate::support::clock::{self, Clock, Millis};
use crate::support::text::{clip, span};

const POLL: Duration = Duration::from_millis(50);
/// A call that ended in an error may have gone through all the same.
const AFTER_AN_ERROR: Duration = Duration::from_secs(3);

pub fn call(job: &mut Job) -> Result<()> {
    let due = job.planned(&[Route::Rpc, Route::Direct]);
    for (position, &index) in due.iter().enumerate() {
        // What kept one call from being made, such as a wrong token, would keep the rest too.
        if let Err(error) = call_one(job, index, position > 0) {
            job.conclude_all(
                &due[position..],
                Status::Refused,
                &format!("nothing was sent: {error:#}"),
            );
            break;
        }
    }
    Ok(())
}

/// Fails only where nothing was sent.
fn call_one(job: &mut Job, index: usize, after_others: bool) -> Result<()> {
    job.ensure_not_interrupted()?;
    let (source, report, began) = (job.source, job.read()?, clock::now());
    let step = match recheck(job, index, &report) {
        Ok(step) => step,
        Err(why) => {
            // No other step admits this run's answer.
            let shared =
                |effect: &&Effect| after_others && !matches!(effect, Effect::Admitted { .. });
            let by_others = job.page.effects[index].as_ref().filter(shared);
            match by_others.and_then(|effect| effect.seen(&report)) {
                Some(seen) => job.conclude(
                    index,
                    Status::Done,
                    &format!("after an earlier step, {seen}"),
                ),
                None => job.conclude(index, Status::Refused, &why),
            }
            return Ok(());
        }
    };
    let (mut sent, mut lapsed) = (false, false);
    let performed = source.perform(&step, &report, &mut |what| {
        // The login has come between, and may have taken a minute.
        if !sent && step.route == Route::Rpc {
            job.ensure_not_interrupted()?;
            let report = job.read()?;
            lapsed = !recheck(job, index, &report).is_ok_and(|again| again.calls == step.calls);
            if lapsed {
                bail!("the run has changed just now; look at it again");
            }
        }
        job.result(index).status = Status::Started;
        job.before(&format!("{}: {what}", step.label))?;
        sent = true;
        Ok(())
    });
    let (patience, error) = match performed {
        Err(error) if lapsed => {
            job.conclude(
                index,
                Status::Refused,
                &format!("nothing was sent: {error}"),
            );
            return Ok(());
        }
        Err(error) if !sent => return Err(error),
        Err(error) => (AFTER_AN_ERROR, Some(format!("{error:#}"))),
        Ok(()) => (job.repairer.patience, None),
    };
    let waited = wait(job, &step, &step.first_effect(), began, patience);
    if let Err(why) = follow_up(job, &step) {
        let why = format!("its parent was aborted and may not have been revived: {why}");
        job.conclude(index, Status::Failed, &why);
        return Ok(());
    }
    match waited {
        Ok((seen, report)) => {
            job.result(index).warnings.extend(error);
            let result = job.result(index);
            record_calls(source, result, &report);
            let ask_gateway = |run: &Run| source.ask_as_requester(run).ok().flatten();
            let mismatch = result_mismatch(source, result, &report, &ask_gateway);
            result.warnings.extend(mismatch);
            job.conclude(index, Status::Done, &seen);
        }
        Err(why) => job.conclude(index, Status::Failed, &error.unwrap_or(why)),
    }
    Ok(())
}

/// Comes after the wait, when the turn that took the result has ended and cannot swallow the message.
fn follow_up(job: &mut Job, step: &Step) -> Result<(), String> {
    if step.first_effect() == step.effect {
        return Ok(());
    }
    let (source, began) = (job.source, clock::now());
    let now = job.read().map_err(|error| format!("{error:#}"))?;
    let Some(follow_up_step) = step.follow_up_step(&now) else {
        return Ok(());
    };
    source
        .perform(&follow_up_step, &now, &mut |what| {
            job.before(&format!("{}: {what}", step.label))
        })
        .map_err(|error| format!("{error:#}"))?;
    wait(
        job,
        &follow_up_step,
        &follow_up_step.effect,
        began,
        job.repairer.patience,
    )
    .map(drop)
}

/// A message to a run that has finished meanwhile would overwrite its result.
fn recheck(job: &mut Job, index: usize, report: &Report) -> Result<Step, String> {
    let mut plan = job.plan_again(&[index], report);
    let why = plan
        .refusals
        .pop()
        .map(|refusal| refusal.why)
        .unwrap_or_default();
    let step = plan
        .steps
        .pop()
        .ok_or(format!("it no longer fits: {why}"))?;
    job.adopt(index, &step)?;
    Ok(step)
}

pub fn look(
    source: &dyn Evidence,
    effect: &Effect,
    report: &Report,
    since: Millis,
) -> Option<String> {
    match effect {
        Effect::Heard { session, text, .. } => {
            let heard = source.has_message(session, text, since).unwrap_or(false);
            heard.then(|| "the message is in its requester's transcript".into())
        }
        _ => effect.seen(report),
    }
}

fn wait(
    job: &Job,
    step: &Step,
    effect: &Effect,
    since: Millis,
    patience: Duration,
) -> Result<(String, Report), String> {
    let began = Instant::now();
    loop {
        let looked = Instant::now();
        // A store that is busy for a moment is no verdict. The effect comes in real time, whatever `--at` says.
        if let Ok(report) = monitor::read(job.source, Clock::System) {
            if let Some(seen) = look(job.source, effect, &report, since) {
                return Ok((seen, report));
            }
            if let Some(why) = hopeless(step, &report) {
                return Err(why);
            }
        }
        if began.elapsed() > patience {
            let waited = span(patience.as_millis() as Millis);
            let instead = match (step.route, step.intent.action) {
                (Route::Rpc, Action::Kill) => "; with --stage, an edit ends it",
                _ => "",
            };
            return Err(format!(
                "the call was accepted, but in {waited} it was not seen that {}{instead}",
                effect.describe()
            ));
        }
        std::thread::sleep(POLL.max(looked.elapsed() * 4));
    }
}

fn hopeless(step: &Step, report: &Report) -> Option<String> {
    if report.context().gateway == Gateway::Down {
        return Some("the gateway went down before the effect was seen".into());
    }
    let index = report.index_of(&step.intent.id)?;
    let finding = report
        .finding_of(index)
        .filter(|finding| finding.verdict == Verdict::Stranded)?;
    let again = finding.index == index && report.run(index).run_id != step.intent.run_id;
    again.then(|| {
        format!(
            "it took a turn and is stranded again ({}); try once more, or use --stage",
            finding.code.name()
        )
    })
}

/// Records which runs a finished step relayed or killed, because their rows do not show it.
pub fn record_calls(source: &dyn Operator, result: &mut RunResult, report: &Report) {
    let [relayed, killed] = [Change::Relayed, Change::Killed].map(|change| {
        let touched = result.touches.iter().filter(|touch| touch.change == change);
        touched
            .filter_map(|touch| Some(report.find(&touch.id)?.run_id.clone()))
            .collect::<Vec<_>>()
    });
    if !(relayed.is_empty() && killed.is_empty())
        && let Err(error) = source.record_calls(&relayed, &killed)
    {
        result
            .warnings
            .push(format!("it may still get a finding: {error:#}"));
    }
}

/// How what the parent gets differs from what was planned.
pub fn result_mismatch(
    source: &dyn Source,
    result: &RunResult,
    report: &Report,
    ask_gateway: &dyn Fn(&Run) -> Option<(String, String)>,
) -> Option<String> {
    let run = report.find(&result.intent.id)?;
    let stored_status = run
        .completion
        .record
        .as_ref()
        .map(|record| record.status.to_string());
    let (planned_status, planned_text) = match (result.intent.action, &result.intent.answer) {
        (Action::Admit, Some(answer)) => ("done", Some(answer.text.trim())),
        (Action::Kill | Action::Dismiss, _) if run.run_id != result.intent.run_id => {
            ("killed", None)
        }
        _ => return None,
    };
    let (status, text) = match ask_gateway(run) {
        Some((status, text)) if status != "pending" => (Some(status), text),
        _ => (
            stored_status,
            source.detail(run).ok()?.result.unwrap_or_default(),
        ),
    };
    let as_json = |text: &str| serde_json::from_str::<serde_json::Value>(text).ok();
    let reworded = planned_text.is_some_and(|planned| {
        planned != text.trim()
            && as_json(planned).is_none_or(|planned| Some(planned) != as_json(&text))
    });
    let text = clip(&text, 200);
    match status.filter(|status| status != planned_status) {
        Some(status) => Some(format!(
            "the result differs from the plan: the parent gets it as {status}, not {planned_status}: {text:?}"
        )),
        None => reworded.then(|| {
            format!("the result differs from the planned answer: the parent gets {text:?}")
        }),
    }
}

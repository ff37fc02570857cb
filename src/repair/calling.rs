//! Makes the calls of one step, and waits until their effect is seen.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::deadline::Deadline;
use super::direct_calls;
use super::job::RemedyJob;
use super::outcome;
use crate::model::plan::{Action, Call, CallError, Effect, Route, Step};
use crate::model::{Code, Gateway, Report, Verdict};
use crate::monitor;
use crate::source::entry::Status;
use crate::support::clock::{self, Clock, Millis};
use crate::support::text::span;

pub const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A call that ended in an error may still have worked, so we wait briefly for its effect.
const TIMEOUT_AFTER_ERROR: Duration = Duration::from_secs(3);

pub struct CallOutcome {
    pub status: Status,
    pub seen: String,
    /// The error of a call that had its effect nevertheless.
    pub warning: Option<String>,
    /// The report that showed the effect, if one did.
    pub report: Option<Report>,
    /// The run did not end as the calls asked, and needs another remedy.
    pub is_stranded: bool,
}

impl CallOutcome {
    fn unseen(status: Status, seen: String) -> Self {
        Self {
            status,
            seen,
            warning: None,
            report: None,
            is_stranded: false,
        }
    }
}

/// Fails only if nothing was sent. `before_first` runs after the login, before the first request.
pub fn make(
    job: &mut RemedyJob,
    step: &Step,
    report: &Report,
    before_first: &mut dyn FnMut(&mut RemedyJob) -> Result<()>,
) -> Result<CallOutcome> {
    let began_at = clock::now();
    let operator = job.source.operator()?;
    let deadline = deadline_of(job, step, job.options.effect_timeout);
    let mut has_sent = false;
    let mut journal = |job: &mut RemedyJob, what: &str| {
        if !has_sent {
            before_first(job)?;
        }
        job.log_step(&format!("{}: {what}", step.label))?;
        has_sent = true;
        Ok(())
    };
    let keep_waiting = || !deadline.has_passed();
    let performed = match step.route {
        Route::Direct => direct_calls::perform(job, step, report, &mut journal, &keep_waiting),
        _ => operator.perform(step, report, &mut |what| journal(job, what), &keep_waiting),
    };
    let error = match performed {
        Ok(()) => return Ok(with_chat_reply(step, wait(job, step, began_at, None))),
        Err(error) if has_sent || error.is::<CallError>() => error,
        Err(error) => return Err(error),
    };
    let mut outcome = wait(job, step, began_at, Some(TIMEOUT_AFTER_ERROR));
    let is_done = outcome.report.is_some() && !needs_chat_reply(step);
    outcome.status = match error.downcast_ref() {
        Some(CallError::Unfinished(_)) => Status::Unknown,
        Some(CallError::Failed(_)) => Status::Failed,
        _ if is_done => Status::Done,
        Some(CallError::Declined(_)) => {
            return Ok(CallOutcome::unseen(Status::Refused, format!("{error:#}")));
        }
        _ => Status::Failed,
    };
    if outcome.status == Status::Done {
        outcome.warning = Some(format!("{error:#}"));
    } else {
        outcome.seen = format!("{error:#}");
    }
    Ok(outcome)
}

/// Whether the step's message can wait for the end of a turn.
fn may_be_queued(step: &Step) -> bool {
    match (step.first_effect(), &step.calls[..]) {
        (Effect::MessageReceived { .. }, [Call::Gateway(first), ..]) => first.waits_for_turn(),
        _ => step.route == Route::Direct && step.intent.action != Action::Kill,
    }
}

/// The turn that holds a message up can be the very one that someone wants to kill.
fn deadline_of(job: &RemedyJob, step: &Step, timeout: Duration) -> Deadline {
    let mut deadline = Deadline::after(timeout, &job.options.interrupt);
    deadline.gives_way_in = may_be_queued(step).then(|| job.writer.journal().clone());
    deadline
}

/// The store cannot show whether a reply reached a chat. Only a call without an error proves it.
fn needs_chat_reply(step: &Step) -> bool {
    matches!(
        step.effect,
        Effect::MessageReceived {
            reply_to_chat: true,
            ..
        }
    )
}

fn with_chat_reply(step: &Step, mut outcome: CallOutcome) -> CallOutcome {
    if outcome.status == Status::Done && needs_chat_reply(step) {
        outcome.seen += ", and its reply was sent to the chat";
    }
    outcome
}

/// Without `timeout`, it waits as long as the operator allows.
fn wait(job: &RemedyJob, step: &Step, since: Millis, timeout: Option<Duration>) -> CallOutcome {
    let effect = step.first_effect();
    let timeout = timeout.unwrap_or(job.options.effect_timeout);
    let deadline = deadline_of(job, step, timeout);
    let began = Instant::now();
    loop {
        let read_began = Instant::now();
        // Retry if the store cannot be read. The effect comes in real time, whatever `--at` says.
        if let Ok(report) = monitor::read(job.source, Clock::System) {
            if let Some(seen) = outcome::look_for(job.source, &effect, &report, since) {
                return CallOutcome {
                    report: Some(report),
                    ..CallOutcome::unseen(Status::Done, seen)
                };
            }
            if let Some(outcome) = failure(step, &effect, &report) {
                return outcome;
            }
        }
        if deadline.has_passed() {
            return after_waiting(job, step, &effect, timeout.min(began.elapsed()));
        }
        // Reading takes at most a fifth of the time.
        std::thread::sleep(POLL_INTERVAL.max(read_began.elapsed() * 4));
    }
}

fn after_waiting(job: &RemedyJob, step: &Step, effect: &Effect, waited: Duration) -> CallOutcome {
    let effect_words = effect.describe();
    if job.options.interrupt.is_set() {
        let seen = format!(
            "the call was accepted, and a signal ended the wait; `unstrand journal` shows later whether {effect_words}"
        );
        return CallOutcome::unseen(Status::Started, seen);
    }
    let waited = span(waited.as_millis() as Millis);
    let seen =
        format!("the call was accepted, but in {waited} it was not seen that {effect_words}");
    if may_be_queued(step) {
        let outlook =
            "the message may wait for the end of a turn, and a second one would repeat it";
        return CallOutcome::unseen(Status::Unknown, format!("{seen}; {outlook}"));
    }
    let advice = match step.intent.action {
        Action::Kill if step.route == Route::Rpc => "; with --stage, an edit ends it",
        _ => "",
    };
    CallOutcome::unseen(Status::Failed, seen + advice)
}

/// The outcome of a step whose effect can no longer come.
fn failure(step: &Step, effect: &Effect, report: &Report) -> Option<CallOutcome> {
    if let Some(why) = effect.failure(report) {
        return Some(CallOutcome::unseen(Status::Failed, why));
    }
    if report.context().gateway == Gateway::Down {
        let why = "the gateway went down before the effect was seen";
        return Some(CallOutcome::unseen(Status::Failed, why.into()));
    }
    let index = report.index_of(&step.intent.id)?;
    let finding = report.finding_of(index)?;
    if finding.verdict != Verdict::Stranded || finding.index != index {
        return None;
    }
    let code = finding.code.name();
    // A collector that yields just before its cancel arrives gets no record.
    let was_cancelled_late = finding.code == Code::CollectorUnrecorded
        && step
            .calls
            .iter()
            .any(|call| is_stop_of(call, report, index));
    let why = if was_cancelled_late {
        format!("it was cancelled, and left no record ({code})")
    } else if report.run(index).run_id != step.intent.run_id {
        format!("it took a turn and is stranded again ({code})")
    } else {
        return None;
    };
    Some(CallOutcome {
        is_stranded: true,
        ..CallOutcome::unseen(Status::Failed, why)
    })
}

fn is_stop_of(call: &Call, report: &Report, index: usize) -> bool {
    matches!(call, Call::Gateway(call) if call.cancelled_session() == Some(&report.run(index).session))
}

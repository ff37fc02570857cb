//! Reads from the store what a step has achieved, and records what the store cannot show.

use anyhow::Result;

use crate::model::admission::CollectedStatus;
use crate::model::plan::{Action, Change, Effect, Route};
use crate::model::{Id, Report, Run};
use crate::present::command;
use crate::runtimes::admitted_run_deleted_at;
use crate::source::entry::{RunResult, Status};
use crate::source::{LocalSource, Source, processes};
use crate::support::clock::Millis;
use crate::support::text::clip;

const QUOTED_COLUMNS: usize = 200;

/// What was seen, once the effect has happened.
pub fn look_for(
    source: &LocalSource,
    effect: &Effect,
    report: &Report,
    since: Millis,
) -> Option<String> {
    match effect {
        Effect::MessageReceived { session, text, .. } => {
            let has_message = source
                .store()
                .has_message(session, text, since)
                .unwrap_or(false);
            has_message.then(|| "the session has received the message".into())
        }
        Effect::ProcessesEnded { processes } => {
            let pids = Vec::from_iter(processes.iter().map(|process| process.pid.to_string()));
            let is_running = processes
                .iter()
                .any(|&process| processes::is_running(process));
            (!is_running).then(|| format!("process {} has ended", pids.join(", ")))
        }
        _ => effect.confirmation(report),
    }
}

/// Marks an edit whose effect was seen as done.
pub fn conclude_edit(result: &mut RunResult, seen: String, report: &Report, written_at: Millis) {
    result.status = Status::Done;
    result.seen = seen;
    let run = report.find(&result.intent.id);
    // Stopping the gateway ended the parent's wait, so nobody reads a collector's new record.
    let is_untold =
        run.is_some_and(|run| run.collector().is_some() || run.completion.untold_since.is_some());
    if result.intent.action == Action::Admit && is_untold {
        mark_parent_not_told(result, report, written_at);
    }
}

pub fn mark_parent_not_told(result: &mut RunResult, report: &Report, admitted_at: Millis) {
    result.tell_parent_by = admitted_run_deleted_at(report, admitted_at);
    result.seen = format!(
        "admitted, parent not yet told: `{}` sends it the answer while the gateway is up",
        command::remedy(Action::Resume, &result.intent.id, None)
    );
}

/// Sets the outcome of a call whose run has reached the state that `effect` waits for, or has ended.
/// On a gateway, what the parent gets may still differ from the plan.
pub fn conclude_call(
    source: &LocalSource,
    result: &mut RunResult,
    effect: &Effect,
    seen: String,
    report: &Report,
) {
    result.status = Status::Done;
    result.seen = seen;
    let Some(run) = report.find(&result.intent.id) else {
        return;
    };
    match effect {
        _ if result.route != Some(Route::Rpc) => {}
        Effect::Admitted {
            parent_not_waiting, ..
        } => {
            // A killed run has given its parent no text, so a message completes the admit.
            if run.is_killed() {
                return mark_parent_not_told(result, report, run.last_moment());
            }
            let difference = effect.failure(report).or(wrong_text(source, result, run));
            if let Some(difference) = difference {
                result.status = Status::Failed;
                result.seen = difference;
                result.tell_parent_by = admitted_run_deleted_at(report, run.last_moment());
            } else if *parent_not_waiting {
                mark_parent_not_told(result, report, run.last_moment());
            } else if let Some(seen) = effect.confirmation(report) {
                result.seen = seen;
            }
        }
        Effect::Stopped { .. } => check_killed(result, run),
        _ => {}
    }
}

/// Says how the result that the gateway recorded differs from the admitted answer.
fn wrong_text(source: &LocalSource, result: &RunResult, run: &Run) -> Option<String> {
    let answer = &result.intent.answer.as_ref()?.text;
    let detail = match source.detail(run) {
        Ok(detail) => detail,
        Err(error) => return Some(format!("its recorded result cannot be checked: {error:#}")),
    };
    let recorded = detail.stored_result.or(detail.result).unwrap_or_default();
    (answer.trim() != recorded.trim()).then(|| {
        let shown = clip(&recorded, QUOTED_COLUMNS);
        format!("the gateway recorded another text as its result: {shown:?}")
    })
}

/// The turn that a kill starts in a collector could finish before it is aborted.
fn check_killed(result: &mut RunResult, run: &Run) {
    if let Some(record) = &run.completion.record
        && run.run_id != result.intent.run_id
        && *record.status != *CollectedStatus::Killed.word()
    {
        result.status = Status::Failed;
        result.seen = format!(
            "it has ended, but its parent gets it as {}, not as killed",
            record.status
        );
    }
}

/// Saves the answer of an admit before the admit begins, so that no crash can lose it.
pub fn keep_answer(source: &LocalSource, result: &RunResult, report: &Report) -> Result<()> {
    let intent = &result.intent;
    match (
        source.answer_keeper(),
        &intent.answer,
        report.find(&intent.id),
    ) {
        (Some(keeper), Some(answer), Some(run)) if intent.action == Action::Admit => {
            keeper.keep(run, &answer.text, result.route == Some(Route::Rpc))
        }
        _ => Ok(()),
    }
}

/// Deletes the saved answer of an admit that changed nothing, or that was taken back.
pub fn forget_answer(source: &LocalSource, result: &mut RunResult) {
    let intent = &result.intent;
    if let Some(keeper) = source.answer_keeper()
        && intent.action == Action::Admit
        && intent.answer.is_some()
        && let Err(error) = keeper.forget(&intent.id)
    {
        result.warnings.push(format!("{error:#}"));
    }
}

/// Records which runs a step relayed or killed, because their rows do not show it. `is_delivered`
/// is false if the parent has the message, but its reply did not reach its chat.
pub fn record_calls(
    source: &LocalSource,
    result: &mut RunResult,
    report: &Report,
    is_delivered: bool,
) {
    let mut relayed = Vec::new();
    let mut killed = Vec::new();
    let mut recorded = Ok(());
    for touch in &result.touches {
        let Some(run) = report.find(&touch.id) else {
            continue;
        };
        match touch.change {
            Change::Relayed => relayed.push(run),
            Change::Killed => killed.push(run),
            Change::Admitted if run.is_killed() => killed.push(run),
            _ => {}
        }
        if let Some(keeper) = source.answer_keeper() {
            recorded = recorded.and(match touch.change {
                Change::Relayed if is_delivered => keeper.mark_told(&run.id),
                Change::Killed => keeper.forget(&run.id),
                _ => Ok(()),
            });
        }
    }
    if let Ok(operator) = source.operator()
        && !(relayed.is_empty() && killed.is_empty())
    {
        recorded = recorded.and(operator.record_calls(&run_ids(&relayed), &run_ids(&killed)));
    }
    if let Some(records) = source.store().own_records().filter(|_| !killed.is_empty()) {
        recorded = recorded.and(records.mark_killed(killed.iter().map(|run| &run.id)));
    }
    if let Err(error) = recorded {
        let warning = format!("it may still get a finding: {error:#}");
        result.warnings.push(warning);
    }
}

fn run_ids(runs: &[&Run]) -> Vec<Id> {
    runs.iter().map(|run| run.run_id.clone()).collect()
}

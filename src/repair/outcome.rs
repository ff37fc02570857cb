//! Reads from the store what a step has achieved.

use crate::model::plan::{Action, Change, Effect};
use crate::model::{Id, Report, Run};
use crate::present::command;
use crate::source::entry::{RunResult, Status};
use crate::source::{LocalSource, Source};
use crate::support::clock::{self, HOUR, Millis};
use crate::support::text::clip;

/// OpenClaw deletes a group of collectors this long after its last record.
const COLLECTOR_RETENTION: Millis = HOUR;

/// The status and the result that a gateway gives a collector's parent, if it can be asked.
pub type AskGateway<'a> = &'a dyn Fn(&Run) -> Option<(String, String)>;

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
        _ => effect.confirmation(report),
    }
}

/// Marks an edit whose effect was seen as done.
pub fn conclude_edit(result: &mut RunResult, seen: String, report: &Report, written_at: Millis) {
    result.status = Status::Done;
    result.seen = seen;
    let Some(run) = report.find(&result.intent.id) else {
        return;
    };
    // Stopping the gateway ended the parent's wait, so nobody reads the new record.
    if result.intent.action == Action::Admit && run.collector().is_some() {
        mark_parent_not_told(result, written_at, "Once the gateway is up,");
    }
}

fn mark_parent_not_told(result: &mut RunResult, admitted_at: Millis, lead_in: &str) {
    let deadline = admitted_at + COLLECTOR_RETENTION;
    result.tell_parent_by = Some(deadline);
    result.seen = format!(
        "admitted, parent not yet told: OpenClaw deletes the result at {}. \
         {lead_in} `{}` nudges the parent",
        clock::date_time(deadline),
        command::remedy(Action::Resume, &result.intent.id, None)
    );
}

/// Sets the outcome of a call whose effect was seen. What the parent gets may still differ from
/// the plan, because a model's turn produced it.
pub fn conclude_call(
    source: &LocalSource,
    result: &mut RunResult,
    effect: &Effect,
    seen: String,
    report: &Report,
    ask_gateway: AskGateway,
) {
    result.status = Status::Done;
    result.seen = seen;
    let Some(run) = report.find(&result.intent.id) else {
        return;
    };
    if let Effect::Admitted {
        parent_not_waiting: true,
        ..
    } = effect
    {
        let ended_at = run.ended_at().unwrap_or_else(clock::now);
        mark_parent_not_told(result, ended_at, "Nothing waits for it any more;");
    }
    let intent = &result.intent;
    let planned_status = match intent.action {
        Action::Admit => "done",
        Action::Kill | Action::Dismiss
            if run.collector().is_some() && run.run_id != intent.run_id =>
        {
            "killed"
        }
        _ => return,
    };
    let (status, text) = given_to_parent(source, run, ask_gateway);
    let shown = clip(text.as_deref().unwrap_or_default(), 200);
    if let Some(status) = status.filter(|status| status != planned_status) {
        let mismatch = format!(
            "the result differs from the plan: the parent gets it as {status}, not {planned_status}: {shown:?}"
        );
        if intent.action == Action::Admit {
            result.status = Status::Failed;
            result.seen = mismatch;
            result.tell_parent_by = None;
        } else {
            result.warnings.push(mismatch);
        }
    } else if let (Some(answer), Some(text)) = (&intent.answer, &text)
        && !is_same_answer(&answer.text, text)
    {
        result.warnings.push(format!(
            "the result differs from the planned answer: the parent gets {shown:?}"
        ));
    }
}

/// The status and the result, as far as each is known.
fn given_to_parent(
    source: &LocalSource,
    run: &Run,
    ask_gateway: AskGateway,
) -> (Option<String>, Option<String>) {
    if let Some((status, text)) = ask_gateway(run)
        && status != "pending"
    {
        return (Some(status), Some(text));
    }
    let record = run.completion.record.as_ref();
    let status = record.map(|record| record.status.to_string());
    let detail = source.detail(run).ok();
    (
        status,
        detail.map(|detail| detail.result.unwrap_or_default()),
    )
}

fn is_same_answer(planned: &str, given: &str) -> bool {
    let as_json = |text: &str| serde_json::from_str::<serde_json::Value>(text).ok();
    planned.trim() == given.trim()
        || as_json(planned).is_some_and(|json| Some(json) == as_json(given))
}

/// Records which runs a finished call relayed or killed, because their rows do not show it.
pub fn record_calls(source: &LocalSource, result: &mut RunResult, report: &Report) {
    let run_ids = |change| -> Vec<Id> {
        let touches = result.touches.iter().filter(|touch| touch.change == change);
        let runs = touches.filter_map(|touch| report.find(&touch.id));
        runs.map(|run| run.run_id.clone()).collect()
    };
    let relayed = run_ids(Change::Relayed);
    let killed = run_ids(Change::Killed);
    if relayed.is_empty() && killed.is_empty() {
        return;
    }
    if let Ok(operator) = source.operator()
        && let Err(error) = operator.record_calls(&relayed, &killed)
    {
        let warning = format!("it may still get a finding: {error:#}");
        result.warnings.push(warning);
    }
}

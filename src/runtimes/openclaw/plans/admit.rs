//! Admit: records the answer of a run that OpenClaw left without one.

use super::deliver::{self, NEVER_CUT_LENGTH};
use super::{messages, relay, reply_filters};
use crate::model::admission::Collected;
use crate::model::detail::{Answer, Detail};
use crate::model::plan::native::openclaw::{GatewayCall, RecordEdit};
use crate::model::plan::{
    Call, CannotPlan, Change, Edit, Effect, PlanTarget, RouteOption, RouteOptions, answer_risks,
    choose_answer, touch,
};
use crate::model::{Outcome, Run};
use crate::runtimes::openclaw::run_fields::RunFields;

const ENDED: &str = "the run is ended as killed, and a message carries the answer";
const WOULD_BE_TOLD_KILLED: &str = "No call records this answer, and its parent could finish on the news that it was killed before a message arrives.";
const NO_STRUCTURED_VALUE: &str =
    "No call stores a structured value, and no message reaches a parent that is a collector.";

pub(super) fn options(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let run = target.run;
    let given = target.intent.answer.as_ref();
    if given.is_none() && run.completion.untold_since.is_some() {
        return deliver::tell_parent(target);
    }
    if given.is_none() && target.report.is_owed(target.index) && !run.is_result_unrecorded() {
        return deliver::redeliver_options(target);
    }
    let refusal = check_admissible(target).err();
    let is_admissible = refusal.is_none();
    // The operator may give the whole text of a result that is cut or masked.
    if let Some(refusal) = refusal
        && (given.is_none() || (target.details)(run)?.result_defect.is_none())
    {
        return Err(refusal);
    }
    let detail = (target.details)(run)?;
    let (answer, record) = choose_answer(run, given, &detail)?;
    let mut options = if is_admissible {
        RouteOptions::new(
            by_calls(target, &detail, &answer, record.as_ref()),
            Ok(by_edit(run, &answer, record)),
        )
    } else {
        deliver::message_only(target, &[target.index])?
    };
    let risks = answer_risks(&answer, &detail);
    if let Ok(live) = &mut options.live {
        live.risks.splice(0..0, risks.clone());
    }
    if let Ok(offline) = &mut options.offline {
        offline.risks.splice(0..0, risks);
    }
    options.answer = Some(answer);
    options.candidates = detail.answers;
    Ok(options)
}

fn check_admissible(target: &PlanTarget) -> Result<(), CannotPlan> {
    let PlanTarget {
        report, index, run, ..
    } = *target;
    let ending = run
        .ending()
        .ok_or("it has not ended, so admitting it would report early; wait, or kill it")?;
    if let Some(record) = &run.completion.record {
        let failed_only_by_schema = record.schema_error.is_some() && ending.outcome == Outcome::Ok;
        if failed_only_by_schema {
            return Ok(());
        }
        return Err(format!("it already has a collector record ({})", record.status).into());
    }
    if run.collector().is_some() {
        return Ok(());
    }
    if !run.is_yielded() && !report.is_owed(index) {
        return Err("it has finished, and owes nothing".into());
    }
    let will_be_woken = report.children(index).any(|child| {
        report.run(child).openclaw().wake.is_some() && report.rows[child].finding.is_none()
    });
    if report.rows[index].pending_descendants > 0 || will_be_woken || report.has_work_below(index) {
        return Err("it is waiting for its children, so admitting it would report early".into());
    }
    let lacks_results = report.children(index).any(|child| report.is_owed(child));
    if lacks_results && target.intent.answer.is_none() {
        return Err("it has not seen its children's results, so admitting it would report early; resume it instead".into());
    }
    Ok(())
}

fn by_calls(
    target: &PlanTarget,
    detail: &Detail,
    answer: &Answer,
    record: Option<&Collected>,
) -> Result<RouteOption<Call>, String> {
    let run = target.run;
    if run.completion.record.is_some() {
        return Err("No call replaces a collector's record.".into());
    }
    let is_collector = run.collector().is_some();
    if !is_collector {
        deliver::check_parent_reachable(target)?;
    }
    if !is_collector && run.is_finished() {
        let parent = target.report.rows[target.index].parent;
        return relay::option(target, &run.requester, parent, &[target.index]);
    }
    let (call, risk) = call_that_ends_run(target, answer)?;
    let is_ended = matches!(call, GatewayCall::SendAndAbort { .. });
    let lacks_structured = !is_ended && record.is_some_and(|record| record.structured.is_some());
    let parent_not_waiting =
        is_ended || lacks_structured || (is_collector && !parent_may_be_waiting(target));
    let mut risks = vec![risk];
    if lacks_structured {
        if has_collector_as_parent(target) {
            return Err(NO_STRUCTURED_VALUE.into());
        }
        risks.push("No call stores a structured value, so `agents_wait` gives the exact JSON with the status `failed`. A staged admit records `done`.".into());
    }
    if parent_not_waiting {
        risks.push("The parent is sent the answer, which costs it a turn.".into());
    } else if is_collector {
        risks.push("If the parent's wait does not return, it is sent the answer.".into());
    }
    risks.extend(detail.parent.chat.as_ref().map(relay::chat_risk));
    if run.is_killed() {
        risks.push("Its task stays cancelled.".into());
    }
    Ok(RouteOption {
        operations: vec![call.into()],
        touches: vec![touch(run, Change::Admitted)],
        risks,
        effect: Effect::Admitted {
            id: run.id.clone(),
            parent_not_waiting,
            lacks_structured,
        },
    })
}

/// The call that ends the run, and a sentence that says what the call does.
///
/// No call stores a result, but a collector's result can come from its transcript. Any other answer
/// goes in a message. A model never retypes an answer, because a waiting parent would read the
/// model's mistakes as the result.
fn call_that_ends_run(
    target: &PlanTarget,
    answer: &Answer,
) -> Result<(GatewayCall, String), String> {
    let run = target.run;
    let is_collector = run.collector().is_some();
    let has_waiting_lead = is_collector
        && target.report.parent_run(target.index).is_some()
        && (parent_may_be_waiting(target) || has_collector_as_parent(target));
    let end = (!has_waiting_lead).then(|| GatewayCall::SendAndAbort {
        session: run.session.clone(),
        task_id: None,
        message: messages::cancelled(),
    });
    if !is_collector || reply_filters::would_change(&answer.text) {
        let end = end.ok_or(WOULD_BE_TOLD_KILLED)?;
        return Ok((end, format!("No call records this answer, so {ENDED}.")));
    }
    let if_masked = end.as_ref().map_or("the admit fails", |_| ENDED);
    let risk = format!("A side question ends the run. If OpenClaw masks the answer, {if_masked}.");
    let record_answer = GatewayCall::RecordAnswer {
        session: run.session.clone(),
        text: answer.text.clone(),
        fallback: end.map(Box::new),
    };
    Ok((record_answer, risk))
}

fn has_collector_as_parent(target: &PlanTarget) -> bool {
    let parent = target.report.parent_run(target.index);
    parent.is_some_and(|parent| parent.collector().is_some())
}

/// A parent waits for a collector inside one turn. The wait ends with that turn, or with a restart.
fn parent_may_be_waiting(target: &PlanTarget) -> bool {
    let booted_at = target.report.gateway_life.booted_at;
    let restarted = booted_at > Some(target.run.created_at);
    !restarted && target.report.is_parent_busy(target.index)
}

fn by_edit(run: &Run, answer: &Answer, record: Option<Collected>) -> RouteOption<Edit> {
    let is_collector = record.is_some();
    let mut risks = Vec::new();
    if !is_collector {
        risks.push("The gateway announces it at its next start, which must come within 30 minutes of the edit.".into());
    }
    RouteOption {
        operations: vec![
            RecordEdit::Admit {
                id: run.id.clone(),
                text: answer.text.clone(),
                record,
            }
            .into(),
        ],
        touches: vec![touch(run, Change::Admitted)],
        risks,
        effect: Effect::Admitted {
            id: run.id.clone(),
            // A stop ends a parent's wait, and OpenClaw's own announcement cuts a long answer.
            parent_not_waiting: is_collector || answer.text.len() > NEVER_CUT_LENGTH,
            lacks_structured: false,
        },
    }
}

//! Admit: records the answer of a run that OpenClaw left without one.

use super::{deliver, messages, relay};
use crate::model::admission::Collected;
use crate::model::detail::{Answer, Detail, Origin};
use crate::model::plan::{
    Call, CannotPlan, Change, Edit, Effect, PlanTarget, RouteOption, RouteOptions, answer_risks,
    choose_answer, touch,
};
use crate::model::{Outcome, Run};
use crate::runtimes::openclaw::release::Feature;

/// OpenClaw cuts a turn's reply at this many characters.
const REPLY_LIMIT: usize = 4096;
/// OpenClaw acts on these in a model's reply, and removes them from it. They are in lower case.
const REPLY_TAGS: [&str; 7] = [
    "[[reply_to",
    "[[audio_as_voice",
    "[[tts",
    "<think",
    "<final>",
    "<<<begin_openclaw",
    "<|",
];
/// At the start or the end of a reply, these tell OpenClaw that there is no reply.
const SILENCE_WORDS: [&str; 4] = ["NO_REPLY", "ANNOUNCE_SKIP", "REPLY_SKIP", "HEARTBEAT_OK"];

pub(super) fn options(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let given = target.intent.answer.as_ref();
    if given.is_none() && target.report.is_owed(target.index) {
        return deliver::redeliver_options(target);
    }
    check_admissible(target)?;
    let detail = (target.details)(target.run)?;
    let (answer, record) = choose_answer(target.run, given, &detail)?;

    let mut risks = answer_risks(&answer, &detail);
    if answer.origin != Origin::Operator && relay::looks_masked(&answer.text) {
        risks.push("The answer may be masked: OpenClaw replaces what looks like a secret with `***` before it stores a text. Give the whole answer with --result if you have it.".into());
    }
    Ok(RouteOptions {
        live: by_turn(target, &detail, &answer, record.as_ref(), risks.clone()),
        offline: Ok(by_edit(target.run, &answer, record, risks)),
        answer: Some(answer),
        candidates: detail.answers,
    })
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
    let will_be_woken = report
        .children(index)
        .any(|child| report.run(child).wake.is_some() && report.rows[child].finding.is_none());
    if report.rows[index].pending_descendants > 0 || will_be_woken || report.has_work_below(index) {
        return Err("it is waiting for its children, so admitting it would report early".into());
    }
    let lacks_results = report.children(index).any(|child| report.is_owed(child));
    if lacks_results && target.intent.answer.is_none() {
        return Err("it has not seen its children's results, so admitting it would report early; resume it instead".into());
    }
    Ok(())
}

/// No call stores a result, so the run's model is asked to repeat the answer.
fn by_turn(
    target: &PlanTarget,
    detail: &Detail,
    answer: &Answer,
    record: Option<&Collected>,
    mut risks: Vec<String>,
) -> Result<RouteOption<Call>, String> {
    let run = target.run;
    if run.completion.record.is_some() || (run.is_finished() && run.collector().is_none()) {
        return Err("No call replaces a finished result with an exact one.".into());
    }
    let message = match record.and_then(|record| record.structured.as_ref()) {
        Some(value) => messages::repeat_structured(value),
        None => messages::repeat_text(&answer.text),
    };
    if let Some(tag) = reply_tag_in(&answer.text) {
        return Err(format!(
            "The answer holds `{tag}`, which OpenClaw would act on and remove if a model repeated it. Only an edit admits it unchanged."
        ));
    }
    risks.push("It costs a model turn in an agent that has tools, and the model may reword the answer. Staging admits the exact text with no turn.".into());
    let lacks_structured_output =
        detail.cli_backend.is_some() && !target.report.context().has(Feature::CliStructuredOutput);
    if detail.schema.is_some() && lacks_structured_output {
        risks.push("This backend never offers structured_output, so the parent will get the answer labelled failed. Staging admits it as done.".into());
    }
    if answer.text.chars().count() > REPLY_LIMIT {
        risks.push(format!(
            "OpenClaw may cut the reply at {REPLY_LIMIT} characters."
        ));
    }
    if answer.origin != Origin::Operator && run.is_killed() {
        risks.push("Its task stays cancelled.".into());
    }
    Ok(RouteOption {
        operations: vec![Call::send(&run.session, message)],
        touches: vec![touch(run, Change::Admitted)],
        risks,
        effect: Effect::Admitted {
            id: run.id.clone(),
            parent_not_waiting: run.collector().is_some() && !parent_may_be_waiting(target),
        },
    })
}

/// A parent waits for a collector inside one turn. The wait ends with that turn, or with a restart.
fn parent_may_be_waiting(target: &PlanTarget) -> bool {
    let booted_at = target.report.context().booted_at;
    let restarted = booted_at > Some(target.run.created_at);
    !restarted && target.report.is_parent_busy(target.index)
}

/// The first part of the text that OpenClaw would read as an instruction in a model's reply.
fn reply_tag_in(text: &str) -> Option<&'static str> {
    let text = text.trim();
    let lower_case = text.to_lowercase();
    let mut lines = lower_case.lines();
    if lines.any(|line| line.trim_start().starts_with("media:")) {
        return Some("MEDIA:");
    }
    let compact = lower_case.replace("[[ ", "[[");
    let tag = REPLY_TAGS.into_iter().find(|tag| compact.contains(tag));
    let is_at_an_end = |word: &&str| text.starts_with(word) || text.ends_with(word);
    tag.or(SILENCE_WORDS.into_iter().find(is_at_an_end))
}

fn by_edit(
    run: &Run,
    answer: &Answer,
    record: Option<Collected>,
    mut risks: Vec<String>,
) -> RouteOption<Edit> {
    let is_collector = record.is_some();
    if !is_collector {
        risks.push("The gateway announces it at its next start, which must come within 30 minutes of the edit.".into());
    }
    RouteOption {
        operations: vec![Edit::Admit {
            id: run.id.clone(),
            text: answer.text.clone(),
            record,
        }],
        touches: vec![touch(run, Change::Admitted)],
        risks,
        effect: Effect::Admitted {
            id: run.id.clone(),
            parent_not_waiting: is_collector,
        },
    }
}

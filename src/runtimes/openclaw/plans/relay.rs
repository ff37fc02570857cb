//! Gives children's results to their parent in a message of our own.

use super::messages::TURN_RISK;
use crate::model::Id;
use crate::model::detail::{Chat, Detail, SessionRouting};
use crate::model::plan::native::openclaw::GatewayCall;
use crate::model::plan::notices::{self, ChildResult};
use crate::model::plan::{Action, Call, Change, Effect, PlanTarget, RouteOption, touch};
use crate::runtimes::openclaw::relations;
use crate::runtimes::openclaw::run_fields::RunFields;

const NOTHING_TO_WAIT_FOR: &str = "Operator notice: you yielded, but no sub-agent of yours is running and nothing more will arrive. \
    Do not call sessions_yield again. Finish your task now, and reply with your result.";

/// `parent` is the run that works in `session`. A top-level session has none.
pub(super) fn option(
    target: &PlanTarget,
    session: &Id,
    parent: Option<usize>,
    children: &[usize],
) -> Result<RouteOption<Call>, String> {
    let report = target.report;
    let mut results = Vec::new();
    let mut routing = SessionRouting::default();
    for &child in children {
        let mut detail = Detail::default();
        if target.prefers_calls {
            detail = (target.details)(report.run(child))?;
        }
        // A parent that has ended is in no turn, and its reply goes to its own parent.
        if child == target.index && parent.is_none_or(|parent| report.run(parent).is_unended()) {
            routing = detail.parent.clone();
        }
        results.push(whole_result(target, child, detail)?);
    }

    let mut risks = vec![format!("{TURN_RISK} It may see a result twice.")];
    risks.extend(routing.chat.as_ref().map(chat_risk));
    let stays_pending = |&child: &usize| {
        report.rows[child].pending && !relations::takes_delivery_calls(report, child)
    };
    if parent.is_some() && children.iter().any(stays_pending) {
        risks.push("No call closes the child's row. If its lead goes on waiting for it, that is `cleanup-stuck`, which takes an edit; staging avoids it.".into());
    }

    let reply_to_chat = routing.chat.is_some();
    let message = if results.is_empty() {
        NOTHING_TO_WAIT_FOR.into()
    } else {
        notices::results(&results, reply_to_chat)
    };
    let mut operations = vec![
        GatewayCall::Send {
            session: session.clone(),
            message,
            routing,
        }
        .into(),
    ];
    // A suspended delivery would go on counting as pending for every ancestor.
    for &child in children {
        if relations::takes_delivery_calls(report, child)
            && let Some(task) = report.run(child).task()
        {
            let task_id = task.id.clone();
            operations.push(GatewayCall::DismissDelivery { task_id }.into());
        }
    }

    let mut touches: Vec<_> = results
        .iter()
        .map(|result| touch(result.run, Change::Relayed))
        .collect();
    let effect = match parent.map(|parent| report.run(parent)) {
        Some(parent) if parent.ending().is_some() => {
            touches.push(touch(parent, Change::Resumed));
            if parent.is_finished() {
                let name = parent.name();
                risks.push(format!(
                    "{name} has finished; it runs again, and reports again."
                ));
            }
            Effect::Resumed {
                id: parent.id.clone(),
                run_id: parent.run_id.clone(),
            }
        }
        _ => {
            let first = results.first().map_or(target.run, |result| result.run);
            Effect::MessageReceived {
                session: session.clone(),
                text: first.id.to_string(),
                reply_to_chat,
            }
        }
    };
    Ok(RouteOption {
        operations,
        touches,
        risks,
        effect,
    })
}

/// Refuses a result that is not whole, unless the parent has had it and the message only repeats it.
fn whole_result<'a>(
    target: &PlanTarget<'a>,
    child: usize,
    detail: Detail,
) -> Result<ChildResult<'a>, String> {
    let run = target.report.run(child);
    let is_target = child == target.index;
    if is_target
        && target.intent.action == Action::Admit
        && let Some(answer) = &target.intent.answer
    {
        return Ok(ChildResult {
            run,
            text: Some(answer.text.clone()),
            defect: None,
            is_admitted: true,
        });
    }
    if run.is_result_unrecorded() && detail.result.is_none() && !detail.answers.is_empty() {
        return Err(format!(
            "OpenClaw has not recorded the result of {} yet; wait, or `admit` the answer in its transcript",
            run.name()
        ));
    }
    if let Some(defect) = detail.result_defect
        && (is_target || target.report.is_owed(child))
    {
        return Err(format!(
            "the result of {} {}; give the whole text with `admit --result`",
            run.name(),
            defect.describe()
        ));
    }
    Ok(ChildResult {
        run,
        is_admitted: detail.is_admitted(),
        defect: detail.result_defect,
        text: detail.result,
    })
}

/// Asks the parent to answer a result that is in its transcript already.
pub(super) fn nudge(target: &PlanTarget) -> Result<RouteOption<Call>, String> {
    let run = target.run;
    let routing = (target.details)(run)?.parent;
    let mut risks = vec![TURN_RISK.to_owned()];
    risks.extend(routing.chat.as_ref().map(chat_risk));
    Ok(RouteOption {
        effect: Effect::MessageReceived {
            session: run.requester.clone(),
            text: run.id.to_string(),
            reply_to_chat: routing.chat.is_some(),
        },
        operations: vec![
            GatewayCall::Send {
                session: run.requester.clone(),
                message: notices::answer_result(run),
                routing,
            }
            .into(),
        ],
        touches: vec![touch(run, Change::ParentNudged)],
        risks,
    })
}

pub(super) fn chat_risk(chat: &Chat) -> String {
    let Chat { channel, to, .. } = chat;
    format!("The parent's reply is sent to the chat {to} on {channel}, where a person reads it.")
}

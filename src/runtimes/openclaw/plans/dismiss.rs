//! Dismiss: gives up the delivery, wake, task or row that an ended run has left behind.

use super::kill;
use crate::model::native::openclaw::Task;
use crate::model::plan::native::openclaw::{GatewayCall, RecordEdit};
use crate::model::plan::{
    Call, CannotPlan, Change, Edit, Effect, PlanTarget, RouteOption, RouteOptions, touch,
};
use crate::model::{Code, Flaw, Run};
use crate::runtimes::openclaw::relations;
use crate::runtimes::openclaw::run_fields::RunFields;

pub(super) fn options(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let PlanTarget { report, index, .. } = *target;
    if report.is_open(index) {
        return match report.rows[index].code {
            None => Err("it is not dead; to end it, kill it".into()),
            Some(Code::Silent | Code::Looping | Code::NeedsApproval) => {
                Err("it is not dead; to end it, kill it, and to silence its finding, ack it".into())
            }
            Some(_) => kill::options(target),
        };
    }
    if target.run.completion.untold_since.is_some() {
        return Ok(forget_answer(target.run));
    }
    let offline = by_edit(target)?;
    Ok(RouteOptions::new(by_call(target, &offline), Ok(offline)))
}

fn forget_answer(run: &Run) -> RouteOptions {
    let live = RouteOption {
        operations: vec![GatewayCall::ForgetAnswer { id: run.id.clone() }.into()],
        touches: vec![touch(run, Change::Dismissed)],
        risks: vec![
            "Its parent is never told the admitted answer, which stays in the journal.".into(),
        ],
        effect: Effect::Dismissed { id: run.id.clone() },
    };
    let offline =
        "an admitted answer is given up only while the gateway is up, and without --stage";
    RouteOptions::new(Ok(live), Err(offline.into()))
}

/// The edit that dismisses the run while the gateway is down, or why there is nothing to dismiss.
fn by_edit(target: &PlanTarget) -> Result<RouteOption<Edit>, CannotPlan> {
    let run = target.run;
    let row = &target.report.rows[target.index];
    let id = run.id.clone();
    let holds_something = run.has_undelivered_result()
        || run.openclaw().wake.is_some()
        || run.openclaw().kill.is_some()
        || row.pending;
    let option = match (run.flaw.as_deref(), row.code) {
        (Some(Flaw::Unreadable(_) | Flaw::Unloadable(_)), _) => {
            one_edit(run, RecordEdit::Delete { id }.into(), Change::RowDeleted)
        }
        (Some(Flaw::Oversize(_)), _) => RouteOption {
            risks: vec!["Its record was not read, and may be that of a healthy run.".into()],
            ..one_edit(run, RecordEdit::Delete { id }.into(), Change::RowDeleted)
        },
        (_, Some(Code::SchemaNotOffered | Code::SchemaRejected)) => one_edit(
            run,
            RecordEdit::AcceptFailure { id }.into(),
            Change::FailureAccepted,
        ),
        (Some(Flaw::TaskOnly), _) => one_edit(
            run,
            RecordEdit::CloseTasks { id }.into(),
            Change::TaskClosed,
        ),
        // A call would reach the newer run that now works in its session.
        _ if row.superseded && run.is_unended() => RouteOption {
            effect: Effect::Stopped {
                ids: vec![id.clone()],
            },
            ..one_edit(run, RecordEdit::Kill { id }.into(), Change::Killed)
        },
        _ if holds_something => dismiss_batch(target),
        _ if run.openclaw().tasks.iter().any(Task::is_active) => one_edit(
            run,
            RecordEdit::CloseTasks { id }.into(),
            Change::TaskClosed,
        ),
        _ if row.finding.is_some() => {
            return Err(
                "OpenClaw's record of it is in order; to silence its finding, ack it".into(),
            );
        }
        _ => return Err("it is settled; there is nothing to dismiss".into()),
    };
    Ok(option)
}

fn one_edit(run: &Run, edit: Edit, change: Change) -> RouteOption<Edit> {
    RouteOption {
        operations: vec![edit],
        touches: vec![touch(run, change)],
        risks: Vec::new(),
        effect: Effect::Dismissed { id: run.id.clone() },
    }
}

/// Dismisses the run together with the siblings that have the same fault.
fn dismiss_batch(target: &PlanTarget) -> RouteOption<Edit> {
    let report = target.report;
    let mut option = RouteOption {
        operations: Vec::new(),
        touches: Vec::new(),
        risks: Vec::new(),
        effect: Effect::Dismissed {
            id: target.run.id.clone(),
        },
    };
    for member in report.same_fault_rows(target.index) {
        let run = report.run(member);
        option.operations.push(Edit::Dismiss { id: run.id.clone() });
        option.touches.push(touch(run, Change::Dismissed));
        if report.is_owed(member) {
            option.risks.push(format!(
                "The result of {} is never delivered; save it first with `show --result`.",
                run.name()
            ));
        }
    }
    option
}

/// A call can only give up one suspended delivery.
fn by_call(target: &PlanTarget, edit: &RouteOption<Edit>) -> Result<RouteOption<Call>, String> {
    let takes_call = relations::takes_delivery_calls(target.report, target.index);
    let task = match target.run.task() {
        Some(task) if takes_call && edit.touches.len() == 1 => task,
        _ => return Err("No call retires this.".into()),
    };
    let mut risks = edit.risks.clone();
    if target.run.openclaw().wake.is_some() {
        risks.push(
            "Its wake goes on, and may yet take the result to the parent. Staging retires both."
                .into(),
        );
    }
    Ok(RouteOption {
        operations: vec![
            GatewayCall::DismissDelivery {
                task_id: task.id.clone(),
            }
            .into(),
        ],
        touches: edit.touches.clone(),
        risks,
        effect: edit.effect.clone(),
    })
}

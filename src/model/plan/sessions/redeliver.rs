//! Gives a parent the results that it lacks, each of them once.

use super::control::{self, SessionControl};
use crate::model::action::Action;
use crate::model::plan::change::{Change, touch};
use crate::model::plan::effect::Effect;
use crate::model::plan::notices::{self, ChildResult};
use crate::model::plan::operation::Call;
use crate::model::plan::options::{PlanTarget, RouteOption};
use crate::model::{DeliveryStatus, Disposition, Execution, Receipt, Report, Run};
use crate::support::shell;

/// Why the run has nothing to hand over now, on any runtime.
pub(super) fn check(report: &Report, index: usize) -> Result<(), String> {
    let run = report.run(index);
    let why = if run.is_session() {
        "it is a session, and has no parent; name the child whose result is missing"
    } else if run.flaw.is_some() || run.execution == Execution::Unknown {
        "its files cannot be read, so its result is not known"
    } else if !has_stopped(run) {
        "it has not ended, so it has no result yet"
    } else if receipt(report, run).is_some_and(|receipt| receipt.is_read()) {
        "its parent already has the result"
    } else if run.delivery.status == DeliveryStatus::InProgress {
        "its result is on its way to its parent, and a second message would repeat the result"
    } else if run.delivery.disposition == Disposition::SessionQueued {
        "an earlier `redeliver` still waits for its parent's model, and a second message would repeat the result"
    } else {
        return Ok(());
    };
    Err(why.into())
}

/// One turn serves all the siblings whose results are missing too, as far as they fit in one message.
pub(super) fn plan(
    control: &dyn SessionControl,
    target: &PlanTarget,
) -> Result<RouteOption<Call>, String> {
    let PlanTarget { report, index, .. } = *target;
    let recipient = control
        .recipient(report, index)
        .ok_or_else(|| by_hand(target.run, "its parent's session is gone"))?;
    if is_in_history(report, target.run) {
        return nudge(control, target, recipient);
    }
    let alone = child_result(target, target.run)
        .and_then(|child| relay(control, target, recipient, &[child]))
        .map_err(|why| by_hand(target.run, &why))?;
    let mut children = in_same_message(control, target);
    children.sort_by_key(|child| child.run.id != target.run.id);
    Ok(relay(control, target, recipient, &children).unwrap_or(alone))
}

/// The target's result, and those of the siblings that share its message. Messages are filled in the
/// order of the siblings, so a plan that is made again after the first message has the same later ones.
fn in_same_message<'a>(
    control: &dyn SessionControl,
    target: &PlanTarget<'a>,
) -> Vec<ChildResult<'a>> {
    let PlanTarget { report, index, .. } = *target;
    let mut children = Vec::new();
    let mut bytes = 0;
    let mut has_target = false;
    for &sibling in report.spawned_by(&target.run.requester) {
        if sibling != index && !is_missing_too(control, report, sibling) {
            continue;
        }
        let Ok(child) = child_result(target, report.run(sibling)) else {
            continue;
        };
        let own_bytes = notices::results(std::slice::from_ref(&child), false)
            .as_str()
            .len();
        if bytes + own_bytes > control.max_message_bytes() {
            if has_target {
                break;
            }
            children.clear();
            bytes = 0;
        }
        children.push(child);
        bytes += own_bytes;
        has_target |= sibling == index;
    }
    children
}

fn has_stopped(run: &Run) -> bool {
    run.is_finished() || matches!(run.execution, Execution::Interrupted { .. })
}

fn receipt(report: &Report, run: &Run) -> Option<Receipt> {
    report.context().receipts.get(&run.run_id).copied()
}

/// The parent's next request holds the result anyway, so quoting the result would repeat it.
fn is_in_history(report: &Report, run: &Run) -> bool {
    receipt(report, run) == Some(Receipt::Unanswered)
}

fn is_missing_too(control: &dyn SessionControl, report: &Report, index: usize) -> bool {
    let run = report.run(index);
    let is_wanted = matches!(
        run.delivery.status,
        DeliveryStatus::Pending | DeliveryStatus::Failed
    );
    is_wanted
        && !is_in_history(report, run)
        && check(report, index).is_ok()
        && control.refusal(report, index, Action::Redeliver).is_none()
}

fn child_result<'a>(target: &PlanTarget, run: &'a Run) -> Result<ChildResult<'a>, String> {
    let detail = (target.details)(run)?;
    if detail.unread {
        return Err(format!("the transcript of {} cannot be read", run.name()));
    }
    Ok(ChildResult {
        run,
        text: detail.result,
        defect: detail.result_defect,
        is_admitted: false,
    })
}

fn relay(
    control: &dyn SessionControl,
    target: &PlanTarget,
    recipient: usize,
    children: &[ChildResult],
) -> Result<RouteOption<Call>, String> {
    let message = notices::results(children, false);
    let route = control::checked_route(control, target, recipient, message)?;
    Ok(RouteOption {
        operations: route.calls,
        touches: children
            .iter()
            .map(|child| touch(child.run, Change::Relayed))
            .collect(),
        risks: route.risks,
        effect: Effect::ParentHasResults {
            ids: children.iter().map(|child| child.run.id.clone()).collect(),
        },
    })
}

fn nudge(
    control: &dyn SessionControl,
    target: &PlanTarget,
    recipient: usize,
) -> Result<RouteOption<Call>, String> {
    let message = notices::answer_result(target.run);
    let route = control::checked_route(control, target, recipient, message)?;
    Ok(RouteOption {
        operations: route.calls,
        touches: vec![touch(target.run, Change::ParentNudged)],
        risks: route.risks,
        effect: Effect::ParentHasResults {
            ids: vec![target.run.id.clone()],
        },
    })
}

fn by_hand(run: &Run, why: &str) -> String {
    let command = shell::join(["unstrand", "show", "--result", &run.id]);
    format!("{why}. `{command}` prints the result, for you to paste")
}

//! Redeliver and resume, which both get results to a parent that has not had them.

use super::messages::TURN_RISK;
use super::{busy_parent, relay};
use crate::model::plan::native::openclaw::GatewayCall;
use crate::model::plan::{
    Call, CannotPlan, Change, Edit, Effect, PlanTarget, RouteOption, RouteOptions, touch,
};
use crate::model::{Code, Role, Run};
use crate::runtimes::openclaw::relations;
use crate::runtimes::openclaw::release::Feature;
use crate::runtimes::openclaw::run_fields::RunFields;

const CONSUMED: &str =
    "its result is already in its parent's transcript (consumed), and is never sent again";
const NEEDS_GATEWAY: &str = "only a running gateway can nudge a parent; start it first";
/// OpenClaw never cuts a result of up to this many bytes or UTF-16 units.
pub(super) const NEVER_CUT_LENGTH: usize = 4000;

pub(super) fn redeliver_options(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let PlanTarget {
        report, index, run, ..
    } = *target;
    if run.collector().is_some() {
        return Err(
            "a collector delivers nothing; admit it, or nudge its parent with resume".into(),
        );
    }
    if !run.is_finished() {
        let lacks_results = report.children(index).any(|child| report.is_owed(child));
        if run.is_yielded() && lacks_results {
            return resume_options(target);
        }
        return Err("it has no result to deliver yet".into());
    }
    if run.is_consumed() {
        return Err(CONSUMED.into());
    }
    let mut batch = report.same_fault_rows(index);
    batch.retain(|&member| report.is_owed(member));
    if !batch.contains(&index) {
        return Err("it owes nothing; resume sends its result to its parent once more".into());
    }
    check_parent_reachable(target)?;
    let live = match retry_call(target) {
        Some(option) => option,
        None => relay::option(target, &run.requester, report.rows[index].parent, &batch)?,
    };
    Ok(RouteOptions::new(
        Ok(live),
        requeue_delivery(target, &batch),
    ))
}

/// Sends the parent every admitted answer that it has not been told, in one message.
pub(super) fn tell_parent(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let PlanTarget {
        report, index, run, ..
    } = *target;
    let siblings = report.spawned_by(&run.requester);
    // OpenClaw drops a parent's wake when the last child that it waits for is ended by a call.
    let has_lost_wake = run.is_killed() && !siblings.iter().any(|&sibling| report.is_open(sibling));
    let mut batch = relations::untold_siblings(report, index);
    batch.extend(siblings.iter().filter(|&&sibling| {
        has_lost_wake && report.run(sibling).is_handed_off() && report.is_owed(sibling)
    }));
    batch.sort_unstable();
    batch.dedup();
    message_only(target, &batch)
}

/// The routes of results that only a message can pass on.
pub(super) fn message_only(
    target: &PlanTarget,
    children: &[usize],
) -> Result<RouteOptions, CannotPlan> {
    check_parent_reachable(target)?;
    let parent = target.report.rows[target.index].parent;
    let message = relay::option(target, &target.run.requester, parent, children)?;
    Ok(RouteOptions::new(Ok(message), Err(NEEDS_GATEWAY.into())))
}

/// Whether OpenClaw's own delivery would give the parent less than the run's whole result.
fn is_delivered_cut(target: &PlanTarget, run: &Run) -> bool {
    run.completion.result_bytes as usize > NEVER_CUT_LENGTH
        && (target.details)(run)
            .is_ok_and(|detail| detail.stored_result.is_some() || detail.result_defect.is_some())
}

/// OpenClaw never delivers the result of a run whose session a newer run has taken over.
pub(super) fn superseded_options(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let PlanTarget {
        report, index, run, ..
    } = *target;
    if !report.is_owed(index) {
        return Err("a newer run has taken over its session".into());
    }
    check_parent_reachable(target)?;
    let live = relay::option(target, &run.requester, report.rows[index].parent, &[index])?;
    let offline = "a newer run has taken over its session, so only a message can pass its result on; start the gateway";
    Ok(RouteOptions::new(Ok(live), Err(offline.into())))
}

/// Asks the gateway to deliver the result itself, if that works for this run.
fn retry_call(target: &PlanTarget) -> Option<RouteOption<Call>> {
    let PlanTarget {
        report, index, run, ..
    } = *target;
    // The gateway holds a retry behind a wake that is backing off.
    let works = report.context().has(Feature::WorkingRetryCall)
        && run.openclaw().wake.is_none()
        && relations::takes_delivery_calls(report, index)
        && !is_delivered_cut(target, run);
    if !works {
        return None;
    }
    let task_id = run.task()?.id.clone();
    Some(RouteOption {
        operations: vec![GatewayCall::RetryDelivery { task_id }.into()],
        touches: vec![touch(run, Change::DeliveredAgain)],
        risks: vec![format!("{TURN_RISK} The parent may see the result twice.")],
        effect: Effect::Delivered { id: run.id.clone() },
    })
}

pub(super) fn resume_options(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let PlanTarget {
        report, index, run, ..
    } = *target;
    let row = &report.rows[index];
    if run.lacks_record() {
        return Err("nothing resumes a collector; admit it or kill it".into());
    }
    if run.is_yielded() && run.collector().is_none() {
        return wake_yielded(target);
    }
    if !run.is_finished() && run.completion.record.is_none() {
        return Err(
            "it has not yielded or finished, so there is nothing to resume or pass on".into(),
        );
    }
    if run.is_consumed() {
        if !relations::is_unanswered(report, index) {
            return Err(CONSUMED.into());
        }
        check_parent_reachable(target)?;
        let offline = Err(NEEDS_GATEWAY.into());
        return Ok(RouteOptions::new(Ok(relay::nudge(target)?), offline));
    }
    if row.code == Some(Code::ParentBusy) {
        let offline = requeue_delivery(target, &[index]);
        return Ok(RouteOptions::new(busy_parent::option(target), offline));
    }
    if report.is_owed(index) {
        return redeliver_options(target);
    }
    message_only(target, &[index])
}

fn wake_yielded(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let PlanTarget {
        report, index, run, ..
    } = *target;
    if report.has_work_below(index) {
        return Err("its children are still working, so it would report early".into());
    }
    let finished: Vec<usize> = report
        .children(index)
        .filter(|&child| report.run(child).is_finished())
        .filter(|&child| !report.run(child).is_consumed())
        .collect();
    let mut deliverable = finished.clone();
    deliverable.retain(|&child| {
        let child = report.run(child);
        child.role == Role::Announce && !child.is_killed()
    });
    if deliverable.iter().any(|&child| report.is_owed(child)) {
        deliverable.retain(|&child| report.is_owed(child));
    }
    let offline = if deliverable.is_empty() {
        Err("only a running gateway can resume a run that has no children's results to wake it; start the gateway, or admit or kill the run".into())
    } else {
        requeue_delivery(target, &deliverable)
    };
    let live = relay::option(target, &run.session, Some(index), &finished)?;
    Ok(RouteOptions::new(Ok(live), offline))
}

pub(super) fn check_parent_reachable(target: &PlanTarget) -> Result<(), String> {
    match relations::why_parent_is_gone(target.report, target.index) {
        Some(gone) => Err(format!(
            "its parent {gone}; save the result with `show --result`, then dismiss it"
        )),
        None => Ok(()),
    }
}

/// Opens a new delivery window for each child, which the gateway uses at its next start.
fn requeue_delivery(target: &PlanTarget, children: &[usize]) -> Result<RouteOption<Edit>, String> {
    let runs: Vec<&Run> = children
        .iter()
        .map(|&child| target.report.run(child))
        .collect();
    if runs.iter().any(|run| run.attempts().is_inherited()) {
        return Err("this release suspends a delivery that it inherited from an older one again at once; start the gateway and redeliver then, which sends the result in a message".into());
    }
    if let Some(run) = runs.iter().find(|run| is_delivered_cut(target, run)) {
        return Err(format!(
            "OpenClaw would deliver only the start of the result of {}; redeliver it while the gateway is up and without --stage, which sends the whole text in a message",
            run.name()
        ));
    }
    let ids = || runs.iter().map(|run| run.id.clone());
    let touches = runs.iter().map(|run| touch(run, Change::DeliveredAtStart));
    let risk =
        "The gateway must start within 30 minutes of the edit. The parent may see a result twice.";
    Ok(RouteOption {
        operations: ids().map(|id| Edit::RequeueDelivery { id }).collect(),
        touches: touches.collect(),
        risks: vec![risk.into()],
        effect: Effect::DeliveryRequeued {
            ids: ids().collect(),
        },
    })
}

//! Redeliver and resume, which both get results to a parent that has not had them.

use super::messages::TURN_RISK;
use super::{busy_parent, relay};
use crate::model::plan::{
    Call, CannotPlan, Change, Edit, Effect, PlanTarget, RouteOption, RouteOptions, touch,
};
use crate::model::{Code, Role, Run};
use crate::runtimes::openclaw::relations;
use crate::runtimes::openclaw::release::Feature;

const CONSUMED: &str =
    "its result is already in its parent's transcript (consumed), and is never sent again";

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
        Some(option) => Ok(option),
        None => relay::option(target, &run.requester, report.rows[index].parent, &batch),
    };
    Ok(RouteOptions::new(live, requeue_delivery(target, &batch)))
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
    let live = relay::option(target, &run.requester, report.rows[index].parent, &[index]);
    let offline = "a newer run has taken over its session, so only a message can pass its result on; start the gateway";
    Ok(RouteOptions::new(live, Err(offline.into())))
}

/// Asks the gateway to deliver the result itself, if that works for this run.
fn retry_call(target: &PlanTarget) -> Option<RouteOption<Call>> {
    let PlanTarget {
        report, index, run, ..
    } = *target;
    // The gateway holds a retry behind a wake that is backing off.
    let works = report.context().has(Feature::WorkingRetryCall)
        && run.wake.is_none()
        && relations::takes_delivery_calls(report, index);
    if !works {
        return None;
    }
    let task_id = run.task()?.id.clone();
    Some(RouteOption {
        operations: vec![Call::RetryDelivery { task_id }],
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
        return Err(CONSUMED.into());
    }
    if row.code == Some(Code::ParentBusy) {
        let offline = requeue_delivery(target, &[index]);
        return Ok(RouteOptions::new(busy_parent::option(target), offline));
    }
    if report.is_owed(index) {
        return redeliver_options(target);
    }
    check_parent_reachable(target)?;
    let nudge = relay::option(target, &run.requester, row.parent, &[index])?;
    let offline = Err("only a running gateway can nudge a parent; start it first".into());
    Ok(RouteOptions::new(Ok(nudge), offline))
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
    let live = relay::option(target, &run.session, Some(index), &finished);
    Ok(RouteOptions::new(live, offline))
}

fn check_parent_reachable(target: &PlanTarget) -> Result<(), String> {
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

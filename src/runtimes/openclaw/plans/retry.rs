//! Retry: runs a failed child again, in its own session and with its history.

use super::messages;
use crate::model::plan::native::openclaw::GatewayCall;
use crate::model::plan::{
    CannotPlan, Change, Effect, PlanTarget, RouteOption, RouteOptions, touch,
};
use crate::model::{Code, Execution, Outcome, Role};
use crate::runtimes::openclaw::relations;
use crate::runtimes::openclaw::release::Feature;

pub(super) fn options(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let PlanTarget {
        report, index, run, ..
    } = *target;
    let Execution::Ended(ending) = &run.execution else {
        return Err("it has not ended, and only a failed run can be retried".into());
    };
    match run.role {
        Role::Announce => {}
        Role::Collector(_) => return Err("OpenClaw keeps a collector's first record, so its parent would never get a new result; ask the parent to spawn it again".into()),
        Role::Quiet | Role::Session { .. } => return Err("it was spawned to report nothing, so its parent would never get a new result".into()),
    }
    match ending.outcome {
        Outcome::Error(_) | Outcome::Timeout => {}
        Outcome::Ok if report.rows[index].code == Some(Code::NoAnswer) => {}
        Outcome::Killed => return Err("it was killed, and OpenClaw keeps its task cancelled; ask the parent to spawn it again".into()),
        Outcome::Ok | Outcome::Unknown => return Err("it has not failed, and a retry would overwrite its result".into()),
    }
    if !report.context().has(Feature::Collectors) {
        return Err("no gateway of this release has shown that a parent gets a second result; ask the parent to spawn it again".into());
    }
    if let Some(gone) = relations::why_parent_is_gone(report, index) {
        return Err(format!("its parent {gone}, so nobody would get a new result").into());
    }
    let task = (target.details)(run)?.task;
    let live = RouteOption {
        operations: vec![GatewayCall::send(&run.session, messages::retry(run, &task)).into()],
        touches: vec![touch(run, Change::Retried)],
        risks: vec![
            "The child works again, with its tools and its history. It may repeat what its failed attempt did.".into(),
            "The parent gets a second result, which costs it a model turn. OpenClaw overwrites the failure in the run's record.".into(),
        ],
        effect: Effect::Retried {
            id: run.id.clone(),
            failed_at: ending.ended_at,
        },
    };
    let offline = "only a running gateway can retry a run; start it, and do not use --stage";
    Ok(RouteOptions::new(Ok(live), Err(offline.into())))
}

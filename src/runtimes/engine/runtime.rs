//! Implements the model's `Runtime` trait with the engine's rules and remedies.

use super::{plans, rules};
use crate::model::plan::{CannotPlan, PlanTarget, RouteOptions};
use crate::model::rule::Rule;
use crate::model::{
    Context, DeliveryStatus, Execution, Gateway, Liveness, Outcome, Report, Role, Run, Runtime,
    Surface, SurfaceMeaning, Surfaces, progress_rules,
};
use crate::support::text::count;

/// The name of this runtime in [`Context::runtime`].
pub const RUNTIME_NAME: &str = "engine";

#[derive(Debug)]
pub struct EngineRuntime;

/// The context of an engine's store, with nothing else known about it.
pub fn context() -> Context {
    Context {
        runtime: RUNTIME_NAME.into(),
        gateway: Gateway::NotNeeded,
        ..Context::default()
    }
}

impl Runtime for EngineRuntime {
    fn rules(&self) -> &'static [Rule] {
        &[
            rules::supervisor_lost,
            progress_rules::looping,
            progress_rules::silent,
        ]
    }

    /// A run whose supervisor has died is not running, but interrupted.
    fn liveness(&self, run: &Run, _: &Context) -> Liveness {
        match run.execution {
            Execution::Running { .. } => Liveness::Alive { pid: None },
            _ => Liveness::Gone,
        }
    }

    /// A result stays in the parent's inbox until a turn has read it.
    fn parent_has_result(&self, report: &Report, index: usize) -> Option<bool> {
        let run = report.run(index);
        let inputs = &report.context().inputs;
        let is_in_inbox = inputs
            .iter()
            .any(|input| input.from.as_ref() == Some(&run.id));
        match run.role {
            _ if run.delivery.status == DeliveryStatus::Unknown => None,
            Role::Announce => {
                Some(run.delivery.status == DeliveryStatus::Delivered && !is_in_inbox)
            }
            Role::Collector(_) => None,
            _ => Some(false),
        }
    }

    fn surfaces(&self, report: &Report, index: usize) -> Surfaces {
        let run = report.run(index);
        Surfaces::new(run, listed(report, index), task_status(run))
    }

    fn route_options(&self, target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
        plans::route_options(target)
    }
}

/// The run's status in the words of a task, which `surfaces.task` in the JSON has.
fn task_status(run: &Run) -> Option<&'static str> {
    Some(match &run.execution {
        Execution::Unknown => return None,
        Execution::Queued => "queued",
        Execution::Ended(ending) => match ending.outcome {
            Outcome::Ok => "succeeded",
            Outcome::Error(_) | Outcome::Unknown => "failed",
            Outcome::Timeout => "timed_out",
            Outcome::Killed => "cancelled",
        },
        _ => "running",
    })
}

/// The run's status in the reply of the `subagents` tool.
fn listed(report: &Report, index: usize) -> Option<Surface> {
    let row = &report.rows[index];
    if row.superseded || row.run.flaw.is_some() {
        return None;
    }
    if !row.run.is_yielded() {
        return Some(Surface::of_execution(&row.run));
    }
    let awaited = report
        .children(index)
        .filter(|&child| !report.run(child).is_finished());
    let text = format!("waiting on {}", count(awaited.count().max(1), "child"));
    Some(Surface::new(text, SurfaceMeaning::Open))
}

//! Implements the model's `Runtime` trait with the engine's rules and remedies.

use super::{plans, rules};
use crate::model::plan::{CannotPlan, PlanTarget, RouteOptions};
use crate::model::rule::Rule;
use crate::model::{
    Context, Gateway, Report, Runtime, Surface, SurfaceMeaning, Surfaces, progress_rules,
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

    fn surfaces(&self, report: &Report, index: usize) -> Surfaces {
        Surfaces::with_list(report.run(index), listed(report, index))
    }

    fn route_options(&self, target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
        plans::route_options(target)
    }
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

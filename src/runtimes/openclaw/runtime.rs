//! Implements the model's `Runtime` trait with OpenClaw's rules and remedies.

use super::run_fields::{self, RunFields};
use super::{plans, relations, release, rules, surfaces, timing};
use crate::model::inbox::Item;
use crate::model::native::openclaw::{Readiness, Task};
use crate::model::plan::{CannotPlan, NextStep, PlanTarget, RouteOptions, Step};
use crate::model::rule::Rule;
use crate::model::{Context, Gateway, GatewayLife, Liveness, Report, Run, Runtime, Surfaces};
use crate::support::clock::Millis;

#[derive(Debug)]
pub struct OpenClawRuntime;

impl Runtime for OpenClawRuntime {
    fn rules(&self) -> &'static [Rule] {
        rules::RULES
    }

    fn replaced_rules(&self) -> &'static [Rule] {
        rules::REPLACED_RULES
    }

    /// The gateway executes every run.
    fn liveness(&self, _: &Run, context: &Context) -> Liveness {
        match context.gateway {
            Gateway::Up { pid, .. } => Liveness::Alive { pid },
            Gateway::Down => Liveness::Gone,
            Gateway::Unknown(_) | Gateway::NotNeeded => Liveness::Unknown,
        }
    }

    fn gateway_life(&self, context: &Context) -> GatewayLife {
        let own = &context.native.openclaw;
        GatewayLife {
            booted_at: own.booted_at,
            is_starting: own.readiness == Readiness::Starting,
            last_stop: own.last_stop,
        }
    }

    fn was_relayed(&self, run: &Run, context: &Context) -> bool {
        relations::was_relayed(run, context)
    }

    fn admitted_retention(&self) -> Option<Millis> {
        Some(timing::COLLECTOR_RETENTION)
    }

    fn parent_has_result(&self, report: &Report, index: usize) -> Option<bool> {
        relations::parent_has_result(report, index)
    }

    fn stale_at(&self, run: &Run) -> Option<Millis> {
        timing::stale_at(run)
    }

    fn is_awaited(&self, report: &Report, index: usize) -> bool {
        report.run(index).has_undelivered_result() && relations::is_awaited(report, index)
    }

    fn was_stopped(&self, report: &Report, index: usize) -> bool {
        report.run(index).task().is_some_and(Task::is_cancelled)
            || relations::was_killed_by_remedy(report, index)
    }

    fn delivery_deadline(&self, run: &Run) -> Option<Millis> {
        timing::delivery_deadline(run)
    }

    fn resumes_cut_off_run(&self, run: &Run) -> bool {
        run.run_id.starts_with("subagent-recovery")
    }

    fn pending_wake(&self, run: &Run) -> Option<Item> {
        run_fields::wake_item(run)
    }

    fn own_moments(&self, run: &Run) -> Vec<(&'static str, Millis)> {
        Vec::from_iter(run_fields::kill_requested_at(run).map(|at| ("kill sent", at)))
    }

    fn has_memory_inbox(&self) -> bool {
        true
    }

    fn surfaces(&self, report: &Report, index: usize) -> Surfaces {
        surfaces::of(report, index)
    }

    fn audit_code(&self, report: &Report, index: usize) -> Option<&'static str> {
        surfaces::audit_code(report, index)
    }

    fn route_options(&self, target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
        if target.run.is_session() {
            return Err(
                "this is a top-level session, and OpenClaw's remedies are for the runs under it"
                    .into(),
            );
        }
        plans::route_options(target)
    }

    fn next_steps(&self, report: &Report, steps: &[Step]) -> Vec<(usize, NextStep)> {
        plans::next_steps(report, steps)
    }

    fn outlook(&self, report: &Report, index: usize) -> Option<String> {
        plans::outlook(report, index)
    }

    fn untested_edit_warning(&self, context: &Context) -> Option<&'static str> {
        release::untested_edit_warning(context)
    }

    fn staging_risk(&self, report: &Report) -> Option<String> {
        Some(plans::staging_risk(report))
    }
}

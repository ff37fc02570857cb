//! What differs between the programs that run sub-agents.

use super::inbox::Item;
use super::plan::{CannotPlan, NextStep, PlanTarget, RouteOptions, Step};
use super::rule::Rule;
use super::{Context, GatewayLife, Liveness, Receipt, Report, Run, Surfaces};
use crate::support::clock::Millis;

/// The rules and remedies of one program that runs sub-agents. It does no I/O.
///
/// The defaults describe a runtime that is only watched: it has no rules and no remedies.
pub trait Runtime: Sync + std::fmt::Debug {
    /// The rules in the order in which they are tried. The first fault names the run's finding.
    fn rules(&self) -> &'static [Rule] {
        &[]
    }

    /// The rules for top-level sessions.
    fn session_rules(&self) -> &'static [Rule] {
        &[]
    }

    /// The rules for a settled run whose session a newer run has taken over.
    fn replaced_rules(&self) -> &'static [Rule] {
        &[]
    }

    /// Whether a process is there to execute the run.
    fn liveness(&self, run: &Run, _context: &Context) -> Liveness {
        run.process
    }

    fn gateway_life(&self, _context: &Context) -> GatewayLife {
        GatewayLife::default()
    }

    /// Whether a remedy sent the run's result to its parent, although its record does not show that.
    fn was_relayed(&self, _run: &Run, _context: &Context) -> bool {
        false
    }

    /// How long the runtime keeps a run whose answer was admitted, if it deletes such runs.
    fn admitted_retention(&self) -> Option<Millis> {
        None
    }

    /// Whether the parent's model was given the result of a run that has stopped, or the notice of
    /// its end. `None` if that cannot be known.
    fn parent_has_result(&self, report: &Report, index: usize) -> Option<bool> {
        let receipts = &report.context().receipts;
        receipts
            .get(&report.run(index).run_id)
            .map(Receipt::is_read)
    }

    /// When the runtime stops counting a run that has not ended as pending.
    fn stale_at(&self, _run: &Run) -> Option<Millis> {
        None
    }

    /// Whether the parent still expects a result that the run's record says it owes.
    fn is_awaited(&self, _report: &Report, _index: usize) -> bool {
        true
    }

    /// Whether the run was stopped on purpose, although its record may say that it ended well.
    fn was_stopped(&self, _report: &Report, _index: usize) -> bool {
        false
    }

    /// When the runtime stops trying to deliver the run's result.
    fn delivery_deadline(&self, _run: &Run) -> Option<Millis> {
        None
    }

    /// Whether the runtime started this run to continue one that a restart had cut off.
    fn resumes_cut_off_run(&self, _run: &Run) -> bool {
        false
    }

    /// The runtime's pending promise to resume the run's parent, as an item in that parent's inbox.
    fn pending_wake(&self, _run: &Run) -> Option<Item> {
        None
    }

    /// The moments in the run's life that only this runtime records, each with a short name.
    fn own_moments(&self, _run: &Run) -> Vec<(&'static str, Millis)> {
        Vec::new()
    }

    /// Whether inputs can wait in the runtime's memory, where we cannot see them.
    fn has_memory_inbox(&self) -> bool {
        false
    }

    /// What the runtime's own status views would answer about the run.
    fn surfaces(&self, _report: &Report, _index: usize) -> Surfaces {
        Surfaces::default()
    }

    /// The code that the runtime's own audit gives the run.
    fn audit_code(&self, _report: &Report, _index: usize) -> Option<&'static str> {
        None
    }

    /// The ways in which the intent could be carried out.
    fn route_options(&self, _target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
        Err("runs of this kind can only be watched".into())
    }

    /// The remedies that a plan leaves to be done, each with the position of the step that it follows.
    fn next_steps(&self, _report: &Report, _steps: &[Step]) -> Vec<(usize, NextStep)> {
        Vec::new()
    }

    /// What the runtime will do about the run by itself, and when. It is said if no remedy can work.
    fn outlook(&self, _report: &Report, _index: usize) -> Option<String> {
        None
    }

    /// The warning for an edit that only `--allow-untested` lets through, if edits are such here.
    fn untested_edit_warning(&self, _context: &Context) -> Option<&'static str> {
        None
    }

    /// What the operator must do to apply a staged edit, and what that costs.
    fn staging_risk(&self, _report: &Report) -> Option<String> {
        None
    }
}

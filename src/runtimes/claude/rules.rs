//! The rules that only Claude Code needs.

use crate::model::plan::Action;
use crate::model::rule::{Case, Check, Diagnosis};
use crate::model::{Liveness, Receipt, Run, handover_rules};

pub const HELD_BY_PANEL: &str = "A panel is open in the session's terminal, and Claude Code holds the result until it is closed";

/// Whether the run's lead was over, so that its session was given the result.
pub fn went_to_session(run: &Run) -> bool {
    run.owes_result() && run.delivery.delivered_at.is_some()
}

/// The shared rule, with two cases that only Claude Code has.
pub fn unreported(case: &Case) -> Check {
    let is_in_history = case.context.receipts.get(&case.run.run_id) == Some(&Receipt::Unanswered);
    match handover_rules::unreported(case) {
        // A resumed session has the notice in its history, and its next prompt carries that.
        _ if !case.run.is_finished() && is_in_history && case.row.liveness != Liveness::Gone => {
            Check::Healthy
        }
        // Nothing outside can wake a lead, and its session already has the result.
        Check::Fault(diagnosis) if went_to_session(case.run) => Check::Fault(Diagnosis {
            action: Action::Dismiss,
            ..diagnosis
        }),
        check => check,
    }
}

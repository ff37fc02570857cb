//! The rules that only Claude Code needs.

use crate::model::plan::Action;
use crate::model::rule::{Case, Check, Diagnosis};
use crate::model::{Code, Liveness, Receipt, Run, Verdict, handover_rules};

pub const HELD_BY_PANEL: &str = "A panel is open in the session's terminal, and Claude Code holds the result until it is closed";

/// Whether the run's lead was over, so that its session was given the result.
pub fn went_to_session(run: &Run) -> bool {
    run.owes_result() && run.delivery.delivered_at.is_some()
}

/// Nothing outside can wake a lead, and its session already has the result.
pub fn parent_not_run(case: &Case) -> Check {
    let mut check = handover_rules::parent_not_run(case);
    if let Check::Fault(diagnosis) = &mut check
        && went_to_session(case.run)
    {
        diagnosis.action = Action::Dismiss;
    }
    check
}

/// A resumed session has the notice in its history, and its next prompt carries that.
pub fn cut_off(case: &Case) -> Check {
    let is_in_history = case.context.receipts.get(&case.run.run_id) == Some(&Receipt::Unanswered);
    if is_in_history && case.row.liveness != Liveness::Gone {
        return Check::Healthy;
    }
    handover_rules::cut_off(case)
}

/// A sub-agent ended its turn to wait for a command of its own, which does not end.
pub fn parked(case: &Case) -> Check {
    if !case.run.is_yielded() || case.row.pending_descendants > 0 {
        return Check::Healthy;
    }
    let since = case.run.last_moment();
    if !case.past(since + case.context.thresholds.silent_after) {
        return Check::Healthy;
    }
    let sentence = format!(
        "Ended its turn {} to wait for a command of its own in the background, and that has not ended.",
        case.ago(since)
    );
    Check::Fault(Diagnosis::new(
        Code::Silent,
        Verdict::Suspect,
        since,
        Action::Kill,
        sentence,
    ))
}

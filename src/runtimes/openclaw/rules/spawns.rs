//! A parent has not learned how one of its spawns ended, and no record says that anything is owed.

use crate::model::outcome_rules::RECENT;
use crate::model::plan::Action;
use crate::model::rule::{Case, Check};
use crate::model::{Code, DeliveryStatus, Receipt, Role};
use crate::runtimes::openclaw::relations;
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::support::clock::{MINUTE, Millis};

/// A person may be about to start the parent's next turn.
const GRACE: Millis = 3 * MINUTE;

/// No other rule knows a cause, so the sentence only says what the store shows.
pub fn unaccounted(case: &Case) -> Check {
    let Case {
        run, report, index, ..
    } = *case;
    let parent = case.parent_name();
    let sentence = if run.is_spawn_without_record() {
        format!("Was spawned, but its record is gone, and nothing has told {parent} how it ended.")
    } else if run.is_killed() || !run.is_finished() || run.openclaw().wake.is_some() {
        return Check::Healthy;
    } else {
        match (&run.role, relations::receipt(report, index)) {
            // A parent that went on without a failed collector has lost nothing.
            (Role::Collector(_), Some(Receipt::NotGiven)) if run.has_failed() => {
                return Check::Healthy;
            }
            (Role::Collector(_), Some(Receipt::ParentIdle | Receipt::NotGiven)) => format!(
                "Has ended, but {parent} has not fetched its result and is idle. Nothing will wake that parent."
            ),
            (Role::Announce, Some(Receipt::ParentIdle | Receipt::Unanswered))
                if run.delivery.status == DeliveryStatus::Delivered =>
            {
                format!("Is recorded as delivered, but {parent} has not replied since it ended.")
            }
            _ => return Check::Healthy,
        }
    };
    flag(case, index, sentence)
}

/// A yielded run was continued by a newer run, which does not report to the same parent.
pub fn replaced(case: &Case) -> Check {
    let Some(successor) = case.row.successor else {
        return Check::Healthy;
    };
    let (run, newer) = (case.run, case.report.run(successor));
    let reports_elsewhere = newer.requester != run.requester || newer.role != Role::Announce;
    if run.role != Role::Announce || !run.is_yielded() || !newer.is_finished() || !reports_elsewhere
    {
        return Check::Healthy;
    }
    let sentence = format!(
        "Yielded, and a newer run finished its work, but that run does not report to {}.",
        case.parent_name()
    );
    flag(case, successor, sentence)
}

/// `holder` is the row that has the outcome.
fn flag(case: &Case, holder: usize, sentence: String) -> Check {
    let Case { report, index, .. } = *case;
    let since = report.run(holder).last_moment();
    let has_parent_finished = case.parent().is_some_and(|parent| parent.is_finished());
    if relations::why_parent_is_gone(report, index).is_some()
        || relations::was_handled_by_remedy(report, holder)
        || has_parent_finished
        || case.past(since + RECENT)
    {
        return Check::Healthy;
    }
    let will_run_again = report
        .spawned_by(&case.run.requester)
        .iter()
        .any(|&sibling| report.rows[sibling].pending && report.run(sibling).role == Role::Announce);
    if report.is_parent_busy(index) || will_run_again || !case.past(since + GRACE) {
        return Check::Deferred(&[Code::Unaccounted]);
    }
    let code = Code::Unaccounted;
    Check::suspect(code, since, Action::Resume, sentence)
}

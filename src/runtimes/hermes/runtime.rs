//! Implements the model's `Runtime` trait with the rules and remedies for Hermes.

use super::plans::HermesControl;
use super::spawns::SLACK;
use crate::model::plan::{CannotPlan, PlanTarget, RouteOptions, sessions};
use crate::model::rule::{Case, Check, Rule};
use crate::model::{Code, DeliveryStatus, Receipt, Runtime, handover_rules, progress_rules};
use crate::runtimes::PublicWords;
use crate::support::clock::Millis;

/// The name of this runtime in `Context::runtime`.
pub const RUNTIME_NAME: &str = "hermes";

pub const PUBLIC_WORDS: PublicWords = PublicWords {
    words: "delegate_task terminal process execute_code read_file write_file patch search_files \
            web_search web_extract todo memory clarify session_search",
    id_prefixes: &["deleg_"],
    ..PublicWords::NONE
};

#[derive(Debug)]
pub struct HermesRuntime;

impl Runtime for HermesRuntime {
    fn rules(&self) -> &'static [Rule] {
        &[
            handover_rules::unreported,
            |case| with_held_results(case, progress_rules::looping(case)),
            |case| with_held_results(case, progress_rules::silent(case)),
            handover_rules::orphaned,
        ]
    }

    fn session_rules(&self) -> &'static [Rule] {
        &[progress_rules::looping, progress_rules::silent, |case| {
            handover_rules::spawn_without_child(case, |_, at| may_have_child_since(case, at))
        }]
    }

    fn route_options(&self, target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
        sessions::route_options(&HermesControl, target)
    }
}

/// A spawn names only its batch, so any later child may belong to it, unless that child's own batch has reported.
fn may_have_child_since(case: &Case, at: Millis) -> bool {
    case.report
        .spawned_by(&case.run.session)
        .iter()
        .map(|&row| case.report.run(row))
        .any(|child| {
            child.created_at >= at - SLACK
                && case.context.receipts.get(&child.run_id) != Some(&Receipt::Replied)
        })
}

/// A batch reports once, so a child that is stuck holds back the results of its finished siblings.
fn with_held_results(case: &Case, check: Check) -> Check {
    let Check::Fault(diagnosis) = check else {
        return check;
    };
    let held = case
        .report
        .spawned_by(&case.run.requester)
        .iter()
        .copied()
        .filter(|&sibling| {
            let run = case.report.run(sibling);
            run.delivery.status == DeliveryStatus::InProgress
                && run.attempts().queue_id == case.run.attempts().queue_id
        });
    Check::Fault(diagnosis.affecting(held, Code::BatchBlocked))
}

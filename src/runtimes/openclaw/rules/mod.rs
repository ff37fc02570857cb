//! The rules that find stranded runs on OpenClaw. They do no I/O.

mod collectors;
mod deliveries;
#[cfg(test)]
mod evidence_tests;
mod ghosts;
mod grace;
mod kills;
mod records;
mod spawns;
#[cfg(test)]
mod tests;
mod wakes;

use crate::model::progress_rules;
use crate::model::rule::Rule;

/// The first rule that finds a fault names the run's finding.
pub const RULES: &[Rule] = &[
    records::unloadable,
    collectors::no_record,
    deliveries::parent_not_told,
    kills::kill_stuck,
    ghosts::ghost,
    kills::kill_ignored,
    progress_rules::needs_approval,
    progress_rules::looping,
    progress_rules::silent,
    collectors::never_started,
    wakes::yield_unanswered,
    kills::parent_not_revived,
    deliveries::given_up,
    deliveries::claim_dangling,
    deliveries::repeated,
    deliveries::attempt_overdue,
    wakes::handoff_lost,
    wakes::wake_stuck,
    deliveries::parent_not_run,
    kills::still_working,
    collectors::wrongly_failed,
    records::cleanup_stuck,
    records::task_out_of_step,
    spawns::unaccounted,
];

pub const REPLACED_RULES: &[Rule] = &[spawns::replaced];

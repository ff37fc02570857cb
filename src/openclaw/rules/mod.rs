//! The rules that find stranded runs on OpenClaw. They do no I/O.

mod collectors;
mod deliveries;
mod executions;
mod records;
#[cfg(test)]
mod tests;
mod wakes;

use crate::model::diagnosis::Rule;

/// The first rule that finds a fault names the run's finding.
pub const RULES: &[Rule] = &[
    records::unloadable,
    collectors::unrecorded,
    executions::kill_stuck,
    executions::ghost,
    executions::kill_ignored,
    collectors::starved,
    wakes::yield_unanswered,
    deliveries::given_up,
    deliveries::dangling,
    deliveries::repeated,
    deliveries::overdue,
    wakes::handoff_lost,
    wakes::stuck,
    executions::still_working,
    collectors::schema_failed,
    records::cleanup_stuck,
    records::task_out_of_step,
];

//! What OpenClaw records of a run's work: its events, and its audit rows and approvals.

mod audit;
mod run_events;
#[cfg(test)]
mod tests;

pub use audit::AuditTail;
pub use run_events::RunEvents;

//! What OpenClaw's runs are doing and what they cost, from their transcripts and audit rows.
//!
//! Every reader here keeps a cursor, so its work depends on what is new, and not on the size of the
//! history.

mod audit;
mod calls;
mod live;
mod log;
#[cfg(test)]
mod tests;
mod usage;
mod worker;

pub use live::LiveActivity;
pub use log::read_log;
pub use usage::UsageCursor;
pub use worker::UsageWorker;

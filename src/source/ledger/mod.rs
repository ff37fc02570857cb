//! The ledger keeps each run's billed model calls, so that a sum never shrinks when a runtime
//! deletes the run, and so that old text is read only once.

mod entry;
mod file;
mod summary;
#[cfg(test)]
mod tests;

pub use entry::{LedgerEntry, newest_generations, update};
pub use file::{CostLedger, may_write_after};
pub use summary::{CountedCalls, summarize};

//! The ledger keeps each run's billed model calls, so that a sum never shrinks when a runtime
//! deletes the run, and so that old text is read only once.

mod account;
mod entries;
mod keeper;
mod summary;
#[cfg(test)]
mod tests;

pub use entries::{CostLedger, update};
pub use keeper::LedgerKeeper;
pub use summary::{CountedCalls, summarize};

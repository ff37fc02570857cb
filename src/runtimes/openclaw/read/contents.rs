//! What one read of a store returns, and its limits.

use std::sync::Arc;

use crate::model::{Context, Run};

/// A store with more runs is refused. With more tasks, its runs are read without the ledger.
pub const MAX_ROWS: usize = 1_000_000;
/// The most inputs that are read from one queue.
pub const MAX_INPUTS: u32 = 10_000;

/// What the store itself says. The context does not have the facts about sessions or the gateway's
/// state yet, because those are kept outside the store.
#[derive(Clone, Default)]
pub struct StoreContents {
    pub runs: Vec<Arc<Run>>,
    pub context: Context,
}

/// A row that has not changed keeps its `Arc`, so most runs are compared by their address.
impl PartialEq for StoreContents {
    fn eq(&self, other: &Self) -> bool {
        let is_same =
            |(one, other): (&Arc<Run>, &Arc<Run>)| Arc::ptr_eq(one, other) || one == other;
        self.context == other.context
            && self.runs.len() == other.runs.len()
            && self.runs.iter().zip(&other.runs).all(is_same)
    }
}

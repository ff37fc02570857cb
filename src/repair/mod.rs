//! Plans remedies, carries them out and journals them. Nothing else changes a source.
//!
//! [`Repairer`] is the entry point. It opens a `job`, which holds one journal entry, and takes
//! the plan's steps by their routes: `staging`, `editing`, `engine` and `live`.

mod calling;
mod deadline;
mod direct_calls;
mod editing;
mod engine;
mod job;
mod journal;
mod live;
mod on_host;
mod options;
mod outcome;
mod planning;
mod repairer;
mod settle;
mod staging;
mod telling;
#[cfg(test)]
mod tests;
mod undo;

pub use crate::source::Refused;
pub use journal::prune_old_backups;
pub use options::DEFAULT_EFFECT_TIMEOUT;
pub use repairer::{Repairer, operator};
pub use undo::why_not_undoable;

//! Hermes Agent. A child is a thread in its parent's process, and one `delegate_task` call is a
//! batch, which reports once, when all of its children have ended. Everything is in `state.db`.

mod batches;
mod children;
mod columns;
mod commands;
mod edits;
mod family;
mod follower;
mod history;
mod home;
mod messages;
mod originals;
mod owners;
mod plans;
mod preview;
mod process;
mod runs;
mod runtime;
mod sessions;
mod spawns;
mod state;
mod store;
mod stream;
mod turn_log;
mod usage;

pub use home::{is_store, usual_places};
pub use runtime::{HermesRuntime, PUBLIC_WORDS, RUNTIME_NAME};
pub use store::HermesStore;

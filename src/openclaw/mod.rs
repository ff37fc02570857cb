//! OpenClaw as a source: its store, its agents' transcripts and its gateway.

mod detail;
pub mod doctor;
mod edit;
mod gateway;
mod locate;
mod observer;
mod read;
mod relayed;
mod sqlite;
mod store;

pub use locate::{Search, find_state_dir};
pub use store::Store;

const CANCEL_REASON: &str = "Cancelled by the operator with unstrand.";

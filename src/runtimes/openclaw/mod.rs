//! OpenClaw as a source: its store, its agents' transcripts and its gateway.

mod activity;
mod admitted;
mod answer_search;
mod codex_threads;
mod detail;
pub mod doctor;
mod edit;
mod files;
mod gateway;
mod killed_tree;
mod locate;
mod observer;
mod owned_sessions;
mod plans;
mod public_words;
mod read;
mod receipts;
mod relations;
mod relayed;
pub mod release;
mod rules;
mod run_fields;
mod runtime;
mod silence;
pub mod state_db;
mod store;
mod surfaces;
mod timing;
mod transcript;

pub use gateway::GatewayLink;
pub use locate::{profile_dir, usual_places};
pub use public_words::PUBLIC_WORDS;
pub use read::is_store;
pub use runtime::OpenClawRuntime;
pub use store::OpenClawStore;

const CANCEL_REASON: &str = "Cancelled by the operator with unstrand.";

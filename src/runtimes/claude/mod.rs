//! Claude Code: its sessions, their sub-agents at any depth, workflows and teams.
//!
//! `observer` keeps what `registry`, `folders` and `typed` read. `family` joins those files, and
//! `rows` makes runs of them, with `execution` and `handover`.

mod commands;
mod control;
mod events;
mod evidence;
mod execution;
mod family;
mod file;
mod folders;
mod handover;
mod head_and_tail;
pub mod hooks;
mod line;
mod locate;
mod mail;
mod observer;
mod plans;
mod quotes;
mod registry;
mod rows;
mod rules;
mod runtime;
mod store;
mod typed;

pub use locate::{is_store, usual_home};
pub use runtime::{ClaudeRuntime, PUBLIC_WORDS, RUNTIME_NAME};
pub use store::ClaudeStore;

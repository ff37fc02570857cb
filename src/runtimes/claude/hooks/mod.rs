//! Our hooks in Claude Code, which are an opt-in.
//!
//! A remedy leaves an order as a file. A hook starts unstrand only while there is an order, or when a
//! session is resumed, so an ordinary tool call pays only for a shell.

mod answer;
mod orders;
mod settings;

pub use answer::HookEvent;
pub use orders::HookFiles;
pub use settings::{InstalledHooks, SettingsChange};

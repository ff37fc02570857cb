//! The gateway that owns a store: presence, locks and calls.

mod boots;
mod calls;
mod client;
mod config;
mod device;
pub mod file_system;
mod kill_watch;
mod link;
mod lock_out;
mod methods;
mod owner;
mod owner_lock;
mod presence;
mod process;
mod readiness;
mod site;
mod sqlite_lock;
#[cfg(test)]
mod tests;
mod tls;
mod variables;
mod watcher;
mod wire;

pub use client::{GatewayClient, Scope};
pub use link::GatewayLink;
pub use lock_out::LockOut;
pub use watcher::GatewayWatcher;

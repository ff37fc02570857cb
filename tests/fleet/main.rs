//! The watchdog and `--host`, through the real binary, with stand-ins for `ssh` and for a webhook.
#![allow(clippy::unwrap_used)]

mod faults;
mod history;
mod host_stores;
mod hosts;
mod protocol;
mod receiver;
#[cfg(target_os = "linux")]
mod soak;
#[path = "../stores/mod.rs"]
mod stores;
mod strands;
mod user;
mod watch;
mod webhooks;

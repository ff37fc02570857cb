//! The watchdog and `--host`, through the real binary, with stand-ins for `ssh` and for a webhook.
#![allow(clippy::unwrap_used)]

mod hosts;
mod receiver;
mod user;
mod watch;

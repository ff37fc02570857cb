//! Runs the real binary as a user would, on the demo's store and on stores that real gateways wrote.

#![allow(clippy::unwrap_used)]

mod activity;
mod bad_stores;
mod broken_links;
mod bundles;
mod caches;
mod claims;
mod claude_code;
mod codex;
mod cost;
mod discovery;
mod faults;
mod golden;
mod hermes;
mod homes;
mod journal;
mod own_sessions;
mod reading;
mod real_stores;
mod remedies;
mod reports;
mod screen;
mod services;
mod stored;
#[path = "../stores/mod.rs"]
mod stores;
mod terminal;
mod untested;
mod user;

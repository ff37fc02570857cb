//! Finds agent runs that will never finish on their own, says why, and frees them.
//!
//! The stable interfaces are the command line and its JSON; the library exports only the entry
//! point. `docs/architecture.md` maps the modules, whose imports point down its table.

#![cfg_attr(not(test), warn(unused_crate_dependencies))]

mod cli;
mod tui;

mod bundle;
mod demo;
mod history;
mod monitor;
mod present;
mod remote;
mod repair;
mod watchdog;

mod runtimes;

mod model;
mod source;
mod storage;
mod support;
mod transcript;

#[cfg(test)]
mod testing;

/// Runs `unstrand` with the process's arguments.
pub fn main() -> std::process::ExitCode {
    storage::sqlite::stop_counting_memory();
    support::allocator::return_large_blocks();
    cli::main()
}

//! Lets a long-running process survive SIGBUS.
//!
//! SQLite maps a store's `-shm` file into memory. If somebody truncates that file, the next read
//! raises SIGBUS, and the thread that made it cannot go on.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use signal_hook::consts::SIGBUS;
use signal_hook::iterator::Signals;

/// This limits the rate of restarts if the fault comes back at once.
const SHORTEST_LIFE: Duration = Duration::from_secs(1);

/// On SIGBUS, the process runs its own command line again, and keeps its process id. Call it only
/// in a process that loses nothing when it is killed.
pub fn restart_on_bus_error() -> Result<()> {
    let program = std::env::current_exe().context("cannot find this program")?;
    let began = Instant::now();
    remove_standard_handler();
    let mut signals = Signals::new([SIGBUS]).context("cannot catch SIGBUS")?;
    std::thread::spawn(move || {
        // The faulting thread repeats its read, and faults again, until this thread replaces it.
        signals.forever().next();
        tracing::warn!("restarting after SIGBUS; a store's -shm file was probably truncated");
        std::thread::sleep(SHORTEST_LIFE.saturating_sub(began.elapsed()));
        let error = Command::new(program)
            .args(std::env::args_os().skip(1))
            .exec();
        tracing::error!("cannot restart: {error}");
        std::process::abort();
    });
    Ok(())
}

/// Rust's own handler would run before ours, and would make the repeated fault fatal.
#[expect(unsafe_code, reason = "no safe function resets a signal's handler")]
fn remove_standard_handler() {
    // SAFETY: this only restores the default action, so it installs no code of ours as a handler.
    unsafe { libc::signal(SIGBUS, libc::SIG_DFL) };
}

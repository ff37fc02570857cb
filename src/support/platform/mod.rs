//! Everything that differs between Linux and macOS.

pub mod file_locks;
pub mod foreign_pid;
pub mod inspect;
pub mod process_mark;
pub mod process_tree;

use rustix::process::{Resource, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};

use super::clock::{Millis, SECOND};

pub const IS_LINUX: bool = cfg!(target_os = "linux");

/// The time since the machine started, sleep included. Setting the date does not change it.
pub fn uptime() -> Millis {
    #[cfg(target_os = "linux")]
    let time = clock_gettime(ClockId::Boottime);
    #[cfg(target_os = "macos")]
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec * SECOND + time.tv_nsec / 1_000_000
}

/// Raises macOS's default of 256 open files to Linux's. A higher limit could break a child that
/// uses `select`.
pub fn raise_open_file_limit() {
    const WANTED: u64 = 1024;
    let mut limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < WANTED) {
        limit.current = Some(WANTED.min(limit.maximum.unwrap_or(WANTED)));
        _ = setrlimit(Resource::Nofile, limit);
    }
}

//! The empty SQLite files that gateways from 2026.8 to 2026.9.6 keep locked.
//!
//! Closing any descriptor of a file drops all of a process's POSIX locks on that file. So this
//! process must not even open a store's lock files while holding their locks.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustix::process::{Flock, FlockOffsetType, FlockType, fcntl_getlk};

use super::site::{self, Site};

/// The databases whose locks this process holds.
static LOCKED_STORES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Runs `look` unless this process has locked the store. No thread can lock the store meanwhile.
pub fn unless_locked_by_us<T>(site: &Site, look: impl FnOnce() -> T) -> Option<T> {
    let locked = LOCKED_STORES.lock();
    (!locked.contains(&site.database)).then(look)
}

/// The right of one thread of this process to lock a store.
pub struct Reservation(PathBuf);

impl Reservation {
    pub fn try_take(site: &Site) -> Option<Self> {
        let mut locked = LOCKED_STORES.lock();
        if locked.contains(&site.database) {
            return None;
        }
        locked.push(site.database.clone());
        Some(Self(site.database.clone()))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        LOCKED_STORES.lock().retain(|database| *database != self.0);
    }
}

#[derive(Clone, Copy)]
pub struct LockHolder {
    /// A process in a container may have no pid that we can see.
    pub pid: Option<u32>,
    /// The holder is another unstrand that is making an edit.
    pub is_editor: bool,
}

/// Asks who holds the lock, without taking the lock.
pub fn holder(path: &Path) -> Result<Option<LockHolder>> {
    // These are the bytes that SQLite locks for an exclusive transaction.
    let range = Flock {
        start: 0x4000_0000,
        length: 512,
        pid: None,
        typ: FlockType::WriteLock,
        offset_type: FlockOffsetType::Set,
    };
    let answer = File::open(path).and_then(|file| Ok(fcntl_getlk(file, &range)?));
    let lock = match answer {
        Err(error) if site::is_absent(&error) => None,
        answer => answer.with_context(|| format!("cannot check the lock {}", path.display()))?,
    };
    Ok(lock.map(|lock| LockHolder {
        pid: lock
            .pid
            .map(|pid| pid.as_raw_nonzero().get().unsigned_abs()),
        // An editor locks the whole file, which SQLite never does.
        is_editor: lock.start == 0 && lock.length == 0,
    }))
}

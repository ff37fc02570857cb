//! Whether a gateway runs on a store, told without contending for its locks or starting anything.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail};
use rusqlite::Connection;
use rustix::process::{Flock, FlockOffsetType, FlockType, fcntl_getlk};

use super::lock_out::{self, EDITOR_ROLE};
use super::site::{self, Owner, Site};
use crate::openclaw::release::LockProtocol;
use crate::openclaw::sqlite;
use crate::support::clock::{self, MINUTE, Millis};
use crate::support::platform::inspect;
use crate::support::text;

pub const STATE_COORDINATOR: &str = "gateway.state.lock.sqlite";
const STATE_OWNER: &str = "gateway.state.lock";
/// How long after it stopped for a restart a process is still expected back.
const RESTART_WINDOW: Millis = 10 * MINUTE;

/// A gateway that runs, with what is known of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Running {
    pub pid: Option<u32>,
    pub since: Option<Millis>,
    pub port: Option<u16>,
    pub config_path: Option<std::path::PathBuf>,
}

/// What the locks say. It costs a few system calls. An error is the reason why we cannot tell.
pub fn by_locks(site: &Site, protocol: LockProtocol) -> Result<Option<Running>> {
    let Some(_no_lock_of_ours) = lock_out::unless_held(site) else {
        return Ok(None);
    };
    for folder in site.lock_folders()? {
        let owner = Owner::read(&folder.join(STATE_OWNER));
        if let Some(holder) = holder(&folder.join(STATE_COORDINATOR))? {
            // In another container the holder has another pid, or none that we can see.
            let Some(owner) = owner else {
                return Ok(Some(holder));
            };
            return Ok(gateway(owner)?.map(|running| Running {
                pid: holder.pid,
                ..running
            }));
        }
        // The file came along with a copy of the directory if it names another.
        let here = |owner: &Owner| {
            owner
                .state_dir
                .as_ref()
                .is_none_or(|dir| dir.canonicalize().is_ok_and(|dir| dir == site.state_dir))
        };
        if let Some(owner) = owner.filter(here).filter(Owner::is_running) {
            return gateway(owner);
        }
    }
    if let Some(holder) = holder(&site.coordinator("gateway-lifecycle"))? {
        return Ok(Some(holder));
    }
    let mut early = (protocol == LockProtocol::TempFolder)
        .then(|| site.early_owners())
        .into_iter()
        .flatten();
    early.find(Owner::is_running).map_or(Ok(None), gateway)
}

/// Looks for a gateway that holds no lock we can see. It opens the store or walks the process list, so it is done rarely.
pub fn without_locks(site: &Site, protocol: LockProtocol) -> Result<Option<Running>> {
    if protocol == LockProtocol::TempFolder {
        return Ok(store_holder(site).map(|pid| Running {
            pid: Some(pid),
            ..Running::default()
        }));
    }
    let folders = site.lock_folders()?;
    if folders.is_empty() {
        return Ok(None);
    }
    // A store that cannot be read has no gateway to tell of, and its reader reports why.
    let Ok(store) = sqlite::open_read_only(&site.database) else {
        return Ok(None);
    };
    let has_owner_file = folders
        .iter()
        .any(|folder| folder.join(STATE_OWNER).exists());
    if let Some(pid) = restarting(&store, has_owner_file) {
        bail!("the gateway (pid {pid}) is restarting");
    }
    // Locks do not cross a network or virtual file system, but the lease of 2026.9.6 does.
    if has_owner_file && let Some((host, until)) = foreign_lease(&store) {
        bail!(
            "a gateway on {} holds a lease until {}",
            text::line(&host),
            clock::time_of_day(until)
        );
    }
    Ok(None)
}

/// An OpenClaw process that has the store open.
pub fn store_holder(site: &Site) -> Option<u32> {
    let json_era_tasks = site.state_dir.join("tasks/runs.sqlite");
    let store = if site.database.exists() {
        &site.database
    } else {
        &json_era_tasks
    };
    inspect::holders(store, site::is_openclaw).first().copied()
}

fn gateway(owner: Owner) -> Result<Option<Running>> {
    match owner.role.as_deref() {
        Some(EDITOR_ROLE) => Ok(None),
        Some(role) if role != "gateway" => bail!(
            "OpenClaw's {} (pid {}) has the store locked",
            text::line(role),
            owner.pid
        ),
        _ => {
            let config_path = Some(owner.config_path.clone()).filter(|path| path.is_file());
            Ok(Some(Running {
                pid: Some(owner.pid),
                since: owner.since(),
                port: owner.port,
                config_path,
            }))
        }
    }
}

/// Who holds a coordinator, other than an editor like us.
fn holder(coordinator: &Path) -> Result<Option<Running>> {
    let ask = || {
        // The bytes that SQLite locks for an exclusive transaction.
        let (start, length) = (0x4000_0000, 512);
        let range = Flock {
            start,
            length,
            pid: None,
            typ: FlockType::WriteLock,
            offset_type: FlockOffsetType::Set,
        };
        std::io::Result::Ok(fcntl_getlk(File::open(coordinator)?, &range)?)
    };
    let lock = match ask() {
        Err(error) if site::is_absent(&error) => None,
        answer => {
            answer.with_context(|| format!("cannot check the lock {}", coordinator.display()))?
        }
    };
    // We lock the whole file, which SQLite never does.
    let not_an_editors = lock.filter(|lock| (lock.start, lock.length) != (0, 0));
    let pid = |lock: Flock| {
        lock.pid
            .and_then(|pid| pid.as_raw_nonzero().get().try_into().ok())
    };
    Ok(not_an_editors.map(|lock| Running {
        pid: pid(lock),
        ..Running::default()
    }))
}

/// A gateway that restarts in its own process lets go of every lock and file for a moment, and keeps its runs in memory.
/// It lets go before it records why, so a boot that is still open counts too, unless a crash or a copy kept its owner file.
fn restarting(store: &Connection, has_owner_file: bool) -> Option<u32> {
    let sql = "SELECT pid, iif(outcome IS NULL, NOT ?2, outcome = 'planned_restart' AND completed_at_ms > ?1)
               FROM gateway_boot_lifecycle ORDER BY started_at_ms DESC LIMIT 1";
    let facts = (clock::now() - RESTART_WINDOW, has_owner_file);
    let (pid, expected): (u32, bool) = store.query_row(sql, facts, |row| row.try_into()).ok()?;
    (expected && inspect::is_running(pid, None) && site::is_openclaw(pid)).then_some(pid)
}

fn foreign_lease(store: &Connection) -> Option<(String, Millis)> {
    let sql = "SELECT payload_json ->> '$.owner.host', expires_at FROM state_leases
               WHERE scope = 'gateway-owner' AND expires_at > ?1";
    let (host, until): (String, Millis) = store
        .query_row(sql, [clock::now()], |row| row.try_into())
        .ok()?;
    (host.as_bytes() != rustix::system::uname().nodename().to_bytes()).then_some((host, until))
}

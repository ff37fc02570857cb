//! Finds out whether a gateway runs on a store, without taking its locks or starting anything.
//!
//! In this file an error is the reason why we cannot tell.

use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};

use super::boots::{self, Boot};
use super::owner::{self, LEGACY_EDITOR_ROLE, Owner, OwnerLife};
use super::process;
use super::site::{GATEWAY_LIFECYCLE, SHARED_OWNER_FILE, SHARED_SQLITE_LOCK, Site};
use super::sqlite_lock::{self, LockHolder};
use crate::runtimes::openclaw::files::StateFiles;
use crate::runtimes::openclaw::release::LockProtocol;
use crate::support::clock::{self, Millis};
use crate::support::text;

const PORT_PROBE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunningGateway {
    pub pid: Option<u32>,
    pub since: Option<Millis>,
    /// The gateway's own port. A container may publish that under another number.
    pub port: Option<u16>,
    /// The gateway's config, by the path that leads there from here.
    pub config_path: Option<PathBuf>,
    /// For a gateway in a container or on another host, its own path for the state directory.
    pub foreign_state_dir: Option<PathBuf>,
    /// The gateway holds an SQLite lock, but has written no owner file.
    pub has_bare_lock: bool,
}

impl RunningGateway {
    fn with_pid(pid: Option<u32>) -> Self {
        Self {
            pid,
            ..Self::default()
        }
    }

    fn with_bare_lock(pid: Option<u32>) -> Self {
        Self {
            has_bare_lock: true,
            ..Self::with_pid(pid)
        }
    }

    /// Fails if the owner is another OpenClaw program than the gateway.
    fn of(owner: &Owner, pid: Option<u32>, site: &Site) -> Result<Self> {
        let role = owner.role.as_deref().unwrap_or("gateway");
        ensure!(
            role == "gateway",
            "OpenClaw's {} (pid {}) has the store locked",
            text::line(role),
            owner.pid
        );
        let is_foreign = owner.is_elsewhere() || owner.other_state_dir(site).is_some();
        let mut running = Self {
            pid,
            since: owner.since(),
            port: owner.port,
            ..Self::default()
        };
        if is_foreign {
            let own_path = owner.state_dir.as_ref().unwrap_or(&site.state_dir);
            running.foreign_state_dir = Some(own_path.clone());
        }
        let config_path = running.local_path(&owner.config_path, site);
        running.config_path = config_path.is_file().then_some(config_path);
        Ok(running)
    }

    /// The path that leads from here to a file that the gateway knows by this path.
    pub fn local_path(&self, path: &Path, site: &Site) -> PathBuf {
        let state_dir = self.foreign_state_dir.as_ref();
        match state_dir.and_then(|dir| path.strip_prefix(dir).ok()) {
            Some(inside) => site.state_dir.join(inside),
            None => path.to_owned(),
        }
    }
}

/// What the locks and the owner files say. This costs a few system calls.
pub fn by_locks(site: &Site, protocol: LockProtocol) -> Result<Option<RunningGateway>> {
    let look = || {
        let lifecycle_holder = temp_lock_holder(site)?;
        if let Some(running) = by_shared_sqlite_lock(site)? {
            return Ok(Some(running));
        }
        let editor = lifecycle_holder.filter(|holder| holder.is_editor);
        if let Some(running) = by_owner_files(site, editor.and_then(|editor| editor.pid))? {
            return Ok(Some(running));
        }
        if let Some(gateway) = lifecycle_holder.filter(|holder| !holder.is_editor) {
            return Ok(Some(RunningGateway::with_bare_lock(gateway.pid)));
        }
        if protocol == LockProtocol::TempFolder {
            return by_legacy_owner_files(site);
        }
        Ok(None)
    };
    sqlite_lock::unless_locked_by_us(site, look).unwrap_or(Ok(None))
}

fn temp_lock_holder(site: &Site) -> Result<Option<LockHolder>> {
    let path = site.temp_sqlite_lock(GATEWAY_LIFECYCLE);
    // Any user can create this file first, and could then pose as the gateway.
    if !site.is_private(&path) {
        return Ok(None);
    }
    sqlite_lock::holder(&path)
}

fn by_shared_sqlite_lock(site: &Site) -> Result<Option<RunningGateway>> {
    for folder in site.lock_folders()? {
        let holder = sqlite_lock::holder(&folder.join(SHARED_SQLITE_LOCK))?;
        let Some(gateway) = holder.filter(|holder| !holder.is_editor) else {
            continue;
        };
        let file = folder.join(SHARED_OWNER_FILE);
        let Some(owner) = Owner::read(&file) else {
            return Ok(Some(RunningGateway::with_bare_lock(gateway.pid)));
        };
        ensure_trusted(&file, site)?;
        // The owner file of a gateway in a container has the pid from inside the container.
        return RunningGateway::of(&owner, gateway.pid, site).map(Some);
    }
    Ok(None)
}

/// Reads the owner files in the state directory, except those of the unstrand with `editor_pid`.
pub fn by_owner_files(site: &Site, editor_pid: Option<u32>) -> Result<Option<RunningGateway>> {
    let mut first_doubt = None;
    for folder in site.lock_folders()? {
        for file in owner::files_in(&folder)? {
            match by_owner_file(&file, site, editor_pid) {
                Ok(None) => {}
                // A gateway that surely runs outweighs a file that an earlier one left.
                Ok(running) => return Ok(running),
                Err(doubt) => first_doubt = first_doubt.or(Some(doubt)),
            }
        }
    }
    first_doubt.map_or(Ok(None), Err)
}

fn by_owner_file(
    file: &Path,
    site: &Site,
    editor_pid: Option<u32>,
) -> Result<Option<RunningGateway>> {
    let Some(owner) = Owner::read(file) else {
        // OpenClaw creates the main file before writing the content, and the empty file is already a lock.
        ensure!(
            !owner::is_main_file(file) || !file.exists(),
            "the owner file {} cannot be read",
            file.display()
        );
        return Ok(None);
    };
    let pid = match owner.liveness(file, site) {
        OwnerLife::Gone => return Ok(None),
        OwnerLife::Alive if Some(owner.pid) == editor_pid => return Ok(None),
        OwnerLife::Unknown(why) => return Err(anyhow!(why)),
        OwnerLife::Alive => Some(owner.pid),
        OwnerLife::AliveElsewhere => None,
    };
    ensure_trusted(file, site)?;
    RunningGateway::of(&owner, pid, site).map(Some)
}

fn ensure_trusted(owner_file: &Path, site: &Site) -> Result<()> {
    ensure!(
        site.is_trusted(owner_file) || !owner_file.exists(),
        "another user than the store's owner can write the owner file {}",
        owner_file.display()
    );
    Ok(())
}

fn by_legacy_owner_files(site: &Site) -> Result<Option<RunningGateway>> {
    let owners = owner::legacy_owners(site);
    let is_editor = |owner: &Owner| owner.role.as_deref() == Some(LEGACY_EDITOR_ROLE);
    owners
        .iter()
        .find(|owner| owner.is_running() && !is_editor(owner))
        .map(|owner| RunningGateway::of(owner, Some(owner.pid), site))
        .transpose()
}

/// Looks for a gateway that holds no lock that we can see. This reads the store or walks the
/// process list, so call this rarely. `published_port` gives the port that a container would publish.
pub fn without_locks(
    site: &Site,
    protocol: LockProtocol,
    files: &StateFiles,
    published_port: &dyn Fn() -> Option<u16>,
) -> Result<Option<RunningGateway>> {
    if protocol == LockProtocol::TempFolder {
        let holder = process::store_holder(site);
        return Ok(holder.map(|pid| RunningGateway::with_pid(Some(pid))));
    }
    let folders = site.lock_folders()?;
    if folders.is_empty() {
        return Ok(None);
    }
    // If the store cannot be read, its reader reports why.
    let read = files.read_state(|store| Ok((Boot::latest(store), boots::foreign_lease(store))));
    let Ok((boot, foreign_lease)) = read else {
        return Ok(None);
    };
    let mut owner_files = Vec::new();
    for folder in &folders {
        owner_files.extend(owner::files_in(folder)?);
    }
    let has_owner_file = !owner_files.is_empty();
    if let Some(pid) = boot
        .as_ref()
        .and_then(|boot| boot.restarting_pid(has_owner_file))
    {
        bail!("the gateway (pid {pid}) is restarting");
    }
    // Locks do not cross a network or virtual file system, but the lease of 2026.9.6 does.
    if has_owner_file && let Some((host, until)) = foreign_lease {
        bail!(
            "a gateway on {} holds a lease until {}",
            text::line(&host),
            clock::time_of_day(until)
        );
    }
    if boot.is_some_and(|boot| boot.is_open()) {
        for owner in owner_files.iter().filter_map(|file| Owner::read(file)) {
            ensure_not_behind_a_mount(&owner, site, published_port)?;
        }
    }
    Ok(None)
}

/// A gateway in a virtual machine shows us no lock and no process, and 2026.9.2 has no lease. Its
/// port is the only sign of life.
fn ensure_not_behind_a_mount(
    owner: &Owner,
    site: &Site,
    published_port: &dyn Fn() -> Option<u16>,
) -> Result<()> {
    let Some(other_dir) = owner.other_state_dir(site) else {
        return Ok(());
    };
    let answers = |port: &u16| {
        let address = (Ipv4Addr::LOCALHOST, *port).into();
        TcpStream::connect_timeout(&address, PORT_PROBE_TIMEOUT).is_ok()
    };
    let mut ports = published_port().into_iter().chain(owner.port);
    if let Some(port) = ports.find(answers) {
        bail!(
            "its owner file names another directory ({}) and port {port} answers, so it may run in \
             a container or a virtual machine; if this directory is a copy, delete its tmp folder",
            text::line(&other_dir.to_string_lossy())
        );
    }
    Ok(())
}

//! Keeps a gateway from starting, by holding the locks that a gateway takes.

use std::fs::{self, File, OpenOptions};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{FlockOperation, OFlags, fcntl_lock};
use rustix::io::Errno;

use super::owner_lock::{self, OwnerLocks};
use super::presence::{self, RunningGateway};
use super::site::{GATEWAY_LIFECYCLE, SHARED_SQLITE_LOCK, STATE_LIFECYCLE, Site};
use super::sqlite_lock::Reservation;
use super::{file_system, process};
use crate::runtimes::openclaw::release::LockProtocol;
use crate::support::platform::IS_LINUX;

/// Another editor or an `openclaw` command holds a lock only briefly.
const LOCK_TIMEOUT: Duration = Duration::from_secs(if cfg!(test) { 0 } else { 5 });
const RETRY_INTERVAL: Duration = Duration::from_millis(25);

/// No gateway starts on the store until this is dropped. The fields are dropped in this order,
/// which is the reverse of the order in which the locks were taken.
pub struct LockOut {
    owner_locks: OwnerLocks,
    port: Option<TcpListener>,
    sqlite_locks: Vec<(PathBuf, File)>,
    _reservation: Reservation,
    site: Site,
}

impl LockOut {
    /// Fails unless the gateway is down. `find_without_locks` looks for one whose locks we cannot see.
    pub(super) fn take(
        site: Site,
        protocol: LockProtocol,
        find_without_locks: &dyn Fn() -> Result<Option<RunningGateway>>,
    ) -> Result<Self> {
        ensure_down(presence::by_locks(&site, protocol))?;
        if let Some(why) = file_system::edit_refusal(&site.state_dir) {
            bail!(why);
        }
        let user = rustix::process::geteuid();
        ensure!(
            user.is_root() || user.as_raw() == site.uid,
            "the store belongs to user {}; run unstrand as that user",
            site.uid
        );
        let reservation = retry("another edit of this store is under way", || {
            Ok(Reservation::try_take(&site))
        })?;
        let mut sqlite_locks = Vec::new();
        for path in sqlite_lock_paths(&site, protocol)? {
            let file =
                lock(&path, &site).with_context(|| format!("cannot lock {}", path.display()))?;
            sqlite_locks.push((path, file));
        }
        // This comes after the locks, because until then a gateway could start and restart.
        ensure_down(find_without_locks())?;
        let owner_locks = OwnerLocks::new();
        if protocol == LockProtocol::OwnerFiles {
            owner_locks.take_as_maintenance(&site)?;
        }
        Ok(Self {
            owner_locks,
            port: None,
            sqlite_locks,
            _reservation: reservation,
            site,
        })
    }

    /// Also keeps out a gateway before 2026.8, which obeys an owner file only while something
    /// listens on its port.
    pub(super) fn add_legacy_locks(&mut self, port: Option<u16>) -> Result<()> {
        ensure!(
            IS_LINUX,
            "a gateway before 2026.8 can be kept out only on Linux; upgrade OpenClaw"
        );
        if let Some(port) = port {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).with_context(|| {
                format!("cannot hold the gateway's port, {port}; a gateway may be using it")
            })?;
            self.port = Some(listener);
        }
        self.owner_locks.take_legacy(&self.site)
    }

    /// Fails if anything has got past the locks. An editor calls this just before the commit.
    pub fn check(&self) -> Result<()> {
        let identity = |metadata: std::io::Result<fs::Metadata>| {
            metadata.ok().map(|file| (file.dev(), file.ino()))
        };
        let replaced = self
            .sqlite_locks
            .iter()
            .find(|(path, file)| identity(path.metadata()) != identity(file.metadata()))
            .map(|(path, _)| path.clone());
        if let Some(path) = replaced.or_else(|| self.owner_locks.lost_file()) {
            bail!(
                "the lock {} was taken from us, so a gateway may be starting",
                path.display()
            );
        }
        // A newer gateway that is about to upgrade this store takes none of the older locks.
        let own_pid = Some(std::process::id());
        ensure_down(presence::by_owner_files(&self.site, own_pid))?;
        if let Some(pid) = process::store_holder(&self.site) {
            bail!("OpenClaw (pid {pid}) has the store open; try again once it has ended");
        }
        Ok(())
    }
}

fn ensure_down(presence: Result<Option<RunningGateway>>) -> Result<()> {
    match presence.context("cannot tell that the gateway is down")? {
        Some(RunningGateway { pid: Some(pid), .. }) => bail!("the gateway is running (pid {pid})"),
        Some(_) => bail!("the gateway is running"),
        None => Ok(()),
    }
}

/// The SQLite locks, in the order in which OpenClaw takes them. On later releases they still keep
/// a second unstrand out.
fn sqlite_lock_paths(site: &Site, protocol: LockProtocol) -> Result<Vec<PathBuf>> {
    let mut paths = vec![site.temp_sqlite_lock(GATEWAY_LIFECYCLE)];
    if protocol != LockProtocol::OwnerFiles {
        // A container has its own /tmp, and so meets only the locks in the state directory.
        let mut folders = site.lock_folders()?;
        folders.retain(|folder| folder.is_dir());
        paths.extend(folders.iter().map(|folder| folder.join(SHARED_SQLITE_LOCK)));
    }
    paths.push(site.temp_sqlite_lock(STATE_LIFECYCLE));
    Ok(paths)
}

fn lock(path: &Path, site: &Site) -> Result<File> {
    let folder = path.parent().context("it has no folder")?;
    let uid = owner_lock::ensure_lock_folder(folder, site)?;
    let is_new = path.symlink_metadata().is_err();
    let file = OpenOptions::new()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .custom_flags(OFlags::NOFOLLOW.bits().cast_signed())
        .open(path)?;
    if is_new {
        std::os::unix::fs::fchown(&file, Some(uid), None)?;
    }
    let try_lock = || match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
        Err(Errno::AGAIN | Errno::ACCESS) => Ok(None),
        locked => Ok(Some(locked?)),
    };
    retry("a gateway or another program holds it", try_lock)?;
    Ok(file)
}

/// Repeats `attempt` until there is a value, or fails with `message` once the time is up.
fn retry<T>(message: &'static str, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = Instant::now() + LOCK_TIMEOUT;
    loop {
        if let Some(value) = attempt()? {
            return Ok(value);
        }
        ensure!(Instant::now() < deadline, message);
        std::thread::sleep(RETRY_INTERVAL);
    }
}

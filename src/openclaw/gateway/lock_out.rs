//! Keeping a gateway from starting, by holding the locks that it would take.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{ErrorKind, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use parking_lot::{Mutex, MutexGuard};
use rustix::fs::{FlockOperation, OFlags, fcntl_lock};
use rustix::io::Errno;

use super::presence::{self, STATE_COORDINATOR};
use super::site::{Owner, Site};
use crate::support::platform::inspect;

/// The role in the owner file that we write for an early gateway to find.
pub const EDITOR_ROLE: &str = "unstrand";
/// Another editor or an `openclaw` command holds a lock only briefly.
const PATIENCE: Duration = Duration::from_secs(if cfg!(test) { 0 } else { 5 });

/// The stores that this process has locked. Closing any descriptor of a file drops all of a process's
/// POSIX locks on it, so their lock files must not be opened again until they are released.
static HELD: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn held() -> MutexGuard<'static, Vec<PathBuf>> {
    HELD.lock()
}

/// While the guard lives, this process has no lock on the site and takes none.
pub fn unless_held(site: &Site) -> Option<impl Sized + use<>> {
    Some(held()).filter(|held| !held.contains(&site.database))
}

/// No gateway starts on the store until this is dropped.
pub struct LockOut {
    site: Site,
    coordinators: Vec<(PathBuf, File)>,
    owner_files: Vec<PathBuf>,
    port: Option<TcpListener>,
}

impl LockOut {
    /// Takes the coordinators of 2026.8 and later, in the order in which OpenClaw takes them.
    pub(super) fn take(site: Site) -> Result<Self> {
        let us = rustix::process::geteuid();
        let owner = site.uid;
        ensure!(
            us.is_root() || us.as_raw() == owner,
            "the store belongs to user {owner}; run unstrand as that user"
        );
        let mut paths = vec![site.coordinator("gateway-lifecycle")];
        // A container has a /tmp of its own, and meets only these.
        paths.extend(
            site.lock_folders()?
                .iter()
                .filter(|folder| folder.is_dir())
                .map(|folder| folder.join(STATE_COORDINATOR)),
        );
        paths.push(site.coordinator("state-lifecycle"));

        patiently("another edit of this store is under way", || {
            let mut held = held();
            Ok((!held.contains(&site.database)).then(|| held.push(site.database.clone())))
        })?;
        let mut lock_out = Self {
            site,
            coordinators: Vec::new(),
            owner_files: Vec::new(),
            port: None,
        };
        for path in paths {
            let file = lock_out
                .lock(&path)
                .with_context(|| format!("cannot lock {}", path.display()))?;
            lock_out.coordinators.push((path, file));
        }
        Ok(lock_out)
    }

    /// Also keeps out a gateway before 2026.8. It heeds an owner file only while something listens on its port.
    pub(super) fn add_early_locks(&mut self, port: Option<u16>) -> Result<()> {
        ensure!(
            crate::support::platform::IS_LINUX,
            "a gateway before 2026.8 can be kept out only on Linux; upgrade OpenClaw"
        );
        if let Some(port) = port {
            let busy =
                || format!("cannot hold the gateway's port, {port}; a gateway may be using it");
            self.port = Some(TcpListener::bind((Ipv4Addr::LOCALHOST, port)).with_context(busy)?);
        }
        let pid = std::process::id();
        let us = serde_json::to_vec(&Owner {
            pid,
            created_at: jiff::Timestamp::now().to_string(),
            config_path: self.site.config_path.clone(),
            start_time: inspect::start_mark(pid),
            role: Some(EDITOR_ROLE.into()),
            ..Owner::default()
        })?;
        for folder in self.site.early_lock_folders() {
            let path = self.site.early_owner_file(&folder);
            self.claim(&path, &us)
                .with_context(|| format!("cannot lock {}", path.display()))?;
        }
        Ok(())
    }

    /// Fails if anything has got past the locks. An editor calls it last thing before it commits.
    pub fn check(&self) -> Result<()> {
        let identity = |metadata: std::io::Result<fs::Metadata>| {
            metadata.ok().map(|file| (file.dev(), file.ino()))
        };
        let replaced = self
            .coordinators
            .iter()
            .find(|(path, file)| identity(path.metadata()) != identity(file.metadata()));
        let taken = self.owner_files.iter().find(|path| !is_ours(path));
        if let Some(path) = replaced.map(|(path, _)| path).or(taken) {
            bail!(
                "the lock {} was taken from us, so a gateway may be starting",
                path.display()
            );
        }
        match presence::store_holder(&self.site) {
            Some(pid) => {
                bail!("OpenClaw (pid {pid}) has the store open; try again once it has ended")
            }
            None => Ok(()),
        }
    }

    fn lock(&self, path: &Path) -> Result<File> {
        let file = self.open(path, OpenOptions::new().create(true))?;
        patiently(
            "a gateway or another program holds it",
            || match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
                Err(Errno::AGAIN | Errno::ACCESS) => Ok(None),
                locked => Ok(Some(locked?)),
            },
        )?;
        Ok(file)
    }

    fn claim(&mut self, path: &Path, content: &[u8]) -> Result<()> {
        match Owner::read(path) {
            Some(owner) if owner.is_running() => bail!("pid {} holds it", owner.pid),
            Some(_) => fs::remove_file(path)?,
            None => {}
        }
        let mut file = self.open(path, OpenOptions::new().create_new(true))?;
        self.owner_files.push(path.to_owned());
        Ok(file.write_all(content)?)
    }

    /// What we create goes to the store's owner: OpenClaw refuses to start on another user's locks.
    fn open(&self, path: &Path, options: &mut OpenOptions) -> Result<File> {
        let folder = path.parent().context("it has no folder")?;
        match DirBuilder::new().mode(0o700).create(folder) {
            Ok(()) => std::os::unix::fs::lchown(folder, Some(self.site.uid), None)?,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error.into()),
        }
        let found = folder.symlink_metadata()?;
        let trusted = found.uid() == self.site.uid || folder.starts_with(&self.site.state_dir);
        ensure!(
            found.is_dir() && trusted,
            "its folder is a link, or belongs to another user"
        );
        let is_new = path.symlink_metadata().is_err();
        let file = options
            .read(true)
            .write(true)
            .mode(0o600)
            .custom_flags(OFlags::NOFOLLOW.bits().cast_signed())
            .open(path)?;
        if is_new {
            std::os::unix::fs::fchown(&file, Some(found.uid()), None)?;
        }
        Ok(file)
    }
}

impl Drop for LockOut {
    fn drop(&mut self) {
        // A file that stays behind names a pid that will be gone, which is a stale lock to OpenClaw.
        for path in self
            .owner_files
            .iter()
            .filter(|path| is_ours(path) || path.metadata().is_ok_and(|file| file.len() == 0))
        {
            let _ = fs::remove_file(path);
        }
        self.port = None;
        self.coordinators.clear();
        held().retain(|database| *database != self.site.database);
    }
}

fn is_ours(owner_file: &Path) -> bool {
    Owner::read(owner_file).is_some_and(|owner| owner.pid == std::process::id())
}

fn patiently<T>(
    otherwise: &'static str,
    mut attempt: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(done) = attempt()? {
            return Ok(done);
        }
        ensure!(Instant::now() < deadline, otherwise);
        std::thread::sleep(Duration::from_millis(25));
    }
}

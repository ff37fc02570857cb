//! Owner files that this process holds as locks.
//!
//! After 2026.9.6 a gateway reclaims a dead owner's file only if it can read every field, so the
//! files are exactly what OpenClaw's own maintenance writes.

use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once, Weak, mpsc};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;

use super::owner::{LEGACY_EDITOR_ROLE, Owner, OwnerLife};
use super::process::ProcessNamespace;
use super::site::{SHARED_OWNER_FILE, Site};
use crate::support::signals;

/// Other OpenClaw processes keep out of the store while the main file has this role.
const MAINTENANCE_ROLE: &str = "sqlite-maintenance";
/// The role that maintenance has in the shared file, because older releases know no other.
const SHARED_FILE_ROLE: &str = "agent-embedded";
const RENEWAL_INTERVAL: Duration = Duration::from_millis(if cfg!(test) { 20 } else { 15_000 });

/// A second signal runs no destructor, so its cleanup finds the files here.
static ALL_CREATED: Mutex<Vec<Weak<Mutex<CreatedPaths>>>> = Mutex::new(Vec::new());

/// The files are renewed until this is dropped. They are removed then, or when a signal ends us.
pub struct OwnerLocks {
    created: Arc<Mutex<CreatedPaths>>,
    /// The renewing thread ends when this is dropped.
    _renewal: mpsc::Sender<()>,
}

#[derive(Default)]
struct CreatedPaths {
    files: Vec<HeldFile>,
    folders: Vec<PathBuf>,
    /// The process is ending, so no file may be created any more.
    is_released: bool,
}

struct HeldFile {
    path: PathBuf,
    file: File,
    owner: Owner,
}

impl HeldFile {
    fn is_still_ours(&self) -> bool {
        Owner::read(&self.path).as_ref() == Some(&self.owner)
    }
}

impl OwnerLocks {
    pub fn new() -> Self {
        let created = Arc::new(Mutex::new(CreatedPaths::default()));
        let (renewal, stopped) = mpsc::channel();
        let to_renew = Arc::clone(&created);
        std::thread::spawn(move || {
            while stopped.recv_timeout(RENEWAL_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
                to_renew.lock().renew();
            }
        });
        static CLEANUP: Once = Once::new();
        CLEANUP.call_once(|| signals::before_sudden_exit(release_all));
        let mut all = ALL_CREATED.lock();
        all.retain(|created| created.strong_count() > 0);
        all.push(Arc::downgrade(&created));
        Self {
            created,
            _renewal: renewal,
        }
    }

    /// Takes the lock of releases after 2026.9.6.
    pub fn take_as_maintenance(&self, site: &Site) -> Result<()> {
        let namespace = ProcessNamespace::ours().context(
            "this process's boot id or pid namespace is unknown, so a gateway could not reclaim our lock",
        )?;
        let maintenance = Owner {
            owner_id: Some(uuid::Uuid::new_v4().to_string()),
            state_dir: Some(site.state_dir.clone()),
            process_namespace: Some(namespace.clone()),
            ..Owner::this_process(site, MAINTENANCE_ROLE)
        };
        let shared = Owner {
            role: Some(SHARED_FILE_ROLE.into()),
            ..maintenance.clone()
        };
        let mut created = self.created.lock();
        created.add_folder(&site.state_dir.join("tmp"), site)?;
        created.add_file(&site.main_owner_file(), maintenance, site)?;
        // A gateway in a container has another main file, and may have another user id.
        for folder in site.lock_folders()?.iter().filter(|path| path.is_dir()) {
            created.add_file(&folder.join(SHARED_OWNER_FILE), shared.clone(), site)?;
        }
        Ok(())
    }

    /// Takes the owner files of releases before 2026.8.
    pub fn take_legacy(&self, site: &Site) -> Result<()> {
        let owner = Owner::this_process(site, LEGACY_EDITOR_ROLE);
        let mut created = self.created.lock();
        for folder in site.legacy_lock_folders() {
            // Other stores use this folder too, so the folder is never removed.
            ensure_lock_folder(&folder, site)?;
            created.add_file(&site.legacy_owner_file(&folder), owner.clone(), site)?;
        }
        Ok(())
    }

    /// A file of ours that has been removed or replaced.
    pub fn lost_file(&self) -> Option<PathBuf> {
        let created = self.created.lock();
        let lost = created.files.iter().find(|held| !held.is_still_ours());
        lost.map(|held| held.path.clone())
    }
}

impl Drop for OwnerLocks {
    fn drop(&mut self) {
        self.created.lock().release();
    }
}

impl CreatedPaths {
    fn add_folder(&mut self, folder: &Path, site: &Site) -> Result<()> {
        if !folder.exists() {
            ensure_lock_folder(folder, site)?;
            self.folders.push(folder.to_owned());
        }
        Ok(())
    }

    fn add_file(&mut self, path: &Path, owner: Owner, site: &Site) -> Result<()> {
        let mut create = || {
            ensure!(!self.is_released, "unstrand is ending");
            let folder = path.parent().context("it has no folder")?;
            self.add_folder(folder, site)?;
            let uid = ensure_lock_folder(folder, site)?;
            reclaim_if_stale(path, site)?;
            // The file appears with its content. OpenClaw never reclaims an empty one.
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(&serde_json::to_vec(&owner)?)?;
            std::os::unix::fs::fchown(&draft, Some(uid), None)?;
            draft.as_file().sync_all()?;
            Ok(draft.persist_noclobber(path).map_err(|error| error.error)?)
        };
        let file = create().with_context(|| format!("cannot lock {}", path.display()))?;
        self.files.push(HeldFile {
            path: path.to_owned(),
            file,
            owner,
        });
        Ok(())
    }

    fn renew(&self) {
        for held in &self.files {
            if let Err(error) = held.file.set_modified(SystemTime::now()) {
                tracing::warn!("cannot renew {}: {error}", held.path.display());
            }
        }
    }

    fn release(&mut self) {
        self.is_released = true;
        for held in self.files.iter().rev().filter(|held| held.is_still_ours()) {
            if let Err(error) = fs::remove_file(&held.path) {
                tracing::warn!("cannot remove {}: {error}", held.path.display());
            }
        }
        for folder in self.folders.drain(..).rev() {
            // This fails if a gateway has put something there meanwhile, and then the folder should stay.
            let _ = fs::remove_dir(folder);
        }
    }
}

fn release_all() {
    let all = ALL_CREATED.lock();
    for created in all.iter().filter_map(Weak::upgrade) {
        created.lock().release();
    }
    // The list stays locked until the process has ended, so that no thread takes a new lock.
    std::mem::forget(all);
}

/// Removes the file if its owner is gone, and fails if the file must stay.
fn reclaim_if_stale(path: &Path, site: &Site) -> Result<()> {
    // OpenClaw holds this folder while reclaiming, so that two processes cannot both reclaim.
    let guard = path.with_added_extension("reclaim");
    ensure!(!guard.exists(), "another program is reclaiming it");
    if path.symlink_metadata().is_err() {
        return Ok(());
    }
    fs::create_dir(&guard).context("another program is reclaiming it")?;
    let reclaim = || {
        let owner = Owner::read(path).context("it exists, and names no owner")?;
        match owner.liveness(path, site) {
            OwnerLife::Gone => Ok(fs::remove_file(path)?),
            OwnerLife::Alive | OwnerLife::AliveElsewhere => bail!("pid {} holds it", owner.pid),
            OwnerLife::Unknown(why) => bail!(why),
        }
    };
    let outcome = reclaim();
    fs::remove_dir(&guard)?;
    outcome
}

/// Creates a missing folder, and returns its owner. What we create goes to the store's
/// owner, because OpenClaw refuses to start on another user's locks.
pub fn ensure_lock_folder(folder: &Path, site: &Site) -> Result<u32> {
    match DirBuilder::new().mode(0o700).create(folder) {
        Ok(()) => std::os::unix::fs::lchown(folder, Some(site.uid), None)?,
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        Err(error) => return Err(error).context(format!("cannot create {}", folder.display())),
    }
    let found = folder.symlink_metadata()?;
    let is_private = found.uid() == site.uid && found.mode() & 0o002 == 0;
    ensure!(
        found.is_dir() && (is_private || folder.starts_with(&site.state_dir)),
        "{} is a link, or another user can write to it",
        folder.display()
    );
    Ok(found.uid())
}

//! A state directory: its owner, and where its gateway keeps its config and its locks.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use super::variables::Variables;
use crate::runtimes::openclaw::state_db;

/// The owner file that every gateway since 2026.8 writes into its lock folder.
pub const SHARED_OWNER_FILE: &str = "gateway.state.lock";
/// The SQLite lock beside that file, from 2026.8 to 2026.9.6.
pub const SHARED_SQLITE_LOCK: &str = "gateway.state.lock.sqlite";
/// The names of the two SQLite locks in `/tmp`.
pub const GATEWAY_LIFECYCLE: &str = "gateway-lifecycle";
pub const STATE_LIFECYCLE: &str = "state-lifecycle";

const WRITABLE_BY_GROUP_OR_OTHERS: u32 = 0o022;

#[derive(Clone)]
pub struct Site {
    /// Symbolic links are resolved, as they are when OpenClaw names its locks.
    pub state_dir: PathBuf,
    pub database: PathBuf,
    /// The path in the gateway's own spelling.
    pub config_path: PathBuf,
    /// The user who owns the store, and so runs its gateway.
    pub uid: u32,
}

impl Site {
    pub fn find(given: &Path, variables: &Variables) -> Result<Self> {
        let look = || {
            let state_dir = given.canonicalize()?;
            let database = state_db::path(&state_dir);
            let owned = database.metadata().or_else(|_| state_dir.metadata())?;
            std::io::Result::Ok(Self {
                uid: owned.uid(),
                database: database.canonicalize().unwrap_or(database),
                config_path: std::path::absolute(config_path(given, variables))?,
                state_dir,
            })
        };
        look().with_context(|| format!("cannot look into {}", given.display()))
    }

    /// Whether this path leads to the state directory.
    pub fn is_at(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| path == self.state_dir)
    }

    /// Whether only the store's owner can have written this file, in a folder such as `/tmp` where
    /// any user could have made the file first.
    pub fn is_private(&self, file: &Path) -> bool {
        let is_private = |path: &Path| {
            path.symlink_metadata().is_ok_and(|found| {
                !found.is_symlink()
                    && found.uid() == self.uid
                    && found.mode() & WRITABLE_BY_GROUP_OR_OTHERS == 0
            })
        };
        is_private(file) && file.parent().is_some_and(is_private)
    }

    /// Whether the file belongs to the store's owner or to root, and is not writable by everyone.
    pub fn is_trusted(&self, file: &Path) -> bool {
        file.metadata().is_ok_and(|found| {
            found.is_file() && [self.uid, 0].contains(&found.uid()) && found.mode() & 0o002 == 0
        })
    }

    /// An empty SQLite file that OpenClaw locks. The file is in `/tmp` whatever `TMPDIR` says.
    pub fn temp_sqlite_lock(&self, name: &str) -> PathBuf {
        let hash = hash_prefix(&self.database, 8);
        let uid = self.uid;
        format!("/tmp/openclaw-state-locks-{uid}/{name}.{hash}.lock.sqlite").into()
    }

    /// One folder for each user who has run a gateway of 2026.8 or later here.
    pub fn lock_folders(&self) -> Result<Vec<PathBuf>> {
        entries(&self.state_dir.join("tmp"), "openclaw-")
    }

    /// The lock folder of a gateway that runs as the store's owner.
    pub fn own_lock_folder(&self) -> PathBuf {
        self.state_dir.join(format!("tmp/openclaw-{}", self.uid))
    }

    /// The owner file that is the lock itself after 2026.9.6.
    pub fn main_owner_file(&self) -> PathBuf {
        let hash = hash_prefix(&self.database, 16);
        self.own_lock_folder().join(format!("state.{hash}.lock"))
    }

    /// Where a gateway before 2026.8 may have put its owner file. That depends on its `TMPDIR`,
    /// which we can only guess.
    pub fn legacy_lock_folders(&self) -> Vec<PathBuf> {
        let guesses = [std::env::temp_dir(), "/tmp".into()];
        let mut roots: Vec<_> = guesses.iter().flat_map(fs::canonicalize).collect();
        roots.dedup();
        let folder = format!("openclaw-{}", self.uid);
        roots.iter().map(|root| root.join(&folder)).collect()
    }

    pub fn legacy_owner_file(&self, folder: &Path) -> PathBuf {
        let hash = hash_prefix(&self.config_path, 8);
        folder.join(format!("gateway.{hash}.lock"))
    }
}

/// Where OpenClaw would look for the config of this state directory.
fn config_path(state_dir: &Path, variables: &Variables) -> PathBuf {
    if let Some(path) = variables.get("OPENCLAW_CONFIG_PATH") {
        return variables.expand_home(path);
    }
    let current = state_dir.join("openclaw.json");
    let legacy = state_dir.join("clawdbot.json");
    if !current.exists() && legacy.exists() {
        legacy
    } else {
        current
    }
}

/// The first hexadecimal digits of the path's SHA-256.
fn hash_prefix(path: &Path, digits: usize) -> String {
    hex::encode(&Sha256::digest(path.as_os_str().as_bytes())[..digits / 2])
}

/// The entries whose names start with `prefix`, sorted. A missing folder has none.
pub fn entries(folder: &Path, prefix: &str) -> Result<Vec<PathBuf>> {
    let listing = match fs::read_dir(folder) {
        Err(error) if is_absent(&error) => return Ok(Vec::new()),
        listing => listing.with_context(|| format!("cannot look into {}", folder.display()))?,
    };
    let matching = listing
        .flatten()
        .filter(|entry| entry.file_name().as_bytes().starts_with(prefix.as_bytes()));
    let mut paths: Vec<_> = matching.map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}

pub fn is_absent(error: &std::io::Error) -> bool {
    matches!(
        error.kind(),
        std::io::ErrorKind::NotFound | std::io::ErrorKind::NotADirectory
    )
}

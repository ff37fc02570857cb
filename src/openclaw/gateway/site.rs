//! Where a gateway keeps its locks, and what its owner files say.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::config::{self, Variables};
use crate::support::clock::{self, Millis};
use crate::support::files;
use crate::support::platform::inspect;

const MAX_OWNER_FILE_BYTES: u64 = 64 << 10;

/// A state directory, as it is now.
pub struct Site {
    /// With symbolic links resolved, as OpenClaw has it when it names its locks.
    pub state_dir: PathBuf,
    pub database: PathBuf,
    /// As the gateway would spell it.
    pub config_path: PathBuf,
    /// Who owns the directory, and so runs its gateway.
    pub uid: u32,
}

impl Site {
    pub fn find(given: &Path, variables: &Variables) -> Result<Self> {
        let look = || {
            let state_dir = given.canonicalize()?;
            let database = crate::openclaw::sqlite::state_db(&state_dir);
            std::io::Result::Ok(Self {
                uid: fs::metadata(&database)
                    .or_else(|_| state_dir.metadata())?
                    .uid(),
                database: database.canonicalize().unwrap_or(database),
                config_path: std::path::absolute(config::locate(given, variables))?,
                state_dir,
            })
        };
        look().with_context(|| format!("cannot look into {}", given.display()))
    }

    /// An empty SQLite file that is locked by whoever plays this part. It ignores `TMPDIR`.
    pub fn coordinator(&self, part: &str) -> PathBuf {
        format!(
            "/tmp/openclaw-state-locks-{}/{part}.{}.lock.sqlite",
            self.uid,
            short_hash(&self.database)
        )
        .into()
    }

    /// One folder for each user who has run a gateway of 2026.8 or later here.
    pub fn lock_folders(&self) -> Result<Vec<PathBuf>> {
        entries(&self.state_dir.join("tmp"), "openclaw-")
    }

    /// Where a gateway before 2026.8 may have put its owner file: under its `TMPDIR`, which we can only guess.
    pub fn early_lock_folders(&self) -> Vec<PathBuf> {
        let mut roots: Vec<_> = [std::env::temp_dir(), "/tmp".into()]
            .iter()
            .flat_map(fs::canonicalize)
            .collect();
        roots.dedup();
        roots
            .iter()
            .map(|root| root.join(format!("openclaw-{}", self.uid)))
            .collect()
    }

    pub fn early_owner_file(&self, folder: &Path) -> PathBuf {
        folder.join(format!("gateway.{}.lock", short_hash(&self.config_path)))
    }

    /// The owners, living or not, of early locks on this directory, however they spelled its path.
    pub fn early_owners(&self) -> Vec<Owner> {
        let is_ours = |owner: &Owner| {
            let folder = owner
                .config_path
                .parent()
                .and_then(|folder| folder.canonicalize().ok());
            owner.config_path == self.config_path
                || folder.is_some_and(|folder| folder == self.state_dir)
        };
        let folders = self.early_lock_folders();
        let files = folders
            .iter()
            .flat_map(|folder| entries(folder, "gateway.").unwrap_or_default());
        files
            .filter_map(|file| Owner::read(&file))
            .filter(is_ours)
            .collect()
    }
}

/// What the holder of a lock wrote about itself. It survives a crash, and a copy of the directory.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Owner {
    pub pid: u32,
    pub created_at: String,
    pub config_path: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<u64>,
    #[serde(skip_serializing)]
    pub state_dir: Option<PathBuf>,
    #[serde(skip_serializing)]
    pub port: Option<u16>,
    /// Absent for a gateway.
    pub role: Option<String>,
}

impl Owner {
    pub fn read(path: &Path) -> Option<Self> {
        // Opening a pipe that someone left in a shared folder would block.
        let bytes =
            files::read_bytes(path.is_file().then_some(path)?, MAX_OWNER_FILE_BYTES).ok()?;
        serde_json::from_slice(&bytes).ok()
    }

    pub fn is_running(&self) -> bool {
        inspect::is_running(self.pid, self.start_time)
    }

    pub fn since(&self) -> Option<Millis> {
        clock::parse_instant(&self.created_at).ok()
    }
}

/// OpenClaw sets its process title; a wrapper script's child may still show as Node.
pub fn is_openclaw(pid: u32) -> bool {
    let arguments = inspect::command_line(pid);
    let name = |argument: &str| argument.rsplit('/').next().unwrap_or_default().to_owned();
    let program = arguments
        .first()
        .map(|program| name(program))
        .unwrap_or_default();
    let runs_gateway = matches!(&*program, "node" | "bun")
        && arguments.iter().any(|argument| argument == "gateway");
    program.starts_with("openclaw") || runs_gateway
}

fn short_hash(path: &Path) -> String {
    hex::encode(&Sha256::digest(path.as_os_str().as_bytes())[..4])
}

/// The entries whose names start with `prefix`, in order. A missing folder has none.
fn entries(folder: &Path, prefix: &str) -> Result<Vec<PathBuf>> {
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

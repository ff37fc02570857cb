//! Owner files, in which the holder of a lock describes itself. They survive a crash, and they
//! are copied with the directory, so each one must be checked.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::process::{ProcessNamespace, Whereabouts};
use super::site::{self, SHARED_OWNER_FILE, Site};
use crate::support::clock::{self, Millis, SECOND};
use crate::support::platform::inspect;
use crate::support::{files, text};

const MAX_FILE_BYTES: u64 = 64 << 10;
/// An owner renews its file every 15 seconds. OpenClaw calls the file old after this long.
const FRESH_FOR: Millis = 90 * SECOND;

/// The role in the owner file that keeps out a gateway before 2026.8.
pub const LEGACY_EDITOR_ROLE: &str = "unstrand";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Owner {
    pub pid: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner_id: Option<String>,
    pub created_at: String,
    pub config_path: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state_dir: Option<PathBuf>,
    /// A gateway may leave this out.
    pub role: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process_namespace: Option<ProcessNamespace>,
    #[serde(skip_serializing)]
    pub port: Option<u16>,
}

/// Whether an owner still holds the lock of the directory that its file is in.
#[derive(Debug, PartialEq)]
pub enum OwnerLife {
    Alive,
    /// The owner is on another host or in a container, and has renewed its file lately.
    AliveElsewhere,
    /// The owner has ended, or its file was copied from another directory.
    Gone,
    /// We cannot tell, for this reason.
    Unknown(String),
}

impl Owner {
    /// Describes this process.
    pub fn this_process(site: &Site, role: &str) -> Self {
        let pid = std::process::id();
        Self {
            pid,
            created_at: format!("{:.3}", jiff::Timestamp::now()),
            config_path: site.config_path.clone(),
            start_time: inspect::start_mark(pid),
            role: Some(role.into()),
            ..Self::default()
        }
    }

    pub fn read(path: &Path) -> Option<Self> {
        // Opening a pipe that someone left in a shared folder would block.
        if !path.is_file() {
            return None;
        }
        let bytes = files::read_bytes(path, MAX_FILE_BYTES).ok()?;
        serde_json::from_slice(&bytes).ok()
    }

    pub fn is_running(&self) -> bool {
        inspect::is_running(self.pid, self.start_time)
    }

    pub fn is_elsewhere(&self) -> bool {
        let whereabouts = self
            .process_namespace
            .as_ref()
            .map(ProcessNamespace::whereabouts);
        whereabouts == Some(Whereabouts::Elsewhere)
    }

    pub fn since(&self) -> Option<Millis> {
        clock::parse_instant(&self.created_at).ok()
    }

    /// The owner's path for its state directory, if that path does not lead to `site` from here.
    pub fn other_state_dir(&self, site: &Site) -> Option<&Path> {
        self.state_dir.as_deref().filter(|dir| !site.is_at(dir))
    }

    /// `file` is the owner file that this was read from.
    pub fn liveness(&self, file: &Path, site: &Site) -> OwnerLife {
        let other_dir = self.other_state_dir(site);
        let whereabouts = self
            .process_namespace
            .as_ref()
            .map(ProcessNamespace::whereabouts);
        let is_alive = match whereabouts {
            Some(Whereabouts::Elsewhere) => return self.liveness_by_age(file),
            Some(Whereabouts::EarlierBoot) => false,
            // A sandbox that shares our pids can still know the directory by another path.
            Some(Whereabouts::Here) => self.is_running() && !other_dir.is_some_and(Path::exists),
            None if other_dir.is_none() => self.is_running(),
            // 2026.9.7 renews its file but names no namespace, so only the path shows a container.
            None if is_main_file(file) => return self.liveness_by_age(file),
            None => false,
        };
        if is_alive {
            OwnerLife::Alive
        } else {
            OwnerLife::Gone
        }
    }

    fn liveness_by_age(&self, file: &Path) -> OwnerLife {
        let Some(renewed_at) = files::modified_at(file) else {
            return OwnerLife::Gone;
        };
        if clock::now() - renewed_at <= FRESH_FOR {
            return OwnerLife::AliveElsewhere;
        }
        let host = self
            .process_namespace
            .as_ref()
            .map(|namespace| namespace.host.as_str());
        OwnerLife::Unknown(format!(
            "an owner in a container or on another host ({}) last renewed {} at {}; \
             start the gateway there, or run `openclaw gateway recover-lock`",
            text::line(host.unwrap_or("not named")),
            file.display(),
            clock::date_time(renewed_at)
        ))
    }
}

/// Whether the file is a `state.HASH.lock`. A container spells the database's path differently, so
/// the hash can be any.
pub fn is_main_file(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("state.") && name.ends_with(".lock")
}

/// The owner files in a lock folder. The main ones come first, because they name the true role.
pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = site::entries(folder, "state.")?;
    files.retain(|file| is_main_file(file));
    let shared = folder.join(SHARED_OWNER_FILE);
    match shared.symlink_metadata() {
        Ok(_) => files.push(shared),
        Err(error) if site::is_absent(&error) => {}
        Err(error) => return Err(error).context(format!("cannot read {}", shared.display())),
    }
    Ok(files)
}

/// The owners, alive or not, that releases before 2026.8 have recorded for this directory.
pub fn legacy_owners(site: &Site) -> Vec<Owner> {
    let is_for_site = |owner: &Owner| {
        let config_folder = owner.config_path.parent();
        owner.config_path == site.config_path || config_folder.is_some_and(|dir| site.is_at(dir))
    };
    let folders = site.legacy_lock_folders();
    let files = folders
        .iter()
        .flat_map(|folder| site::entries(folder, "gateway.").unwrap_or_default());
    // Another user's file must not choose the port that gets the secret.
    let private_files = files.filter(|file| site.is_private(file));
    private_files
        .filter_map(|file| Owner::read(&file))
        .filter(is_for_site)
        .collect()
}

//! The copies of a store that are made before each edit.
//!
//! `undo` needs only the journal, so a backup is the last resort. It also holds the gateway's
//! secrets. So we keep few, and not for long.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};

use super::names;
use crate::source::entry::Entry;
use crate::support::clock::{self, DAY, Millis};
use crate::support::files;

const MAX_COUNT: usize = 10;
const MAX_AGE: Millis = 7 * DAY;

/// `copy` writes the backup, which gets its name only when it is complete.
pub fn create(
    folder: &Path,
    entry: &Entry,
    copy: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let path = folder.join(format!("{}.sqlite", entry.id));
    let partial = path.with_extension("partial");
    files::create_private_dir(folder)?;
    let write = || -> Result<()> {
        copy(&partial)?;
        // Backups are pruned in the order of their file times, which must follow the entries.
        let order = Duration::from_millis(entry.order().unsigned_abs());
        File::open(&partial)?.set_modified(UNIX_EPOCH + order)?;
        Ok(fs::rename(&partial, &path)?)
    };
    let written = write();
    prune(folder, Some(&path))?;
    written.with_context(|| format!("cannot make the backup {}", path.display()))?;
    Ok(path)
}

/// The caller holds the journal's lock, so no partial backup is still being written.
pub fn prune(folder: &Path, spared: Option<&Path>) -> Result<()> {
    let mut backups = Vec::new();
    for path in names::files_in(folder, "sqlite")? {
        let since_epoch = path.metadata()?.modified()?.duration_since(UNIX_EPOCH);
        backups.push((since_epoch.unwrap_or_default().as_millis() as Millis, path));
    }
    backups.sort();
    let mut unwanted = names::files_in(folder, "partial")?;
    for (newer_count, (file_time, path)) in backups.into_iter().rev().enumerate() {
        // Copying the folder renews the file times, but not the names.
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let made_at = names::time_in(&name).unwrap_or(file_time).min(file_time);
        let is_expired = newer_count >= MAX_COUNT || clock::now() - made_at > MAX_AGE;
        if is_expired && Some(&*path) != spared {
            unwanted.push(path);
        }
    }
    for path in unwanted {
        fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    Ok(())
}

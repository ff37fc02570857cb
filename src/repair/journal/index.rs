//! What a new remedy must know about the earlier entries, so that it need not read them all.
//!
//! The index is a cache. It is trusted only while the journal's folder is unchanged since it was
//! written, so a crash, or an entry from a release that keeps no index, makes us read the entries.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::source::entry::Entry;
use crate::support::clock::Millis;
use crate::support::versioned;

const VERSION: u32 = 1;
const FILE: &str = "journal-index.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JournalIndex {
    /// The ids of the entries that are open, or have staged results.
    pub pending: BTreeSet<String>,
    /// The highest [`Entry::order`].
    pub last_order: Millis,
    /// When the journal's folder last changed, in seconds and nanoseconds.
    folder_changed_at: (i64, i64),
}

impl JournalIndex {
    /// The index of the source whose files are in `dir`, however old it is.
    pub fn read(dir: &Path) -> Option<Self> {
        versioned::read(&dir.join(FILE), VERSION).ok()?
    }

    pub fn is_current(&self, entries_folder: &Path) -> bool {
        changed_at(entries_folder) == Some(self.folder_changed_at)
    }

    pub fn write(&mut self, dir: &Path, entries_folder: &Path) -> Result<()> {
        self.folder_changed_at = changed_at(entries_folder).unwrap_or_default();
        versioned::write(&dir.join(FILE), VERSION, self)
    }

    /// A folder's time is coarse and could hide a change, so a writer removes the index first.
    pub fn remove(dir: &Path) {
        let _ = std::fs::remove_file(dir.join(FILE));
    }

    pub fn update(&mut self, entry: &Entry) {
        self.last_order = self.last_order.max(entry.order());
        if entry.is_open() || entry.staged().next().is_some() {
            self.pending.insert(entry.id.clone());
        } else {
            self.pending.remove(&entry.id);
        }
    }
}

fn changed_at(folder: &Path) -> Option<(i64, i64)> {
    let metadata = folder.metadata().ok()?;
    Some((metadata.mtime(), metadata.mtime_nsec()))
}

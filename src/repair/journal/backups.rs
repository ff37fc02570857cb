//! Removes the copies of whole stores that release 0.1.0 made before each edit.
//!
//! Those copies hold the gateway's secrets. Now the journal keeps only the rows that an edit changes.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::names;
use crate::support::clock::{self, DAY, HOUR, Millis, Span};
use crate::support::files;
use crate::support::home::Home;

const MAX_AGE: Millis = 7 * DAY;
const PRUNE_INTERVAL: Span = Span(HOUR);

/// Removes the expired copies of every source now, and the others as they expire while this process
/// runs.
pub fn prune_old_backups(home: &Home) {
    let sources = home.state.join("sources");
    if prune_all(&sources) > 0 {
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(PRUNE_INTERVAL.duration());
                if prune_all(&sources) == 0 {
                    break;
                }
            }
        });
    }
}

/// Returns how many copies are left.
fn prune_all(sources: &Path) -> usize {
    let mut left = 0;
    for source in files::entries(sources) {
        match prune(&source.join("backups")) {
            Ok(count) => left += count,
            Err(error) => tracing::warn!("cannot prune the backups: {error:#}"),
        }
    }
    left
}

fn prune(folder: &Path) -> Result<usize> {
    let mut left = 0;
    for extension in ["sqlite", "partial"] {
        for path in files::list(folder, extension)? {
            // Copying the folder renews the file times, but not the names.
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let times = [names::time_in(&name), files::modified_at(&path)];
            if times.iter().flatten().any(|at| clock::now() - at > MAX_AGE) {
                fs::remove_file(&path)
                    .with_context(|| format!("cannot remove {}", path.display()))?;
            } else {
                left += 1;
            }
        }
    }
    Ok(left)
}

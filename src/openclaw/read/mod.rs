//! Reads the runs of a state directory, in any of OpenClaw's three storage formats.

mod contents;
mod cron;
mod database;
mod decoder;
mod json_file;
mod ledger;
mod record;
mod runs;
mod schema;
mod sessions;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};

pub use contents::StoreContents;
pub use sessions::SessionReader;

use super::files::{Cached, StateFiles};
use super::release::{self, Release};
use super::sqlite;
use crate::model::Run;
use json_file::{RecordIndex, RunsFileStamps};
use runs::RunCache;

#[derive(Default)]
pub struct RunReader {
    /// Whether the last version could be read. A damaged store is not read again until it changes.
    outcome: Cached<StoreVersion, ()>,
    cache: RunCache,
}

/// Finds the stored record of one run after another.
#[derive(Default)]
pub struct RecordFinder(RecordIndex);

#[derive(PartialEq)]
enum StoreVersion {
    Database(u64),
    JsonFile(Box<RunsFileStamps>),
}

#[derive(Clone, Copy)]
enum StoreLayout {
    Database,
    JsonFile,
}

impl RunReader {
    /// `None` while nothing has been written since the last read.
    pub fn read(&mut self, files: &StateFiles) -> Result<Option<StoreContents>> {
        let layout = layout(&files.dir)?;
        let version = match layout {
            StoreLayout::Database => StoreVersion::Database(files.state_version()?),
            StoreLayout::JsonFile => StoreVersion::JsonFile(RunsFileStamps::of(&files.dir).into()),
        };
        let mut contents = None;
        self.outcome.get(version, || {
            contents = Some(match layout {
                StoreLayout::Database => files
                    .read_state(|connection| database::read(connection, &mut self.cache))
                    .with_context(|| {
                        format!("cannot read {}", sqlite::state_db(&files.dir).display())
                    })?,
                StoreLayout::JsonFile => json_file::read(&files.dir, &mut self.cache)?,
            });
            Ok(())
        })?;
        Ok(contents)
    }
}

impl RecordFinder {
    /// A run's record as it is stored.
    pub fn raw_record(&mut self, files: &StateFiles, run: &Run) -> Result<String> {
        match layout(&files.dir)? {
            StoreLayout::Database => {
                files.read_state(|connection| database::raw_record(connection, run))
            }
            StoreLayout::JsonFile => self.0.raw_record(&files.dir, run),
        }
    }
}

/// The store's row of the release table.
pub fn release_of(state_dir: &Path) -> Result<Release> {
    match layout(state_dir)? {
        StoreLayout::JsonFile => Ok(release::V2026_5_28),
        StoreLayout::Database => {
            let connection = sqlite::open_read_only(&sqlite::state_db(state_dir))?;
            Ok(schema::probe(&connection)?.release)
        }
    }
}

fn layout(state_dir: &Path) -> Result<StoreLayout> {
    let exists = |path: PathBuf| {
        path.try_exists()
            .with_context(|| format!("cannot look for {}", path.display()))
    };
    let name = state_dir.display();
    if !exists(state_dir.into())? {
        bail!("the state directory {name} does not exist");
    } else if !state_dir.is_dir() {
        bail!(
            "{name} is not a directory; name the state directory, which holds state/openclaw.sqlite"
        );
    } else if exists(sqlite::state_db(state_dir))? {
        Ok(StoreLayout::Database)
    } else if exists(json_file::path(state_dir))? {
        Ok(StoreLayout::JsonFile)
    } else {
        bail!(
            "{name} holds no OpenClaw store: found neither state/openclaw.sqlite nor subagents/runs.json"
        )
    }
}

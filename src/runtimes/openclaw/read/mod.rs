//! Reads the runs of a state directory, in any of OpenClaw's three storage formats.

mod columns;
mod contents;
mod cron;
mod database;
mod json_file;
mod ledger;
mod partial;
mod record;
mod runs;
mod schema;
mod sessions;
#[cfg(test)]
mod tests;
mod top_level;
mod whole;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};
use rusqlite::Connection;

pub use contents::StoreContents;
pub use ledger::with_closed_task;
pub use sessions::SessionReader;
pub use top_level::TopLevelSessions;

use super::files::StateFiles;
use super::release::{self, Release};
use crate::model::Run;
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::runtimes::openclaw::state_db;
use crate::storage::sqlite;
use crate::storage::stamp::{Cached, FileStamp};
use json_file::{RecordIndex, RunsFileStamps};
use partial::{PartialReader, TableExtent};
use runs::RunCache;

/// A remedy plans, acts and looks for its effect within this time.
const REMEDY_TIME: Duration = Duration::from_secs(10 * 60);
/// By this time after its write, a commit is visible and on the screen.
const QUIET_TIME: Duration = Duration::from_millis(40);

#[derive(Default)]
pub struct RunReader {
    /// Whether the last version could be read. A damaged store is not read again until it changes.
    outcome: Cached<StoreVersion, ()>,
    cache: RunCache,
    has_read: bool,
    /// The time after which a read may be partial. `None` if nobody follows the store.
    partial_from: Option<Instant>,
    partial: Option<PartialReader>,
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
    /// For a store that is followed, where a quick answer matters more than a complete one.
    pub fn allow_partial_reads(&mut self) {
        if self.partial_from.is_some() {
            return;
        }
        self.partial_from = Some(Instant::now());
        if self.cache.len() > partial::MIN_RUNS && self.partial.is_none() {
            // A partial read starts from a whole one that was kept.
            self.outcome = Cached::default();
        }
    }

    /// Makes every read whole for as long as a remedy can take.
    pub fn suspend_partial_reads(&mut self) {
        if let Some(from) = &mut self.partial_from {
            *from = Instant::now() + REMEDY_TIME;
        }
        if self
            .partial
            .take()
            .is_some_and(|partial| partial.is_behind())
        {
            self.outcome = Cached::default();
        }
    }

    /// `None` while nothing has been written since the last read.
    pub fn read(&mut self, files: &StateFiles) -> Result<Option<StoreContents>> {
        let layout = layout(&files.dir)?;
        let version = match layout {
            StoreLayout::Database => StoreVersion::Database(files.state_version()?),
            StoreLayout::JsonFile => StoreVersion::JsonFile(RunsFileStamps::of(&files.dir).into()),
        };
        let mut outcome = std::mem::take(&mut self.outcome);
        let is_due =
            |partial: &mut PartialReader| partial.is_whole_read_due() && is_quiet(&files.dir);
        if outcome.has(&version) && self.partial.take_if(is_due).is_some() {
            outcome = Cached::default();
        }
        let mut contents = None;
        let read = outcome.get(version, || {
            contents = Some(match layout {
                StoreLayout::Database => self.read_database(files).with_context(|| {
                    format!("cannot read {}", state_db::path(&files.dir).display())
                })?,
                StoreLayout::JsonFile => json_file::read(&files.dir, &mut self.cache)?,
            });
            Ok(())
        });
        let read = read.map(|()| contents);
        self.outcome = outcome;
        read
    }

    fn read_database(&mut self, files: &StateFiles) -> Result<StoreContents> {
        // If a partial read fails, the whole read finds the same error, or does without that part.
        if let Some(partial) = &mut self.partial
            && let Ok(Some(contents)) = files.read_state(|connection| partial.read(connection))
        {
            return Ok(contents);
        }
        self.partial = None;
        // A second connection costs about 2 ms, which is more than it saves on a small store that
        // has been read before.
        if self.has_read && self.cache.len() <= partial::MIN_RUNS {
            return files.read_state(|connection| {
                let _transaction = connection.unchecked_transaction()?;
                self.read_whole(connection, None)
            });
        }
        self.has_read = true;
        files.read_state_in_parallel(|connection, second| self.read_whole(connection, second))
    }

    fn read_whole(
        &mut self,
        connection: &Connection,
        second: Option<Connection>,
    ) -> Result<StoreContents> {
        let began = Instant::now();
        let (table, contents) = whole::read(connection, second, &mut self.cache)?;
        if contents.runs.len() > partial::MIN_RUNS
            && self.partial_from.is_some_and(|from| from <= began)
            && let Ok(extent) = TableExtent::read(connection)
        {
            let took = began.elapsed();
            self.partial = Some(PartialReader::new(table, contents.clone(), extent, took));
        }
        Ok(contents)
    }
}

impl RecordFinder {
    /// A run's record as it is stored.
    pub fn raw_record(&mut self, files: &StateFiles, run: &Run) -> Result<String> {
        if run.is_spawn_without_record() {
            return Ok("{}".into());
        }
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
            let connection = sqlite::open_read_only(&state_db::path(state_dir))?;
            Ok(schema::probe(&connection)?.release)
        }
    }
}

/// A commit writes the WAL before it becomes visible. A whole read that began then would delay it.
fn is_quiet(state_dir: &Path) -> bool {
    let wal = sqlite::sidecar(&state_db::path(state_dir), "-wal");
    FileStamp::of(&wal).is_none_or(|wal| wal.age() >= QUIET_TIME)
}

pub fn is_store(state_dir: &Path) -> bool {
    layout(state_dir).is_ok()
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
    } else if exists(state_db::path(state_dir))? {
        Ok(StoreLayout::Database)
    } else if exists(json_file::path(state_dir))? {
        Ok(StoreLayout::JsonFile)
    } else {
        bail!(
            "{name} holds no OpenClaw store: found neither state/openclaw.sqlite nor subagents/runs.json. \
             For another program, name its own folder, such as ~/.codex, ~/.claude or ~/.hermes"
        )
    }
}

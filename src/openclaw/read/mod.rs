//! Reads the runs of a state directory, in any of OpenClaw's three storage generations.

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
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};

pub use json_file::MAX_FILE_BYTES;
pub use sessions::Sessions;

use super::sqlite::{self, Followed};
use crate::model::{Context, Run};
use runs::RunCache;

/// A store with more runs, or more tasks, is refused.
const MAX_ROWS: usize = 1_000_000;

/// What the store itself says. The context lacks whatever is kept elsewhere.
#[derive(Default, PartialEq)]
pub struct StoreContents {
    pub runs: Vec<Arc<Run>>,
    pub context: Context,
}

pub struct RunReader {
    state_dir: PathBuf,
    /// Dropped on any error, so that the next read starts afresh.
    open: Option<Open>,
    cache: RunCache,
}

enum Open {
    Database(Followed),
    JsonFile(json_file::Stamps),
}

enum StoreLayout {
    Database,
    JsonFile,
}

impl RunReader {
    pub fn new(state_dir: &Path) -> Self {
        Self {
            state_dir: state_dir.to_owned(),
            open: None,
            cache: RunCache::default(),
        }
    }

    /// `None` while nothing has been written since the last read.
    pub fn read(&mut self) -> Result<Option<StoreContents>> {
        let (open, contents) = match (layout(&self.state_dir)?, self.open.take()) {
            (StoreLayout::Database, open) => {
                let path = sqlite::state_db(&self.state_dir);
                let mut followed = match open {
                    Some(Open::Database(followed)) => followed,
                    _ => Followed::open(&path)?,
                };
                let mut read = || match followed.has_changed()? {
                    true => database::read(&followed.connection, &mut self.cache).map(Some),
                    false => Ok(None),
                };
                let contents = read().with_context(|| format!("cannot read {}", path.display()))?;
                (Open::Database(followed), contents)
            }
            (StoreLayout::JsonFile, open) => {
                let stamps = json_file::Stamps::of(&self.state_dir);
                let same = matches!(open, Some(Open::JsonFile(known)) if known == stamps);
                let contents = (!same).then(|| json_file::read(&self.state_dir, &mut self.cache));
                (Open::JsonFile(stamps), contents.transpose()?)
            }
        };
        self.open = Some(open);
        Ok(contents)
    }
}

/// A run's record as it is stored.
pub fn raw_record(state_dir: &Path, run: &Run) -> Result<String> {
    match layout(state_dir)? {
        StoreLayout::Database => {
            database::raw_record(&sqlite::open_read_only(&sqlite::state_db(state_dir))?, run)
        }
        StoreLayout::JsonFile => json_file::raw_record(state_dir, run),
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

//! One source's journal: a file for each entry, replaced whole before each step.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::model::plan::Effect;
use crate::source::Address;
use crate::source::entry::{Entry, Status};
use crate::source::rows::RowChange;
use crate::support::home::Home;
use crate::support::{files, versioned};

const VERSION: u32 = 1;
/// Undo needs only the journal, so a backup is the last resort and few are enough.
const BACKUPS_KEPT: usize = 10;

/// An entry, with what it takes to settle it after a crash and to undo it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Page {
    pub entry: Entry,
    /// What each result waits for.
    pub effects: Vec<Option<Effect>>,
    pub changes: Vec<RowChange>,
}

impl Page {
    pub fn is_open(&self) -> bool {
        let mut results = self.entry.results.iter();
        results.any(|result| matches!(result.status, Status::Planned | Status::Started))
    }
}

/// Sorts by time.
pub fn new_id() -> String {
    let (now, random) = (jiff::Timestamp::now(), uuid::Uuid::new_v4());
    format!(
        "{}-{}",
        now.strftime("%Y%m%d-%H%M%S%3f"),
        hex::encode(&random.as_bytes()[..3])
    )
}

pub enum ReadLock {
    RemedyInProgress,
    Idle(Option<File>),
}

pub struct Journal {
    dir: PathBuf,
}

impl Journal {
    pub fn of(home: &Home, address: &Address) -> Self {
        Self {
            dir: address.own_dir(home),
        }
    }

    fn path(&self, id: &str) -> Result<PathBuf> {
        let plain = id
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        ensure!(
            plain && (1..=64).contains(&id.len()),
            "{id:?} is not a journal entry's id"
        );
        Ok(self.dir.join(format!("journal/{id}.json")))
    }

    pub fn page(&self, id: &str) -> Result<Option<Page>> {
        versioned::read(&self.path(id)?, VERSION)
    }

    /// Oldest first.
    pub fn pages(&self) -> Result<Vec<Page>> {
        let read = |path: PathBuf| versioned::read(&path, VERSION).transpose();
        self.files("journal", "json")?
            .into_iter()
            .filter_map(read)
            .collect()
    }

    pub fn save(&self, page: &Page) -> Result<()> {
        versioned::write(&self.path(&page.entry.id)?, VERSION, page)
    }

    /// `None` while another remedy is at work on this source. The lock ends with its process.
    pub fn try_lock(&self) -> Result<Option<File>> {
        let file = files::open_private(&self.dir.join("lock"))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).context("cannot lock the journal"),
        }
    }

    /// Keeps remedies from starting while it is held, and creates no file.
    pub fn lock_to_read(&self) -> Result<ReadLock> {
        let file = match File::open(self.dir.join("lock")) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(ReadLock::Idle(None)),
            file => file.context("cannot open the journal's lock")?,
        };
        match file.try_lock_shared() {
            Ok(()) => Ok(ReadLock::Idle(Some(file))),
            Err(TryLockError::WouldBlock) => Ok(ReadLock::RemedyInProgress),
            Err(TryLockError::Error(error)) => Err(error).context("cannot lock the journal"),
        }
    }

    /// Has `copy` write a backup, which takes its name only once it is whole, and prunes the rest.
    pub fn back_up(
        &self,
        id: &str,
        copy: impl FnOnce(&std::path::Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let path = self.dir.join(format!("backups/{id}.sqlite"));
        let draft = path.with_extension("partial");
        files::create_private_dir(&self.dir.join("backups"))?;
        let copied = copy(&draft).and_then(|()| Ok(fs::rename(&draft, &path)?));
        let surplus = self
            .files("backups", "sqlite")?
            .into_iter()
            .rev()
            .skip(BACKUPS_KEPT);
        for stale in surplus
            .filter(|stale| *stale != path)
            .chain(self.files("backups", "partial")?)
        {
            fs::remove_file(&stale)
                .with_context(|| format!("cannot remove {}", stale.display()))?;
        }
        copied.with_context(|| format!("cannot make the backup {}", path.display()))?;
        Ok(path)
    }

    fn files(&self, folder: &str, extension: &str) -> Result<Vec<PathBuf>> {
        let folder = self.dir.join(folder);
        let listing = match fs::read_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            listing => listing.with_context(|| format!("cannot list {}", folder.display()))?,
        };
        let mut paths: Vec<PathBuf> = listing
            .map(|file| Ok(file?.path()))
            .collect::<Result<_>>()?;
        paths.retain(|path| path.extension().is_some_and(|found| found == extension));
        paths.sort();
        Ok(paths)
    }
}

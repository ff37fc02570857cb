//! One source's journal: a file for each entry, which is replaced whole before each step.

mod backups;
mod index;
mod names;
mod record;

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

pub use backups::prune_old_backups;
pub use names::new_id;
pub use record::JournalRecord;

use crate::source::entry::Entry;
use crate::source::{Address, Refused};
use crate::support::files;
use crate::support::home::Home;
use index::JournalIndex;

/// Long enough for another `unstrand` to finish an edit.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
const KILL_LOCK: &str = "kill-lock";

/// Reads a journal. Only a [`JournalWriter`] changes it.
#[derive(Clone)]
pub struct Journal {
    dir: PathBuf,
}

pub enum ReadLock {
    RemedyInProgress,
    /// No remedy begins while the file is open. There is no file before the first remedy.
    Held(Option<File>),
}

impl Journal {
    pub fn of(home: &Home, address: &Address) -> Self {
        Self {
            dir: address.own_dir(home),
        }
    }

    pub fn exists(&self) -> bool {
        self.entries_folder().exists()
    }

    pub fn record(&self, id: &str) -> Result<Option<JournalRecord>> {
        JournalRecord::read(&self.path_of(id)?)
    }

    /// Every entry, oldest first.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for path in files::list(&self.entries_folder(), "json")? {
            entries.extend(JournalRecord::read_entry(&path)?);
        }
        sort(&mut entries);
        Ok(entries)
    }

    /// The entries that are open or have staged results, oldest first.
    pub fn pending(&self) -> Result<Vec<Entry>> {
        self.pending_in(&self.index()?)
    }

    /// This creates no file.
    pub fn lock_to_read(&self) -> Result<ReadLock> {
        let file = match File::open(self.dir.join("lock")) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(ReadLock::Held(None)),
            file => file.context("cannot open the journal's lock")?,
        };
        if was_locked(file.try_lock_shared())? {
            Ok(ReadLock::Held(Some(file)))
        } else {
            Ok(ReadLock::RemedyInProgress)
        }
    }

    /// `None` while another remedy is in progress on this source.
    pub fn try_lock_to_write(&self) -> Result<Option<JournalWriter>> {
        let lock = files::open_private(&self.dir.join("lock"))?;
        if !was_locked(lock.try_lock())? {
            return Ok(None);
        }
        let (index, is_index_saved) = match self.saved_index() {
            Some(index) => (index, true),
            None => (self.build_index()?, false),
        };
        Ok(Some(JournalWriter {
            journal: self.clone(),
            index,
            is_index_saved,
            has_failed_write: false,
            _lock: lock,
        }))
    }

    pub fn lock_to_write(&self, is_for_kill: bool) -> Result<JournalWriter> {
        let began = Instant::now();
        let mut announcement = None;
        loop {
            if let Some(writer) = self.try_lock_to_write()? {
                return Ok(writer);
            }
            ensure!(began.elapsed() < LOCK_TIMEOUT, Refused::busy());
            if is_for_kill && announcement.is_none() {
                announcement = Some(self.announce_kill()?);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Tells the remedy in progress that a kill waits for it, for as long as the file is open.
    pub fn announce_kill(&self) -> Result<File> {
        let file = files::open_private(&self.dir.join(KILL_LOCK))?;
        file.lock_shared().context("cannot lock the journal")?;
        Ok(file)
    }

    pub fn is_kill_waiting(&self) -> bool {
        let file = File::open(self.dir.join(KILL_LOCK));
        file.is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }

    fn entries_folder(&self) -> PathBuf {
        self.dir.join("journal")
    }

    pub fn path_of(&self, id: &str) -> Result<PathBuf> {
        names::ensure_valid(id)?;
        Ok(self.entries_folder().join(format!("{id}.json")))
    }

    fn pending_in(&self, index: &JournalIndex) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for id in &index.pending {
            entries.extend(JournalRecord::read_entry(&self.path_of(id)?)?);
        }
        sort(&mut entries);
        Ok(entries)
    }

    fn index(&self) -> Result<JournalIndex> {
        self.saved_index().map_or_else(|| self.build_index(), Ok)
    }

    fn saved_index(&self) -> Option<JournalIndex> {
        JournalIndex::read(&self.dir).filter(|index| index.is_current(&self.entries_folder()))
    }

    fn build_index(&self) -> Result<JournalIndex> {
        let mut index = JournalIndex::default();
        for path in files::list(&self.entries_folder(), "json")? {
            if let Some(entry) = JournalRecord::read_entry(&path)? {
                index.update(&entry);
            }
        }
        Ok(index)
    }
}

fn sort(entries: &mut [Entry]) {
    entries.sort_by(|one, other| (one.order(), &one.id).cmp(&(other.order(), &other.id)));
}

fn was_locked(attempt: Result<(), TryLockError>) -> Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error).context("cannot lock the journal"),
    }
}

/// Holds the journal's lock, which also ends with the process.
pub struct JournalWriter {
    journal: Journal,
    index: JournalIndex,
    is_index_saved: bool,
    /// The file may then be old or new, so the index cannot be trusted.
    has_failed_write: bool,
    _lock: File,
}

impl JournalWriter {
    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// See [`Journal::pending`].
    pub fn pending(&self) -> Result<Vec<Entry>> {
        self.journal.pending_in(&self.index)
    }

    /// Makes a new entry sort after all others. `undo` compares the entries of every source.
    pub fn place_last(&self, entry: &mut Entry) {
        let all_sources = self.journal.dir.parent().map(std::fs::read_dir);
        let indexes = all_sources
            .into_iter()
            .flatten()
            .flatten()
            .flatten()
            .filter_map(|dir| JournalIndex::read(&dir.path()));
        let orders = indexes.map(|index| index.last_order);
        let last_order = orders.fold(self.index.last_order, Ord::max);
        entry.sorts_at = (entry.at <= last_order).then(|| last_order.saturating_add(1));
    }

    pub fn save(&mut self, record: &JournalRecord) -> Result<()> {
        let path = self.journal.path_of(&record.entry.id)?;
        if std::mem::take(&mut self.is_index_saved) {
            JournalIndex::remove(&self.journal.dir);
        }
        let written = record.write(&path);
        self.has_failed_write |= written.is_err();
        self.index.update(&record.entry);
        written
    }

    /// Replaces an earlier entry, and keeps its rows.
    pub fn update(&mut self, entry: &Entry) -> Result<()> {
        let Some(mut record) = self.journal.record(&entry.id)? else {
            return Ok(());
        };
        record.entry = entry.clone();
        self.save(&record)
    }
}

impl Drop for JournalWriter {
    fn drop(&mut self) {
        if self.is_index_saved || self.has_failed_write {
            return;
        }
        let journal = &self.journal;
        if let Err(error) = self.index.write(&journal.dir, &journal.entries_folder()) {
            tracing::warn!("the next remedy must read the whole journal: {error:#}");
        }
    }
}

//! The file that holds one source's state, and the lock that keeps a second watchdog out.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::auto::RemedyAttempt;
use super::incidents::Incidents;
use super::outbox::Outbox;
use super::run_alerts::RunAlerts;
use crate::model::Id;
use crate::source::Address;
use crate::support::{files, versioned};

const VERSION: u32 = 2;

/// What the watchdog knows of one source. An incident and its unsent alert are in one file, so both
/// are saved or neither is. The fields' names are the file's format, which `tests/stored` pins.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SavedState {
    /// This is only for people who open the file.
    source: String,
    pub incidents: Incidents,
    #[serde(default, rename = "runs")]
    pub run_alerts: RunAlerts,
    #[serde(flatten)]
    pub outbox: Outbox,
    #[serde(rename = "tries")]
    pub attempts: Vec<RemedyAttempt>,
    /// The runs that were reported as past a limit and not stopped.
    #[serde(default, rename = "notStopped")]
    pub not_stopped: BTreeSet<Id>,
}

#[derive(Debug, thiserror::Error)]
#[error("another `unstrand watch` already alerts for {0}")]
pub struct AlreadyWatched(String);

pub struct StateFile {
    path: PathBuf,
    source: Address,
    lock: Option<File>,
}

impl StateFile {
    pub fn new(folder: &Path, source: &Address) -> Self {
        let hash = Sha256::digest(source.flags().join("\0"));
        Self {
            path: folder.join(format!("{}.json", hex::encode(&hash[..10]))),
            source: source.clone(),
            lock: None,
        }
    }

    /// Fails with [`AlreadyWatched`] if another watchdog has the lock.
    pub fn lock(&mut self) -> Result<()> {
        if self.lock.is_some() {
            return Ok(());
        }
        let lock = files::open_private(&self.path.with_extension("lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Err(AlreadyWatched(self.source.to_string()))?,
            locked => locked?,
        }
        self.lock = Some(lock);
        Ok(())
    }

    pub fn read(&self) -> Result<SavedState> {
        if files::is_absent(&self.path) {
            return Ok(SavedState::default());
        }
        Ok(versioned::read(&self.path, VERSION)?.unwrap_or_default())
    }

    /// Keeps a damaged file for people to look at, and returns its new path.
    pub fn move_aside(&self) -> Result<PathBuf> {
        let damaged = self.path.with_extension("damaged");
        fs::rename(&self.path, &damaged)
            .with_context(|| format!("cannot move the damaged {}", self.path.display()))?;
        Ok(damaged)
    }

    /// Takes the lock first, if a full disk has prevented that so far.
    pub fn write(&mut self, state: &mut SavedState) -> Result<()> {
        self.lock()?;
        state.source = self.source.to_string();
        versioned::write(&self.path, VERSION, state)
    }
}

//! What the watchdog remembers of one source. It is one file, so an incident and its unsent alert
//! are saved together or not at all.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::auto::Try;
use super::incidents::Incidents;
use super::outbox::Outbox;
use crate::source::Address;
use crate::support::{files, versioned};

const VERSION: u32 = 1;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Ledger {
    /// For people who open the file.
    source: String,
    pub incidents: Incidents,
    pub outbox: Outbox,
    pub tries: Vec<Try>,
    /// Its path, and the lock that keeps a second watchdog out.
    #[serde(skip)]
    file: Option<(PathBuf, File)>,
}

impl Ledger {
    /// `None` where another watchdog has it.
    pub fn open(folder: &Path, source: &Address) -> Result<Option<Self>> {
        let path = folder.join(format!("{}.json", short_hash(&source.flags().join("\0"))));
        let lock = files::open_private(&path.with_extension("lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        let stored = versioned::read(&path, VERSION)?.unwrap_or_default();
        Ok(Some(Self {
            source: source.to_string(),
            file: Some((path, lock)),
            ..stored
        }))
    }

    /// Does nothing for a ledger that was not opened from a folder.
    pub fn save(&self) -> Result<()> {
        match &self.file {
            Some((path, _)) => versioned::write(path, VERSION, self),
            None => Ok(()),
        }
    }
}

pub fn short_hash(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..10])
}

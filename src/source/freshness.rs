//! Tells whether a run's transcript has to be read again, without opening it.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::store::Store;
use crate::model::Run;
use crate::storage::stamp::{FileStamp, is_content_error};
use crate::transcript::EventStream;

pub const MISSING: &str = "its transcript is missing";

/// How a transcript was at the last read. The default has to be read.
#[derive(Default)]
pub struct Freshness {
    version: Option<u64>,
    files: Vec<(PathBuf, FileStamp)>,
}

impl Freshness {
    pub fn is_current(&self, store: &dyn Store, run: &Run) -> bool {
        (self.version.is_some() || !self.files.is_empty())
            && self.version == store.events_version(run)
            && self
                .files
                .iter()
                .all(|(path, stamp)| FileStamp::of(path) == Some(*stamp))
    }

    /// Opens the run's transcript for `read`. An error that may pass is tried again next time.
    pub fn read<T>(
        &mut self,
        store: &dyn Store,
        run: &Run,
        read: impl FnOnce(Option<&dyn EventStream>) -> Result<T>,
    ) -> Result<T> {
        self.version = store.events_version(run);
        self.files.clear();
        let value = store.events(run).and_then(|events| {
            self.files = events.iter().flat_map(|events| events.files()).collect();
            read(events.as_deref())
        });
        if value.as_ref().is_err_and(|error| !is_content_error(error)) {
            *self = Self::default();
        }
        value
    }

    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().filter_map(|(path, _)| path.parent())
    }
}

//! Files that spare a process the work of an earlier one. Deleting one changes no answer.
//!
//! A cache is read only by the build that wrote it, so its format needs no version.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::stamp::FileStamp;
use crate::support::files;
use crate::support::hash::hash;
use crate::support::home::Home;

/// A number that differs between two builds of this program.
pub static BUILD: LazyLock<u64> = LazyLock::new(|| {
    let program = std::env::current_exe().ok();
    hash(program.and_then(|path| FileStamp::of(&path)))
});

#[derive(Clone, Debug)]
pub struct CacheFile(PathBuf);

impl CacheFile {
    pub fn new(home: &Home, name: impl AsRef<Path>) -> Self {
        Self(home.state.join("cache").join(name))
    }

    /// `None` if the file is missing or damaged, or if another build wrote it.
    pub fn load<T: DeserializeOwned>(&self) -> Option<T> {
        let bytes = std::fs::read(&self.0).ok()?;
        let (stored_checksum, value) = bytes.split_first_chunk()?;
        (*stored_checksum == checksum(value)).then(|| postcard::from_bytes(value).ok())?
    }

    /// A failure is only logged, because it loses nothing.
    pub fn save(&self, value: &impl Serialize) {
        if let Err(error) = self.write(value) {
            tracing::warn!("cannot write {}: {error:#}", self.0.display());
        }
    }

    /// Deletes every other cache of the same home.
    pub fn remove_others(&self) {
        let folder = self.0.parent().map(std::fs::read_dir);
        for file in folder.into_iter().flatten().flatten().flatten() {
            if file.path() != self.0 {
                _ = std::fs::remove_file(file.path());
            }
        }
    }

    /// This does not wait for the disk, because the checksum shows what a crash has damaged.
    fn write(&self, value: &impl Serialize) -> Result<()> {
        let folder = self.0.parent().unwrap_or(&self.0);
        files::create_private_dir(folder)?;
        let bytes = postcard::to_stdvec(value)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&checksum(&bytes))?;
        draft.write_all(&bytes)?;
        draft.persist(&self.0)?;
        Ok(())
    }
}

fn checksum(bytes: &[u8]) -> [u8; 8] {
    hash((*BUILD, bytes)).to_le_bytes()
}

/// A part of a prompt or of an answer. A cache keeps only the position of its line in the transcript.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Uncached<T> {
    position: u64,
    #[serde(skip)]
    value: OnceLock<Option<T>>,
}

impl<T> Uncached<T> {
    pub fn new(position: u64, value: T) -> Self {
        let value = Some(value).into();
        Self { position, value }
    }

    /// `read_again` is given the position, if this came from a cache.
    pub fn get(&self, read_again: impl FnOnce(u64) -> Option<T>) -> Option<&T> {
        let value = self.value.get_or_init(|| read_again(self.position));
        value.as_ref()
    }
}

/// For `#[serde(with)]`, because serde does not know `OnceLock`.
pub mod once_lock {
    use super::{Deserialize, Deserializer, OnceLock, Serialize, Serializer};

    pub fn serialize<T: Serialize, S: Serializer>(
        cell: &OnceLock<T>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        cell.get().serialize(serializer)
    }

    pub fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<OnceLock<T>, D::Error> {
        let value = Option::<T>::deserialize(deserializer)?;
        Ok(value.map(OnceLock::from).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_cache_reads_as_none() {
        let folder = tempfile::tempdir().unwrap();
        let cache = CacheFile::new(&Home::under(folder.path()), "test");
        assert_eq!(cache.load::<String>(), None);
        cache.save(&"text");
        assert_eq!(cache.load::<String>().unwrap(), "text");
        let mut bytes = std::fs::read(&cache.0).unwrap();
        *bytes.last_mut().unwrap() = b'x';
        std::fs::write(&cache.0, bytes).unwrap();
        assert_eq!(cache.load::<String>(), None);
    }
}

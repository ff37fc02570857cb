//! Telling that a file has changed, without opening it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rusqlite::ErrorCode;
use serde::{Deserialize, Serialize};

/// A second write can share the first one's modification time for up to this long.
const TIME_RESOLUTION: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub struct FileStamp {
    pub device_and_inode: (u64, u64),
    pub bytes: u64,
    modified: SystemTime,
    /// When the file or its attributes last changed, in nanoseconds. A copy or a restore can set the
    /// time of modification back, but not this one.
    pub changed_at: i64,
}

impl From<&fs::Metadata> for FileStamp {
    fn from(file: &fs::Metadata) -> Self {
        Self {
            device_and_inode: (file.dev(), file.ino()),
            bytes: file.len(),
            modified: file.modified().unwrap_or(SystemTime::UNIX_EPOCH),
            changed_at: (file.ctime().saturating_mul(1_000_000_000))
                .saturating_add(file.ctime_nsec()),
        }
    }
}

impl FileStamp {
    /// `None` if there is no such file.
    pub fn of(path: &Path) -> Option<Self> {
        Some(Self::from(&fs::metadata(path).ok()?))
    }

    /// Whether this is the same file as `earlier`, and is larger.
    pub fn has_grown_from(&self, earlier: &Self) -> bool {
        self.device_and_inode == earlier.device_and_inode && self.bytes > earlier.bytes
    }

    pub fn written_at_millis(&self) -> i64 {
        self.written_at() / 1_000_000
    }

    /// When the file was last written, in nanoseconds.
    pub fn written_at(&self) -> i64 {
        let since_epoch = self.modified.duration_since(SystemTime::UNIX_EPOCH);
        since_epoch.map_or(0, |time| time.as_nanos() as i64)
    }

    /// Whether the file was written so recently that another write might leave the stamp as it is.
    pub fn is_recent(&self) -> bool {
        self.age() < TIME_RESOLUTION
    }

    pub fn age(&self) -> Duration {
        let age = self.modified.elapsed();
        age.unwrap_or_else(|in_future| in_future.duration())
    }
}

/// Tells whether a folder has gained or lost an entry. Make it before the folder is listed.
pub struct FolderWatch {
    path: PathBuf,
    stamp: Option<FileStamp>,
    /// The folder had only just changed, so a second change may have left its stamp as it was.
    is_unsettled: bool,
}

impl FolderWatch {
    /// The kernel's clock for file times moves at least this often.
    const CLOCK_TICK: Duration = Duration::from_millis(20);

    pub fn new(path: &Path) -> Self {
        let stamp = FileStamp::of(path);
        Self {
            path: path.into(),
            stamp,
            is_unsettled: stamp.is_some_and(|stamp| stamp.age() < Self::CLOCK_TICK),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn has_changed(&self) -> bool {
        self.is_unsettled || FileStamp::of(&self.path) != self.stamp
    }
}

/// Whether the file's content caused the error, so that reading it again is useless until it changes.
pub fn is_content_error(error: &anyhow::Error) -> bool {
    error.chain().all(|cause| {
        let sqlite = cause.downcast_ref::<rusqlite::Error>();
        match sqlite.and_then(rusqlite::Error::sqlite_error_code) {
            Some(code) => matches!(code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase),
            None => !cause.is::<std::io::Error>(),
        }
    })
}

/// What was read from a file, which is kept until the file's version changes.
pub struct Cached<Version, T>(Option<(Version, Result<T, String>)>);

impl<Version, T> Default for Cached<Version, T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<Version: PartialEq, T> Cached<Version, T> {
    pub fn has(&self, version: &Version) -> bool {
        self.0.as_ref().is_some_and(|(known, _)| known == version)
    }

    /// Calls `read` unless this version has been read. An error that the content caused is kept too.
    pub fn get(
        &mut self,
        version: Version,
        read: impl FnOnce() -> anyhow::Result<T>,
    ) -> anyhow::Result<&T> {
        self.0.take_if(|(known, _)| *known != version);
        let (_, value) = match &mut self.0 {
            Some(kept) => kept,
            empty => match read() {
                Err(error) if !is_content_error(&error) => return Err(error),
                value => empty.insert((version, value.map_err(|error| format!("{error:#}")))),
            },
        };
        value.as_ref().map_err(|why| anyhow::anyhow!("{why}"))
    }
}

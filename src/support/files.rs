//! Reading files within a limit, and writing files that only their owner can read.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Access, access};
use rustix::io::Errno;
use serde::de::DeserializeOwned;

use super::clock::Millis;

/// The largest config or theme file.
pub const MAX_SETTINGS_BYTES: u64 = 1 << 20;

pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    // A pipe has no size, so the read has the limit too.
    let mut read = || -> std::io::Result<u64> {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        if size > limit {
            return Ok(size);
        }
        Ok(file.take(limit + 1).read_to_end(&mut bytes)? as u64)
    };
    let size = read().with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        size <= limit,
        "{} is larger than the limit of {} KiB",
        path.display(),
        limit >> 10
    );
    Ok(bytes)
}

pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    let bytes = read_bytes(path, limit)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "{} is not UTF-8 text", path.display());
    Ok(text.into_owned())
}

/// Reads a settings file. An error gives the line's number but not the line, which may hold a secret.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = read_text(path, MAX_SETTINGS_BYTES)?;
    toml::from_str(&text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start));
        let line = before.map_or(1, |before| before.matches('\n').count() + 1);
        anyhow::anyhow!("{}, line {line}: {}", path.display(), error.message())
    })
}

/// Whether nothing is at the path. Unlike `!exists()`, it is false for a broken link, and for a path
/// that we may not look at.
pub fn is_absent(path: &Path) -> bool {
    path.symlink_metadata()
        .is_err_and(|error| says_absent(&error))
}

/// Whether the error says that nothing is at its path.
pub fn says_absent(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Whether the folder is there, and we may not look into it.
pub fn is_closed(folder: &Path) -> bool {
    access(folder, Access::READ_OK | Access::EXEC_OK) == Err(Errno::ACCESS) && folder.is_dir()
}

/// When the file was last modified, or `None` if it cannot be looked at.
pub fn modified_at(path: &Path) -> Option<Millis> {
    let modified = path.metadata().ok()?.modified().ok()?;
    Some(jiff::Timestamp::try_from(modified).ok()?.as_millisecond())
}

pub fn create_private_dir(path: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    made.with_context(|| format!("cannot create {}", path.display()))
}

/// Opens a file of ours to append to or to lock, creating it and its folder.
pub fn open_private(path: &Path) -> Result<File> {
    create_private_dir(folder_of(path))?;
    let mut options = OpenOptions::new();
    options.read(true).append(true).create(true).mode(0o600);
    options
        .open(path)
        .with_context(|| format!("cannot open {}", path.display()))
}

/// Replaces a file in one step: after a crash it is wholly old or wholly new.
pub fn write_private(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = folder_of(path);
    create_private_dir(folder)?;
    let write = || -> std::io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        File::open(folder)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// The paths in a folder, for a search in which a folder that cannot be read counts as empty.
pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let listing = std::fs::read_dir(folder).into_iter().flatten();
    listing.flatten().map(|entry| entry.path())
}

/// Like [`entries`], with only the names that are UTF-8.
pub fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let listing = std::fs::read_dir(folder).into_iter().flatten();
    listing.filter_map(|entry| entry.ok()?.file_name().into_string().ok())
}

/// The files with this extension. A folder that does not exist has no files.
pub fn list(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let listing = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        listing => listing.with_context(|| format!("cannot list {}", folder.display()))?,
    };
    let mut paths = Vec::new();
    for file in listing {
        let path = file?.path();
        if path.extension().is_some_and(|found| found == extension) {
            paths.push(path);
        }
    }
    Ok(paths)
}

fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

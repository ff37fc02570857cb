//! Opening another process's databases without harming them.
//!
//! Nothing here opens a database file outside SQLite: closing such a descriptor would drop the
//! process's locks, and a writer that then exits deletes the WAL under us.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OpenFlags, ffi};
use rustix::fs::Access;

/// Readers are only kept out during recovery, a last close, or a commit in rollback-journal mode.
const BUSY_WAIT: Duration = Duration::from_secs(2);
const IMMUTABLE: &str = "immutable=1";

/// To count its memory, SQLite takes one lock for every allocation, which slows two threads that
/// read at once. Call this before any other thread starts.
#[expect(unsafe_code, reason = "rusqlite has no safe function for this setting")]
pub fn stop_counting_memory() {
    // SAFETY: no other thread uses SQLite yet, and this option takes one `int`.
    unsafe { ffi::sqlite3_config(ffi::SQLITE_CONFIG_MEMSTATUS, 0) };
}

/// The `-wal` or `-shm` beside a database. SQLite puts them beside the file that a link leads to.
pub fn sidecar(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.canonicalize().unwrap_or(path.into()).into_os_string();
    name.push(suffix);
    name.into()
}

/// The names of a table's columns. The list is empty if there is no such table.
pub fn columns(connection: &Connection, table: &str) -> Result<Vec<String>> {
    let mut query = connection.prepare_cached("SELECT name FROM pragma_table_info(?)")?;
    let names = query.query_map([table], |row| row.get(0))?;
    Ok(names.collect::<Result<_, _>>()?)
}

/// Unlike rusqlite's `table_exists`, this also finds a view.
pub fn has_table(connection: &Connection, table: &str) -> Result<bool> {
    Ok(!columns(connection, table)?.is_empty())
}

pub fn open_read_only(path: &Path) -> Result<Connection> {
    open(path, || Ok(must_open_immutable(path)?.then_some(IMMUTABLE)))
}

/// Like [`open_read_only`], but it creates no `-wal` or `-shm`, and does not write to the `-shm`.
/// Without a `-wal` it sees no later commit, so the caller reconnects when the files change.
pub fn open_untouched(path: &Path) -> Result<Connection> {
    open(path, || {
        if must_open_immutable(path)? || !sidecar(path, "-wal").exists() {
            return Ok(Some(IMMUTABLE));
        }
        // SQLite cannot read a `-wal` without a `-shm`, so it must make one that is missing.
        Ok(sidecar(path, "-shm").exists().then_some("readonly_shm=1"))
    })
}

/// `parameter` gives a parameter for the database's URI, if one is needed.
fn open(path: &Path, parameter: impl Fn() -> Result<Option<&'static str>>) -> Result<Connection> {
    let open = || {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = match parameter()? {
            Some(parameter) => Connection::open_with_flags(
                uri(path, parameter),
                flags | OpenFlags::SQLITE_OPEN_URI,
            )?,
            None => Connection::open_with_flags(path, flags)?,
        };
        connection.busy_timeout(BUSY_WAIT)?;
        anyhow::Ok(connection)
    };
    open().with_context(|| format!("cannot open {}", path.display()))
}

/// Even a read-only open creates `-wal` and `-shm`. If they are absent and not ours to create, the
/// file alone is the whole database, and is read without them.
fn must_open_immutable(path: &Path) -> Result<bool> {
    let file = fs::metadata(path)?;
    ensure!(file.is_file(), "it is not a file");
    rustix::fs::access(path, Access::READ_OK).map_err(std::io::Error::from)?;
    let user = rustix::process::geteuid();
    let wal = sidecar(path, "-wal");
    let is_writable = |folder| rustix::fs::access(folder, Access::WRITE_OK).is_ok();
    if user.as_raw() == file.uid() && wal.parent().is_some_and(is_writable) {
        return Ok(false);
    }
    if !wal.exists() {
        return Ok(true);
    }
    // As root, SQLite gives a new `-shm` to the database's owner.
    ensure!(
        user.is_root() || sidecar(path, "-shm").exists(),
        "its WAL needs recovering, which takes its owner (uid {}) and a writable folder",
        file.uid()
    );
    Ok(false)
}

fn uri(path: &Path, parameter: &str) -> String {
    let path = path.to_string_lossy().replace('%', "%25");
    format!(
        "file:{}?{parameter}",
        path.replace('?', "%3f").replace('#', "%23")
    )
}

//! Opens the history's file, and converts values to and from its columns.

use std::fs::{self, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, TransactionBehavior};
use serde::de::DeserializeOwned;
use serde::de::value::StrDeserializer;

use crate::source::Address;
use crate::storage::stamp::FileStamp;
use crate::support::clock::Millis;
use crate::support::files;

/// Each script makes the next version.
const MIGRATIONS: [&str; 2] = [include_str!("schema.sql"), include_str!("version_2.sql")];
const VERSION: u32 = MIGRATIONS.len() as u32;
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);
pub const PAGE_BYTES: i64 = 4096;

/// Closing any descriptor of a file releases all of this process's SQLite locks on that file. So no
/// thread may open the database while another thread is still creating its file.
static CREATING: Mutex<()> = Mutex::new(());

/// A source's row in the table `sources`.
#[derive(Clone, Copy)]
pub struct SourceRow {
    pub id: i64,
    pub first_recorded_at: Millis,
}

/// Runs `read` in one transaction. Returns `None` if nothing has been recorded yet.
pub fn read<T>(path: &Path, read: impl FnOnce(&Connection) -> Result<T>) -> Result<Option<T>> {
    if matches!(path.try_exists(), Ok(false)) {
        return Ok(None);
    }
    let open_and_read = || {
        let mut connection = connect(path)?;
        let transaction = connection.transaction()?;
        if version(&transaction)? == 0 {
            return Ok(None);
        }
        // The transaction is rolled back, so an older file stays as it is.
        migrate(&transaction)?;
        read(&transaction).map(Some)
    };
    let found: Result<Option<T>> = open_and_read();
    if found.as_ref().is_err_and(is_damage) {
        return found.context(format!(
            "the history in {} is damaged; the monitor or `unstrand watch` will move it aside and start a new one",
            path.display()
        ));
    }
    found.with_context(|| format!("cannot read the history in {}", path.display()))
}

/// Runs `write` in one transaction. A damaged file is moved aside, so the next call succeeds.
pub fn write<T>(
    path: &Path,
    max_bytes: i64,
    write: impl FnOnce(&Connection) -> Result<T>,
) -> Result<T> {
    let cannot_write = || format!("cannot record the history in {}", path.display());
    create_private(path).with_context(cannot_write)?;
    let identity = || FileStamp::of(path).map(|stamp| stamp.device_and_inode);
    let identity_before = identity();
    let written = open_and_write(path, max_bytes, write);
    // Another process may already have replaced the damaged file with a good one.
    if written.as_ref().is_err_and(is_damage) && identity() == identity_before {
        let damaged = path.with_extension("damaged");
        fs::rename(path, &damaged).with_context(cannot_write)?;
        let moved = format!("the history was damaged, and is now {}", damaged.display());
        return written.context(moved);
    }
    written.with_context(cannot_write)
}

fn open_and_write<T>(
    path: &Path,
    max_bytes: i64,
    write: impl FnOnce(&Connection) -> Result<T>,
) -> Result<T> {
    // The default rollback journal is used, because a WAL cannot even be read on a full disk.
    let mut connection = connect(path)?;
    if version(&connection)? == 0 {
        connection.pragma_update(None, "page_size", PAGE_BYTES)?;
        connection.pragma_update(None, "auto_vacuum", "FULL")?;
    }
    connection.pragma_update(None, "foreign_keys", true)?;
    connection.pragma_update(None, "max_page_count", max_bytes / PAGE_BYTES)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    migrate(&transaction)?;
    let written = write(&transaction)?;
    transaction.commit()?;
    Ok(written)
}

fn migrate(transaction: &Connection) -> Result<()> {
    for script in &MIGRATIONS[version(transaction)? as usize..] {
        transaction.execute_batch(script)?;
        transaction.pragma_update(None, "user_version", VERSION)?;
    }
    Ok(())
}

fn connect(path: &Path) -> Result<Connection> {
    let _not_creating = CREATING.lock();
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(connection)
}

/// SQLite would create a file that everyone can read.
fn create_private(path: &Path) -> Result<()> {
    files::create_private_dir(path.parent().unwrap_or(path))?;
    let _creating = CREATING.lock();
    let mut options = OpenOptions::new();
    match options.write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error.into()),
        _ => Ok(()),
    }
}

/// The version is zero for a file that has no tables yet.
fn version(connection: &Connection) -> Result<u32> {
    let version = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    ensure!(
        version <= VERSION,
        "it has version {version}, and this unstrand reads up to {VERSION}; upgrade unstrand"
    );
    Ok(version)
}

pub fn is_damage(error: &anyhow::Error) -> bool {
    let code = error
        .downcast_ref()
        .and_then(rusqlite::Error::sqlite_error_code);
    matches!(
        code,
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
    )
}

pub fn find_source(connection: &Connection, address: &Address) -> Result<Option<SourceRow>> {
    let sql = "SELECT id, first_recorded_at FROM sources WHERE address = ?";
    let found = connection.query_row(sql, [serde_json::to_string(address)?], |row| {
        Ok(SourceRow {
            id: row.get("id")?,
            first_recorded_at: row.get("first_recorded_at")?,
        })
    });
    Ok(found.optional()?)
}

pub fn add_source(connection: &Connection, address: &Address, now: Millis) -> Result<SourceRow> {
    if let Some(source) = find_source(connection, address)? {
        return Ok(source);
    }
    let sql = "INSERT INTO sources (address, first_recorded_at) VALUES (?, ?)";
    connection.execute(sql, (serde_json::to_string(address)?, now))?;
    Ok(SourceRow {
        id: connection.last_insert_rowid(),
        first_recorded_at: now,
    })
}

/// Reads a column that holds the JSON name of an enum's variant, such as a code.
pub struct VariantColumn<T>(pub T);

impl<T: DeserializeOwned> FromSql for VariantColumn<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let name = StrDeserializer::<serde::de::value::Error>::new(value.as_str()?);
        T::deserialize(name).map(Self).map_err(FromSqlError::other)
    }
}

pub fn variant<T: DeserializeOwned>(row: &rusqlite::Row, column: &str) -> rusqlite::Result<T> {
    row.get(column).map(|VariantColumn(value)| value)
}

/// The start of an agent's text, so that one run cannot fill the history.
pub fn truncate(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

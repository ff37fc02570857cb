//! Opens one of our own SQLite files, which several processes share, and migrates it.

use std::fs::{self, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use super::stamp::FileStamp;
use crate::support::files;

const BUSY_TIMEOUT: Duration = Duration::from_secs(2);
pub const PAGE_BYTES: i64 = 4096;

/// Closing any descriptor of a file releases all of this process's SQLite locks on that file. So no
/// thread may open the database while another thread is still creating its file.
static CREATING: Mutex<()> = Mutex::new(());

pub struct OwnFormat {
    /// What people call the file, such as `history`.
    pub name: &'static str,
    /// Each script makes the next version.
    pub migrations: &'static [&'static str],
}

impl OwnFormat {
    /// Runs `read` in one transaction. Returns `None` if nothing has been recorded yet.
    pub fn read<T>(
        &self,
        path: &Path,
        read: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<Option<T>> {
        let name = self.name;
        if matches!(path.try_exists(), Ok(false)) {
            return Ok(None);
        }
        let open_and_read = || {
            let mut connection = connect(path)?;
            let transaction = connection.transaction()?;
            if self.version(&transaction)? == 0 {
                return Ok(None);
            }
            // The transaction is rolled back, so an older file stays as it is.
            self.migrate(&transaction)?;
            read(&transaction).map(Some)
        };
        let found: Result<Option<T>> = open_and_read();
        if found.as_ref().is_err_and(is_damage) {
            return found.context(format!(
            "the {name} in {} is damaged; the monitor or `unstrand watch` will move it aside and start a new one",
            path.display()
        ));
        }
        found.with_context(|| format!("cannot read the {name} in {}", path.display()))
    }

    /// Runs `write` in one transaction. A damaged file is moved aside, so the next call succeeds.
    pub fn write<T>(
        &self,
        path: &Path,
        max_bytes: Option<i64>,
        write: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        let name = self.name;
        let cannot_write = || format!("cannot record the {name} in {}", path.display());
        create_private(path).with_context(cannot_write)?;
        let identity = || FileStamp::of(path).map(|stamp| stamp.device_and_inode);
        let identity_before = identity();
        let written = self.open_and_write(path, max_bytes, write);
        // Another process may already have replaced the damaged file with a good one.
        if written.as_ref().is_err_and(is_damage) && identity() == identity_before {
            let damaged = path.with_extension("damaged");
            fs::rename(path, &damaged).with_context(cannot_write)?;
            let moved = format!("the {name} was damaged, and is now {}", damaged.display());
            return written.context(moved);
        }
        written.with_context(cannot_write)
    }

    fn open_and_write<T>(
        &self,
        path: &Path,
        max_bytes: Option<i64>,
        write: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        // The default rollback journal is used, because a WAL cannot even be read on a full disk.
        let mut connection = connect(path)?;
        if self.version(&connection)? == 0 {
            connection.pragma_update(None, "page_size", PAGE_BYTES)?;
            connection.pragma_update(None, "auto_vacuum", "FULL")?;
        }
        connection.pragma_update(None, "foreign_keys", true)?;
        if let Some(max_bytes) = max_bytes {
            connection.pragma_update(None, "max_page_count", max_bytes / PAGE_BYTES)?;
        }
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        self.migrate(&transaction)?;
        let written = write(&transaction)?;
        transaction.commit()?;
        Ok(written)
    }

    fn migrate(&self, transaction: &Connection) -> Result<()> {
        for script in &self.migrations[self.version(transaction)? as usize..] {
            transaction.execute_batch(script)?;
            transaction.pragma_update(None, "user_version", self.migrations.len() as u32)?;
        }
        Ok(())
    }

    /// The version is zero for a file that has no tables yet.
    fn version(&self, connection: &Connection) -> Result<u32> {
        let version = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        let newest = self.migrations.len() as u32;
        ensure!(
            version <= newest,
            "it has version {version}, and this unstrand reads up to {newest}; upgrade unstrand"
        );
        Ok(version)
    }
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

pub fn is_damage(error: &anyhow::Error) -> bool {
    let code = error
        .downcast_ref()
        .and_then(rusqlite::Error::sqlite_error_code);
    matches!(
        code,
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
    )
}

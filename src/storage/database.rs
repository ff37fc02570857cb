//! A read-only connection that notices commits, and files that are replaced under it.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rusqlite::Connection;

use super::stamp::FileStamp;
use crate::storage::sqlite;

/// A burst of queries checks the files only this often.
const RECHECK_INTERVAL: Duration = Duration::from_millis(10);

/// The database connects when it is first used, and again after [`Self::close`].
pub struct FollowedDatabase {
    pub path: PathBuf,
    is_untouched: bool,
    open: Option<OpenDatabase>,
    version: u64,
    /// How the files were when it was closed, if any later commit is sure to change that.
    closed_with: Option<DatabaseStamps>,
}

struct OpenDatabase {
    connection: Connection,
    /// The database, its `-wal` and its `-shm`.
    paths: [PathBuf; 3],
    stamps: DatabaseStamps,
    data_version: i64,
    checked_at: Instant,
}

#[derive(Clone, Copy)]
struct DatabaseStamps {
    main: Option<FileStamp>,
    wal: Option<FileStamp>,
    shm: Option<FileStamp>,
}

fn paths_of(database: &Path) -> [PathBuf; 3] {
    let sidecar = |suffix| sqlite::sidecar(database, suffix);
    [database.to_owned(), sidecar("-wal"), sidecar("-shm")]
}

impl DatabaseStamps {
    fn of(paths: &[PathBuf; 3]) -> Self {
        let [main, wal, shm] = paths.each_ref().map(|path| FileStamp::of(path));
        Self { main, wal, shm }
    }

    /// Whether a connection to the `earlier` files still sees every commit, and is safe to use.
    fn continues(&self, earlier: &Self) -> bool {
        let inode = |stamp: Option<FileStamp>| stamp.map(|stamp| stamp.device_and_inode);
        let bytes = |stamp: Option<FileStamp>| stamp.map(|stamp| stamp.bytes);
        // SQLite does not notice a copy over the main file, and crashes on a `-shm` that was cut.
        self.main == earlier.main
            && inode(self.wal) == inode(earlier.wal)
            && inode(self.shm) == inode(earlier.shm)
            && bytes(self.shm) >= bytes(earlier.shm)
    }

    /// The files that hold data. A reader creates an empty `-wal`, which holds none.
    fn data(&self) -> [Option<FileStamp>; 2] {
        [self.main, self.wal.filter(|wal| wal.bytes > 0)]
    }
}

impl OpenDatabase {
    fn new(path: &Path, is_untouched: bool) -> Result<Self> {
        let paths = paths_of(path);
        let mut stamps = DatabaseStamps::of(&paths);
        let connection = connect(path, is_untouched)?;
        let data_version = data_version(&connection, path)?;
        if !is_untouched {
            // The first read has made the `-wal` and the `-shm`, if they were missing.
            stamps = DatabaseStamps {
                main: stamps.main,
                ..DatabaseStamps::of(&paths)
            };
        }
        Ok(Self {
            connection,
            stamps,
            paths,
            data_version,
            checked_at: Instant::now(),
        })
    }

    fn begin_second_connection(&self, is_untouched: bool) -> Result<Connection> {
        let [path, ..] = &self.paths;
        let second = connect(path, is_untouched)?;
        second.execute_batch("BEGIN")?;
        // A transaction chooses its commit at its first read.
        data_version(&second, path)?;
        Ok(second)
    }
}

fn connect(path: &Path, is_untouched: bool) -> Result<Connection> {
    if is_untouched {
        sqlite::open_untouched(path)
    } else {
        sqlite::open_read_only(path)
    }
}

fn data_version(connection: &Connection, path: &Path) -> Result<i64> {
    let query = connection.prepare_cached("PRAGMA data_version");
    let version = query.and_then(|mut query| query.query_row([], |row| row.get(0)));
    version.with_context(|| format!("cannot read {}", path.display()))
}

impl FollowedDatabase {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            is_untouched: false,
            open: None,
            version: 0,
            closed_with: None,
        }
    }

    /// See [`sqlite::open_untouched`].
    pub fn untouched(path: PathBuf) -> Self {
        Self {
            is_untouched: true,
            ..Self::new(path)
        }
    }

    /// A number that rises whenever something may have been committed. It does not reconnect a
    /// closed database whose files have not changed.
    pub fn version(&mut self) -> Result<u64> {
        if self.open.is_some() || !self.is_as_it_was_closed() {
            self.check()?;
        }
        Ok(self.version)
    }

    /// The connection, and the version that it had when it was last checked.
    pub fn connection(&mut self) -> Result<(&Connection, u64)> {
        let is_fresh = |open: &OpenDatabase| open.checked_at.elapsed() < RECHECK_INTERVAL;
        if !self.open.as_ref().is_some_and(is_fresh) {
            self.check()?;
        }
        let open = self.open.as_ref().context("the database is not open")?;
        Ok((&open.connection, self.version))
    }

    /// Like [`Self::connection`], in a transaction that lasts until [`Self::end_burst`]. That spares
    /// each query its locking. Each check of the files begins a new one, so no checkpoint waits long.
    pub fn connection_for_burst(&mut self) -> Result<(&Connection, u64)> {
        let (connection, version) = self.connection()?;
        if connection.is_autocommit() {
            connection.execute_batch("BEGIN")?;
        }
        Ok((connection, version))
    }

    pub fn end_burst(&mut self) {
        // Closing the connection ends its transaction too.
        self.open.take_if(|open| {
            !open.connection.is_autocommit() && open.connection.execute_batch("ROLLBACK").is_err()
        });
    }

    /// Calls `read` in a transaction. It also gets a second connection that sees the same commit,
    /// unless that cannot be had now.
    pub fn read_in_parallel<T>(
        &mut self,
        read: impl FnOnce(&Connection, Option<Connection>) -> Result<T>,
    ) -> Result<T> {
        self.connection()?;
        let open = self.open.as_ref().context("the database is not open")?;
        let second = open.begin_second_connection(self.is_untouched).ok();
        let _transaction = open.connection.unchecked_transaction()?;
        // The second transaction began between two looks at the version. If they agree, no commit
        // came between it and this one.
        let is_same_commit = data_version(&open.connection, &self.path)? == open.data_version
            && DatabaseStamps::of(&open.paths).continues(&open.stamps);
        read(&open.connection, second.filter(|_| is_same_commit))
    }

    /// Frees its file descriptors.
    pub fn close(&mut self) {
        let Some(open) = &self.open else {
            return;
        };
        let stamps = DatabaseStamps::of(&open.paths);
        let is_at_rest = !stamps.data().iter().flatten().any(FileStamp::is_recent);
        if is_at_rest && self.check().is_ok() {
            self.closed_with = Some(stamps);
        }
        self.open = None;
    }

    fn is_as_it_was_closed(&self) -> bool {
        self.closed_with
            .is_some_and(|closed| closed.data() == DatabaseStamps::of(&paths_of(&self.path)).data())
    }

    fn check(&mut self) -> Result<()> {
        self.end_burst();
        if let Some(open) = &mut self.open {
            let stamps = DatabaseStamps::of(&open.paths);
            if stamps.continues(&open.stamps) {
                let data_version = data_version(&open.connection, &self.path)?;
                self.version += u64::from(data_version != open.data_version);
                open.data_version = data_version;
                open.stamps = stamps;
                open.checked_at = Instant::now();
                return Ok(());
            }
        }
        // The old connection must close first. While it is open, SQLite gives its `-shm` to every
        // other connection of this process, even if that file has been removed.
        self.open = None;
        self.open = Some(OpenDatabase::new(&self.path, self.is_untouched)?);
        self.version += u64::from(!self.is_as_it_was_closed());
        self.closed_with = None;
        Ok(())
    }
}

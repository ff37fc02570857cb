//! A read-only connection that notices commits, and files that are replaced under it.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rusqlite::Connection;

use super::stamp::FileStamp;
use crate::storage::sqlite;

/// A burst of queries checks the files only this often.
const RECHECK_INTERVAL: Duration = Duration::from_millis(10);
/// A commit updates the index within this time after its write to the `-wal`.
const LONGEST_COMMIT: Duration = Duration::from_millis(500);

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
        // SQLite does not notice a copy over the main file.
        self.main == earlier.main && self.has_same_files(earlier)
    }

    /// SQLite crashes on a `-shm` that was cut, so that counts as another file.
    fn has_same_files(&self, earlier: &Self) -> bool {
        let inode = |stamp: Option<FileStamp>| stamp.map(|stamp| stamp.device_and_inode);
        let bytes = |stamp: Option<FileStamp>| stamp.map(|stamp| stamp.bytes);
        inode(self.main) == inode(earlier.main)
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

    /// Returns whether something was committed since the last call.
    fn note_commits(&mut self, stamps: DatabaseStamps) -> Result<bool> {
        let data_version = data_version(&self.connection, &self.paths[0])?;
        let has_commit = std::mem::replace(&mut self.data_version, data_version) != data_version;
        self.stamps = stamps;
        self.checked_at = Instant::now();
        // The commit may have come after the look at the `-wal`, and its write must not pass for a copy.
        let later = has_commit.then(|| DatabaseStamps::of(&self.paths));
        if let Some(later) = later.filter(|later| later.has_same_files(&stamps)) {
            self.stamps.wal = later.wal;
        }
        Ok(has_commit)
    }

    /// Whether the index in the `-shm` still fits the `-wal`. A commit or a checkpoint updates both,
    /// and a copy over the `-wal` does not.
    fn has_fitting_index(&self, now: &DatabaseStamps) -> bool {
        let content = |wal: Option<FileStamp>| wal.map(|wal| (wal.bytes, wal.written_at()));
        now.has_same_files(&self.stamps)
            && (content(now.wal) == content(self.stamps.wal) || self.wait_for_commit(now))
    }

    /// Returns whether a commit explains the last write to the `-wal`. A commit that is under way
    /// looks like a copy, until it has updated the index.
    fn wait_for_commit(&self, now: &DatabaseStamps) -> bool {
        loop {
            let Ok(version) = data_version(&self.connection, &self.paths[0]) else {
                return false;
            };
            if version != self.data_version {
                return true;
            }
            if now.wal.is_none_or(|wal| wal.age() > LONGEST_COMMIT) {
                return false;
            }
            std::thread::sleep(Duration::from_millis(1));
            if !DatabaseStamps::of(&self.paths).has_same_files(now) {
                return false;
            }
        }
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
        let Some(open) = &mut self.open else {
            return self.reconnect(false);
        };
        let stamps = DatabaseStamps::of(&open.paths);
        if stamps.continues(&open.stamps) {
            self.version += u64::from(open.note_commits(stamps)?);
            return Ok(());
        }
        let keeps_index = open.has_fitting_index(&stamps);
        self.reconnect(keeps_index)
    }

    fn reconnect(&mut self, keeps_index: bool) -> Result<()> {
        // While the old connection is open, SQLite gives its `-shm` to the new one, even if that file
        // has been removed. Without it, SQLite may rebuild the index under a lock, and a gateway that
        // starts at that moment gives up.
        let _old = self.open.take().filter(|_| keeps_index);
        self.open = Some(OpenDatabase::new(&self.path, self.is_untouched)?);
        self.version += u64::from(!self.is_as_it_was_closed());
        self.closed_with = None;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_change_of_permissions_after_a_crash_does_not_rebuild_the_index() {
        let folder = tempfile::tempdir().unwrap();
        let [live, crashed] = ["live", "crashed"].map(|name| folder.path().join(name));
        let writer = Connection::open(&live).unwrap();
        let sql = "PRAGMA journal_mode = WAL; CREATE TABLE runs (id)";
        writer.execute_batch(sql).unwrap();
        let [main, wal, shm] = paths_of(&crashed);
        fs::copy(&live, &main).unwrap();
        fs::copy(sqlite::sidecar(&live, "-wal"), wal).unwrap();
        let mut database = FollowedDatabase::new(crashed);
        let version = database.version().unwrap();
        let index = FileStamp::of(&shm).unwrap();

        // File times move in steps of some milliseconds.
        std::thread::sleep(Duration::from_millis(30));
        fs::set_permissions(&main, main.metadata().unwrap().permissions()).unwrap();
        assert!(database.version().unwrap() > version);
        assert_eq!(
            FileStamp::of(&shm).unwrap().written_at(),
            index.written_at()
        );
        assert!(sqlite::has_table(database.connection().unwrap().0, "runs").unwrap());
    }

    #[test]
    fn the_index_fits_after_a_commit_that_was_under_way_and_not_after_a_copy() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("live");
        let writer = Connection::open(&path).unwrap();
        let sql = "PRAGMA journal_mode = WAL; PRAGMA cache_size = 1; CREATE TABLE runs (id)";
        writer.execute_batch(sql).unwrap();
        let wal = sqlite::sidecar(&path, "-wal");
        let backup = fs::read(&wal).unwrap();
        let mut open = OpenDatabase::new(&path, false).unwrap();

        let sql = "BEGIN; INSERT INTO runs VALUES (zeroblob(500000))";
        writer.execute_batch(sql).unwrap();
        let under_way = DatabaseStamps::of(&open.paths);
        assert!(under_way.wal.unwrap().bytes > backup.len() as u64);
        let committer = std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(10));
            writer.execute_batch("COMMIT").unwrap();
            writer
        });
        assert!(open.has_fitting_index(&under_way));
        let _writer = committer.join().unwrap();
        assert!(open.note_commits(under_way).unwrap());

        fs::write(&wal, backup).unwrap();
        assert!(!open.has_fitting_index(&DatabaseStamps::of(&open.paths)));
    }
}

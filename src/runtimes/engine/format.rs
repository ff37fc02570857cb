//! The database's tables, and how the database is opened, created and migrated.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::turn_file;
use crate::support::files::open_private;

pub const FILE: &str = "swarm.sqlite";
/// How long a reader, or an ordinary transition, waits for a locked database.
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(20);

/// A checkpoint starts when the write-ahead log has this many pages. In a busy swarm the log is
/// rarely idle enough to be reset, so past this size nearly every commit waits for two disk syncs.
/// One run writes about eight pages, so SQLite's default of 1,000 is reached too soon.
const CHECKPOINT_PAGES: u32 = 10_000;

/// The format's version is the number of these that have been applied.
/// The JSON in the `job` and `event` columns is described in `rows.rs`.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE runs (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        root TEXT NOT NULL,
        lane TEXT,                 -- The key of its queue, until its first start.
        live INTEGER NOT NULL,     -- Whether it has started, and has not finished.
        token TEXT,                -- The token of the running turn.
        deadline INTEGER,
        ended_at INTEGER,
        revision INTEGER NOT NULL,
        job TEXT NOT NULL          -- The whole state. The columns above only index it.
    );
    CREATE INDEX runs_queued ON runs (root, lane, number) WHERE lane IS NOT NULL;
    CREATE INDEX runs_live ON runs (root, token, deadline) WHERE live;
    CREATE INDEX runs_ended ON runs (ended_at) WHERE ended_at IS NOT NULL;
    CREATE INDEX runs_revision ON runs (revision);
    CREATE TABLE briefs (number INTEGER PRIMARY KEY, brief TEXT NOT NULL);
    CREATE TABLE events (
        number INTEGER PRIMARY KEY,
        root TEXT NOT NULL,
        event TEXT NOT NULL,
        text TEXT NOT NULL
    );
    CREATE TABLE counters (revision INTEGER NOT NULL, run INTEGER NOT NULL, event INTEGER NOT NULL);
    INSERT INTO counters VALUES (0, 0, 0);
", "
    CREATE TABLE jobs (
        number INTEGER PRIMARY KEY,     -- The run's number.
        group_key TEXT,                 -- The key of its group's queue.
        first_number INTEGER NOT NULL,  -- The number of the first run of its job.
        reported_revision INTEGER,      -- The run's revision when a caller was told of its end.
        read_revision INTEGER           -- The same, when the caller was given the whole result.
    );
    CREATE INDEX jobs_group ON jobs (group_key, first_number) WHERE group_key IS NOT NULL;
    CREATE INDEX jobs_first ON jobs (first_number);
    -- The first version shows only of an announced result whether it was read.
    INSERT INTO jobs
    SELECT number, group_key, iif(group_key IS NULL, number, min(number) OVER (PARTITION BY group_key)),
        iif(was_read, revision, NULL), iif(was_read, revision, NULL)
    FROM (
        SELECT number, revision,
            (job ->> '$.lineage[#-1]') || char(10) || (job ->> '$.mode.collect.group') AS group_key,
            job ->> '$.phase.finished.path' IS NOT NULL
                AND id NOT IN (SELECT coalesce(event ->> 'from', '') FROM events) AS was_read
        FROM runs WHERE json_valid(job)
    );
    -- A deadline was a date, and is now an uptime.
    UPDATE runs SET deadline = NULL WHERE deadline IS NOT NULL;
"];

/// The `summaries` table has a copy of each run with a long result, without that result. A copy
/// counts only while its revision is the run's, so a release that does not write it does no harm.
const SUMMARIES: &str = "summaries (
    number INTEGER PRIMARY KEY,
    revision INTEGER NOT NULL,
    result_bytes INTEGER NOT NULL,
    summary TEXT NOT NULL
)";

/// This SQL is true for an event that is held outside the full inbox of an outside parent.
pub const IS_BACKLOG: &str = "(event ->> 'state' = 'held' AND event ->> 'session' = root)";

/// Opens the store for writing. It creates or migrates the store first.
pub fn open(dir: &Path) -> Result<Connection> {
    let path = dir.join(FILE);
    let try_open = || {
        if !has_store(dir) {
            create(dir)?;
        }
        let mut db = connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        if version(&db)? < MIGRATIONS.len() {
            migrate(&mut db, dir, MIGRATIONS, BUSY_TIMEOUT)?;
        }
        check_version(&db)?;
        // In WAL mode this survives the death of any process. A power cut undoes only whole commits.
        db.pragma_update(None, "synchronous", "NORMAL")?;
        db.pragma_update(None, "wal_autocheckpoint", CHECKPOINT_PAGES)?;
        add_caches(&db)?;
        anyhow::Ok(db)
    };
    try_open().with_context(|| format!("cannot open {}", path.display()))
}

pub fn open_to_read(dir: &Path) -> Result<Connection> {
    let path = dir.join(FILE);
    ensure_exists(dir)?;
    let try_open = || {
        let db = connect(&path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        check_version(&db)?;
        if !db.table_exists(None, "summaries")? {
            // An empty table in memory lets the same queries read a store that has none.
            db.pragma_update(None, "temp_store", "MEMORY")?;
            db.execute_batch(&format!("CREATE TEMP TABLE {SUMMARIES}"))?;
        }
        anyhow::Ok(db)
    };
    try_open().with_context(|| format!("cannot read {}", path.display()))
}

/// The store gets its name only when it is whole, so a full disk leaves nothing unreadable behind.
fn create(dir: &Path) -> Result<()> {
    let _lock = lock_format(dir)?;
    if has_store(dir) {
        return Ok(());
    }
    // Only its owner can read this file, unlike one that SQLite creates.
    let draft = tempfile::NamedTempFile::new_in(dir)?.into_temp_path();
    let db = connect(&draft, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    db.execute_batch(&format!(
        "BEGIN; {} PRAGMA user_version = {}; COMMIT",
        MIGRATIONS.concat(),
        MIGRATIONS.len()
    ))?;
    db.pragma_update(None, "journal_mode", "WAL")?;
    drop(db);
    Ok(draft.persist(dir.join(FILE))?)
}

fn lock_format(dir: &Path) -> Result<File> {
    let lock = open_private(&dir.join("format.lock"))?;
    lock.lock()?;
    Ok(lock)
}

/// On a full disk, the first release could leave an empty file before any run had started.
pub fn has_store(dir: &Path) -> bool {
    let file = dir.join(FILE).metadata();
    file.is_ok_and(|file| file.len() > 0 || dir.join(turn_file::FOLDER).exists())
}

pub fn ensure_exists(dir: &Path) -> Result<()> {
    ensure!(
        has_store(dir),
        "there is no swarm in {}: {FILE} appears with the first `unstrand spawn`, `mcp` or `call`",
        dir.display()
    );
    Ok(())
}

fn connect(path: &Path, access: OpenFlags) -> Result<Connection> {
    let db = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.set_prepared_statement_cache_capacity(32);
    Ok(db)
}

/// These only make reading faster, so a store of any version may lack them.
fn add_caches(db: &Connection) -> Result<()> {
    Ok(db.execute_batch(&format!(
        "CREATE TABLE IF NOT EXISTS {SUMMARIES};
         CREATE INDEX IF NOT EXISTS events_backlog ON events (root, {IS_BACKLOG}, number);"
    ))?)
}

fn version(db: &Connection) -> Result<usize> {
    let mut statement = db.prepare_cached("PRAGMA user_version")?;
    Ok(statement.query_row([], |row| row.get::<_, u32>(0))? as usize)
}

/// Every transition calls this, because a newer `unstrand` can migrate the store at any time.
/// An older version passes, because a reader needs no migration and a writer has made it.
pub fn check_version(db: &Connection) -> Result<()> {
    let found = version(db)?;
    let ours = MIGRATIONS.len();
    ensure!(
        found <= ours,
        "its format is version {found}, newer than this unstrand's {ours}; upgrade unstrand"
    );
    ensure!(
        found > 0,
        "it has no tables; any `unstrand call` creates them"
    );
    Ok(())
}

/// Waits until no supervisor runs, because a supervisor writes in the format that it knows.
fn migrate(db: &mut Connection, dir: &Path, migrations: &[&str], timeout: Duration) -> Result<()> {
    let _lock = lock_format(dir)?;
    db.pragma_update(None, "journal_mode", "WAL")?;
    let deadline = Instant::now() + timeout;
    loop {
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let found = version(&transaction)?;
        if found >= migrations.len() {
            return Ok(());
        }
        if !turn_file::any_supervised(dir) {
            transaction.execute_batch(&migrations[found..].concat())?;
            transaction.pragma_update(None, "user_version", migrations.len() as u32)?;
            return Ok(transaction.commit()?);
        }
        drop(transaction);
        ensure!(
            Instant::now() < deadline,
            "its format must be migrated, and older supervisors still run; try again when their runs have ended, or kill those runs with the older unstrand"
        );
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[cfg(test)]
pub fn in_memory() -> Connection {
    let db = Connection::open_in_memory().unwrap();
    db.execute_batch(&MIGRATIONS.concat()).unwrap();
    add_caches(&db).unwrap();
    db
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtimes::engine::turn_file::TurnFile;

    #[test]
    fn a_migration_waits_for_older_supervisors_and_the_older_program_then_refuses_the_store() {
        let dir = tempfile::tempdir().unwrap();
        let mut db = open(dir.path()).unwrap();
        let newer = [MIGRATIONS, &["CREATE TABLE later (x);"]].concat();

        let supervised = TurnFile::create(dir.path(), "run.1").unwrap();
        let refusal = migrate(&mut db, dir.path(), &newer, Duration::ZERO).unwrap_err();
        assert!(refusal.to_string().contains("older supervisors"));
        check_version(&db).unwrap();

        drop(supervised);
        migrate(&mut db, dir.path(), &newer, BUSY_TIMEOUT).unwrap();
        for refusal in [open(dir.path()), open_to_read(dir.path())] {
            assert!(format!("{:#}", refusal.unwrap_err()).contains("upgrade unstrand"));
        }
    }
}

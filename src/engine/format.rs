//! The database's format, and how it is opened, created and migrated.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::turn_file;
use crate::support::files::open_private;

pub const FILE: &str = "swarm.sqlite";
/// How long a reader, or an ordinary transition, waits for the database.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// The format's version is the number of these that have been applied.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE runs (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        root TEXT NOT NULL,
        lane TEXT,                 -- while it waits for its first start
        live INTEGER NOT NULL,     -- it has started, and has not finished
        token TEXT,                -- while a turn executes
        deadline INTEGER,
        ended_at INTEGER,
        revision INTEGER NOT NULL,
        job TEXT NOT NULL          -- the state; the columns above only index it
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
"];

/// Opens the store to change it, creating or migrating it first.
pub fn open(dir: &Path) -> Result<Connection> {
    let path = dir.join(FILE);
    let opened = || {
        if !path.exists() {
            // SQLite would create it readable by everyone.
            open_private(&path)?;
        }
        let mut db = connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        if version(&db)? < MIGRATIONS.len() {
            migrate(&mut db, dir, MIGRATIONS, PATIENCE)?;
        }
        check(&db)?;
        // In WAL mode this survives any process's death, and a power cut only undoes whole commits.
        db.pragma_update(None, "synchronous", "NORMAL")?;
        anyhow::Ok(db)
    };
    opened().with_context(|| format!("cannot open {}", path.display()))
}

pub fn open_to_read(dir: &Path) -> Result<Connection> {
    let path = dir.join(FILE);
    ensure!(
        path.exists(),
        "there is no swarm in {}: {FILE} appears with the first `unstrand mcp` or `unstrand call`",
        dir.display()
    );
    connect(&path, OpenFlags::SQLITE_OPEN_READ_ONLY)
        .and_then(|db| check(&db).map(|()| db))
        .with_context(|| format!("cannot read {}", path.display()))
}

fn connect(path: &Path, access: OpenFlags) -> Result<Connection> {
    let db = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    db.busy_timeout(PATIENCE)?;
    db.set_prepared_statement_cache_capacity(32);
    Ok(db)
}

fn version(db: &Connection) -> Result<usize> {
    let mut statement = db.prepare_cached("PRAGMA user_version")?;
    Ok(statement.query_row([], |row| row.get::<_, u32>(0))? as usize)
}

/// Every transition checks, since a newer `unstrand` may have migrated the store under this one.
pub fn check(db: &Connection) -> Result<()> {
    match (version(db)?, MIGRATIONS.len()) {
        (found, ours) if found == ours => Ok(()),
        (found, ours) if found > ours => bail!(
            "its format is version {found}, newer than this unstrand's {ours}; upgrade unstrand"
        ),
        (found, _) => bail!("its format is version {found}; any `unstrand call` migrates it"),
    }
}

/// A supervisor writes its ending in the format that it knows, so none may be running.
fn migrate(db: &mut Connection, dir: &Path, migrations: &[&str], patience: Duration) -> Result<()> {
    let one_at_a_time = open_private(&dir.join("format.lock"))?;
    one_at_a_time.lock()?;
    db.pragma_update(None, "journal_mode", "WAL")?;
    let give_up = Instant::now() + patience;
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
            Instant::now() < give_up,
            "its format must be migrated, and older supervisors still run; try again when their runs have ended"
        );
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[cfg(test)]
pub fn in_memory() -> Connection {
    let db = Connection::open_in_memory().unwrap();
    db.execute_batch(&MIGRATIONS.concat()).unwrap();
    db
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::turn_file::Spool;

    #[test]
    fn a_migration_waits_for_older_supervisors_and_the_older_program_then_refuses_the_store() {
        let dir = tempfile::tempdir().unwrap();
        let mut db = open(dir.path()).unwrap();
        let newer = [MIGRATIONS, &["CREATE TABLE later (x);"]].concat();

        let supervisor = Spool::create(dir.path(), "run.1").unwrap();
        let refusal = migrate(&mut db, dir.path(), &newer, Duration::ZERO).unwrap_err();
        assert!(refusal.to_string().contains("older supervisors"));
        check(&db).unwrap();

        drop(supervisor);
        migrate(&mut db, dir.path(), &newer, PATIENCE).unwrap();
        for refusal in [open(dir.path()), open_to_read(dir.path())] {
            assert!(format!("{:#}", refusal.unwrap_err()).contains("upgrade unstrand"));
        }
    }
}

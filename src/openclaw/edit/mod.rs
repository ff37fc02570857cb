//! Edits to a store whose gateway is locked out.

mod draft;
mod recipes;
mod record;
mod rows;
mod tasks;
#[cfg(test)]
mod tests;
mod wide;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::gateway::LockOut;
use super::sqlite;
use crate::model::Report;
use crate::model::plan::Edit;
use crate::source::Editor;
use crate::source::rows::{RowChange, Side};
use crate::support::{clock, files};
use draft::Draft;

struct Locked {
    // Declared first, so that it closes while the gateway is still kept out.
    connection: Connection,
    lock: LockOut,
}

pub fn open(state_dir: &Path, lock: LockOut) -> Result<impl Editor + use<>> {
    let path = sqlite::state_db(state_dir);
    let open = || {
        let connection = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        ensure!(
            !connection.is_readonly(rusqlite::MAIN_DB)?,
            "it is read-only"
        );
        // The journal says "done" straight after the commit, so the commit must survive a power cut.
        connection.pragma_update(None, "synchronous", "FULL")?;
        Ok(connection)
    };
    let connection = open().with_context(|| format!("cannot edit {}", path.display()))?;
    Ok(Locked { connection, lock })
}

pub fn compare(state_dir: &Path, changes: &[RowChange]) -> Result<Side> {
    let mut connection = sqlite::open_read_only(&sqlite::state_db(state_dir))?;
    let transaction = connection.transaction()?;
    let (mut before, mut after) = (true, true);
    for change in changes {
        let stored = rows::read(&transaction, &change.table, &change.key_column, &change.key)?;
        before &= stored == change.before;
        after &= stored == change.after;
    }
    Ok(match (before, after) {
        (_, true) => Side::After,
        (true, _) => Side::Before,
        _ => Side::MovedOn,
    })
}

impl Editor for Locked {
    fn back_up(&mut self, to: &Path) -> Result<()> {
        ensure!(!to.exists(), "the backup {} exists already", to.display());
        // SQLite would create it readable by all.
        drop(files::open_private(to)?);
        let copy = || {
            let mut copy = Connection::open(to)?;
            let step = Backup::new(&self.connection, &mut copy)?.step(-1)?;
            ensure!(step == StepResult::Done, "the store is busy");
            Ok(())
        };
        copy()
            .inspect_err(|_| drop(fs::remove_file(to)))
            .with_context(|| format!("cannot back the store up to {}", to.display()))
    }

    fn prepare(&mut self, report: &Report, edits: &[Edit]) -> Result<Vec<RowChange>> {
        let transaction = self.connection.transaction()?;
        // Not the report's time, which `--at` can move: OpenClaw deletes a result by its age.
        let mut draft = Draft::new(&transaction, report.context(), clock::now());
        for edit in edits {
            recipes::apply(&mut draft, report, edit)?;
        }
        Ok(draft.into_changes())
    }

    fn commit(&mut self, changes: &[RowChange]) -> Result<()> {
        let transaction = self
            .connection
            .transaction_with_behavior(TransactionBehavior::Immediate);
        let transaction = transaction.context("cannot begin the edit")?;
        for change in changes {
            rows::write(&transaction, change).context("nothing was changed")?;
        }
        self.lock.check().context("nothing was changed")?;
        transaction.commit().context("cannot commit the edit")?;
        // Our reader closes last and cannot empty the WAL, so a copy of the file would miss the edit.
        if let Err(error) = self
            .connection
            .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        {
            tracing::warn!("the edit stays in the WAL: {error}");
        }
        Ok(())
    }
}

//! Edits a store while its gateway is locked out.

mod draft;
mod recipes;
mod record;
mod tasks;
#[cfg(test)]
mod tests;
mod wide;

use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::gateway::LockOut;
use super::release::Feature;
use crate::model::plan::Edit;
use crate::model::{Context, Report};
use crate::runtimes::openclaw::state_db;
use crate::source::Editor;
use crate::source::row_edits;
use crate::source::rows::{RowChange, RowState};
use crate::storage::sqlite;
use crate::support::clock;
use draft::{Draft, RUNS};

struct StoreEditor {
    // The connection is declared first, and so closes while the gateway is still kept out.
    connection: Connection,
    lock: LockOut,
    has_frozen_ledger: bool,
}

pub fn open(state_dir: &Path, context: &Context, lock: LockOut) -> Result<impl Editor + use<>> {
    let path = state_db::path(state_dir);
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
    Ok(StoreEditor {
        connection,
        lock,
        has_frozen_ledger: context.has(Feature::FrozenLedger),
    })
}

pub fn compare(state_dir: &Path, changes: &[RowChange]) -> Result<RowState> {
    let connection = sqlite::open_read_only(&state_db::path(state_dir))?;
    row_edits::compare(&connection, changes)
}

impl Editor for StoreEditor {
    fn prepare(&mut self, report: &Report, edits: &[Edit]) -> Result<Vec<RowChange>> {
        let transaction = self.connection.transaction()?;
        // OpenClaw deletes a result by its age, so this is the real time and not that of `--at`.
        let mut draft = Draft::new(&transaction, report.context(), clock::now());
        for edit in edits {
            recipes::apply(&mut draft, report, edit)?;
        }
        Ok(draft.into_changes())
    }

    fn commit(&mut self, changes: &[RowChange]) -> Result<()> {
        // Only the undo of an edit from before an upgrade can have such rows.
        let touches_ledger = changes.iter().any(|change| change.table != RUNS.name);
        ensure!(
            !(touches_ledger && self.has_frozen_ledger),
            "this would write to the task ledger, which OpenClaw has frozen since that edit"
        );
        let transaction = self
            .connection
            .transaction_with_behavior(TransactionBehavior::Immediate);
        let transaction = transaction.context("cannot begin the edit")?;
        for change in changes {
            row_edits::write(&transaction, change).context("nothing was changed")?;
        }
        self.lock.check().context("nothing was changed")?;
        transaction.commit().context("cannot commit the edit")?;
        // Our read-only connection closes last and cannot empty the WAL. Without a checkpoint,
        // a copy of the database file alone would lack the edit.
        if let Err(error) = self
            .connection
            .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        {
            tracing::warn!("the edit stays in the WAL: {error}");
        }
        Ok(())
    }
}

//! The rows that a set of edits would write. A later edit sees what an earlier one did.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::{Context as _, Result, bail};
use rusqlite::Connection;

use super::record::Record;
use super::{rows, wide};
use crate::model::{Context, Run};
use crate::source::rows::{RowChange, Stored, StoredRow};
use crate::support::clock::Millis;

/// A table, and the column that is its key.
pub type Table = (&'static str, &'static str);
pub const RUNS: Table = ("subagent_runs", "run_id");
pub const TASKS: Table = ("task_runs", "task_id");
pub const FLOWS: Table = ("flow_runs", "flow_id");

const RECORD: &str = "payload_json";

pub struct Draft<'a> {
    connection: &'a Connection,
    changes: BTreeMap<(Table, String), RowChange>,
    pub context: &'a Context,
    pub now: Millis,
}

impl<'a> Draft<'a> {
    pub fn new(connection: &'a Connection, context: &'a Context, now: Millis) -> Self {
        Self {
            connection,
            changes: BTreeMap::new(),
            context,
            now,
        }
    }

    /// The row as it will be written.
    pub fn row(&mut self, table: Table, key: &str) -> Result<&mut Option<StoredRow>> {
        let change = match self.changes.entry((table, key.into())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let before = rows::read(self.connection, table.0, table.1, key)?;
                new.insert(RowChange {
                    table: table.0.into(),
                    key_column: table.1.into(),
                    key: key.into(),
                    after: before.clone(),
                    before,
                })
            }
        };
        Ok(&mut change.after)
    }

    pub fn change_record(&mut self, run: &Run, change: impl FnOnce(&mut Record)) -> Result<()> {
        let row = self
            .row(RUNS, &run.run_id)?
            .as_mut()
            .context("its row is gone")?;
        let Some(Stored::Text(json)) = row.get(RECORD) else {
            bail!("its record is not UTF-8 text");
        };
        let before = Record::parse(json)?;
        let mut after = before.clone();
        change(&mut after);
        wide::copy_changes(&before, &after, row);
        set(row, RECORD, text(after.json()));
        Ok(())
    }

    pub fn into_changes(self) -> Vec<RowChange> {
        let changes = self.changes.into_values();
        changes
            .filter(|change| change.before != change.after)
            .collect()
    }
}

/// Sets a column, where this release has it.
pub fn set(row: &mut StoredRow, column: &str, value: Stored) {
    if let Some(stored) = row.get_mut(column) {
        *stored = value;
    }
}

pub fn text(value: &str) -> Stored {
    Stored::Text(value.into())
}

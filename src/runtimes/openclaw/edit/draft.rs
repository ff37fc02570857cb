//! The rows that a set of edits would write. A later edit sees what an earlier one did.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::{Context as _, Result, bail};
use rusqlite::Connection;

use super::record::RawRecord;
use super::wide;
use crate::model::{Context, Run};
use crate::source::row_edits;
use crate::source::rows::{RowChange, Stored, StoredRow};
use crate::support::clock::Millis;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyedTable {
    pub name: &'static str,
    key_column: &'static str,
}

pub const RUNS: KeyedTable = KeyedTable {
    name: "subagent_runs",
    key_column: "run_id",
};
pub const TASKS: KeyedTable = KeyedTable {
    name: "task_runs",
    key_column: "task_id",
};
pub const FLOWS: KeyedTable = KeyedTable {
    name: "flow_runs",
    key_column: "flow_id",
};

const RECORD_COLUMN: &str = "payload_json";

pub struct Draft<'a> {
    connection: &'a Connection,
    changes: BTreeMap<(KeyedTable, String), RowChange>,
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
    pub fn row(&mut self, table: KeyedTable, key: &str) -> Result<&mut Option<StoredRow>> {
        let change = match self.changes.entry((table, key.into())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let before = row_edits::read(self.connection, table.name, table.key_column, key)?;
                new.insert(RowChange {
                    table: table.name.into(),
                    key_column: table.key_column.into(),
                    key: key.into(),
                    after: before.clone(),
                    before,
                })
            }
        };
        Ok(&mut change.after)
    }

    /// The run's record as it will be written.
    pub fn record(&mut self, run: &Run) -> Result<RawRecord> {
        let Some(Stored::Text(json)) = self.run_row(run)?.get(RECORD_COLUMN) else {
            bail!("its record is not UTF-8 text");
        };
        RawRecord::parse(json)
    }

    fn run_row(&mut self, run: &Run) -> Result<&mut StoredRow> {
        let row = self.row(RUNS, &run.run_id)?;
        row.as_mut().context("its row is gone")
    }

    pub fn change_record(&mut self, run: &Run, change: impl FnOnce(&mut RawRecord)) -> Result<()> {
        let before = self.record(run)?;
        let row = self.run_row(run)?;
        let mut after = before.clone();
        change(&mut after);
        wide::copy_changes(&before, &after, row);
        row_edits::set(row, RECORD_COLUMN, row_edits::text(after.json()));
        Ok(())
    }

    pub fn into_changes(self) -> Vec<RowChange> {
        self.changes
            .into_values()
            .filter(|change| change.before != change.after)
            .collect()
    }
}

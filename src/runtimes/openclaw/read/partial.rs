//! Reads only the rows of a large store that are likely to have changed.
//!
//! Most commits touch an unsettled run, add a run or add an audit row. Reading just those keeps the
//! monitor quick, however long the history is. No column says which rows have changed, so a whole
//! read follows soon after. If the commit was none of these, it follows at once, unless the last whole
//! read was only a moment ago.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use rusqlite::Connection;

use super::contents::StoreContents;
use super::database::{self, StoredRunTable};
use super::record;
use crate::model::{Id, Run};
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::storage::decode::column::integer;

/// A smaller store is always read whole, which takes a few milliseconds.
pub const MIN_RUNS: usize = 2000;
/// With more rows to read than this, a partial read saves little.
const MAX_READ_ROWS: usize = 1000;
/// The whole read is delayed by this many times the duration of the last one, but by at least
/// `MIN_DELAY` and at most `MAX_DELAY`.
const DELAY_FACTOR: u32 = 25;
const MIN_DELAY: Duration = Duration::from_secs(1);
const MAX_DELAY: Duration = Duration::from_secs(5);

/// What the store held at the last read.
pub struct PartialReader {
    table: StoredRunTable,
    contents: StoreContents,
    extent: TableExtent,
    pub(super) whole_read_due: Instant,
    /// A partial read has been returned since the last whole one.
    is_behind: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub struct TableExtent {
    /// The number of rows in `subagent_runs`. Their runs come before those from the task ledger.
    rows: usize,
    last_row_id: i64,
    last_audit_row: i64,
}

impl TableExtent {
    pub fn read(connection: &Connection) -> Result<Self> {
        let number = |sql| {
            let mut query = connection.prepare_cached(sql)?;
            query.query_row([], |row| Ok(integer(row, 0).unwrap_or(0)))
        };
        Ok(Self {
            rows: number("SELECT count(*) FROM subagent_runs")? as usize,
            last_row_id: number("SELECT max(rowid) FROM subagent_runs")?,
            last_audit_row: number("SELECT max(sequence) FROM audit_events").unwrap_or(0),
        })
    }
}

fn is_unsettled(run: &Run) -> bool {
    !run.is_finished()
        || run.has_undelivered_result()
        || run.openclaw().wake.is_some()
        || run.openclaw().kill.is_some()
}

impl PartialReader {
    /// Starts from a whole read that took this long.
    pub fn new(
        table: StoredRunTable,
        contents: StoreContents,
        extent: TableExtent,
        took: Duration,
    ) -> Self {
        Self {
            table,
            contents,
            extent,
            whole_read_due: Instant::now() + (took * DELAY_FACTOR).clamp(MIN_DELAY, MAX_DELAY),
            is_behind: false,
        }
    }

    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    /// Whether the store should now be read whole, even if there is no new commit.
    pub fn is_whole_read_due(&self) -> bool {
        self.is_behind && Instant::now() >= self.whole_read_due
    }

    /// `None` if the store must be read whole.
    pub fn read(&mut self, connection: &Connection) -> Result<Option<StoreContents>> {
        // A constant stream of commits must not delay the whole read forever.
        if self.is_behind && Instant::now() >= self.whole_read_due + MIN_DELAY {
            return Ok(None);
        }
        let _transaction = connection.unchecked_transaction()?;
        let extent = TableExtent::read(connection)?;
        let Some(runs) = self.read_runs(connection, extent)? else {
            return Ok(None);
        };
        let ids = runs.iter().flat_map(|(_, run)| [&run.id, &run.run_id]);
        let ledger = self
            .table
            .tasks_of(connection, &ids.collect::<Vec<&Id>>())?;
        let mut contents = self.contents.clone();
        let mut has_changed = extent != self.extent;
        for (position, mut run) in runs {
            run.native.openclaw.tasks = ledger.tasks_of(&run);
            if position >= self.extent.rows {
                contents.runs.insert(position, Arc::new(run));
            } else if run != *contents.runs[position] {
                contents.runs[position] = Arc::new(run);
                has_changed = true;
            }
        }
        if !has_changed && Instant::now() >= self.whole_read_due {
            return Ok(None);
        }
        contents.context.inputs = database::session_queue(connection)?;
        self.contents = contents.clone();
        self.extent = extent;
        self.is_behind = true;
        Ok(Some(contents))
    }

    /// The unsettled runs and the new ones, with their positions. `None` if a row was deleted.
    fn read_runs(
        &self,
        connection: &Connection,
        extent: TableExtent,
    ) -> Result<Option<Vec<(usize, Run)>>> {
        let (known, from_ledger) = self.contents.runs.split_at(self.extent.rows);
        let unsettled: Vec<usize> = (0..known.len())
            .filter(|&position| is_unsettled(&known[position]))
            .collect();
        let added = extent.rows.checked_sub(known.len());
        let Some(added) = added.filter(|added| unsettled.len() + added <= MAX_READ_ROWS) else {
            return Ok(None);
        };
        let mut runs = Vec::new();
        let mut read = |condition, value: &dyn rusqlite::ToSql| {
            self.table.read(connection, condition, [value], |row| {
                runs.push(record::decode(row, self.table.can_predict_skipped_rows));
            })
        };
        for &position in &unsettled {
            read("run_id = ?", &&*known[position].run_id)?;
        }
        read("rowid > ?", &self.extent.last_row_id)?;
        let positions = unsettled.iter().copied().chain(known.len()..extent.rows);
        let is_in_place = |(position, run): (usize, &Run)| match known.get(position) {
            Some(old) => old.run_id == run.run_id,
            None => from_ledger
                .iter()
                .all(|task| task.session != run.session && task.id != run.id),
        };
        if runs.len() != unsettled.len() + added || !positions.clone().zip(&runs).all(is_in_place) {
            return Ok(None);
        }
        Ok(Some(positions.zip(runs).collect()))
    }
}

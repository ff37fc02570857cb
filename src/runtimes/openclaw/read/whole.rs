//! Reads every run in the state database.
//!
//! The work is cut into parts: the task ledger, and ranges of row ids. Each connection takes the
//! next part until none is left, so a second connection on a second thread halves the time.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Barrier, OnceLock};

use anyhow::{Result, anyhow, ensure};
use rusqlite::Connection;

use super::contents::{MAX_ROWS, StoreContents};
use super::cron;
use super::database::{self, StoredRunTable};
use super::ledger::TaskTable;
use super::record::RunRow;
use super::runs::{HashedRun, RunCache};
use super::schema::{self, StoreSchema};

/// With this many ranges, both threads end at about the same time.
const RANGES: usize = 48;
/// A scan reads each page once, and is faster if SQLite's page cache fits into the processor's.
const CACHED_PAGES: u32 = 32;

struct SharedRead<'a> {
    cache: &'a RunCache,
    /// Part 0 is the ledger, because it takes longest. The ranges follow.
    next_part: AtomicUsize,
    ledger: OnceLock<TaskTable>,
    ranges: [OnceLock<Vec<HashedRun>>; RANGES],
}

/// Each connection must be in a transaction, and both must see the same commit.
pub fn read(
    connection: &Connection,
    second: Option<Connection>,
    cache: &mut RunCache,
) -> Result<(StoredRunTable, StoreContents)> {
    let shared = SharedRead {
        cache,
        next_part: AtomicUsize::new(0),
        ledger: OnceLock::new(),
        ranges: [const { OnceLock::new() }; RANGES],
    };
    let schema = match second {
        Some(second) => shared.take_parts_on_two_threads(connection, second)?,
        None => shared.take_parts(connection)?,
    };
    let SharedRead { ledger, ranges, .. } = shared;
    let runs = ranges
        .into_iter()
        .filter_map(OnceLock::into_inner)
        .flatten()
        .collect();
    let table = StoredRunTable::new(&schema);
    let mut contents = cache.finish_read(
        runs,
        ledger.into_inner().unwrap_or_default(),
        schema.context,
    );
    add_other_tables(connection, &mut contents);
    Ok((table, contents))
}

impl SharedRead<'_> {
    fn take_parts_on_two_threads(
        &self,
        first: &Connection,
        second: Connection,
    ) -> Result<StoreSchema> {
        // A new thread can start on its parent's core, and share it for some milliseconds. A thread
        // that is woken from a wait gets an idle core at once.
        let started = &Barrier::new(2);
        std::thread::scope(|scope| {
            let helper = scope.spawn(move || {
                started.wait();
                self.take_parts(&second)
            });
            started.wait();
            let schema = self.take_parts(first);
            let helped = helper
                .join()
                .map_err(|_| anyhow!("a record could not be decoded"))?;
            helped.and(schema)
        })
    }

    fn take_parts(&self, connection: &Connection) -> Result<StoreSchema> {
        let schema = schema::probe(connection)?;
        let table = StoredRunTable::new(&schema);
        let row_ids = row_ids(connection);
        refuse_too_many_runs(connection, row_ids.as_ref())?;
        connection.pragma_update(None, "cache_size", CACHED_PAGES)?;
        loop {
            match self.next_part.fetch_add(1, Ordering::Relaxed) {
                0 => _ = self.ledger.set(table.all_tasks(connection)),
                part @ 1..=RANGES => {
                    let runs = self.read_range(connection, &table, row_ids.as_ref(), part - 1)?;
                    _ = self.ranges[part - 1].set(runs);
                }
                _ => return Ok(schema),
            }
        }
    }

    fn read_range(
        &self,
        connection: &Connection,
        table: &StoredRunTable,
        row_ids: Option<&RangeInclusive<i64>>,
        position: usize,
    ) -> Result<Vec<HashedRun>> {
        let mut runs = Vec::new();
        let add = |row: &RunRow| runs.push(self.cache.run_of(row, table.can_predict_skipped_rows));
        match row_ids {
            Some(row_ids) => {
                if let Some(range) = range_at(row_ids, position) {
                    table.read(connection, "rowid BETWEEN ? AND ?", range.into_inner(), add)?;
                }
            }
            // A table without row ids cannot be cut, so the first range has all of it.
            None if position == 0 => table.read(connection, "true", [], add)?,
            None => {}
        }
        Ok(runs)
    }
}

/// `None` if the table is empty, or has no row ids.
fn row_ids(connection: &Connection) -> Option<RangeInclusive<i64>> {
    let sql =
        "SELECT (SELECT min(rowid) FROM subagent_runs), (SELECT max(rowid) FROM subagent_runs)";
    let mut query = connection.prepare_cached(sql).ok()?;
    query
        .query_row([], |row| Ok(row.get(0)?..=row.get(1)?))
        .ok()
}

/// One of [`RANGES`] equal parts of `all`. `None` if the earlier parts already cover it.
fn range_at(all: &RangeInclusive<i64>, position: usize) -> Option<RangeInclusive<i64>> {
    let width = all.end().abs_diff(*all.start()) / RANGES as u64 + 1;
    let first = all.start().checked_add_unsigned(width * position as u64)?;
    (first <= *all.end()).then(|| first..=first.saturating_add_unsigned(width - 1))
}

/// Refuses before any row is decoded. There are never more rows than row ids, so a small store is
/// not even counted.
fn refuse_too_many_runs(
    connection: &Connection,
    row_ids: Option<&RangeInclusive<i64>>,
) -> Result<()> {
    let is_small = row_ids.is_some_and(|ids| ids.end().abs_diff(*ids.start()) < MAX_ROWS as u64);
    let count = || {
        connection.query_row("SELECT count(*) FROM subagent_runs", [], |row| {
            row.get::<_, i64>(0)
        })
    };
    ensure!(
        is_small || count()? <= MAX_ROWS as i64,
        "it has more than the limit of {MAX_ROWS} runs"
    );
    Ok(())
}

/// The runs can be shown without these tables, so one that cannot be read is only a warning.
fn add_other_tables(connection: &Connection, contents: &mut StoreContents) {
    let context = &mut contents.context;
    match database::session_queue(connection) {
        Ok(inputs) => context.inputs = inputs,
        Err(error) => context
            .warnings
            .push(format!("the session queue cannot be read: {error:#}")),
    }
    match cron::ended_parents(connection, &contents.runs) {
        Ok(ended) => context.native.openclaw.ended_cron_runs = ended,
        Err(error) => context.warnings.push(format!(
            "the runs of scheduled jobs cannot be read: {error:#}"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ranges_hold_every_row_id_once() {
        for all in [
            1..=1,
            1..=47,
            1..=48,
            1..=49,
            -5..=10_000,
            i64::MAX - 3..=i64::MAX,
            i64::MIN..=i64::MAX,
        ] {
            let ranges: Vec<_> = (0..RANGES)
                .filter_map(|position| range_at(&all, position))
                .collect();
            assert_eq!(ranges[0].start(), all.start());
            assert!(ranges.last().unwrap().contains(all.end()), "{all:?}");
            for pair in ranges.windows(2) {
                assert_eq!(pair[0].end() + 1, *pair[1].start(), "{all:?}");
            }
        }
    }
}

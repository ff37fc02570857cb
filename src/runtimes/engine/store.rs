//! Queries that read the store. The rows that a transition reads and writes are in `swarm_rows.rs`.

use anyhow::{Context, Result};
use rusqlite::{Connection, OptionalExtension, Params, Row, params};

use super::rows;
use super::spec::RunSpec;
use super::state::inbox::InboxEvent;
use super::state::projection;
use super::state::run::{EngineRun, has_timed_out};
use crate::model::{Id, Run};
use crate::support::clock::Millis;
use crate::support::platform;

/// SQLite does not read the `job` column of a run that has a summary.
const SELECT_SUMMARIES: &str = "SELECT coalesce(summary, job), result_bytes
    FROM runs LEFT JOIN summaries USING (number, revision)";

/// A run for a list. Its result and its structured result are left empty.
pub struct RunSummary {
    pub run: EngineRun,
    result_bytes: u32,
}

/// The indexed columns of a run that has started and has not finished.
pub struct LiveRun {
    pub root: String,
    pub token: Option<String>,
    pub is_overdue: bool,
}

/// The newest revision of the store, and the numbers of its newest run and event.
pub struct StoreCounters {
    pub revision: i64,
    pub run: i64,
    pub event: i64,
}

impl RunSummary {
    pub fn of(mut run: EngineRun) -> Self {
        let result_bytes = run.result.bytes();
        run.result.text = String::new();
        run.structured = None;
        run.structured_json = None;
        Self { run, result_bytes }
    }

    pub fn to_model(&self) -> Run {
        let mut run = projection::to_model(&self.run);
        if self.run.is_finished() {
            run.completion.result_bytes = self.result_bytes;
        }
        run
    }
}

pub fn decode_run(row: &Row) -> Result<EngineRun> {
    rows::decode_run(row.get_ref(0)?.as_str()?)
}

pub fn decode_event(row: &Row) -> Result<InboxEvent> {
    rows::decode_event(row.get_ref(0)?.as_str()?)
}

fn decode_summary(row: &Row) -> Result<RunSummary> {
    let mut summary = RunSummary::of(decode_run(row)?);
    if let Some(result_bytes) = row.get("result_bytes")? {
        summary.result_bytes = result_bytes;
    }
    Ok(summary)
}

pub fn query<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    decode: fn(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    let mut statement = db.prepare_cached(sql)?;
    statement.query_and_then(params, decode)?.collect()
}

/// The value changes whenever another connection has committed.
pub fn data_version(db: &Connection) -> Result<i64> {
    let mut statement = db.prepare_cached("PRAGMA data_version")?;
    Ok(statement.query_row([], |row| row.get(0))?)
}

pub fn counters(db: &Connection) -> Result<StoreCounters> {
    let mut statement = db.prepare_cached("SELECT revision, run, event FROM counters")?;
    Ok(statement.query_row([], |row| {
        Ok(StoreCounters {
            revision: row.get("revision")?,
            run: row.get("run")?,
            event: row.get("event")?,
        })
    })?)
}

pub fn run(db: &Connection, id: &str) -> Result<Option<EngineRun>> {
    Ok(query(db, "SELECT job FROM runs WHERE id = ?", [id], decode_run)?.pop())
}

/// A run that is no longer stored has ended too.
pub fn has_ended(db: &Connection, id: &str) -> Result<bool> {
    let mut statement = db.prepare_cached("SELECT ended_at IS NOT NULL FROM runs WHERE id = ?")?;
    let ended = statement.query_row([id], |row| row.get(0)).optional()?;
    Ok(ended.unwrap_or(true))
}

pub fn summaries(db: &Connection, condition: &str, params: impl Params) -> Result<Vec<RunSummary>> {
    let sql = format!("{SELECT_SUMMARIES} WHERE {condition}");
    let mut found = query(db, &sql, params, decode_summary)?;
    found.sort_by_key(|summary| summary.run.number);
    Ok(found)
}

pub fn summary(db: &Connection, id: &str) -> Result<Option<RunSummary>> {
    Ok(summaries(db, "id = ?", [id])?.pop())
}

/// The runs under an outside parent that are unfinished, or that ended at or after `since`.
pub fn summaries_under(db: &Connection, root: &str, since: Millis) -> Result<Vec<RunSummary>> {
    let condition = "root = ?1 AND coalesce(ended_at, ?2) >= ?2";
    summaries(db, condition, params![root, since])
}

/// The runs that were written after a revision. After revision 0, that is all of them.
pub fn summaries_after(db: &Connection, revision: i64) -> Result<Vec<RunSummary>> {
    summaries(db, "revision > ?", [revision])
}

/// The ids of all runs of a group, ended or not.
pub fn ids_in_group(db: &Connection, queue_key: &str) -> Result<Vec<Id>> {
    let sql = "SELECT id FROM jobs JOIN runs USING (number) WHERE group_key = ?";
    query(db, sql, [queue_key], |row| {
        Ok(row.get::<_, String>("id")?.into())
    })
}

pub fn count_runs(db: &Connection) -> Result<usize> {
    let mut statement = db.prepare_cached("SELECT count(*) FROM runs")?;
    Ok(statement.query_row([], |row| row.get::<_, u32>(0))? as usize)
}

pub fn count_unfinished_children(db: &Connection, root: &str, parent: &str) -> Result<u32> {
    // Each queue key of a parent is its name, alone or followed by a tab or a line break.
    let sql = "SELECT count(*) FROM runs WHERE root = ?1 AND lane >= ?2 AND lane < ?2 || char(11)";
    let mut statement = db.prepare_cached(sql)?;
    let never_started: u32 = statement.query_row([root, parent], |row| row.get(0))?;
    let live = summaries(db, "root = ? AND live", [root])?;
    let started = live.iter().filter(|live| live.run.parent() == parent);
    Ok(never_started + started.count() as u32)
}

/// The runs of one outside parent are next to each other in the result.
pub fn live_runs(db: &Connection) -> Result<Vec<LiveRun>> {
    let sql =
        "SELECT root, token, deadline, iif(deadline IS NULL, NULL, job ->> 'timeout') AS timeout
        FROM runs WHERE live ORDER BY root";
    query(db, sql, [], |row| {
        let deadline: Option<Millis> = row.get("deadline")?;
        let limit = deadline.zip(row.get("timeout")?);
        Ok(LiveRun {
            root: row.get("root")?,
            token: row.get("token")?,
            is_overdue: limit.is_some_and(|(deadline, timeout)| {
                has_timed_out(deadline, timeout, platform::uptime())
            }),
        })
    })
}

pub fn spec(db: &Connection, run: &EngineRun) -> Result<RunSpec> {
    let sql = "SELECT brief FROM briefs WHERE number = ?";
    let mut specs = query(db, sql, [run.number], |row| {
        serde_json::from_str(row.get_ref(0)?.as_str()?).context(rows::DAMAGED)
    })?;
    let spec = specs.pop();
    spec.with_context(|| format!("the task of run {} is missing", run.id))
}

pub fn all_events(db: &Connection) -> Result<Vec<InboxEvent>> {
    let sql = "SELECT event FROM events ORDER BY number";
    query(db, sql, [], decode_event)
}

/// The events for one session, including those that are held. The oldest is first.
pub fn events_for(db: &Connection, root: &str, session: &str) -> Result<Vec<InboxEvent>> {
    let sql = "SELECT event FROM events WHERE root = ? AND event ->> 'session' = ? ORDER BY number";
    query(db, sql, [root, session], decode_event)
}

/// Returns `None` if the event has left its inbox.
pub fn event_text(db: &Connection, number: i64) -> Result<Option<String>> {
    let mut statement = db.prepare_cached("SELECT text FROM events WHERE number = ?")?;
    Ok(statement.query_row([number], |row| row.get(0)).optional()?)
}

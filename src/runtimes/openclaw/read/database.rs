//! The queries for the runs in `state/openclaw.sqlite`.

use anyhow::{Context as _, Result};
use rusqlite::{Connection, OptionalExtension, Params};

use super::contents::MAX_INPUTS;
use super::ledger::TaskTable;
use super::record::{MAX_RECORD_BYTES, RunRow};
use super::schema::StoreSchema;
use crate::model::{Flaw, Id, Input, InputKind, Run};
use crate::runtimes::openclaw::release::Feature;
use crate::storage::decode::column::{integer, optional_text, text, time};
use crate::storage::decode::field::shorten;
use crate::storage::sqlite::has_table;

/// Older releases also keep these fields in columns. The column wins.
const RECORD_WITH_COLUMNS: &str = "CASE WHEN json_valid(payload_json) THEN json_set(payload_json,
    '$.startedAt', coalesce(started_at, payload_json ->> 'startedAt'),
    '$.endedAt', coalesce(ended_at, payload_json ->> 'endedAt'),
    '$.cleanupCompletedAt', coalesce(cleanup_completed_at, payload_json ->> 'cleanupCompletedAt'),
    '$.pauseReason', coalesce(pause_reason, payload_json ->> 'pauseReason'),
    '$.endedReason', coalesce(ended_reason, payload_json ->> 'endedReason'),
    '$.outcome', json(CASE WHEN json_valid(outcome_json) THEN outcome_json ELSE payload_json -> 'outcome' END)
) ELSE payload_json END";

/// The SQL for a record that is NULL past the size limit. `octet_length` does not load the value.
fn within_limit(record: &str) -> String {
    format!(
        "CASE WHEN octet_length(payload_json) > {MAX_RECORD_BYTES} THEN NULL ELSE coalesce({record}, '') END"
    )
}

/// How this store's runs and their tasks are read.
pub struct StoredRunTable {
    /// The query for every row. A condition can follow it.
    select: String,
    pub can_predict_skipped_rows: bool,
    has_frozen_ledger: bool,
}

impl StoredRunTable {
    pub fn new(schema: &StoreSchema) -> Self {
        let controller = if schema.has_controller {
            "controller_session_key"
        } else {
            "NULL"
        };
        let record = within_limit(if schema.has_typed_columns {
            RECORD_WITH_COLUMNS
        } else {
            "payload_json"
        });
        Self {
            select: format!(
                "SELECT run_id, child_session_key, requester_session_key, {controller}, created_at, {record} FROM subagent_runs"
            ),
            can_predict_skipped_rows: schema.can_predict_skipped_rows,
            has_frozen_ledger: schema.context.has(Feature::FrozenLedger),
        }
    }

    /// Visits the rows for which the SQL `condition` holds.
    pub fn read(
        &self,
        connection: &Connection,
        condition: &str,
        parameters: impl Params,
        mut visit: impl FnMut(&RunRow),
    ) -> Result<()> {
        let mut query = connection.prepare_cached(&format!("{} WHERE {condition}", self.select))?;
        let mut rows = query.query(parameters)?;
        let mut requester = Id::default();
        while let Some(row) = rows.next()? {
            // Siblings are stored one after another, and share the memory of their parent's key.
            let key = text(row, 2);
            if *requester != *key {
                requester = key.into();
            }
            // Finding a column by its name for every row would be slow, so these follow `select`.
            visit(&RunRow {
                run_id: &text(row, 0),
                session: &text(row, 1),
                requester: &requester,
                controller: &text(row, 3),
                created_at: time(row, 4).unwrap_or(0),
                record: optional_text(row, 5).as_deref(),
            });
        }
        Ok(())
    }

    pub fn all_tasks(&self, connection: &Connection) -> TaskTable {
        if self.has_frozen_ledger {
            return TaskTable::frozen();
        }
        TaskTable::read(connection)
    }

    /// The tasks of the runs with these ids.
    pub fn tasks_of(&self, connection: &Connection, ids: &[&Id]) -> Result<TaskTable> {
        if self.has_frozen_ledger {
            return Ok(TaskTable::frozen());
        }
        TaskTable::of_runs(connection, ids)
    }
}

pub fn session_queue(connection: &Connection) -> Result<Vec<Input>> {
    if !has_table(connection, "delivery_queue_entries")? {
        return Ok(Vec::new());
    }
    let mut query = connection.prepare_cached(
        "SELECT id, coalesce(session_key, entry ->> 'sessionKey') AS session, entry ->> '$.owner.runId' AS run_id,
            enqueued_at, retry_count, entry ->> 'availableAt' AS available_at, last_error
        FROM (SELECT *, CASE WHEN json_valid(entry_json) THEN entry_json END AS entry FROM delivery_queue_entries)
        WHERE queue_name = 'session' AND status = 'pending' ORDER BY enqueued_at LIMIT ?",
    )?;
    let inputs = query.query_map([MAX_INPUTS], |row| {
        Ok(Input {
            id: text(row, "id").into(),
            session: text(row, "session").into(),
            kind: InputKind::SessionQueue,
            from: optional_text(row, "run_id").map(Into::into),
            state: "pending".into(),
            since: time(row, "enqueued_at").unwrap_or(0),
            attempts: integer(row, "retry_count").unwrap_or(0) as u32,
            next_at: time(row, "available_at"),
            last_error: optional_text(row, "last_error").map(|error| shorten(&error).into()),
        })
    })?;
    Ok(inputs.collect::<Result<_, _>>()?)
}

pub fn raw_record(connection: &Connection, run: &Run) -> Result<String> {
    let sql = match run.flaw.as_deref() {
        Some(Flaw::TaskOnly) => {
            "SELECT json_object('taskId', task_id, 'runId', run_id, 'status', status, 'task', task)
            FROM task_runs WHERE run_id = ?"
                .into()
        }
        _ => format!(
            "SELECT {} FROM subagent_runs WHERE run_id = ?",
            within_limit("payload_json")
        ),
    };
    let record = connection
        .prepare_cached(&sql)?
        .query_row([&*run.run_id], |row| {
            Ok(optional_text(row, 0).map(String::from))
        });
    let record = record.optional()?.context("its row is gone")?;
    record.with_context(|| {
        format!(
            "its record is over the limit of {} MiB",
            MAX_RECORD_BYTES >> 20
        )
    })
}

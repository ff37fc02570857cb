//! Edits the rows of batches while no Hermes runs, and while our write lock keeps a new one out.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rusqlite::{Connection, OpenFlags};
use serde_json::{Value, json};

use super::batches::BATCHES;
use super::home;
use super::owners::HermesProcesses;
use crate::model::plan::Edit;
use crate::model::{Execution, Id, Outcome, Report, Run};
use crate::source::rows::{RowChange, Stored, StoredRow};
use crate::source::{Editor, row_edits};
use crate::support::clock;

const KEY_COLUMN: &str = "delegation_id";

/// What an edit needs to know of the children, which their batches' rows do not say.
pub trait BatchMembers {
    /// The id of the run's batch, and the run's index in that batch.
    fn place(&self, id: &str) -> Option<(Id, usize)>;

    fn result(&self, run: &Run) -> Result<Option<String>>;
}

/// The editor holds the database's write lock until it commits or is dropped.
pub struct BatchEditor<'a> {
    dir: PathBuf,
    connection: Connection,
    members: &'a dyn BatchMembers,
}

impl<'a> BatchEditor<'a> {
    pub fn open(dir: &Path, members: &'a dyn BatchMembers) -> Result<Self> {
        ensure_down(dir)?;
        let path = home::database(dir);
        let connection = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)
            .and_then(|connection| {
                connection.execute_batch("PRAGMA synchronous = FULL; BEGIN IMMEDIATE")?;
                Ok(connection)
            })
            .with_context(|| format!("cannot lock {}", path.display()))?;
        Ok(Self {
            dir: dir.into(),
            connection,
            members,
        })
    }

    /// Gives the row the end that its owner would have stored, with what the children's sessions hold.
    fn requeue(&self, row: &mut StoredRow, batch: &Id, report: &Report, run: &Run) -> Result<()> {
        let mut results = BTreeMap::new();
        for &sibling in report.spawned_by(&run.requester) {
            let sibling = report.run(sibling);
            if let Some((_, index)) = self
                .members
                .place(&sibling.id)
                .filter(|place| place.0 == *batch)
            {
                results.insert(index, self.entry(sibling, index)?);
            }
        }
        let results = Vec::from_iter(results.into_values());
        let task: Value = text(row, "task_json").unwrap_or("{}").parse()?;
        let mut event = task.as_object().cloned().unwrap_or_default();
        let fields = [
            ("type", json!("async_delegation")),
            ("delegation_id", json!(batch)),
            ("session_key", json!(text(row, "origin_session"))),
            ("parent_session_id", json!(text(row, "parent_session_id"))),
            ("status", json!("completed")),
            ("results", json!(results)),
            ("completed_at", json!(now())),
        ];
        event.extend(fields.map(|(name, value)| (name.to_owned(), value)));
        set_text(row, "event_json", &json!(event).to_string());
        set_text(row, "result_json", &json!({"results": results}).to_string());
        set_text(row, "state", "completed");
        set_delivery(row, "pending", Stored::Null);
        Ok(())
    }

    fn entry(&self, run: &Run, index: usize) -> Result<Value> {
        let (status, error) = match &run.execution {
            Execution::Ended(ending) => match &ending.outcome {
                Outcome::Ok => ("completed", None),
                Outcome::Error(error) => ("failed", error.as_deref()),
                _ => ("interrupted", None),
            },
            _ => ("interrupted", Some("it was cut off when Hermes exited")),
        };
        let summary = self.members.result(run)?;
        Ok(json!({"task_index": index, "status": status, "summary": summary, "error": error}))
    }
}

impl Editor for BatchEditor<'_> {
    fn prepare(&mut self, report: &Report, edits: &[Edit]) -> Result<Vec<RowChange>> {
        let mut changes: Vec<RowChange> = Vec::new();
        for edit in edits {
            let run = report.find(edit.id()).context("the run is gone")?;
            let (batch, _) = self.members.place(&run.id).context("its batch is gone")?;
            if changes.iter().any(|change| change.key == *batch) {
                continue;
            }
            let before = row_edits::read(&self.connection, BATCHES.name, KEY_COLUMN, &batch)?;
            let mut row = before.clone().context("its batch is gone")?;
            match edit {
                Edit::Dismiss { .. } => mark_delivered(&mut row),
                Edit::RequeueDelivery { .. } => self.requeue(&mut row, &batch, report, run)?,
                _ => bail!("Hermes has no such edit"),
            }
            changes.push(RowChange {
                table: BATCHES.name.into(),
                key_column: KEY_COLUMN.into(),
                key: batch.to_string(),
                before,
                after: Some(row),
            });
        }
        Ok(changes)
    }

    fn commit(&mut self, changes: &[RowChange]) -> Result<()> {
        for change in changes {
            row_edits::write(&self.connection, change).context("nothing was changed")?;
        }
        ensure_down(&self.dir).context("nothing was changed")?;
        let committed = self.connection.execute_batch("COMMIT");
        committed.context("cannot commit the edit")
    }
}

fn ensure_down(dir: &Path) -> Result<()> {
    ensure!(
        HermesProcesses::scan(dir).is_down(),
        "Hermes is running on this home; close it, and try again"
    );
    Ok(())
}

/// Hermes's next start would make a row that says `running` pending again.
fn mark_delivered(row: &mut StoredRow) {
    if matches!(text(row, "state"), Some("running" | "finalizing")) {
        set_text(row, "state", "unknown");
    }
    set_delivery(row, "delivered", Stored::Real(now()));
}

fn set_delivery(row: &mut StoredRow, state: &str, delivered_at: Stored) {
    if row.get("completed_at") == Some(&Stored::Null) {
        row_edits::set(row, "completed_at", Stored::Real(now()));
    }
    set_text(row, "delivery_state", state);
    row_edits::set(row, "delivered_at", delivered_at);
    row_edits::set(row, "delivery_claim", Stored::Null);
    row_edits::set(row, "delivery_claimed_at", Stored::Null);
    row_edits::set(row, "updated_at", Stored::Real(now()));
}

fn text<'a>(row: &'a StoredRow, column: &str) -> Option<&'a str> {
    match row.get(column)? {
        Stored::Text(text) => Some(text),
        _ => None,
    }
}

fn set_text(row: &mut StoredRow, column: &str, text: &str) {
    row_edits::set(row, column, row_edits::text(text));
}

/// The time in seconds.
fn now() -> f64 {
    clock::now() as f64 / 1000.0
}

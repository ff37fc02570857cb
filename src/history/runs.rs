//! Records runs: their transitions, label, group, outcome, cost and first task.

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, named_params};
use serde::Deserialize;

use super::database::{SourceRow, truncate};
use super::failures;
use crate::model::{Execution, Outcome, Report, Run};
use crate::monitor::privacy;
use crate::support::clock::{self, Millis};
use crate::support::secrets::SecretMask;

const MAX_TASK_BYTES: usize = 16 << 10;
pub const CUT_TASK_MARK: &str = "\n[The history keeps only the first 16 KiB of a task.]";

/// A change of a run's state. The names are stored, so they must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum RunTransition {
    Created,
    Started,
    Resumed,
    Yielded,
    Succeeded,
    Failed,
    TimedOut,
    Killed,
    /// The run ended, and its record does not say how.
    Ended,
    DeliverySuspended,
    Delivered,
}

/// The transitions that the run's present record shows. A resume overwrites them.
pub fn transitions(run: &Run) -> impl Iterator<Item = (Millis, RunTransition)> {
    let is_first_generation = run.generation <= 1;
    let start = if is_first_generation {
        RunTransition::Started
    } else {
        RunTransition::Resumed
    };
    let created = is_first_generation.then_some((run.created_at, RunTransition::Created));
    let suspended_at = run.attempts().suspended_at;
    let delivered_at = run.delivery.delivered_at;
    let all = [
        created,
        run.started_at().map(|at| (at, start)),
        run.ended_at().zip(ending(run)),
        suspended_at.map(|at| (at, RunTransition::DeliverySuspended)),
        delivered_at.map(|at| (at, RunTransition::Delivered)),
    ];
    all.into_iter().flatten()
}

fn ending(run: &Run) -> Option<RunTransition> {
    match &run.execution {
        Execution::Yielded(_) => Some(RunTransition::Yielded),
        Execution::Ended(ending) => Some(match ending.outcome {
            Outcome::Ok => RunTransition::Succeeded,
            Outcome::Error(_) => RunTransition::Failed,
            Outcome::Timeout => RunTransition::TimedOut,
            Outcome::Killed => RunTransition::Killed,
            Outcome::Unknown => RunTransition::Ended,
        }),
        _ => None,
    }
}

/// Whether a run is recorded. A store's old, settled runs are not, because there may be a million.
pub fn is_of_interest(
    connection: &Connection,
    source: SourceRow,
    report: &Report,
    index: usize,
) -> Result<bool> {
    let run = report.run(index);
    if !report.rows[index].settled || run.last_moment() >= source.first_recorded_at {
        return Ok(true);
    }
    let sql = "SELECT 1 FROM runs WHERE source = ? AND run = ?";
    let mut is_known = connection.prepare_cached(sql)?;
    Ok(is_known.exists((source.id, run.id.as_str()))?)
}

/// Returns whether the run's task is still to be recorded.
pub fn save(
    connection: &Connection,
    source: i64,
    report: &Report,
    index: usize,
    mask: &SecretMask,
) -> Result<bool> {
    let run = report.run(index);
    let outcome: Option<&str> = ending(run).map(Into::into);
    let mut upsert = connection.prepare_cached(
        "INSERT INTO runs (source, run, label, group_id, outcome, cost_usd, updated_at)
         VALUES (:source, :run, :label, :group, :outcome, :cost, :now)
         ON CONFLICT DO UPDATE SET outcome = :outcome, cost_usd = coalesce(:cost, cost_usd), updated_at = :now
         WHERE outcome IS NOT :outcome OR cost_usd IS NOT coalesce(:cost, cost_usd)",
    )?;
    upsert.execute(named_params! {
        ":source": source,
        ":run": run.id.as_str(),
        ":label": label(report, index),
        ":group": run.group(),
        ":outcome": outcome,
        ":cost": final_cost(report, index),
        ":now": clock::now(),
    })?;
    let sql = "INSERT OR IGNORE INTO transitions (source, run, at, kind) VALUES (?, ?, ?, ?)";
    let mut insert = connection.prepare_cached(sql)?;
    for (at, transition) in transitions(run) {
        insert.execute((source, run.id.as_str(), at, <&str>::from(transition)))?;
    }
    failures::save_failure(connection, source, report, index, mask)?;
    if privacy::is_personal(report) {
        return Ok(false);
    }
    let sql = "SELECT 1 FROM runs WHERE source = ? AND run = ? AND task IS NULL";
    Ok(connection
        .prepare_cached(sql)?
        .exists((source, run.id.as_str()))?)
}

/// A label that was made from a prompt in a person's own session is not kept.
pub fn label(report: &Report, index: usize) -> Option<&str> {
    let run = report.run(index);
    if privacy::is_personal(report) {
        run.public_label()
    } else {
        run.label.as_deref()
    }
}

/// The cost of a run whose turn has ended. Until then the cost changes too often to be recorded.
pub fn final_cost(report: &Report, index: usize) -> Option<f64> {
    report.run(index).ending()?;
    report.usage(index)?.cost_usd
}

/// Only the first task is kept, because a wake or a remedy replaces the task in the run's record.
pub fn save_task(connection: &Connection, source: i64, run: &Run, task: &str) -> Result<()> {
    let mut update = connection.prepare_cached(
        "UPDATE runs SET task = ?, task_run_id = ? WHERE source = ? AND run = ? AND task IS NULL",
    )?;
    let mut kept = truncate(task, MAX_TASK_BYTES).to_owned();
    if kept.len() < task.len() {
        kept += CUT_TASK_MARK;
    }
    update.execute((kept, run.run_id.as_str(), source, run.id.as_str()))?;
    Ok(())
}

/// The task of an earlier generation of the run.
pub fn earlier_task(connection: &Connection, source: i64, run: &Run) -> Result<Option<String>> {
    let mut query = connection.prepare_cached(
        "SELECT task FROM runs WHERE source = ? AND run = ? AND task_run_id != ? AND task != ''",
    )?;
    let task = query.query_row((source, run.id.as_str(), run.run_id.as_str()), |row| {
        row.get("task")
    });
    Ok(task.optional()?)
}

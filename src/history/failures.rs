//! Records the runs that failed and the gateways that crashed, and reads those of a period.

use anyhow::Result;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::database::truncate;
use crate::model::{GatewayStop, Id, Report};
use crate::monitor::privacy;
use crate::source::Address;
use crate::support::clock::Millis;
use crate::support::secrets::SecretMask;

const MAX_ERROR_BYTES: usize = 1024;

/// A run that ended with an error or a timeout. Its text is not yet safe for a terminal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedRun {
    pub source: Address,
    pub id: Id,
    pub label: Option<String>,
    pub at: Millis,
    /// `None` in a person's own session, and if release 0.1.0 recorded the failure.
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Crash {
    pub source: Address,
    /// The gateway's last sign of life.
    pub at: Millis,
    pub cut_off: Vec<Id>,
}

/// Call this after the run itself has been saved.
pub fn save_failure(
    connection: &Connection,
    source: i64,
    report: &Report,
    index: usize,
    mask: &SecretMask,
) -> Result<()> {
    let run = report.run(index);
    if let Some(error) = run.error() {
        let at = run.ended_at().unwrap_or(run.last_moment());
        // The history outlives the run's environment, whose keys an error can repeat. So the first text stays.
        let sql = "INSERT INTO failures (source, run, at, error) VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT DO UPDATE SET error = coalesce(error, ?4)";
        let masked = mask.apply(error);
        let kept = (!privacy::is_personal(report)).then(|| truncate(&masked, MAX_ERROR_BYTES));
        let row = (source, run.id.as_str(), at, kept);
        connection.prepare_cached(sql)?.execute(row)?;
    }
    Ok(())
}

/// The last stop of the source's gateway if that was a crash, and the runs that were cut off.
pub fn last_crash(report: &Report) -> Option<(GatewayStop, Vec<&Id>)> {
    let stop = report
        .gateway_life
        .last_stop
        .filter(|stop| stop.has_crashed)?;
    let while_down = report.rows.iter().filter(|row| row.cut_off_at.is_some());
    let after_restart = report.restart.iter().flat_map(|restart| &restart.rows);
    let cut_off = while_down
        .map(|row| &row.run.id)
        .chain(after_restart.map(|&index| &report.run(index).id));
    Some((stop, cut_off.collect()))
}

/// A restart erases some evidence of the crash, so a later report only adds to what is known.
pub fn save_crash(connection: &Connection, source: i64, report: &Report) -> Result<()> {
    if let Some((stop, cut_off)) = last_crash(report) {
        let cut_off = serde_json::to_string(&cut_off)?;
        connection.execute(
            "INSERT INTO crashes (source, gateway_started_at, at, cut_off_runs) VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT DO UPDATE SET at = max(at, ?3), cut_off_runs = (SELECT json_group_array(value)
                 FROM (SELECT value FROM json_each(cut_off_runs) UNION SELECT value FROM json_each(?4)))",
            (source, stop.started_at, stop.last_alive_at, cut_off),
        )?;
    }
    Ok(())
}

pub fn failed_runs_since(
    connection: &Connection,
    source: i64,
    address: &Address,
    from: Millis,
) -> Result<Vec<FailedRun>> {
    let mut query = connection.prepare_cached(
        "SELECT run, label, at, error FROM failures JOIN runs USING (source, run)
         WHERE source = ? AND at >= ?",
    )?;
    let failures = query.query_and_then((source, from), |row| {
        Ok(FailedRun {
            source: address.clone(),
            id: row.get::<_, String>("run")?.into(),
            label: row.get("label")?,
            at: row.get("at")?,
            error: row.get("error")?,
        })
    })?;
    failures.collect()
}

pub fn crashes_since(
    connection: &Connection,
    source: i64,
    address: &Address,
    from: Millis,
) -> Result<Vec<Crash>> {
    let sql = "SELECT at, cut_off_runs FROM crashes WHERE source = ? AND at >= ?";
    let mut query = connection.prepare_cached(sql)?;
    let crashes = query.query_and_then((source, from), |row| {
        Ok(Crash {
            source: address.clone(),
            at: row.get("at")?,
            cut_off: serde_json::from_str(&row.get::<_, String>("cut_off_runs")?)?,
        })
    })?;
    crashes.collect()
}

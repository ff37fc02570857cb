//! The demo's databases. They have only those of OpenClaw's tables and columns that we use.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, TransactionBehavior, params};
use serde_json::json;

use super::run::DemoRun;
use super::simulation::SLOTS;
use crate::support::files;

const STATE: &str = "state/openclaw.sqlite";
const AGENT: &str = "agents/main/agent/openclaw-agent.sqlite";

const TABLES: &str = "
    PRAGMA main.journal_mode = WAL;
    PRAGMA agent.journal_mode = WAL;
    PRAGMA user_version = 15;
    CREATE TABLE schema_meta (meta_key TEXT PRIMARY KEY, schema_version INTEGER, app_version TEXT);
    INSERT INTO schema_meta VALUES ('primary', 15, '2026.9.2');
    CREATE TABLE subagent_runs (run_id TEXT PRIMARY KEY, child_session_key TEXT, controller_session_key TEXT,
        requester_session_key TEXT, created_at INTEGER, payload_json TEXT);
    CREATE TABLE task_runs (task_id TEXT PRIMARY KEY, runtime TEXT, run_id TEXT, label TEXT, task TEXT,
        requester_session_key TEXT, child_session_key TEXT, status TEXT, delivery_status TEXT, notify_policy TEXT,
        created_at INTEGER, started_at INTEGER, ended_at INTEGER, last_event_at INTEGER, cleanup_after INTEGER,
        error TEXT, terminal_summary TEXT, terminal_outcome TEXT);
    CREATE TABLE agent.session_nodes (session_key TEXT PRIMARY KEY, current_session_id TEXT, entry_json TEXT);
    CREATE TABLE agent.transcript_events (seq INTEGER PRIMARY KEY, session_id TEXT, event_json TEXT);
    CREATE INDEX agent.transcript_events_by_session ON transcript_events (session_id, seq);";

pub struct DemoStore(Connection);

impl DemoStore {
    pub fn create(dir: &Path) -> Result<Self> {
        let is_empty = fs::read_dir(dir).map_or(true, |mut files| files.next().is_none());
        ensure!(
            is_empty,
            "{} is not empty, and the demo overwrites nothing",
            dir.display()
        );
        for database in [STATE, AGENT] {
            files::create_private_dir(dir.join(database).parent().unwrap_or(dir))?;
        }
        let config = json!({"tools": {"swarm": {"maxConcurrent": SLOTS}}});
        fs::write(dir.join("openclaw.json"), config.to_string())?;
        let store = Self::open(dir)?;
        store.0.execute_batch(TABLES)?;
        Ok(store)
    }

    pub fn open(dir: &Path) -> Result<Self> {
        let connection = Connection::open(dir.join(STATE))?;
        connection.execute(
            "ATTACH ? AS agent",
            [dir.join(AGENT)
                .to_str()
                .context("the demo's path is not UTF-8")?],
        )?;
        connection
            .execute_batch("PRAGMA main.synchronous = OFF; PRAGMA agent.synchronous = OFF")?;
        Ok(Self(connection))
    }

    /// Reads all runs, and stores those that `change` returns, in one transaction.
    pub fn update(&mut self, change: impl FnOnce(&[DemoRun]) -> Vec<DemoRun>) -> Result<()> {
        let transaction = self
            .0
            .transaction_with_behavior(TransactionBehavior::Immediate)?;
        let load = |json: rusqlite::Result<String>| {
            Ok(DemoRun {
                record: serde_json::from_str(&json?)?,
                new_messages: Vec::new(),
            })
        };
        let all = transaction
            .prepare("SELECT payload_json FROM subagent_runs")?
            .query_map([], |row| row.get(0))?
            .map(load)
            .collect::<Result<Vec<_>>>()?;
        change(&all)
            .iter()
            .try_for_each(|run| save(&transaction, run))?;
        Ok(transaction.commit()?)
    }
}

fn save(connection: &Connection, run: &DemoRun) -> Result<()> {
    let id = run.text("runId");
    let session = run.session();
    let requester = run.text("requesterSessionKey");
    let created = run.record["createdAt"].as_i64();
    connection.execute(
        "INSERT INTO subagent_runs VALUES (?1, ?2, ?3, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET payload_json = ?5",
        params![id, session, requester, created, run.record.to_string()],
    )?;
    // A yield leaves the task running.
    let ended = if run.has("pauseReason") {
        None
    } else {
        run.execution_time("endedAt")
    };
    let status = match (run.status("execution"), ended) {
        ("queued", _) => "queued",
        (_, None) => "running",
        (_, Some(_)) if run.text("endedReason") == "subagent-error" => "failed",
        (_, Some(_)) => "succeeded",
    };
    let delivery = match run.status("delivery") {
        "not_required" => "not_applicable",
        "suspended" => "failed",
        other => other,
    };
    connection.execute(
        "REPLACE INTO task_runs VALUES ('task-' || ?1, 'subagent', ?1, ?2, ?3, ?4, ?5, ?6, ?7, 'done_only',
            ?8, ?9, ?10, coalesce(?10, ?9, ?8), NULL, NULL, NULL, NULL)",
        params![id, run.text("label"), run.text("task"), requester, session, status, delivery, created, run.execution_time("startedAt"), ended],
    )?;
    connection.execute(
        "REPLACE INTO session_nodes VALUES (?, ?, '{}')",
        [session, id],
    )?;
    for message in &run.new_messages {
        let event = json!({"type": "message", "message": message}).to_string();
        connection.execute(
            "INSERT INTO transcript_events VALUES (NULL, ?, ?)",
            [id, &event],
        )?;
    }
    Ok(())
}

//! What OpenClaw records of its Codex harness: each session's thread, and the sub-agents that
//! Codex has started. Up to 2026.9.6 those are tasks, and later they are in their parent's binding.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use foldhash::HashMap;
use rusqlite::{Connection, Row};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::files::StateFiles;
use crate::model::native::openclaw::Ledger;
use crate::model::{
    Attempts, Completion, Delivery, DeliveryStatus, Ending, Execution, Id, Outcome, Role, Run,
    Snapshot,
};
use crate::runtimes::nested_rows::{GuestHome, OwnerRecords, THREAD_PREFIX};
use crate::storage::decode::column::{text, time};
use crate::storage::decode::field::shorten;
use crate::storage::sqlite;
use crate::support::clock::Millis;
use crate::support::files;

/// Each agent has a home of its own here, unless the harness shares the user's.
const PRIVATE_HOME: &str = "agent/codex-home";
const BINDINGS: &str = "
    SELECT entry_key, value_json, created_at FROM plugin_state_entries
    WHERE plugin_id = 'codex' AND namespace = 'app-server-thread-bindings'";
const TASKS: &str =
    "SELECT * FROM task_runs WHERE run_id GLOB 'codex-thread:*' ORDER BY created_at";

#[derive(Default)]
pub struct CodexThreads {
    /// OpenClaw's session for each top-level thread. The key of a deleted session is empty.
    pub owners: BTreeMap<Id, Id>,
    /// The homes besides the agents' own.
    shared_homes: Vec<GuestHome>,
    /// The latest record of each sub-agent, with its result.
    pub children: BTreeMap<Id, (Run, Option<String>)>,
}

impl CodexThreads {
    pub fn read(files: &StateFiles, snapshot: &Snapshot) -> Result<Self> {
        let mut threads = Self::default();
        if !super::state_db::path(&files.dir).is_file() {
            return Ok(threads);
        }
        files.read_state(|connection| {
            let has_table =
                |name| sqlite::columns(connection, name).map(|columns| !columns.is_empty());
            if snapshot.context.native.openclaw.ledger != Ledger::Frozen && has_table("task_runs")?
            {
                let mut query = connection.prepare_cached(TASKS)?;
                let mut rows = query.query([])?;
                while let Some(row) = rows.next()? {
                    threads.add_task(row);
                }
            }
            if has_table("plugin_state_entries")? {
                threads.add_bindings(connection, snapshot)?;
            }
            Ok(())
        })?;
        Ok(threads)
    }

    pub fn into_records(mut self, state_dir: &Path) -> OwnerRecords {
        self.owners.retain(|_, owner| !owner.is_empty());
        let mut records = OwnerRecords {
            runs: self.children.into_values().map(|(run, _)| run).collect(),
            owners: self.owners,
            ..OwnerRecords::default()
        };
        if !records.owners.is_empty() {
            let homes =
                files::entries(&state_dir.join("agents")).map(|agent| agent.join(PRIVATE_HOME));
            let used = homes.filter(|home| home.join("sessions").is_dir());
            records.homes.extend(used.map(GuestHome::PrivateCodex));
            self.shared_homes.retain(|home| match home {
                GuestHome::SharedCodex(Some(home)) => home.is_dir(),
                _ => records.homes.is_empty(),
            });
            records.homes.extend(self.shared_homes);
        }
        records
    }

    /// A task that is at work is left out, because the task ledger gives it a row.
    fn add_task(&mut self, row: &Row) {
        let text = |name: &str| row.get::<_, String>(name).unwrap_or_default();
        let optional_text = |name: &str| Some(text(name)).filter(|found| !found.is_empty());
        let time = |name: &str| time(row, row.as_ref().column_index(name).ok()?);
        let session = Id::from(text("requester_session_key"));
        let detail: Value = serde_json::from_str(&text("detail_json")).unwrap_or_default();
        self.add_owner(&detail["nativeHistory"]["parentThreadId"], &session);

        let mut run = new_run(&text("run_id"), session, time("created_at").unwrap_or(0));
        let status = text("status");
        if matches!(&*status, "queued" | "running") {
            self.children.remove(&run.id);
            return;
        }
        run.label = optional_text("label").map(|label| shorten(&label));
        let error = optional_text("error").map(|error| shorten(&error));
        let result = optional_text("terminal_summary");
        end(&mut run, &status, time("ended_at"), result.as_deref());
        run.delivery = Delivery {
            status: match &*text("delivery_status") {
                "delivered" => DeliveryStatus::Delivered,
                "pending" | "session_queued" => DeliveryStatus::Pending,
                "failed" | "parent_missing" => DeliveryStatus::Failed,
                _ => DeliveryStatus::Unknown,
            },
            attempts: error.map(|error| {
                Box::new(Attempts {
                    last_error: Some(error),
                    ..Attempts::default()
                })
            }),
            ..Delivery::default()
        };
        self.children.insert(run.id.clone(), (run, result));
    }

    fn add_bindings(&mut self, connection: &Connection, snapshot: &Snapshot) -> Result<()> {
        let mut sessions = None;
        let mut query = connection.prepare_cached(BINDINGS)?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            let sessions = sessions.get_or_insert_with(|| sessions_by_hash(snapshot));
            let session = sessions.get(text(row, 0).rsplit(':').next().unwrap_or_default());
            let session = session.cloned().unwrap_or_default();
            let stored: Value = serde_json::from_str(&text(row, 1)).unwrap_or_default();
            let binding = &stored["binding"];
            self.add_owner(&binding["threadId"], &session);
            let home = binding["rolloutPath"].as_str().and_then(home_of);
            if !home
                .as_ref()
                .is_some_and(|home| home.ends_with(PRIVATE_HOME))
            {
                self.shared_homes.push(GuestHome::SharedCodex(home));
            }
            let lists = [&stored, binding]
                .map(|record| &record["nativeSubagentAssignments"]["assignments"]);
            for assignment in lists.into_iter().filter_map(Value::as_array).flatten() {
                self.add_assignment(assignment, &session, time(row, 2).unwrap_or(0));
            }
        }
        Ok(())
    }

    /// An assignment has no time of its start, and is deleted once its result was handed over.
    fn add_assignment(&mut self, assignment: &Value, session: &Id, written_at: Millis) {
        let thread = assignment["childThreadId"].as_str();
        let Some(thread) = thread.filter(|_| !session.is_empty()) else {
            return;
        };
        self.add_owner(&assignment["owner"]["parentThreadId"], session);
        let completion = &assignment["recordedCompletion"];
        let ended_at = completion["completedAt"].as_f64().map(|at| at as Millis);
        let id = format!("{THREAD_PREFIX}{thread}");
        let mut run = new_run(&id, session.clone(), ended_at.unwrap_or(written_at));
        let result = completion["result"].as_str();
        if let Some(status) = completion["status"].as_str() {
            end(&mut run, status, ended_at, result);
        }
        let child = (run.clone(), result.map(Into::into));
        self.children.insert(run.id, child);
    }

    fn add_owner(&mut self, thread: &Value, session: &Id) {
        if let Some(thread) = thread.as_str() {
            let owner = self.owners.entry(thread.into()).or_default();
            if !session.is_empty() {
                *owner = session.clone();
            }
        }
    }
}

/// The key of a binding ends with a hash of its session's key.
fn sessions_by_hash(snapshot: &Snapshot) -> HashMap<String, Id> {
    let hash = |session: &Id| BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(session.as_bytes()));
    let sessions = snapshot.runs.iter().map(|run| &run.session);
    sessions
        .map(|session| (hash(session), session.clone()))
        .collect()
}

/// A thread's file is in `HOME/sessions/YEAR/MONTH/DAY`.
fn home_of(file: &str) -> Option<PathBuf> {
    let mut folders = Path::new(file).ancestors();
    let sessions = folders.find(|folder| folder.ends_with("sessions"))?;
    sessions.parent().map(Into::into)
}

/// The id of a later turn's task has that turn after the thread.
fn new_run(task_run_id: &str, requester: Id, created_at: Millis) -> Run {
    let id = Id::from(task_run_id.split(":turn:").next().unwrap_or_default());
    Run {
        run_id: id.clone(),
        session: id.clone(),
        id,
        generation: 1,
        runtime: Some("codex".into()),
        requester,
        created_at,
        role: Role::Announce,
        execution: Execution::Running {
            started_at: created_at,
        },
        delivery: Delivery {
            status: DeliveryStatus::Pending,
            ..Delivery::default()
        },
        ..Run::default()
    }
}

fn end(run: &mut Run, status: &str, ended_at: Option<Millis>, result: Option<&str>) {
    let ended_at = ended_at.unwrap_or(run.created_at);
    run.execution = Execution::Ended(Ending {
        started_at: Some(run.created_at),
        ended_at,
        outcome: match status {
            "succeeded" => Outcome::Ok,
            "failed" => Outcome::Error(result.map(shorten)),
            "timed_out" => Outcome::Timeout,
            "cancelled" => Outcome::Killed,
            _ => Outcome::Unknown,
        },
    });
    run.closed_at = Some(ended_at);
    run.completion = Completion {
        captured_at: result.map(|_| ended_at),
        result_bytes: result.map_or(0, |text| text.len() as u32),
        ..Completion::default()
    };
}

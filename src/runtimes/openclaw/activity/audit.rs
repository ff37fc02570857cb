//! What the state database says about running runs: their audit rows and their approvals.
//!
//! Audit rows lag, and can be switched off. They are the only sign of a tool call on a CLI backend,
//! whose transcript gets nothing until the turn ends.

use std::sync::Arc;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use rusqlite::Connection;

use crate::model::{Context, Gateway, Id, Run};
use crate::runtimes::openclaw::files::StateFiles;
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::runtimes::openclaw::transcript::{tool_name, with_known_name};
use crate::storage::decode::column::{optional_text, text, time};
use crate::storage::decode::{field, json_objects};
use crate::storage::sqlite;
use crate::support::clock::Millis;
use crate::transcript::CallEvent;
use crate::transcript::activity::{LifeSigns, PendingApproval};

/// An open call is looked for in this many of a session's newest audit rows.
const ROWS_PER_SESSION: u32 = 64;
const MAX_APPROVALS: u32 = 10_000;

json_objects! {
    StoredPresentation { command_text title }
}

#[derive(Default)]
struct AuditedCalls {
    /// Each call that has no finish, with its start time, oldest first.
    open: Vec<(CallEvent, Millis)>,
    last_at: Option<Millis>,
}

#[derive(Default)]
pub struct AuditTail {
    /// The sessions of the running runs.
    sessions: HashSet<Id>,
    /// The version of the state database when their rows were read.
    version: Option<u64>,
    /// The newest `sequence` that has been seen.
    cursor: i64,
    calls: HashMap<Id, AuditedCalls>,
    /// Each session's pending approvals, oldest first.
    approvals: HashMap<Id, Vec<PendingApproval>>,
}

impl AuditTail {
    pub fn follow<'a>(&mut self, runs: impl Iterator<Item = &'a Arc<Run>>) {
        let live = runs.filter(|run| run.is_live());
        self.sessions = live.map(|run| run.executing_session().clone()).collect();
        self.version = None;
    }

    /// Before 2026.6 there is no state database.
    pub fn refresh(&mut self, files: &StateFiles) {
        if self.sessions.is_empty() {
            return;
        }
        let version = files.state_version().ok();
        if version.is_none() || version == self.version {
            return;
        }
        if let Err(error) = files.read_state(|connection| self.read(connection)) {
            tracing::debug!("the audit rows cannot be read, so only transcripts count: {error:#}");
            self.calls.clear();
            self.approvals.clear();
        }
        self.version = version;
    }

    pub fn life_signs(&self, run: &Run, context: &Context) -> LifeSigns {
        let session = run.executing_session();
        let calls = self.calls.get(session);
        LifeSigns {
            is_stopped: context.gateway == Gateway::Down,
            process_started_at: context.native.openclaw.booted_at,
            last_at: run.task().map(|task| task.last_event_at),
            open_calls: calls.map(|calls| calls.open.clone()).unwrap_or_default(),
            last_call_at: calls.and_then(|calls| calls.last_at),
            approvals: self.approvals.get(session).cloned().unwrap_or_default(),
            ..LifeSigns::default()
        }
    }

    /// Reads the rows of the sessions that are new, or that have new rows.
    fn read(&mut self, connection: &Connection) -> Result<()> {
        let sessions = &self.sessions;
        self.approvals = pending_approvals(connection)?;
        if !sqlite::has_table(connection, "audit_events")? {
            self.calls.clear();
            return Ok(());
        }
        let sql = "SELECT coalesce(max(sequence), 0) FROM audit_events";
        let newest: i64 = (connection.prepare_cached(sql)?).query_row([], |row| row.get(0))?;
        self.calls.retain(|session, _| sessions.contains(session));
        if newest < self.cursor {
            self.calls.clear();
        }
        if !self.calls.is_empty() {
            let sql = "SELECT session_key FROM audit_events WHERE sequence > ?";
            let mut query = connection.prepare_cached(sql)?;
            let mut rows = query.query([self.cursor])?;
            while let Some(row) = rows.next()? {
                self.calls.remove(&*text(row, 0));
            }
        }
        self.cursor = newest;
        for session in sessions {
            if !self.calls.contains_key(session) {
                let calls = audited_calls(connection, session)?;
                self.calls.insert(session.clone(), calls);
            }
        }
        Ok(())
    }
}

fn audited_calls(connection: &Connection, session: &str) -> Result<AuditedCalls> {
    let mut query = connection.prepare_cached(
        "SELECT action, tool_call_id, tool_name, occurred_at FROM audit_events
        WHERE session_key = ? ORDER BY sequence DESC LIMIT ?",
    )?;
    let mut rows = query.query((session, ROWS_PER_SESSION))?;
    let mut calls = AuditedCalls::default();
    let mut finished = Vec::new();
    while let Some(row) = rows.next()? {
        let call_id = text(row, "tool_call_id").into_owned();
        let at = time(row, "occurred_at");
        match &*text(row, "action") {
            "tool.action.finished" => finished.push(call_id),
            "tool.action.started" if finished.contains(&call_id) => {}
            "tool.action.started" => {
                let call = CallEvent {
                    tool: field::shorten(&text(row, "tool_name")).into(),
                    ..CallEvent::default()
                };
                calls
                    .open
                    .insert(0, (with_known_name(call), at.unwrap_or(0)));
            }
            _ => continue,
        }
        calls.last_at = calls.last_at.max(at);
    }
    Ok(calls)
}

/// How many tool calls the session's audit rows show.
pub fn count_calls(connection: &Connection, session: &str) -> Result<u64> {
    let mut query = connection.prepare_cached(
        "SELECT count(*) FROM audit_events WHERE session_key = ? AND action = 'tool.action.started'",
    )?;
    let count: i64 = query.query_row([session], |row| row.get(0))?;
    Ok(count.unsigned_abs())
}

fn pending_approvals(connection: &Connection) -> Result<HashMap<Id, Vec<PendingApproval>>> {
    let mut approvals = HashMap::<Id, Vec<PendingApproval>>::default();
    if !sqlite::has_table(connection, "operator_approvals")? {
        return Ok(approvals);
    }
    let mut query = connection.prepare_cached(
        "SELECT source_session_key, coalesce(source_tool_name, kind) AS tool, presentation_json, created_at_ms, expires_at_ms
        FROM operator_approvals WHERE status = 'pending' ORDER BY created_at_ms LIMIT ?",
    )?;
    let mut rows = query.query([MAX_APPROVALS])?;
    while let Some(row) = rows.next()? {
        let Some(session) = optional_text(row, "source_session_key") else {
            continue;
        };
        let json = text(row, "presentation_json");
        let shown: StoredPresentation = field::object(&json).unwrap_or_default();
        let approval = PendingApproval {
            tool: Some(tool_name(&text(row, "tool")).into()),
            command: shown.command_text.or(shown.title).short_text(),
            since: Some(time(row, "created_at_ms").unwrap_or(0)),
            expires_at: time(row, "expires_at_ms"),
        };
        approvals.entry(session.into()).or_default().push(approval);
    }
    Ok(approvals)
}

//! `subagents` lists or cancels the caller's runs. It gives each run the same status as the monitor.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::arguments;
use super::reply::{Forbidden, ToolReply};
use super::request::ToolRequest;
use crate::model::{self, Outcome, Runtime, Snapshot};
use crate::runtimes::engine::runtime::{self, EngineRuntime};
use crate::runtimes::engine::state::run::{EngineRun, run_id_of_session};
use crate::runtimes::engine::swarm_rows::LoadScope;
use crate::runtimes::engine::{store, turn_file};
use crate::support::clock::{self, DAY, MINUTE, Millis};
use crate::support::text::{clip, line, span};

const DEFAULT_RECENT_MINUTES: f64 = 30.0;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SubagentsArguments {
    /// What to do; list by default.
    action: Option<SubagentsAction>,
    /// The runId to cancel.
    #[serde(default, deserialize_with = "arguments::name")]
    task_id: Option<String>,
    /// How far back to list finished runs; 30 by default, and at most 1440.
    #[serde(default, deserialize_with = "arguments::non_negative")]
    recent_minutes: Option<f64>,

    // OpenClaw also accepts `taskId` under these two names.
    #[serde(default, deserialize_with = "arguments::name")]
    #[schemars(skip)]
    run_id: Option<String>,
    #[serde(default, deserialize_with = "arguments::name")]
    #[schemars(skip)]
    target: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum SubagentsAction {
    #[serde(alias = "")]
    List,
    #[serde(alias = "kill")]
    Cancel,
}

pub fn call(request: &ToolRequest, arguments: SubagentsArguments) -> Result<ToolReply> {
    let body = match arguments.action.unwrap_or(SubagentsAction::List) {
        SubagentsAction::List => {
            let minutes = arguments.recent_minutes.unwrap_or(DEFAULT_RECENT_MINUTES);
            let mut body = list(request, ((minutes * MINUTE as f64) as Millis).min(DAY))?;
            if let Some(limit) = request.limit {
                limit.shorten_lists(&mut body, &["tasks", "recent", "active"]);
            }
            body
        }
        SubagentsAction::Cancel => {
            let target = arguments.task_id.or(arguments.run_id).or(arguments.target);
            cancel(request, &target.context("taskId is required")?)?
        }
    };
    Ok(body.into())
}

/// `active` and `recent` have the caller's children, and `tasks` has all its descendants.
fn list(request: &ToolRequest, recent_for: Millis) -> Result<Value> {
    let db = &request.engine.db;
    let now = clock::now();
    let mut summaries = store::summaries_under(db, &request.root, now - recent_for)?;
    summaries.retain(|summary| summary.run.is_under(&request.session));
    let runs = summaries.iter().map(|summary| Arc::new(summary.to_model()));
    let snapshot = Snapshot {
        runs: runs.collect(),
        context: runtime::context(),
    };
    let report = model::judge(Arc::new(snapshot), &EngineRuntime, now);

    let mut active = Vec::new();
    let mut recent = Vec::new();
    let mut tasks = Vec::new();
    let mut text = String::new();
    for (index, run) in summaries.iter().map(|summary| &summary.run).enumerate() {
        let surfaces = EngineRuntime.surfaces(&report, index);
        let [list_status, task_status, _] = surfaces.texts();
        tasks.push(task_entry(run, task_status));
        if run.parent() != &*request.session {
            continue;
        }
        let spec = store::spec(db, run)?;
        let name = report.run(index).name();
        let number = active.len() + recent.len() + 1;
        let status = list_status.unwrap_or_default();
        let duration = run.started_at.and(report.run(index).duration(now));
        let duration = duration.unwrap_or(0);
        text += &format!("{number}. {} ({}) {status}\n", line(name), span(duration));
        let entry = without_nulls(json!({
            "index": number,
            "runId": run.id,
            "sessionKey": run.session(),
            "label": name,
            "task": clip(spec.task.trim(), 72),
            "status": status,
            "pendingDescendants": report.rows[index].pending_descendants,
            "runtime": span(duration),
            "runtimeMs": duration,
            "model": spec.model,
            "totalTokens": run.usage.map(|usage| usage.input_tokens + usage.output_tokens),
            "startedAt": run.started_at,
            "endedAt": run.end().map(|end| end.at),
        }));
        if run.is_finished() {
            recent.push(entry);
        } else {
            active.push(entry);
        }
    }
    Ok(json!({
        "status": "ok",
        "action": "list",
        "requesterSessionKey": request.session,
        "callerSessionKey": request.session,
        "callerIsSubagent": request.run.is_some(),
        "total": active.len() + recent.len(),
        "taskTotal": tasks.len(),
        "tasks": tasks,
        "active": active,
        "recent": recent,
        "text": text,
    }))
}

fn task_entry(run: &EngineRun, status: Option<&str>) -> Value {
    // OpenClaw's tool and its task ledger have different words for this status.
    let status = match status {
        Some("succeeded") => Some("completed"),
        other => other,
    };
    let error = run.end().and_then(|end| end.error());
    without_nulls(json!({
        "taskId": run.id,
        "runtime": "subagent",
        "status": status,
        "label": run.label,
        "error": error.map(|error| clip(error, 200)),
    }))
}

fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

fn cancel(request: &ToolRequest, target: &str) -> Result<Value> {
    let engine = request.engine;
    let id = run_id_of_session(target).unwrap_or(target);
    let summary = store::summary(&engine.db, id)?;
    ensure!(
        summary.is_some_and(|summary| summary.run.is_under(&request.session)),
        Forbidden("taskId names no run under this session".into())
    );
    let ids = [id];
    let scope = LoadScope::with_runs(&ids).and_whole_queues();
    let read_turn = |token: &str| turn_file::read_end(&engine.dir, token);
    let (ended, killed) = engine.change(&request.root, scope, |swarm| {
        let ended = swarm.stop(id, Outcome::Killed, &read_turn);
        Ok((ended, swarm.turns_to_kill.clone()))
    })?;
    engine.await_supervisors_of(&killed);
    if ended == 0 {
        return Ok(json!({
            "status": "error",
            "taskId": id,
            "found": true,
            "cancelled": false,
            "reason": "it has already ended",
        }));
    }
    Ok(json!({
        "status": "cancelled",
        "taskId": id,
        "found": true,
        "cancelled": true,
        "ended": ended,
    }))
}

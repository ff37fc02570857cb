//! `subagents`: list and cancel. The list is worded by the same code as the monitor's surfaces.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{Call, Fields, Forbidden, Reply};
use crate::engine::runtime::EngineRuntime;
use crate::engine::state::run::{Job, run_of};
use crate::engine::store::{self, Need};
use crate::engine::turn_file;
use crate::model::{Outcome, Runtime, Snapshot};
use crate::support::clock::{self, DAY, MINUTE, Millis};
use crate::support::text::{clip, line, span};

impl Call<'_> {
    pub(super) fn subagents(&self, mut fields: Fields) -> Result<Reply> {
        let action = fields.name("action")?;
        let minutes = fields.number("recentMinutes")?.unwrap_or(30.0);
        let target = fields
            .name("taskId")?
            .or(fields.name("runId")?)
            .or(fields.name("target")?);
        fields.finish()?;
        match action.as_deref().unwrap_or("list") {
            "list" => self.list(((minutes * MINUTE as f64) as Millis).min(DAY)),
            "cancel" | "kill" => self.cancel(&target.context("taskId is required")?),
            _ => bail!("action must be list or cancel"),
        }
    }

    fn list(&self, recent_for: Millis) -> Result<Reply> {
        let (db, now) = (&self.engine.db, clock::now());
        let mut jobs = store::jobs_under(db, &self.root, now - recent_for)?;
        jobs.retain(|job| job.is_under(&self.session));
        let snapshot = Snapshot {
            runs: jobs.iter().map(|job| Arc::new(job.project())).collect(),
            context: crate::engine::runtime::context(),
        };
        let report = crate::model::judge(Arc::new(snapshot), &EngineRuntime, now);

        let (mut active, mut recent, mut tasks) = (Vec::new(), Vec::new(), Vec::new());
        let mut text = String::new();
        for (index, job) in jobs.iter().enumerate() {
            let surfaces = EngineRuntime.surfaces(&report, index);
            let [listed, task_status, _] = surfaces.texts();
            tasks.push(task(job, task_status));
            if job.requester() != &*self.session {
                continue;
            }
            let (run, brief) = (report.run(index), store::brief(db, job)?);
            let (number, status) = (active.len() + recent.len() + 1, listed.unwrap_or_default());
            let runtime = job.started_at.and(run.duration(now)).unwrap_or(0);
            text += &format!(
                "{number}. {} ({}) {status}\n",
                line(run.name()),
                span(runtime)
            );
            let mut entry = json!({
                "index": number,
                "runId": job.id,
                "sessionKey": job.session(),
                "label": run.name(),
                "task": clip(brief.task.trim(), 72),
                "status": status,
                "pendingDescendants": report.rows[index].pending_descendants,
                "runtime": span(runtime),
                "runtimeMs": runtime,
                "model": brief.model,
                "totalTokens": job.usage.as_ref().map(|it| it.input_tokens + it.output_tokens),
                "startedAt": job.started_at,
                "endedAt": job.finish().map(|finish| finish.at),
            });
            drop_nulls(&mut entry);
            if job.finish().is_some() {
                &mut recent
            } else {
                &mut active
            }
            .push(entry);
        }
        Ok(json!({
            "status": "ok",
            "action": "list",
            "requesterSessionKey": self.session,
            "callerSessionKey": self.session,
            "callerIsSubagent": self.job.is_some(),
            "total": active.len() + recent.len(),
            "taskTotal": tasks.len(),
            "tasks": tasks,
            "active": active,
            "recent": recent,
            "text": text,
        })
        .into())
    }

    fn cancel(&self, target: &str) -> Result<Reply> {
        let (engine, id) = (self.engine, run_of(target).unwrap_or(target));
        let ours = store::job(&engine.db, id)?.is_some_and(|job| job.is_under(&self.session));
        ensure!(
            ours,
            Forbidden("taskId names no run under this session".into())
        );
        let need = Need {
            run: Some(id),
            whole_queue: true,
        };
        let ended = engine.change(&self.root, need, |swarm| {
            Ok(swarm.stop(id, Outcome::Killed, &|token| {
                turn_file::said(&engine.dir, token)
            }))
        })?;
        Ok(match ended {
            0 => json!({"status": "error", "taskId": id, "found": true, "cancelled": false, "reason": "it has already ended"}),
            _ => json!({"status": "cancelled", "taskId": id, "found": true, "cancelled": true, "ended": ended}),
        }
        .into())
    }
}

fn task(job: &Job, status: Option<&str>) -> Value {
    let error = job
        .project()
        .ending()
        .and_then(|ending| match &ending.outcome {
            Outcome::Error(error) => Some(clip(error.as_deref()?, 200).into_owned()),
            _ => None,
        });
    let mut task = json!({
        "taskId": job.id,
        "runtime": "subagent",
        // OpenClaw's tool has its own word for this one.
        "status": if status == Some("succeeded") { Some("completed") } else { status },
        "label": job.label,
        "error": error,
    });
    drop_nulls(&mut task);
    task
}

fn drop_nulls(object: &mut Value) {
    if let Value::Object(fields) = object {
        fields.retain(|_, value| !value.is_null());
    }
}

//! The JSON that scripts read. Fields may be added; none is removed or changes its meaning.

use serde::Serialize;
use serde_json::{Value, json};

use super::activity_json;
use crate::model::inbox::Inbox;
use crate::model::{Execution, Finding, Flaw, Outcome, Report, Role, Run};
use crate::monitor::Watched;
use crate::source::Address;

pub const SCHEMA: u32 = 1;

/// Serialises a sequence item by item, so that a large store is never held as JSON.
pub struct Lazy<Make>(pub Make);

impl<Make: Fn() -> Items, Items: Iterator<Item = Value>> Serialize for Lazy<Make> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

pub fn source(watched: &Watched) -> Value {
    let Watched {
        address,
        report,
        failure,
    } = watched;
    let context = report.as_deref().map(Report::context);
    json!({
        "name": address.to_string(),
        "kind": context.map_or(&address.runtime, |context| &context.runtime),
        "dir": address.dir.to_string_lossy(),
        "host": address.host,
        "release": context.map(|context| &context.release),
        "gateway": context.map(|context| context.gateway.word()),
        "runs": report.as_ref().map(|report| report.counts.runs),
        "starting": report.as_ref().map(|report| report.gateway_life.is_starting),
        "cutOff": report.as_ref().map(|report| report.counts.cut_off),
        "restart": report.as_deref().and_then(restart),
        "warnings": context.map_or(&[][..], |context| &context.warnings),
        "error": failure.as_ref().map(|failure| &failure.cause),
    })
}

fn restart(report: &Report) -> Option<Value> {
    let restart = report.restart.as_ref()?;
    let ids: Vec<_> = restart
        .rows
        .iter()
        .map(|&index| &report.run(index).id)
        .collect();
    Some(json!({"at": restart.at, "cutOff": ids}))
}

pub fn run(address: &Address, report: &Report, index: usize) -> Value {
    let row = &report.rows[index];
    let run = &*row.run;
    let role = match run.role {
        Role::Collector(_) => "collector",
        Role::Announce => "announce",
        Role::Quiet => "quiet",
        Role::Session { .. } => "session",
    };
    json!({
        "id": run.id,
        "runId": run.run_id,
        "source": address.to_string(),
        "runtime": report.runtime_of(run),
        "label": run.label,
        "parent": row.parent.map(|parent| &report.run(parent).id),
        "role": role,
        "generation": run.generation,
        "sessionKey": run.session,
        "requesterSessionKey": run.requester,
        "groupId": run.collector().map(|collector| &collector.group),
        "project": run.project(),
        "createdAt": run.first_created_at(),
        "execution": execution(run),
        "cutOffAt": row.cut_off_at,
        "activity": run.is_live().then(|| activity_json::activity(report, index)),
        "completion": completion(run),
        "inbox": inbox(report, index),
        "pendingDescendants": row.pending_descendants,
        "surfaces": surfaces(report, index),
        "verdict": row.verdict,
        "abandoned": row.abandoned,
        "findings": report.codes_of(index).collect::<Vec<_>>(),
        "blockedBy": report.finding_of(index).filter(|finding| finding.index != index).map(|finding| &finding.id),
    })
}

pub fn session(address: &Address, report: &Report, index: usize) -> Value {
    let row = &report.rows[index];
    let run = &*row.run;
    let state = match row.cut_off_at {
        Some(_) => "interrupted",
        None => state(run),
    };
    json!({
        "key": run.session,
        "source": address.to_string(),
        "label": run.label,
        "project": run.project(),
        "state": state,
        "activity": run.is_live().then(|| activity_json::activity(report, index)),
        "usage": null,
        "pendingDescendants": row.pending_descendants,
        "verdict": row.verdict,
        "abandoned": row.abandoned,
        "findings": report.codes_of(index).collect::<Vec<_>>(),
    })
}

fn surfaces(report: &Report, index: usize) -> Value {
    let surfaces = crate::runtimes::surfaces(report, index);
    let [list, task, wait] = surfaces.texts();
    json!({"list": list, "task": task, "wait": wait})
}

fn state(run: &Run) -> &'static str {
    match (&run.execution, run.flaw.as_deref()) {
        (Execution::Queued, _) => "queued",
        (Execution::Running { .. }, _) => "running",
        (Execution::Interrupted { .. }, _) => "interrupted",
        (Execution::Idle { .. }, _) => "idle",
        (Execution::Yielded(_), _) => "yielded",
        (Execution::Ended(_), _) => "ended",
        (Execution::Unknown, Some(Flaw::Unreadable(_) | Flaw::Oversize(_))) => "unreadable",
        (Execution::Unknown, _) => "unknown",
    }
}

fn execution(run: &Run) -> Value {
    let (outcome, error) = match run.ending().map(|ending| &ending.outcome) {
        Some(Outcome::Ok) => (Some("ok"), None),
        Some(Outcome::Error(error)) => (Some("error"), error.as_deref()),
        Some(Outcome::Timeout) => (Some("timeout"), None),
        Some(Outcome::Killed) => (Some("killed"), None),
        Some(Outcome::Unknown) | None => (None, None),
    };
    json!({"state": state(run), "startedAt": run.first_started_at(), "endedAt": run.ended_at(), "outcome": outcome, "error": error})
}

fn completion(run: &Run) -> Value {
    let record = run.completion.record.as_deref();
    let state = match record {
        Some(_) => "recorded",
        None if run.lacks_record() => "missing",
        None if run.completion.captured_at.is_some() || run.completion.result_bytes > 0 => {
            "captured"
        }
        None => "none",
    };
    json!({
        "state": state,
        "status": record.map(|record| &record.status),
        "schemaError": record.map(|record| &record.schema_error),
        "capturedAt": run.completion.captured_at,
        "resultBytes": run.completion.result_bytes,
    })
}

fn inbox(report: &Report, index: usize) -> Value {
    let run = report.run(index);
    let attempts = run.attempts();
    let own = Inbox::of(report, &run.session);
    json!({
        "delivery": run.delivery.status,
        "parentHasResult": crate::runtimes::parent_has_result(report, index),
        "owedToParent": report.is_owed(index),
        "attempts": attempts.count,
        "nextAttemptAt": attempts.next_at,
        "deadlineAt": report.rows[index].delivery_deadline,
        "lastError": attempts.last_error,
        "owed": own.owed(),
        "items": own.items,
        "memory": if own.memory_unknown { "unknown" } else { "none" },
    })
}

fn recovery(address: &Address, report: &Report, finding: &Finding) -> Value {
    let argv = super::command::recovery_argv(finding, report.context(), address);
    match &finding.needs {
        Ok(needs) => json!({"action": finding.action, "argv": argv, "needs": needs}),
        Err(why) => {
            json!({"action": finding.action, "argv": argv, "needs": "impossible", "why": why})
        }
    }
}

pub fn finding(address: &Address, report: &Report, finding: &Finding) -> Value {
    let run = report.run(finding.index);
    json!({
        "code": finding.code,
        "cause": finding.code.plain_cause().label(),
        "verdict": finding.verdict,
        "id": run.id,
        "runId": run.run_id,
        "source": address.to_string(),
        "label": run.label,
        "since": finding.since,
        "summary": finding.summary,
        "blocks": finding.blocks.iter().map(|&blocked| &report.run(blocked).id).collect::<Vec<_>>(),
        "recovery": recovery(address, report, finding),
        "openclawAudit": finding.audit_code,
    })
}

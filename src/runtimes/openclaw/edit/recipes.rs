//! What each edit writes. `tests/real` starts a real gateway on the result of each.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::draft::{Draft, RUNS};
use super::record::RawRecord;
use super::tasks::{self, TaskDelivery};
use crate::model::admission::{ACCEPTED, Collected};
use crate::model::plan::Edit;
use crate::model::plan::native::openclaw::RecordEdit;
use crate::model::{DeliveryStatus, Outcome, Report, Role, Run};
use crate::runtimes::openclaw::release::Feature;
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::runtimes::openclaw::timing::DELIVERY_WINDOW;
use crate::support::clock::Millis;

const KILL_FIELDS: [&str; 3] = ["killIntent", "killReconciliation", "suppressAnnounceReason"];
const WAKE_FIELDS: [&str; 3] = [
    "requesterSettleWake",
    "requesterTurnRunId",
    "requesterTurnYielded",
];

/// The fields that the known releases keep in `delivery`, except `payload` and `requesterDelivery`.
const DELIVERY_FIELDS: [&str; 28] = [
    "announcedAt",
    "attemptCount",
    "createdAt",
    "deadlineAt",
    "deliveredAt",
    "discardReason",
    "discardedAt",
    "discardedPayloadSummary",
    "dismissedAt",
    "disposition",
    "enqueuedAt",
    "generation",
    "handoffInjectedAt",
    "handoffLeaseId",
    "handoffLeasedAt",
    "lastAttemptAt",
    "lastDropReason",
    "lastError",
    "nextAttemptAt",
    "queueId",
    "requesterVisibleFinal",
    "status",
    "steeringInjectedAt",
    "steeringLeaseId",
    "steeringLeasedAt",
    "suspendedAt",
    "suspendedReason",
    "windowStartedAt",
];
const OUTCOME_FIELDS: [&str; 5] = ["status", "error", "startedAt", "endedAt", "elapsedMs"];

pub fn apply(draft: &mut Draft, report: &Report, edit: &Edit) -> Result<()> {
    let id = edit.id();
    let run = report
        .find(id)
        .with_context(|| format!("the run {id} is gone"))?;
    match edit {
        Edit::Record(RecordEdit::Admit { text, record, .. }) => {
            admit(draft, run, text, record.as_ref())
        }
        Edit::Record(RecordEdit::Kill { .. }) => kill(draft, run),
        Edit::RequeueDelivery { .. } => requeue_delivery(draft, run),
        Edit::Dismiss { .. } => dismiss(draft, run),
        Edit::Record(RecordEdit::AcceptFailure { .. }) => draft.change_record(run, accept_failure),
        Edit::Record(RecordEdit::CloseTasks { .. }) => tasks::close(draft, run),
        Edit::Record(RecordEdit::Delete { .. }) => {
            *draft.row(RUNS, &run.run_id)? = None;
            tasks::close(draft, run)
        }
    }
    .with_context(|| format!("cannot edit {}", run.name()))
}

fn admit(draft: &mut Draft, run: &Run, text: &str, collected: Option<&Collected>) -> Result<()> {
    let now = draft.now;
    let announces = run.role == Role::Announce;
    end_run(
        draft,
        run,
        json!({"status": "ok"}),
        "subagent-complete",
        Some(text),
    )?;
    draft.change_record(run, |record| {
        if let Some(collected) = collected {
            record.set("collectorCompletion.status", collected.status);
            record.remove(&["collectorCompletion.schemaError"]);
            if let Some(structured) = &collected.structured {
                record.set("collectorCompletion.structured", structured);
            }
        }
        // The payload is a copy of the old ending, and would be announced in place of this one.
        record.remove(&["delivery.payload"]);
        if !announces {
            skip_delivery(record, now);
        }
    })?;
    tasks::end(draft, run, &Outcome::Ok)?;
    if announces {
        requeue_delivery(draft, run)
    } else {
        Ok(())
    }
}

/// The kill is final at once. The wake stays, because a parent that has yielded waits for the wake.
fn kill(draft: &mut Draft, run: &Run) -> Result<()> {
    if run.is_finished() && !run.is_killed() && !run.lacks_record() {
        // The run finished before the kill took effect, and so keeps its result.
        return draft.change_record(run, |record| record.remove(&KILL_FIELDS));
    }
    let now = draft.now;
    end_run(
        draft,
        run,
        json!({"status": "error", "error": "killed"}),
        "subagent-killed",
        None,
    )?;
    draft.change_record(run, |record| {
        record.set("execution.suppressSessionEffects", true);
        if run.collector().is_some() && run.completion.record.is_none() {
            record.set("collectorCompletion.status", "killed");
            record.set("swarmLaunchPending", false);
        }
        skip_delivery(record, now);
    })?;
    tasks::end(draft, run, &Outcome::Killed)
}

fn end_run(
    draft: &mut Draft,
    run: &Run,
    outcome: Value,
    reason: &str,
    result: Option<&str>,
) -> Result<()> {
    let now = draft.now;
    let has_top_level_copies = !draft.context.has(Feature::RecordOnlyRows);
    let ended_at = run.ended_at().unwrap_or(now.max(run.last_moment()));
    draft.change_record(run, |record| {
        record.set("execution.status", "terminal");
        record.set("execution.endedAt", ended_at);
        record.reset("execution.outcome", &OUTCOME_FIELDS, &outcome);
        if has_top_level_copies {
            record.set("endedAt", ended_at);
            record.reset("outcome", &OUTCOME_FIELDS, &outcome);
        }
        record.set("endedReason", reason);
        record.set("completion.resultText", result);
        // OpenClaw deletes a collector's whole group an hour after this time.
        record.set("completion.capturedAt", now);
        record.remove(&KILL_FIELDS);
        record.remove(&[
            "pauseReason",
            "queuedLaunch",
            "wakeOnDescendantSettle",
            "execution.restartRecovery",
            "completion.terminalReply",
            "completion.fallbackResultText",
            "completion.fallbackCapturedAt",
        ]);
    })
}

/// Unless the run is also marked as cleaned up, OpenClaw fails its delivery five minutes later.
fn skip_delivery(record: &mut RawRecord, now: Millis) {
    close_delivery(record, &json!({"status": "not_required"}));
    mark_cleaned_up(record, now);
}

fn close_delivery(record: &mut RawRecord, fields: &Value) {
    reset_delivery(record, fields);
    record.remove(&["delivery.payload"]);
}

fn reset_delivery(record: &mut RawRecord, fields: &Value) {
    record.reset("delivery", &DELIVERY_FIELDS, fields);
    // The mark `consumed` stays, because that mark keeps OpenClaw from sending the result again.
    if !is_consumed(record) {
        record.remove(&["delivery.requesterDelivery"]);
    }
}

/// Whether the result is already in the parent's transcript.
fn is_consumed(record: &RawRecord) -> bool {
    record.get("delivery.requesterDelivery.state") == Some("\"consumed\"")
}

fn mark_cleaned_up(record: &mut RawRecord, now: Millis) {
    record.set("cleanupHandled", true);
    record.set("cleanupCompletedAt", now);
}

fn requeue_delivery(draft: &mut Draft, run: &Run) -> Result<()> {
    ensure!(
        !is_consumed(&draft.record(run)?),
        "its parent already has the result, so it is not sent again"
    );
    let now = draft.now;
    draft.change_record(run, |record| {
        let delivery = json!({
            "status": "pending",
            "disposition": "retryable",
            "generation": run.delivery.generation.max(1).saturating_add(1),
            "attemptCount": 0,
            "windowStartedAt": now,
            "deadlineAt": now + DELIVERY_WINDOW,
        });
        reset_delivery(record, &delivery);
        record.set("cleanupHandled", false);
        record.remove(&["cleanupCompletedAt", "suppressCompletionDelivery"]);
        record.remove(&WAKE_FIELDS);
    })?;
    tasks::set_delivery(draft, run, TaskDelivery::Pending)
}

fn dismiss(draft: &mut Draft, run: &Run) -> Result<()> {
    let now = draft.now;
    let is_owed = run.has_undelivered_result() || run.delivery.status == DeliveryStatus::Suspended;
    draft.change_record(run, |record| {
        if is_owed {
            let disposition = "intentional_non_delivery";
            let delivery =
                json!({"status": "discarded", "disposition": disposition, "dismissedAt": now});
            close_delivery(record, &delivery);
        }
        record.remove(&WAKE_FIELDS);
        record.remove(&["killIntent", "killReconciliation", "wakeOnDescendantSettle"]);
        mark_cleaned_up(record, run.closed_at.unwrap_or(now));
    })?;
    tasks::close(draft, run)?;
    if is_owed {
        tasks::set_delivery(draft, run, TaskDelivery::Dismissed)
    } else {
        Ok(())
    }
}

fn accept_failure(record: &mut RawRecord) {
    const ERROR: &str = "collectorCompletion.schemaError";
    let unclosed = record.get(ERROR).and_then(|json| json.strip_suffix('"'));
    if let Some(unclosed) = unclosed.filter(|error| !error.ends_with(ACCEPTED)) {
        record.put(ERROR, Some(&format!("{unclosed}{ACCEPTED}\"")));
    }
}

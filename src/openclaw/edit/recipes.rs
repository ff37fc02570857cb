//! What each edit writes. `tests/real` starts a real gateway on the result of each.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::draft::{Draft, RUNS};
use super::record::Record;
use super::tasks::{self, Told};
use crate::model::admission::{ACCEPTED, Collected};
use crate::model::plan::Edit;
use crate::model::{DeliveryStatus, Outcome, Report, Role, Run};
use crate::openclaw::release::Feature;
use crate::openclaw::timing::DELIVERY_WINDOW;
use crate::support::clock::Millis;

const KILL_MARKS: [&str; 3] = ["killIntent", "killReconciliation", "suppressAnnounceReason"];
const HANDSHAKE: [&str; 3] = [
    "requesterSettleWake",
    "requesterTurnRunId",
    "requesterTurnYielded",
];

pub fn apply(draft: &mut Draft, report: &Report, edit: &Edit) -> Result<()> {
    let id = edit.id();
    let run = report
        .find(id)
        .with_context(|| format!("the run {id} is gone"))?;
    match edit {
        Edit::Admit { text, record, .. } => admit(draft, run, text, record.as_ref()),
        Edit::Kill { .. } => kill(draft, run),
        Edit::Redrive { .. } => redrive(draft, run),
        Edit::Retire { .. } => retire(draft, run),
        Edit::AcceptFailure { .. } => draft.change_record(run, accept_failure),
        Edit::CloseTasks { .. } => tasks::close(draft, run),
        Edit::Delete { .. } => {
            *draft.row(RUNS, &run.run_id)? = None;
            tasks::close(draft, run)
        }
    }
    .with_context(|| format!("cannot edit {}", run.name()))
}

fn admit(draft: &mut Draft, run: &Run, text: &str, collected: Option<&Collected>) -> Result<()> {
    let (now, announces) = (draft.now, run.role == Role::Announce);
    end(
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
            settle(record, now);
        }
    })?;
    tasks::end(draft, run, &Outcome::Ok, Told::NoNeed)?;
    if announces {
        redrive(draft, run)
    } else {
        Ok(())
    }
}

/// Final at once. The wake stays, or a parent that has yielded would sleep on.
fn kill(draft: &mut Draft, run: &Run) -> Result<()> {
    if run.is_finished() && !run.is_killed() && !run.lacks_record() {
        // It finished before the kill took hold, and keeps its result.
        return draft.change_record(run, |record| record.remove(&KILL_MARKS));
    }
    let now = draft.now;
    end(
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
        settle(record, now);
    })?;
    tasks::end(draft, run, &Outcome::Killed, Told::NoNeed)
}

fn end(
    draft: &mut Draft,
    run: &Run,
    outcome: Value,
    reason: &str,
    result: Option<&str>,
) -> Result<()> {
    let (now, is_early) = (draft.now, !draft.context.has(Feature::RecordOnlyRows));
    let ended_at = run.ended_at().unwrap_or(now.max(run.last_moment()));
    draft.change_record(run, |record| {
        record.set("execution.status", "terminal");
        record.set("execution.endedAt", ended_at);
        record.set("execution.outcome", &outcome);
        if is_early {
            record.set("endedAt", ended_at);
            record.set("outcome", &outcome);
        }
        record.set("endedReason", reason);
        record.set("completion.resultText", result);
        // OpenClaw deletes a collector's whole group an hour after this time.
        record.set("completion.capturedAt", now);
        record.remove(&KILL_MARKS);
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

/// Left uncleaned, it would be given a failed delivery five minutes later.
fn settle(record: &mut Record, now: Millis) {
    record.set("delivery", json!({"status": "not_required"}));
    clean(record, now);
}

fn clean(record: &mut Record, now: Millis) {
    record.set("cleanupHandled", true);
    record.set("cleanupCompletedAt", now);
}

fn redrive(draft: &mut Draft, run: &Run) -> Result<()> {
    let now = draft.now;
    draft.change_record(run, |record| {
        let payload = record.get("delivery.payload").map(str::to_owned);
        let delivery = json!({
            "status": "pending",
            "disposition": "retryable",
            "generation": run.delivery.generation.max(1).saturating_add(1),
            "attemptCount": 0,
            "windowStartedAt": now,
            "deadlineAt": now + DELIVERY_WINDOW,
        });
        record.set("delivery", delivery);
        record.put("delivery.payload", payload.as_deref());
        record.set("cleanupHandled", false);
        record.remove(&["cleanupCompletedAt", "suppressCompletionDelivery"]);
        record.remove(&HANDSHAKE);
    })?;
    tasks::set_delivery(draft, run, Told::Later)
}

fn retire(draft: &mut Draft, run: &Run) -> Result<()> {
    let now = draft.now;
    let is_owed = run.owes_result() || run.delivery.status == DeliveryStatus::Suspended;
    draft.change_record(run, |record| {
        if is_owed {
            let disposition = "intentional_non_delivery";
            let delivery =
                json!({"status": "discarded", "disposition": disposition, "dismissedAt": now});
            record.set("delivery", delivery);
        }
        record.remove(&HANDSHAKE);
        record.remove(&["killIntent", "killReconciliation", "wakeOnDescendantSettle"]);
        clean(record, run.cleaned_at.unwrap_or(now));
    })?;
    tasks::close(draft, run)?;
    if is_owed {
        tasks::set_delivery(draft, run, Told::GivenUp)
    } else {
        Ok(())
    }
}

fn accept_failure(record: &mut Record) {
    const ERROR: &str = "collectorCompletion.schemaError";
    let unclosed = record.get(ERROR).and_then(|json| json.strip_suffix('"'));
    if let Some(unclosed) = unclosed.filter(|error| !error.ends_with(ACCEPTED)) {
        record.put(ERROR, Some(&format!("{unclosed}{ACCEPTED}\"")));
    }
}

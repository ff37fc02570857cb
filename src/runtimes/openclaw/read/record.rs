//! Decodes a run's record. One lenient decoder reads every release.

use crate::model::native::openclaw::{KillMark, OpenClawRun, Wake};
use crate::model::{
    Attempts, Collector, Completion, Delivery, DeliveryStatus, Disposition, Ending, Execution,
    Flaw, Id, Outcome, Record, Role, Run,
};
use crate::runtimes::openclaw::silence::is_silent;
use crate::storage::decode::field::{self, Field};
use crate::storage::decode::json_objects;
use crate::support::clock::{END_OF_TIME, Millis, SECOND};

/// A larger record is not loaded. OpenClaw caps a result at 100 KiB.
pub const MAX_RECORD_BYTES: usize = 16 << 20;

/// A stored row. Its columns override their copies in the record.
#[derive(Hash)]
pub struct RunRow<'a> {
    pub run_id: &'a str,
    pub session: &'a str,
    pub requester: &'a Id,
    pub controller: &'a str,
    pub created_at: Millis,
    /// `None` if it is over the size limit.
    pub record: Option<&'a str>,
}

json_objects! {
    StoredRun {
        parent_completion task_run_id generation label task_name session_started_at
        run_timeout_seconds ended_reason pause_reason
        kill_intent kill_reconciliation cleanup_completed_at expects_completion_message
        suppress_announce_reason
        requester_turn_run_id requester_settle_wake wake_on_descendant_settle
        collect group_id swarm_run_id output_schema collector_completion
        // Releases up to 2026.7.35 write these at the top level.
        started_at ended_at outcome
        // Only releases before 2026.5.28 write these.
        frozen_result_text frozen_result_captured_at completion_announced_at delivery_suspended_at
        pending_final_delivery announce_retry_count last_announce_delivery_error
    } + nested { execution: StoredExecution completion: StoredCompletion delivery: StoredDelivery }
    StoredExecution { status started_at ended_at outcome transcript_target }
    StoredTarget { session_key }
    StoredOutcome { status error }
    StoredCompletion { required result_text fallback_result_text captured_at }
        + nested { terminal_reply: StoredReply }
    StoredReply { disposition text }
    StoredRecord { status schema_error }
    StoredDelivery {
        status disposition generation delivered_at attempt_count window_started_at last_attempt_at
        next_attempt_at deadline_at last_error suspended_at suspended_reason queue_id
        requester_delivery steering_leased_at handoff_lease_id handoff_leased_at handoff_injected_at
    }
    StoredHandOff { state }
    StoredWake { status attempt_count next_attempt_at batch_run_ids last_error }
    StoredKill { requested_at killed_at }
}

/// If we know which rows this release skips when it loads them, such a row gets a flaw.
pub fn decode(stored: &RunRow, can_predict_skipped_rows: bool) -> Run {
    let flaw = match stored.record.map(parse_record) {
        Some(Ok(payload)) => return with_record(stored, payload, can_predict_skipped_rows),
        Some(Err(why)) => Flaw::Unreadable(why),
        None => Flaw::Oversize(MAX_RECORD_BYTES),
    };
    Run {
        id: stored.run_id.into(),
        run_id: stored.run_id.into(),
        session: stored.session.into(),
        requester: stored.requester.clone(),
        native: OpenClawRun {
            controller: controller(stored),
            ..OpenClawRun::default()
        }
        .into(),
        created_at: stored.created_at.clamp(0, END_OF_TIME),
        flaw: Some(Box::new(flaw)),
        ..Run::default()
    }
}

fn controller(stored: &RunRow) -> Option<Id> {
    let is_another_session =
        !stored.controller.is_empty() && stored.controller != &**stored.requester;
    is_another_session.then(|| stored.controller.into())
}

fn work_session(stored: &RunRow, execution: &StoredExecution) -> Option<Id> {
    let target: StoredTarget = execution.transcript_target.part()?;
    let key = target.session_key.text()?;
    (key != stored.session).then(|| key.into())
}

fn parse_record(json: &str) -> Result<StoredRun<'_>, String> {
    let payload: StoredRun = field::object(json)?;
    Ok(payload.parent_completion.part().unwrap_or(payload))
}

fn with_record(stored: &RunRow, mut payload: StoredRun, can_predict_skipped_rows: bool) -> Run {
    let run_id = Id::from(stored.run_id);
    let created_at = stored.created_at.clamp(0, END_OF_TIME);
    let stored_execution = payload.execution.0.take().unwrap_or_default();
    let stored_completion = payload.completion.0.take().unwrap_or_default();
    let stored_delivery = payload.delivery.0.take().unwrap_or_default();
    // Most ids equal the run id, and share its memory.
    let id_or_run_id = |field: Field| match field.text() {
        Some(id) if *id != *run_id => Id::from(id),
        _ => run_id.clone(),
    };
    let announces = payload
        .expects_completion_message
        .or(stored_completion.required);
    let role = match (payload.collect.flag(), announces.flag()) {
        (Some(true), _) => Role::Collector(Box::new(Collector {
            wait_id: id_or_run_id(payload.swarm_run_id),
            group: payload.group_id.short_text(),
            has_schema: payload.output_schema.is_set(),
            job: None,
        })),
        (_, Some(true)) => Role::Announce,
        _ => Role::Quiet,
    };
    let timeout = payload.run_timeout_seconds.count();
    let native = OpenClawRun {
        work_session: work_session(stored, &stored_execution),
        controller: controller(stored),
        wake: payload.requester_settle_wake.part().map(wake),
        kill: kill_mark(&payload),
        held_by_turn: payload.requester_turn_run_id.is_set(),
        is_winding_down: payload.suppress_announce_reason.is("killed"),
        wakes_after_descendants: payload.wake_on_descendant_settle.flag() == Some(true),
        ..OpenClawRun::default()
    };
    let mut run = Run {
        id: id_or_run_id(payload.task_run_id),
        run_id,
        session: stored.session.into(),
        requester: stored.requester.clone(),
        created_at,
        generation: payload.generation.count(),
        label: payload
            .label
            .short_text()
            .or_else(|| payload.task_name.short_text()),
        session_started_at: payload.session_started_at.time(),
        timeout: (timeout > 0).then(|| Millis::from(timeout) * SECOND),
        role,
        execution: execution(&payload, &stored_execution, created_at),
        completion: completion(&payload, &stored_completion),
        delivery: delivery(&payload, &stored_delivery),
        closed_at: payload.cleanup_completed_at.time(),
        native: native.into(),
        ..Run::default()
    };
    if can_predict_skipped_rows {
        let fault = load_fault(
            &run,
            &stored_execution,
            &stored_completion,
            &stored_delivery,
        );
        run.flaw = fault.map(|why| Box::new(Flaw::Unloadable(why.into())));
    }
    if let Some(hand_off) = stored_delivery.requester_delivery.part() {
        apply_hand_off(&mut run.delivery, &hand_off);
    }
    run
}

/// Releases after 2026.9.6 leave the status at `pending`, and record a hand-off in a field of its
/// own. It is translated to the earlier spelling, which is the one that the rules know.
fn apply_hand_off(delivery: &mut Delivery, hand_off: &StoredHandOff) {
    let is_pending = delivery.status == DeliveryStatus::Pending;
    match hand_off.state.text().as_deref() {
        // The result is in the parent's transcript, whatever the bookkeeping says.
        Some("consumed") if delivery.status != DeliveryStatus::Discarded => {
            delivery.status = DeliveryStatus::Delivered;
            delivery.disposition = Disposition::Consumed;
        }
        Some("waiting") if is_pending => delivery.disposition = Disposition::IntentionalNonDelivery,
        Some(_) if is_pending => delivery.status = DeliveryStatus::Unknown,
        _ => {}
    }
}

fn execution(payload: &StoredRun, stored: &StoredExecution, created_at: Millis) -> Execution {
    let started_at = payload.started_at.or(stored.started_at).time();
    let Some(ended_at) = payload.ended_at.or(stored.ended_at).time() else {
        let started_at = started_at.unwrap_or(created_at);
        return match stored.status.text().as_deref() {
            Some("queued") => Execution::Queued,
            Some("interrupted") => Execution::Interrupted { started_at },
            // Only an end time ends a run.
            Some("running" | "terminal") | None => Execution::Running { started_at },
            Some(_) => Execution::Unknown,
        };
    };
    let outcome: StoredOutcome = payload
        .outcome
        .or(stored.outcome)
        .part()
        .unwrap_or_default();
    let outcome = match outcome.status.text().as_deref() {
        _ if payload.ended_reason.is("subagent-killed") => Outcome::Killed,
        Some("ok") => Outcome::Ok,
        Some("error") => Outcome::Error(outcome.error.short_text()),
        Some("timeout") => Outcome::Timeout,
        _ => Outcome::Unknown,
    };
    let ending = Ending {
        started_at,
        ended_at,
        outcome,
    };
    if payload.pause_reason.text().is_some() {
        Execution::Yielded(ending)
    } else {
        Execution::Ended(ending)
    }
}

fn completion(payload: &StoredRun, stored: &StoredCompletion) -> Completion {
    let result = match &stored.terminal_reply.0 {
        Some(reply) if reply.disposition.is("visible") => reply.text.text(),
        Some(_) => None,
        None => [
            stored.result_text,
            stored.fallback_result_text,
            payload.frozen_result_text,
        ]
        .into_iter()
        .filter_map(Field::text)
        // A later copy can hold the real answer of a run whose last turn was silent.
        .min_by_key(|text| is_silent(text)),
    };
    let record = payload
        .collector_completion
        .part::<StoredRecord>()
        .map(|record| Record {
            status: record
                .status
                .short_text()
                .unwrap_or_else(|| "unknown".into()),
            schema_error: record.schema_error.text().map(Into::into),
        });
    Completion {
        captured_at: stored
            .captured_at
            .or(payload.frozen_result_captured_at)
            .time(),
        result_bytes: result.map_or(0, |text| text.len() as u32),
        record: record.map(Box::new),
        ..Completion::default()
    }
}

fn delivery(payload: &StoredRun, stored: &StoredDelivery) -> Delivery {
    let attempts = Attempts {
        count: stored
            .attempt_count
            .or(payload.announce_retry_count)
            .count(),
        window_started_at: stored.window_started_at.time(),
        last_at: stored.last_attempt_at.time(),
        next_at: stored.next_attempt_at.time(),
        deadline_at: stored.deadline_at.time(),
        last_error: stored
            .last_error
            .or(payload.last_announce_delivery_error)
            .short_text(),
        suspended_at: stored.suspended_at.or(payload.delivery_suspended_at).time(),
        suspended_reason: stored.suspended_reason.short_text(),
        queue_id: stored.queue_id.short_text(),
        leased_at: stored.steering_leased_at.time(),
    };
    let delivered_at = stored
        .delivered_at
        .or(payload.completion_announced_at)
        .time();
    // Before 2026.5.28 a delivery has no status, so its other fields imply one.
    let implied = if delivered_at.is_some() {
        DeliveryStatus::Delivered
    } else if attempts.suspended_at.is_some() {
        DeliveryStatus::Suspended
    } else if payload.pending_final_delivery.flag() == Some(true) {
        DeliveryStatus::Pending
    } else {
        DeliveryStatus::Unknown
    };
    Delivery {
        status: stored.status.variant().unwrap_or(implied),
        disposition: stored.disposition.variant().unwrap_or_default(),
        generation: stored.generation.count(),
        delivered_at,
        attempts: (attempts != Attempts::default()).then(|| Box::new(attempts)),
    }
}

fn wake(stored: StoredWake) -> Box<Wake> {
    let batch = stored.batch_run_ids.items();
    Box::new(Wake {
        dispatching: stored.status.is("dispatching"),
        attempts: stored.attempt_count.count(),
        next_at: stored.next_attempt_at.time(),
        batch: batch
            .into_iter()
            .filter_map(Field::text)
            .map(Id::from)
            .collect(),
        last_error: stored.last_error.short_text(),
    })
}

fn kill_mark(payload: &StoredRun) -> Option<KillMark> {
    let requested = || {
        payload
            .kill_intent
            .part::<StoredKill>()?
            .requested_at
            .time()
    };
    let killed = || {
        payload
            .kill_reconciliation
            .part::<StoredKill>()?
            .killed_at
            .time()
    };
    requested()
        .map(KillMark::Requested)
        .or_else(|| killed().map(KillMark::Reconciling))
}

/// Why OpenClaw will skip this row when it starts. The text is made to follow "because".
fn load_fault(
    run: &Run,
    execution: &StoredExecution,
    completion: &StoredCompletion,
    delivery: &StoredDelivery,
) -> Option<&'static str> {
    let states = ["terminal", "running", "queued", "interrupted"];
    let leases = [
        delivery.handoff_lease_id,
        delivery.handoff_leased_at,
        delivery.handoff_injected_at,
    ];
    let ids = [&run.run_id, &run.session, &run.requester];
    let faults = [
        (
            !states.into_iter().any(|state| execution.status.is(state)),
            "its execution status is unknown",
        ),
        (
            !delivery.status.is_set() || run.delivery.status == DeliveryStatus::Unknown,
            "its delivery status is unknown",
        ),
        (
            completion.required.flag().is_none(),
            "completion.required is not a boolean",
        ),
        (
            leases.into_iter().any(Field::is_set),
            "it holds a handoff lease of an older release",
        ),
        (
            ids.into_iter().any(|id| id.trim().is_empty()),
            "its run id or a session key is empty",
        ),
    ];
    faults
        .into_iter()
        .find_map(|(holds, why)| holds.then_some(why))
}

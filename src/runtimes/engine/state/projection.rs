//! Turns the engine's runs and events into the model's, which the monitor and the rules read.

use super::inbox::{HANDOFF_PENDING, InboxEvent, InboxEventState};
use super::run::{EngineRun, ResultMode, RunPhase};
use crate::model::{
    Attempts, Collector, Completion, Delivery, DeliveryStatus, Disposition, Ending, Execution,
    Input, InputKind, Outcome, Record, Role, Run,
};

pub fn to_model(run: &EngineRun) -> Run {
    let ended_at = run.end().map(|end| end.at);
    Run {
        id: run.id.clone(),
        run_id: run.id.clone(),
        generation: run.starts.max(1),
        label: run.label.clone(),
        session: run.session(),
        requester: run.parent().into(),
        created_at: run.created_at,
        session_started_at: run.started_at,
        timeout: run.timeout,
        role: role(run),
        execution: execution(run),
        completion: completion(run),
        delivery: delivery(run),
        closed_at: ended_at,
        ..Run::default()
    }
}

fn role(run: &EngineRun) -> Role {
    match &run.mode {
        ResultMode::Collect { group, schema } => Role::Collector(Box::new(Collector {
            wait_id: run.id.clone(),
            group: group.clone(),
            has_schema: schema.is_some(),
            job: None,
        })),
        ResultMode::Announce => Role::Announce,
        ResultMode::Quiet => Role::Quiet,
    }
}

fn execution(run: &EngineRun) -> Execution {
    let ending = |ended_at, outcome| Ending {
        started_at: run.started_at,
        ended_at,
        outcome,
    };
    match &run.phase {
        RunPhase::Queued => Execution::Queued,
        RunPhase::Running(_) => Execution::Running {
            started_at: run.started_at.unwrap_or(run.created_at),
        },
        RunPhase::Paused { since } => Execution::Yielded(ending(*since, Outcome::Ok)),
        RunPhase::Finished(end) => {
            let outcome = match &end.schema_error {
                Some(error) => Outcome::Error(Some(error.as_str().into())),
                None => end.outcome.clone(),
            };
            Execution::Ended(ending(end.at, outcome))
        }
    }
}

fn completion(run: &EngineRun) -> Completion {
    let mut completion = Completion::default();
    let Some(end) = run.end() else {
        return completion;
    };
    completion.captured_at = Some(end.at);
    completion.result_bytes = run.result.bytes();
    if run.is_collector() {
        completion.record = Some(Box::new(Record {
            status: end.status.word().into(),
            schema_error: end.schema_error.as_deref().map(Into::into),
        }));
    }
    completion
}

fn delivery(run: &EngineRun) -> Delivery {
    let with_status = |status| Delivery {
        status,
        ..Delivery::default()
    };
    if run.mode != ResultMode::Announce {
        return with_status(DeliveryStatus::NotRequired);
    }
    match run.end() {
        None => with_status(DeliveryStatus::Pending),
        Some(end) if end.path.is_none() => with_status(DeliveryStatus::Discarded),
        Some(end) => Delivery {
            disposition: Disposition::Delivered,
            delivered_at: Some(end.at),
            ..with_status(DeliveryStatus::Delivered)
        },
    }
}

/// Marks a finished run whose result is held back because its parent's inbox is full.
pub fn with_held_result(run: &Run) -> Run {
    Run {
        delivery: Delivery {
            status: DeliveryStatus::Pending,
            disposition: Disposition::Retryable,
            attempts: Some(Box::new(Attempts {
                count: 1,
                last_error: Some(HANDOFF_PENDING.into()),
                ..Attempts::default()
            })),
            ..Delivery::default()
        },
        closed_at: None,
        ..run.clone()
    }
}

pub fn to_input(event: &InboxEvent) -> Input {
    let state = match event.state {
        InboxEventState::Held => "held",
        InboxEventState::Queued => "queued",
        InboxEventState::Reading => "being read",
    };
    Input {
        id: event.number.to_string().into(),
        session: event.session.clone(),
        kind: InputKind::Event,
        from: event.from.clone(),
        state: state.into(),
        since: event.since,
        attempts: event.attempts,
        next_at: None,
        last_error: event.is_held().then(|| HANDOFF_PENDING.into()),
    }
}

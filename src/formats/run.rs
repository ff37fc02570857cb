//! The format in which a run is stored and sent.

use super::mirror::{Format, format_enum, format_struct};
use crate::model::{
    Attempts, Collector, Completion, Delivery, DeliveryStatus, Disposition, Ending, Execution,
    Flaw, Id, KillMark, Outcome, Record, Role, Run, Task, Wake,
};
use crate::support::clock::Millis;

format_struct! {
    RunV1 for Run {
        id: Id,
        run_id: Id,
        generation: u32,
        label: Option<Box<str>>,
        session: Id,
        requester: Id,
        controller: Option<Id>,
        created_at: Millis,
        session_started_at: Option<Millis>,
        timeout: Option<Millis>,
        role: RoleV1,
        execution: ExecutionV1,
        completion: CompletionV1,
        delivery: DeliveryV1,
        wake: Option<Box<WakeV1>>,
        kill: Option<KillMarkV1>,
        cleaned_at: Option<Millis>,
        held_by_turn: bool,
        tasks: Box<[TaskV1]>,
        flaw: Option<Box<FlawV1>>,
    }
}

format_enum! {
    RoleV1 for Role {
        Collector(collector: Box<CollectorV1>),
        Announce,
        Quiet,
    }
}

format_struct! {
    CollectorV1 for Collector {
        wait_id: Id,
        group: Option<Box<str>>,
        has_schema: bool,
    }
}

format_enum! {
    ExecutionV1 for Execution {
        Queued,
        Running { started_at: Millis },
        Interrupted { started_at: Millis },
        Yielded(ending: EndingV1),
        Ended(ending: EndingV1),
        Unknown,
    }
}

format_struct! {
    EndingV1 for Ending {
        started_at: Option<Millis>,
        ended_at: Millis,
        outcome: OutcomeV1,
    }
}

format_enum! {
    OutcomeV1 for Outcome {
        Ok,
        Error(message: Option<Box<str>>),
        Timeout,
        Killed,
        Unknown,
    }
}

format_struct! {
    CompletionV1 for Completion {
        captured_at: Option<Millis>,
        result_bytes: u32,
        record: Option<Box<RecordV1>>,
        recoverable: Option<bool>,
    }
}

format_struct! {
    RecordV1 for Record {
        status: Box<str>,
        schema_error: Option<Box<str>>,
    }
}

format_struct! {
    DeliveryV1 for Delivery {
        status: DeliveryStatusV1,
        disposition: DispositionV1,
        generation: u32,
        delivered_at: Option<Millis>,
        attempts: Option<Box<AttemptsV1>>,
    }
}

format_enum! {
    #[serde(rename_all = "snake_case")]
    DeliveryStatusV1 for DeliveryStatus {
        NotRequired,
        Pending,
        InProgress,
        Delivered,
        Suspended,
        Failed,
        Discarded,
        #[serde(other)]
        Unknown,
    }
}

format_enum! {
    #[serde(rename_all = "snake_case")]
    DispositionV1 for Disposition {
        Delivered,
        Consumed,
        Retryable,
        SessionQueued,
        IntentionalNonDelivery,
        PermanentFailure,
        #[serde(other)]
        None,
    }
}

format_struct! {
    AttemptsV1 for Attempts {
        count: u32,
        window_started_at: Option<Millis>,
        last_at: Option<Millis>,
        next_at: Option<Millis>,
        deadline_at: Option<Millis>,
        last_error: Option<Box<str>>,
        suspended_at: Option<Millis>,
        suspended_reason: Option<Box<str>>,
        queue_id: Option<Box<str>>,
        leased_at: Option<Millis>,
    }
}

format_struct! {
    WakeV1 for Wake {
        dispatching: bool,
        attempts: u32,
        next_at: Option<Millis>,
        batch: Vec<Id>,
        last_error: Option<Box<str>>,
    }
}

format_enum! {
    KillMarkV1 for KillMark {
        Requested(at: Millis),
        Reconciling(at: Millis),
    }
}

format_struct! {
    TaskV1 for Task {
        id: Box<str>,
        status: Id,
        primary: bool,
        delivery_failed: bool,
        impossible_times: bool,
        last_event_at: Millis,
    }
}

format_enum! {
    FlawV1 for Flaw {
        Unreadable(why: String),
        Oversize(limit: usize),
        Unloadable(why: String),
        TaskOnly,
    }
}

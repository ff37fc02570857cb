//! What a source knows besides its runs.

use std::collections::{BTreeMap, BTreeSet};

use super::mirror::{Format, format_enum, format_struct};
use crate::model::{
    Context, EndedCronRun, Gateway, GatewayStop, Id, Input, InputKind, Ledger, Readiness, Receipt,
    Session,
};
use crate::support::clock::Millis;

format_struct! {
    /// The thresholds are omitted because they come from the viewer's config. Activity is omitted
    /// because it changes often, and is sent separately.
    ContextV1 for Context {
        release: Option<String>,
        gateway: GatewayV1,
        booted_at: Option<Millis>,
        edits_refused: Option<String>,
        ledger: LedgerV1,
        slots: Option<u32>,
        inputs: Vec<InputV1>,
        sessions: BTreeMap<Id, SessionV1>,
        relayed: Vec<Id>,
        killed: Vec<Id>,
        warnings: Vec<String>,
        clock_offset: Millis,
        wal_bytes: u64,
        runtime: String,
        features: BTreeSet<String>,
        #[serde(default)]
        readiness: ReadinessV1,
        last_stop: Option<GatewayStopV1>,
        announce_timeout: Option<Millis>,
        #[serde(default)]
        receipts: BTreeMap<Id, ReceiptV1>,
        #[serde(default)]
        ended_cron_runs: BTreeMap<Id, EndedCronRunV1>,
    }
    omit { thresholds, activities }
}

format_enum! {
    GatewayV1 for Gateway {
        Up { pid: Option<u32>, since: Option<Millis> },
        Down,
        Unknown(why: String),
        NotNeeded,
    }
}

format_enum! {
    #[derive(Default)]
    ReadinessV1 for Readiness {
        #[default]
        Unknown,
        Starting,
        ReadyAt(at: Millis),
    }
}

format_struct! {
    GatewayStopV1 for GatewayStop {
        has_crashed: bool,
        last_alive_at: Millis,
    }
}

format_enum! {
    LedgerV1 for Ledger {
        Absent,
        Frozen,
        Kept { until: Millis },
    }
}

format_struct! {
    InputV1 for Input {
        id: Id,
        session: Id,
        kind: InputKindV1,
        from: Option<Id>,
        state: String,
        since: Millis,
        attempts: u32,
        next_at: Option<Millis>,
        last_error: Option<String>,
    }
}

format_enum! {
    InputKindV1 for InputKind {
        SessionQueue,
        PendingInput,
        Event,
    }
}

format_struct! {
    SessionV1 for Session {
        running: bool,
        active_at: Option<Millis>,
        wedged: bool,
    }
}

format_enum! {
    #[serde(rename_all = "kebab-case")]
    ReceiptV1 for Receipt {
        ParentIdle,
        NotGiven,
        Unanswered,
        SilentReply,
        Replied,
        Relayed,
    }
}

format_struct! {
    EndedCronRunV1 for EndedCronRun {
        ended_at: Millis,
        failed: bool,
    }
}

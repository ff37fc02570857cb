//! Journal entries, and the rows that they changed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::mirror::{Format, format_enum, format_struct};
use super::plan::{IntentV1, RouteV1, TouchV1};
use crate::model::Id;
use crate::source::entry::{
    Attribution, Entry, EntryKind, LoggedStep, Progress, RunResult, Status, TreatedFinding,
};
use crate::source::rows::{RowChange, Stored};
use crate::source::{Address, Kind};
use crate::support::clock::Millis;

format_struct! {
    #[serde(rename_all = "camelCase")]
    EntryV1 for Entry {
        id: String,
        at: Millis,
        #[serde(skip_serializing_if = "Option::is_none")]
        sorts_at: Option<Millis>,
        #[serde(flatten)]
        by: AttributionV1,
        source: AddressV1,
        kind: EntryKindV1,
        results: Vec<RunResultV1>,
        log: Vec<LoggedStepV1>,
        backup: Option<PathBuf>,
        undoes: Option<String>,
        undone_by: Option<String>,
    }
}

format_struct! {
    AttributionV1 for Attribution {
        who: String,
        reason: Option<String>,
    }
}

format_struct! {
    AddressV1 for Address {
        kind: SourceKindV1,
        dir: PathBuf,
        host: Option<String>,
    }
}

format_enum! {
    #[serde(rename_all = "lowercase")]
    SourceKindV1 for Kind {
        OpenClaw,
        Engine,
        Bundle,
    }
}

format_enum! {
    #[serde(rename_all = "lowercase")]
    EntryKindV1 for EntryKind {
        Remedy,
        Apply,
        Undo,
    }
}

format_struct! {
    #[serde(rename_all = "camelCase")]
    RunResultV1 for RunResult {
        #[serde(flatten)]
        intent: IntentV1,
        label: String,
        finding: Option<TreatedFindingV1>,
        route: Option<RouteV1>,
        touches: Vec<TouchV1>,
        status: StatusV1,
        seen: String,
        warnings: Vec<String>,
        tell_parent_by: Option<Millis>,
    }
}

format_struct! {
    TreatedFindingV1 for TreatedFinding {
        code: String,
        id: Id,
        since: Millis,
    }
}

format_enum! {
    #[serde(rename_all = "lowercase")]
    StatusV1 for Status {
        Planned,
        Started,
        Done,
        Staged,
        Closed,
        Refused,
        Failed,
        Unknown,
    }
}

format_struct! {
    LoggedStepV1 for LoggedStep {
        at: Millis,
        what: String,
    }
}

format_enum! {
    ProgressV1 for Progress {
        Doing(step: String),
        Finished(result: Box<RunResultV1>),
    }
}

format_struct! {
    #[serde(rename_all = "camelCase")]
    RowChangeV1 for RowChange {
        table: String,
        key_column: String,
        key: String,
        before: Option<BTreeMap<String, SqlValueV1>>,
        after: Option<BTreeMap<String, SqlValueV1>>,
    }
}

format_enum! {
    #[serde(untagged, rename_all_fields = "camelCase")]
    SqlValueV1 for Stored {
        Null,
        Integer(number: i64),
        Real(number: f64),
        Text(text: String),
        RawText { text_bytes: Vec<u8> },
        Blob(bytes: Vec<u8>),
    }
}

//! The one table of the runtimes that unstrand can watch.

use std::sync::Arc;

use crate::engine;
use crate::model::plan::{Details, Plan, Request};
use crate::model::{self, Context, Report, Runtime, Snapshot, Surfaces, planner};
use crate::openclaw;
use crate::support::clock::Millis;

struct RuntimeRow {
    name: &'static str,
    runtime: &'static dyn Runtime,
}

const RUNTIMES: &[RuntimeRow] = &[
    RuntimeRow {
        name: openclaw::release::RUNTIME_NAME,
        runtime: &openclaw::OpenClawRuntime,
    },
    RuntimeRow {
        name: engine::RUNTIME_NAME,
        runtime: &engine::EngineRuntime,
    },
];

/// A runtime that only a newer unstrand on another host knows. Its runs are shown, and not judged.
#[derive(Debug)]
struct UnknownRuntime;

impl Runtime for UnknownRuntime {}

fn runtime_of(context: &Context) -> &'static dyn Runtime {
    match RUNTIMES.iter().find(|row| row.name == context.runtime) {
        Some(row) => row.runtime,
        None => &UnknownRuntime,
    }
}

/// Judges a snapshot by the rules of the runtime that it names.
pub fn judge(snapshot: Arc<Snapshot>, at: Millis) -> Report {
    let runtime = runtime_of(&snapshot.context);
    model::judge(snapshot, runtime, at)
}

/// Plans a request with the remedies of the report's runtime.
pub fn plan(report: &Report, request: &Request, details: Details) -> Plan {
    planner::make(runtime_of(report.context()), report, request, details)
}

/// What the runtime's own status views would answer about a run.
pub fn surfaces(report: &Report, index: usize) -> Surfaces {
    runtime_of(report.context()).surfaces(report, index)
}

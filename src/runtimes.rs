//! The one table of the runtimes that unstrand can watch.

use std::sync::Arc;

use crate::engine;
use crate::model::{Report, Runtime, Snapshot};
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

/// Judges a snapshot by the rules of the runtime that it names.
pub fn judge(snapshot: Arc<Snapshot>, at: Millis) -> Report {
    let name = &snapshot.context.runtime;
    let runtime = match RUNTIMES.iter().find(|row| row.name == name) {
        Some(row) => row.runtime,
        None => &UnknownRuntime,
    };
    Report::judge(snapshot, runtime, at)
}

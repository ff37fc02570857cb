//! The one table of the runtimes that unstrand can watch. `example.rs` shows how to add one.

pub mod engine;
#[cfg(test)]
mod example;
pub mod openclaw;

use std::path::Path;
use std::sync::Arc;

use crate::model::plan::{Details, Plan, Request};
use crate::model::{self, Context, Report, Runtime, Snapshot, Surfaces, planner};
use crate::source::{Access, Address, Opened};
use crate::support::clock::Millis;
use crate::support::home::Home;

struct RuntimeRow {
    /// Its snapshots carry this name in [`Context::runtime`].
    name: &'static str,
    runtime: &'static dyn Runtime,
    /// Whether a directory holds a store of this runtime.
    has_store: fn(&Path) -> bool,
    open: fn(&Path, &OpenSettings) -> Opened,
}

pub struct OpenSettings<'a> {
    pub home: &'a Home,
    pub access: Access,
    /// The operator allows edits that no real gateway of the store's release has confirmed.
    pub allow_untested: bool,
}

const OPENCLAW: RuntimeRow = RuntimeRow {
    name: openclaw::release::RUNTIME_NAME,
    runtime: &openclaw::OpenClawRuntime,
    has_store: |dir| openclaw::state_db::path(dir).exists(),
    open: |dir, settings| {
        let store =
            openclaw::Store::new(dir, settings.home).allowing_untested(settings.allow_untested);
        Opened::local(Arc::new(store), settings.access)
    },
};

const ENGINE: RuntimeRow = RuntimeRow {
    name: engine::RUNTIME_NAME,
    runtime: &engine::EngineRuntime,
    has_store: engine::has_store,
    open: |dir, settings| Opened::local(Arc::new(engine::SwarmStore::new(dir)), settings.access),
};

const RUNTIMES: &[RuntimeRow] = &[
    OPENCLAW,
    ENGINE,
    #[cfg(test)]
    RuntimeRow {
        name: example::RUNTIME_NAME,
        runtime: &example::ExampleRuntime,
        has_store: example::has_store,
        open: |dir, _| Opened::view_only(Arc::new(example::ExampleSource::new(dir))),
    },
];

/// Opens a directory that `--state-dir` names, with the first runtime that finds its store there.
/// OpenClaw takes any other directory, because its gateway may create the store later.
pub fn open_state_dir(dir: &Path, settings: &OpenSettings) -> Opened {
    let expanded = crate::support::home::expand(dir);
    let row = RUNTIMES.iter().find(|row| (row.has_store)(&expanded));
    (row.unwrap_or(&OPENCLAW).open)(dir, settings)
}

/// Opens the engine's directory, whether or not it has a store yet.
pub fn open_swarm_dir(dir: &Path, settings: &OpenSettings) -> Opened {
    (ENGINE.open)(dir, settings)
}

/// The tokens, passwords and keys in the config of a store on this machine, for masking text.
pub fn secret_values(address: &Address, home: &Home) -> anyhow::Result<Vec<String>> {
    if address.host.is_some() || engine::has_store(&address.dir) {
        return Ok(Vec::new());
    }
    openclaw::GatewayLink::of(address, home).secret_values()
}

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

//! The one table of the runtimes that unstrand can watch. A runtime is a folder here and a row.

pub mod checkup;
pub mod claude;
pub mod codex;
pub mod engine;
pub mod hermes;
mod nested;
mod nested_rows;
pub mod openclaw;
mod own_cost;
#[cfg(test)]
mod replay_tests;
mod search;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

pub use openclaw::profile_dir;
pub use search::StoreSearch;

use crate::model::plan::{Action, Details, Plan, Request};
use crate::model::{self, Context, Report, Runtime, Snapshot, Surfaces, planner};
use crate::source::{Access, Address, Opened, ReadSettings, Store};
use crate::support::clock::Millis;
use crate::support::home::Home;
use checkup::{Checkup, CheckupOptions};
use nested_rows::GuestHome;

struct RuntimeRow {
    /// The word for `--runtime`, for `kind` in JSON, and for the store's [`Address`] and [`Context`].
    name: &'static str,
    /// The stores hold people's own sessions. They are shared or acted on only if the flags or the
    /// config name the runtime.
    is_personal: bool,
    runtime: &'static dyn Runtime,
    /// Where the stores may be, by the environment and the home directory. This is called twice a second.
    discover: fn(&Home) -> Vec<Place>,
    /// Whether a directory holds a store of this runtime, and not of another.
    is_store: fn(&Path) -> bool,
    /// Opening reads nothing, so that a missing store is an error only when it is read.
    open: fn(&Path, &OpenSettings) -> Arc<dyn Store>,
    /// A personal runtime has none, because its key files are never read.
    secrets: Option<ReadSecrets>,
    public_words: PublicWords,
    /// Without this, `doctor` makes only the checks of [`Checkup::new`].
    checkup: Option<MakeCheckup>,
}

type ReadSecrets = fn(&Address, &Home) -> Result<Vec<String>>;
type MakeCheckup = fn(&Path, &CheckupOptions) -> Result<Checkup>;

/// The fixed text of a runtime, which a bundle keeps. It must include all that the runtime's rules
/// look for, so that a bundle gives the same findings as its store.
pub struct PublicWords {
    /// States and the names of built-in tools, with spaces between them.
    pub words: &'static str,
    /// The fixed parts of ids that have colons, with spaces between them.
    pub id_parts: &'static str,
    pub id_prefixes: &'static [&'static str],
    /// An error that is exactly one of these is kept.
    pub errors: &'static [&'static str],
    /// Any other error keeps only these parts.
    pub error_phrases: &'static [&'static str],
}

impl PublicWords {
    pub const NONE: Self = Self {
        words: "",
        id_parts: "",
        id_prefixes: &[],
        errors: &[],
        error_phrases: &[],
    };
}

/// A directory in which a runtime may keep a store.
#[derive(Debug, PartialEq)]
pub enum Place {
    /// The directory is a source once it holds a store.
    IfStore(PathBuf),
    /// The directory is a source even with no store, so that reading it says what is wrong.
    Always(PathBuf),
}

pub struct OpenSettings<'a> {
    pub home: &'a Home,
    pub access: Access,
    pub read: ReadSettings,
    /// The operator allows edits that no real gateway of the store's release has confirmed.
    pub allow_untested: bool,
}

const CLAUDE_CODE: RuntimeRow = RuntimeRow {
    name: claude::RUNTIME_NAME,
    is_personal: true,
    runtime: &claude::ClaudeRuntime,
    discover: |_| vec![Place::IfStore(claude::usual_home())],
    is_store: claude::is_store,
    open: |dir, settings| Arc::new(claude::ClaudeStore::new(dir, settings.home)),
    secrets: None,
    public_words: claude::PUBLIC_WORDS,
    checkup: None,
};

const OPENCLAW: RuntimeRow = RuntimeRow {
    name: openclaw::release::RUNTIME_NAME,
    is_personal: false,
    runtime: &openclaw::OpenClawRuntime,
    discover: |_| openclaw::usual_places(),
    is_store: openclaw::is_store,
    open: |dir, settings| {
        let store = openclaw::OpenClawStore::new(dir, settings.home)
            .with_nested_runs(settings.home)
            .allowing_untested(settings.allow_untested);
        Arc::new(store)
    },
    secrets: Some(|address, home| openclaw::GatewayLink::of(address, home).secret_values()),
    public_words: openclaw::PUBLIC_WORDS,
    checkup: Some(openclaw::doctor::checkup),
};

const ENGINE: RuntimeRow = RuntimeRow {
    name: engine::RUNTIME_NAME,
    is_personal: false,
    runtime: &engine::EngineRuntime,
    discover: |home| vec![Place::IfStore(engine::default_dir(home))],
    is_store: engine::has_store,
    open: |dir, settings| Arc::new(engine::SwarmStore::new(dir).with_nested_runs(settings.home)),
    secrets: Some(|address, _| Ok(engine::secret_values(&address.dir))),
    public_words: PublicWords {
        words: "stdout stderr",
        ..PublicWords::NONE
    },
    checkup: None,
};

const HERMES: RuntimeRow = RuntimeRow {
    name: hermes::RUNTIME_NAME,
    is_personal: true,
    runtime: &hermes::HermesRuntime,
    discover: |_| hermes::usual_places(),
    is_store: hermes::is_store,
    open: |dir, settings| Arc::new(hermes::HermesStore::new(dir, settings.home)),
    secrets: None,
    public_words: hermes::PUBLIC_WORDS,
    checkup: None,
};

const CODEX: RuntimeRow = RuntimeRow {
    name: codex::RUNTIME_NAME,
    is_personal: true,
    runtime: &codex::CodexRuntime,
    discover: |_| vec![Place::IfStore(codex::usual_dir())],
    is_store: codex::is_store,
    open: |dir, settings| Arc::new(codex::CodexStore::new(dir, settings.home)),
    secrets: None,
    public_words: codex::PUBLIC_WORDS,
    checkup: None,
};

const RUNTIMES: &[RuntimeRow] = &[OPENCLAW, ENGINE, CODEX, CLAUDE_CODE, HERMES];

fn row_named(name: &str) -> Option<&'static RuntimeRow> {
    RUNTIMES.iter().find(|row| row.name == name)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    RUNTIMES.iter().map(|row| row.name)
}

/// Reads a list of runtimes in the config, and refuses an unknown name.
pub fn deserialize_names<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<String>, D::Error> {
    let names = Vec::<String>::deserialize(deserializer)?;
    let known: Vec<_> = self::names().collect();
    match names.iter().find(|name| !known.contains(&name.as_str())) {
        Some(name) => Err(D::Error::custom(format!(
            "there is no runtime {name:?}; there are: {}",
            known.join(", ")
        ))),
        None => Ok(names),
    }
}

/// Whether the runtime's stores hold people's own sessions.
pub fn is_personal(name: &str) -> bool {
    row_named(name).is_some_and(|row| row.is_personal)
}

/// Opens a store that a [`StoreSearch`] has found. If no runtime knows the folder, OpenClaw's reader
/// gives the error that says which files were looked for.
pub fn open(address: &Address, settings: &OpenSettings) -> Opened {
    let row = row_named(&address.runtime).unwrap_or(&OPENCLAW);
    let store = (row.open)(&address.dir, settings);
    Opened::local(store, settings.access, &settings.read)
}

/// Opens the store that reads the nested runs of OpenClaw or the engine.
fn open_guest(guest: &GuestHome, own_home: &Home) -> Box<dyn Store> {
    match guest {
        GuestHome::PrivateCodex(dir) => Box::new(codex::CodexStore::new(dir, own_home)),
        GuestHome::SharedCodex(dir) => {
            let dir = dir.clone().unwrap_or_else(codex::usual_dir);
            Box::new(codex::CodexStore::new(&dir, own_home))
        }
        GuestHome::ClaudeProject { home, project } => {
            Box::new(claude::ClaudeStore::new(home, own_home).only_project(project))
        }
    }
}

/// The home in which a `claude` that OpenClaw or the engine starts keeps its sessions.
fn usual_claude_home() -> PathBuf {
    claude::usual_home()
}

/// The tokens, passwords and keys in the config of a store on this machine, for masking text.
pub fn secret_values(address: &Address, home: &Home) -> Result<Vec<String>> {
    match row_named(&address.runtime).and_then(|row| row.secrets) {
        Some(read) if address.host.is_none() => read(address, home),
        _ => Ok(Vec::new()),
    }
}

/// The words of every runtime. One runtime can run another, so a store may hold any of them.
pub fn public_words() -> impl Iterator<Item = &'static PublicWords> {
    RUNTIMES.iter().map(|row| &row.public_words)
}

/// Checks a store on this machine, and the set-up around it.
pub fn checkup(address: &Address, options: &CheckupOptions) -> Result<Checkup> {
    if let Some(checkup) = row_named(&address.runtime).and_then(|row| row.checkup) {
        return checkup(&address.dir, options);
    }
    let settings = OpenSettings {
        home: options.home,
        access: Access::ReadOnly,
        read: ReadSettings::default(),
        allow_untested: options.allow_untested,
    };
    let report = options.report_of(&*open(address, &settings).source, judge);
    Ok(Checkup::new(address, &report, options.home))
}

/// A runtime that a bundle names and this release lacks. Its runs are shown, and not judged.
#[derive(Debug)]
struct UnknownRuntime;

impl Runtime for UnknownRuntime {}

fn runtime_of(context: &Context) -> &'static dyn Runtime {
    match row_named(&context.runtime) {
        Some(row) => row.runtime,
        None => &UnknownRuntime,
    }
}

/// Judges a snapshot by the rules of the runtime that it names.
pub fn judge(snapshot: Arc<Snapshot>, at: Millis) -> Report {
    let runtime = runtime_of(&snapshot.context);
    let mut report = model::judge(snapshot, runtime, at);
    if is_personal(&report.context().runtime) {
        report.set_abandoned_aside();
    }
    report
}

/// What the action needs to take effect on the run, or why the action is impossible. This reads no
/// task or result.
pub fn needs(report: &Report, index: usize, action: Action) -> Result<model::Needs, String> {
    planner::needs(runtime_of(report.context()), report, index, action)
}

/// Plans a request with the remedies of the report's runtime.
pub fn plan(report: &Report, request: &Request, details: Details) -> Plan {
    planner::make(runtime_of(report.context()), report, request, details)
}

/// Whether the parent's model was given the run's result, or the notice of its end. `None` if that
/// cannot be known, or if the run is still going.
pub fn parent_has_result(report: &Report, index: usize) -> Option<bool> {
    let run = report.run(index);
    let has_stopped = run.is_finished()
        || run.lacks_record()
        || matches!(run.execution, model::Execution::Interrupted { .. });
    if !has_stopped || run.is_session() {
        return None;
    }
    runtime_of(report.context()).parent_has_result(report, index)
}

/// What the runtime's own status views would answer about a run.
pub fn surfaces(report: &Report, index: usize) -> Surfaces {
    if report.run(index).is_nested() {
        return Surfaces::default();
    }
    runtime_of(report.context()).surfaces(report, index)
}

/// See [`Runtime::untested_edit_warning`].
pub fn untested_edit_warning(context: &Context) -> Option<&'static str> {
    runtime_of(context).untested_edit_warning(context)
}

/// See [`Runtime::was_relayed`].
pub fn was_relayed(report: &Report, run: &model::Run) -> bool {
    runtime_of(report.context()).was_relayed(run, report.context())
}

/// When the runtime deletes a run whose answer was admitted at this time.
pub fn admitted_run_deleted_at(report: &Report, admitted_at: Millis) -> Option<Millis> {
    Some(admitted_at + runtime_of(report.context()).admitted_retention()?)
}

/// See [`Runtime::own_moments`].
pub fn own_moments(report: &Report, index: usize) -> Vec<(&'static str, Millis)> {
    runtime_of(report.context()).own_moments(report.run(index))
}

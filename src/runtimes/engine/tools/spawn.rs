//! `sessions_spawn` queues one run, and the `spawn` command queues a batch of collectors.
//! An option that the engine or the backend cannot honour is refused, and never ignored.

use std::num::NonZeroU32;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use rustix::fs::Mode;
use rustix::process::umask;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::arguments::{self, check_name};
use super::client::ToolClient;
use super::reply::{Forbidden, ToolReply};
use super::request::ToolRequest;
use crate::model::{Id, admission};
use crate::runtimes::engine::environment::Environment;
use crate::runtimes::engine::settings::{Backend, CommandSettings};
use crate::runtimes::engine::spec::{RunSpec, label_from_task};
use crate::runtimes::engine::state::run::{
    EngineRun, MAX_DEPTH, ResultMode, is_within_depth_limit,
};
use crate::runtimes::engine::swarm_rows::{self, LoadScope};
use crate::runtimes::engine::{Engine, retention, store};
use crate::support::clock::{DAY, Millis, SECOND};
use crate::support::home;

/// A command gets the schema in an environment variable, and Linux limits one to 128 KiB.
const MAX_SCHEMA_BYTES: usize = 64 << 10;
const MAX_TIMEOUT: Millis = 3650 * DAY;
/// A refusal says how many tasks there are, but must come quickly.
const MAX_COUNTED_EXCESS: usize = 100_000;

/// The mask can be read only by setting it, so two threads must not do that at once.
static UMASK: LazyLock<u32> = LazyLock::new(|| {
    let mask = umask(Mode::RWXG | Mode::RWXO);
    umask(mask);
    mask.bits() as _
});

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SpawnArguments {
    /// All that the sub-agent will be told.
    #[serde(deserialize_with = "arguments::required_text")]
    task: String,
    /// A short name, shown in lists.
    #[serde(default, deserialize_with = "arguments::name")]
    label: Option<String>,
    /// Refused by a backend that has no models.
    #[serde(default, deserialize_with = "arguments::name")]
    model: Option<String>,
    /// Keep the result for agents_wait, and announce nothing.
    collect: Option<bool>,
    /// Collectors in a group share its slots and queue. Needs collect.
    #[serde(default, deserialize_with = "arguments::name")]
    group_id: Option<String>,
    /// A JSON Schema that the result must fit. Needs collect.
    output_schema: Option<Map<String, Value>>,
    /// Ends the run this long after its start; 0 is never.
    #[serde(default, deserialize_with = "arguments::non_negative")]
    run_timeout_seconds: Option<f64>,
    /// Start with the task alone, as every sub-agent here does.
    #[serde(rename = "lightContext")]
    _light_context: Option<bool>,
    /// A backend named in the config.
    #[serde(default, deserialize_with = "arguments::name")]
    agent_id: Option<String>,
    /// The sub-agent's working directory.
    #[serde(default, deserialize_with = "arguments::text")]
    cwd: Option<String>,

    // OpenClaw has the following arguments. They are accepted, but not offered to a model.
    #[serde(default, deserialize_with = "arguments::name")]
    #[schemars(skip)]
    task_name: Option<String>,
    #[schemars(skip)]
    expects_completion_message: Option<bool>,
    #[schemars(skip)]
    runtime: Option<Value>,
    #[schemars(skip)]
    mode: Option<Value>,
    #[schemars(skip)]
    cleanup: Option<Value>,
    #[schemars(skip)]
    context: Option<Value>,
    #[schemars(skip)]
    sandbox: Option<Value>,
    #[schemars(skip)]
    thread: Option<Value>,
    #[schemars(skip)]
    visible: Option<Value>,
}

/// Collectors that differ only in their tasks.
pub struct CollectorBatch {
    pub group: Option<String>,
    /// With several tasks, each label gets the task's number as a suffix.
    pub label: Option<String>,
    /// The name of a backend in the config, or `claude-cli`.
    pub backend: Option<String>,
    pub model: Option<String>,
    pub output_schema: Option<Map<String, Value>>,
    pub timeout: Option<Millis>,
    pub concurrency: Option<NonZeroU32>,
}

/// A run that is ready to be queued, but has no id or number yet.
#[derive(Clone)]
struct NewRun {
    run: EngineRun,
    spec: RunSpec,
}

pub fn call(request: &ToolRequest, arguments: SpawnArguments) -> Result<ToolReply> {
    let new = new_run(request, arguments)?;
    let note = match new.run.mode {
        ResultMode::Collect { .. } => "Read its result with agents_wait.",
        ResultMode::Announce => {
            "Its result will come to your inbox; wait for it with sessions_yield."
        }
        ResultMode::Quiet => "Nobody will be told of its result.",
    };
    let queued = queue(request, [new])?.remove(0);
    let body = json!({
        "status": "accepted",
        "runId": queued.id,
        "childSessionKey": queued.session(),
        "mode": "run",
        "note": note,
    });
    Ok(body.into())
}

impl Engine {
    /// Queues all of the collectors or none of them. Returns their ids in the order of the tasks.
    pub fn spawn_batch<'a>(
        &self,
        client: &ToolClient,
        batch: CollectorBatch,
        mut list: impl Iterator<Item = Result<&'a str>>,
    ) -> Result<Vec<Id>> {
        let request = ToolRequest::begin(self, client, &|| false)?;
        let names = [
            ("the group", &batch.group),
            ("the label", &batch.label),
            ("the model", &batch.model),
        ];
        for (what, name) in names {
            check_name(name.as_deref().unwrap_or_default()).context(what)?;
        }
        let arguments = SpawnArguments {
            collect: Some(true),
            group_id: batch.group,
            agent_id: batch.backend,
            model: batch.model,
            output_schema: batch.output_schema,
            run_timeout_seconds: batch.timeout.map(|millis| millis as f64 / SECOND as f64),
            ..SpawnArguments::default()
        };
        let mut template = new_run(&request, arguments)?;
        let most_tasks = template.run.limits.children;
        let tasks: Vec<&str> = list
            .by_ref()
            .take(most_tasks as usize)
            .collect::<Result<_>>()?;
        let excess = list.take(MAX_COUNTED_EXCESS).count();
        let at_least = if excess == MAX_COUNTED_EXCESS {
            "at least "
        } else {
            ""
        };
        ensure!(
            excess == 0,
            "there are {at_least}{} tasks, and the limit is {most_tasks}; raise engine.max_children in the config, or split the list",
            tasks.len() + excess
        );
        ensure!(
            !tasks.is_empty() || !retention::is_collected(&self.db, &template.run.queue_key())?,
            "the list has no tasks, so `wait` would give the group's earlier job again"
        );
        if tasks.is_empty() {
            return Ok(Vec::new());
        }
        if let Some(concurrency) = batch.concurrency {
            let limits = &mut template.run.limits;
            // A run may lower the limits that it inherited, but it may not raise them.
            if request.run.is_some() {
                limits.concurrent = limits.concurrent.min(concurrency.get());
            } else {
                limits.concurrent = concurrency.get();
                limits.running = limits.running.max(concurrency.get());
            }
        }

        let is_only_task = tasks.len() == 1;
        let runs = (1..).zip(tasks).map(|(number, task): (usize, _)| {
            let label = match &batch.label {
                Some(label) if is_only_task => label.clone(),
                Some(label) => format!("{label}-{number}"),
                None => label_from_task(task),
            };
            let mut new = template.clone();
            new.run.label = Some(label.into());
            new.spec.task = task.into();
            new
        });
        let queued = queue(&request, runs)?;
        Ok(queued.into_iter().map(|run| run.id).collect())
    }
}

/// Queues the runs in one transition, with the environment of this process, and prunes old runs.
fn queue(request: &ToolRequest, runs: impl IntoIterator<Item = NewRun>) -> Result<Vec<EngineRun>> {
    let engine = request.engine;
    let db = &engine.db;
    let environment = Environment::of_process();
    let mut queued = Vec::new();
    let pruned = engine.change(&request.root, LoadScope::default(), |swarm| {
        let first_number = store::counters(db)?.run + 1;
        let earlier = store::count_unfinished_children(db, &request.root, &request.session)?;
        for (offset, NewRun { mut run, mut spec }) in (0..).zip(runs) {
            run.id = uuid::Uuid::new_v4().to_string().into();
            run.number = first_number + i64::from(offset);
            run.created_at = swarm.now;
            if !run.is_collector() {
                spec.variable_hashes = environment.hashes(&run.id);
            }
            swarm_rows::save_spec(db, run.number, &spec)?;
            queued.push(run.clone());
            let spawned = swarm.spawn(run, request.client.caller.token(), earlier + offset);
            spawned.map_err(Forbidden)?;
        }
        let ids: Vec<Id> = queued.iter().map(|run| run.id.clone()).collect();
        environment.save(&engine.dir, &ids)?;
        // Pruning comes first, because the new runs have no rows yet that would keep their job.
        let pruned = retention::prune(db, &request.client.settings)?;
        retention::add_to_job(db, &queued)?;
        Ok(pruned)
    })?;
    for run in &pruned {
        engine.remove_files_of(run);
    }
    Ok(queued)
}

fn new_run(request: &ToolRequest, arguments: SpawnArguments) -> Result<NewRun> {
    check_fixed_options(&arguments)?;
    let settings = &request.client.settings;
    let mut ancestors = Vec::new();
    let mut limits = settings.limits();
    if let Some(parent) = &request.run {
        ancestors.clone_from(&parent.ancestors);
        limits = parent.limits;
    }
    ancestors.push(request.session.clone());

    let default_seconds = settings.run_timeout_seconds.into();
    let seconds = arguments.run_timeout_seconds.unwrap_or(default_seconds);
    let timeout = ((seconds * SECOND as f64).ceil() as Millis).min(MAX_TIMEOUT);
    let mode = result_mode(&arguments)?;
    let backend = backend(request, arguments.agent_id.as_deref())?;
    Ok(NewRun {
        run: EngineRun {
            ancestors,
            label: arguments.label.or(arguments.task_name).map(Into::into),
            mode,
            is_claude: matches!(backend, Backend::ClaudeCli(_)),
            timeout: (timeout > 0).then_some(timeout),
            limits,
            ..EngineRun::default()
        },
        spec: RunSpec {
            task: arguments.task,
            model: model(&backend, arguments.model)?,
            backend,
            directory: working_directory(request.client, arguments.cwd)?,
            config: request.client.config.clone(),
            has_environment: true,
            variable_hashes: Vec::new(),
            umask: Some(*UMASK),
        },
    })
}

/// For these options of OpenClaw's, the engine has only one behaviour.
fn check_fixed_options(arguments: &SpawnArguments) -> Result<()> {
    let options = [
        ("runtime", &arguments.runtime, json!("subagent")),
        ("mode", &arguments.mode, json!("run")),
        ("cleanup", &arguments.cleanup, json!("keep")),
        ("context", &arguments.context, json!("isolated")),
        ("sandbox", &arguments.sandbox, json!("inherit")),
        ("thread", &arguments.thread, json!(false)),
        ("visible", &arguments.visible, json!(false)),
    ];
    for (name, given, supported) in options {
        ensure!(
            given.as_ref().is_none_or(|given| *given == supported),
            "{name} can only be {supported} in this engine"
        );
    }
    Ok(())
}

fn result_mode(arguments: &SpawnArguments) -> Result<ResultMode> {
    let group = arguments.group_id.as_deref().map(Into::into);
    let schema = arguments.output_schema.clone().map(Value::Object);
    if arguments.collect != Some(true) {
        ensure!(group.is_none(), "groupId needs collect: true");
        ensure!(schema.is_none(), "outputSchema needs collect: true");
        if arguments.expects_completion_message == Some(false) {
            return Ok(ResultMode::Quiet);
        }
        return Ok(ResultMode::Announce);
    }
    ensure!(
        arguments.expects_completion_message != Some(true),
        "expectsCompletionMessage cannot be true for a collector, whose result is read with agents_wait"
    );
    if let Some(schema) = &schema {
        ensure!(
            schema.to_string().len() <= MAX_SCHEMA_BYTES && is_within_depth_limit(schema),
            "outputSchema is over the limit of {} KiB or {MAX_DEPTH} levels",
            MAX_SCHEMA_BYTES >> 10
        );
        admission::compile(schema).map_err(anyhow::Error::msg)?;
    }
    Ok(ResultMode::Collect { group, schema })
}

/// The backend is the one that is named, or else the client's command, or else the backend of the
/// calling run, or else the config's default.
fn backend(request: &ToolRequest, name: Option<&str>) -> Result<Backend> {
    let client = request.client;
    let settings = &client.settings;
    let mut backend = if let Some(name) = name {
        settings
            .backend_named(name)
            .context("agentId or --backend")?
    } else if !client.command.is_empty() {
        Backend::Command(CommandSettings {
            command: client.command.clone(),
            takes_model: false,
        })
    } else if let Some(parent) = &request.run {
        store::spec(&request.engine.db, parent)?.backend
    } else {
        settings
            .backend_named(&settings.backend)
            .context("engine.backend")?
    };

    // A relative path must name the same program in every directory that a descendant works in.
    let program = match &mut backend {
        Backend::ClaudeCli(claude) => Some(&mut claude.program),
        Backend::Command(command) => command.command.first_mut(),
    };
    if let Some(program) = program
        && program.contains('/')
    {
        let path = client.directory.join(home::expand(program.as_ref()));
        let path = path.to_str().context("the program's path is not UTF-8")?;
        *program = path.into();
    }
    Ok(backend)
}

fn model(backend: &Backend, given: Option<String>) -> Result<Option<String>> {
    let looks_like_flag = given.as_ref().is_some_and(|model| model.starts_with('-'));
    ensure!(!looks_like_flag, "model must not start with a dash");
    match backend {
        Backend::ClaudeCli(claude) => Ok(given.or(claude.model.clone())),
        Backend::Command(command) => {
            ensure!(
                given.is_none() || command.takes_model,
                "model cannot be honoured by a command; leave it out, or name the command in the config with takes_model = true"
            );
            Ok(given)
        }
    }
}

fn working_directory(client: &ToolClient, cwd: Option<String>) -> Result<std::path::PathBuf> {
    let Some(cwd) = cwd else {
        return Ok(client.directory.clone());
    };
    let path = client.directory.join(cwd).canonicalize().ok();
    let directory = path.filter(|path| path.is_dir());
    directory.context("cwd is not a directory")
}

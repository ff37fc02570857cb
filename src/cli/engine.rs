//! `mcp` and `call` offer the engine's tools, over MCP and to a shell.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::builder::RangedU64ValueParser;
use serde_json::Value;

use super::{App, Exit, input, logging, output};
use crate::model::Id;
use crate::runtimes::engine::exact_json::WithExactNumbers;
use crate::runtimes::engine::tools::{
    Caller, MAX_ARGUMENT_BYTES, MIN_REPLY_BYTES, ToolClient, ToolName, ToolReply, keep_digits,
};
use crate::runtimes::engine::{
    self, DIR_VARIABLE, Engine, SUPERVISE_COMMAND, TOKEN_VARIABLE, mcp, supervisor,
};
use crate::support::home::{self, Home};

#[derive(clap::Args)]
pub struct ChildCommandArgs {
    /// Run sub-agents with this command: the task on stdin, the result on stdout [default: Claude Code]
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<String>,
}

#[derive(clap::Args)]
pub struct CallArgs {
    /// sessions_spawn, agents_wait, subagents, sessions_send, sessions_yield or structured_output
    tool: String,
    /// The tool's arguments, or - to read them from stdin
    #[arg(default_value = "{}")]
    json: String,
    #[command(flatten)]
    child: ChildCommandArgs,
}

#[derive(clap::Args)]
pub struct McpArgs {
    /// Give a longer reply in parts [default: 500000 for Claude Code, 10000 for Codex, else no limit]
    #[arg(long, value_name = "BYTES")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(MIN_REPLY_BYTES as u64..))]
    max_reply_bytes: Option<usize>,
    #[command(flatten)]
    child: ChildCommandArgs,
}

pub fn mcp(app: &App, args: McpArgs) -> Result<Exit> {
    let (dir, client) = swarm_and_client(app, args.child.command)?;
    mcp::serve(Engine::open(&dir)?, client, args.max_reply_bytes)?;
    Ok(Exit::Fine)
}

pub fn call(app: &App, args: CallArgs) -> Result<Exit> {
    let (dir, client) = swarm_and_client(app, args.child.command)?;
    let engine = Engine::open(&dir)?;
    let reply = match read_arguments(&args.tool, &args.json) {
        Ok(arguments) => engine.call(&client, &args.tool, arguments, &|| false),
        Err(error) => ToolReply::error(&error),
    };
    match reply.receipt {
        // Results and events count as read only if the reply has reached a reader.
        Some(receipt) => {
            output::json_or_fail(&WithExactNumbers(&reply.body))?;
            engine.acknowledge(receipt)?;
        }
        None => output::json(&reply.body)?,
    }
    if reply.is_error {
        output::complain(reply.body["error"].as_str().unwrap_or_default());
    }
    Ok(Exit::fine_if(!reply.is_error))
}

fn read_arguments(tool: &str, given: &str) -> Result<Value> {
    let json = match given {
        "-" => &input::read(Path::new(given), MAX_ARGUMENT_BYTES)?,
        json => json,
    };
    let mut arguments = serde_json::from_str(json).context("the arguments are not JSON")?;
    if matches!(ToolName::find(tool), Some(ToolName::StructuredOutput)) {
        keep_digits(&mut arguments, json.as_bytes());
    }
    Ok(arguments)
}

pub fn own_session(app: &App) -> Option<Id> {
    match outside_caller(app).ok()? {
        Caller::Outside(session) => Some(session),
        Caller::Turn(_) => None,
    }
}

/// The session that `--session` names, or else that of the working directory.
fn outside_caller(app: &App) -> Result<Caller> {
    match &app.global.session {
        Some(session) => Caller::outside(session),
        None => Caller::outside(&working_dir()?.display().to_string()),
    }
}

fn working_dir() -> Result<PathBuf> {
    std::env::current_dir().context("cannot find the working directory")
}

/// Finds the swarm's directory, and who this process is in that swarm.
pub fn swarm_and_client(app: &App, command: Vec<String>) -> Result<(PathBuf, ToolClient)> {
    ensure!(
        !app.repairer.is_read_only(),
        "the engine's commands start agents, which read-only mode forbids"
    );
    ensure!(
        app.global.host.is_empty(),
        "the engine's commands take no --host; run them on that host, through ssh"
    );
    let search = app.store_search();
    let may_be_swarm = |dir: &PathBuf| {
        !home::expand(dir).exists()
            || search.address_of(dir, &app.home).runtime == engine::RUNTIME_NAME
    };
    ensure!(
        app.global.swarm_dir.is_some() || !app.global.state_dir.iter().any(may_be_swarm),
        "the engine's commands take their directory from --swarm-dir, and not from --state-dir"
    );
    let inherited_dir = std::env::var_os(DIR_VARIABLE)
        .filter(|dir| !dir.is_empty())
        .map(PathBuf::from);
    let named_dir = app.global.swarm_dir.as_deref().map(home::expand);
    let dir = named_dir
        .or(inherited_dir.clone())
        .unwrap_or_else(|| engine::default_dir(&app.home));

    let is_own_swarm =
        inherited_dir.is_some_and(|own| own.canonicalize().ok() == dir.canonicalize().ok());
    let caller = match std::env::var(TOKEN_VARIABLE) {
        // Inside a run, `--session` is ignored. Otherwise the run could escape its limits.
        Ok(token) if is_own_swarm => Caller::Turn(token),
        _ => outside_caller(app)?,
    };
    let working_dir = working_dir()?;
    let config_file = app.global.config.as_deref();
    let client = ToolClient {
        caller,
        settings: app.config.engine.clone(),
        config: config_file.map(|file| working_dir.join(home::expand(file))),
        command,
        directory: working_dir,
    };
    Ok((dir, client))
}

/// Runs the hidden supervisor, if the arguments ask for it. This happens before the command line
/// and the config are parsed, so a supervisor stays small and a broken config cannot stop it.
pub fn supervise() -> Option<Result<Exit>> {
    let words: Vec<_> = std::env::args_os().collect();
    let [_, subcommand, dir, token] = words.as_slice() else {
        return None;
    };
    if subcommand != SUPERVISE_COMMAND {
        return None;
    }
    let token = token.to_str()?;
    if let Ok(home) = Home::from_env() {
        logging::start(&home);
    }
    let supervised = supervisor::supervise(Path::new(dir), token.into());
    // A supervisor has no stderr, so only the log can show why it stopped.
    if let Err(error) = &supervised {
        tracing::error!("the supervisor that was started for turn {token} stopped: {error:#}");
    }
    Some(supervised.map(|()| Exit::Fine))
}

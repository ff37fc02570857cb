//! `mcp` and `call`: the engine's tools, over MCP stdio and from a shell.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{App, Exit, output};
use crate::engine::tools::{Caller, Client, MAX_ARGUMENT_BYTES, Reply};
use crate::engine::{self, DIR_VARIABLE, Engine, TOKEN_VARIABLE, mcp, supervisor};
use crate::support::home;

#[derive(clap::Args)]
pub struct Args {
    /// Run sub-agents with this command: the task on stdin, the result on stdout [default: Claude Code]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

#[derive(clap::Args)]
pub struct CallArgs {
    /// sessions_spawn, agents_wait, subagents, sessions_send, sessions_yield or structured_output
    tool: String,
    /// The tool's arguments, or - to read them from stdin
    #[arg(default_value = "{}")]
    json: String,
    #[command(flatten)]
    client: Args,
}

pub fn mcp(app: &App, args: Args) -> Result<Exit> {
    let (engine, client) = connect(app, args)?;
    mcp::serve(engine, client)?;
    Ok(Exit::Fine)
}

pub fn call(app: &App, args: CallArgs) -> Result<Exit> {
    let (engine, client) = connect(app, args.client)?;
    let reply = match arguments(&args.json) {
        Ok(arguments) => engine.call(&client, &args.tool, arguments, &|| false),
        Err(error) => Reply::error(&error),
    };
    match reply.receipt {
        // Events may only leave the inbox if somebody was there to be given them.
        Some(receipt) => {
            output::json_or_fail(&reply.body)?;
            engine.acknowledge(receipt)?;
        }
        None => output::json(&reply.body)?,
    }
    if let Some(error) = reply.body["error"].as_str().filter(|_| reply.is_error) {
        output::complain(error);
    }
    Ok(Exit::fine_if(!reply.is_error))
}

fn arguments(given: &str) -> Result<Value> {
    let mut bytes = Vec::from(given);
    if given == "-" {
        bytes.clear();
        std::io::stdin()
            .take(MAX_ARGUMENT_BYTES + 1)
            .read_to_end(&mut bytes)?;
    }
    ensure!(
        bytes.len() as u64 <= MAX_ARGUMENT_BYTES,
        "the arguments are over the limit of {} MiB",
        MAX_ARGUMENT_BYTES >> 20
    );
    serde_json::from_slice(&bytes).context("the arguments are not JSON")
}

fn connect(app: &App, args: Args) -> Result<(Engine, Client)> {
    ensure!(
        !app.repairer.is_read_only(),
        "the engine's tools start agents, which read-only mode forbids"
    );
    ensure!(
        app.global.host.is_empty(),
        "the engine's tools take no --host; run them on that host, through ssh"
    );
    let inherited = std::env::var_os(DIR_VARIABLE)
        .filter(|dir| !dir.is_empty())
        .map(PathBuf::from);
    let named = app.global.swarm_dir.as_deref().map(home::expand);
    let dir = named
        .or(inherited.clone())
        .unwrap_or_else(|| engine::default_dir(&app.home));
    let directory = std::env::current_dir().context("cannot find the working directory")?;
    // A run stays itself whatever --session says, or it could step out of its limits.
    let in_own_swarm =
        inherited.is_some_and(|own| own.canonicalize().ok() == dir.canonicalize().ok());
    let caller = match std::env::var(TOKEN_VARIABLE).ok().filter(|_| in_own_swarm) {
        Some(token) => Caller::Turn(token),
        None => Caller::outside(
            &app.global
                .session
                .clone()
                .unwrap_or_else(|| directory.display().to_string()),
        )?,
    };
    let client = Client {
        caller,
        settings: app.config.engine.clone(),
        config: app
            .global
            .config
            .as_deref()
            .map(|file| directory.join(home::expand(file))),
        command: args.command,
        directory,
    };
    Ok((Engine::open(&dir)?, client))
}

/// Runs the hidden supervisor, if that is what the arguments ask for. It comes before the
/// grammar and the config, so that it stays small and a broken config cannot stop it.
pub fn supervise() -> Option<Result<Exit>> {
    let words: Vec<_> = std::env::args_os().collect();
    let [_, word, dir, token] = words.as_slice() else {
        return None;
    };
    let token = token.to_str().filter(|_| word == supervisor::WORD)?;
    Some(supervisor::supervise(Path::new(dir), token.into()).map(|()| Exit::Fine))
}

//! `spawn` starts one collector of the engine for each task.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ArgGroup;
use clap::builder::NonEmptyStringValueParser;
use serde_json::{Map, Value};

use super::engine::{ChildCommandArgs, swarm_and_client};
use super::{App, Exit, input, output};
use crate::runtimes::engine::tools::{CollectorBatch, MAX_TEXT_BYTES};
use crate::runtimes::engine::{CLAUDE_CLI, Engine};
use crate::support::clock::Span;

const MAX_INPUT_BYTES: u64 = 64 << 20;
/// The spawning process opens a file for each run that it starts, and 1,024 files is a common limit.
const MAX_CONCURRENCY: i64 = 500;

#[derive(clap::Args)]
#[command(group = ArgGroup::new("tasks").required(true))]
pub struct SpawnArgs {
    /// A task, or - to read one from stdin; repeatable
    #[arg(long, value_name = "TEXT", group = "tasks", allow_hyphen_values = true)]
    task: Vec<String>,
    /// Take each line of this file as a task; - is stdin. Blank lines are skipped
    #[arg(long, value_name = "FILE", group = "tasks")]
    each: Option<PathBuf>,
    /// Put the runs in this group, for `wait --group`
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    group: Option<String>,
    /// How many may run at once [default: engine.max_concurrent, which is 8]
    #[arg(long, short = 'j', short_alias = 'P', alias = "jobs", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=MAX_CONCURRENCY))]
    concurrency: Option<u32>,
    /// End each run this long after it starts, such as 90s or 15m; 0 is never
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
    /// The runs' name in lists; several get -1, -2 and so on [default: the start of the task]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    label: Option<String>,
    /// A JSON Schema that each result must fit, or a file that holds one
    #[arg(long, alias = "schema", value_name = "JSON|FILE")]
    output_schema: Option<String>,
    /// Run the tasks with Claude Code, whatever the config's default is
    #[arg(long, conflicts_with_all = ["backend", "command"])]
    claude: bool,
    /// Run the tasks with a command that the config names
    #[arg(long, value_name = "NAME", conflicts_with = "command")]
    backend: Option<String>,
    /// The model, for a backend that takes one
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    model: Option<String>,
    #[command(flatten)]
    child: ChildCommandArgs,
}

pub fn run(app: &App, args: SpawnArgs) -> Result<Exit> {
    let (dir, client) = swarm_and_client(app, args.child.command)?;
    let list = args.each.as_deref().map(read_input).transpose()?;
    let given: Vec<String> = args.task.into_iter().map(one_task).collect::<Result<_>>()?;
    let listed = args
        .each
        .iter()
        .zip(&list)
        .flat_map(|(file, list)| tasks_in_list(file, list));
    let tasks = listed.chain(given.iter().map(|task| Ok(task.as_str())));
    let mut backend = args.backend;
    if args.claude {
        backend = Some(CLAUDE_CLI.into());
    }
    let batch = CollectorBatch {
        group: args.group,
        label: args.label,
        backend,
        model: args.model,
        output_schema: args.output_schema.map(read_schema).transpose()?,
        timeout: args.timeout.map(|span| span.0),
        concurrency: args.concurrency.and_then(NonZeroU32::new),
    };
    let spawned = Engine::open(&dir)?.spawn_batch(&client, batch, tasks);
    let ids = spawned.context("nothing was started")?;
    if ids.is_empty() {
        output::complain("the list has no tasks, so nothing was started");
    }
    output::print(|out| ids.iter().try_for_each(|id| writeln!(out, "{id}")))?;
    Ok(Exit::Fine)
}

fn read_input(path: &Path) -> Result<String> {
    input::read(path, MAX_INPUT_BYTES)
}

/// A list can have millions of lines, so they are read only as far as the caller wants them.
fn tasks_in_list<'a>(file: &'a Path, list: &'a str) -> impl Iterator<Item = Result<&'a str>> {
    (1_u64..)
        .zip(list.lines().flat_map(|line| line.split('\r')))
        .filter(|(_, line)| !line.trim().is_empty())
        .map(move |(number, line)| {
            check_line(line).with_context(|| format!("{}: line {number}", input::name(file)))
        })
}

fn check_line(line: &str) -> Result<&str> {
    ensure!(
        !line.contains('\0'),
        "it has a NUL; tasks are separated by line breaks"
    );
    check_size(line)?;
    Ok(line)
}

fn one_task(given: String) -> Result<String> {
    let task = if given == "-" {
        read_input(Path::new("-"))?
    } else {
        given
    };
    ensure!(!task.trim().is_empty(), "--task must not be blank");
    check_size(&task)?;
    Ok(task)
}

fn check_size(task: &str) -> Result<()> {
    ensure!(
        task.len() <= MAX_TEXT_BYTES,
        "the task is over the limit of {} MiB",
        MAX_TEXT_BYTES >> 20
    );
    Ok(())
}

fn read_schema(given: String) -> Result<Map<String, Value>> {
    let json = if given.trim_start().starts_with('{') {
        given
    } else {
        read_input(Path::new(&given)).context("--output-schema")?
    };
    serde_json::from_str(&json).context("--output-schema is not a JSON object")
}

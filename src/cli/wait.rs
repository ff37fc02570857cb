//! `wait` waits until all of some runs of the engine have finished, and prints their results.

use std::cell::RefCell;
use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::Result;
use clap::ArgGroup;
use clap::builder::NonEmptyStringValueParser;
use serde::ser::{Error, SerializeSeq};
use serde::{Serialize, Serializer};
use signal_hook::consts::SIGINT;

use super::engine::swarm_and_client;
use super::{App, Exit, output};
use crate::model::Id;
use crate::model::admission::CollectedStatus;
use crate::model::detail::Stdout;
use crate::runtimes::engine::exact_json::WithExactNumbers;
use crate::runtimes::engine::tools::{RunSelection, WaitedRun};
use crate::runtimes::engine::{self, Engine, ReportedResult, ResultText};
use crate::support::clock::Span;
use crate::support::signals::{self, Interrupt, OnHangup};
use crate::support::text::{self, count};

const BAR_COLUMNS: usize = 30;
const CLEAR_LINE: &str = "\r\x1b[K";

#[derive(clap::Args)]
#[command(group = ArgGroup::new("selection").required(true))]
pub struct WaitArgs {
    /// The runs to wait for
    #[arg(value_name = "RUN", group = "selection", value_parser = NonEmptyStringValueParser::new())]
    runs: Vec<String>,
    /// Wait for every run that this session has spawned in the group
    #[arg(long, value_name = "NAME", group = "selection", value_parser = NonEmptyStringValueParser::new())]
    group: Option<String>,
    /// Stop waiting after this long, such as 90s or 15m; the runs go on [default: never]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
    /// Print JSON, with `completed` and `pending` as agents_wait gives them
    #[arg(long)]
    json: bool,
}

pub fn run(app: &App, args: WaitArgs) -> Result<Exit> {
    let (dir, client) = swarm_and_client(app, Vec::new())?;
    engine::ensure_exists(&dir)?;
    let engine = Engine::open(&dir)?;
    let selection = match &args.group {
        Some(group) => RunSelection::Group(group),
        None => RunSelection::Named(&args.runs),
    };
    let timeout = args.timeout.map_or(Duration::MAX, Span::duration);

    let interrupt = Interrupt::of_process();
    signals::install(OnHangup::Stop, || Interrupt::of_process().set())?;
    let mut bar = ProgressBar::new();
    let runs = engine.wait_for_all(
        &client,
        selection,
        timeout,
        &|| interrupt.is_set(),
        &mut |runs| bar.draw(runs),
    )?;
    drop(bar);

    let (finished, pending): (Vec<_>, Vec<_>) = runs.iter().partition(|run| run.status.is_some());
    if interrupt.is_set() {
        report_unfinished("stopped waiting", &pending);
        // A shell stops a script on Ctrl-C only if the command itself died of that signal.
        signal_hook::low_level::emulate_default_handler(SIGINT)?;
    }
    let reported = if args.json {
        print_json(&engine, &finished, &pending)?
    } else {
        print_results(&engine, &finished, runs.len() > 1)?
    };
    engine.mark_reported(&reported);
    report_failures(&finished);
    if !pending.is_empty() {
        report_unfinished("timed out", &pending);
    }
    Ok(Exit::fine_if(runs.iter().all(is_done)))
}

fn is_done(run: &WaitedRun) -> bool {
    run.status == Some(CollectedStatus::Done)
}

/// Into a file or a pipe, each result goes exactly as it is. Returns the results that were written.
fn print_results(
    engine: &Engine,
    finished: &[&WaitedRun],
    is_one_of_many: bool,
) -> Result<Vec<ReportedResult>> {
    let is_terminal = std::io::stdout().is_terminal();
    let mut all_reported = Vec::new();
    for run in finished {
        let (result, reported) = engine.result(&run.id, is_terminal)?;
        let was_written = if is_terminal && !result.text.is_empty() {
            output::try_print(|out| writeln!(out, "{}", text::lines(&result.text)))?
        } else if needs_newline(&result, is_one_of_many) {
            output::try_print(|out| writeln!(out, "{}", result.text))?
        } else {
            output::exact_result(&result.text, result.stdout.as_ref())?
        };
        if !was_written {
            return Ok(Vec::new());
        }
        all_reported.push(reported);
    }
    Ok(all_reported)
}

/// A model's answer has no newline of its own, and two commands' texts must not share a line.
fn needs_newline(result: &ResultText, is_one_of_many: bool) -> bool {
    match result.stdout {
        _ if result.text.is_empty() => false,
        None => true,
        Some(Stdout::Text) => is_one_of_many,
        Some(Stdout::TextAndNewline | Stdout::File { .. }) => false,
    }
}

/// Returns the results that were written.
fn print_json(
    engine: &Engine,
    finished: &[&WaitedRun],
    pending: &[&WaitedRun],
) -> Result<Vec<ReportedResult>> {
    let completed = LazyCompletions {
        engine,
        finished,
        reported: RefCell::default(),
    };
    let json = WaitJson {
        completed: &completed,
        pending: pending.iter().map(|run| &run.id).collect(),
        errors: [],
    };
    let was_written = output::try_print(|out| text::write_json_line(out, &json))?;
    Ok(if was_written {
        completed.reported.take()
    } else {
        Vec::new()
    })
}

#[derive(Serialize)]
struct WaitJson<'a> {
    completed: &'a LazyCompletions<'a>,
    pending: Vec<&'a Id>,
    /// `agents_wait` lists unknown ids here. This command refuses them before it waits.
    errors: [(); 0],
}

/// Reads each result just before it is printed, so that only one is in memory at a time.
struct LazyCompletions<'a> {
    engine: &'a Engine,
    finished: &'a [&'a WaitedRun],
    reported: RefCell<Vec<ReportedResult>>,
}

impl Serialize for LazyCompletions<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        for run in self.finished {
            let (completion, reported) =
                self.engine.completion(&run.id).map_err(S::Error::custom)?;
            list.serialize_element(&WithExactNumbers(&completion))?;
            self.reported.borrow_mut().push(reported);
        }
        list.end()
    }
}

fn report_failures(finished: &[&WaitedRun]) {
    for run in finished {
        let ending = match run.status {
            None | Some(CollectedStatus::Done) => continue,
            Some(CollectedStatus::Failed) => "failed",
            Some(CollectedStatus::Timeout) => "timed out",
            Some(CollectedStatus::Killed) => "was killed",
        };
        let mut line = format!("run {}", run.id);
        if let Some(label) = &run.label {
            line += &format!(" ({label})");
        }
        line += &format!(" {ending}");
        if let Some(error) = &run.error {
            line += &format!(": {}", text::clip(error, 500));
        }
        output::complain(text::line(&line));
    }
}

fn report_unfinished(reason: &str, pending: &[&WaitedRun]) {
    let runs = count(pending.len(), "unfinished run");
    output::complain(format_args!("{reason}; {runs} will go on"));
}

/// One line on stderr, if that is a terminal. It is erased when this is dropped.
struct ProgressBar {
    is_enabled: bool,
    drawn: String,
}

impl ProgressBar {
    fn new() -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        Self {
            is_enabled: std::io::stderr().is_terminal() && !is_dumb,
            drawn: String::new(),
        }
    }

    fn draw(&mut self, runs: &[WaitedRun]) {
        if !self.is_enabled {
            return;
        }
        let total = runs.len();
        let finished = runs.iter().filter(|run| run.status.is_some()).count();
        let failed = finished - runs.iter().filter(|run| is_done(run)).count();
        let filled = "#".repeat(BAR_COLUMNS * finished / total.max(1));
        let mut line = format!("[{filled:-<BAR_COLUMNS$}] {finished}/{total} finished");
        if failed > 0 {
            line += &format!(", {failed} failed");
        }
        if line != self.drawn {
            _ = write!(std::io::stderr(), "{CLEAR_LINE}{line}");
            self.drawn = line;
        }
    }
}

impl Drop for ProgressBar {
    fn drop(&mut self) {
        if !self.drawn.is_empty() {
            _ = write!(std::io::stderr(), "{CLEAR_LINE}");
        }
    }
}

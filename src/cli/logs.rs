//! `logs`: a run's tool calls, one on each line.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::{App, Exit, output, select};
use crate::model::activity::{CallResult, LogCursor, ToolCall};
use crate::model::{Run, Snapshot};
use crate::monitor;
use crate::present::{activity, activity_json};
use crate::source::Source;
use crate::support::clock::{Millis, time_of_day};
use crate::support::text::{self, clip, indent};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);
const ARGUMENT_COLUMNS: usize = 400;
const RESULT_COLUMNS: usize = 80;

#[derive(clap::Args)]
pub struct LogsArgs {
    /// The run's id, the start of its id, or its label; or a session's key
    run: String,
    /// Go on printing calls until the run has ended; an open call is printed again with its result
    #[arg(short, long)]
    follow: bool,
    /// Print each call's arguments and result in full, below its line
    #[arg(long)]
    full: bool,
    /// Print one JSON object for each call
    #[arg(long, conflicts_with = "full")]
    json: bool,
}

pub fn run(app: &App, args: LogsArgs) -> Result<Exit> {
    let sources = app.sources()?;
    let watched = monitor::read_all_without_search(&sources, app.clock);
    let exit = output::print_read_failures(&watched);
    if watched.iter().all(|source| source.report.is_none()) {
        return Ok(exit);
    }
    let found = select::one(&watched, &args.run)?;
    let source = &*sources[found.source];
    let mut printer = LogPrinter {
        args: &args,
        source,
        cursor: LogCursor::default(),
        printed: BTreeSet::new(),
        notes: BTreeSet::new(),
    };
    let run = Arc::clone(&found.report.rows[found.index].run);
    let mut printed = printer.print_new(&run, found.report.at);
    if printed.is_ok() && args.follow {
        printed = printer.follow(app, run);
    }
    match printed {
        // The reader has closed the pipe, as `head` does.
        Err(error) if is_broken_pipe(&error) => return Ok(exit),
        printed => printed?,
    }
    if printer.cursor.number == 0 && printer.printed.is_empty() {
        output::note("It has made no tool call. `unstrand show` prints its text.");
    }
    Ok(exit)
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    let cause = error.downcast_ref::<io::Error>();
    cause.is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe)
}

struct LogPrinter<'a> {
    args: &'a LogsArgs,
    source: &'a dyn Source,
    cursor: LogCursor,
    /// The calls that have been printed and that the cursor will return again: each one's number,
    /// and whether it was open.
    printed: BTreeSet<(u64, bool)>,
    notes: BTreeSet<String>,
}

impl LogPrinter<'_> {
    fn follow(&mut self, app: &App, mut run: Arc<Run>) -> Result<()> {
        while !run.is_finished() && (run.is_live() || !run.is_session()) {
            std::thread::sleep(FOLLOW_INTERVAL);
            // A store can be busy, or replaced, for a moment.
            let snapshot = match self.source.snapshot() {
                Ok(snapshot) => snapshot,
                Err(error) => {
                    self.note(format!("{error:#}"));
                    continue;
                }
            };
            run = newest_generation(&snapshot, &run).context("the run is gone from the store")?;
            match self.print_new(&run, monitor::source_time(&snapshot, app.clock)) {
                Err(error) if !is_broken_pipe(&error) && !run.is_finished() => {
                    self.note(format!("{error:#}"));
                }
                printed => printed?,
            }
        }
        Ok(())
    }

    fn print_new(&mut self, run: &Run, now: Millis) -> Result<()> {
        loop {
            let page = self.source.log(run, &self.cursor)?;
            // A transcript that was replaced is read again from its first call.
            if page
                .calls
                .first()
                .is_some_and(|call| call.number < self.cursor.number)
            {
                self.printed.clear();
            }
            let mut out = io::stdout().lock();
            for call in &page.calls {
                let is_open = call.result == CallResult::Open;
                if self.printed.insert((call.number, is_open)) {
                    self.write(&mut out, call, now)?;
                }
            }
            page.notes.into_iter().for_each(|note| self.note(note));
            self.cursor = page.next;
            (self.printed).retain(|&(number, _)| number >= self.cursor.number);
            if !page.has_more {
                return Ok(());
            }
        }
    }

    /// Each note is printed once.
    fn note(&mut self, note: String) {
        if self.notes.insert(note.clone()) {
            output::complain(format_args!("warning: {note}"));
        }
    }

    fn write(&self, out: &mut dyn Write, call: &ToolCall, now: Millis) -> io::Result<()> {
        if self.args.json {
            return text::write_json_line(out, &activity_json::tool_call(call));
        }
        let time = call.at.map(time_of_day).unwrap_or_default();
        let (state, _) = activity::call_state(call, now);
        let mut line = format!("{time:8}  {state:10}  {}", clip(&call.tool, 60));
        let result = match &call.result {
            CallResult::Answered { text, .. } => Some(text.trim_end()),
            CallResult::Open | CallResult::Interrupted => None,
        };
        let (arguments, result) = match result {
            Some(output) if call.is_printed_output() => (output, None),
            _ => (call.arguments.as_str(), result),
        };
        if self.args.full {
            let texts = [Some(arguments), result];
            let texts: Vec<&str> = texts.into_iter().flatten().collect();
            let body = indent(&texts.join("\n→ "));
            return writeln!(
                out,
                "{}\n{}",
                text::line(&line),
                text::lines(body.trim_end())
            );
        }
        if call.is_printed_output() {
            let columns = ARGUMENT_COLUMNS + RESULT_COLUMNS;
            line += &format!("  {}", first_words(arguments, columns));
        } else {
            line += &format!("  {}", clip(arguments, ARGUMENT_COLUMNS));
        }
        if let Some(result) = result {
            line += &format!(" → {}", first_words(result, RESULT_COLUMNS));
        }
        writeln!(out, "{}", text::line(&line))
    }
}

/// The start of a text, on one line.
fn first_words(text: &str, columns: usize) -> String {
    let words: Vec<&str> = text.split_whitespace().take(columns).collect();
    let joined = words.join(" ");
    clip(&joined, columns).into_owned()
}

fn newest_generation(snapshot: &Snapshot, run: &Run) -> Option<Arc<Run>> {
    let generations = snapshot.runs.iter().filter(|other| other.id == run.id);
    let newest = generations.max_by_key(|run| run.recency());
    newest.cloned()
}

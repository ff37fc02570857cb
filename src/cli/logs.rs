//! `logs`: the calls of one run, or of many in one feed, one on each line.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use foldhash::HashMap;

use super::{App, Exit, output, select};
use crate::model::activity::{CallResult, LogCursor, LogEntry, LogPage};
use crate::model::{Id, Report, Run};
use crate::monitor::{self, Watched};
use crate::present::{activity_json, log_text};
use crate::source::Source;
use crate::support::clock::{DAY, Millis};
use crate::support::text;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);
/// `--all` leaves out the runs that ended longer ago than this.
const RECENT: Millis = DAY;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("runs").required(true)))]
pub struct LogsArgs {
    /// The run's id, the start of its id, or its label; or a session's key
    #[arg(group = "runs")]
    run: Option<String>,
    /// The members of this group, and the runs under them, in one feed
    #[arg(long, value_name = "ID", group = "runs")]
    group: Option<String>,
    /// Every run and session of the last day, in one feed
    #[arg(long, group = "runs")]
    all: bool,
    /// Go on printing calls until the runs have ended; an open call is printed again with its result
    #[arg(short, long)]
    follow: bool,
    /// Print each call's arguments and result in full, below its line
    #[arg(long)]
    full: bool,
    /// Print one JSON object for each tool call
    #[arg(long, conflicts_with = "full")]
    json: bool,
}

enum Followed {
    /// A source's position, and a run's id.
    Run(usize, Id),
    Group(usize, String),
    All,
}

pub fn run(app: &App, args: LogsArgs) -> Result<Exit> {
    let sources = app.sources()?;
    let watched = monitor::read_all_without_search(&sources, app.clock);
    let exit = output::print_read_failures(&watched);
    if watched.iter().all(|source| source.report.is_none()) {
        return Ok(exit);
    }
    let followed = match (&args.run, &args.group) {
        (Some(name), _) => {
            let found = select::one(&watched, name)?;
            Followed::Run(found.source, found.report.run(found.index).id.clone())
        }
        (_, Some(id)) => Followed::Group(select::group(&watched, id)?.source, id.clone()),
        _ => Followed::All,
    };
    let mut feed = LogFeed {
        args: &args,
        sources: &sources,
        followed,
        logs: HashMap::default(),
        notes: BTreeSet::new(),
        has_printed: false,
    };
    match feed.print(app, watched) {
        // The reader has closed the pipe, as `head` does.
        Err(error) if is_broken_pipe(&error) => return Ok(exit),
        printed => printed?,
    }
    if !feed.has_printed {
        output::note(match args.run {
            Some(_) => "It has made no tool call. `unstrand show` prints its text.",
            None if args.all => "No run has made a tool call in the last day.",
            None => "No run has made a tool call.",
        });
    }
    Ok(exit)
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    let cause = error.downcast_ref::<io::Error>();
    cause.is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe)
}

struct LogFeed<'a> {
    args: &'a LogsArgs,
    sources: &'a [Arc<dyn Source>],
    followed: Followed,
    /// The keys are the source's position and the run's id.
    logs: HashMap<(usize, Id), PrintedLog>,
    notes: BTreeSet<String>,
    has_printed: bool,
}

#[derive(Default)]
struct PrintedLog {
    cursor: LogCursor,
    /// The calls that the cursor will return again: each one's number, and whether it was open.
    calls: BTreeSet<(u64, bool)>,
    last_model_call_at: Option<Millis>,
    has_reached_end: bool,
    /// The run as it was when its log was read to the end. It is read again only if it changes.
    finished: Option<Arc<Run>>,
}

impl LogFeed<'_> {
    fn print(&mut self, app: &App, mut watched: Vec<Watched>) -> Result<()> {
        let mut is_first = true;
        while self.print_new(&watched, is_first)? && self.args.follow {
            std::thread::sleep(FOLLOW_INTERVAL);
            watched = monitor::read_all(self.sources, app.clock);
            is_first = false;
        }
        Ok(())
    }

    /// Returns whether more can come.
    fn print_new(&mut self, watched: &[Watched], is_first: bool) -> Result<bool> {
        let is_merged = !matches!(self.followed, Followed::Run(..));
        let mut lines = Vec::new();
        let mut goes_on = matches!(self.followed, Followed::All);
        for (source, one) in watched.iter().enumerate() {
            if matches!(self.followed, Followed::Run(only, _) | Followed::Group(only, _) if only != source)
            {
                continue;
            }
            let Some(report) = &one.report else {
                // A store can be busy, or replaced, for a moment.
                let failure = one.failure.iter().filter(|_| !is_first);
                failure.for_each(|failure| self.note(failure.cause.clone()));
                goes_on = true;
                continue;
            };
            for index in self.rows(report)? {
                let run = report.run(index);
                let is_open = !run.is_finished() && (run.is_live() || !run.is_session());
                goes_on |= is_open;
                match self.read_new(source, report, index, &mut lines) {
                    Err(error) if is_merged => self.note(format!("{}: {error:#}", run.name())),
                    Err(error) if is_open && !is_first && !is_broken_pipe(&error) => {
                        self.note(format!("{error:#}"));
                    }
                    read => read?,
                }
            }
        }
        lines.sort_by_key(|&(at, _)| at);
        self.write(&mut lines)?;
        Ok(goes_on)
    }

    fn rows(&self, report: &Report) -> Result<Vec<usize>> {
        let all = 0..report.rows.len();
        Ok(match &self.followed {
            Followed::Run(_, id) => {
                vec![
                    report
                        .index_of(id)
                        .context("the run is gone from the store")?,
                ]
            }
            Followed::Group(_, id) => all
                .filter(|&row| report.run(row).group() == Some(id))
                .flat_map(|row| report.descendants(row, |_| true).chain([row]))
                .collect(),
            Followed::All => all
                .filter(|&row| {
                    let run = report.run(row);
                    !report.rows[row].superseded
                        && (run.is_live() || run.last_moment() >= report.at - RECENT)
                })
                .collect(),
        })
    }

    /// Adds the run's new lines, each with its time. One run alone is printed a page at a time.
    fn read_new(
        &mut self,
        source: usize,
        report: &Report,
        index: usize,
        lines: &mut Vec<(Option<Millis>, String)>,
    ) -> Result<()> {
        let run = &report.rows[index].run;
        let is_merged = !matches!(self.followed, Followed::Run(..));
        let source_name = self.sources[source].address().to_string();
        loop {
            let log = self.logs.entry((source, run.id.clone())).or_default();
            if log.finished.as_ref() == Some(run) {
                return Ok(());
            }
            let page = self.sources[source].log(run, &log.cursor)?;
            for entry in log.take_new(&page) {
                let line = match entry {
                    LogEntry::Tool(call) if self.args.json => {
                        let mut json = activity_json::tool_call(call);
                        json["run"] = (*run.id).into();
                        json["source"] = source_name.as_str().into();
                        let mut line = Vec::new();
                        text::write_json_line(&mut line, &json)?;
                        String::from_utf8(line)?
                    }
                    LogEntry::Model(_) if self.args.json => continue,
                    _ => {
                        let name = is_merged.then(|| run.name());
                        log_text::line(entry, name, self.args.full, report.at) + "\n"
                    }
                };
                lines.push((entry.at(), line));
            }
            log.finished = (!page.has_more && !run.is_live()).then(|| Arc::clone(run));
            page.notes.into_iter().for_each(|note| self.note(note));
            if !is_merged {
                self.write(lines)?;
            }
            if !page.has_more {
                return Ok(());
            }
        }
    }

    fn write(&mut self, lines: &mut Vec<(Option<Millis>, String)>) -> io::Result<()> {
        self.has_printed |= !lines.is_empty();
        let text: String = lines.drain(..).map(|(_, line)| line).collect();
        io::stdout().lock().write_all(text.as_bytes())
    }

    /// Each note is printed once.
    fn note(&mut self, note: String) {
        if self.notes.insert(note.clone()) {
            output::complain(format_args!("warning: {note}"));
        }
    }
}

impl PrintedLog {
    /// The entries that have not been printed in this state. A model call is printed once it has ended,
    /// and also if it is open when the log is first read.
    fn take_new<'a>(&mut self, page: &'a LogPage) -> Vec<LogEntry<'a>> {
        // A transcript that was replaced is read again from its first call.
        if page
            .calls
            .first()
            .is_some_and(|call| call.number < self.cursor.number)
        {
            *self = Self::default();
        }
        let earlier_model_call_at = self.last_model_call_at;
        let mut entries = LogEntry::merge(&page.model_calls, &page.calls);
        entries.retain(|entry| match entry {
            LogEntry::Tool(call) => self
                .calls
                .insert((call.number, call.result == CallResult::Open)),
            LogEntry::Model(call) if call.end.is_none() => !self.has_reached_end,
            LogEntry::Model(call) => {
                self.last_model_call_at = self.last_model_call_at.max(Some(call.start));
                Some(call.start) > earlier_model_call_at
            }
        });
        self.has_reached_end |= !page.has_more;
        self.cursor = page.next.clone();
        self.calls.retain(|&(number, _)| number >= page.next.number);
        entries
    }
}

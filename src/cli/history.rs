//! `history`: the incidents, crashes and failures of the last days, and the times when nobody watched.

pub mod timeline;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{App, Exit, output};
use crate::history::{Crash, EVENT_TITLES, FailedRun, Gap, History, Incident, Overview};
use crate::present::json;
use crate::source::{Access, Address};
use crate::support::clock::{SECOND, Since, date_time};
use crate::support::text::{align, span};

const GAPS_SHOWN: usize = 10;
const FAILURES_SHOWN: usize = 50;

#[derive(clap::Args)]
pub struct HistoryArgs {
    /// How far to look back, such as 12h or 30d, or from which time
    #[arg(long, value_name = "TIME", default_value = "7d")]
    since: Since,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl App {
    pub fn history(&self) -> History {
        let mut settings = self.config.history;
        settings.enabled &= !self.global.no_history;
        History::new(&self.home, settings, self.clock)
    }
}

pub fn run(app: &App, args: HistoryArgs) -> Result<Exit> {
    let until = app.clock.now();
    let from = args.since.time(until).clamp(0, until);
    let mut on_hosts = Vec::new();
    if !app.hosts()?.is_empty() {
        on_hosts = app.open_sources(Access::ReadOnly)?;
        on_hosts.retain(|source| source.address().host.is_some());
    }
    let mut named = app.named_addresses()?;
    let runtimes = &app.global.runtime;
    if named.is_empty() && !(on_hosts.is_empty() && runtimes.is_empty()) {
        named = app.history().recorded_sources()?;
        // The address of a host's store does not say which runtime it has.
        named.retain(|address| {
            runtimes.is_empty() || (address.host.is_none() && runtimes.contains(&address.runtime))
        });
        ensure!(
            !named.is_empty() || !on_hosts.is_empty(),
            "the history has no source of {}",
            runtimes.join(" or ")
        );
    }
    let (overview, errors) = app
        .history()
        .overview_with_hosts(&named, &on_hosts, from, until)?;
    for error in errors {
        output::complain(format_args!("warning: {error:#}"));
    }
    if !app.config.history.enabled {
        output::complain(
            "warning: the history is turned off in the config, so nothing is recorded",
        );
    }
    if args.json {
        print_json(&overview)?;
    } else {
        print_text(overview)?;
    }
    Ok(Exit::Fine)
}

fn print_json(overview: &Overview) -> Result<()> {
    output::json(&json!({
        "schema": json::SCHEMA,
        "from": overview.from,
        "until": overview.until,
        "incidents": Vec::from_iter(overview.incidents.iter().map(incident_json)),
        "codes": overview.by_code(),
        "days": overview.by_day(),
        "gaps": Vec::from_iter(overview.gaps.iter().map(gap_json)),
        "crashes": Vec::from_iter(overview.crashes.iter().map(crash_json)),
        "failures": Vec::from_iter(overview.failures.iter().map(failure_json)),
    }))
}

fn incident_json(incident: &Incident) -> Value {
    let remedy = incident.remedy.as_ref();
    json!({
        "code": incident.code,
        "verdict": incident.verdict,
        "id": incident.key.run,
        "label": incident.label,
        "source": incident.key.source.to_string(),
        "summary": incident.summary,
        "openedAt": incident.opened_at,
        "resolvedAt": incident.resolved_at,
        "resolvedBy": remedy.map(|remedy| remedy.action),
        "runEnd": incident.run_end,
        "who": remedy.map(|remedy| &remedy.who),
        "reason": remedy.map(|remedy| &remedy.reason),
        "entry": remedy.map(|remedy| &remedy.entry),
    })
}

fn crash_json(crash: &Crash) -> Value {
    json!({"source": crash.source.to_string(), "at": crash.at, "cutOff": crash.cut_off})
}

fn failure_json(failure: &FailedRun) -> Value {
    json!({
        "source": failure.source.to_string(),
        "at": failure.at,
        "id": failure.id,
        "label": failure.label,
        "error": failure.error,
    })
}

fn gap_json(gap: &Gap) -> Value {
    let source = gap.source.as_ref().map(Address::to_string);
    json!({"source": source, "from": gap.from, "until": gap.until})
}

fn print_text(mut overview: Overview) -> Result<()> {
    let Overview { from, until, .. } = overview;
    let mut summary = format!("{} since {}.", overview.counts_in_words(), date_time(from));
    let first_watched_at = overview.first_watched_at();
    if let Some(at) = first_watched_at {
        summary += &format!(" Watching began at {}.", date_time(at));
    }
    let unwatched = overview.unwatched_between(first_watched_at.unwrap_or(from), until);
    // The first records of two sources are a moment apart.
    if unwatched >= SECOND {
        summary += &format!(
            " Nobody watched for {}, so some may be missing.",
            span(unwatched)
        );
    }
    let codes = overview.code_table();

    let old_failures = overview.failures.len().saturating_sub(FAILURES_SHOWN);
    if old_failures > 0 || overview.gaps.len() > GAPS_SHOWN {
        summary += &format!(
            "\nThis lists at most the last {FAILURES_SHOWN} failed runs and the {GAPS_SHOWN} longest gaps. --json has all."
        );
    }
    overview.failures.drain(..old_failures);
    overview.gaps.sort_by_key(|gap| gap.from - gap.until);
    overview.gaps.truncate(GAPS_SHOWN);
    overview.gaps.sort_by_key(|gap| gap.from);

    let mut rows = vec![EVENT_TITLES.map(String::from)];
    for event in overview.into_events() {
        rows.push(event.cells(until).map(|cell| cell.text));
    }
    for table in [align(rows), align(codes)] {
        if table.len() > 1 {
            output::print(|out| writeln!(out, "{}\n", table.join("\n")))?;
        }
    }
    output::say(&summary)
}

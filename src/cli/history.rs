//! `history`: the incidents, crashes and failures of the last days, and the times when nobody watched.

pub mod timeline;

use anyhow::Result;
use serde_json::{Value, json};

use super::{App, Exit, output};
use crate::history::{Crash, FailedRun, Gap, History, Incident, Overview};
use crate::present::json;
use crate::source::{Access, Address};
use crate::support::clock::{Span, date_time};
use crate::support::text::{clip, count, span};

const GAPS_SHOWN: usize = 10;
const FAILURES_SHOWN: usize = 50;

#[derive(clap::Args)]
pub struct HistoryArgs {
    /// How far to look back, such as 12h or 30d
    #[arg(long, value_name = "DURATION", default_value = "7d")]
    since: Span,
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
    let from = (until - args.since.0).max(0);
    let mut addresses = app.named_addresses()?;
    let mut on_hosts = Vec::new();
    if !app.global.host.is_empty() {
        on_hosts = app.open_sources(Access::ReadOnly)?;
    }
    for source in &on_hosts {
        if !addresses.contains(source.address()) {
            addresses.push(source.address().clone());
        }
    }
    let mut overview = app.history().overview(&addresses, from, until)?;
    for source in &on_hosts {
        if let Err(error) = overview.add_records_of_host(source) {
            output::complain(format_args!("warning: {error:#}"));
        }
    }
    if !app.config.history.enabled {
        output::complain(
            "warning: the history is turned off in the config, so nothing is recorded",
        );
    }
    if args.json {
        print_json(&overview)?;
    } else {
        print_incidents(&overview)?;
        print_crashes(&overview)?;
        print_failures(&overview)?;
        print_gaps(&overview)?;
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

fn print_table<const COLUMNS: usize>(
    heading: [&str; COLUMNS],
    rows: impl Iterator<Item = [String; COLUMNS]>,
) -> Result<()> {
    output::table([heading.map(String::from)].into_iter().chain(rows))
}

fn print_incidents(overview: &Overview) -> Result<()> {
    let since = date_time(overview.from);
    if overview.incidents.is_empty() {
        return output::say(&format!("No incident was recorded since {since}."));
    }
    let rows = overview.incidents.iter().map(|incident| {
        let end = incident.resolved_at.unwrap_or(overview.until);
        [
            date_time(incident.opened_at),
            clip(incident.name(), 40).into_owned(),
            incident.code.name().into(),
            span(end - incident.opened_at),
            incident.resolution(),
            incident.key.source.short(),
        ]
    });
    print_table(
        ["OPENED", "RUN", "CODE", "LASTED", "RESOLVED", "SOURCE"],
        rows,
    )?;

    let total = count(overview.incidents.len(), "incident");
    output::say(&format!("\n{total} since {since}:"))?;
    let rows = overview.by_code().into_iter().map(|count| {
        [
            count.code.name().into(),
            count.incidents.to_string(),
            count.open.to_string(),
            count.median_to_resolve.map_or("-".into(), span),
            count.longest_to_resolve.map_or("-".into(), span),
        ]
    });
    print_table(
        ["CODE", "INCIDENTS", "OPEN", "MEDIAN TO RESOLVE", "LONGEST"],
        rows,
    )
}

fn print_crashes(overview: &Overview) -> Result<()> {
    if overview.crashes.is_empty() {
        return Ok(());
    }
    let times = count(overview.crashes.len(), "time");
    output::say(&format!("\nA gateway crashed {times}:"))?;
    let rows = overview.crashes.iter().map(|crash| {
        [
            date_time(crash.at),
            count(crash.cut_off.len(), "run"),
            crash.source.short(),
        ]
    });
    print_table(["LAST ALIVE", "CUT OFF", "SOURCE"], rows)
}

fn print_failures(overview: &Overview) -> Result<()> {
    if overview.failures.is_empty() {
        return Ok(());
    }
    let mut text = format!("\n{} failed", count(overview.failures.len(), "run"));
    let left_out = overview.failures.len().saturating_sub(FAILURES_SHOWN);
    if left_out > 0 {
        text += &format!(". These are the last {FAILURES_SHOWN}, and --json has all");
    }
    output::say(&format!("{text}:"))?;
    let rows = overview.failures[left_out..].iter().map(|failure| {
        [
            date_time(failure.at),
            clip(failure.label.as_deref().unwrap_or(&failure.id), 40).into_owned(),
            clip(failure.error.as_deref().unwrap_or("-"), 60).into_owned(),
            failure.source.short(),
        ]
    });
    print_table(["FAILED", "RUN", "ERROR", "SOURCE"], rows)
}

fn print_gaps(overview: &Overview) -> Result<()> {
    if overview.gaps.is_empty() {
        return Ok(());
    }
    let unwatched = span(overview.unwatched_between(overview.from, overview.until));
    let gaps = count(overview.gaps.len(), "gap");
    let mut longest: Vec<_> = overview.gaps.iter().collect();
    longest.sort_by_key(|gap| gap.from - gap.until);
    longest.truncate(GAPS_SHOWN);
    longest.sort_by_key(|gap| gap.from);
    let mut text =
        format!("\nNobody watched for {unwatched}, in {gaps}. Incidents may be missing there.");
    if longest.len() < overview.gaps.len() {
        text += &format!(" These are the longest {GAPS_SHOWN}:");
    }
    output::say(&text)?;
    let rows = longest.into_iter().map(|gap| {
        [
            date_time(gap.from),
            date_time(gap.until),
            span(gap.until - gap.from),
            gap.source.as_ref().map_or("all".into(), Address::short),
        ]
    });
    print_table(["FROM", "UNTIL", "LENGTH", "SOURCE"], rows)
}

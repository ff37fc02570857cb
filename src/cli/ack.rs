//! `ack` and `snooze`, which silence a finding for the monitor and the watchdog alike.

use anyhow::{Context, Result};
use serde_json::json;

use super::{App, Exit, output, select};
use crate::model::Report;
use crate::monitor::{self, AckChange, Acks, Watched};
use crate::present::json;
use crate::repair;
use crate::source::{Opened, Refused};
use crate::support::clock::{self, Span, date_time};
use crate::support::text::{clip, line};

#[derive(clap::Args)]
pub struct AckArgs {
    /// A run that has a finding, waits on one that has, or has failed
    #[arg(value_name = "RUN", required_unless_present = "all")]
    runs: Vec<String>,
    /// Every open finding
    #[arg(long, conflicts_with = "runs")]
    all: bool,
    /// Take it back instead
    #[arg(long)]
    clear: bool,
    /// Why, for whoever sees it next
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    reason: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct SnoozeArgs {
    /// How long, such as 30m, 8h or 2d
    #[arg(long = "for", value_name = "SPAN", default_value = "1h", value_parser = Span::parse_long)]
    pub span: Span,
    #[command(flatten)]
    pub common: AckArgs,
}

/// The rows that the arguments select in one source. Each has a finding of its own, or has failed.
struct SelectedRows<'a> {
    source: &'a Opened,
    report: &'a Report,
    rows: Vec<usize>,
}

/// With a span, the findings are snoozed. Otherwise they are acknowledged.
pub fn run(app: &App, args: AckArgs, span: Option<Span>) -> Result<Exit> {
    let sources = app.open_sources(app.access())?;
    let watched = monitor::read_all(&Opened::sources(&sources), app.clock);
    let mut exit = output::print_read_failures(&watched);
    let selected = select_rows(&sources, &watched, &args)?;
    let change = match span {
        _ if args.clear => AckChange::Clear,
        Some(span) => AckChange::SnoozeUntil(clock::now() + span.0),
        None => AckChange::Acknowledge,
    };
    let mut acks = Acks::with_clock(&app.home, app.clock);
    let by = repair::operator(args.reason);
    for SelectedRows {
        source,
        report,
        rows,
    } in &selected
    {
        acks.apply(source.address(), report, rows, change, &by)?;
        if let Err(error) = monitor::acknowledge_on_host(source, report, rows, change, &by) {
            output::complain(format_args!("warning: {error:#}"));
            // A key that may only read is the operator's own choice.
            if !error.is::<Refused>() {
                exit = Exit::CouldNotTell;
            }
        }
    }
    if args.json {
        print_json(&selected, change)?;
    } else if !selected.is_empty() {
        print_text(&selected, change)?;
    } else if exit == Exit::Fine {
        output::say("No findings.")?;
    }
    Ok(exit)
}

fn select_rows<'a>(
    sources: &'a [Opened],
    watched: &'a [Watched],
    args: &AckArgs,
) -> Result<Vec<SelectedRows<'a>>> {
    let mut named = vec![Vec::new(); watched.len()];
    for query in &args.runs {
        let found = select::one(watched, query)?;
        let row = Acks::row_to_acknowledge(found.report, found.index);
        let why = format!("{query:?} has no finding, and has not failed");
        named[found.source].push(row.context(Refused(why))?);
    }
    let mut selected = Vec::new();
    for ((source, one), mut rows) in sources.iter().zip(watched).zip(named) {
        let Some(report) = one.report.as_deref() else {
            continue;
        };
        if args.all {
            rows.extend(report.findings.iter().map(|finding| finding.index));
        }
        if !rows.is_empty() {
            selected.push(SelectedRows {
                source,
                report,
                rows,
            });
        }
    }
    Ok(selected)
}

fn print_json(selected: &[SelectedRows], change: AckChange) -> Result<()> {
    let (state, until) = match change {
        AckChange::Acknowledge => ("acknowledged", None),
        AckChange::SnoozeUntil(until) => ("snoozed", Some(until)),
        AckChange::Clear => ("open", None),
    };
    let mut findings = Vec::new();
    let mut failed_runs = Vec::new();
    for SelectedRows {
        source,
        report,
        rows,
    } in selected
    {
        for &index in rows {
            match report.finding_of(index) {
                Some(finding) => findings.push(json::finding(source.address(), report, finding)),
                None => failed_runs.push(json::run(source.address(), report, index)),
            }
        }
    }
    output::json(&json!({
        "schema": json::SCHEMA,
        "state": state,
        "until": until,
        "findings": findings,
        "failedRuns": failed_runs,
    }))
}

fn print_text(selected: &[SelectedRows], change: AckChange) -> Result<()> {
    let state = match change {
        AckChange::Acknowledge => "acknowledged".into(),
        AckChange::SnoozeUntil(until) => format!("snoozed until {}", date_time(until)),
        AckChange::Clear => "no longer acknowledged or snoozed".into(),
    };
    let mut text = String::new();
    for one in selected {
        for &index in &one.rows {
            let name = clip(one.report.run(index).name(), 60);
            let finding = one.report.finding_of(index);
            let what = finding.map_or("failed", |finding| finding.code.name());
            text += &format!("{} ({what}): {state}.\n", line(&name));
        }
    }
    output::say(&text)
}

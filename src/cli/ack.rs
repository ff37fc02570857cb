//! `ack` and `snooze`, which silence a finding for the monitor and the watchdog alike.

use anyhow::{Context, Result};
use serde_json::json;

use super::{App, Exit, output, select};
use crate::model::{Finding, Report};
use crate::monitor::{self, AckChange, Acks, Watched};
use crate::present::json;
use crate::repair;
use crate::source::{Address, Refused};
use crate::support::clock::{self, Span, date_time};
use crate::support::text::{clip, line};

#[derive(clap::Args)]
pub struct AckArgs {
    /// A run that has a finding, or waits on one that has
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
    #[arg(long = "for", value_name = "SPAN", default_value = "1h")]
    pub span: Span,
    #[command(flatten)]
    pub common: AckArgs,
}

/// The findings that the arguments select in one source.
struct SelectedFindings<'a> {
    source: &'a Address,
    report: &'a Report,
    findings: Vec<&'a Finding>,
}

/// With a span, the findings are snoozed. Otherwise they are acknowledged.
pub fn run(app: &App, args: AckArgs, span: Option<Span>) -> Result<Exit> {
    let watched = monitor::read_all(&app.sources()?, app.clock);
    let exit = output::print_read_failures(&watched);
    let selected = select_findings(&watched, &args)?;
    let change = match span {
        _ if args.clear => AckChange::Clear,
        Some(span) => AckChange::SnoozeUntil(clock::now() + span.0),
        None => AckChange::Acknowledge,
    };
    let mut acks = Acks::with_clock(&app.home, app.clock);
    let by = repair::operator(args.reason);
    for one in &selected {
        acks.apply(one.source, one.report, &one.findings, change, &by)?;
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

fn select_findings<'a>(
    watched: &'a [Watched],
    args: &AckArgs,
) -> Result<Vec<SelectedFindings<'a>>> {
    let mut named = vec![Vec::new(); watched.len()];
    for query in &args.runs {
        let found = select::one(watched, query)?;
        let finding = found.report.finding_of(found.index);
        named[found.source]
            .push(finding.with_context(|| Refused(format!("{query:?} has no finding")))?);
    }
    let mut selected = Vec::new();
    for (one, mut findings) in watched.iter().zip(named) {
        let Some(report) = one.report.as_deref() else {
            continue;
        };
        if args.all {
            findings.extend(&report.findings);
        }
        if !findings.is_empty() {
            selected.push(SelectedFindings {
                source: &one.address,
                report,
                findings,
            });
        }
    }
    Ok(selected)
}

fn print_json(selected: &[SelectedFindings], change: AckChange) -> Result<()> {
    let (state, until) = match change {
        AckChange::Acknowledge => ("acknowledged", None),
        AckChange::SnoozeUntil(until) => ("snoozed", Some(until)),
        AckChange::Clear => ("open", None),
    };
    let mut findings = Vec::new();
    for one in selected {
        for finding in &one.findings {
            findings.push(json::finding(one.source, one.report, finding));
        }
    }
    output::json(
        &json!({"schema": json::SCHEMA, "state": state, "until": until, "findings": findings}),
    )
}

fn print_text(selected: &[SelectedFindings], change: AckChange) -> Result<()> {
    let state = match change {
        AckChange::Acknowledge => "acknowledged".into(),
        AckChange::SnoozeUntil(until) => format!("snoozed until {}", date_time(until)),
        AckChange::Clear => "no longer acknowledged or snoozed".into(),
    };
    let mut text = String::new();
    for one in selected {
        for finding in &one.findings {
            let name = clip(one.report.run(finding.index).name(), 60);
            text += &format!("{} ({}): {state}.\n", line(&name), finding.code.name());
        }
    }
    output::say(&text)
}

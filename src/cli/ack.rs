//! `ack` and `snooze`: quiet a finding for the screen and the watchdog alike.

use anyhow::{Context, Result};
use serde_json::json;

use super::{App, Exit, output, select};
use crate::monitor;
use crate::present::json;
use crate::repair::{self, Refused};
use crate::support::clock::{self, Span, date_time};
use crate::support::text::{clip, line};
use crate::watchdog::Acks;

#[derive(clap::Args)]
pub struct Args {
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
    pub common: Args,
}

/// With a `span` it snoozes.
pub fn run(app: &App, args: Args, span: Option<Span>) -> Result<Exit> {
    let watched = monitor::read_all(&app.sources()?, app.clock);
    let exit = output::troubles(&watched);
    let mut chosen = Vec::new();
    for one in watched.iter().filter(|_| args.all) {
        if let Some(report) = one.report.as_deref() {
            chosen.extend(
                report
                    .findings
                    .iter()
                    .map(|finding| (&one.address, report, finding)),
            );
        }
    }
    for query in &args.runs {
        let found = select::one(&watched, query)?;
        let finding = found.report.finding_of(found.index);
        let finding = finding.with_context(|| Refused(format!("{query:?} has no finding")))?;
        chosen.push((&watched[found.source].address, found.report, finding));
    }
    let until = span
        .filter(|_| !args.clear)
        .map(|span| clock::now() + span.0);
    let (state, done) = match until {
        _ if args.clear => ("open", "no longer acknowledged or snoozed".into()),
        Some(until) => ("snoozed", format!("snoozed until {}", date_time(until))),
        None => ("acknowledged", "acknowledged".into()),
    };
    let (mut acks, by) = (Acks::new(&app.home), repair::operator(args.reason));
    for &(source, report, finding) in &chosen {
        match args.clear {
            true => acks.clear(source, &finding.id)?,
            false => acks.set(source, report, finding, until, &by)?,
        }
        if !args.json {
            let name = clip(report.run(finding.index).name(), 60);
            output::say(&format!(
                "{} ({}): {done}.",
                line(&name),
                finding.code.name()
            ))?;
        }
    }
    if args.json {
        let findings = chosen
            .iter()
            .map(|(source, report, finding)| json::finding(source, report, finding));
        let findings: Vec<_> = findings.collect();
        output::json(
            &json!({"schema": json::SCHEMA, "state": state, "until": until, "findings": findings}),
        )?;
    } else if chosen.is_empty() && exit == Exit::Fine {
        output::say("No findings.")?;
    }
    Ok(exit)
}

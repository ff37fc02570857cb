//! `audit`: each finding, and the command that clears it.

use std::cmp::Reverse;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::overview::{Envelope, headline, reports};
use super::sources::leave_to_exit;
use super::{App, Exit, output};
use crate::model::{Finding, Needs, Report};
use crate::monitor::{self, Ack, Acks};
use crate::present::command;
use crate::present::json::{self, Lazy};
use crate::source::Address;
use crate::support::text::{clip, count, line, span};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also exit 1 for suspect findings, and for runs cut off by a gateway that is down
    #[arg(long)]
    strict: bool,
}

pub fn run(app: &App, args: Args) -> Result<Exit> {
    #[derive(Serialize)]
    struct Body<Findings> {
        findings: Findings,
    }
    let sources = app.sources()?;
    let watched = monitor::read_all(&sources, app.clock);
    let exit = output::print_read_failures(&watched);
    let mut acks = Acks::with_clock(&app.home, app.clock);
    if let Err(error) = acks.refresh() {
        output::complain(format_args!("warning: {error:#}"));
    }
    let of_source = reports(&watched).map(|(address, report)| {
        report
            .findings
            .iter()
            .map(move |finding| (address, report, finding))
    });
    let mut all: Vec<_> = of_source.flatten().collect();
    all.sort_by_key(|(_, _, finding)| Reverse((finding.verdict, finding.blocks.len())));
    if !args.json {
        for (address, report) in reports(&watched) {
            let findings: String = report
                .findings
                .iter()
                .map(|finding| {
                    let ack = acks.covering(address, report, finding).map(describe_ack);
                    format!(
                        "\n{}{}",
                        describe(address, report, finding),
                        ack.unwrap_or_default()
                    )
                })
                .collect();
            let none = if findings.is_empty() {
                "No findings."
            } else {
                ""
            };
            output::say(&format!(
                "{}\n{findings}{none}",
                headline(&address.short(), report)
            ))?;
            if !report.abandoned_findings.is_empty() {
                output::say(&format!(
                    "{} in sessions that have been dead for over a day; `unstrand list --active` has them.",
                    count(report.abandoned_findings.len(), "abandoned finding")
                ))?;
            }
        }
    } else if reports(&watched).next().is_some() {
        let findings = Lazy(|| {
            all.iter().map(|(address, report, finding)| {
                let mut json = json::finding(address, report, finding);
                json["acknowledgement"] =
                    acks.covering(address, report, finding).map(ack_json).into();
                json
            })
        });
        output::json(&Envelope::new(app, &watched, Body { findings }))?;
    }
    let fails = |report: &Report| {
        let counts = report.counts;
        counts.stranded > 0 || (args.strict && counts.suspect + counts.cut_off > 0)
    };
    let has_failed = reports(&watched).any(|(_, report)| fails(report));
    drop(all);
    leave_to_exit(sources, watched);
    Ok(exit.max(Exit::fine_if(!has_failed)))
}

fn describe_ack(ack: &Ack) -> String {
    let reason = ack.by.reason.as_ref().map(|reason| format!(": {reason}"));
    let text = ack.describe() + &reason.unwrap_or_default();
    format!("  ({})\n", line(&text))
}

fn ack_json(ack: &Ack) -> Value {
    json!({
        "state": ack.word(),
        "at": ack.at,
        "until": ack.until,
        "who": ack.by.who,
        "reason": ack.by.reason,
    })
}

pub fn describe(address: &Address, report: &Report, finding: &Finding) -> String {
    let condition = match finding.needs {
        Ok(Needs::GatewayUp) => "   # with the gateway up",
        Ok(Needs::GatewayDown) => "   # an edit: staged while the gateway is up",
        Ok(Needs::Either) | Err(_) => "",
    };
    let advice = match command::recovery(finding, report.context(), address) {
        Ok(command) => format!("$ {command}{condition}"),
        Err(why) => line(&why).to_string(),
    };
    let audit = finding
        .audit_code
        .map(|code| format!(" OpenClaw's audit calls it {code}."))
        .unwrap_or_default();
    format!(
        "{} {}  {}  {}\n  {}{audit}\n  {advice}\n",
        finding.verdict.word().to_uppercase(),
        span(report.at - finding.since),
        finding.code.name(),
        line(&clip(report.run(finding.index).name(), 60)),
        line(&finding.summary),
    )
}

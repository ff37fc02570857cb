//! `audit`: each finding, and the command that clears it.

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::overview::{Envelope, headline, reports};
use super::sources::skip_freeing;
use super::{App, Exit, output};
use crate::model::{Finding, Needs, Report};
use crate::monitor::{self, Ack, Acks, Watched};
use crate::present::command;
use crate::present::json::{self, Lazy};
use crate::source::Address;
use crate::support::text::{clip, count, line, span};

#[derive(clap::Args)]
pub struct AuditArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also exit 1 for suspect findings, and for runs cut off by a gateway that is down
    #[arg(long)]
    strict: bool,
}

pub fn run(app: &App, args: AuditArgs) -> Result<Exit> {
    let sources = app.sources()?;
    let watched = monitor::read_all(&sources, app.clock);
    let exit = output::print_read_failures(&watched);
    let mut acks = Acks::with_clock(&app.home, app.clock);
    if let Err(error) = acks.refresh() {
        output::complain(format_args!("warning: {error:#}"));
    }
    if !args.json {
        reports(&watched).try_for_each(|(address, report)| print_text(address, report, &acks))?;
    } else if reports(&watched).next().is_some() {
        print_json(app, &watched, &acks)?;
    }
    let fails = |report: &Report| {
        let counts = report.counts;
        counts.stranded > 0 || (args.strict && counts.suspect + counts.cut_off > 0)
    };
    let has_failed = reports(&watched).any(|(_, report)| fails(report));
    skip_freeing(sources, watched);
    Ok(exit.max(Exit::fine_if(!has_failed)))
}

fn print_text(address: &Address, report: &Report, acks: &Acks) -> Result<()> {
    let mut text = headline(&address.short(), report) + "\n";
    for finding in &report.findings {
        text += "\n";
        text += &describe(address, report, finding);
        text.extend(acks.covering(address, report, finding).map(describe_ack));
    }
    if report.findings.is_empty() && report.context().may_lack_runs {
        text += "No findings in what could be read.";
    } else if report.findings.is_empty() {
        text += "No findings.";
    }
    output::say(&text)?;
    if !report.abandoned_findings.is_empty() {
        output::say(&format!(
            "{} in sessions that have been dead for over a day; `unstrand list --active` has them.",
            count(report.abandoned_findings.len(), "abandoned finding")
        ))?;
    }
    Ok(())
}

fn print_json(app: &App, watched: &[Watched], acks: &Acks) -> Result<()> {
    #[derive(Serialize)]
    struct Body<Findings> {
        findings: Findings,
    }
    let mut all = Vec::new();
    for (address, report) in reports(watched) {
        all.extend(
            report
                .findings
                .iter()
                .map(|finding| (address, report, finding)),
        );
    }
    all.sort_by_key(|(_, _, finding)| finding.harm_order());
    let findings = Lazy(|| {
        all.iter().map(|(address, report, finding)| {
            let mut json = json::finding(address, report, finding);
            json["acknowledgement"] = acks.covering(address, report, finding).map(ack_json).into();
            json
        })
    });
    output::json(&Envelope::new(app, watched, Body { findings }))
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

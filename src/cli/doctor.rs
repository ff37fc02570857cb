//! `doctor`: the set-up check, and the tripwire for OpenClaw's known defects.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{App, Exit, output};
use crate::openclaw::doctor::{self, Checkup, Health, Options, Package};
use crate::source::Kind;
use crate::support::text::{count, line};

#[derive(clap::Args)]
pub struct Args {
    /// Judge the OpenClaw package in this directory [default: the gateway's own, or the one on PATH]
    #[arg(long, value_name = "DIR")]
    package: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(app: &App, args: Args) -> Result<Exit> {
    let package = args.package.as_deref().map(Package::at).transpose()?;
    let options = Options {
        home: &app.home,
        at: app.clock.now(),
        read_only: app.repairer.is_read_only(),
        package: package.as_ref(),
    };
    ensure!(
        app.global.host.is_empty(),
        "doctor checks this machine; run `ssh HOST unstrand doctor`"
    );
    let sources = app.sources()?;
    let addresses = sources.iter().map(|source| source.address());
    let stores =
        addresses.filter(|address| address.kind == Kind::OpenClaw && address.host.is_none());
    let checkups: Vec<Checkup> = stores
        .map(|store| doctor::examine(&store.dir, &options))
        .collect();
    ensure!(
        !checkups.is_empty(),
        "doctor checks an OpenClaw on this machine; name one with --state-dir"
    );
    match args.json {
        true => output::json(
            &json!({"schema": crate::present::json::SCHEMA, "at": options.at, "sources": checkups}),
        )?,
        false => output::say(
            &checkups
                .iter()
                .map(describe)
                .collect::<Vec<_>>()
                .join("\n\n"),
        )?,
    }
    let exit = |checkup: &Checkup| match checkup.readable {
        true => Exit::fine_if(checkup.is_clear()),
        false => Exit::CouldNotTell,
    };
    Ok(checkups.iter().map(exit).max().unwrap_or(Exit::Fine))
}

fn describe(checkup: &Checkup) -> String {
    let row =
        |status: &str, name: &str, text: &str| format!("  {status:<8} {name:<18} {}", line(text));
    let release = checkup
        .release
        .as_deref()
        .unwrap_or("of an unknown release");
    let mut lines = vec![format!(
        "{}: OpenClaw {}",
        line(&checkup.source),
        line(release)
    )];
    lines.push("\nSet-up".into());
    for check in &checkup.checks {
        let status = match check.status {
            Health::Ok => "ok",
            Health::Warning => "warning",
            Health::Fault => "FAULT",
        };
        lines.push(row(status, check.name, &check.detail));
        lines.extend(
            check
                .fix
                .iter()
                .map(|fix| row("", "", &format!("-> {fix}"))),
        );
    }
    lines.push("\nKnown defects".into());
    for defect in &checkup.defects {
        lines.push(row(defect.status.word(), defect.code, defect.summary));
        lines.push(row("", "", &format!("evidence: {}", defect.evidence)));
        let hit = format!(
            "-> {} in this store; see `unstrand audit`",
            count(defect.findings, "such run")
        );
        lines.extend((defect.findings > 0).then(|| row("", "", &hit)));
    }
    lines.push("\nWorkarounds".into());
    lines.extend(checkup.workarounds.iter().map(|it| {
        let advice = it.advice.replace("not-applicable", "n/a");
        format!("  {advice:<8} {} ({})", it.workaround, it.why)
    }));
    lines.join("\n")
}

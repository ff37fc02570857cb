//! `doctor`: checks the set-up, and says which of OpenClaw's known defects it has.

use std::fmt::Display;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{App, Exit, output};
use crate::runtimes::openclaw::doctor::{self, Checkup, CheckupOptions, Package};
use crate::support::text::{count, line};

const TEXT_WIDTH: usize = 100;

#[derive(clap::Args)]
pub struct DoctorArgs {
    /// Judge the OpenClaw package in this directory [default: the gateway's own, or the one on PATH]
    #[arg(long, value_name = "DIR")]
    package: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(app: &App, args: DoctorArgs) -> Result<Exit> {
    let package = args.package.as_deref().map(Package::at).transpose()?;
    let options = CheckupOptions {
        home: &app.home,
        at: app.clock.now(),
        read_only: app.repairer.is_read_only(),
        allow_untested: app.global.allow_untested,
        package: package.as_ref(),
    };
    ensure!(
        app.global.host.is_empty(),
        "doctor checks this machine; run `ssh HOST unstrand doctor`"
    );
    let sources = app.sources()?;
    let addresses = sources.iter().map(|source| source.address());
    let stores =
        addresses.filter(|address| address.runtime == "openclaw" && address.host.is_none());
    let checkups: Vec<Checkup> = stores
        .map(|store| doctor::examine(&store.dir, &options))
        .collect();
    ensure!(
        !checkups.is_empty(),
        "doctor checks an OpenClaw on this machine; name one with --state-dir"
    );
    if args.json {
        let schema = crate::present::json::SCHEMA;
        output::json(&json!({"schema": schema, "at": options.at, "sources": checkups}))?;
    } else {
        let texts: Vec<String> = checkups.iter().map(describe).collect();
        output::say(&texts.join("\n\n"))?;
    }
    Ok(checkups.iter().map(exit).max().unwrap_or(Exit::Fine))
}

fn exit(checkup: &Checkup) -> Exit {
    if checkup.readable {
        Exit::fine_if(checkup.is_clear())
    } else {
        Exit::CouldNotTell
    }
}

fn row(status: impl Display, name: &str, text: &str) -> String {
    format!("  {status:<8} {name:<18} {}", line(text))
}

fn describe(checkup: &Checkup) -> String {
    let release = checkup.release.as_deref();
    let release = line(release.unwrap_or("of an unknown release"));
    let mut lines = vec![format!("{}: OpenClaw {release}", line(&checkup.source))];
    if let Some(release_row) = &checkup.release_row {
        lines.push(format!("\nRead as {}", release_row.releases));
        let features = format!("Features: {}.", release_row.features.join(", "));
        for text in [&release_row.evidence, &features] {
            let options = textwrap::Options::new(TEXT_WIDTH)
                .word_splitter(textwrap::WordSplitter::NoHyphenation);
            let text = line(text);
            lines.extend(
                textwrap::wrap(&text, options)
                    .iter()
                    .map(|part| format!("  {part}")),
            );
        }
    }
    lines.push("\nSet-up".into());
    for check in &checkup.checks {
        lines.push(row(check.status, check.name, &check.detail));
        if let Some(fix) = &check.fix {
            lines.push(row("", "", &format!("-> {fix}")));
        }
    }
    lines.push("\nKnown defects".into());
    for defect in &checkup.defects {
        lines.push(row(defect.status, defect.code, defect.summary));
        lines.push(row("", "", &format!("evidence: {}", defect.evidence)));
        if defect.findings > 0 {
            let runs = count(defect.findings, "such run");
            let advice = format!("-> {runs} in this store; see `unstrand audit`");
            lines.push(row("", "", &advice));
        }
    }
    lines.push("\nWorkarounds".into());
    for it in &checkup.workarounds {
        lines.push(format!("  {:<8} {} ({})", it.advice, it.workaround, it.why));
    }
    lines.join("\n")
}

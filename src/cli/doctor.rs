//! `doctor`: checks the set-up, and says which of its runtime's known defects each store has.

use std::fmt::Display;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{App, Exit, output};
use crate::model::activity::UsageScope;
use crate::monitor;
use crate::runtimes::checkup::{self, Checkup, CheckupOptions, SetupCheck, Workaround};
use crate::runtimes::{self, OpenSettings};
use crate::source::{Access, Address};
use crate::support::home;
use crate::support::text::{count, line};

const TEXT_WIDTH: usize = 100;

#[derive(clap::Args)]
pub struct DoctorArgs {
    /// Judge the OpenClaw package in this directory [default: the gateway's own, or the one on PATH]
    #[arg(long, value_name = "DIR", value_parser = home::path_parser())]
    package: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(app: &App, args: DoctorArgs) -> Result<Exit> {
    let options = CheckupOptions {
        report: None,
        home: &app.home,
        at: app.clock.now(),
        read_only: app.repairer.is_read_only(),
        allow_untested: app.global.allow_untested,
        package: args.package.as_deref(),
    };
    ensure!(
        app.global.host.is_empty(),
        "doctor checks this machine; run `ssh HOST unstrand doctor`"
    );
    let stores = app.store_search().stores(&app.home);
    ensure!(!stores.is_empty(), app.explain_no_source());
    let mut checkups = Vec::new();
    for store in &stores {
        let mut checkup = runtimes::checkup(store, &options)?;
        checkup.checks.extend(check_prices(app, store));
        checkups.push(checkup);
    }
    if args.json {
        let schema = crate::present::json::SCHEMA;
        output::json(&json!({"schema": schema, "at": options.at, "sources": checkups}))?;
    } else {
        let texts: Vec<String> = checkups.iter().map(describe).collect();
        output::say(&texts.join("\n\n"))?;
    }
    Ok(checkups.iter().map(exit).max().unwrap_or(Exit::Fine))
}

/// A warning that names the models which have no price, if there are any.
fn check_prices(app: &App, store: &Address) -> Option<SetupCheck> {
    let settings = OpenSettings {
        home: &app.home,
        access: Access::ReadOnly,
        read: app.read_settings(),
        allow_untested: false,
    };
    let source = runtimes::open(store, &settings).source;
    let report = monitor::read_with_usage(&*source, app.clock, UsageScope::All).ok()?;
    let models = &report.context().activities.unpriced_models;
    let table = format!("[prices.{}]", json!(models.first()?));
    Some(checkup::warning(
        "prices",
        format!("no price, and so no cost, for {}", models.join(", ")),
        format!(
            "give each a table in the config, such as {table}, with input, output, cache_read and cache_write in dollars a million tokens"
        ),
    ))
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
    let release = checkup.release.as_deref().unwrap_or_default();
    let title = format!("{}: {} {release}", checkup.source, checkup.kind);
    let mut lines = vec![line(title.trim_end()).to_string()];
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
    if !checkup.defects.is_empty() {
        lines.push("\nKnown defects".into());
    }
    for defect in &checkup.defects {
        lines.push(row(defect.status, defect.code, defect.summary));
        lines.push(row("", "", &format!("evidence: {}", defect.evidence)));
        if defect.findings > 0 {
            let runs = count(defect.findings, "such run");
            let advice = format!("-> {runs} in this store; see `unstrand audit`");
            lines.push(row("", "", &advice));
        }
    }
    if !checkup.workarounds.is_empty() {
        lines.push("\nWorkarounds".into());
    }
    for Workaround {
        workaround,
        advice,
        why,
    } in &checkup.workarounds
    {
        lines.push(format!("  {advice:<8} {workaround} ({why})"));
    }
    lines.join("\n")
}

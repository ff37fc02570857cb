//! `bundle`: writes some runs to one file for a bug report.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::sources::skip_freeing;
use super::{App, Exit, output, select};
use crate::bundle::{BundleBuilder, BundledSource};
use crate::monitor;
use crate::source::{Access, Opened};
use crate::support::home;
use crate::support::text::{count, line};
use crate::support::{clock, shell};

#[derive(clap::Args)]
pub struct BundleArgs {
    /// A run's id, the start of its id, or its label
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<String>,
    /// The tar.gz file to write [default: unstrand-DATE-TIME.tar.gz, in this directory]
    #[arg(long, short, value_name = "FILE", value_parser = home::path_parser())]
    output: Option<PathBuf>,
    /// Keep labels, tasks, results, errors and session keys. Secrets are still masked
    #[arg(long)]
    include_text: bool,
}

pub fn run(app: &App, args: BundleArgs) -> Result<Exit> {
    let path = args.output.clone().unwrap_or_else(unused_name);
    check_output(&path)?;
    let sources = app.open_sources(Access::ReadOnly)?;
    let readers = Opened::sources(&sources);
    let watched = monitor::read_all(&readers, app.clock);
    select::ensure_unambiguous(&watched, &args.runs, false)?;
    let mut named = vec![Vec::new(); sources.len()];
    for query in &args.runs {
        let found = select::one(&watched, query)?;
        if !named[found.source].contains(&found.index) {
            named[found.source].push(found.index);
        }
    }

    let history = app.history();
    let mut builder = BundleBuilder::new(
        &app.home,
        &app.repairer,
        &history,
        &sources,
        args.include_text,
    )?;
    let mut added = Vec::new();
    for ((source, one), rows) in sources.iter().zip(&watched).zip(named) {
        if let Some(report) = &one.report
            && !rows.is_empty()
        {
            added.push(builder.add(source, report, &rows)?);
        }
    }
    builder.write(&path)?;
    for warning in added.iter().flat_map(|source| &source.warnings) {
        output::complain(format_args!("warning: {}", line(warning)));
    }
    output::say(&describe(&path, args.include_text, &added))?;
    skip_freeing(readers, watched);
    Ok(Exit::Fine)
}

/// A file that the operator has not named is never replaced.
fn unused_name() -> PathBuf {
    let time = clock::date_time(clock::now())
        .replace(['-', ':'], "")
        .replace(' ', "-");
    let mut path = PathBuf::from(format!("unstrand-{time}.tar.gz"));
    let mut number = 1;
    while path.symlink_metadata().is_ok() {
        number += 1;
        path = format!("unstrand-{time}-{number}.tar.gz").into();
    }
    path
}

/// The bundle replaces what is at its path, so that must not be a device such as `/dev/stdout`.
fn check_output(path: &Path) -> Result<()> {
    if let Ok(existing) = path.symlink_metadata() {
        ensure!(
            existing.is_file(),
            "cannot write the bundle to {}: it is not a regular file",
            path.display()
        );
    }
    let absolute = std::path::absolute(path)?;
    ensure!(
        absolute.parent().is_some_and(Path::is_dir),
        "cannot write the bundle to {}: its directory does not exist",
        path.display()
    );
    Ok(())
}

fn describe(path: &Path, includes_text: bool, added: &[BundledSource]) -> String {
    let file = path.to_string_lossy();
    let runs = count(added.iter().map(|source| source.run_count).sum(), "run");
    let mut text = format!("Wrote {runs} to {}.\n", line(&file));
    if includes_text {
        text += "It holds agents' text, paths and chat ids. Read it before you share it.\n";
    } else {
        text += "Labels, text, paths, host names and chat ids are replaced.\n";
        for (name, new_name) in added.iter().flat_map(|source| &source.renamed) {
            text += &format!("  {} is {new_name}\n", line(name));
        }
    }
    let command = shell::join(["unstrand", "audit", "--bundle", &file]);
    text + &format!("To check it: {command}")
}

//! `list`: every run, with its four states side by side.

use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;

use super::overview::{Envelope, headline, reports};
use super::{App, Exit, output};
use crate::model::{Flaw, Report, Verdict};
use crate::monitor;
use crate::present::cells;
use crate::present::json::{self, Lazy};
use crate::source::{Address, Source};
use crate::support::text::{clip, span};

const MAX_INDENT: usize = 8;

#[derive(clap::Args, Default)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Only the stranded runs
    #[arg(long)]
    stranded: bool,
}

pub fn run(app: &App, args: Args) -> Result<Exit> {
    print(app, &app.sources()?, args)
}

pub fn print(app: &App, sources: &[Arc<dyn Source>], args: Args) -> Result<Exit> {
    #[derive(Serialize)]
    struct Body<Runs> {
        runs: Runs,
    }
    let watched = monitor::read_all(sources, app.clock);
    let exit = output::troubles(&watched);
    let shown = |report: &Report, index: usize| match report.rows[index].verdict {
        Verdict::Stranded => true,
        Verdict::Suspect => !args.stranded,
        // A task without a run is no run, and is listed only once it is a fault.
        Verdict::Ok => !args.stranded && report.run(index).flaw.as_deref() != Some(&Flaw::TaskOnly),
    };
    if !args.json {
        reports(&watched).try_for_each(|(address, report)| print_table(address, report, shown))?;
    } else if reports(&watched).next().is_some() {
        let runs = Lazy(|| {
            reports(&watched).flat_map(|(address, report)| {
                let indices = (0..report.rows.len()).filter(|&index| shown(report, index));
                indices.map(|index| json::run(address, report, index))
            })
        });
        output::json(&Envelope::new(app, &watched, Body { runs }))?;
    }
    Ok(exit)
}

fn print_table(
    address: &Address,
    report: &Report,
    shown: impl Fn(&Report, usize) -> bool,
) -> Result<()> {
    output::say(&headline(address, report))?;
    let mut roots: Vec<usize> = (0..report.rows.len())
        .filter(|&index| report.rows[index].parent.is_none())
        .collect();
    // What is open comes last, where it is still on the screen.
    roots.sort_by_key(|&root| (!report.rows[root].settled, report.run(root).created_at));
    let trees = roots
        .into_iter()
        .flat_map(|root| [root].into_iter().chain(report.descendants(root, |_| true)));
    let header = [
        "ID",
        "RUN",
        "EXECUTION",
        "TIME",
        "COMPLETION",
        "INBOX",
        "PENDING",
        "VERDICT",
        "FINDING",
    ]
    .map(String::from);
    let rows = trees
        .filter(|&index| shown(report, index))
        .map(|index| table_row(report, index));
    output::table([header].into_iter().chain(rows))
}

fn table_row(report: &Report, index: usize) -> [String; 9] {
    let (row, run) = (&report.rows[index], report.run(index));
    let indent = "  ".repeat(MAX_INDENT.min(row.depth as usize));
    [
        run.id.chars().take(8).collect(),
        format!("{indent}{}", clip(run.name(), 40)),
        cells::execution(run).text,
        run.duration(report.at).map_or("-".into(), span),
        cells::completion(run).text,
        cells::inbox(report, index, report.at).text,
        row.pending_descendants.to_string(),
        row.verdict.word().into(),
        row.code.map(|code| code.name().into()).unwrap_or_default(),
    ]
}

//! `trace`: where the time of a run, and of all under it, went.

use anyhow::Result;
use serde_json::{Value, json};

use super::{App, Exit, output, select};
use crate::model::Report;
use crate::model::trace::Trace;
use crate::monitor;
use crate::present::words::exact;
use crate::present::{cells, json::SCHEMA, otlp, trace_facts};
use crate::support::clock::Millis;
use crate::support::text::clip;

const BAR_COLUMNS: usize = 32;
/// A deeper run is indented no further.
const MAX_INDENT: usize = 10;

#[derive(clap::Args)]
pub struct TraceArgs {
    /// The run's id, the start of its id, or its label; or a session's key
    #[arg(required_unless_present = "group")]
    run: Option<String>,
    /// The members of this group
    #[arg(long, value_name = "ID", conflicts_with = "run")]
    group: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print OpenTelemetry's JSON, for a collector or a trace viewer
    #[arg(long, conflicts_with = "json")]
    otlp: bool,
    /// With --otlp, add labels, commands and errors
    #[arg(long, requires = "otlp")]
    include_text: bool,
}

pub fn run(app: &App, args: TraceArgs) -> Result<Exit> {
    let sources = app.sources()?;
    let watched = monitor::read_all_without_search(&sources, app.clock);
    let exit = output::print_read_failures(&watched);
    if watched.iter().all(|source| source.report.is_none()) {
        return Ok(exit);
    }
    let found = match &args.group {
        Some(group) => select::group(&watched, group)?,
        None => select::tree(&watched, args.run.as_deref().unwrap_or_default())?,
    };
    let report = found.report;
    let trace = monitor::read_trace(&*sources[found.source], report, &found.rows, report.at);
    for run in &trace.runs {
        for note in &run.notes {
            let name = clip(report.run(run.index).name(), 40);
            output::complain(format_args!("warning: {name}: {note}"));
        }
    }
    if args.otlp {
        output::json(&otlp::export(report, &trace, args.include_text))?;
    } else if args.json {
        output::json(&as_json(report, &trace))?;
    } else {
        print_text(report, &trace)?;
    }
    Ok(exit)
}

fn as_json(report: &Report, trace: &Trace) -> Value {
    let runs = trace.runs.iter().map(|run| {
        json!({
            "id": run.id,
            "label": report.run(run.index).label,
            "parent": run.parent.map(|parent| &trace.runs[parent].id),
            "start": run.start,
            "end": run.end,
            "notes": run.notes,
        })
    });
    let spans = trace.runs.iter().flat_map(|run| {
        run.spans.iter().map(|span| {
            json!({
                "run": run.id,
                "kind": span.kind,
                "name": span.name,
                "detail": span.detail,
                "start": span.start,
                "end": span.end,
                "failed": span.has_failed,
                "critical": span.critical,
            })
        })
    });
    json!({
        "schema": SCHEMA,
        "start": trace.start(),
        "end": trace.end(),
        "runs": Value::from_iter(runs),
        "spans": Value::from_iter(spans),
        "criticalPath": trace.critical_path,
    })
}

fn print_text(report: &Report, trace: &Trace) -> Result<()> {
    let (start, end) = (trace.start(), trace.end());
    let column = |at: Millis| {
        (i128::from(at - start) * BAR_COLUMNS as i128 / i128::from(end - start + 1)) as usize
    };
    let row = |name: String, from: Millis, until: Millis, symbol: &str, note: String| {
        let bar = "·".repeat(column(from))
            + &symbol.repeat(column(until).saturating_sub(column(from)) + 1);
        let offset = format!("+{}", exact(from - start));
        [
            name,
            offset,
            exact(until - from),
            format!("{bar:·<BAR_COLUMNS$}"),
            note,
        ]
    };
    let mut rows = vec![["SPAN", "START", "TIME", "", ""].map(String::from)];
    for run in &trace.runs {
        let indent = "  ".repeat(run.depth.min(MAX_INDENT));
        let name = format!("{indent}{}", clip(report.run(run.index).name(), 40));
        let state = cells::execution(report.run(run.index)).text;
        rows.push(row(name, run.start, run.end, "━", state));
        for step in &run.spans {
            let name = format!("{indent} {}", clip(&trace_facts::span_name(step).text, 42));
            let symbol = if step.critical { "█" } else { "░" };
            let note = if step.has_failed { "failed" } else { "" };
            rows.push(row(name, step.start, step.end, symbol, note.into()));
        }
    }
    output::table(rows)?;
    let path = trace_facts::critical_path(trace);
    let path = if path.is_empty() { "unknown" } else { &path };
    output::say(&format!(
        "\n{} in all. The critical path (*): {path}.",
        exact(end - start)
    ))
}

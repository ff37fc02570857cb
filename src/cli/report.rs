//! `report`: what happened in a period, and what it cost.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::sources::skip_freeing;
use super::{App, Exit, output};
use crate::history::{CostReport, CostRow, Ranking, costliest_first};
use crate::model::spending::Period;
use crate::model::totals::UsageTotal;
use crate::present::json::SCHEMA;
use crate::present::{activity, activity_json};
use crate::source::Opened;
use crate::support::clock::{Millis, Since, date_time};
use crate::support::text::{clip, count};

/// The text has this many rows of each table but the days. JSON has only this many runs.
const TOP_ROWS: usize = 10;

#[derive(clap::Args)]
pub struct ReportArgs {
    /// The start of the period, such as 12h or '2026-12-25 08:00' [default: all that is recorded]
    #[arg(long, value_name = "WHEN")]
    since: Option<Since>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(app: &App, args: ReportArgs) -> Result<Exit> {
    let sources = app.sources_with_costs()?;
    let now = app.clock.now();
    let period = Period {
        from: args.since.map(|since| since.time(now)),
        // Another machine's clock may be ahead, and what it has spent is still spent.
        until: app.global.at.unwrap_or(crate::support::clock::END_OF_TIME),
    };
    let report = app.history().cost_report(&sources, &app.repairer, period);
    for warning in &report.warnings {
        output::complain(format_args!("warning: {warning}"));
    }
    for (source, cause) in &report.failures {
        output::complain(format_args!("{source}: {cause}"));
    }
    if report.failures.len() == sources.len() {
        return Ok(Exit::CouldNotTell);
    }
    if args.json {
        output::json(&as_json(&report, now))?;
    } else {
        print_text(&report, now)?;
    }
    let exit = if report.failures.is_empty() {
        Exit::Fine
    } else {
        Exit::CouldNotTell
    };
    skip_freeing(Opened::sources(&sources), report);
    Ok(exit)
}

fn as_json(report: &CostReport, now: Millis) -> Value {
    let days = report.days.iter().map(
        |(date, total)| json!({"date": date.to_string(), "usage": activity_json::total(*total)}),
    );
    let failures = report.failures.iter();
    let failures =
        failures.map(|(source, cause)| json!({"source": source.to_string(), "error": cause}));
    let costliest = &report.runs[..report.runs.len().min(TOP_ROWS)];
    json!({
        "schema": SCHEMA,
        "from": report.period.from,
        "until": now,
        "usage": activity_json::total(report.total),
        "runs": report.ends,
        "crashes": report.crashes,
        "incidents": report.incidents,
        "remedies": report.remedies,
        "days": Value::from_iter(days),
        "runtimes": totals_as_json("runtime", &report.runtimes),
        "projects": totals_as_json("project", &report.projects),
        "models": totals_as_json("model", &report.models),
        "sessions": spenders_as_json("key", &report.sessions),
        "dearestRuns": spenders_as_json("id", costliest),
        "unreadable": Value::from_iter(failures),
    })
}

fn totals_as_json<Key: Serialize>(name: &str, totals: &BTreeMap<Key, UsageTotal>) -> Value {
    costliest_first(totals)
        .into_iter()
        .map(|(key, total)| json!({name: key, "usage": activity_json::total(total)}))
        .collect()
}

fn spenders_as_json(id_name: &str, spenders: &[CostRow]) -> Value {
    spenders
        .iter()
        .map(|spender| {
            json!({
                id_name: spender.id,
                "source": spender.source.to_string(),
                "label": spender.label,
                "project": spender.project,
                "usage": activity_json::total(spender.total),
            })
        })
        .collect()
}

fn print_text(report: &CostReport, now: Millis) -> Result<()> {
    let period = match report.period.from {
        Some(from) => format!("From {} to {}", date_time(from), date_time(now)),
        None => format!("All that is recorded, up to {}", date_time(now)),
    };
    let ends = report.ends;
    let history = match report.crashes.zip(report.incidents) {
        Some((crashes, incidents)) => {
            format!("Crashes: {crashes}. Incidents: {incidents}.")
        }
        None => "Crashes and incidents are unknown, because nobody watched.".into(),
    };
    output::say(&format!(
        "{period}\nRuns: {} done, {} failed, {} killed, {} cut off.\n{history} Remedies: {}.",
        ends.done, ends.failed, ends.killed, ends.cut_off, report.remedies
    ))?;
    if report.total.usage.tokens().is_none() {
        return output::say(report.explain_no_usage());
    }

    let days = report
        .days
        .iter()
        .map(|(date, total)| (date.to_string(), *total));
    let days = Ranking {
        title: "DAY",
        items: days.chain([("total".into(), report.total)]).collect(),
        left_out: 0,
    };
    let rankings = [days].into_iter().chain(report.rankings(TOP_ROWS));
    let rows = rankings.flat_map(table);
    output::table(rows)?;
    if report.total.usage.is_estimated {
        output::say("\n~ is an estimate at API prices.")?;
    }
    if report.total.is_partial {
        output::say(
            "- is an unknown cost, and + a sum that lacks one: a model has no price, or a transcript cannot be read. `unstrand doctor` names the models.",
        )?;
    }
    Ok(())
}

/// The tables are printed as one, so that their columns line up. An empty row has all columns too.
fn table(ranking: Ranking) -> Vec<[String; 6]> {
    if ranking.items.is_empty() {
        return Vec::new();
    }
    let headings = [
        ranking.title,
        "INPUT",
        "CACHE READ",
        "CACHE WRITE",
        "OUTPUT",
        "COST",
    ];
    let mut rows = vec![Default::default(), headings.map(String::from)];
    for (name, total) in &ranking.items {
        let usage = total.usage;
        let tokens = |count: Option<u64>| {
            count.map_or("-".into(), |count| {
                activity::tokens(count) + activity::more_mark(usage)
            })
        };
        rows.push([
            clip(name, 34).into(),
            tokens(usage.input_tokens),
            tokens(usage.cache_read_tokens),
            tokens(usage.cache_write_tokens),
            tokens(usage.output_tokens),
            activity::cost(*total).unwrap_or("-".into()),
        ]);
    }
    if ranking.left_out > 0 {
        let mut last: [String; 6] = Default::default();
        last[0] = format!("and {}", count(ranking.left_out, "other"));
        rows.push(last);
    }
    rows
}

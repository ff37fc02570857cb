//! `show`: one run in full.

use std::io::IsTerminal;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::history::timeline::Timeline;
use super::select::{self, Found};
use super::sources::skip_freeing;
use super::{App, Exit, audit, output};
use crate::model::activity::UsageScope;
use crate::model::detail::{Detail, Stdout};
use crate::model::totals::{UsageTotal, UsageTotals};
use crate::model::{Flaw, Id};
use crate::monitor;
use crate::present::facts::Facts;
use crate::present::run_facts::ShownRun;
use crate::present::{activity_json, json, live_panels, panels, run_table};
use crate::source::{Address, Refused};
use crate::support::clock::date_time;
use crate::support::js;
use crate::support::text::{clip, indent, line};

const UTTERANCES_SHOWN: usize = 8;
const PANEL_LINES: usize = 20;

#[derive(clap::Args)]
pub struct ShowArgs {
    /// The run's id, the start of its id, or its label
    run: String,
    /// Print JSON, with the raw record
    #[arg(long)]
    json: bool,
    /// Print the kept result alone
    #[arg(long, conflicts_with = "json")]
    result: bool,
}

pub fn run(app: &App, args: ShowArgs) -> Result<Exit> {
    let sources = app.sources()?;
    let mut watched = monitor::read_all_for(&args.run, &sources, app.clock);
    if let Ok(found) = select::one(&watched, &args.run)
        && !args.result
        && may_have_runs_under_it(found)
    {
        let source = found.source;
        let summed = monitor::read_with_usage(&*sources[source], app.clock, UsageScope::All)?;
        watched[source].report = Some(summed.into());
    }
    let exit = output::print_read_failures(&watched);
    if watched.iter().all(|source| source.report.is_none()) {
        return Ok(exit);
    }
    let found = match select::one(&watched, &args.run) {
        Ok(found) => found,
        Err(_)
            if !args.result
                && super::show_deleted::print(&sources, &watched, &args.run, args.json)? =>
        {
            return Ok(exit);
        }
        Err(error) => return Err(error),
    };
    let source = &sources[found.source];
    let run = found.report.run(found.index);
    let detail = source.detail(run);
    if args.result {
        let detail = detail?;
        let (defect, is_admitted) = (detail.result_defect, detail.is_admitted());
        print_result(source.address(), detail)?;
        if let Some(defect) = defect {
            bail!(Refused(format!("the result {}", defect.describe())));
        }
        if let Some(error) = run.error().filter(|_| !is_admitted) {
            output::complain(format_args!("warning: the run failed: {}", line(error)));
        }
        return Ok(exit);
    }
    let mut detail = detail.unwrap_or_else(|error| Detail {
        notes: vec![format!("{error:#}")],
        ..Detail::default()
    });
    if run.flaw.as_deref() == Some(&Flaw::TaskOnly) {
        let recorded = source.deleted_runs(&run.id).unwrap_or_default();
        for (at, how) in recorded.iter().filter_map(|run| run.facts.end) {
            detail.notes.push(format!(
                "its record was deleted; the ledger says that it ended as {} at {}",
                <&str>::from(how),
                date_time(at)
            ));
        }
    }
    let history = app.history();
    let timeline = Timeline::read(
        &history,
        source.address(),
        found.report,
        found.index,
        &mut detail,
    );
    if args.json {
        output::json(&as_json(source.address(), found, &detail, &timeline))?;
    } else {
        print_text(source.address(), found, &detail, &timeline)?;
    }
    skip_freeing(sources, watched);
    Ok(exit)
}

/// Only then are the source's transcripts summed. A session's runs may have been deleted.
fn may_have_runs_under_it(Found { report, index, .. }: Found) -> bool {
    report.run(index).is_session() || report.children(index).next().is_some()
}

/// The usage of the run and of all under it.
fn total_usage(found: Found, detail: &Detail) -> UsageTotal {
    if may_have_runs_under_it(found) {
        UsageTotals::of(found.report).run(found.index)
    } else {
        detail.usage.into()
    }
}

/// A file or a pipe gets the result exactly as it is.
fn print_result(address: &Address, detail: Detail) -> Result<()> {
    let result = detail.result.context(Refused(
        "it has no kept result; `show` lists the answers that could be recovered".into(),
    ))?;
    if std::io::stdout().is_terminal() {
        return output::say(&result);
    }
    // A path from a host or a bundle must never name a file of this machine.
    let is_local = address.host.is_none() && address.runtime != Address::BUNDLE;
    if !is_local && matches!(detail.stdout, Some(Stdout::File { .. })) {
        bail!(Refused(
            "its result is a file on the engine's machine; run `unstrand show --result` there"
                .into()
        ));
    }
    output::exact_result(&result, detail.stdout.as_ref()).map(drop)
}

fn as_json(address: &Address, found: Found, detail: &Detail, timeline: &Timeline) -> Value {
    let Found { report, index, .. } = found;
    let mut run = json::run(address, report, index);
    let finding = report.finding_of(index);
    let pending: Vec<&Id> = (report.pending_below(index))
        .filter(|&below| report.rows[below].pending)
        .map(|below| &report.run(below).id)
        .collect();
    if run["activity"].is_object() {
        run["activity"]["toolCalls"] = json!(detail.usage.tool_calls);
    }
    let has_tokens = detail.usage.tokens().is_some();
    let record = serde_json::from_str(&js::replace_lone_surrogates(&detail.raw));
    let more = json!({
        "schema": json::SCHEMA,
        "at": report.at,
        "finding": finding.map(|finding| json::finding(address, report, finding)),
        "pending": pending,
        "task": detail.task,
        "latestInput": timeline.latest_input,
        "timeline": timeline.as_json(),
        "result": detail.result,
        "model": detail.model,
        "outputSchema": detail.schema,
        "answers": detail.answers,
        "usage": has_tokens.then(|| activity_json::usage(detail.usage)),
        "totalUsage": activity_json::total(total_usage(found, detail)),
        "transcript": detail.transcript,
        "notes": detail.notes,
        "record": record.unwrap_or_else(|_| json!(detail.raw)),
    });
    if let (Value::Object(run), Value::Object(more)) = (&mut run, more) {
        run.extend(more);
    }
    run
}

fn facts(address: &Address, shown: ShownRun, total: UsageTotal) -> Facts {
    let mut facts = Facts::default();
    facts.text("Run", shown.run().name());
    shown.add_identity(&mut facts, &address.to_string());
    shown.add_state(&mut facts);
    let live = live_panels::panels(shown, PANEL_LINES);
    for panel in panels::states(shown, PANEL_LINES)
        .into_iter()
        .chain(live.into_iter().flatten())
    {
        facts.nest(panel);
    }
    if shown.report.has_memory_inbox && !shown.run().is_finished() {
        facts.text("Unseen", "messages that the gateway has not stored");
    }
    shown.add_own_views(&mut facts);
    shown.add_usage(&mut facts, Some(total));
    facts.text("Verdict", run_table::verdict_word(shown.report, shown.row));
    facts
}

fn print_text(address: &Address, found: Found, detail: &Detail, timeline: &Timeline) -> Result<()> {
    let Found { report, index, .. } = found;
    let shown = ShownRun {
        report,
        row: index,
        now: report.at,
        detail: Some(detail),
    };
    output::say(&facts(address, shown, total_usage(found, detail)).to_text())?;
    if let Some(finding) = report.finding_of(index) {
        output::say(&format!("\n{}", audit::describe(address, report, finding)))?;
    }
    let first_shown = detail.transcript.len().saturating_sub(UTTERANCES_SHOWN);
    let transcript_end: String = detail.transcript[first_shown..]
        .iter()
        .map(|said| format!("{}: {}\n", said.role, line(&clip(&said.text, 300))))
        .collect();
    let other_answers: String = detail
        .answers
        .iter()
        .filter(|answer| Some(&answer.text) != detail.result.as_ref())
        .map(|answer| format!("({}) {}\n", answer.origin.describe(), answer.text))
        .collect();
    let sections = [
        ("Timeline", timeline.as_text(report, index)),
        ("Task", detail.task.clone()),
        (
            "Latest input",
            timeline.latest_input.clone().unwrap_or_default(),
        ),
        ("Result", detail.result.clone().unwrap_or_default()),
        ("Recovered answers", other_answers),
        ("End of the transcript", transcript_end),
        ("Could not be read", detail.notes.join("\n")),
    ];
    for (title, body) in sections.into_iter().filter(|(_, body)| !body.is_empty()) {
        output::say(&format!("\n{title}\n{}", indent(&body)))?;
    }
    Ok(())
}

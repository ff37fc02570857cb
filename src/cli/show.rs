//! `show`: one run in full.

use std::io::IsTerminal;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::select::{self, Found};
use super::{App, Exit, audit, output};
use crate::model::detail::Detail;
use crate::model::inbox::Inbox;
use crate::monitor;
use crate::present::cells;
use crate::present::json;
use crate::repair::Refused;
use crate::source::Address;
use crate::support::clock::date_time;
use crate::support::js;
use crate::support::text::indent;
use crate::support::text::{clip, count, line, span};

const PENDING_SHOWN: usize = 20;
const UTTERANCES_SHOWN: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    run: String,
    /// Print JSON, with the raw record
    #[arg(long)]
    json: bool,
    /// Print the kept result alone
    #[arg(long, conflicts_with = "json")]
    result: bool,
}

pub fn run(app: &App, args: Args) -> Result<Exit> {
    let sources = app.sources()?;
    let watched = monitor::read_all(&sources, app.clock);
    let exit = output::troubles(&watched);
    let found = match select::one(&watched, &args.run) {
        Err(_) if watched.iter().all(|one| one.report.is_none()) => return Ok(exit),
        found => found?,
    };
    let source = &sources[found.source];
    let detail = source.detail(found.report.run(found.index));
    if args.result {
        return print_result(detail?).map(|()| exit);
    }
    let detail = detail.unwrap_or_else(|error| Detail {
        notes: vec![format!("{error:#}")],
        ..Detail::default()
    });
    match args.json {
        true => output::json(&as_json(source.address(), found, &detail))?,
        false => print_text(source.address(), found, &detail)?,
    }
    Ok(exit)
}

/// Into a file or a pipe it goes exactly as it is.
fn print_result(detail: Detail) -> Result<()> {
    let result = detail.result.context(Refused(
        "it has no kept result; `show` lists the answers that could be recovered".into(),
    ))?;
    match std::io::stdout().is_terminal() {
        true => output::say(&result),
        false => output::print(|out| out.write_all(result.as_bytes())),
    }
}

fn as_json(address: &Address, Found { report, index, .. }: Found, detail: &Detail) -> Value {
    let mut run = json::run(address, report, index);
    let more = json!({
        "schema": json::SCHEMA,
        "at": report.at,
        "finding": report.finding_of(index).map(|finding| json::finding(address, report, finding)),
        "pending": report.pending_below(index).filter(|&below| report.rows[below].pending).map(|below| &report.run(below).id).collect::<Vec<_>>(),
        "task": detail.task,
        "result": detail.result,
        "model": detail.model,
        "outputSchema": detail.schema,
        "answers": detail.answers,
        "usage": detail.usage,
        "transcript": detail.transcript,
        "notes": detail.notes,
        "record": serde_json::from_str(&js::mend(&detail.raw)).unwrap_or_else(|_| json!(detail.raw)),
    });
    if let (Value::Object(run), Value::Object(more)) = (&mut run, more) {
        run.extend(more);
    }
    run
}

fn print_text(address: &Address, found: Found, detail: &Detail) -> Result<()> {
    output::table(
        facts(address, found, detail)
            .into_iter()
            .map(|(name, fact)| [name.into(), fact]),
    )?;
    if let Some(finding) = found.report.finding_of(found.index) {
        output::say(&format!(
            "\n{}",
            audit::describe(address, found.report, finding)
        ))?;
    }
    let tail = &detail.transcript[detail.transcript.len().saturating_sub(UTTERANCES_SHOWN)..];
    let tail: String = tail
        .iter()
        .map(|said| format!("{}: {}\n", said.role, line(&clip(&said.text, 300))))
        .collect();
    let guesses = detail
        .answers
        .iter()
        .filter(|answer| Some(&answer.text) != detail.result.as_ref());
    let guesses: String = guesses
        .map(|answer| format!("({}) {}\n", answer.origin.describe(), answer.text))
        .collect();
    let sections = [
        ("Task", detail.task.clone()),
        ("Result", detail.result.clone().unwrap_or_default()),
        ("Recovered answers", guesses),
        ("End of the transcript", tail),
        ("Could not be read", detail.notes.join("\n")),
    ];
    for (title, body) in sections.into_iter().filter(|(_, body)| !body.is_empty()) {
        output::say(&format!("\n{title}\n{}", indent(&body)))?;
    }
    Ok(())
}

fn facts(
    address: &Address,
    Found { report, index, .. }: Found,
    detail: &Detail,
) -> Vec<(&'static str, String)> {
    let (row, run, now) = (&report.rows[index], report.run(index), report.at);
    let moments = [
        ("created", Some(run.created_at)),
        ("started", run.started_at()),
        ("ended", run.ended_at()),
    ];
    let moments: Vec<_> = moments
        .into_iter()
        .filter_map(|(name, at)| Some(format!("{name} {}", date_time(at?))))
        .collect();
    let schema_error = run
        .completion
        .record
        .as_ref()
        .and_then(|record| record.schema_error.as_deref());
    let surfaces = crate::runtimes::surfaces(report, index);
    let [list, task, wait] = surfaces.texts();
    let answers = [("list", list), ("tasks", task), ("agents_wait", wait)]
        .map(|(name, answer)| format!("{name}: {}", answer.unwrap_or("-")));
    let deadline = report.rows[index]
        .delivery_deadline
        .map(|at| format!("given up in {}", span(at - now)));
    let attempts = run.attempts();
    let tries = (attempts.count > 0).then(|| count(attempts.count as usize, "attempt"));
    let delivery = [
        Some(cells::inbox(report, index, now).text),
        tries,
        deadline,
        attempts.last_error.as_deref().map(Into::into),
    ];

    let mut facts = vec![
        ("Run", run.name().into()),
        (
            "Id",
            format!(
                "{} (generation {}, run id {})",
                run.id, run.generation, run.run_id
            ),
        ),
        ("Source", address.to_string()),
        ("Requester", run.requester.to_string()),
        (
            "Execution",
            format!("{}; {}", cells::execution(run).text, moments.join(", ")),
        ),
        (
            "Completion",
            [cells::completion(run).text.as_str()]
                .into_iter()
                .chain(schema_error)
                .collect::<Vec<_>>()
                .join("; "),
        ),
        (
            "Inbox",
            delivery
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join("; "),
        ),
    ];
    let own = Inbox::of(report, &run.session);
    let name = |id: &str| report.find(id).map_or(id, |from| from.name()).to_owned();
    for item in &own.items {
        let from = item
            .from
            .as_deref()
            .map(|id| format!(" from {}", name(id)))
            .unwrap_or_default();
        facts.push((
            "",
            format!(
                "{}{from}: {}, for {}",
                item.kind.word(),
                item.state,
                span(now - item.since)
            ),
        ));
    }
    facts.extend(
        own.memory_unknown
            .then(|| ("", "in the gateway's memory: unknown".into())),
    );
    facts.push((
        "Pending",
        count(row.pending_descendants as usize, "descendant"),
    ));
    for below in report.pending_below(index).take(PENDING_SHOWN) {
        let (depth, below) = (
            (report.rows[below].depth - row.depth) as usize,
            report.run(below),
        );
        facts.push((
            "",
            format!(
                "{}{} ({})",
                "  ".repeat(depth),
                below.name(),
                cells::execution(below).text
            ),
        ));
    }
    let mark = if surfaces.disagree() {
        "   <- they disagree"
    } else {
        ""
    };
    facts.push(("Surfaces", format!("{}{mark}", answers.join("   "))));
    facts.extend(detail.model.clone().map(|model| ("Model", model)));
    let usage = detail.usage.as_ref();
    facts.extend(usage.map(|used| {
        (
            "Usage",
            format!(
                "{} tokens in, {} out, ${:.4}",
                used.input_tokens, used.output_tokens, used.cost_usd
            ),
        )
    }));
    facts.push(("Verdict", row.verdict.word().into()));
    facts
}

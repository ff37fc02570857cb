//! `admit`, `kill`, `redeliver`, `resume` and `dismiss`: show the plan, ask, carry it out.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::consent::Consent;
use super::{App, Exit, output, select};
use crate::model::detail::{Answer, Origin};
use crate::model::plan::{Action, Intent, MAX_ANSWER_BYTES, Plan, Request};
use crate::model::{Code, Flaw};
use crate::monitor::{self, Watched};
use crate::present::filter::Filter;
use crate::present::plan_text;
use crate::repair;
use crate::source::Opened;
use crate::source::entry::Progress;
use crate::support::{files, text};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "RUN", required_unless_present_any = ["all", "code", "filter"])]
    runs: Vec<String>,
    /// Every run for which this is the recommended remedy
    #[arg(long)]
    all: bool,
    /// Every run with this finding; repeatable
    #[arg(long, value_name = "CODE")]
    code: Vec<Code>,
    /// Every run that matches these words, as on the screen: "review is:stranded"
    #[arg(long, value_name = "WORDS", value_parser = filter)]
    filter: Option<Filter>,
    /// Stage an edit for `apply`, even where a call would do
    #[arg(long)]
    stage: bool,
    /// How long to wait for the effect of each call
    #[arg(long, value_name = "SECONDS", default_value_t = repair::PATIENCE.as_secs() as u32)]
    timeout: u32,
    #[command(flatten)]
    consent: Consent,
}

#[derive(clap::Args)]
pub struct AdmitArgs {
    /// Admit this instead of the recovered answer
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    result: Option<String>,
    /// The same, from a file; `-` is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "result")]
    result_file: Option<PathBuf>,
    #[command(flatten)]
    common: Args,
}

pub fn admit(app: &App, args: AdmitArgs) -> Result<Exit> {
    let read = |path: PathBuf| {
        let path = if path.as_os_str() == "-" {
            "/dev/stdin".into()
        } else {
            path
        };
        files::read_text(&path, MAX_ANSWER_BYTES as u64)
    };
    let text = args.result_file.map(read).transpose()?.or(args.result);
    run(
        app,
        Action::Admit,
        args.common,
        text.map(|text| Answer {
            text,
            origin: Origin::Operator,
        }),
    )
}

pub fn run(app: &App, action: Action, args: Args, answer: Option<Answer>) -> Result<Exit> {
    let sources = app.open_sources(args.consent.access(app))?;
    let watched = monitor::read_all(&Opened::sources(&sources), app.clock);
    // A name could be ambiguous in the source that cannot be read.
    if output::troubles(&watched) != Exit::Fine {
        return Ok(Exit::CouldNotTell);
    }
    let repairer = app
        .repairer
        .clone()
        .with_patience(Duration::from_secs(args.timeout.into()));
    let chosen = choose(&watched, action, &args)?;
    let runs: usize = chosen.iter().map(Vec::len).sum();
    ensure!(
        answer.is_none() || runs <= args.runs.len().max(1),
        "{runs} runs match, and would all get this result; name the runs that it is for"
    );
    let mut plans: Vec<(&Opened, Plan)> = Vec::new();
    for (source, mut intents) in sources.iter().zip(chosen) {
        intents
            .iter_mut()
            .for_each(|intent| intent.answer.clone_from(&answer));
        if !intents.is_empty() {
            plans.push((
                source,
                repairer.plan(
                    source,
                    &Request {
                        intents,
                        stage: args.stage,
                    },
                )?,
            ));
        }
    }
    let shown = plans
        .iter()
        .map(|(source, plan)| plan_text::plan(source.address(), plan));
    let shown = shown
        .reduce(|all, one| all + "\n" + &one)
        .unwrap_or("No run matches.".into());
    let planned = plans.iter().map(|(source, plan)| json!({"source": source.address().to_string(), "steps": plan.steps, "refusals": plan.refusals}));
    let (planned, consent) = (planned.collect(), &args.consent);
    let mut exit = Exit::fine_if(plans.iter().all(|(_, plan)| plan.refusals.is_empty()));
    let steps: usize = plans.iter().map(|(_, plan)| plan.steps.len()).sum();
    let mut entries = Vec::new();
    if steps == 0 {
        output::note(shown);
    } else if consent.obtain(app, &shown)? {
        let (by, mut finished) = (repair::operator(consent.reason.clone()), 0);
        let mut progress = |progress| match progress {
            Progress::Doing(what) if !consent.json => output::note(format_args!(
                "[{}/{steps}] {}",
                steps.min(finished + 1),
                text::line(&what)
            )),
            Progress::Finished(result) if result.route.is_some() => finished += 1,
            _ => {}
        };
        for (source, plan) in plans.iter().filter(|(_, plan)| !plan.steps.is_empty()) {
            match repairer
                .carry_out(source, plan, &by, &mut progress)
                .with_context(|| source.address().short())
            {
                Ok(entry) => entries.push(entry),
                Err(error) => exit = exit.max(Exit::after(&error)),
            }
        }
    }
    consent.report(exit, planned, &entries)
}

/// An empty filter would match every run.
fn filter(words: &str) -> Result<Filter> {
    let filter = Filter::parse(words)?;
    ensure!(!filter.is_empty(), "it has no words");
    Ok(filter)
}

/// The rows that every one of `--all`, `--code` and `--filter` selects, of those that were given.
fn matching(one: &Watched, action: Action, args: &Args) -> Vec<usize> {
    let selects = args.all || !args.code.is_empty() || args.filter.is_some();
    let Some(report) = one.report.as_deref().filter(|_| selects) else {
        return Vec::new();
    };
    let name = one.address.to_string();
    let matches = |&index: &usize| {
        let recommended = report
            .finding_of(index)
            .is_some_and(|finding| finding.index == index && finding.action == action);
        let coded = report.rows[index]
            .code
            .is_some_and(|code| args.code.contains(&code));
        let filtered =
            |filter: &Filter| filter.admits_source(&name) && filter.admits_row(report, index);
        // It may be healthy, so it is acted on only by name.
        let unread = matches!(report.run(index).flaw.as_deref(), Some(Flaw::Oversize(_)));
        !unread
            && (recommended || !args.all)
            && (coded || args.code.is_empty())
            && args.filter.as_ref().is_none_or(filtered)
    };
    (0..report.rows.len()).filter(matches).collect()
}

/// The intents for each source.
fn choose(watched: &[Watched], action: Action, args: &Args) -> Result<Vec<Vec<Intent>>> {
    let mut rows: Vec<Vec<usize>> = watched
        .iter()
        .map(|one| matching(one, action, args))
        .collect();
    for query in &args.runs {
        let found = select::one(watched, query)?;
        if !rows[found.source].contains(&found.index) {
            rows[found.source].push(found.index);
        }
    }
    let intents = |(one, rows): (&Watched, Vec<usize>)| {
        let runs = rows
            .into_iter()
            .filter_map(|index| Some(one.report.as_ref()?.run(index)));
        runs.map(|run| Intent::new(action, run)).collect()
    };
    Ok(watched.iter().zip(rows).map(intents).collect())
}

impl clap::ValueEnum for Code {
    fn value_variants<'a>() -> &'a [Self] {
        Self::ALL
    }

    fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
        Some(self.name().into())
    }
}

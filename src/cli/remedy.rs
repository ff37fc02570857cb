//! The commands for remedies. Each shows its plan, asks, and carries the plan out.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::consent::Consent;
use super::targets::{Family, Targets};
use super::{App, Exit, engine, output, select};
use crate::model::detail::{Answer, Origin};
use crate::model::plan::{Action, Intent, MAX_ANSWER_BYTES, Plan, Request};
use crate::monitor;
use crate::present::plan_text;
use crate::repair::{self, Repairer};
use crate::source::Opened;
use crate::source::entry::{Entry, Progress};
use crate::support::home;
use crate::support::{files, text};

#[derive(clap::Args)]
pub struct RemedyArgs {
    #[command(flatten)]
    targets: Targets,
    /// Stage an edit for `apply`, even if a call would do
    #[arg(long)]
    stage: bool,
    #[command(flatten)]
    confirmation: Confirmation,
}

#[derive(clap::Args)]
struct Confirmation {
    /// How long to wait for the effect of each call
    #[arg(long, value_name = "SECONDS", default_value_t = repair::DEFAULT_EFFECT_TIMEOUT.as_secs() as u32)]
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
    #[arg(long, value_name = "FILE", conflicts_with = "result", value_parser = home::path_parser())]
    result_file: Option<PathBuf>,
    #[command(flatten)]
    common: RemedyArgs,
}

#[derive(clap::Args)]
#[command(mut_arg("runs", |runs| runs.required_unless_present_any(["group", "parent"])))]
pub struct FamilyRemedyArgs {
    #[command(flatten)]
    family: Family,
    #[command(flatten)]
    common: RemedyArgs,
}

#[derive(clap::Args)]
pub struct SendArgs {
    /// The run's id, the start of its id, or its label
    #[arg(value_name = "RUN")]
    run: String,
    /// What the run is to be told
    #[arg(value_name = "TEXT", allow_hyphen_values = true)]
    text: String,
    #[command(flatten)]
    confirmation: Confirmation,
}

/// The operator's own text, which is added to each intent.
#[derive(Default)]
struct GivenText {
    answer: Option<Answer>,
    message: Option<String>,
}

pub fn run(app: &App, action: Action, args: RemedyArgs) -> Result<Exit> {
    plan_and_confirm(app, Some(action), args, GivenText::default())
}

pub fn fix(app: &App, args: RemedyArgs) -> Result<Exit> {
    plan_and_confirm(app, None, args, GivenText::default())
}

pub fn run_on_family(app: &App, action: Action, mut args: FamilyRemedyArgs) -> Result<Exit> {
    args.family.own_session = engine::own_session(app);
    args.common.targets.family = args.family;
    run(app, action, args.common)
}

pub fn send(app: &App, args: SendArgs) -> Result<Exit> {
    let common = RemedyArgs {
        targets: Targets {
            runs: vec![args.run],
            ..Targets::default()
        },
        stage: false,
        confirmation: args.confirmation,
    };
    let given = GivenText {
        answer: None,
        message: Some(args.text),
    };
    plan_and_confirm(app, Some(Action::Send), common, given)
}

pub fn admit(app: &App, args: AdmitArgs) -> Result<Exit> {
    let text = match &args.result_file {
        Some(path) => Some(read_answer(path)?),
        None => args.result,
    };
    let answer = text.map(|text| Answer::new(text, Origin::Operator));
    let given = GivenText {
        answer,
        message: None,
    };
    plan_and_confirm(app, Some(Action::Admit), args.common, given)
}

fn read_answer(mut path: &Path) -> Result<String> {
    if path == Path::new("-") {
        path = Path::new("/dev/stdin");
    }
    files::read_text(path, MAX_ANSWER_BYTES as u64)
}

/// Without an action, each finding's own remedy is planned.
fn plan_and_confirm(
    app: &App,
    action: Option<Action>,
    args: RemedyArgs,
    given: GivenText,
) -> Result<Exit> {
    let consent = &args.confirmation.consent;
    let sources = app.open_sources(app.access_for(consent.dry_run))?;
    let watched = monitor::read_all(&Opened::sources(&sources), app.clock);
    select::ensure_unambiguous(&watched, &args.targets.runs, args.targets.has_selector())?;
    let selected = args.targets.remedies(&watched, action)?;
    let count: usize = selected.iter().map(Vec::len).sum();
    ensure!(
        given.answer.is_none() || count <= args.targets.runs.len().max(1),
        "{count} runs match, and would all get this result; name the runs that it is for"
    );
    let left_out = args.targets.left_out(&watched, action);
    left_out.iter().for_each(output::note);
    let mut exit = Exit::fine_if(left_out.is_empty());
    if count == 0 {
        if left_out.is_empty() {
            output::note(args.targets.explain_no_match(action));
        }
        return consent.report(exit, json!([]), &[]);
    }

    let timeout = Duration::from_secs(args.confirmation.timeout.into());
    let repairer = app.repairer.clone().with_effect_timeout(timeout);
    let names_what_to_kill = action == Some(Action::Kill) && !args.targets.has_selector();
    let intent_for = |(action, run)| Intent {
        answer: given.answer.clone(),
        message: given.message.clone(),
        scope: args.targets.kill_scope(action, run),
        is_named: names_what_to_kill,
        ..Intent::new(action, run)
    };
    let mut plans = Vec::new();
    for (source, runs) in sources.iter().zip(selected) {
        if !runs.is_empty() {
            let request = Request {
                intents: runs.into_iter().map(intent_for).collect(),
                stage: args.stage,
            };
            plans.push((source, repairer.plan(source, &request)?));
        }
    }
    drop(watched);

    let refuses_nothing = plans.iter().all(|(_, plan)| plan.refusals.is_empty());
    exit = exit.max(Exit::fine_if(refuses_nothing));
    let mut entries = Vec::new();
    if plans.iter().all(|(_, plan)| plan.steps.is_empty()) {
        output::note(as_text(&plans));
    } else if consent.confirm(app, &as_text(&plans))? {
        for outcome in carry_out(app, &repairer, &plans, consent) {
            match outcome {
                Ok(entry) => entries.push(entry),
                Err(error) => exit = exit.max(Exit::after(&error)),
            }
        }
    }
    let planned = if consent.json {
        as_json(&plans)
    } else {
        Value::Null
    };
    consent.report(exit, planned, &entries)
}

fn as_text(plans: &[(&Opened, Plan)]) -> String {
    let texts = plans
        .iter()
        .map(|(source, plan)| plan_text::plan(&source.address().short(), plan));
    Vec::from_iter(texts).join("\n")
}

fn as_json(plans: &[(&Opened, Plan)]) -> Value {
    let one = |(source, plan): &(&Opened, Plan)| {
        let source = source.address().to_string();
        json!({"source": source, "steps": plan.steps, "refusals": plan.refusals})
    };
    plans.iter().map(one).collect()
}

/// Returns one outcome for each source that has steps.
fn carry_out(
    app: &App,
    repairer: &Repairer,
    plans: &[(&Opened, Plan)],
    consent: &Consent,
) -> Vec<Result<Entry>> {
    let total: usize = plans.iter().map(|(_, plan)| plan.steps.len()).sum();
    let mut finished = 0;
    let mut show_progress = |progress| match progress {
        Progress::Doing(what) if !consent.json => {
            let number = total.min(finished + 1);
            output::note(format_args!("[{number}/{total}] {}", text::line(&what)));
        }
        Progress::Finished(result) if result.route.is_some() => finished += 1,
        _ => {}
    };
    let mut outcomes = Vec::new();
    for (source, plan) in plans.iter().filter(|(_, plan)| !plan.steps.is_empty()) {
        let remedy =
            || repairer.carry_out(source, plan, &consent.attribution(), &mut show_progress);
        let entry = app
            .history()
            .around_remedy(source, repairer, &plan.touched_ids(), remedy);
        outcomes.push(entry.with_context(|| source.address().short()));
    }
    outcomes
}

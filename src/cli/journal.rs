//! `journal`, `undo` and `apply`, which all work from the journal.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::consent::Consent;
use super::{App, Exit, output};
use crate::present::{journal_facts, json};
use crate::repair;
use crate::runtimes::untested_edit_warning;
use crate::source::entry::{Entry, EntryKind, RunResult, Status};
use crate::source::{Opened, Refused};
use crate::support::signals;
use crate::support::text::line;
use crate::support::threads::in_parallel;

#[derive(clap::Args)]
pub struct JournalArgs {
    /// Print JSON, with every step
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct UndoArgs {
    /// A journal entry's id, or a unique prefix [default: the last that changed something]
    entry: Option<String>,
    #[command(flatten)]
    consent: Consent,
}

#[derive(clap::Args)]
pub struct ApplyArgs {
    /// Give up after this long, so that a gateway's start is never held up
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    timeout: u32,
    #[command(flatten)]
    consent: Consent,
}

/// Reads every source at once, and returns the entries oldest first. A journal that cannot be
/// read is reported, and does not hide the others.
fn read_all(
    sources: &[Opened],
    read: impl Fn(&Opened) -> Result<Vec<Entry>> + Sync,
) -> (Vec<Entry>, Exit) {
    let mut all = Vec::new();
    let mut exit = Exit::Fine;
    for (source, entries) in sources.iter().zip(in_parallel(sources, read)) {
        match entries {
            Ok(entries) => all.extend(entries.into_iter().map(|entry| Entry {
                source: source.address().clone(),
                ..entry
            })),
            Err(error) => exit = Exit::after(&error.context(source.address().short())),
        }
    }
    all.sort_by_key(Entry::order);
    (all, exit)
}

fn read_journals(app: &App, sources: &[Opened]) -> (Vec<Entry>, Exit) {
    read_all(sources, |source| {
        app.repairer.close_lost_remedies(source)?;
        app.repairer.journal(source)
    })
}

pub fn journal(app: &App, args: JournalArgs) -> Result<Exit> {
    let (entries, exit) = read_journals(app, &app.open_sources(app.access())?);
    if args.json {
        output::json(&json!({"schema": json::SCHEMA, "entries": entries}))?;
    } else if !entries.is_empty() {
        output::say(&Vec::from_iter(entries.iter().map(describe)).join("\n"))?;
    } else if exit == Exit::Fine {
        output::say("The journal has no entry for these sources.")?;
    }
    Ok(exit)
}

fn describe(entry: &Entry) -> String {
    journal_facts::entry(entry, &entry.source.short()).to_text()
}

pub fn undo(app: &App, args: UndoArgs) -> Result<Exit> {
    let consent = &args.consent;
    let sources = app.open_sources(app.access_for(consent.dry_run))?;
    let (entries, exit) = read_journals(app, &sources);
    // A journal that cannot be read may hold a later entry, or one with the same prefix.
    let is_named_in_full = entries
        .iter()
        .any(|entry| Some(&entry.id) == args.entry.as_ref());
    ensure!(
        exit == Exit::Fine || is_named_in_full,
        "nothing was done, because a journal cannot be read. Give the entry's full id, or name its source"
    );
    let entry = match &args.entry {
        Some(prefix) => entry_named(&entries, prefix)?,
        None => last_change(&entries)?,
    };
    if let Some(mut why) = repair::why_not_undoable(entry) {
        if let Some(other) = entries.iter().rfind(|entry| entry.is_undoable()) {
            why += &format!(". The last entry that can be is {}", other.id);
        }
        bail!(Refused(why));
    }
    let source = sources
        .iter()
        .find(|source| source.address().has_name_of(&entry.source));
    let source = source.context("the entry's source is not selected")?;
    let mut question = format!("Take back this entry:\n\n{}", describe(entry));
    if entry.backup.is_some() {
        question += &untested_warning(app, source);
    }
    let mut undone = Vec::new();
    if consent.confirm(app, &question)? {
        undone.push(
            app.repairer
                .undo(source, &entry.id, &consent.attribution())?,
        );
    }
    let planned = json!([{"source": entry.source.to_string(), "undoes": entry}]);
    consent.report(Exit::Fine, planned, &undone)
}

/// The line that warns of an edit which only `--allow-untested` lets through, or else nothing.
fn untested_warning(app: &App, source: &Opened) -> String {
    if app.global.allow_untested
        && let Ok(snapshot) = source.source.snapshot()
        && let Some(warning) = untested_edit_warning(&snapshot.context)
    {
        return format!("Warning for {}: {warning}\n", source.address().short());
    }
    String::new()
}

/// The last entry that changed something, and was not undone.
fn last_change(entries: &[Entry]) -> Result<&Entry> {
    let has_changed =
        |result: &RunResult| !matches!(result.status, Status::Refused | Status::Closed);
    let last = entries.iter().rfind(|entry| {
        entry.kind != EntryKind::Undo
            && entry.undone_by.is_none()
            && entry.results.iter().any(has_changed)
    });
    last.context(Refused(
        "the journal of these sources has nothing to undo".into(),
    ))
}

fn entry_named<'a>(entries: &'a [Entry], prefix: &str) -> Result<&'a Entry> {
    if prefix.is_empty() {
        bail!("the id of the entry is empty");
    }
    let matches = Vec::from_iter(entries.iter().filter(|entry| entry.id.starts_with(prefix)));
    match matches[..] {
        [only] => Ok(only),
        [] => bail!("the journal of these sources has no entry {prefix:?}"),
        _ => {
            let ids: String = matches
                .iter()
                .map(|entry| format!("\n  {}", entry.id))
                .collect();
            bail!("{prefix:?} is ambiguous:{ids}")
        }
    }
}

pub fn apply(app: &App, args: ApplyArgs) -> Result<Exit> {
    let consent = &args.consent;
    // Without `--yes`, the time counts from the operator's answer.
    if consent.yes {
        give_up_after(args.timeout);
    }
    let mut sources = app.open_sources(app.access_for(consent.dry_run))?;
    let (staged, mut exit) = read_all(&sources, |source| {
        app.repairer.tidy_journal(source)?;
        app.repairer.staged(source)
    });
    sources.retain(|source| {
        staged
            .iter()
            .any(|entry| entry.source.has_name_of(source.address()))
    });

    let mut question = "Plan these staged edits again, and make those that still fit:\n".to_owned();
    let mut planned = Vec::new();
    for entry in &staged {
        let source = &entry.source;
        for RunResult { intent, label, .. } in entry.staged() {
            question += &format!(
                "  {} {} ({}) on {}\n",
                intent.action.word(),
                line(label),
                line(&intent.id),
                source.short()
            );
            planned.push(json!({"source": source.to_string(), "label": label, "intent": intent}));
        }
    }

    for source in &sources {
        question += &untested_warning(app, source);
    }

    let mut applied = Vec::new();
    if staged.is_empty() {
        if !consent.json {
            output::say("Nothing is staged.")?;
        }
    } else if consent.confirm(app, &question)? {
        if !consent.yes {
            give_up_after(args.timeout);
        }
        let results = staged.iter().flat_map(Entry::staged);
        let ids = results.map(|result| result.intent.id.clone()).collect();
        for source in &sources {
            let apply = || {
                let entry = app.repairer.apply(source, &consent.attribution())?;
                entry.context("the edits are no longer staged; `unstrand journal` says why")
            };
            match app
                .history()
                .around_remedy(source, &app.repairer, &ids, apply)
            {
                Ok(entry) => applied.push(entry),
                Err(error) => exit = exit.max(Exit::after(&error)),
            }
        }
    }
    consent.report(exit, planned.into(), &applied)
}

/// Exiting is safe at any step: the write is one transaction, and the locks end with the process.
fn give_up_after(seconds: u32) {
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_secs(seconds.into()));
        output::complain(format_args!(
            "gave up after {seconds} s; `unstrand journal` says whether the edit was made"
        ));
        signals::exit_now(Exit::Found as i32);
    });
}

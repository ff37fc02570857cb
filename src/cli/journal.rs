//! `journal`, `undo` and `apply`, which all work from the journal.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::consent::Consent;
use super::{App, Exit, output};
use crate::present::json;
use crate::present::plan_text;
use crate::repair::{self, Refused};
use crate::source::entry::{Entry, EntryKind, RunResult, Status};
use crate::source::{Access, Opened};
use crate::support::clock::date_time;
use crate::support::signals;
use crate::support::text::indent;
use crate::support::text::line;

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

type Entries = Vec<(Opened, Entry)>;

/// Oldest first. A journal that cannot be read is reported, and holds up no other.
fn read(app: &App, access: Access) -> Result<(Entries, Exit)> {
    let (mut all, mut exit) = (Entries::new(), Exit::Fine);
    let ask = |source: Opened| {
        let (repairer, asked) = (app.repairer.clone(), source.clone());
        (
            source,
            std::thread::spawn(move || {
                repairer.close_lost_remedies(&asked)?;
                repairer.journal(&asked)
            }),
        )
    };
    for (source, asking) in Vec::from_iter(app.open_sources(access)?.into_iter().map(ask)) {
        match asking
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        {
            Ok(entries) => all.extend(entries.into_iter().map(|entry| (source.clone(), entry))),
            Err(error) => exit = Exit::after(&error.context(source.address().short())),
        }
    }
    all.sort_by(|(_, one), (_, other)| one.id.cmp(&other.id));
    Ok((all, exit))
}

pub fn journal(app: &App, args: JournalArgs) -> Result<Exit> {
    let (all, exit) = read(app, app.access())?;
    let entries: Vec<&Entry> = all.iter().map(|(_, entry)| entry).collect();
    if args.json {
        output::json(&json!({"schema": json::SCHEMA, "entries": entries}))?;
    } else if !entries.is_empty() {
        output::say(
            &entries
                .into_iter()
                .map(describe)
                .collect::<Vec<_>>()
                .join("\n"),
        )?;
    } else if exit == Exit::Fine {
        output::say("The journal has no entry for these sources.")?;
    }
    Ok(exit)
}

fn describe(entry: &Entry) -> String {
    let kind = match entry.kind {
        EntryKind::Remedy => "remedy",
        EntryKind::Apply => "apply",
        EntryKind::Undo => "undo",
    };
    let mut text = format!(
        "{}  {}  {kind} by {} on {}\n",
        entry.id,
        date_time(entry.at),
        line(&entry.by.who),
        entry.source.short()
    );
    let backup = entry.backup.as_ref().map(|path| path.display().to_string());
    for (name, fact) in [
        ("reason", &entry.by.reason),
        ("undoes", &entry.undoes),
        ("undone by", &entry.undone_by),
        ("backup", &backup),
    ] {
        text.extend(
            fact.iter()
                .map(|fact| format!("  {name}: {}\n", line(fact))),
        );
    }
    for result in &entry.results {
        text += &format!("  {}\n", plan_text::result(entry.kind, result));
        text.extend(
            result
                .intent
                .answer
                .iter()
                .map(|answer| indent(&answer.text)),
        );
    }
    text
}

pub fn undo(app: &App, args: UndoArgs) -> Result<Exit> {
    let (all, Exit::Fine) = read(app, args.consent.access(app))? else {
        return Ok(Exit::CouldNotTell);
    };
    let (source, entry) = pick(&all, args.entry.as_deref())?;
    if let Some(why) = repair::why_not_undoable(entry) {
        let last_edit = all.iter().rfind(|(_, entry)| entry.is_undoable());
        let hint =
            last_edit.map(|(_, edit)| format!(". The last entry that can be is {}", edit.id));
        bail!(Refused(why + &hint.unwrap_or_default()));
    }
    let consent = &args.consent;
    let go_ahead = consent.obtain(
        app,
        &format!("Take back this entry:\n\n{}", describe(entry)),
    )?;
    let undone = go_ahead.then(|| {
        app.repairer
            .undo(source, &entry.id, &repair::operator(consent.reason.clone()))
    });
    let planned = json!([{"source": source.address().to_string(), "undoes": entry}]);
    consent.report(Exit::Fine, planned, undone.transpose()?.as_slice())
}

fn pick<'a>(all: &'a Entries, named: Option<&str>) -> Result<&'a (Opened, Entry)> {
    let Some(named) = named else {
        let stands = |entry: &Entry| {
            let changed =
                |result: &RunResult| !matches!(result.status, Status::Refused | Status::Closed);
            entry.kind != EntryKind::Undo
                && entry.undone_by.is_none()
                && entry.results.iter().any(changed)
        };
        let last = all.iter().rfind(|(_, entry)| stands(entry));
        return last.context(Refused(
            "the journal of these sources has nothing to undo".into(),
        ));
    };
    match all
        .iter()
        .filter(|(_, entry)| entry.id.starts_with(named))
        .collect::<Vec<_>>()[..]
    {
        [only] => Ok(only),
        [] => bail!("the journal of these sources has no entry {named:?}"),
        ref many => bail!(
            "{named:?} is ambiguous:{}",
            many.iter()
                .map(|(_, entry)| format!("\n  {}", entry.id))
                .collect::<String>()
        ),
    }
}

pub fn apply(app: &App, args: ApplyArgs) -> Result<Exit> {
    let consent = &args.consent;
    if consent.yes {
        give_up_after(args.timeout);
    }
    let (all, mut exit) = read(app, args.consent.access(app))?;
    let (mut sources, mut shown, mut planned) = (Vec::<&Opened>::new(), String::new(), Vec::new());
    for (source, entry) in &all {
        for RunResult { intent, label, .. } in repair::staged(std::slice::from_ref(entry)) {
            shown += &format!(
                "  {} {} ({}) on {}\n",
                intent.action.word(),
                line(label),
                line(&intent.id),
                source.address().short()
            );
            planned.push(
                json!({"source": source.address().to_string(), "label": label, "intent": intent}),
            );
            if !sources
                .iter()
                .any(|known| known.address() == source.address())
            {
                sources.push(source);
            }
        }
    }
    let mut entries = Vec::new();
    if sources.is_empty() && !consent.json {
        output::say("Nothing is staged.")?;
    } else if !sources.is_empty()
        && consent.obtain(
            app,
            &format!("Plan these staged edits again, and make those that still fit:\n{shown}"),
        )?
    {
        give_up_after(args.timeout);
        for source in sources {
            match app
                .repairer
                .apply(source, &repair::operator(consent.reason.clone()))
            {
                Ok(entry) => entries.extend(entry),
                Err(error) => exit = exit.max(Exit::after(&error)),
            }
        }
    }
    consent.report(exit, planned.into(), &entries)
}

/// Ending the process is safe at any step: the write is one transaction, and its locks end with it.
fn give_up_after(seconds: u32) {
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_secs(seconds.into()));
        output::complain(format_args!(
            "gave up after {seconds} s; `unstrand journal` says whether the edit was made"
        ));
        signals::exit_now(Exit::Found as i32);
    });
}

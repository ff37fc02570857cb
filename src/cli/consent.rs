//! What every command that changes something does: asks first, and reports afterwards.

use std::io::IsTerminal;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{App, Exit, output};
use crate::present::command;
use crate::present::json;
use crate::present::plan_text;
use crate::repair;
use crate::source::Refused;
use crate::source::entry::{Attribution, Entry, Status};
use crate::support::signals::{self, OnHangup};

#[derive(clap::Args)]
pub struct Consent {
    /// Show what would be done, and do nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask; needed if there is no terminal
    #[arg(long, short)]
    pub yes: bool,
    /// Why, for the journal
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub reason: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Consent {
    /// Who asks, and why, for the journal.
    pub fn attribution(&self) -> Attribution {
        repair::operator(self.reason.clone())
    }

    /// Shows the plan and, unless this is a dry run, asks. Returns whether to go ahead.
    /// From then on, a signal stops the remedy between two steps, and not at once.
    pub fn confirm(&self, app: &App, plan: &str) -> Result<bool> {
        if !self.json {
            output::say(plan)?;
        }
        if self.dry_run {
            return Ok(false);
        }
        app.repairer.ensure_writable()?;
        if !self.yes {
            // Under `--json`, standard output holds only JSON, so the plan goes with the question.
            ask(if self.json { plan } else { "" })?;
        }
        signals::install(OnHangup::Continue, || {
            output::complain(signals::STOPPING_NOTICE)
        })?;
        Ok(true)
    }

    /// `planned` is the plan as `--json` prints it.
    pub fn report(&self, exit: Exit, planned: Value, entries: &[Entry]) -> Result<Exit> {
        let exit = exit.max(Exit::fine_if(entries.iter().all(Entry::succeeded)));
        if self.json {
            output::json(&json!({
                "schema": json::SCHEMA,
                "ok": exit == Exit::Fine,
                "dryRun": self.dry_run,
                "plans": planned,
                "entries": entries,
            }))?;
            return Ok(exit);
        }
        for entry in entries {
            output::say(&describe(entry))?;
        }
        let on_hosts = entries.iter().filter(|entry| entry.source.host.is_some());
        let mut results = on_hosts.flat_map(|entry| &entry.results);
        if results.any(|result| result.status == Status::Unknown) {
            output::note("`unstrand journal` settles what is unknown once the host is back.");
        }
        Ok(exit)
    }
}

/// Any answer but yes is a refusal.
fn ask(preface: &str) -> Result<()> {
    let no_terminal = "nothing was done: there is no terminal to ask on; pass --yes, or --dry-run to see the plan";
    ensure!(std::io::stdin().is_terminal(), Refused(no_terminal.into()));
    output::note(format_args!("{preface}\nGo ahead? [y/N]"));
    let mut reply = String::new();
    std::io::stdin().read_line(&mut reply)?;
    ensure!(
        matches!(reply.trim().to_lowercase().as_str(), "y" | "yes"),
        Refused("cancelled; nothing was done".into())
    );
    Ok(())
}

fn describe(entry: &Entry) -> String {
    let mut text = String::from("\n");
    for result in &entry.results {
        text += &(plan_text::result(entry.kind, result) + "\n");
    }
    text += &format!("Journalled as {}", entry.id);
    if entry.is_undoable() {
        let undo = command::undo(&entry.id, &entry.source);
        text += &format!("; `{undo}` takes it back");
    }
    text += ".\n";
    for command in command::follow_ups(entry) {
        text += &format!("Next: {command}\n");
    }
    text
}

//! What every command that changes something does: asks first, and reports afterwards.

use std::io::IsTerminal;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{App, Exit, output};
use crate::present::json;
use crate::present::plan_text;
use crate::repair::Refused;
use crate::source::Access;
use crate::source::entry::{Entry, Status};
use crate::support::signals::{self, OnHangup};

const STOPPING: &str =
    "finishing the step that has begun, and starting no other; a second signal exits at once";

#[derive(clap::Args)]
pub struct Consent {
    /// Show what would be done, and do nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask; needed where there is no terminal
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
    /// A dry run gets no way to log in or to write.
    pub fn access(&self, app: &App) -> Access {
        if self.dry_run {
            Access::ReadOnly
        } else {
            app.access()
        }
    }

    /// Shows `what` and, unless this is a dry run, asks. Cancel is the default.
    pub fn obtain(&self, app: &App, what: &str) -> Result<bool> {
        if !self.json {
            output::say(what)?;
        }
        if self.dry_run {
            return Ok(false);
        }
        app.repairer.ensure_writable()?;
        if !self.yes {
            let unasked = "nothing was done: there is no terminal to ask on; pass --yes, or --dry-run to see the plan";
            ensure!(std::io::stdin().is_terminal(), Refused(unasked.into()));
            output::note(format_args!(
                "{}\nGo ahead? [y/N]",
                if self.json { what } else { "" }
            ));
            let reply = std::io::stdin()
                .lines()
                .next()
                .transpose()?
                .unwrap_or_default();
            ensure!(
                matches!(reply.trim().to_lowercase().as_str(), "y" | "yes"),
                Refused("cancelled; nothing was done".into())
            );
        }
        signals::install(OnHangup::Continue, || output::complain(STOPPING))?;
        Ok(true)
    }

    /// `planned` is what `--json` says of the plan.
    pub fn report(&self, exit: Exit, planned: Value, entries: &[Entry]) -> Result<Exit> {
        let exit = exit.max(Exit::fine_if(entries.iter().all(Entry::succeeded)));
        if self.json {
            let ok = exit == Exit::Fine;
            output::json(
                &json!({"schema": json::SCHEMA, "ok": ok, "dryRun": self.dry_run, "plans": planned, "entries": entries}),
            )?;
            return Ok(exit);
        }
        for entry in entries {
            let results: String = entry
                .results
                .iter()
                .map(|result| plan_text::result(entry.kind, result) + "\n")
                .collect();
            let undo = if entry.is_undoable() {
                "; `unstrand undo` takes it back"
            } else {
                ""
            };
            output::say(&format!("\n{results}Journalled as {}{undo}.", entry.id))?;
        }
        let unknown = entries
            .iter()
            .flat_map(|entry| &entry.results)
            .any(|result| result.status == Status::Unknown);
        if unknown {
            output::note("`unstrand journal` settles what is unknown once the host is back.");
        }
        Ok(exit)
    }
}

//! `hooks`, which adds our hooks to Claude Code, removes them, and answers them.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::consent::Consent;
use super::{App, Exit, output};
use crate::monitor;
use crate::present::json;
use crate::runtimes::claude::hooks::{HookEvent, HookFiles, SettingsChange};
use crate::runtimes::claude::{self, ClaudeStore};
use crate::source::{Access, Address, LocalSource, Refused};

#[derive(clap::Subcommand)]
pub enum HooksCommand {
    /// Show the change to Claude Code's settings, and make it
    #[command(mut_arg("reason", |arg| arg.hide(true)))]
    Install(Consent),
    /// Take our hooks out of Claude Code's settings, and leave the rest
    #[command(alias = "remove", mut_arg("reason", |arg| arg.hide(true)))]
    Uninstall(Consent),
    /// The installed hooks run this
    #[command(hide = true)]
    Answer,
}

pub fn run(app: &App, command: HooksCommand) -> Result<Exit> {
    let address = claude_home(app)?;
    let hooks = HookFiles::new(&address, &app.home);
    match command {
        HooksCommand::Install(consent) => {
            let program = std::env::current_exe().context("cannot find unstrand's own path")?;
            change(app, &consent, &SettingsChange::install(&hooks, &program)?)
        }
        HooksCommand::Uninstall(consent) => {
            change(app, &consent, &SettingsChange::uninstall(&hooks)?)
        }
        HooksCommand::Answer => answer(app, &address, &hooks),
    }
}

fn claude_home(app: &App) -> Result<Address> {
    let global = &app.global;
    let why = "hooks are for one home of Claude Code on this machine; name it with one --state-dir, or run this on the host";
    let is_one_home = global.host.is_empty() && global.state_dir.len() <= 1;
    ensure!(is_one_home, Refused(why.into()));
    let dir = global.state_dir.first().cloned();
    let address = Address::local(
        claude::RUNTIME_NAME,
        &dir.unwrap_or_else(claude::usual_home),
    );
    let dir = &address.dir;
    let is_home = claude::is_store(dir)
        || dir.join("settings.json").is_file()
        || (global.state_dir.is_empty() && dir.is_dir());
    ensure!(is_home, "{} is not a home of Claude Code", dir.display());
    Ok(address)
}

fn change(app: &App, consent: &Consent, change: &SettingsChange) -> Result<Exit> {
    let path = change.path.display();
    let mut plan = if change.is_empty() {
        format!("{path} needs no change.\n")
    } else {
        format!("Under `hooks` in {path}:\n")
    };
    for (sign, entries) in [('-', &change.removed), ('+', &change.added)] {
        for (event, entry) in entries {
            plan += &format!("{sign} {event}: {entry}\n");
        }
    }
    if !change.added.is_empty() {
        plan += "With these, a resumed session gets its lost results, and one sub-agent can be stopped or sent a message.\n`unstrand hooks uninstall` takes them out again.\n";
    }
    let goes_ahead = consent.confirm(app, &plan)?;
    if goes_ahead {
        change.apply()?;
    }
    if consent.json {
        let by_event = |entries: &[(String, Value)]| Value::from_iter(entries.iter().cloned());
        output::json(&json!({
            "schema": json::SCHEMA,
            "dryRun": consent.dry_run,
            "settings": change.path,
            "added": by_event(&change.added),
            "removed": by_event(&change.removed),
        }))?;
    } else if goes_ahead && !change.is_empty() {
        output::say("Done. Running sessions take up the change within seconds.")?;
    }
    Ok(Exit::Fine)
}

fn answer(app: &App, address: &Address, hooks: &HookFiles) -> Result<Exit> {
    let event: HookEvent = serde_json::from_reader(std::io::stdin().lock())
        .context("the input is not an event of a hook")?;
    let answer = match event.started_in() {
        Some(project) => {
            let store = Arc::new(ClaudeStore::new(&address.dir, &app.home).only_project(&project));
            let source = LocalSource::new(store, Access::ReadOnly, &app.read_settings());
            event.answer_start(&source, &monitor::read(&source, app.clock)?)?
        }
        None => event.answer_call(hooks),
    };
    if let Some(answer) = answer {
        output::json(&answer)?;
    }
    Ok(Exit::Fine)
}

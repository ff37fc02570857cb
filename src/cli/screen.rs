//! `unstrand` without a command: it opens the monitor, or prints the list if there is no terminal.

use std::io::{IsTerminal, stdin, stdout};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{App, Exit, list};
use crate::repair::Repairer;
use crate::source::Opened;
use crate::tui::{self, RunsOrigin};

pub fn has_terminal() -> bool {
    stdin().is_terminal()
        && stdout().is_terminal()
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub fn run(app: &App) -> Result<Exit> {
    if !has_terminal() {
        return list::run(app, list::ListArgs::default());
    }
    show(
        app,
        app.open_sources_within(app.access(), Some(Duration::from_secs(1)))?,
        app.repairer.clone(),
        false,
    )
}

pub fn show(app: &App, sources: Vec<Opened>, repairer: Repairer, is_demo: bool) -> Result<Exit> {
    ensure!(
        has_terminal(),
        "the monitor needs a terminal; over SSH, use `ssh -t`"
    );
    let settings = app.global.screen.over(&app.config.screen);
    let origin = if is_demo {
        RunsOrigin::Demo
    } else if app.global.bundle.is_some() {
        RunsOrigin::Bundle
    } else {
        RunsOrigin::Stores
    };
    tui::run(
        sources,
        repairer,
        &settings,
        &app.home,
        app.history(),
        app.clock,
        origin,
    )?;
    Ok(Exit::Fine)
}

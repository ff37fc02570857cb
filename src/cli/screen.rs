//! `unstrand` without a command: it opens the monitor, or prints the list if there is no terminal.

use std::io::{IsTerminal, stdin, stdout};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{App, Exit, list, output};
use crate::monitor::SourceFeed;
use crate::repair::Repairer;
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
    // With only hosts there is nothing to show yet, and their stores are better listed at once.
    let host_wait = if app.global.host.is_empty() {
        Duration::ZERO
    } else {
        Duration::from_secs(1)
    };
    let mut sources = app.source_feed(app.access(), host_wait)?;
    if sources.present.is_empty() {
        wait_for_a_store(&mut sources)?;
    }
    show(app, sources, app.repairer.clone(), false)
}

/// The monitor exits if its only store cannot be read, and a store that is being created may not be.
fn wait_for_a_store(sources: &mut SourceFeed) -> Result<()> {
    let first = sources.later.recv()?;
    sources.present.push(first.clone());
    let mut last_cause = String::new();
    while sources.present.len() == 1
        && let Err(error) = first.source.snapshot()
    {
        let cause = format!("{error:#}");
        if cause != last_cause {
            output::complain(format_args!("still waiting: {cause}"));
        }
        last_cause = cause;
        sources
            .present
            .extend(sources.later.recv_timeout(Duration::from_millis(500)));
    }
    Ok(())
}

pub fn show(app: &App, sources: SourceFeed, repairer: Repairer, is_demo: bool) -> Result<Exit> {
    ensure!(
        has_terminal(),
        "the monitor needs a terminal; over SSH, use `ssh -t`"
    );
    let settings = app.global.screen.merged_with(&app.config.screen);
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

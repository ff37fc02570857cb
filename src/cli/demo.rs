//! `demo`: the monitor on a temporary, simulated swarm.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::{App, Exit, list, output, screen};
use crate::demo::{self, LiveSwarm, Simulation};
use crate::monitor::SourceFeed;
use crate::repair::Repairer;
use crate::runtimes::engine::SwarmStore;
use crate::runtimes::openclaw;
use crate::source::{Access, Opened};
use crate::support::home::Home;
use crate::support::shell;

#[derive(clap::Args)]
pub struct DemoArgs {
    /// Only write the demo's store into this new directory, so that you can try the other commands on it
    #[arg(long, value_name = "DIR")]
    write: Option<PathBuf>,
}

pub fn run(app: &App, args: DemoArgs) -> Result<Exit> {
    if let Some(dir) = args.write {
        demo::write(&dir)?;
        output::say(&format!(
            "Try: unstrand audit --state-dir {}",
            shell::quote(&dir.to_string_lossy())
        ))?;
        return Ok(Exit::Fine);
    }
    let root = tempfile::Builder::new()
        .prefix("unstrand-")
        .tempdir()
        .context("cannot make the demo's directory")?;
    let state_dir = root.path().join("demo");
    let home = Home::under(root.path());
    demo::write(&state_dir)?;
    let _simulation = Simulation::start(&state_dir)?;
    let mut settings = app.read_settings();
    settings.ledger.path = Some(home.state.join("ledger.sqlite"));
    let store = Arc::new(openclaw::OpenClawStore::new(&state_dir, &home).without_real_parents());
    let mut opened = Opened::local(store, app.access(), &settings);
    // The simulation takes the place of a gateway. Remedies still see none, so they are edits.
    // The view has a home of its own, and so takes the simulated parents to have been told of admits.
    let view_home = Home::under(&root.path().join("view"));
    let simulated = openclaw::OpenClawStore::new(&state_dir, &view_home).with_simulated_gateway();
    opened.source = Opened::local(Arc::new(simulated), app.access(), &settings).source;
    let mut sources = vec![opened];
    if !screen::has_terminal() {
        return list::print(app, &Opened::sources(&sources), list::ListArgs::default());
    }
    for store in demo::scripted_stores(root.path()) {
        sources.push(Opened::view_only(
            Opened::local(store, Access::ReadOnly, &settings).source,
        ));
    }
    let swarm_dir = root.path().join("swarm");
    let _swarm = LiveSwarm::start(&swarm_dir)?;
    let engine = Arc::new(SwarmStore::new(&swarm_dir));
    sources.push(Opened::local(engine, app.access(), &settings));
    // The user's themes apply; the journal and acknowledgements are thrown away with the demo.
    let repairer = Repairer::new(&home, app.clock, app.repairer.is_read_only());
    let app = App {
        home: Home {
            config: app.home.config.clone(),
            ..home
        },
        global: app.global.clone(),
        config: app.config.clone(),
        repairer: repairer.clone(),
        ..*app
    };
    screen::show(&app, SourceFeed::fixed(sources), repairer, true)
}

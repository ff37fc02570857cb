//! `demo`: the monitor on a temporary, simulated swarm.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::{App, Exit, list, output, screen};
use crate::demo::{self, LiveSwarm, Simulation};
use crate::monitor::SourceFeed;
use crate::repair::Repairer;
use crate::runtimes::engine::SwarmStore;
use crate::runtimes::openclaw::OpenClawStore;
use crate::source::{Access, LocalSource, Opened, ReadSettings};
use crate::support::home::{self, Home};
use crate::support::shell;

#[derive(clap::Args)]
pub struct DemoArgs {
    /// Only write the demo's store into this new directory, so that you can try the other commands on it
    #[arg(long, value_name = "DIR", value_parser = home::path_parser())]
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
    let root = root.path();
    let app = with_throw_away_records(app, root);
    let settings = app.read_settings();

    let state_dir = root.join("demo");
    demo::write(&state_dir)?;
    let _simulation = Simulation::start(&state_dir)?;
    let mut sources = vec![open_simulated(&app, &state_dir, &settings)];
    if !screen::has_terminal() {
        return list::print(&app, &Opened::sources(&sources), list::ListArgs::default());
    }

    // A remedy on these runtimes would start their programs, so their sessions are only watched.
    for store in demo::scripted_stores(root) {
        let source = LocalSource::new(store, Access::ReadOnly, &settings);
        sources.push(Opened::view_only(Arc::new(source)));
    }

    let swarm_dir = root.join("swarm");
    let _swarm = LiveSwarm::start(&swarm_dir)?;
    let engine = Arc::new(SwarmStore::new(&swarm_dir));
    sources.push(Opened::local(engine, app.access(), &settings));
    screen::show(&app, SourceFeed::fixed(sources), app.repairer.clone(), true)
}

/// The user's config and themes apply. The journal, the history and the ledger go under `root`.
fn with_throw_away_records(app: &App, root: &Path) -> App {
    let home = Home {
        config: app.home.config.clone(),
        ..Home::under(root)
    };
    App {
        repairer: Repairer::new(&home, app.clock, app.repairer.is_read_only()),
        home,
        global: app.global.clone(),
        config: app.config.clone(),
        ..*app
    }
}

/// The store is opened twice. The monitor is shown a gateway that is up, so that runs look alive.
/// Remedies see no gateway, so they are edits, which the simulation then takes up.
fn open_simulated(app: &App, state_dir: &Path, settings: &ReadSettings) -> Opened {
    let edited = OpenClawStore::new(state_dir, &app.home).without_real_parents();
    let mut opened = Opened::local(Arc::new(edited), app.access(), settings);

    // In a home of its own, the monitor finds no record of an admit that a parent has yet to be told.
    let other_home = Home::under(&state_dir.with_file_name("view"));
    let shown = OpenClawStore::new(state_dir, &other_home).with_simulated_gateway();
    opened.source = Arc::new(LocalSource::new(Arc::new(shown), app.access(), settings));
    opened
}

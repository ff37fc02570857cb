//! The demo's swarms: a temporary store in OpenClaw's format with some stranded runs, a live swarm
//! on the engine, and scripted sessions of other runtimes.
//!
//! The same code reads and edits the store as a real one. With no gateway, every remedy is an edit.

mod run;
mod scenario;
mod scripted_events;
mod scripted_store;
mod scripts;
mod simulation;
mod store;
mod swarm;
mod tool_calls;

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;

use crate::source::Store;
use crate::support::clock;
use scripted_store::ScriptedStore;
use store::DemoStore;
pub use swarm::LiveSwarm;

const TICK: Duration = Duration::from_millis(700);

/// Writes the demo's store with its initial runs.
pub fn write(state_dir: &Path) -> Result<()> {
    DemoStore::create(state_dir)?.update(|_| scenario::initial_runs(clock::now()))
}

pub fn scripted_stores(root: &Path) -> [Arc<dyn Store>; 3] {
    [&scripts::CODEX, &scripts::CLAUDE_CODE, &scripts::HERMES]
        .map(|script| Arc::new(ScriptedStore::new(root, script)) as _)
}

/// Advances the runs of a written store until it is dropped.
pub struct Simulation(Option<(Sender<()>, JoinHandle<()>)>);

impl Simulation {
    pub fn start(state_dir: &Path) -> Result<Self> {
        let mut store = DemoStore::open(state_dir)?;
        let mut simulated_until = clock::now();
        store.update(|_| scenario::troubled_runs(simulated_until))?;
        store.update(|runs| simulation::step(runs, 0..simulated_until))?;
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let now = clock::now();
                match store.update(|runs| simulation::step(runs, simulated_until..now)) {
                    Ok(()) => simulated_until = now,
                    Err(error) => tracing::warn!("the demo missed a step: {error:#}"),
                }
            }
        });
        Ok(Self(Some((stop, thread))))
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

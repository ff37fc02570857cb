//! A temporary store in OpenClaw's format, with simulated work and some stranded runs.
//!
//! The same code reads and edits it as a real store. It has no gateway, so every remedy is an edit.

mod run;
mod scenario;
mod simulation;
mod store;
mod swarm;

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;

use crate::support::clock;
use store::DemoStore;
pub use swarm::LiveSwarm;

const TICK: Duration = Duration::from_millis(700);

/// Writes the demo's store with its initial runs.
pub fn write(state_dir: &Path) -> Result<()> {
    DemoStore::create(state_dir)?.update(|_| scenario::initial_runs(clock::now()))
}

/// Advances the runs of a written store until it is dropped.
pub struct Simulation(Option<(Sender<()>, JoinHandle<()>)>);

impl Simulation {
    pub fn start(state_dir: &Path) -> Result<Self> {
        let mut store = DemoStore::open(state_dir)?;
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                if let Err(error) = store.update(|runs| simulation::step(runs, clock::now())) {
                    tracing::warn!("the demo missed a step: {error:#}");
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

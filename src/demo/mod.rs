//! A throw-away store in OpenClaw's format, with a swarm that moves and runs that are stranded.
//!
//! It is read and repaired by the same code as a real one. No gateway holds it, so remedies are edits.

mod actor;
mod cast;
mod motion;
mod store;
mod swarm;

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;

use crate::support::clock;
use store::Store;
pub use swarm::LiveSwarm;

const TICK: Duration = Duration::from_millis(700);

/// Writes a store that stands still.
pub fn write(state_dir: &Path) -> Result<()> {
    Store::create(state_dir)?.update(|_| cast::opening(clock::now()))
}

/// Moves a written store on until it is dropped.
pub struct Motion(Option<(Sender<()>, JoinHandle<()>)>);

impl Motion {
    pub fn start(state_dir: &Path) -> Result<Self> {
        let (mut store, (stop, stopped)) = (Store::open(state_dir)?, mpsc::channel());
        let thread = std::thread::spawn(move || {
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                if let Err(error) = store.update(|actors| motion::step(actors, clock::now())) {
                    tracing::warn!("the demo missed a step: {error:#}");
                }
            }
        });
        Ok(Self(Some((stop, thread))))
    }
}

impl Drop for Motion {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

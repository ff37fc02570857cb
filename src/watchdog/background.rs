//! Work on another thread, which the watchdog's loop polls and never waits for.

use std::thread::JoinHandle;

use anyhow::{Result, anyhow};

/// Holds at most one piece of work.
pub struct Background<T>(Option<JoinHandle<T>>);

impl<T> Default for Background<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Send + 'static> Background<T> {
    pub fn start(&mut self, work: impl FnOnce() -> T + Send + 'static) {
        self.0 = Some(std::thread::spawn(work));
    }

    /// It stays busy until its outcome has been taken.
    pub fn is_busy(&self) -> bool {
        self.0.is_some()
    }

    /// The outcome of work that has finished. A panic is an error, so that it gets reported.
    pub fn take_finished(&mut self) -> Option<Result<T>> {
        let thread = self.0.take_if(|thread| thread.is_finished())?;
        Some(thread.join().map_err(|_| anyhow!("its thread panicked")))
    }
}

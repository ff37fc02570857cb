//! Work on another thread, so that work which hangs cannot stop the watchdog's loop.

use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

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

    /// This stays true until the outcome has been taken.
    pub fn is_busy(&self) -> bool {
        self.0.is_some()
    }

    /// The outcome of work that has finished. A panic is an error, so that panics get reported.
    pub fn take_finished(&mut self) -> Option<Result<T>> {
        let thread = self.0.take_if(|thread| thread.is_finished())?;
        Some(thread.join().map_err(|_| anyhow!("a thread panicked")))
    }
}

/// Runs each job on its own thread, and returns what the jobs have sent within the timeout.
pub fn collect_within<T: Send + 'static>(
    timeout: Duration,
    jobs: impl IntoIterator<Item = impl FnOnce(Sender<T>) + Send + 'static>,
) -> Vec<T> {
    let (sender, results) = mpsc::channel();
    for job in jobs {
        let sender = sender.clone();
        std::thread::spawn(move || job(sender));
    }
    drop(sender);
    let deadline = Instant::now() + timeout;
    std::iter::from_fn(|| {
        let time_left = deadline.saturating_duration_since(Instant::now());
        results.recv_timeout(time_left).ok()
    })
    .collect()
}

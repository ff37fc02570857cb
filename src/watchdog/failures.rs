//! The watchdog's own failures. Each is reported once, and not at each retry.

use anyhow::Result;
use foldhash::HashMap;

use super::console::Console;

/// A job that can fail for a long time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Job {
    ReadAcks,
    SaveAcks,
    SaveState,
    WriteMetrics,
    RecordHistory,
    NotifySystemd,
    /// The heartbeat at this position.
    SendHeartbeat(usize),
    StayHealthy,
}

pub struct Failures {
    console: Console,
    current: HashMap<Job, String>,
}

impl Failures {
    pub fn new(console: &Console) -> Self {
        Self {
            console: console.clone(),
            current: HashMap::default(),
        }
    }

    pub fn has(&self, job: Job) -> bool {
        self.current.contains_key(&job)
    }

    pub fn report(&mut self, job: Job, outcome: Result<()>) {
        let Err(error) = outcome else {
            self.current.remove(&job);
            return;
        };
        // The causes are left out here, because they can hold a temporary file's random name.
        let failure = error.to_string();
        if self.current.get(&job) != Some(&failure) {
            self.console.warn(format_args!("{error:#}"));
            self.current.insert(job, failure);
        }
    }
}

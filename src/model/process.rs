//! Processes on the machine of a store, as plans see them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// The process's start time, which distinguishes it from a later process with the same id.
    pub mark: u64,
}

/// The process at the top of a command that an agent has started.
#[derive(Clone, Debug, PartialEq)]
pub struct RunningCommand {
    pub process: Process,
    /// The command as the agent gave it.
    pub text: String,
}

/// What a plan needs to know about a run besides the report.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ControlFacts {
    /// The process that executes the run, if it is known for certain and may be signalled.
    pub owner: Option<Process>,
    /// The commands of the run's open calls that still run, also if its owner has died.
    pub commands: Vec<RunningCommand>,
    /// Facts that only the run's own runtime understands.
    pub native: Value,
}

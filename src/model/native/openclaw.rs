//! What only OpenClaw's rules and remedies read.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{GatewayStop, Id};
use crate::support::clock::Millis;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OpenClawRun {
    /// The session in which its turn executes, if a restart moved the run out of its own.
    pub work_session: Option<Id>,
    /// The session that may kill the run, if that is not the parent's session.
    pub controller: Option<Id>,
    pub wake: Option<Box<Wake>>,
    pub kill: Option<KillMark>,
    /// The result is held until the end of the parent's turn that spawned the run.
    pub held_by_turn: bool,
    /// The run is recorded as killed. Older releases open the record again when the turn has stopped.
    pub is_winding_down: bool,
    /// The run has ended, and the gateway starts it again once its descendants have settled.
    pub wakes_after_descendants: bool,
    /// The run's rows in the gateway's table of tasks. The main row comes first.
    pub tasks: Arc<[Task]>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OpenClawContext {
    /// When a gateway last started on this store, whether or not it still runs.
    pub booted_at: Option<Millis>,
    /// Whether the gateway that is up has finished starting.
    pub readiness: Readiness,
    /// How the latest gateway that is no longer running ended, if the store records that.
    pub last_stop: Option<GatewayStop>,
    /// The runs whose results a remedy sent to the parent, by `run_id`. Their rows do not show that.
    pub relayed: Vec<Id>,
    /// How long one attempt at a delivery may take, if the config sets that.
    pub announce_timeout: Option<Millis>,
    pub ledger: Ledger,
    /// The runs that a remedy killed, by `run_id`. An old gateway records them as ended well.
    pub killed: Vec<Id>,
    /// The parents whose turn a remedy aborted, by `run_id`. A revived parent has a new id.
    pub interrupted: Vec<Id>,
    /// The scheduled jobs that spawned runs and have ended, by their sessions.
    pub ended_cron_runs: BTreeMap<Id, EndedCronRun>,
    /// The parents' sessions that take no more messages.
    pub closed_sessions: BTreeMap<Id, ClosedSession>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ClosedSession {
    Archived,
    Deleted,
}

/// A gateway is up from the moment it takes its lock, but resumes runs only once it is ready.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Readiness {
    /// No gateway is up, or nothing shows how far its start has come.
    #[default]
    Unknown,
    /// There is evidence that it is not ready yet.
    Starting,
    ReadyAt(Millis),
}

/// The gateway's promise to resume a parent once a whole batch of its children has ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Wake {
    pub dispatching: bool,
    pub attempts: u32,
    pub next_at: Option<Millis>,
    /// The `run_id` of each child in the batch.
    pub batch: Vec<Id>,
    pub last_error: Option<Box<str>>,
}

/// A kill that is not final yet.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum KillMark {
    Requested(Millis),
    Reconciling(Millis),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: Box<str>,
    /// The stored status: queued, running, succeeded, failed, timed_out, cancelled or lost.
    pub status: Id,
    /// This is false for the second row that some releases keep for the same run.
    pub primary: bool,
    /// The task's delivery failed, and its parent was meant to be told.
    pub delivery_failed: bool,
    pub impossible_times: bool,
    pub last_event_at: Millis,
}

/// Whether the gateway still writes its table of tasks, which mirrors the runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Ledger {
    #[default]
    Absent,
    /// Runs have been created since it was last written.
    Frozen,
    /// The table still recorded endings at this time, so it should know of every earlier one.
    Kept { until: Millis },
}

/// A run of a scheduled job that has ended. A job passes on the results of its children only while it runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct EndedCronRun {
    pub ended_at: Millis,
    /// The job failed, or what it had to send was not sent.
    pub failed: bool,
}

impl Task {
    pub fn is_cancelled(&self) -> bool {
        &*self.status == "cancelled"
    }

    pub fn is_active(&self) -> bool {
        matches!(&*self.status, "queued" | "running")
    }
}

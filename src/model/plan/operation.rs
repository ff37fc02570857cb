//! The operations that a source carries out for a plan.

use serde::{Deserialize, Serialize};

use crate::model::Id;
use crate::model::admission::Collected;

/// A request to whatever is running the swarm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "call",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
pub enum Call {
    /// Starts a turn in a session. It replaces an ended run there with a new generation.
    Send { session: Id, message: String },
    /// As `Send`, but cuts short the turn that is executing.
    Steer { session: Id, message: String },
    /// Aborts the turn of a sub-agent, which ends it. `message` is sent later, by the step's `follow_up_step`.
    Interrupt { session: Id, message: String },
    /// Stops a queued, running or yielded run: cancels its task, or else aborts its session.
    /// A run that an earlier call has already stopped is no error.
    Stop {
        session: Id,
        run_id: Id,
        task_id: Option<Box<str>>,
    },
    /// Kills a collector that has ended without a record, which only a turn can write: cancels its
    /// task, starts a turn with `message`, and aborts that turn once it has begun.
    SendAndAbort {
        session: Id,
        task_id: Option<Box<str>>,
        message: String,
    },
    /// Asks for another round of attempts at a suspended delivery.
    RetryDelivery { task_id: Box<str> },
    /// Gives up a suspended delivery.
    DismissDelivery { task_id: Box<str> },
    /// The engine carries out the step's intent in one transaction.
    Engine,
}

impl Call {
    pub fn message(&self) -> Option<&str> {
        match self {
            Self::Send { message, .. }
            | Self::Steer { message, .. }
            | Self::Interrupt { message, .. }
            | Self::SendAndAbort { message, .. } => Some(message),
            _ => None,
        }
    }
}

/// A change to the stored rows of one run, made while no gateway runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "edit",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
pub enum Edit {
    /// Ends it well with this result: with a `record` as a collector, otherwise as an owed completion.
    Admit {
        id: Id,
        text: String,
        record: Option<Collected>,
    },
    /// Ends it for good, announcing nothing.
    Kill { id: Id },
    /// Opens a new delivery window.
    Redrive { id: Id },
    /// Gives up whatever a finished run still owes or holds: its delivery, wake and kill marks.
    Retire { id: Id },
    /// Accepts a collector's schema failure.
    AcceptFailure { id: Id },
    /// Ends its active task rows.
    CloseTasks { id: Id },
    /// Deletes a row that OpenClaw cannot load.
    Delete { id: Id },
}

impl Edit {
    pub fn id(&self) -> &Id {
        let (Self::Admit { id, .. }
        | Self::Kill { id }
        | Self::Redrive { id }
        | Self::Retire { id }
        | Self::AcceptFailure { id }
        | Self::CloseTasks { id }
        | Self::Delete { id }) = self;
        id
    }
}

//! The operations that a source carries out for a plan.

use serde::{Deserialize, Serialize};

use super::direct_calls::{CommandCall, Dismissal, NativeCall, SignalCall};
use super::message::AgentMessage;
use crate::model::Id;
use crate::model::admission::Collected;
use crate::model::detail::SessionRouting;

/// A request to the program that runs the swarm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "call",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
pub enum Call {
    /// Starts a turn in a session. If the session's run has ended, it gets a new generation.
    Send {
        session: Id,
        message: AgentMessage,
        #[serde(flatten)]
        routing: SessionRouting,
    },
    /// Like `Send`, but it first aborts the turn that is executing.
    Steer {
        session: Id,
        message: AgentMessage,
        #[serde(flatten)]
        routing: SessionRouting,
    },
    /// Adds a message to the turn that is executing in `session`, which goes on.
    Inject {
        session: Id,
        message: AgentMessage,
        /// The message is sent in the name of this session.
        controller: Id,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        controller_agent: Option<String>,
    },
    /// Aborts a sub-agent's turn, which ends the run. The step's `follow_up_step` sends `message`.
    Interrupt {
        session: Id,
        message: AgentMessage,
    },
    /// Makes `text` a collector's result without a model retyping it. If the gateway would change
    /// the text, `fallback` is made instead.
    RecordAnswer {
        session: Id,
        text: String,
        fallback: Box<Call>,
    },
    /// Deletes our own copy of an admitted answer. No request is sent.
    ForgetAnswer {
        id: Id,
    },
    Stop(StopCall),
    /// Ends a run that has yielded. Only a turn can write a collector's record, so this cancels the
    /// task, starts a turn with `message`, and aborts that turn before it asks the model.
    SendAndAbort {
        session: Id,
        task_id: Option<Box<str>>,
        message: AgentMessage,
    },
    /// Asks for another round of attempts at a suspended delivery.
    RetryDelivery {
        task_id: Box<str>,
    },
    /// Gives up a suspended delivery.
    DismissDelivery {
        task_id: Box<str>,
    },
    /// The engine carries out the step's intent in one transaction.
    Engine,
    Signal(SignalCall),
    Command(CommandCall),
    Native(NativeCall),
    /// Retires findings in our own records. `undo` takes that back.
    Dismiss {
        runs: Vec<Dismissal>,
    },
    /// Makes edits with the program locked out, before the step starts it. `undo` takes them back.
    Edit {
        edits: Vec<Edit>,
    },
}

/// Ends a queued, running or yielded run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StopCall {
    pub session: Id,
    /// The session in which the turn executes, if that is not `session`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work_session: Option<Id>,
    pub run_id: Id,
    pub task_id: Option<Box<str>>,
    /// If a queued run cannot be stopped, no later call is made, because it would start the run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub queued: bool,
    /// The session that may cancel the run with a tool. It is absent if no tool can.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub controller: Option<Id>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub controller_agent: Option<String>,
    /// If nothing can cancel a yielded run, this message starts a turn, which is then aborted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback_message: Option<AgentMessage>,
}

/// An error that says how far a step's calls got. After any other error, the calls may have worked.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The request was turned down, and nothing has changed.
    #[error("{0}")]
    Declined(String),
    /// The request was carried out, and it did not achieve what the step is for.
    #[error("{0}")]
    Failed(String),
    /// The request was accepted, and we stopped waiting before its work had ended.
    #[error("{0}")]
    Unfinished(String),
}

impl Call {
    /// Starts a turn in a sub-agent's session, whose replies go to its parent.
    pub fn send(session: &Id, message: AgentMessage) -> Self {
        Self::Send {
            session: session.clone(),
            message,
            routing: SessionRouting::default(),
        }
    }

    pub fn message(&self) -> Option<&str> {
        match self {
            Self::Send { message, .. }
            | Self::Steer { message, .. }
            | Self::Inject { message, .. }
            | Self::Interrupt { message, .. }
            | Self::SendAndAbort { message, .. } => Some(message.as_str()),
            Self::Stop(stop) => stop.fallback_message.as_ref().map(AgentMessage::as_str),
            Self::RecordAnswer { .. }
            | Self::ForgetAnswer { .. }
            | Self::RetryDelivery { .. }
            | Self::DismissDelivery { .. }
            | Self::Engine
            | Self::Signal(_)
            | Self::Dismiss { .. }
            | Self::Edit { .. } => None,
            Self::Command(CommandCall { message, .. })
            | Self::Native(NativeCall { message, .. }) => {
                message.as_ref().map(AgentMessage::as_str)
            }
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
    /// Ends the run successfully with this result. A collector gets `record`; any other run owes a delivery.
    Admit {
        id: Id,
        text: String,
        record: Option<Collected>,
    },
    /// Ends the run and announces nothing.
    Kill { id: Id },
    /// Opens a new delivery window.
    #[serde(rename = "redrive")]
    RequeueDelivery { id: Id },
    /// Gives up a finished run's delivery, wake and kill marks.
    #[serde(rename = "retire")]
    Dismiss { id: Id },
    /// Accepts a collector's schema failure.
    AcceptFailure { id: Id },
    /// Ends the run's active task rows.
    CloseTasks { id: Id },
    /// Deletes a row that the runtime cannot load.
    Delete { id: Id },
}

impl Edit {
    pub fn id(&self) -> &Id {
        let (Self::Admit { id, .. }
        | Self::Kill { id }
        | Self::RequeueDelivery { id }
        | Self::Dismiss { id }
        | Self::AcceptFailure { id }
        | Self::CloseTasks { id }
        | Self::Delete { id }) = self;
        id
    }
}

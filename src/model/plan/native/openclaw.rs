//! The calls to OpenClaw's gateway, and the edits of its records.
//!
//! These are the gateway's own words: it *aborts* a turn, and *cancels* a task. A [`StopCall`] does
//! whichever ends its run, and a kill is the remedy that is made of such calls.

use std::mem::discriminant;

use serde::{Deserialize, Serialize};

use crate::model::Id;
use crate::model::admission::Collected;
use crate::model::detail::SessionRouting;
use crate::model::plan::message::AgentMessage;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "call",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
pub enum GatewayCall {
    /// Starts a turn in a session. If the session's run has ended, the run gets a new generation.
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
        run_id: Id,
        /// The session in which the turn executes, if that is not `session`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        work_session: Option<Id>,
        message: AgentMessage,
    },
    /// Makes `text` a collector's result through its transcript. If the gateway would change
    /// the text, the `fallback` call is sent instead, or the call fails.
    RecordAnswer {
        session: Id,
        text: String,
        fallback: Option<Box<GatewayCall>>,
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
    /// Aborts each turn that starts in `session` or under it, until nothing can start another.
    /// It is the last call of a kill on a release that announces killed runs to their leads.
    KeepStopped {
        session: Id,
    },
    /// Asks for another round of attempts at a suspended delivery.
    RetryDelivery {
        task_id: Box<str>,
    },
    /// Gives up a suspended delivery.
    DismissDelivery {
        task_id: Box<str>,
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
    /// If a queued run cannot be stopped, no later call is sent, because such a call would start the run.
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

impl GatewayCall {
    /// Starts a turn in a sub-agent's session, whose replies go to its parent.
    pub fn send(session: &Id, message: AgentMessage) -> Self {
        Self::Send {
            session: session.clone(),
            message,
            routing: SessionRouting::default(),
        }
    }

    pub fn message(&self) -> Option<&AgentMessage> {
        match self {
            Self::Send { message, .. }
            | Self::Steer { message, .. }
            | Self::Inject { message, .. }
            | Self::Interrupt { message, .. }
            | Self::SendAndAbort { message, .. } => Some(message),
            Self::Stop(stop) => stop.fallback_message.as_ref(),
            _ => None,
        }
    }

    fn session(&self) -> Option<&Id> {
        match self {
            Self::Send { session, .. }
            | Self::Steer { session, .. }
            | Self::Interrupt { session, .. }
            | Self::Inject { session, .. }
            | Self::RecordAnswer { session, .. }
            | Self::SendAndAbort { session, .. }
            | Self::KeepStopped { session }
            | Self::Stop(StopCall { session, .. }) => Some(session),
            _ => None,
        }
    }

    /// The session whose run this call cancels.
    pub fn cancelled_session(&self) -> Option<&Id> {
        self.session().filter(|_| matches!(self, Self::Stop(_)))
    }

    /// Whether the call's message waits for the end of a turn that is executing.
    pub fn waits_for_turn(&self) -> bool {
        matches!(self, Self::Send { .. })
    }

    /// The call that resumes the run whose turn this call aborts.
    pub fn resume_call(&self) -> Option<Self> {
        match self {
            Self::Interrupt {
                session, message, ..
            } => Some(Self::send(session, message.clone())),
            _ => None,
        }
    }

    /// Whether the operator's confirmation of `confirmed` also allows this call.
    pub fn is_covered_by(&self, confirmed: &Self) -> bool {
        let does_no_more = match (confirmed, self) {
            // A run that has yielded is ended by a turn that never reaches its model.
            (Self::Stop(_), Self::SendAndAbort { .. })
            | (Self::SendAndAbort { .. }, Self::Stop(_))
            | (Self::Steer { .. }, Self::Send { .. }) => true,
            _ => {
                let adds_a_turn = self.message().is_some() && confirmed.message().is_none();
                discriminant(confirmed) == discriminant(self) && !adds_a_turn
            }
        };
        does_no_more && self.session() == confirmed.session()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "edit", rename_all = "kebab-case")]
pub enum RecordEdit {
    /// Ends the run successfully with this result. A collector gets `record`. Any other result must still be delivered.
    Admit {
        id: Id,
        text: String,
        record: Option<Collected>,
    },
    /// Ends the run and announces nothing.
    Kill { id: Id },
    /// Accepts a collector's schema failure.
    AcceptFailure { id: Id },
    /// Ends the run's active task rows.
    CloseTasks { id: Id },
    /// Deletes a row that the runtime cannot load.
    Delete { id: Id },
}

impl RecordEdit {
    pub fn id(&self) -> &Id {
        let (Self::Admit { id, .. }
        | Self::Kill { id }
        | Self::AcceptFailure { id }
        | Self::CloseTasks { id }
        | Self::Delete { id }) = self;
        id
    }
}

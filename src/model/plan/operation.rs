//! The operations that a source carries out for a plan.

use std::hash::Hash;
use std::mem::discriminant;

use serde::{Deserialize, Serialize};

use super::direct_calls::{CommandCall, Dismissal, NativeCall, SignalCall};
use super::message::AgentMessage;
use super::native::openclaw::{GatewayCall, RecordEdit};
use crate::model::Id;

/// A request to the program that runs the swarm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "call",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
pub enum Call {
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
    #[serde(untagged)]
    Gateway(GatewayCall),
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
    pub fn message(&self) -> Option<&str> {
        let message = match self {
            Self::Gateway(call) => call.message(),
            Self::Command(CommandCall { message, .. })
            | Self::Native(NativeCall { message, .. }) => message.as_ref(),
            Self::Engine | Self::Signal(_) | Self::Dismiss { .. } | Self::Edit { .. } => None,
        };
        message.map(AgentMessage::as_str)
    }

    pub fn as_gateway_call(&self) -> Option<&GatewayCall> {
        match self {
            Self::Gateway(call) => Some(call),
            _ => None,
        }
    }

    /// Whether this call does no more than the one that the operator confirmed.
    pub fn is_covered_by(&self, confirmed: &Self) -> bool {
        let is_same_kind = match (self, confirmed) {
            (Self::Gateway(call), Self::Gateway(confirmed)) => {
                return call.is_covered_by(confirmed);
            }
            (Self::Signal(signal), Self::Signal(confirmed)) => signal == confirmed,
            (Self::Command(command), Self::Command(confirmed)) => command.argv == confirmed.argv,
            (Self::Native(call), Self::Native(confirmed)) => call.session == confirmed.session,
            _ => discriminant(self) == discriminant(confirmed),
        };
        is_same_kind && (self.message().is_none() || confirmed.message().is_some())
    }
}

impl From<GatewayCall> for Call {
    fn from(call: GatewayCall) -> Self {
        Self::Gateway(call)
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
    /// Opens a new delivery window.
    #[serde(rename = "redrive")]
    RequeueDelivery { id: Id },
    /// Gives up a finished run's delivery, wake and kill marks.
    #[serde(rename = "retire")]
    Dismiss { id: Id },
    #[serde(untagged)]
    Record(RecordEdit),
}

impl Edit {
    pub fn id(&self) -> &Id {
        match self {
            Self::RequeueDelivery { id } | Self::Dismiss { id } => id,
            Self::Record(edit) => edit.id(),
        }
    }

    /// Edits of the same kind have equal values.
    pub fn kind(&self) -> impl Eq + Hash + use<> {
        let of_record = match self {
            Self::Record(edit) => Some(discriminant(edit)),
            _ => None,
        };
        (discriminant(self), of_record)
    }
}

impl From<RecordEdit> for Edit {
    fn from(edit: RecordEdit) -> Self {
        Self::Record(edit)
    }
}

//! The messages that the client and the host send each other.
//!
//! The host sends [`Hello`], and the client answers with an [`OpenFrame`]. After that, the client
//! sends [`ClientFrame`]s and the host sends [`HostFrame`]s. Each end ignores fields that it does
//! not know. Anything else that is new is sent only to a peer that lists its [`ProtocolFeature`].

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::IntoEnumIterator;

use super::delta::Delta;
use crate::formats::{
    AttributionV1, EntryV1, LogCursorV1, PlanV1, ProgressV1, RequestV1, SourceKindV1, UsageScopeV1,
};
use crate::model::Id;
use crate::model::plan::Action;
use crate::support::clock::Millis;

/// The protocol's version. It is raised only if an older peer would misread a frame.
pub const PROTOCOL: u32 = 1;
/// The host sends a frame at least this often.
pub const HEARTBEAT: Duration = Duration::from_secs(2);

/// An addition to protocol 1 that an older peer may lack.
#[derive(Clone, Copy, Debug, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub enum ProtocolFeature {
    /// Activity and usage in deltas, and the questions `request-usage` and `log`.
    Activity,
    /// The question `interrupt`.
    Interrupt,
    /// The question `staged`.
    Staged,
    /// The actions `retry` and `send`, in plans and in journal entries.
    RetryAndSend,
}

impl ProtocolFeature {
    pub fn needed_for(action: Action) -> Option<Self> {
        match action {
            Action::Admit | Action::Kill | Action::Redeliver | Action::Resume | Action::Dismiss => {
                None
            }
            Action::Retry | Action::Send => Some(Self::RetryAndSend),
        }
    }
}

/// The features of one end. They are words, because a newer peer lists some that we do not know.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PeerFeatures(BTreeSet<String>);

impl PeerFeatures {
    pub fn ours() -> Self {
        Self(ProtocolFeature::iter().map(|it| it.to_string()).collect())
    }

    pub fn has(&self, feature: ProtocolFeature) -> bool {
        self.0.contains(&feature.to_string())
    }

    pub fn knows(&self, action: Action) -> bool {
        ProtocolFeature::needed_for(action).is_none_or(|feature| self.has(feature))
    }
}

/// The host's first frame. Its first two fields never change, so any two versions can read it.
#[derive(Serialize, Deserialize)]
pub struct Hello {
    /// The version of the program.
    pub unstrand: String,
    pub protocol: u32,
    #[serde(default)]
    pub features: PeerFeatures,
}

impl Hello {
    pub fn ours() -> Self {
        Self {
            unstrand: env!("CARGO_PKG_VERSION").into(),
            protocol: PROTOCOL,
            features: PeerFeatures::ours(),
        }
    }
}

/// The client's first frame. The directory is sent here, so that no shell ever reads it.
#[derive(Serialize, Deserialize)]
pub struct OpenFrame {
    pub kind: SourceKindV1,
    /// Empty for the host's default store.
    pub dir: PathBuf,
    /// The client's `--at`.
    pub at: Option<Millis>,
    #[serde(default)]
    pub features: PeerFeatures,
    /// The client's `--allow-untested`. An older host ignores it, and refuses such edits.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_untested: bool,
}

/// The host reads the question as plain JSON first, so that it can refuse one that it does not know.
#[derive(Serialize, Deserialize)]
pub struct ClientFrame<Body = Question> {
    /// The answer carries the same number.
    pub number: u64,
    pub question: Body,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Question {
    Detail {
        run_id: Id,
    },
    MemoryInbox {
        session: String,
    },
    Plan(RequestV1),
    CarryOut {
        entry_id: String,
        plan: PlanV1,
        by: AttributionV1,
    },
    Close(EntryV1),
    Journal,
    Undo {
        entry_id: String,
        by: AttributionV1,
    },
    Apply {
        by: AttributionV1,
    },
    /// Later deltas are to carry the usage of these runs.
    RequestUsage(UsageScopeV1),
    Log {
        run_id: Id,
        from: LogCursorV1,
    },
    /// The remedy in progress is to start no further step.
    Interrupt,
    /// The journal's entries that have staged results.
    Staged,
}

impl Question {
    pub fn needed_feature(&self) -> Option<ProtocolFeature> {
        match self {
            Self::Detail { .. }
            | Self::MemoryInbox { .. }
            | Self::Plan(_)
            | Self::CarryOut { .. }
            | Self::Close(_)
            | Self::Journal
            | Self::Undo { .. }
            | Self::Apply { .. } => None,
            Self::RequestUsage(_) | Self::Log { .. } => Some(ProtocolFeature::Activity),
            Self::Interrupt => Some(ProtocolFeature::Interrupt),
            Self::Staged => Some(ProtocolFeature::Staged),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HostFrame {
    /// The time on the host.
    #[serde(rename = "beat")]
    Heartbeat(Millis),
    Change(Delta),
    /// The store cannot be read. The next change ends that state.
    #[serde(rename = "trouble")]
    ReadError(String),
    /// The host will not serve this store, and hangs up.
    Refused(String),
    Progress(u64, ProgressV1),
    Answer(u64, Result<Value, HostError>),
}

/// Why the host has no answer.
#[derive(Serialize, Deserialize)]
pub struct HostError {
    pub why: String,
    /// The host declined, and changed nothing.
    pub refused: bool,
}

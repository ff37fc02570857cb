//! The messages that the client and the host send each other.
//!
//! The host sends [`Hello`], and the client answers with an [`OpenFrame`]. After that, the client
//! sends [`ClientFrame`]s and the host sends [`HostFrame`]s. The frames hold the model's own types,
//! so both ends must be the same release.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::delta::Delta;
use crate::model::Id;
use crate::model::activity::{LogCursor, UsageScope};
use crate::model::plan::{Plan, Request};
use crate::source::Kind;
use crate::source::entry::{Attribution, Entry, Progress};
use crate::support::clock::Millis;

const PROTOCOL: u32 = 2;
/// The host sends a frame at least this often.
pub const HEARTBEAT: Duration = Duration::from_secs(2);

/// The host's first frame. Its fields never change, so that any release can say what to install.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Hello {
    /// The version of the program.
    unstrand: String,
    protocol: u32,
}

impl Hello {
    pub fn ours() -> Self {
        Self {
            unstrand: env!("CARGO_PKG_VERSION").into(),
            protocol: PROTOCOL,
        }
    }
}

impl fmt::Display for Hello {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "unstrand {} (protocol {})", self.unstrand, self.protocol)
    }
}

/// The client's first frame. The directory is sent here, so that no shell ever reads it.
#[derive(Serialize, Deserialize)]
pub struct OpenFrame {
    pub kind: Kind,
    /// Empty for the host's default store.
    pub dir: PathBuf,
    /// The client's `--at`.
    pub at: Option<Millis>,
    /// The client's `--allow-untested`.
    pub allow_untested: bool,
}

#[derive(Serialize, Deserialize)]
pub struct ClientFrame {
    /// The answer carries the same number.
    pub number: u64,
    pub question: Question,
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
    Plan(Request),
    CarryOut {
        entry_id: String,
        plan: Plan,
        by: Attribution,
    },
    Close(Entry),
    Journal,
    Undo {
        entry_id: String,
        by: Attribution,
    },
    Apply {
        by: Attribution,
    },
    /// Later deltas are to carry the usage of these runs.
    RequestUsage(UsageScope),
    Log {
        run_id: Id,
        from: LogCursor,
    },
    /// The remedy in progress is to start no further step.
    Interrupt,
    /// The journal's entries that have staged results.
    Staged,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HostFrame {
    /// The time on the host.
    Heartbeat(Millis),
    Change(Delta),
    /// The store cannot be read. The next change ends that state.
    ReadError(String),
    /// The host will not serve this store, and hangs up.
    Refused(String),
    Progress(u64, Progress),
    Answer(u64, Result<Value, HostError>),
}

/// Why the host has no answer.
#[derive(Serialize, Deserialize)]
pub struct HostError {
    pub why: String,
    /// The host declined, and changed nothing.
    pub refused: bool,
}

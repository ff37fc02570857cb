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
use crate::model::activity::{LogCursor, UsageScope};
use crate::model::plan::{Plan, Request};
use crate::model::spending::Period;
use crate::model::{Id, Thresholds};
use crate::source::entry::{Attribution, Entry, Progress};
use crate::source::{AckChange, Address};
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

/// The client's first frame. Directories are sent here, so that no shell ever reads them.
#[derive(Clone, Serialize, Deserialize)]
pub struct OpenFrame {
    /// The default name asks for every store that the host finds, now or later.
    pub stores: Vec<StoreName>,
    /// What the host found during earlier connections. These stores keep their names.
    pub found_earlier: Vec<StoreName>,
    /// A store whose read takes this long is reported as unreadable.
    pub read_timeout: Duration,
    pub settings: ClientSettings,
}

/// The client's flags and settings that apply on the host.
#[derive(Clone, Serialize, Deserialize)]
pub struct ClientSettings {
    pub at: Option<Millis>,
    pub allow_untested: bool,
    pub thresholds: Thresholds,
    /// Of the stores that the host finds, only these are wanted. An empty list means all of them.
    pub runtimes: Vec<String>,
}

/// How both ends name one of the host's stores. The default name has an empty directory.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StoreName {
    pub is_swarm_dir: bool,
    pub dir: PathBuf,
}

impl StoreName {
    pub fn of(address: &Address) -> Self {
        Self {
            is_swarm_dir: address.runtime == Address::ENGINE,
            dir: address.dir.clone(),
        }
    }

    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub fn address_on(&self, host: &str) -> Address {
        let runtime = if self.is_swarm_dir {
            Address::ENGINE
        } else {
            Address::STATE_DIR_ON_HOST
        };
        Address {
            runtime: runtime.into(),
            dir: self.dir.clone(),
            host: Some(host.into()),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct ClientFrame {
    /// The answer carries the same number.
    pub number: u64,
    pub store: StoreName,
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
        effect_timeout: Duration,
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
    Spending {
        period: Period,
        report_id: u64,
    },
    DeletedRuns {
        name: String,
    },
    /// The remedy in progress is to start no further step.
    Interrupt,
    /// The journal's entries that have staged results.
    Staged,
    History {
        from: Millis,
        until: Millis,
    },
    Acknowledge {
        ids: Vec<Id>,
        change: AckChange,
        by: Attribution,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HostFrame {
    /// The time on the host.
    Heartbeat(Millis),
    /// All the stores that are served. The list is sent at the start, and again when it changes.
    Stores(Vec<StoreName>),
    Change(StoreName, Delta),
    /// The store cannot be read. The next change ends that state.
    ReadError(StoreName, String),
    /// The name of a store's runtime, which the client needs if the store cannot be read.
    Runtime(StoreName, String),
    /// The host cannot understand the client, and hangs up.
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

//! What each release of OpenClaw can do. Rules, plans and edits ask for a [`Feature`], never for a
//! version. `read/schema.rs` finds a store's row from its tables and columns.

use strum::IntoStaticStr;

use crate::model::Context;

/// The name of this runtime in [`Context::runtime`].
pub const RUNTIME_NAME: &str = "openclaw";

/// The names go over SSH, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Feature {
    /// It has collectors, and wakes a parent that has yielded.
    Collectors,
    /// A run's state is in its JSON record alone, and not also in typed columns.
    RecordOnlyRows,
    /// The gateway holds its locks in the state directory.
    StateDirLocks,
    /// A killed run is recorded as killed. Without this, it may be recorded as ended well.
    FinalKills,
    /// `tasks.retry` and `tasks.dismiss` exist, and a task's delivery can be `dismissed`.
    DeliveryCalls,
    /// `tasks.retry` delivers a suspended result. Later releases accept the call and then fail it.
    WorkingRetryCall,
    /// Fifty suspended deliveries make every `sessions_spawn` fail.
    SuspendedResultsBlockSpawns,
    /// After a restart, the gateway does not resume a run whose row holds a wake.
    RestartSkipsWakingRuns,
    /// A run may yield to wait for a message, and its row does not say whether it did.
    YieldAwaitsMessage,
    /// An agent on a CLI backend is offered `structured_output`.
    CliStructuredOutput,
    /// Aborting a sub-agent's turn leaves a wake behind until the gateway's next start.
    AbortLeavesWake,
}

/// Consecutive releases that have the same features.
#[derive(Debug, PartialEq)]
pub struct Release {
    pub features: &'static [Feature],
}

/// 2026.5.28 to 2026.7.35.
pub const V2026_5_28: Release = Release { features: &[] };

/// 2026.8.2 to 2026.9.2.
pub const V2026_8_2: Release = Release {
    features: &[
        Feature::Collectors,
        Feature::RecordOnlyRows,
        Feature::StateDirLocks,
        Feature::FinalKills,
        Feature::DeliveryCalls,
        Feature::WorkingRetryCall,
        Feature::SuspendedResultsBlockSpawns,
        Feature::RestartSkipsWakingRuns,
    ],
};

/// 2026.9.6.
pub const V2026_9_6: Release = Release {
    features: &[
        Feature::Collectors,
        Feature::RecordOnlyRows,
        Feature::StateDirLocks,
        Feature::FinalKills,
        Feature::DeliveryCalls,
        Feature::YieldAwaitsMessage,
        Feature::CliStructuredOutput,
        Feature::AbortLeavesWake,
    ],
};

impl Release {
    /// The context of a store of this release, with nothing else known about it.
    pub fn context(&self) -> Context {
        let names = self.features.iter().map(<&str>::from);
        Context {
            runtime: RUNTIME_NAME.into(),
            features: names.map(String::from).collect(),
            ..Context::default()
        }
    }
}

/// Where a gateway keeps the locks that show that it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockProtocol {
    TempFolder,
    StateDir,
}

impl LockProtocol {
    pub fn of(context: &Context) -> Self {
        if context.has(Feature::StateDirLocks) {
            Self::StateDir
        } else {
            Self::TempFolder
        }
    }
}

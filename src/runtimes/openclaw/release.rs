//! What each release of OpenClaw can do. Rules, plans and edits ask for a [`Feature`], never for a
//! version. `read/schema.rs` finds a store's row in [`RELEASES`] from its tables and columns.

use std::collections::BTreeSet;

use strum::{EnumIter, EnumMessage, IntoStaticStr};

use crate::model::Context;

/// The name of this runtime in [`Context::runtime`].
pub const RUNTIME_NAME: &str = "openclaw";

/// The names go over SSH, so they never change. The comments are printed in `docs/proven.md`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, EnumMessage, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Feature {
    /// The release has collectors, and wakes a parent that has yielded.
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
    /// `tasks.list` and `tasks.cancel` exist, and so does the `openclaw tasks` command.
    TaskCalls,
    /// The `subagents` tool can cancel a run, and `tools.invoke` can call that tool.
    CancelTool,
    /// The `sessions_send` tool can add a message to a running child's turn without ending the turn.
    SteerTool,
    /// The `subagents` tool takes the `runId` of the run to cancel. Without this, it takes a `taskId`.
    CancelByRunId,
    /// The task tables remain, but nothing updates their rows for sub-agents.
    FrozenLedger,
    /// The gateway's lock is an owner file that it renews. It takes no SQLite lock.
    OwnerFileLocks,
    /// After a restart, the gateway ends the runs that were cut off, and tells their parents.
    EndsInterruptedRuns,
    /// The gateway's sweep ends a collector that yielded without a completion record.
    EndsYieldedCollectors,
    /// By default, 32 collectors of a group may run at once. Without this, 8 may.
    LargerGroups,
    /// An old transcript row may have no payload, because its text was moved to an archive.
    ArchivedTranscripts,
    /// A result that missed its turn is written into the parent's history, and counts as
    /// delivered although the parent did not run. No delivery is suspended or failed.
    ResultsInHistory,
    /// No real gateway has confirmed an edit of this store. No row lists this; it follows from the row.
    UntestedEdits,
    /// The gateway's config does not let a client call `sessions_send`. No row lists this.
    SteerToolForbidden,
}

/// Consecutive releases that have the same features.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Release {
    pub first: &'static str,
    pub last: &'static str,
    /// The lowest version of the state schema that belongs to this row.
    pub schema: i64,
    /// The releases whose real gateways `tests/real` runs. Edits need an opt-in if there is none.
    pub proven_on: &'static [&'static str],
    /// The other releases whose gateways wrote a store in `tests/stores`.
    pub captured_from: &'static [&'static str],
    /// The features that the previous row lacks.
    pub gains: &'static [Feature],
    /// The previous row's features that this row lacks.
    pub loses: &'static [Feature],
}

/// Every known release, oldest first. A store that is newer than all of them gets the last row.
/// After you change a row, `UPDATE_DOCS=1 cargo test release_docs` rewrites the manual's copies.
pub const RELEASES: &[Release] = &[
    Release {
        first: "2026.5.28",
        last: "2026.5.28",
        schema: 0,
        proven_on: &[],
        captured_from: &["2026.5.28"],
        gains: &[Feature::TaskCalls],
        loses: &[],
    },
    Release {
        first: "2026.6.1",
        last: "2026.7.35",
        schema: 1,
        proven_on: &["2026.6.1"],
        captured_from: &["2026.6.11"],
        gains: &[],
        loses: &[],
    },
    Release {
        first: "2026.8.2",
        last: "2026.9.2",
        schema: 13,
        proven_on: &["2026.9.2"],
        captured_from: &["2026.8.2"],
        gains: &[
            Feature::Collectors,
            Feature::RecordOnlyRows,
            Feature::StateDirLocks,
            Feature::FinalKills,
            Feature::DeliveryCalls,
            Feature::WorkingRetryCall,
            Feature::SuspendedResultsBlockSpawns,
            Feature::RestartSkipsWakingRuns,
            Feature::CancelTool,
        ],
        loses: &[],
    },
    Release {
        first: "2026.9.6",
        last: "2026.9.6",
        schema: 18,
        proven_on: &["2026.9.6"],
        captured_from: &[],
        gains: &[
            Feature::YieldAwaitsMessage,
            Feature::CliStructuredOutput,
            Feature::AbortLeavesWake,
            Feature::SteerTool,
        ],
        loses: &[
            Feature::WorkingRetryCall,
            Feature::SuspendedResultsBlockSpawns,
            Feature::RestartSkipsWakingRuns,
        ],
    },
    Release {
        first: "2026.9.7",
        last: "2026.11.5",
        schema: 19,
        proven_on: &[],
        captured_from: &[],
        gains: &[
            Feature::CancelByRunId,
            Feature::FrozenLedger,
            Feature::OwnerFileLocks,
            Feature::EndsInterruptedRuns,
            Feature::EndsYieldedCollectors,
            Feature::LargerGroups,
        ],
        loses: &[Feature::TaskCalls, Feature::DeliveryCalls],
    },
    Release {
        first: "2026.11.10",
        last: "2026.11.11",
        schema: 40,
        proven_on: &[],
        captured_from: &[],
        gains: &[Feature::ArchivedTranscripts],
        loses: &[],
    },
    Release {
        first: "2026.12.1-beta.1",
        last: "2026.12.1-beta.1",
        schema: 41,
        proven_on: &[],
        captured_from: &[],
        gains: &[Feature::ResultsInHistory],
        loses: &[],
    },
];

/// The row for runs that are stored in a JSON file.
pub const V2026_5_28: Release = RELEASES[0];
/// The row for runs that are stored in a wide table.
pub const V2026_6_1: Release = RELEASES[1];
/// The first row for runs that are stored as JSON records in a table.
pub const V2026_8_2: Release = RELEASES[2];
/// The first row whose table has the column `requester_store_path`.
pub const V2026_9_6: Release = RELEASES[3];

const UNTESTED_EDIT_WARNING: &str = "No real gateway of this release has confirmed this edit, so OpenClaw may ignore or misread it. \
    A backup is made first.";

/// Why an edit is refused without `--allow-untested`.
pub const UNTESTED_EDIT_REFUSAL: &str = "no real gateway of this release has confirmed our edits, \
    so its store is never edited without --allow-untested";

/// The warning for an edit of this store, if only `--allow-untested` makes one possible.
pub fn untested_edit_warning(context: &Context) -> Option<&'static str> {
    let is_allowed = context.has(Feature::UntestedEdits) && context.edits_refused.is_none();
    is_allowed.then_some(UNTESTED_EDIT_WARNING)
}

/// Whether the table has a row for this version of the state schema.
pub fn is_known_schema(version: i64) -> bool {
    RELEASES.iter().any(|row| row.schema >= version)
}

impl Release {
    /// The releases that the row covers, as the manual names them.
    pub fn name(&self) -> String {
        if self.first == self.last {
            self.first.into()
        } else {
            format!("{} to {}", self.first, self.last)
        }
    }

    pub fn is_proven(&self) -> bool {
        !self.proven_on.is_empty()
    }

    /// How we know what the row says, in sentences.
    pub fn evidence(&self) -> String {
        let mut sentences = Vec::new();
        if self.is_proven() {
            let releases = self.proven_on.join(" and ");
            sentences.push(format!(
                "Verdicts, calls and edits are proven on a real gateway of {releases}."
            ));
        } else {
            sentences.push("Nothing is proven on a gateway.".into());
        }
        if !self.captured_from.is_empty() {
            let releases = self.captured_from.join(" and ");
            sentences.push(format!("Reading is tested on a store of {releases}."));
        } else if !self.is_proven() {
            sentences.push("All of it was only read in OpenClaw's source and docs.".into());
        }
        sentences.join(" ")
    }

    /// The row of a store whose state schema has this version.
    pub fn for_schema(version: i64) -> Self {
        let row = RELEASES.iter().rfind(|row| row.schema <= version);
        row.copied().unwrap_or(V2026_5_28)
    }

    /// The names of all features that this release has.
    pub fn features(&self) -> BTreeSet<&'static str> {
        let mut features = BTreeSet::new();
        for row in RELEASES.iter().take_while(|row| row.schema <= self.schema) {
            features.extend(row.gains.iter().map(<&str>::from));
            for lost in row.loses {
                features.remove(<&str>::from(lost));
            }
        }
        features
    }

    /// The context of a store of this release, with nothing else known about it.
    pub fn context(&self) -> Context {
        Context {
            runtime: RUNTIME_NAME.into(),
            features: self.features().into_iter().map(String::from).collect(),
            ..Context::default()
        }
    }
}

/// Where a gateway keeps the locks that show that it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockProtocol {
    /// An owner file under `TMPDIR`.
    TempFolder,
    /// SQLite locks, in the state directory and in `/tmp`.
    StateDir,
    /// Owner files in the state directory, which their owner renews.
    OwnerFiles,
}

impl LockProtocol {
    pub fn of(context: &Context) -> Self {
        if context.has(Feature::OwnerFileLocks) {
            Self::OwnerFiles
        } else if context.has(Feature::StateDirLocks) {
            Self::StateDir
        } else {
            Self::TempFolder
        }
    }
}

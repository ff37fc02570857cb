//! The files in a bundle, in version 1 of its format.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::formats::{ActivityV1, ContextV1, DetailV1, EntryV1, Format, LogPageV1, RunV1, UsageV1};
use crate::model::activity::{Activities, Cause, LogPage};
use crate::model::detail::Detail;
use crate::model::{Context, Id, Snapshot, Thresholds};
use crate::source::entry::Entry;
use crate::support::clock::Millis;

pub const VERSION: u32 = 1;
pub const MANIFEST_FILE: &str = "manifest.json";
/// This is all that `--bundle` reads of a source. Its other files are for people.
pub const STATE_FILE: &str = "state.json";
pub const MAX_SOURCES: usize = 100;
pub const MAX_RUNS: usize = 10_000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BundleManifest {
    pub version: u32,
    /// The version of the program that wrote it.
    pub unstrand: String,
    /// The time at which its runs are judged.
    pub at: Millis,
    pub includes_text: bool,
    pub sources: Vec<ManifestSource>,
}

#[derive(Serialize, Deserialize)]
pub struct ManifestSource {
    pub runtime: String,
    pub release: Option<String>,
    /// The ids of the runs that the bundle was made for.
    pub runs: Vec<Id>,
}

/// The folder of the source at this position in the manifest.
pub fn folder_of(position: usize) -> String {
    format!("source-{}", position + 1)
}

/// What a bundle holds of one source.
pub struct SourceCopy {
    pub snapshot: Arc<Snapshot>,
    /// In `details` and `logs`, the key is the run id of a generation.
    pub details: BTreeMap<Id, Detail>,
    pub logs: BTreeMap<Id, LogPage>,
    pub journal: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
pub struct SourceCopyV1 {
    runs: Vec<RunV1>,
    context: ContextV1,
    looping_calls: u32,
    silent_after: Millis,
    activity: BTreeMap<Id, Result<ActivityV1, Cause>>,
    usage: BTreeMap<Id, Result<UsageV1, Cause>>,
    details: BTreeMap<Id, DetailV1>,
    logs: BTreeMap<Id, LogPageV1>,
    journal: Vec<EntryV1>,
}

impl Format<SourceCopy> for SourceCopyV1 {
    fn encode(copy: &SourceCopy) -> Self {
        let Snapshot { runs, context } = &*copy.snapshot;
        let activity = context.activities.running.iter();
        let usage = context.activities.usage.iter();
        Self {
            runs: runs.iter().map(|run| RunV1::encode(run)).collect(),
            context: Format::encode(context),
            looping_calls: context.thresholds.looping_calls,
            silent_after: context.thresholds.silent_after,
            activity: activity
                .map(|(id, it)| (id.clone(), Format::encode(it)))
                .collect(),
            usage: usage
                .map(|(id, it)| (id.clone(), Format::encode(it)))
                .collect(),
            details: Format::encode(&copy.details),
            logs: Format::encode(&copy.logs),
            journal: Format::encode(&copy.journal),
        }
    }

    fn decode(self) -> SourceCopy {
        let context = Context {
            thresholds: Thresholds {
                looping_calls: self.looping_calls,
                silent_after: self.silent_after,
            },
            activities: Activities {
                running: Arc::new(self.activity.decode().into_iter().collect()),
                usage: Arc::new(self.usage.decode().into_iter().collect()),
                summing: None,
            },
            ..self.context.decode()
        };
        let runs = self.runs.decode().into_iter().map(Arc::new).collect();
        SourceCopy {
            snapshot: Arc::new(Snapshot { runs, context }),
            details: self.details.decode(),
            logs: self.logs.decode(),
            journal: self.journal.decode(),
        }
    }
}

//! The files in a bundle.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::activity::LogPage;
use crate::model::detail::Detail;
use crate::model::{Id, Snapshot};
use crate::source::entry::Entry;
use crate::support::clock::Millis;

pub const VERSION: u32 = 2;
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
#[derive(Serialize, Deserialize)]
pub struct SourceCopy {
    pub snapshot: Arc<Snapshot>,
    /// In `details` and `logs`, the key is the run id of a generation.
    pub details: BTreeMap<Id, Detail>,
    pub logs: BTreeMap<Id, LogPage>,
    pub journal: Vec<Entry>,
}

//! The store's row of the release table, as `doctor` shows it.

use serde::Serialize;

use crate::model::Context;
use crate::runtimes::openclaw::release::{Feature, Release};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseRow {
    /// The releases that the row covers.
    pub releases: String,
    /// A login may have corrected these since the table was written.
    pub features: Vec<String>,
    /// The releases of this row whose real gateways ran our tests.
    pub proven_on: &'static [&'static str],
    /// What is known about the row, and how, as a sentence.
    pub evidence: String,
}

impl ReleaseRow {
    pub fn new(release: Release, context: &Context) -> Self {
        let mut features = context.features.clone();
        // This is left out of the list, because `evidence` already says it.
        features.remove(<&str>::from(Feature::UntestedEdits));
        let mut evidence = release.evidence();
        if context.has(Feature::UntestedEdits) && release.is_proven() {
            evidence = "This store is newer than the row, so nothing is known about it.".into();
        }
        Self {
            releases: release.name(),
            features: features.into_iter().collect(),
            proven_on: release.proven_on,
            evidence,
        }
    }
}

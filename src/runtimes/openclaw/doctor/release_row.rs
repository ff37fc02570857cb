//! The store's row of the release table, as `doctor` shows it.

use crate::model::Context;
use crate::runtimes::checkup::ReleaseRow;
use crate::runtimes::openclaw::release::{Feature, Release};

pub fn describe(release: Release, context: &Context) -> ReleaseRow {
    let mut features = context.features.clone();
    // This is left out of the list, because `evidence` already says it.
    features.remove(<&str>::from(Feature::UntestedEdits));
    let mut evidence = release.evidence();
    if context.has(Feature::UntestedEdits) && release.is_proven() {
        evidence = "This store is newer than the row, so nothing is known about it.".into();
    }
    ReleaseRow {
        releases: release.name(),
        features: features.into_iter().collect(),
        proven_on: release.proven_on,
        evidence,
    }
}

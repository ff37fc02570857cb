//! The features that a gateway showed in the list of methods at our last login.
//!
//! Watching never logs in, so the list is kept in a file. It corrects the release table for as long
//! as that same gateway runs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::presence::RunningGateway;
use crate::model::Context;
use crate::runtimes::openclaw::release::Feature;
use crate::support::clock::Millis;
use crate::support::files;

const VERSION: u32 = 1;
const METHODS_OF_FEATURE: [(Feature, &[&str]); 2] = [
    (Feature::TaskCalls, &["tasks.cancel"]),
    (Feature::DeliveryCalls, &["tasks.retry", "tasks.dismiss"]),
];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedFeatures {
    version: u32,
    gateway_pid: Option<u32>,
    gateway_since: Option<Millis>,
    features: BTreeMap<String, bool>,
}

fn path(own_dir: &Path) -> PathBuf {
    own_dir.join("methods.json")
}

/// `is_listed` tells whether the gateway listed a method.
pub fn record(
    own_dir: &Path,
    gateway: &RunningGateway,
    is_listed: impl Fn(&str) -> bool,
) -> Result<()> {
    let mut features = BTreeMap::new();
    for (feature, methods) in METHODS_OF_FEATURE {
        let has_all = methods.iter().all(|method| is_listed(method));
        features.insert(<&str>::from(feature).to_owned(), has_all);
    }
    let bytes = serde_json::to_vec(&ListedFeatures {
        version: VERSION,
        gateway_pid: gateway.pid,
        gateway_since: gateway.since,
        features,
    })?;
    let path = path(own_dir);
    // A bulk remedy logs in for each step, and a write waits for the disk.
    if std::fs::read(&path).is_ok_and(|stored| stored == bytes) {
        return Ok(());
    }
    files::write_private(&path, &bytes)
}

/// The file is only a cache, so one that is damaged or of another version is ignored.
pub fn apply(own_dir: &Path, gateway: &RunningGateway, context: &mut Context) {
    let stored = files::read_bytes(&path(own_dir), files::MAX_SETTINGS_BYTES).unwrap_or_default();
    let Ok(listed) = serde_json::from_slice::<ListedFeatures>(&stored) else {
        return;
    };
    let is_same_gateway =
        listed.gateway_pid == gateway.pid && listed.gateway_since == gateway.since;
    if listed.version != VERSION || !is_same_gateway {
        return;
    }
    for (feature, is_offered) in listed.features {
        if is_offered {
            context.features.insert(feature);
        } else {
            context.features.remove(&feature);
        }
    }
}

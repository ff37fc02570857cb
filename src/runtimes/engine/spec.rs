//! What a run was asked to do, and with which backend.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::settings::Backend;
use crate::support::text;

/// A collector of a batch without a label is named after this much of its task.
const TASK_LABEL_COLUMNS: usize = 40;

pub fn label_from_task(task: &str) -> String {
    let first_line = task.trim().lines().next().unwrap_or_default();
    // Characters without width would not count towards the columns, so bytes are limited too.
    let start = &first_line[..first_line.floor_char_boundary(4 * TASK_LABEL_COLUMNS)];
    text::clip(&text::line(start), TASK_LABEL_COLUMNS).into()
}

/// The spec is stored once and never changes. The environment is kept apart, because it can hold secrets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunSpec {
    pub task: String,
    pub backend: Backend,
    pub model: Option<String>,
    pub directory: PathBuf,
    /// The config file that the run's parent named. The run uses it for its own spawns.
    pub config: Option<PathBuf>,
    /// This is false for a run of the store's first version.
    #[serde(default)]
    pub has_environment: bool,
    /// A hash of each variable, for a run that a message can reopen after they were erased.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variable_hashes: Vec<u32>,
    #[serde(default)]
    pub umask: Option<u32>,
}

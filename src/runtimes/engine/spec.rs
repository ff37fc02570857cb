//! What a run was asked to do, and with which backend.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::settings::Backend;

/// It is stored once and never changes. It holds no environment, which could contain secrets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunSpec {
    pub task: String,
    pub backend: Backend,
    pub model: Option<String>,
    pub directory: PathBuf,
    /// The config file that the run's parent named. The run uses it for its own spawns.
    pub config: Option<PathBuf>,
}

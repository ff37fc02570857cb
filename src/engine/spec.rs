//! What a run was asked to do, and with what. It never changes, and holds no environment.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::settings::{ClaudeSettings, CommandSettings};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Brief {
    pub task: String,
    pub backend: Backend,
    pub model: Option<String>,
    pub directory: PathBuf,
    /// The config file that its parent named, which its own spawns then use.
    pub config: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    ClaudeCli(ClaudeSettings),
    Command(CommandSettings),
}

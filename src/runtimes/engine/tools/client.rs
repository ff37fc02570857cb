//! The caller of the engine's tools: a run, or a parent outside the engine.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::model::Id;
use crate::runtimes::engine::settings::EngineSettings;

pub const OUTSIDE_SESSION_PREFIX: &str = "session:";

/// A caller, and the defaults for the runs that it spawns.
#[derive(Clone)]
pub struct ToolClient {
    pub caller: Caller,
    pub settings: EngineSettings,
    /// The file that the settings came from, if the caller named it.
    pub config: Option<PathBuf>,
    /// The words after `--` on the command line. It is empty if there were none.
    pub command: Vec<String>,
    pub directory: PathBuf,
}

#[derive(Clone)]
pub enum Caller {
    /// The caller is not a run. This is its session.
    Outside(Id),
    /// The caller is a run. This is the token of its turn.
    Turn(String),
}

impl Caller {
    pub fn outside(name: &str) -> Result<Self> {
        ensure!(
            !name.is_empty() && name.len() <= 4096 && !name.contains(char::is_control),
            "a session's name is 1 to 4096 bytes with no control characters; give one with --session"
        );
        let session = format!("{OUTSIDE_SESSION_PREFIX}{name}");
        Ok(Self::Outside(session.into()))
    }

    pub fn token(&self) -> Option<&str> {
        match self {
            Self::Turn(token) => Some(token),
            Self::Outside(_) => None,
        }
    }
}

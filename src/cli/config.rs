//! `config.toml`. Each module owns its section; this gathers them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::runtimes;
use crate::support::files;
use crate::support::home::{self, Home};
use crate::transcript::prices::Prices;

const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(rename = "version")]
    _version: u32,
    /// Each replaces the usual places of its own runtime.
    pub state_dirs: Vec<PathBuf>,
    /// Only these runtimes are looked for. An empty list means all of them.
    #[serde(deserialize_with = "runtimes::deserialize_names")]
    pub runtimes: Vec<String>,
    #[serde(deserialize_with = "project_folders")]
    pub exclude_projects: Vec<PathBuf>,
    pub read_only: bool,
    pub allow_untested: bool,
    pub findings: super::thresholds::FindingSettings,
    pub prices: Arc<Prices>,
    pub hosts: Vec<crate::remote::Host>,
    pub watch: crate::watchdog::WatchSettings,
    pub history: crate::history::HistorySettings,
    pub screen: crate::tui::ScreenSettings,
    pub engine: crate::runtimes::engine::EngineSettings,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Header {
    version: u32,
}

/// A relative folder would match no session, and so would hide nothing.
fn project_folders<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
    let mut folders = Vec::new();
    for given in Vec::<PathBuf>::deserialize(from)? {
        let folder = home::expand(&given);
        if folder.is_relative() {
            let why = format!("{} must begin with / or ~/", given.display());
            return Err(D::Error::custom(why));
        }
        // A runtime may record the folder with its links resolved, or not.
        folders.extend(folder.canonicalize());
        folders.push(folder);
    }
    Ok(folders)
}

impl Config {
    /// Only a file that was named has to exist.
    pub fn load(named: Option<&Path>, home: &Home) -> Result<Self> {
        let path = named.map_or_else(|| home.config.join("config.toml"), home::expand);
        // A config behind a broken link may have set `read_only`, or named the alerts' receivers.
        let is_folder_broken = !home.config.exists() && !files::is_absent(&home.config);
        if named.is_none() && files::is_absent(&path) && !is_folder_broken {
            return Ok(Self::default());
        }
        // Looked at first, because a later version has settings that this one would call unknown.
        let Header { version } = files::read_toml(&path)?;
        ensure!(
            version <= VERSION,
            "{} has version {version}, and this unstrand reads up to {VERSION}; upgrade unstrand",
            path.display()
        );
        files::read_toml(&path)
    }
}

//! Where our own files live. They follow the XDG variables on every platform.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::builder::{PathBufValueParser, TypedValueParser};
use etcetera::BaseStrategy;

#[derive(Clone, Debug)]
pub struct Home {
    /// Holds `config.toml` and `themes/`.
    pub config: PathBuf,
    /// Holds the journal, backups, the device key, logs and the engine's default store.
    pub state: PathBuf,
}

impl Home {
    pub fn from_env() -> Result<Self> {
        let xdg = etcetera::base_strategy::Xdg::new().context("cannot find the home directory")?;
        Ok(Self {
            config: xdg.config_dir().join("unstrand"),
            state: xdg
                .state_dir()
                .unwrap_or_else(|| xdg.data_dir())
                .join("unstrand"),
        })
    }

    /// A home inside `root`, for the demo and for tests.
    pub fn under(root: &Path) -> Self {
        Self {
            config: root.join("config"),
            state: root.join("state"),
        }
    }
}

/// The path in an environment variable, unless the variable is unset or blank.
pub fn path_variable(name: &str) -> Option<PathBuf> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then(|| value.into())
}

/// The directory that a variable names, or else `usual`. Either may start with `~`.
pub fn dir_from_variable(name: &str, usual: &str) -> PathBuf {
    expand(&path_variable(name).unwrap_or_else(|| usual.into()))
}

/// Reads a flag's path. A shell leaves the `~` of `--flag=~/file` as it is.
pub fn path_parser() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(|path| expand(&path))
}

/// The path with a leading `~` replaced by the user's home.
pub fn expand(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}

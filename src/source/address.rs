//! Where a source is.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::storage::cache::CacheFile;
use crate::support::home::{self, Home};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address {
    /// The name of the store's runtime, or [`Self::BUNDLE`]. Only a host knows the runtime of its
    /// store, so for a host this says no more than which flag selects the store. The context of a
    /// snapshot always has the true name.
    #[serde(rename = "kind")]
    pub runtime: String,
    /// Absolute if local. On another host it is as the operator gave it, and empty for the default store.
    pub dir: PathBuf,
    pub host: Option<String>,
}

impl Address {
    /// `--swarm-dir` selects the stores of this runtime, and `--state-dir` those of any other.
    pub const ENGINE: &str = "engine";
    /// The name that stored addresses have for any store that `--state-dir` selects on a host.
    pub const STATE_DIR_ON_HOST: &str = "openclaw";
    /// `dir` is then the bundle's file. If the bundle holds several sources, `host` tells them apart.
    pub const BUNDLE: &str = "bundle";

    /// One directory has one address however it is spelled, so the journal finds it again.
    pub fn local(runtime: &str, dir: &Path) -> Self {
        let dir = home::expand(dir);
        let dir = dir
            .canonicalize()
            .or_else(|_| std::path::absolute(&dir))
            .unwrap_or(dir);
        Self {
            runtime: runtime.into(),
            dir,
            host: None,
        }
    }

    /// The address that the path had while its last part was a real directory.
    pub fn of_link(runtime: &str, path: &Path) -> Option<Self> {
        let mut address = Self::local(runtime, path.parent()?);
        address.dir.push(path.file_name()?);
        Some(address)
    }

    /// Where we keep this source's journal and backups.
    pub fn own_dir(&self, home: &Home) -> PathBuf {
        home.state.join("sources").join(self.hashed_name())
    }

    /// Where a store keeps what it has read of its files.
    pub fn cache_file(&self, home: &Home) -> CacheFile {
        CacheFile::new(home, self.hashed_name())
    }

    fn hashed_name(&self) -> String {
        hex::encode(&Sha256::digest(self.flags().join("\0"))[..8])
    }

    /// The flags that select this source alone.
    pub fn flags(&self) -> Vec<String> {
        let flag = match self.runtime.as_str() {
            Self::BUNDLE => return vec!["--bundle".into(), self.dir.display().to_string()],
            Self::ENGINE => "--swarm-dir",
            _ => "--state-dir",
        };
        let mut flags = Vec::new();
        if let Some(host) = &self.host {
            flags.extend(["--host".to_owned(), host.clone()]);
        }
        if !self.is_default_store() {
            flags.extend([flag.to_owned(), self.dir.display().to_string()]);
        }
        flags
    }

    /// An entry from a host has the store's true runtime, which the source's own address may lack.
    pub fn has_name_of(&self, other: &Self) -> bool {
        match self.host {
            Some(_) => self.host == other.host && self.dir == other.dir,
            None => self == other,
        }
    }

    /// Whether the flags of this source select the other one. A host alone selects all its stores.
    pub fn selects(&self, other: &Self) -> bool {
        self == other || (self.is_default_store() && self.host == other.host)
    }

    fn is_default_store(&self) -> bool {
        self.dir.as_os_str().is_empty()
    }

    /// The directory, with `~` for the local home. The flags accept that form too.
    pub fn short_dir(&self) -> PathBuf {
        if self.host.is_none()
            && let Some(home) = std::env::home_dir()
            && let Ok(rest) = self.dir.strip_prefix(home)
        {
            return Path::new("~").join(rest);
        }
        self.dir.clone()
    }

    /// The name that people see, with `~` for the local home.
    pub fn short(&self) -> String {
        Self {
            dir: self.short_dir(),
            ..self.clone()
        }
        .to_string()
    }
}

/// The source's name in JSON: `DIR`, `HOST:DIR` or `HOST`.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.host {
            Some(host) if self.is_default_store() => f.write_str(host),
            Some(host) => write!(f, "{host}:{}", self.dir.display()),
            None => write!(f, "{}", self.dir.display()),
        }
    }
}

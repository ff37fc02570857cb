//! Where a source is.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::support::home::{self, Home};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address {
    pub kind: Kind,
    /// Absolute if local. On another host it is as the operator gave it, and empty for the default store.
    pub dir: PathBuf,
    pub host: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    OpenClaw,
    Engine,
}

impl Address {
    /// One directory has one address however it is spelled, so the journal finds it again.
    pub fn local(kind: Kind, dir: &Path) -> Self {
        let dir = home::expand(dir);
        let dir = dir
            .canonicalize()
            .or_else(|_| std::path::absolute(&dir))
            .unwrap_or(dir);
        Self {
            kind,
            dir,
            host: None,
        }
    }

    /// Where we keep this source's journal and backups.
    pub fn own_dir(&self, home: &Home) -> PathBuf {
        let name = Sha256::digest(self.flags().join("\0"));
        home.state.join("sources").join(hex::encode(&name[..8]))
    }

    /// The flags that select this source alone.
    pub fn flags(&self) -> Vec<String> {
        let flag = match self.kind {
            Kind::OpenClaw => "--state-dir",
            Kind::Engine => "--swarm-dir",
        };
        let host = self
            .host
            .iter()
            .flat_map(|host| ["--host".to_owned(), host.clone()]);
        let dir = [flag.to_owned(), self.dir.display().to_string()];
        host.chain(dir.into_iter().filter(|_| !self.is_default_store()))
            .collect()
    }

    fn is_default_store(&self) -> bool {
        self.dir.as_os_str().is_empty()
    }

    /// With `~` for the local home, as the flags also take it.
    pub fn short_dir(&self) -> PathBuf {
        let home = std::env::home_dir().filter(|_| self.host.is_none());
        let rest = home.and_then(|home| self.dir.strip_prefix(home).ok());
        rest.map_or_else(|| self.dir.clone(), |rest| Path::new("~").join(rest))
    }

    /// As it is displayed.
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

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
    /// `dir` is then the bundle's file. If it holds several sources, `host` tells them apart.
    Bundle,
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
            Kind::Bundle => return vec!["--bundle".into(), self.dir.display().to_string()],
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

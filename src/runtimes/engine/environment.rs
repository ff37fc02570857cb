//! The environment variables that a run was spawned with.
//!
//! They can hold secrets. So they are in a private file and not in the database, which keeps
//! deleted bytes. The runs of one spawn share that file through hard links.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::spec::RunSpec;
use crate::model::Id;
use crate::support::files::open_private;
use crate::support::secrets::is_secret;

const FOLDER: &str = "environments";
/// The file starts with its version. Each variable follows as `NAME=VALUE` and a NUL.
const HEADER: &[u8] = b"1\0";
/// Nearly no program works without these, and they are no secrets.
const BASIC_VARIABLES: [&str; 2] = ["HOME", "PATH"];

pub struct Environment(BTreeMap<OsString, OsString>);

/// A run's other secrets are here too, in files whose names are its id, a dot and any text.
pub fn folder(dir: &Path) -> PathBuf {
    dir.join(FOLDER)
}

impl Environment {
    pub fn of_process() -> Self {
        Self(std::env::vars_os().collect())
    }

    /// A run of the store's first version has no saved variables, and gets only the basic ones.
    pub fn load(dir: &Path, id: &str, spec: &RunSpec) -> Result<Self> {
        if !spec.has_environment {
            return Ok(Self::shared_with_spawner(id, spec));
        }
        let bytes = std::fs::read(folder(dir).join(id)).context("cannot read its environment")?;
        let list = bytes
            .strip_prefix(HEADER)
            .filter(|_| bytes.ends_with(b"\0"));
        let variables = list
            .context("the file of its environment is damaged")?
            .split(|&byte| byte == 0);
        Ok(Self(variables.filter_map(split_variable).collect()))
    }

    /// The variables of this process that the run's spawner had too, with the same values.
    /// A message can reopen a run whose own variables were erased, and the run then gets these.
    pub fn shared_with_spawner(id: &str, spec: &RunSpec) -> Self {
        let mut environment = Self::of_process();
        environment.0.retain(|name, value| {
            BASIC_VARIABLES.iter().any(|basic| name == basic)
                || spec.variable_hashes.contains(&hash(id, name, value))
        });
        environment
    }

    pub fn hashes(&self, id: &str) -> Vec<u32> {
        self.0
            .iter()
            .map(|(name, value)| hash(id, name, value))
            .collect()
    }

    pub fn save(&self, dir: &Path, ids: &[Id]) -> Result<()> {
        let mut bytes = HEADER.to_vec();
        for (name, value) in &self.0 {
            bytes.extend([name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat());
        }
        let mut written: Option<PathBuf> = None;
        for id in ids {
            let path = folder(dir).join(&**id);
            // A file system limits the number of links to one file.
            if written
                .as_ref()
                .is_none_or(|written| std::fs::hard_link(written, &path).is_err())
            {
                let saved = open_private(&path)?.write_all(&bytes);
                saved
                    .inspect_err(|_| erase(dir, id))
                    .context("cannot save the environment")?;
                written = Some(path);
            }
        }
        Ok(())
    }

    /// Returns `None` for an empty value too.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0
            .get(OsStr::new(name))
            .map(OsString::as_os_str)
            .filter(|value| !value.is_empty())
    }

    /// Lets a child run the programs in this folder by name.
    pub fn add_to_path(&mut self, folder: &Path) {
        let path = self.get("PATH").unwrap_or("/usr/bin:/bin".as_ref());
        let mut folders: Vec<_> = std::env::split_paths(path).collect();
        if !folders.iter().any(|known| known == folder) {
            folders.push(folder.into());
        }
        if let Ok(path) = std::env::join_paths(folders) {
            self.0.insert("PATH".into(), path);
        }
    }

    /// A command that has these variables, and no others.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.0);
        command
    }
}

fn split_variable(variable: &[u8]) -> Option<(OsString, OsString)> {
    let at = variable.iter().position(|&byte| byte == b'=')?;
    let name = OsStr::from_bytes(&variable[..at]);
    let value = OsStr::from_bytes(&variable[at + 1..]);
    Some((name.into(), value.into()))
}

/// The hash is too short to recover a key from, and differs for each run.
fn hash(id: &str, name: &OsStr, value: &OsStr) -> u32 {
    let digest = Sha256::digest([id.as_bytes(), name.as_bytes(), value.as_bytes()].join(&0));
    u32::from_le_bytes(std::array::from_fn(|index| digest[index]))
}

pub fn was_erased(dir: &Path, id: &str, spec: &RunSpec) -> bool {
    spec.has_environment && !folder(dir).join(id).exists()
}

pub fn ensure_kept(dir: &Path, id: &str, spec: &RunSpec) -> Result<()> {
    ensure!(
        !was_erased(dir, id, spec),
        "its environment was erased, because it failed more than engine.keep_days ago; spawn its task again"
    );
    Ok(())
}

pub fn erase(dir: &Path, id: &str) {
    _ = std::fs::remove_file(folder(dir).join(id));
}

/// The keys among the variables that are still kept. A run that fails may have printed one.
pub fn secret_values(dir: &Path) -> Vec<String> {
    let mut files = BTreeMap::new();
    for entry in std::fs::read_dir(folder(dir))
        .into_iter()
        .flatten()
        .flatten()
    {
        files.insert(entry.ino(), entry.path());
    }
    let mut secrets = Vec::new();
    for bytes in files.values().flat_map(std::fs::read) {
        for (name, value) in bytes.split(|&byte| byte == 0).filter_map(split_variable) {
            let value = value.to_string_lossy();
            if is_secret(&name.to_string_lossy(), &value) {
                secrets.push(value.into_owned());
            }
        }
    }
    secrets
}

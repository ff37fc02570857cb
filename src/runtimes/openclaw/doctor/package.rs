//! The installed OpenClaw package. Its code is read, and never run.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::support::files;

const MAX_FILE_BYTES: u64 = 16 << 20;
/// The script that a gateway since 2026.8 writes so that its agents can run its own `openclaw`.
const AGENT_COMMAND: &str = "tmp/agent-cli/openclaw";

#[derive(Clone, Debug, Serialize)]
pub struct Package {
    pub dir: PathBuf,
    pub release: String,
}

/// One file of the package's bundle. White space in its code is collapsed to single spaces.
pub struct BundleFile {
    pub name: String,
    pub code: String,
}

#[derive(Deserialize)]
struct PackageJson {
    name: String,
    version: String,
}

impl Package {
    pub fn at(dir: &Path) -> Result<Self> {
        let manifest = files::read_text(&dir.join("package.json"), files::MAX_SETTINGS_BYTES)?;
        let manifest: PackageJson = serde_json::from_str(&manifest)?;
        ensure!(
            manifest.name == "openclaw",
            "{} is not the openclaw package",
            dir.display()
        );
        Ok(Self {
            dir: dir.canonicalize()?,
            release: manifest.version,
        })
    }

    /// The package that this store's gateway last ran from, or else the one on `PATH`.
    pub fn find(state_dir: &Path) -> Option<Self> {
        let path = env::var_os("PATH").unwrap_or_default();
        let commands = env::split_paths(&path).map(|folder| folder.join("openclaw"));
        [state_dir.join(AGENT_COMMAND)]
            .into_iter()
            .chain(commands)
            .find_map(|command| Self::of_command(&command))
    }

    /// A command is a link into the package, or a script that names a file in the package.
    fn of_command(command: &Path) -> Option<Self> {
        let command = command
            .canonicalize()
            .ok()
            .filter(|command| command.is_file())?;
        let containing = |file: &Path| {
            file.ancestors()
                .skip(1)
                .take(3)
                .find_map(|dir| Self::at(dir).ok())
        };
        containing(&command).or_else(|| {
            let script = files::read_text(&command, 64 << 10).ok()?;
            let words = script.lines().filter_map(shlex::split).flatten();
            words
                .filter(|word| word.starts_with('/'))
                .find_map(|word| containing(Path::new(&word)))
        })
    }

    /// The file whose name starts with `prefix` and that contains `marker`.
    pub fn find_file(&self, prefix: &str, marker: &str) -> Option<BundleFile> {
        let files = fs::read_dir(self.dir.join("dist")).ok()?.flatten();
        let names = files.filter_map(|file| file.file_name().into_string().ok());
        for name in names.filter(|name| name.starts_with(prefix) && name.ends_with("js")) {
            let name = format!("dist/{name}");
            let code = files::read_text(&self.dir.join(&name), MAX_FILE_BYTES).unwrap_or_default();
            if code.contains(marker) {
                let code = code.split_whitespace().collect::<Vec<_>>().join(" ");
                return Some(BundleFile { name, code });
            }
        }
        None
    }
}

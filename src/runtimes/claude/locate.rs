//! Where Claude Code keeps its files.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::support::files;
use crate::support::home;

pub const HOME_VARIABLE: &str = "CLAUDE_CONFIG_DIR";
const DEFAULT_HOME: &str = "~/.claude";

/// The home that `claude` would use now.
pub fn usual_home() -> PathBuf {
    home::dir_from_variable(HOME_VARIABLE, DEFAULT_HOME)
}

/// Codex has a folder `sessions` too, in which there are only folders.
pub fn is_store(dir: &Path) -> bool {
    let is_entry = |name: String| {
        name.strip_suffix(".json")
            .is_some_and(|stem| stem.parse::<u32>().is_ok())
    };
    dir.join("projects").is_dir() || files::names_in(&dir.join("sessions")).any(is_entry)
}

/// Whether `claude` uses this home if no variable names one. The path must be canonical.
pub fn is_default_home(root: &Path) -> bool {
    static DEFAULT: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| home::expand(Path::new(DEFAULT_HOME)).canonicalize().ok());
    DEFAULT.as_deref() == Some(root)
}

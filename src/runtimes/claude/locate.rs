//! Where Claude Code keeps its files.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::support::home;

pub const HOME_VARIABLE: &str = "CLAUDE_CONFIG_DIR";
const DEFAULT_HOME: &str = "~/.claude";

/// The home that `claude` would use now.
pub fn usual_home() -> PathBuf {
    home::dir_from_variable(HOME_VARIABLE, DEFAULT_HOME)
}

/// Codex has a folder `sessions` too, in which there are only folders.
pub fn is_store(dir: &Path) -> bool {
    let mut entries = std::fs::read_dir(dir.join("sessions"))
        .into_iter()
        .flatten();
    let is_entry = |name: &str| {
        name.strip_suffix(".json")
            .is_some_and(|it| it.parse::<u32>().is_ok())
    };
    dir.join("projects").is_dir()
        || entries.any(|it| it.is_ok_and(|it| it.file_name().to_str().is_some_and(is_entry)))
}

/// Whether `claude` uses this home if no variable names one. The path must be canonical.
pub fn is_default_home(root: &Path) -> bool {
    static DEFAULT: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| home::expand(Path::new(DEFAULT_HOME)).canonicalize().ok());
    DEFAULT.as_deref() == Some(root)
}

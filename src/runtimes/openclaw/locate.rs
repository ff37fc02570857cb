//! Finds the state directory the way OpenClaw does.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::support::home;

#[derive(Debug, PartialEq)]
pub enum StateDirSearch {
    Found(PathBuf),
    /// These are the paths that were tried.
    Missing(Vec<PathBuf>),
}

pub fn find_state_dir(profile: Option<&str>) -> StateDirSearch {
    search(profile, |name| std::env::var_os(name))
}

/// A directory that a profile or a variable names counts as found even if it does not exist.
/// Reading it then gives the error.
fn search(profile: Option<&str>, variable: impl Fn(&str) -> Option<OsString>) -> StateDirSearch {
    let setting = |name| {
        let value = variable(name)?.to_string_lossy().trim().to_owned();
        (!value.is_empty()).then(|| PathBuf::from(value))
    };
    let own_home = setting("OPENCLAW_HOME").map(|path| home::expand(&path));
    let home = own_home.or_else(std::env::home_dir).unwrap_or_default();
    let under_home = |path: PathBuf| {
        path.strip_prefix("~")
            .map_or(path.clone(), |rest| home.join(rest))
    };
    match (profile, setting("OPENCLAW_STATE_DIR")) {
        (Some("default"), _) => StateDirSearch::Found(home.join(".openclaw")),
        (Some(profile), _) => StateDirSearch::Found(home.join(format!(".openclaw-{profile}"))),
        (None, Some(named)) => StateDirSearch::Found(under_home(named)),
        (None, None) => first_present(&home),
    }
}

fn first_present(home: &Path) -> StateDirSearch {
    let usual = [".openclaw", ".clawdbot"].map(|name| home.join(name));
    match usual.iter().find(|dir| dir.exists()) {
        Some(dir) => StateDirSearch::Found(dir.clone()),
        None => StateDirSearch::Missing(usual.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_beats_the_variable_which_beats_the_usual_folders() {
        let home = tempfile::tempdir().unwrap();
        let found = |name: &str| StateDirSearch::Found(home.path().join(name));
        let with = |profile, state_dir: &str| {
            search(profile, |name| match name {
                "OPENCLAW_HOME" => Some(home.path().into()),
                _ => Some(state_dir.into()),
            })
        };
        assert!(matches!(with(None, " "), StateDirSearch::Missing(looked) if looked.len() == 2));
        std::fs::create_dir(home.path().join(".clawdbot")).unwrap();
        assert_eq!(with(None, ""), found(".clawdbot"));
        std::fs::create_dir(home.path().join(".openclaw")).unwrap();
        assert_eq!(with(None, ""), found(".openclaw"));
        assert_eq!(with(None, "~/elsewhere"), found("elsewhere"));
        assert_eq!(with(Some("dev"), ""), found(".openclaw-dev"));
    }
}

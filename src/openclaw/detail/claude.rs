//! Claude Code's own transcript, the only place that holds a `claude-cli` turn's tool calls.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

use super::event::Transcript;
use super::session::transcript_name;

/// The state directory is usually in the home of the gateway's user, who may not be us.
pub fn homes(state_dir: &Path) -> Vec<PathBuf> {
    let users = [env::home_dir(), state_dir.parent().map(Path::to_owned)];
    let users = users.into_iter().flatten().map(|home| home.join(".claude"));
    let named = env::var_os("CLAUDE_CONFIG_DIR").map(PathBuf::from);
    named.into_iter().chain(users).collect()
}

pub fn read(homes: &[PathBuf], session_id: &str) -> Result<Transcript> {
    let name = transcript_name(session_id)?;
    let projects = homes
        .iter()
        .flat_map(|home| fs::read_dir(home.join("projects")));
    let mut files = projects
        .flatten()
        .flatten()
        .map(|project| project.path().join(&name));
    let file = files.find(|file| file.is_file()).with_context(|| {
        format!(
            "Claude's transcript {name} was not found, so an answer given only in a yield is not \
             seen, and the last text may be a closing remark; set CLAUDE_CONFIG_DIR to the \
             gateway user's .claude"
        )
    })?;
    Transcript::of_file(&file)
}

//! Finds Claude Code's own transcript, the only place that holds a `claude-cli` turn's tool calls.

use std::path::{Path, PathBuf};
use std::{env, fs};

/// The state directory is usually in the home of the gateway's user, who may not be us.
fn homes(state_dir: &Path) -> impl Iterator<Item = PathBuf> {
    let configured = env::var_os("CLAUDE_CONFIG_DIR").map(PathBuf::from);
    let users = [env::home_dir(), state_dir.parent().map(Path::to_owned)];
    let users = users.into_iter().flatten().map(|home| home.join(".claude"));
    configured.into_iter().chain(users)
}

pub fn find(state_dir: &Path, session_id: &str) -> Option<PathBuf> {
    if session_id.contains('/') {
        return None;
    }
    let name = format!("{session_id}.jsonl");
    let listings = homes(state_dir).filter_map(|home| fs::read_dir(home.join("projects")).ok());
    let projects = listings.flatten().filter_map(Result::ok);
    let mut files = projects.map(|project| project.path().join(&name));
    files.find(|file| file.is_file())
}

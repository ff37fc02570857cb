//! Finds Claude Code's own transcript, the only place that holds a `claude-cli` turn's tool calls.

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::message::with_known_name;
use crate::storage::stamp::FileStamp;
use crate::support::clock::Millis;
use crate::support::files::entries;
use crate::support::home;
use crate::transcript::{AgentEvent, EventFault, EventKind, Wanted, claude};

/// The prompt that names OpenClaw's session is within this much of the file's start.
const PROMPT_BYTES: u64 = 512 << 10;

/// The state directory is usually in the home of the gateway's user, who may not be us.
pub fn homes(state_dir: &Path) -> impl Iterator<Item = PathBuf> {
    let configured = home::path_variable("CLAUDE_CONFIG_DIR").map(|dir| home::expand(&dir));
    let users = [env::home_dir(), state_dir.parent().map(Path::to_owned)];
    let users = users.into_iter().flatten().map(|home| home.join(".claude"));
    configured.into_iter().chain(users)
}

fn projects(state_dir: &Path) -> impl Iterator<Item = PathBuf> {
    homes(state_dir).flat_map(|home| entries(&home.join("projects")))
}

pub fn find(state_dir: &Path, session_id: &str) -> Option<PathBuf> {
    if session_id.contains('/') {
        return None;
    }
    let name = format!("{session_id}.jsonl");
    projects(state_dir)
        .map(|project| project.join(&name))
        .find(|file| file.is_file())
}

/// OpenClaw learns Claude's id only when the first turn ends. Until then, the file is the one that
/// was written since the run began, and whose prompt names the session as its own.
pub fn find_first_turn(state_dir: &Path, session_key: &str, since: Millis) -> Option<PathBuf> {
    let own_name = format!("Your session: {session_key}.");
    projects(state_dir)
        .flat_map(|project| entries(&project))
        .filter(|file| {
            file.extension()
                .is_some_and(|extension| extension == "jsonl")
        })
        .filter(|file| FileStamp::of(file).is_some_and(|stamp| stamp.written_at_millis() >= since))
        .find(|file| starts_with_prompt(file, &own_name))
}

fn starts_with_prompt(path: &Path, words: &str) -> bool {
    let mut start = Vec::new();
    path.is_file()
        && File::open(path)
            .and_then(|file| file.take(PROMPT_BYTES).read_to_end(&mut start))
            .is_ok()
        && memchr::memmem::find(&start, words.as_bytes()).is_some()
}

/// Decodes a line of Claude Code's file, with OpenClaw's tools under their own names.
pub fn decode(line: &[u8], wanted: Wanted, events: &mut Vec<AgentEvent>) -> Result<(), EventFault> {
    claude::decode(line, wanted, events)?;
    for event in events {
        if let EventKind::Call(call) = &mut event.kind {
            *call = with_known_name(std::mem::take(call));
        }
    }
    Ok(())
}

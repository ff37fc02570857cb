//! Finds the turns that a person has interrupted while the model answered. Hermes stores no message
//! for that, so only its log tells such a session from one that still waits for its model.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::Result;
use foldhash::HashSet;
use regex::bytes::regex;

use crate::model::Id;
use crate::transcript::lines::{LineFile, LineSource};

/// `tail_start` expects the long lines of a transcript, so this is some thousand lines of the log.
const SEARCHED_LINES: usize = 64;

pub fn path(dir: &Path) -> PathBuf {
    dir.join("logs/agent.log")
}

/// The sessions whose last turn was interrupted. The log's times have no zone, so only their order counts.
pub fn interrupted_sessions(dir: &Path) -> Result<HashSet<Id>> {
    let turn_line = regex!(
        r"(?-u)^\S+ \S+ INFO \[(\w+)\] [\w.]+: (?:conversation turn:|Turn ended: reason=(interrupted)?)"
    );
    let mut sessions = HashSet::default();
    let Some(log) = LineFile::open(&path(dir))? else {
        return Ok(sessions);
    };
    log.read_lines(log.tail_start(SEARCHED_LINES)?, |_, line| {
        if let Some(found) = line.ok().and_then(|line| turn_line.captures(line)) {
            let session = Id::from(String::from_utf8_lossy(&found[1]));
            if found.get(2).is_some() {
                sessions.insert(session);
            } else {
                sessions.remove(&session);
            }
        }
        ControlFlow::Continue(())
    })?;
    Ok(sessions)
}

//! Finds the turns that a person has interrupted while the model answered. Hermes stores no message
//! for that, so only its log tells such a session from one that still waits for its model.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use foldhash::HashSet;
use regex::bytes::regex;

use crate::model::Id;
use crate::storage::stamp::FileStamp;
use crate::transcript::lines::{LineFile, LineSource};

/// `tail_start` expects the long lines of a transcript, so this is some thousand lines of the log.
const SEARCHED_LINES: usize = 64;

pub fn path(dir: &Path) -> PathBuf {
    dir.join("logs/agent.log")
}

/// Follows the log, and reads each line once.
#[derive(Default)]
pub struct TurnLog {
    /// The sessions whose last turn was interrupted.
    pub interrupted: HashSet<Id>,
    /// How the log was at the last read, and where that read ended.
    cursor: Option<(FileStamp, u64)>,
}

impl TurnLog {
    /// Returns whether `interrupted` has changed. Without the log, no turn is known to be interrupted.
    pub fn refresh(&mut self, dir: &Path) -> bool {
        let path = path(dir);
        if FileStamp::of(&path) == self.cursor.map(|(stamp, _)| stamp) {
            return false;
        }
        let earlier = self.interrupted.clone();
        if self.read(&path).is_err() {
            *self = Self::default();
        }
        self.interrupted != earlier
    }

    /// The log's times have no zone, so only the order of its lines counts.
    fn read(&mut self, path: &Path) -> Result<()> {
        let turn_line = regex!(
            r"(?-u)^\S+ \S+ INFO \[(\w+)\] [\w.]+: (?:conversation turn:|Turn ended: reason=(interrupted)?)"
        );
        let log = LineFile::open(path)?.context("there is no log")?;
        let (_, stamp) = log.path_and_stamp();
        let start = match self.cursor {
            Some((earlier, position)) if stamp.has_grown_from(&earlier) => position,
            _ => {
                self.interrupted.clear();
                log.tail_start(SEARCHED_LINES)?
            }
        };
        let end = log.read_lines(start, |_, line| {
            if let Some(found) = line.ok().and_then(|line| turn_line.captures(line)) {
                let session = Id::from(String::from_utf8_lossy(&found[1]));
                if found.get(2).is_some() {
                    self.interrupted.insert(session);
                } else {
                    self.interrupted.remove(&session);
                }
            }
            ControlFlow::Continue(())
        })?;
        self.cursor = Some((stamp, end));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_is_followed_as_it_grows_and_read_anew_after_it_was_replaced() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::create_dir(dir.path().join("logs")).unwrap();
        let ended = |id| format!("date time INFO [{id}] agent: Turn ended: reason=interrupted\n");
        let begun = "date time INFO [a] agent: conversation turn:\n";
        let mut log = TurnLog::default();
        for (text, expected) in [
            (ended("a"), "a"),
            (ended("a") + &ended("b") + begun, "b"),
            (ended("c"), "c"),
        ] {
            std::fs::write(path(dir.path()), text).unwrap();
            assert!(log.refresh(dir.path()));
            assert_eq!(Vec::from_iter(&log.interrupted), [expected]);
            assert!(!log.refresh(dir.path()));
        }
    }
}

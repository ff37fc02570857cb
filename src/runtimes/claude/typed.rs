//! The commands with which a person left a session. Only `history.jsonl` records them.

use std::ops::ControlFlow;
use std::path::Path;

use memchr::memmem;

use crate::model::Id;
use crate::storage::decode::{field, json_objects};
use crate::storage::stamp::FileStamp;
use crate::support::clock::Millis;
use crate::transcript::lines::{LineFile, LineSource};

const EXITS: [&str; 4] = ["/exit", "/quit", "exit", "quit"];
const CLEARS: [&str; 3] = ["/clear", "/new", "/reset"];
const RESUMES: [&str; 2] = ["/resume", "/continue"];
/// A line with a longer text is a prompt, and is not parsed.
const COMMAND_BYTES: usize = 80;

json_objects! {
    StoredCommand { display timestamp session_id }
}

#[derive(Default)]
pub struct TypedCommands {
    pub exits: foldhash::HashMap<Id, Millis>,
    /// The latest of those times.
    pub last_exit_at: Millis,
    pub resumes: foldhash::HashMap<Id, Millis>,
    /// Oldest first.
    pub clears: Vec<(Millis, Id)>,
    stamp: Option<FileStamp>,
    position: u64,
    fingerprint: u64,
}

impl TypedCommands {
    /// Reads what is new. Returns whether the commands have changed.
    pub fn refresh(&mut self, root: &Path) -> bool {
        let Ok(Some(file)) = LineFile::open(&root.join("history.jsonl")) else {
            return false;
        };
        let stamp = Some(file.path_and_stamp().1);
        if stamp == self.stamp {
            return false;
        }
        let mut has_changed = file.fingerprint(self.position).ok() != Some(self.fingerprint);
        if has_changed {
            *self = Self::default();
        }
        let read = file.read_lines(self.position, |_, line| {
            has_changed |= self.add(line.unwrap_or_default()).is_some();
            ControlFlow::Continue(())
        });
        self.position = read.unwrap_or(0);
        self.fingerprint = file.fingerprint(self.position).unwrap_or(0);
        self.stamp = stamp;
        self.clears.sort();
        has_changed
    }

    /// `None` if the line is none of the commands.
    fn add(&mut self, line: &[u8]) -> Option<()> {
        memmem::find(&line[..line.len().min(COMMAND_BYTES)], b"\",")?;
        let input: StoredCommand = field::object(str::from_utf8(line).ok()?).ok()?;
        let (text, at) = (input.display.text()?, input.timestamp.time()?);
        let session = input.session_id.short_text()?.into();
        let command = text.split_whitespace().next()?;
        if EXITS.contains(&text.trim()) {
            self.exits.insert(session, at);
            self.last_exit_at = self.last_exit_at.max(at);
        } else if RESUMES.contains(&command) {
            self.resumes.insert(session, at);
        } else if CLEARS.contains(&command) {
            self.clears.push((at, session));
        } else {
            return None;
        }
        Some(())
    }
}

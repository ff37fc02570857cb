//! One thread's files, and what has been read of them. A later read goes on where the last one ended.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::family::{KnownResult, ThreadFamily};
use super::head::ThreadHead;
use super::line::RolloutLine;
use super::rollout;
use super::turns::{Quote, TurnTracker};
use crate::model::Id;
use crate::storage::stamp::FileStamp;
use crate::support::clock::Millis;
use crate::support::hash::hash;
use crate::transcript::lines::LineSource;

pub const MISSING: &str = "its transcript is missing";
/// A thread with no children is read from about this many lines before its end. The next number is
/// tried if those lines do not show its last turn.
const TAIL_LINES: [usize; 2] = [4, 256];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ThreadPaths {
    /// The file that Codex writes to.
    pub current: PathBuf,
    /// Codex begins a new file each time that a person rewinds the thread. The oldest is first.
    pub earlier: Vec<PathBuf>,
}

impl ThreadPaths {
    /// The file that has the thread's head and its task.
    pub fn first(&self) -> &Path {
        self.earlier.first().unwrap_or(&self.current)
    }
}

#[derive(Serialize, Deserialize)]
pub struct CodexThread {
    pub id: Id,
    pub paths: ThreadPaths,
    /// How the file was when it was last looked at.
    pub stamp: FileStamp,
    /// The file has changed since it was read.
    pub is_outdated: bool,
    pub head: Option<Arc<ThreadHead>>,
    pub turns: TurnTracker,
    /// This is complete only if the file was read from its start.
    pub family: ThreadFamily,
    /// Why the file could not be read.
    pub error: Option<String>,
    /// The file ends in the middle of a line.
    pub is_torn: bool,
    cursor: Option<ThreadCursor>,
}

#[derive(Serialize, Deserialize)]
struct ThreadCursor {
    first_position: u64,
    position: u64,
    fingerprint: u64,
    /// The children's results that the lines before `position` were searched for.
    searched_for: u64,
}

/// A child's id, and when its last turn ended with a result.
pub type ResultMark = (Id, Millis);

impl CodexThread {
    pub fn new(id: Id, paths: ThreadPaths, stamp: FileStamp) -> Self {
        Self {
            id,
            paths,
            stamp,
            is_outdated: true,
            head: None,
            turns: TurnTracker::default(),
            family: ThreadFamily::default(),
            error: None,
            is_torn: false,
            cursor: None,
        }
    }

    /// Notes how the file is now. A file that has not simply grown is read again from nothing.
    pub fn set_stamp(&mut self, stamp: FileStamp) {
        if stamp == self.stamp {
            return;
        }
        if !stamp.has_grown_from(&self.stamp) {
            *self = Self::new(self.id.clone(), self.paths.clone(), stamp);
        }
        self.stamp = stamp;
        self.is_outdated = true;
    }

    pub fn parent(&self) -> Option<&Id> {
        self.head.as_ref()?.parent.as_ref()
    }

    /// The result of its last turn.
    pub fn result(&self) -> Option<KnownResult> {
        let end = self.turns.end()?;
        let quote = end.quote.as_ref()?.get(|position| {
            let line = rollout::line_at(&self.paths.current, position)?;
            let payload = RolloutLine::read(&line).ok()?.payload().ok()?;
            Quote::of(&payload.last_agent_message.text()?)
        });
        Some(KnownResult {
            child: self.id.clone(),
            ended_at: end.at,
            quote: quote?.clone(),
        })
    }

    pub fn result_mark(&self) -> Option<ResultMark> {
        let end = self.turns.end().filter(|end| end.quote.is_some())?;
        Some((self.id.clone(), end.at))
    }

    /// Whether the thread's lines must be searched again, because its children's results are not those
    /// that the lines were searched for. That happens if a child's file is copied or restored late.
    pub fn forget_outdated_search(&mut self, results: &[ResultMark]) -> bool {
        let wanted = self.hash_of_earlier(results);
        let outdated = self.cursor.take_if(|cursor| cursor.searched_for != wanted);
        outdated.is_some()
    }

    pub fn note_search(&mut self, results: &[ResultMark]) {
        let searched_for = self.hash_of_earlier(results);
        if let Some(cursor) = &mut self.cursor {
            cursor.searched_for = searched_for;
        }
    }

    /// No line can quote a result that came after the last line.
    fn hash_of_earlier(&self, results: &[ResultMark]) -> u64 {
        let earlier = results
            .iter()
            .filter(|(_, at)| Some(*at) < self.turns.last_line_at);
        earlier.fold(0, |sum, mark| sum ^ hash(mark))
    }

    pub fn is_read_from_start(&self) -> bool {
        let cursor = self.cursor.as_ref();
        cursor.is_none_or(|cursor| cursor.first_position == 0)
    }

    pub fn read_head(&mut self) {
        let head = ThreadHead::read(self.paths.first());
        self.error = head.as_ref().err().map(|error| format!("{error:#}"));
        self.head = head.ok().map(Arc::new);
    }

    /// A parent is read whole, and its messages are searched for these results of its children.
    pub fn read_body(&mut self, is_parent: bool, results: &[KnownResult]) {
        self.is_outdated = false;
        if self.head.is_some() {
            let read = self.try_read_body(is_parent, results);
            self.error = read.err().map(|error| format!("{error:#}"));
        }
    }

    fn try_read_body(&mut self, is_parent: bool, results: &[KnownResult]) -> Result<()> {
        let mut cursor = self.cursor.take();
        let file = rollout::open(&self.paths.current)?.context(MISSING)?;
        if let Some(known) = &cursor
            && (known.position > file.bytes()
                || file.fingerprint(known.position)? != known.fingerprint)
        {
            cursor = None;
            self.head = Some(Arc::new(ThreadHead::read(self.paths.first())?));
        }
        if let Some(head) = &mut self.head {
            Arc::make_mut(head).find_title(self.paths.first())?;
        }
        if let Some(cursor) = cursor.filter(|cursor| cursor.first_position == 0 || !is_parent) {
            return self.read_lines(&*file, cursor.first_position, cursor.position, results);
        }
        for lines in TAIL_LINES.into_iter().filter(|_| !is_parent) {
            let start = file.tail_start(lines)?;
            self.read_anew(&*file, start, results)?;
            if start == 0 || (self.turns.last.is_some() && self.family.children.is_empty()) {
                return Ok(());
            }
        }
        self.read_anew(&*file, 0, results)
    }

    fn read_anew(
        &mut self,
        file: &dyn LineSource,
        start: u64,
        results: &[KnownResult],
    ) -> Result<()> {
        self.turns = TurnTracker::default();
        self.family = ThreadFamily::default();
        for path in self.paths.earlier.clone().iter().filter(|_| start == 0) {
            self.read_lines(&*rollout::open(path)?.context(MISSING)?, 0, 0, results)?;
            self.turns.forget_positions();
        }
        self.read_lines(file, start, start, results)
    }

    fn read_lines(
        &mut self,
        file: &dyn LineSource,
        first_position: u64,
        from: u64,
        results: &[KnownResult],
    ) -> Result<()> {
        let first_ordinal = self.head.as_ref().map_or(0, |head| head.first_ordinal);
        let position = file.visit_from(from, &mut |position, line| {
            let added = line.and_then(RolloutLine::read).and_then(|line| {
                let Some(at) = line.at().filter(|_| !line.is_inherited(first_ordinal)) else {
                    return Ok(());
                };
                self.turns.add(position, at, &line)?;
                self.family.add(&self.id, at, &line, results)
            });
            if let Err(fault) = added {
                self.turns.fault = Some(fault);
                self.family.add_damage();
            }
            ControlFlow::Continue(())
        })?;
        self.is_torn = position < file.bytes();
        self.cursor = Some(ThreadCursor {
            first_position,
            position,
            fingerprint: file.fingerprint(position)?,
            searched_for: 0,
        });
        Ok(())
    }
}

//! One transcript, of which as little is read as its run needs, and each part only once.

use std::fs::File;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::head_and_tail::{self, TranscriptHead, TranscriptTail};
use super::line::{Said, TranscriptEntry};
use super::mail::Mail;
use super::quotes::{QuoteFinder, SoughtAnswer};
use crate::model::Id;
use crate::storage::cache::{Uncached, once_lock};
use crate::storage::decode;
use crate::storage::stamp::FileStamp;
use crate::support::clock::Millis;
use crate::transcript::lines::{self, LineFile, LineSource};

/// The end is read in windows of about this many lines, until one holds the whole last reply.
const TAIL_LINES: [usize; 4] = [2, 16, 256, 2048];
/// The title is looked for in about this many of the last lines.
const TITLE_LINES: usize = 32;
const TITLE_STARTS: [&[u8]; 2] = [br#"{"type":"custom-title""#, br#"{"type":"ai-title""#];

#[derive(Default, Serialize, Deserialize)]
pub struct TranscriptFile {
    pub path: PathBuf,
    pub head: TranscriptHead,
    pub tail: TranscriptTail,
    stamp: Option<FileStamp>,
    /// Why the file could not be read.
    error: Option<String>,
    /// Where the first line that was not read begins.
    position: u64,
    fingerprint: u64,
    /// Only a parent's transcript is read whole.
    #[serde(with = "once_lock")]
    mail: OnceLock<Mail>,
    searches: Mutex<HashMap<(Id, Millis), QuoteSearch>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum QuoteSearch {
    FoundAt(u64),
    ReadUpTo(u64),
}

impl TranscriptFile {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            ..Self::default()
        }
    }

    pub fn stamp(&self) -> Option<FileStamp> {
        self.stamp
    }

    pub fn has_changed(&self) -> bool {
        FileStamp::of(&self.path) != self.stamp
    }

    /// Reads what is new. Returns whether there was anything.
    pub fn refresh(&mut self) -> bool {
        let stamp = FileStamp::of(&self.path);
        if stamp == self.stamp && self.error.is_none() {
            return false;
        }
        let earlier = (self.stamp, self.error.take());
        if let Err(error) = self.read() {
            *self = Self::new(self.path.clone());
            self.stamp = stamp;
            self.error = Some(format!("{error:#}"));
        }
        earlier != (self.stamp, self.error.clone())
    }

    fn read(&mut self) -> Result<()> {
        let file = LineFile::open(&self.path)?.context("its transcript was deleted")?;
        let has_grown = self.stamp.is_some_and(|known| known.bytes < file.bytes());
        if has_grown && self.position > 0 && file.fingerprint(self.position)? == self.fingerprint {
            self.read_from(&file, self.position)?;
        } else {
            *self = Self::new(self.path.clone());
            self.read_tail(&file)?;
        }
        if !self.head.has_read_enough {
            self.head = read_head(&self.path)?;
        }
        self.fingerprint = file.fingerprint(self.position)?;
        self.stamp = Some(file.path_and_stamp().1);
        Ok(())
    }

    fn read_tail(&mut self, file: &LineFile) -> Result<()> {
        for lines in TAIL_LINES {
            let start = file.tail_start(lines)?;
            self.tail = TranscriptTail::default();
            self.read_from(file, start)?;
            if start == 0 || self.tail.has_reply_start {
                return self.find_earlier_title(file, start);
            }
        }
        Ok(())
    }

    /// Claude Code repeats a session's title now and then, and the last reply can come after it.
    fn find_earlier_title(&mut self, file: &LineFile, end: u64) -> Result<()> {
        let name = self.path.file_name().unwrap_or_default();
        if end == 0 || self.tail.has_chosen_title || name.as_encoded_bytes().starts_with(b"agent-")
        {
            return Ok(());
        }
        let mut earlier = TranscriptTail::default();
        file.read_lines(file.tail_start(TITLE_LINES)?, |position, line| {
            if position >= end {
                return ControlFlow::Break(());
            }
            if line.is_ok_and(|line| TITLE_STARTS.iter().any(|start| line.starts_with(start))) {
                earlier.add(position, line);
            }
            ControlFlow::Continue(())
        })?;
        if earlier.has_chosen_title || self.tail.title.is_none() {
            self.tail.title = earlier.title;
            self.tail.has_chosen_title = earlier.has_chosen_title;
        }
        Ok(())
    }

    fn read_from(&mut self, file: &LineFile, start: u64) -> Result<()> {
        self.position = file.read_lines(start, |position, line| {
            self.tail.add(position, line);
            if let (Some(mail), Ok(line)) = (self.mail.get_mut(), line) {
                mail.add(position, line);
            }
            ControlFlow::Continue(())
        })?;
        Ok(())
    }

    /// Whether the last line is cut off. A process that lives may still be writing that line.
    pub fn is_torn(&self) -> bool {
        self.stamp.is_some_and(|stamp| self.position < stamp.bytes)
    }

    /// Why the state of the file's run cannot be known.
    pub fn fault(&self, is_written_to: bool) -> Option<String> {
        let tail = &self.tail;
        if self.error.is_some() {
            self.error.clone()
        } else if tail.fault.is_some() {
            tail.fault.clone()
        } else if self.is_torn() && !is_written_to {
            Some("the last line of its transcript is cut off".into())
        } else if tail.active_at.is_some() {
            None
        } else if self.head.prompt.is_some() {
            Some("the last 16 MiB of its transcript hold no message".into())
        } else if tail.has_conversation && self.head.at.is_none() && !is_written_to {
            Some("its transcript holds no message in a format that unstrand knows".into())
        } else {
            None
        }
    }

    /// The first line of the first prompt.
    pub fn first_prompt(&self) -> Option<&str> {
        self.text(&self.head.prompt, |entry| match entry.said() {
            Said::Prompt { text, .. } => head_and_tail::first_line(&text),
            _ => None,
        })
    }

    pub fn title(&self) -> Option<&str> {
        self.text(&self.tail.title, |entry| entry.title())
    }

    /// The start of the longest line of the last reply.
    pub fn answer_sample(&self) -> Option<&str> {
        self.text(&self.tail.answer_sample, |entry| match entry.said() {
            Said::Reply(block) => head_and_tail::sample_of(&block.text),
            _ => None,
        })
    }

    fn text<'a>(
        &self,
        text: &'a Option<Uncached<Box<str>>>,
        take: impl FnOnce(&TranscriptEntry) -> Option<Box<str>>,
    ) -> Option<&'a str> {
        let text = text.as_ref()?.get(|position| {
            let line = lines::line_at(&self.path, position)?;
            take(&TranscriptEntry::parse(&decode::text(&line))?)
        });
        text.map(|text| &**text)
    }

    pub fn mail(&self) -> &Mail {
        self.mail.get_or_init(|| {
            let mut mail = Mail::default();
            let read = self.visit(0, |position, line| {
                mail.add(position, line);
                ControlFlow::Continue(())
            });
            if read.is_none() {
                mail.last_gap = Some(u64::MAX);
            }
            mail
        })
    }

    /// Where the answer is quoted.
    pub fn find_quote(&self, answer: &SoughtAnswer) -> Option<u64> {
        self.search_quotes(std::slice::from_ref(answer));
        match self.searches.lock().get(&answer.key())? {
            QuoteSearch::FoundAt(position) => Some(*position),
            QuoteSearch::ReadUpTo(_) => None,
        }
    }

    /// Searches for all the answers in one pass, and keeps the outcomes for [`Self::find_quote`].
    pub fn search_quotes(&self, answers: &[SoughtAnswer]) {
        let mut searches = self.searches.lock();
        let mut open = Vec::new();
        for answer in answers {
            match searches.get(&answer.key()) {
                None => open.push(*answer),
                Some(&QuoteSearch::ReadUpTo(from)) if from < self.position => {
                    open.push(SoughtAnswer { from, ..*answer })
                }
                Some(_) => {}
            }
        }
        let Some(mut finder) = QuoteFinder::new(&open) else {
            return;
        };
        let read = self.visit(finder.start(), |position, line| finder.add(position, line));
        if read.is_some() {
            for (answer, found) in open.iter().zip(finder.found) {
                let outcome =
                    found.map_or(QuoteSearch::ReadUpTo(self.position), QuoteSearch::FoundAt);
                searches.insert(answer.key(), outcome);
            }
        }
    }

    /// Visits the lines that `refresh` has seen. `None` if the file cannot be read.
    fn visit(&self, from: u64, mut visit: impl FnMut(u64, &[u8]) -> ControlFlow<()>) -> Option<()> {
        let file = LineFile::open(&self.path).ok()??;
        let read = file.read_lines(from, |position, line| match line {
            _ if position >= self.position => ControlFlow::Break(()),
            Ok(line) => visit(position, line),
            // No notice is as long as the limit of a line.
            Err(_) => ControlFlow::Continue(()),
        });
        read.ok().filter(|_| self.error.is_none()).map(drop)
    }
}

/// The buffer is small, because the first prompt is near the start.
fn read_head(path: &Path) -> Result<TranscriptHead> {
    let mut head = TranscriptHead::default();
    File::open(path)
        .and_then(|file| lines::visit_lines(file, 0, |at, line| head.add(at, line)))
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(head)
}

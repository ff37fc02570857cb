//! The start and the end of a transcript, which are enough to tell what state its run is in.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use super::line::{ReplyBlock, Said, Setting, Stopper, TranscriptEntry, as_typed};
use crate::storage::cache::Uncached;
use crate::storage::decode::{self, field};
use crate::support::clock::Millis;
use crate::transcript::EventFault;
use crate::transcript::claude::{self, LineStart};
use crate::transcript::lines::RawLine;

/// The first prompt is looked for in this many lines.
const HEAD_LINES: usize = 100;
/// This many bytes of an answer's longest line are kept, to find the answer in other text.
const SAMPLE_BYTES: usize = 200;

#[derive(Default, Serialize, Deserialize)]
pub struct TranscriptHead {
    /// When the first message was written.
    pub at: Option<Millis>,
    pub setting: Setting,
    /// The start of the first prompt.
    pub prompt: Option<Uncached<Box<str>>>,
    /// `/clear` made this session out of another.
    pub follows_clear: bool,
    /// `/branch` made this session as a copy of another.
    pub is_branch: bool,
    pub has_read_enough: bool,
    lines: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub struct TranscriptTail {
    pub turn: TranscriptState,
    /// When the last message of any kind was written.
    pub last_at: Option<Millis>,
    /// When the model was last prompted or last replied. A notice of an end is later than this.
    pub active_at: Option<Millis>,
    pub turn_started_at: Option<Millis>,
    /// The length of the model's last reply.
    pub answer_bytes: usize,
    pub answer_sample: Option<Uncached<Box<str>>>,
    sample_bytes: usize,
    pub setting: Setting,
    pub title: Option<Uncached<Box<str>>>,
    pub has_chosen_title: bool,
    pub is_closed: bool,
    pub continued_in: Option<(Box<str>, Millis)>,
    /// A line after the last reply or prompt could not be read.
    pub fault: Option<String>,
    /// A line looks like a part of a conversation, whether or not it was understood.
    pub has_conversation: bool,
    /// The lines that were read include the start of the last reply.
    pub has_reply_start: bool,
    reply_id: Option<Box<str>>,
    has_earlier_message: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum TranscriptState {
    #[default]
    NotBegun,
    Working,
    Answered,
    Failed(Box<str>),
    Stopped(Stopper),
}

pub fn first_line(prompt: &str) -> Option<Box<str>> {
    as_typed(prompt)
        .trim_start()
        .lines()
        .next()
        .map(field::shorten)
}

pub fn sample_of(answer: &str) -> Option<Box<str>> {
    let lines = answer.trim().lines().map(str::trim);
    let longest = lines.max_by_key(|line| line.len())?;
    Some(longest[..longest.floor_char_boundary(SAMPLE_BYTES)].into())
}

impl TranscriptHead {
    pub fn add(&mut self, position: u64, line: RawLine) -> ControlFlow<()> {
        self.lines += 1;
        if let Ok(line) = line
            && claude::line_start(line) != LineStart::Bulk
            && let Some(entry) = TranscriptEntry::parse(&decode::text(line))
        {
            self.add_entry(position, &entry);
        }
        self.has_read_enough |= self.lines >= HEAD_LINES;
        if self.has_read_enough {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }

    fn add_entry(&mut self, position: u64, entry: &TranscriptEntry) {
        match entry.said() {
            Said::Prompt { text, starts_turn } if starts_turn => {
                self.prompt = first_line(&text).map(|line| Uncached::new(position, line));
                self.has_read_enough = self.prompt.is_some();
            }
            Said::Prompt { text, .. } => {
                self.follows_clear |= text.starts_with("<command-name>/clear<");
            }
            // After `/clear`, the model can answer a sub-agent's result before the first prompt.
            Said::Reply(_) | Said::Results(_) | Said::ModelFailed(_) => {
                self.has_read_enough = !self.follows_clear;
            }
            _ => return,
        }
        self.at = self.at.or(entry.at());
        self.is_branch |= entry.is_copied_by_branch();
        self.setting = entry.setting();
    }
}

impl TranscriptTail {
    pub fn add(&mut self, position: u64, line: RawLine) {
        let line = match line {
            Ok(line) if claude::line_start(line) == LineStart::Bulk => return,
            Ok(line) => line,
            Err(fault) => {
                self.fault = Some(fault.to_string());
                return;
            }
        };
        let text = decode::text(line);
        let Some(entry) = TranscriptEntry::parse(&text) else {
            self.fault = Some(EventFault::Damaged.to_string());
            return;
        };
        self.has_conversation =
            self.has_conversation || text.contains("\"parentUuid\"") || text.contains("\"role\"");
        if let Some(title) = entry.title()
            && (entry.has_chosen_title() || !self.has_chosen_title)
        {
            self.title = Some(Uncached::new(position, title));
            self.has_chosen_title = entry.has_chosen_title();
        }
        self.add_entry(position, &entry);
    }

    fn add_entry(&mut self, position: u64, entry: &TranscriptEntry) {
        let at = entry.at();
        match entry.said() {
            Said::Prompt { starts_turn, .. } if starts_turn => {
                self.turn_started_at = at;
                self.has_reply_start = true;
                self.become_active(TranscriptState::Working, entry);
            }
            Said::Reply(block) => self.add_reply(position, block, entry),
            Said::ModelFailed(error) => {
                self.has_reply_start = true;
                self.become_active(TranscriptState::Failed(field::shorten(&error)), entry);
            }
            // A process that exits writes the results of its open calls after it has closed the session,
            // so results must not clear `is_closed`.
            Said::Results(_) => self.has_earlier_message = true,
            Said::Stopped(stopper) => self.turn = TranscriptState::Stopped(stopper),
            Said::TurnOver if self.turn == TranscriptState::Working => {
                self.turn = TranscriptState::Answered;
                return;
            }
            Said::Closed => {
                self.is_closed = true;
                return;
            }
            Said::ContinuedIn(session) => {
                self.continued_in = at.map(|at| (session, at));
                return;
            }
            _ => return,
        }
        self.last_at = self.last_at.max(at);
    }

    fn add_reply(&mut self, position: u64, block: ReplyBlock, entry: &TranscriptEntry) {
        if block.id.is_none() || block.id != self.reply_id {
            self.has_reply_start |= self.reply_id.is_some() || self.has_earlier_message;
            self.reply_id = block.id;
            self.answer_bytes = 0;
            self.answer_sample = None;
            self.sample_bytes = 0;
        }
        self.answer_bytes += block.text.len();
        if let Some(sample) = sample_of(&block.text)
            && sample.len() >= self.sample_bytes
        {
            self.sample_bytes = sample.len();
            self.answer_sample = Some(Uncached::new(position, sample));
        }
        let turn = if block.ends_turn && block.calls.is_empty() {
            TranscriptState::Answered
        } else {
            TranscriptState::Working
        };
        self.become_active(turn, entry);
    }

    fn become_active(&mut self, turn: TranscriptState, entry: &TranscriptEntry) {
        self.turn = turn;
        self.active_at = entry.at().or(self.active_at);
        self.setting = entry.setting();
        self.is_closed = false;
        self.fault = None;
    }
}

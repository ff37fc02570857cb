//! Finds the lines of a parent's transcript in which a person or a tool gave it a child's answer.

use std::ops::ControlFlow;

use aho_corasick::AhoCorasick;

use super::line::{Said, TranscriptEntry};
use super::mail::NOTIFICATION;
use crate::model::Id;
use crate::storage::decode;
use crate::support::clock::Millis;
use crate::transcript::claude::{self, LineStart};

/// A shorter answer could be in a prompt by chance, so it counts only beside the child's id.
const DISTINCT_BYTES: usize = 24;

#[derive(Clone, Copy)]
pub struct SoughtAnswer<'a> {
    pub child: &'a Id,
    pub sample: &'a str,
    pub answered_at: Millis,
    /// No earlier line can hold the answer.
    pub from: u64,
}

pub struct QuoteFinder<'a> {
    answers: &'a [SoughtAnswer<'a>],
    /// Matches each answer's child id, and then each sample as JSON has it.
    patterns: AhoCorasick,
    /// The position of each answer's first quote.
    pub found: Vec<Option<u64>>,
}

impl<'a> QuoteFinder<'a> {
    /// `None` if there is nothing to search for.
    pub fn new(answers: &'a [SoughtAnswer<'a>]) -> Option<Self> {
        if answers.is_empty() {
            return None;
        }
        let mut patterns: Vec<String> = answers
            .iter()
            .map(|answer| answer.child.to_string())
            .collect();
        for answer in answers {
            let json = serde_json::to_string(answer.sample).ok()?;
            patterns.push(json[1..json.len() - 1].into());
        }
        Some(Self {
            answers,
            patterns: AhoCorasick::new(patterns).ok()?,
            found: vec![None; answers.len()],
        })
    }

    /// The position from which lines are needed.
    pub fn start(&self) -> u64 {
        self.answers
            .iter()
            .map(|answer| answer.from)
            .min()
            .unwrap_or(0)
    }

    pub fn add(&mut self, position: u64, line: &[u8]) -> ControlFlow<()> {
        let is_other_kind = matches!(
            claude::line_start(line),
            LineStart::Bulk | LineStart::Assistant
        );
        if is_other_kind || !self.patterns.is_match(line) {
            return ControlFlow::Continue(());
        }
        let line = decode::text(line);
        let Some(entry) = TranscriptEntry::parse(&line) else {
            return ControlFlow::Continue(());
        };
        let said = entry.said();
        let may_quote = match &said {
            Said::Prompt { text, .. } => !text.contains(NOTIFICATION),
            Said::Results(_) => true,
            _ => false,
        };
        if !may_quote {
            return ControlFlow::Continue(());
        }
        for hit in self.patterns.find_overlapping_iter(&*line) {
            let names_child = hit.pattern().as_usize() < self.answers.len();
            let index = hit.pattern().as_usize() % self.answers.len();
            let answer = &self.answers[index];
            if self.found[index].is_none()
                && position >= answer.from
                && entry.at() >= Some(answer.answered_at)
                && answer.is_quoted_in(&said, names_child)
            {
                self.found[index] = Some(position);
            }
        }
        if self.found.iter().all(Option::is_some) {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }
}

impl SoughtAnswer<'_> {
    /// A child that is continued answers again, so the time is a part of the key.
    pub fn key(&self) -> (Id, Millis) {
        (self.child.clone(), self.answered_at)
    }

    /// A sibling can give the same answer, so a tool's result counts only if it names the child.
    fn is_quoted_in(&self, said: &Said, names_child: bool) -> bool {
        match said {
            Said::Prompt { text, .. } => {
                (names_child || self.sample.len() >= DISTINCT_BYTES) && text.contains(self.sample)
            }
            Said::Results(results) => {
                names_child
                    && results
                        .iter()
                        .any(|result| result.text.contains(self.sample))
            }
            _ => false,
        }
    }
}

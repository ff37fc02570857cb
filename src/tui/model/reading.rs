//! A run's text, and the detail view that pages through it.

use std::sync::Arc;

use super::list::Scroll;
use crate::model::detail::Detail;
use crate::model::{Id, Run};

/// The text of one run. Only one is held at a time.
#[derive(Debug)]
pub struct Reading {
    pub source: usize,
    /// The run as it stood when it was read.
    pub run: Arc<Run>,
    pub detail: Result<Detail, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Page {
    Overview,
    Task,
    Result,
    Transcript,
    Record,
}

impl Page {
    pub const ALL: [Self; 5] = [
        Self::Overview,
        Self::Task,
        Self::Result,
        Self::Transcript,
        Self::Record,
    ];

    /// What the copy key takes from this page, where that is not the run's id.
    pub fn text(self, detail: &Detail) -> Option<String> {
        match self {
            Self::Overview => None,
            Self::Task => Some(detail.task.clone()),
            Self::Result => detail
                .result
                .clone()
                .or_else(|| Some(detail.answers.first()?.text.clone())),
            Self::Transcript => {
                let lines = detail
                    .transcript
                    .iter()
                    .map(|said| format!("{}: {}\n", said.role, said.text));
                Some(lines.collect())
            }
            Self::Record => Some(detail.raw.clone()),
        }
    }
}

pub struct Opened {
    pub source: usize,
    pub id: Id,
    pub page: Page,
    pub scroll: Scroll,
}

impl Opened {
    pub fn show(&mut self, page: usize) {
        self.page = Page::ALL[page % Page::ALL.len()];
        self.scroll = if self.page == Page::Transcript {
            Scroll::at_end()
        } else {
            Scroll::default()
        };
    }
}

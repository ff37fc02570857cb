//! The loaded text of a run, and the state of the view that shows it.

use std::sync::Arc;

use super::list::Scroll;
use crate::model::detail::Detail;
use crate::model::{Id, Run};

/// The text of one run. The monitor keeps only that of the selected run.
#[derive(Debug)]
pub struct LoadedDetail {
    pub source: usize,
    /// The run at the time of the read. When the run changes, its text is read again.
    pub run: Arc<Run>,
    pub detail: Result<Detail, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DetailPage {
    Overview,
    Task,
    Result,
    Transcript,
    Record,
}

impl DetailPage {
    pub const ALL: [Self; 5] = [
        Self::Overview,
        Self::Task,
        Self::Result,
        Self::Transcript,
        Self::Record,
    ];

    /// The text that the copy key copies from this page.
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
                    .map(|message| format!("{}: {}\n", message.role, message.text));
                Some(lines.collect())
            }
            Self::Record => Some(detail.raw.clone()),
        }
    }
}

pub struct DetailView {
    pub source: usize,
    pub id: Id,
    pub page: DetailPage,
    pub scroll: Scroll,
}

impl DetailView {
    pub fn show(&mut self, page: usize) {
        self.page = DetailPage::ALL[page % DetailPage::ALL.len()];
        self.scroll = if self.page == DetailPage::Transcript {
            Scroll::at_end()
        } else {
            Scroll::default()
        };
    }
}

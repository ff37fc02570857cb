//! The state of the History view: the incidents, crashes and failures of the last week, and the times when nobody watched.

use super::list::CursorList;
use crate::history::{DayCount, HistoryEvent, Overview};
use crate::support::clock::{DAY, Millis};
use crate::support::text::align;

pub const PERIOD: Millis = 7 * DAY;

/// The counts above the list.
pub struct HistoryCounts {
    pub in_words: String,
    /// The titles, and a line for each code.
    pub by_code: Vec<String>,
    pub by_day: Vec<DayCount>,
    pub unwatched: Millis,
    pub first_watched_at: Option<Millis>,
}

/// An overview in the form that the view draws. A worker makes it, because it can be large.
pub struct LoadedHistory {
    counts: HistoryCounts,
    lines: Vec<HistoryEvent>,
}

#[derive(Default)]
pub struct HistoryView {
    /// `None` until the first read has finished.
    pub counts: Option<Result<HistoryCounts, String>>,
    /// The newest line comes first.
    pub list: CursorList<HistoryEvent>,
    pub is_reading: bool,
    pub is_recording: bool,
    /// Why recording fails now, if it does.
    pub recording_error: Option<String>,
}

impl From<Overview> for LoadedHistory {
    fn from(overview: Overview) -> Self {
        let first_watched_at = overview.first_watched_at();
        let counts = HistoryCounts {
            in_words: overview.counts_in_words(),
            by_code: align(overview.code_table()),
            by_day: overview.by_day(),
            first_watched_at,
            unwatched: overview
                .unwatched_between(first_watched_at.unwrap_or(overview.from), overview.until),
        };
        let mut lines = overview.into_events();
        lines.reverse();
        Self { counts, lines }
    }
}

impl HistoryView {
    pub fn accept(&mut self, loaded: Result<LoadedHistory, String>) {
        self.is_reading = false;
        let (counts, lines) = match loaded {
            Ok(loaded) => (Ok(loaded.counts), loaded.lines),
            Err(why) => (Err(why), Vec::new()),
        };
        self.counts = Some(counts);
        let old_lines = std::mem::take(&mut self.list.lines);
        let selected = old_lines.get(self.list.cursor);
        self.list.replace(lines, |line| {
            selected.is_some_and(|selected| selected.is_same(line))
        });
    }
}

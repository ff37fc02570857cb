//! The state of the History view: the incidents of the last week, and the times when nobody watched.

use std::cmp::Reverse;

use super::list::CursorList;
use crate::history::{CodeCount, DayCount, Gap, Incident, Overview};
use crate::support::clock::{DAY, Millis};

pub const PERIOD: Millis = 7 * DAY;

pub enum HistoryLine {
    Incident(Box<Incident>),
    Gap(Gap),
}

/// The counts above the list.
pub struct HistoryCounts {
    pub incidents: usize,
    pub by_code: Vec<CodeCount>,
    pub by_day: Vec<DayCount>,
    pub unwatched: Millis,
}

/// An overview in the form that the view draws. A worker makes it, because it can be large.
pub struct LoadedHistory {
    counts: HistoryCounts,
    lines: Vec<HistoryLine>,
}

#[derive(Default)]
pub struct HistoryView {
    /// `None` until the first read has finished.
    pub counts: Option<Result<HistoryCounts, String>>,
    /// The newest line comes first.
    pub list: CursorList<HistoryLine>,
    pub is_reading: bool,
    pub is_recording: bool,
    /// Why recording fails now, if it does.
    pub recording_error: Option<String>,
}

impl HistoryLine {
    pub fn began_at(&self) -> Millis {
        match self {
            Self::Incident(incident) => incident.opened_at,
            Self::Gap(gap) => gap.from,
        }
    }

    fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Incident(one), Self::Incident(other)) => {
                one.key == other.key && one.opened_at == other.opened_at
            }
            // The period moves with time. That changes the start of the oldest gap and the end of
            // the newest, so one equal end is enough.
            (Self::Gap(one), Self::Gap(other)) => {
                one.source == other.source && (one.from == other.from || one.until == other.until)
            }
            _ => false,
        }
    }
}

impl From<Overview> for LoadedHistory {
    fn from(overview: Overview) -> Self {
        let counts = HistoryCounts {
            incidents: overview.incidents.len(),
            by_code: overview.by_code(),
            by_day: overview.by_day(),
            unwatched: overview.unwatched_between(overview.from, overview.until),
        };
        let incidents = overview
            .incidents
            .into_iter()
            .map(Box::new)
            .map(HistoryLine::Incident);
        let mut lines: Vec<_> = incidents
            .chain(overview.gaps.into_iter().map(HistoryLine::Gap))
            .collect();
        lines.sort_by_key(|line| Reverse(line.began_at()));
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

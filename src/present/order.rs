//! The orders that the tree can be sorted in, and the facts about each subtree that they use.

use std::cmp::Reverse;

use strum::IntoStaticStr;

use crate::model::totals::UsageTotal;
use crate::model::{Code, Id, Report, Verdict};
use crate::present::activity;
use crate::support::clock::{DAY, MINUTE, Millis, SECOND};

/// How long a run keeps its place after its finding has resolved.
const KEEP_FREED_FOR: Millis = 5 * MINUTE;
/// How long a healthy run keeps its place after it has settled. In a busy swarm, a longer time
/// would push the running runs off the screen.
const KEEP_SETTLED_FOR: Millis = 20 * SECOND;
/// How long a failed run is shown without being asked for.
const SHOW_FAILED_FOR: Millis = DAY;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, IntoStaticStr)]
pub enum SortOrder {
    #[default]
    #[strum(serialize = "stranded first")]
    Harm,
    #[strum(serialize = "newest first")]
    Newest,
    #[strum(serialize = "by name")]
    Name,
    #[strum(serialize = "by cost")]
    Cost,
    #[strum(serialize = "by last activity")]
    LastActivity,
}

type SortRank = (Verdict, Reverse<Option<Code>>);
pub type SortKey<'a> = (Option<Reverse<SortRank>>, u8, i64, &'a str);

impl SortOrder {
    pub fn next(self) -> Self {
        match self {
            Self::Harm => Self::Newest,
            Self::Newest => Self::Name,
            Self::Name => Self::Cost,
            Self::Cost => Self::LastActivity,
            Self::LastActivity => Self::Harm,
        }
    }

    /// The smallest key comes first. Open runs that are equally harmful stay in the order of `created_at`.
    pub fn key(
        self,
        summary: SubtreeSummary,
        total: UsageTotal,
        created_at: Millis,
        name: &str,
    ) -> SortKey<'_> {
        let rank = Some(Reverse(summary.rank));
        match self {
            Self::Harm if summary.is_open() => (rank, 0, created_at, name),
            Self::Harm if summary.has_recent_failure => (rank, 1, -summary.newest, name),
            Self::Harm => (rank, 2, -summary.newest, name),
            Self::Newest => (None, 0, -summary.newest, name),
            Self::Name => (None, 0, 0, name),
            Self::Cost => match total.usage.cost_usd {
                Some(cost) => (None, 0, -(cost * 1e6) as i64, name),
                None => (
                    None,
                    1,
                    -(total.usage.tokens().unwrap_or(0) as f64) as i64,
                    name,
                ),
            },
            Self::LastActivity => (None, 0, -summary.last_active_at.unwrap_or(0), name),
        }
    }
}

/// The facts about a run and everything under it.
#[derive(Clone, Copy, Debug)]
pub struct SubtreeSummary {
    pub worst: Verdict,
    /// The sort key for harm. It keeps its value after a remedy, so the row stays in place.
    rank: SortRank,
    /// When a run was last seen unsettled, if that was recently.
    open_at: Option<Millis>,
    pub has_recent_failure: bool,
    newest: Millis,
    pub last_active_at: Option<Millis>,
}

impl SubtreeSummary {
    pub fn is_open(self) -> bool {
        self.open_at.is_some()
    }

    fn merge(self, other: Self) -> Self {
        Self {
            worst: self.worst.max(other.worst),
            rank: self.rank.max(other.rank),
            open_at: self.open_at.max(other.open_at),
            has_recent_failure: self.has_recent_failure || other.has_recent_failure,
            newest: self.newest.max(other.newest),
            last_active_at: self.last_active_at.max(other.last_active_at),
        }
    }
}

/// A run that was open recently. The next outline uses it to keep the run in place.
#[derive(Debug)]
pub struct RecentlyOpen {
    id: Id,
    rank: SortRank,
    open_at: Millis,
}

/// The summary of every row of a report.
pub struct Summaries {
    by_row: Vec<SubtreeSummary>,
    pub recently_open: Vec<RecentlyOpen>,
}

impl Summaries {
    pub fn of(report: &Report, previous: &[RecentlyOpen]) -> Self {
        let mut by_row: Vec<_> = (0..report.runs().len())
            .map(|row| own_summary(report, row))
            .collect();
        for earlier in previous {
            let Some(row) = report.index_of(&earlier.id) else {
                continue;
            };
            let summary = &mut by_row[row];
            let has_improved = !summary.is_open() || earlier.rank.0 > summary.rank.0;
            let had_finding = earlier.rank.0 > Verdict::Ok;
            let keep_for = if had_finding {
                KEEP_FREED_FOR
            } else {
                KEEP_SETTLED_FOR
            };
            if has_improved && report.at - earlier.open_at < keep_for {
                summary.rank = earlier.rank;
                summary.open_at = Some(earlier.open_at);
            }
        }
        let mut recently_open = Vec::new();
        for (row, summary) in report.runs().iter().zip(&by_row) {
            if let Some(open_at) = summary.open_at {
                recently_open.push(RecentlyOpen {
                    id: row.run.id.clone(),
                    rank: summary.rank,
                    open_at,
                });
            }
        }
        for &row in report.downward.iter().rev() {
            if let Some(parent) = report.rows[row].parent {
                by_row[parent] = by_row[parent].merge(by_row[row]);
            }
        }
        Self {
            by_row,
            recently_open,
        }
    }

    /// The summary of these rows together. There must be at least one.
    pub fn of_rows(&self, rows: &[usize]) -> SubtreeSummary {
        let others = rows[1..].iter().map(|&row| self.by_row[row]);
        others.fold(self.by_row[rows[0]], SubtreeSummary::merge)
    }

    /// The verdict by which the whole source is sorted among other sources.
    pub fn source_rank(&self) -> Verdict {
        let ranks = self.by_row.iter().map(|summary| summary.rank.0);
        ranks.max().unwrap_or(Verdict::Ok)
    }
}

fn own_summary(report: &Report, index: usize) -> SubtreeSummary {
    let row = &report.rows[index];
    let floor = if row.cut_off_at.is_some() {
        Verdict::Suspect
    } else {
        Verdict::Ok
    };
    SubtreeSummary {
        worst: row.verdict,
        rank: (row.verdict.max(floor), Reverse(row.code)),
        open_at: (!row.settled).then_some(report.at),
        has_recent_failure: row.run.has_failed()
            && report.at - row.run.last_moment() < SHOW_FAILED_FOR,
        newest: row.run.created_at,
        last_active_at: activity::last_active_at(report, index),
    }
}

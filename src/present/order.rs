//! The orders that the tree can be sorted in, and the facts about each subtree that they use.

use std::cmp::Reverse;

use strum::IntoStaticStr;

use super::activity;
use super::spending::Spent;
use crate::model::{Code, Id, Report, Row, Verdict};
use crate::support::clock::{DAY, MINUTE, Millis, SECOND};

/// How long a run stays on the screen after its finding has resolved.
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
    /// For `list`. The end of the output is what stays on the screen.
    #[strum(serialize = "open last")]
    OpenLast,
    #[strum(serialize = "top by cost")]
    TopCost,
    #[strum(serialize = "top by rate")]
    TopRate,
    #[strum(serialize = "top by duration")]
    TopDuration,
}

/// How soon a row needs a person. The most urgent is the greatest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    #[default]
    Healthy,
    /// The run's finding was resolved a moment ago.
    Freed,
    Suspect,
    Stranded,
    Approval,
}

impl Urgency {
    pub fn of(row: &Row) -> Self {
        match row.verdict {
            _ if row.abandoned => Self::Healthy,
            _ if row.code == Some(Code::NeedsApproval) => Self::Approval,
            Verdict::Stranded => Self::Stranded,
            Verdict::Suspect => Self::Suspect,
            Verdict::Ok if row.cut_off_at.is_some() && !row.settled => Self::Suspect,
            Verdict::Ok => Self::Healthy,
        }
    }
}

type SortRank = (Urgency, Reverse<Option<Code>>);
/// A class and a value within it. The smallest comes first.
pub type Measure = (u8, i64);
pub type SortKey<'a> = (Option<Reverse<SortRank>>, Measure, &'a str, usize);

/// What siblings are sorted by.
pub struct SortFacts<'a> {
    pub summary: SubtreeSummary,
    pub spent: Spent,
    pub rate: Spent,
    pub duration: Millis,
    pub created_at: Millis,
    /// The row is a session that waits for a person, with no work under it.
    pub is_idle: bool,
    pub name: &'a str,
    /// Ties keep the source's order.
    pub row: usize,
}

impl SortOrder {
    /// The next order of the tree, or the next measure of the top list.
    pub fn next(self) -> Self {
        match self {
            Self::Harm => Self::Newest,
            Self::Newest => Self::Name,
            Self::Name => Self::Cost,
            Self::Cost => Self::LastActivity,
            Self::LastActivity | Self::OpenLast => Self::Harm,
            Self::TopCost => Self::TopRate,
            Self::TopRate => Self::TopDuration,
            Self::TopDuration => Self::TopCost,
        }
    }

    /// The next top list or, after the last one, the tree.
    pub fn next_top(self) -> Self {
        match self {
            Self::TopCost | Self::TopRate => self.next(),
            Self::TopDuration => Self::Harm,
            _ => Self::TopCost,
        }
    }

    /// Whether the runs form one flat list, each with its own usage.
    pub fn is_flat(self) -> bool {
        matches!(self, Self::TopCost | Self::TopRate | Self::TopDuration)
    }

    /// The smallest key comes first. Open runs that are equally harmful stay in the order of `created_at`.
    pub fn key<'a>(self, facts: &SortFacts<'a>) -> SortKey<'a> {
        let summary = facts.summary;
        let measure = match self {
            Self::Harm if summary.is_open() && !facts.is_idle => (0, facts.created_at),
            Self::Harm if summary.is_open() => (1, -summary.last_active_at.unwrap_or(0)),
            Self::Harm if summary.has_recent_failure => (2, -summary.newest),
            Self::Harm => (3, -summary.newest),
            Self::Newest => (0, -summary.newest),
            Self::Name => (0, 0),
            Self::Cost | Self::TopCost => costliest_first(facts.spent),
            Self::TopRate => costliest_first(facts.rate),
            Self::TopDuration => (0, -facts.duration),
            Self::LastActivity => (0, -summary.last_active_at.unwrap_or(0)),
            Self::OpenLast => (u8::from(summary.is_open()), facts.created_at),
        };
        let rank = (self == Self::Harm).then_some(Reverse(summary.rank));
        let name = if self == Self::Name { facts.name } else { "" };
        (rank, measure, name, facts.row)
    }
}

/// Runs without a price follow the others, by their tokens.
fn costliest_first(spent: Spent) -> Measure {
    if spent.dollars > 0.0 {
        (0, -(spent.dollars * 1e6) as i64)
    } else {
        (1, -spent.tokens as i64)
    }
}

/// The facts about a run and everything under it.
#[derive(Clone, Copy, Debug)]
pub struct SubtreeSummary {
    /// The sort key for harm.
    rank: SortRank,
    /// When a run was last seen unsettled, if that was recently.
    open_at: Option<Millis>,
    pub has_recent_failure: bool,
    newest: Millis,
    pub last_active_at: Option<Millis>,
}

impl SubtreeSummary {
    pub fn worst(self) -> Urgency {
        self.rank.0
    }

    pub fn is_open(self) -> bool {
        self.open_at.is_some()
    }

    /// Whether the subtree is open, or has moved within `period` before `now`.
    pub fn is_recent(self, now: Millis, period: Millis) -> bool {
        self.is_open() || self.last_active_at >= Some(now - period)
    }

    fn merge(self, other: Self) -> Self {
        Self {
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
        let mut by_row: Vec<_> = (0..report.rows.len())
            .map(|row| own_summary(report, row))
            .collect();
        for earlier in previous {
            let Some(row) = report.index_of(&earlier.id) else {
                continue;
            };
            let summary = &mut by_row[row];
            let has_improved = summary.rank.0 == Urgency::Healthy
                && (!summary.is_open() || earlier.rank.0 > Urgency::Healthy);
            let had_finding = earlier.rank.0 > Urgency::Healthy;
            let keep_for = if had_finding {
                KEEP_FREED_FOR
            } else {
                KEEP_SETTLED_FOR
            };
            if has_improved && report.at - earlier.open_at < keep_for {
                summary.rank.0 = earlier.rank.0.min(Urgency::Freed);
                summary.open_at = Some(earlier.open_at);
            }
        }
        let mut recently_open = Vec::new();
        for (row, summary) in report.rows.iter().zip(&by_row) {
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
        for session in report.sessions() {
            for child in report.children(session) {
                by_row[session] = by_row[session].merge(by_row[child]);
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

    /// The urgency by which the whole source is sorted among other sources.
    pub fn source_rank(&self) -> Urgency {
        let ranks = self.by_row.iter().map(|summary| summary.rank.0);
        ranks.max().unwrap_or_default()
    }
}

fn own_summary(report: &Report, index: usize) -> SubtreeSummary {
    let row = &report.rows[index];
    SubtreeSummary {
        rank: (
            Urgency::of(row),
            Reverse(row.code.filter(|_| !row.abandoned)),
        ),
        open_at: (!row.settled).then_some(report.at),
        has_recent_failure: row.run.has_failed()
            && report.at - row.run.last_moment() < SHOW_FAILED_FOR,
        newest: if row.run.is_session() {
            row.run.last_moment()
        } else {
            row.run.created_at
        },
        last_active_at: activity::last_active_at(report, index),
    }
}

//! The activity and usage of a report's rows, and the sums over leads, groups and sessions.

use std::cmp::Ordering;
use std::ops::AddAssign;

use foldhash::HashMap;

use super::activity::{Activity, Usage};
use super::report::{Report, Row};

/// The usage of several runs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct UsageTotal {
    /// The sum of what is known.
    pub usage: Usage,
    /// The cost of some run is unknown, so the true cost may be higher.
    pub is_partial: bool,
}

/// The total of every row together with its descendants. Build it once for each report.
#[derive(Debug)]
pub struct UsageTotals<'a> {
    report: &'a Report,
    /// Only the totals that differ from their row's own.
    with_descendants: HashMap<usize, UsageTotal>,
    /// The total of the whole source.
    pub source: UsageTotal,
}

impl From<Usage> for UsageTotal {
    fn from(usage: Usage) -> Self {
        let lacks_price = usage.tokens().is_some() && usage.cost_usd.is_none();
        Self {
            usage,
            is_partial: usage.has_uncounted_calls || lacks_price,
        }
    }
}

impl UsageTotal {
    /// Orders by cost, and then by tokens.
    pub fn compare_cost(&self, other: &Self) -> Ordering {
        let cost = |total: &Self| total.usage.cost_usd.unwrap_or(0.0);
        cost(self)
            .total_cmp(&cost(other))
            .then(self.usage.tokens().cmp(&other.usage.tokens()))
    }
}

impl AddAssign for UsageTotal {
    fn add_assign(&mut self, other: Self) {
        self.usage += other.usage;
        self.is_partial |= other.is_partial;
        // If only runs that spent nothing have a cost, the sum is unknown.
        self.usage
            .cost_usd
            .take_if(|cost| self.is_partial && *cost == 0.0);
    }
}

impl<'a> UsageTotals<'a> {
    pub fn of(report: &'a Report) -> Self {
        let mut totals = Self {
            report,
            with_descendants: HashMap::default(),
            source: UsageTotal::default(),
        };
        let mut deleted = HashMap::clone(&report.context().activities.deleted);
        let upward = report.downward.iter().rev().copied();
        for index in upward.chain(report.sessions()) {
            let row = &report.rows[index];
            let own = report.own_total(index);
            let mut total = own;
            if !row.superseded
                && !deleted.is_empty()
                && let Some(usage) = deleted.remove(&row.run.session)
            {
                total += usage.into();
            }
            totals.source += total;
            for child in report.children(index) {
                total += totals.run(child);
            }
            if total != own {
                totals.with_descendants.insert(index, total);
            }
        }
        for usage in deleted.into_values() {
            totals.source += usage.into();
        }
        totals.source.is_partial |= report.context().may_lack_runs;
        totals
    }

    /// The total of a run or a session, and its descendants.
    pub fn run(&self, index: usize) -> UsageTotal {
        let total = self.with_descendants.get(&index).copied();
        total.unwrap_or_else(|| self.report.own_total(index))
    }

    /// The total of sibling runs and their descendants: the members of a group, or the runs that
    /// a session spawned.
    pub fn siblings(&self, indexes: &[usize]) -> UsageTotal {
        let mut total = UsageTotal::default();
        for &index in indexes {
            total += self.run(index);
        }
        total
    }
}

impl Report {
    /// What a run is doing. `None` if it is not running, or if its activity is unknown.
    pub fn activity(&self, index: usize) -> Option<&Activity> {
        let running = &self.context().activities.running;
        running.get(&self.run(index).id)?.as_ref().ok()
    }

    /// A run's own usage. `None` until it has been summed, or if its transcript cannot be read.
    pub fn usage(&self, index: usize) -> Option<Usage> {
        let table = &self.context().activities.usage;
        let of_row = |row: &Row| table.get(&row.run.id)?.as_ref().ok().cloned();
        let by_row = self
            .usage
            .get_or_init(|| self.rows.iter().map(of_row).collect());
        by_row[index].as_deref().copied()
    }

    /// Why the run's activity or usage could not be read.
    pub fn why_activity_is_unknown(&self, index: usize) -> Option<&str> {
        let activities = &self.context().activities;
        let id = &self.run(index).id;
        match (activities.running.get(id), activities.usage.get(id)) {
            (Some(Err(cause)), _) | (_, Some(Err(cause))) => Some(cause),
            _ => None,
        }
    }

    /// A run's share of every sum.
    pub fn own_total(&self, index: usize) -> UsageTotal {
        // The newer run in the same session has the same transcript, which must count only once.
        if self.rows[index].superseded {
            return UsageTotal::default();
        }
        match self.usage(index) {
            Some(usage) => usage.into(),
            None => UsageTotal::from(Usage {
                has_uncounted_calls: self.run(index).has_worked(),
                ..Usage::default()
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Context;
    use crate::model::activity::Activities;
    use crate::testing::*;

    fn with_costs(costs: &[(&str, Option<f64>)]) -> Context {
        let entry = |&(name, cost_usd): &(&str, Option<f64>)| {
            let usage = Usage {
                input_tokens: Some(100),
                cost_usd,
                ..Usage::default()
            };
            (announce(name).id, Ok(usage.into()))
        };
        let activities = Activities {
            usage: std::sync::Arc::new(costs.iter().map(entry).collect()),
            ..Activities::default()
        };
        Context { activities, ..up() }
    }

    #[test]
    fn a_lead_sums_its_descendants_and_an_unpriced_run_makes_the_total_partial() {
        let costs = [
            ("lead", Some(1.0)),
            ("child", Some(0.5)),
            ("unpriced", None),
        ];
        let runs = [
            announce("lead"),
            announce("child").under("lead"),
            announce("unpriced"),
        ];
        let judged = report(with_costs(&costs), runs);
        let totals = UsageTotals::of(&judged);
        assert_eq!(totals.run(0).usage.cost_usd, Some(1.5));
        assert!(!totals.run(0).is_partial);
        assert_eq!(totals.run(2).usage.cost_usd, None);
        assert_eq!(totals.source.usage.input_tokens, Some(300));
        assert!(totals.source.is_partial);
        assert_eq!(totals.siblings(&[0, 2]), totals.source);

        let context = with_costs(&[("free", Some(0.0)), ("unpriced", None)]);
        let judged = report(context, ["free", "unpriced"].map(announce));
        assert_eq!(UsageTotals::of(&judged).source.usage.cost_usd, None);
    }
}

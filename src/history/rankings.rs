//! What a period's money was spent on, as `report` and the monitor's Report view list it.

use std::collections::BTreeMap;

use super::cost_report::{CostReport, CostRow, costliest_first};
use crate::model::totals::UsageTotal;

pub struct Ranking {
    pub title: &'static str,
    /// The costliest first. The names are not yet safe for a terminal.
    pub items: Vec<(String, UsageTotal)>,
    /// How many cheaper items there are.
    pub left_out: usize,
}

impl CostReport {
    /// Each ranking has at most `most` items.
    pub fn rankings(&self, most: usize) -> [Ranking; 5] {
        let runtimes = costliest_first(&self.runtimes).into_iter();
        [
            Ranking::new(
                "RUNTIME",
                runtimes.map(|(name, total)| (&**name, total)),
                most,
            ),
            Ranking::new("PROJECT", named(&self.projects), most),
            Ranking::new("MODEL", named(&self.models), most),
            Ranking::new("SESSION", self.sessions.iter().map(labelled), most),
            Ranking::new("COSTLIEST RUN", self.runs.iter().map(labelled), most),
        ]
    }
}

impl Ranking {
    fn new<'a>(
        title: &'static str,
        all: impl ExactSizeIterator<Item = (&'a str, UsageTotal)>,
        most: usize,
    ) -> Self {
        Self {
            title,
            left_out: all.len().saturating_sub(most),
            items: all
                .take(most)
                .map(|(name, total)| (name.into(), total))
                .collect(),
        }
    }
}

fn named(
    totals: &BTreeMap<Option<Box<str>>, UsageTotal>,
) -> impl ExactSizeIterator<Item = (&str, UsageTotal)> {
    costliest_first(totals)
        .into_iter()
        .map(|(name, total)| (name.as_deref().unwrap_or("(not known)"), total))
}

fn labelled(spender: &CostRow) -> (&str, UsageTotal) {
    (
        spender.label.as_deref().unwrap_or(&spender.id),
        spender.total,
    )
}

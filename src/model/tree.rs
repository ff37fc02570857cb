//! The runs as a forest, with each run's pending descendants. Nothing here recurses.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};

use super::{DeliveryStatus, Disposition, Id, Row, Run, Runtime, Snapshot};
use crate::support::clock::Millis;

#[derive(Debug)]
pub(super) struct Tree {
    pub rows: Vec<Row>,
    /// Rows by the session that requested them, oldest first.
    pub requested: HashMap<Id, Vec<usize>>,
    pub by_id: HashMap<Id, usize>,
    /// Every row, each before its children.
    pub downward: Vec<usize>,
}

/// Whether the run counts among its ancestors' pending descendants.
fn is_pending(run: &Run, runtime: &dyn Runtime, now: Millis) -> bool {
    if run.ending().is_some() {
        return run.cleaned_at.is_none();
    }
    run.is_unended() && runtime.stale_at(run).is_none_or(|stale| now <= stale)
}

impl Row {
    /// Whether it keeps its requester's wake from firing.
    pub fn holds_wake(&self) -> bool {
        use Disposition::{Delivered, IntentionalNonDelivery, PermanentFailure};
        let delivery = &self.run.delivery;
        let given_up = delivery.status == DeliveryStatus::Suspended
            || matches!(
                delivery.disposition,
                Delivered | IntentionalNonDelivery | PermanentFailure
            );
        self.pending_descendants > 0 || (self.pending && (self.run.ending().is_none() || !given_up))
    }
}

fn recency(run: &Run) -> (u32, Millis, &str) {
    (run.generation, run.created_at, &run.run_id)
}

impl Tree {
    pub fn build(snapshot: &Snapshot, runtime: &dyn Runtime, now: Millis) -> Self {
        let mut by_id = HashMap::<Id, usize>::with_capacity(snapshot.runs.len());
        let mut rows = Vec::<Row>::with_capacity(snapshot.runs.len());
        for run in &snapshot.runs {
            let index = *by_id.entry(run.id.clone()).or_insert(rows.len());
            match rows.get_mut(index) {
                None => rows.push(Row::new(Arc::clone(run))),
                Some(row) if recency(run) > recency(&row.run) => row.run = Arc::clone(run),
                Some(_) => {}
            }
        }
        let mut tree = Self {
            rows,
            by_id,
            requested: HashMap::new(),
            downward: Vec::new(),
        };
        tree.link();
        tree.order();
        tree.count_pending(runtime, now);
        tree
    }

    /// Joins each row to the newest row of the session that requested it.
    fn link(&mut self) {
        let mut owners = HashMap::<&str, usize>::with_capacity(self.rows.len());
        let mut superseded = Vec::new();
        for (index, row) in self.rows.iter().enumerate() {
            let owner = owners.entry(&row.run.session).or_insert(index);
            if *owner != index {
                let newer = recency(&row.run) > recency(&self.rows[*owner].run);
                superseded.push(if newer {
                    std::mem::replace(owner, index)
                } else {
                    index
                });
            }
            self.requested
                .entry(row.run.requester.clone())
                .or_default()
                .push(index);
        }
        let parents: Vec<_> = self
            .rows
            .iter()
            .map(|row| owners.get(&*row.run.requester).copied())
            .collect();
        for index in superseded {
            self.rows[index].superseded = true;
        }
        for (row, parent) in self.rows.iter_mut().zip(parents) {
            row.parent = parent;
        }
        for siblings in self.requested.values_mut() {
            siblings.sort_by_key(|&index| self.rows[index].run.created_at);
        }
    }

    /// Lists parents before children, cutting any cycle of parents at the link that closes it.
    fn order(&mut self) {
        const UNSEEN: usize = usize::MAX;
        let mut reached_from = vec![UNSEEN; self.rows.len()];
        let mut path = Vec::new();
        for start in 0..self.rows.len() {
            let mut next = Some(start).filter(|&index| reached_from[index] == UNSEEN);
            while let Some(index) = next {
                reached_from[index] = start;
                path.push(index);
                let row = &mut self.rows[index];
                row.parent = row.parent.filter(|&parent| reached_from[parent] != start);
                next = row.parent.filter(|&parent| reached_from[parent] == UNSEEN);
            }
            while let Some(index) = path.pop() {
                self.rows[index].depth = self.rows[index]
                    .parent
                    .map_or(0, |parent| self.rows[parent].depth + 1);
                self.downward.push(index);
            }
        }
    }

    fn count_pending(&mut self, runtime: &dyn Runtime, now: Millis) {
        for &index in self.downward.iter().rev() {
            let row = &mut self.rows[index];
            row.pending =
                !row.superseded && row.run.flaw.is_none() && is_pending(&row.run, runtime, now);
            let below = row.pending_descendants + u32::from(row.pending);
            if let Some(parent) = row.parent {
                self.rows[parent].pending_descendants += below;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::clock::{HOUR, MINUTE};
    use crate::testing::*;

    #[test]
    fn pending_descendants_are_counted_through_settled_rows() {
        let report = report(
            up(),
            [
                announce("lead").yielded(MINUTE),
                announce("middle").under("lead").settled(MINUTE),
                announce("live").under("middle"),
                announce("uncleaned").under("middle").ended(0),
                announce("stale").under("middle").running(3 * HOUR),
            ],
        );
        let counts: Vec<_> = report
            .rows
            .iter()
            .map(|row| row.pending_descendants)
            .collect();
        assert_eq!(counts, [2, 2, 0, 0, 0]);
    }

    #[test]
    fn only_the_newest_generation_is_kept() {
        let resumed = Run {
            run_id: "new".into(),
            generation: 2,
            ..announce("a")
        };
        let report = report(up(), [resumed, announce("a").yielded(HOUR)]);
        assert_eq!(report.rows.len(), 1);
        assert_eq!(&*report.rows[0].run.run_id, "new");
    }

    #[test]
    fn a_cycle_of_parents_is_cut_once() {
        let runs = [
            announce("a").under("b"),
            announce("b").under("a"),
            announce("own").under("own"),
        ];
        let parents: Vec<_> = report(up(), runs)
            .rows
            .iter()
            .map(|row| row.parent)
            .collect();
        assert_eq!(parents, [Some(1), None, None]);
    }

    #[test]
    fn a_very_deep_tree_needs_no_stack() {
        let chain = (0..20_000).map(|n| announce(&n.to_string()).under(&(n + 1).to_string()));
        let report = report(up(), chain);
        assert_eq!(
            (
                report.rows[0].depth,
                report.rows[19_999].pending_descendants
            ),
            (19_999, 19_999)
        );
    }
}

//! Arranges the runs as a forest, and counts each run's pending descendants. Nothing here recurses,
//! so a tree of any depth is safe.

use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashMapExt};

use super::{Counts, Id, Liveness, Report, Row, Run, Runtime, Snapshot};
use crate::support::clock::Millis;

/// A report whose rows are linked and counted, and not yet judged.
pub(super) fn build(snapshot: Arc<Snapshot>, runtime: &dyn Runtime, at: Millis) -> Report {
    let (mut rows, by_id) = newest_generations(&snapshot.runs);
    for row in &mut rows {
        row.liveness = match row.run.process {
            known @ (Liveness::Alive { .. } | Liveness::Gone) if row.run.is_nested() => known,
            _ => runtime.liveness(&row.run, &snapshot.context),
        };
    }
    let mut report = Report {
        gateway_life: runtime.gateway_life(&snapshot.context),
        snapshot,
        at,
        run_count: rows.partition_point(|row| !row.run.is_session()),
        rows,
        by_id,
        findings: Vec::new(),
        abandoned_findings: Vec::new(),
        counts: Counts::default(),
        restart: None,
        recheck_at: None,
        downward: Vec::new(),
        has_memory_inbox: runtime.has_memory_inbox(),
        siblings: Vec::new(),
        spawned: HashMap::new(),
        usage: OnceLock::new(),
    };
    list_siblings(&mut report);
    link_parents(&mut report);
    order_parents_first(&mut report);
    count_pending(&mut report, runtime);
    mark_owed(&mut report, runtime);
    report
}

/// One row for each stable id, sessions last, and the position of each id among those rows.
fn newest_generations(runs: &[Arc<Run>]) -> (Vec<Row>, HashMap<Id, usize>) {
    let mut by_id = HashMap::with_capacity(runs.len());
    let mut rows = Vec::<Row>::with_capacity(runs.len());
    let sessions = runs.iter().filter(|run| run.is_session());
    for run in runs.iter().filter(|run| !run.is_session()).chain(sessions) {
        let index = *by_id.entry(run.id.clone()).or_insert(rows.len());
        match rows.get_mut(index) {
            None => rows.push(Row::new(Arc::clone(run))),
            Some(row) if run.recency() > row.run.recency() => row.run = Arc::clone(run),
            Some(_) => {}
        }
    }
    (rows, by_id)
}

fn list_siblings(report: &mut Report) {
    let rows = &report.rows[..report.run_count];
    for (index, row) in rows.iter().enumerate() {
        match report.spawned.get(&row.run.requester) {
            Some(&list) => report.siblings[list as usize].push(index),
            None => {
                let list = report.siblings.len() as u32;
                report.spawned.insert(row.run.requester.clone(), list);
                report.siblings.push(vec![index]);
            }
        }
    }
    for siblings in &mut report.siblings {
        siblings.sort_by_key(|&index| rows[index].run.created_at);
    }
}

/// Makes the newest run in a session the parent of every run that the session spawned.
fn link_parents(report: &mut Report) {
    let rows = &report.rows[..report.run_count];
    let mut newest_in_session = HashMap::<&str, usize>::with_capacity(rows.len());
    let mut superseded = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        let newest = newest_in_session.entry(&row.run.session).or_insert(index);
        if *newest == index {
            // This is the first run seen in this session.
        } else if row.run.recency() > rows[*newest].run.recency() {
            superseded.push(std::mem::replace(newest, index));
        } else {
            superseded.push(index);
        }
    }
    let parent_of = |requester: &Id| {
        let session = || report.index_of(requester).filter(|&row| row >= rows.len());
        [newest_in_session.get(&**requester).copied(), session()]
    };
    let spawned = report.spawned.iter();
    let parents = Vec::from_iter(spawned.map(|(requester, &list)| (parent_of(requester), list)));
    let successor_of = |&index: &usize| (index, newest_in_session[&*rows[index].run.session]);
    let successors: Vec<_> = superseded.iter().map(successor_of).collect();
    for ([run, session], list) in parents {
        for index in run.into_iter().chain(session) {
            report.rows[index].children = Some(list);
        }
        for &child in &report.siblings[list as usize] {
            report.rows[child].parent = run;
        }
    }
    for (index, successor) in successors {
        report.rows[index].superseded = true;
        report.rows[index].successor = Some(successor);
    }
}

/// Lists parents before their children. A cycle of parents is cut at the link that closes it.
fn order_parents_first(report: &mut Report) {
    let rows = &mut report.rows[..report.run_count];
    // For each row, the row from which the walk that first reached it started.
    let mut reached_from = vec![None; rows.len()];
    let mut path = Vec::new();
    for start in 0..rows.len() {
        let mut next = Some(start);
        while let Some(index) = next
            && reached_from[index].is_none()
        {
            reached_from[index] = Some(start);
            path.push(index);
            let row = &mut rows[index];
            if row
                .parent
                .is_some_and(|parent| reached_from[parent] == Some(start))
            {
                row.parent = None;
            }
            next = row.parent;
        }
        while let Some(index) = path.pop() {
            rows[index].depth = rows[index]
                .parent
                .map_or(0, |parent| rows[parent].depth + 1);
            report.downward.push(index);
        }
    }
}

fn count_pending(report: &mut Report, runtime: &dyn Runtime) {
    for &index in report.downward.iter().rev() {
        let row = &mut report.rows[index];
        row.pending =
            !row.superseded && row.run.flaw.is_none() && is_pending(&row.run, runtime, report.at);
        let pending_in_subtree = row.pending_descendants + u32::from(row.pending);
        if let Some(parent) = row.parent {
            report.rows[parent].pending_descendants += pending_in_subtree;
        }
    }
    for session in report.sessions() {
        let children = report.children(session).map(|child| &report.rows[child]);
        report.rows[session].pending_descendants = children
            .map(|child| child.pending_descendants + u32::from(child.pending))
            .sum();
    }
}

/// Whether the run counts among its ancestors' pending descendants.
fn is_pending(run: &Run, runtime: &dyn Runtime, now: Millis) -> bool {
    if run.is_over() || run.is_yielded() {
        return run.closed_at.is_none();
    }
    run.is_unended() && runtime.stale_at(run).is_none_or(|stale| now <= stale)
}

fn mark_owed(report: &mut Report, runtime: &dyn Runtime) {
    for index in 0..report.rows.len() {
        let row = &mut report.rows[index];
        row.wake = runtime.pending_wake(&row.run).map(Box::new);
        if !row.run.owes_result() {
            continue;
        }
        let is_owed = runtime.is_awaited(report, index);
        let row = &mut report.rows[index];
        row.owed = is_owed;
        let deadline = runtime.delivery_deadline(&row.run);
        row.delivery_deadline = deadline.filter(|_| !row.run.is_nested());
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

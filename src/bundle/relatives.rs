//! Which runs go into a bundle: the named ones, and all that their verdicts can depend on.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use crate::model::{Code, Report, Run};

/// A top-level session can have years of settled runs. Those nearest in time are enough.
const SETTLED_SIBLINGS: usize = 100;

/// The rows of the named runs, their ancestors and their siblings, and of the descendants of each.
/// The sessions above them are included.
pub fn of(report: &Report, named: &[usize]) -> BTreeSet<usize> {
    // A session can be used again, so several runs may have worked in it.
    let mut reused: HashMap<&str, Vec<usize>> = HashMap::default();
    for (index, row) in report.runs().iter().enumerate() {
        if let Some(successor) = row.successor {
            reused
                .entry(&row.run.session)
                .or_default()
                .extend([index, successor]);
        }
    }
    let mut chosen = BTreeSet::new();
    let mut seen_sessions = HashSet::default();
    let mut unvisited = named.to_vec();
    unvisited.extend(
        named
            .iter()
            .flat_map(|&index| earlier_failures(report, index)),
    );
    while let Some(index) = unvisited.pop() {
        if !chosen.insert(index) {
            continue;
        }
        let run = report.run(index);
        let own_run = (!run.is_session()).then_some(index);
        for (session, owner) in [
            (&run.session, own_run),
            (&run.requester, report.rows[index].parent),
        ] {
            if session.is_empty() || !seen_sessions.insert(session) {
                continue;
            }
            match owner {
                Some(owner) => {
                    unvisited.push(owner);
                    unvisited.extend(reused.get(&**session).into_iter().flatten());
                    unvisited.extend(report.spawned_by(session));
                }
                None => {
                    unvisited.extend(report.session_of(index));
                    unvisited.extend(top_level_runs(report, session, run));
                }
            }
        }
    }
    chosen
}

/// A series of failures can have several parents.
fn earlier_failures(report: &Report, index: usize) -> Vec<usize> {
    let Some(series) = report
        .finding_of(index)
        .filter(|finding| finding.code == Code::FailingAgain)
    else {
        return Vec::new();
    };
    let is_in_series = |run: &Run| run.created_at >= series.since && run.error().is_some();
    let rows = (0..report.runs().len()).filter(|&row| is_in_series(report.run(row)));
    rows.rev().take(SETTLED_SIBLINGS).collect()
}

/// The runs of a top-level session that can matter to `run`, which is one of them or the session itself.
fn top_level_runs(report: &Report, session: &str, run: &Run) -> Vec<usize> {
    let is_always_needed = |sibling: usize| {
        let is_in_group = run.group().is_some() && report.run(sibling).group() == run.group();
        !report.rows[sibling].settled || is_in_group
    };
    let siblings = report.spawned_by(session).iter();
    let (mut needed, mut settled): (Vec<usize>, Vec<usize>) =
        siblings.partition(|&&sibling| is_always_needed(sibling));
    // A wake is due from the moment when the last sibling ended.
    needed.extend(
        settled
            .iter()
            .max_by_key(|&&sibling| report.run(sibling).ended_at()),
    );
    let moment = if run.is_session() {
        run.last_moment()
    } else {
        run.created_at
    };
    settled.sort_by_key(|&sibling| report.run(sibling).created_at.abs_diff(moment));
    needed.extend(settled.into_iter().take(SETTLED_SIBLINGS));
    needed
}

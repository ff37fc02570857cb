//! Finds the runs to act on when the operator names a group or a session.

use foldhash::HashSet;

use super::intent::{Intent, KillScope};
use crate::model::action::Action;
use crate::model::{Execution, Id, Report};

/// The members of a parent's group that a kill would change, queued ones first.
pub fn group_runs(report: &Report, requester: &str, group: &str) -> Vec<usize> {
    let mut rows = session_runs(report, requester);
    rows.retain(|&index| report.run(index).group() == Some(group));
    rows
}

/// The children of a session that a kill would change, queued ones first.
pub fn session_runs(report: &Report, session: &str) -> Vec<usize> {
    let mut rows = report.spawned_by(session).to_vec();
    rows.retain(|&index| {
        let mut descendants = report.descendants(index, |_| true);
        report.is_open(index) || descendants.any(|below| report.is_open(below))
    });
    rows.sort_by_key(|&index| report.run(index).execution != Execution::Queued);
    rows
}

/// Drops those members of one group that belong to an earlier job with the same name.
pub fn keep_latest_job(report: &Report, members: &mut Vec<usize>) {
    let job_of = |index: usize| report.run(index).collector()?.job;
    let latest = members.iter().filter_map(|&index| job_of(index)).max();
    members.retain(|&index| job_of(index) == latest);
}

/// Kills for the runs that have joined the scope of these intents since they were planned.
pub fn late_kills(report: &Report, planned: &[&Intent]) -> Vec<Intent> {
    let mut known: HashSet<&Id> = planned.iter().map(|intent| &intent.id).collect();
    let mut searched = HashSet::default();
    let mut kills = Vec::new();
    for intent in planned {
        let (Some(scope), Some(run)) = (intent.scope, report.find(&intent.id)) else {
            continue;
        };
        let group = run.group().filter(|_| scope == KillScope::Group);
        if !searched.insert((&run.requester, group)) {
            continue;
        }
        let rows = match group {
            Some(group) => group_runs(report, &run.requester, group),
            None => session_runs(report, &run.requester),
        };
        for run in rows.into_iter().map(|index| report.run(index)) {
            if known.insert(&run.id) {
                kills.push(Intent {
                    scope: Some(scope),
                    ..Intent::new(Action::Kill, run)
                });
            }
        }
    }
    kills
}

impl Report {
    /// Whether the run is queued, is running, or has stopped while its parent still waits for its end.
    pub fn is_open(&self, index: usize) -> bool {
        let row = &self.rows[index];
        let run = &row.run;
        let is_waiting = run.is_yielded() && run.completion.record.is_none();
        let is_current = !row.superseded && run.flaw.is_none() && !run.is_nested();
        is_current && (run.is_unended() || is_waiting || run.lacks_record())
    }
}

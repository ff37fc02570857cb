//! Follows a finding from one report to the next. The watchdog and the history both use it, so
//! they agree on where an incident begins and ends.

use foldhash::HashMap;

use crate::model::{Code, Finding, FindingState, Id, Report};
use crate::source::{Address, FindingKey};

#[derive(Clone, Debug, PartialEq)]
pub struct TrackedFinding {
    pub key: FindingKey,
    /// The run, and its siblings with the same fault. The finding can pass from one to the next.
    pub runs: Vec<Id>,
    pub session: Id,
    /// The code that it had when it was last seen.
    pub code: Code,
}

impl TrackedFinding {
    pub fn new(source: &Address, report: &Report, finding: &Finding) -> Self {
        let rows = report.same_fault_rows(finding.index);
        Self {
            key: FindingKey::new(source, &finding.id),
            runs: rows.iter().map(|&row| report.run(row).id.clone()).collect(),
            session: report.run(finding.index).session.clone(),
            code: finding.code,
        }
    }

    /// A finding that is absent from a report may only be deferred. This says whether it is over.
    pub fn is_resolved(&self, report: &Report) -> bool {
        let state_of = |run: &Id| report.finding_state(run, self.code);
        state_of(&self.key.run) == FindingState::Healthy
            && self
                .runs
                .iter()
                .all(|run| state_of(run) != FindingState::Deferred)
    }

    fn was_replaced(&self, report: &Report) -> bool {
        let row = report.index_of(&self.key.run);
        row.is_none_or(|row| report.rows[row].superseded)
    }
}

/// For each finding of the report, the position in `known` of the finding that it continues.
/// No position is given twice.
pub fn match_findings(known: &[&TrackedFinding], report: &Report) -> Vec<Option<usize>> {
    let mut by_run = HashMap::default();
    let mut by_sibling = HashMap::default();
    let mut by_session = HashMap::default();
    for (position, tracked) in known.iter().enumerate() {
        by_run.insert(&tracked.key.run, position);
        by_sibling.extend(tracked.runs.iter().map(|run| (run, position)));
        // On a release without stable ids, only the session identifies a resumed run.
        if tracked.was_replaced(report) {
            by_session.insert((&tracked.session, tracked.code), position);
        }
    }
    type FindKnown<'a> = &'a dyn Fn(&Finding) -> Option<usize>;
    let lookups: [FindKnown; 3] = [
        &|finding| by_run.get(&finding.id).copied(),
        &|finding| by_sibling.get(&finding.id).copied(),
        &|finding| {
            let session = &report.run(finding.index).session;
            by_session.get(&(session, finding.code)).copied()
        },
    ];
    let mut matches = vec![None; report.findings.len()];
    let mut is_taken = vec![false; known.len()];
    for lookup in lookups {
        for (finding, matched) in report.findings.iter().zip(&mut matches) {
            if matched.is_none()
                && let Some(position) = lookup(finding)
                && !is_taken[position]
            {
                is_taken[position] = true;
                *matched = Some(position);
            }
        }
    }
    matches
}

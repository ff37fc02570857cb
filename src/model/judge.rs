//! Turns a snapshot into a report, by the rules of its runtime.
//!
//! Children are judged before their parents. A run that only waits on a faulty run gets no finding
//! of its own: it joins the finding of its cause.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;

use super::rule::{Case, Check, Diagnosis, Rule, RuleCache};
use super::{
    Code, Execution, Finding, Id, Needs, Report, Runtime, Snapshot, Verdict, cut_off,
    handover_rules, outcome_rules, planner, progress_rules, tree,
};
use crate::support::clock::Millis;
use crate::support::text::{clip, count};

/// How many of the blocked runs a finding's summary names.
const NAMED_RUNS: usize = 3;
/// The rules of a source's runtime are about its own records, which a nested run lacks.
const NESTED_RULES: &[Rule] = &[
    handover_rules::unreported,
    progress_rules::needs_approval,
    progress_rules::looping,
    progress_rules::stalled,
];

pub fn judge(snapshot: Arc<Snapshot>, runtime: &dyn Runtime, at: Millis) -> Report {
    let mut report = tree::build(snapshot, runtime, at);
    cut_off::mark(&mut report, runtime);
    let cache = RuleCache::default();
    judge_rows(&mut report, runtime, &cache);
    join_blocked_batches(&mut report);
    report.recheck_at = next_change(&report, runtime, &cache);
    sort_findings(&mut report);
    complete_findings(&mut report, runtime);
    count_rows(&mut report);
    report
}

/// What a row's descendants mean for it.
#[derive(Clone, Copy, Default)]
struct Subtree {
    /// One of them is still making progress without an operator.
    has_progress: bool,
    /// The worst finding that keeps one of them from reporting, with its position in `findings`.
    blocked_by: Option<(Verdict, usize)>,
}

fn judge_rows(report: &mut Report, runtime: &dyn Runtime, cache: &RuleCache) {
    let mut subtrees = vec![Subtree::default(); report.rows.len()];
    let upward = report.downward.iter().rev().copied();
    for index in Vec::from_iter(upward.chain(report.sessions())) {
        let mut below = Subtree::default();
        for child in report.children(index) {
            let branch = with_its_root(report, child, subtrees[child]);
            below.has_progress |= branch.has_progress;
            below.blocked_by = below.blocked_by.max(branch.blocked_by);
        }
        subtrees[index] = below;
        judge_row(report, runtime, index, below, cache);
    }
}

/// Adds the row itself to what is known of its descendants.
fn with_its_root(report: &Report, index: usize, below: Subtree) -> Subtree {
    let row = &report.rows[index];
    let has_not_reported = !row.superseded
        && (row.pending || row.run.is_unended() || row.run.lacks_record() || row.owed);
    let mut subtree = below;
    if row.pending_descendants == 0 {
        subtree.blocked_by = None;
    }
    match row.finding {
        _ if !has_not_reported => {}
        Some(finding) => subtree.blocked_by = subtree.blocked_by.max(Some((row.verdict, finding))),
        // A result that was handed to a wake makes no progress: it only waits for its siblings.
        None => subtree.has_progress |= !row.run.is_handed_off(),
    }
    subtree
}

fn judge_row(
    report: &mut Report,
    runtime: &dyn Runtime,
    index: usize,
    below: Subtree,
    cache: &RuleCache,
) {
    let row = &report.rows[index];
    // A run whose session was reused is history, unless it still owes a result, says that it
    // runs, or has a flaw.
    let is_history = row.superseded && !row.owed && !row.run.is_unended() && row.run.flaw.is_none();
    if row.finding.is_some() {
        return;
    }
    if let Some((_, finding)) = below.blocked_by
        && !is_history
        && !below.has_progress
        && row.waits_on_descendants()
    {
        let code = if row.pending_descendants == 0 {
            Code::NeverWoken
        } else {
            Code::BlockedAncestor
        };
        return join_finding(report, finding, index, code);
    }
    let case = Case {
        report,
        index,
        row,
        run: &row.run,
        context: report.context(),
        has_progress_below: below.has_progress,
        cache,
    };
    let mut deferred = row.deferred;
    let rules = if is_history {
        [runtime.replaced_rules(), &[]]
    } else if row.run.is_nested() {
        [NESTED_RULES, outcome_rules::RULES]
    } else if row.run.is_session() {
        [runtime.session_rules(), outcome_rules::RULES]
    } else if runtime.was_stopped(report, index) {
        [runtime.rules(), &[]]
    } else {
        [runtime.rules(), outcome_rules::RULES]
    };
    for rule in rules.into_iter().flatten() {
        match rule(&case) {
            Check::Fault(fault) if case.context.is_dismissed(&row.run.id, fault.code) => {}
            Check::Fault(diagnosis) => return add_finding(report, index, diagnosis),
            Check::Deferred(codes) => codes.iter().for_each(|&code| deferred.insert(code)),
            Check::Healthy => {}
        }
    }
    report.rows[index].deferred = deferred;
}

fn add_finding(report: &mut Report, index: usize, diagnosis: Diagnosis) {
    let position = report.findings.len();
    report.findings.push(Finding {
        code: diagnosis.code,
        verdict: diagnosis.verdict,
        index,
        id: report.run(index).id.clone(),
        since: diagnosis.since,
        summary: diagnosis.sentence,
        blocks: Vec::new(),
        action: diagnosis.action,
        // `complete_findings` sets these two, once every row has been judged.
        needs: Ok(Needs::Either),
        audit_code: None,
    });
    join_finding(report, position, index, diagnosis.code);
    for (other, code) in diagnosis.also_affects {
        join_finding(report, position, other, code);
    }
}

/// Points a row to the finding at `position`, unless the row already has one.
fn join_finding(report: &mut Report, position: usize, index: usize, code: Code) {
    let finding = &mut report.findings[position];
    let row = &mut report.rows[index];
    if row.finding.is_some() {
        return;
    }
    row.finding = Some(position);
    row.verdict = finding.verdict;
    row.code = Some(code);
    if index != finding.index {
        finding.blocks.push(index);
    }
}

/// A wake waits for every sibling. If only faulty siblings are left, the finished results are stuck too.
fn join_blocked_batches(report: &mut Report) {
    let mut causes = HashMap::<Id, Option<usize>>::default();
    for index in 0..report.rows.len() {
        let run = report.run(index);
        if report.rows[index].wake.is_none() || !run.is_handed_off() || !report.is_owed(index) {
            continue;
        }
        let cause = causes
            .entry(run.requester.clone())
            .or_insert_with(|| finding_that_holds_wake(report, &run.requester));
        if let Some(finding) = *cause {
            join_finding(report, finding, index, Code::BatchBlocked);
        }
    }
}

/// The worst finding among the runs that hold up a session's wake, if every one of them has a finding.
fn finding_that_holds_wake(report: &Report, session: &str) -> Option<usize> {
    let mut worst = None;
    for &index in report.spawned_by(session) {
        let row = &report.rows[index];
        if row.holds_wake() {
            worst = worst.max(Some((row.verdict, row.finding?)));
        }
    }
    worst.map(|(_, finding)| finding)
}

/// When the passing of time alone could next change a verdict or a count.
fn next_change(report: &Report, runtime: &dyn Runtime, cache: &RuleCache) -> Option<Millis> {
    let stale_times = report
        .rows
        .iter()
        .filter_map(|row| runtime.stale_at(&row.run));
    let next_stale = stale_times.filter(|&stale| stale >= report.at).min();
    let just_after_stale = next_stale.map(|stale| stale + 1);
    just_after_stale
        .into_iter()
        .chain(cache.recheck_at.get())
        .min()
}

impl Finding {
    /// A sort key that puts the most harmful finding first.
    pub fn harm_order(&self) -> impl Ord + use<> {
        let blocked = self.blocks.len();
        (Reverse((self.verdict, blocked)), self.code, self.since)
    }
}

fn sort_findings(report: &mut Report) {
    report.findings.sort_by_key(Finding::harm_order);
    for (position, finding) in report.findings.iter().enumerate() {
        for &index in finding.blocks.iter().chain([&finding.index]) {
            report.rows[index].finding = Some(position);
        }
    }
}

/// Adds to each finding what it blocks, and whether its remedy can work.
fn complete_findings(report: &mut Report, runtime: &dyn Runtime) {
    for position in 0..report.findings.len() {
        let finding = &report.findings[position];
        let blocked = describe_blocked_runs(report, &finding.blocks);
        let needs = planner::needs(runtime, report, finding.index, finding.action);
        let audit_code = runtime.audit_code(report, finding.index);
        let finding = &mut report.findings[position];
        finding.summary += &blocked;
        finding.needs = needs;
        finding.audit_code = audit_code;
    }
}

fn describe_blocked_runs(report: &Report, blocked: &[usize]) -> String {
    let named = blocked.iter().take(NAMED_RUNS);
    let names: Vec<_> = named
        .map(|&index| clip(report.run(index).public_name(), 40))
        .collect();
    let names = names.join(", ");
    match blocked.len() {
        0 => String::new(),
        1..=NAMED_RUNS => format!(" It blocks {names}."),
        all => format!(
            " It blocks {names} and {}.",
            count(all - NAMED_RUNS, "other run")
        ),
    }
}

/// Fills in the report's counts, and marks the rows under which something is still open.
fn count_rows(report: &mut Report) {
    let counts = &mut report.counts;
    for &index in report.downward.iter().rev() {
        let row = &mut report.rows[index];
        counts.runs += 1;
        counts.owed += usize::from(row.owed);
        counts.suspect += usize::from(row.verdict == Verdict::Suspect);
        counts.stranded += usize::from(row.verdict == Verdict::Stranded);
        match row.run.execution {
            _ if row.superseded => {}
            Execution::Running { .. } => counts.running += 1,
            Execution::Queued => counts.queued += 1,
            Execution::Yielded(_) => counts.yielded += 1,
            _ => {}
        }
        let is_unfinished = !row.superseded && (!row.run.is_over() || row.wake.is_some());
        if row.verdict != Verdict::Ok || row.pending || row.owed || is_unfinished {
            row.settled = false;
        }
        if let Some(parent) = row.parent
            && !row.settled
        {
            report.rows[parent].settled = false;
        }
    }
    for index in report.sessions() {
        let row = &report.rows[index];
        report.counts.suspect += usize::from(row.verdict == Verdict::Suspect);
        report.counts.stranded += usize::from(row.verdict == Verdict::Stranded);
        report.rows[index].settled = row.verdict == Verdict::Ok
            && !row.run.is_live()
            && report
                .children(index)
                .all(|child| report.rows[child].settled);
    }
}

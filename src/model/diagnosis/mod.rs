//! Why runs are stranded. Each rule is a function in its runtime's table, with a code in `code.rs`.
//!
//! Rows are judged leaves first. A run that only waits on a faulty one gets no finding of its own:
//! it joins the finding of its cause.

mod case;
mod code;

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use case::Memo;
pub use case::{Case, Diagnosis, Rule};
pub use code::Code;

use super::plan::Action;
use super::{DeliveryStatus, Id, Report, Row};
use crate::support::clock::Millis;
use crate::support::text::{clip, count};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    /// It may be fine, or the harm is done.
    Suspect,
    /// Nothing will move it, or get its result to its parent, without an operator.
    Stranded,
}

impl Verdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Suspect => "suspect",
            Self::Stranded => "stranded",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub code: Code,
    pub verdict: Verdict,
    /// The row of the run that causes it.
    pub index: usize,
    pub id: Id,
    pub since: Millis,
    /// Why, and what it blocks. It quotes agents' text, so it is not yet safe for a terminal.
    pub summary: String,
    /// The rows that point to this finding, besides its own.
    pub blocks: Vec<usize>,
    /// The remedy that clears it, applied to the run `id`.
    pub action: Action,
    pub needs: Needs,
    /// The code that OpenClaw's own audit gives the run.
    pub audit_code: Option<&'static str>,
}

/// The state that the gateway must be in for a remedy to take effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Needs {
    Either,
    GatewayUp,
    /// With the gateway up, the remedy is staged.
    GatewayDown,
}

/// What a row's children tell it.
#[derive(Clone, Copy, Default)]
struct Below {
    moving: bool,
    /// The gravest finding that keeps one of them from reporting.
    cause: Option<(Verdict, usize)>,
}

pub(super) fn diagnose(report: &mut Report) {
    let memo = Memo::default();
    let mut below = vec![Below::default(); report.rows.len()];
    for position in (0..report.downward.len()).rev() {
        let index = report.downward[position];
        let children = report
            .children(index)
            .map(|child| seen_from_above(report, child, below[child]));
        below[index] = children.fold(Below::default(), |all, one| Below {
            moving: all.moving || one.moving,
            cause: all.cause.max(one.cause),
        });
        judge(report, index, below[index], &memo);
    }
    join_blocked_batches(report);
    let stale = report
        .rows
        .iter()
        .filter_map(|row| report.runtime.stale_at(&row.run))
        .map(|stale| stale + 1);
    report.recheck_at = stale
        .filter(|&stale| stale > report.at)
        .chain(memo.recheck_at.get())
        .min();
    rank(report);
}

fn seen_from_above(report: &Report, index: usize, below: Below) -> Below {
    let row = &report.rows[index];
    let unreported =
        row.pending || row.run.is_unended() || row.run.lacks_record() || report.is_owed(index);
    let unreported = unreported && !row.superseded;
    let own = row
        .finding
        .filter(|_| unreported)
        .map(|finding| (row.verdict, finding));
    // A result that waits for a wake is only waiting for its siblings.
    let working = row.finding.is_none() && unreported && !row.run.is_handed_off();
    Below {
        moving: below.moving || working,
        cause: own.max(below.cause.filter(|_| row.pending_descendants > 0)),
    }
}

/// Whether only its descendants can move it on.
pub fn waits_on_descendants(row: &Row) -> bool {
    let deferred = row.pending_descendants > 0
        && row.run.owes_result()
        && row.run.delivery.status == DeliveryStatus::Pending;
    row.run.collector().is_none() && (row.run.is_yielded() || (deferred && row.pending))
}

fn judge(report: &mut Report, index: usize, below: Below, memo: &Memo) {
    let row = &report.rows[index];
    if row.finding.is_some() || (row.superseded && row.run.flaw.is_none()) {
        return;
    }
    if let Some((_, finding)) = below
        .cause
        .filter(|_| !below.moving && waits_on_descendants(row))
    {
        let code = if row.pending_descendants == 0 {
            Code::NeverWoken
        } else {
            Code::BlockedAncestor
        };
        return join(report, finding, index, code);
    }
    let context = report.context();
    let case = Case {
        report,
        index,
        row,
        run: &row.run,
        context,
        moving_below: below.moving,
        memo,
    };
    let Some(diagnosis) = report.runtime.rules().iter().find_map(|rule| rule(&case)) else {
        return;
    };
    let Diagnosis {
        code,
        verdict,
        since,
        mut sentence,
        action,
        needs,
        fellows,
    } = diagnosis;
    if let Some(why) = context
        .edits_refused
        .as_ref()
        .filter(|_| needs == Needs::GatewayDown)
    {
        sentence += &format!(" Only an edit clears it, and {why}.");
    }
    let (id, audit_code) = (row.run.id.clone(), report.runtime.audit_code(report, index));
    let finding = report.findings.len();
    report.findings.push(Finding {
        code,
        verdict,
        index,
        id,
        since,
        summary: sentence,
        blocks: Vec::new(),
        action,
        needs,
        audit_code,
    });
    for (member, code) in [(index, code)].into_iter().chain(fellows) {
        join(report, finding, member, code);
    }
}

/// A wake waits for every sibling, so where only faulty ones are left, its results share their fate.
fn join_blocked_batches(report: &mut Report) {
    let mut causes = foldhash::HashMap::<Id, Option<usize>>::default();
    for index in 0..report.rows.len() {
        let run = report.run(index);
        if run.wake.is_none() || !run.is_handed_off() || !report.is_owed(index) {
            continue;
        }
        let cause = causes.entry(run.requester.clone()).or_insert_with(|| {
            let siblings = report
                .requested_by(&run.requester)
                .iter()
                .map(|&sibling| &report.rows[sibling]);
            let faults = siblings
                .filter(|row| row.holds_wake())
                .map(|row| Some((row.verdict, row.finding?)));
            Some(faults.collect::<Option<Vec<_>>>()?.into_iter().max()?.1)
        });
        if let Some(finding) = *cause {
            join(report, finding, index, Code::BatchBlocked);
        }
    }
}

fn join(report: &mut Report, number: usize, index: usize, code: Code) {
    let (finding, row) = (&mut report.findings[number], &mut report.rows[index]);
    if row.finding.is_none() {
        (row.finding, row.verdict, row.code) = (Some(number), finding.verdict, Some(code));
        finding
            .blocks
            .extend(Some(index).filter(|&index| index != finding.index));
    }
}

/// Sorts the findings by harm, and ends each sentence with what it blocks.
fn rank(report: &mut Report) {
    const NAMED: usize = 3;
    report.findings.sort_by_key(|finding| {
        (
            Reverse(finding.verdict),
            Reverse(finding.blocks.len()),
            finding.code,
            finding.since,
        )
    });
    for (number, finding) in report.findings.iter_mut().enumerate() {
        for &index in finding.blocks.iter().chain([&finding.index]) {
            report.rows[index].finding = Some(number);
        }
        let names = finding
            .blocks
            .iter()
            .take(NAMED)
            .map(|&index| clip(report.rows[index].run.name(), 40));
        let names = names.collect::<Vec<_>>().join(", ");
        match finding.blocks.len() {
            0 => {}
            1..=NAMED => finding.summary += &format!(" It blocks {names}."),
            all => {
                finding.summary += &format!(
                    " It blocks {names} and {}.",
                    count(all - NAMED, "other run")
                )
            }
        }
    }
}

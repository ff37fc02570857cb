//! Sums the ledger's calls over a period.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::entry::LedgerEntry;
use crate::model::Id;
use crate::model::spending::{LedgerFacts, Period, Spending, SpentRun};
use crate::support::text::count;
use crate::transcript::prices::Prices;
use crate::transcript::usage::parts;

/// The calls that one report has counted, in this source or in an earlier one.
pub struct CountedCalls {
    /// A host counts its own calls, and knows by this that a new report has begun.
    pub report_id: u64,
    keys: HashSet<u64>,
}

impl CountedCalls {
    pub fn of_report(report_id: u64) -> Self {
        let keys = HashSet::default();
        Self { report_id, keys }
    }
}

impl Default for CountedCalls {
    fn default() -> Self {
        Self::of_report(uuid::Uuid::new_v4().as_u64_pair().0)
    }
}

/// A call that is in several transcripts counts for the oldest run that does not mark it as a copy.
pub fn summarize(
    entries: &[LedgerEntry],
    period: Period,
    prices: &Prices,
    counted: &mut CountedCalls,
) -> Spending {
    let mut counted_by_entry = Vec::from_iter(entries.iter().map(|entry| (entry, Vec::new())));
    counted_by_entry.sort_by_key(|(entry, _)| (entry.facts.created_at, &entry.facts.id));
    let counted = &mut counted.keys;
    counted.reserve(entries.iter().map(|entry| entry.account.calls.len()).sum());
    for copies in [false, true] {
        for (entry, calls) in &mut counted_by_entry {
            calls.extend(entry.account.calls.iter().filter(|call| {
                call.is_copy == copies && period.contains(call.at) && counted.insert(call.key)
            }));
        }
    }
    let facts = Vec::from_iter(counted_by_entry.iter().map(|(entry, _)| &entry.facts));
    let top_sessions = top_sessions(&facts);
    let runs: Vec<SpentRun> = counted_by_entry
        .par_iter()
        .filter(|(entry, calls)| !calls.is_empty() || is_listed_without_calls(entry, period))
        .map(|(entry, calls)| {
            let (session, session_label) = top_sessions[&entry.facts.session].clone();
            SpentRun {
                facts: entry.facts.clone(),
                session,
                session_label,
                is_deleted: entry.is_deleted,
                is_partial: entry.failure.is_some() || entry.account.fault.is_some(),
                parts: parts(calls.iter().copied(), Some(prices)),
            }
        })
        .collect();
    let partial = runs.iter().filter(|run| run.is_partial).count();
    let warning = format!(
        "the sums lack what could not be read of {}",
        count(partial, "transcript")
    );
    Spending {
        runs,
        warnings: Vec::from_iter((partial > 0).then_some(warning)),
        ..Spending::default()
    }
}

fn is_listed_without_calls(entry: &LedgerEntry, period: Period) -> bool {
    let facts = &entry.facts;
    let may_have_spent = entry.failure.is_some() && period.contains(facts.created_at);
    facts.end.is_some_and(|(at, _)| period.contains(at)) || may_have_spent
}

/// For each entry's session, the key and the label of the top-level session above it.
fn top_sessions(runs: &[&LedgerFacts]) -> HashMap<Id, (Id, Option<Box<str>>)> {
    let by_session: HashMap<&Id, &LedgerFacts> =
        runs.iter().map(|&run| (&run.session, run)).collect();
    let mut tops = HashMap::<Id, (Id, Option<Box<str>>)>::default();
    for run in runs {
        let mut path = HashSet::default();
        let mut session = &run.session;
        // The set of visited sessions also ends a cycle of parents.
        while !tops.contains_key(session)
            && path.insert(session)
            && let Some(parent) = by_session.get(session).and_then(|run| run.parent.as_ref())
        {
            session = parent;
        }
        let label = by_session.get(session).and_then(|run| run.label.clone());
        let top = tops
            .get(session)
            .cloned()
            .unwrap_or((session.clone(), label));
        tops.extend(
            path.into_iter()
                .map(|visited| (visited.clone(), top.clone())),
        );
    }
    tops
}

//! One run in the ledger.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use foldhash::HashMap;
use rayon::prelude::*;

use crate::model::spending::{EndKind, LedgerFacts};
use crate::model::{Flaw, Id, Run, Snapshot};
use crate::source::freshness::{Freshness, MISSING};
use crate::source::store::Store;
use crate::transcript::prices::Prices;
use crate::transcript::usage::{Account, UsageSum};

#[derive(Default)]
pub struct LedgerEntry {
    pub facts: LedgerFacts,
    pub account: Account,
    /// The store no longer lists the run.
    pub is_deleted: bool,
    /// Why the run's transcript could not be read just now.
    pub(super) failure: Option<String>,
    /// The label that may be stored. One that was taken from a prompt may not.
    stored_label: Option<Box<str>>,
    pub(super) is_unsaved: bool,
}

/// Brings the entries of the snapshot's runs up to date, on all cores. The other known entries stay as they are.
pub fn update(
    store: &dyn Store,
    prices: &Prices,
    known: Vec<LedgerEntry>,
    snapshot: &Snapshot,
) -> Vec<LedgerEntry> {
    let mut known: HashMap<Id, LedgerEntry> = known
        .into_iter()
        .map(|entry| (entry.facts.id.clone(), entry))
        .collect();
    let runs = Vec::from_iter(newest_generations(snapshot.runs.iter()).into_values());
    let mut entries = Vec::from_iter(
        runs.iter()
            .map(|run| known.remove(&run.id).unwrap_or_default()),
    );
    let work = entries.par_iter_mut().zip(runs).with_max_len(8);
    work.for_each(|(entry, run)| {
        entry.update(store, run, &mut Freshness::default());
        let last_call = entry.account.calls.last();
        if snapshot.context.has_cut_off(run) && !run.is_session() {
            let stopped_at = last_call.map_or(0, |call| call.at).max(run.last_moment());
            entry.facts.end = Some((stopped_at, EndKind::CutOff));
        }
        let unreported = last_call.filter(|call| call.reported_cost.is_none());
        if let Some(model) = unreported.and_then(|call| call.model.as_ref()) {
            prices.prepare(model);
        }
    });
    for mut deleted in known.into_values() {
        deleted.drop_moved_calls(store);
        entries.push(deleted);
    }
    entries
}

/// The generations of a run share its id and its transcript.
pub fn newest_generations<'a>(
    runs: impl Iterator<Item = &'a Arc<Run>>,
) -> HashMap<&'a Id, &'a Arc<Run>> {
    let mut newest = HashMap::<&Id, &Arc<Run>>::default();
    for run in runs {
        let kept = newest.entry(&run.id).or_insert(run);
        if run.recency() > kept.recency() {
            *kept = run;
        }
    }
    newest
}

impl LedgerEntry {
    pub(super) fn stored(facts: LedgerFacts, account: Account) -> Self {
        Self {
            stored_label: facts.label.clone(),
            facts,
            account,
            is_deleted: true,
            ..Self::default()
        }
    }

    /// If a session of a run is deleted, the sessions that continue it become another run, and count there.
    pub fn drop_moved_calls(&mut self, store: &dyn Store) {
        let is_moved =
            |session: &Id| (store.run_of_session(session)).is_some_and(|run| run != self.facts.id);
        self.is_unsaved |= self.account.drop_sessions(is_moved);
    }

    /// Reads what is new in the run's transcript.
    pub fn update(&mut self, store: &dyn Store, run: &Run, freshness: &mut Freshness) {
        self.drop_moved_calls(store);
        let stored_before = self.stored_facts();
        let was_kept = self.is_worth_keeping();
        self.is_deleted = false;
        let mut has_transcript = false;
        let read = freshness.read(store, run, |events| match events {
            Some(events) => {
                has_transcript = true;
                self.account.update(run, events)
            }
            // A runtime can delete a transcript before its run. What the run spent stays spent.
            None if was_kept || !run.has_worked() => Ok(false),
            None => bail!(MISSING),
        });
        // A row that has lost its record or its transcript knows less than the ledger does.
        let knows_less = match run.flaw.as_deref() {
            None => false,
            Some(Flaw::TaskOnly) => true,
            Some(_) => !has_transcript,
        };
        if !knows_less || !was_kept {
            self.facts = LedgerFacts::of(run);
            self.facts.summed_sessions = store.summed_sessions(run);
            self.stored_label = run.public_label().map(Into::into);
        }
        self.failure = read.as_ref().err().map(|error| format!("{error:#}"));
        self.is_unsaved |= (was_kept || self.is_worth_keeping())
            && (read.unwrap_or(false) || self.stored_facts() != stored_before);
    }

    /// The usage of the run that the entry was last updated with. It is an error if that is unknown.
    pub fn sum(&self, store: &dyn Store, run: &Run, prices: Option<&Prices>) -> Result<UsageSum> {
        if let Some(cause) = self.failure.as_ref().or(self.account.fault.as_ref()) {
            bail!("{cause}");
        }
        ensure!(self.account.is_read() || run.flaw.is_none(), MISSING);
        let mut sum = self.account.sum(prices);
        store.complete_usage(run, &mut sum.usage);
        Ok(sum)
    }

    pub fn has_calls(&self) -> bool {
        !self.account.calls.is_empty()
    }

    /// A run that failed at its first call has spent nothing, and still counts as failed.
    fn is_worth_keeping(&self) -> bool {
        self.has_calls() || (self.account.is_read() && self.facts.end.is_some())
    }

    /// Whether the entry could be dropped, and made again later without reading old text.
    pub fn is_restorable(&self) -> bool {
        !self.is_unsaved && (self.is_worth_keeping() || !self.account.is_read())
    }

    pub(super) fn stored_facts(&self) -> LedgerFacts {
        LedgerFacts {
            label: self.stored_label.clone(),
            ..self.facts.clone()
        }
    }
}

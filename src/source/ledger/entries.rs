//! The ledger's file, and the entry of one run in it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use rusqlite::{Connection, named_params};

use super::account::Account;
use crate::model::spending::LedgerFacts;
use crate::model::{Id, Run};
use crate::source::excluded::ExcludedProjects;
use crate::source::freshness::MISSING;
use crate::source::store::Store;
use crate::storage::own_database::OwnFormat;

const FORMAT: OwnFormat = OwnFormat {
    name: "ledger",
    migrations: &["CREATE TABLE accounts (
        source TEXT NOT NULL,
        run TEXT NOT NULL,
        facts TEXT NOT NULL,
        account TEXT NOT NULL,
        PRIMARY KEY (source, run)
    ) STRICT"],
};

/// Without a file, nothing is remembered.
#[derive(Clone, Debug, Default)]
pub struct CostLedger {
    pub path: Option<PathBuf>,
    pub is_recording: bool,
    /// What was recorded before a project was excluded is left out too.
    pub excluded_projects: ExcludedProjects,
}

/// One run in the ledger.
#[derive(Default)]
pub struct LedgerEntry {
    pub facts: LedgerFacts,
    pub(super) account: Account,
    /// The store no longer lists the run.
    pub is_deleted: bool,
    /// Why its transcript could not be read just now.
    pub(super) failure: Option<String>,
    /// The label that may be stored. One that was taken from a prompt may not.
    stored_label: Option<Box<str>>,
    is_unsaved: bool,
}

impl CostLedger {
    /// The store's entries whose ids `is_wanted` accepts. Each counts as deleted until it is updated.
    pub fn load(
        &self,
        store: &dyn Store,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<LedgerEntry>> {
        self.read(store, |connection, source| {
            let mut query = connection.prepare("SELECT run FROM accounts WHERE source = ?")?;
            let ids = query.query_map([source], |row| row.get::<_, Id>("run"))?;
            let mut ids = ids.collect::<Result<Vec<Id>, _>>()?;
            ids.retain(|id| is_wanted(id));
            let mut entries = read_entries(connection, source, ids.iter())?;
            entries.retain(|entry| !self.excluded_projects.has(entry.facts.project.as_deref()));
            Ok(entries)
        })
    }

    /// Reads what these runs have added to their transcripts, and saves it.
    pub fn record(&self, store: &dyn Store, runs: &[Arc<Run>]) -> Result<()> {
        let known = self.read(store, |connection, source| {
            read_entries(connection, source, runs.iter().map(|run| &run.id))
        })?;
        self.save(store, &update(store, known, runs.iter()))
    }

    fn read(
        &self,
        store: &dyn Store,
        read: impl FnOnce(&Connection, &str) -> Result<Vec<LedgerEntry>>,
    ) -> Result<Vec<LedgerEntry>> {
        let Some(path) = &self.path else {
            return Ok(Vec::new());
        };
        let source = store.address().to_string();
        let entries = FORMAT.read(path, |connection| read(connection, &source))?;
        Ok(entries.unwrap_or_default())
    }

    /// Each row is whole in itself, so it does no harm if another process writes the same one.
    pub fn save(&self, store: &dyn Store, entries: &[LedgerEntry]) -> Result<()> {
        let mut unsaved = entries.iter().filter(|entry| entry.is_unsaved).peekable();
        let Some(path) = self
            .path
            .as_ref()
            .filter(|_| self.is_recording && unsaved.peek().is_some())
        else {
            return Ok(());
        };
        FORMAT.write(path, None, |connection| {
            let sql = "INSERT OR REPLACE INTO accounts VALUES (:source, :run, :facts, :account)";
            let mut insert = connection.prepare(sql)?;
            for entry in unsaved {
                insert.execute(named_params! {
                    ":source": store.address().to_string(),
                    ":run": entry.facts.id,
                    ":facts": serde_json::to_string(&entry.stored_facts())?,
                    ":account": serde_json::to_string(&entry.account)?,
                })?;
            }
            Ok(())
        })
    }
}

fn read_entries<'a>(
    connection: &Connection,
    source: &str,
    ids: impl Iterator<Item = &'a Id>,
) -> Result<Vec<LedgerEntry>> {
    let sql = "SELECT facts, account FROM accounts WHERE source = ? AND run = ?";
    let mut query = connection.prepare(sql)?;
    let mut entries = Vec::new();
    for id in ids {
        if let Some(row) = query.query((source, id))?.next()? {
            let facts: LedgerFacts = serde_json::from_str(row.get_ref("facts")?.as_str()?)?;
            entries.push(LedgerEntry {
                account: serde_json::from_str(row.get_ref("account")?.as_str()?)?,
                stored_label: facts.label.clone(),
                facts,
                is_deleted: true,
                ..LedgerEntry::default()
            });
        }
    }
    Ok(entries)
}

/// Brings the entries of these runs up to date, on all cores. The other known entries stay as they are.
pub fn update<'a>(
    store: &dyn Store,
    known: Vec<LedgerEntry>,
    runs: impl Iterator<Item = &'a Arc<Run>>,
) -> Vec<LedgerEntry> {
    let mut known: HashMap<Id, LedgerEntry> = known
        .into_iter()
        .map(|entry| (entry.facts.id.clone(), entry))
        .collect();
    let mut newest_first: Vec<&Arc<Run>> = runs.collect();
    newest_first.sort_by(|one, other| other.recency().cmp(&one.recency()));
    let mut seen = HashSet::default();
    newest_first.retain(|run| seen.insert(&run.id));
    let pairs: Vec<_> = newest_first
        .into_iter()
        .map(|run| (run, known.remove(&run.id).unwrap_or_default()))
        .collect();
    let mut entries: Vec<LedgerEntry> = pairs
        .into_par_iter()
        .map(|(run, entry)| entry.updated(store, run))
        .collect();
    entries.extend(known.into_values());
    entries
}

impl LedgerEntry {
    fn updated(mut self, store: &dyn Store, run: &Run) -> Self {
        let stored_before = self.stored_facts();
        let had_calls = !self.account.calls.is_empty();
        // A row that has lost its record knows less than the ledger does.
        if run.flaw.is_none() || !had_calls {
            self.facts = LedgerFacts::of(run);
            self.stored_label = run.public_label().map(Into::into);
        }
        self.is_deleted = false;
        let read = store.events(run).and_then(|events| match events {
            Some(events) => self.account.update(run, &*events),
            None if had_calls || !run.has_worked() => Ok(false),
            None => anyhow::bail!(MISSING),
        });
        let has_new_calls = read.unwrap_or_else(|error| {
            self.failure = Some(format!("{error:#}"));
            false
        });
        self.is_unsaved = (had_calls || !self.account.calls.is_empty())
            && (has_new_calls || self.stored_facts() != stored_before);
        self
    }

    fn stored_facts(&self) -> LedgerFacts {
        LedgerFacts {
            label: self.stored_label.clone(),
            ..self.facts.clone()
        }
    }
}

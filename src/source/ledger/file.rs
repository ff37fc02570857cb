//! The ledger's file.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use foldhash::HashSet;
use rusqlite::{Connection, Row, named_params};

use super::entry::LedgerEntry;
use crate::model::spending::LedgerFacts;
use crate::model::{Id, Snapshot};
use crate::source::address::Address;
use crate::source::excluded::ExcludedProjects;
use crate::source::store::Store;
use crate::storage::cache::CacheFile;
use crate::storage::own_database::OwnFormat;
use crate::storage::stamp::is_content_error;
use crate::support::clock::Millis;
use crate::transcript::Tokens;
use crate::transcript::prices::Prices;
use crate::transcript::usage::{Account, BilledCall};

const FORMAT: OwnFormat = OwnFormat {
    name: "ledger",
    migrations: &[
        "CREATE TABLE accounts (
            source TEXT NOT NULL,
            run TEXT NOT NULL,
            facts TEXT NOT NULL,
            account TEXT NOT NULL,
            PRIMARY KEY (source, run)
        ) STRICT",
        // A row of version 1 has its calls in the JSON of its account.
        "ALTER TABLE accounts ADD COLUMN calls BLOB",
    ],
};

/// The column `calls` has lists of calls to one model, in the `postcard` format. JSON would make a
/// report several times slower. The format has no names, so any change of it needs a migration.
type PackedCalls<'a> = Vec<(Option<&'a str>, Vec<PackedCall>)>;
type PackedCall = (u64, Millis, Tokens, Option<f64>, bool);

/// Without a file, nothing is remembered.
#[derive(Clone, Debug, Default)]
pub struct CostLedger {
    pub path: Option<PathBuf>,
    pub price_cache: Option<CacheFile>,
    pub is_recording: bool,
    /// What was recorded before a project was excluded is left out too.
    pub excluded_projects: ExcludedProjects,
}

impl CostLedger {
    /// All of the store's entries. Each counts as deleted until it is updated.
    pub fn load_all(&self, address: &Address) -> Result<Vec<LedgerEntry>> {
        self.read(address, |connection, source| {
            let mut query = connection.prepare("SELECT * FROM accounts WHERE source = ?")?;
            query.query_and_then([source], read_entry)?.collect()
        })
    }

    pub fn load<'a>(
        &self,
        store: &dyn Store,
        ids: impl Iterator<Item = &'a Id>,
    ) -> Result<Vec<LedgerEntry>> {
        self.read(store.address(), |connection, source| {
            read_entries(connection, source, ids)
        })
    }

    /// The entries of the runs whose records the store no longer has.
    pub fn load_deleted(&self, store: &dyn Store, snapshot: &Snapshot) -> Result<Vec<LedgerEntry>> {
        self.read(store.address(), |connection, source| {
            let mut query = connection.prepare("SELECT run FROM accounts WHERE source = ?")?;
            let ids = query.query_map([source], |row| row.get::<_, String>("run").map(Id::from))?;
            let mut ids = ids.collect::<Result<HashSet<Id>, _>>()?;
            for run in snapshot.runs.iter().filter(|run| run.flaw.is_none()) {
                ids.remove(&run.id);
            }
            read_entries(connection, source, ids.iter())
        })
    }

    /// Those of the stores that have an entry. A ledger that cannot be read has none.
    pub fn known_stores(&self, stores: Vec<Address>) -> Vec<Address> {
        let read = |connection: &Connection| {
            let mut query = connection.prepare("SELECT 1 FROM accounts WHERE source = ?")?;
            let is_known = |store: &Address| query.exists([store.to_string()]).unwrap_or(false);
            Ok(stores.into_iter().filter(is_known).collect())
        };
        let path = self.path.as_ref();
        let known = path.and_then(|path| FORMAT.read(path, read).ok()?);
        known.unwrap_or_default()
    }

    fn read(
        &self,
        address: &Address,
        read: impl FnOnce(&Connection, &str) -> Result<Vec<LedgerEntry>>,
    ) -> Result<Vec<LedgerEntry>> {
        let Some(path) = &self.path else {
            return Ok(Vec::new());
        };
        let source = address.to_string();
        let entries = FORMAT.read(path, |connection| read(connection, &source))?;
        let mut entries = entries.unwrap_or_default();
        entries.retain(|entry| !self.excluded_projects.has(entry.facts.project.as_deref()));
        Ok(entries)
    }

    fn recorded_path(&self) -> Option<&PathBuf> {
        self.path.as_ref().filter(|_| self.is_recording)
    }

    /// Like [`Self::write`], and marks the entries as saved.
    pub fn save<'a>(
        &self,
        store: &dyn Store,
        entries: impl Iterator<Item = &'a mut LedgerEntry>,
    ) -> Result<()> {
        let entries = Vec::from_iter(entries);
        self.write(store, entries.iter().map(|entry| &**entry))?;
        if self.recorded_path().is_some() {
            for entry in entries {
                entry.is_unsaved = false;
            }
        }
        Ok(())
    }

    /// Each row is whole in itself, so it does no harm if another process writes the same one.
    pub fn write<'a>(
        &self,
        store: &dyn Store,
        entries: impl Iterator<Item = &'a LedgerEntry>,
    ) -> Result<()> {
        let unsaved = Vec::from_iter(entries.filter(|entry| entry.is_unsaved));
        let Some(path) = self.recorded_path().filter(|_| !unsaved.is_empty()) else {
            return Ok(());
        };
        let source = store.address().to_string();
        FORMAT.write(path, None, |connection| {
            let mut insert = connection.prepare(
                "INSERT OR REPLACE INTO accounts VALUES (:source, :run, :facts, :account, :calls)",
            )?;
            for entry in &unsaved {
                insert.execute(named_params! {
                    ":source": source,
                    ":run": entry.facts.id.as_str(),
                    ":facts": serde_json::to_string(&entry.stored_facts())?,
                    ":account": serde_json::to_string(&entry.account)?,
                    ":calls": encode_calls(&entry.account.calls)?,
                })?;
            }
            Ok(())
        })
    }

    /// Whoever records also keeps the caches. A store's cache would hold the excluded projects too.
    pub fn save_caches(&self, store: &dyn Store, prices: &Prices) {
        if let Some(cache) = self.price_cache.as_ref().filter(|_| self.is_recording) {
            prices.list.save_cache(cache);
            if self.excluded_projects.0.is_empty() {
                store.save_cache();
            } else {
                cache.remove_others();
            }
        }
    }
}

/// If a load has failed for a passing cause, such as a lock, a write would replace rows that know more.
/// After damage, the write moves the file aside.
pub fn may_write_after<T>(load: &Result<T>) -> bool {
    load.as_ref().err().is_none_or(is_content_error)
}

fn read_entries<'a>(
    connection: &Connection,
    source: &str,
    ids: impl Iterator<Item = &'a Id>,
) -> Result<Vec<LedgerEntry>> {
    let mut query = connection.prepare("SELECT * FROM accounts WHERE source = ? AND run = ?")?;
    let mut entries = Vec::new();
    for id in ids {
        if let Some(row) = query.query((source, id.as_str()))?.next()? {
            entries.push(read_entry(row)?);
        }
    }
    Ok(entries)
}

fn read_entry(row: &Row) -> Result<LedgerEntry> {
    let facts: LedgerFacts = serde_json::from_str(row.get_ref("facts")?.as_str()?)?;
    let mut account: Account = serde_json::from_str(row.get_ref("account")?.as_str()?)?;
    if let Some(calls) = row.get_ref("calls")?.as_blob_or_null()? {
        account.calls = decode_calls(calls).context("the calls of a run are damaged")?;
    }
    Ok(LedgerEntry::stored(facts, account))
}

fn encode_calls(calls: &[BilledCall]) -> postcard::Result<Vec<u8>> {
    let mut stored = PackedCalls::new();
    for of_model in calls.chunk_by(|one, next| one.model == next.model) {
        let fields = |call: &BilledCall| {
            (
                call.key,
                call.at,
                call.tokens,
                call.reported_cost,
                call.is_copy,
            )
        };
        let model = of_model[0].model.as_deref();
        stored.push((model, of_model.iter().map(fields).collect()));
    }
    postcard::to_stdvec(&stored)
}

fn decode_calls(bytes: &[u8]) -> postcard::Result<Vec<BilledCall>> {
    let mut calls = Vec::new();
    for (model, stored) in postcard::from_bytes::<PackedCalls>(bytes)? {
        let model = model.map(Arc::from);
        calls.reserve(stored.len());
        for (key, at, tokens, reported_cost, is_copy) in stored {
            calls.push(BilledCall {
                key,
                at,
                model: model.clone(),
                tokens,
                reported_cost,
                is_copy,
            });
        }
    }
    Ok(calls)
}

//! A bundle as read-only sources. It comes from a stranger, so everything in it is checked.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::archive::{self, BundleFiles};
use super::contents::{
    self, BundleManifest, MANIFEST_FILE, MAX_RUNS, MAX_SOURCES, STATE_FILE, SourceCopy, VERSION,
};
use super::migration;
use crate::model::activity::{LogCursor, LogPage};
use crate::model::detail::Detail;
use crate::model::plan::{Plan, Request};
use crate::model::{Run, Snapshot};
use crate::source::entry::Entry;
use crate::source::{Address, Hint, HostReads, Opened, Refused, Source};
use crate::support::clock::Millis;

/// Sums of times and counts below this cannot overflow.
const MAX_NUMBER: u128 = 1 << 53;

#[derive(Clone)]
pub struct OpenedBundle {
    /// The time at which it was made.
    pub at: Millis,
    pub sources: Vec<Opened>,
}

impl fmt::Debug for OpenedBundle {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let addresses = self.sources.iter().map(Opened::address);
        formatter.debug_list().entries(addresses).finish()
    }
}

impl OpenedBundle {
    pub fn open(path: &Path) -> Result<Self> {
        let address = Address::local(Address::BUNDLE, path);
        Self::read(&address).with_context(|| format!("cannot open the bundle {}", path.display()))
    }

    fn read(address: &Address) -> Result<Self> {
        let files = archive::read(&address.dir)?;
        let manifest: Value = parse(&files, MANIFEST_FILE, Ok)?;
        let version = manifest["version"].as_u64().unwrap_or_default();
        ensure!(
            version <= VERSION.into(),
            "it has version {version}, and this unstrand reads up to {VERSION}; upgrade unstrand"
        );
        let manifest: BundleManifest = parse(&files, MANIFEST_FILE, Ok)?;
        let count = manifest.sources.len();
        ensure!(
            (1..=MAX_SOURCES).contains(&count),
            "it has {count} sources, and the limit is 1 to {MAX_SOURCES}"
        );
        let migrate = match version {
            1 => migration::from_version_1,
            _ => migration::from_version_2,
        };
        let mut sources = Vec::new();
        for folder in (0..count).map(contents::folder_of) {
            let copy: SourceCopy = parse(&files, &format!("{folder}/{STATE_FILE}"), migrate)?;
            ensure!(
                copy.snapshot.runs.len() <= MAX_RUNS,
                "it is over the limit of {MAX_RUNS} runs"
            );
            // The address never comes from the file, so a bundle cannot pose as a real store.
            let address = Address {
                host: (count > 1).then_some(folder),
                ..address.clone()
            };
            sources.push(Opened::recorded(Arc::new(BundleSource { address, copy })));
        }
        Ok(Self {
            at: manifest.at,
            sources,
        })
    }
}

/// `migrate` brings the file's JSON to today's format.
fn parse<T: DeserializeOwned>(
    files: &BundleFiles,
    name: &str,
    migrate: fn(Value) -> serde_json::Result<Value>,
) -> Result<T> {
    let bytes = files
        .get(name)
        .with_context(|| format!("it has no {name}"))?;
    let damaged = || format!("its {name} is damaged");
    let value = serde_json::from_slice(bytes).with_context(damaged)?;
    check_numbers(&value).with_context(damaged)?;
    migrate(value)
        .and_then(serde_json::from_value)
        .with_context(damaged)
}

fn check_numbers(value: &Value) -> Result<()> {
    match value {
        Value::Array(items) => items.iter().try_for_each(check_numbers),
        Value::Object(fields) => fields.values().try_for_each(check_numbers),
        Value::Number(number) => {
            let size = number.as_i128().map_or(0, i128::unsigned_abs);
            ensure!(size <= MAX_NUMBER, "the number {number} is too large");
            Ok(())
        }
        _ => Ok(()),
    }
}

struct BundleSource {
    address: Address,
    copy: SourceCopy,
}

impl Source for BundleSource {
    fn address(&self) -> &Address {
        &self.address
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        Ok(Arc::clone(&self.copy.snapshot))
    }

    /// A bundle never changes.
    fn subscribe(&self, _: Hint) {}

    fn detail(&self, run: &Run) -> Result<Detail> {
        let detail = self.copy.details.get(&run.run_id).cloned();
        detail.context("the bundle has no text of this run")
    }

    fn log(&self, run: &Run, from: &LogCursor) -> Result<LogPage> {
        let log = self.copy.logs.get(&run.run_id);
        let log = log.context("the bundle has no log of it; it has those of the runs that it was made for, if they could be read")?;
        let mut calls = log.calls.clone();
        calls.retain(|call| call.number >= from.number);
        calls.sort_by_key(|call| call.number);
        let number = calls.last().map_or(from.number, |call| call.number + 1);
        Ok(LogPage {
            calls,
            next: LogCursor {
                number,
                ..LogCursor::default()
            },
            has_more: false,
            ..log.clone()
        })
    }
}

impl HostReads for BundleSource {
    fn plan(&self, _: &Request) -> Result<Plan> {
        bail!(Refused("a bundle is read-only, and has no remedies".into()))
    }

    fn journal(&self) -> Result<Vec<Entry>> {
        let with_our_address = |entry: &Entry| Entry {
            source: self.address.clone(),
            ..entry.clone()
        };
        Ok(self.copy.journal.iter().map(with_our_address).collect())
    }

    fn staged(&self) -> Result<Vec<Entry>> {
        self.journal()
    }
}

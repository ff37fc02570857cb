//! A bundle as read-only sources. It comes from a stranger, so everything in it is checked.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::archive::{self, BundleFiles};
use super::contents::{
    self, BundleManifest, MANIFEST_FILE, MAX_RUNS, MAX_SOURCES, STATE_FILE, SourceCopy,
    SourceCopyV1, VERSION,
};
use crate::formats::Format;
use crate::model::activity::{LogCursor, LogPage, UsageScope};
use crate::model::detail::Detail;
use crate::model::plan::{Plan, Request};
use crate::model::{Run, Snapshot};
use crate::source::entry::Entry;
use crate::source::{ActivityFeed, Address, Hint, HostReads, Kind, Opened, Refused, Source};
use crate::support::clock::Millis;

/// Sums of times and counts below this cannot overflow.
const MAX_NUMBER: u64 = 1 << 53;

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
        let address = Address::local(Kind::Bundle, path);
        Self::read(&address).with_context(|| format!("cannot open the bundle {}", path.display()))
    }

    fn read(address: &Address) -> Result<Self> {
        #[derive(Serialize, Deserialize)]
        struct ManifestVersion {
            version: u32,
        }
        let files = archive::read(&address.dir)?;
        let ManifestVersion { version } = parse(&files, MANIFEST_FILE)?;
        ensure!(
            version <= VERSION,
            "it has version {version}, and this unstrand reads up to {VERSION}; upgrade unstrand"
        );
        let manifest: BundleManifest = parse(&files, MANIFEST_FILE)?;
        let count = manifest.sources.len();
        ensure!(
            (1..=MAX_SOURCES).contains(&count),
            "it has {count} sources, and the limit is 1 to {MAX_SOURCES}"
        );
        let mut sources = Vec::new();
        for folder in (0..count).map(contents::folder_of) {
            let copy = parse::<SourceCopyV1>(&files, &format!("{folder}/{STATE_FILE}"))?.decode();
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

fn parse<T: DeserializeOwned + Serialize>(files: &BundleFiles, name: &str) -> Result<T> {
    let bytes = files
        .get(name)
        .with_context(|| format!("it has no {name}"))?;
    let damaged = || format!("its {name} is damaged");
    let value: T = serde_json::from_slice(bytes).with_context(damaged)?;
    let mut checker = serde_json::Serializer::with_formatter(io::sink(), NumberCheck);
    value.serialize(&mut checker).with_context(damaged)?;
    Ok(value)
}

/// Writing a value through this formatter visits each of its integers.
struct NumberCheck;

impl serde_json::ser::Formatter for NumberCheck {
    fn write_i64<W: ?Sized + io::Write>(&mut self, out: &mut W, number: i64) -> io::Result<()> {
        self.write_u64(out, number.unsigned_abs())
    }

    fn write_u64<W: ?Sized + io::Write>(&mut self, _: &mut W, number: u64) -> io::Result<()> {
        if number > MAX_NUMBER {
            return Err(io::Error::other(format!(
                "the number {number} is too large"
            )));
        }
        Ok(())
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

    fn activity_feed(&self) -> Option<&dyn ActivityFeed> {
        Some(self)
    }
}

impl ActivityFeed for BundleSource {
    /// The snapshot already has all the usage that the bundle holds.
    fn request_usage(&self, _: UsageScope) {}

    fn log(&self, run: &Run, from: &LogCursor) -> Result<LogPage> {
        let log = self.copy.logs.get(&run.run_id);
        let log = log.context("a bundle has logs only of the runs that it was made for")?;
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
            ..LogPage::default()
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

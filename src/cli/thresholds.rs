//! The `[findings]` section of the config, and how it reaches the rules.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde::Deserialize;

use crate::model::detail::Detail;
use crate::model::{Run, Snapshot, Thresholds};
use crate::source::{ActivityFeed, Address, Hint, Source};
use crate::support::clock::Span;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FindingSettings {
    looping_calls: Option<LoopLength>,
    silent_after: Option<Span>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "u32")]
struct LoopLength(u32);

impl TryFrom<u32> for LoopLength {
    type Error = &'static str;

    fn try_from(calls: u32) -> Result<Self, Self::Error> {
        match calls {
            2..=100 => Ok(Self(calls)),
            _ => Err("looping_calls must be from 2 to 100"),
        }
    }
}

impl FindingSettings {
    pub fn thresholds(&self) -> Thresholds {
        let defaults = Thresholds::default();
        Thresholds {
            looping_calls: self
                .looping_calls
                .map_or(defaults.looping_calls, |length| length.0),
            silent_after: self
                .silent_after
                .map_or(defaults.silent_after, |span| span.0),
        }
    }

    /// Makes a source's snapshots carry these limits. The source may be on another host.
    pub fn apply_to(&self, source: Arc<dyn Source>) -> Arc<dyn Source> {
        let thresholds = self.thresholds();
        if thresholds == Thresholds::default() {
            return source;
        }
        Arc::new(WithThresholds {
            source,
            thresholds,
            last: Mutex::default(),
        })
    }
}

struct WithThresholds {
    source: Arc<dyn Source>,
    thresholds: Thresholds,
    /// The source's last snapshot and our copy of it, so that an unchanged source keeps its `Arc`.
    last: Mutex<Option<(Arc<Snapshot>, Arc<Snapshot>)>>,
}

impl Source for WithThresholds {
    fn address(&self) -> &Address {
        self.source.address()
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        let original = self.source.snapshot()?;
        let mut last = self.last.lock();
        if let Some((known, copy)) = &*last
            && Arc::ptr_eq(known, &original)
        {
            return Ok(Arc::clone(copy));
        }
        let mut copy = Snapshot::clone(&original);
        copy.context.thresholds = self.thresholds;
        let copy = Arc::new(copy);
        *last = Some((original, Arc::clone(&copy)));
        Ok(copy)
    }

    fn subscribe(&self, hint: Hint) {
        self.source.subscribe(hint);
    }

    fn detail(&self, run: &Run) -> Result<Detail> {
        self.source.detail(run)
    }

    fn task(&self, run: &Run) -> Result<String> {
        self.source.task(run)
    }

    fn activity_feed(&self) -> Option<&dyn ActivityFeed> {
        self.source.activity_feed()
    }
}

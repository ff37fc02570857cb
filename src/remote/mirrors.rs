//! The client's copy of the state of each store on a host.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};

use super::protocol::StoreName;
use crate::model::activity::UsageScope;
use crate::model::{Context, Gateway, Snapshot};
use crate::source::Hint;
use crate::support::clock::Millis;

/// Each store takes threads and memory here, so a host may not list any number of them.
const MAX_STORES: usize = 1000;

#[derive(Default)]
pub struct Mirror {
    /// `None` until the first read of the store, or the first attempt to connect, has an outcome.
    pub latest: Option<Result<Arc<Snapshot>, String>>,
    pub runtime: Option<&'static str>,
    pub wanted_usage: Option<UsageScope>,
    pub hints: Vec<Hint>,
    /// The host has stores, and none has the default name. This source then stands for the link.
    pub has_no_store: bool,
    was_read: bool,
}

pub struct Mirrors {
    pub stores: BTreeMap<StoreName, Mirror>,
    /// The host's latest list, which is `None` until the first one has come.
    pub listed: Option<Vec<StoreName>>,
    clock_offset: Millis,
}

impl Mirror {
    pub fn publish(&mut self, latest: Result<Arc<Snapshot>, String>) {
        self.latest = Some(latest);
        self.hints.iter().for_each(|hint| hint());
    }
}

impl Mirrors {
    pub fn new(names: &[StoreName]) -> Self {
        Self {
            stores: names
                .iter()
                .map(|name| (name.clone(), Mirror::default()))
                .collect(),
            listed: None,
            clock_offset: 0,
        }
    }

    pub fn get(&mut self, name: &StoreName) -> &mut Mirror {
        self.stores.entry(name.clone()).or_default()
    }

    pub fn get_listed(&mut self, name: &StoreName) -> Result<&mut Mirror> {
        self.stores
            .get_mut(name)
            .context("the host never listed this store")
    }

    pub fn accept_list(&mut self, names: Vec<StoreName>) -> Result<()> {
        for name in &names {
            self.get(name).has_no_store = false;
            ensure!(
                self.stores.len() <= MAX_STORES,
                "the host lists over {MAX_STORES} stores"
            );
        }
        let default = StoreName::default();
        if !names.contains(&default)
            && let Some(mirror) = self.stores.get_mut(&default)
        {
            mirror.has_no_store = !mirror.was_read;
            if mirror.has_no_store {
                mirror.publish(Ok(Arc::new(no_store())));
            } else {
                mirror.publish(Err("the host no longer has this store".into()));
            }
        }
        self.listed = Some(names);
        Ok(())
    }

    pub fn accept_snapshot(
        &mut self,
        name: &StoreName,
        mut snapshot: Snapshot,
        summed: Option<UsageScope>,
    ) {
        snapshot.context.clock_offset = self.clock_offset;
        let mirror = self.get(name);
        // The host made this snapshot before it had our latest request.
        if summed < mirror.wanted_usage {
            snapshot.context.activities.summing = mirror.wanted_usage;
        }
        mirror.was_read = true;
        mirror.publish(Ok(Arc::new(snapshot)));
    }

    pub fn set_clock_offset(&mut self, offset: Millis) {
        self.clock_offset = offset;
        for mirror in self.stores.values_mut() {
            if let Some(Ok(mut snapshot)) = mirror.latest.clone() {
                Arc::make_mut(&mut snapshot).context.clock_offset = offset;
                mirror.publish(Ok(snapshot));
            }
        }
    }

    pub fn fail_all(&mut self, cause: &str) {
        self.clock_offset = 0;
        for mirror in self.stores.values_mut() {
            mirror.publish(Err(cause.into()));
        }
    }
}

fn no_store() -> Snapshot {
    Snapshot {
        runs: Vec::new(),
        context: Context {
            runtime: "none".into(),
            gateway: Gateway::NotNeeded,
            ..Context::default()
        },
    }
}

//! The orders that wait for a sub-agent's next tool call. Each is a file.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::model::plan::CallError;
use crate::source::Address;
use crate::storage::stamp::FileStamp;
use crate::support::files::names_in;
use crate::support::home::Home;
use crate::support::{clock, versioned};

const VERSION: u32 = 1;
/// The sub-agent has probably ended by then, and an order that stays makes every hook slower.
const ORDER_LIFETIME: Duration = Duration::from_secs(3600);

/// The files of the hooks for one home of Claude Code.
pub struct HookFiles {
    pub(super) root: PathBuf,
    pub(super) state_home: PathBuf,
    /// This folder exists while the hooks are installed.
    pub(super) folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub(super) struct HookOrder {
    agent: String,
    /// Without a message, the order is to stop.
    pub message: Option<String>,
}

impl HookFiles {
    pub fn new(address: &Address, home: &Home) -> Self {
        Self {
            root: address.dir.clone(),
            state_home: home.state.parent().unwrap_or(&home.state).into(),
            folder: address.own_dir(home).join("hooks"),
        }
    }

    pub(super) fn settings(&self) -> PathBuf {
        self.root.join("settings.json")
    }

    /// This folder exists only while it holds an order.
    pub(super) fn orders(&self) -> PathBuf {
        self.folder.join("orders")
    }

    pub fn leave_order(&self, agent: &str, message: Option<&str>) -> Result<()> {
        if message.is_some()
            && self
                .orders_for(Some(agent))
                .any(|(_, order)| order.message.is_none())
        {
            let why = "it was killed less than an hour ago, so its next tool call stops it again";
            bail!(CallError::Declined(why.into()));
        }
        let order = HookOrder {
            agent: agent.into(),
            message: message.map(Into::into),
        };
        let name = format!("{}-{}.json", clock::now(), uuid::Uuid::new_v4());
        let path = self.orders().join(name);
        // A hook can remove the empty folder between its creation and the write.
        versioned::write(&path, VERSION, &order)
            .or_else(|_| versioned::write(&path, VERSION, &order))
    }

    /// Oldest first. Of hooks that run at once, the one that removes a message's file has the message.
    /// An order to stop stays, because the end of a child or of a command starts its sub-agent again.
    pub(super) fn take_orders(&self, agent: Option<&str>, can_stop: bool) -> Vec<HookOrder> {
        let mut taken = Vec::new();
        for (path, order) in self.orders_for(agent) {
            let is_taken = match order.message {
                Some(_) => fs::remove_file(path).is_ok(),
                None => can_stop,
            };
            taken.extend(is_taken.then_some(order));
        }
        _ = fs::remove_dir(self.orders());
        taken
    }

    /// Also deletes the orders of any sub-agent that have lapsed.
    fn orders_for(&self, agent: Option<&str>) -> impl Iterator<Item = (PathBuf, HookOrder)> {
        let folder = self.orders();
        let mut names = Vec::from_iter(names_in(&folder));
        names.sort();
        names.into_iter().filter_map(move |name| {
            let path = folder.join(&name);
            if FileStamp::of(&path)?.age() > ORDER_LIFETIME {
                _ = fs::remove_file(&path);
            }
            let order: HookOrder = versioned::read(&path, VERSION).ok()??;
            (name.ends_with(".json") && Some(order.agent.as_str()) == agent)
                .then_some((path, order))
        })
    }
}

//! The orders that wait for a sub-agent's next tool call. Each is a file.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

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
        let folder = self.orders();
        let mut names = Vec::from_iter(names_in(&folder));
        names.sort();
        let mut taken = Vec::new();
        for path in names.iter().map(|name| folder.join(name)) {
            if FileStamp::of(&path).is_some_and(|file| file.age() > ORDER_LIFETIME) {
                _ = fs::remove_file(&path);
            } else if path.extension().is_some_and(|it| it == "json")
                && let Ok(Some(order)) = versioned::read::<HookOrder>(&path, VERSION)
                && Some(order.agent.as_str()) == agent
                && match order.message {
                    Some(_) => fs::remove_file(&path).is_ok(),
                    None => can_stop,
                }
            {
                taken.push(order);
            }
        }
        _ = fs::remove_dir(folder);
        taken
    }
}

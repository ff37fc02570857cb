//! A store that was deleted whole. Only the ledger still knows what its runs have cost.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::address::Address;
use super::events::Hint;
use super::ledger::{self, CountedCalls};
use super::local::ReadSettings;
use super::traits::Source;
use crate::model::detail::Detail;
use crate::model::spending::{Period, Spending};
use crate::model::{Run, Snapshot};

const DELETED: &str = "its store has been deleted";

pub struct DeletedStore {
    pub address: Address,
    pub settings: ReadSettings,
}

impl Source for DeletedStore {
    fn address(&self) -> &Address {
        &self.address
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        bail!(DELETED)
    }

    fn subscribe(&self, _: Hint) {}

    fn detail(&self, _: &Run) -> Result<Detail> {
        bail!(DELETED)
    }

    /// It must be asked after the stores that exist, because it may only have moved to one of them.
    fn spending(&self, period: Period, counted: &mut CountedCalls) -> Result<Spending> {
        let entries = self.settings.ledger.load_all(&self.address)?;
        let mut spending = ledger::summarize(&entries, period, &self.settings.prices, counted);
        spending.runs.retain(|run| !run.parts.is_empty());
        spending.runtime.clone_from(&self.address.runtime);
        Ok(spending)
    }
}

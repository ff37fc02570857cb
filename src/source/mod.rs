//! What every source of runs offers: OpenClaw's store, our engine, or either on another host.

mod address;
pub mod entry;
mod events;
pub mod rows;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};

pub use address::{Address, Kind};
use entry::{Attribution, Entry, Progress};
pub use events::FileEvents;
use rows::RowChange;

use crate::model::detail::Detail;
use crate::model::plan::{Edit, Plan, Request, Step};
use crate::model::{Id, Report, Run, Snapshot};
use crate::support::clock::Millis;

/// Called, from any thread, when a source may have changed.
pub type Hint = Arc<dyn Fn() + Send + Sync>;

/// Every method may block. An error's chain of causes is shown to the operator.
pub trait Source: Send + Sync {
    fn address(&self) -> &Address;

    /// The present state. It is cheap, and gives the same `Arc`, while nothing has changed.
    /// It changes nothing and starts nothing.
    fn snapshot(&self) -> Result<Arc<Snapshot>>;

    /// Asks for hints until the source is dropped. Followers also poll, so hints may be missed.
    fn subscribe(&self, hint: Hint);

    fn detail(&self, run: &Run) -> Result<Detail>;

    /// The events that wait for a session in the gateway's memory, or `None` where no call shows
    /// them. It connects to the gateway, so it is only done when the operator asks.
    fn memory_inbox(&self, _session: &str) -> Result<Option<Vec<String>>> {
        Ok(None)
    }

    /// Makes a step's calls. `before` journals each one and must succeed first; `report` is the
    /// state that the step was just checked against. The caller then waits for the step's effect.
    fn perform(
        &self,
        _step: &Step,
        _report: &Report,
        _before: &mut dyn FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        bail!("{} takes no calls", self.address())
    }

    /// What `agents_wait` now gives the requester of a collector, as status and result, where
    /// something other than the store answers it.
    fn ask_as_requester(&self, _run: &Run) -> Result<Option<(String, String)>> {
        Ok(None)
    }

    /// Whether a session has been given a message that contains `text`, at or after `since`.
    fn has_heard(&self, _session: &str, _text: &str, _since: Millis) -> Result<bool> {
        Ok(false)
    }

    /// Notes the runs whose results went in a message of ours, and those that a call of ours killed.
    fn note(&self, _relayed: &[Id], _killed: &[Id]) -> Result<()> {
        Ok(())
    }

    /// Keeps the gateway from starting until the editor is dropped. Fails unless it is down.
    fn lock_out(&self) -> Result<Box<dyn Editor + '_>> {
        bail!("{} is not edited", self.address())
    }

    /// Whether the stored rows now equal each change's `after`, or its `before`.
    fn compare(&self, _changes: &[RowChange]) -> Result<rows::Side> {
        bail!("{} is not edited", self.address())
    }

    /// Present where remedies are planned, journalled and carried out on another host.
    fn delegate(&self) -> Option<&dyn Delegate> {
        None
    }
}

/// A store whose gateway is locked out.
pub trait Editor {
    /// Copies the whole store to a new file that only its owner can read.
    fn back_up(&mut self, to: &Path) -> Result<()>;

    /// The rows that these edits would write, given what is stored now. Writes nothing.
    fn prepare(&mut self, report: &Report, edits: &[Edit]) -> Result<Vec<RowChange>>;

    /// Writes every change or none, and only where each row still equals its `before`.
    fn commit(&mut self, changes: &[RowChange]) -> Result<()>;
}

/// The repair commands of another host's `unstrand`.
pub trait Delegate {
    fn plan(&self, request: &Request) -> Result<Plan>;

    /// The host journals it under `entry_id`, and refuses an id that it has seen.
    fn carry_out(
        &self,
        entry_id: &str,
        plan: &Plan,
        by: &Attribution,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Entry>;

    /// Has the host journal an entry that it never received as refused, so that it cannot be begun
    /// late. It does nothing while a remedy is at work there.
    fn close(&self, entry: &Entry) -> Result<()>;

    /// This source's entries in the host's journal, oldest first.
    fn journal(&self) -> Result<Vec<Entry>>;

    fn undo(&self, entry_id: &str, by: &Attribution) -> Result<Entry>;

    fn apply(&self, by: &Attribution) -> Result<Option<Entry>>;
}

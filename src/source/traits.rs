//! The traits of a source. Reading and acting are separate traits, so that code which is only
//! given a reader cannot log in to a gateway or write.
//!
//! Every method may block. An error's chain of causes is shown to the operator.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::address::Address;
use super::entry::{Attribution, Entry, Progress};
use super::events::Hint;
use super::rows::{RowChange, Side};
use crate::model::activity::{LogCursor, LogPage, UsageScope};
use crate::model::detail::Detail;
use crate::model::plan::{Edit, Plan, Request, Step};
use crate::model::{Id, Report, Run, Snapshot};
use crate::support::clock::Millis;

/// Reads runs. No method logs in, writes or starts anything.
pub trait Source: Send + Sync {
    fn address(&self) -> &Address;

    /// The present state. While nothing has changed, it is cheap and returns the same `Arc`.
    fn snapshot(&self) -> Result<Arc<Snapshot>>;

    /// Asks for hints until the source is dropped. A hint may be missed, so callers also poll.
    fn subscribe(&self, hint: Hint);

    fn detail(&self, run: &Run) -> Result<Detail>;

    /// The task in [`Self::detail`]. A source overrides this if it can leave the transcript unread.
    fn task(&self, run: &Run) -> Result<String> {
        Ok(self.detail(run)?.task)
    }

    /// `None` if the source keeps no transcripts.
    fn activity_feed(&self) -> Option<&dyn ActivityFeed>;
}

/// The reads that can take a whole transcript, and that a snapshot therefore does not wait for.
pub trait ActivityFeed {
    /// Returns at once. Later snapshots carry the usage of these runs, and their
    /// `activities.summing` is set until all of it is there.
    fn request_usage(&self, scope: UsageScope);

    /// The run's tool calls at and after the cursor.
    fn log(&self, run: &Run, from: &LogCursor) -> Result<LogPage>;

    /// A snapshot can search the transcripts of stuck runs for answers. A command that is about a
    /// few runs calls this, so that the other runs are not searched. It is only a hint.
    fn search_only(&self, _runs: &[Id]) {}
}

/// The reads that show whether a remedy on this machine had its effect.
pub trait Evidence: Source {
    /// Whether a session was given a message that contains `text`, at or after `since`.
    fn has_message(&self, session: &str, text: &str, since: Millis) -> Result<bool>;

    /// Whether the stored rows now equal each change's `after`, or its `before`.
    fn compare(&self, changes: &[RowChange]) -> Result<Side>;
}

/// Everything that logs in to, or writes to, a source on this machine.
pub trait Operator: Evidence {
    /// Makes a step's calls. `before` journals each call, which is made only if that succeeds.
    /// The caller has just checked the step against `report`, and then waits for its effect.
    fn perform(
        &self,
        step: &Step,
        report: &Report,
        before: &mut dyn FnMut(&str) -> Result<()>,
    ) -> Result<()>;

    /// Like `perform`, for all the steps that need no gateway. Returns the outcome of each.
    /// A runtime overrides this if it can take them in one transaction.
    fn perform_all(
        &self,
        steps: &[Step],
        report: &Report,
        before: &mut dyn FnMut(&str) -> Result<()>,
    ) -> Result<Vec<Result<()>>> {
        Ok(steps
            .iter()
            .map(|step| self.perform(step, report, before))
            .collect())
    }

    /// Keeps the gateway from starting until the editor is dropped. Fails unless it is down.
    fn lock_out(&self) -> Result<Box<dyn Editor + '_>>;

    /// The status and the result that `agents_wait` now gives a collector's parent.
    /// `None` if the store alone decides them.
    fn ask_as_requester(&self, run: &Run) -> Result<Option<(String, String)>>;

    /// The events that wait for a session in the gateway's memory. `None` if no call shows them.
    fn memory_inbox(&self, session: &str) -> Result<Option<Vec<String>>>;

    /// Records what the rows cannot show: that our calls relayed these results, or killed these runs.
    fn record_calls(&self, relayed: &[Id], killed: &[Id]) -> Result<()>;
}

/// A store whose gateway is locked out.
pub trait Editor {
    /// Copies the whole store to a new file that only its owner can read.
    fn back_up(&mut self, to: &Path) -> Result<()>;

    /// The rows that these edits would write, given what is stored now. Writes nothing.
    fn prepare(&mut self, report: &Report, edits: &[Edit]) -> Result<Vec<RowChange>>;

    /// Writes every change or none, and only if each row still equals its `before`.
    fn commit(&mut self, changes: &[RowChange]) -> Result<()>;
}

/// The reads of a source whose plans are made, and whose journal is kept, on another host.
pub trait HostReads: Source {
    fn plan(&self, request: &Request) -> Result<Plan>;

    /// This source's entries in the host's journal, oldest first.
    fn journal(&self) -> Result<Vec<Entry>>;

    /// Like `journal`, but it may leave out the entries that have no staged result.
    fn staged(&self) -> Result<Vec<Entry>>;
}

/// Everything that asks another host's `unstrand` to log in or to write.
pub trait Delegate: HostReads {
    /// The host journals the plan under `entry_id`, and refuses an id that it already has.
    fn carry_out(
        &self,
        entry_id: &str,
        plan: &Plan,
        effect_timeout: Duration,
        by: &Attribution,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Entry>;

    /// If the host never received this entry, it journals it as refused, so that the entry cannot
    /// begin late. The host does nothing while a remedy is in progress there.
    fn close(&self, entry: &Entry) -> Result<()>;

    fn undo(&self, entry_id: &str, by: &Attribution) -> Result<Entry>;

    fn apply(&self, by: &Attribution) -> Result<Option<Entry>>;

    /// See [`Operator::memory_inbox`].
    fn memory_inbox(&self, session: &str) -> Result<Option<Vec<String>>>;
}

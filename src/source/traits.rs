//! What a local store, another host and a bundle all offer. Reading and acting are separate traits,
//! so that code which is only given a reader cannot log in or write.
//!
//! Every method may block. An error's chain of causes is shown to the operator.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use foldhash::HashSet;
use serde_json::Value;

use super::address::Address;
use super::entry::{Attribution, Entry, Progress};
use super::events::Hint;
use super::finding_key::AckChange;
use super::ledger::CountedCalls;
use crate::model::activity::{LogCursor, LogPage, UsageScope};
use crate::model::detail::Detail;
use crate::model::plan::{Plan, Request};
use crate::model::spending::{Period, Spending, SpentRun};
use crate::model::{Id, Run, Snapshot};
use crate::support::clock::Millis;

/// Reads runs. No method logs in, writes or starts anything.
pub trait Source: Send + Sync {
    fn address(&self) -> &Address;

    /// The name of its runtime, also while it cannot be read. The address of a host's store lacks that.
    fn runtime(&self) -> &str {
        &self.address().runtime
    }

    /// The present state. While nothing has changed, it is cheap and returns the same `Arc`.
    fn snapshot(&self) -> Result<Arc<Snapshot>>;

    /// The live runs alone, if the first snapshot will be slow. It is only to be looked at.
    fn preview(&self) -> Option<Snapshot> {
        None
    }

    /// Asks for hints until the source is dropped. A hint may be missed, so callers also poll.
    fn subscribe(&self, hint: Hint);

    /// The operator asks for a new attempt at a connection that has failed.
    fn reconnect(&self) {}

    fn detail(&self, run: &Run) -> Result<Detail>;

    /// Like [`Self::detail`], but the usage and the transcript's last lines may be left out.
    fn detail_for_plan(&self, run: &Run) -> Result<Detail> {
        self.detail(run)
    }

    /// The task in [`Self::detail`]. A source overrides this if it can leave the transcript unread.
    fn task(&self, run: &Run) -> Result<String> {
        Ok(self.detail(run)?.task)
    }

    /// Returns at once. Later snapshots carry the usage of these runs, and their
    /// `activities.summing` is set until all of it is there.
    fn request_usage(&self, _scope: UsageScope) {}

    /// The run's tool calls at and after the cursor.
    fn log(&self, _run: &Run, _from: &LogCursor) -> Result<LogPage> {
        bail!("this source keeps no log of tool calls")
    }

    /// What was spent in the period, also by runs that the runtime has deleted. It reads all that is
    /// new in the transcripts, and leaves out the calls that are already in `counted`.
    fn spending(&self, _period: Period, _counted: &mut CountedCalls) -> Result<Spending> {
        bail!("this source keeps no ledger")
    }

    /// Records what is new in the transcripts, for a caller that does not follow the source.
    fn update_ledger(&self) -> Result<()> {
        let no_time = Period {
            from: Some(0),
            until: 0,
        };
        self.spending(no_time, &mut CountedCalls::default())
            .map(drop)
    }

    /// The runs that only the ledger still has, and whose label is `name` or whose id begins so.
    fn deleted_runs(&self, _name: &str) -> Result<Vec<SpentRun>> {
        Ok(Vec::new())
    }

    /// A snapshot can search the transcripts of stuck runs for answers. A command that is about a
    /// few runs calls this, so that the other runs are not searched. It is only a hint.
    fn search_only(&self, _runs: &HashSet<Id>) {}
}

/// The reads of a source whose plans are made, and whose journal is kept, on another host.
pub trait HostReads: Source {
    fn plan(&self, request: &Request) -> Result<Plan>;

    /// This source's entries in the host's journal, oldest first.
    fn journal(&self) -> Result<Vec<Entry>>;

    /// Like `journal`, but it may leave out the entries that have no staged result.
    fn staged(&self) -> Result<Vec<Entry>>;

    /// What the host's own history has of this source in a period, as the JSON of an overview.
    /// `None` if there is no such history.
    fn history(&self, _from: Millis, _until: Millis) -> Result<Option<Value>> {
        Ok(None)
    }
}

/// Everything that asks another host's `unstrand` to log in or to write.
pub trait RemoteOperator: HostReads {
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

    /// Changes the acknowledgements that the host's own watchdog reads.
    fn acknowledge(&self, ids: Vec<Id>, change: AckChange, by: &Attribution) -> Result<()>;

    /// See [`super::Operator::memory_inbox`].
    fn memory_inbox(&self, session: &str) -> Result<Option<Vec<String>>>;
}

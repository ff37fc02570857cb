//! What a runtime implements: a store lists its runs and decodes their events.
//!
//! Every method may block. An error's chain of causes is shown to the operator.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use foldhash::HashSet;

use super::address::Address;
use super::own_records::OwnRecords;
use super::rows::{RowChange, RowState};
use crate::model::activity::Usage;
use crate::model::detail::Detail;
use crate::model::plan::{Edit, NativeCall, Step};
use crate::model::{Id, Report, Run, Snapshot};
use crate::support::clock::Millis;
use crate::transcript::activity::LifeSigns;
use crate::transcript::{Events, Tokens, text};

const NEVER_EDITED: &str = "this runtime's remedies are calls, and never edits";

/// One runtime's files on this machine. No method logs in, writes or starts anything.
pub trait Store: Send + Sync {
    fn address(&self) -> &Address;

    /// The runs and the sessions, without activity or usage. While nothing has changed, this is
    /// cheap and returns the same `Arc`. A run that has not changed keeps its own `Arc` too.
    fn snapshot(&self) -> Result<Arc<Snapshot>>;

    /// The folders in which a change of the last snapshot would show. Only a reader that follows
    /// the store asks. The folders of live runs' transcript files are watched anyway.
    fn folders_to_watch(&self) -> Vec<PathBuf>;

    /// A store of only the sessions that have a process, which is quick to read. `None` if the
    /// whole store is quick enough.
    fn live_part(&self) -> Option<Arc<dyn Store>> {
        None
    }

    /// Saves what it has read, so that a later process reads only what is new. A store needs this
    /// if a snapshot reads whole transcripts.
    fn save_cache(&self) {}

    /// The run's own transcript. `None` if there is none.
    fn events(&self, run: &Run) -> Result<Option<Events<'_>>>;

    /// Calls `read`, which reads many transcripts. A store can make those reads cheaper together.
    fn read_in_burst(&self, read: &mut dyn FnMut()) {
        read();
    }

    /// A number that changes whenever the run's transcript may have. It is asked for often, so it
    /// must be cheap. A store whose transcripts are plain files needs none.
    fn events_version(&self, _run: &Run) -> Option<u64> {
        None
    }

    /// What the store knows about a live run besides its transcript. This too must be cheap.
    fn life_signs(&self, _run: &Run) -> LifeSigns {
        LifeSigns::default()
    }

    /// The sessions of another program, whose calls the run's transcript has only as sums.
    fn summed_sessions(&self, _run: &Run) -> Vec<Id> {
        Vec::new()
    }

    /// The id of the run that now has this session, in a runtime whose runs can have several sessions.
    fn run_of_session(&self, _session: &Id) -> Option<Id> {
        None
    }

    /// Whether the run is a command. It has no model, so its exit status is a whole answer.
    fn is_command(&self, _run: &Run) -> bool {
        false
    }

    /// Adds what the store records apart from the run's transcript. By default a transcript has
    /// every billed call, so a run that failed before its first one has spent nothing.
    fn complete_usage(&self, run: &Run, usage: &mut Usage) {
        if run.has_failed() && usage.tokens().is_none() && usage.tool_calls == Some(0) {
            *usage += Tokens::default().to_usage(None, || Some(0.0));
        }
    }

    /// The run's task, result and raw record. The usage and the transcript are added from the events.
    fn detail(&self, run: &Run) -> Result<Detail>;

    /// The task in [`Self::detail`]. A store overrides this if it can read less.
    fn task(&self, run: &Run) -> Result<String> {
        Ok(self.detail(run)?.task)
    }

    /// The ids of the sessions in other programs that belong to this store. They are left out of
    /// those programs' sources. It is asked only if such a source has a session that may be one.
    fn owned_sessions(&self) -> Result<Vec<Id>> {
        Ok(Vec::new())
    }

    /// See [`super::Source::search_only`].
    fn search_only(&self, _runs: &HashSet<Id>) {}

    /// Whether a session was given a message that contains `wanted`, at or after `since`.
    fn has_message(&self, session: &str, wanted: &str, since: Millis) -> Result<bool> {
        let snapshot = self.snapshot()?;
        let Some(run) = snapshot.runs.iter().find(|run| *run.session == *session) else {
            return Ok(false);
        };
        match self.events(run)? {
            Some(events) => text::has_prompt(&*events, wanted, since),
            None => Ok(false),
        }
    }

    /// Whether the stored rows now equal each change's `after`, or its `before`.
    fn compare(&self, _changes: &[RowChange]) -> Result<RowState> {
        bail!(NEVER_EDITED)
    }

    /// For a runtime whose files cannot hold what the operator has dismissed or killed.
    fn own_records(&self) -> Option<&OwnRecords> {
        None
    }

    /// `None` for a runtime that can only be watched.
    fn operator(&self) -> Option<&dyn Operator> {
        None
    }
}

/// Everything that logs in to a runtime, or changes it.
pub trait Operator {
    /// Makes a step's calls. `before` journals each call, which is made only if that succeeds.
    /// The caller has just checked the step against `report`, and then waits for its effect.
    /// A call that takes as long as a model's turn gives up once `keep_waiting` returns false.
    fn perform(
        &self,
        _step: &Step,
        _report: &Report,
        _before: &mut dyn FnMut(&str) -> Result<()>,
        _keep_waiting: &dyn Fn() -> bool,
    ) -> Result<()> {
        bail!("this runtime has no gateway")
    }

    /// Makes a request of the direct route, which has been journalled. `repair` makes that route's
    /// other calls itself. After `CallError::Declined`, nothing has changed.
    fn make_native_call(&self, _call: &NativeCall) -> Result<()> {
        bail!("this runtime takes no requests of its own")
    }

    /// Like `perform`, for all the steps of the engine's route. Returns the outcome of each.
    /// A runtime overrides this if it can take them in one transaction.
    fn perform_all(
        &self,
        steps: &[Step],
        report: &Report,
        before: &mut dyn FnMut(&str) -> Result<()>,
    ) -> Result<Vec<Result<()>>> {
        Ok(steps
            .iter()
            .map(|step| self.perform(step, report, before, &|| false))
            .collect())
    }

    /// Keeps the runtime from starting until the editor is dropped. Fails unless it is down.
    fn lock_out(&self) -> Result<Box<dyn Editor + '_>> {
        bail!(NEVER_EDITED)
    }

    /// `None` if the runtime's own store keeps an admitted answer until its parent has read it.
    fn answer_keeper(&self) -> Option<&dyn AnswerKeeper> {
        None
    }

    /// The events that wait for a session in the runtime's memory. `None` if no call shows them.
    fn memory_inbox(&self, _session: &str) -> Result<Option<Vec<String>>> {
        Ok(None)
    }

    /// Records what the rows cannot show: that our calls relayed these results, or killed these runs.
    fn record_calls(&self, _relayed: &[Id], _killed: &[Id]) -> Result<()> {
        Ok(())
    }
}

/// Keeps our own copy of each admitted answer. The run has a finding until its parent is told.
pub trait AnswerKeeper {
    /// The copy becomes the run's result once the run has ended. With `is_being_told`, the
    /// finding waits for [`Self::end_telling`], or for a short time.
    fn keep(&self, run: &Run, text: &str, is_being_told: bool) -> Result<()>;

    /// The admit is over, whether or not the parent was told.
    fn end_telling(&self, id: &str) -> Result<()>;

    /// Does nothing if no answer is kept for this run.
    fn mark_told(&self, id: &str) -> Result<()>;

    fn forget(&self, id: &str) -> Result<()>;

    /// Deletes the copies that are no longer needed.
    fn prune(&self) -> Result<()>;

    /// Whether the parent has read the collector's record. `None` if nothing could show that.
    fn has_parent_read(&self, run: &Run) -> Result<Option<bool>>;
}

/// A store whose runtime is locked out.
pub trait Editor {
    /// The rows that these edits would write, given what is stored now. Writes nothing.
    fn prepare(&mut self, report: &Report, edits: &[Edit]) -> Result<Vec<RowChange>>;

    /// Writes every change or none, and only if each row still equals its `before`.
    fn commit(&mut self, changes: &[RowChange]) -> Result<()>;
}

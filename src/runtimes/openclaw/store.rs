//! One OpenClaw state directory, as a source.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use foldhash::HashSet;
use parking_lot::Mutex;

use super::activity::RunEvents;
use super::admitted::AnswerFolder;
use super::codex_threads::CodexThreads;
use super::files::StateFiles;
use super::gateway::GatewayLink;
use super::observer::Observer;
use super::read::RecordFinder;
use super::release::LockProtocol;
use super::{detail, edit, owned_sessions, relayed};
use crate::model::activity::Usage;
use crate::model::detail::Detail;
use crate::model::plan::native::openclaw::GatewayCall;
use crate::model::plan::{Call, CallError, Effect, Step};
use crate::model::{Id, Report, Run, Snapshot};
use crate::runtimes::nested::NestedRuns;
use crate::source::rows::{RowChange, RowState};
use crate::source::{Address, AnswerKeeper, Editor, Operator, Store};
use crate::support::clock::Millis;
use crate::support::home::Home;
use crate::transcript::Events;
use crate::transcript::activity::LifeSigns;

pub struct OpenClawStore {
    address: Address,
    own_dir: PathBuf,
    answers: AnswerFolder,
    has_real_parents: bool,
    link: GatewayLink,
    files: Arc<StateFiles>,
    events: RunEvents,
    observer: Mutex<Observer>,
    records: Mutex<RecordFinder>,
    nested: NestedRuns,
}

impl OpenClawStore {
    pub fn new(state_dir: &Path, home: &Home) -> Self {
        let address = Address::local(super::release::RUNTIME_NAME, state_dir);
        let own_dir = address.own_dir(home);
        let files = Arc::new(StateFiles::new(&address.dir));
        let events = RunEvents::new(Arc::clone(&files));
        Self {
            answers: AnswerFolder::new(&own_dir),
            has_real_parents: true,
            link: GatewayLink::new(Arc::clone(&files), &own_dir, home),
            observer: Mutex::new(Observer::new(&files, &own_dir)),
            records: Mutex::default(),
            nested: NestedRuns::default(),
            files,
            events,
            address,
            own_dir,
        }
    }

    /// For the demo: its snapshots say that a gateway is up, although none runs.
    pub fn with_simulated_gateway(mut self) -> Self {
        self.observer.get_mut().simulates_gateway = true;
        self
    }

    /// For the demo: no parent can be told an admitted answer, so none is kept.
    pub fn without_real_parents(mut self) -> Self {
        self.has_real_parents = false;
        self
    }

    /// Lets this store be edited even if no real gateway of its release has confirmed our edits.
    pub fn allowing_untested(mut self, is_allowed: bool) -> Self {
        self.observer.get_mut().allows_untested_edits = is_allowed;
        self
    }

    /// Lists the sub-agents that Codex and Claude Code start in this store's sessions too.
    pub fn with_nested_runs(mut self, home: &Home) -> Self {
        self.nested = NestedRuns::new(home);
        self
    }

    /// The snapshot without nested runs.
    fn own_snapshot(&self) -> Result<Arc<Snapshot>> {
        self.events.forget_versions();
        self.observer.lock().observe(&self.link)
    }

    /// Without Codex's files, as with a remote Codex, only OpenClaw's copy of the result is left.
    fn nested_detail(&self, run: &Run) -> Result<Detail> {
        let mut detail = Detail::default();
        if let Some(guest) = self.nested.guest_run(run) {
            detail = guest.store.detail(&guest.run)?;
        }
        if detail.result.is_none() {
            let mut threads = CodexThreads::read(&self.files, &*self.own_snapshot()?)?;
            detail.result = threads
                .children
                .remove(&run.id)
                .and_then(|(_, result)| result);
        }
        detail.parent = detail::routing(&self.files, run, "");
        Ok(detail)
    }

    /// The run's record. If OpenClaw has deleted it, the copy of an admitted answer may have it.
    fn raw_record(&self, run: &Run) -> Result<String> {
        let stored = self.records.lock().raw_record(&self.files, run);
        stored.or_else(|error| Ok(self.answers.result_of(run)?.ok_or(error)?.record))
    }

    /// No transcript shows whether a reply reached its chat, so the call's answer is kept.
    fn record_chat_outcome(&self, step: &Step, report: &Report, outcome: &Result<()>) {
        // A reply that is still being written must not be asked for again, so it counts as sent.
        let was_sent = match outcome.as_ref().map_err(anyhow::Error::downcast_ref) {
            Ok(()) | Err(Some(CallError::Unfinished(_))) => true,
            Err(Some(CallError::Failed(_))) => false,
            Err(_) => return,
        };
        let runs = step
            .touches
            .iter()
            .filter_map(|touch| report.find(&touch.id));
        let run_ids: Vec<Id> = runs.map(|run| run.run_id.clone()).collect();
        if let Err(error) = relayed::set_chat_outcome(&self.own_dir, &run_ids, was_sent) {
            tracing::warn!("cannot record whether the reply reached the chat: {error:#}");
        }
    }
}

impl Store for OpenClawStore {
    fn address(&self) -> &Address {
        &self.address
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        let search = |own: &Snapshot| owned_sessions::records(&self.files, &self.events, own);
        Ok(self.nested.add_to(self.own_snapshot()?, search))
    }

    fn owned_sessions(&self) -> Result<Vec<Id>> {
        owned_sessions::ids(&self.files, &self.events, &*self.own_snapshot()?)
    }

    fn folders_to_watch(&self) -> Vec<PathBuf> {
        let of_guests = self.nested.folders_to_watch();
        let mut observer = self.observer.lock();
        observer.reader.allow_partial_reads();
        [observer.folders(), of_guests].concat()
    }

    fn events(&self, run: &Run) -> Result<Option<Events<'_>>> {
        self.nested.events(run, || self.events.open(run))
    }

    fn read_in_burst(&self, read: &mut dyn FnMut()) {
        self.files.read_in_burst(read);
    }

    fn events_version(&self, run: &Run) -> Option<u64> {
        match self.nested.guest_run(run) {
            Some(guest) => guest.store.events_version(&guest.run),
            None => self.events.version(run),
        }
    }

    fn life_signs(&self, run: &Run) -> LifeSigns {
        match self.nested.guest_run(run) {
            Some(guest) => guest.store.life_signs(&guest.run),
            None => self.observer.lock().life_signs(run),
        }
    }

    fn complete_usage(&self, run: &Run, usage: &mut Usage) {
        self.events.complete_usage(run, usage);
    }

    fn detail(&self, run: &Run) -> Result<Detail> {
        if run.is_session() {
            return Ok(Detail::default());
        }
        if run.is_nested() {
            return self.nested_detail(run);
        }
        let mut detail = detail::read(&self.files, run, self.raw_record(run)?);
        if let Some(kept) = self.answers.result_of(run)? {
            detail::use_admitted_answer(&mut detail, &kept.text);
        }
        Ok(detail)
    }

    fn task(&self, run: &Run) -> Result<String> {
        if run.is_session() || run.is_nested() {
            return Ok(self.detail(run)?.task);
        }
        Ok(detail::read_task(&self.files, run, self.raw_record(run)?))
    }

    fn operator(&self) -> Option<&dyn Operator> {
        Some(self)
    }

    fn search_only(&self, runs: &HashSet<Id>) {
        self.observer.lock().search_only(runs);
    }

    fn compare(&self, changes: &[RowChange]) -> Result<RowState> {
        edit::compare(&self.address.dir, changes)
    }

    fn has_message(&self, session: &str, text: &str, since: Millis) -> Result<bool> {
        detail::has_message(&self.files, session, text, since)
    }
}

impl Operator for OpenClawStore {
    fn lock_out(&self) -> Result<Box<dyn Editor + '_>> {
        self.observer.lock().reader.suspend_partial_reads();
        let editable = || {
            let snapshot = self.snapshot()?;
            match &snapshot.context.edits_refused {
                Some(why) => bail!("{why}"),
                None => Ok(snapshot),
            }
        };
        let protocol = LockProtocol::of(&editable()?.context);
        let lock = self.link.lock_out(protocol)?;
        let context = &editable()?.context;
        ensure!(
            LockProtocol::of(context) == protocol,
            "the store was migrated just now; try again"
        );
        Ok(Box::new(edit::open(&self.address.dir, context, lock)?))
    }

    fn memory_inbox(&self, session: &str) -> Result<Option<Vec<String>>> {
        self.link.memory_inbox(session)
    }

    fn perform(
        &self,
        step: &Step,
        report: &Report,
        before: &mut dyn FnMut(&str) -> Result<()>,
        keep_waiting: &dyn Fn() -> bool,
    ) -> Result<()> {
        let calls = step.calls.iter().filter_map(Call::as_gateway_call);
        let calls: Vec<GatewayCall> = calls.cloned().collect();
        if let [GatewayCall::ForgetAnswer { id }] = &calls[..] {
            before("delete our copy of the admitted answer")?;
            return self.answers.forget(id);
        }
        self.observer.lock().reader.suspend_partial_reads();
        let outcome = self.link.perform(&calls, before, keep_waiting);
        if let Effect::MessageReceived {
            reply_to_chat: true,
            ..
        } = step.effect
        {
            self.record_chat_outcome(step, report, &outcome);
        }
        outcome
    }

    fn answer_keeper(&self) -> Option<&dyn AnswerKeeper> {
        self.has_real_parents.then_some(self)
    }

    fn record_calls(&self, relayed: &[Id], killed: &[Id]) -> Result<()> {
        relayed::add(&self.own_dir, relayed, killed)
    }
}

impl AnswerKeeper for OpenClawStore {
    fn keep(&self, run: &Run, text: &str, is_being_told: bool) -> Result<()> {
        self.answers
            .keep(run, self.raw_record(run)?, text, is_being_told)
    }

    fn end_telling(&self, id: &str) -> Result<()> {
        self.answers.end_telling(id)
    }

    fn mark_told(&self, id: &str) -> Result<()> {
        self.answers.mark_told(id)
    }

    fn forget(&self, id: &str) -> Result<()> {
        self.answers.forget(id)
    }

    fn prune(&self) -> Result<()> {
        self.answers.prune()
    }

    fn has_parent_read(&self, run: &Run) -> Result<Option<bool>> {
        detail::has_read_record(&self.files, run)
    }
}

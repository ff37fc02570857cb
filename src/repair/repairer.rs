//! The entry point for remedies, on this machine and on hosts.

use std::fs::File;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::job::RemedyJob;
use super::journal::{self, Journal, JournalWriter};
use super::on_host::{self, UnansweredRemedies};
use super::options::{DEFAULT_EFFECT_TIMEOUT, RemedyOptions};
use super::{editing, engine, live, planning, settle, staging, undo};
use crate::model::plan::{Action, Plan, Request};
use crate::monitor;
use crate::source::entry::{Attribution, Entry, EntryKind, Progress};
use crate::source::{AnswerKeeper, Control, LocalSource, Opened, Reads, Refused, Source};
use crate::support::clock::Clock;
use crate::support::home::Home;
use crate::support::signals::Interrupt;

/// Every method blocks. Those that change something need a source with write access.
#[derive(Clone, Debug)]
pub struct Repairer {
    home: Home,
    read_only: bool,
    options: RemedyOptions,
}

/// The user who runs this process, for the journal.
pub fn operator(reason: Option<String>) -> Attribution {
    let mut variables = ["SUDO_USER", "USER", "LOGNAME"].into_iter();
    let name = variables.find_map(|name| std::env::var(name).ok());
    let user = name.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()));
    let system = rustix::system::uname();
    Attribution {
        who: format!("{user}@{}", system.nodename().to_string_lossy()),
        reason,
    }
}

impl Repairer {
    pub fn new(home: &Home, clock: Clock, read_only: bool) -> Self {
        Self {
            home: home.clone(),
            read_only,
            options: RemedyOptions {
                clock,
                effect_timeout: DEFAULT_EFFECT_TIMEOUT,
                interrupt: Interrupt::of_process(),
            },
        }
    }

    pub fn with_effect_timeout(mut self, timeout: Duration) -> Self {
        self.options.effect_timeout = timeout;
        self
    }

    #[cfg(test)]
    pub fn with_interrupt(mut self, interrupt: Interrupt) -> Self {
        self.options.interrupt = interrupt;
        self
    }

    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    /// Lets a command refuse before it asks the operator.
    pub fn ensure_writable(&self) -> Result<()> {
        ensure!(!self.read_only, Refused::read_only());
        Ok(())
    }

    /// Changes nothing.
    pub fn plan(&self, source: &Opened, request: &Request) -> Result<Plan> {
        planning::ensure_few_selected(request)?;
        match &source.reads {
            Some(Reads::Remote(host)) => host.plan(request),
            Some(Reads::Local(store)) => {
                let report = monitor::read(&**store, self.options.clock)?;
                let plan = planning::plan(&**store, &report, request);
                planning::ensure_few_touched(&plan, &report)?;
                Ok(plan)
            }
            None => bail!(Refused(format!("{} has no remedies", source.address()))),
        }
    }

    /// Every entry, oldest first. An entry that was cut off is shown with the outcome that the
    /// store proves. Nothing is written.
    pub fn journal(&self, source: &Opened) -> Result<Vec<Entry>> {
        match &source.reads {
            Some(Reads::Remote(host)) => {
                let mut entries = host.journal()?;
                UnansweredRemedies::of(&self.home, host.address()).add_to(&mut entries)?;
                Ok(entries)
            }
            Some(Reads::Local(store)) => {
                let journal = Journal::of(&self.home, store.address());
                settle::read_settled(store, &journal, &self.options, Journal::entries)
            }
            None => Ok(Vec::new()),
        }
    }

    /// The entries with staged results, oldest first. It does not read the other entries.
    pub fn staged(&self, source: &Opened) -> Result<Vec<Entry>> {
        let mut entries = match &source.reads {
            Some(Reads::Remote(host)) => host.staged()?,
            Some(Reads::Local(store)) => {
                let journal = Journal::of(&self.home, store.address());
                settle::read_settled(store, &journal, &self.options, Journal::pending)?
            }
            None => Vec::new(),
        };
        entries.retain(|entry| entry.staged().next().is_some());
        Ok(entries)
    }

    /// Each step is planned again just before it is taken, and is refused if it no longer fits.
    pub fn carry_out(
        &self,
        source: &Opened,
        plan: &Plan,
        by: &Attribution,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Entry> {
        self.carry_out_as(&journal::new_id(), source, plan, by, progress)
    }

    /// Refuses an id that the journal already has, so that nothing is done twice.
    pub fn carry_out_as(
        &self,
        entry_id: &str,
        source: &Opened,
        plan: &Plan,
        by: &Attribution,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Entry> {
        let entry = Entry::new(entry_id, EntryKind::Remedy, source.address(), by);
        let store = match self.control_of(source)? {
            Control::Local(store) => &**store,
            Control::Remote(host) => {
                let unanswered = UnansweredRemedies::of(&self.home, host.address());
                let timeout = self.options.effect_timeout;
                return unanswered.carry_out(&**host, entry, plan, timeout, progress);
            }
        };
        let has_kill = plan
            .steps
            .iter()
            .any(|step| step.intent.action == Action::Kill);
        let writer = self.lock_journal(store, has_kill)?;
        let mut job = RemedyJob::begin(store, &self.options, writer, entry, progress)?;
        job.record_plan(plan)?;
        staging::stage(&mut job)?;
        editing::edit(&mut job);
        engine::take_steps(&mut job);
        live::make_calls(&mut job);
        Ok(job.finish())
    }

    /// While the file is open, a remedy of this machine does not wait long for a message to be read.
    pub fn announce_kill(&self, source: &Opened) -> Option<File> {
        Journal::of(&self.home, source.address())
            .announce_kill()
            .ok()
    }

    pub fn undo(&self, source: &Opened, entry_id: &str, by: &Attribution) -> Result<Entry> {
        let store = match self.control_of(source)? {
            Control::Local(store) => &**store,
            Control::Remote(host) => return host.undo(entry_id, by),
        };
        let writer = self.lock_journal(store, false)?;
        let entry = Entry::new(&journal::new_id(), EntryKind::Undo, store.address(), by);
        let mut no_progress = drop;
        let mut job = RemedyJob::begin(store, &self.options, writer, entry, &mut no_progress)?;
        undo::undo(&mut job, entry_id)?;
        Ok(job.finish())
    }

    /// Makes the staged edits that still fit. `None` if nothing is staged.
    pub fn apply(&self, source: &Opened, by: &Attribution) -> Result<Option<Entry>> {
        let store = match self.control_of(source)? {
            Control::Local(store) => &**store,
            Control::Remote(host) => return host.apply(by),
        };
        let writer = self.lock_journal(store, false)?;
        let pending = writer.pending()?;
        if pending.iter().flat_map(Entry::staged).next().is_none() {
            return Ok(None);
        }
        let entry = Entry::new(&journal::new_id(), EntryKind::Apply, store.address(), by);
        let mut no_progress = drop;
        let mut job = RemedyJob::begin(store, &self.options, writer, entry, &mut no_progress)?;
        staging::apply(&mut job, pending)?;
        Ok(Some(job.finish()))
    }

    /// Saves the outcome of entries that were cut off, and renews the index.
    /// It does nothing without write access, or while a remedy is in progress.
    pub fn tidy_journal(&self, source: &Opened) -> Result<()> {
        let Ok(Control::Local(store)) = source.control() else {
            return self.close_lost_remedies(source);
        };
        let journal = Journal::of(&self.home, store.address());
        if journal.exists()
            && let Some(mut writer) = journal.try_lock_to_write()?
        {
            self.tidy(store, &mut writer)?;
        }
        Ok(())
    }

    /// Ends our own remedies whose link to a host was lost, so that none of them can begin late.
    /// It does nothing without write access, or if no link was lost.
    pub fn close_lost_remedies(&self, source: &Opened) -> Result<()> {
        if let Ok(Control::Remote(host)) = source.control() {
            UnansweredRemedies::of(&self.home, host.address()).close(&**host)?;
        }
        Ok(())
    }

    /// The host's side of [`crate::source::RemoteOperator::close`].
    pub fn close(&self, source: &Opened, note: Entry) -> Result<()> {
        source.control()?;
        on_host::close_here(&self.home, source.address(), note)
    }

    fn control_of<'a>(&self, source: &'a Opened) -> Result<&'a Control> {
        let control = source.control()?;
        ensure!(
            !self.options.interrupt.is_set(),
            Refused("interrupted, so nothing was done".into())
        );
        Ok(control)
    }

    fn lock_journal(&self, store: &LocalSource, is_for_kill: bool) -> Result<JournalWriter> {
        let mut writer = Journal::of(&self.home, store.address()).lock_to_write(is_for_kill)?;
        self.tidy(store, &mut writer)?;
        Ok(writer)
    }

    fn tidy(&self, store: &LocalSource, writer: &mut JournalWriter) -> Result<()> {
        if let Some(Err(error)) = store.answer_keeper().map(AnswerKeeper::prune) {
            tracing::warn!("cannot prune the admitted answers: {error:#}");
        }
        settle::save_settled(store, writer, &self.options)
    }
}

//! Plans remedies, carries them out and journals them. Nothing else changes a source.

mod editing;
mod job;
mod journal;
mod live;
mod on_host;
mod settle;
mod staging;
#[cfg(test)]
mod tests;
mod undo;

use std::time::Duration;

use anyhow::{Result, bail, ensure};

pub use crate::source::Refused;
pub use staging::staged;

use crate::model::Report;
use crate::model::plan::{Plan, Request, Route};
use crate::monitor;
use crate::source::entry::{Attribution, Entry, EntryKind, Progress, Status};
use crate::source::{Control, Evidence, Opened, Reads, Source};
use crate::support::clock::Clock;
use crate::support::home::Home;
use crate::support::signals::Interrupt;
use job::Job;
use journal::{Journal, ReadLock};
use on_host::Delegated;

/// The most runs that one request may name.
pub const MAX_RUNS: usize = 2000;
/// A gateway may take two minutes to retry a delivery, and a model turn follows.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// Every method blocks.
#[derive(Clone, Debug)]
pub struct Repairer {
    home: Home,
    clock: Clock,
    read_only: bool,
    /// How long the effect of a call is waited for.
    patience: Duration,
    interrupt: Interrupt,
}

pub fn operator(reason: Option<String>) -> Attribution {
    let named = ["SUDO_USER", "USER", "LOGNAME"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok());
    let user = named.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()));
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
            clock,
            read_only,
            patience: PATIENCE,
            interrupt: Interrupt::of_process(),
        }
    }

    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    pub fn ensure_writable(&self) -> Result<()> {
        ensure!(
            !self.read_only,
            Refused("unstrand is read-only here, so it changes nothing".into())
        );
        Ok(())
    }

    /// Changes nothing.
    pub fn plan(&self, source: &Opened, request: &Request) -> Result<Plan> {
        let asked = request.intents.len();
        ensure!(
            asked <= MAX_RUNS,
            Refused(format!(
                "{asked} runs are over the limit of {MAX_RUNS} for one remedy"
            ))
        );
        match &source.reads {
            Some(Reads::Remote(host)) => host.plan(request),
            Some(Reads::Local(store)) => {
                let report = monitor::read(&**store, self.clock)?;
                Ok(plan_on(&**store, &report, request))
            }
            None => bail!(Refused(format!("{} has no remedies", source.address()))),
        }
    }

    /// Each step is planned again just before it is taken, and refused if it no longer fits.
    pub fn carry_out(
        &self,
        source: &Opened,
        plan: &Plan,
        by: &Attribution,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Entry> {
        self.carry_out_as(&journal::new_id(), source, plan, by, progress)
    }

    /// Refuses an id that the journal holds, so that nothing is done twice.
    pub fn carry_out_as(
        &self,
        entry_id: &str,
        source: &Opened,
        plan: &Plan,
        by: &Attribution,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Entry> {
        let source = match source.control()? {
            Control::Remote(host) => {
                return Delegated::new(&self.home, &**host).carry_out(entry_id, plan, by, progress);
            }
            Control::Local(store) => &**store,
        };
        let mut job = Job::new(self, source, entry_id, EntryKind::Remedy, by, progress)?;
        job.take_on(plan)?;
        staging::stage(&mut job)?;
        editing::edit(&mut job, editing::Fit::AsConfirmed)?;
        live::call(&mut job)?;
        Ok(job.finish())
    }

    /// Oldest first. An entry that was cut off is shown as the store proves it, and is not rewritten.
    pub fn journal(&self, source: &Opened) -> Result<Vec<Entry>> {
        match &source.reads {
            Some(Reads::Remote(host)) => on_host::journal(&self.home, &**host),
            Some(Reads::Local(store)) => self.local_journal(&**store),
            None => Ok(Vec::new()),
        }
    }

    fn local_journal(&self, store: &dyn Evidence) -> Result<Vec<Entry>> {
        let journal = Journal::of(&self.home, store.address());
        let mut pages = journal.pages()?;
        if pages.iter().any(|page| page.is_open())
            && let ReadLock::Idle(_lock) = journal.lock_to_read()?
        {
            pages = journal.pages()?;
            settle::in_memory(self, store, &mut pages)?;
        }
        Ok(pages.into_iter().map(|page| page.entry).collect())
    }

    /// Ends our own remedies whose link to a host was lost, so that none of them can begin late.
    /// It does nothing without write access, or if no link was lost.
    pub fn close_lost_remedies(&self, source: &Opened) -> Result<()> {
        if let Ok(Control::Remote(host)) = source.control() {
            let delegated = Delegated::new(&self.home, &**host);
            if delegated.has_lost_remedies()? {
                delegated.close_lost()?;
            }
        }
        Ok(())
    }

    pub fn undo(&self, source: &Opened, entry_id: &str, by: &Attribution) -> Result<Entry> {
        let source = match source.control()? {
            Control::Remote(host) => return host.undo(entry_id, by),
            Control::Local(store) => &**store,
        };
        let mut unheard = |_| {};
        let mut job = Job::new(
            self,
            source,
            &journal::new_id(),
            EntryKind::Undo,
            by,
            &mut unheard,
        )?;
        undo::undo(&mut job, entry_id)?;
        Ok(job.finish())
    }

    /// Makes the staged edits that still fit. `None` where nothing is staged.
    pub fn apply(&self, source: &Opened, by: &Attribution) -> Result<Option<Entry>> {
        let source = match source.control()? {
            Control::Remote(host) => return host.apply(by),
            Control::Local(store) => &**store,
        };
        if staged(&self.local_journal(source)?).next().is_none() {
            return Ok(None);
        }
        let mut unheard = |_| {};
        let mut job = Job::new(
            self,
            source,
            &journal::new_id(),
            EntryKind::Apply,
            by,
            &mut unheard,
        )?;
        staging::apply(&mut job)?;
        Ok(Some(job.finish()))
    }
}

/// Why `undo` cannot take an entry back.
pub fn why_not_undoable(entry: &Entry) -> Option<String> {
    let called = |route| {
        let mut results = entry.results.iter();
        results.any(|result| result.route == Some(route) && result.status != Status::Refused)
    };
    let why = match &entry.undone_by {
        _ if entry.is_undoable() => return None,
        Some(undo) => format!("it was already undone by {undo}"),
        None if entry.kind == EntryKind::Undo => {
            "it is an undo; run the remedy again instead".into()
        }
        None if called(Route::Rpc) => "it was done by RPC, and an RPC cannot be undone".into(),
        None if called(Route::Direct) => {
            "it was done in the engine, which keeps no way back".into()
        }
        None => "it made no edit, and has none staged".into(),
    };
    Some(format!("{} cannot be undone: {why}", entry.id))
}

fn plan_on(source: &dyn Source, report: &Report, request: &Request) -> Plan {
    crate::runtimes::plan(report, request, &|run| {
        source.detail(run).map_err(|error| format!("{error:#}"))
    })
}

//! Plans remedies, carries them out and journals them. Nothing else changes a source.

mod delegated;
mod editing;
mod job;
mod journal;
mod live;
mod settle;
mod staging;
#[cfg(test)]
mod tests;
mod undo;

use std::time::Duration;

use anyhow::{Result, ensure};

pub use staging::staged;

use crate::model::Report;
use crate::model::plan::{Plan, Request, Route};
use crate::monitor;
use crate::source::Source;
use crate::source::entry::{Attribution, Entry, EntryKind, Progress, Status};
use crate::support::clock::Clock;
use crate::support::home::Home;
use delegated::Delegated;
use job::Job;
use journal::Journal;

/// The most runs that one request may name.
pub const MAX_RUNS: usize = 2000;
/// A gateway may take two minutes to retry a delivery, and a model turn follows.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// Nothing was changed, for this reason.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

/// Every method blocks.
#[derive(Clone, Debug)]
pub struct Repairer {
    home: Home,
    clock: Clock,
    read_only: bool,
    /// How long the effect of a call is waited for.
    patience: Duration,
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
    pub fn plan(&self, source: &dyn Source, request: &Request) -> Result<Plan> {
        let asked = request.intents.len();
        ensure!(
            asked <= MAX_RUNS,
            Refused(format!(
                "{asked} runs are over the limit of {MAX_RUNS} for one remedy"
            ))
        );
        match Delegated::of(&self.home, source) {
            Some(delegate) => delegate.plan(request),
            None => Ok(plan_on(
                source,
                &monitor::read(source, self.clock)?,
                request,
            )),
        }
    }

    /// Each step is planned again just before it is taken, and refused if it no longer fits.
    pub fn carry_out(
        &self,
        source: &dyn Source,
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
        source: &dyn Source,
        plan: &Plan,
        by: &Attribution,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Entry> {
        self.ensure_writable()?;
        if let Some(delegate) = Delegated::of(&self.home, source) {
            return delegate.carry_out(entry_id, plan, by, progress);
        }
        let mut job = Job::new(self, source, entry_id, EntryKind::Remedy, by, progress)?;
        job.take_on(plan)?;
        staging::stage(&mut job)?;
        editing::edit(&mut job, editing::Fit::AsConfirmed)?;
        live::call(&mut job)?;
        Ok(job.finish())
    }

    /// Oldest first. Entries that were cut off are settled.
    pub fn journal(&self, source: &dyn Source) -> Result<Vec<Entry>> {
        if let Some(delegate) = Delegated::of(&self.home, source) {
            return delegate.journal();
        }
        let journal = Journal::of(&self.home, source.address());
        let mut pages = journal.pages()?;
        // Whoever holds the lock is still at work on the open entry.
        if pages.iter().any(|page| page.is_open())
            && let Some(_lock) = journal.try_lock()?
        {
            pages = settle::all(self, source, &journal)?;
        }
        Ok(pages.into_iter().map(|page| page.entry).collect())
    }

    pub fn undo(&self, source: &dyn Source, entry_id: &str, by: &Attribution) -> Result<Entry> {
        self.ensure_writable()?;
        if let Some(delegate) = Delegated::of(&self.home, source) {
            return delegate.undo(entry_id, by);
        }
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
    pub fn apply(&self, source: &dyn Source, by: &Attribution) -> Result<Option<Entry>> {
        self.ensure_writable()?;
        if let Some(delegate) = Delegated::of(&self.home, source) {
            return delegate.apply(by);
        }
        if staged(&self.journal(source)?).next().is_none() {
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
        None if called(Route::Engine) => {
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

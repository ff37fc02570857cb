//! Remedies that another host carries out.
//!
//! Each is noted here before it is sent, and sent once. If the link is lost, the note stands as
//! "unknown" until the host's journal holds the entry: as it was carried out, or as never begun.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::journal::{Journal, Page};
use super::{Refused, Repairer, job};
use crate::model::plan::{Plan, Request};
use crate::remote::{Fault, LinkLost};
use crate::source::entry::{Attribution, Entry, EntryKind, Progress, RunResult, Status};
use crate::source::{Address, Delegate, Source};
use crate::support::clock;
use crate::support::home::Home;
use crate::support::versioned;

const VERSION: u32 = 1;
const UNKNOWN: &str = "the link was lost before the host answered; `unstrand journal` settles it from the host's journal";
const NEVER_BEGUN: &str = "the link was lost before the host began it, so nothing was changed";

pub struct Delegated<'a> {
    host: &'a dyn Delegate,
    address: &'a Address,
    notes: PathBuf,
}

impl<'a> Delegated<'a> {
    pub fn of(home: &Home, source: &'a dyn Source) -> Option<Self> {
        Some(Self {
            host: source.delegate()?,
            address: source.address(),
            notes: source.address().own_dir(home).join("unknown"),
        })
    }

    pub fn plan(&self, request: &Request) -> Result<Plan> {
        self.host.plan(request).map_err(as_refusal)
    }

    pub fn carry_out(
        &self,
        entry_id: &str,
        plan: &Plan,
        by: &Attribution,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Entry> {
        if !self.unknown()?.is_empty() {
            self.ensure_not_under_way(plan)?;
        }
        let note = self.note(entry_id, plan, by);
        versioned::write(&self.path(entry_id), VERSION, &note)?;
        match self.host.carry_out(entry_id, plan, by, progress) {
            Err(error) if error.is::<LinkLost>() => Ok(note),
            answered => {
                self.forget(entry_id);
                answered.map_err(as_refusal)
            }
        }
    }

    pub fn journal(&self) -> Result<Vec<Entry>> {
        let mut unknown = Vec::new();
        for note in self.unknown()? {
            match self.host.close(&note).map_err(as_refusal) {
                // A read-only host has begun nothing.
                Err(error) if error.is::<Refused>() => self.forget(&note.id),
                closed => {
                    closed
                        .with_context(|| format!("the outcome of {} is still unknown", note.id))?;
                    unknown.push(note);
                }
            }
        }
        let mut entries = self.host.journal()?;
        for note in unknown {
            match entries.iter().find(|entry| entry.id == note.id) {
                Some(entry) if is_open(entry) => {}
                Some(_) => self.forget(&note.id),
                None => entries.push(note),
            }
        }
        Ok(entries)
    }

    pub fn undo(&self, entry_id: &str, by: &Attribution) -> Result<Entry> {
        self.host.undo(entry_id, by).map_err(as_refusal)
    }

    pub fn apply(&self, by: &Attribution) -> Result<Option<Entry>> {
        self.host.apply(by).map_err(as_refusal)
    }

    fn ensure_not_under_way(&self, plan: &Plan) -> Result<()> {
        let is_planned =
            |result: &RunResult| (plan.steps.iter()).any(|step| step.intent.id == result.intent.id);
        for entry in self.journal()? {
            ensure!(
                !is_open(&entry) || !entry.results.iter().any(is_planned),
                Refused(format!(
                    "the remedy {} may still be at work on this run; see `unstrand journal`",
                    entry.id
                ))
            );
        }
        Ok(())
    }

    fn note(&self, entry_id: &str, plan: &Plan, by: &Attribution) -> Entry {
        let steps = plan.steps.iter().map(|step| RunResult {
            route: Some(step.route),
            touches: step.touches.clone(),
            status: Status::Unknown,
            seen: UNKNOWN.into(),
            ..job::untried(&step.intent, &step.label)
        });
        let refusals = plan.refusals.iter().map(|refusal| RunResult {
            status: Status::Refused,
            seen: refusal.why.clone(),
            ..job::untried(&refusal.intent, &refusal.label)
        });
        Entry {
            id: entry_id.into(),
            at: clock::now(),
            by: by.clone(),
            source: self.address.clone(),
            kind: EntryKind::Remedy,
            results: steps.chain(refusals).collect(),
            log: Vec::new(),
            backup: None,
            undoes: None,
            undone_by: None,
        }
    }

    fn unknown(&self) -> Result<Vec<Entry>> {
        let files = std::fs::read_dir(&self.notes)
            .into_iter()
            .flatten()
            .flatten();
        let paths = files.map(|file| file.path());
        let notes = paths.filter(|path| path.extension().is_some_and(|found| found == "json"));
        notes
            .filter_map(|path| versioned::read(&path, VERSION).transpose())
            .collect()
    }

    fn path(&self, entry_id: &str) -> PathBuf {
        self.notes.join(format!("{entry_id}.json"))
    }

    /// A note that stays is only settled once more.
    fn forget(&self, entry_id: &str) {
        let _ = std::fs::remove_file(self.path(entry_id));
    }
}

impl Repairer {
    /// The host's side of [`Delegate::close`].
    pub fn close(&self, source: &dyn Source, mut note: Entry) -> Result<()> {
        self.ensure_writable()?;
        let journal = Journal::of(&self.home, source.address());
        // Whoever holds the lock may be about to journal this very entry.
        let Some(_lock) = journal.try_lock()? else {
            return Ok(());
        };
        if journal.page(&note.id)?.is_some() {
            return Ok(());
        }
        note.source = source.address().clone();
        for result in note
            .results
            .iter_mut()
            .filter(|result| result.status != Status::Refused)
        {
            (result.status, result.seen) = (Status::Refused, NEVER_BEGUN.into());
        }
        journal.save(&Page {
            effects: vec![None; note.results.len()],
            changes: Vec::new(),
            entry: note,
        })
    }
}

fn is_open(entry: &Entry) -> bool {
    let mut results = entry.results.iter();
    results.any(|result| {
        matches!(
            result.status,
            Status::Planned | Status::Started | Status::Unknown
        )
    })
}

fn as_refusal(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref::<Fault>() {
        Some(fault) if fault.refused => Refused(format!("{error:#}")).into(),
        _ => error,
    }
}

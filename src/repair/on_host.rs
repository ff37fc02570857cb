//! Remedies that another host carries out.
//!
//! Each is noted here before it is sent, and sent once. If the link is lost, the note stands as
//! "unknown" until the host's journal holds the entry: as it was carried out, or as never begun.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::journal::{Journal, Page};
use super::{Refused, Repairer, job};
use crate::model::plan::Plan;
use crate::source::entry::{Attribution, Entry, EntryKind, Progress, RunResult, Status};
use crate::source::{Address, Delegate, HostReads, LinkLost, Opened};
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

/// The host's entries, and then our notes of the remedies that it does not have.
pub fn journal(home: &Home, host: &dyn HostReads) -> Result<Vec<Entry>> {
    let mut notes = read_notes(&notes_folder(home, host.address()))?;
    let mut entries = host.journal()?;
    notes.retain(|note| entries.iter().all(|entry| entry.id != note.id));
    entries.extend(notes);
    Ok(entries)
}

fn notes_folder(home: &Home, address: &Address) -> PathBuf {
    address.own_dir(home).join("unknown")
}

fn read_notes(folder: &Path) -> Result<Vec<Entry>> {
    let files = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let paths = files.map(|file| file.path());
    let notes = paths.filter(|path| path.extension().is_some_and(|found| found == "json"));
    notes
        .filter_map(|path| versioned::read(&path, VERSION).transpose())
        .collect()
}

impl<'a> Delegated<'a> {
    pub fn new(home: &Home, host: &'a dyn Delegate) -> Self {
        Self {
            host,
            address: host.address(),
            notes: notes_folder(home, host.address()),
        }
    }

    pub fn carry_out(
        &self,
        entry_id: &str,
        plan: &Plan,
        by: &Attribution,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Entry> {
        if self.has_lost_remedies()? {
            self.ensure_not_under_way(plan)?;
        }
        let note = self.note(entry_id, plan, by);
        versioned::write(&self.path(entry_id), VERSION, &note)?;
        match self.host.carry_out(entry_id, plan, by, progress) {
            Err(error) if error.is::<LinkLost>() => Ok(note),
            answered => {
                self.forget(entry_id);
                answered
            }
        }
    }

    pub fn has_lost_remedies(&self) -> Result<bool> {
        Ok(!read_notes(&self.notes)?.is_empty())
    }

    /// Has the host close the remedies whose link was lost, and returns its journal.
    pub fn close_lost(&self) -> Result<Vec<Entry>> {
        let mut unknown = Vec::new();
        for note in read_notes(&self.notes)? {
            match self.host.close(&note) {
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

    fn ensure_not_under_way(&self, plan: &Plan) -> Result<()> {
        let is_planned =
            |result: &RunResult| (plan.steps.iter()).any(|step| step.intent.id == result.intent.id);
        for entry in self.close_lost()? {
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
    pub fn close(&self, source: &Opened, mut note: Entry) -> Result<()> {
        source.control()?;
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

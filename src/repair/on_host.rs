//! Remedies that another host carries out.
//!
//! We write a note of each before we send it, and send it once. If the link is lost, the note
//! shows as "unknown" until the host's journal has the entry, as carried out or as never begun.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use foldhash::HashSet;

use super::journal::{Journal, JournalRecord};
use crate::model::Id;
use crate::model::plan::Plan;
use crate::source::entry::{Entry, Progress, RunResult, Status};
use crate::source::{Address, LinkLost, Refused, RemoteOperator};
use crate::support::home::Home;
use crate::support::{clock, files, versioned};

const VERSION: u32 = 1;
const UNKNOWN: &str = "the link was lost before the host answered; `unstrand journal` settles it from the host's journal";
const NEVER_BEGUN: &str = "the link was lost before the host began it, so nothing was changed";

/// Our notes of the remedies that one host's source has not answered.
pub struct UnansweredRemedies {
    folder: PathBuf,
}

impl UnansweredRemedies {
    pub fn of(home: &Home, address: &Address) -> Self {
        Self {
            folder: address.own_dir(home).join("unknown"),
        }
    }

    /// Adds the notes that the host's journal does not have.
    pub fn add_to(&self, entries: &mut Vec<Entry>) -> Result<()> {
        let mut notes = self.notes()?;
        notes.retain(|note| entries.iter().all(|entry| entry.id != note.id));
        entries.extend(notes);
        Ok(())
    }

    /// `entry` is new, and has no results yet.
    pub fn carry_out(
        &self,
        host: &dyn RemoteOperator,
        mut entry: Entry,
        plan: &Plan,
        effect_timeout: Duration,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Entry> {
        ensure_not_in_progress(&self.close(host)?, plan)?;
        let unknown = plan.steps.iter().map(|step| RunResult {
            status: Status::Unknown,
            seen: UNKNOWN.into(),
            ..RunResult::planned(step)
        });
        let refused = plan.refusals.iter().map(RunResult::refused);
        entry.results = unknown.chain(refused).collect();
        versioned::write(&self.path_of(&entry.id), VERSION, &entry)?;
        tracing::info!(entry = entry.id, source = ?host.address().to_string(), "remedy sent");
        match host.carry_out(&entry.id, plan, effect_timeout, &entry.by, progress) {
            Err(error) if error.is::<LinkLost>() => {
                tracing::warn!(entry = entry.id, "{error}");
                Ok(entry)
            }
            answered => {
                self.forget(&entry.id);
                answered
            }
        }
    }

    /// Has the host close each remedy that it never received. Returns those that are still open.
    pub fn close(&self, host: &dyn RemoteOperator) -> Result<Vec<Entry>> {
        let mut notes = Vec::new();
        for note in self.notes()? {
            match host.close(&note) {
                // A read-only host has begun nothing.
                Err(error) if error.is::<Refused>() => self.forget(&note.id),
                closed => {
                    let id = &note.id;
                    closed.with_context(|| format!("the outcome of {id} is still unknown"))?;
                    notes.push(note);
                }
            }
        }
        if notes.is_empty() {
            return Ok(notes);
        }
        let entries = host.journal()?;
        let is_ended = |id: &str| {
            entries
                .iter()
                .any(|entry| entry.id == id && !entry.is_open())
        };
        for note in notes.extract_if(.., |note| is_ended(&note.id)) {
            self.forget(&note.id);
        }
        Ok(notes)
    }

    fn notes(&self) -> Result<Vec<Entry>> {
        let mut notes = Vec::new();
        for path in files::list(&self.folder, "json")? {
            notes.extend(versioned::read::<Entry>(&path, VERSION)?);
        }
        Ok(notes)
    }

    fn path_of(&self, entry_id: &str) -> PathBuf {
        self.folder.join(format!("{entry_id}.json"))
    }

    /// If the note cannot be removed, it is only closed once more.
    fn forget(&self, entry_id: &str) {
        let _ = std::fs::remove_file(self.path_of(entry_id));
    }
}

fn ensure_not_in_progress(open: &[Entry], plan: &Plan) -> Result<()> {
    let planned: HashSet<&Id> = plan.steps.iter().map(|step| &step.intent.id).collect();
    for entry in open {
        let mut results = entry.results.iter();
        ensure!(
            !results.any(|result| planned.contains(&result.intent.id)),
            Refused(format!(
                "the remedy {} may still be at work on this run; see `unstrand journal`",
                entry.id
            ))
        );
    }
    Ok(())
}

/// The host's side of [`RemoteOperator::close`].
pub fn close_here(home: &Home, address: &Address, mut note: Entry) -> Result<()> {
    let journal = Journal::of(home, address);
    // Whoever holds the lock may be about to journal this very entry.
    let Some(mut writer) = journal.try_lock_to_write()? else {
        return Ok(());
    };
    if journal.record(&note.id)?.is_some() {
        return Ok(());
    }
    note.source = address.clone();
    // The note has the client's time, which must not set the order of this journal.
    note.at = clock::now();
    writer.place_last(&mut note);
    for result in &mut note.results {
        if result.status != Status::Refused {
            result.status = Status::Refused;
            result.seen = NEVER_BEGUN.into();
        }
    }
    writer.save(&JournalRecord::new(note))
}

//! Takes back an entry: restores the rows that it wrote, and withdraws what it staged.

use anyhow::{Context, Result, ensure};

use super::job::{Job, untried};
use super::journal::{Journal, Page};
use super::{Refused, editing, why_not_undoable};
use crate::model::plan::Route;
use crate::source::entry::{Entry, RunResult, Status};
use crate::source::rows::{RowChange, Side};

pub const RESTORED: &str = "its rows are as they were, byte for byte";

pub fn undo(job: &mut Job, entry_id: &str) -> Result<()> {
    let page = job.journal.page(entry_id)?;
    let Page { entry, changes, .. } =
        page.with_context(|| format!("the journal has no entry {entry_id}"))?;
    if let Some(why) = why_not_undoable(&entry) {
        return Err(Refused(why).into());
    }
    job.page.entry.undoes = Some(entry.id);
    for done in entry.results.iter().filter(|result| result.is_undoable()) {
        let (route, touches) = (done.route, done.touches.clone());
        job.add(
            RunResult {
                route,
                touches,
                ..untried(&done.intent, &done.label)
            },
            None,
        );
    }
    let (edited, staged) = (job.planned(&[Route::Edit]), job.planned(&[Route::Staged]));
    if let Err(error) = restore(job, &changes) {
        editing::refuse_rest(job, &error);
        job.conclude_all(&staged, Status::Refused, "it is still staged");
        return Ok(());
    }
    job.conclude_all(&edited, Status::Done, RESTORED);
    mark_undone(&job.journal, &job.page.entry)?;
    job.conclude_all(&staged, Status::Done, "it is no longer staged");
    Ok(())
}

fn restore(job: &mut Job, changes: &[RowChange]) -> Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let source = job.source;
    let mut editor = source.lock_out()?;
    ensure!(
        source.compare(changes)? == Side::After,
        "a row has moved on since the edit; the backup named in the journal has it as it was"
    );
    editing::write(
        job,
        &mut *editor,
        changes.iter().rev().map(RowChange::reversed).collect(),
    )
}

/// Tells the entry that `undo` took back.
pub fn mark_undone(journal: &Journal, undo: &Entry) -> Result<()> {
    let Some(mut page) = undo
        .undoes
        .as_deref()
        .map(|id| journal.page(id))
        .transpose()?
        .flatten()
    else {
        return Ok(());
    };
    set_undone(&mut page.entry, &undo.id);
    journal.save(&page)
}

pub fn set_undone(entry: &mut Entry, undo_id: &str) {
    entry.undone_by = Some(undo_id.into());
    for result in &mut entry.results {
        if result.status == Status::Staged {
            result.status = Status::Closed;
            result.seen = format!("withdrawn by {undo_id}");
        }
    }
}

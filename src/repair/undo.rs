//! Takes back an entry: restores the rows that the entry wrote, and withdraws what was staged.

use anyhow::{Context, Result, bail, ensure};

use super::job::RemedyJob;
use super::settle::{self, ROWS_RESTORED};
use super::{editing, outcome};
use crate::model::plan::Route;
use crate::source::Refused;
use crate::source::entry::{Entry, EntryKind, Status};
use crate::source::rows::{RowChange, RowState};

pub fn undo(job: &mut RemedyJob, entry_id: &str) -> Result<()> {
    let target = job.writer.journal().record(entry_id)?;
    let mut target = target.with_context(|| format!("the journal has no entry {entry_id}"))?;
    if target.entry.is_open() {
        settle::save_one(job.source, &mut job.writer, &mut target, job.options)?;
    }
    if let Some(why) = why_not_undoable(&target.entry) {
        bail!(Refused(why));
    }
    job.record.entry.undoes = Some(entry_id.into());
    for result in target
        .entry
        .results
        .iter()
        .filter(|result| result.is_undoable())
    {
        job.add(result.planned_again(), None);
    }
    for index in job.open_on(&[Route::Direct]) {
        if !job.result(index).is_dismissal() {
            // Only the edit that came before the step's calls is taken back.
            job.result_mut(index).route = Some(Route::Edit);
        } else if let Err(error) = undo_dismissal(job, index) {
            job.conclude(index, Status::Refused, &format!("{error:#}"));
        } else {
            job.conclude(index, Status::Done, "it is no longer dismissed");
        }
    }
    let edited = job.open_on(&[Route::Edit]);
    let staged = job.open_on(&[Route::Staged]);
    if let Err(error) = restore(job, target.changes) {
        editing::refuse_open_edits(job, &error);
        job.conclude_all(&staged, Status::Refused, "it is still staged");
        return Ok(());
    }
    for &index in &edited {
        outcome::forget_answer(job.source, job.result_mut(index));
    }
    job.conclude_all(&edited, Status::Done, ROWS_RESTORED);
    job.conclude_all(&staged, Status::Done, "it is no longer staged");
    settle::save_earlier(&mut job.writer, &job.record.entry)
}

fn undo_dismissal(job: &mut RemedyJob, index: usize) -> Result<()> {
    job.log_step("remove the dismissal from our records")?;
    let touches = job.result(index).touches.iter();
    let ids = Vec::from_iter(touches.map(|touch| touch.id.clone()));
    let records = job.source.store().own_records();
    records
        .context("this runtime keeps no dismissals")?
        .undo_dismissal(&ids)
}

fn restore(job: &mut RemedyJob, changes: Vec<RowChange>) -> Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let source = job.source;
    let mut editor = source.operator()?.lock_out()?;
    ensure!(
        source.store().compare(&changes)? == RowState::After,
        "a row has moved on since the edit; the backup named in the journal has the earlier row"
    );
    let reversed = changes
        .into_iter()
        .rev()
        .map(|change| change.reversed())
        .collect();
    editing::write(job, &mut *editor, reversed)
}

pub fn why_not_undoable(entry: &Entry) -> Option<String> {
    if entry.is_undoable() {
        return None;
    }
    let took = |route| {
        entry
            .results
            .iter()
            .any(|result| result.route == Some(route) && result.status != Status::Refused)
    };
    let why = if let Some(undo) = &entry.undone_by {
        &format!("it was already undone by {undo}")
    } else if entry.kind == EntryKind::Undo {
        "it is an undo; run the remedy again instead"
    } else if took(Route::Rpc) {
        "it was done by RPC, and an RPC cannot be undone"
    } else if took(Route::Direct) {
        "a signal or a message cannot be taken back"
    } else if took(Route::Engine) {
        "it was done in the engine, which keeps no way back"
    } else {
        "it made no edit, and has none staged"
    };
    Some(format!("{} cannot be undone: {why}", entry.id))
}

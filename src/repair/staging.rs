//! Edits that wait in the journal, as intents, until the gateway is down.

use anyhow::Result;

use super::job::RemedyJob;
use super::{editing, settle};
use crate::model::plan::Route;
use crate::source::entry::{Entry, RunResult, Status};

pub fn stage(job: &mut RemedyJob) -> Result<()> {
    let due = job.open_on(&[Route::Staged]);
    if due.is_empty() {
        return Ok(());
    }
    if let Err(error) = job.ensure_not_interrupted() {
        let why = format!("nothing was staged: {error:#}");
        job.conclude_all(&due, Status::Refused, &why);
        return Ok(());
    }
    let next =
        "nothing has changed yet: stop the gateway, run `unstrand apply`, and start it again";
    job.conclude_all(&due, Status::Staged, next);
    job.save()?;
    settle::save_earlier(&mut job.writer, &job.record.entry)
}

/// Makes the edits that are staged in `pending`.
pub fn apply(job: &mut RemedyJob, mut pending: Vec<Entry>) -> Result<()> {
    for staged in pending.iter().flat_map(Entry::staged) {
        let result = RunResult {
            route: Some(Route::Edit),
            ..staged.planned_again()
        };
        job.add(result, None);
    }
    job.save()?;
    // If the edits could not be tried, as while the gateway is up, they stay staged.
    if !editing::edit(job) {
        return Ok(());
    }
    let applied = &job.record.entry;
    let ids = applied
        .results
        .iter()
        .map(|result| &result.intent.id)
        .collect();
    for entry in &mut pending {
        if settle::close_staged(entry, &ids, "taken up by", applied) {
            job.writer.update(entry)?;
        }
    }
    Ok(())
}

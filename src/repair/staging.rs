//! Edits that wait in the journal, as intents, until the gateway is down.

use anyhow::Result;

use super::editing::{self, Fit};
use super::job::{Job, untried};
use crate::model::Id;
use crate::model::plan::Route;
use crate::source::entry::{Entry, RunResult, Status};

/// Oldest first.
pub fn staged(entries: &[Entry]) -> impl Iterator<Item = &RunResult> {
    let results = entries.iter().flat_map(|entry| &entry.results);
    results.filter(|result| result.status == Status::Staged)
}

pub fn stage(job: &mut Job) -> Result<()> {
    let due = job.planned(&[Route::Staged]);
    if due.is_empty() {
        return Ok(());
    }
    let ids: Vec<Id> = due
        .iter()
        .map(|&index| job.result(index).intent.id.clone())
        .collect();
    let next =
        "nothing has changed yet: stop the gateway, run `unstrand apply`, and start it again";
    job.conclude_all(&due, Status::Staged, next);
    job.save()?;
    close(job, "replaced by", |result| ids.contains(&result.intent.id))
}

pub fn apply(job: &mut Job) -> Result<()> {
    let entries: Vec<Entry> = job.earlier.iter().map(|page| page.entry.clone()).collect();
    for waiting in staged(&entries) {
        let route = Some(Route::Edit);
        job.add(
            RunResult {
                route,
                touches: waiting.touches.clone(),
                ..untried(&waiting.intent, &waiting.label)
            },
            None,
        );
    }
    job.save()?;
    // What could not be tried, as while the gateway is up, stays staged.
    if editing::edit(job, Fit::ByIntent)? {
        close(job, "taken up by", |_| true)?;
    }
    Ok(())
}

fn close(job: &mut Job, how: &str, chosen: impl Fn(&RunResult) -> bool) -> Result<()> {
    for page in &mut job.earlier {
        let results = page.entry.results.iter_mut();
        let mut closed = false;
        for result in results.filter(|result| result.status == Status::Staged && chosen(result)) {
            (result.status, result.seen, closed) =
                (Status::Closed, format!("{how} {}", job.page.entry.id), true);
        }
        if closed {
            job.journal.save(page)?;
        }
    }
    Ok(())
}

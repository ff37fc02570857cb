//! The route for a gateway that is down: lock it out, plan again, back up, write once, and look.

use std::sync::Arc;

use anyhow::Result;
use foldhash::HashSet;

use super::job::{Job, untried};
use super::plan_on;
use crate::model::plan::{Action, Change, Intent, Plan, Request, Route, Step};
use crate::model::{Gateway, Id, Report, Snapshot};
use crate::present::command;
use crate::source::Editor;
use crate::source::entry::{RunResult, Status};
use crate::source::rows::RowChange;
use crate::support::clock::{self, HOUR, Millis};

/// OpenClaw deletes a group of collectors this long after its last record.
const RETENTION: Millis = HOUR;

#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    /// It may touch only the runs that the operator was shown.
    AsConfirmed,
    /// The intent stands, however the rows around it have aged.
    ByIntent,
}

/// Whether the store could be looked at and, where there was something to write, written.
pub fn edit(job: &mut Job, fit: Fit) -> Result<bool> {
    if job.planned(&[Route::Edit]).is_empty() {
        return Ok(true);
    }
    let source = job.source;
    let written = source.lock_out().and_then(|mut editor| {
        let changes = prepare(job, &mut *editor, fit)?;
        let due = job.planned(&[Route::Edit]);
        if !due.is_empty() {
            write(job, &mut *editor, changes)?;
            // Looked at while the gateway is still kept out.
            let seen = locked_report(job);
            due.into_iter().for_each(|index| confirm(job, index, &seen));
        }
        Ok(())
    });
    if let Err(error) = &written {
        refuse_rest(job, error);
    }
    Ok(written.is_ok())
}

/// One transaction writes all or nothing, so after an error nothing has changed.
pub fn refuse_rest(job: &mut Job, error: &anyhow::Error) {
    let open = |result: &RunResult| {
        result.route == Some(Route::Edit)
            && matches!(result.status, Status::Planned | Status::Started)
    };
    let results = job.page.entry.results.iter().enumerate();
    let rest: Vec<usize> = results
        .filter(|(_, result)| open(result))
        .map(|(index, _)| index)
        .collect();
    job.page.changes.clear();
    job.conclude_all(
        &rest,
        Status::Refused,
        &format!("nothing was changed: {error:#}"),
    );
}

/// Backs up, journals the rows and commits them.
pub fn write(job: &mut Job, editor: &mut dyn Editor, changes: Vec<RowChange>) -> Result<()> {
    job.before("back up the store")?;
    job.page.entry.backup = Some(
        job.journal
            .back_up(&job.page.entry.id, |to| editor.back_up(to))?,
    );
    for index in job.planned(&[Route::Edit]) {
        job.result(index).status = Status::Started;
    }
    let rows = crate::support::text::count(changes.len(), "row");
    job.page.changes = changes;
    job.before(&format!("write {rows} in one transaction"))?;
    editor.commit(&job.page.changes)
}

/// The locks that a gateway would hold are ours, so it is down whatever they suggest.
fn locked_report(job: &Job) -> Result<Report> {
    let mut snapshot = Snapshot::clone(&*job.source.snapshot()?);
    snapshot.context.gateway = Gateway::Down;
    Ok(crate::runtimes::judge(
        Arc::new(snapshot),
        job.repairer.clock.now(),
    ))
}

fn prepare(job: &mut Job, editor: &mut dyn Editor, fit: Fit) -> Result<Vec<RowChange>> {
    let report = locked_report(job)?;
    let mut plan = job.plan_again(&job.planned(&[Route::Edit]), &report);
    if fit == Fit::ByIntent {
        let rest = left_behind(job, &plan, &report);
        for step in &rest {
            let route = Some(Route::Edit);
            job.add(
                RunResult {
                    route,
                    ..untried(&step.intent, &step.label)
                },
                None,
            );
        }
        plan.steps.extend(rest);
    }
    let due = job.planned(&[Route::Edit]);
    let mut edits = Vec::new();
    for index in due {
        let id = job.result(index).intent.id.clone();
        let step = plan.steps.iter().find(|step| step.intent.id == id);
        let refusal = plan.refusals.iter().find(|refusal| refusal.intent.id == id);
        let fits = match (step, refusal) {
            (Some(step), _) if fit == Fit::AsConfirmed => job.adopt(index, step),
            (Some(step), _) => {
                job.follow(index, step);
                Ok(())
            }
            (None, Some(refusal)) => Err(format!("it no longer fits: {}", refusal.why)),
            (None, None) => {
                job.conclude(
                    index,
                    Status::Closed,
                    "another step of this entry covers it",
                );
                continue;
            }
        };
        match fits {
            Ok(()) => edits.extend(step.into_iter().flat_map(|step| step.edits.iter().cloned())),
            Err(why) => job.conclude(index, Status::Refused, &why),
        }
    }
    editor.prepare(&report, &edits)
}

/// Steps for the runs that a staged step was confirmed to touch, and no longer reaches: what makes
/// them one batch may show only while the gateway is up.
fn left_behind(job: &Job, plan: &Plan, report: &Report) -> Vec<Step> {
    let touched = plan.steps.iter().flat_map(|step| &step.touches);
    let reached: HashSet<&Id> = touched.map(|touch| &touch.id).collect();
    let mut intents = Vec::new();
    for result in &job.page.entry.results {
        let still_fits = plan
            .steps
            .iter()
            .any(|step| step.intent.id == result.intent.id);
        for touch in result
            .touches
            .iter()
            .filter(|touch| still_fits && !reached.contains(&touch.id))
        {
            let action = match result.intent.action {
                _ if touch.change == Change::Killed => Action::Kill,
                Action::Dismiss => Action::Dismiss,
                _ => Action::Redeliver,
            };
            intents.extend(report.find(&touch.id).map(|run| Intent::new(action, run)));
        }
    }
    plan_on(
        job.source,
        report,
        &Request {
            intents,
            stage: false,
        },
    )
    .steps
}

fn confirm(job: &mut Job, index: usize, report: &Result<Report>) {
    let seen = match report {
        Ok(report) => job.page.effects[index]
            .as_ref()
            .and_then(|effect| effect.seen(report)),
        Err(_) => None,
    };
    match (seen, report) {
        (Some(seen), Ok(report)) => {
            let seen = note_untold(job.result(index), report, clock::now()).unwrap_or(seen);
            job.conclude(index, Status::Done, &seen);
        }
        (_, Ok(_)) => job.conclude(
            index,
            Status::Failed,
            "the rows were written, but the effect is not seen; `unstrand undo` takes them back",
        ),
        (_, Err(error)) => job.conclude(
            index,
            Status::Failed,
            &format!("the rows were written, but cannot be read back: {error:#}"),
        ),
    }
}

/// An edit that admits a collector tells nobody. Gives what to report instead of what was seen.
pub fn note_untold(result: &mut RunResult, report: &Report, written_at: Millis) -> Option<String> {
    let run = report.find(&result.intent.id)?;
    run.collector()
        .filter(|_| result.intent.action == Action::Admit)?;
    let deadline = clock::date_time(*result.tell_parent_by.insert(written_at + RETENTION));
    Some(format!(
        "admitted, parent not yet told: OpenClaw deletes the result at {deadline}. \
         Once the gateway is up, `{}` nudges the parent",
        command::remedy(Action::Resume, &run.id, None)
    ))
}

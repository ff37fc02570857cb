//! The route for a gateway that is down: lock the gateway out, plan again, journal the rows, write
//! once, and check the effect.

use std::sync::Arc;

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::job::RemedyJob;
use super::{outcome, planning};
use crate::model::plan::{Action, Change, Edit, Effect, Intent, Plan, Route, Step};
use crate::model::{Gateway, Id, Report, Snapshot};
use crate::runtimes;
use crate::source::entry::{EntryKind, RunResult, Status};
use crate::source::rows::RowChange;
use crate::source::{Editor, Source};
use crate::support::{clock, text};

/// Returns false if an error kept the edits from being tried.
pub fn edit(job: &mut RemedyJob) -> bool {
    if job.open_on(&[Route::Edit]).is_empty() {
        return true;
    }
    let edited = edit_locked_out(job);
    if let Err(error) = &edited {
        refuse_open_edits(job, error);
    }
    edited.is_ok()
}

fn edit_locked_out(job: &mut RemedyJob) -> Result<()> {
    job.ensure_not_interrupted()?;
    let source = job.source;
    let mut editor = source.operator()?.lock_out()?;
    let report = locked_report(job)?;
    job.add_late_kills(&report);
    let edits = plan_edits(job, &report);
    let changes = editor.prepare(&report, &edits)?;
    let due = job.open_on(&[Route::Edit]);
    if due.is_empty() {
        return Ok(());
    }
    let written = keep_answers(job, &due, report).and_then(|()| write(job, &mut *editor, changes));
    if written.is_err() {
        for index in due {
            outcome::forget_answer(source, job.result_mut(index));
        }
        return written;
    }
    // The gateway is still locked out, so this shows our edit and nothing else.
    let report = locked_report(job);
    for index in due {
        verify(job, index, &report);
    }
    Ok(())
}

/// Saves the answers that the edit will not give to their parents.
fn keep_answers(job: &RemedyJob, due: &[usize], report: Report) -> Result<()> {
    for &index in due {
        if let Some(Effect::Admitted {
            parent_not_waiting: true,
            ..
        }) = job.record.effects[index]
        {
            outcome::keep_answer(job.source, job.result(index), &report)?;
        }
    }
    Ok(())
}

/// One transaction writes all or nothing, so after an error nothing has changed.
pub fn refuse_open_edits(job: &mut RemedyJob, error: &anyhow::Error) {
    job.record.changes.clear();
    job.record.entry.backup = None;
    let open = job.open_on(&[Route::Edit]);
    let why = format!("nothing was changed: {error:#}");
    job.conclude_all(&open, Status::Refused, &why);
}

/// Journals the rows as they are and as they will be, and then commits them. The journal's file is
/// the only backup, because a copy of the whole store would hold the gateway's secrets.
pub fn write(job: &mut RemedyJob, editor: &mut dyn Editor, changes: Vec<RowChange>) -> Result<()> {
    job.ensure_not_interrupted()?;
    job.record.entry.backup = Some(job.writer.journal().path_of(&job.record.entry.id)?);
    for index in job.open_on(&[Route::Edit]) {
        job.result_mut(index).status = Status::Started;
    }
    let rows = text::count(changes.len(), "row");
    let earlier = job.record.changes.len();
    job.record.changes.extend(changes);
    job.log_step(&format!("write {rows} in one transaction"))?;
    editor.commit(&job.record.changes[earlier..])
}

/// Makes the edits of a step of the direct route, whose other calls follow.
pub fn edit_before_calls(
    job: &mut RemedyJob,
    step: &Step,
    report: &Report,
    edits: &[Edit],
) -> Result<()> {
    let source = job.source;
    let mut editor = source.operator()?.lock_out()?;
    let changes = editor.prepare(report, edits)?;
    let earlier = job.record.changes.len();
    // The mark is journalled with the rows, so that the edit can be undone after a crash too.
    mark_edited(job, step, true);
    write(job, &mut *editor, changes).inspect_err(|_| {
        job.record.changes.truncate(earlier);
        mark_edited(job, step, false);
    })
}

fn mark_edited(job: &mut RemedyJob, step: &Step, has_edited: bool) {
    let mut results = job.record.entry.results.iter_mut();
    if let Some(result) = results.find(|result| result.intent == step.intent) {
        result.has_edited = has_edited;
    }
}

/// Judges the store with its gateway marked as down. The locks are taken, but by this process.
fn locked_report(job: &RemedyJob) -> Result<Report> {
    let mut snapshot = Snapshot::clone(&*job.source.snapshot()?);
    snapshot.context.gateway = Gateway::Down;
    Ok(runtimes::judge(Arc::new(snapshot), job.options.clock.now()))
}

/// Plans the open intents again, refuses those that no longer fit, and returns the edits of the
/// others.
fn plan_edits(job: &mut RemedyJob, report: &Report) -> Vec<Edit> {
    let mut plan = job.plan_again(&job.open_on(&[Route::Edit]), report);
    if job.record.entry.kind == EntryKind::Apply {
        for step in steps_for_the_rest_of_batches(job, &plan, report) {
            job.add(RunResult::planned(&step), None);
            plan.steps.push(step);
        }
        job.record_findings(report);
    }
    let mut steps: HashMap<_, _> = plan
        .steps
        .iter()
        .map(|step| (key(&step.intent), step))
        .collect();
    let refusals: HashMap<_, _> = plan
        .refusals
        .iter()
        .map(|refusal| (key(&refusal.intent), refusal))
        .collect();

    let mut adopted: Vec<&Step> = Vec::new();
    let mut without_step = Vec::new();
    for index in job.open_on(&[Route::Edit]) {
        let key = key(&job.result(index).intent);
        if let Some(step) = steps.remove(&key) {
            match job.adopt(index, step) {
                Ok(()) => adopted.push(step),
                Err(why) => job.conclude(index, Status::Refused, &why),
            }
        } else if let Some(refusal) = refusals.get(&key) {
            let why = format!("it no longer fits: {}", refusal.why);
            job.conclude(index, Status::Refused, &why);
        } else {
            without_step.push(index);
        }
    }
    share_covering_steps(job, &without_step, &adopted);
    let edits = adopted.into_iter().flat_map(|step| &step.edits);
    edits.cloned().collect()
}

fn key(intent: &Intent) -> (Id, Action) {
    (intent.id.clone(), intent.action)
}

/// The planner leaves out an intent only if another step has the same outcome for its run. Such
/// an intent waits for that step's effect, and is refused if that step is not taken.
fn share_covering_steps(job: &mut RemedyJob, indices: &[usize], adopted: &[&Step]) {
    let mut touched_by = HashMap::default();
    for step in adopted {
        touched_by.extend(step.touches.iter().map(|touch| (&touch.id, (step, touch))));
    }
    for &index in indices {
        match touched_by.get(&job.result(index).intent.id) {
            Some((step, touch)) => {
                job.result_mut(index).touches = vec![(*touch).clone()];
                job.record.effects[index] = Some(step.effect.clone());
            }
            None => {
                let why = "it is part of another step of this entry, which was refused";
                job.conclude(index, Status::Refused, why);
            }
        }
    }
}

/// A staged step may have been confirmed for a whole batch, which only shows as one batch while
/// the gateway is up. This plans the runs that the step no longer reaches.
fn steps_for_the_rest_of_batches(job: &RemedyJob, plan: &Plan, report: &Report) -> Vec<Step> {
    let planned: HashSet<&Id> = plan.steps.iter().map(|step| &step.intent.id).collect();
    let touches = plan.steps.iter().flat_map(|step| &step.touches);
    let reached: HashSet<&Id> = touches.map(|touch| &touch.id).collect();
    let mut intents = Vec::new();
    for result in &job.record.entry.results {
        if !planned.contains(&result.intent.id) {
            continue;
        }
        for touch in result
            .touches
            .iter()
            .filter(|touch| !reached.contains(&touch.id))
        {
            let action = if touch.change == Change::Killed {
                Action::Kill
            } else if result.intent.action == Action::Dismiss {
                Action::Dismiss
            } else {
                Action::Redeliver
            };
            intents.extend(report.find(&touch.id).map(|run| Intent::new(action, run)));
        }
    }
    planning::plan_again(job.source, report, intents).steps
}

fn verify(job: &mut RemedyJob, index: usize, report: &Result<Report>) {
    let report = match report {
        Ok(report) => report,
        Err(error) => {
            let why = format!("the rows were written, but cannot be read back: {error:#}");
            return job.conclude(index, Status::Failed, &why);
        }
    };
    let effect = job.record.effects[index].as_ref();
    match effect.and_then(|effect| effect.confirmation(report)) {
        Some(seen) => {
            outcome::conclude_edit(job.result_mut(index), seen, report, clock::now());
            job.announce(index);
        }
        None => job.conclude(
            index,
            Status::Failed,
            "the rows were written, but the effect is not seen; `unstrand undo` takes them back",
        ),
    }
}

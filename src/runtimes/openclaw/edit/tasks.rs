//! Keeps the task ledger, and the flows that mirror it, consistent with an edited run.
//!
//! OpenClaw loads no task at all if one task has a status that its release does not know.

use anyhow::Result;

use super::draft::{Draft, FLOWS, TASKS};
use crate::model::native::openclaw::{Ledger, Task};
use crate::model::{Context, Outcome, Run};
use crate::runtimes::openclaw::CANCEL_REASON;
use crate::runtimes::openclaw::release::Feature;
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::source::row_edits::{integer, set, text};
use crate::source::rows::{Stored, StoredRow};
use crate::support::clock::{DAY, Millis};

/// How long OpenClaw keeps a task that has ended.
const RETENTION: Millis = 7 * DAY;

/// What a task says about the delivery of its run's result.
#[derive(Clone, Copy)]
pub enum TaskDelivery {
    Pending,
    NotNeeded,
    Dismissed,
}

impl TaskDelivery {
    fn stored_word(self, context: &Context) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Dismissed if context.has(Feature::DeliveryCalls) => "dismissed",
            Self::Dismissed | Self::NotNeeded => "not_applicable",
        }
    }
}

/// Gives the run's own task this outcome, in place of any other. Older releases keep a second task for
/// a run, and that one is ended too if still active.
pub fn end(draft: &mut Draft, run: &Run, outcome: &Outcome) -> Result<()> {
    for task in run.openclaw().tasks.iter() {
        if task.is_active() || run.task() == Some(task) {
            end_task(draft, run, task, outcome, TaskDelivery::NotNeeded)?;
        }
    }
    Ok(())
}

/// Ends the run's active tasks with the run's outcome, or as cancelled if the run has none.
pub fn close(draft: &mut Draft, run: &Run) -> Result<()> {
    let outcome = run
        .ending()
        .map_or(&Outcome::Killed, |ending| &ending.outcome);
    let delivery = if run.has_undelivered_result() {
        TaskDelivery::Pending
    } else {
        TaskDelivery::NotNeeded
    };
    let mut active = run.openclaw().tasks.iter().filter(|task| task.is_active());
    active.try_for_each(|task| end_task(draft, run, task, outcome, delivery))
}

pub fn set_delivery(draft: &mut Draft, run: &Run, delivery: TaskDelivery) -> Result<()> {
    let Some(task) = run.task() else {
        return Ok(());
    };
    let word = delivery.stored_word(draft.context);
    change_task(draft, task, |row| {
        set(row, "delivery_status", text(word));
        if row.get("terminal_outcome") == Some(&text("blocked")) {
            clear_failure(row);
        }
    })
}

fn clear_failure(row: &mut StoredRow) {
    for column in ["error", "terminal_summary", "terminal_outcome"] {
        set(row, column, Stored::Null);
    }
}

fn end_task(
    draft: &mut Draft,
    run: &Run,
    task: &Task,
    outcome: &Outcome,
    delivery: TaskDelivery,
) -> Result<()> {
    let (status, error) = match outcome {
        Outcome::Ok | Outcome::Unknown => ("succeeded", None),
        Outcome::Error(error) => ("failed", error.as_deref()),
        Outcome::Timeout => ("timed_out", None),
        // OpenClaw treats a kill with its own reason text as provisional, so we write a different
        // one.
        Outcome::Killed => ("cancelled", Some(CANCEL_REASON)),
    };
    let now = draft.now;
    let delivery_word = delivery.stored_word(draft.context);
    change_task(draft, task, |row| {
        // OpenClaw's audit flags a task that ended before it began.
        let beginnings = ["created_at", "started_at"].map(|column| integer(row, column));
        let ended_at = beginnings
            .into_iter()
            .flatten()
            .fold(run.ended_at().unwrap_or(now), Millis::max);
        clear_failure(row);
        set(row, "status", text(status));
        set(row, "error", error.map_or(Stored::Null, text));
        set(row, "ended_at", Stored::Integer(ended_at));
        set(row, "cleanup_after", Stored::Integer(now + RETENTION));
        if task.primary && row.get("delivery_status") != Some(&text("delivered")) {
            set(row, "delivery_status", text(delivery_word));
        }
    })
}

/// Every change of a task or a flow goes through here, and none reaches a frozen ledger.
fn change_task(draft: &mut Draft, task: &Task, change: impl FnOnce(&mut StoredRow)) -> Result<()> {
    if draft.context.has(Feature::FrozenLedger)
        || draft.context.native.openclaw.ledger == Ledger::Frozen
    {
        return Ok(());
    }
    let now = Stored::Integer(draft.now);
    let Some(row) = draft.row(TASKS, &task.id)? else {
        return Ok(());
    };
    change(row);
    set(row, "last_event_at", now);
    let task_row = row.clone();
    if let Some(Stored::Text(flow_id)) = task_row.get("parent_flow_id")
        && let Some(flow) = draft.row(FLOWS, flow_id)?
        && flow.get("sync_mode") == Some(&text("task_mirrored"))
    {
        mirror(&task_row, flow);
    }
    Ok(())
}

fn mirror(task: &StoredRow, flow: &mut StoredRow) {
    let of_task = |column| task.get(column).cloned().unwrap_or(Stored::Null);
    // A flow has no status for a timeout.
    let mut status = of_task("status");
    if status == text("timed_out") {
        status = text("failed");
    }
    let revision = integer(flow, "revision").unwrap_or(0).saturating_add(1);
    let ended_at = integer(task, "ended_at").map(Stored::Integer);
    let updated_at = ended_at.unwrap_or(of_task("last_event_at"));
    set(flow, "status", status);
    set(flow, "revision", Stored::Integer(revision));
    set(flow, "blocked_task_id", Stored::Null);
    set(flow, "blocked_summary", Stored::Null);
    set(flow, "ended_at", of_task("ended_at"));
    set(flow, "updated_at", updated_at);
}

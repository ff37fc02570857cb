//! Keeps the task ledger, and the flows that mirror it, in step with an edited run.
//!
//! One word that a release does not know makes it fail to load every task.

use anyhow::Result;

use super::draft::{Draft, FLOWS, TASKS, set, text};
use crate::model::{Context, Outcome, Run, Task};
use crate::openclaw::CANCEL_REASON;
use crate::openclaw::release::Feature;
use crate::source::rows::{Stored, StoredRow};
use crate::support::clock::{DAY, Millis};

const KEPT_FOR: Millis = 7 * DAY;
/// Any text but OpenClaw's own for a kill, which marks the cancellation as provisional.

#[derive(Clone, Copy)]
pub enum Told {
    Later,
    NoNeed,
    GivenUp,
}

/// Gives its task this ending, whatever it said before, and closes any twin.
pub fn end(draft: &mut Draft, run: &Run, outcome: &Outcome, told: Told) -> Result<()> {
    let tasks = run
        .tasks
        .iter()
        .filter(|&task| task.is_active() || run.task() == Some(task));
    tasks
        .into_iter()
        .try_for_each(|task| end_one(draft, run, task, outcome, told))
}

/// Ends its active tasks as the run ended, or else as cancelled.
pub fn close(draft: &mut Draft, run: &Run) -> Result<()> {
    let outcome = run
        .ending()
        .map_or(&Outcome::Killed, |ending| &ending.outcome);
    let told = if run.owes_result() {
        Told::Later
    } else {
        Told::NoNeed
    };
    let mut active = run.tasks.iter().filter(|task| task.is_active());
    active.try_for_each(|task| end_one(draft, run, task, outcome, told))
}

pub fn set_delivery(draft: &mut Draft, run: &Run, told: Told) -> Result<()> {
    let word = delivery_word(told, draft.context);
    run.task().map_or(Ok(()), |task| {
        change(draft, task, |row| {
            set(row, "delivery_status", text(word));
            if row.get("terminal_outcome") == Some(&text("blocked")) {
                clear_failure(row);
            }
        })
    })
}

fn delivery_word(told: Told, context: &Context) -> &'static str {
    match told {
        Told::Later => "pending",
        Told::GivenUp if context.has(Feature::DeliveryCalls) => "dismissed",
        Told::GivenUp | Told::NoNeed => "not_applicable",
    }
}

fn clear_failure(row: &mut StoredRow) {
    for column in ["error", "terminal_summary", "terminal_outcome"] {
        set(row, column, Stored::Null);
    }
}

fn end_one(draft: &mut Draft, run: &Run, task: &Task, outcome: &Outcome, told: Told) -> Result<()> {
    let (status, error) = match outcome {
        Outcome::Ok | Outcome::Unknown => ("succeeded", None),
        Outcome::Error(error) => ("failed", error.as_deref()),
        Outcome::Timeout => ("timed_out", None),
        Outcome::Killed => ("cancelled", Some(CANCEL_REASON)),
    };
    let (now, word) = (draft.now, delivery_word(told, draft.context));
    change(draft, task, |row| {
        let since = ["created_at", "started_at"].map(|column| integer(row, column));
        let ended_at = since
            .into_iter()
            .flatten()
            .fold(run.ended_at().unwrap_or(now), Millis::max);
        clear_failure(row);
        set(row, "status", text(status));
        set(row, "error", error.map_or(Stored::Null, text));
        set(row, "ended_at", Stored::Integer(ended_at));
        set(row, "cleanup_after", Stored::Integer(now + KEPT_FOR));
        if task.primary && row.get("delivery_status") != Some(&text("delivered")) {
            set(row, "delivery_status", text(word));
        }
    })
}

fn change(draft: &mut Draft, task: &Task, change: impl FnOnce(&mut StoredRow)) -> Result<()> {
    let now = Stored::Integer(draft.now);
    let Some(row) = draft.row(TASKS, &task.id)? else {
        return Ok(());
    };
    change(row);
    set(row, "last_event_at", now);
    let task = row.clone();
    if let Some(Stored::Text(flow_id)) = task.get("parent_flow_id")
        && let Some(flow) = draft.row(FLOWS, flow_id)?
        && flow.get("sync_mode") == Some(&text("task_mirrored"))
    {
        mirror(&task, flow);
    }
    Ok(())
}

fn mirror(task: &StoredRow, flow: &mut StoredRow) {
    let of_task = |column| task.get(column).cloned().unwrap_or(Stored::Null);
    let status = Some(of_task("status")).filter(|status| *status != text("timed_out"));
    let revision = integer(flow, "revision").unwrap_or(0).saturating_add(1);
    set(flow, "status", status.unwrap_or(text("failed")));
    set(flow, "revision", Stored::Integer(revision));
    set(flow, "blocked_task_id", Stored::Null);
    set(flow, "blocked_summary", Stored::Null);
    set(flow, "ended_at", of_task("ended_at"));
    let updated_at = integer(task, "ended_at").map(Stored::Integer);
    set(
        flow,
        "updated_at",
        updated_at.unwrap_or(of_task("last_event_at")),
    );
}

fn integer(row: &StoredRow, column: &str) -> Option<i64> {
    match row.get(column)? {
        Stored::Integer(number) => Some(*number),
        _ => None,
    }
}

//! OpenClaw's own fields of a run, and what follows from them.

use crate::model::inbox::{Item, ItemKind};
use crate::model::native::openclaw::{KillMark, OpenClawRun, Task};
use crate::model::{Flaw, Id, Run};
use crate::support::clock::Millis;

pub trait RunFields {
    fn openclaw(&self) -> &OpenClawRun;

    /// The run's main row in the table of tasks.
    fn task(&self) -> Option<&Task>;

    /// The session in which the run's turn executes.
    fn executing_session(&self) -> &Id;

    /// Like [`Run::owes_result`], but it also reads the task. On old releases, a kill can show only
    /// there, while the run says ok.
    fn has_undelivered_result(&self) -> bool;
    /// Whether the run has ended well, and OpenClaw has not yet copied its answer into its record.
    fn is_result_unrecorded(&self) -> bool;

    /// Whether only its parent's transcript shows that it was spawned.
    fn is_spawn_without_record(&self) -> bool;
}

impl RunFields for Run {
    fn openclaw(&self) -> &OpenClawRun {
        &self.native.openclaw
    }

    fn task(&self) -> Option<&Task> {
        self.openclaw().tasks.first().filter(|task| task.primary)
    }

    fn executing_session(&self) -> &Id {
        self.openclaw()
            .work_session
            .as_ref()
            .unwrap_or(&self.session)
    }

    fn is_result_unrecorded(&self) -> bool {
        self.should_have_answer()
            && self.completion.captured_at.is_none()
            && self.completion.result_bytes == 0
    }

    fn has_undelivered_result(&self) -> bool {
        let is_cancelled = self.task().is_some_and(Task::is_cancelled);
        self.owes_result() && !(is_cancelled && self.completion.result_bytes == 0)
    }

    fn is_spawn_without_record(&self) -> bool {
        self.flaw.as_deref() == Some(&Flaw::TaskOnly) && self.openclaw().tasks.is_empty()
    }
}

pub fn kill_requested_at(run: &Run) -> Option<Millis> {
    let (KillMark::Requested(at) | KillMark::Reconciling(at)) = run.openclaw().kill?;
    Some(at)
}

pub fn wake_item(run: &Run) -> Option<Item> {
    let wake = run.openclaw().wake.as_ref()?;
    Some(Item {
        kind: ItemKind::Wake,
        from: Some(run.id.clone()),
        state: if wake.dispatching {
            "dispatching"
        } else {
            "pending"
        }
        .into(),
        since: run.last_moment(),
        attempts: wake.attempts,
        next_attempt_at: wake.next_at,
        deadline_at: None,
        last_error: wake.last_error.as_deref().map(Into::into),
    })
}

//! Predicts the words that OpenClaw itself would use for a run's status.
//!
//! OpenClaw has three status views: the list of the `subagents` tool, the table of tasks, and the
//! reply of `agents_wait`. For a stranded run they disagree, and the monitor shows all three.

use super::release::Feature;
use super::run_fields::RunFields;
use crate::model::SurfaceMeaning::{AboutChildren, Failed, Open, Succeeded};
use crate::model::{Execution, Report, Role, Run, Surface, Surfaces};
use crate::support::clock::{DAY, MINUTE, Millis};
use crate::support::text::count;

/// The `subagents` list can show ended runs for at most this long.
const LISTED_AFTER_END: Millis = DAY;
/// `openclaw tasks audit` calls a task stale after this long without an event.
const STALE_WHILE_RUNNING: Millis = 30 * MINUTE;
const STALE_WHILE_QUEUED: Millis = 10 * MINUTE;

pub fn of(report: &Report, index: usize) -> Surfaces {
    let run = report.run(index);
    let list = is_listed(report, index).then(|| list_status(report, index));
    Surfaces::new(run, list, run.task().map(|task| &*task.status))
}

/// Whether the `subagents` list has the run at all.
fn is_listed(report: &Report, index: usize) -> bool {
    let row = &report.rows[index];
    if row.superseded || row.run.flaw.is_some() {
        return false;
    }
    let is_recent = match row.run.ended_at() {
        Some(ended_at) => report.at - ended_at <= LISTED_AFTER_END,
        None => row.pending,
    };
    is_recent || is_listed_as_waiting(report, &row.run) || row.pending_descendants > 0
}

/// Newer releases list a yielded run as waiting. Older ones list such a run as done.
fn is_listed_as_waiting(report: &Report, run: &Run) -> bool {
    report.context().has(Feature::YieldAwaitsMessage)
        && run.is_yielded()
        && run.openclaw().kill.is_none()
        && !run.is_killed()
}

/// The run's own status, together with the number of children that it waits for.
fn list_status(report: &Report, index: usize) -> Surface {
    let run = report.run(index);
    let own = Surface::of_execution(run);
    let children = if is_listed_as_waiting(report, run) {
        awaited_children(report, index)
    } else {
        report.rows[index].pending_descendants as usize
    };
    let waiting_on = format!("waiting on {}", count(children, "child"));
    let hides_done = report.context().has(Feature::YieldAwaitsMessage)
        && run.is_yielded()
        && own.meaning == Succeeded;
    if hides_done && children == 0 {
        Surface::new("waiting for external continuation", Open)
    } else if hides_done {
        Surface::new(waiting_on, Open)
    } else if children == 0 {
        own
    } else if own.meaning == Failed || run.execution == Execution::Queued {
        Surface::new(format!("{} ({waiting_on})", own.text), own.meaning)
    } else {
        Surface::new(format!("active ({waiting_on})"), AboutChildren)
    }
}

/// How many children have yet to be announced to the run.
fn awaited_children(report: &Report, index: usize) -> usize {
    report
        .children(index)
        .filter(|&child| !report.rows[child].superseded)
        .map(|child| report.run(child))
        .filter(|child| child.role == Role::Announce)
        .filter(|child| {
            !child.is_finished() || child.openclaw().wake.is_some() || child.closed_at.is_none()
        })
        .count()
}

/// The code that `openclaw tasks audit` gives the run's task, or the worst if it gives several.
pub fn audit_code(report: &Report, index: usize) -> Option<&'static str> {
    report.run(index).openclaw().tasks.iter().find_map(|task| {
        let silent_for = report.at - task.last_event_at;
        match &*task.status {
            "running" if silent_for >= STALE_WHILE_RUNNING => Some("stale_running"),
            "lost" => Some("lost"),
            _ if task.delivery_failed => Some("delivery_failed"),
            "queued" if silent_for >= STALE_WHILE_QUEUED => Some("stale_queued"),
            _ => task.impossible_times.then_some("inconsistent_timestamps"),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::native::openclaw::Wake;
    use crate::runtimes::openclaw::release;
    use crate::testing::*;

    #[test]
    fn a_yielded_collector_gets_three_different_answers() {
        let surfaces = of(
            &report(up(), [collector("c").yielded(MINUTE).with_task("running")]),
            0,
        );
        assert!(surfaces.disagree());
        let words = surfaces.texts().map(Option::unwrap);
        assert_eq!(words, ["done", "running", "pending"]);
        assert!(
            !of(
                &report(up(), [collector("c").settled(0).with_task("succeeded")]),
                0
            )
            .disagree()
        );
    }

    #[test]
    fn a_waiting_lead_is_worded_as_its_release_words_it() {
        let listed_in = |release| {
            let quick = announce("quick")
                .under("lead")
                .ended(0)
                .handed_off()
                .waking(Wake::default());
            let runs = [
                announce("lead").yielded(MINUTE),
                announce("slow").under("lead"),
                quick,
            ];
            of(&report(up_on(release), runs), 0).list.unwrap().text
        };
        assert_eq!(
            listed_in(&release::V2026_8_2),
            "active (waiting on 1 child)"
        );
        assert_eq!(listed_in(&release::V2026_9_6), "waiting on 2 children");
    }

    #[test]
    fn a_stale_or_long_finished_run_is_not_listed() {
        let report = report(
            up(),
            [
                announce("stale").running(DAY),
                announce("old").settled(2 * DAY),
            ],
        );
        assert_eq!((of(&report, 0).list, of(&report, 1).list), (None, None));
    }
}

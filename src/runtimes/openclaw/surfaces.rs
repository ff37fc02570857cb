//! What OpenClaw's three status views would answer about a run, word for word.

use super::release::Feature;
use crate::model::{Execution, Report, Role, Run, Surface, SurfaceMeaning, Surfaces};
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::support::clock::{DAY, MINUTE};
use crate::support::text::count;

pub fn of(report: &Report, index: usize) -> Surfaces {
    let run = report.run(index);
    Surfaces::new(
        run,
        listed(report, index),
        run.task().map(|task| &*task.status),
    )
}

fn listed(report: &Report, index: usize) -> Option<Surface> {
    use SurfaceMeaning::{AboutChildren, Open, Succeeded};
    let row = &report.rows[index];
    let run = &*row.run;
    if row.superseded || run.flaw.is_some() {
        return None;
    }
    let own = Surface::of_execution(run);
    let is_paused = report.context().has(Feature::YieldAwaitsMessage) && run.is_yielded();
    let is_waiting = is_paused && run.openclaw().kill.is_none() && !run.is_killed();
    // A day is the most that `recentMinutes` can ask for.
    let is_recent = run
        .ended_at()
        .map_or(row.pending, |end| report.at - end <= DAY);
    if !(is_recent || is_waiting || row.pending_descendants > 0) {
        return None;
    }
    let awaited = if is_waiting {
        awaited_children(report, index)
    } else {
        row.pending_descendants as usize
    };
    let children = format!("waiting on {}", count(awaited, "child"));
    Some(match (own.meaning, awaited) {
        (Succeeded, 0) if is_paused => Surface::new("waiting for external continuation", Open),
        (Succeeded, _) if is_paused => Surface::new(children, Open),
        (_, 0) => own,
        (Succeeded | Open, _) if run.execution != Execution::Queued => {
            Surface::new(format!("active ({children})"), AboutChildren)
        }
        (meaning, _) => Surface::new(format!("{} ({children})", own.text), meaning),
    })
}

fn awaited_children(report: &Report, index: usize) -> usize {
    let awaited = |child: &Run| {
        child.role == Role::Announce
            && (!child.is_finished()
                || child.openclaw().wake.is_some()
                || child.closed_at.is_none())
    };
    let current = report
        .children(index)
        .filter(|&child| !report.rows[child].superseded);
    current.filter(|&child| awaited(report.run(child))).count()
}

/// The code that `openclaw tasks audit` gives the run's task, or the worst if it gives several.
pub fn audit_code(report: &Report, index: usize) -> Option<&'static str> {
    report.run(index).openclaw().tasks.iter().find_map(|task| {
        let quiet = report.at - task.last_event_at;
        match &*task.status {
            "running" if quiet >= 30 * MINUTE => Some("stale_running"),
            "lost" => Some("lost"),
            _ if task.delivery_failed => Some("delivery_failed"),
            "queued" if quiet >= 10 * MINUTE => Some("stale_queued"),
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

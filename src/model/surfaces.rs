//! What OpenClaw's three status surfaces would answer about a run, word for word.

use serde::Serialize;

use super::{Dialect, Execution, Outcome, Report, Role, Run};
use crate::support::clock::{DAY, MINUTE};
use crate::support::text::count;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Surfaces {
    /// The status text in the `subagents` list.
    pub list: Option<String>,
    /// The task row's status.
    pub task: Option<String>,
    /// What `agents_wait` says.
    pub wait: Option<String>,
}

impl Surfaces {
    pub fn of(report: &Report, index: usize) -> Self {
        let run = report.run(index);
        let wait = run.collector().map(|_| {
            run.completion
                .record
                .as_ref()
                .map_or("pending", |record| &record.status)
        });
        Self {
            list: listed(report, index),
            task: run.task().map(|task| task.status.to_string()),
            wait: wait.map(Into::into),
        }
    }

    /// Whether one says the run is over, or went well, and another says otherwise.
    pub fn disagree(&self) -> bool {
        let meaning = |word: &str| match word.split(' ').next() {
            Some("done" | "succeeded") => "well",
            Some("failed" | "timeout" | "timed_out" | "killed" | "cancelled" | "lost") => "badly",
            _ => "open",
        };
        // The list calls a finished run active while its children work, which is no disagreement.
        let list = self
            .list
            .as_ref()
            .filter(|list| !list.starts_with("active"));
        let mut meanings = [list, self.task.as_ref(), self.wait.as_ref()]
            .into_iter()
            .flatten()
            .map(|word| meaning(word));
        meanings
            .next()
            .is_some_and(|first| meanings.any(|other| other != first))
    }
}

fn listed(report: &Report, index: usize) -> Option<String> {
    let row = &report.rows[index];
    let run = &*row.run;
    if row.superseded || run.flaw.is_some() {
        return None;
    }
    let base = match run.ending().map(|ending| &ending.outcome) {
        None if run.execution == Execution::Queued => "queued",
        None => "running",
        Some(Outcome::Killed) => "killed",
        Some(Outcome::Error(_)) => "failed",
        Some(Outcome::Timeout) => "timeout",
        Some(Outcome::Ok | Outcome::Unknown) => "done",
    };
    if report.context().dialect == Dialect::Engine {
        let awaited = report
            .children(index)
            .filter(|&child| !report.run(child).is_finished());
        return Some(match run.is_yielded() {
            true => format!("waiting on {}", count(awaited.count().max(1), "child")),
            false => base.into(),
        });
    }
    let paused = report.context().dialect >= Dialect::Continuation && run.is_yielded();
    let waiting = paused && run.kill.is_none() && base != "killed";
    // A day is the most that `recentMinutes` can ask for.
    let shown = run
        .ended_at()
        .map_or(row.pending, |end| report.at - end <= DAY);
    if !(shown || waiting || row.pending_descendants > 0) {
        return None;
    }
    let awaited = if waiting {
        awaited_children(report, index)
    } else {
        row.pending_descendants as usize
    };
    let children = format!("waiting on {}", count(awaited, "child"));
    Some(match (base, awaited) {
        ("done", 0) if paused => "waiting for external continuation".into(),
        ("done", _) if paused => children,
        (_, 0) => base.into(),
        ("done" | "running", _) => format!("active ({children})"),
        _ => format!("{base} ({children})"),
    })
}

fn awaited_children(report: &Report, index: usize) -> usize {
    let awaited = |child: &Run| {
        child.role == Role::Announce
            && (!child.is_finished() || child.wake.is_some() || child.cleaned_at.is_none())
    };
    let current = report
        .children(index)
        .filter(|&child| !report.rows[child].superseded);
    current.filter(|&child| awaited(report.run(child))).count()
}

/// The code that `openclaw tasks audit` gives the run's task, the gravest if it gives several.
pub fn audit_code(report: &Report, index: usize) -> Option<&'static str> {
    report.run(index).tasks.iter().find_map(|task| {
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
    use crate::model::testing::*;
    use crate::model::{Context, Wake};

    #[test]
    fn a_yielded_collector_gets_three_different_answers() {
        let surfaces = Surfaces::of(
            &report(up(), [collector("c").yielded(MINUTE).with_task("running")]),
            0,
        );
        assert!(surfaces.disagree());
        let words = [surfaces.list, surfaces.task, surfaces.wait].map(Option::unwrap);
        assert_eq!(words, ["done", "running", "pending"]);
        assert!(
            !Surfaces::of(
                &report(up(), [collector("c").settled(0).with_task("succeeded")]),
                0
            )
            .disagree()
        );
    }

    #[test]
    fn a_waiting_lead_is_worded_as_its_release_words_it() {
        let listed_in = |dialect| {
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
            Surfaces::of(&report(Context { dialect, ..up() }, runs), 0)
                .list
                .unwrap()
        };
        assert_eq!(listed_in(Dialect::Swarm), "active (waiting on 1 child)");
        assert_eq!(listed_in(Dialect::Continuation), "waiting on 2 children");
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
        assert_eq!(
            (Surfaces::of(&report, 0).list, Surfaces::of(&report, 1).list),
            (None, None)
        );
    }
}

//! How far a group has come, and when it is likely to end.

use super::facts::{Phrase, Tone};
use super::words::counted;
use crate::model::groups::{GroupProgress, RunGroup};
use crate::model::{Execution, Report, Verdict};
use crate::support::clock::{Millis, SECOND};

/// The counts that are not zero, such as `2 done` and `1 failed`.
pub fn progress(progress: GroupProgress) -> Vec<Phrase> {
    let known = progress.done + progress.failed + progress.running + progress.queued;
    let mut counts = vec![
        counted(progress.done, "done", Tone::Good),
        counted(progress.failed - progress.killed, "failed", Tone::Warning),
        counted(progress.killed, "killed", Tone::Quiet),
        counted(progress.running, "running", Tone::Active),
        counted(progress.queued, "queued", Tone::Waiting),
        counted(progress.total - known, "stuck", Tone::Bad),
    ];
    counts.retain(|count| !count.text.is_empty());
    counts
}

/// When the last member will end, if each takes as long as the finished ones did on average, and
/// as many run at once as now. There is no estimate for a group with a member in trouble,
/// or with one that has run for far longer than any finished one.
pub fn estimated_end(report: &Report, group: &RunGroup) -> Option<Millis> {
    let mut durations = Vec::new();
    let mut starts = Vec::new();
    for &member in &group.members {
        let row = &report.rows[member];
        if row.verdict != Verdict::Ok && !row.run.is_finished() || row.cut_off_at.is_some() {
            return None;
        }
        if let Execution::Running { started_at } = row.run.execution {
            starts.push(started_at);
        } else if row.run.is_finished() && !row.run.has_failed() && !row.run.is_killed() {
            durations.extend(row.duration(report.at));
        }
    }
    let total: Millis = durations.iter().sum();
    let mean = total.checked_div(durations.len() as Millis)?;
    let longest = durations.iter().max()?;
    if starts.iter().any(|start| report.at - start > 2 * longest) {
        return None;
    }
    // Each running member holds a slot, and the queued members take the slots in turn.
    starts.sort_unstable();
    let queued = group.progress.queued;
    let slot_ends = starts.iter().enumerate().map(|(slot, start)| {
        let later_runs = (queued + starts.len() - 1 - slot) / starts.len();
        (start + mean).max(report.at) + mean * later_runs as Millis
    });
    slot_ends.max()
}

/// Such as `~40s left`. An estimate that has passed says nothing.
pub fn time_left(end: Option<Millis>, now: Millis) -> Phrase {
    match end {
        Some(end) if end - now >= SECOND => {
            Tone::Quiet.of(format!("~{} left", super::words::ticking(end - now)))
        }
        _ => Phrase::default(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Run;
    use crate::support::clock::MINUTE;
    use crate::testing::*;

    fn end_of(runs: Vec<Run>) -> Option<Millis> {
        let report = report(up(), runs);
        estimated_end(&report, &report.groups()[0])
    }

    #[test]
    fn the_estimate_follows_the_finished_members_and_the_slots() {
        // A settled run of the tests took one second.
        let mut runs = vec![collector("a").running(200), collector("b").running(600)];
        assert_eq!(end_of(runs.clone()), None, "no member has ended");
        runs.push(collector("done").settled(MINUTE));
        assert_eq!(end_of(runs.clone()), Some(NOW + 800));
        runs.extend(["c", "d", "e"].map(|name| collector(name).queued(0)));
        assert_eq!(end_of(runs.clone()), Some(NOW + 2400));
        let overdue = [runs.clone(), vec![collector("slow").running(2001)]];
        assert_eq!(end_of(overdue.concat()), None);
        runs.push(collector("stuck").yielded(MINUTE));
        assert_eq!(end_of(runs), None);
    }
}

//! Groups of collectors, and how far each has come.

use foldhash::{HashMap, HashMapExt};

use super::Id;
use super::report::Report;
use super::run::{Execution, Outcome, Run};

/// The collectors that one parent has started under one group id.
#[derive(Clone, Debug, PartialEq)]
pub struct RunGroup {
    pub id: Box<str>,
    pub requester: Id,
    /// The members' rows, oldest first.
    pub members: Vec<usize>,
    pub progress: GroupProgress,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GroupProgress {
    /// All members. One that has no record, or an unknown status, may be counted only here.
    pub total: usize,
    pub queued: usize,
    pub running: usize,
    pub done: usize,
    /// The members that have ended in any other way than `done`.
    pub failed: usize,
    /// How many of the failed members were killed.
    pub killed: usize,
}

impl GroupProgress {
    fn count(&mut self, run: &Run) {
        self.total += 1;
        let status = run.completion.record.as_ref().map(|record| &*record.status);
        if status == Some("done") {
            self.done += 1;
        } else if run.is_killed() || status == Some("killed") {
            self.failed += 1;
            self.killed += 1;
        } else if run.has_failed() {
            self.failed += 1;
        } else if run.execution == Execution::Queued {
            self.queued += 1;
        } else if run.is_running() {
            self.running += 1;
        }
    }
}

impl Run {
    pub fn group(&self) -> Option<&str> {
        self.collector()?.group.as_deref()
    }

    /// Whether the run ended with an error or a timeout, or its parent is told that it did.
    pub fn has_failed(&self) -> bool {
        if let Some(record) = &self.completion.record {
            return matches!(&*record.status, "failed" | "timeout") && !self.is_killed();
        }
        match &self.execution {
            Execution::Ended(ending) => {
                matches!(ending.outcome, Outcome::Error(_) | Outcome::Timeout)
            }
            _ => false,
        }
    }

    /// Why the run failed, if it did. The text is not yet safe for a terminal.
    pub fn error(&self) -> Option<&str> {
        if !self.has_failed() {
            return None;
        }
        let record = self.completion.record.as_deref();
        let schema_error = record.and_then(|record| record.schema_error.as_deref());
        match self.ending().map(|ending| &ending.outcome) {
            Some(Outcome::Error(Some(error))) => Some(error),
            Some(Outcome::Timeout) => Some("it ran out of time"),
            _ => schema_error.or(Some("no error was recorded")),
        }
    }
}

impl Report {
    /// One group for each parent and group id, oldest first.
    pub fn groups(&self) -> Vec<RunGroup> {
        let mut members: Vec<(usize, &str)> = (0..self.rows.len())
            .filter_map(|index| Some((index, self.run(index).group()?)))
            .collect();
        members.sort_by_key(|&(index, _)| self.run(index).created_at);
        let mut groups = Vec::<RunGroup>::new();
        let mut positions = HashMap::<(&str, &str), usize>::new();
        for (index, id) in members {
            let run = self.run(index);
            let position = *positions.entry((&run.requester, id)).or_insert_with(|| {
                groups.push(RunGroup {
                    id: id.into(),
                    requester: run.requester.clone(),
                    members: Vec::new(),
                    progress: GroupProgress::default(),
                });
                groups.len() - 1
            });
            groups[position].members.push(index);
            groups[position].progress.count(run);
        }
        groups
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Role;
    use crate::testing::*;

    fn member(name: &str, group: &str) -> Run {
        let mut run = collector(name);
        if let Role::Collector(collector) = &mut run.role {
            collector.group = Some(group.into());
        }
        run
    }

    #[test]
    fn two_parents_that_use_one_group_id_have_a_group_each() {
        let queued = Run {
            execution: Execution::Queued,
            ..member("queued", "review")
        };
        let runs = [
            member("running", "review"),
            queued,
            member("other", "review").under("lead"),
            announce("lead"),
        ];
        let groups = report(up(), runs).groups();
        let progress: Vec<_> = groups.iter().map(|group| group.progress).collect();
        let one_running = GroupProgress {
            total: 1,
            running: 1,
            ..GroupProgress::default()
        };
        let with_queue = GroupProgress {
            total: 2,
            queued: 1,
            ..one_running
        };
        assert_eq!(progress, [with_queue, one_running]);
    }
}

//! What a runtime's own status views say about a run. They can disagree.

use super::{Execution, Outcome, Run};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Surfaces {
    /// The status in the `subagents` list.
    pub list: Option<Surface>,
    /// The status of the task row.
    pub task: Option<Surface>,
    /// What `agents_wait` says.
    pub wait: Option<Surface>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Surface {
    /// The runtime's exact words.
    pub text: String,
    pub meaning: SurfaceMeaning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SurfaceMeaning {
    Open,
    Succeeded,
    Failed,
    /// The words are about the run's children, and say nothing of the run itself.
    AboutChildren,
}

impl Surface {
    pub fn new(text: impl Into<String>, meaning: SurfaceMeaning) -> Self {
        Self {
            text: text.into(),
            meaning,
        }
    }

    /// A status as it is stored in a task row or a collector's record.
    pub fn of_stored(status: &str) -> Self {
        let meaning = match status {
            "done" | "succeeded" => SurfaceMeaning::Succeeded,
            "failed" | "timeout" | "timed_out" | "killed" | "cancelled" | "lost" => {
                SurfaceMeaning::Failed
            }
            _ => SurfaceMeaning::Open,
        };
        Self::new(status, meaning)
    }

    /// The status of the run alone, as the `subagents` list words it.
    pub fn of_execution(run: &Run) -> Self {
        use SurfaceMeaning::{Failed, Open, Succeeded};
        match run.ending().map(|ending| &ending.outcome) {
            None if run.execution == Execution::Queued => Self::new("queued", Open),
            None => Self::new("running", Open),
            Some(Outcome::Killed) => Self::new("killed", Failed),
            Some(Outcome::Error(_)) => Self::new("failed", Failed),
            Some(Outcome::Timeout) => Self::new("timeout", Failed),
            Some(Outcome::Ok | Outcome::Unknown) => Self::new("done", Succeeded),
        }
    }
}

impl Surfaces {
    /// Adds what a wait says, which only repeats a collector's record.
    pub fn new(run: &Run, list: Option<Surface>, task_status: Option<&str>) -> Self {
        let wait = run.collector().map(|_| match &run.completion.record {
            Some(record) => Surface::of_stored(&record.status),
            None => Surface::new("pending", SurfaceMeaning::Open),
        });
        Self {
            list,
            task: task_status.map(Surface::of_stored),
            wait,
        }
    }

    /// The words of the list, the task and the wait, in that order.
    pub fn texts(&self) -> [Option<&str>; 3] {
        [&self.list, &self.task, &self.wait].map(|surface| Some(surface.as_ref()?.text.as_str()))
    }

    /// The name and the answer of each view that has one.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let answers = ["list", "tasks", "agents_wait"]
            .into_iter()
            .zip(self.texts());
        answers.filter_map(|(view, answer)| Some((view, answer?)))
    }

    /// Whether one view says that the run is over, or went well, and another says otherwise.
    pub fn disagree(&self) -> bool {
        let mut meanings = [&self.list, &self.task, &self.wait]
            .into_iter()
            .flatten()
            .map(|surface| surface.meaning)
            .filter(|&meaning| meaning != SurfaceMeaning::AboutChildren);
        meanings
            .next()
            .is_some_and(|first| meanings.any(|other| other != first))
    }
}

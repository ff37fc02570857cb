//! OpenClaw's task ledger, which mirrors runs. Later releases stop writing it.

use std::sync::Arc;

use anyhow::{Result, ensure};
use foldhash::HashMap;
use rusqlite::Connection;

use super::contents::MAX_ROWS;
use crate::model::{Flaw, Id, Ledger, Run, Task};
use crate::openclaw::decode::column::{text, time};
use crate::openclaw::decode::field;
use crate::openclaw::sqlite;
use crate::support::clock::{MINUTE, Millis};

/// Tasks of other runtimes matter only as the twins that older releases leave active.
const QUERY: &str = "
    SELECT run_id, task_id, status, runtime = 'subagent',
        delivery_status = 'failed' AND notify_policy IS NOT 'silent',
        created_at, started_at, ended_at, last_event_at, child_session_key, requester_session_key, label
    FROM task_runs
    WHERE run_id IS NOT NULL AND (+runtime = 'subagent' OR +status IN ('queued', 'running'))";

/// The ledger's rows.
#[derive(Default)]
pub struct TaskLedger {
    by_run_id: HashMap<Box<str>, Vec<Task>>,
    /// What to show for each active task, should no run claim it.
    stand_ins: Vec<Run>,
    /// `None` where there is no ledger.
    moments: Option<LedgerTimes>,
    is_frozen: bool,
    pub warning: Option<String>,
}

#[derive(Clone, Copy, Default)]
struct LedgerTimes {
    last_event: Millis,
    last_ending: Millis,
}

impl TaskLedger {
    /// A ledger that cannot be read is only a warning, because the runs are the truth.
    pub fn read(connection: &Connection) -> Self {
        Self::scan(connection).unwrap_or_else(Self::unreadable)
    }

    /// The rows of a release that no longer writes them are out of date, so none is read.
    pub fn frozen() -> Self {
        Self {
            is_frozen: true,
            ..Self::default()
        }
    }

    pub fn unreadable(error: anyhow::Error) -> Self {
        Self {
            warning: Some(format!("the task ledger cannot be read: {error:#}")),
            ..Self::default()
        }
    }

    fn scan(connection: &Connection) -> Result<Self> {
        let mut tasks = Self::default();
        if sqlite::columns(connection, "task_runs")?.is_empty() {
            return Ok(tasks);
        }
        let (mut moments, mut words) = (LedgerTimes::default(), Vec::<Id>::new());
        let mut query = connection.prepare_cached(QUERY)?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            ensure!(
                tasks.by_run_id.len() < MAX_ROWS,
                "it has over {MAX_ROWS} rows"
            );
            let (run_id, status) = (text(row, 0), text(row, 2));
            let (created, started, ended) = (time(row, 5).unwrap_or(0), time(row, 6), time(row, 7));
            let known = words
                .iter()
                .take(16)
                .find(|word| ***word == *status)
                .cloned();
            let mut task = Task {
                id: text(row, 1).into(),
                status: known.unwrap_or_else(|| words.push_mut(status.into()).clone()),
                primary: time(row, 3) == Some(1),
                delivery_failed: time(row, 4) == Some(1),
                impossible_times: false,
                last_event_at: time(row, 8).or(started).unwrap_or(created),
            };
            task.impossible_times = started.is_some_and(|started| started < created)
                || ended.is_some_and(|ended| task.is_active() || Some(ended) < started);
            if task.primary {
                moments.last_event = moments.last_event.max(task.last_event_at);
                if !task.is_active() {
                    moments.last_ending = moments.last_ending.max(ended.unwrap_or(0));
                }
            }
            if task.primary && task.is_active() && text(row, 9).contains(":subagent:") {
                tasks.stand_ins.push(Run {
                    id: (*run_id).into(),
                    run_id: (*run_id).into(),
                    label: Some(field::shorten(&text(row, 11))).filter(|label| !label.is_empty()),
                    session: text(row, 9).into(),
                    requester: text(row, 10).into(),
                    created_at: created,
                    flaw: Some(Box::new(Flaw::TaskOnly)),
                    ..Run::default()
                });
            }
            let of_run = tasks.by_run_id.entry(run_id.into()).or_default();
            of_run.reserve_exact(1);
            // The newest primary row comes first.
            of_run.insert(if task.primary { 0 } else { of_run.len() }, task);
        }
        tasks.moments = Some(moments);
        Ok(tasks)
    }

    /// A run's tasks, which its generations share.
    pub fn of(&self, run: &Run) -> &[Task] {
        let found = self
            .by_run_id
            .get(&*run.id)
            .or_else(|| self.by_run_id.get(&*run.run_id));
        found.map_or(&[], Vec::as_slice)
    }

    /// A row for each active task whose run is gone, unless nothing keeps the ledger any more.
    pub fn unclaimed(&self, runs: &[Arc<Run>], ledger: Ledger) -> Vec<Arc<Run>> {
        if ledger == Ledger::Frozen {
            return Vec::new();
        }
        let mut by_session: HashMap<&str, &Run> = self
            .stand_ins
            .iter()
            .map(|run| (&*run.session, run))
            .collect();
        if !by_session.is_empty() {
            runs.iter()
                .for_each(|run| _ = by_session.remove(&*run.session));
        }
        let left = self
            .stand_ins
            .iter()
            .filter(|run| by_session.contains_key(&*run.session));
        left.map(|run| {
            Arc::new(Run {
                tasks: self.of(run).to_vec(),
                ..run.clone()
            })
        })
        .collect()
    }

    pub fn ledger(&self, runs: &[Arc<Run>]) -> Ledger {
        if self.is_frozen {
            return Ledger::Frozen;
        }
        let Some(moments) = self.moments else {
            return Ledger::Absent;
        };
        let newest = runs
            .iter()
            .filter(|run| run.flaw.is_none())
            .max_by_key(|run| run.created_at);
        match newest {
            Some(run) if run.task().is_none() && run.created_at > moments.last_event + MINUTE => {
                Ledger::Frozen
            }
            _ => Ledger::Kept {
                until: moments.last_ending,
            },
        }
    }
}

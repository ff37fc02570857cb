//! OpenClaw's task ledger, which mirrors runs. Later releases stop writing it.

use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::sync::Arc;

use anyhow::{Result, ensure};
use foldhash::quality::RandomState;
use foldhash::{HashMap, HashSet};
use rusqlite::{Connection, Params};

use super::contents::MAX_ROWS;
use crate::model::native::openclaw::{Ledger, Task};
use crate::model::{Execution, Flaw, Id, Run};
use crate::runtimes::openclaw::files::StateFiles;
use crate::runtimes::openclaw::relations::is_subagent_session;
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::storage::decode::column::{flag, text, time};
use crate::storage::decode::field;
use crate::storage::sqlite;
use crate::support::clock::{MINUTE, Millis};

/// Older releases keep a second task for a run, under another runtime, and can leave it active.
const QUERY: &str = "
    SELECT run_id, task_id, status, runtime = 'subagent',
        delivery_status = 'failed' AND notify_policy IS NOT 'silent',
        created_at, started_at, ended_at, last_event_at, child_session_key, requester_session_key, label,
        runtime = 'acp'
    FROM task_runs
    WHERE run_id IS NOT NULL AND (+runtime = 'subagent' OR +status IN ('queued', 'running'))";

// These are the columns of `QUERY`. Finding each by its name for every row would be slow.
const RUN_ID: usize = 0;
const TASK_ID: usize = 1;
const STATUS: usize = 2;
const IS_PRIMARY: usize = 3;
const HAS_DELIVERY_FAILED: usize = 4;
const CREATED_AT: usize = 5;
const STARTED_AT: usize = 6;
const ENDED_AT: usize = 7;
const LAST_EVENT_AT: usize = 8;
const CHILD_SESSION: usize = 9;
const REQUESTER_SESSION: usize = 10;
const LABEL: usize = 11;
const IS_ACP: usize = 12;

/// Gives a spawn that has lost its record the label of its task, which can outlive the record.
/// `None` if that task says that the run was stopped on purpose.
pub fn with_closed_task(files: &StateFiles, spawn: &Run) -> Option<Arc<Run>> {
    let sql = "SELECT status = 'cancelled', label FROM task_runs WHERE run_id = ?";
    let task = files.read_state(|connection| {
        Ok(connection.query_row(sql, [spawn.run_id.as_str()], |row| {
            <(bool, Option<String>)>::try_from(row)
        })?)
    });
    let (was_stopped, label) = task.unwrap_or_default();
    let label = label.as_deref().map(field::shorten);
    (!was_stopped).then(|| {
        Arc::new(Run {
            label,
            ..spawn.clone()
        })
    })
}

/// The ledger's rows.
#[derive(Default)]
pub struct TaskTable {
    /// The key is a hash of the run's id, which saves a copy of every id.
    by_run_id: HashMap<u64, Arc<[Task]>>,
    hasher: RandomState,
    /// One run for each active task. It is shown only if the task has no real run.
    placeholders: Vec<Run>,
    /// `None` if there is no ledger.
    times: Option<LedgerTimes>,
    is_frozen: bool,
    pub warning: Option<String>,
}

#[derive(Clone, Copy, Default)]
struct LedgerTimes {
    last_event: Millis,
    last_ending: Millis,
}

/// What to show for an active task that has no run.
fn placeholder(row: &rusqlite::Row, task: &Task) -> Run {
    let run_id = Id::from(text(row, RUN_ID));
    let child_session = text(row, CHILD_SESSION);
    let created_at = time(row, CREATED_AT).unwrap_or(0);
    let execution = if is_subagent_session(&child_session) {
        // OpenClaw ran this sub-agent itself, and has deleted its run.
        Execution::Unknown
    } else if &*task.status == "queued" {
        Execution::Queued
    } else {
        Execution::Running {
            started_at: time(row, STARTED_AT).unwrap_or(created_at),
        }
    };
    // The sub-agent of another harness has no session in OpenClaw.
    let session = if child_session.is_empty() {
        format!("task:{}", task.id).into()
    } else {
        child_session.into()
    };
    Run {
        id: run_id.clone(),
        run_id,
        label: Some(field::shorten(&text(row, LABEL))).filter(|label| !label.is_empty()),
        session,
        requester: text(row, REQUESTER_SESSION).into(),
        created_at,
        execution,
        flaw: Some(Box::new(Flaw::TaskOnly)),
        ..Run::default()
    }
}

impl TaskTable {
    /// A ledger that cannot be read is only a warning, because it only mirrors the runs.
    pub fn read(connection: &Connection) -> Self {
        Self::scan(connection, QUERY, []).unwrap_or_else(Self::unreadable)
    }

    /// Only the tasks of the runs with these ids.
    pub fn of_runs(connection: &Connection, ids: &[&Id]) -> Result<Self> {
        let sql = format!("{QUERY} AND run_id IN (SELECT value FROM json_each(?))");
        Self::scan(connection, &sql, [serde_json::to_string(ids)?])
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

    fn scan(connection: &Connection, sql: &str, parameters: impl Params) -> Result<Self> {
        let mut tasks = Self::default();
        if !sqlite::has_table(connection, "task_runs")? {
            return Ok(tasks);
        }
        let mut times = LedgerTimes::default();
        // Tasks with the same status share its text.
        let mut statuses = Vec::<Id>::new();
        let mut later_rows = HashMap::<u64, Vec<Task>>::default();
        let mut query = connection.prepare_cached(sql)?;
        let mut rows = query.query(parameters)?;
        while let Some(row) = rows.next()? {
            ensure!(
                tasks.by_run_id.len() < MAX_ROWS,
                "it has over {MAX_ROWS} rows"
            );
            let key = tasks.hasher.hash_one(&*text(row, RUN_ID));
            let status = text(row, STATUS);
            let created = time(row, CREATED_AT).unwrap_or(0);
            let started = time(row, STARTED_AT);
            let ended = time(row, ENDED_AT);
            let known = statuses
                .iter()
                .take(16)
                .find(|word| ***word == *status)
                .cloned();
            let mut task = Task {
                id: text(row, TASK_ID).into(),
                status: known.unwrap_or_else(|| statuses.push_mut(status.into()).clone()),
                primary: flag(row, IS_PRIMARY),
                delivery_failed: flag(row, HAS_DELIVERY_FAILED),
                impossible_times: false,
                last_event_at: time(row, LAST_EVENT_AT).or(started).unwrap_or(created),
            };
            task.impossible_times = started.is_some_and(|started| started < created)
                || ended.is_some_and(|ended| task.is_active() || Some(ended) < started);
            if task.primary {
                times.last_event = times.last_event.max(task.last_event_at);
                if !task.is_active() {
                    times.last_ending = times.last_ending.max(ended.unwrap_or(0));
                }
            }
            let is_acp = flag(row, IS_ACP);
            if task.is_active() && (task.primary || is_acp) {
                tasks.placeholders.push(placeholder(row, &task));
            }
            match tasks.by_run_id.entry(key) {
                Entry::Vacant(first) => _ = first.insert([task].into()),
                Entry::Occupied(_) => later_rows.entry(key).or_default().push(task),
            }
        }
        for (key, later) in later_rows {
            tasks.add_later_rows(key, later);
        }
        tasks.times = Some(times);
        Ok(tasks)
    }

    /// Adds the rows of a run that came after its first. The newest primary row comes first.
    fn add_later_rows(&mut self, key: u64, later: Vec<Task>) {
        let of_run = self.by_run_id.entry(key).or_default();
        let all = of_run.iter().cloned().chain(later);
        let (primary, others): (Vec<_>, Vec<_>) = all.partition(|task| task.primary);
        *of_run = primary.into_iter().rev().chain(others).collect();
    }

    /// A run's tasks, which its generations share.
    pub fn tasks_of(&self, run: &Run) -> Arc<[Task]> {
        let find = |id: &str| self.by_run_id.get(&self.hasher.hash_one(id));
        let found = find(&run.id).or_else(|| find(&run.run_id));
        found.cloned().unwrap_or_default()
    }

    /// A row for each active task whose run is gone. A frozen ledger has none.
    pub fn orphan_runs(&self, runs: &[Arc<Run>], ledger: Ledger) -> Vec<Arc<Run>> {
        if ledger == Ledger::Frozen {
            return Vec::new();
        }
        // Nearly always each active task has its run, and then the settled runs need no search.
        let with_active_task = runs
            .iter()
            .filter(|run| run.openclaw().tasks.iter().any(Task::is_active));
        let claimed: HashSet<&Id> = with_active_task
            .flat_map(|run| [&run.id, &run.run_id])
            .collect();
        if self
            .placeholders
            .iter()
            .all(|run| claimed.contains(&run.id))
        {
            return Vec::new();
        }
        let keys_of = |run: &Run| [run.session.clone(), run.id.clone(), run.run_id.clone()];
        let mut orphan_keys: HashSet<Id> = self.placeholders.iter().flat_map(keys_of).collect();
        for run in runs {
            for key in [&run.session, &run.id, &run.run_id] {
                orphan_keys.remove(key);
            }
        }
        let is_orphan =
            |run: &&Run| orphan_keys.contains(&run.session) && orphan_keys.contains(&run.id);
        let left = self.placeholders.iter().filter(is_orphan);
        left.map(|run| {
            let mut with_tasks = run.clone();
            with_tasks.native.openclaw.tasks = self.tasks_of(run);
            Arc::new(with_tasks)
        })
        .collect()
    }

    pub fn status(&self, runs: &[Arc<Run>]) -> Ledger {
        if self.is_frozen {
            return Ledger::Frozen;
        }
        let Some(times) = self.times else {
            return Ledger::Absent;
        };
        // A turn that a child's result has started gets no task, even while the ledger is kept.
        let newest = runs
            .iter()
            .filter(|run| run.flaw.is_none() && !run.run_id.starts_with("announce:"))
            .max_by_key(|run| run.created_at);
        match newest {
            Some(run) if run.task().is_none() && run.created_at > times.last_event + MINUTE => {
                Ledger::Frozen
            }
            _ => Ledger::Kept {
                until: times.last_ending,
            },
        }
    }
}

//! Keeps a snapshot of the store up to date. It reads only the rows that changed, and never writes.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use rusqlite::Connection;

use super::settings::Backend;
use super::spec::label_from_task;
use super::state::inbox::InboxEvent;
use super::state::projection;
use super::state::run::EngineRun;
use super::{format, retention, runtime, store, turn_file};
use crate::model::{Context, Execution, Id, Role, Run, Snapshot};
use crate::storage::decode::field::shorten;
use crate::support::shell;

pub struct SwarmReader {
    pub db: Connection,
    inode: u64,
    data_version: Option<i64>,
    revision: i64,
    /// The key is the run's number.
    runs: BTreeMap<i64, Arc<Run>>,
    /// The runs that are in a turn.
    running_runs: BTreeMap<i64, EngineRun>,
    running_commands: HashMap<Id, Box<str>>,
    events: Vec<InboxEvent>,
    slots: Option<u32>,
    /// The last snapshot, and the tokens of the turns that had no supervisor then.
    latest: Option<(Arc<Snapshot>, Vec<String>)>,
}

fn inode_of_store(dir: &Path) -> u64 {
    let file = dir.join(format::FILE).metadata();
    file.map_or(0, |file| file.ino())
}

impl SwarmReader {
    pub fn open(dir: &Path) -> Result<Self> {
        Ok(Self {
            inode: inode_of_store(dir),
            db: format::open_to_read(dir)?,
            data_version: None,
            revision: 0,
            runs: BTreeMap::new(),
            running_runs: BTreeMap::new(),
            running_commands: HashMap::default(),
            events: Vec::new(),
            slots: None,
            latest: None,
        })
    }

    pub fn store_was_replaced(&self, dir: &Path) -> bool {
        self.inode != inode_of_store(dir)
    }

    pub fn snapshot(&mut self, dir: &Path) -> Result<Arc<Snapshot>> {
        self.read_changes()?;
        let mut lost = self.running_turns();
        lost.retain(|token| !turn_file::is_supervised(dir, token));
        // A supervisor commits and then exits. It may have done both since the rows were read.
        if !lost.is_empty() && self.read_changes()? {
            let running = self.running_turns();
            lost.retain(|token| running.contains(token));
        }
        if let Some((snapshot, lost_before)) = &self.latest
            && *lost_before == lost
        {
            return Ok(Arc::clone(snapshot));
        }
        let snapshot = Arc::new(self.assemble(&lost));
        self.latest = Some((Arc::clone(&snapshot), lost));
        Ok(snapshot)
    }

    /// The run's command line, if the run is a command and is in a turn.
    pub fn running_command(&self, id: &str) -> Option<Box<str>> {
        self.running_commands.get(id).cloned()
    }

    fn running_turns(&self) -> Vec<String> {
        self.running_runs
            .values()
            .filter_map(EngineRun::token)
            .collect()
    }

    /// Returns whether anything was committed since the last call.
    fn read_changes(&mut self) -> Result<bool> {
        let data_version = Some(store::data_version(&self.db)?);
        if data_version == self.data_version {
            return Ok(false);
        }
        self.data_version = data_version;
        let db = self.db.unchecked_transaction()?;
        format::check_version(&db)?;
        let mut changed = store::summaries_after(&db, self.revision)?;
        let numbers = changed.iter().map(|summary| summary.run.number);
        let added = numbers.filter(|number| !self.runs.contains_key(number));
        let some_were_pruned = self.runs.len() + added.count() != store::count_runs(&db)?;
        if some_were_pruned {
            self.runs.clear();
            self.running_runs.clear();
            changed = store::summaries_after(&db, 0)?;
        }
        for summary in changed {
            let number = summary.run.number;
            self.slots = Some(summary.run.limits.concurrent);
            let mut run = summary.to_model();
            run.is_label_from_task = match self.runs.get(&number) {
                Some(known) if !known.is_finished() => known.is_label_from_task,
                _ => may_be_labelled_by_task(&db, &summary.run, &run),
            };
            if let Role::Collector(collector) = &mut run.role {
                collector.job = retention::job_of(&db, number);
            }
            self.runs.insert(number, Arc::new(run));
            if summary.run.turn().is_some() {
                self.running_runs.insert(number, summary.run);
            } else {
                self.running_runs.remove(&number);
            }
        }
        let mut known = std::mem::take(&mut self.running_commands);
        for run in self.running_runs.values().filter(|run| !run.is_claude) {
            let line = known.remove(&run.id);
            let line = line.unwrap_or_else(|| command_line(&db, run));
            self.running_commands.insert(run.id.clone(), line);
        }
        self.revision = store::counters(&db)?.revision;
        self.events = store::all_events(&db)?;
        self.latest = None;
        Ok(true)
    }

    fn assemble(&self, lost: &[String]) -> Snapshot {
        let held_events = self.events.iter().filter(|event| event.is_held());
        let held_runs: HashSet<_> = held_events
            .filter_map(|event| event.from.as_ref())
            .collect();
        let is_lost = |number: &i64| {
            let token = self.running_runs.get(number).and_then(EngineRun::token);
            token.is_some_and(|token| lost.contains(&token))
        };
        let runs = self.runs.iter().map(|(number, run)| match run.execution {
            Execution::Running { started_at } if is_lost(number) => Arc::new(Run {
                execution: Execution::Interrupted { started_at },
                ..Run::clone(run)
            }),
            Execution::Ended(_) if held_runs.contains(&run.id) => {
                Arc::new(projection::with_held_result(run))
            }
            _ => Arc::clone(run),
        });
        // A held result is shown as the pending delivery of its run, and not as an input.
        let inputs = self
            .events
            .iter()
            .filter(|event| !event.is_held() || event.from.is_none());
        Snapshot {
            runs: runs.collect(),
            context: Context {
                slots: self.slots,
                inputs: inputs.map(projection::to_input).collect(),
                ..runtime::context()
            },
        }
    }
}

fn command_line(db: &Connection, run: &EngineRun) -> Box<str> {
    match store::spec(db, run).map(|spec| spec.backend) {
        Ok(Backend::Command(settings)) => shorten(&shell::join(&settings.command)),
        _ => Box::default(),
    }
}

/// Only a collector is ever named after its task. Most have ended well, and no alert names those,
/// so their tasks are not read.
fn may_be_labelled_by_task(db: &Connection, stored: &EngineRun, run: &Run) -> bool {
    if run.collector().is_none() {
        return false;
    }
    if run.is_finished() && !run.has_failed() {
        return true;
    }
    let task = store::spec(db, stored).map(|spec| spec.task).ok();
    task.is_none_or(|task| run.label.as_deref() == Some(&label_from_task(&task)))
}

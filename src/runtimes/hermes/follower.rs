//! Keeps the snapshot of one home up to date.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use foldhash::{HashMap, HashSet};
use rusqlite::Connection;

use super::home;
use super::owners::HermesProcesses;
use super::runs::{self, BuiltRuns, HomeFacts, RunLinks};
use super::runtime::RUNTIME_NAME;
use super::state::{KnownState, TESTED_SCHEMA};
use super::turn_log::TurnLog;
use crate::model::process::Process;
use crate::model::{Context, Gateway, Id, Snapshot, share_unchanged};
use crate::source::processes;
use crate::storage::database::FollowedDatabase;
use crate::storage::stamp::FileStamp;
use crate::support::clock::Millis;

/// A commit is first looked for in the live families, and later in all sessions. That read is
/// delayed by a millisecond for each session, within these limits.
const MIN_FULL_READ_DELAY: Duration = Duration::from_secs(3);
const MAX_FULL_READ_DELAY: Duration = Duration::from_secs(30);

pub struct HomeFollower {
    dir: PathBuf,
    pub state: KnownState,
    pub links: HashMap<Id, RunLinks>,
    /// For each session that continues another, the id of its run.
    pub continued_runs: HashMap<Id, Id>,
    processes: HermesProcesses,
    model_failures: HashMap<String, Millis>,
    turn_log: TurnLog,
    /// The sessions that a live process runs or has run, and those processes.
    live_sessions: HashSet<Id>,
    live_processes: Vec<Process>,
    /// The runs of the live families alone, as they were at the last snapshot.
    live_runs: BuiltRuns,
    /// The versions of the database and of the folder of failed requests.
    seen: Option<(u64, Option<FileStamp>)>,
    full_read_at: Option<Instant>,
    snapshot: Arc<Snapshot>,
}

impl HomeFollower {
    pub fn new(dir: &Path) -> Self {
        Self {
            dir: dir.into(),
            state: KnownState::default(),
            links: HashMap::default(),
            continued_runs: HashMap::default(),
            processes: HermesProcesses::default(),
            model_failures: HashMap::default(),
            turn_log: TurnLog::default(),
            live_sessions: HashSet::default(),
            live_processes: Vec::new(),
            live_runs: BuiltRuns::default(),
            seen: None,
            full_read_at: None,
            snapshot: Arc::default(),
        }
    }

    pub fn snapshot(&mut self, database: &mut FollowedDatabase) -> Result<Arc<Snapshot>> {
        let failures = FileStamp::of(&home::failed_requests(&self.dir));
        let versions = (database.version()?, failures);
        let has_exit = !self
            .live_processes
            .iter()
            .all(|&process| processes::is_running(process));
        let is_due = self.full_read_at.is_some_and(|at| at <= Instant::now());
        let has_new_interrupts = self.turn_log.refresh(&self.dir);
        if self.seen != Some(versions) || has_exit || is_due || has_new_interrupts {
            // After an error, the next read is a full one.
            let earlier = self.seen.take();
            if earlier.is_none_or(|(_, earlier)| earlier != failures) {
                self.model_failures = home::model_failures(&self.dir);
            }
            let is_full = earlier.is_none() || is_due || has_exit || self.live_sessions.is_empty();
            self.read_in_transaction(database, is_full)
                .with_context(|| format!("cannot read {}", home::database(&self.dir).display()))?;
            self.seen = Some(versions);
        }
        Ok(Arc::clone(&self.snapshot))
    }

    /// Only the first read has enough work for a second connection.
    fn read_in_transaction(
        &mut self,
        database: &mut FollowedDatabase,
        is_full: bool,
    ) -> Result<()> {
        if self.state.sessions.is_empty() {
            return database
                .read_in_parallel(|connection, second| self.read(connection, second, is_full));
        }
        let (connection, _) = database.connection()?;
        let _transaction = connection.unchecked_transaction()?;
        self.read(connection, None, is_full)
    }

    fn read(
        &mut self,
        connection: &Connection,
        second: Option<Connection>,
        is_full: bool,
    ) -> Result<()> {
        let families = self.live_runs.live_families.clone();
        let changed = self
            .state
            .refresh(connection, second, (!is_full).then_some(&families))?;
        let delay = Duration::from_millis(self.state.sessions.len() as u64)
            .clamp(MIN_FULL_READ_DELAY, MAX_FULL_READ_DELAY);
        let next_full_read = self.full_read_at.unwrap_or(Instant::now() + delay);
        self.full_read_at = (!is_full).then_some(next_full_read);
        if is_full || !changed.is_subset(&self.live_sessions) {
            // The processes are listed after the read, so that the writer of each message is among them.
            self.processes = HermesProcesses::scan(&self.dir);
        } else if self.build(Some(&families)) == self.live_runs {
            // Most commits add a tool call, which changes no run.
            return Ok(());
        }

        let mut built = self.build(None);
        let unread = std::mem::take(&mut built.unread_results);
        if self.state.search_quotes(connection, unread)? {
            built = self.build(None);
        }
        let families = std::mem::take(&mut built.live_families);
        self.live_runs = self.build(Some(&families));
        self.adopt(built);
        Ok(())
    }

    fn build(&mut self, only: Option<&HashSet<Id>>) -> BuiltRuns {
        self.processes.identify_owners(self.state.batches_of(only));
        let facts = HomeFacts {
            state: &self.state,
            processes: &self.processes,
            model_failures: &self.model_failures,
            interrupted: &self.turn_log.interrupted,
            start_command: &home::start_command(&self.dir),
        };
        runs::build(&facts, only)
    }

    fn adopt(&mut self, built: BuiltRuns) {
        self.links = built.links;
        self.continued_runs.clear();
        for (run, links) in &self.links {
            let later = links.parts.iter().skip(1);
            self.continued_runs
                .extend(later.map(|session| (session.clone(), run.clone())));
        }
        let live = built.runs.iter().filter(|run| run.is_live());
        let live_links = live.filter_map(|run| self.links.get(&run.id));
        self.live_sessions = live_links.flat_map(|links| links.parts.clone()).collect();
        let owners = self
            .links
            .values()
            .filter_map(|links| links.owner.process());
        let holders = self.processes.running.iter().map(|holder| holder.process);
        self.live_processes = owners.chain(holders).collect();
        self.live_processes.sort_by_key(|process| process.pid);
        self.live_processes.dedup();

        let snapshot = Snapshot {
            runs: share_unchanged(built.runs, &self.snapshot.runs),
            context: Context {
                receipts: built.receipts,
                ..self.context()
            },
        };
        if snapshot != *self.snapshot {
            self.snapshot = Arc::new(snapshot);
        }
    }

    fn context(&self) -> Context {
        let schema = self.state.schema;
        let name = schema.map_or("an unknown schema".into(), |number| {
            format!("schema {number}")
        });
        let mut warnings = Vec::new();
        if schema.is_none_or(|schema| schema > TESTED_SCHEMA) {
            warnings.push(format!(
                "this Hermes has {name}, and the newest that unstrand was tested on is {TESTED_SCHEMA} (Hermes 0.19.0)"
            ));
        }
        if let Some(word) = self
            .state
            .batches
            .values()
            .find_map(|batch| batch.unknown_word())
        {
            warnings.push(format!(
                "a batch has the state {word:?}, which unstrand does not know"
            ));
        }
        let mut sessions = self.state.sessions.values();
        // Deleting a session deletes its children too, and leaves its batches.
        let is_present = |parent: &Id| self.state.sessions.contains_key(parent);
        let mut batches = self.state.batches.values();
        if batches
            .any(|batch| batch.state == "completed" && batch.parent.as_ref().is_none_or(is_present))
            && sessions.all(|session| session.row.delegated_by().is_none())
        {
            warnings.push(
                "it has finished batches and no session of a sub-agent, so runs may be missing"
                    .into(),
            );
        }
        Context {
            runtime: RUNTIME_NAME.into(),
            gateway: Gateway::NotNeeded,
            release: schema.map(|_| name.clone()),
            edits_refused: (schema != Some(TESTED_SCHEMA)).then(|| {
                format!("only schema {TESTED_SCHEMA} is edited, and this Hermes has {name}")
            }),
            warnings,
            ..Context::default()
        }
    }
}

//! Joins what the store, the agents' sessions and the gateway's locks say into one snapshot.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use foldhash::HashSet;

use super::activity::AuditTail;
use super::admitted::UntoldAnswers;
use super::answer_search::AnswerSearches;
use super::files::{SessionOwner, StateFiles};
use super::gateway::{GatewayLink, GatewayWatcher};
use super::read::{self, RecordFinder, RunReader, SessionReader, StoreContents, TopLevelSessions};
use super::receipts::ReceiptReader;
use super::release::{Feature, UNTESTED_EDIT_REFUSAL};
use super::{detail, relayed};
use crate::model::{Context, Gateway, Id, Run, Snapshot};
use crate::runtimes::openclaw::state_db;
use crate::storage::sqlite;
use crate::storage::stamp::FileStamp;
use crate::transcript::activity::LifeSigns;

/// A WAL grows with most commits. A smaller change than this is no reason to judge every run again.
const WAL_STEP: u64 = 256 << 10;

pub struct Observer {
    files: Arc<StateFiles>,
    own_dir: PathBuf,
    pub reader: RunReader,
    contents: StoreContents,
    sessions: SessionReader,
    top_level: TopLevelSessions,
    receipts: ReceiptReader,
    spawns_without_record: Vec<Run>,
    searches: AnswerSearches,
    untold: UntoldAnswers,
    gateway: GatewayWatcher,
    audit: AuditTail,
    /// The demo has no gateway, but its runs are to be shown as if one ran them.
    pub simulates_gateway: bool,
    pub allows_untested_edits: bool,
    last: Option<Arc<Snapshot>>,
}

impl Observer {
    pub fn new(files: &Arc<StateFiles>, own_dir: &Path) -> Self {
        Self {
            files: Arc::clone(files),
            own_dir: own_dir.to_owned(),
            reader: RunReader::default(),
            contents: StoreContents::default(),
            sessions: SessionReader::default(),
            top_level: TopLevelSessions::default(),
            receipts: ReceiptReader::default(),
            spawns_without_record: Vec::new(),
            searches: AnswerSearches::default(),
            untold: UntoldAnswers::new(own_dir),
            gateway: GatewayWatcher::default(),
            audit: AuditTail::default(),
            simulates_gateway: false,
            allows_untested_edits: false,
            last: None,
        }
    }

    /// The folders of the store, and of the agents that have a running run.
    pub fn folders(&self) -> Vec<PathBuf> {
        let runs = self.last.iter().flat_map(|last| &last.runs);
        let owners: BTreeSet<SessionOwner> = runs
            .filter(|run| run.is_live())
            .filter_map(|run| SessionOwner::of(&run.session))
            .collect();
        let of_agents = owners
            .iter()
            .flat_map(|owner| self.files.transcript_folders(owner));
        // Each release keeps its runs in one of these two folders.
        let of_store = ["state", "subagents"].map(|folder| self.files.dir.join(folder));
        of_store.into_iter().chain(of_agents).collect()
    }

    pub fn life_signs(&self, run: &Run) -> LifeSigns {
        let signs = self
            .last
            .as_ref()
            .map(|last| self.audit.life_signs(run, &last.context));
        signs.unwrap_or_default()
    }

    pub fn search_only(&mut self, runs: &HashSet<Id>) {
        self.searches.only = Some(runs.clone());
        self.searches.follow(&self.contents.runs);
    }

    /// Returns the same `Arc` while nothing has changed.
    pub fn observe(&mut self, link: &GatewayLink) -> Result<Arc<Snapshot>> {
        if let Some(contents) = self.reader.read(&self.files)?
            && (self.last.is_none() || contents != self.contents)
        {
            self.follow(contents);
        }
        if self.search_for_answers() | self.untold.refresh() {
            self.last = None;
        }
        let mut context = self.context(link);
        if self.top_level.refresh(&self.files, &mut context) {
            self.last = None;
        }
        if self.last.is_none() {
            let rows = self.contents.runs.iter().chain(&self.top_level.rows);
            self.audit.follow(rows.clone());
            self.receipts.follow(rows);
        }
        self.read_parents(&mut context);
        self.audit.refresh(&self.files);
        if let Some(last) = self.last.as_ref().filter(|last| last.context == context) {
            return Ok(Arc::clone(last));
        }
        let mut runs = self.contents.runs.clone();
        self.searches.apply(&mut runs);
        self.untold.apply(&mut runs);
        let spawns = self.spawns_without_record.iter();
        runs.extend(spawns.filter_map(|spawn| read::with_closed_task(&self.files, spawn)));
        runs.extend(self.top_level.rows.iter().cloned());
        let snapshot = Arc::new(Snapshot { runs, context });
        self.last = Some(Arc::clone(&snapshot));
        Ok(snapshot)
    }

    fn follow(&mut self, contents: StoreContents) {
        self.sessions.follow(&contents.runs);
        self.searches.follow(&contents.runs);
        self.top_level.follow(&contents.runs);
        self.contents = contents;
        self.last = None;
    }

    /// Returns whether any outcome has changed.
    fn search_for_answers(&mut self) -> bool {
        let mut records = RecordFinder::default();
        self.searches.search(|run| {
            let raw = records.raw_record(&self.files, run).ok()?;
            detail::has_answer(&self.files, run, &raw)
        })
    }

    fn context(&mut self, link: &GatewayLink) -> Context {
        let mut context = self.contents.context.clone();
        self.gateway.fill(link, &mut context);
        if context.has(Feature::UntestedEdits) && !self.allows_untested_edits {
            let refusal = || UNTESTED_EDIT_REFUSAL.into();
            context.edits_refused.get_or_insert_with(refusal);
        }
        if self.simulates_gateway {
            context.gateway = Gateway::Up {
                pid: None,
                since: context.native.openclaw.booted_at,
            };
        }
        self.sessions.fill(&self.files, &mut context);
        context.warnings.extend(self.untold.warning.clone());
        context.wal_bytes = self.wal_bytes();
        context
    }

    /// Adds what the parents' transcripts show of their children.
    fn read_parents(&mut self, context: &mut Context) {
        let files = &*self.files;
        files.read_in_burst(|| self.receipts.fill(files, context));
        if let Err(error) = relayed::fill(&self.own_dir, context) {
            context.warnings.push(format!("{error:#}"));
        }
        let spawns = self.receipts.spawns_without_record();
        if spawns != self.spawns_without_record {
            self.spawns_without_record = spawns;
            self.last = None;
        }
    }

    fn wal_bytes(&self) -> u64 {
        let wal = sqlite::sidecar(&state_db::path(&self.files.dir), "-wal");
        let bytes = FileStamp::of(&wal).map_or(0, |wal| wal.bytes);
        match &self.last {
            Some(last) if last.context.wal_bytes.abs_diff(bytes) < WAL_STEP => {
                last.context.wal_bytes
            }
            _ => bytes,
        }
    }
}

//! The engine as the monitor sees it. Reading settles nothing and starts nothing.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, bail};
use foldhash::HashSet;
use parking_lot::Mutex;
use rusqlite::Connection;

use super::settings::CLAUDE_CLI;
use super::spec::Backend;
use super::store::{self, Need};
use super::turn_file::{self, Line};
use super::{Engine, format};
use crate::engine::state::inbox::{Event, HANDOFF_PENDING, State};
use crate::engine::state::run::{self, Job};
use crate::model::detail::{Answer, Detail, Origin, Utterance};
use crate::model::plan::{Action, Step};
use crate::model::{
    Context, Execution, Gateway, Id, Input, InputKind, Outcome, Report, Run, Snapshot,
};
use crate::source::rows::{RowChange, Side};
use crate::source::{
    ActivityFeed, Address, Editor, Evidence, FileEvents, Hint, Kind, Operator, Source,
};
use crate::support::clock::Millis;
use crate::support::text::clip;

const TRANSCRIPT_ENTRIES: usize = 200;
const ENTRY_COLUMNS: usize = 8000;
const NEVER_EDITED: &str = "the engine's remedies are calls, and never edits";

pub struct SwarmStore {
    address: Address,
    reader: Mutex<Option<Reader>>,
    events: FileEvents,
}

struct Reader {
    db: Connection,
    inode: u64,
    version: Option<i64>,
    revision: i64,
    /// By number, each with the token of its turn.
    runs: BTreeMap<i64, (Arc<Run>, Option<String>)>,
    running: Vec<String>,
    events: Vec<Event>,
    slots: Option<u32>,
    /// The last one made, and the turns that then had no supervisor.
    snapshot: Option<(Arc<Snapshot>, Vec<String>)>,
}

impl SwarmStore {
    pub fn new(dir: &Path) -> Self {
        std::sync::LazyLock::force(&super::PROGRAM);
        Self {
            address: Address::local(Kind::Engine, dir),
            reader: Mutex::default(),
            events: FileEvents::default(),
        }
    }

    fn with_reader<T>(&self, read: impl FnOnce(&mut Reader) -> Result<T>) -> Result<T> {
        let dir = &self.address.dir;
        let inode = dir
            .join(format::FILE)
            .metadata()
            .map_or(0, |file| file.ino());
        let mut kept = self.reader.lock();
        let mut reader = match kept.take().filter(|reader| reader.inode == inode) {
            Some(reader) => reader,
            None => Reader {
                db: format::open_to_read(dir)?,
                inode,
                version: None,
                revision: 0,
                runs: BTreeMap::new(),
                running: Vec::new(),
                events: Vec::new(),
                slots: None,
                snapshot: None,
            },
        };
        let value = read(&mut reader)
            .with_context(|| format!("cannot read the swarm in {}", dir.display()))?;
        *kept = Some(reader);
        Ok(value)
    }
}

impl Reader {
    /// Whether anything had been committed.
    fn catch_up(&mut self) -> Result<bool> {
        let version = Some(store::data_version(&self.db)?);
        if std::mem::replace(&mut self.version, version) == version {
            return Ok(false);
        }
        let db = self.db.unchecked_transaction()?;
        format::check(&db)?;
        // The second pass is only needed when old runs have been forgotten.
        for since in [self.revision, 0] {
            store::each_changed(&db, since, |job| {
                self.slots = Some(job.limits.concurrent);
                self.runs
                    .insert(job.number, (Arc::new(job.project()), job.token()));
            })?;
            if self.runs.len() == store::count(&db)? || since == 0 {
                break;
            }
            self.runs.clear();
        }
        self.revision = store::counters(&db)?.revision;
        self.events = store::events(&db, None)?;
        self.running = self
            .runs
            .values()
            .filter_map(|(_, token)| token.clone())
            .collect();
        self.snapshot = None;
        Ok(true)
    }

    fn snapshot(&mut self, dir: &Path) -> Result<Arc<Snapshot>> {
        self.catch_up()?;
        let mut lost = self.running.clone();
        lost.retain(|token| !turn_file::is_supervised(dir, token));
        // A supervisor commits, then lets go. One that is gone may only just have done both.
        if !lost.is_empty() && self.catch_up()? {
            lost.retain(|token| self.running.contains(token));
        }
        if let Some((snapshot, _)) = self.snapshot.as_ref().filter(|(_, was)| *was == lost) {
            return Ok(Arc::clone(snapshot));
        }
        let snapshot = Arc::new(self.assemble(&lost));
        self.snapshot = Some((Arc::clone(&snapshot), lost));
        Ok(snapshot)
    }

    fn assemble(&self, lost: &[String]) -> Snapshot {
        let held = self
            .events
            .iter()
            .filter(|event| event.state == State::Held);
        let held: HashSet<_> = held.filter_map(|event| event.from.as_ref()).collect();
        let runs = self.runs.values().map(|(run, token)| match run.execution {
            Execution::Running { started_at }
                if token.as_ref().is_some_and(|it| lost.contains(it)) =>
            {
                Arc::new(Run {
                    execution: Execution::Interrupted { started_at },
                    ..Run::clone(run)
                })
            }
            Execution::Ended(_) if held.contains(&run.id) => Arc::new(run::held(run)),
            _ => Arc::clone(run),
        });
        // A held completion shows as its run's pending delivery.
        let inputs = self
            .events
            .iter()
            .filter(|it| it.state != State::Held || it.from.is_none());
        Snapshot {
            runs: runs.collect(),
            context: Context {
                runtime: super::RUNTIME_NAME.into(),
                gateway: Gateway::NotNeeded,
                slots: self.slots,
                inputs: inputs.map(input).collect(),
                ..Context::default()
            },
        }
    }
}

fn input(event: &Event) -> Input {
    Input {
        id: event.number.to_string().into(),
        session: event.session.clone(),
        kind: InputKind::Event,
        from: event.from.clone(),
        state: match event.state {
            State::Held => "held",
            State::Queued => "queued",
            State::Reading => "being read",
        }
        .into(),
        since: event.since,
        attempts: event.attempts,
        next_at: None,
        last_error: (event.state == State::Held).then(|| HANDOFF_PENDING.into()),
    }
}

fn transcript(dir: &Path, job: &Job) -> Vec<Utterance> {
    let mut entries = std::collections::VecDeque::new();
    let starts = job.starts.saturating_sub(4).max(1)..=job.starts;
    for line in starts.flat_map(|start| turn_file::read(dir, &job.token_of(start))) {
        if let Line::Output(mut entry) = line {
            entry.text = clip(entry.text.trim_end(), ENTRY_COLUMNS).into();
            entries.push_back(entry);
            entries.drain(..entries.len().saturating_sub(TRANSCRIPT_ENTRIES));
        }
    }
    entries.into()
}

fn answers(dir: &Path, job: &Job) -> Vec<Answer> {
    let said = match job.token() {
        Some(token) => (turn_file::said(dir, &token).text, Origin::LastText),
        None if job.finish().is_some() => (job.said.text.clone(), Origin::Record),
        None => (job.said.text.clone(), Origin::LastText),
    };
    let structured = job
        .structured()
        .map(|value| (value.to_string(), Origin::StructuredOutput));
    let yielded = job
        .turn()
        .and_then(|turn| Some((turn.yielded.clone()?, Origin::YieldMessage)));
    [structured, Some(said), yielded]
        .into_iter()
        .flatten()
        .filter(|(text, _)| !text.trim().is_empty())
        .map(|(text, origin)| Answer { text, origin })
        .collect()
}

impl Source for SwarmStore {
    fn address(&self) -> &Address {
        &self.address
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        self.with_reader(|reader| reader.snapshot(&self.address.dir))
    }

    fn subscribe(&self, hint: Hint) {
        self.events
            .subscribe(std::slice::from_ref(&self.address.dir), hint);
    }

    fn detail(&self, run: &Run) -> Result<Detail> {
        let (job, brief) = self.with_reader(|reader| {
            let job = store::job(&reader.db, &run.id)?.context("the run is gone")?;
            let brief = store::brief(&reader.db, &job)?;
            Ok((job, brief))
        })?;
        let dir = &self.address.dir;
        Ok(Detail {
            task: brief.task,
            result: job.finish().map(|_| job.said.text.clone()),
            model: brief.model,
            cli_backend: matches!(brief.backend, Backend::ClaudeCli(_)).then(|| CLAUDE_CLI.into()),
            schema: job.schema().cloned(),
            answers: answers(dir, &job),
            transcript: transcript(dir, &job),
            usage: job.usage.clone(),
            raw: serde_json::to_string(&job)?,
            ..Detail::default()
        })
    }

    fn activity_feed(&self) -> Option<&dyn ActivityFeed> {
        None
    }
}

impl Evidence for SwarmStore {
    /// No remedy of the engine sends a message.
    fn has_message(&self, _: &str, _: &str, _: Millis) -> Result<bool> {
        Ok(false)
    }

    fn compare(&self, _: &[RowChange]) -> Result<Side> {
        bail!(NEVER_EDITED)
    }
}

impl Operator for SwarmStore {
    fn lock_out(&self) -> Result<Box<dyn Editor + '_>> {
        bail!(NEVER_EDITED)
    }

    fn ask_as_requester(&self, _: &Run) -> Result<Option<(String, String)>> {
        Ok(None)
    }

    fn memory_inbox(&self, _: &str) -> Result<Option<Vec<String>>> {
        Ok(None)
    }

    /// The engine's rows show everything that a remedy did.
    fn record_calls(&self, _: &[Id], _: &[Id]) -> Result<()> {
        Ok(())
    }

    fn perform(
        &self,
        step: &Step,
        _: &Report,
        before: &mut dyn FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let (engine, intent) = (Engine::open(&self.address.dir)?, &step.intent);
        let (id, dir) = (&*intent.id, &engine.dir);
        let job = store::job(&engine.db, id)?.context("the run is gone")?;
        before(&format!("{} in the engine", intent.action.word()))?;
        let need = Need {
            run: Some(id),
            whole_queue: true,
        };
        engine.change(&job.root(), need, |swarm| {
            match (intent.action, &intent.answer) {
                (Action::Kill, _) => {
                    _ = swarm.stop(id, Outcome::Killed, &|token| turn_file::said(dir, token))
                }
                (Action::Admit, Some(answer)) => swarm
                    .force_admit(id, &answer.text)
                    .map_err(|why| anyhow!(why))?,
                (Action::Resume, _) => job
                    .token()
                    .iter()
                    .for_each(|token| engine.recover(swarm, token)),
                _ => bail!("the engine has no such remedy"),
            }
            Ok(())
        })
    }
}

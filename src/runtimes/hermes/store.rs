//! One home of Hermes as a store.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::json;

use super::edits::{BatchEditor, BatchMembers};
use super::follower::HomeFollower;
use super::history::TurnStage;
use super::owners::{HermesProcesses, Ownership};
use super::plans::HermesFacts;
use super::process::ProcessKind;
use super::runs::RunLinks;
use super::runtime::RUNTIME_NAME;
use super::sessions::SessionRow;
use super::stream::{LastMessageIds, MessageStream};
use super::{commands, home, preview};
use crate::model::detail::{Answer, Detail, Origin};
use crate::model::process::ControlFacts;
use crate::model::{Id, Run, Snapshot};
use crate::source::rows::{RowChange, RowState};
use crate::source::{Address, Editor, Operator, OwnRecords, Store, row_edits};
use crate::storage::database::FollowedDatabase;
use crate::support::hash::hash;
use crate::support::home::Home;
use crate::transcript::Events;

pub struct HermesStore {
    address: Address,
    own_home: Home,
    records: OwnRecords,
    /// Lock `follower` first.
    follower: Mutex<HomeFollower>,
    database: Mutex<FollowedDatabase>,
    last_ids: LastMessageIds,
}

/// One run as the last snapshot saw it.
struct FoundRun<'a> {
    links: RunLinks,
    rows: Vec<SessionRow>,
    stream: MessageStream<'a>,
    task_message: Option<i64>,
    result_message: Option<i64>,
}

impl HermesStore {
    pub fn new(dir: &Path, own_home: &Home) -> Self {
        let address = Address::local(RUNTIME_NAME, dir);
        Self {
            records: OwnRecords::new(&address.own_dir(own_home)),
            follower: Mutex::new(HomeFollower::new(&address.dir)),
            database: Mutex::new(FollowedDatabase::untouched(home::database(&address.dir))),
            last_ids: Mutex::default(),
            own_home: own_home.clone(),
            address,
        }
    }

    fn find(&self, run: &Run) -> Result<Option<FoundRun<'_>>> {
        let follower = self.follower.lock();
        let Some(links) = follower.links.get(&run.id).cloned() else {
            return Ok(None);
        };
        let sessions = &follower.state.sessions;
        let parts: Vec<_> = links
            .parts
            .iter()
            .filter_map(|id| sessions.get(id))
            .collect();
        let rows: Vec<SessionRow> = parts.iter().map(|part| part.row.clone()).collect();
        let task = parts
            .iter()
            .find_map(|part| part.history.first_prompt.as_ref());
        let task_message = task.map(|prompt| prompt.id);
        let last = parts
            .iter()
            .rev()
            .find_map(|part| part.history.last.clone());
        let queries = follower.state.queries.clone();
        drop(follower);
        let last_at = last.as_ref().map(|last| last.at);
        let answer = last.filter(|last| matches!(last.kind, TurnStage::Answered(_)));
        Ok(Some(FoundRun {
            stream: MessageStream::open(&self.database, &self.last_ids, queries, &rows, last_at)?,
            links,
            rows,
            task_message,
            result_message: answer.map(|last| last.id),
        }))
    }

    fn control(&self, run: &Run, found: &FoundRun) -> Result<ControlFacts> {
        let dir = &self.address.dir;
        let running = HermesProcesses::scan(dir);
        let owner = found.links.owner;
        let follower = self.follower.lock();
        let batch = found
            .links
            .batch
            .as_ref()
            .and_then(|(id, _)| follower.state.batches.get(id));
        let facts = HermesFacts {
            command: home::command(dir),
            home_variable: (home::HOME_VARIABLE.into(), dir.to_string_lossy().into()),
            is_down: running.is_down() && owner.process().is_none(),
            has_gateway: running.has_gateway(),
            is_owned_by_gateway: running.kind_of(owner) == Some(ProcessKind::Gateway),
            is_one_shot: running.kind_of(owner) == Some(ProcessKind::OneShot),
            is_open_chat: found
                .rows
                .last()
                .is_some_and(|row| row.is_chat && row.ended_at.is_none()),
            is_batch_pending: batch.is_some_and(|batch| batch.is_pending()),
        };
        drop(follower);
        Ok(ControlFacts {
            owner: match owner {
                Ownership::Certain(process) if run.is_live() => Some(process),
                _ => None,
            },
            commands: commands::still_running(run, &found.stream, owner)?,
            native: json!(facts),
        })
    }

    fn raw(&self, found: &FoundRun) -> String {
        let follower = self.follower.lock();
        let batch = found.links.batch.as_ref().and_then(|(id, index)| {
            let row = follower.state.batches.get(id)?;
            Some(json!({
                "delegation_id": id,
                "task_index": index,
                "state": row.state,
                "delivery_state": row.delivery_state,
                "delivery_attempts": row.attempts,
                "owner_pid": row.owner_pid,
            }))
        });
        let sessions = found.rows.iter().map(|row| {
            json!({"id": row.id, "source": row.source, "model": row.model, "end_reason": row.end_reason})
        });
        json!({"sessions": Vec::from_iter(sessions), "batch": batch}).to_string()
    }
}

impl FoundRun<'_> {
    fn text(&self, message: Option<i64>) -> Result<Option<String>> {
        let Some(id) = message else {
            return Ok(None);
        };
        Ok(Some(
            self.stream
                .message(id)?
                .context("its transcript has just changed")?
                .text,
        ))
    }
}

impl Store for HermesStore {
    fn address(&self) -> &Address {
        &self.address
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        self.follower.lock().snapshot(&mut self.database.lock())
    }

    fn folders_to_watch(&self) -> Vec<PathBuf> {
        vec![self.address.dir.clone()]
    }

    fn live_part(&self) -> Option<Arc<dyn Store>> {
        let mut part = Self::new(&self.address.dir, &self.own_home);
        let (connection, _) = part.database.get_mut().connection().ok()?;
        let sessions = preview::sessions(connection, &self.address.dir).ok()??;
        part.follower.get_mut().state.scope = Some(sessions);
        Some(Arc::new(part))
    }

    fn events(&self, run: &Run) -> Result<Option<Events<'_>>> {
        Ok(self
            .find(run)?
            .map(|found| Box::new(found.stream) as Events))
    }

    fn events_version(&self, run: &Run) -> Option<u64> {
        let follower = self.follower.lock();
        let latest = follower.links.get(&run.id)?.parts.last()?;
        let session = follower.state.sessions.get(latest)?;
        let last_id = session.history.last.as_ref().map(|last| last.id);
        let row = &session.row;
        let output = row.usage.as_ref().map(|sum| sum.tokens.output);
        // A title costs a model call, which comes after the last message.
        Some(hash((last_id, row.message_count, output, &row.title)))
    }

    fn run_of_session(&self, session: &Id) -> Option<Id> {
        let follower = self.follower.lock();
        let own_run = follower.links.contains_key(session).then_some(session);
        own_run.or(follower.continued_runs.get(session)).cloned()
    }

    fn detail(&self, run: &Run) -> Result<Detail> {
        let found = self.find(run)?.context("its session has been deleted")?;
        let result = found.text(found.result_message.filter(|_| !run.is_session()))?;
        let answers = result.iter().map(|text| Answer::new(text, Origin::Record));
        Ok(Detail {
            task: found.text(found.task_message)?.unwrap_or_default(),
            answers: answers.collect(),
            result,
            model: found.rows.last().and_then(|row| row.model.clone()),
            raw: self.raw(&found),
            control: self.control(run, &found)?,
            ..Detail::default()
        })
    }

    fn task(&self, run: &Run) -> Result<String> {
        let found = self.find(run)?.context("its session has been deleted")?;
        Ok(found.text(found.task_message)?.unwrap_or_default())
    }

    fn compare(&self, changes: &[RowChange]) -> Result<RowState> {
        row_edits::compare(self.database.lock().connection()?.0, changes)
    }

    fn own_records(&self) -> Option<&OwnRecords> {
        Some(&self.records)
    }

    fn operator(&self) -> Option<&dyn Operator> {
        Some(self)
    }
}

impl Operator for HermesStore {
    fn lock_out(&self) -> Result<Box<dyn Editor + '_>> {
        // Connections of one process share the `-shm`, which our reader has opened read-only.
        let mut database = self.database.lock();
        database.close();
        Ok(Box::new(BatchEditor::open(&self.address.dir, self)?))
    }
}

impl BatchMembers for HermesStore {
    fn place(&self, id: &str) -> Option<(Id, usize)> {
        self.follower.lock().links.get(id)?.batch.clone()
    }

    fn result(&self, run: &Run) -> Result<Option<String>> {
        let found = self.find(run)?.context("its session has been deleted")?;
        found.text(found.result_message)
    }
}

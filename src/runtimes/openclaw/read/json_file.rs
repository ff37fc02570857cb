//! Reads the store of 2026.5.28 and before: `subagents/runs.json`, with the ledger in a file of its own.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, ensure};

use super::contents::{MAX_INPUTS, MAX_ROWS, StoreContents};
use super::ledger::TaskTable;
use super::record::{MAX_RECORD_BYTES, RunRow};
use super::runs::RunCache;
use crate::model::{Context, Input, InputKind, Run};
use crate::runtimes::openclaw::files::MAX_FILE_BYTES;
use crate::runtimes::openclaw::release;
use crate::storage::decode::field::{self, Field};
use crate::storage::decode::json_objects;
use crate::storage::sqlite;
use crate::storage::stamp::{Cached, FileStamp};
use crate::support::files;

const LEDGER: &str = "tasks/runs.sqlite";
const QUEUE: &str = "session-delivery-queue";

json_objects! {
    RunsFile { version runs }
    StoredKeys { run_id child_session_key requester_session_key controller_session_key created_at }
    StoredInput { id session_key enqueued_at retry_count last_error }
}

pub fn path(state_dir: &Path) -> PathBuf {
    state_dir.join("subagents/runs.json")
}

/// The stamps of every file that a read depends on.
#[derive(PartialEq)]
pub struct RunsFileStamps([Option<FileStamp>; 4]);

impl RunsFileStamps {
    pub fn of(state_dir: &Path) -> Self {
        let ledger = state_dir.join(LEDGER);
        let written = [
            path(state_dir),
            sqlite::sidecar(&ledger, "-wal"),
            ledger,
            state_dir.join(QUEUE),
        ];
        Self(written.map(|path| FileStamp::of(&path)))
    }
}

fn with_records<T>(
    state_dir: &Path,
    act: impl FnOnce(BTreeMap<String, Field>) -> Result<T>,
) -> Result<T> {
    let path = path(state_dir);
    let text = files::read_text(&path, MAX_FILE_BYTES)?;
    let parse = || {
        let file: RunsFile = field::object(&text).map_err(|why| anyhow!(why))?;
        ensure!(
            matches!(file.version.count(), 1 | 2),
            "its version is unknown"
        );
        file.runs.part().context("it has no runs object")
    };
    act(parse().with_context(|| format!("cannot read {}", path.display()))?)
}

pub fn read(state_dir: &Path, cache: &mut RunCache) -> Result<StoreContents> {
    let ledger = state_dir.join(LEDGER);
    let tasks = if ledger.exists() {
        sqlite::open_read_only(&ledger)
            .map_or_else(TaskTable::unreadable, |ledger| TaskTable::read(&ledger))
    } else {
        TaskTable::default()
    };
    let runs = with_records(state_dir, |records| {
        ensure!(
            records.len() <= MAX_ROWS,
            "it has more than the limit of {MAX_ROWS} runs"
        );
        let runs = records.iter().map(|(run_id, record)| {
            let keys: StoredKeys = record.part().unwrap_or_default();
            let row = RunRow {
                run_id: &keys.run_id.text().unwrap_or(run_id.into()),
                session: &keys.child_session_key.text().unwrap_or(run_id.into()),
                requester: &keys.requester_session_key.text().unwrap_or_default().into(),
                controller: &keys.controller_session_key.text().unwrap_or_default(),
                created_at: keys.created_at.time().unwrap_or(0),
                record: Some(record.json()).filter(|json| json.len() <= MAX_RECORD_BYTES),
            };
            cache.run_of(&row, false)
        });
        Ok(runs.collect())
    })?;
    let context = Context {
        edits_refused: Some("a store of 2026.5.28 or before (runs.json) is never edited; with its gateway up, remedies go by RPC".into()),
        inputs: session_queue(state_dir),
        ..release::V2026_5_28.context()
    };
    Ok(cache.finish_read(runs, tasks, context))
}

fn session_queue(state_dir: &Path) -> Vec<Input> {
    let input = |file: fs::DirEntry| {
        let text = files::read_text(&file.path(), MAX_RECORD_BYTES as u64).ok()?;
        let queued: StoredInput = field::object(&text).ok()?;
        Some(Input {
            id: queued.id.text()?.into(),
            session: queued.session_key.text()?.into(),
            kind: InputKind::SessionQueue,
            from: None,
            state: "pending".into(),
            since: queued.enqueued_at.time()?,
            attempts: queued.retry_count.count(),
            next_at: None,
            last_error: queued.last_error.short_text().map(Into::into),
        })
    };
    let files = fs::read_dir(state_dir.join(QUEUE))
        .into_iter()
        .flatten()
        .flatten();
    files.take(MAX_INPUTS as usize).filter_map(input).collect()
}

/// Every run's record, so that a plan for many runs parses the file once.
#[derive(Default)]
pub struct RecordIndex(Cached<Option<FileStamp>, BTreeMap<String, String>>);

impl RecordIndex {
    pub fn raw_record(&mut self, state_dir: &Path, run: &Run) -> Result<String> {
        let copy = |(run_id, record): (String, Field)| (run_id, record.json().to_owned());
        let records = self.0.get(FileStamp::of(&path(state_dir)), || {
            with_records(state_dir, |all| Ok(all.into_iter().map(copy).collect()))
        })?;
        let record = records.get(&*run.run_id).context("its record is gone")?;
        Ok(record.clone())
    }
}

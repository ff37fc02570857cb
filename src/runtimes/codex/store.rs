//! A Codex home as a store. Only the rollouts and the lock files are read, and no database.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use super::approvals::ApprovalWatch;
use super::facts::{ThreadFacts, TurnSettings};
use super::head::ThreadHead;
use super::line::RolloutLine;
use super::locks::{self, ThreadLocks};
use super::thread::{MISSING, ThreadPaths};
use super::threads::ThreadSet;
use super::view::ThreadView;
use super::{RUNTIME_NAME, commands, daemon, events, is_store, rollout, rows, settings};
use crate::model::detail::Detail;
use crate::model::plan::NativeCall;
use crate::model::process::ControlFacts;
use crate::model::{Id, Run, Snapshot};
use crate::source::live_families::{LiveFamilies, with_only};
use crate::source::{Address, Operator, OwnRecords, Store};
use crate::storage::cache::CacheFile;
use crate::support::home::{self, Home};
use crate::transcript::activity::LifeSigns;
use crate::transcript::{self, Events, lines};

/// A home with more threads than this takes too long for the first frame.
const QUICKLY_READ_THREADS: usize = 300;

pub struct CodexStore {
    address: Address,
    own_home: Home,
    /// Codex finds this home with no variable.
    is_default_home: bool,
    records: OwnRecords,
    cache: CacheFile,
    state: Mutex<CodexState>,
    /// A snapshot holds `state` while it waits for the thread pool. The pool's threads also read
    /// transcripts, so they must never need that lock. `None` before the first snapshot.
    files: Mutex<Option<HashMap<Id, ThreadFile>>>,
}

#[derive(Default)]
struct CodexState {
    threads: ThreadSet,
    locks: ThreadLocks,
    approvals: ApprovalWatch,
    live: LiveFamilies,
    /// The release that started the newest thread.
    release: Option<String>,
    snapshot: Option<Arc<Snapshot>>,
}

/// What is needed to read a thread's files while the store goes on.
#[derive(Clone)]
struct ThreadFile {
    paths: ThreadPaths,
    head: Arc<ThreadHead>,
    end_position: Option<u64>,
}

impl ThreadFile {
    fn of_each(threads: &ThreadSet) -> impl Iterator<Item = (Id, Self)> {
        threads.by_id.iter().map(|(id, thread)| {
            let file = Self {
                paths: thread.paths.clone(),
                head: thread.head.clone().unwrap_or_default(),
                end_position: thread.turns.end().and_then(|end| end.position),
            };
            (id.clone(), file)
        })
    }
}

impl CodexStore {
    pub fn new(dir: &Path, own_home: &Home) -> Self {
        let address = Address::local(RUNTIME_NAME, dir);
        let default = Address::local(RUNTIME_NAME, &home::expand("~/.codex".as_ref()));
        Self {
            is_default_home: address == default,
            records: OwnRecords::new(&address.own_dir(own_home)),
            cache: address.cache_file(own_home),
            address,
            own_home: own_home.clone(),
            state: Mutex::default(),
            files: Mutex::default(),
        }
    }

    fn file_of(&self, run: &Run) -> Result<Option<ThreadFile>> {
        if self.files.lock().is_none() {
            self.snapshot()?;
        }
        let files = self.files.lock();
        Ok(files.as_ref().and_then(|files| files.get(&run.id).cloned()))
    }

    /// The home, unless Codex finds it with no variable.
    fn custom_home(&self) -> Option<&Path> {
        (!self.is_default_home).then_some(&self.address.dir)
    }

    fn build_live_families(
        &self,
        state: &mut CodexState,
        whole: &Arc<Snapshot>,
    ) -> Option<Arc<Snapshot>> {
        let build = |threads: &mut ThreadSet| {
            threads.read_outdated();
            let locks = &state.locks;
            if let Some(files) = &mut *self.files.lock() {
                files.extend(ThreadFile::of_each(threads));
            }
            let earlier = state.live.runs(whole);
            rows::snapshot(
                ThreadView { threads, locks },
                None,
                self.custom_home(),
                earlier,
            )
        };
        let threads = &mut state.threads;
        let part = with_only(threads, |all| &mut all.by_id, state.live.ids(), build);
        state.live.replace(whole, &part)
    }

    fn build_whole(
        &self,
        state: &mut CodexState,
        earlier: Option<Arc<Snapshot>>,
    ) -> Result<Arc<Snapshot>> {
        let home = &self.address.dir;
        let CodexState { threads, locks, .. } = state;
        threads.read_outdated();
        state.release = threads.newest_release().map(Into::into);
        let release = state.release.as_deref();
        locks.look_for_unlocked_codex(home, release);
        let earlier_runs = earlier.iter().flat_map(|snapshot| &snapshot.runs);
        let view = ThreadView { threads, locks };
        let snapshot = rows::snapshot(view, release, self.custom_home(), earlier_runs);
        *self.files.lock() = Some(ThreadFile::of_each(threads).collect());
        let is_nothing_known = threads.by_id.values().all(|thread| thread.head.is_none());
        ensure!(
            !is_nothing_known || snapshot.context.warnings.is_empty(),
            "no file under {} can be read in a format that unstrand knows: {}",
            home.join("sessions").display(),
            snapshot.context.warnings.join("; ")
        );
        let written: HashSet<&Id> = locks.holders.keys().chain(&threads.recent).collect();
        let is_written = |run: &Run| written.contains(&run.id);
        state.live = LiveFamilies::new(&snapshot, is_written, |_| &[]);
        let same = earlier.filter(|earlier| **earlier == snapshot);
        Ok(same.unwrap_or_else(|| Arc::new(snapshot)))
    }

    fn control_facts(&self, run: &Run) -> Result<ControlFacts> {
        let home = &self.address.dir;
        let state = self.state.lock();
        let view = ThreadView {
            threads: &state.threads,
            locks: &state.locks,
        };
        let holder = state.locks.holders.get(&run.id).copied();
        let thread = state.threads.by_id.get(&run.id);
        let in_turn = thread.filter(|thread| view.is_in_turn(thread));
        let turn = in_turn.and_then(|thread| thread.turns.open_turn());
        let mut facts = ThreadFacts {
            home: home.to_string_lossy().into(),
            program: holder.map(|holder| holder.program),
            turn: turn.and_then(|turn| turn.id.as_deref()).map(Into::into),
            is_in_review: in_turn.is_some_and(|thread| view.is_in_review(thread)),
            is_archived: thread.is_some_and(|thread| view.is_archived(thread)),
            settings: TurnSettings::default(),
        };
        let closed = thread.filter(|_| run.is_session() && holder.is_none());
        let paths = closed.map(|thread| thread.paths.clone());
        drop(state);
        if let Some(paths) = paths {
            facts.settings = settings::read(&paths)?;
        }
        Ok(ControlFacts {
            owner: holder.and_then(|holder| holder.owner(&locks::lock_file(home, &run.id))),
            commands: commands::of_thread(&run.id),
            native: serde_json::to_value(facts)?,
        })
    }
}

impl Operator for CodexStore {
    fn make_native_call(&self, call: &NativeCall) -> Result<()> {
        daemon::make_call(&self.address.dir, call)
    }
}

impl Store for CodexStore {
    fn address(&self) -> &Address {
        &self.address
    }

    /// A thread is locked before its file is made, and unlocked after its last line is written. So
    /// the files are listed before the locks are read, and are read after that.
    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        let home = &self.address.dir;
        let state = &mut *self.state.lock();
        // After an error, the next snapshot is built whole.
        let earlier = state.snapshot.take();
        let has_other_files = state.threads.list(home, &self.cache)?;
        ensure!(
            !state.threads.by_id.is_empty() || is_store(home),
            "{} has no sessions of Codex",
            home.display()
        );
        let relocked = state.locks.refresh(home);
        let loaded = state.locks.holders.keys().chain(&relocked);
        let outdated = state.threads.find_outdated(loaded);
        let release = state.release.as_deref();
        let needs_whole_build = has_other_files
            | state.threads.names.refresh(home)
            | state.locks.look_for_unlocked_codex(home, release)
            || !relocked.is_empty()
            || !outdated.iter().all(|id| state.live.has(id));
        let kept = match &earlier {
            Some(earlier) if !needs_whole_build && outdated.is_empty() => Some(Arc::clone(earlier)),
            Some(earlier) if !needs_whole_build => self.build_live_families(state, earlier),
            _ => None,
        };
        let snapshot = kept.map_or_else(|| self.build_whole(state, earlier), Ok)?;
        Ok(Arc::clone(state.snapshot.insert(snapshot)))
    }

    fn folders_to_watch(&self) -> Vec<PathBuf> {
        let state = self.state.lock();
        let folders = state.threads.watched_folders().map(Into::into);
        folders
            .chain([self.address.dir.join(locks::FOLDER)])
            .collect()
    }

    fn live_part(&self) -> Option<Arc<dyn Store>> {
        let mut part = Self::new(&self.address.dir, &self.own_home);
        let CodexState { threads, locks, .. } = part.state.get_mut();
        let loaded = locks.refresh(&self.address.dir);
        if loaded.is_empty() {
            return None;
        }
        threads.only = Some(loaded.into_iter().collect());
        threads.list(&self.address.dir, &self.cache).ok()?;
        (threads.left_out > QUICKLY_READ_THREADS).then(|| Arc::new(part) as Arc<dyn Store>)
    }

    fn save_cache(&self) {
        self.state.lock().threads.save_cache(&self.cache);
    }

    fn events(&self, run: &Run) -> Result<Option<Events<'_>>> {
        let Some(file) = self.file_of(run)? else {
            return Ok(None);
        };
        let mut parts = Vec::new();
        for path in file.paths.earlier.iter().chain([&file.paths.current]) {
            let head = Arc::clone(&file.head);
            parts.extend(rollout::open(path)?.map(|lines| {
                lines::decoded(lines, move |line: &[u8], wanted, decoded: &mut Vec<_>| {
                    events::decode(
                        line,
                        head.first_ordinal,
                        head.may_lack_usage,
                        wanted,
                        decoded,
                    )
                })
            }));
        }
        Ok(transcript::join(parts))
    }

    fn life_signs(&self, run: &Run) -> LifeSigns {
        let state = &mut *self.state.lock();
        let thread = state.threads.by_id.get(&run.id);
        LifeSigns {
            approvals: Vec::from_iter(thread.and_then(|thread| state.approvals.pending(thread))),
            ..LifeSigns::default()
        }
    }

    fn detail(&self, run: &Run) -> Result<Detail> {
        let file = self.file_of(run)?.context(MISSING)?;
        let mut detail = Detail {
            task: self.task(run)?,
            control: self.control_facts(run)?,
            ..Detail::default()
        };
        let Some(position) = file.end_position else {
            return Ok(detail);
        };
        let lines = rollout::open(&file.paths.current)?.context(MISSING)?;
        detail.unread = true;
        lines.visit_from(position, &mut |_, line| {
            if let Ok(line) = line.and_then(RolloutLine::read)
                && let Ok(payload) = line.payload()
            {
                detail.result = payload.last_agent_message.text().map(Into::into);
                detail.raw = line.text().into();
                detail.unread = false;
            }
            ControlFlow::Break(())
        })?;
        Ok(detail)
    }

    fn task(&self, run: &Run) -> Result<String> {
        let file = self.file_of(run)?.context(MISSING)?;
        let (_, task) = file.head.task(file.paths.first())?.unwrap_or_default();
        // The second protocol puts a header before the task.
        Ok(match task.split_once("\nPayload:\n") {
            Some((_, payload)) if file.head.path.is_some() => payload.into(),
            _ => task,
        })
    }

    fn own_records(&self) -> Option<&OwnRecords> {
        Some(&self.records)
    }

    fn operator(&self) -> Option<&dyn Operator> {
        Some(self)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_transcript_opens_while_a_snapshot_is_being_made() {
        let own = tempfile::tempdir().unwrap();
        let dir = Path::new("tests/homes/codex/nested/home/.codex");
        let store = CodexStore::new(dir, &Home::under(own.path()));
        let snapshot = store.snapshot().unwrap();
        let (sender, opened) = mpsc::channel();
        std::thread::scope(|scope| {
            let making_snapshot = store.state.lock();
            scope.spawn(|| sender.send(store.events(&snapshot.runs[0]).unwrap().is_some()));
            let has_opened = opened.recv_timeout(Duration::from_secs(60));
            drop(making_snapshot);
            assert_eq!(has_opened, Ok(true));
        });
    }
}

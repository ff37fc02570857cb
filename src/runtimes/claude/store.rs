//! A home of Claude Code as a store.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use serde_json::json;

use super::family::HomeFiles;
use super::hooks::{HookFiles, InstalledHooks};
use super::observer::{Changed, HomeObserver, SessionScope};
use super::plans::{ClaudeCall, HOOKS_FEATURE};
use super::registry::ProcessState;
use super::rows::{self, RunPlace};
use super::runtime::RUNTIME_NAME;
use super::{commands, control, events};
use crate::model::detail::Detail;
use crate::model::plan::NativeCall;
use crate::model::{Flaw, Id, Liveness, Run, Snapshot};
use crate::source::live_families::{LiveFamilies, with_only};
use crate::source::{Address, Operator, OwnRecords, Store};
use crate::storage::cache::CacheFile;
use crate::support::files;
use crate::support::hash::hash;
use crate::support::home::Home;
use crate::support::text::{count, release_numbers};
use crate::transcript::Events;
use crate::transcript::activity::{LifeSigns, PendingApproval};

/// The newest release that the lab has run.
const TESTED_RELEASE: &str = "2.1.358";
/// A home with more sessions than this takes too long for the first frame.
const QUICKLY_READ_SESSIONS: usize = 100;
/// While a process asks a person, the list of processes is read at most this often.
const ASKING_INTERVAL: Duration = Duration::from_secs(1);

pub struct ClaudeStore {
    address: Address,
    home: Home,
    records: OwnRecords,
    hooks: HookFiles,
    cache: CacheFile,
    state: Mutex<ReadState>,
    /// This has its own lock, because the threads that sum usage need it during a snapshot.
    places: Mutex<Arc<HashMap<Id, RunPlace>>>,
    /// The runs that wait for a person's answer.
    asking: Mutex<HashSet<Id>>,
}

#[derive(Default)]
struct ReadState {
    observer: HomeObserver,
    live: LiveFamilies,
    snapshot: Option<Arc<Snapshot>>,
    has_read: bool,
    is_cache_outdated: bool,
    asking_found_at: Option<Instant>,
    hooks: InstalledHooks,
}

impl ClaudeStore {
    pub fn new(dir: &Path, home: &Home) -> Self {
        let address = Address::local(RUNTIME_NAME, dir);
        Self {
            records: OwnRecords::new(&address.own_dir(home)),
            hooks: HookFiles::new(&address, home),
            cache: address.cache_file(home),
            address,
            home: home.clone(),
            state: Mutex::default(),
            places: Mutex::default(),
            asking: Mutex::default(),
        }
    }

    /// Leaves the sessions of other projects unread, for a caller that must be quick.
    pub fn only_project(mut self, folder: &Path) -> Self {
        self.state.get_mut().observer.scope = SessionScope::Project(folder.into());
        self
    }

    fn place(&self, run: &Run) -> Result<RunPlace> {
        // The monitor can ask about a run of its preview before the whole home has been read.
        if self.places.lock().is_empty() {
            self.snapshot()?;
        }
        let places = self.places.lock();
        places.get(&run.id).cloned().context("the run is gone")
    }

    fn build_whole(&self, state: &mut ReadState) -> Arc<Snapshot> {
        let files = &state.observer.files;
        let earlier = state.snapshot.iter().flat_map(|snapshot| &snapshot.runs);
        let (mut snapshot, places) = rows::snapshot(&self.address.dir, files, earlier);
        snapshot.context.release = newest_release(files).map(Into::into);
        if state.hooks.are_installed {
            snapshot.context.features.insert(HOOKS_FEATURE.into());
        }
        snapshot.context.warnings = [warnings(&snapshot), files.warnings.clone()].concat();
        snapshot.context.may_lack_runs = !files.warnings.is_empty()
            || files
                .sessions
                .values()
                .any(|session| session.error.is_some());
        let with_process = places.values().filter(|place| place.process.is_some());
        state.observer.watched = with_process
            .flat_map(|place| place.sessions.clone())
            .collect();
        let has_process = |run: &Run| run.process != Liveness::Gone;
        state.live = LiveFamilies::new(&snapshot, has_process, |run| &places[&run.id].sessions);
        *self.places.lock() = Arc::new(places);
        let same = state.snapshot.take().filter(|known| **known == snapshot);
        same.unwrap_or_else(|| Arc::new(snapshot))
    }

    fn build_live_families(&self, state: &mut ReadState) -> Option<Arc<Snapshot>> {
        let whole = state.snapshot.as_ref()?;
        let known = Arc::clone(&self.places.lock());
        let sessions = state.live.ids().flat_map(|id| &known[id].sessions);
        let build =
            |files: &mut _| rows::snapshot(&self.address.dir, files, state.live.runs(whole));
        let files = &mut state.observer.files;
        let (part, places) = with_only(files, |files| &mut files.sessions, sessions, build);
        let snapshot = state.live.replace(whole, &part)?;
        let has_moved = |(id, place): (&Id, &RunPlace)| known[id].sessions != place.sessions;
        if places.iter().any(has_moved) {
            return None;
        }
        drop(known);
        Arc::make_mut(&mut self.places.lock()).extend(places);
        Some(snapshot)
    }

    /// A process says that it asks, and not for which agent. An agent whose command runs does not ask.
    fn find_asking(&self, snapshot: &Snapshot) -> HashSet<Id> {
        let places = Arc::clone(&self.places.lock());
        let is_asking = |run: &&Arc<Run>| {
            let place = &places[&run.id];
            let state = place.process.as_ref().map(|process| process.state);
            state == Some(ProcessState::Asking)
                && run.is_running()
                && commands::still_running(run, place, &[]).is_ok_and(|found| found.is_empty())
        };
        let asking = snapshot.runs.iter().filter(is_asking);
        asking.map(|run| run.id.clone()).collect()
    }
}

impl Store for ClaudeStore {
    fn address(&self) -> &Address {
        &self.address
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        let mut state = self.state.lock();
        let is_first_read = !std::mem::replace(&mut state.has_read, true);
        if is_first_read && state.observer.scope == SessionScope::All {
            state.observer.files.sessions = self.cache.load().unwrap_or_default();
        }
        let changed = state.observer.refresh(&self.address.dir);
        let changed = changed.inspect_err(|_| state.snapshot = None)?;
        state.is_cache_outdated |= changed != Changed::Nothing;
        let changed = changed.max(Changed::Any.when(state.hooks.refresh(&self.hooks)));
        let kept = match changed {
            Changed::Nothing => state.snapshot.clone(),
            Changed::LiveFamilies => self.build_live_families(&mut state),
            Changed::Any => None,
        };
        let snapshot = kept.unwrap_or_else(|| self.build_whole(&mut state));
        state.snapshot = Some(Arc::clone(&snapshot));
        let mut processes = state.observer.files.registry.processes();
        let is_any_asking = processes.any(|process| process.state == ProcessState::Asking);
        drop(processes);
        if !is_any_asking {
            self.asking.lock().clear();
        } else if changed != Changed::Nothing
            || state
                .asking_found_at
                .is_none_or(|at| at.elapsed() > ASKING_INTERVAL)
        {
            *self.asking.lock() = self.find_asking(&snapshot);
            state.asking_found_at = Some(Instant::now());
        }
        Ok(snapshot)
    }

    fn folders_to_watch(&self) -> Vec<PathBuf> {
        let state = self.state.lock();
        state.observer.folders_to_watch(&self.address.dir)
    }

    fn live_part(&self) -> Option<Arc<dyn Store>> {
        let root = &self.address.dir;
        let projects = files::names_in(&root.join("projects"));
        let names =
            projects.flat_map(|project| files::names_in(&root.join("projects").join(project)));
        let mut transcripts = names.filter(|name| name.ends_with(".jsonl"));
        transcripts.nth(QUICKLY_READ_SESSIONS)?;
        let mut part = Self::new(root, &self.home);
        part.state.get_mut().observer.scope = SessionScope::None;
        Some(Arc::new(part))
    }

    fn save_cache(&self) {
        let mut state = self.state.lock();
        if std::mem::take(&mut state.is_cache_outdated) {
            self.cache.save(&state.observer.files.sessions);
        }
    }

    fn events(&self, run: &Run) -> Result<Option<Events<'_>>> {
        events::open(&run.session, &self.place(run)?)
    }

    /// A run gets one more transcript when its session is cleared, or is resumed from a branch.
    /// Its transcripts get other paths when their project's folder is moved.
    fn events_version(&self, run: &Run) -> Option<u64> {
        let places = self.places.lock();
        let place = places.get(&run.id)?;
        Some(hash((&place.transcripts, &place.left_branches)))
    }

    fn life_signs(&self, run: &Run) -> LifeSigns {
        let is_asking = self.asking.lock().contains(&run.id);
        let places = self.places.lock();
        let place = places.get(&run.id).filter(|place| !place.is_taken_over);
        let process = place.and_then(|place| place.process.as_ref());
        LifeSigns {
            process_started_at: process.map(|process| process.started_at),
            approvals: Vec::from_iter(is_asking.then(PendingApproval::default)),
            ..LifeSigns::default()
        }
    }

    fn detail(&self, run: &Run) -> Result<Detail> {
        let place = self.place(run)?;
        let record = json!({"transcripts": place.transcripts, "sessions": place.sessions});
        let mut detail = Detail {
            raw: record.to_string(),
            ..Detail::default()
        };
        if let Some(Flaw::Unreadable(why)) = run.flaw.as_deref() {
            detail.notes.push(why.clone());
        }
        if let Some(events) = events::open(&run.session, &place)? {
            detail.task = self.task(run)?;
            (detail.result, detail.model) = events::last_reply(&*events)?;
            detail
                .result
                .take_if(|_| run.completion.captured_at.is_none());
        }
        detail.unread = run.flaw.is_some();
        let places = Arc::clone(&self.places.lock());
        let owners = places
            .values()
            .filter_map(|place| place.process.as_ref()?.pid());
        detail.control = control::facts(&self.address.dir, run, &place, &Vec::from_iter(owners))?;
        Ok(detail)
    }

    fn operator(&self) -> Option<&dyn Operator> {
        Some(self)
    }

    fn own_records(&self) -> Option<&OwnRecords> {
        Some(&self.records)
    }

    fn task(&self, run: &Run) -> Result<String> {
        events::first_prompt(&run.session, self.place(run)?)
    }
}

impl Operator for ClaudeStore {
    fn make_native_call(&self, call: &NativeCall) -> Result<()> {
        let text = call.message.as_ref().map(|message| message.as_str());
        match serde_json::from_value(call.arguments.clone())? {
            ClaudeCall::Post => {
                let state = self.state.lock();
                let process = state.observer.files.registry.process_of(&call.session);
                let process = process.cloned();
                drop(state);
                Ok(control::post(process.as_ref(), text.unwrap_or_default())?)
            }
            ClaudeCall::OrderHook => self.hooks.leave_order(&call.session, text),
        }
    }
}

fn newest_release(home: &HomeFiles) -> Option<&str> {
    let files = home
        .sessions
        .values()
        .flat_map(|session| &session.transcript);
    let of_files = files.filter_map(|file| file.tail.setting.release.as_deref());
    let of_processes = home
        .registry
        .processes()
        .filter_map(|process| process.release.as_deref());
    of_files
        .chain(of_processes)
        .max_by_key(|release| release_numbers(release))
}

fn warnings(snapshot: &Snapshot) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(release) = &snapshot.context.release
        && release_numbers(release) > release_numbers(TESTED_RELEASE)
    {
        warnings.push(format!(
            "Claude Code {release} is newer than {TESTED_RELEASE}, the last that was tested, so some of its lines may be skipped"
        ));
    }
    let flawed = Vec::from_iter(snapshot.runs.iter().filter_map(|run| run.flaw.as_deref()));
    if let Some(Flaw::Unreadable(why)) = flawed.first() {
        warnings.push(format!(
            "the files of {} are damaged or no longer fit, so the state is unknown (for one, {why})",
            count(flawed.len(), "run")
        ));
    }
    warnings
}

//! A store on this machine as a source. It adds activity, usage and logs, alike for every runtime.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use foldhash::HashSet;
use parking_lot::Mutex;

use super::address::Address;
use super::claims::{ClaimedSessions, OpenStores};
use super::errors::Refused;
use super::events::{FileEvents, Hint};
use super::excluded::ExcludedProjects;
use super::freshness::{Freshness, MISSING};
use super::last_turns::LastTurns;
use super::ledger::{self, CostLedger, CountedCalls};
use super::live_runs::LiveRuns;
use super::lost_processes::LostProcesses;
use super::sleep::SleepWatch;
use super::store::{AnswerKeeper, Operator, Store};
use super::traits::Source;
use super::usage_thread::UsageSums;
use crate::model::activity::{Activities, LogCursor, LogPage, UsageScope};
use crate::model::detail::Detail;
use crate::model::spending::{Period, Spending, SpentRun};
use crate::model::{Id, Run, Snapshot, Thresholds};
use crate::support::clock::{self, END_OF_TIME};
use crate::transcript::prices::Prices;
use crate::transcript::{log, text};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Access {
    #[default]
    ReadOnly,
    ReadWrite,
}

/// What the config says about every store.
#[derive(Clone, Debug, Default)]
pub struct ReadSettings {
    pub thresholds: Thresholds,
    pub prices: Arc<Prices>,
    pub excluded_projects: ExcludedProjects,
    pub ledger: CostLedger,
    pub open_stores: OpenStores,
}

pub struct LocalSource {
    store: Arc<dyn Store>,
    access: Access,
    settings: ReadSettings,
    file_events: Arc<FileEvents>,
    state: Mutex<LocalState>,
}

struct LocalState {
    claimed: ClaimedSessions,
    live: LiveRuns,
    last_turns: LastTurns,
    sums: UsageSums,
    /// The store's last snapshot, and the same without the excluded projects.
    stored: Option<(Arc<Snapshot>, Arc<Snapshot>)>,
    last: Option<Arc<Snapshot>>,
    is_followed: bool,
    sleep: SleepWatch,
    lost: LostProcesses,
}

impl LocalSource {
    pub fn new(store: Arc<dyn Store>, access: Access, settings: &ReadSettings) -> Self {
        let file_events = Arc::<FileEvents>::default();
        let subscribers = Arc::clone(&file_events);
        let on_usage = Arc::new(move || subscribers.send_hint());
        let state = LocalState {
            claimed: ClaimedSessions::new(&store, &settings.open_stores),
            live: LiveRuns::default(),
            last_turns: LastTurns::default(),
            sums: UsageSums::new(Arc::clone(&store), Arc::clone(&settings.prices), on_usage),
            stored: None,
            last: None,
            is_followed: false,
            sleep: SleepWatch::default(),
            lost: LostProcesses::default(),
        };
        // A command that reads once uses the ledger, and leaves it as it is.
        state.sums.use_ledger(CostLedger {
            is_recording: false,
            ..settings.ledger.clone()
        });
        Self {
            store,
            access,
            settings: settings.clone(),
            file_events,
            state: Mutex::new(state),
        }
    }

    pub fn store(&self) -> &dyn Store {
        &*self.store
    }

    /// `None` without write access, or if the runtime needs none.
    pub fn answer_keeper(&self) -> Option<&dyn AnswerKeeper> {
        self.operator().ok()?.answer_keeper()
    }

    /// The only way to log in to the runtime, or to change it.
    pub fn operator(&self) -> Result<&dyn Operator, Refused> {
        if self.access == Access::ReadOnly {
            return Err(Refused::read_only());
        }
        self.store
            .operator()
            .ok_or_else(|| Refused(format!("{} can only be watched", self.address())))
    }

    fn with_own_records(&self, snapshot: Arc<Snapshot>) -> Arc<Snapshot> {
        match self.store.own_records() {
            Some(records) => records.apply(snapshot),
            None => snapshot,
        }
    }

    fn without_excluded(&self, snapshot: &Arc<Snapshot>) -> Arc<Snapshot> {
        let mut snapshot = Arc::clone(snapshot);
        if !self.settings.excluded_projects.0.is_empty() {
            Arc::make_mut(&mut snapshot)
                .runs
                .retain(|run| !self.settings.excluded_projects.has(run.project()));
        }
        snapshot
    }

    fn watch_folders(&self, state: &LocalState) {
        if state.is_followed {
            let of_transcripts = state.live.folders().map(Into::into);
            let of_store = self.store.folders_to_watch().into_iter();
            self.file_events.watch(of_store.chain(of_transcripts));
        }
    }
}

/// The end of a run counts only in the source that lists the run.
fn leave_out_claimed_ends(spending: &mut Spending, listed: &Snapshot) {
    let listed: HashSet<&Id> = listed.runs.iter().map(|run| &run.id).collect();
    for run in &mut spending.runs {
        if !run.is_deleted && !listed.contains(&run.facts.id) {
            run.facts.end = None;
        }
    }
}

impl Source for LocalSource {
    fn address(&self) -> &Address {
        self.store.address()
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        let mut state = self.state.lock();
        let stored = self.with_own_records(state.claimed.leave_out(self.store.snapshot()?));
        let included = match &state.stored {
            Some((known, included)) if Arc::ptr_eq(known, &stored) => Arc::clone(included),
            _ => {
                let included = self.without_excluded(&stored);
                state.live.follow(&included.runs);
                state.lost.follow(&included.runs, Instant::now());
                state.last_turns.follow(&*self.store, &included.runs);
                state.sums.follow(&included);
                state.stored = Some((stored, Arc::clone(&included)));
                state.last = None;
                included
            }
        };
        if state.sleep.look(Instant::now(), clock::now()) {
            state.last = None;
        }
        let activities = Activities {
            running: state.live.read(&*self.store),
            last_turns: state.last_turns.table(),
            ..state.sums.latest()
        };
        let just_lost_process = state.lost.recent(Instant::now());
        if let Some(last) = &state.last
            && last.context.activities == activities
            && last.context.just_lost_process == just_lost_process
        {
            return Ok(Arc::clone(last));
        }
        state.sums.wake();
        self.watch_folders(&state);
        let mut snapshot = Snapshot::clone(&included);
        snapshot.context.activities = activities;
        snapshot.context.just_lost_process = just_lost_process;
        snapshot.context.last_sleep = state.sleep.last_sleep.clone();
        snapshot.context.thresholds = self.settings.thresholds;
        Ok(Arc::clone(state.last.insert(Arc::new(snapshot))))
    }

    fn preview(&self) -> Option<Snapshot> {
        let live_part = Self::new(self.store.live_part()?, Access::ReadOnly, &self.settings);
        let mut preview = Snapshot::clone(&*live_part.snapshot().ok()?);
        // A run that has stopped cannot be judged without the files that were left out.
        preview.runs.retain(|run| run.is_live());
        preview.context.warnings.clear();
        preview.context.is_preview = true;
        Some(preview).filter(|preview| !preview.runs.is_empty())
    }

    fn subscribe(&self, hint: Hint) {
        self.file_events.subscribe(hint);
        let mut state = self.state.lock();
        state.is_followed = true;
        state.sums.use_ledger(self.settings.ledger.clone());
        self.watch_folders(&state);
    }

    /// What cannot be read of the transcript becomes a note, because a broken run is the one that
    /// the operator most needs to see.
    fn detail(&self, run: &Run) -> Result<Detail> {
        let mut detail = self.store.detail(run)?;
        let known = self
            .settings
            .ledger
            .load(&*self.store, [&run.id].into_iter());
        let mut entry = known.unwrap_or_default().pop().unwrap_or_default();
        entry.update(&*self.store, run, &mut Freshness::default());
        if let Ok(sum) = entry.sum(&*self.store, run, Some(&self.settings.prices)) {
            detail.usage = sum.usage;
        }
        if detail.transcript.is_empty() && !detail.unread {
            let lines = self.store.events(run).and_then(|events| match events {
                Some(events) => text::last_lines(&*events),
                None => Ok(Vec::new()),
            });
            match lines {
                Ok(lines) => detail.transcript = lines,
                Err(error) => detail
                    .notes
                    .push(format!("its transcript cannot be read: {error:#}")),
            }
        }
        Ok(detail)
    }

    fn detail_for_plan(&self, run: &Run) -> Result<Detail> {
        self.store.detail(run)
    }

    fn task(&self, run: &Run) -> Result<String> {
        self.store.task(run)
    }

    fn request_usage(&self, scope: UsageScope) {
        let mut state = self.state.lock();
        state.sums.request(scope);
        if scope == UsageScope::All {
            state.live.add_context_windows(&self.settings.prices);
        }
    }

    fn log(&self, run: &Run, from: &LogCursor) -> Result<LogPage> {
        let events = self.store.events(run)?;
        if events.is_none() && (!run.has_worked() || run.is_unended()) {
            let note = run.has_worked().then(|| "it has no transcript yet".into());
            return Ok(LogPage {
                notes: Vec::from_iter(note),
                is_command: self.store.is_command(run),
                ..LogPage::default()
            });
        }
        let events = events.context(MISSING)?;
        let last = self.state.lock().last.clone();
        let is_cut_off = last.is_some_and(|last| last.context.has_cut_off(run));
        let mut page = log::read_page(&*events, from, run.is_live() && !is_cut_off)?;
        page.is_command = self.store.is_command(run);
        page.notes.extend(events.note());
        Ok(page)
    }

    fn spending(&self, period: Period, counted: &mut CountedCalls) -> Result<Spending> {
        let ReadSettings { ledger, prices, .. } = &self.settings;
        let store = &*self.store;
        let (snapshot, known) = std::thread::scope(|scope| {
            let loading = scope.spawn(|| ledger.load_all(store.address()));
            (store.snapshot(), loading.join())
        });
        let known = known.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let stored = snapshot?;
        let listed = self.state.lock().claimed.leave_out(Arc::clone(&stored));
        let snapshot = self.without_excluded(&self.with_own_records(Arc::clone(&stored)));
        let mut warnings = snapshot.context.warnings.clone();
        // Without the ledger the transcripts still give all but what was deleted.
        warnings.extend(known.as_ref().err().map(|error| format!("{error:#}")));
        let ledger = CostLedger {
            is_recording: ledger.is_recording && ledger::may_write_after(&known),
            ..ledger.clone()
        };
        let entries = ledger::update(store, prices, known.unwrap_or_default(), &snapshot);
        let sum = || ledger::summarize(&entries, period, prices, counted);
        let (mut spending, saved) = rayon::join(sum, || ledger.write(store, entries.iter()));
        rayon::spawn(move || drop(entries));
        // This locks the store, which a thread of the pool must not do.
        ledger.save_caches(store, prices);
        warnings.extend(saved.err().map(|error| format!("{error:#}")));
        if listed.runs.len() < stored.runs.len() {
            leave_out_claimed_ends(&mut spending, &listed);
        }
        spending.runtime.clone_from(&snapshot.context.runtime);
        spending.warnings.extend(warnings);
        spending.may_lack_runs = snapshot.context.may_lack_runs;
        Ok(spending)
    }

    fn deleted_runs(&self, name: &str) -> Result<Vec<SpentRun>> {
        let snapshot = self.store.snapshot()?;
        let mut entries = self.settings.ledger.load_deleted(&*self.store, &snapshot)?;
        entries.retain(|entry| entry.facts.id.starts_with(name) || entry.facts.name() == name);
        let period = Period {
            from: None,
            until: END_OF_TIME,
        };
        let counted = &mut CountedCalls::default();
        Ok(ledger::summarize(&entries, period, &self.settings.prices, counted).runs)
    }

    fn search_only(&self, runs: &HashSet<Id>) {
        self.store.search_only(runs);
        let mut state = self.state.lock();
        state.last_turns.only = Some(runs.clone());
        state.stored = None;
    }
}

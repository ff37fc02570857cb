//! One source, with everything that the watchdog keeps about that source.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;

use super::console::Console;
use super::incidents::{Incidents, Observation, ObserveContext};
use super::state_file::{AlreadyWatched, SavedState, StateFile};
use crate::model::activity::UsageScope;
use crate::model::detail::Detail;
use crate::model::{Report, Run, Snapshot};
use crate::monitor::{Acks, ReadFailure, Watched};
use crate::source::{Address, FindingKey, Hint, Opened, Source};
use crate::support::clock::{self, Millis};

/// A read that takes longer, as on a dead mount, counts as failed.
const READ_TIMEOUT: Duration = Duration::from_secs(60);

/// How a watchdog uses the saved state.
#[derive(Clone, Copy, PartialEq)]
pub enum StateUse {
    /// The watchdog alerts or applies remedies, so there must be no second one.
    Exclusive,
    /// The watchdog only prints. If another one has the state, nothing is read or saved.
    IfFree,
    /// The watchdog runs under `--at`, so nothing is saved.
    ReadOnly,
}

pub struct WatchedSource {
    pub opened: Opened,
    pub timed: Arc<TimedSource>,
    pub state: SavedState,
    /// `None` if the state is only kept in memory.
    file: Option<StateFile>,
    /// `None` until the first read has an outcome.
    pub watched: Option<Watched>,
    /// The state has not taken in `watched` yet.
    pub has_changed: bool,
    pub is_unsaved: bool,
    pub may_have_new_secrets: bool,
    /// The watchdog's start, until the first report. Runs that have ended since then are news.
    pub news_since: Option<Millis>,
    is_hung: bool,
}

impl WatchedSource {
    /// Neither a full disk nor a damaged file keeps the source from being watched.
    pub fn open(
        opened: Opened,
        folder: &Path,
        state_use: StateUse,
        console: &Console,
    ) -> Result<Self> {
        let mut file = StateFile::new(folder, opened.address());
        if state_use == StateUse::ReadOnly {
            return Ok(Self::new(opened, file.read().unwrap_or_default(), None));
        }
        // Any other failure to lock is reported when the state is saved.
        if let Err(error) = file.lock()
            && error.is::<AlreadyWatched>()
        {
            if state_use == StateUse::Exclusive {
                return Err(error);
            }
            return Ok(Self::new(opened, SavedState::default(), None));
        }
        let state = match file.read() {
            Err(error) if error.is::<serde_json::Error>() => {
                let kept = match file.move_aside() {
                    Ok(path) => format!("it is now {}", path.display()),
                    Err(error) => format!("{error:#}"),
                };
                let source = opened.address();
                console.warn(format_args!(
                    "the saved state for {source} is damaged, so its findings are reported again; {kept}"
                ));
                SavedState::default()
            }
            state => state?,
        };
        Ok(Self::new(opened, state, Some(file)))
    }

    fn new(opened: Opened, state: SavedState, file: Option<StateFile>) -> Self {
        let timed = TimedSource {
            source: Arc::clone(&opened.source),
            returned_at: Mutex::new(Instant::now()),
            succeeded_at: Mutex::new(Instant::now()),
        };
        Self {
            opened,
            timed: Arc::new(timed),
            state,
            file,
            watched: None,
            has_changed: false,
            is_unsaved: false,
            may_have_new_secrets: false,
            news_since: None,
            is_hung: false,
        }
    }

    pub fn address(&self) -> &Address {
        self.opened.address()
    }

    pub fn update(&mut self, watched: Watched) {
        self.watched = Some(watched);
        self.has_changed = true;
        self.may_have_new_secrets = true;
        self.is_hung = false;
    }

    /// The report, unless the source cannot be read now.
    pub fn report(&self) -> Option<&Arc<Report>> {
        let watched = self.watched.as_ref()?;
        match watched.failure {
            None => watched.report.as_ref(),
            Some(_) => None,
        }
    }

    pub fn runtime(&self) -> &str {
        self.opened.source.runtime()
    }

    /// Whether no webhook or command may hear of this source.
    pub fn is_withheld(&self) -> bool {
        self.state.incidents.were_withheld
    }

    /// A source that gets its first receiver starts anew, so that its summary is sent.
    pub fn note_receivers(&mut self, has_receiver: bool) {
        let had_no_receiver = self.state.incidents.had_no_receiver;
        if had_no_receiver && has_receiver {
            self.state.incidents = Incidents::default();
        }
        self.is_unsaved |= had_no_receiver == has_receiver;
        self.state.incidents.had_no_receiver = !has_receiver;
    }

    /// A source whose runtime has been named at last starts anew, so that its summary is sent.
    pub fn withhold(&mut self, is_withheld: bool) {
        if self.is_withheld() && !is_withheld {
            self.state.incidents = Incidents::default();
        }
        self.is_unsaved |= self.is_withheld() != is_withheld;
        self.state.incidents.were_withheld = is_withheld;
    }

    /// Whether the source has been read, and the state has taken in that read.
    pub fn is_observed(&self) -> bool {
        self.watched.is_some() && !self.has_changed
    }

    /// Whether time alone may bring an event.
    pub fn is_waiting(&self) -> bool {
        self.state.incidents.is_waiting() || self.state.run_alerts.restart.is_changing()
    }

    /// Updates the state from the latest read of the source, and returns what has changed.
    pub fn observe(&mut self, context: ObserveContext) -> Observation {
        self.has_changed = false;
        let Some(watched) = &self.watched else {
            return Observation::default();
        };
        let mut observation = self.state.incidents.observe(watched, context);
        self.is_unsaved |= observation.is_first_report;
        if let Some(report) = self.report().cloned() {
            let run_alerts = &mut self.state.run_alerts;
            let before = run_alerts.clone();
            let events = run_alerts.observe(&report, context, self.news_since.take());
            observation.events.extend(events);
            self.is_unsaved |= *run_alerts != before;
        }
        observation
    }

    /// Ends the acknowledgements of resolved incidents, and of healthy runs that have no incident.
    pub fn end_acks(&self, resolved: &[FindingKey], acks: &mut Acks) {
        for key in resolved {
            acks.end(key);
        }
        if let Some(report) = self.report() {
            acks.end_healthy(self.address(), report, |key| {
                self.state.incidents.is_open(&key.run)
            });
        }
    }

    pub fn save(&mut self) -> Result<()> {
        if let Some(file) = &mut self.file {
            file.write(&mut self.state)?;
        }
        self.is_unsaved = false;
        Ok(())
    }

    /// Under `--once`, forgets the last look.
    pub fn begin_look(&mut self) {
        self.watched = None;
        self.is_hung = false;
        *self.timed.returned_at.lock() = Instant::now();
    }

    /// A read that never returns sends no update, so only the clock can reveal that read.
    pub fn detect_hung_read(&mut self) {
        let is_hung = self.timed.returned_at.lock().elapsed() > READ_TIMEOUT;
        let has_failure = self.watched.iter().any(|watched| watched.failure.is_some());
        if is_hung == self.is_hung || (is_hung && has_failure) {
            return;
        }
        let mut watched = match self.watched.take() {
            Some(watched) => watched,
            None => Watched::unread(self.address().clone()),
        };
        watched.failure = is_hung.then(|| ReadFailure {
            cause: format!("a read has not returned for {}s", READ_TIMEOUT.as_secs()),
            since: clock::now() - READ_TIMEOUT.as_millis() as Millis,
        });
        self.update(watched);
        self.is_hung = is_hung;
    }
}

/// A source that records the times of its reads.
pub struct TimedSource {
    source: Arc<dyn Source>,
    returned_at: Mutex<Instant>,
    succeeded_at: Mutex<Instant>,
}

impl TimedSource {
    pub fn data_age(&self) -> Duration {
        self.succeeded_at.lock().elapsed()
    }
}

impl Source for TimedSource {
    fn address(&self) -> &Address {
        self.source.address()
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        let snapshot = self.source.snapshot();
        *self.returned_at.lock() = Instant::now();
        if snapshot.is_ok() {
            *self.succeeded_at.lock() = Instant::now();
        }
        snapshot
    }

    fn subscribe(&self, hint: Hint) {
        self.source.subscribe(hint);
    }

    fn detail(&self, run: &Run) -> Result<Detail> {
        self.source.detail(run)
    }

    fn task(&self, run: &Run) -> Result<String> {
        self.source.task(run)
    }

    fn request_usage(&self, scope: UsageScope) {
        self.source.request_usage(scope);
    }
}

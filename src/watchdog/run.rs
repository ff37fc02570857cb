//! The watchdog's loop.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use foldhash::HashSet;
use sd_notify::NotifyState;

use super::alerter::Alerter;
use super::console::Console;
use super::event;
use super::failures::{Failures, Job};
use super::heartbeat;
use super::incidents::ObserveContext;
use super::remedies::AutoRemedies;
use super::settings::WatchSettings;
use super::sink::Sink;
use super::status::StatusOutputs;
use super::summary::summary;
use super::watched_source::{StateUse, WatchedSource};
use crate::history::{History, Recorder};
use crate::model::Verdict;
use crate::model::activity::UsageScope;
use crate::monitor::{self, Acks, Following, SourceFeed, Watched};
use crate::repair::Repairer;
use crate::source::{Opened, Source};
use crate::support::clock::{Clock, Millis};
use crate::support::home::Home;
use crate::support::signals::Interrupt;
use crate::support::text::count;

const IDLE_TICK: Duration = Duration::from_millis(200);
/// The loop turns this often while waiting for work on another thread.
const BUSY_TICK: Duration = Duration::from_millis(20);
/// How long the first summary waits for slow sources, which otherwise get a summary of their own.
const FIRST_READ_TIMEOUT: Duration = Duration::from_secs(3);
/// After a signal, a message that is being sent gets this long to finish, and so does the history.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);
/// After that, a command gets this long to be killed.
const CANCEL_TIMEOUT: Duration = Duration::from_millis(200);
/// Under `--once`, the history gets this long to record the look.
const HISTORY_TIMEOUT: Duration = Duration::from_secs(30);
const SAVE_RETRY_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum WatchMode {
    Follow,
    /// There will be no later look, so no grace period is waited for.
    Once,
}

pub struct WatchdogSetup<'a> {
    pub settings: WatchSettings,
    pub mode: WatchMode,
    pub sources: SourceFeed,
    pub home: &'a Home,
    pub clock: Clock,
    pub repairer: &'a Repairer,
    pub history: &'a History,
    pub console: &'a Console,
    /// The watchdog stops when this is set.
    pub stop: Interrupt,
}

/// A source's position, and its latest state.
type SourceUpdate = (usize, Watched);

pub struct Watchdog {
    settings: WatchSettings,
    mode: WatchMode,
    clock: Clock,
    stop: Interrupt,
    sources: Vec<WatchedSource>,
    later_sources: Receiver<Opened>,
    state_folder: PathBuf,
    state_use: StateUse,
    history: History,
    repairer: Repairer,
    acks: Acks,
    alerter: Alerter,
    remedies: AutoRemedies,
    status: StatusOutputs,
    recorder: Recorder,
    console: Console,
    /// The zero of the monotonic clock that every wait uses.
    began: Instant,
    save_failed_at: Option<Instant>,
    failures: Failures,
    /// The operator has been told that no alert about these is sent.
    withheld_runtimes: HashSet<String>,
}

impl Watchdog {
    pub fn new(setup: WatchdogSetup) -> Result<Self> {
        let WatchdogSetup {
            settings,
            mode,
            sources:
                SourceFeed {
                    present: sources,
                    later,
                    ..
                },
            home,
            clock,
            repairer,
            history,
            console,
            stop,
        } = setup;
        let sinks = Sink::all(&settings)?;
        let status = StatusOutputs::new(&settings, console, clock)?;
        ensure!(
            !(settings.changes_runs() && repairer.is_read_only()),
            "--auto and --stop-on, or their settings, need --dry-run with --read-only, `read_only` or --bundle"
        );
        ensure!(
            !settings.changes_runs() || clock == Clock::System,
            "--auto and --stop-on, or their settings, need --dry-run with --at or --bundle"
        );
        // A watchdog that only prints has its own state, and so cannot mark another watchdog's
        // alerts as reported.
        let (folder, mut state_use) = if settings.acts() {
            (home.state.join("watch/alerts"), StateUse::Exclusive)
        } else {
            (home.state.join("watch/lines"), StateUse::IfFree)
        };
        if clock != Clock::System {
            state_use = StateUse::ReadOnly;
        }
        let mut watched: Vec<_> = sources
            .iter()
            .map(|opened| WatchedSource::open(opened.clone(), &folder, state_use, console))
            .collect::<Result<_>>()?;
        let is_once = mode == WatchMode::Once;
        let alerter = Alerter::new(sinks, settings.include_text, is_once, home, console);
        alerter.remove_done(&mut watched);
        Ok(Self {
            remedies: AutoRemedies::new(settings.clone(), repairer.clone(), history.clone(), clock),
            settings,
            mode,
            clock,
            stop,
            sources: watched,
            later_sources: later,
            state_folder: folder,
            state_use,
            history: history.clone(),
            repairer: repairer.clone(),
            acks: Acks::with_clock(home, clock),
            alerter,
            status,
            recorder: history.recorder(&sources, repairer),
            console: console.clone(),
            began: Instant::now(),
            save_failed_at: None,
            failures: Failures::new(console),
            withheld_runtimes: HashSet::default(),
        })
    }

    /// Returns whether all went well. Every fault has already been reported on the console.
    pub fn run(mut self) -> bool {
        self.notify_systemd(NotifyState::Ready);
        match self.mode {
            WatchMode::Follow => {
                self.follow();
                !self.failures.has(Job::SaveState)
            }
            WatchMode::Once => self.once(),
        }
    }

    fn follow(&mut self) {
        let open = self
            .sources
            .iter()
            .map(|source| source.state.incidents.open.len());
        if let open @ 1.. = open.sum() {
            self.console.note(format_args!(
                "{} already reported; `unstrand audit` lists what is still open",
                count(open, "finding")
            ));
        }
        let (sender, updates) = mpsc::channel();
        let send = move |position, watched| _ = sender.send((position, watched));
        let following = monitor::follow(
            &self.timed_sources(),
            self.clock,
            monitor::Audience::Watchdog,
            send,
        );
        let started_at = self.clock.now();
        for source in &mut self.sources {
            source.news_since = Some(started_at);
        }
        while !self.stop.is_set() {
            while let Ok(opened) = self.later_sources.try_recv() {
                if let Err(error) = self.add_source(opened, &following, started_at) {
                    self.console.warn(format_args!("{error:#}"));
                }
            }
            self.step(&updates);
            self.write_metrics_if_due();
            self.beat_if_healthy();
        }
        self.notify_systemd(NotifyState::Stopping);
        self.finish(&updates);
    }

    /// What the new source's runs have done since `started_at` is news, even in its first report.
    fn add_source(
        &mut self,
        opened: Opened,
        following: &Following,
        started_at: Millis,
    ) -> Result<()> {
        let mut source =
            WatchedSource::open(opened, &self.state_folder, self.state_use, &self.console)?;
        source.news_since = Some(started_at);
        self.history
            .record_also(&self.recorder, &source.opened, &self.repairer);
        following.add(source.timed.clone());
        self.sources.push(source);
        self.alerter.remove_done(&mut self.sources);
        Ok(())
    }

    fn once(&mut self) -> bool {
        let mut updates = self.look_once();
        if self.settings.changes_runs() && !self.stop.is_set() {
            // The second look reports what the remedies have resolved.
            updates = self.look_once();
        }
        self.finish(&updates);
        let is_fine = !self.stop.is_set()
            && self.sources.iter().all(|source| source.report().is_some())
            && self.alerter.has_delivered_all(&self.sources);
        self.write_metrics_if_due();
        if is_fine {
            self.beat_if_healthy();
        }
        while self.status.is_writing() && !self.stop.is_set() {
            std::thread::sleep(BUSY_TICK);
            self.status.collect(&mut self.failures);
        }
        is_fine && !self.failures.has(Job::SaveState) && !self.failures.has(Job::WriteMetrics)
    }

    /// Reads each source once, on its own thread, and tries each alert and remedy that follows.
    fn look_once(&mut self) -> Receiver<SourceUpdate> {
        let (sender, updates) = mpsc::channel();
        let needs_usage = self.settings.needs_usage();
        for (position, source) in self.timed_sources().into_iter().enumerate() {
            self.sources[position].begin_look();
            let sender = sender.clone();
            let clock = self.clock;
            let recorded = self
                .history
                .is_recording()
                .then(|| self.sources[position].opened.source.clone());
            std::thread::spawn(move || {
                if let Some(source) = recorded {
                    // The read that follows reports any error.
                    _ = source.update_ledger();
                }
                let read = if needs_usage {
                    monitor::read_all_with_usage(&[source], clock, UsageScope::All)
                } else {
                    monitor::read_all(&[source], clock)
                };
                for watched in read {
                    let _ = sender.send((position, watched));
                }
            });
        }
        loop {
            self.step(&updates);
            let is_done = self.sources.iter().all(WatchedSource::is_observed)
                && !self.is_busy()
                && !self.alerter.has_work(&self.sources);
            if is_done || self.stop.is_set() {
                return updates;
            }
        }
    }

    /// A remedy that has begun is always finished. A slow receiver is not waited for, because its
    /// alerts stay in the outbox for the next start.
    fn finish(&mut self, updates: &Receiver<SourceUpdate>) {
        let began = Instant::now();
        while self.remedies.is_acting()
            || (self.alerter.is_sending() && began.elapsed() < STOP_TIMEOUT + CANCEL_TIMEOUT)
        {
            self.step(updates);
            if began.elapsed() >= STOP_TIMEOUT {
                self.alerter.cancel();
            }
        }
        self.save_failed_at = None;
        self.save();
        let timeout = if self.stop.is_set() {
            STOP_TIMEOUT
        } else {
            HISTORY_TIMEOUT
        };
        self.recorder.close_within(timeout);
        self.report_history();
    }

    fn step(&mut self, updates: &Receiver<SourceUpdate>) {
        self.receive(updates);
        let now = self.began.elapsed().as_millis() as Millis;
        let is_stopping = self.stop.is_set();
        if self.alerter.collect(&mut self.sources) {
            self.status.mark_changed();
        }
        for position in 0..self.sources.len() {
            if let Some(event) =
                self.remedies
                    .advance(position, &mut self.sources, !is_stopping, now)
            {
                self.alerter.emit(&mut self.sources, position, event);
            }
        }
        self.observe(now);
        // An alert is saved first. If that fails, as on a full disk, the alert is still sent.
        self.save();
        if !is_stopping {
            self.alerter.send_due(&mut self.sources);
            // Without the acknowledgements, a remedy could be applied to a run that an operator is
            // already working on.
            if !self.failures.has(Job::ReadAcks) {
                self.remedies.start_due(&self.sources, &self.acks, now);
            }
        }
        for warning in self.remedies.new_price_warnings(&self.sources) {
            self.console.warn(warning);
        }
        self.status.collect(&mut self.failures);
        self.report_history();
    }

    fn timed_sources(&self) -> Vec<Arc<dyn Source>> {
        let timed = |source: &WatchedSource| -> Arc<dyn Source> { source.timed.clone() };
        self.sources.iter().map(timed).collect()
    }

    fn first_reads_done(&self) -> bool {
        self.sources.iter().all(|source| source.watched.is_some())
            || self.began.elapsed() >= FIRST_READ_TIMEOUT
    }

    fn is_busy(&self) -> bool {
        self.alerter.is_sending() || self.remedies.is_planning() || self.remedies.is_acting()
    }

    /// Waits at most one tick for an update from a source.
    fn receive(&mut self, updates: &Receiver<SourceUpdate>) {
        let tick = if self.is_busy() { BUSY_TICK } else { IDLE_TICK };
        let first = updates.recv_timeout(tick);
        if matches!(first, Err(RecvTimeoutError::Disconnected)) {
            std::thread::sleep(BUSY_TICK);
        }
        for (position, watched) in first.into_iter().chain(updates.try_iter()) {
            self.sources[position].update(watched);
        }
    }

    fn observe(&mut self, now: Millis) {
        let have_acks_changed = match self.acks.refresh() {
            Ok(false) => false,
            refreshed => {
                self.failures.report(Job::ReadAcks, refreshed.map(drop));
                true
            }
        };
        let first_reads_done = self.first_reads_done();
        let at = self.clock.now();
        let mut first_reports = Vec::new();
        let mut events = Vec::new();
        for position in 0..self.sources.len() {
            let source = &mut self.sources[position];
            // Under `--once`, a source that has been read is not read again.
            if self.mode == WatchMode::Follow || source.watched.is_none() {
                source.detect_hung_read();
            }
            let is_due = source.has_changed || have_acks_changed || source.is_waiting();
            let may_report = first_reads_done || source.state.incidents.has_first_report;
            if !is_due || !may_report {
                continue;
            }
            if let Some(watched) = &source.watched
                && source.has_changed
            {
                self.recorder.observe(position, watched);
            }
            source.note_receivers(self.settings.has_sinks());
            // Until a host has answered, the runtime of its store is not known.
            let is_withheld = self.settings.withholds(source.runtime());
            if is_withheld || source.report().is_some() || source.address().host.is_none() {
                source.withhold(is_withheld);
            }
            let runtime = source.runtime();
            if source.is_withheld() && self.withheld_runtimes.insert(runtime.into()) {
                self.console.note(format_args!(
                    "alerts about {runtime} are only printed, because those are people's own sessions; \
                     to send them, add it to `runtimes` under [watch], or give `--runtime {runtime}`, which hides the other runtimes"
                ));
            }
            let address = source.address().clone();
            let context = ObserveContext {
                source: &address,
                now,
                at,
                grace: (self.mode == WatchMode::Follow).then_some(self.settings.grace.0),
                is_another_time: self.clock != Clock::System,
                alert_on: self.settings.alert_on,
                may_quote: source
                    .report()
                    .is_some_and(|report| event::may_quote(report, self.settings.include_text)),
                acks: &self.acks,
            };
            let observation = source.observe(context);
            source.end_acks(&observation.resolved, &mut self.acks);
            if observation.is_first_report {
                first_reports.push(position);
            }
            for event in observation.events {
                events.push((position, event));
            }
            self.status.mark_changed();
        }
        let (withheld, sent): (Vec<_>, Vec<_>) = first_reports
            .iter()
            .partition(|&&position| self.sources[position].is_withheld());
        self.emit_summary(&sent, at);
        self.emit_summary(&withheld, at);
        for (position, event) in events {
            self.alerter.emit(&mut self.sources, position, event);
        }
    }

    /// The sources at these positions have had their very first reports.
    fn emit_summary(&mut self, positions: &[usize], at: Millis) {
        let Some(&first) = positions.first() else {
            return;
        };
        let sources = positions.iter().map(|&position| &self.sources[position]);
        let watched: Vec<_> = sources.clone().flat_map(|source| &source.watched).collect();
        let has_alerting_finding = sources
            .flat_map(|source| &source.state.incidents.open)
            .any(|incident| incident.alerted);
        let include_text = self.settings.include_text;
        let of = |least| summary(at, &watched, least, has_alerting_finding, include_text);
        // A receiver would never hear that a finding which is no alert was resolved.
        let (printed, sent) = (of(Verdict::Suspect), of(self.settings.alert_on.verdict));
        self.alerter.print(&mut self.sources, first, printed);
        self.alerter.queue(&mut self.sources, first, sent);
    }

    fn save(&mut self) {
        if self
            .save_failed_at
            .is_some_and(|at| at.elapsed() < SAVE_RETRY_INTERVAL)
        {
            return;
        }
        let mut state_saved = Ok(());
        for source in self.sources.iter_mut().filter(|source| source.is_unsaved) {
            state_saved = state_saved.and(source.save());
        }
        let acks_saved = self.acks.save_ended();
        self.save_failed_at = (state_saved.is_err() || acks_saved.is_err()).then(Instant::now);
        self.failures.report(Job::SaveState, state_saved);
        self.failures.report(Job::SaveAcks, acks_saved);
    }

    fn write_metrics_if_due(&mut self) {
        if self.first_reads_done() {
            self.status.write_metrics_if_due(&self.sources, &self.acks);
        }
    }

    fn beat_if_healthy(&mut self) {
        self.status
            .beat_if_healthy(&self.sources, &self.alerter, &mut self.failures);
    }

    fn notify_systemd(&mut self, state: NotifyState) {
        self.failures
            .report(Job::NotifySystemd, heartbeat::notify_systemd(state));
    }

    fn report_history(&mut self) {
        let error = self.recorder.error().map(anyhow::Error::msg);
        self.failures
            .report(Job::RecordHistory, error.map_or(Ok(()), Err));
    }
}

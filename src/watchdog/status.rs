//! Tells other programs how the watchdog is doing, through the metrics' file and the heartbeats.

use anyhow::{Result, ensure};

use super::alerter::Alerter;
use super::console::Console;
use super::failures::{Failures, Job};
use super::heartbeat::Heartbeat;
use super::metrics::{self, SourceMetrics};
use super::metrics_file::MetricsFile;
use super::settings::WatchSettings;
use super::watched_source::WatchedSource;
use crate::monitor::Acks;
use crate::support::clock::Clock;

pub struct StatusOutputs {
    metrics: Option<MetricsFile>,
    heartbeats: Vec<Heartbeat>,
    console: Console,
    clock: Clock,
}

impl StatusOutputs {
    pub fn new(settings: &WatchSettings, console: &Console, clock: Clock) -> Result<Self> {
        let mut heartbeats = Heartbeat::all(settings)?;
        // A look at another time does not prove that anything is being watched.
        if clock != Clock::System {
            heartbeats.clear();
        }
        Ok(Self {
            metrics: settings
                .metrics
                .as_deref()
                .map(MetricsFile::new)
                .transpose()?,
            heartbeats,
            console: console.clone(),
            clock,
        })
    }

    pub fn mark_changed(&mut self) {
        if let Some(file) = &mut self.metrics {
            file.has_changes = true;
        }
    }

    pub fn write_metrics_if_due(&mut self, sources: &[WatchedSource], acks: &Acks) {
        if let Some(file) = &mut self.metrics
            && file.is_due()
        {
            let sources = sources.iter().filter_map(|source| {
                Some(SourceMetrics {
                    watched: source.watched.as_ref()?,
                    data_age: source.timed.data_age(),
                    unsent_alerts: source.state.outbox.waiting.len(),
                    set_aside_alerts: source.state.outbox.set_aside_count,
                })
            });
            file.start_writing(metrics::render(sources, acks, self.clock));
        }
    }

    pub fn beat_if_healthy(
        &mut self,
        sources: &[WatchedSource],
        alerter: &Alerter,
        failures: &mut Failures,
    ) {
        if self.heartbeats.is_empty() || !sources.iter().all(WatchedSource::is_observed) {
            return;
        }
        let health = self.check_health(sources, alerter);
        if health.is_ok() {
            self.heartbeats.iter_mut().for_each(Heartbeat::send_if_due);
        }
        failures.report(Job::StayHealthy, health);
    }

    fn check_health(&self, sources: &[WatchedSource], alerter: &Alerter) -> Result<()> {
        let stopped = "the heartbeat has stopped, because";
        ensure!(!sources.is_empty(), "{stopped} there is no store to watch");
        for source in sources.iter().filter(|source| !source.is_withheld()) {
            ensure!(
                source.report().is_some(),
                "{stopped} {} cannot be read",
                source.address()
            );
        }
        ensure!(
            alerter.is_delivering(sources),
            "{stopped} alerts are not being delivered"
        );
        ensure!(
            alerter.has_sinks() || self.metrics.is_some() || self.console.is_printing(),
            "{stopped} nothing is reading the output"
        );
        Ok(())
    }

    pub fn is_writing(&self) -> bool {
        self.heartbeats.iter().any(|beat| beat.sending.is_busy())
            || self.metrics.iter().any(|file| file.writing.is_busy())
    }

    /// Reports the outcomes of the writes that have finished.
    pub fn collect(&mut self, failures: &mut Failures) {
        if let Some(file) = &mut self.metrics
            && let Some(written) = file.writing.take_finished()
        {
            failures.report(Job::WriteMetrics, written.flatten());
        }
        for (position, heartbeat) in self.heartbeats.iter_mut().enumerate() {
            if let Some(sent) = heartbeat.sending.take_finished() {
                failures.report(Job::SendHeartbeat(position), sent.flatten());
            }
        }
    }
}

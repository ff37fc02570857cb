//! The handle through which the rest of the program records and reads the history.

use anyhow::Result;
use foldhash::HashSet;

use super::database;
use super::overview::{self, Overview};
use super::recorder::Recorder;
use super::settings::HistorySettings;
use super::timeline::RunHistory;
use super::writer::{SourceWriter, WriterSetup};
use crate::model::{Id, Report};
use crate::monitor;
use crate::repair::Repairer;
use crate::source::entry::Entry;
use crate::source::{Address, Opened};
use crate::support::clock::{self, Clock, Millis};
use crate::support::home::Home;

#[derive(Clone, Debug)]
pub struct History {
    setup: WriterSetup,
    clock: Clock,
}

impl History {
    /// No file is touched until something is recorded or read.
    pub fn new(home: &Home, settings: HistorySettings, clock: Clock) -> Self {
        Self {
            setup: WriterSetup {
                path: home.state.join("history.sqlite"),
                settings,
                home: home.clone(),
                began_at: clock::now(),
            },
            clock,
        }
    }

    /// Nothing is recorded under `--at`, whatever the settings say.
    pub fn is_recording(&self) -> bool {
        self.setup.settings.enabled && self.clock == Clock::System
    }

    /// The recorder names a source by its position in `sources`.
    pub fn recorder(&self, sources: &[Opened], repairer: &Repairer) -> Recorder {
        let recorder = Recorder::default();
        for source in sources {
            self.record_also(&recorder, source, repairer);
        }
        recorder
    }

    /// Adds a source to a recorder, at the next position.
    pub fn record_also(&self, recorder: &Recorder, source: &Opened, repairer: &Repairer) {
        if self.is_recording() {
            recorder.add(self.writer(source, repairer));
        }
    }

    /// Runs `carry_out`, and records these runs before and afterwards. A remedy erases the
    /// finding and may replace the task, and no watcher may be running to see them.
    pub fn around_remedy(
        &self,
        source: &Opened,
        repairer: &Repairer,
        ids: &HashSet<Id>,
        carry_out: impl FnOnce() -> Result<Entry>,
    ) -> Result<Entry> {
        if !self.is_recording() {
            return carry_out();
        }
        let mut writer = self.writer(source, repairer);
        let mut record_before = || {
            writer.record_runs(&monitor::read(&*source.source, self.clock)?, ids)?;
            writer.record_tasks()
        };
        if let Err(error) = record_before() {
            tracing::warn!("{error:#}");
            return carry_out();
        }
        let entry = carry_out()?;
        let mut record_after = || {
            writer.prune()?;
            writer.record_runs(&monitor::read(&*source.source, self.clock)?, ids)?;
            writer.record_remedies(std::slice::from_ref(&entry), None)
        };
        if let Err(error) = record_after() {
            tracing::warn!("{error:#}");
        }
        Ok(entry)
    }

    /// The incidents and gaps of these sources, or of all recorded ones if none is named.
    pub fn overview(&self, sources: &[Address], from: Millis, until: Millis) -> Result<Overview> {
        let recorded = database::FORMAT.read(&self.setup.path, |connection| {
            Overview::read(connection, sources, from, until)
        })?;
        let mut overview = recorded.unwrap_or_else(|| Overview::unwatched(sources, from, until));
        if self.clock != Clock::System {
            overview.forget_later_events();
        }
        Ok(overview)
    }

    pub fn recorded_sources(&self) -> Result<Vec<Address>> {
        let sources = database::FORMAT.read(&self.setup.path, overview::recorded_sources)?;
        Ok(Vec::from_iter(
            sources.into_iter().flatten().map(|(_, address)| address),
        ))
    }

    /// The timeline of a row. If the history cannot be read, use [`RunHistory::unrecorded`].
    pub fn run(&self, source: &Address, report: &Report, index: usize) -> Result<RunHistory> {
        let mut histories = self.runs(source, report, &[index])?;
        Ok(histories.pop().unwrap_or_default())
    }

    /// One timeline for each of these rows, in the same order.
    pub fn runs(
        &self,
        source: &Address,
        report: &Report,
        indexes: &[usize],
    ) -> Result<Vec<RunHistory>> {
        let mut histories = vec![RunHistory::default(); indexes.len()];
        database::FORMAT.read(&self.setup.path, |connection| {
            if let Some(row) = database::find_source(connection, source)? {
                for (history, &index) in histories.iter_mut().zip(indexes) {
                    *history = RunHistory::read(connection, row.id, source, report, index)?;
                }
            }
            Ok(())
        })?;
        let histories = histories.into_iter().zip(indexes);
        let complete = histories.map(|(history, &index)| history.with_present(report, index));
        Ok(complete.collect())
    }

    pub(super) fn writer(&self, source: &Opened, repairer: &Repairer) -> SourceWriter {
        SourceWriter::new(self.setup.clone(), source.clone(), repairer.clone())
    }
}

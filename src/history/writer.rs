//! Writes one source's reports to the history. Every method blocks.
//!
//! The source is never read inside a transaction, so a slow host keeps no other process waiting.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use foldhash::HashSet;
use rusqlite::Connection;

use super::coverage::WatchPeriod;
use super::database::{self, SourceRow};
use super::incidents::IncidentUpdate;
use super::settings::HistorySettings;
use super::{failures, pruning, remedies, runs};
use crate::model::{Finding, Id, Report, Run};
use crate::monitor::source_time;
use crate::repair::Repairer;
use crate::runtimes;
use crate::source::Opened;
use crate::source::entry::Entry;
use crate::support::allocator;
use crate::support::clock::{self, Clock, Millis};
use crate::support::home::Home;
use crate::support::secrets::SecretMask;

/// Tasks are read for this long at a time, so that they do not delay the next report.
const TASK_READING_TIME: Duration = Duration::from_millis(250);

/// What all writers of one process have in common.
#[derive(Clone, Debug)]
pub struct WriterSetup {
    pub path: PathBuf,
    pub settings: HistorySettings,
    pub home: Home,
    /// A source that appears later is recorded from this time, because its first run may end at once.
    pub began_at: Millis,
}

pub struct SourceWriter {
    setup: WriterSetup,
    source: Opened,
    repairer: Repairer,
    /// The last report that was recorded, while the source has been readable ever since.
    previous: Option<Arc<Report>>,
    /// Whether an open incident had no finding in that report.
    has_deferred: bool,
    period: Option<WatchPeriod>,
    runs_without_task: VecDeque<Arc<Run>>,
    queued_for_task: HashSet<Id>,
    /// The journal is to be searched for remedies since this time.
    journal_needed_from: Option<Millis>,
    secrets: Arc<SecretMask>,
}

impl SourceWriter {
    pub fn new(setup: WriterSetup, source: Opened, repairer: Repairer) -> Self {
        Self {
            setup,
            source,
            repairer,
            previous: None,
            has_deferred: false,
            period: None,
            runs_without_task: VecDeque::new(),
            queued_for_task: HashSet::default(),
            secrets: Arc::default(),
            journal_needed_from: None,
        }
    }

    /// Records what has changed. With `extend_period`, this also records that the source is watched.
    pub fn record_report(&mut self, report: &Arc<Report>, extend_period: bool) -> Result<()> {
        let period = match &self.period {
            None => Some(WatchPeriod::begin()),
            Some(period) if extend_period => Some(period.extended()),
            Some(_) => None,
        };
        self.record(report, |_| true, period.as_ref())?;
        self.period = period.or(self.period.take());
        if let Some(previous) = self
            .previous
            .replace(Arc::clone(report))
            .and_then(Arc::into_inner)
        {
            allocator::drop_and_return_pages(previous, report.rows.len());
        }
        Ok(())
    }

    /// Records only these runs, and does not count as watching.
    pub fn record_runs(&mut self, report: &Report, ids: &HashSet<Id>) -> Result<()> {
        self.record(report, |id| ids.contains(id), None)
    }

    fn record(
        &mut self,
        report: &Report,
        is_wanted: impl Fn(&Id) -> bool,
        period: Option<&WatchPeriod>,
    ) -> Result<()> {
        let changed: Vec<usize> = (0..report.runs().len())
            .filter(|&index| is_wanted(&report.run(index).id) && self.has_changed(report, index))
            .collect();
        // Most reports of a busy source differ only in what its runs are doing.
        let may_change_incidents = self.may_change_incidents(report);
        if changed.is_empty() && period.is_none() && !may_change_incidents {
            return Ok(());
        }
        if (may_change_incidents && !report.findings.is_empty())
            || changed
                .iter()
                .any(|&index| report.run(index).error().is_some())
        {
            let values = runtimes::secret_values(self.source.address(), &self.setup.home);
            Arc::make_mut(&mut self.secrets).add(values.unwrap_or_default());
        }
        let mask = &Arc::clone(&self.secrets);
        let (has_deferred, without_task, journal_needed_from) =
            self.write(|connection, source| {
                if let Some(period) = period {
                    period.save(connection, source.id, true)?;
                }
                failures::save_crash(connection, source.id, report)?;
                let incidents = IncidentUpdate {
                    connection,
                    source: source.id,
                    address: self.source.address(),
                    report,
                    mask,
                    is_first_look: self.previous.is_none(),
                };
                let has_deferred = incidents.apply(&is_wanted)?;
                let mut without_task = Vec::new();
                for &index in &changed {
                    if !self.is_too_old(report, index)
                        && runs::is_of_interest(connection, source, report, index)?
                        && runs::save(connection, source.id, report, index, mask)?
                    {
                        without_task.push(index);
                    }
                }
                let journal_needed_from = remedies::journal_needed_from(connection, source.id)?;
                Ok((has_deferred, without_task, journal_needed_from))
            })?;
        self.has_deferred = has_deferred;
        self.journal_needed_from = journal_needed_from;
        for index in without_task {
            self.queue_for_task(report, index);
        }
        Ok(())
    }

    fn may_change_incidents(&self, report: &Report) -> bool {
        let Some(previous) = &self.previous else {
            return true;
        };
        let facts = |finding: &Finding| (finding.id.clone(), finding.code, finding.verdict);
        let before = previous.findings.iter().map(facts);
        self.has_deferred
            || failures::last_crash(previous) != failures::last_crash(report)
            || !before.eq(report.findings.iter().map(facts))
    }

    fn has_changed(&self, report: &Report, index: usize) -> bool {
        let Some(previous) = &self.previous else {
            return true;
        };
        let row = &report.rows[index];
        let Some(before) = report.index_in(previous, index) else {
            return true;
        };
        let has_same_usage = Arc::ptr_eq(
            &previous.context().activities.usage,
            &report.context().activities.usage,
        );
        !Arc::ptr_eq(&previous.rows[before].run, &row.run)
            || previous.rows[before].settled != row.settled
            || (!has_same_usage
                && runs::final_cost(previous, before) != runs::final_cost(report, index))
    }

    fn is_too_old(&self, report: &Report, index: usize) -> bool {
        let age = report.at - report.run(index).last_moment();
        report.rows[index].settled && age > self.setup.settings.max_age.0
    }

    fn queue_for_task(&mut self, report: &Report, index: usize) {
        let row = &report.rows[index];
        if !self.queued_for_task.insert(row.run.id.clone()) {
            return;
        }
        // A wake or a remedy may soon replace the task of a run that has yielded.
        if row.run.is_yielded() {
            self.runs_without_task.push_front(Arc::clone(&row.run));
        } else {
            self.runs_without_task.push_back(Arc::clone(&row.run));
        }
    }

    pub fn has_tasks_to_read(&self) -> bool {
        !self.runs_without_task.is_empty()
    }

    /// Records the tasks of some of the runs that lack one.
    pub fn record_tasks(&mut self) -> Result<()> {
        let began = Instant::now();
        let mut tasks = Vec::new();
        while began.elapsed() < TASK_READING_TIME
            && let Some(run) = self.runs_without_task.pop_front()
        {
            self.queued_for_task.remove(&run.id);
            // A run that cannot be read now is tried again after its next change.
            if let Ok(task) = self.source.source.task(&run) {
                tasks.push((run, task));
            }
        }
        if tasks.is_empty() {
            return Ok(());
        }
        self.write(|connection, source| {
            for (run, task) in &tasks {
                runs::save_task(connection, source.id, run, task)?;
            }
            Ok(())
        })
    }

    pub fn needs_journal(&self) -> bool {
        self.journal_needed_from.is_some()
    }

    /// Searches the source's journal for the remedies that resolved incidents. The journal also has
    /// those that another process or another user made.
    pub fn search_journal(&mut self, report: &Report) -> Result<()> {
        let Some(from) = self.journal_needed_from else {
            return Ok(());
        };
        let read_at = source_time(&report.snapshot, Clock::System);
        let mut entries = Vec::new();
        if self.source.reads.is_some() {
            entries = self.repairer.journal(&self.source)?;
        }
        entries.retain(|entry| entry.at >= from);
        self.record_remedies(&entries, Some(read_at))
    }

    /// `complete_at` is the time until which these are all of the journal's entries, if they are.
    pub fn record_remedies(
        &mut self,
        entries: &[Entry],
        complete_at: Option<Millis>,
    ) -> Result<()> {
        self.journal_needed_from = self.write(|connection, source| {
            for entry in entries {
                remedies::save(connection, source.id, entry)?;
            }
            remedies::link_to_incidents(connection, source.id, complete_at)?;
            remedies::journal_needed_from(connection, source.id)
        })?;
        Ok(())
    }

    /// Records that the source is no longer watched, after a failed read or at the end.
    pub fn end_period(&mut self) -> Result<()> {
        self.previous = None;
        let Some(period) = self.period.take() else {
            return Ok(());
        };
        self.write(|connection, source| period.extended().save(connection, source.id, false))
    }

    pub fn prune(&self) -> Result<()> {
        self.write(|connection, _| pruning::prune(connection, &self.setup.settings, clock::now()))
    }

    /// The next report is recorded in full, because the file may have been replaced.
    pub fn forget_previous(&mut self) {
        self.previous = None;
    }

    fn write<T>(&self, write: impl FnOnce(&Connection, SourceRow) -> Result<T>) -> Result<T> {
        database::FORMAT.write(
            &self.setup.path,
            Some(self.setup.settings.max_bytes()),
            |connection| {
                let source =
                    database::add_source(connection, self.source.address(), self.setup.began_at)?;
                write(connection, source)
            },
        )
    }
}

//! Acknowledged and snoozed findings. The monitor, the commands and the watchdog share one file.

use std::fs::{File, TryLockError};
use std::path::PathBuf;

use anyhow::{Context, Result};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::model::{Code, Finding, FindingState, Id, Report, Run, Verdict};
use crate::source::entry::Attribution;
use crate::source::{AckChange, Address, Control, FindingKey, Opened};
use crate::storage::stamp::FileStamp;
use crate::support::clock::{self, Clock, Millis};
use crate::support::home::Home;
use crate::support::{files, versioned};

const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ack {
    source: Address,
    /// The run that has the finding, or that failed.
    id: Id,
    /// A finding that has become worse than this is no longer covered. This is `Ok` for a failure.
    verdict: Verdict,
    /// When the acknowledgement was made, by the source's clock.
    pub at: Millis,
    /// When a snooze ends, by the system's clock. An acknowledgement lasts as long as its finding.
    pub until: Option<Millis>,
    #[serde(flatten)]
    pub by: Attribution,
}

impl Ack {
    pub fn word(&self) -> &'static str {
        match self.until {
            Some(_) => "snoozed",
            None => "acknowledged",
        }
    }

    /// The words are not yet safe for a terminal.
    pub fn describe(&self) -> String {
        let who = &self.by.who;
        match self.until {
            Some(until) => format!("snoozed until {} by {who}", clock::date_time(until)),
            None => format!("acknowledged by {who}"),
        }
    }

    fn has_expired(&self, now: Millis) -> bool {
        self.until.is_some_and(|until| until <= now)
    }

    fn covers_failure(&self, run: &Run) -> bool {
        self.verdict == Verdict::Ok && run.has_failed() && run.last_moment() <= self.at
    }

    /// A finding that began later is a new one only if the run has moved on in between. A sibling
    /// or a restart of the gateway can also move the start of a finding.
    fn covers(&self, report: &Report, finding: &Finding) -> bool {
        let run = report.run(finding.index);
        let session = report.context().sessions.get(&run.session);
        let changes = [
            Some(run.last_moment()),
            run.attempts().window_started_at,
            run.attempts().suspended_at,
            session.and_then(|session| session.active_at),
            report
                .activity(finding.index)
                .and_then(|activity| activity.last_active_at),
        ];
        let has_moved_on = changes.into_iter().flatten().any(|at| at > self.at);
        finding.verdict <= self.verdict && (finding.since <= self.at || !has_moved_on)
    }
}

#[derive(Clone, Debug)]
pub struct Acks {
    path: PathBuf,
    clock: Clock,
    by_key: HashMap<FindingKey, Ack>,
    /// These have ended, and are still in the file.
    ended: HashMap<FindingKey, Ack>,
    /// The file as it was last read.
    stamp: Option<FileStamp>,
}

impl Acks {
    /// Nothing is read until the first [`Self::refresh`].
    pub fn with_clock(home: &Home, clock: Clock) -> Self {
        Self {
            path: home.state.join("acks.json"),
            clock,
            by_key: HashMap::default(),
            ended: HashMap::default(),
            stamp: None,
        }
    }

    /// Reads other processes' changes, drops expired snoozes, and says whether there were any.
    /// While nothing has changed, this costs one `stat`. An unreadable file is reported once.
    pub fn refresh(&mut self) -> Result<bool> {
        let stamp = FileStamp::of(&self.path);
        let was_rewritten = std::mem::replace(&mut self.stamp, stamp) != stamp;
        if was_rewritten {
            self.by_key = self.read()?;
        }
        let before = self.by_key.len();
        let now = clock::now();
        self.by_key.retain(|_, ack| !ack.has_expired(now));
        Ok(was_rewritten || self.by_key.len() < before)
    }

    pub fn covering(&self, source: &Address, report: &Report, finding: &Finding) -> Option<&Ack> {
        if self.by_key.is_empty() {
            return None;
        }
        let ack = self.by_key.get(&FindingKey::new(source, &finding.id))?;
        ack.covers(report, finding).then_some(ack)
    }

    /// The acknowledgement of a run's failure. A later failure of the same run is not covered.
    pub fn covering_failure(&self, source: &Address, run: &Run) -> Option<&Ack> {
        let ack = self.by_key.get(&FindingKey::new(source, &run.id))?;
        ack.covers_failure(run).then_some(ack)
    }

    /// The acknowledgement of the row's finding or, without a finding, of its failure.
    pub fn covering_row(&self, source: &Address, report: &Report, row: usize) -> Option<&Ack> {
        match report.finding_of(row) {
            Some(finding) => self.covering(source, report, finding),
            None if report.run(row).has_failed() => self.covering_failure(source, report.run(row)),
            None => None,
        }
    }

    /// The row that an acknowledgement of this row is stored for: the cause of its finding, or the
    /// row itself if its run has failed.
    pub fn row_to_acknowledge(report: &Report, row: usize) -> Option<usize> {
        let cause = report.finding_of(row).map(|finding| finding.index);
        cause.or(report.run(row).has_failed().then_some(row))
    }

    /// Changes the acknowledgements of any number of rows with one write. Each row has a finding of
    /// its own, or has failed.
    pub fn apply(
        &mut self,
        source: &Address,
        report: &Report,
        rows: &[usize],
        change: AckChange,
        by: &Attribution,
    ) -> Result<()> {
        let lock = self.lock_file()?;
        lock.lock()?;
        let mut by_key = self.read()?;
        if self.clock == Clock::System {
            by_key.retain(|key, ack| !is_over(key, ack, source, report));
        }
        for &index in rows {
            let run = report.run(index);
            let since = report.finding_of(index).map(|finding| finding.since);
            let key = FindingKey::new(source, &run.id);
            let ack = |until| Ack {
                source: source.clone(),
                id: run.id.clone(),
                verdict: report
                    .finding_of(index)
                    .map_or(Verdict::Ok, |finding| finding.verdict),
                at: report.at.max(since.unwrap_or(run.last_moment())),
                until,
                by: by.clone(),
            };
            match change {
                AckChange::Acknowledge => by_key.insert(key, ack(None)),
                AckChange::SnoozeUntil(until) => by_key.insert(key, ack(Some(until))),
                AckChange::Clear => by_key.remove(&key),
            };
        }
        self.write(by_key)
    }

    /// Ends the acknowledgement of a finding that has resolved. [`Self::save_ended`] stores that.
    pub fn end(&mut self, key: &FindingKey) {
        self.ended.extend(self.by_key.remove_entry(key));
    }

    /// Ends the acknowledgements of the source's healthy runs, except those that `keep` accepts.
    pub fn end_healthy(
        &mut self,
        source: &Address,
        report: &Report,
        keep: impl Fn(&FindingKey) -> bool,
    ) {
        let has_ended =
            |key: &FindingKey, ack: &mut Ack| is_over(key, ack, source, report) && !keep(key);
        self.ended.extend(self.by_key.extract_if(has_ended));
    }

    /// This never waits for another process; a later call then does the write.
    pub fn save_ended(&mut self) -> Result<()> {
        if self.ended.is_empty() || self.clock != Clock::System {
            return Ok(());
        }
        let lock = self.lock_file()?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(()),
            locked => locked?,
        }
        self.write(self.read()?)?;
        // The file may have had other changes, which the next refresh must report.
        self.stamp = None;
        Ok(())
    }

    fn lock_file(&self) -> Result<File> {
        files::open_private(&self.path.with_extension("lock"))
    }

    fn read(&self) -> Result<HashMap<FindingKey, Ack>> {
        // A crash or a full disk can leave an empty file, which has nothing to lose.
        if self.path.metadata().is_ok_and(|file| file.len() == 0) {
            return Ok(HashMap::default());
        }
        let file: Option<AckFile<Ack>> = versioned::read(&self.path, VERSION)?;
        let now = clock::now();
        Ok(file
            .into_iter()
            .flat_map(|file| file.acks)
            .map(|ack| (FindingKey::new(&ack.source, &ack.id), ack))
            .filter(|(key, ack)| !ack.has_expired(now) && self.ended.get(key) != Some(ack))
            .collect())
    }

    fn write(&mut self, by_key: HashMap<FindingKey, Ack>) -> Result<()> {
        let mut acks: Vec<&Ack> = by_key.values().collect();
        acks.sort_by_key(|&ack| (ack.at, &ack.id));
        versioned::write(&self.path, VERSION, &AckFile { acks })?;
        self.by_key = by_key;
        self.ended.clear();
        self.stamp = FileStamp::of(&self.path);
        Ok(())
    }
}

/// A report that is older than an acknowledgement cannot end that acknowledgement.
fn is_over(key: &FindingKey, ack: &Ack, source: &Address, report: &Report) -> bool {
    let is_healthy = |&code: &Code| report.finding_state(&key.run, code) == FindingState::Healthy;
    key.source == *source
        && report.at > ack.at
        && Code::ALL.iter().all(is_healthy)
        && !report
            .find(&key.run)
            .is_some_and(|run| ack.covers_failure(run))
}

/// Makes the same change on the source's host, for the watchdog there. This does nothing for a
/// local source, or under `--read-only`.
pub fn acknowledge_on_host(
    source: &Opened,
    report: &Report,
    rows: &[usize],
    change: AckChange,
    by: &Attribution,
) -> Result<()> {
    let Ok(Control::Remote(host)) = source.control() else {
        return Ok(());
    };
    let change = match change {
        AckChange::SnoozeUntil(until) => {
            AckChange::SnoozeUntil(until + report.context().clock_offset)
        }
        other => other,
    };
    let ids = rows.iter().map(|&index| report.run(index).id.clone());
    host.acknowledge(ids.collect(), change, by)
        .context("the watchdog on the host was not told")
}

/// The format of `acks.json`.
#[derive(Serialize, Deserialize)]
struct AckFile<T> {
    acks: Vec<T>,
}

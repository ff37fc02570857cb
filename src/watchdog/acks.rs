//! Acknowledged and snoozed findings. The screen, the commands and the watchdog share one file.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::model::{Finding, Id, Report, Verdict};
use crate::source::Address;
use crate::source::entry::Attribution;
use crate::support::clock::{self, Millis};
use crate::support::home::Home;
use crate::support::{files, versioned};

const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ack {
    source: Address,
    id: Id,
    /// It does not cover the finding once that is worse than this.
    verdict: Verdict,
    /// By the source's clock. It does not cover a finding that began later.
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

    fn has_lapsed(&self) -> bool {
        self.until.is_some_and(|until| until <= clock::now())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Stored {
    acks: Vec<Ack>,
}

#[derive(Clone, Debug)]
pub struct Acks {
    path: PathBuf,
    stored: Stored,
    /// Tells the file that was read from a later one.
    stamp: Option<(u64, i64, i64)>,
}

impl Acks {
    /// Holds nothing until the first [`Self::refresh`].
    pub fn new(home: &Home) -> Self {
        Self {
            path: home.state.join("acks.json"),
            stored: Stored::default(),
            stamp: None,
        }
    }

    /// Picks up other processes' changes and drops ended snoozes, and says whether there were any.
    /// While nothing has changed it costs one `stat`. An unreadable file is reported once.
    pub fn refresh(&mut self) -> Result<bool> {
        let stamp = stamp(&self.path);
        let rewritten = std::mem::replace(&mut self.stamp, stamp) != stamp;
        if rewritten {
            self.stored = versioned::read(&self.path, VERSION)?.unwrap_or_default();
        }
        let before = self.stored.acks.len();
        self.stored.acks.retain(|ack| !ack.has_lapsed());
        Ok(rewritten || self.stored.acks.len() < before)
    }

    pub fn of(&self, source: &Address, finding: &Finding) -> Option<&Ack> {
        self.stored.acks.iter().find(|ack| {
            ack.id == finding.id
                && ack.source == *source
                && finding.verdict <= ack.verdict
                && finding.since <= ack.at
        })
    }

    /// Acknowledges one of the report's findings or, with `until`, snoozes it.
    pub fn set(
        &mut self,
        source: &Address,
        report: &Report,
        finding: &Finding,
        until: Option<Millis>,
        by: &Attribution,
    ) -> Result<()> {
        self.edit(|acks| {
            let still_open = |id: &Id| report.findings.iter().any(|open| open.id == *id);
            acks.retain(|ack| {
                ack.source != *source || (ack.id != finding.id && still_open(&ack.id))
            });
            acks.push(Ack {
                source: source.clone(),
                id: finding.id.clone(),
                verdict: finding.verdict,
                at: report.at.max(finding.since),
                until,
                by: by.clone(),
            });
        })
    }

    /// Takes back the acknowledgement or snooze of the finding on the run `id`.
    pub fn clear(&mut self, source: &Address, id: &str) -> Result<()> {
        let is_other = |ack: &Ack| ack.source != *source || *ack.id != *id;
        match self.stored.acks.iter().all(is_other) && self.stamp == stamp(&self.path) {
            true => Ok(()),
            false => self.edit(|acks| acks.retain(is_other)),
        }
    }

    fn edit(&mut self, change: impl FnOnce(&mut Vec<Ack>)) -> Result<()> {
        let lock = files::open_private(&self.path.with_extension("lock"))?;
        lock.lock()?;
        let mut stored: Stored = versioned::read(&self.path, VERSION)?.unwrap_or_default();
        stored.acks.retain(|ack| !ack.has_lapsed());
        change(&mut stored.acks);
        versioned::write(&self.path, VERSION, &stored)?;
        (self.stored, self.stamp) = (stored, stamp(&self.path));
        Ok(())
    }
}

fn stamp(path: &Path) -> Option<(u64, i64, i64)> {
    let file = path.metadata().ok()?;
    Some((file.ino(), file.mtime(), file.mtime_nsec()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::Kind;
    use crate::support::clock::MINUTE;
    use crate::testing::*;

    #[test]
    fn an_acknowledgement_is_shared_and_covers_only_the_finding_that_was_seen() {
        let root = tempfile::tempdir().unwrap();
        let home = Home::under(root.path());
        let source = Address::local(Kind::OpenClaw, root.path());
        let report = report(up(), [collector("c").yielded(MINUTE)]);
        let (finding, by) = (&report.findings[0], Attribution::default());
        let (mut screen, mut watchdog) = (Acks::new(&home), Acks::new(&home));

        screen.set(&source, &report, finding, None, &by).unwrap();
        assert!(watchdog.refresh().unwrap() && !watchdog.refresh().unwrap());
        assert_eq!(
            watchdog.of(&source, finding).unwrap().word(),
            "acknowledged"
        );
        let recurrence = Finding {
            since: NOW + 1,
            ..finding.clone()
        };
        assert_eq!(watchdog.of(&source, &recurrence), None);

        screen.set(&source, &report, finding, Some(1), &by).unwrap();
        watchdog.refresh().unwrap();
        assert_eq!(watchdog.of(&source, finding), None, "the snooze has ended");
    }
}

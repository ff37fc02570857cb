//! Opens, updates and resolves the incidents of one source.
//!
//! Several processes do this from reports of different ages. A report therefore never overrules
//! what was recorded from a newer one.

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, named_params};

use super::database::{truncate, variant};
use super::runs;
use crate::model::{Finding, Id, Report, Verdict};
use crate::monitor::{TrackedFinding, match_findings, privacy, source_time};
use crate::source::{Address, FindingKey};
use crate::support::clock::{Clock, Millis, SECOND};
use crate::support::secrets::SecretMask;

const MAX_SUMMARY_BYTES: usize = 1024;
/// An incident that has not changed is rewritten only this often.
const SEEN_PRECISION: Millis = 20 * SECOND;

struct IncidentRow {
    id: i64,
    tracked: TrackedFinding,
    verdict: Verdict,
    last_since: Millis,
    last_seen_at: Millis,
}

pub struct IncidentUpdate<'a> {
    pub connection: &'a Connection,
    pub source: i64,
    pub address: &'a Address,
    pub report: &'a Report,
    pub mask: &'a SecretMask,
    /// This process has not been following the source, and so saw no change at the time.
    pub is_first_look: bool,
}

impl IncidentUpdate<'_> {
    /// Opens incidents only for the runs that `is_wanted` accepts. Returns whether an incident
    /// stays open without a finding, because that finding is deferred.
    pub fn apply(&self, is_wanted: impl Fn(&Id) -> bool) -> Result<bool> {
        let open = self.open_incidents()?;
        let tracked: Vec<_> = open.iter().map(|incident| &incident.tracked).collect();
        let matches = match_findings(&tracked, self.report);
        let mut is_continued = vec![false; open.len()];
        for (finding, matched) in self.report.findings.iter().zip(matches) {
            if let Some(position) = matched {
                is_continued[position] = true;
                self.update(&open[position], finding)?;
            } else if is_wanted(&finding.id) {
                self.open(finding)?;
            }
        }
        let mut has_deferred = false;
        for (incident, is_continued) in open.iter().zip(is_continued) {
            if is_continued {
                continue;
            }
            let index = self.report.index_of(&incident.tracked.key.run);
            if index.is_some_and(|index| self.report.rows[index].abandoned) {
                self.resolve(incident, Some("abandoned"))?;
            } else if incident.tracked.is_resolved(self.report) {
                self.resolve(incident, index.is_none().then_some("gone"))?;
            } else {
                has_deferred = true;
            }
        }
        Ok(has_deferred)
    }

    /// Whether a newer report than ours was recorded at this time. A time in the future only means
    /// that the clock was set back.
    fn is_newer(&self, recorded_at: Millis) -> bool {
        let now = source_time(&self.report.snapshot, Clock::System);
        self.report.at < recorded_at && recorded_at <= now
    }

    /// A sentence can quote an error, and an error can repeat a key.
    fn summary(&self, finding: &Finding) -> String {
        let may_quote = !privacy::is_personal(self.report);
        let masked = self.mask.apply(privacy::summary_of(finding, may_quote));
        truncate(&masked, MAX_SUMMARY_BYTES).into()
    }

    fn open_incidents(&self) -> Result<Vec<IncidentRow>> {
        let mut query = self.connection.prepare_cached(
            "SELECT * FROM incidents INDEXED BY open_incidents WHERE source = ? AND resolved_at IS NULL",
        )?;
        let incidents = query.query_and_then([self.source], |row| {
            let run = Id::from(row.get::<_, String>("run")?);
            let same_fault_runs: String = row.get("same_fault_runs")?;
            Ok(IncidentRow {
                id: row.get("id")?,
                tracked: TrackedFinding {
                    key: FindingKey::new(self.address, &run),
                    runs: serde_json::from_str(&same_fault_runs)?,
                    session: row.get::<_, String>("session")?.into(),
                    code: variant(row, "last_code")?,
                },
                verdict: variant(row, "verdict")?,
                last_since: row.get("last_since")?,
                last_seen_at: row.get("last_seen_at")?,
            })
        })?;
        incidents.collect()
    }

    fn open(&self, finding: &Finding) -> Result<()> {
        let tracked = TrackedFinding::new(self.address, self.report, finding);
        let mut query = self.connection.prepare_cached(
            "SELECT id, noticed_at,
                 last_since = :since AND (last_code = :code OR noticed_at > :recently) AS is_same FROM incidents
             WHERE source = :source AND session = :session AND resolved_at IS NOT NULL
               AND (run = :run OR (last_code = :code AND last_since = :since AND noticed_at > :recently))
             ORDER BY id DESC LIMIT 1",
        )?;
        let parameters = named_params! {
            ":source": self.source,
            ":session": tracked.session.as_str(),
            ":run": finding.id.as_str(),
            ":code": finding.code.name(),
            ":since": finding.since,
            ":recently": self.report.at - SEEN_PRECISION,
        };
        let previous: Option<(i64, Millis, bool)> = query
            .query_row(parameters, |row| {
                Ok((row.get("id")?, row.get("noticed_at")?, row.get("is_same")?))
            })
            .optional()?;
        match previous {
            Some((_, noticed_at, _)) if self.is_newer(noticed_at) => Ok(()),
            // The same fault is back, after an undo, a restored store or a remedy that failed. The fault keeps its record.
            Some((id, _, true)) => self.mark_seen(id, &tracked, finding),
            _ => self.insert(&tracked, finding),
        }
    }

    fn insert(&self, tracked: &TrackedFinding, finding: &Finding) -> Result<()> {
        let mut insert = self.connection.prepare_cached(
            "INSERT INTO incidents (source, run, same_fault_runs, session, label, code, verdict, summary,
                 opened_at, last_code, last_since, last_seen_at)
             VALUES (:source, :run, :runs, :session, :label, :code, :verdict, :summary, :since, :code, :since, :at)",
        )?;
        insert.execute(named_params! {
            ":source": self.source,
            ":run": finding.id.as_str(),
            ":runs": serde_json::to_string(&tracked.runs)?,
            ":session": tracked.session.as_str(),
            ":label": runs::label(self.report, finding.index),
            ":code": finding.code.name(),
            ":verdict": finding.verdict.word(),
            ":summary": self.summary(finding),
            ":since": finding.since,
            ":at": self.report.at,
        })?;
        Ok(())
    }

    fn update(&self, incident: &IncidentRow, finding: &Finding) -> Result<()> {
        if self.is_newer(incident.last_seen_at) {
            return Ok(());
        }
        if finding.verdict > incident.verdict {
            let sql = "UPDATE incidents SET code = ?, verdict = ?, summary = ? WHERE id = ?";
            self.connection.prepare_cached(sql)?.execute((
                finding.code.name(),
                finding.verdict.word(),
                self.summary(finding),
                incident.id,
            ))?;
        }
        let tracked = TrackedFinding::new(self.address, self.report, finding);
        let has_changed = tracked != incident.tracked || finding.since != incident.last_since;
        let is_due = (self.report.at - incident.last_seen_at).abs() >= SEEN_PRECISION;
        if has_changed || is_due || self.is_first_look {
            self.mark_seen(incident.id, &tracked, finding)?;
        }
        Ok(())
    }

    fn mark_seen(&self, id: i64, tracked: &TrackedFinding, finding: &Finding) -> Result<()> {
        let mut update = self.connection.prepare_cached(
            "UPDATE incidents SET run = :run, same_fault_runs = :runs, session = :session, label = :label,
                 last_code = :code, last_since = :since, last_seen_at = :at,
                 needs_journal = needs_journal OR resolved_at IS NOT NULL,
                 resolved_at = NULL, noticed_at = NULL, remedy_entry = NULL
             WHERE id = :id",
        )?;
        update.execute(named_params! {
            ":id": id,
            ":run": finding.id.as_str(),
            ":runs": serde_json::to_string(&tracked.runs)?,
            ":session": tracked.session.as_str(),
            ":label": runs::label(self.report, finding.index),
            ":code": finding.code.name(),
            ":since": finding.since,
            ":at": self.report.at,
        })?;
        Ok(())
    }

    fn resolve(&self, incident: &IncidentRow, closed_as: Option<&str>) -> Result<()> {
        if self.is_newer(incident.last_seen_at) {
            return Ok(());
        }
        let mut update = self.connection.prepare_cached(
            "UPDATE incidents SET resolved_at = max(opened_at, :resolved_at), noticed_at = :at,
                 was_unwatched = :was_unwatched, closed_as = :closed_as, needs_journal = 1
             WHERE id = :id",
        )?;
        update.execute(named_params! {
            ":id": incident.id,
            ":resolved_at": self.unwatched_change(incident).unwrap_or(self.report.at),
            ":at": self.report.at,
            ":closed_as": closed_as,
            ":was_unwatched": self.is_first_look,
        })?;
        Ok(())
    }

    /// The time of the change that the run's own record shows, if nobody was watching at that time.
    fn unwatched_change(&self, incident: &IncidentRow) -> Option<Millis> {
        if !self.is_first_look {
            return None;
        }
        let run = self.report.find(&incident.tracked.key.run)?;
        let changes = [
            Some(run.last_moment()),
            run.delivery.delivered_at,
            run.closed_at,
        ];
        let unwatched = incident.last_seen_at..self.report.at;
        changes
            .into_iter()
            .flatten()
            .filter(|at| unwatched.contains(at))
            .max()
    }
}

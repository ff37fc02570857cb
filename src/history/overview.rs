//! The incidents and the gaps of a period, with their counts by code and by day.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::HashMap;
use jiff::civil::Date;
use rusqlite::Connection;
use serde::{Deserialize, Serialize, Serializer};

use super::coverage;
use super::database::{VariantColumn, variant};
use super::failures::{self, Crash, FailedRun};
use super::remedies::RecordedRemedy;
use crate::model::{Code, Id, Verdict};
use crate::source::{Address, FindingKey};
use crate::support::clock::{self, Millis};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub from: Millis,
    pub until: Millis,
    /// Every incident that was open at some time in the period, the oldest first.
    pub incidents: Vec<Incident>,
    pub gaps: Vec<Gap>,
    /// Both of these lists have the oldest first.
    pub crashes: Vec<Crash>,
    pub failures: Vec<FailedRun>,
}

/// The incident's label and summary are not yet safe for a terminal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    pub key: FindingKey,
    pub label: Option<String>,
    pub code: Code,
    /// The incident's worst verdict.
    pub verdict: Verdict,
    pub summary: String,
    pub opened_at: Millis,
    pub resolved_at: Option<Millis>,
    /// `None` while the incident is open, and if no remedy ended the incident.
    pub remedy: Option<RecordedRemedy>,
    /// This is set if the incident is over because its run came to a bad end.
    pub run_end: Option<BadEnd>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BadEnd {
    CutOff,
    Failed,
    Killed,
    /// Nobody came back to the stranded run.
    Abandoned,
    /// The source has deleted the run's record.
    Gone,
}

/// A time when nobody watched a source, so incidents may be missing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    /// `None` if no source has ever been recorded.
    pub source: Option<Address>,
    pub from: Millis,
    pub until: Millis,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CodeCount {
    pub code: Code,
    pub incidents: usize,
    pub open: usize,
    /// The times from opening to resolving. `None` if none has resolved.
    #[serde(rename = "medianMsToResolve")]
    pub median_to_resolve: Option<Millis>,
    #[serde(rename = "longestMsToResolve")]
    pub longest_to_resolve: Option<Millis>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DayCount {
    /// In the local time zone.
    #[serde(serialize_with = "date_as_text")]
    pub date: Date,
    /// The part of the day that is in the period.
    pub from: Millis,
    pub until: Millis,
    /// The incidents that opened then.
    pub opened: usize,
    /// For how long at least one source was not watched.
    #[serde(rename = "unwatchedMs")]
    pub unwatched: Millis,
}

impl Incident {
    /// The incident's label, or else its run's id.
    pub fn name(&self) -> &str {
        self.label.as_deref().unwrap_or(&self.key.run)
    }

    /// `None` while the incident is open.
    pub fn time_to_resolve(&self) -> Option<Millis> {
        Some(self.resolved_at? - self.opened_at)
    }

    /// How the incident ended, in a few words.
    pub fn resolution(&self) -> String {
        let words = match (self.resolved_at, &self.remedy, self.run_end) {
            (None, ..) => "still open",
            (_, Some(remedy), _) => return format!("{} by {}", remedy.action.word(), remedy.who),
            (_, _, Some(BadEnd::CutOff)) => "cut off by a crash",
            (_, _, Some(BadEnd::Failed)) => "the run failed",
            (_, _, Some(BadEnd::Killed)) => "the run was killed",
            (_, _, Some(BadEnd::Abandoned)) => "abandoned",
            (_, _, Some(BadEnd::Gone)) => "its record is gone",
            (_, _, None) => "by itself",
        };
        words.into()
    }

    pub(super) fn from_row(row: &rusqlite::Row, source: &Address) -> rusqlite::Result<Self> {
        let run = Id::from(row.get::<_, String>("run")?);
        let has_remedy = row.get::<_, Option<Millis>>("at")?.is_some();
        let run_end: Option<VariantColumn<BadEnd>> = row.get("run_end")?;
        let remedy = has_remedy.then(|| RecordedRemedy::from_row(row));
        Ok(Self {
            key: FindingKey::new(source, &run),
            label: row.get("label")?,
            code: variant(row, "code")?,
            verdict: variant(row, "verdict")?,
            summary: row.get("summary")?,
            opened_at: row.get("opened_at")?,
            resolved_at: row.get("resolved_at")?,
            remedy: remedy.transpose()?,
            run_end: run_end.map(|VariantColumn(end)| end),
        })
    }
}

/// The columns that [`Incident::from_row`] reads. A `WHERE` clause follows.
pub const SELECT_INCIDENTS: &str = "
    SELECT incidents.source, incidents.run, label, code, verdict, summary, opened_at, resolved_at,
        at, entry, action, who, reason, status, is_undone,
        CASE WHEN resolved_at IS NULL THEN NULL
            WHEN EXISTS (SELECT 1 FROM failures AS f WHERE f.source = incidents.source AND f.run = incidents.run
                AND f.at > opened_at AND f.at <= noticed_at) THEN 'failed'
            WHEN EXISTS (SELECT 1 FROM transitions AS t WHERE t.source = incidents.source AND t.run = incidents.run
                AND t.kind = 'killed' AND t.at > opened_at AND t.at <= noticed_at) THEN 'killed'
            WHEN EXISTS (SELECT 1 FROM crashes AS c, json_each(cut_off_runs) AS cut WHERE c.source = incidents.source
                AND c.gateway_started_at <= last_seen_at AND c.at <= noticed_at AND cut.value = incidents.run) THEN 'cut-off'
            ELSE closed_as
        END AS run_end
    FROM incidents LEFT JOIN remedies
        ON remedies.source = incidents.source AND remedies.run = incidents.run AND entry = remedy_entry";

impl Overview {
    /// The overview of a period in which nothing was recorded.
    pub(super) fn unwatched(sources: &[Address], from: Millis, until: Millis) -> Self {
        let mut sources: Vec<_> = sources.iter().cloned().map(Some).collect();
        if sources.is_empty() {
            sources.push(None);
        }
        let gap = |source| Gap {
            source,
            from,
            until,
        };
        Self {
            from,
            until,
            gaps: sources.into_iter().map(gap).collect(),
            ..Self::default()
        }
    }

    pub(super) fn read(
        connection: &Connection,
        wanted: &[Address],
        from: Millis,
        until: Millis,
    ) -> Result<Self> {
        let mut sources = recorded_sources(connection)?;
        if !wanted.is_empty() {
            sources.retain(|(_, address)| wanted.iter().any(|named| named.selects(address)));
        }
        let mut overview = Self::unwatched(wanted, from, until);
        for (id, address) in &sources {
            let recorded = Some(address.clone());
            let is_other = |gap: &Gap| gap.source.is_some() && gap.source != recorded;
            overview.gaps.retain(is_other);
            for (from, until) in coverage::gaps(connection, *id, from, until)? {
                overview.gaps.push(Gap {
                    source: recorded.clone(),
                    from,
                    until,
                });
            }
            let crashes = failures::crashes_since(connection, *id, address, from)?;
            overview.crashes.extend(crashes);
            let failed = failures::failed_runs_since(connection, *id, address, from)?;
            overview.failures.extend(failed);
        }
        overview.gaps.sort_by_key(|gap| gap.from);
        overview.crashes.sort_by_key(|crash| crash.at);
        overview.failures.sort_by_key(|failure| failure.at);

        let addresses: HashMap<i64, Address> = sources.into_iter().collect();
        let mut query = connection.prepare(&format!(
            "{SELECT_INCIDENTS} WHERE resolved_at IS NULL OR resolved_at >= ?"
        ))?;
        let mut rows = query.query([from])?;
        while let Some(row) = rows.next()? {
            if let Some(address) = addresses.get(&row.get("source")?) {
                overview.incidents.push(Incident::from_row(row, address)?);
            }
        }
        overview
            .incidents
            .sort_by_key(|incident| incident.opened_at);
        Ok(overview)
    }

    /// Leaves out what happened after the end of the period.
    pub(super) fn forget_later_events(&mut self) {
        let until = self.until;
        self.crashes.retain(|crash| crash.at <= until);
        self.failures.retain(|failure| failure.at <= until);
        self.incidents
            .retain(|incident| incident.opened_at <= until);
        for incident in &mut self.incidents {
            if incident.resolved_at.is_some_and(|at| at > until) {
                incident.resolved_at = None;
                incident.remedy = None;
                incident.run_end = None;
            }
        }
    }

    /// The most frequent code first.
    pub fn by_code(&self) -> Vec<CodeCount> {
        let mut by_code = BTreeMap::<Code, Vec<&Incident>>::new();
        for incident in &self.incidents {
            by_code.entry(incident.code).or_default().push(incident);
        }
        let mut counts = Vec::new();
        for (code, incidents) in by_code {
            // The time of these shows only when the run was given up.
            let timed = incidents.iter().filter(|incident| {
                incident.remedy.is_some()
                    || !matches!(incident.run_end, Some(BadEnd::Abandoned | BadEnd::Gone))
            });
            let mut resolved =
                Vec::from_iter(timed.filter_map(|incident| incident.time_to_resolve()));
            resolved.sort_unstable();
            counts.push(CodeCount {
                code,
                incidents: incidents.len(),
                open: incidents
                    .iter()
                    .filter(|incident| incident.resolved_at.is_none())
                    .count(),
                median_to_resolve: resolved.get(resolved.len() / 2).copied(),
                longest_to_resolve: resolved.last().copied(),
            });
        }
        counts.sort_by_key(|count| std::cmp::Reverse(count.incidents));
        counts
    }

    /// Every day of the period, the oldest first.
    pub fn by_day(&self) -> Vec<DayCount> {
        let opened_before = |time: Millis| {
            let incidents = &self.incidents;
            incidents.partition_point(|incident| incident.opened_at < time)
        };
        let mut days = Vec::new();
        let mut from = self.from;
        while from < self.until
            && let Some((date, next_day)) = clock::local_day(from)
        {
            let until = next_day.min(self.until);
            days.push(DayCount {
                date,
                from,
                until,
                opened: opened_before(next_day) - opened_before(from),
                unwatched: self.unwatched_between(from, until),
            });
            from = next_day;
        }
        days
    }

    /// When watching began, if that was within the period. The time before is no lapse of anybody.
    pub fn first_watched_at(&self) -> Option<Millis> {
        let first_gaps = self.gaps.iter().take_while(|gap| gap.from <= self.from);
        let ends = first_gaps.map(|gap| gap.until);
        ends.min().filter(|&end| end < self.until)
    }

    /// For how long at least one source was not watched.
    pub fn unwatched_between(&self, from: Millis, until: Millis) -> Millis {
        let mut unwatched = 0;
        let mut counted_until = from;
        for gap in self.gaps.iter().take_while(|gap| gap.from < until) {
            let start = gap.from.max(counted_until);
            let end = gap.until.min(until);
            if start < end {
                unwatched += end - start;
                counted_until = end;
            }
        }
        unwatched
    }
}

fn date_as_text<S: Serializer>(date: &Date, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(date)
}

pub(super) fn recorded_sources(connection: &Connection) -> Result<Vec<(i64, Address)>> {
    let mut query = connection.prepare("SELECT id, address FROM sources")?;
    let sources = query.query_and_then([], |row| {
        let address: String = row.get("address")?;
        Ok((row.get("id")?, serde_json::from_str(&address)?))
    })?;
    sources.collect()
}

//! One run's timeline: its transitions, its incidents and its remedies, in order.

use anyhow::Result;
use rusqlite::Connection;

use super::database::variant;
use super::overview::{Incident, SELECT_INCIDENTS};
use super::remedies::RecordedRemedy;
use super::runs::{self, RunTransition};
use crate::model::{Code, Report, Verdict};
use crate::present::facts::{Phrase, Tone};
use crate::runtimes;
use crate::source::Address;
use crate::source::entry::Status;
use crate::support::clock::Millis;
use crate::support::text::span;

/// None of its text is safe for a terminal yet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunHistory {
    /// The task that the run was first seen with, if a later generation has another task.
    pub own_task: Option<String>,
    /// The oldest first.
    pub moments: Vec<Moment>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Moment {
    pub at: Millis,
    pub kind: MomentKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum MomentKind {
    Transition(RunTransition),
    Opened { code: Code, verdict: Verdict },
    Remedy(RecordedRemedy),
    Resolved { code: Code, after: Millis },
}

impl Moment {
    pub fn describe(&self) -> String {
        match &self.kind {
            MomentKind::Transition(transition) => <&str>::from(transition).replace('-', " "),
            MomentKind::Opened { code, verdict } => format!("{}: {}", verdict.word(), code.name()),
            MomentKind::Remedy(remedy) => describe_remedy(remedy),
            MomentKind::Resolved { code, after } => {
                format!("{} resolved after {}", code.name(), span(*after))
            }
        }
    }
}

fn describe_remedy(remedy: &RecordedRemedy) -> String {
    let mut text = format!("{} by {}", remedy.action.word(), remedy.who);
    if remedy.is_undone {
        text += " (undone)";
    } else if remedy.status != Status::Done {
        text += &format!(" ({})", remedy.status.word());
    }
    if let Some(reason) = &remedy.reason {
        text += &format!(": {reason}");
    }
    text
}

impl RunHistory {
    /// The timeline that the report alone can give.
    pub fn unrecorded(report: &Report, index: usize) -> Self {
        Self::default().with_present(report, index)
    }

    /// The moments in words, with the steps of the run's present delivery. The oldest is first.
    pub fn in_words(&self, report: &Report, row: usize) -> Vec<(Millis, Phrase)> {
        let mut events = Vec::new();
        for moment in &self.moments {
            let tone = match moment.kind {
                MomentKind::Opened { verdict, .. } => verdict.into(),
                MomentKind::Remedy(_) | MomentKind::Resolved { .. } => Tone::Good,
                MomentKind::Transition(_) => Tone::Plain,
            };
            events.push((moment.at, tone.of(moment.describe())));
        }
        let run = report.run(row);
        let attempts = run.attempts();
        let attempt = format!("delivery attempt {}", attempts.count.max(1));
        let next_attempt_at = attempts.next_at.filter(|_| report.is_owed(row));
        let steps = [
            (report.rows[row].cut_off_at, "last active, then cut off"),
            (run.completion.captured_at, "result captured"),
            (attempts.leased_at, "claimed by a turn"),
            (attempts.last_at, &attempt),
            (run.closed_at, "cleaned up"),
            (next_attempt_at, "next attempt due"),
        ];
        for (at, what) in steps {
            events.extend(at.map(|at| (at, what.into())));
        }
        for (what, at) in runtimes::own_moments(report, row) {
            events.push((at, what.into()));
        }
        events.sort_by_key(|(at, _)| *at);
        events
    }

    /// The run's own task, unless `current` still starts with that task.
    pub fn replaced_task(&self, current: &str) -> Option<&str> {
        let own_task = self.own_task.as_deref()?;
        (!current.starts_with(own_task.trim_end_matches(runs::CUT_TASK_MARK))).then_some(own_task)
    }

    /// What was recorded of the run.
    pub(super) fn read(
        connection: &Connection,
        source: i64,
        address: &Address,
        report: &Report,
        index: usize,
    ) -> Result<Self> {
        let run = report.run(index);
        let mut history = Self {
            own_task: runs::earlier_task(connection, source, run)?,
            moments: Vec::new(),
        };

        let sql = "SELECT at, kind FROM transitions WHERE source = ? AND run = ?";
        let mut query = connection.prepare_cached(sql)?;
        let mut rows = query.query((source, run.id.as_str()))?;
        while let Some(row) = rows.next()? {
            let transition = MomentKind::Transition(variant(row, "kind")?);
            history.add(row.get("at")?, transition);
        }

        let sql = "SELECT * FROM remedies WHERE source = ? AND run = ?";
        let mut query = connection.prepare_cached(sql)?;
        let mut rows = query.query((source, run.id.as_str()))?;
        while let Some(row) = rows.next()? {
            let remedy = MomentKind::Remedy(RecordedRemedy::from_row(row)?);
            history.add(row.get("at")?, remedy);
        }

        let mut query = connection.prepare_cached(&format!(
            "{SELECT_INCIDENTS} WHERE incidents.source = ? AND session = ? AND incidents.run = ? ORDER BY id"
        ))?;
        let mut rows = query.query((source, run.session.as_str(), run.id.as_str()))?;
        while let Some(row) = rows.next()? {
            history.add_incident(&Incident::from_row(row, address)?);
        }
        Ok(history)
    }

    /// Adds what the report says of the run, so that a run that nobody recorded has a timeline too.
    pub(super) fn with_present(mut self, report: &Report, index: usize) -> Self {
        let run = report.run(index);
        for (at, transition) in runs::transitions(run) {
            self.add(at, MomentKind::Transition(transition));
        }
        let started = MomentKind::Transition(RunTransition::Started);
        if let Some(at) = run.session_started_at
            && !self.moments.iter().any(|moment| moment.kind == started)
        {
            self.add(at, started);
        }
        if let Some(finding) = report.finding_of(index)
            && !self.has_open_incident()
        {
            let row = &report.rows[index];
            let opened = MomentKind::Opened {
                code: row.code.unwrap_or(finding.code),
                verdict: row.verdict,
            };
            self.add(finding.since.max(run.created_at), opened);
        }
        self.remove_backdated_endings();
        self.moments.sort_by_key(|moment| {
            let place_within_millisecond = match moment.kind {
                MomentKind::Transition(transition) => (0, Some(transition)),
                MomentKind::Opened { .. } => (1, None),
                MomentKind::Remedy(_) => (2, None),
                MomentKind::Resolved { .. } => (3, None),
            };
            (moment.at, place_within_millisecond)
        });
        self.remove_corrected_transitions();
        self
    }

    /// OpenClaw first records a start when it accepts a run, and an ending before it knows of a
    /// yield. It writes each again with a better time or word, and the history has recorded both.
    fn remove_corrected_transitions(&mut self) {
        use RunTransition::{Created, Delivered, DeliverySuspended, Succeeded, Yielded};
        let mut kept: Vec<Moment> = Vec::new();
        // The place in `kept` and the kind of the last start or ending.
        let mut last = None;
        for moment in std::mem::take(&mut self.moments) {
            match (last, &moment.kind) {
                (Some((_, earlier)), &MomentKind::Transition(later)) if earlier == later => {
                    continue;
                }
                (Some((place, Succeeded)), MomentKind::Transition(Yielded)) => {
                    drop(kept.remove(place))
                }
                _ => {}
            }
            if let MomentKind::Transition(transition) = moment.kind
                && !matches!(transition, Created | Delivered | DeliverySuspended)
            {
                last = Some((kept.len(), transition));
            }
            kept.push(moment);
        }
        self.moments = kept;
    }

    /// An edit or a wake that ends a yield keeps the time of the yield as the run's end. That ending
    /// would stand before the strand, so it is left out.
    fn remove_backdated_endings(&mut self) {
        let resumed = MomentKind::Transition(RunTransition::Resumed);
        let has_gone_on = |moment: &Moment| {
            matches!(moment.kind, MomentKind::Remedy(_)) || moment.kind == resumed
        };
        if !self.moments.iter().any(has_gone_on) {
            return;
        }
        let yielded = MomentKind::Transition(RunTransition::Yielded);
        let yields = self.moments.iter().filter(|moment| moment.kind == yielded);
        let yield_times: Vec<Millis> = yields.map(|moment| moment.at).collect();
        self.moments.retain(|moment| {
            let is_ending = matches!(
                moment.kind,
                MomentKind::Transition(RunTransition::Succeeded | RunTransition::Killed)
            );
            !(is_ending && yield_times.contains(&moment.at))
        });
    }

    fn has_open_incident(&self) -> bool {
        let changes = self.moments.iter().map(|moment| match moment.kind {
            MomentKind::Opened { .. } => 1,
            MomentKind::Resolved { .. } => -1,
            _ => 0,
        });
        changes.sum::<i32>() > 0
    }

    fn add_incident(&mut self, incident: &Incident) {
        let Incident { code, verdict, .. } = *incident;
        self.moments.push(Moment {
            at: incident.opened_at,
            kind: MomentKind::Opened { code, verdict },
        });
        if let Some(at) = incident.resolved_at {
            let after = at - incident.opened_at;
            self.add(at, MomentKind::Resolved { code, after });
        }
    }

    fn add(&mut self, at: Millis, kind: MomentKind) {
        let moment = Moment { at, kind };
        if !self.moments.contains(&moment) {
            self.moments.push(moment);
        }
    }
}

//! A run's states in a word or two, for the monitor and for the tables of the command line.
//!
//! A state is in our own words, and at most 14 columns wide. Other phrases can hold agents' text.

use super::activity;
use super::facts::{Phrase, Tone};
use super::state_words::StateWord;
use super::words::{excerpt, ticking};
use crate::model::inbox::Inbox;
use crate::model::{
    Code, DeliveryStatus, Execution, Finding, Flaw, Liveness, Outcome, Report, Role, Run, Verdict,
};
use crate::support::clock::Millis;

#[derive(Clone, Debug, PartialEq)]
pub struct StateCell {
    pub word: StateWord,
    /// The word, with its count or its time if it has one.
    pub text: String,
    pub tone: Tone,
}

impl From<StateWord> for StateCell {
    fn from(word: StateWord) -> Self {
        Self {
            word,
            text: word.text().into(),
            tone: word.tone(),
        }
    }
}

impl From<StateCell> for Phrase {
    fn from(cell: StateCell) -> Self {
        cell.tone.of(cell.text)
    }
}

fn with_count(word: StateWord, count: usize) -> StateCell {
    StateCell {
        text: format!("{count} {}", word.text()),
        ..word.into()
    }
}

fn with_time(word: StateWord, time: Millis) -> StateCell {
    StateCell {
        text: format!("{} {}", word.text(), ticking(time)),
        ..word.into()
    }
}

pub fn execution(run: &Run) -> StateCell {
    let word = match &run.execution {
        Execution::Queued => StateWord::Queued,
        Execution::Running { .. } => StateWord::Running,
        Execution::Interrupted { .. } => StateWord::Halted,
        Execution::Idle { .. } if run.process == Liveness::Gone => StateWord::Closed,
        Execution::Idle { .. } => StateWord::Idle,
        Execution::Yielded(_) => StateWord::Yielded,
        Execution::Ended(ending) => match ending.outcome {
            Outcome::Ok => StateWord::Done,
            Outcome::Error(_) => StateWord::Error,
            Outcome::Timeout => StateWord::Timeout,
            Outcome::Killed => StateWord::Killed,
            Outcome::Unknown => StateWord::Ended,
        },
        Execution::Unknown => match run.flaw.as_deref() {
            Some(Flaw::TaskOnly) => StateWord::NoRun,
            Some(_) => StateWord::BadRow,
            None => StateWord::Unknown,
        },
    };
    word.into()
}

pub fn completion(run: &Run) -> StateCell {
    let word = match run.completion.record.as_deref() {
        Some(record) => match &*record.status {
            "done" => StateWord::RecordedDone,
            "failed" if record.schema_error.is_some() => StateWord::SchemaError,
            "failed" => StateWord::RecordedFailed,
            "timeout" => StateWord::RecordedTimeout,
            "killed" => StateWord::RecordedKilled,
            _ => StateWord::UnknownRecord,
        },
        None if run.is_session() => StateWord::NotComplete,
        None if run.lacks_record() => StateWord::NoRecord,
        None if run.is_finished() && run.completion.result_bytes > 0 => StateWord::Captured,
        None if run.is_finished() && !run.is_killed() && !run.is_session() => StateWord::NoResult,
        None => StateWord::NotComplete,
    };
    word.into()
}

/// Whether the run's result has reached its parent. Until it has a result, what waits for the run itself.
pub fn inbox(report: &Report, index: usize, now: Millis) -> StateCell {
    let run = report.run(index);
    if run.completion.record.is_some() {
        return StateWord::Ready.into();
    }
    if !run.is_finished() {
        return session_inbox(report, &run.session);
    }
    match report.rows[index].code {
        Some(Code::HandoffLost) => return StateWord::HandoffLost.into(),
        Some(Code::WakeStuck) => return StateWord::WakeStuck.into(),
        Some(Code::RetriesStopped) => return StateWord::Overdue.into(),
        _ => {}
    }
    let word = match run.delivery.status {
        _ if run.role != Role::Announce => StateWord::NothingOwed,
        DeliveryStatus::Delivered => StateWord::Delivered,
        DeliveryStatus::Discarded => StateWord::Dismissed,
        DeliveryStatus::Unknown => StateWord::UnknownDelivery,
        _ if crate::runtimes::was_relayed(report, run) => StateWord::Relayed,
        _ if !report.is_owed(index) => StateWord::NothingOwed,
        DeliveryStatus::Suspended => StateWord::Suspended,
        DeliveryStatus::Failed => StateWord::DeliveryFailed,
        DeliveryStatus::InProgress => StateWord::Claimed,
        _ if run.is_handed_off() => StateWord::AwaitsWake,
        _ => match run.attempts().next_at {
            Some(next) if next > now => return with_time(StateWord::Retry, next - now),
            _ => StateWord::Pending,
        },
    };
    word.into()
}

/// The results and messages that wait for a session.
pub fn session_inbox(report: &Report, session: &str) -> StateCell {
    let owed = Inbox::of(report, session).owed();
    let unread = report
        .context()
        .inputs
        .iter()
        .filter(|input| *input.session == *session)
        .count();
    if owed > 0 {
        with_count(StateWord::Owed, owed)
    } else if unread > 0 {
        with_count(StateWord::Unread, unread)
    } else {
        StateWord::NothingOwed.into()
    }
}

pub fn verdict(report: &Report, index: usize, now: Millis) -> StateCell {
    let row = &report.rows[index];
    if row.abandoned {
        return StateWord::Abandoned.into();
    }
    if row.cut_off_at.is_some() && row.verdict != Verdict::Stranded {
        return StateWord::CutOff.into();
    }
    let Some(finding) = report.finding_of(index) else {
        let word = if row.run.has_failed() {
            StateWord::Failed
        } else {
            StateWord::Ok
        };
        return word.into();
    };
    let verdict = if row.verdict == Verdict::Stranded {
        StateWord::Stranded
    } else {
        StateWord::Suspect
    };
    let age = finding_age(report, index, finding, now);
    let cell = match row.code {
        Some(Code::Looping) => with_time(StateWord::Looping, age),
        Some(Code::Silent) => with_time(StateWord::Silent, age),
        Some(Code::NeedsApproval) => with_time(StateWord::NeedsApproval, age),
        Some(Code::QueueStarved) => StateWord::NeedsSlot.into(),
        Some(Code::NeverWoken) => StateWord::NeverWoken.into(),
        Some(Code::BlockedAncestor | Code::BatchBlocked) => StateWord::Blocked.into(),
        _ => with_time(verdict, age),
    };
    StateCell {
        tone: verdict.tone(),
        ..cell
    }
}

/// A finding can be older than the end of a run that has joined it since.
pub fn finding_age(report: &Report, index: usize, finding: &Finding, now: Millis) -> Millis {
    match report.run(index).ended_at() {
        Some(ended_at) if finding.index != index => now - finding.since.max(ended_at),
        _ => now - finding.since,
    }
}

/// What a running run is doing, or that this is unknown.
pub fn doing(report: &Report, index: usize) -> Option<Phrase> {
    activity::doing(report, index).or_else(|| {
        report.why_activity_is_unknown(index)?;
        let is_running = matches!(report.run(index).execution, Execution::Running { .. });
        is_running.then(|| Tone::Quiet.of("unknown"))
    })
}

/// The plain cause and the code of the run's finding, and why the run failed.
pub fn problem(report: &Report, index: usize) -> Vec<Phrase> {
    let row = &report.rows[index];
    let mut phrases = Vec::new();
    if let Some(code) = row.code {
        if code.plain_cause().label().replace(' ', "-") != code.name() {
            phrases.push(code.plain_cause().label().into());
        }
        phrases.push(Tone::Quiet.of(code.name()));
    }
    let restart = report.restart.as_ref();
    if restart.is_some_and(|restart| restart.rows.binary_search(&index).is_ok()) {
        phrases.push(Tone::Warning.of("cut off by restart"));
    }
    let error = row.run.error();
    phrases.extend(error.map(|error| Tone::Warning.of(excerpt(error, 200))));
    phrases
}

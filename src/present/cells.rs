//! A run's states in a word or two, as the screen and the tables both show them.
//!
//! The words are ours, so they are safe for a terminal, and at most 14 columns wide.

use crate::model::inbox::Inbox;
use crate::model::{Code, DeliveryStatus, Execution, Flaw, Outcome, Report, Role, Run, Verdict};
use crate::support::clock::Millis;
use crate::support::text::span;

#[derive(Clone, Debug, PartialEq)]
pub struct Cell {
    pub text: String,
    pub tone: Tone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    /// Nothing to see.
    Quiet,
    Good,
    Active,
    Waiting,
    Warning,
    Bad,
}

fn cell(text: impl Into<String>, tone: Tone) -> Cell {
    Cell {
        text: text.into(),
        tone,
    }
}

pub fn execution(run: &Run) -> Cell {
    let tone = match &run.execution {
        Execution::Queued | Execution::Yielded(_) => Tone::Waiting,
        Execution::Running { .. } => Tone::Active,
        Execution::Interrupted { .. } => Tone::Warning,
        Execution::Ended(ending) => match ending.outcome {
            Outcome::Ok => Tone::Good,
            Outcome::Error(_) | Outcome::Timeout => Tone::Warning,
            Outcome::Killed | Outcome::Unknown => Tone::Quiet,
        },
        Execution::Unknown => match run.flaw.as_deref() {
            Some(Flaw::TaskOnly) => return cell("no run", Tone::Warning),
            Some(_) => return cell("bad row", Tone::Warning),
            None => Tone::Quiet,
        },
    };
    cell(run.execution.word(), tone)
}

pub fn completion(run: &Run) -> Cell {
    match run.completion.record.as_deref() {
        Some(record) => match &*record.status {
            "done" => cell("done", Tone::Good),
            "failed" if record.schema_error.is_some() => cell("schema error", Tone::Warning),
            "failed" => cell("failed", Tone::Warning),
            "timeout" => cell("timeout", Tone::Warning),
            "killed" => cell("killed", Tone::Quiet),
            _ => cell("recorded", Tone::Quiet),
        },
        None if run.lacks_record() => cell("NO RECORD", Tone::Bad),
        None if run.is_finished() && run.completion.result_bytes > 0 => {
            cell("captured", Tone::Good)
        }
        None if run.is_finished() && !run.is_killed() => cell("no result", Tone::Quiet),
        None => cell("-", Tone::Quiet),
    }
}

/// Where its result stands on the way to its requester; until it has one, what it is owed itself.
pub fn inbox(report: &Report, index: usize, now: Millis) -> Cell {
    let run = report.run(index);
    if run.completion.record.is_some() {
        return cell("for wait", Tone::Quiet);
    }
    if !run.is_finished() {
        return session_inbox(report, &run.session);
    }
    match report.rows[index].code {
        Some(Code::HandoffLost) => return cell("HANDOFF LOST", Tone::Bad),
        Some(Code::WakeStuck) => return cell("WAKE STUCK", Tone::Bad),
        Some(Code::RetriesStopped) => return cell("OVERDUE", Tone::Bad),
        _ => {}
    }
    match run.delivery.status {
        _ if run.role != Role::Announce => cell("-", Tone::Quiet),
        DeliveryStatus::Delivered => cell("delivered", Tone::Good),
        DeliveryStatus::Discarded => cell("dismissed", Tone::Quiet),
        _ if report.context().relayed.contains(&run.run_id) => cell("relayed", Tone::Good),
        _ if !report.is_owed(index) => cell("-", Tone::Quiet),
        DeliveryStatus::Suspended => cell("SUSPENDED", Tone::Bad),
        DeliveryStatus::Failed => cell("FAILED", Tone::Bad),
        DeliveryStatus::InProgress => cell("claimed", Tone::Active),
        _ if run.is_handed_off() => cell("awaits wake", Tone::Waiting),
        _ => match run.attempts().next_at.filter(|&next| next > now) {
            Some(next) => cell(format!("retry {}", span(next - now)), Tone::Warning),
            None => cell("pending", Tone::Waiting),
        },
    }
}

/// What waits for a session.
pub fn session_inbox(report: &Report, session: &str) -> Cell {
    let inbox = Inbox::of(report, session);
    let inputs = report
        .context()
        .inputs
        .iter()
        .filter(|input| *input.session == *session)
        .count();
    match (inbox.owed(), inputs) {
        (0, 0) => cell("-", Tone::Quiet),
        (0, inputs) => cell(format!("{inputs} waiting"), Tone::Waiting),
        (owed, _) => cell(format!("{owed} owed"), Tone::Waiting),
    }
}

pub fn verdict(report: &Report, index: usize, now: Millis) -> Cell {
    let row = &report.rows[index];
    let tone = if row.verdict == Verdict::Stranded {
        Tone::Bad
    } else {
        Tone::Warning
    };
    match (row.code, report.finding_of(index)) {
        (_, None) => cell("ok", Tone::Quiet),
        (Some(Code::QueueStarved), _) => cell("needs a slot", tone),
        (Some(Code::NeverWoken), _) => cell("never woken", tone),
        (Some(Code::BlockedAncestor | Code::BatchBlocked), _) => cell("blocked", tone),
        (_, Some(finding)) => cell(
            format!("{} {}", row.verdict.word(), span(now - finding.since)),
            tone,
        ),
    }
}

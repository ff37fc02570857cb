//! The facts about a source: its runtime, its gateway and its counts.

use super::facts::{Facts, Phrase, Tone, join};
use super::order::Urgency;
use super::words::{self, counted};
use super::{activity, outage};
use crate::model::totals::UsageTotal;
use crate::model::{Context, Gateway, Report, Row};
use crate::runtimes;
use crate::support::clock::{DAY, date_time};
use crate::support::text::{count, line};

/// How many runs of one or more sources are in each state.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunCounts {
    pub runs: usize,
    pub live_sessions: usize,
    /// Without those that are cut off.
    pub running: usize,
    pub queued: usize,
    pub failed: usize,
    pub cut_off: usize,
    pub suspect: usize,
    pub stranded: usize,
    /// How many of the suspect runs wait for an approval.
    pub approvals: usize,
}

impl RunCounts {
    pub fn of(report: &Report) -> Self {
        let counts = report.counts;
        let failed = report
            .runs()
            .iter()
            .filter(|row| row.run.has_failed() && is_counted(report, row));
        let approvals = report
            .rows
            .iter()
            .filter(|row| Urgency::of(row) == Urgency::Approval);
        Self {
            runs: counts.runs,
            live_sessions: report
                .sessions()
                .filter(|&row| report.run(row).is_live() && report.rows[row].cut_off_at.is_none())
                .count(),
            running: counts.running - counts.cut_off,
            queued: counts.queued,
            failed: failed.count(),
            cut_off: counts.cut_off,
            suspect: counts.suspect,
            stranded: counts.stranded,
            approvals: approvals.count(),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            runs: self.runs + other.runs,
            live_sessions: self.live_sessions + other.live_sessions,
            running: self.running + other.running,
            queued: self.queued + other.queued,
            failed: self.failed + other.failed,
            cut_off: self.cut_off + other.cut_off,
            suspect: self.suspect + other.suspect,
            stranded: self.stranded + other.stranded,
            approvals: self.approvals + other.approvals,
        }
    }

    /// The number of runs, and then each count. A count of zero is an empty phrase.
    pub fn phrases(self) -> [Phrase; 7] {
        [
            count(self.runs, "run").into(),
            counted(self.running, "running", Tone::Active),
            counted(self.queued, "queued", Tone::Waiting),
            counted(self.failed, "failed", Tone::Warning),
            counted(self.suspect, "suspect", Tone::Warning),
            counted(self.cut_off, "cut off", Tone::Bad),
            counted(self.stranded, "STRANDED", Tone::Bad),
        ]
    }
}

/// People's own sessions are kept for months, and their old failures would only be noise.
fn is_counted(report: &Report, row: &Row) -> bool {
    report.at - row.run.last_moment() < DAY || !runtimes::is_personal(&report.context().runtime)
}

/// The runtime with its release, such as `codex 0.98.0`.
pub fn runtime(context: &Context) -> String {
    match &context.release {
        Some(release) => format!("{} {}", context.runtime, words::excerpt(release, 16)),
        None => context.runtime.clone(),
    }
}

/// The state of the gateway. The phrase is empty for a runtime that has none.
pub fn gateway(report: &Report) -> Phrase {
    let context = report.context();
    match context.gateway {
        Gateway::Up { .. } if report.gateway_life.is_starting => {
            Tone::Waiting.of("gateway starting")
        }
        Gateway::Up { .. } => Tone::Good.of("gateway up"),
        Gateway::Down if report.counts.cut_off > 0 => Tone::Bad.of("gateway down"),
        Gateway::Down => Tone::Warning.of("gateway down"),
        Gateway::Unknown(_) => Tone::Warning.of("gateway unknown"),
        Gateway::NotNeeded => Phrase::default(),
    }
}

/// One line of facts about a source, and a second one while runs are cut off.
pub fn headline(source_name: &str, report: &Report) -> String {
    let mut phrases = vec![
        source_name.into(),
        runtime(report.context()).into(),
        gateway(report),
    ];
    phrases.extend(RunCounts::of(report).phrases());
    if !report.findings.is_empty() {
        phrases.push(format!("({})", count(report.findings.len(), "finding")).into());
    }
    let facts = join(&phrases, "  ");
    match outage::current_sentence(report) {
        Some(sentence) => format!("{facts}\n{}", line(&sentence)),
        None => facts,
    }
}

pub fn add_details(facts: &mut Facts, report: &Report, counts: RunCounts, total: UsageTotal) {
    let context = report.context();
    facts.text("Runtime", runtime(context));
    facts.each("Gateway", gateway_details(report));
    let outage = outage::sentence(report);
    facts.each("Cut off", outage.map(|outage| Tone::Bad.of(outage)));
    let yielded = counted(report.counts.yielded, "yielded", Tone::Waiting);
    let owed = counted(report.counts.owed, "owed", Tone::Waiting);
    facts.line("Runs", counts.phrases().into_iter().chain([yielded, owed]));
    facts.each("Usage", activity::usage(total));
    if context.wal_bytes > 0 {
        let size = words::size(context.wal_bytes);
        facts.text("Store", format!("its write-ahead log has {size}"));
    }
    let refusal = context.edits_refused.as_ref();
    facts.each("No edits", refusal.map(|why| Tone::Warning.of(why)));
    let warnings = context.warnings.iter();
    facts.each("Warning", warnings.map(|text| Tone::Warning.of(text)));
}

fn gateway_details(report: &Report) -> Option<String> {
    Some(match &report.context().gateway {
        Gateway::Up { .. } if report.gateway_life.is_starting => {
            "starting; it resumes runs once it is ready".into()
        }
        Gateway::Up { pid, since } => {
            let since = since.map(|since| format!(" since {}", date_time(since)));
            let pid = pid.map(|pid| format!(" (pid {pid})"));
            format!("up{}{}", since.unwrap_or_default(), pid.unwrap_or_default())
        }
        Gateway::Down => "down, so remedies are edits that can be undone".into(),
        Gateway::Unknown(why) => format!("unknown, so edits are refused: {why}"),
        Gateway::NotNeeded => return None,
    })
}

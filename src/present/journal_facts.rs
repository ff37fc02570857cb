//! A journal entry: who did what, when, why, and what was seen.

use super::facts::{Facts, Phrase, Tone};
use super::words::excerpt;
use crate::source::entry::{Entry, EntryKind, RunResult, Status};
use crate::support::clock::{date_time, time_of_day};
use crate::support::text::count;

/// Describes an entry in a few words, such as `admit storage-review` or `kill 12 runs`.
pub fn summary(entry: &Entry) -> String {
    let mut actions = entry.results.iter().map(|result| result.intent.action);
    let action = actions
        .next()
        .filter(|first| actions.all(|other| other == *first))
        .map_or("remedies for", |action| action.word());
    let runs = match &entry.results[..] {
        [only] => excerpt(&only.label, 40),
        all => count(all.len(), "run"),
    };
    match entry.kind {
        EntryKind::Remedy => format!("{action} {runs}"),
        kind => format!("{kind}: {action} {runs}"),
    }
}

pub fn status(status: Status) -> Phrase {
    let (glyph, tone) = match status {
        Status::Done => ("✓", Tone::Good),
        Status::Closed => ("✓", Tone::Quiet),
        Status::Staged => ("◇", Tone::Waiting),
        Status::Planned | Status::Started => ("◇", Tone::Active),
        Status::Refused | Status::Unknown => ("▲", Tone::Warning),
        Status::Failed => ("✕", Tone::Bad),
    };
    tone.of(format!("{glyph} {}", status.word()))
}

pub fn entry(entry: &Entry, source: &str) -> Facts {
    let mut facts = Facts::titled([Tone::Strong.of(summary(entry)), Tone::Quiet.of(&entry.id)]);
    let time = date_time(entry.at);
    facts.text("By", format!("{} on {source}, {time}", entry.by.who));
    facts.each("Reason", &entry.by.reason);
    for result in &entry.results {
        add_result(&mut facts, result, false);
        if let Some(finding) = &result.finding {
            let since = date_time(finding.since);
            facts.text("Finding", format!("{} since {since}", finding.code));
        }
        if let Some(answer) = &result.intent.answer {
            facts.text("Answer", answer.origin.describe());
            facts.quote(&answer.text);
        }
    }
    if entry.kind != EntryKind::Undo {
        let route = entry
            .results
            .iter()
            .find_map(|result| Some(result.route?.describe(result.intent.action)));
        facts.each("Route", route);
    }
    facts.each("Undoes", &entry.undoes);
    facts.each("Undone by", &entry.undone_by);
    let backup = entry.backup.as_ref();
    facts.each("Backup", backup.map(|path| path.display().to_string()));
    facts
}

pub fn add_steps(facts: &mut Facts, entry: &Entry) {
    for step in &entry.log {
        facts.text(&time_of_day(step.at), Tone::Quiet.of(&step.what));
    }
}

/// With `is_brief`, a success without a warning takes one line.
pub fn add_result(facts: &mut Facts, result: &RunResult, is_brief: bool) {
    let action = result.intent.action.word();
    let label = Tone::Strong.of(excerpt(&result.label, 40));
    let outcome = [status(result.status), label];
    if is_brief && result.status.is_success() && result.warnings.is_empty() {
        let seen = Tone::Quiet.of(&result.seen);
        return facts.line(action, outcome.into_iter().chain([seen]));
    }
    let id = Tone::Quiet.of(&*result.intent.id);
    facts.line(action, outcome.into_iter().chain([id]));
    facts.text(action, &result.seen);
    let warnings = result.warnings.iter();
    facts.each(action, warnings.map(|warning| Tone::Warning.of(warning)));
}

/// What an undo of the entry will do.
pub fn undo(entry: &Entry) -> Facts {
    let mut facts = Facts::default();
    let time = date_time(entry.at);
    facts.text("Entry", format!("{time} by {}", entry.by.who));
    let route = if entry.staged().next().is_some() {
        "The staged edit is withdrawn. The store is not changed."
    } else {
        "Every edited row is restored exactly, with the gateway locked out. \
         If a row has changed since the edit, nothing is restored."
    };
    facts.text("Route", route);
    let successes = entry
        .results
        .iter()
        .filter(|result| result.status.is_success());
    for touch in successes.flat_map(|result| &result.touches) {
        let label = Tone::Strong.of(excerpt(&touch.label, 40));
        let change = format!("no longer {}", touch.change);
        facts.line("Changes", [label, change.into()]);
    }
    facts
}

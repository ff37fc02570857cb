//! The four states of a run in full: execution, completion, inbox and pending descendants.

use super::facts::{Facts, Phrase, Tone};
use super::run_facts::ShownRun;
use super::state_words::StateWord;
use super::words::{self, countdown, excerpt, ticking};
use super::{activity, cells};
use crate::model::inbox::Inbox;
use crate::model::{Execution, Role, Run, Verdict};
use crate::runtimes;
use crate::support::clock::time_of_day;
use crate::support::text::{count, span};

const EXCERPT_COLUMNS: usize = 300;

/// A session has no completion, so one that is not live has its last words there. `room` is the number of lines that a panel can show.
pub fn states(shown: ShownRun, room: usize) -> Vec<Facts> {
    let mut panels = vec![execution(shown)];
    if !shown.run().is_session() {
        panels.push(completion(shown));
    } else if !shown.is_at_work() {
        panels.push(last_words(shown));
    }
    panels.extend([inbox(shown, room), pending(shown, room)]);
    panels
}

fn panel(title: &str) -> Facts {
    Facts::titled([title.into()])
}

fn execution(shown: ShownRun) -> Facts {
    let run = shown.run();
    let mut facts = panel("Execution");
    let time = (run.last_moment() > 0).then(|| time_of_day(run.last_moment()));
    let state = cells::execution(run).into();
    facts.line("", [state, time.unwrap_or_default().into()]);
    if let Some(took) = shown.report.rows[shown.row].duration(shown.now) {
        match run.execution {
            Execution::Queued => facts.text("waited", ticking(took)),
            _ if run.is_unended() => facts.text("for", ticking(took)),
            _ => facts.text("ran for", words::exact(took)),
        }
    }
    for (name, at) in runtimes::own_moments(shown.report, shown.row) {
        facts.text(name, time_of_day(at));
    }
    facts.each(
        "own cost",
        activity::cost(shown.report.own_total(shown.row)),
    );
    add_slots(&mut facts, shown);
    if run.generation > 1 {
        facts.text("resumed", count(run.generation as usize - 1, "time"));
    }
    let timeout = run.timeout.filter(|&timeout| timeout > 0);
    facts.each("timeout", timeout.map(span));
    // A live run has these in the panel of its model.
    if !shown.is_at_work() {
        let model = shown.detail.and_then(|detail| detail.model.as_deref());
        facts.each("model", model.map(|model| excerpt(model, 60)));
        let usage = shown.report.usage(shown.row);
        facts.each("tokens", usage.and_then(activity::token_sum));
    }
    facts
}

fn add_slots(facts: &mut Facts, shown: ShownRun) {
    if shown.report.rows[shown.row].settled {
        return;
    }
    let Some(slots) = shown.report.slots(shown.row) else {
        return;
    };
    let used = slots.running + slots.leaked.len();
    match slots.limit {
        Some(limit) => facts.text("slots", format!("{used} of {limit}")),
        None => facts.text("slots", used.to_string()),
    }
    if !slots.leaked.is_empty() {
        facts.text("leaked", count(slots.leaked.len(), "slot"));
    }
}

fn completion(shown: ShownRun) -> Facts {
    let run = shown.run();
    let mut facts = panel("Completion");
    let cell = cells::completion(run);
    let bytes = run.completion.result_bytes;
    match cell.word {
        StateWord::NotComplete if run.is_finished() => facts.text("", Tone::Quiet.of("none")),
        StateWord::NotComplete => facts.text("", Tone::Quiet.of("none yet")),
        _ if bytes == 0 => facts.text("", cell),
        _ => facts.line("", [cell.into(), words::size(bytes.into()).into()]),
    }
    let record = run.completion.record.as_deref();
    let schema_error = record.and_then(|record| record.schema_error.as_deref());
    facts.each("", schema_error.map(warning));
    let Some(detail) = shown.detail else {
        return facts;
    };
    match (&detail.result, detail.answers.first()) {
        (Some(result), _) => facts.text("", quoted(result)),
        (None, Some(answer)) => facts.text("", format!("last said {}", quoted(&answer.text))),
        (None, None) if run.lacks_record() => {
            facts.text("", Tone::Quiet.of("no answer to recover"))
        }
        (None, None) => {}
    }
    facts
}

fn last_words(shown: ShownRun) -> Facts {
    let mut facts = panel("Last words");
    let transcript = shown.detail.map_or(&[][..], |detail| &detail.transcript);
    match transcript.iter().rfind(|line| line.role == "assistant") {
        Some(line) => facts.text("", quoted(&line.text)),
        None => facts.text("", Tone::Quiet.of("none were read")),
    }
    facts
}

fn quoted(text: &str) -> String {
    format!("“{}”", excerpt(text, EXCERPT_COLUMNS))
}

fn warning(text: &str) -> Phrase {
    Tone::Warning.of(excerpt(text, EXCERPT_COLUMNS))
}

fn inbox(shown: ShownRun, room: usize) -> Facts {
    let ShownRun {
        report, row, now, ..
    } = shown;
    let run = shown.run();
    let mut facts = panel("Inbox");
    if !run.is_session() {
        facts.text("", delivery(shown));
    }
    let reports_back = run.is_finished() && run.role != Role::Quiet;
    match crate::runtimes::parent_has_result(report, row) {
        Some(true) if reports_back => facts.text("", Tone::Good.of("its parent has it")),
        Some(false) if reports_back => facts.text("", "its parent has not had it"),
        _ => {}
    }
    let attempts = run.attempts();
    if report.is_owed(row) {
        if attempts.count > 0 {
            facts.text("tried", count(attempts.count as usize, "time"));
        }
        let deadline = report.rows[row].delivery_deadline;
        for (name, at) in [("retry", attempts.next_at), ("gives up", deadline)] {
            facts.each(name, at.map(|at| countdown(Some(at), now)));
        }
        // A healthy delivery can hold a note in its error field.
        if attempts.count > 0 || report.rows[row].verdict != Verdict::Ok {
            facts.each("", attempts.last_error.as_deref().map(warning));
        }
    }
    if let Some(wake) = &report.rows[row].wake {
        facts.text("wake", Tone::Waiting.of(&wake.state));
        facts.each("", wake.last_error.as_deref().map(warning));
    }
    for item in Inbox::of(report, &run.session).items.iter().take(room) {
        let name = item
            .from
            .as_deref()
            .map(|id| report.find(id).map_or(id, Run::name));
        let waited = ticking(now - item.since);
        let state = format!("{}, {}, for {waited}", item.kind.word(), item.state);
        let name = Tone::Waiting.of(excerpt(name.unwrap_or("a message"), 40));
        facts.line("awaits", [name, Tone::Quiet.of(state)]);
    }
    if facts.list.is_empty() {
        facts.text("", Tone::Quiet.of("nothing is stored"));
    }
    facts
}

fn delivery(shown: ShownRun) -> Phrase {
    let run = shown.run();
    let cell = cells::inbox(shown.report, shown.row, shown.now);
    match &run.role {
        Role::Collector(_) if run.completion.record.is_some() => Tone::Good.of("parent can fetch"),
        Role::Collector(_) if run.lacks_record() => Tone::Bad.of("nothing to fetch"),
        Role::Quiet => Tone::Quiet.of("sends no result"),
        _ if !run.is_finished() => Tone::Quiet.of("no result yet"),
        _ if cell.word == StateWord::NothingOwed => Tone::Quiet.of("nothing to send"),
        _ => cell.into(),
    }
}

/// The pending runs as a tree, and then the runs that this run's finding blocks.
pub fn pending(shown: ShownRun, room: usize) -> Facts {
    let ShownRun { report, row, .. } = shown;
    let mut facts = panel("Pending");
    let total = report.rows[row].pending_descendants;
    let listed = pending_rows(shown, room);
    if total == 0 {
        facts.text("", Tone::Quiet.of("none"));
    } else if listed.len() < room {
        facts.text("", Tone::Waiting.of(format!("{total} pending")));
    }
    for below in listed {
        facts.line("", pending_line(shown, below));
    }
    if let Some(finding) = shown.finding().filter(|finding| finding.index == row) {
        for &blocked in finding.blocks.iter().take(room) {
            let tone = Tone::from(report.rows[blocked].verdict);
            facts.line("blocks", [tone.of(words::name(report.run(blocked)))]);
        }
    }
    facts
}

/// If not all rows fit, the list still ends with the leaf that blocks.
fn pending_rows(shown: ShownRun, room: usize) -> Vec<usize> {
    let ShownRun { report, row, .. } = shown;
    let cause = shown.finding().map(|finding| finding.index);
    let cause = cause.filter(|&cause| cause != row);
    let mut listed: Vec<_> = report.pending_below(row).take(room + 1).collect();
    // A child that has ended is not pending, but can still be the cause of the wait.
    if listed.is_empty() {
        listed.extend(cause.filter(|&cause| report.ancestors(cause).any(|above| above == row)));
    }
    if listed.len() > room {
        let leaf = cause.or_else(|| {
            report
                .pending_below(row)
                .find(|&below| report.rows[below].pending_descendants == 0)
        });
        listed.retain(|&below| Some(below) != leaf);
        listed.truncate(room.saturating_sub(2));
        listed.extend(leaf);
    }
    listed
}

fn pending_line(shown: ShownRun, below: usize) -> [Phrase; 2] {
    const MAX_INDENT: u32 = 3;
    let report = shown.report;
    let row = &report.rows[below];
    let first_depth = report.rows[shown.row].depth + u32::from(!shown.run().is_session());
    let levels = row.depth.saturating_sub(first_depth);
    let indent = levels.min(MAX_INDENT) as usize;
    let mut state = cells::execution(&row.run);
    if state.word == StateWord::Done {
        state = cells::inbox(report, below, shown.now);
    }
    let name = format!("{:indent$}╰ {}", "", words::name(&row.run));
    [Tone::from(row.verdict).of(name), Tone::Quiet.of(state.text)]
}

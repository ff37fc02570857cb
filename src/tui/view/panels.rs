//! The four panels that describe a run: execution, completion, inbox and pending descendants. Each
//! starts with its most important line, because a small screen shows only the first few.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::styled;
use super::text_page::TextPage;
use super::words::{self, countdown, excerpt, ticking};
use crate::model::inbox::Inbox;
use crate::model::{Execution, KillMark, Outcome, Role, Verdict};
use crate::present::activity;
use crate::present::cells::{self, StateCell};
use crate::present::state_words::StateWord;
use crate::support::clock::time_of_day;
use crate::support::text::{count, span};
use crate::tui::model::SelectedRun;
use crate::tui::theme::Theme;

/// The last argument is how many lines there is room for.
type Panel = fn(&mut TextPage, SelectedRun, usize);

pub const ALL: [(&str, Panel); 4] = [
    ("EXECUTION", execution),
    ("COMPLETION", completion),
    ("INBOX", inbox),
    ("PENDING DESCENDANTS", pending),
];

/// In a wide panel, the values line up.
fn label_width(text_page: &TextPage) -> usize {
    if text_page.width >= 24 { 8 } else { 0 }
}

fn fact(text_page: &mut TextPage, label: &str, value: impl Into<Span<'static>>) {
    let width = label_width(text_page);
    text_page.line(vec![
        text_page.theme.muted_text(format!("{label:width$} ")),
        value.into(),
    ]);
}

/// Writes a panel's first line: the word from the list's column, and one more fact.
fn state(text_page: &mut TextPage, cell: StateCell, fact: String) {
    let theme = text_page.theme;
    let width = label_width(text_page);
    text_page.line(vec![
        theme.cell(StateCell {
            text: format!("{:width$} ", cell.text),
            ..cell
        }),
        Span::raw(fact),
    ]);
}

/// An error that is one long word is cut, not broken.
fn error(text_page: &mut TextPage, text: &str, lines: usize) {
    let lines = if text.contains(' ') { lines } else { 1 };
    text_page.text(
        &excerpt(text, text_page.width * lines),
        text_page.theme.suspect,
    );
}

fn execution(text_page: &mut TextPage, selected: SelectedRun, room: usize) {
    let run = selected.run();
    let time = if run.last_moment() > 0 {
        time_of_day(run.last_moment())
    } else {
        String::new()
    };
    state(text_page, cells::execution(run), time);
    if let Some(took) = selected.report.rows[selected.row].duration(selected.now) {
        match run.execution {
            Execution::Queued => fact(text_page, "waited", ticking(took)),
            _ if run.is_unended() => fact(text_page, "for", ticking(took)),
            _ => fact(text_page, "ran for", span(took)),
        }
    }
    match (&run.execution, run.ending().map(|ending| &ending.outcome)) {
        // Without a finding, the error is shown above the panels.
        (_, Some(Outcome::Error(Some(why))))
            if selected.report.finding_of(selected.row).is_some() =>
        {
            error(text_page, why, 3)
        }
        (Execution::Yielded(_), _) => fact(text_page, "by", "sessions_yield"),
        _ => {}
    }
    if let Some(KillMark::Requested(at) | KillMark::Reconciling(at)) = run.kill {
        fact(text_page, "kill at", time_of_day(at));
    }
    execution_extras(text_page, selected, room);
}

/// Writes as many further facts about the execution as there is room for.
fn execution_extras(text_page: &mut TextPage, selected: SelectedRun, room: usize) {
    let run = selected.run();
    let is_settled = selected.report.rows[selected.row].settled;
    let slots = if is_settled {
        None
    } else {
        selected.report.slots(selected.row)
    };
    let leaked = slots
        .as_ref()
        .map(|slots| slots.leaked.len())
        .filter(|&leaked| leaked > 0);
    let used = slots.map(|slots| {
        let limit = slots
            .limit
            .map_or_else(String::new, |limit| format!(" of {limit}"));
        format!("{}{limit}", slots.running + slots.leaked.len())
    });
    let detail = selected.loaded_detail();
    let usage = selected.report.usage(selected.row).unwrap_or_default();
    let extras = [
        ("cost", usage.cost_usd.map(activity::dollars)),
        ("slots", used),
        ("leaked", leaked.map(|leaked| count(leaked, "slot"))),
        (
            "resumed",
            (run.generation > 1).then(|| count(run.generation as usize - 1, "time")),
        ),
        (
            "timeout",
            run.timeout.filter(|&timeout| timeout > 0).map(span),
        ),
        ("model", detail.and_then(|detail| detail.model.clone())),
        ("tokens", usage.tokens().map(activity::tokens)),
        ("calls", usage.tool_calls.map(|calls| calls.to_string())),
    ];
    let extras = extras
        .into_iter()
        .filter_map(|(label, value)| Some((label, value?)));
    let width = text_page.width;
    let narrow = label_width(text_page) == 0;
    let extras = extras.filter(|(label, value)| !narrow || label.len() + value.len() < width);
    for (label, value) in extras.take(room.saturating_sub(text_page.lines.len())) {
        fact(text_page, label, value);
    }
}

fn completion(text_page: &mut TextPage, selected: SelectedRun, room: usize) {
    let theme = text_page.theme;
    let run = selected.run();
    let cell = cells::completion(run);
    let bytes = run.completion.result_bytes;
    let size = if bytes > 0 {
        words::size(bytes.into())
    } else {
        String::new()
    };
    match cell.word {
        StateWord::NotComplete => text_page.line(theme.muted_text(if run.is_finished() {
            "none"
        } else {
            "none yet"
        })),
        _ => state(text_page, cell, size),
    }
    if let Some(error) = run
        .completion
        .record
        .as_ref()
        .and_then(|record| record.schema_error.as_ref())
    {
        text_page.text(&excerpt(error, text_page.width * 2), theme.suspect);
    }
    let Some(detail) = selected.loaded_detail() else {
        return;
    };
    let recovered = detail.answers.first().map(|answer| &answer.text);
    match detail.result.as_ref().or(recovered) {
        Some(text) => {
            if detail.result.is_none() && room > 3 {
                text_page.line(theme.muted_text("it last said"));
            }
            text_page.text(
                &format!("“{}”", excerpt(text, text_page.width * room.min(8))),
                Style::new(),
            );
        }
        None if run.lacks_record() => text_page.text("no answer to recover", theme.muted),
        None => {}
    }
}

fn inbox(text_page: &mut TextPage, selected: SelectedRun, _room: usize) {
    let SelectedRun {
        report, row, now, ..
    } = selected;
    let theme = text_page.theme;
    let run = selected.run();
    text_page.line(match &run.role {
        Role::Collector(_) if run.completion.record.is_some() => {
            styled("parent can fetch", theme.ok)
        }
        Role::Collector(_) if run.lacks_record() => styled("nothing to fetch", theme.stranded),
        Role::Quiet => theme.muted_text("sends no result"),
        _ if !run.is_finished() => theme.muted_text("no result yet"),
        _ => match cells::inbox(report, row, now) {
            cell if cell.word == StateWord::NothingOwed => theme.muted_text("nothing to send"),
            cell => theme.cell(cell),
        },
    });
    let attempts = run.attempts();
    if report.is_owed(row) {
        if attempts.count > 0 {
            fact(text_page, "tried", count(attempts.count as usize, "time"));
        }
        for (label, at) in [
            ("retry", attempts.next_at),
            ("gives up", report.rows[selected.row].delivery_deadline),
        ] {
            if at.is_some() {
                fact(text_page, label, countdown(theme, at, now));
            }
        }
    }
    if let Some(wake) = &run.wake {
        let state = if wake.dispatching {
            "being sent"
        } else {
            "pending"
        };
        fact(text_page, "wake", styled(state, theme.waiting));
    }
    let own = Inbox::of(report, &run.session);
    if own.owed() > 0 {
        fact(
            text_page,
            "awaits",
            styled(count(own.owed(), "result"), theme.waiting),
        );
    } else if !own.items.is_empty() {
        fact(
            text_page,
            "unread",
            styled(count(own.items.len(), "message"), theme.waiting),
        );
    }
    // A healthy delivery can hold a note in its error field.
    let has_failed = attempts.count > 0 || report.rows[row].verdict != Verdict::Ok;
    let failure = if has_failed && report.is_owed(row) {
        attempts.last_error.as_ref()
    } else {
        None
    };
    let wake_error = run.wake.as_ref().and_then(|wake| wake.last_error.as_ref());
    if let Some(why) = failure.or(wake_error) {
        error(text_page, why, 4);
    }
}

/// Writes the pending runs as a tree. If the tree does not fit, it still ends with the leaf that
/// blocks.
fn pending(text_page: &mut TextPage, selected: SelectedRun, room: usize) {
    let SelectedRun { report, row, .. } = selected;
    let theme = text_page.theme;
    let total = report.rows[row].pending_descendants;
    let cause = report
        .finding_of(row)
        .map(|finding| finding.index)
        .filter(|&cause| cause != row);
    let mut below: Vec<_> = report.pending_below(row).take(room + 1).collect();
    // A child that has ended is not pending, but it can still be the cause of the wait.
    if below.is_empty()
        && let Some(cause) = cause
        && report.ancestors(cause).any(|above| above == row)
    {
        below.push(cause);
    }
    if below.len() > room {
        let is_leaf = |below: &usize| report.rows[*below].pending_descendants == 0;
        let leaf = cause.or_else(|| report.pending_below(row).find(is_leaf));
        below.retain(|&below| Some(below) != leaf);
        below.truncate(room.saturating_sub(2));
        below.extend(leaf);
    }
    if total == 0 {
        text_page.line(theme.muted_text("none"));
    } else if below.len() < room {
        text_page.line(styled(format!("{total} pending"), theme.waiting));
    }
    for below in below {
        text_page.line(pending_line(theme, selected, below));
    }
    blocked_runs(text_page, selected, room);
}

fn pending_line(theme: &Theme, selected: SelectedRun, below: usize) -> Line<'static> {
    const MAX_INDENT: u32 = 3;
    let report = selected.report;
    let row = &report.rows[below];
    let levels = row
        .depth
        .saturating_sub(report.rows[selected.row].depth + 1);
    let indent = levels.min(MAX_INDENT) as usize;
    let mut state = cells::execution(&row.run);
    if state.word == StateWord::Done {
        state = cells::inbox(report, below, selected.now);
    }
    Line::from(vec![
        styled(format!("{:indent$}╰ ", ""), theme.border),
        styled(words::name(&row.run), theme.verdict(row.verdict)),
        theme.muted_text(format!(" {}", state.text)),
    ])
}

/// Writes the runs that the selected run's own finding blocks.
fn blocked_runs(text_page: &mut TextPage, selected: SelectedRun, room: usize) {
    let report = selected.report;
    let Some(finding) = report.finding_of(selected.row) else {
        return;
    };
    if finding.index != selected.row || finding.blocks.is_empty() {
        return;
    }
    fact(text_page, "blocks", count(finding.blocks.len(), "run"));
    for &blocked in finding.blocks.iter().take(room) {
        let style = text_page.theme.verdict(report.rows[blocked].verdict);
        text_page.line(styled(
            format!("  {}", words::name(report.run(blocked))),
            style,
        ));
    }
}

//! The four panels that describe a run's states. Each starts with its most important line, because
//! a small screen shows only the first few.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::styled;
use super::text_page::TextPage;
use super::words::{self, countdown, excerpt, ticking};
use crate::model::inbox::Inbox;
use crate::model::{Execution, KillMark, Outcome, Role, Verdict};
use crate::present::cells::{self, Cell, Tone};
use crate::support::clock::time_of_day;
use crate::support::text::{count, span};
use crate::tui::model::SelectedRun;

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
fn state(text_page: &mut TextPage, cell: Cell, fact: String) {
    let theme = text_page.theme;
    let width = label_width(text_page);
    text_page.line(vec![
        theme.cell(Cell {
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
    let moment = Some(run.last_moment())
        .filter(|&at| at > 0)
        .map_or_else(String::new, time_of_day);
    state(text_page, cells::execution(run), moment);
    if let Some(took) = run.duration(selected.now) {
        match run.execution {
            Execution::Queued => fact(text_page, "waited", ticking(took)),
            _ if run.is_unended() => fact(text_page, "for", ticking(took)),
            _ => fact(text_page, "ran for", span(took)),
        }
    }
    match (&run.execution, run.ending().map(|ending| &ending.outcome)) {
        (_, Some(Outcome::Error(Some(why)))) => error(text_page, why, 3),
        (Execution::Yielded(_), _) => fact(text_page, "by", "sessions_yield"),
        _ => {}
    }
    if let Some(KillMark::Requested(at) | KillMark::Reconciling(at)) = run.kill {
        fact(text_page, "kill at", time_of_day(at));
    }
    let open = !selected.report.rows[selected.row].settled;
    let slots = open.then(|| selected.report.slots(selected.row)).flatten();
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
    let usage = detail.and_then(|detail| detail.usage.as_ref());
    let extras = [
        ("slots", used),
        ("leaked", leaked.map(|leaked| count(leaked, "slot"))),
        (
            "resumed",
            Some(count(run.generation.saturating_sub(1) as usize, "time"))
                .filter(|_| run.generation > 1),
        ),
        (
            "timeout",
            run.timeout.filter(|&timeout| timeout > 0).map(span),
        ),
        ("model", detail.and_then(|detail| detail.model.clone())),
        (
            "tokens",
            usage.map(|usage| format!("{} in, {} out", usage.input_tokens, usage.output_tokens)),
        ),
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
    let size = Some(bytes)
        .filter(|&bytes| bytes > 0)
        .map_or_else(String::new, |bytes| words::size(bytes.into()));
    match &*cell.text {
        "-" => text_page.line(theme.muted_text(if run.is_finished() {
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
    let outward = match &run.role {
        Role::Collector(_) if run.completion.record.is_some() => styled("can pull", theme.ok),
        Role::Collector(_) if run.lacks_record() => styled("no result", theme.stranded),
        Role::Quiet => theme.muted_text("not told"),
        _ if !run.is_finished() => theme.muted_text("waits"),
        _ => match cells::inbox(report, row, now) {
            cell if cell.text == "-" => theme.muted_text("owed nothing"),
            cell if cell.text.len() + "parent ".len() > text_page.width => {
                text_page.line(theme.cell(cell));
                Span::raw("")
            }
            cell => theme.cell(cell),
        },
    };
    if outward.width() > 0 {
        fact(text_page, "parent", outward);
    }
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
        fact(
            text_page,
            "wake",
            styled(
                if wake.dispatching {
                    "dispatching"
                } else {
                    "pending"
                },
                theme.waiting,
            ),
        );
    }
    let own = Inbox::of(report, &run.session);
    let held = match (own.owed(), own.items.len()) {
        (_, 0) if own.memory_unknown => theme.muted_text("none on disk"),
        (_, 0) => theme.muted_text("empty"),
        (0, items) => styled(format!("{items} waiting"), theme.waiting),
        (owed, _) => styled(format!("{owed} owed"), theme.waiting),
    };
    fact(text_page, "own", held);
    // A healthy delivery can hold a note in its error field.
    let has_failed = attempts.count > 0 || report.rows[row].verdict != Verdict::Ok;
    let failure = if has_failed && report.is_owed(row) {
        attempts.last_error.as_ref()
    } else {
        None
    };
    match failure.or(run.wake.as_ref().and_then(|wake| wake.last_error.as_ref())) {
        Some(why) => error(text_page, why, 4),
        None if own.memory_unknown && !run.is_finished() => {
            fact(text_page, "memory", theme.muted_text("unknown"))
        }
        None => {}
    }
}

/// Writes the pending runs as a tree. If the tree does not fit, it still ends with the leaf that
/// blocks.
fn pending(text_page: &mut TextPage, selected: SelectedRun, room: usize) {
    let SelectedRun { report, row, .. } = selected;
    let theme = text_page.theme;
    let all = report.rows[row].pending_descendants as usize;
    let cause = report.finding_of(row);
    let mut below: Vec<_> = report.pending_below(row).take(room + 1).collect();
    // A child that has ended is not pending, but it can still be the cause of the wait.
    below.extend(
        cause
            .map(|cause| cause.index)
            .filter(|&cause| below.is_empty() && report.ancestors(cause).any(|above| above == row)),
    );
    let entry = |below: usize, indent: usize| {
        let run = report.run(below);
        let state = cells::execution(report.run(below));
        let name = styled(words::name(run), theme.verdict(report.rows[below].verdict));
        let state = if state.tone == Tone::Good {
            cells::inbox(report, below, selected.now)
        } else {
            state
        };
        Line::from(vec![
            styled(format!("{:indent$}╰ ", ""), theme.border),
            name,
            theme.muted_text(format!(" {}", state.text)),
        ])
    };
    let indent =
        |below: usize| ((report.rows[below].depth - report.rows[row].depth - 1) as usize).min(6);
    if all == 0 {
        text_page.line(theme.muted_text("none"));
    } else if below.len() < room {
        text_page.line(styled(format!("{all} pending"), theme.waiting));
    }
    if below.len() <= room {
        text_page
            .lines
            .extend(below.iter().map(|&below| entry(below, indent(below))));
    } else {
        let blocking = cause.map(|cause| cause.index).filter(|&cause| cause != row);
        let leaf = blocking.or_else(|| {
            report
                .pending_below(row)
                .find(|&below| report.rows[below].pending_descendants == 0)
        });
        text_page.line(styled(format!("{all} pending"), theme.waiting));
        let above = below
            .iter()
            .filter(|&&below| Some(below) != leaf)
            .take(room.saturating_sub(2));
        text_page
            .lines
            .extend(above.map(|&below| entry(below, indent(below))));
        text_page.lines.extend(leaf.map(|leaf| {
            entry(
                leaf,
                report.rows[leaf]
                    .depth
                    .saturating_sub(report.rows[row].depth + 1)
                    .min(3) as usize,
            )
        }));
    }
    if let Some(own) = cause.filter(|cause| cause.index == row && !cause.blocks.is_empty()) {
        fact(text_page, "blocks", count(own.blocks.len(), "run"));
        let blocked = own.blocks.iter().take(room).map(|&blocked| {
            styled(
                format!("  {}", words::name(report.run(blocked))),
                theme.verdict(report.rows[blocked].verdict),
            )
            .into()
        });
        text_page.lines.extend(blocked);
    }
}

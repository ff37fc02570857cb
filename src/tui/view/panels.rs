//! A run's four states in words. Each panel puts first what a small screen must still show.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::styled;
use super::sheet::Sheet;
use super::words::{self, countdown, excerpt, ticking};
use crate::model::inbox::Inbox;
use crate::model::{Execution, KillMark, Outcome, Role};
use crate::present::cells::{self, Cell, Tone};
use crate::support::clock::time_of_day;
use crate::support::text::{count, span};
use crate::tui::model::Subject;

/// The last argument is how many lines there is room for.
type Panel = fn(&mut Sheet, Subject, usize);

pub const ALL: [(&str, Panel); 4] = [
    ("EXECUTION", execution),
    ("COMPLETION", completion),
    ("INBOX", inbox),
    ("PENDING DESCENDANTS", pending),
];

/// In a wide panel, the values line up.
fn label_width(sheet: &Sheet) -> usize {
    if sheet.width >= 24 { 8 } else { 0 }
}

fn fact(sheet: &mut Sheet, label: &str, value: impl Into<Span<'static>>) {
    let width = label_width(sheet);
    sheet.line(vec![
        sheet.theme.faint(format!("{label:width$} ")),
        value.into(),
    ]);
}

/// A panel's first line: the word of its column, and one fact.
fn state(sheet: &mut Sheet, cell: Cell, fact: String) {
    let (theme, width) = (sheet.theme, label_width(sheet));
    sheet.line(vec![
        theme.cell(Cell {
            text: format!("{:width$} ", cell.text),
            ..cell
        }),
        Span::raw(fact),
    ]);
}

/// An error that is one long word is cut, not broken.
fn error(sheet: &mut Sheet, text: &str, lines: usize) {
    let lines = if text.contains(' ') { lines } else { 1 };
    sheet.text(&excerpt(text, sheet.width * lines), sheet.theme.suspect);
}

fn execution(sheet: &mut Sheet, subject: Subject, room: usize) {
    let run = subject.run();
    let moment = Some(run.last_moment())
        .filter(|&at| at > 0)
        .map_or_else(String::new, time_of_day);
    state(sheet, cells::execution(run), moment);
    if let Some(took) = run.duration(subject.now) {
        match run.execution {
            Execution::Queued => fact(sheet, "waited", ticking(took)),
            _ if run.is_unended() => fact(sheet, "for", ticking(took)),
            _ => fact(sheet, "ran for", span(took)),
        }
    }
    match (&run.execution, run.ending().map(|ending| &ending.outcome)) {
        (_, Some(Outcome::Error(Some(why)))) => error(sheet, why, 3),
        (Execution::Yielded(_), _) => fact(sheet, "by", "sessions_yield"),
        _ => {}
    }
    if let Some(KillMark::Requested(at) | KillMark::Reconciling(at)) = run.kill {
        fact(sheet, "kill at", time_of_day(at));
    }
    let open = !subject.report.rows[subject.row].settled;
    let slots = open.then(|| subject.report.slots(subject.row)).flatten();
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
    let detail = subject.text();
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
    let (width, narrow) = (sheet.width, label_width(sheet) == 0);
    let extras = extras.filter(|(label, value)| !narrow || label.len() + value.len() < width);
    for (label, value) in extras.take(room.saturating_sub(sheet.lines.len())) {
        fact(sheet, label, value);
    }
}

fn completion(sheet: &mut Sheet, subject: Subject, room: usize) {
    let (theme, run) = (sheet.theme, subject.run());
    let (cell, bytes) = (cells::completion(run), run.completion.result_bytes);
    let size = Some(bytes)
        .filter(|&bytes| bytes > 0)
        .map_or_else(String::new, |bytes| words::size(bytes.into()));
    match &*cell.text {
        "-" => sheet.line(theme.faint(if run.is_finished() {
            "none"
        } else {
            "none yet"
        })),
        _ => state(sheet, cell, size),
    }
    if let Some(error) = run
        .completion
        .record
        .as_ref()
        .and_then(|record| record.schema_error.as_ref())
    {
        sheet.text(&excerpt(error, sheet.width * 2), theme.suspect);
    }
    let Some(detail) = subject.text() else { return };
    let recovered = detail.answers.first().map(|answer| &answer.text);
    match detail.result.as_ref().or(recovered) {
        Some(text) => {
            if detail.result.is_none() && room > 3 {
                sheet.line(theme.faint("it last said"));
            }
            sheet.text(
                &format!("“{}”", excerpt(text, sheet.width * room.min(8))),
                Style::new(),
            );
        }
        None if run.lacks_record() => sheet.text("no answer to recover", theme.muted),
        None => {}
    }
}

fn inbox(sheet: &mut Sheet, subject: Subject, _room: usize) {
    let Subject {
        report, row, now, ..
    } = subject;
    let (theme, run) = (sheet.theme, subject.run());
    let outward = match &run.role {
        Role::Collector(_) if run.completion.record.is_some() => styled("can pull", theme.ok),
        Role::Collector(_) if run.lacks_record() => styled("no result", theme.stranded),
        Role::Quiet => theme.faint("not told"),
        _ if !run.is_finished() => theme.faint("waits"),
        _ => match cells::inbox(report, row, now) {
            cell if cell.text == "-" => theme.faint("owed nothing"),
            cell if cell.text.len() + "parent ".len() > sheet.width => {
                sheet.line(theme.cell(cell));
                Span::raw("")
            }
            cell => theme.cell(cell),
        },
    };
    if outward.width() > 0 {
        fact(sheet, "parent", outward);
    }
    let attempts = run.attempts();
    if report.is_owed(row) {
        if attempts.count > 0 {
            fact(sheet, "tried", count(attempts.count as usize, "time"));
        }
        for (label, at) in [
            ("retry", attempts.next_at),
            ("gives up", report.rows[subject.row].delivery_deadline),
        ] {
            if at.is_some() {
                fact(sheet, label, countdown(theme, at, now));
            }
        }
    }
    if let Some(wake) = &run.wake {
        fact(
            sheet,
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
        (_, 0) if own.memory_unknown => theme.faint("none on disk"),
        (_, 0) => theme.faint("empty"),
        (0, items) => styled(format!("{items} waiting"), theme.waiting),
        (owed, _) => styled(format!("{owed} owed"), theme.waiting),
    };
    fact(sheet, "own", held);
    let failure = attempts.last_error.as_ref().filter(|_| report.is_owed(row));
    match failure.or(run.wake.as_ref().and_then(|wake| wake.last_error.as_ref())) {
        Some(why) => error(sheet, why, 4),
        None if own.memory_unknown && !run.is_finished() => {
            fact(sheet, "memory", theme.faint("unknown"))
        }
        None => {}
    }
}

/// The pending runs as a tree. One that does not fit still ends with the leaf that blocks.
fn pending(sheet: &mut Sheet, subject: Subject, room: usize) {
    let Subject { report, row, .. } = subject;
    let (theme, all) = (sheet.theme, report.rows[row].pending_descendants as usize);
    let cause = report.finding_of(row);
    let mut below: Vec<_> = report.pending_below(row).take(room + 1).collect();
    // Children that have ended are not pending, and may still be what it waits on.
    below.extend(
        cause
            .map(|cause| cause.index)
            .filter(|&cause| below.is_empty() && report.ancestors(cause).any(|above| above == row)),
    );
    let entry = |below: usize, indent: usize| {
        let (run, state) = (report.run(below), cells::execution(report.run(below)));
        let name = styled(words::name(run), theme.verdict(report.rows[below].verdict));
        let state = if state.tone == Tone::Good {
            cells::inbox(report, below, subject.now)
        } else {
            state
        };
        Line::from(vec![
            styled(format!("{:indent$}╰ ", ""), theme.border),
            name,
            theme.faint(format!(" {}", state.text)),
        ])
    };
    let indent =
        |below: usize| ((report.rows[below].depth - report.rows[row].depth - 1) as usize).min(6);
    if all == 0 {
        sheet.line(theme.faint("none"));
    } else if below.len() < room {
        sheet.line(styled(format!("{all} pending"), theme.waiting));
    }
    if below.len() <= room {
        sheet
            .lines
            .extend(below.iter().map(|&below| entry(below, indent(below))));
    } else {
        let blocking = cause.map(|cause| cause.index).filter(|&cause| cause != row);
        let leaf = blocking.or_else(|| {
            report
                .pending_below(row)
                .find(|&below| report.rows[below].pending_descendants == 0)
        });
        sheet.line(styled(format!("{all} pending"), theme.waiting));
        let above = below
            .iter()
            .filter(|&&below| Some(below) != leaf)
            .take(room.saturating_sub(2));
        sheet
            .lines
            .extend(above.map(|&below| entry(below, indent(below))));
        sheet.lines.extend(leaf.map(|leaf| {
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
        fact(sheet, "blocks", count(own.blocks.len(), "run"));
        let blocked = own.blocks.iter().take(room).map(|&blocked| {
            styled(
                format!("  {}", words::name(report.run(blocked))),
                theme.verdict(report.rows[blocked].verdict),
            )
            .into()
        });
        sheet.lines.extend(blocked);
    }
}

//! The journal: who did what, when, why, and what was seen.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, joined, styled};
use super::chrome;
use super::sheet::Sheet;
use super::table::{Column, Table, column};
use super::words::{excerpt, tail};
use crate::source::entry::{Entry, EntryKind, RunResult, Status};
use crate::support::clock::{date_time, time_of_day};
use crate::support::text::count;
use crate::tui::model::Screen;

const COLUMNS: [Column; 6] = [
    column("WHEN", 19),
    column("WHAT", 24).up_to(36),
    column("STATUS", 9),
    column("WHO", 14).up_to(22),
    column("SOURCE", 20).from(140),
    column("SEEN", 12).up_to(200).from(100),
];

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    let (theme, table) = (canvas.theme, Table::new(area, COLUMNS));
    table.draw(
        canvas,
        &screen.journal.list,
        |canvas, area, (source, entry)| {
            let gravest = entry
                .results
                .iter()
                .find(|result| !result.status.is_success())
                .or(entry.results.first());
            let status = match entry.undone_by {
                Some(_) => theme.faint("← undone"),
                None => gravest.map_or(Span::raw(""), |result| theme.status(result.status)),
            };
            let cells = [
                theme.faint(date_time(entry.at)),
                Span::raw(summary(entry)),
                status,
                Span::raw(&entry.by.who),
                theme.faint(tail(&screen.board.feeds[*source].name, 20)),
                theme.faint(gravest.map_or_else(String::new, |result| excerpt(&result.seen, 200))),
            ];
            table.put(canvas, area, cells.map(Line::from));
        },
    );
    if screen.journal.list.lines.is_empty() {
        let unread = !screen.journal.loading.is_empty() || !screen.journal.errors.is_empty();
        chrome::nothing(
            canvas,
            screen,
            area,
            if unread {
                "The journal has not been read."
            } else {
                "Nothing has been done here yet."
            },
        );
    }
}

/// Such as `admit storage-review`, or `kill 12 runs`.
pub fn summary(entry: &Entry) -> String {
    let mut actions = entry.results.iter().map(|result| result.intent.action);
    let action = actions
        .next()
        .filter(|first| actions.all(|other| other == *first))
        .map_or("repair", |action| action.word());
    let runs = match &entry.results[..] {
        [only] => excerpt(&only.label, 40),
        all => count(all.len(), "run"),
    };
    match entry.kind {
        EntryKind::Remedy => format!("{action} {runs}"),
        EntryKind::Apply => format!("apply: {action} {runs}"),
        EntryKind::Undo => format!("undo: {action} {runs}"),
    }
}

/// Writes the selected entry, and returns its title.
pub fn describe(sheet: &mut Sheet, screen: &Screen) -> Line<'static> {
    let (theme, plain) = (sheet.theme, Style::new());
    for (source, why) in &screen.journal.errors {
        sheet.field(
            "Unread",
            &format!("{}: {why}", screen.board.feeds[*source].name),
            theme.stranded,
        );
    }
    let Some((source, entry)) = screen.journal.list.selected() else {
        return Line::default();
    };
    let reason = entry
        .by
        .reason
        .as_ref()
        .map_or_else(String::new, |reason| format!(": {reason}"));
    sheet.field(
        "By",
        &format!(
            "{} on {}{reason}",
            entry.by.who, screen.board.feeds[*source].name
        ),
        plain,
    );
    for result in &entry.results {
        describe_result(sheet, result, entry.results.len() > 3);
    }
    if let Some(route) = entry
        .results
        .iter()
        .find_map(|result| result.route)
        .filter(|_| entry.kind != EntryKind::Undo)
    {
        sheet.field("Route", route.describe(), plain);
    }
    if let [RunResult { intent, .. }] = &entry.results[..]
        && let Some(answer) = &intent.answer
    {
        sheet.field("Answer", answer.origin.describe(), plain);
        sheet.quote(&answer.text, plain);
    }
    let backup = entry
        .backup
        .as_ref()
        .map(|backup| backup.display().to_string());
    for (label, value) in [
        ("Undoes", &entry.undoes),
        ("Undone by", &entry.undone_by),
        ("Backup", &backup),
    ] {
        value
            .iter()
            .for_each(|value| sheet.field(label, value, plain));
    }
    for step in &entry.log {
        sheet.field(&time_of_day(step.at), &step.what, theme.muted);
    }
    joined(
        [
            styled(summary(entry), plain.bold()).into(),
            theme.faint(entry.id.clone()).into(),
        ],
        "  ",
    )
}

/// With `brief`, a success without a warning takes one line.
pub fn describe_result(sheet: &mut Sheet, result: &RunResult, brief: bool) {
    let theme = sheet.theme;
    let status = theme.status(result.status);
    let (status, name) = (
        styled(format!("{:<11}", status.content), status.style),
        excerpt(&result.label, 40),
    );
    if brief && result.status.is_success() && result.warnings.is_empty() {
        return sheet.line(vec![
            status,
            Span::raw(format!("{name}  ")),
            theme.faint(result.seen.clone()),
        ]);
    }
    sheet.line(vec![status, styled(name, Style::new().bold())]);
    sheet.field("", &result.seen, Style::new());
    result
        .warnings
        .iter()
        .for_each(|warning| sheet.field("", warning, theme.suspect));
}

pub fn describe_undo(sheet: &mut Sheet, entry: &Entry) {
    let plain = Style::new();
    sheet.field(
        "Entry",
        &format!("{} by {}", date_time(entry.at), entry.by.who),
        plain,
    );
    let how = match entry
        .results
        .iter()
        .any(|result| result.status == Status::Staged)
    {
        true => "What it staged is withdrawn. The store is not touched.",
        false => {
            "Every row that it edited is restored byte for byte, with the gateway locked out. If a row has changed since, nothing is."
        }
    };
    sheet.field("Route", how, plain);
    let touches = entry
        .results
        .iter()
        .filter(|result| result.status.is_success())
        .flat_map(|result| &result.touches);
    for (number, touch) in touches.enumerate() {
        let spans = [
            styled(excerpt(&touch.label, 40), plain.bold()),
            Span::raw(format!("  no longer {}", touch.change)),
        ];
        sheet.brief(if number == 0 { "Changes" } else { "" }, spans);
    }
}

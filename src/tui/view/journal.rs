//! The journal: who did what, when, why, and what was seen.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, joined, styled};
use super::placeholder;
use super::table::{Column, ListTable, column};
use super::text_page::TextPage;
use super::words::{excerpt, tail};
use crate::source::entry::{Entry, EntryKind, RunResult, Status};
use crate::support::clock::{date_time, time_of_day};
use crate::support::text::count;
use crate::tui::model::Screen;

const COLUMNS: [Column; 6] = [
    column("WHEN", 19),
    column("WHAT", 24).growing(),
    column("STATUS", 9),
    column("WHO", 18),
    column("SOURCE", 20).shown_from(140),
    column("RESULT", 28).growing().shown_from(106),
];

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    let theme = canvas.theme;
    let table = ListTable::new(area, COLUMNS);
    table.draw(
        canvas,
        &screen.journal.list,
        |canvas, area, (source, entry)| {
            let worst = entry
                .results
                .iter()
                .find(|result| !result.status.is_success())
                .or(entry.results.first());
            let status = match entry.undone_by {
                Some(_) => theme.muted_text("← undone"),
                None => worst.map_or(Span::raw(""), |result| theme.status(result.status)),
            };
            let cells = [
                theme.muted_text(date_time(entry.at)),
                Span::raw(summary(entry)),
                status,
                Span::raw(&entry.by.who),
                theme.muted_text(tail(&screen.lists.sources[*source].name, 20)),
                theme.muted_text(
                    worst.map_or_else(String::new, |result| excerpt(&result.seen, 200)),
                ),
            ];
            table.put(canvas, area, cells.map(Line::from));
        },
    );
    if screen.journal.list.lines.is_empty() {
        let unread = !screen.journal.loading.is_empty() || !screen.journal.errors.is_empty();
        placeholder::empty_list(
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
        EntryKind::Apply => format!("apply: {action} {runs}"),
        EntryKind::Undo => format!("undo: {action} {runs}"),
    }
}

/// Writes the selected entry, and returns its title.
pub fn describe(text_page: &mut TextPage, screen: &Screen) -> Line<'static> {
    let theme = text_page.theme;
    let plain = Style::new();
    for (source, why) in &screen.journal.errors {
        text_page.field(
            "Unread",
            &format!("{}: {why}", screen.lists.sources[*source].name),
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
    text_page.field(
        "By",
        &format!(
            "{} on {}{reason}",
            entry.by.who, screen.lists.sources[*source].name
        ),
        plain,
    );
    for result in &entry.results {
        describe_result(text_page, result, entry.results.len() > 3);
    }
    if entry.kind != EntryKind::Undo
        && let Some(route) = entry.results.iter().find_map(|result| result.route)
    {
        text_page.field("Route", route.describe(), plain);
    }
    if let [RunResult { intent, .. }] = &entry.results[..]
        && let Some(answer) = &intent.answer
    {
        text_page.field("Answer", answer.origin.describe(), plain);
        text_page.quote(&answer.text, plain);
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
        if let Some(value) = value {
            text_page.field(label, value, plain);
        }
    }
    for step in &entry.log {
        text_page.field(&time_of_day(step.at), &step.what, theme.muted);
    }
    joined(
        [
            styled(summary(entry), plain.bold()).into(),
            theme.muted_text(entry.id.clone()).into(),
        ],
        "  ",
    )
}

/// With `brief`, a success without a warning takes one line.
pub fn describe_result(text_page: &mut TextPage, result: &RunResult, brief: bool) {
    let theme = text_page.theme;
    let status = theme.status(result.status);
    let status = styled(format!("{:<11}", status.content), status.style);
    let name = excerpt(&result.label, 40);
    if brief && result.status.is_success() && result.warnings.is_empty() {
        return text_page.line(vec![
            status,
            Span::raw(format!("{name}  ")),
            theme.muted_text(result.seen.clone()),
        ]);
    }
    text_page.line(vec![status, styled(name, Style::new().bold())]);
    text_page.field("", &result.seen, Style::new());
    result
        .warnings
        .iter()
        .for_each(|warning| text_page.field("", warning, theme.suspect));
}

pub fn describe_undo(text_page: &mut TextPage, entry: &Entry) {
    let plain = Style::new();
    text_page.field(
        "Entry",
        &format!("{} by {}", date_time(entry.at), entry.by.who),
        plain,
    );
    let is_staged = entry
        .results
        .iter()
        .any(|result| result.status == Status::Staged);
    let how = if is_staged {
        "The staged edit is withdrawn. The store is not changed."
    } else {
        "Every edited row is restored exactly, with the gateway locked out. If a row has changed since the edit, nothing is restored."
    };
    text_page.field("Route", how, plain);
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
        text_page.short_field(if number == 0 { "Changes" } else { "" }, spans);
    }
}

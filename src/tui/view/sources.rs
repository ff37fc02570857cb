//! The sources: each gateway or host, how it stands, and how old its data is.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line as Text, Span};

use super::canvas::{Canvas, inset, joined, styled};
use super::sheet::Sheet;
use super::table::{Column, Table, column};
use super::words::{self, excerpt, ticking};
use crate::model::{Gateway, Verdict};
use crate::support::clock::date_time;
use crate::support::text::count;
use crate::tui::model::Screen;
use crate::tui::model::feed::{Feed, Line};
use crate::tui::theme::Theme;

const COLUMNS: [Column; 8] = [
    column("SOURCE", 18).up_to(44),
    column("RELEASE", 9),
    column("GATEWAY", 14).up_to(17),
    column("RUNS", 6).right(),
    column("RUNNING", 7).right().from(100),
    column("SUSPECT", 7).right().from(100),
    column("STRANDED", 8).right(),
    column("DATA", 14).up_to(200),
];

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    let (theme, table) = (canvas.theme, Table::new(area, COLUMNS));
    table.draw(canvas, &screen.board.sources, |canvas, area, line| {
        let feed = &screen.board.feeds[line.source];
        let mut cells: [Span; 8] = Default::default();
        cells[0] = styled(
            &feed.name,
            theme.verdict(feed.report().map_or(Verdict::Ok, worst)),
        );
        cells[7] = data(theme, screen, feed);
        if let Some(report) = feed.report() {
            let (context, counts) = (report.context(), report.counts);
            cells[1] = theme.faint(context.release.clone().unwrap_or_default());
            cells[2] = theme.gateway(&context.gateway);
            cells[3] = Span::raw(counts.runs.to_string());
            cells[4] = theme.number(counts.running, theme.active);
            cells[5] = theme.number(counts.suspect, theme.suspect);
            cells[6] = theme.number(counts.stranded, theme.stranded);
        }
        table.put(canvas, area, cells.map(Text::from));
    });
}

fn worst(report: &crate::model::Report) -> Verdict {
    report
        .findings
        .first()
        .map_or(Verdict::Ok, |finding| finding.verdict)
}

fn data(theme: &Theme, screen: &Screen, feed: &Feed) -> Span<'static> {
    match (&feed.trouble, &feed.outline) {
        (Some(trouble), read) => {
            let state = if read.is_some() { "STALE" } else { "UNREAD" };
            styled(
                format!(
                    "{state} {}: {}",
                    ticking(screen.now - trouble.since),
                    excerpt(&trouble.cause, 200)
                ),
                theme.suspect,
            )
        }
        (None, None) => styled("reading", theme.active),
        (None, Some(_)) => theme.faint("fresh"),
    }
}

/// The line above a source's runs in a fleet.
pub fn heading(canvas: &mut Canvas, screen: &Screen, area: Rect, line: &Line) {
    let (theme, feed) = (canvas.theme, &screen.board.feeds[line.source]);
    canvas.buffer.set_style(area, theme.bar);
    let name = format!(
        "{} {}",
        if line.folded { "▸" } else { "■" },
        excerpt(&feed.name, usize::from(area.width / 2))
    );
    let rest = inset(canvas.put(inset(area, 2), styled(name, theme.accent)), 2);
    let rest = Rect {
        width: rest.width + 3,
        ..rest
    }
    .intersection(area);
    let Some(report) = feed.report() else {
        canvas.put(rest, data(theme, screen, feed));
        return;
    };
    let (context, counts) = (report.context(), report.counts);
    let verdict = match (counts.stranded, counts.suspect) {
        (0, 0) => Span::raw(""),
        (0, suspect) => styled(format!("{suspect} suspect"), theme.suspect),
        (stranded, _) => styled(format!("{stranded} stranded"), theme.stranded),
    };
    let rest = canvas.put_right(
        rest,
        joined(
            [
                verdict.into(),
                theme.faint(count(counts.runs, "run")).into(),
            ],
            "  ",
        ),
    );
    let state = match feed.trouble {
        Some(_) => data(theme, screen, feed).into(),
        None => joined(
            [
                theme
                    .faint(context.release.clone().unwrap_or_default())
                    .into(),
                theme.gateway(&context.gateway).into(),
            ],
            "  ",
        ),
    };
    canvas.put(
        Rect {
            width: rest.width.saturating_sub(2),
            ..rest
        },
        state,
    );
}

/// Writes what is known of a source, and returns its title.
pub fn describe(sheet: &mut Sheet, screen: &Screen, source: usize) -> Text<'static> {
    let (theme, plain, feed) = (sheet.theme, Style::new(), &screen.board.feeds[source]);
    if let Some(trouble) = &feed.trouble {
        let state = if feed.outline.is_some() {
            "Stale"
        } else {
            "Unread"
        };
        sheet.field(
            state,
            &format!(
                "for {}: {}",
                ticking(screen.now - trouble.since),
                trouble.cause
            ),
            theme.stranded,
        );
    }
    if let Some(report) = feed.report() {
        let (context, counts) = (report.context(), report.counts);
        let gateway = match &context.gateway {
            Gateway::Up { pid, since } => {
                let facts = [
                    Some("up".to_owned()),
                    since.map(|since| format!("since {}", date_time(since))),
                    pid.map(|pid| format!("(pid {pid})")),
                ];
                facts.into_iter().flatten().collect::<Vec<_>>().join(" ")
            }
            Gateway::Down => "down, so remedies are edits that can be undone".into(),
            Gateway::Unknown(why) => format!("unknown, so edits are refused: {why}"),
            Gateway::NotNeeded => "none: this is unstrand's own engine".into(),
        };
        sheet.field("Gateway", &gateway, plain);
        let runs = format!(
            "{} in all: {} running, {} queued, {} yielded, {} owed, {} suspect, {} stranded",
            counts.runs,
            counts.running,
            counts.queued,
            counts.yielded,
            counts.owed,
            counts.suspect,
            counts.stranded
        );
        sheet.field("Runs", &runs, plain);
        let release = context
            .release
            .as_ref()
            .map_or_else(String::new, |release| format!("release {release}, "));
        sheet.field(
            "Store",
            &format!(
                "{release}write-ahead log {}",
                words::size(context.wal_bytes)
            ),
            plain,
        );
        context
            .edits_refused
            .iter()
            .for_each(|why| sheet.field("No edits", why, theme.suspect));
        context
            .warnings
            .iter()
            .for_each(|warning| sheet.field("Warning", warning, theme.suspect));
    }
    styled(feed.address.to_string(), plain.bold()).into()
}

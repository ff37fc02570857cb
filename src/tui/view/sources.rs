//! The Sources view: the state of each gateway or host, and the age of its data.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, inset, joined, styled};
use super::table::{Column, ListTable, column};
use super::text_page::TextPage;
use super::words::{self, excerpt, ticking};
use crate::model::{Gateway, Verdict};
use crate::present::activity;
use crate::support::clock::date_time;
use crate::support::text::count;
use crate::tui::model::Screen;
use crate::tui::model::source_state::{ListLine, SourceState};
use crate::tui::theme::Theme;

const COLUMNS: [Column; 10] = [
    column("SOURCE", 18).growing(),
    column("RELEASE", 9),
    column("GATEWAY", 18),
    column("RUNS", 6).right(),
    column("RUNNING", 7).right().shown_from(100),
    column("FAILED", 6).right().shown_from(110),
    column("SUSPECT", 7).right().shown_from(100),
    column("STRANDED", 8).right(),
    column("COST", 7).right().shown_from(118),
    column("DATA", 10).growing(),
];

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    let theme = canvas.theme;
    let table = ListTable::new(area, COLUMNS);
    table.draw(canvas, &screen.lists.source_list, |canvas, area, line| {
        let source_state = &screen.lists.sources[line.source];
        let mut cells: [Span; 10] = Default::default();
        cells[0] = styled(
            &source_state.name,
            theme.verdict(source_state.report().map_or(Verdict::Ok, worst)),
        );
        cells[9] = data(theme, screen, source_state);
        if let Some(outline) = &source_state.outline {
            let report = &outline.report;
            let context = report.context();
            let counts = report.counts;
            cells[1] = theme.muted_text(context.release.clone().unwrap_or_default());
            cells[2] = theme.gateway(screen, report);
            cells[3] = Span::raw(counts.runs.to_string());
            cells[4] = theme.number(counts.running - counts.cut_off, theme.active);
            cells[5] = theme.number(outline.failed_runs, theme.suspect);
            cells[6] = theme.number(counts.suspect, theme.suspect);
            cells[7] = theme.number(counts.stranded, theme.stranded);
            cells[8] = theme.cost(outline.total);
        }
        table.put(canvas, area, cells.map(Line::from));
    });
}

fn worst(report: &crate::model::Report) -> Verdict {
    report
        .findings
        .first()
        .map_or(Verdict::Ok, |finding| finding.verdict)
}

fn data(theme: &Theme, screen: &Screen, source_state: &SourceState) -> Span<'static> {
    match (&source_state.failure, &source_state.outline) {
        (Some(failure), read) => {
            let state = if read.is_some() { "STALE" } else { "UNREAD" };
            styled(
                format!(
                    "{state} {}: {}",
                    ticking(screen.now - failure.since),
                    excerpt(&failure.cause, 200)
                ),
                theme.suspect,
            )
        }
        (None, None) => styled("reading", theme.active),
        (None, Some(_)) => theme.muted_text("fresh"),
    }
}

/// The line above a source's runs in a fleet.
pub fn heading(canvas: &mut Canvas, screen: &Screen, area: Rect, line: &ListLine) {
    let theme = canvas.theme;
    let source_state = &screen.lists.sources[line.source];
    canvas.buffer.set_style(area, theme.bar);
    let name = format!(
        "{} {}",
        if line.folded { "▸" } else { "■" },
        excerpt(&source_state.name, usize::from(area.width / 2))
    );
    let rest = inset(canvas.put(inset(area, 2), styled(name, theme.accent)), 2);
    let rest = Rect {
        width: rest.width + 3,
        ..rest
    }
    .intersection(area);
    let Some(report) = source_state.report() else {
        canvas.put(rest, data(theme, screen, source_state));
        return;
    };
    let context = report.context();
    let counts = report.counts;
    let verdict = match (counts.stranded, counts.suspect) {
        _ if counts.cut_off > 0 => styled(format!(" {} cut off ", counts.cut_off), theme.alarm),
        (0, 0) => Span::raw(""),
        (0, suspect) => styled(format!("{suspect} suspect"), theme.suspect),
        (stranded, _) => styled(format!("{stranded} stranded"), theme.stranded),
    };
    let rest = canvas.put_right(
        rest,
        joined(
            [
                verdict.into(),
                theme.muted_text(count(counts.runs, "run")).into(),
                source_state
                    .outline
                    .as_ref()
                    .and_then(|outline| activity::cost(outline.total))
                    .unwrap_or_default()
                    .into(),
            ],
            "  ",
        ),
    );
    let state = match source_state.failure {
        Some(_) => data(theme, screen, source_state).into(),
        None => joined(
            [
                theme
                    .muted_text(context.release.clone().unwrap_or_default())
                    .into(),
                theme.gateway(screen, report).into(),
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
pub fn describe(text_page: &mut TextPage, screen: &Screen, source: usize) -> Line<'static> {
    let theme = text_page.theme;
    let plain = Style::new();
    let source_state = &screen.lists.sources[source];
    if let Some(failure) = &source_state.failure {
        let state = if source_state.outline.is_some() {
            "Stale"
        } else {
            "Unread"
        };
        text_page.field(
            state,
            &format!(
                "for {}: {}",
                ticking(screen.now - failure.since),
                failure.cause
            ),
            theme.stranded,
        );
    }
    if let Some(report) = source_state.report() {
        let context = report.context();
        let counts = report.counts;
        let gateway = match &context.gateway {
            Gateway::Up { .. } if screen.is_demo => {
                "simulated, so remedies are edits that can be undone".into()
            }
            Gateway::Up { .. } if context.is_starting() => {
                "starting; it resumes runs once it is ready".into()
            }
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
            Gateway::NotNeeded => "none is needed".into(),
        };
        text_page.field("Gateway", &gateway, plain);
        if let Some(outage) = source_state
            .outline
            .as_ref()
            .and_then(|outline| outline.outage.as_ref())
        {
            text_page.field("Cut off", outage, theme.stranded);
        }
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
        text_page.field("Runs", &runs, plain);
        if let Some(usage) = source_state
            .outline
            .as_ref()
            .and_then(|outline| words::usage(outline.total))
        {
            text_page.field("Usage", &usage, plain);
        }
        let release = context
            .release
            .as_ref()
            .map_or_else(String::new, |release| format!("release {release}, "));
        text_page.field(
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
            .for_each(|why| text_page.field("No edits", why, theme.suspect));
        context
            .warnings
            .iter()
            .for_each(|warning| text_page.field("Warning", warning, theme.suspect));
    }
    styled(source_state.address.to_string(), plain.bold()).into()
}

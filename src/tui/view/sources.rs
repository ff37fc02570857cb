//! The Sources view: the state of each store or host, and the age of its data.

use ratatui::layout::Rect;

use super::canvas::{Canvas, inset, styled};
use super::table::{Column, ListTable, column};
use crate::model::Verdict;
use crate::present::facts::{Facts, Phrase, Tone};
use crate::present::words::{self, counted, excerpt, number, ticking};
use crate::present::{activity, source_facts};
use crate::support::text::count;
use crate::tui::layout::WIDE;
use crate::tui::model::Screen;
use crate::tui::model::source_state::{ListLine, SourceState};

const COLUMNS: [Column; 10] = [
    column("SOURCE", 14).growing(),
    column("RUNTIME", 19),
    column("GATEWAY", 16),
    column("RUNS", 5).right(),
    column("RUNNING", 7).right().shown_from(WIDE),
    column("FAILED", 6).right().shown_from(110),
    column("SUSPECT", 7).right().shown_from(WIDE),
    column("STRANDED", 8).right(),
    column("COST", 8).right().shown_from(118),
    column("DATA", 10).growing(),
];

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    let table = ListTable::new(area, COLUMNS);
    table.draw(canvas, &screen.lists.source_list, |canvas, area, line| {
        let mut cells = cells(screen, &screen.lists.sources[line.source]);
        // The end of a path tells it from the others, but a host's name is at the start.
        if screen.lists.sources[line.source].address.host.is_none() {
            cells[0].text = words::tail(&cells[0].text, table.cell(area, 0).width.into());
        }
        table.put_phrases(canvas, area, cells);
    });
}

fn cells(screen: &Screen, source_state: &SourceState) -> [Phrase; 10] {
    let Some(outline) = &source_state.outline else {
        let mut cells: [Phrase; 10] = Default::default();
        cells[0] = source_state.name.as_str().into();
        cells[9] = data(screen, source_state);
        return cells;
    };
    let worst = outline.report.findings.first();
    let counts = outline.counts;
    [
        Tone::from(worst.map_or(Verdict::Ok, |finding| finding.verdict)).of(&source_state.name),
        Tone::Quiet.of(source_facts::runtime(outline.report.context())),
        source_state.gateway(),
        counts.runs.to_string().into(),
        number(counts.running, Tone::Active),
        number(counts.failed, Tone::Warning),
        number(counts.suspect, Tone::Warning),
        number(counts.stranded, Tone::Bad),
        activity::cost_cell(outline.total),
        data(screen, source_state),
    ]
}

fn data(screen: &Screen, source_state: &SourceState) -> Phrase {
    match (&source_state.failure, &source_state.outline) {
        (Some(failure), read) => {
            let state = if read.is_some() { "STALE" } else { "UNREAD" };
            let age = ticking(screen.now - failure.since);
            Tone::Warning.of(format!("{state} {age}: {}", excerpt(&failure.cause, 1000)))
        }
        (None, None) => Tone::Active.of("reading"),
        (None, Some(_)) => Tone::Quiet.of("fresh"),
    }
}

/// The line above a source's runs, if there are several sources.
pub fn heading(canvas: &mut Canvas, screen: &Screen, area: Rect, line: &ListLine) {
    let theme = canvas.theme;
    let source_state = &screen.lists.sources[line.source];
    canvas.buffer.set_style(area, theme.bar);
    let mut place = inset(area, 1);
    let name = words::tail(&source_state.name, usize::from(area.width / 3));
    let mut title = if line.folded { " ▸ " } else { " ■ " }.to_owned();
    let mut state = Vec::new();
    match &source_state.outline {
        Some(outline) => {
            let counts = outline.counts;
            let trouble = match counts {
                _ if counts.approvals > 0 && counts.stranded == 0 => {
                    counted(counts.approvals, "to approve", Tone::Warning)
                }
                _ if counts.cut_off > 0 => counted(counts.cut_off, "cut off", Tone::Bad),
                _ if counts.stranded > 0 => counted(counts.stranded, "stranded", Tone::Bad),
                _ => counted(counts.suspect, "suspect", Tone::Warning),
            };
            let runs = Tone::Quiet.of(count(counts.runs, "run"));
            let sessions = outline.report.sessions().len();
            let sessions = Tone::Quiet.of(if sessions > 0 && area.width >= WIDE {
                count(sessions, "session")
            } else {
                String::new()
            });
            let cost = activity::cost(outline.total).unwrap_or_default();
            place = canvas.put_right(
                place,
                theme.join([trouble, sessions, runs, cost.into()], "  "),
            );
            place.width = place.width.saturating_sub(2);
            title += &outline.report.context().runtime;
            state.push(Tone::Quiet.of(name));
        }
        None => title += &name,
    }
    if source_state.failure.is_some() || source_state.outline.is_none() {
        state.push(data(screen, source_state));
    } else {
        state.push(source_state.gateway());
    }
    let rest = canvas.put(place, styled(title + "  ", theme.accent));
    canvas.put(rest, theme.join(state, "  "));
}

pub fn facts(screen: &Screen, source: usize) -> Facts {
    let source_state = &screen.lists.sources[source];
    let mut facts = Facts::titled([Tone::Strong.of(source_state.address.to_string())]);
    if source_state.failure.is_some() {
        facts.text("Data", data(screen, source_state));
    }
    if let Some(outline) = &source_state.outline {
        source_facts::add_details(&mut facts, &outline.report, outline.counts, outline.total);
    }
    facts
}

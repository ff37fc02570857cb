//! The log view and the feed: one line for each call.

use ratatui::layout::Margin;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, inset, last_row, row};
use super::inspector;
use super::table::{Column, ListTable, column};
use crate::present::facts::{Phrase, Tone};
use crate::present::log_text;
use crate::present::words::excerpt;
use crate::support::text::count;
use crate::tui::layout::{Areas, LOG_LABEL_WIDTH};
use crate::tui::model::Screen;
use crate::tui::model::log::{CallLine, CallLineKind, LogView};

const MAX_TOOL_WIDTH: usize = 24;

pub fn draw(canvas: &mut Canvas, screen: &Screen, areas: &Areas, log_view: &LogView) {
    let theme = canvas.theme;
    canvas.frame(areas.body, theme.border);
    let area = areas.log();
    let title = match (&log_view.feed, screen.selected()) {
        (Some(feed), _) => {
            let name = Tone::Strong.of(excerpt(&feed.name, 40));
            theme.join([Tone::Quiet.of("feed of"), name], " ")
        }
        (None, Some(selected)) => inspector::title(theme, screen, selected),
        (None, None) => return canvas.put_in_middle(area, "This run is gone from the store."),
    };
    canvas.caption(
        row(areas.body, 0),
        title,
        theme.join(status(log_view), "  "),
    );
    let problem = theme.line(problem(log_view));
    canvas.caption(last_row(areas.body), problem, Line::default());
    let list = &log_view.list;
    if list.lines.is_empty() {
        return canvas.put_in_middle(area, why_empty(log_view));
    }

    let window = list.window(area.height.into());
    canvas.put_scrollbar(area, window.start, list.lines.len());
    // The cursor's mark stands in the frame's padding.
    let mut table_area = areas.body.inner(Margin::new(1, 1));
    table_area.width = table_area.width.saturating_sub(1);
    let table = ListTable::new(
        table_area,
        columns(log_view, &list.lines[window], area.width),
    );
    table.draw(canvas, list, |canvas, place, line| {
        let run = &log_view.runs[line.call.run];
        match (&line.kind, log_view.entry(line.call)) {
            (CallLineKind::Summary { is_unfolded }, Some(entry)) => {
                let report = screen.lists.sources[run.source].report();
                let now = report.map_or(screen.now, |report| screen.row_time_of(report));
                let words = log_text::words(entry, now);
                let fold = Tone::Quiet.of(if *is_unfolded { "▾" } else { "▸" });
                let cells = [
                    theme.join([fold, words.time], " "),
                    theme.line(Tone::Waiting.of(&run.name)),
                    theme.line(words.state),
                    theme.line(words.tool),
                    theme.join([words.what, words.result], " "),
                ];
                table.put(canvas, place, cells);
            }
            (CallLineKind::Text { label, text }, _) => {
                let label = theme.muted_text(format!("{label:>0$} │ ", LOG_LABEL_WIDTH - 3));
                canvas.put(inset(place, 1), vec![label, Span::raw(text)]);
            }
            (_, None) => {}
        }
    });
}

/// The columns fit the visible calls. The log of one run has no names.
fn columns(log_view: &LogView, visible: &[CallLine], width: u16) -> [Column; 5] {
    let calls = visible.iter().filter_map(|line| log_view.call(line.call));
    let tool = calls.map(|call| call.tool.len()).max().unwrap_or(0);
    let name = log_view.runs.iter().map(|run| run.name.width()).max();
    let name = (name.unwrap_or(0) as u16).min(width / 6).max(3);
    let is_feed = log_view.feed.is_some();
    [
        column("  TIME", 10),
        column("RUN", name).shown_from(if is_feed { 0 } else { u16::MAX }),
        column("STATE", 11),
        column("TOOL", tool.clamp(5, MAX_TOOL_WIDTH) as u16),
        column("ARGUMENTS → RESULT", width / 4).growing(),
    ]
}

fn status(log_view: &LogView) -> [Phrase; 2] {
    let search = log_view.search.input.value();
    let all = count(log_view.all_calls(), "call");
    let shown = if search.is_empty() {
        Tone::Quiet.of(all)
    } else {
        let matching = log_view.shown_calls();
        Tone::Strong.of(format!("/{} {matching} of {all}", excerpt(search, 20)))
    };
    if log_view.is_following {
        [shown, Tone::Active.of("following")]
    } else {
        [shown, Tone::Quiet.of("paused")]
    }
}

/// Says what is missing from the logs, if anything is.
fn problem(log_view: &LogView) -> Phrase {
    for run in &log_view.runs {
        let failure = run.last_read.as_ref().and_then(|read| read.as_ref().err());
        match (failure.or(run.log.notes.last()), &log_view.feed) {
            (Some(why), Some(_)) => return Tone::Warning.of(format!("{}: {why}", run.name)),
            (Some(why), None) => return Tone::Warning.of(why),
            (None, _) => {}
        }
    }
    let firsts = log_view.runs.iter().filter_map(|run| run.log.calls.first());
    match firsts.map(|call| call.number as usize).sum() {
        0 => Phrase::default(),
        dropped => Tone::Quiet.of(format!(
            "`unstrand logs` prints the {} before these",
            count(dropped, "call")
        )),
    }
}

fn why_empty(log_view: &LogView) -> &'static str {
    let runs = &log_view.runs;
    if runs.iter().any(|run| run.last_read.is_none()) {
        "Reading…"
    } else if log_view.all_calls() > 0 {
        "No call matches."
    } else if runs.iter().any(|run| matches!(run.last_read, Some(Err(_)))) {
        "The log cannot be read."
    } else if runs.iter().any(|run| !run.log.notes.is_empty()) {
        "No tool call could be read."
    } else {
        "No tool call so far. The detail's Transcript page has a run's text."
    }
}

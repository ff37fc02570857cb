//! The log view: one line for each of a run's tool calls.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, joined, last_row, row, styled};
use super::inspector;
use crate::model::activity::ToolCall;
use crate::present::activity;
use crate::present::words::excerpt;
use crate::support::clock::{Millis, time_of_day};
use crate::support::text::count;
use crate::tui::layout::{Areas, LOG_LABEL_WIDTH};
use crate::tui::model::Screen;
use crate::tui::model::log::{CallLineKind, LogView, result_of};
use crate::tui::theme::Theme;

const STATE_WIDTH: usize = 10;
const MAX_TOOL_WIDTH: usize = 24;

pub fn draw(canvas: &mut Canvas, screen: &Screen, areas: &Areas, log_view: &LogView) {
    let theme = canvas.theme;
    let inner = canvas.frame(areas.body, theme.border);
    let area = areas.log();
    let middle = row(area, usize::from(area.height / 2));
    let Some(selected) = screen.selected() else {
        return canvas.put_centred(middle, theme.muted_text("This run is gone from the store."));
    };
    canvas.caption(
        row(areas.body, 0),
        inspector::title(theme, screen, selected),
        status(theme, log_view),
    );
    canvas.caption(
        last_row(areas.body),
        problem(theme, log_view),
        Line::default(),
    );
    let list = &log_view.list;
    if list.lines.is_empty() {
        return canvas.put_centred(middle, theme.muted_text(why_empty(log_view)));
    }

    let window = list.window(area.height.into());
    let calls = list.lines[window.clone()]
        .iter()
        .filter_map(|line| log_view.call(line.call));
    let tool_width = calls
        .map(|call| call.tool.len())
        .max()
        .unwrap_or(0)
        .clamp(4, MAX_TOOL_WIDTH);
    let titles = format!(
        "  {:8}  {:STATE_WIDTH$}  {:tool_width$}  ARGUMENTS → RESULT",
        "TIME", "STATE", "TOOL"
    );
    canvas.put(inner, styled(titles, theme.muted.bold()));
    canvas.put_scrollbar(area, window.start, list.lines.len());
    for (offset, at) in window.enumerate() {
        let line = &list.lines[at];
        let place = row(area, offset);
        let text = match (&line.kind, log_view.call(line.call)) {
            (CallLineKind::Summary { is_unfolded }, Some(call)) => {
                let fold = theme.muted_text(if *is_unfolded { "▾ " } else { "▸ " });
                let summary = summary(theme, call, selected.now, tool_width, area.width.into());
                [fold].into_iter().chain(summary).collect()
            }
            (CallLineKind::Text { label, text }, _) => {
                let label = theme.muted_text(format!("{label:>0$} │ ", LOG_LABEL_WIDTH - 3));
                Line::from(vec![label, Span::raw(text)])
            }
            (_, None) => Line::default(),
        };
        canvas.put(place, text);
        if at == list.cursor && !place.is_empty() {
            canvas.highlight(Rect {
                x: place.x - 1,
                width: place.width + 1,
                ..place
            });
        }
    }
}

fn summary(
    theme: &Theme,
    call: &ToolCall,
    now: Millis,
    tool_width: usize,
    width: usize,
) -> Vec<Span<'static>> {
    let (state, tone) = activity::call_state(call, now);
    let time = call.at.map(time_of_day).unwrap_or_default();
    let mut spans = vec![
        theme.muted_text(format!("{time:8}  ")),
        styled(format!("{state:STATE_WIDTH$}  "), theme.tone(tone)),
        styled(
            format!("{:tool_width$}  ", excerpt(&call.tool, tool_width)),
            Style::new().bold(),
        ),
        Span::raw(excerpt(&call.arguments, width)),
    ];
    if let Some(result) = result_of(call)
        && !call.is_printed_output()
    {
        spans.push(theme.muted_text(format!(" → {}", excerpt(result, width))));
    }
    spans
}

fn status(theme: &Theme, log_view: &LogView) -> Line<'static> {
    let calls = &log_view.log.calls;
    let search = log_view.search.input.value();
    let all = count(calls.len(), "call");
    let shown = if search.is_empty() {
        theme.muted_text(all)
    } else {
        styled(
            format!(
                "/{} {} of {all}",
                excerpt(search, 20),
                log_view.shown_calls()
            ),
            theme.accent,
        )
    };
    let following = if log_view.is_following {
        styled("following", theme.active)
    } else {
        theme.muted_text("paused")
    };
    joined([shown.into(), following.into()], "  ")
}

/// Says what is missing from the log, if anything is.
fn problem(theme: &Theme, log_view: &LogView) -> Line<'static> {
    let dropped = log_view
        .log
        .calls
        .first()
        .map_or(0, |call| call.number as usize);
    if let Some(Err(why)) = &log_view.last_read {
        styled(why.clone(), theme.suspect).into()
    } else if let Some(note) = log_view.log.notes.last() {
        styled(note.clone(), theme.suspect).into()
    } else if dropped > 0 {
        theme
            .muted_text(format!(
                "`unstrand logs` prints the {} before these",
                count(dropped, "call")
            ))
            .into()
    } else {
        Line::default()
    }
}

fn why_empty(log_view: &LogView) -> &'static str {
    match log_view.last_read {
        None => "Reading…",
        Some(Err(_)) => "The log cannot be read.",
        Some(Ok(())) if !log_view.log.calls.is_empty() => "No call matches.",
        Some(Ok(())) if !log_view.log.notes.is_empty() => "No tool call could be read.",
        Some(Ok(())) => "No tool call so far. The detail's Transcript page has the run's text.",
    }
}

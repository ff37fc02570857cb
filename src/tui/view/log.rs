//! The log view and the feed: one line for each call.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, last_row, row, styled};
use super::inspector;
use crate::model::activity::LogEntry;
use crate::present::facts::{Phrase, Tone};
use crate::present::words::{excerpt, padded};
use crate::present::{activity, log_text};
use crate::support::clock::{Millis, time_of_day};
use crate::support::text::count;
use crate::tui::layout::{Areas, LOG_LABEL_WIDTH};
use crate::tui::model::Screen;
use crate::tui::model::log::{CallLine, CallLineKind, LogView, result_of};

const STATE_WIDTH: usize = 11;
const MAX_TOOL_WIDTH: usize = 24;

/// The widths of the columns that fit the visible calls. The log of one run has no names.
#[derive(Clone, Copy)]
struct LogWidths {
    name: usize,
    tool: usize,
    all: usize,
}

pub fn draw(canvas: &mut Canvas, screen: &Screen, areas: &Areas, log_view: &LogView) {
    let theme = canvas.theme;
    let inner = canvas.frame(areas.body, theme.border);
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
    let widths = widths(log_view, &list.lines[window.clone()], area.width.into());
    let titles = [
        padded("TIME", 8),
        padded("RUN", widths.name),
        padded("STATE", STATE_WIDTH),
        padded("TOOL", widths.tool),
        "ARGUMENTS → RESULT".into(),
    ];
    let mut titles = theme.join(titles.map(Phrase::from), "  ");
    titles.spans.insert(0, Span::raw("  "));
    canvas.put(inner, titles.style(theme.muted.bold()));
    canvas.put_scrollbar(area, window.start, list.lines.len());
    for (offset, at) in window.enumerate() {
        let line = &list.lines[at];
        let run = &log_view.runs[line.call.run];
        let place = row(area, offset);
        match (&line.kind, log_view.entry(line.call)) {
            (CallLineKind::Summary { is_unfolded }, Some(entry)) => {
                let report = screen.lists.sources[run.source].report();
                let now = report.map_or(screen.now, |report| screen.row_time_of(report));
                let fold = theme.muted_text(if *is_unfolded { "▾ " } else { "▸ " });
                let rest = canvas.put(place, fold);
                let phrases = summary(entry, &run.name, now, widths);
                let rest = canvas.put(rest, theme.join(phrases, "  "));
                if let LogEntry::Tool(call) = entry
                    && let Some(result) = result_of(call).filter(|_| !call.is_printed_output())
                {
                    let result = format!(" → {}", excerpt(result, widths.all));
                    canvas.put(rest, styled(result, theme.muted));
                }
            }
            (CallLineKind::Text { label, text }, _) => {
                let label = theme.muted_text(format!("{label:>0$} │ ", LOG_LABEL_WIDTH - 3));
                canvas.put(place, vec![label, Span::raw(text)]);
            }
            (_, None) => {}
        }
        if at == list.cursor && !place.is_empty() {
            canvas.highlight(Rect {
                x: place.x - 1,
                width: place.width + 1,
                ..place
            });
        }
    }
}

fn widths(log_view: &LogView, visible: &[CallLine], all: usize) -> LogWidths {
    let calls = visible.iter().filter_map(|line| log_view.call(line.call));
    let tool = calls.map(|call| call.tool.len()).max().unwrap_or(0);
    let names = log_view.runs.iter().map(|run| run.name.width());
    let name = match log_view.feed {
        Some(_) => names.max().unwrap_or(0).min(all / 6).max(3),
        None => 0,
    };
    LogWidths {
        name,
        tool: tool.clamp("model".len(), MAX_TOOL_WIDTH),
        all,
    }
}

fn summary(entry: LogEntry, run: &str, now: Millis, widths: LogWidths) -> [Phrase; 5] {
    let (state, tool, arguments) = match entry {
        LogEntry::Tool(call) => {
            let (state, tone) = activity::call_state(call, now);
            let arguments = call.detail.as_deref().unwrap_or(&call.arguments);
            let tool = Tone::Strong.of(padded(&call.tool, widths.tool));
            (tone.of(state), tool, excerpt(arguments, widths.all).into())
        }
        LogEntry::Model(call) => {
            let tone = if call.error.is_some() {
                Tone::Warning
            } else {
                Tone::Quiet
            };
            let state = tone.of(log_text::model_state(call, now));
            (
                state,
                tone.of(padded("model", widths.tool)),
                tone.of(log_text::model_words(call)),
            )
        }
    };
    [
        Tone::Quiet.of(padded(&entry.at().map(time_of_day).unwrap_or_default(), 8)),
        Tone::Waiting.of(padded(run, widths.name)),
        state.tone.of(format!("{:STATE_WIDTH$}", state.text)),
        tool,
        arguments,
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

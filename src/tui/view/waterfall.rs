//! The Waterfall view: the runs over time. Each session has its own time scale.
//!
//! If runs worked for seconds and were then stuck for an hour, the work would be too narrow to see.
//! So the scale ends at the last recorded event, and the time since then is a short tail that is
//! not to scale.

use std::ops::Range;

use ratatui::layout::Rect;
use ratatui::style::Style;

use super::canvas::{Canvas, fitted, styled};
use super::table::{Column, ListTable, column};
use super::{placeholder, tree};
use crate::history::{MomentKind, RunHistory, RunTransition};
use crate::model::trace::{TimeSpan, TracedRun};
use crate::model::{Report, Verdict};
use crate::present::facts::{Facts, Tone};
use crate::present::outline::OutlineNode;
use crate::present::{activity, cells, trace_facts, words};
use crate::support::clock::{Millis, time_of_day};
use crate::tui::action::Tab;
use crate::tui::model::Screen;
use crate::tui::model::last_remedy;
use crate::tui::model::source_state::ListLine;
use crate::tui::model::trace::MAX_TRACED_RUNS;

fn columns(width: u16) -> [Column; 5] {
    [
        column("RUN", (width / 5).clamp(22, 40)),
        column("TOOK", 8).right(),
        column("TIME", 34).growing().chart(),
        column("VERDICT", 12),
        column("COST", 8).right().shown_from(110),
    ]
}

const RUN: usize = 0;
const TOOK: usize = 1;
const TIME: usize = 2;
const VERDICT: usize = 3;
const COST: usize = 4;
/// The axis has a mark about this often.
const CELLS_PER_MARK: u16 = 14;
/// A narrow screen leaves out the last entries.
const LEGEND: [(&str, Tone); 8] = [
    ("▒ model", Tone::Good),
    ("▇ tool", Tone::Active),
    ("▄ ran", Tone::Quiet),
    ("─ queued", Tone::Waiting),
    ("╌ waiting", Tone::Waiting),
    ("◆ yielded", Tone::Waiting),
    ("+ remedy", Tone::Good),
    ("· delivering", Tone::Quiet),
];
/// The part of a bar that is not to scale has at most this many cells.
const MAX_TAIL: u16 = 24;

/// This many lines above and below the screen count towards a scale, so that scrolling does not
/// change it.
const SCALE_MARGIN: usize = 200;

struct TimeScale {
    time: Range<Millis>,
    /// The cells that are to scale. The rest of a row is the tail.
    cells: u16,
}

impl TimeScale {
    fn cell(&self, at: Millis) -> u16 {
        let share = (at - self.time.start) as f64 / (self.time.end - self.time.start).max(1) as f64;
        (share.clamp(0.0, 1.0) * f64::from(self.cells.saturating_sub(1))).round() as u16
    }
}

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    let theme = canvas.theme;
    let table = ListTable::new(area, columns(area.width));
    let list = &screen.lists.tree;
    let window = list.window(usize::from(area.height.saturating_sub(1)));
    let around =
        window.start.saturating_sub(SCALE_MARGIN)..list.lines.len().min(window.end + SCALE_MARGIN);
    let mut times = session_times(screen, &list.lines[around.clone()])
        .into_iter()
        .skip(window.start - around.start);
    table.draw(canvas, list, |canvas, area, line| {
        let (Some(time), Some((outline, node))) = (times.next(), screen.lists.node(line)) else {
            return tree::heading(canvas, screen, area, line);
        };
        let track = table.cell(area, TIME);
        let now = screen.row_time_of(&outline.report);
        let scale = TimeScale {
            cells: track.width - MAX_TAIL.min(track.width / 4),
            time,
        };
        let name = table.cell(area, RUN);
        canvas.put(name, tree::name(theme, outline, node, line, name.width));
        canvas.put_right(
            table.cell(area, COST),
            theme.span(activity::cost_cell(outline.total_of(node))),
        );
        if node.is_run() || node.has_own_row() && node.verdict != Verdict::Ok {
            let verdict = tree::verdict(screen, line.source, &outline.report, node.row);
            canvas.put(table.cell(area, VERDICT), theme.span(verdict));
        }
        if !has_bar(node) {
            if node.is_root() && !line.folded && scale.time.end > 0 {
                axis(canvas, track, &scale, now);
            }
            return;
        }
        tree::mark(canvas, screen, area, line);
        let row = &outline.report.rows[node.row];
        let traced = screen.trace.run(line.source, &row.run.id);
        let took = if node.is_run() {
            row.duration(now)
        } else {
            Some(scale.time.end - scale.time.start)
        };
        let took = took.map(words::exact).unwrap_or_default();
        let took = if traced.is_some_and(|run| run.spans.iter().any(|span| span.critical)) {
            Tone::Strong.of(format!("* {took}"))
        } else {
            took.into()
        };
        canvas.put_right(table.cell(area, TOOK), theme.span(took));
        let history = history_of(screen, line, &row.run.id);
        if let Some(history) = history {
            earlier_turns(canvas, track, &scale, history);
        }
        bar(canvas, track, &scale, &outline.report, node, now);
        if let Some(traced) = traced {
            let is_working = row.run.is_live() && row.cut_off_at.is_none();
            spans(canvas, track, &scale, traced, is_working);
        }
        if let Some(history) = history {
            past_incidents(canvas, track, &scale, history, row.settled);
        }
    });
    let titles = table.cell(super::canvas::row(area, 0), TIME);
    let legend = (1..)
        .zip(LEGEND)
        .map(|(order, (entry, tone))| (order, theme.line(tone.of(entry))));
    let room = usize::from(titles.width.saturating_sub(6));
    canvas.put_right(titles, fitted(legend.collect(), "  ", room));
    tree::trouble_out_of_view(canvas, screen, area);
    if list.lines.is_empty() {
        placeholder::empty_list(canvas, screen, area, "No runs yet.");
    }
}

/// A session with runs under it has their axis in place of a bar.
fn has_bar(node: &OutlineNode) -> bool {
    node.is_run() || (node.has_own_row() && node.runs_below == 0)
}

/// For each line, the time range that the runs of its session cover.
fn session_times(screen: &Screen, lines: &[ListLine]) -> Vec<Range<Millis>> {
    let is_in_session = |line: &ListLine| {
        screen
            .lists
            .node(line)
            .is_some_and(|(_, node)| !node.is_root())
    };
    let sessions = lines.chunk_by(|_, next| is_in_session(next));
    let times = sessions.flat_map(|session| {
        let spans = session.iter().filter_map(|line| run_time(screen, line));
        let time = spans.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end));
        std::iter::repeat_n(time.unwrap_or_default(), session.len())
    });
    times.collect()
}

fn history_of<'a>(screen: &'a Screen, line: &ListLine, id: &str) -> Option<&'a RunHistory> {
    screen.lists.sources[line.source].timelines.by_run.get(id)
}

/// The time from a run's first event to its last, or to the present while it works.
fn run_time(screen: &Screen, line: &ListLine) -> Option<Range<Millis>> {
    let (outline, node) = screen.lists.node(line).filter(|(_, node)| has_bar(node))?;
    let (report, index) = (&*outline.report, node.row);
    let row = &report.rows[index];
    let is_working = row.run.is_running() && row.verdict == Verdict::Ok;
    let mut start = row.run.first_created_at();
    let mut end = match row.cut_off_at {
        Some(at) => at,
        None if is_working => screen.row_time_of(report),
        None => activity::last_active_at(report, index).unwrap_or(row.run.last_moment()),
    };
    if let Some(history) = history_of(screen, line, &row.run.id) {
        start = history
            .moments
            .first()
            .map_or(start, |first| first.at.min(start));
        end = last_remedy(history).map_or(end, |remedy| remedy.at.max(end));
    }
    Some(start..end)
}

/// Draws the recorded turns. The run's record has only the last one, which is drawn over them.
fn earlier_turns(canvas: &mut Canvas, track: Rect, scale: &TimeScale, history: &RunHistory) {
    let theme = canvas.theme;
    let transitions: Vec<_> = history
        .moments
        .iter()
        .filter_map(|moment| match moment.kind {
            MomentKind::Transition(RunTransition::Delivered) => None,
            MomentKind::Transition(transition) => Some((scale.cell(moment.at), transition)),
            _ => None,
        })
        .collect();
    for (&(from, transition), &(until, next)) in transitions.iter().zip(transitions.iter().skip(1))
    {
        let (cells, symbol, style) = match transition {
            RunTransition::Created => (from..until, "─", theme.waiting),
            // Nobody recorded the yield between the two, so the length of the turn is unknown.
            RunTransition::Started if next == RunTransition::Resumed => {
                (from..until, "╌", theme.waiting)
            }
            RunTransition::Started | RunTransition::Resumed => {
                (from..until + 1, "▄", theme.waiting)
            }
            RunTransition::Yielded => (from + 1..until, "╌", theme.waiting),
            _ => continue,
        };
        canvas.fill(cells_of(track, cells), symbol, style);
    }
}

/// Draws the yields and the incidents that are over, and the remedies with who made the last and why.
fn past_incidents(
    canvas: &mut Canvas,
    track: Rect,
    scale: &TimeScale,
    history: &RunHistory,
    is_settled: bool,
) {
    let theme = canvas.theme;
    let mut open = None;
    for moment in &history.moments {
        match moment.kind {
            MomentKind::Opened { verdict, .. } => open = Some((scale.cell(moment.at), verdict)),
            MomentKind::Resolved { .. } => {
                if let Some((from, verdict)) = open.take() {
                    canvas.fill(
                        cells_of(track, from + 1..scale.cell(moment.at)),
                        "╌",
                        theme.tone(verdict),
                    );
                }
            }
            MomentKind::Transition(_) | MomentKind::Remedy(_) => {}
        }
    }
    for moment in &history.moments {
        let (symbol, style) = match moment.kind {
            MomentKind::Transition(RunTransition::Yielded) => ("◆", theme.waiting),
            MomentKind::Remedy(_) => ("+", theme.ok.bold()),
            _ => continue,
        };
        let cell = scale.cell(moment.at) + 1;
        canvas.fill(cells_of(track, cell..cell + 1), symbol, style);
    }
    if is_settled && let Some(remedy) = last_remedy(history) {
        let tail = cells_of(track, scale.cells + 2..track.width);
        canvas.put(tail, theme.muted_text(remedy.describe()));
    }
}

/// Draws the spans over the bar. Those off the critical path are dimmed.
fn spans(canvas: &mut Canvas, track: Rect, scale: &TimeScale, run: &TracedRun, is_working: bool) {
    // The trace is read again only when the run moves, so a span that was open is still open.
    let open = run
        .spans
        .iter()
        .rfind(|span| is_working && span.end == run.end);
    let open = open.map(|span| TimeSpan {
        end: span.end.max(scale.time.end),
        ..span.clone()
    });
    let by_cell = trace_facts::by_cell(
        run.spans.iter().chain(&open),
        &scale.time,
        scale.cells.into(),
    );
    for (cell, span) in (0..).zip(by_cell) {
        let Some(span) = span else { continue };
        let (symbol, tone) = trace_facts::symbol(span.kind);
        let tone = match span {
            _ if span.has_failed => Tone::Warning,
            _ if span.critical => tone,
            _ => Tone::Quiet,
        };
        canvas.fill(
            cells_of(track, cell..cell + 1),
            symbol,
            canvas.theme.tone(tone),
        );
    }
}

/// The pane of the waterfall: the swarm's critical path, and the spans of the selected row.
pub fn span_facts(screen: &Screen, width: u16) -> Option<Facts> {
    let (swarm, outline, node) = screen
        .lists
        .selected_swarm()
        .filter(|_| screen.tab == Tab::Waterfall)?;
    let mut facts = Facts::titled([Tone::Strong.of(outline.name(node))]);
    if outline.nodes[node].runs_below > MAX_TRACED_RUNS {
        let text =
            format!("Zoom into a part with at most {MAX_TRACED_RUNS} runs to see its spans.");
        facts.text("", Tone::Quiet.of(text));
        return screen.selected().is_none().then_some(facts);
    }
    let loaded = screen
        .trace
        .loaded
        .as_ref()
        .filter(|loaded| loaded.swarm == swarm)?;
    trace_facts::add_critical_path(&mut facts, &loaded.trace);
    if let Some(selected) = screen.selected() {
        facts.title = selected.shown().title();
        let traced = screen.trace.run(swarm.source, &selected.run().id)?;
        trace_facts::add_spans(&mut facts, traced, usize::from(width.saturating_sub(24)));
    }
    Some(facts)
}

fn cells_of(track: Rect, cells: Range<u16>) -> Rect {
    Rect {
        x: track.x + cells.start,
        width: cells.end.saturating_sub(cells.start),
        ..track
    }
    .intersection(track)
}

fn axis(canvas: &mut Canvas, track: Rect, scale: &TimeScale, now: Millis) {
    let theme = canvas.theme;
    let Range { start, end } = scale.time.clone();
    let scaled = cells_of(track, 0..scale.cells);
    let tail = cells_of(track, scale.cells..track.width);
    let label = |text: String| styled(text, Style::reset().patch(theme.text).patch(theme.muted));
    canvas.fill(scaled, "─", theme.border);
    let rest = canvas.put(scaled, label(format!("{} ", time_of_day(start))));
    let rest = canvas.put_right(rest, label(format!(" +{} ┤", words::exact(end - start))));
    for cell in (CELLS_PER_MARK..scale.cells).step_by(CELLS_PER_MARK.into()) {
        let offset = (end - start) * Millis::from(cell) / Millis::from(scale.cells - 1);
        let mark = format!("┬ +{} ", words::exact(offset));
        let place = cells_of(track, cell..cell + mark.chars().count() as u16);
        if place.right() <= rest.right() {
            canvas.put(place, label(mark));
        }
    }
    canvas.put_right(
        tail,
        label(if now > end {
            format!("{} ago", words::ticking(now - end))
        } else {
            "now".into()
        }),
    );
}

fn bar(
    canvas: &mut Canvas,
    track: Rect,
    scale: &TimeScale,
    report: &Report,
    node: &OutlineNode,
    now: Millis,
) {
    let theme = canvas.theme;
    let row = &report.rows[node.row];
    let run = &row.run;
    let state = cells::execution(&row.run);
    let mut stretch =
        |cells: Range<u16>, symbol, style| canvas.fill(cells_of(track, cells), symbol, style);
    let present = if now > scale.time.end {
        track.width
    } else {
        scale.cells
    };
    let waiting = if row.verdict == Verdict::Ok {
        theme.waiting
    } else {
        theme.tone(row.verdict)
    };
    let created = scale.cell(run.created_at);
    if run.is_session() {
        let ran = created..scale.cell(scale.time.end) + 1;
        return stretch(ran, "▄", theme.tone(state.tone));
    }
    let Some(started) = run.started_at().map(|at| scale.cell(at)) else {
        let end = run.ended_at().map_or(present, |at| scale.cell(at) + 1);
        return stretch(created..end, "─", waiting);
    };
    let last = match run.ended_at() {
        None if row.verdict == Verdict::Ok => scale.cell(row.cut_off_at.unwrap_or(now)),
        None => activity::last_active_at(report, node.row).map_or(started, |at| scale.cell(at)),
        Some(at) => scale.cell(at),
    };
    if let Some(delivered) = run.delivery.delivered_at {
        stretch(last..scale.cell(delivered) + 1, "·", theme.muted);
    }
    if run.is_yielded() && !row.settled || row.owed || row.verdict != Verdict::Ok {
        stretch(last..present, "╌", waiting);
    }
    stretch(created..started, "─", theme.waiting);
    stretch(started..last + 1, "▄", theme.tone(state.tone));
    if run.is_yielded() {
        stretch(last + 1..last + 2, "◆", waiting);
    }
}

//! The pane for the selected run: its finding or its task above, and panels below.

use ratatui::layout::{Constraint, Layout, Rect, Spacing};
use ratatui::style::Style;
use ratatui::text::Line;

use super::canvas::{Canvas, fitted, joined, last_row, row, styled};
use super::text_page::TextPage;
use crate::model::Needs;
use crate::present::facts::{Facts, Tone};
use crate::present::words::{self, excerpt};
use crate::present::{live_panels, panels};
use crate::tui::action::KeyAction;
use crate::tui::layout::WIDE;
use crate::tui::model::{Screen, SelectedRun};
use crate::tui::theme::Theme;

/// A panel needs its title and two lines.
const MIN_PANEL_HEIGHT: u16 = 3;
/// From this height, a live run has its four states under its live panels.
const TWO_ROWS_FROM: u16 = 16;
/// From this width, a live run has a panel for the runs that it waits for.
const PENDING_PANEL_FROM: u16 = 160;

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect, selected: SelectedRun) {
    let theme = canvas.theme;
    let inner = canvas.frame(area, theme.border);
    let mut summary = TextPage::new(theme, inner.width).with_name_width(7);
    summary.facts(&summary_facts(selected, summary.width));
    if inner.height < MIN_PANEL_HEIGHT + 2 {
        canvas.put_lines(inner, summary.cut_to(inner.height.into()));
    } else {
        let is_roomy = inner.height > 8;
        if is_roomy && let Some(Ok(command)) = screen.recovery(selected) {
            summary.line(theme.muted_text(format!("$ {command}")));
        }
        // A long explanation takes lines from the panels, so that its end is not cut off.
        let height = (summary.lines.len() as u16).clamp(2, inner.height - MIN_PANEL_HEIGHT);
        canvas.put_lines(inner, summary.cut_to(height.into()));
        let [_, below] =
            Layout::vertical([Constraint::Length(height + 1), Constraint::Fill(1)]).areas(area);
        draw_panels(canvas, below, selected);
    }
    canvas.caption(
        row(area, 0),
        title(theme, screen, selected),
        advice(theme, screen, selected),
    );
    let views = disagreement(theme, selected, area.width.saturating_sub(4));
    let place = views.unwrap_or_else(|| theme.join(selected.shown().place(), " "));
    canvas.caption(
        last_row(area),
        place,
        session_hints(theme, screen, selected),
    );
}

/// A live run shows what it does. Any other run shows its four states.
fn draw_panels(canvas: &mut Canvas, area: Rect, selected: SelectedRun) {
    let shown = selected.shown();
    let rows = if area.height >= TWO_ROWS_FROM { 2 } else { 1 };
    let places = Layout::vertical(vec![Constraint::Fill(1); rows])
        .spacing(Spacing::Overlap(1))
        .split(area);
    let Some(live) = live_panels::panels(shown, room(places[0])) else {
        return draw_panel_row(canvas, area, &panels::states(shown, room(area)), &[1; 4]);
    };
    let mut live = Vec::from(live);
    let has_pending = selected.report.rows[selected.row].pending_descendants > 0;
    if let Some(&lower) = places.get(1) {
        draw_panel_row(canvas, lower, &panels::states(shown, room(lower)), &[1; 4]);
    } else if has_pending && area.width >= PENDING_PANEL_FROM {
        live.push(panels::pending(shown, room(area)));
    }
    let weights = if area.width < WIDE {
        [15, 10, 14, 0]
    } else {
        [9, 6, 6, 5]
    };
    draw_panel_row(canvas, places[0], &live, &weights);
}

/// The number of lines inside a panel.
fn room(area: Rect) -> usize {
    usize::from(area.height.saturating_sub(2))
}

fn draw_panel_row(canvas: &mut Canvas, area: Rect, panels: &[Facts], weights: &[u16]) {
    let theme = canvas.theme;
    let title = |panel: &Facts| match &*panel.title[0].text {
        "Pending" if area.width >= 94 => "PENDING DESCENDANTS".into(),
        title => title.to_uppercase(),
    };
    let titles = Vec::from_iter(panels.iter().map(title));
    for (panel, inside) in panels.iter().zip(canvas.panels(area, &titles, weights)) {
        let mut page = TextPage::for_panel(theme, inside.width);
        page.facts(panel);
        canvas.put_lines(inside, page.cut_to(room(area)));
    }
}

pub fn title(theme: &Theme, screen: &Screen, selected: SelectedRun) -> Line<'static> {
    let host = &screen.lists.sources[selected.source].address.host;
    let mut phrases = Vec::from_iter(host.iter().map(|host| Tone::Quiet.of(excerpt(host, 20))));
    phrases.extend(selected.shown().title());
    if let Some(ack) = screen.ack(selected.source, selected.report, selected.row) {
        // The code comes last, because it is the first to be cut off.
        phrases.insert(phrases.len() - 1, Tone::Waiting.of(ack.word()));
    }
    theme.join(phrases, "  ")
}

fn advice(theme: &Theme, screen: &Screen, selected: SelectedRun) -> Line<'static> {
    let Some(finding) = selected.shown().finding() else {
        return Line::default();
    };
    if screen.lists.sources[selected.source].is_watched_only {
        return Line::default();
    }
    let mut what = finding.action.word().to_owned();
    if finding.index != selected.row {
        let cause = selected.report.run(finding.index);
        what += &format!(" {}", excerpt(cause.name(), 24));
    }
    let is_up = screen.accepts_calls(selected.source);
    what += match finding.needs {
        Ok(Needs::GatewayUp) if !is_up => " (needs the gateway)",
        Ok(Needs::GatewayDown) if is_up => " (staged)",
        Err(_) => return Line::default(),
        _ => "",
    };
    theme.hint(screen, KeyAction::Recommended, what)
}

/// The finding's explanation or, without a finding, the run's error, activity and task.
fn summary_facts(selected: SelectedRun, width: usize) -> Facts {
    let mut facts = Facts::default();
    if let Some(explanation) = selected.shown().explanation() {
        facts.text("", explanation);
        return facts;
    }
    selected.shown().add_state(&mut facts);
    let remedy = selected.last_remedy();
    facts.each("Remedy", remedy.map(|last| Tone::Good.of(last.describe())));
    if let Some(task) = selected.task().filter(|task| !task.is_empty()) {
        facts.line("Task", [words::excerpt(task, width).into()]);
    }
    if let Some(Err(why)) = selected.detail {
        facts.text("Unread", Tone::Warning.of(why));
    }
    facts
}

/// What the runtime's own views say. Views that agree add nothing to the panels, and are left out.
fn disagreement(theme: &Theme, selected: SelectedRun, width: u16) -> Option<Line<'static>> {
    let (answers, true) = selected.shown().own_views() else {
        return None;
    };
    let who = format!("{} says", selected.report.context().runtime);
    let mut parts = vec![(1, styled(who, Style::new()).into())];
    parts.extend(answers.into_iter().map(|answer| (0, theme.line(answer))));
    Some(fitted(parts, "  ", width.into()))
}

fn session_hints(theme: &Theme, screen: &Screen, selected: SelectedRun) -> Line<'static> {
    let mut hints = Vec::new();
    if screen.resume_command(selected).is_some() {
        hints.push(theme.hint(screen, KeyAction::CopyResume, "copy resume"));
    }
    if screen.terminal_process(selected).is_some() {
        hints.push(theme.hint(screen, KeyAction::JumpToPane, "tmux"));
    }
    joined(hints, "  ")
}

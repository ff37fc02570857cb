//! The parts of a line that the views of runs share: the tree's lines, the name, the mark and the verdict.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, inset, joined, styled};
use super::{sources, words};
use crate::model::Report;
use crate::present::cells;
use crate::present::outline::{NodeKind, Outline, OutlineNode};
use crate::support::text::count;
use crate::tui::action::KeyAction;
use crate::tui::model::Screen;
use crate::tui::model::source_state::{ListItem, ListLine};
use crate::tui::theme::Theme;

/// The verdict of an acknowledged finding keeps its word and loses its colour.
pub fn verdict(
    theme: &Theme,
    screen: &Screen,
    source: usize,
    report: &Report,
    row: usize,
) -> Span<'static> {
    let cell = cells::verdict(report, row, screen.row_time_of(report));
    let finding = report.finding_of(row);
    match finding.and_then(|finding| screen.ack(source, report, finding)) {
        Some(_) => theme.muted_text(format!("✓ {}", cell.text)),
        None => theme.cell(cell),
    }
}

pub fn mark(canvas: &mut Canvas, screen: &Screen, area: Rect, line: &ListLine) {
    let marks = &screen.lists.sources[line.source].marks;
    if let Some((report, row)) = screen.lists.run(line)
        && marks.contains(&report.run(row).id)
    {
        canvas.put(inset(area, 1), styled("●", canvas.theme.accent));
    }
}

/// A node's name, after the lines of the tree.
pub fn name(
    theme: &Theme,
    outline: &Outline,
    node: &OutlineNode,
    line: &ListLine,
    width: u16,
) -> Line<'static> {
    let row = &outline.report.rows[node.row];
    let mut spans = match &node.kind {
        NodeKind::Session(_) => vec![
            theme.muted_text(if line.folded { "▸ " } else { "▾ " }),
            styled(words::session(&row.run.requester), Style::new().bold()),
        ],
        NodeKind::Group(group) => vec![
            styled(rails(node, line, width), theme.border),
            theme.muted_text("group "),
            styled(words::excerpt(&group.name, 120), Style::new().bold()),
        ],
        NodeKind::Run => {
            let style = if row.settled && !row.run.has_failed() {
                theme.muted
            } else {
                theme.verdict(node.verdict)
            };
            vec![
                styled(rails(node, line, width), theme.border),
                styled(words::name(&row.run), style),
            ]
        }
    };
    if line.folded {
        spans.push(theme.muted_text(format!(" +{}", node.runs_below)));
    }
    spans.into()
}

/// The lines of the tree in front of a node. They take at most half of `width`, so a very deep
/// node shows its depth instead.
fn rails(node: &OutlineNode, line: &ListLine, width: u16) -> String {
    let max_depth = u32::from(width / 4).max(2);
    let continues = |level: u32| {
        line.rails
            .checked_shr(level)
            .is_some_and(|rails| rails & 1 == 1)
    };
    let mut rails: String = if node.depth > max_depth {
        let room = 2 * (max_depth as usize - 1);
        format!("{:<room$}", format!("·{}", node.depth))
    } else {
        (1..node.depth)
            .map(|level| if continues(level) { "│ " } else { "  " })
            .collect()
    };
    rails.push(if continues(node.depth) { '├' } else { '╰' });
    rails.push(if line.folded { '▸' } else { ' ' });
    rails
}

/// Draws a line that is not a node: a source's heading, or the count of the hidden settled runs.
pub fn heading(canvas: &mut Canvas, screen: &Screen, area: Rect, line: &ListLine) {
    if line.item == ListItem::Source {
        return sources::heading(canvas, screen, area, line);
    }
    let theme = canvas.theme;
    let source_state = &screen.lists.sources[line.source];
    let hidden = source_state
        .report()
        .map_or(0, |report| report.runs().len() - source_state.matching_runs);
    let settled = theme.muted_text(format!("▸ {}", count(hidden, "settled run")));
    let hint = theme.hint(screen, KeyAction::ShowSettled, "shows them");
    canvas.put(inset(area, 2), joined([settled.into(), hint], "   "));
}

//! The parts of a line that the views of runs share: the tree's lines, the name, the mark and the verdict.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

use super::canvas::{Canvas, inset, joined, row, styled};
use super::sources;
use crate::model::{Report, Verdict};
use crate::present::facts::{Phrase, Tone};
use crate::present::order::Urgency;
use crate::present::outline::{NodeKind, Outline, OutlineNode};
use crate::present::{cells, words};
use crate::support::text::count;
use crate::tui::action::KeyAction;
use crate::tui::model::Screen;
use crate::tui::model::source_state::{ListItem, ListLine};
use crate::tui::theme::Theme;

/// The verdict of an acknowledged finding or failure keeps its word and loses its colour.
pub fn verdict(screen: &Screen, source: usize, report: &Report, row: usize) -> Phrase {
    let cell = cells::verdict(report, row, screen.row_time_of(report));
    match screen.ack(source, report, row) {
        Some(_) => Tone::Quiet.of(format!("✓ {}", cell.text)),
        None => cell.into(),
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
        NodeKind::Session | NodeKind::OutsideParent => {
            let name = match node.kind {
                NodeKind::Session => words::name(&row.run),
                _ => words::session(&row.run.requester),
            };
            let marker = match line.folded {
                _ if outline.order.is_flat() => "",
                true => "▸ ",
                false if node.runs_below == 0 => "• ",
                false => "▾ ",
            };
            let style = theme.tone(shown_verdict(node)).bold();
            vec![theme.muted_text(marker), styled(name, style)]
        }
        NodeKind::Group(group) => vec![
            styled(rails(node, line, width), theme.border),
            theme.muted_text("group "),
            styled(words::excerpt(&group.name, 120), Style::new().bold()),
        ],
        NodeKind::Run => {
            let style = if row.settled && !row.run.has_failed() {
                theme.muted
            } else {
                theme.tone(shown_verdict(node))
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

/// An abandoned run does not ask for attention.
fn shown_verdict(node: &OutlineNode) -> Verdict {
    if node.urgency >= Urgency::Suspect {
        node.verdict
    } else {
        Verdict::Ok
    }
}

/// The lines of the tree in front of a node. They take at most half of `width`, so a very deep
/// node shows its depth instead.
fn rails(node: &OutlineNode, line: &ListLine, width: u16) -> String {
    if node.is_root() {
        return String::new();
    }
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
    let mut hidden = Vec::new();
    if let Some(report) = source_state.report() {
        let runs = report.runs().len() - source_state.matching_runs;
        let sessions = report.sessions().len() - source_state.matching_sessions;
        hidden.extend((runs > 0).then(|| count(runs, "settled run")));
        hidden.extend((sessions > 0).then(|| count(sessions, "older session")));
    }
    let settled = theme.muted_text(format!("▸ {}", hidden.join(", ")));
    let hint = theme.hint(screen, KeyAction::ShowSettled, "shows them");
    canvas.put(inset(area, 2), joined([settled.into(), hint], "   "));
}

/// Names the approvals and strands above and below the visible rows, on the first and the last
/// row. The cursor keeps a distance of one row from an edge that has more rows behind it.
pub fn trouble_out_of_view(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    let lists = &screen.lists;
    let window = lists
        .tree
        .window(usize::from(area.height.saturating_sub(1)));
    if window.len() <= 4 {
        return;
    }
    let trouble = &lists.trouble;
    let above = &trouble[..trouble.partition_point(|&at| at <= window.start)];
    if above.first().is_some_and(|&at| at < window.start) {
        trouble_line(canvas, screen, row(area, 1), "↑", above);
    }
    let below = &trouble[trouble.partition_point(|&at| at + 1 < window.end)..];
    if below.last().is_some_and(|&at| at >= window.end) {
        trouble_line(canvas, screen, row(area, window.len()), "↓", below);
    }
}

fn trouble_line(canvas: &mut Canvas, screen: &Screen, area: Rect, arrow: &str, lines: &[usize]) {
    const NAMED: usize = 8;
    let theme = canvas.theme;
    let lists = &screen.lists;
    let runs = lines.iter().take(NAMED);
    let mut rows: Vec<_> = runs
        .filter_map(|&at| lists.run(&lists.tree.lines[at]))
        .map(|(report, row)| &report.rows[row])
        .collect();
    rows.sort_by_key(|row| Urgency::of(row) != Urgency::Approval);
    let names = rows
        .iter()
        .map(|row| Tone::from(row.verdict).of(words::name(&row.run)));
    let verb = if lines.len() == 1 { "needs" } else { "need" };
    canvas.clear(area);
    canvas.buffer.set_style(area, theme.bar);
    let lead = format!(" {arrow} {} {verb} you: ", lines.len());
    let rest = canvas.put(inset(area, 1), styled(lead, theme.stranded));
    let mut rest = canvas.put_right(rest, theme.hint(screen, KeyAction::NextStranded, "next"));
    rest.width = rest.width.saturating_sub(2);
    canvas.put(rest, theme.join(names, ", "));
}

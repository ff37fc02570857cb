//! The tree of runs, with the four states side by side.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, inset, joined, styled};
use super::table::{Column, ListTable, column};
use super::{placeholder, sources, words};
use crate::model::{Report, Verdict};
use crate::present::cells;
use crate::present::cells::Tone;
use crate::support::text::{count, span};
use crate::tui::action::KeyAction;
use crate::tui::model::Screen;
use crate::tui::model::outline::{Outline, OutlineNode};
use crate::tui::model::source_state::{ListItem, ListLine};
use crate::tui::theme::Theme;

const COLUMNS: [Column; 9] = [
    column("RUN", 21).growing(),
    column("EXECUTION", 12),
    column("COMPLETION", 12),
    column("INBOX", 7).growing(),
    column("PENDING", 7).right(),
    column("VERDICT", 14),
    column("FINDING", 20).shown_from(118),
    column("AGE", 4).right().shown_from(132),
    column("ID", 8).shown_from(150),
];

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    let theme = canvas.theme;
    let table = ListTable::new(area, COLUMNS);
    table.draw(canvas, &screen.lists.tree, |canvas, area, line| {
        let Some((outline, node)) = screen.lists.node(line) else {
            return heading(canvas, screen, area, line);
        };
        // A session has no execution or completion, so its key takes their place.
        let place = table
            .cell(area, 0)
            .union(table.cell(area, if node.is_session() { 2 } else { 0 }));
        let name = name(theme, outline, node, line, place.width);
        if node.is_session() {
            let session = &outline.sessions[&outline.report.run(node.row).requester];
            let mut cells: [Line; 9] = Default::default();
            if session.inbox.tone != Tone::Quiet {
                cells[3] = theme.cell(session.inbox.clone()).into();
            }
            if session.pending > 0 {
                cells[4] = styled(session.pending.to_string(), theme.waiting).into();
            }
            cells[5] = hidden(theme, node, line).into();
            table.put(canvas, area, cells);
            canvas.put(place, name);
        } else {
            mark(canvas, screen, area, line);
            table.put(
                canvas,
                area,
                states(theme, screen, line, &outline.report, node, name),
            );
        }
        if screen.lists.sources[line.source].trouble.is_some() {
            canvas.buffer.set_style(area, theme.muted.not_bold());
        }
    });
    if screen.lists.tree.lines.is_empty() {
        placeholder::empty_list(
            canvas,
            screen,
            area,
            unread(screen).unwrap_or("No runs yet. They appear here as agents spawn them."),
        );
    }
}

/// Says so where a list is empty only because its source has never been read.
pub fn unread(screen: &Screen) -> Option<&'static str> {
    screen
        .lists
        .sources
        .iter()
        .all(|source_state| source_state.outline.is_none())
        .then_some("Nothing could be read yet.")
}

fn states(
    theme: &Theme,
    screen: &Screen,
    line: &ListLine,
    report: &Report,
    node: &OutlineNode,
    name: Line<'static>,
) -> [Line<'static>; 9] {
    let row = &report.rows[node.row];
    let now = screen.time_of(report);
    let execution = cells::execution(&row.run);
    let word = if row.run.is_unended() {
        words::ticking
    } else {
        span
    };
    let took = row.run.duration(now).map_or_else(String::new, word);
    let took = theme.muted_text(format!(
        "{took:>width$}",
        width = 12_usize.saturating_sub(execution.text.len())
    ));
    let verdict = match hidden(theme, node, line) {
        below if node.worst > node.verdict && line.folded => below,
        _ => verdict(theme, screen, line.source, report, node.row),
    };
    [
        name,
        vec![theme.cell(execution), took].into(),
        theme.cell(cells::completion(&row.run)).into(),
        theme.cell(cells::inbox(report, node.row, now)).into(),
        theme
            .number(row.pending_descendants as usize, theme.waiting)
            .into(),
        verdict.into(),
        theme
            .muted_text(row.code.map_or("", |code| code.name()))
            .into(),
        theme
            .muted_text(words::ticking(now - row.run.created_at))
            .into(),
        theme
            .muted_text(row.run.id.chars().take(8).collect::<String>())
            .into(),
    ]
}

/// An acknowledged finding keeps its word and loses its colour.
pub fn verdict(
    theme: &Theme,
    screen: &Screen,
    source: usize,
    report: &Report,
    row: usize,
) -> Span<'static> {
    let cell = cells::verdict(report, row, screen.time_of(report));
    match report
        .finding_of(row)
        .and_then(|finding| screen.ack(source, finding))
    {
        Some(_) => theme.muted_text(format!("✓ {}", cell.text)),
        None => theme.cell(cell),
    }
}

/// A fold never hides a fault.
fn hidden(theme: &Theme, node: &OutlineNode, line: &ListLine) -> Span<'static> {
    match node.worst {
        worst if line.folded && worst > Verdict::Ok => {
            styled(format!("▸ {}", worst.word()), theme.verdict(worst))
        }
        _ => Span::raw(""),
    }
}

pub fn mark(canvas: &mut Canvas, screen: &Screen, area: Rect, line: &ListLine) {
    let marks = &screen.lists.sources[line.source].marks;
    if screen
        .lists
        .run(line)
        .is_some_and(|(report, row)| marks.contains(&report.run(row).id))
    {
        canvas.put(inset(area, 1), styled("●", canvas.theme.accent));
    }
}

/// A node's name behind the rails of the tree. Rails never take more than half of the column.
pub fn name(
    theme: &Theme,
    outline: &Outline,
    node: &OutlineNode,
    line: &ListLine,
    width: u16,
) -> Line<'static> {
    let run = outline.report.run(node.row);
    let folded = theme.muted_text(if line.folded {
        format!(" +{}", outline.below(node))
    } else {
        String::new()
    });
    if node.is_session() {
        let fold = theme.muted_text(if line.folded { "▸ " } else { "▾ " });
        let key = words::session(&run.requester);
        let whole = run.requester.starts_with("agent:") && width > 40;
        return vec![
            fold,
            theme.muted_text(if whole { "agent:" } else { "" }),
            styled(key, Style::new().bold()),
            folded,
        ]
        .into();
    }
    let depth = node.depth;
    let room = u32::from(width / 4).max(2);
    let goes_on = |level: u32| {
        line.rails
            .checked_shr(level)
            .is_some_and(|rails| rails & 1 == 1)
    };
    let mut rails: String = match depth {
        _ if depth > room => format!(
            "{:<width$}",
            format!("·{depth}"),
            width = 2 * (room as usize - 1)
        ),
        _ => (1..depth)
            .map(|level| if goes_on(level) { "│ " } else { "  " })
            .collect(),
    };
    rails.push(if goes_on(depth) { '├' } else { '╰' });
    rails.push(if line.folded { '▸' } else { ' ' });
    let settled = outline.report.rows[node.row].settled;
    let style = if settled {
        theme.muted
    } else {
        theme.verdict(node.verdict)
    };
    vec![
        styled(rails, theme.border),
        styled(words::name(run), style),
        folded,
    ]
    .into()
}

/// A line that is not in the tree: a source's heading, or the history that is folded away.
pub fn heading(canvas: &mut Canvas, screen: &Screen, area: Rect, line: &ListLine) {
    let theme = canvas.theme;
    let source_state = &screen.lists.sources[line.source];
    if line.item == ListItem::Source {
        return sources::heading(canvas, screen, area, line);
    }
    let hidden = source_state
        .report()
        .map_or(0, |report| report.rows.len() - source_state.matching_runs);
    let settled = theme.muted_text(format!("▸ {}", count(hidden, "settled run")));
    canvas.put(
        inset(area, 2),
        joined(
            [
                settled.into(),
                theme.hint(screen, KeyAction::ShowSettled, "shows history"),
            ],
            "   ",
        ),
    );
}

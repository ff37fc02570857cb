//! The Runs view: the tree of runs, with their four states, their activity and their cost.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, joined, styled};
use super::table::{Column, ListTable, column};
use super::{placeholder, tree, words};
use crate::model::{Execution, Report, Verdict};
use crate::present::outline::{GroupSummary, NodeKind, Outline, OutlineNode, SessionSummary};
use crate::present::state_words::{StateWord, Tone};
use crate::present::{activity, cells};
use crate::support::clock::{MINUTE, Millis};
use crate::support::text::span;
use crate::tui::model::Screen;
use crate::tui::model::source_state::ListLine;
use crate::tui::theme::Theme;

/// A running run that has shown no activity for this long gets a warning colour.
const QUIET_WARNING: Millis = 5 * MINUTE;
const EXECUTION_WIDTH: u16 = 12;
/// The activity has a column of its own on a screen that is at least this wide.
const DOING_FROM_WIDTH: u16 = 96;

// These are the positions of the columns in `columns` and in `RowCells`.
const RUN: usize = 0;
const EXECUTION: usize = 1;
const COMPLETION: usize = 2;
const INBOX: usize = 3;
const PENDING: usize = 4;
const VERDICT: usize = 5;
const DOING: usize = 6;
const LAST: usize = 7;
const TOKENS: usize = 8;
const COST: usize = 9;
const AGE: usize = 10;
const ID: usize = 11;
const COLUMN_COUNT: usize = 12;

type RowCells = [Line<'static>; COLUMN_COUNT];

fn columns(width: u16) -> [Column; COLUMN_COUNT] {
    // Without room for its own column, the activity replaces the verdict `ok`.
    let verdict = if width < DOING_FROM_WIDTH {
        "VERDICT, DOING"
    } else {
        "VERDICT"
    };
    [
        column("RUN", 21).growing(),
        column("EXECUTION", EXECUTION_WIDTH),
        column("COMPLETION", 12),
        column("INBOX", 7),
        column("PENDING", 7).right(),
        column(verdict, 14),
        column("DOING, PROBLEM", 15)
            .growing()
            .shown_from(DOING_FROM_WIDTH),
        column("LAST", 4).right().shown_from(102),
        column("TOKENS", 6).right().shown_from(132),
        column("COST", 7).right().shown_from(110),
        column("AGE", 4).right().shown_from(146),
        column("ID", 8).shown_from(156),
    ]
}

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    let table = ListTable::new(area, columns(area.width));
    table.draw(canvas, &screen.lists.tree, |canvas, area, line| {
        let Some((outline, node)) = screen.lists.node(line) else {
            return tree::heading(canvas, screen, area, line);
        };
        let row = TreeRow {
            theme: canvas.theme,
            screen,
            table: &table,
            area,
            line,
            outline,
            node,
            now: screen.row_time_of(&outline.report),
        };
        match &node.kind {
            NodeKind::Session(session) => row.draw_session(canvas, session),
            NodeKind::Group(group) => row.draw_group(canvas, group),
            NodeKind::Run => row.draw_run(canvas),
        }
        if screen.lists.sources[line.source].failure.is_some() {
            canvas.buffer.set_style(area, canvas.theme.muted.not_bold());
        }
    });
    if screen.lists.tree.lines.is_empty() {
        placeholder::empty_list(
            canvas,
            screen,
            area,
            "No runs yet. They appear here as agents spawn them.",
        );
    }
}

struct TreeRow<'a> {
    theme: &'a Theme,
    screen: &'a Screen,
    table: &'a ListTable<COLUMN_COUNT>,
    area: Rect,
    line: &'a ListLine,
    outline: &'a Outline,
    node: &'a OutlineNode,
    now: Millis,
}

impl TreeRow<'_> {
    fn draw_session(&self, canvas: &mut Canvas, session: &SessionSummary) {
        let mut cells = self.shared_cells();
        if session.inbox.word != StateWord::NothingOwed {
            cells[INBOX] = self.theme.cell(session.inbox.clone()).into();
        }
        if session.pending > 0 {
            cells[PENDING] = styled(session.pending.to_string(), self.theme.waiting).into();
        }
        self.table.put(canvas, self.area, cells);
        let place = self.columns(RUN, COMPLETION);
        canvas.put(place, self.name(place));
    }

    fn draw_group(&self, canvas: &mut Canvas, group: &GroupSummary) {
        let mut cells = self.shared_cells();
        let last_free = if cells[VERDICT].width() == 0 {
            VERDICT
        } else {
            PENDING
        };
        cells[RUN] = self.name(self.columns(RUN, RUN));
        self.table.put(canvas, self.area, cells);
        let counts = activity::group_progress(group.progress).into_iter();
        let progress = joined(counts.map(|count| self.theme.toned(count).into()), ", ");
        canvas.put(self.columns(EXECUTION, last_free), progress);
    }

    fn draw_run(&self, canvas: &mut Canvas) {
        let theme = self.theme;
        let report = &*self.outline.report;
        let index = self.node.row;
        let row = &report.rows[index];
        let mut cells = self.shared_cells();
        cells[RUN] = self.name(self.columns(RUN, RUN));
        cells[EXECUTION] = self.execution();
        cells[COMPLETION] = theme.cell(cells::completion(&row.run)).into();
        cells[INBOX] = theme.cell(cells::inbox(report, index, self.now)).into();
        cells[PENDING] = theme
            .number(row.pending_descendants as usize, theme.waiting)
            .into();
        if cells[VERDICT].width() == 0 {
            cells[VERDICT] = self.verdict();
        }
        cells[DOING] = doing_or_problem(theme, report, index).into();
        // A resumed run has a new record, and keeps only the time of its first start.
        let born_at = row
            .run
            .session_started_at
            .unwrap_or(Millis::MAX)
            .min(row.run.created_at);
        let age = row.cut_off_at.unwrap_or(self.now) - born_at;
        cells[AGE] = theme.muted_text(words::ticking(age)).into();
        cells[ID] = theme
            .muted_text(row.run.id.chars().take(8).collect::<String>())
            .into();
        tree::mark(canvas, self.screen, self.area, self.line);
        let has_only_failed = row.run.has_failed() && self.node.worst == Verdict::Ok;
        if has_only_failed && self.table.has_column(DOING) {
            // An error is long and `failed` is short, so they share their two columns.
            let parts = [VERDICT, DOING].map(|column| std::mem::take(&mut cells[column]));
            canvas.put(self.columns(VERDICT, DOING), joined(parts, "  "));
        }
        self.table.put(canvas, self.area, cells);
    }

    /// The cells that describe a node together with everything under it.
    fn shared_cells(&self) -> RowCells {
        let theme = self.theme;
        let node = self.node;
        let mut cells = RowCells::default();
        // A folded row shows the worst verdict under it, so that folding never hides a fault.
        if self.line.folded && node.worst > node.verdict {
            cells[VERDICT] = styled(
                format!("▸ {}", node.worst.word()),
                theme.verdict(node.worst),
            )
            .into();
        }
        cells[LAST] = self.last_activity().into();
        cells[TOKENS] = theme
            .muted_text(
                node.total
                    .usage
                    .tokens()
                    .map_or("-".into(), activity::tokens),
            )
            .into();
        cells[COST] = theme.cost(node.total).into();
        cells
    }

    fn execution(&self) -> Line<'static> {
        let row = &self.outline.report.rows[self.node.row];
        let run = &row.run;
        let mut state = cells::execution(run);
        if row.cut_off_at.is_some() {
            state.tone = Tone::Quiet;
        }
        let duration = match row.duration(self.now) {
            Some(duration) if run.is_unended() => words::ticking(duration),
            Some(duration) => span(duration),
            None => String::new(),
        };
        let room = usize::from(EXECUTION_WIDTH).saturating_sub(state.text.len());
        vec![
            self.theme.cell(state),
            self.theme.muted_text(format!("{duration:>room$}")),
        ]
        .into()
    }

    fn verdict(&self) -> Line<'static> {
        let report = &*self.outline.report;
        let index = self.node.row;
        if !self.table.has_column(DOING)
            && self.node.verdict == Verdict::Ok
            && let Some(doing) = activity::doing(report, index)
        {
            return joined(
                [self.theme.toned(doing).into(), self.last_activity().into()],
                " ",
            );
        }
        tree::verdict(self.theme, self.screen, self.line.source, report, index).into()
    }

    fn last_activity(&self) -> Span<'static> {
        let report = &*self.outline.report;
        let run = report.run(self.node.row);
        if self.node.is_run() && report.rows[self.node.row].cut_off_at.is_some() {
            return self.theme.muted_text("-");
        }
        let is_running = self.node.is_run() && matches!(run.execution, Execution::Running { .. });
        // A running run shows its own time, so that busy children cannot hide that it hangs.
        let at = if is_running {
            activity::last_active_at(report, self.node.row)
        } else {
            self.node.last_active_at
        };
        match at.map(|at| self.now - at) {
            None => self.theme.muted_text("-"),
            Some(quiet) if is_running && quiet >= QUIET_WARNING => {
                styled(words::ticking(quiet), self.theme.suspect)
            }
            Some(quiet) if is_running => Span::raw(words::ticking(quiet)),
            Some(quiet) => self.theme.muted_text(words::ticking(quiet)),
        }
    }

    fn name(&self, place: Rect) -> Line<'static> {
        tree::name(self.theme, self.outline, self.node, self.line, place.width)
    }

    /// The part of the row from the column `first` to the column `last`.
    fn columns(&self, first: usize, last: usize) -> Rect {
        self.table
            .cell(self.area, first)
            .union(self.table.cell(self.area, last))
    }
}

/// What a running run is doing, the code of a run's finding, or why a run failed.
fn doing_or_problem(theme: &Theme, report: &Report, index: usize) -> Span<'static> {
    let row = &report.rows[index];
    if let Some(doing) = activity::doing(report, index) {
        theme.toned(doing)
    } else if let Some(code) = row.code {
        theme.muted_text(code.name())
    } else if report
        .restart
        .as_ref()
        .is_some_and(|restart| restart.rows.binary_search(&index).is_ok())
    {
        styled("cut off by restart", theme.suspect)
    } else if let Some(error) = row.run.error() {
        styled(words::excerpt(error, 200), theme.suspect)
    } else if row.run.is_unended() && report.why_activity_is_unknown(index).is_some() {
        theme.muted_text("unknown")
    } else {
        Span::raw("")
    }
}

//! Draws the visible rows of a list in columns that adapt to the width.

use ratatui::layout::{Constraint, Flex, Layout, Rect};
use ratatui::text::Line;

use super::canvas::{Canvas, row, styled};
use crate::present::facts::Phrase;
use crate::tui::layout::WIDE;
use crate::tui::model::list::CursorList;

/// Room for the cursor and the mark.
const GUTTER: u16 = 2;

#[derive(Clone, Copy)]
pub struct Column {
    title: &'static str,
    width: u16,
    /// The column takes a share of the spare width.
    grows: bool,
    /// The column is left out of screens that are narrower than this.
    min_screen_width: u16,
    right_aligned: bool,
    /// The cursor's highlight stops before a chart.
    is_chart: bool,
}

pub const fn column(title: &'static str, width: u16) -> Column {
    Column {
        title,
        width,
        grows: false,
        min_screen_width: 0,
        right_aligned: false,
        is_chart: false,
    }
}

impl Column {
    pub const fn growing(self) -> Self {
        Self {
            grows: true,
            ..self
        }
    }

    pub const fn shown_from(self, min_screen_width: u16) -> Self {
        Self {
            min_screen_width,
            ..self
        }
    }

    pub const fn chart(self) -> Self {
        Self {
            is_chart: true,
            ..self
        }
    }

    pub const fn right(self) -> Self {
        Self {
            right_aligned: true,
            ..self
        }
    }
}

pub struct ListTable<const N: usize> {
    area: Rect,
    columns: [Column; N],
    /// Each column's left edge and width.
    places: [(u16, u16); N],
}

impl<const N: usize> ListTable<N> {
    /// On a narrow screen, every column shrinks in proportion. On a wide one, the gaps widen and
    /// the growing columns share the rest.
    pub fn new(area: Rect, columns: [Column; N]) -> Self {
        let shown: Vec<usize> = (0..N)
            .filter(|&at| area.width >= columns[at].min_screen_width)
            .collect();
        let wanted: u16 = shown.iter().map(|&at| columns[at].width).sum();
        let gaps = (shown.len() as u16).saturating_sub(1).max(1);
        let right_margin = u16::from(area.width >= WIDE);
        let room = area.width.saturating_sub(GUTTER + right_margin);
        let gap = (room.saturating_sub(wanted) / (3 * gaps) + 1).min(3);
        let is_narrow = room < wanted + gap * gaps;
        let constraints = shown.iter().map(|&at| {
            if is_narrow || columns[at].grows {
                Constraint::Fill(columns[at].width)
            } else {
                Constraint::Length(columns[at].width)
            }
        });
        let row = Rect::new(area.x + GUTTER, area.y, room, 1);
        let cells = Layout::horizontal(constraints)
            .flex(Flex::Start)
            .spacing(gap)
            .split(row);
        let mut places = [(row.x, 0); N];
        for (&at, cell) in shown.iter().zip(cells.iter()) {
            places[at] = (cell.x, cell.width);
        }
        Self {
            area,
            columns,
            places,
        }
    }

    pub fn cell(&self, line: Rect, column: usize) -> Rect {
        let (x, width) = self.places[column];
        Rect { x, width, ..line }.intersection(line)
    }

    /// The part of a row from this column to the right edge.
    pub fn onward(&self, line: Rect, column: usize) -> Rect {
        Rect {
            width: line.width,
            ..self.cell(line, column)
        }
        .intersection(line)
    }

    /// Draws one row. A cell may overflow into the blank start of a right-aligned cell after it.
    pub fn put(&self, canvas: &mut Canvas, line: Rect, cells: [Line; N]) {
        let mut limit = line.right();
        for (at, text) in cells.into_iter().enumerate().rev() {
            let cell = self.cell(line, at);
            if self.columns[at].right_aligned && !cell.is_empty() {
                let gap = u16::from(text.width() > 0);
                limit = canvas.put_right(cell, text).right().saturating_sub(gap);
            } else if !cell.is_empty() {
                let borrows = self
                    .columns
                    .get(at + 1)
                    .is_some_and(|next| next.right_aligned);
                let width = if borrows {
                    limit.saturating_sub(cell.x)
                } else {
                    cell.width
                };
                canvas.put(Rect { width, ..cell }, text);
            }
        }
    }

    pub fn put_phrases(&self, canvas: &mut Canvas, line: Rect, cells: [Phrase; N]) {
        let cells = cells.map(|cell| canvas.theme.line(cell));
        self.put(canvas, line, cells);
    }

    /// Draws the titles, each visible line through `draw_line`, and the cursor.
    pub fn draw<T>(
        &self,
        canvas: &mut Canvas,
        list: &CursorList<T>,
        mut draw_line: impl FnMut(&mut Canvas, Rect, &T),
    ) {
        let title = canvas.theme.muted.bold();
        self.put(
            canvas,
            row(self.area, 0),
            self.columns
                .map(|column| styled(column.title, title).into()),
        );
        for (offset, at) in list
            .window(usize::from(self.area.height.saturating_sub(1)))
            .enumerate()
        {
            let line = row(self.area, offset + 1);
            draw_line(canvas, line, &list.lines[at]);
            if at == list.cursor {
                let chart = self.columns.iter().position(|column| column.is_chart);
                let width = chart.map_or(line.width, |chart| {
                    self.places[chart]
                        .0
                        .saturating_sub(line.x + 1)
                        .min(line.width)
                });
                canvas.highlight(Rect { width, ..line });
            }
        }
    }
}

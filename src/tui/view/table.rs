//! Columns that fit any width, and a list's visible rows.

use ratatui::layout::Rect;
use ratatui::text::Line;

use super::canvas::{Canvas, row, styled};
use crate::tui::model::list::CursorList;

/// Room for the cursor and the mark.
const GUTTER: u16 = 2;

#[derive(Clone, Copy)]
pub struct Column {
    title: &'static str,
    width: u16,
    /// How wide it grows where there is room.
    most: u16,
    /// It is left out of screens narrower than this.
    from: u16,
    right: bool,
    /// The cursor's highlight stops before it.
    graphic: bool,
}

pub const fn column(title: &'static str, width: u16) -> Column {
    Column {
        title,
        width,
        most: width,
        from: 0,
        right: false,
        graphic: false,
    }
}

impl Column {
    pub const fn up_to(self, most: u16) -> Self {
        Self { most, ..self }
    }

    pub const fn from(self, from: u16) -> Self {
        Self { from, ..self }
    }

    pub const fn graphic(self) -> Self {
        Self {
            graphic: true,
            ..self
        }
    }

    pub const fn right(self) -> Self {
        Self {
            right: true,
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
    /// Short of room, every column shortens in proportion. With room to spare, the gaps widen
    /// and then the columns grow, from the left.
    pub fn new(area: Rect, columns: [Column; N]) -> Self {
        let mut widths = columns.map(|column| {
            if area.width >= column.from {
                column.width
            } else {
                0
            }
        });
        let wanted = widths.iter().sum::<u16>();
        let gaps = widths.iter().filter(|&&width| width > 0).count() as u16 - 1;
        let room = area
            .width
            .saturating_sub(GUTTER + u16::from(area.width >= 100));
        let gap = (room.saturating_sub(wanted) / (2 * gaps.max(1)) + 1).min(3);
        let room = room.saturating_sub(gap * gaps);
        if room < wanted {
            widths = widths.map(|width| width * room / wanted);
        }
        let mut spare = room - widths.iter().sum::<u16>();
        let mut x = area.x + GUTTER;
        let places = std::array::from_fn(|at| {
            if area.width < columns[at].from {
                return (x, 0);
            }
            let growth = spare.min(columns[at].most - widths[at]);
            let place = (x, widths[at] + growth);
            spare = spare - growth;
            x = x + place.1 + gap;
            place
        });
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

    /// From a column to the right edge.
    pub fn onward(&self, line: Rect, column: usize) -> Rect {
        Rect {
            width: line.width,
            ..self.cell(line, column)
        }
        .intersection(line)
    }

    /// Text on the left runs on into the blank start of a right-aligned neighbour.
    pub fn put(&self, canvas: &mut Canvas, line: Rect, cells: [Line; N]) {
        let mut limit = line.right();
        for (at, text) in cells.into_iter().enumerate().rev() {
            let cell = self.cell(line, at);
            if self.columns[at].right && !cell.is_empty() {
                limit = canvas.put_right(cell, text).right().saturating_sub(1);
            } else if !cell.is_empty() {
                let borrows = self.columns.get(at + 1).is_some_and(|next| next.right);
                let width = if borrows {
                    limit.saturating_sub(cell.x)
                } else {
                    cell.width
                };
                canvas.put(Rect { width, ..cell }, text);
            }
        }
    }

    /// The titles, then each visible line through `draw_line`, then the cursor.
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
                let graphic = self.columns.iter().position(|column| column.graphic);
                let width = graphic.map_or(line.width, |graphic| {
                    (self.places[graphic].0 - line.x - 1).min(line.width)
                });
                canvas.highlight(Rect { width, ..line });
            }
        }
    }
}

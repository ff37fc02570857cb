//! Draws text into a frame. All text passes through [`Canvas::put`], which removes control
//! characters.

use std::borrow::Cow;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect, Spacing};
use ratatui::style::{Modifier, Style};
use ratatui::symbols::merge::MergeStrategy;
use ratatui::text::{Line, Span};
use ratatui::widgets::{
    Block, BorderType, Clear, Padding, Scrollbar, ScrollbarOrientation, ScrollbarState,
    StatefulWidget, Widget,
};
use unicode_width::UnicodeWidthStr;

use crate::support::text;
use crate::tui::model::FrameFacts;
use crate::tui::model::list::Scroll;
use crate::tui::theme::Theme;

pub struct Canvas<'a> {
    pub buffer: Buffer,
    pub theme: &'a Theme,
    pub facts: FrameFacts,
}

pub fn styled<'a>(text: impl Into<Cow<'a, str>>, style: Style) -> Span<'a> {
    Span::styled(text, style)
}

/// The row at `offset` from the top of the area, or an empty one if that is below the area.
pub fn row(area: Rect, offset: usize) -> Rect {
    let offset = u16::try_from(offset).unwrap_or(u16::MAX).min(area.height);
    Rect {
        y: area.y + offset,
        height: u16::from(offset < area.height),
        ..area
    }
}

pub fn last_row(area: Rect) -> Rect {
    row(area, usize::from(area.height.saturating_sub(1)))
}

pub fn inset(area: Rect, columns: u16) -> Rect {
    area.inner(Margin::new(columns, 0))
}

/// Joins the parts that are not empty, with `gap` between them.
pub fn joined<'a>(parts: impl IntoIterator<Item = Line<'a>>, gap: &'static str) -> Line<'a> {
    let parts = parts
        .into_iter()
        .filter(|part| part.width() > 0)
        .flat_map(|part| [Span::raw(gap)].into_iter().chain(part.spans));
    parts.skip(1).collect()
}

/// Joins the parts so that they fit in `room`. Each has a drop order: the highest number is left
/// out first, and 0 is never left out.
pub fn fitted<'a>(mut parts: Vec<(u8, Line<'a>)>, gap: &'static str, room: usize) -> Line<'a> {
    let width = |parts: &[(u8, Line)]| {
        parts
            .iter()
            .map(|(_, part)| part.width() + gap.len())
            .sum::<usize>()
    };
    parts.retain(|(_, part)| part.width() > 0);
    while width(&parts) > room + gap.len()
        && let Some(spare) = (0..parts.len())
            .filter(|&at| parts[at].0 > 0)
            .max_by_key(|&at| parts[at].0)
    {
        parts.remove(spare);
    }
    joined(parts.into_iter().map(|(_, part)| part), gap)
}

fn padded(mut line: Line) -> Line {
    if line.width() > 0 {
        line.spans.insert(0, Span::raw(" "));
        line.push_span(" ");
    }
    line
}

impl Canvas<'_> {
    /// Writes on the area's first row, cut with an ellipsis. Returns what is left of that row.
    pub fn put<'t>(&mut self, area: Rect, line: impl Into<Line<'t>>) -> Rect {
        let line = line.into();
        let mut rest = row(area.intersection(self.buffer.area), 0);
        for span in &line.spans {
            if area.is_empty() || rest.is_empty() {
                break;
            }
            let safe = text::line(&span.content);
            let room = usize::from(rest.width);
            let (end, _) = self.buffer.set_stringn(
                rest.x,
                rest.y,
                text::clip(&safe, room),
                room,
                line.style.patch(span.style),
            );
            rest = Rect {
                x: end,
                width: if safe.width() > room {
                    0
                } else {
                    rest.right() - end
                },
                ..rest
            };
        }
        rest
    }

    /// Writes at the right end of the area's first row. Returns what is left before it.
    pub fn put_right<'t>(&mut self, area: Rect, line: impl Into<Line<'t>>) -> Rect {
        let line = line.into();
        let width = area.width
            - u16::try_from(line.width())
                .unwrap_or(u16::MAX)
                .min(area.width);
        self.put(
            Rect {
                x: area.x + width,
                width: area.width - width,
                ..area
            },
            line,
        );
        Rect { width, ..area }
    }

    pub fn put_centred<'t>(&mut self, area: Rect, line: impl Into<Line<'t>>) {
        let line = line.into();
        let spare = usize::from(area.width).saturating_sub(line.width());
        self.put(inset(area, (spare / 2) as u16), line);
    }

    /// Says in the middle of an empty area why it is empty.
    pub fn put_in_middle(&mut self, area: Rect, text: &str) {
        let middle = row(area, usize::from(area.height / 2));
        self.put_centred(middle, styled(text, self.theme.muted));
    }

    pub fn put_lines<'t>(&mut self, area: Rect, lines: impl IntoIterator<Item = Line<'t>>) {
        for (offset, line) in lines.into_iter().take(area.height.into()).enumerate() {
            self.put(row(area, offset), line);
        }
    }

    pub fn fill(&mut self, area: Rect, symbol: &str, style: Style) {
        for position in area.intersection(self.buffer.area).positions() {
            let cell = self.buffer[position].set_symbol(symbol);
            cell.modifier = Modifier::empty();
            cell.set_style(style);
        }
    }

    /// Highlights the row under the cursor. In reverse video all its cells get one colour, so that
    /// it looks like one bar.
    pub fn highlight(&mut self, area: Rect) {
        let mut style = self.theme.selected;
        if style.add_modifier.contains(Modifier::REVERSED) {
            style = Style::new()
                .fg(self.theme.text.fg.unwrap_or_default())
                .not_dim()
                .patch(style);
        }
        let [mark, rest] =
            Layout::horizontal([Constraint::Length(1), Constraint::Fill(1)]).areas(area);
        let bg = style.bg.or(self.theme.accent.bg);
        self.put(
            mark,
            styled(
                "▌",
                Style {
                    bg,
                    ..self.theme.accent
                },
            ),
        );
        self.buffer.set_style(rest, style);
    }

    /// Dims everything that was drawn in the area so far.
    pub fn fade(&mut self, area: Rect) {
        let plain = Style::reset().patch(self.theme.text);
        self.buffer.set_style(area, plain.patch(self.theme.border));
    }

    pub fn clear(&mut self, area: Rect) {
        Clear.render(area, &mut self.buffer);
        self.buffer.set_style(area, self.theme.text);
    }

    /// Clears the area and draws a border around it. Returns the room for text.
    pub fn frame(&mut self, area: Rect, border: Style) -> Rect {
        self.clear(area);
        let block = Block::bordered().border_type(BorderType::Rounded);
        block
            .style(self.theme.text)
            .border_style(border)
            .render(area, &mut self.buffer);
        area.inner(Margin::new(2, 1))
    }

    /// Draws titled panels side by side, each as wide as its weight. Their borders join the borders
    /// under them. Returns the room for text in each.
    pub fn panels(&mut self, area: Rect, titles: &[impl AsRef<str>], weights: &[u16]) -> Vec<Rect> {
        let weights = weights.iter().copied().take(titles.len());
        let places = Layout::horizontal(Constraint::from_fills(weights))
            .spacing(Spacing::Overlap(1))
            .split(area);
        let mut insides = Vec::new();
        for &place in places.iter() {
            let block = Block::bordered()
                .border_type(BorderType::Rounded)
                .border_style(self.theme.border)
                .merge_borders(MergeStrategy::Fuzzy)
                .padding(Padding::new(1, u16::from(place.width >= 24), 0, 0));
            insides.push(block.inner(place));
            block.render(place, &mut self.buffer);
        }
        for (title, &place) in titles.iter().zip(places.iter()) {
            let title = styled(title.as_ref(), self.theme.accent);
            self.caption(row(place, 0), title.into(), Line::default());
        }
        insides
    }

    /// Writes at the left and right ends of a border. The right text is left out if it does not
    /// fit.
    pub fn caption(&mut self, border: Rect, left: Line, right: Line) {
        let plain = Style::reset().patch(self.theme.text);
        let rest = self.put(inset(border, 1), padded(left).style(plain));
        let right = padded(right).style(plain);
        if right.width() < usize::from(rest.width) {
            self.put_right(rest, right);
        }
    }

    /// Draws the visible part of a page, with a scrollbar on the border to its right.
    pub fn put_page(&mut self, area: Rect, mut lines: Vec<Line>, scroll: &Scroll) {
        let height = usize::from(area.height);
        let window = scroll.window(lines.len(), height);
        self.facts.max_scroll = lines.len().saturating_sub(height);
        self.put_scrollbar(area, window.start, lines.len());
        self.put_lines(area, lines.drain(window));
    }

    /// Draws a scrollbar on the border to the right of `area`, if not all `lines` fit in it.
    pub fn put_scrollbar(&mut self, area: Rect, top: usize, lines: usize) {
        let height = usize::from(area.height);
        let track =
            Rect::new(area.right() + 1, area.y, 1, area.height).intersection(self.buffer.area);
        if lines <= height || track.is_empty() {
            return;
        }
        let mut state = ScrollbarState::new(lines - height + 1)
            .position(top)
            .viewport_content_length(height);
        Scrollbar::new(ScrollbarOrientation::VerticalRight)
            .begin_symbol(None)
            .end_symbol(None)
            .track_symbol(None)
            .thumb_symbol("┃")
            .thumb_style(
                Style::reset()
                    .patch(self.theme.text)
                    .patch(self.theme.accent),
            )
            .render(track, &mut self.buffer, &mut state);
    }
}

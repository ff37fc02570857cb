//! Scrolling: a list with a cursor, and a page of text without one.

use std::ops::Range;

use crate::tui::action::Motion;

#[derive(Debug)]
pub struct CursorList<T> {
    pub lines: Vec<T>,
    pub cursor: usize,
    top: usize,
}

impl<T> Default for CursorList<T> {
    fn default() -> Self {
        Self {
            lines: Vec::new(),
            cursor: 0,
            top: 0,
        }
    }
}

impl<T> CursorList<T> {
    pub fn selected(&self) -> Option<&T> {
        self.lines.get(self.cursor)
    }

    pub fn step(&mut self, motion: Motion, page: usize) {
        self.cursor = motion.apply(self.cursor, self.lines.len().saturating_sub(1), page);
    }

    /// Moves the cursor to the first wanted line. Returns whether there is one.
    pub fn select(&mut self, wanted: impl Fn(&T) -> bool) -> bool {
        let found = self.lines.iter().position(wanted);
        self.cursor = found.unwrap_or(self.cursor);
        found.is_some()
    }

    /// Replaces the lines. The cursor stays on its line, and that line stays at the same height on
    /// the screen. A list that shows its first line keeps showing it, because newly stranded runs
    /// appear there.
    pub fn replace(&mut self, lines: Vec<T>, is_selected: impl Fn(&T) -> bool) {
        let height = self.cursor.saturating_sub(self.top);
        self.lines = lines;
        self.cursor = self.cursor.min(self.lines.len().saturating_sub(1));
        self.select(is_selected);
        if self.top > 0 {
            self.top = self.cursor.saturating_sub(height);
        }
    }

    /// Scrolls just far enough to show the cursor and one line on each side of it.
    pub fn reveal(&mut self, page: usize) {
        let margin = usize::from(page > 4);
        let lowest = (self.cursor + margin + 1).saturating_sub(page.max(1));
        let top = self.top.min(self.cursor.saturating_sub(margin)).max(lowest);
        self.top = top.min(self.lines.len().saturating_sub(page));
    }

    /// Scrolls so that as many as possible of the `height` lines from the cursor on are shown.
    pub fn reveal_from_cursor(&mut self, height: usize, page: usize) {
        let lowest = (self.cursor + height).saturating_sub(page);
        self.top = self.top.max(lowest.min(self.cursor));
    }

    pub fn window(&self, page: usize) -> Range<usize> {
        self.top.min(self.lines.len())..self.lines.len().min(self.top + page)
    }
}

#[derive(Debug, Default)]
pub struct Scroll {
    top: usize,
    /// The largest useful `top` in the last frame, which depends on how the text was wrapped.
    max_top: usize,
}

impl Scroll {
    /// Follows the end of a growing text until the operator scrolls up.
    pub fn at_end() -> Self {
        Self {
            top: usize::MAX,
            ..Self::default()
        }
    }

    pub fn step(&mut self, motion: Motion, page: usize) {
        self.top = match motion {
            Motion::Bottom => usize::MAX,
            _ => motion.apply(self.top, self.max_top, page),
        };
    }

    pub fn set_max_top(&mut self, max_top: usize) {
        self.max_top = max_top;
    }

    pub fn window(&self, lines: usize, page: usize) -> Range<usize> {
        let top = self.top.min(lines.saturating_sub(page));
        top..lines.min(top + page)
    }
}

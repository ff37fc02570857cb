//! Scrolling: a list with a cursor, and a page of text without one.

use std::cell::Cell;
use std::ops::Range;

use crate::tui::action::Motion;

#[derive(Debug)]
pub struct List<Line> {
    pub lines: Vec<Line>,
    pub cursor: usize,
    top: usize,
}

impl<Line> Default for List<Line> {
    fn default() -> Self {
        Self {
            lines: Vec::new(),
            cursor: 0,
            top: 0,
        }
    }
}

impl<Line> List<Line> {
    pub fn selected(&self) -> Option<&Line> {
        self.lines.get(self.cursor)
    }

    pub fn step(&mut self, motion: Motion, page: usize) {
        self.cursor = motion.apply(self.cursor, self.lines.len().saturating_sub(1), page);
    }

    /// Moves the cursor to the first such line, if there is one.
    pub fn select(&mut self, wanted: impl Fn(&Line) -> bool) -> bool {
        let found = self.lines.iter().position(wanted);
        self.cursor = found.unwrap_or(self.cursor);
        found.is_some()
    }

    /// Takes new lines. The cursor stays with its line, and that line at its height on the screen,
    /// except that a list which shows its top goes on showing it: new strands appear there.
    pub fn replace(&mut self, lines: Vec<Line>, is_selected: impl Fn(&Line) -> bool) {
        let height = self.cursor.saturating_sub(self.top);
        self.lines = lines;
        self.cursor = self.cursor.min(self.lines.len().saturating_sub(1));
        self.select(is_selected);
        if self.top > 0 {
            self.top = self.cursor.saturating_sub(height);
        }
    }

    /// Scrolls no further than it takes to show the cursor and the line on each side of it.
    pub fn reveal(&mut self, page: usize) {
        let margin = usize::from(page > 4);
        let lowest = (self.cursor + margin + 1).saturating_sub(page.max(1));
        let top = self.top.min(self.cursor.saturating_sub(margin)).max(lowest);
        self.top = top.min(self.lines.len().saturating_sub(page));
    }

    pub fn window(&self, page: usize) -> Range<usize> {
        self.top.min(self.lines.len())..self.lines.len().min(self.top + page)
    }
}

#[derive(Debug, Default)]
pub struct Scroll {
    top: usize,
    /// Only drawing learns how many lines the text wraps to.
    last_top: Cell<usize>,
}

impl Scroll {
    /// It stays at the end as the text grows, until it is moved.
    pub fn at_end() -> Self {
        Self {
            top: usize::MAX,
            ..Self::default()
        }
    }

    pub fn step(&mut self, motion: Motion, page: usize) {
        self.top = match motion {
            Motion::Bottom => usize::MAX,
            _ => motion.apply(self.top, self.last_top.get(), page),
        };
    }

    pub fn can_move(&self) -> bool {
        self.last_top.get() > 0
    }

    pub fn window(&self, lines: usize, page: usize) -> Range<usize> {
        self.last_top.set(lines.saturating_sub(page));
        let top = self.top.min(self.last_top.get());
        top..lines.min(top + page)
    }
}

//! Text that is being typed, with its cursor.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use tui_input::Input;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::canvas::styled;
use crate::support::text;

/// Wraps the text at `width`. Also returns the index of the line that holds the cursor.
pub fn lines(input: &Input, width: usize) -> (Vec<Line<'static>>, usize) {
    let value = input.value();
    let cursor = value
        .char_indices()
        .nth(input.cursor())
        .map_or(value.len(), |(at, _)| at);
    let mut lines = Vec::new();
    let mut current = Line::default();
    let mut pending = String::new();
    let mut used = 0;
    let mut cursor_line = 0;
    for (start, grapheme) in value.grapheme_indices(true).chain([(value.len(), "\n")]) {
        let shown = text::line(grapheme);
        if used + shown.width() > width && used > 0 {
            current.push_span(Span::raw(std::mem::take(&mut pending)));
            lines.push(std::mem::take(&mut current));
            used = 0;
        }
        used += shown.width();
        if (start..start + grapheme.len()).contains(&cursor) {
            current.extend([
                Span::raw(std::mem::take(&mut pending)),
                styled(shown.into_owned(), Style::new().reversed()),
            ]);
            cursor_line = lines.len();
        } else {
            pending.push_str(&shown);
        }
        if grapheme.ends_with('\n') {
            used = width.max(1) + 1;
        }
    }
    current.push_span(Span::raw(pending));
    lines.push(current);
    (lines, cursor_line)
}

/// The part of the text that holds the cursor.
pub fn one_line(input: &Input, width: u16) -> Line<'static> {
    let (mut lines, cursor_line) = lines(input, width.into());
    lines.swap_remove(cursor_line)
}

//! Making agents' text safe to show, and saying spans and counts briefly.

use std::borrow::Cow;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::clock::{DAY, HOUR, MINUTE, Millis, SECOND};

/// Controls start escape sequences; bidirectional overrides reorder what stands beside them.
pub fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn defuse(text: &str, keep_lines: bool) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let shown = |c| match c {
        '\n' if keep_lines => Some('\n'),
        '\r' => None,
        '\n' | '\t' => Some(' '),
        c if is_unsafe(c) => Some('\u{fffd}'),
        c => Some(c),
    };
    Cow::Owned(text.chars().filter_map(shown).collect())
}

/// The text on one line, with nothing a terminal would act on.
pub fn line(text: &str) -> Cow<'_, str> {
    defuse(text, false)
}

/// The text with its line breaks, and nothing else a terminal would act on.
pub fn lines(text: &str) -> Cow<'_, str> {
    defuse(text, true)
}

/// At most `columns` wide, cut between graphemes and marked with an ellipsis.
pub fn clip(text: &str, columns: usize) -> Cow<'_, str> {
    let (mut used, mut fits_with_mark) = (0, 0);
    for (start, grapheme) in text.grapheme_indices(true) {
        used += grapheme.width();
        if used > columns {
            let mark = if columns == 0 { "" } else { "…" };
            return Cow::Owned(format!("{}{mark}", &text[..fits_with_mark]));
        }
        if used < columns {
            fits_with_mark = start + grapheme.len();
        }
    }
    Cow::Borrowed(text)
}

/// `0.8s`, `42s`, `12m`, `5h`, `3d`. A negative span, from a clock that is ahead, is zero.
pub fn span(millis: Millis) -> String {
    match millis.max(0) {
        ms if ms < 10 * SECOND => format!("{}.{}s", ms / SECOND, ms % SECOND / 100),
        ms if ms < MINUTE => format!("{}s", ms / SECOND),
        ms if ms < 2 * HOUR => format!("{}m", ms / MINUTE),
        ms if ms < 2 * DAY => format!("{}h", ms / HOUR),
        ms => format!("{}d", ms / DAY),
    }
}

/// `1 run`, `2 runs`.
pub fn count(number: usize, noun: &str) -> String {
    match (number, noun) {
        (1, _) => format!("1 {noun}"),
        (_, "child") => format!("{number} children"),
        _ => format!("{number} {noun}s"),
    }
}

/// Marks each line as quoted text, so that it cannot pass for a line of our own.
pub fn indent(text: &str) -> String {
    text.lines().map(|line| format!("  | {line}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_and_overrides_are_defused() {
        assert_eq!(
            line("a\x1b[2J\u{9b}b\u{202e}\r\nc"),
            "a\u{fffd}[2J\u{fffd}b\u{fffd} c"
        );
        assert_eq!(lines("a\r\n\tb\x07"), "a\n b\u{fffd}");
    }

    #[test]
    fn clipping_counts_columns_not_bytes() {
        assert_eq!(clip("日本語です", 5), "日本…");
        assert_eq!(clip("exact", 5), "exact");
        assert_eq!(clip("abc", 0), "");
    }

    #[test]
    fn spans_use_the_largest_useful_unit() {
        let spans = [-4, 850, 42_000, 12 * MINUTE, 5 * HOUR, 3 * DAY].map(span);
        assert_eq!(spans, ["0.0s", "0.8s", "42s", "12m", "5h", "3d"]);
    }
}

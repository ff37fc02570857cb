//! Makes agents' text safe to show, and writes durations and counts briefly.

use std::borrow::Cow;
use std::io::{self, Write};

use tabwriter::TabWriter;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::clock::{DAY, HOUR, MINUTE, Millis, SECOND};

/// Controls start escape sequences, direction marks and overrides reorder the text beside them, and
/// tag characters carry text that nobody can see.
pub fn is_unsafe(c: char) -> bool {
    let is_direction = matches!(
        c,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
    );
    let is_separator = matches!(c, '\u{2028}' | '\u{2029}');
    let is_tag = matches!(c, '\u{e0000}'..='\u{e007f}');
    c.is_control() || is_direction || is_separator || is_tag
}

fn replace_unsafe(text: &str, keep_lines: bool) -> Cow<'_, str> {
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
    replace_unsafe(text, false)
}

/// The text with its line breaks, and nothing else a terminal would act on.
pub fn lines(text: &str) -> Cow<'_, str> {
    replace_unsafe(text, true)
}

/// Writes JSON on one line. JSON allows some unsafe characters to stand as they are, so this
/// escapes them.
pub fn write_json_line(out: &mut dyn Write, value: &impl serde::Serialize) -> io::Result<()> {
    let mut serializer = serde_json::Serializer::with_formatter(&mut *out, EscapingFormatter);
    value.serialize(&mut serializer)?;
    writeln!(out)
}

struct EscapingFormatter;

impl serde_json::ser::Formatter for EscapingFormatter {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        fragment: &str,
    ) -> io::Result<()> {
        let mut rest = fragment;
        while let Some((at, unsafe_char)) = rest.char_indices().find(|&(_, c)| is_unsafe(c)) {
            out.write_all(&rest.as_bytes()[..at])?;
            for unit in unsafe_char.encode_utf16(&mut [0; 2]) {
                write!(out, "\\u{unit:04x}")?;
            }
            rest = &rest[at + unsafe_char.len_utf8()..];
        }
        out.write_all(rest.as_bytes())
    }
}

/// Cuts the text to at most `columns` columns, between graphemes, and marks the cut with an ellipsis.
pub fn clip(text: &str, columns: usize) -> Cow<'_, str> {
    let mut used = 0;
    // The longest start of the text that leaves a column for the ellipsis, in bytes.
    let mut fits_with_mark = 0;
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

/// Lines the cells up in columns. Returns one line for each row, which is safe for a terminal.
pub fn align<Row: AsRef<[String]>>(rows: impl IntoIterator<Item = Row>) -> Vec<String> {
    let mut writer = TabWriter::new(Vec::new());
    for row in rows {
        let cells: Vec<_> = row.as_ref().iter().map(|cell| line(cell)).collect();
        // Writing to memory cannot fail.
        let _ = writeln!(writer, "{}", cells.join("\t"));
    }
    let bytes = writer.into_inner().unwrap_or_default();
    String::from_utf8_lossy(&bytes)
        .lines()
        .map(|line| line.trim_end().to_owned())
        .collect()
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

/// The numbers of a release such as `2.1.358-beta`, by which two releases compare.
pub fn release_numbers(release: &str) -> Vec<u32> {
    let parts = release.split(['.', '-']);
    parts.map_while(|part| part.parse().ok()).collect()
}

/// `1 run`, `2 runs`.
pub fn count(number: usize, noun: &str) -> String {
    match (number, noun) {
        (1, _) => format!("1 {noun}"),
        (_, "child") => format!("{number} children"),
        (_, "crash") => format!("{number} crashes"),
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
    fn escape_sequences_and_overrides_are_replaced() {
        assert_eq!(
            line("a\x1b[2J\u{9b}b\u{202e}\r\nc"),
            "a\u{fffd}[2J\u{fffd}b\u{fffd} c"
        );
        assert_eq!(line("a\u{200f}\u{e0041}"), "a\u{fffd}\u{fffd}");
        assert_eq!(lines("a\r\n\tb\x07"), "a\n b\u{fffd}");
    }

    #[test]
    fn json_escapes_unsafe_characters_and_reads_back_unchanged() {
        let label = "é\u{9b}\u{202e}\u{200f}\u{e0041}";
        let mut line = Vec::new();
        write_json_line(&mut line, &label).unwrap();
        assert_eq!(
            line,
            "\"é\\u009b\\u202e\\u200f\\udb40\\udc41\"\n".as_bytes()
        );
        assert_eq!(serde_json::from_slice::<String>(&line).unwrap(), label);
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

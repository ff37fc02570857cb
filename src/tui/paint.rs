//! Turns the difference between two frames into the bytes of one terminal write.
//!
//! ratatui's own backend spells the 16 basic colours as 256-colour codes, and lets `NO_COLOR`
//! erase bold and reverse, so the cells are written here.

use std::fmt::{self, Write};

use anstyle::{Ansi256Color, Effects, RgbColor};
use ratatui::buffer::{Buffer, Cell};
use ratatui::style::{Color, Modifier};
use unicode_width::UnicodeWidthStr;

const BEGIN_SYNCHRONIZED: &str = "\x1b[?2026h";
const END_SYNCHRONIZED: &str = "\x1b[?2026l";
const RESET: &str = "\x1b[m";
const CLEAR: &str = "\x1b[2J";

/// Each of our own glyphs, and what `--ascii` shows in its place.
const ASCII: [(&str, char); 17] = [
    ("─━—–╌", '-'),
    ("│┃▏", '|'),
    ("╭╮╯├┤┬┴┼◆", '+'),
    ("╰└", '`'),
    ("▌▸›→▶", '>'),
    ("←‹", '<'),
    ("▾↓", 'v'),
    ("↑", '^'),
    ("●✓•", '*'),
    ("◇", 'o'),
    ("▲≠", '!'),
    ("✕×", 'x'),
    ("█▇▆▅▄▃▂▁■", '#'),
    ("·░┄", '.'),
    ("▒", ':'),
    ("…", '~'),
    ("“”", '"'),
];

pub struct Painter {
    ascii: bool,
    shown: Option<Buffer>,
}

impl Painter {
    pub fn new(ascii: bool) -> Self {
        Self { ascii, shown: None }
    }

    /// Makes the next frame repaint every cell.
    pub fn reset(&mut self) {
        self.shown = None;
    }

    /// Returns the output that changes the last frame into `frame`, or nothing if they are equal.
    pub fn paint(&mut self, frame: Buffer) -> Result<String, fmt::Error> {
        let mut out = String::new();
        let shown = self.shown.take().filter(|shown| shown.area == frame.area);
        let shown = shown.unwrap_or_else(|| {
            out.extend([RESET, CLEAR]);
            Buffer::empty(frame.area)
        });
        let mut current_style = anstyle::Style::new();
        let mut next = None;
        for (x, y, cell) in shown.diff(&frame) {
            if next != Some((x, y)) {
                write!(out, "\x1b[{};{}H", y + 1, x + 1)?;
            }
            let style = style_of(cell);
            if style != current_style {
                write!(out, "{RESET}{style}")?;
                current_style = style;
            }
            let symbol = cell.symbol();
            // Terminals disagree on the width of a grapheme cluster, so move the cursor explicitly
            // after one.
            let plain = symbol.width() == 1 && symbol.chars().count() == 1;
            next = plain.then_some((x + 1, y));
            if self.ascii && !symbol.is_ascii() {
                out.extend(std::iter::repeat_n(to_ascii(symbol), symbol.width()));
            } else {
                out.push_str(symbol);
            }
        }
        self.shown = Some(frame);
        if out.is_empty() {
            return Ok(out);
        }
        Ok(format!(
            "{BEGIN_SYNCHRONIZED}{out}{RESET}{END_SYNCHRONIZED}"
        ))
    }
}

fn to_ascii(symbol: &str) -> char {
    let found = ASCII.iter().find(|(glyphs, _)| glyphs.contains(symbol));
    found.map_or('?', |(_, plain)| *plain)
}

fn style_of(cell: &Cell) -> anstyle::Style {
    let effects = [
        (Modifier::BOLD, Effects::BOLD),
        (Modifier::DIM, Effects::DIMMED),
        (Modifier::ITALIC, Effects::ITALIC),
        (Modifier::UNDERLINED, Effects::UNDERLINE),
        (Modifier::REVERSED, Effects::INVERT),
    ]
    .into_iter()
    .filter(|(modifier, _)| cell.modifier.contains(*modifier))
    .fold(Effects::new(), |all, (_, effect)| all | effect);
    anstyle::Style::new()
        .fg_color(colour_of(cell.fg))
        .bg_color(colour_of(cell.bg))
        .effects(effects)
}

fn colour_of(colour: Color) -> Option<anstyle::Color> {
    let indexed = Ansi256Color(match colour {
        Color::Reset => return None,
        Color::Rgb(r, g, b) => return Some(RgbColor(r, g, b).into()),
        Color::Indexed(index) => index,
        Color::Black => 0,
        Color::Red => 1,
        Color::Green => 2,
        Color::Yellow => 3,
        Color::Blue => 4,
        Color::Magenta => 5,
        Color::Cyan => 6,
        Color::Gray => 7,
        Color::DarkGray => 8,
        Color::LightRed => 9,
        Color::LightGreen => 10,
        Color::LightYellow => 11,
        Color::LightBlue => 12,
        Color::LightMagenta => 13,
        Color::LightCyan => 14,
        Color::White => 15,
    });
    Some(indexed.into_ansi().map_or(indexed.into(), Into::into))
}

#[cfg(test)]
mod tests {
    use ratatui::style::Stylize;

    use super::*;

    #[test]
    fn only_changes_are_written() {
        let mut painter = Painter::new(false);
        let mut paint = |text| painter.paint(Buffer::with_lines([text])).unwrap();
        assert!(paint("12s").contains("12s"));
        assert_eq!(paint("12s"), "");
        assert_eq!(paint("13s"), "\x1b[?2026h\x1b[1;2H3\x1b[m\x1b[?2026l");
    }

    #[test]
    fn basic_colours_use_the_basic_codes() {
        let out = Painter::new(false).paint(Buffer::with_lines(["x".red()]));
        assert!(out.unwrap().contains("\x1b[31mx"));
    }

    #[test]
    fn ascii_keeps_every_column_in_place() {
        let out = Painter::new(true).paint(Buffer::with_lines(["╰─a語"]));
        assert!(out.unwrap().contains("`-a??"));
    }
}

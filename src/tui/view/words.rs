//! Short pieces that several views show, each in its tone.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{joined, styled};
use crate::model::{Gateway, Run, Verdict};
use crate::present::cells::{Cell, Tone};
use crate::source::entry::Status;
use crate::support::clock::{Millis, SECOND};
use crate::support::text::{self, span};
use crate::tui::action::Action;
use crate::tui::model::Screen;
use crate::tui::theme::Theme;

impl Theme {
    pub(super) fn tone(&self, tone: Tone) -> Style {
        match tone {
            Tone::Quiet => self.muted,
            Tone::Good => self.ok,
            Tone::Active => self.active,
            Tone::Waiting => self.waiting,
            Tone::Warning => self.suspect,
            Tone::Bad => self.stranded,
        }
    }

    pub(super) fn cell(&self, cell: Cell) -> Span<'static> {
        styled(cell.text, self.tone(cell.tone))
    }

    pub(super) fn faint(&self, text: impl Into<String>) -> Span<'static> {
        styled(text.into(), self.muted)
    }

    pub(super) fn verdict(&self, verdict: Verdict) -> Style {
        match verdict {
            Verdict::Ok => Style::new(),
            Verdict::Suspect => self.suspect,
            Verdict::Stranded => self.stranded,
        }
    }

    pub(super) fn status(&self, status: Status) -> Span<'static> {
        let (glyph, style) = match status {
            Status::Done => ("✓", self.ok),
            Status::Closed => ("✓", self.muted),
            Status::Staged => ("◇", self.waiting),
            Status::Planned | Status::Started => ("◇", self.active),
            Status::Refused | Status::Unknown => ("▲", self.suspect),
            Status::Failed => ("✕", self.stranded),
        };
        styled(format!("{glyph} {}", status.word()), style)
    }

    pub(super) fn gateway(&self, gateway: &Gateway) -> Span<'static> {
        match gateway {
            Gateway::Up { .. } => styled("● gateway up", self.ok),
            Gateway::Down => styled("✕ gateway down", self.suspect),
            Gateway::Unknown(_) => styled("▲ gateway unknown", self.suspect),
            Gateway::NotNeeded => styled("● engine", self.ok),
        }
    }

    /// A number that is only worth seeing when it is not zero.
    pub(super) fn number(&self, number: usize, style: Style) -> Span<'static> {
        styled(
            number.to_string(),
            if number == 0 { self.muted } else { style },
        )
    }

    pub(super) fn key(&self, key: impl ToString, what: impl Into<String>) -> Line<'static> {
        let key = Some(key.to_string())
            .filter(|key| key != "down")
            .unwrap_or("↓".into());
        joined(
            [styled(key, self.accent).into(), self.faint(what).into()],
            " ",
        )
    }

    /// Empty where the action has no key, or the screen is read-only.
    pub(super) fn hint(
        &self,
        screen: &Screen,
        action: Action,
        what: impl Into<String>,
    ) -> Line<'static> {
        screen
            .keymap
            .key_of(action)
            .map_or_else(Line::default, |key| self.key(key, what))
    }
}

/// A run's name, of a length that is cheap to measure.
pub fn name(run: &Run) -> String {
    excerpt(run.name(), 120)
}

/// The start of a text, on one line.
pub fn excerpt(whole: &str, columns: usize) -> String {
    let start = &whole[..whole.floor_char_boundary(columns * 8)];
    text::clip(&text::line(start.trim()), columns).into_owned()
}

/// A span that grows or shrinks as one watches, and so has no tenths.
pub fn ticking(millis: Millis) -> String {
    match millis.max(0) / SECOND {
        seconds @ ..10 => format!("{seconds}s"),
        _ => span(millis),
    }
}

/// `in 42s`, or `3m late`.
pub fn countdown(theme: &Theme, at: Option<Millis>, now: Millis) -> Span<'static> {
    match at {
        None => theme.faint("-"),
        Some(at) if at >= now => styled(format!("in {}", ticking(at - now)), theme.waiting),
        Some(at) => styled(format!("{} late", ticking(now - at)), theme.suspect),
    }
}

/// A session key without its common start: `agent:main:cli` is `main:cli`.
pub fn session(key: &str) -> String {
    excerpt(key.strip_prefix("agent:").unwrap_or(key), 120)
}

pub fn size(bytes: u64) -> String {
    match bytes {
        ..1024 => format!("{bytes} B"),
        1024..0x10_0000 => format!("{} KiB", bytes >> 10),
        _ => format!("{} MiB", bytes >> 20),
    }
}

/// The end of a path, which is the part that tells it from others.
pub fn tail(path: &str, columns: usize) -> String {
    match path.chars().count().saturating_sub(columns) {
        0 => path.to_owned(),
        _ if columns < 2 => String::new(),
        over => {
            let end: String = path.chars().skip(over + 1).collect();
            format!("…{}", &end[end.find('/').unwrap_or(0)..])
        }
    }
}

//! Short styled texts that several views share.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{joined, styled};
use crate::history::{Moment, MomentKind, RunHistory};
use crate::model::totals::UsageTotal;
use crate::model::{Gateway, Report, Run, Verdict};
use crate::present::activity;
use crate::present::cells::{StateCell, Tone};
use crate::source::entry::Status;
use crate::support::clock::{Millis, SECOND};
use crate::support::text::{self, span};
use crate::tui::action::KeyAction;
use crate::tui::key::Key;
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

    pub(super) fn cell(&self, cell: StateCell) -> Span<'static> {
        styled(cell.text, self.tone(cell.tone))
    }

    pub(super) fn toned(&self, (text, tone): (String, Tone)) -> Span<'static> {
        styled(text, self.tone(tone))
    }

    pub(super) fn cost(&self, total: UsageTotal) -> Span<'static> {
        activity::cost(total).map_or_else(|| self.muted_text("-"), Span::raw)
    }

    pub(super) fn muted_text(&self, text: impl Into<String>) -> Span<'static> {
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

    pub(super) fn gateway(&self, screen: &Screen, report: &Report) -> Span<'static> {
        match report.context().gateway {
            Gateway::Up { .. } if screen.is_demo => styled("● simulated", self.ok),
            Gateway::Up { .. } if report.context().is_starting() => {
                styled("◇ gateway starting", self.waiting)
            }
            Gateway::Up { .. } => styled("● gateway up", self.ok),
            Gateway::Down if report.counts.cut_off > 0 => styled("✕ gateway down", self.stranded),
            Gateway::Down => styled("✕ gateway down", self.suspect),
            Gateway::Unknown(_) => styled("▲ gateway unknown", self.suspect),
            Gateway::NotNeeded => styled(format!("● {}", report.context().runtime), self.ok),
        }
    }

    /// A number that is dimmed when it is zero.
    pub(super) fn number(&self, number: usize, style: Style) -> Span<'static> {
        styled(
            number.to_string(),
            if number == 0 { self.muted } else { style },
        )
    }

    pub(super) fn key(&self, key: impl ToString, what: impl Into<String>) -> Line<'static> {
        joined(
            [
                styled(key.to_string(), self.accent).into(),
                self.muted_text(what).into(),
            ],
            " ",
        )
    }

    /// The action's key with a description. It is empty if the action has no key or read-only mode
    /// removed it.
    pub(super) fn hint(
        &self,
        screen: &Screen,
        action: KeyAction,
        what: impl Into<String>,
    ) -> Line<'static> {
        match screen.keymap.key_of(action) {
            Some(Key::DOWN) => self.key("↓", what),
            Some(key) => self.key(key, what),
            None => Line::default(),
        }
    }
}

/// A run's name, shortened so that measuring its width is cheap.
pub fn name(run: &Run) -> String {
    excerpt(run.name(), 120)
}

/// The start of a text, on one line.
pub fn excerpt(whole: &str, columns: usize) -> String {
    let start = &whole[..whole.floor_char_boundary(columns * 8)];
    text::clip(&text::line(start.trim()), columns).into_owned()
}

/// A duration that changes while it is shown. It has no tenths of a second.
pub fn ticking(millis: Millis) -> String {
    match millis.max(0) / SECOND {
        seconds @ ..10 => format!("{seconds}s"),
        _ => span(millis),
    }
}

/// The time until `at`, such as `in 42s` or `3m late`.
pub fn countdown(theme: &Theme, at: Option<Millis>, now: Millis) -> Span<'static> {
    match at {
        None => theme.muted_text("-"),
        Some(at) if at >= now => styled(format!("in {}", ticking(at - now)), theme.waiting),
        Some(at) => styled(format!("{} late", ticking(now - at)), theme.suspect),
    }
}

/// A session key without the common prefix, so `agent:main:cli` becomes `main:cli`.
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

/// Shortens a path from the left, because its end is what distinguishes it from other paths.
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

/// A usage in full, such as `$0.10, 12k tokens in, 950 out, 7 tool calls`. `None` if nothing is known.
pub fn usage(total: UsageTotal) -> Option<String> {
    let usage = total.usage;
    let parts = [
        activity::cost(total),
        usage
            .input_tokens
            .map(|input| format!("{} tokens in", activity::tokens(input))),
        usage
            .output_tokens
            .map(|output| format!("{} out", activity::tokens(output))),
        usage
            .tool_calls
            .map(|calls| text::count(calls as usize, "tool call")),
    ];
    let known: Vec<_> = parts.into_iter().flatten().collect();
    (!known.is_empty()).then(|| known.join(", "))
}

pub fn last_remedy(history: &RunHistory) -> Option<&Moment> {
    history
        .moments
        .iter()
        .rfind(|moment| matches!(moment.kind, MomentKind::Remedy(_)))
}

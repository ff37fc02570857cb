//! Gives phrases and key hints the styles of the theme.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{joined, styled};
use crate::present::facts::{Phrase, Tone};
use crate::tui::action::KeyAction;
use crate::tui::key::Key;
use crate::tui::model::Screen;
use crate::tui::theme::Theme;

impl Theme {
    pub(super) fn tone(&self, tone: impl Into<Tone>) -> Style {
        match tone.into() {
            Tone::Plain => Style::new(),
            Tone::Strong => Style::new().bold(),
            Tone::Quiet => self.muted,
            Tone::Good => self.ok,
            Tone::Active => self.active,
            Tone::Waiting => self.waiting,
            Tone::Warning => self.suspect,
            Tone::Bad => self.stranded,
        }
    }

    pub(super) fn span(&self, phrase: impl Into<Phrase>) -> Span<'static> {
        let phrase = phrase.into();
        styled(phrase.text, self.tone(phrase.tone))
    }

    pub(super) fn line(&self, phrase: impl Into<Phrase>) -> Line<'static> {
        self.span(phrase).into()
    }

    /// The phrases that are not empty, with `gap` between them.
    pub(super) fn join(
        &self,
        phrases: impl IntoIterator<Item = Phrase>,
        gap: &'static str,
    ) -> Line<'static> {
        joined(phrases.into_iter().map(|phrase| self.line(phrase)), gap)
    }

    pub(super) fn muted_text(&self, text: impl Into<String>) -> Span<'static> {
        styled(text.into(), self.muted)
    }

    pub(super) fn key(&self, key: impl ToString, what: impl Into<String>) -> Line<'static> {
        let key = styled(key.to_string(), self.accent);
        joined([key.into(), self.muted_text(what).into()], " ")
    }

    /// The action's key with a description. The line is empty if the action has no key, as in
    /// read-only mode.
    pub(super) fn hint(
        &self,
        screen: &Screen,
        action: KeyAction,
        what: impl Into<String>,
    ) -> Line<'static> {
        match screen.keymap.key_of(action) {
            Some(Key::DOWN) => self.key("↓", what),
            Some(Key::RIGHT) => self.key("→", what),
            Some(key) => self.key(key, what),
            None => Line::default(),
        }
    }
}

//! A page of wrapped text, built line by line.

use std::borrow::Cow;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use textwrap::{Options, WordSplitter};

use super::canvas::styled;
use crate::present::facts::{FactValue, Facts};
use crate::support::text;
use crate::tui::theme::Theme;

/// Text is wrapped again for each frame, so only this much of a long text is shown.
const MAX_TEXT_BYTES: usize = 128 << 10;

pub struct TextPage<'a> {
    pub theme: &'a Theme,
    pub width: usize,
    name_width: usize,
    pub lines: Vec<Line<'static>>,
}

impl<'a> TextPage<'a> {
    pub fn new(theme: &'a Theme, width: u16) -> Self {
        Self {
            theme,
            width: width.into(),
            name_width: 12,
            lines: Vec::new(),
        }
    }

    /// In a narrow panel, the values do not line up.
    pub fn for_panel(theme: &'a Theme, width: u16) -> Self {
        Self::new(theme, width).with_name_width(if width >= 28 { 9 } else { 0 })
    }

    pub fn with_name_width(self, name_width: usize) -> Self {
        Self { name_width, ..self }
    }

    /// Adds a line that is cut at the right edge instead of wrapped.
    pub fn line(&mut self, line: impl Into<Line<'static>>) {
        self.lines.push(line.into());
    }

    pub fn gap(&mut self) {
        if self.lines.last().is_some_and(|line| line.width() > 0) {
            self.line("");
        }
    }

    pub fn heading(&mut self, title: &str) {
        self.gap();
        self.line(styled(title.to_owned(), self.theme.accent));
    }

    pub fn text(&mut self, text: &str, style: Style) {
        self.hanging(Span::raw(""), Span::raw(""), text, style);
    }

    pub fn facts(&mut self, facts: &Facts) {
        let theme = self.theme;
        for fact in &facts.list {
            let width = match fact.name.len() {
                0 => 0,
                length => self.name_width.max(length + 1),
            };
            let name = if fact.continues { "" } else { &fact.name };
            let name = theme.muted_text(format!("{name:width$}"));
            match &fact.value {
                FactValue::Text(text) => self.indented(name, &text.text, theme.tone(text.tone)),
                FactValue::Line(phrases) => {
                    let gap = if self.name_width == 0 { " " } else { "  " };
                    let mut line = theme.join(phrases.iter().cloned(), gap);
                    line.spans.insert(0, name);
                    self.line(line);
                }
                FactValue::Quote(quote) => {
                    let bar = styled(format!("{:width$}│ ", ""), theme.border);
                    self.hanging(bar.clone(), bar, &quote.text, theme.tone(quote.tone));
                }
            }
        }
    }

    /// Adds titled panels side by side, or two by two on a narrow page.
    pub fn panels(&mut self, panels: &[Facts]) {
        let across = if self.width >= 110 { 4 } else { 2 };
        for row in panels.chunks(across) {
            let width = self.width / row.len();
            let mut pages = Vec::new();
            for panel in row {
                let mut page = Self::for_panel(self.theme, width.saturating_sub(2) as u16);
                page.heading(&panel.title[0].text.to_uppercase());
                page.facts(panel);
                pages.push(page.lines);
            }
            self.gap();
            self.columns(&pages, width);
        }
    }

    /// Wraps the text to the right of `lead`.
    pub fn indented(&mut self, lead: Span<'static>, text: &str, style: Style) {
        let indent = Span::raw(" ".repeat(lead.width()));
        self.hanging(lead, indent, text, style);
    }

    /// Wraps the text. The first line starts with `first`, and the others with `rest`.
    pub fn hanging(&mut self, first: Span<'static>, rest: Span<'static>, text: &str, style: Style) {
        let shown = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
        let options = Options::new(self.width.saturating_sub(first.width()).max(1))
            .word_splitter(WordSplitter::NoHyphenation);
        let leads = [first].into_iter().chain(std::iter::repeat(rest));
        let safe = text::lines(shown.trim_end());
        let wrapped = textwrap::wrap(&safe, options)
            .into_iter()
            .map(Cow::into_owned);
        self.lines.extend(
            leads
                .zip(wrapped)
                .map(|(lead, line)| Line::from(vec![lead, styled(line, style)])),
        );
        if shown.len() < text.len() {
            self.line(styled(
                format!("… {} KiB more", (text.len() - shown.len()).div_ceil(1024)),
                self.theme.suspect,
            ));
        }
    }

    /// Adds the pages side by side, each `width` columns wide.
    pub fn columns(&mut self, pages: &[Vec<Line<'static>>], width: usize) {
        for at in 0..pages.iter().map(Vec::len).max().unwrap_or(0) {
            let mut line = Line::default();
            for (number, page) in pages.iter().enumerate() {
                line.push_span(" ".repeat((number * width).saturating_sub(line.width())));
                for span in page.get(at).into_iter().flatten() {
                    let room = ((number + 1) * width).saturating_sub(line.width() + 1);
                    line.push_span(styled(
                        text::clip(&text::line(&span.content), room).into_owned(),
                        span.style,
                    ));
                }
            }
            self.line(line);
        }
    }

    /// Keeps the first `height` lines, and marks the last if more followed.
    pub fn cut_to(mut self, height: usize) -> Vec<Line<'static>> {
        let more = self.lines.len() > height;
        self.lines.truncate(height);
        if more && let Some(last) = self.lines.last_mut() {
            last.push_span(styled(" …", self.theme.muted));
        }
        self.lines
    }
}

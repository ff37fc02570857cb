//! A page of wrapped text, built line by line.

use std::borrow::Cow;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use textwrap::{Options, WordSplitter};

use super::canvas::styled;
use crate::support::text;
use crate::tui::theme::Theme;

/// Text is wrapped again for each frame, so only this much of a long text is shown.
const MAX_TEXT_BYTES: usize = 128 << 10;
const LABEL_WIDTH: usize = 11;

pub struct TextPage<'a> {
    pub theme: &'a Theme,
    pub width: usize,
    pub lines: Vec<Line<'static>>,
}

impl<'a> TextPage<'a> {
    pub fn new(theme: &'a Theme, width: u16) -> Self {
        Self {
            theme,
            width: width.into(),
            lines: Vec::new(),
        }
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

    pub fn heading(&mut self, title: &'static str) {
        self.gap();
        self.line(styled(title, self.theme.accent));
    }

    pub fn text(&mut self, text: &str, style: Style) {
        self.hanging(Span::raw(""), Span::raw(""), text, style);
    }

    pub fn field(&mut self, label: &str, text: &str, style: Style) {
        let label = styled(format!("{label:<LABEL_WIDTH$}"), self.theme.muted);
        self.hanging(label, Span::raw(" ".repeat(LABEL_WIDTH)), text, style);
    }

    /// Adds a labelled line that is cut at the right edge instead of wrapped.
    pub fn short_field(&mut self, label: &str, spans: impl IntoIterator<Item = Span<'static>>) {
        let label = styled(format!("{label:<LABEL_WIDTH$}"), self.theme.muted);
        self.line([label].into_iter().chain(spans).collect::<Line>());
    }

    /// Adds an agent's text behind a bar, so that it cannot be mistaken for our own.
    pub fn quote(&mut self, text: &str, style: Style) {
        let bar = styled(format!("{:LABEL_WIDTH$}│ ", ""), self.theme.border);
        self.hanging(bar.clone(), bar, text, style);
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

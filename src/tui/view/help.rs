//! The help page: every key binding from the action table.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, row, styled};
use super::text_page::TextPage;
use crate::tui::keymap::Binding;
use crate::tui::model::Screen;
use crate::tui::model::list::Scroll;

const COLUMN_WIDTH: usize = 38;

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect, scroll: &Scroll) {
    let theme = canvas.theme;
    let inner = canvas.frame(area, theme.border);
    let version = theme.muted_text(concat!("unstrand ", env!("CARGO_PKG_VERSION")));
    canvas.caption(
        row(area, 0),
        styled("Help: keys", Style::new().bold()).into(),
        version.into(),
    );

    let bindings: Vec<_> = screen.keymap.bindings().collect();
    let mut columns =
        vec![Vec::<Line>::new(); (usize::from(inner.width) / COLUMN_WIDTH).clamp(1, 3)];
    let width = (usize::from(inner.width) / columns.len()).min(COLUMN_WIDTH + 12);
    for section in bindings.chunk_by(|one, other| one.section == other.section) {
        let Some(column) = columns.iter_mut().min_by_key(|column| column.len()) else {
            return;
        };
        let keys = |binding: &Binding| {
            binding
                .keys
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(" ")
        };
        let widest = section
            .iter()
            .map(|binding| keys(binding).chars().count())
            .max()
            .unwrap_or(0);
        column.push(styled(section[0].section, Style::new().bold().underlined()).into());
        column.extend(section.iter().map(|binding| {
            Line::from(vec![
                styled(format!("{:<widest$}  ", keys(binding)), theme.accent),
                Span::raw(binding.spec.help),
            ])
        }));
        column.push(Line::default());
    }
    let mut text_page = TextPage::new(theme, inner.width);
    text_page.columns(&columns, width);
    text_page.lines.pop();
    canvas.put_page(inner, text_page.lines, scroll);
}

//! The help page: every key binding from the action table, and the legend.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, row, styled};
use super::legend;
use super::text_page::TextPage;
use crate::tui::keymap::Binding;
use crate::tui::model::Screen;
use crate::tui::model::list::Scroll;
use crate::tui::theme::Theme;

const KEY_COLUMN_WIDTH: usize = 38;

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect, scroll: &Scroll, legend_first: bool) {
    let theme = canvas.theme;
    let inner = canvas.frame(area, theme.border);
    let title = if legend_first {
        "Help: legend, then keys"
    } else {
        "Help: keys, then the legend"
    };
    let version = theme.muted_text(concat!("unstrand ", env!("CARGO_PKG_VERSION")));
    canvas.caption(
        row(area, 0),
        styled(title, Style::new().bold()).into(),
        version.into(),
    );

    let mut text_page = TextPage::new(theme, inner.width);
    let add_keys =
        |page: &mut TextPage| in_columns(page, key_sections(theme, screen), KEY_COLUMN_WIDTH);
    if !legend_first {
        add_keys(&mut text_page);
    }
    in_columns(
        &mut text_page,
        legend::sections(theme),
        legend::COLUMN_WIDTH,
    );
    legend::codes(&mut text_page);
    if legend_first {
        add_keys(&mut text_page);
    }
    canvas.put_page(inner, text_page.lines, scroll);
}

fn key_sections(theme: &Theme, screen: &Screen) -> Vec<Vec<Line<'static>>> {
    let keys = |binding: &Binding| {
        let names: Vec<_> = binding.keys.iter().map(ToString::to_string).collect();
        names.join(" ")
    };
    let bindings: Vec<_> = screen.keymap.bindings().collect();
    let mut sections = Vec::new();
    for section in bindings.chunk_by(|one, next| one.section == next.section) {
        let width = section
            .iter()
            .map(|binding| keys(binding).chars().count())
            .max()
            .unwrap_or(0);
        let mut lines = vec![styled(section[0].section, Style::new().bold().underlined()).into()];
        for binding in section {
            let keys = styled(format!("{:<width$}  ", keys(binding)), theme.accent);
            lines.push(vec![keys, Span::raw(binding.spec.help)].into());
        }
        sections.push(lines);
    }
    sections
}

/// Adds each section to the shortest of as many columns as fit.
fn in_columns(text_page: &mut TextPage, sections: Vec<Vec<Line<'static>>>, min_width: usize) {
    let mut columns = vec![Vec::new(); (text_page.width / min_width).clamp(1, 4)];
    for section in sections {
        if let Some(column) = columns.iter_mut().min_by_key(|column| column.len()) {
            if !column.is_empty() {
                column.push(Line::default());
            }
            column.extend(section);
        }
    }
    text_page.gap();
    text_page.columns(&columns, text_page.width / columns.len());
}

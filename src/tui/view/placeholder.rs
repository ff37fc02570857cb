//! What is shown in place of a list while it loads, or when it has no rows.

use ratatui::layout::Rect;
use ratatui::text::Span;

use super::canvas::{Canvas, row, styled};
use crate::support::text::span;
use crate::tui::action::KeyAction;
use crate::tui::model::Screen;

pub fn loading(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    const TRACK: usize = 32;
    const SLIDER: usize = 8;
    let theme = canvas.theme;
    let waited = (screen.now - screen.started_at).max(0);
    let place = screen.lists.name();
    let middle = usize::from(area.height / 2).saturating_sub(1);
    canvas.put_centred(
        row(area, middle),
        vec![
            Span::raw(format!("Reading {place}")),
            theme.muted_text(format!("  {}", span(waited))),
        ],
    );
    let before = (waited as usize / 50 % (2 * (TRACK - SLIDER))).abs_diff(TRACK - SLIDER);
    let bar = [
        (TRACK - SLIDER - before, theme.border),
        (SLIDER, theme.accent),
        (before, theme.border),
    ];
    canvas.put_centred(
        row(area, middle + 1),
        bar.map(|(cells, style)| styled("━".repeat(cells), style))
            .to_vec(),
    );
}

/// Says why a list has no rows.
pub fn empty_list(canvas: &mut Canvas, screen: &Screen, area: Rect, what: &str) {
    let theme = canvas.theme;
    let middle = usize::from(area.height / 2).max(1);
    if screen.lists.filter.is_narrowed() && screen.list().is_some() {
        canvas.put_centred(row(area, middle), "Nothing matches");
        canvas.put_centred(
            row(area, middle + 1),
            theme.hint(screen, KeyAction::Back, "shows everything again"),
        );
    } else if screen.list().is_some() && screen.lists.outlines().next().is_none() {
        canvas.put_centred(
            row(area, middle),
            theme.muted_text("Nothing could be read yet."),
        );
    } else {
        canvas.put_centred(row(area, middle), theme.muted_text(what));
    }
}

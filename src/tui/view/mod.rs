//! Draws a frame. Views only read, and build only the rows that are visible.

mod canvas;
mod chrome;
mod detail;
mod dialog;
mod editor;
mod help;
mod inbox;
mod inspector;
mod journal;
mod panels;
mod plan;
mod runs;
mod sheet;
mod sources;
mod table;
mod waterfall;
mod words;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::action::{Action, Tab};
use super::layout::Areas;
use super::model::feed::Item;
use super::model::list::Scroll;
use super::model::{Cover, Screen};
use super::theme::Theme;
use canvas::{Canvas, last_row, row};
use sheet::Sheet;

pub fn draw(screen: &Screen, theme: &Theme) -> Buffer {
    let canvas = &mut Canvas {
        buffer: Buffer::empty(screen.area),
        theme,
    };
    canvas.buffer.set_style(screen.area, theme.text);
    let areas = Areas::of(screen);
    let boxed = screen.shown_dialog().filter(|dialog| !dialog.is_blank());
    chrome::header(canvas, screen, areas.header);
    chrome::tabs(canvas, screen, areas.tabs, areas.page());
    match &screen.cover {
        Some(Cover::Help(scroll)) => {
            help::draw(canvas, screen, areas.tabs.union(areas.body), scroll)
        }
        _ if screen.is_loading() => chrome::loading(canvas, screen, areas.body),
        Some(Cover::Run(opened)) => detail::draw(canvas, screen, areas.body, opened),
        Some(Cover::Pane(scroll)) => pane(canvas, screen, areas.body, Some(scroll)),
        None => {
            match screen.tab {
                Tab::Runs => runs::draw(canvas, screen, areas.list),
                Tab::Inbox => inbox::draw(canvas, screen, areas.list),
                Tab::Waterfall => waterfall::draw(canvas, screen, areas.list),
                Tab::Journal => journal::draw(canvas, screen, areas.list),
                Tab::Sources => sources::draw(canvas, screen, areas.list),
            }
            chrome::banners(canvas, screen, areas.banner);
            match screen.subject() {
                // On a small screen, the pane's borders would tangle with the dialog's.
                _ if boxed.is_some() && screen.area.height < 36 => {}
                Some(subject) => inspector::draw(canvas, screen, areas.pane, subject),
                None => pane(canvas, screen, areas.pane, None),
            }
        }
    }
    if let Some(dialog) = boxed {
        canvas.fade(areas.tabs.union(areas.body));
        dialog::draw(canvas, screen, areas.tabs.union(areas.body), dialog);
    }
    chrome::footer(canvas, screen, areas.footer);
    std::mem::take(&mut canvas.buffer)
}

/// The lower pane, for whatever is selected that is not a run. With `scroll`, it shows all of it.
fn pane(canvas: &mut Canvas, screen: &Screen, area: Rect, scroll: Option<&Scroll>) {
    let theme = canvas.theme;
    let inner = canvas.frame(area, theme.border);
    let mut sheet = Sheet::new(theme, inner.width);
    let title = match screen.line() {
        None if screen.tab == Tab::Journal => journal::describe(&mut sheet, screen),
        None if screen.board.is_fleet() => Line::default(),
        None => sources::describe(&mut sheet, screen, 0),
        Some(line) if matches!(line.item, Item::Source | Item::History) => {
            sources::describe(&mut sheet, screen, line.source)
        }
        Some(line) => inbox::describe(&mut sheet, screen, line),
    };
    canvas.caption(row(area, 0), title, Line::default());
    match scroll {
        Some(scroll) => canvas.put_page(inner, sheet.lines, scroll),
        None => {
            if sheet.lines.len() > usize::from(inner.height) {
                canvas.caption(
                    last_row(area),
                    Line::default(),
                    theme.hint(screen, Action::Open, "shows all"),
                );
            }
            canvas.put_lines(inner, sheet.lines);
        }
    }
}

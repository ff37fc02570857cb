//! Draws a frame. Views only read, and build only the rows that are visible.

mod canvas;
mod cost_report;
mod detail;
mod dialog;
mod editor;
mod footer;
mod header;
mod help;
mod history;
mod inbox;
mod inspector;
mod journal;
mod legend;
mod log;
mod placeholder;
mod runs;
mod sources;
mod styles;
mod table;
mod text_page;
mod tree;
mod waterfall;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::action::{KeyAction, Tab};
use super::layout::Areas;
use super::model::list::Scroll;
use super::model::source_state::ListItem;
use super::model::{FrameFacts, Overlay, Screen};
use super::theme::Theme;
use crate::history::HistoryEvent;
use crate::present::facts::Facts;
use crate::present::group_facts;
use crate::present::outline::NodeKind;
use canvas::{Canvas, last_row, row};
use text_page::TextPage;

pub fn draw(screen: &Screen, theme: &Theme) -> (Buffer, FrameFacts) {
    let canvas = &mut Canvas {
        buffer: Buffer::empty(screen.area),
        theme,
        facts: FrameFacts::default(),
    };
    canvas.buffer.set_style(screen.area, theme.text);
    let areas = Areas::of(screen);
    let boxed = screen.shown_dialog().filter(|dialog| !dialog.is_blank());
    header::draw(canvas, screen, areas.header);
    header::tabs(canvas, screen, areas.tabs, areas.page());
    match &screen.overlay {
        Some(Overlay::Help {
            scroll,
            legend_first,
        }) => help::draw(
            canvas,
            screen,
            areas.tabs.union(areas.body),
            scroll,
            *legend_first,
        ),
        _ if screen.is_loading() => placeholder::loading(canvas, screen, areas.body),
        Some(Overlay::Run(detail_view)) => detail::draw(canvas, screen, areas.body, detail_view),
        Some(Overlay::Log(log_view)) => log::draw(canvas, screen, &areas, log_view),
        Some(Overlay::Pane(scroll)) => {
            pane(canvas, screen, areas.body, line_facts(screen), Some(scroll))
        }
        None if screen.tab == Tab::Report => cost_report::draw(canvas, screen, areas.body),
        None => {
            match screen.tab {
                Tab::Runs => runs::draw(canvas, screen, areas.list),
                Tab::Inbox => inbox::draw(canvas, screen, areas.list),
                Tab::Waterfall => waterfall::draw(canvas, screen, areas.list),
                Tab::Journal => journal::draw(canvas, screen, areas.list),
                Tab::Sources => sources::draw(canvas, screen, areas.list),
                Tab::History => history::draw(canvas, screen, &areas),
                Tab::Report => {}
            }
            header::banners(canvas, screen, areas.banner);
            match screen.selected() {
                // On a small screen the pane is left out, because its border would cross that of
                // the dialog.
                _ if areas.pane.is_empty() || (boxed.is_some() && screen.area.height < 36) => {}
                _ if let Some(facts) = waterfall::span_facts(screen, areas.pane.width) => {
                    pane(canvas, screen, areas.pane, facts, None)
                }
                Some(selected) => inspector::draw(canvas, screen, areas.pane, selected),
                None => pane(canvas, screen, areas.pane, line_facts(screen), None),
            }
        }
    }
    if let Some(dialog) = boxed {
        canvas.fade(areas.tabs.union(areas.body));
        dialog::draw(canvas, screen, areas.tabs.union(areas.body), dialog);
    }
    footer::draw(canvas, screen, areas.footer);
    (std::mem::take(&mut canvas.buffer), canvas.facts)
}

/// Draws the lower pane as one list of facts. With `scroll`, the pane fills the
/// screen.
fn pane(canvas: &mut Canvas, screen: &Screen, area: Rect, facts: Facts, scroll: Option<&Scroll>) {
    let theme = canvas.theme;
    let inner = canvas.frame(area, theme.border);
    let mut text_page = TextPage::new(theme, inner.width);
    text_page.facts(&facts);
    canvas.caption(row(area, 0), theme.join(facts.title, "  "), Line::default());
    match scroll {
        Some(scroll) => canvas.put_page(inner, text_page.lines, scroll),
        None => {
            if text_page.lines.len() > usize::from(inner.height) {
                canvas.caption(
                    last_row(area),
                    Line::default(),
                    if screen.tab == Tab::Waterfall {
                        theme.hint(screen, KeyAction::GrowPane, "zooms")
                    } else {
                        theme.hint(screen, KeyAction::Open, "shows all")
                    },
                );
            }
            canvas.put_lines(inner, text_page.lines);
        }
    }
}

fn line_facts(screen: &Screen) -> Facts {
    let line = match screen.line() {
        Some(line) => line,
        None if screen.tab == Tab::Journal => return journal::facts(screen),
        None if screen.tab == Tab::History => {
            let event = screen.history.list.selected();
            return event.map(HistoryEvent::facts).unwrap_or_default();
        }
        None if screen.lists.is_fleet() => return Facts::default(),
        None => return sources::facts(screen, 0),
    };
    if let (ListItem::Node(index), Some((outline, node))) = (line.item, screen.lists.node(&line))
        && let NodeKind::Group(group) = &node.kind
    {
        return group_facts::facts(outline, index, group, screen.time_of(&outline.report));
    }
    match line.item {
        ListItem::Source | ListItem::SettledRuns => sources::facts(screen, line.source),
        _ => inbox::facts(screen, line),
    }
}

//! Where each part of the screen goes. The layout does not depend on the selection, so rows stay in
//! place.

use ratatui::layout::{Constraint, Layout, Margin, Rect};

use super::model::{PaneSize, Screen};

/// A screen with this many columns has room for longer words and more figures.
pub const WIDE: u16 = 100;

/// A terminal can report any size. This limit keeps a wrong one from allocating gigabytes.
const MAX_SIDE: u16 = 1000;

/// The width of the label in front of a log's unfolded text.
pub const LOG_LABEL_WIDTH: usize = 13;

pub fn whole(width: u16, height: u16) -> Rect {
    Rect::new(0, 0, width.min(MAX_SIDE), height.min(MAX_SIDE))
}

pub struct Areas {
    pub header: Rect,
    pub tabs: Rect,
    /// The column titles, and the rows under them.
    pub list: Rect,
    pub banner: Rect,
    pub pane: Rect,
    pub footer: Rect,
    /// The list, the banners and the pane together.
    pub body: Rect,
}

impl Areas {
    pub fn of(screen: &Screen) -> Self {
        use Constraint::{Fill, Length};
        let height = screen.area.height;
        let pane = match (screen.pane_size, height) {
            (PaneSize::Hidden, _) | (_, ..12) => 0,
            (PaneSize::Zoomed, _) => height - (height / 4).max(7),
            (PaneSize::Normal, ..19) => 4,
            (PaneSize::Normal, _) => (height / 3).clamp(8, 13),
        };
        let tabs = u16::from(height >= 8) + u16::from(height >= 30);
        let [header, tabs, body, footer] =
            Layout::vertical([Length(1), Length(tabs), Fill(1), Length(1)]).areas(screen.area);
        let banners = screen.banners().len().min(usize::from(height / 10)) as u16;
        let [list, banner, pane] =
            Layout::vertical([Fill(1), Length(banners), Length(pane)]).areas(body);
        Self {
            header,
            tabs,
            list,
            banner,
            pane,
            footer,
            body,
        }
    }

    /// The room for a log's lines, inside its frame and under its column titles.
    pub fn log(&self) -> Rect {
        let inner = self.body.inner(Margin::new(2, 1));
        let [_titles, lines] =
            Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(inner);
        lines
    }

    /// The History view's counts, and its list under them.
    pub fn history(&self) -> [Rect; 2] {
        let counts = match self.list.height {
            ..10 => 0,
            10..18 => 6,
            _ => 9,
        };
        Layout::vertical([Constraint::Length(counts), Constraint::Fill(1)]).areas(self.list)
    }

    pub fn history_page(&self) -> usize {
        usize::from(self.history()[1].height.saturating_sub(1))
    }

    /// How many rows of the list fit.
    pub fn page(&self) -> usize {
        usize::from(self.list.height.saturating_sub(1))
    }
}

//! The log view: opening it, its keys, and reading more of the log.

use std::sync::Arc;

use super::Update;
use crate::model::Id;
use crate::model::activity::{LogCursor, LogPage};
use crate::present::facts::Tone;
use crate::tui::action::KeyAction;
use crate::tui::event::Work;
use crate::tui::layout::{Areas, LOG_LABEL_WIDTH};
use crate::tui::model::Overlay;
use crate::tui::model::log::{LogView, result_of};

impl Update<'_> {
    pub(super) fn open_log(&mut self) {
        let Some(selected) = self.screen.selected() else {
            return self.notify(Tone::Quiet, "Select a run first");
        };
        let log_view = LogView::new(selected.source, selected.run().id.clone());
        self.screen.overlay = Some(Overlay::Log(Box::new(log_view)));
        self.read_log();
    }

    fn log_view(&mut self) -> Option<&mut LogView> {
        match &mut self.screen.overlay {
            Some(Overlay::Log(log_view)) => Some(log_view),
            _ => None,
        }
    }

    /// Returns whether a log is open and has handled the action.
    pub(super) fn act_on_log(&mut self, action: KeyAction) -> bool {
        let page = usize::from(Areas::of(self.screen).log().height);
        let Some(log_view) = self.log_view() else {
            return false;
        };
        match action {
            KeyAction::Move(motion) => log_view.step(motion, page),
            KeyAction::Open => log_view.unfold_selected(!log_view.is_selected_unfolded(), page),
            KeyAction::Expand => log_view.unfold_selected(true, page),
            KeyAction::Collapse => log_view.unfold_selected(false, page),
            KeyAction::Freeze => log_view.toggle_following(),
            KeyAction::Filter => log_view.search.open = true,
            KeyAction::Back if !log_view.search.input.value().is_empty() => self.clear_prompt(),
            KeyAction::OpenLog => self.screen.overlay = None,
            KeyAction::Copy => {
                let text = log_view.selected_call().map(|call| {
                    let result = result_of(call).unwrap_or_default();
                    format!("{} {}\n{result}", call.tool, call.arguments)
                });
                self.send_to_clipboard(text, "No tool call is selected");
            }
            _ => return false,
        }
        true
    }

    /// Starts to read what is new in the open log, unless a read is in progress.
    pub(super) fn read_log(&mut self) {
        let Some(selected) = self.screen.selected() else {
            return;
        };
        let source = selected.source;
        let run = Arc::clone(&selected.report.rows[selected.row].run);
        if let Some(log_view) = self.log_view()
            && !log_view.is_reading
        {
            log_view.is_reading = true;
            let from = log_view.log.next.clone();
            self.start(Work::ReadLog(source, run, from));
        }
    }

    pub(super) fn on_log_read(
        &mut self,
        source: usize,
        id: &Id,
        from: &LogCursor,
        page: Result<LogPage, String>,
    ) {
        let Some(log_view) = self.log_view() else {
            return;
        };
        // The page may be for a log that has been closed since.
        if log_view.source != source || log_view.id != *id || log_view.log.next != *from {
            return;
        }
        log_view.is_reading = false;
        match page {
            Ok(page) => {
                let has_more = page.has_more;
                log_view.accept(page);
                if has_more {
                    self.read_log();
                }
            }
            Err(why) => log_view.last_read = Some(Err(why)),
        }
    }

    pub(super) fn fit_log(&mut self, areas: &Areas) {
        let area = areas.log();
        if let Some(log_view) = self.log_view() {
            log_view.set_width(usize::from(area.width).saturating_sub(LOG_LABEL_WIDTH));
            log_view.list.reveal(area.height.into());
        }
    }
}

//! The log view and the feed: opening them, their keys, and reading more of the logs.

use std::cmp::Reverse;
use std::sync::Arc;

use super::Update;
use crate::model::activity::{LogCursor, LogPage};
use crate::model::{Id, Report};
use crate::present::facts::Tone;
use crate::present::{activity, words};
use crate::tui::action::KeyAction;
use crate::tui::event::Work;
use crate::tui::layout::{Areas, LOG_LABEL_WIDTH};
use crate::tui::model::Overlay;
use crate::tui::model::log::{Feed, LogView};
use crate::tui::model::source_state::ListItem;

/// A feed takes up the runs that moved last, and no more than this many at a time.
const FEED_RUNS: usize = 40;

impl Update<'_> {
    /// Opens the log of the selected run, or the feed of the selected group.
    pub(super) fn open_log(&mut self) {
        if let Some(selected) = self.screen.selected() {
            let run = selected.run();
            return self.open_log_of(selected.source, run.id.clone(), words::name(run));
        }
        let line = self.screen.line();
        match line.and_then(|line| Some((line, self.screen.lists.node(&line)?.0))) {
            Some((line, outline)) => {
                let ListItem::Node(node) = line.item else {
                    return;
                };
                self.open_feed(Feed {
                    name: outline.name(node),
                    group: Some((line.source, outline.id(node).clone())),
                })
            }
            None => self.notify(Tone::Quiet, "Select a run first"),
        }
    }

    fn open_log_of(&mut self, source: usize, id: Id, name: String) {
        let mut log_view = LogView::new(None);
        log_view.follow(source, id, name);
        self.screen.overlay = Some(Overlay::Log(Box::new(log_view)));
        self.read_logs();
    }

    pub(super) fn open_feed_of_list(&mut self) {
        let filter = &self.screen.lists.filter;
        let name = match &filter.zoom {
            Some(zoom) => zoom.name.clone(),
            None if filter.is_active() => "the runs that match".into(),
            None => "all runs".into(),
        };
        self.open_feed(Feed { name, group: None });
    }

    fn open_feed(&mut self, feed: Feed) {
        self.screen.overlay = Some(Overlay::Log(Box::new(LogView::new(Some(feed)))));
        self.read_logs();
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
        let is_feed = log_view.feed.is_some();
        match action {
            KeyAction::Move(motion) => log_view.step(motion, page),
            KeyAction::Open => log_view.unfold_selected(!log_view.is_selected_unfolded(), page),
            KeyAction::Expand => log_view.unfold_selected(true, page),
            KeyAction::Collapse => log_view.unfold_selected(false, page),
            KeyAction::Freeze => log_view.toggle_following(),
            KeyAction::Filter => log_view.search.open = true,
            KeyAction::Back if !log_view.search.input.value().is_empty() => self.clear_prompt(),
            KeyAction::OpenLog if is_feed => {
                if let Some(line) = log_view.list.selected() {
                    let run = &log_view.runs[line.call.run];
                    let (source, id, name) = (run.source, run.id.clone(), run.name.clone());
                    self.open_log_of(source, id, name);
                }
            }
            KeyAction::OpenLog => self.screen.overlay = None,
            KeyAction::OpenFeed if is_feed => self.screen.overlay = None,
            // The cursor of a feed moves from run to run by itself.
            KeyAction::Remedy(_)
            | KeyAction::Recommended
            | KeyAction::Acknowledge
            | KeyAction::Snooze
            | KeyAction::CopyCommand
            | KeyAction::CopyResume
            | KeyAction::JumpToPane
                if is_feed =>
            {
                self.notify(Tone::Quiet, "Open the log of one run first")
            }
            KeyAction::Copy => {
                let text = log_view.selected_call().map(|call| {
                    let result = call.result_text().unwrap_or_default();
                    format!("{} {}\n{result}", call.tool, call.arguments)
                });
                self.send_to_clipboard(text, "No tool call is selected");
            }
            _ => return false,
        }
        true
    }

    /// The source, the id and the name of the runs that the open feed should have now.
    fn feed_runs(&self) -> Vec<(usize, Id, String)> {
        let lists = &self.screen.lists;
        let Some(Overlay::Log(log_view)) = &self.screen.overlay else {
            return Vec::new();
        };
        let mut rows: Vec<(usize, &Report, usize)> = Vec::new();
        match log_view.feed.as_ref().map(|feed| &feed.group) {
            None => {}
            Some(None) => rows.extend(lists.tree.lines.iter().filter_map(|line| {
                let (report, row) = lists.run(line)?;
                Some((line.source, report, row))
            })),
            Some(Some((source, id))) => {
                if let Some(outline) = &lists.sources[*source].outline
                    && let Some(node) = outline.node(id)
                {
                    let below = outline.below(node).iter().filter(|node| node.has_own_row());
                    rows.extend(below.map(|node| (*source, &*outline.report, node.row)));
                }
            }
        }
        rows.retain(|&(_, report, row)| report.run(row).has_worked());
        rows.sort_by_cached_key(|&(_, report, row)| Reverse(activity::last_active_at(report, row)));
        rows.into_iter()
            .take(FEED_RUNS)
            .map(|(source, report, row)| {
                let run = report.run(row);
                (source, run.id.clone(), words::name(run))
            })
            .collect()
    }

    /// Starts to read what is new in the open logs. A feed reads only the runs that have moved.
    pub(super) fn read_logs(&mut self) {
        let feed_runs = self.feed_runs();
        let Some(log_view) = self.log_view() else {
            return;
        };
        if log_view.feed.is_none() {
            return self.read_log(0, false);
        }
        let follow = |(source, id, name)| log_view.follow(source, id, name);
        let positions: Vec<usize> = feed_runs.into_iter().map(follow).collect();
        log_view.forget_calls_except(&positions);
        for position in positions {
            self.read_log(position, true);
        }
    }

    fn read_log(&mut self, position: usize, only_if_moved: bool) {
        let Some(Overlay::Log(log_view)) = &mut self.screen.overlay else {
            return;
        };
        let followed = &mut log_view.runs[position];
        let source_state = &self.screen.lists.sources[followed.source];
        let report = source_state.report();
        let Some((report, row)) =
            report.zip(report.and_then(|report| report.index_of(&followed.id)))
        else {
            return;
        };
        let newest = source_state
            .activity_of(row)
            .and_then(|now| now.last_active_at);
        let active_at = newest.max(activity::last_active_at(report, row));
        let is_current = followed.last_read.is_some() && followed.read_up_to == active_at;
        if followed.is_reading || (only_if_moved && is_current) {
            return;
        }
        followed.is_reading = true;
        followed.read_up_to = active_at;
        let run = Arc::clone(&report.rows[row].run);
        let work = Work::ReadLog(followed.source, run, followed.log.next.clone());
        self.start(work);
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
        let position = log_view.position_of(source, id);
        let Some(position) = position.filter(|&at| log_view.runs[at].log.next == *from) else {
            return;
        };
        log_view.runs[position].is_reading = false;
        match page {
            Ok(page) => {
                let has_more = page.has_more;
                log_view.accept(position, page);
                if has_more {
                    self.read_log(position, false);
                }
            }
            Err(why) => log_view.runs[position].last_read = Some(Err(why)),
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

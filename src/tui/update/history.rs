//! Reads the recorded history: the week's incidents, and the timelines of the runs on the screen.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::Update;
use crate::history::RunHistory;
use crate::model::Id;
use crate::tui::action::Tab;
use crate::tui::event::Work;
use crate::tui::layout::Areas;

impl Update<'_> {
    /// No event says that something was recorded, so this is called on a timer.
    pub(super) fn poll_history(&mut self) {
        self.start(Work::CheckRecorder);
        self.read_history();
        if self.screen.tab == Tab::Waterfall || self.screen.open_run().is_some() {
            for source_state in &mut self.screen.lists.sources {
                source_state.timelines.is_outdated = true;
            }
        }
    }

    pub(super) fn read_history(&mut self) {
        if self.screen.tab != Tab::History || self.screen.history.is_reading {
            return;
        }
        self.screen.history.is_reading = true;
        self.start(Work::ReadHistory(self.screen.shown_time()));
    }

    /// Starts to read the timelines that the screen shows, unless they are loaded and current.
    pub(super) fn read_timelines(&mut self) {
        for (source, rows) in self.rows_with_timelines() {
            let source_state = &mut self.screen.lists.sources[source];
            let Some(outline) = &source_state.outline else {
                continue;
            };
            let report = Arc::clone(&outline.report);
            let timelines = &mut source_state.timelines;
            let is_loaded = rows
                .iter()
                .all(|&row| timelines.by_run.contains_key(&report.run(row).id));
            if !timelines.is_reading && (timelines.is_outdated || !is_loaded) {
                timelines.is_reading = true;
                timelines.is_outdated = false;
                self.start(Work::ReadTimelines(source, report, rows));
            }
        }
    }

    /// The selected run and the visible runs of the waterfall, by source.
    fn rows_with_timelines(&self) -> BTreeMap<usize, Vec<usize>> {
        let screen = &*self.screen;
        let mut rows = BTreeMap::<usize, Vec<usize>>::new();
        if let Some(selected) = screen.selected() {
            rows.entry(selected.source).or_default().push(selected.row);
        }
        if screen.tab == Tab::Waterfall {
            let tree = &screen.lists.tree;
            for line in &tree.lines[tree.window(Areas::of(screen).page())] {
                if let Some((_, row)) = screen.lists.run(line) {
                    rows.entry(line.source).or_default().push(row);
                }
            }
        }
        rows
    }

    pub(super) fn on_timelines_read(&mut self, source: usize, by_run: HashMap<Id, RunHistory>) {
        let timelines = &mut self.screen.lists.sources[source].timelines;
        timelines.by_run = by_run;
        timelines.is_reading = false;
    }
}

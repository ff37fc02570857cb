//! Reads the spans for the waterfall, and the figures for the report.

use std::sync::Arc;

use super::Update;
use crate::history::CostReport;
use crate::model::spending::Period;
use crate::support::clock::{Millis, SECOND};
use crate::tui::action::Tab;
use crate::tui::event::Work;
use crate::tui::model::trace::{LoadedTrace, MAX_TRACED_RUNS};

const MIN_TRACE_REST: Millis = 2 * SECOND;
/// After a read, the reader rests for this many times as long as the read took.
const REST_FACTOR: Millis = 10;
const REPORT_REST: Millis = 30 * SECOND;

impl Update<'_> {
    /// Starts to read the selected swarm's spans, unless they are loaded and recent.
    pub(super) fn read_trace(&mut self) {
        let screen = &*self.screen;
        if screen.tab != Tab::Waterfall || screen.trace.reading_since.is_some() {
            return;
        }
        let Some((swarm, outline, node)) = screen.lists.selected_swarm() else {
            return;
        };
        let is_loaded = screen.trace.loaded.as_ref().is_some_and(|loaded| {
            // A call that hangs brings no new report, and its span must still grow.
            let has_grown = loaded.trace.end() >= loaded.trace.at
                && screen.row_time_of(&outline.report) > loaded.trace.at;
            let is_current = loaded.report.as_ptr() == Arc::as_ptr(&outline.report) && !has_grown;
            loaded.swarm == swarm && (is_current || screen.now < screen.trace.rests_until)
        });
        if is_loaded || outline.nodes[node].runs_below > MAX_TRACED_RUNS {
            return;
        }
        let roots = outline.top_rows(node, swarm.includes_node);
        let work = Work::ReadTrace(
            swarm,
            Arc::clone(&outline.report),
            roots,
            screen.time_of(&outline.report),
        );
        self.screen.trace.reading_since = Some(self.screen.now);
        self.start(work);
    }

    pub(super) fn on_trace_read(&mut self, loaded: LoadedTrace) {
        let now = self.screen.now;
        let view = &mut self.screen.trace;
        let took = now - view.reading_since.take().unwrap_or(now);
        view.rests_until = now + (took * REST_FACTOR).max(MIN_TRACE_REST);
        view.loaded = Some(loaded);
    }

    /// Starts to read the report of the chosen period, unless that is loaded and recent.
    pub(super) fn read_cost_report(&mut self) {
        let screen = &mut *self.screen;
        let view = &mut screen.cost_report;
        let is_loaded = view.shown().is_some() && screen.now < view.read_at + REPORT_REST;
        if screen.tab != Tab::Report || view.is_reading || is_loaded {
            return;
        }
        view.is_reading = true;
        let length = view.length();
        let until = screen.shown_time();
        let from = Some(until - length);
        self.start(Work::ReadCostReport(Period { from, until }));
    }

    pub(super) fn on_cost_report_read(&mut self, report: CostReport) {
        let view = &mut self.screen.cost_report;
        view.is_reading = false;
        view.read_at = self.screen.now;
        view.loaded = Some(report);
    }
}

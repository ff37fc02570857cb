//! The only place where the monitor's state changes. `update` does no I/O, but takes an event and
//! returns effects.

mod browse;
mod figures;
mod history;
mod keys;
mod log;
mod remedy;
mod sources;

use super::event::{ScreenEffect, ScreenEvent, Work};
use super::layout::Areas;
use super::model::source_state::SourceState;
use super::model::{ExitReason, Notice, Screen};
use crate::present::facts::Tone;
use crate::support::clock::{Millis, SECOND};

const NOTICE_TIME: Millis = 6 * SECOND;

pub fn update(screen: &mut Screen, event: ScreenEvent, now: Millis) -> Vec<ScreenEffect> {
    screen.now = now;
    let mut update = Update {
        screen,
        effects: Vec::new(),
    };
    match event {
        ScreenEvent::Input(input, read_at) => update.on_input(input, read_at),
        ScreenEvent::Tick => update.on_tick(),
        ScreenEvent::SourceAdded(address) => update.screen.lists.add(SourceState::new(address)),
        ScreenEvent::SourceChanged(source, watched) => update.on_source_changed(source, watched),
        ScreenEvent::ActivityChanged(source, activity) => update.on_activity(source, activity),
        ScreenEvent::OutlineBuilt(source, outline) => update.on_outline(source, outline),
        ScreenEvent::DetailRead(loaded) => update.on_detail_read(*loaded),
        ScreenEvent::LogRead {
            source,
            id,
            from,
            page,
        } => update.on_log_read(source, &id, &from, page),
        ScreenEvent::Planned { request_id, parts } => update.on_plans(request_id, parts),
        ScreenEvent::TraceRead(loaded) => update.on_trace_read(*loaded),
        ScreenEvent::CostReportRead(report) => update.on_cost_report_read(*report),
        ScreenEvent::HistoryRead(loaded) => update.screen.history.accept(loaded),
        ScreenEvent::TimelinesRead(source, by_run) => update.on_timelines_read(source, by_run),
        ScreenEvent::RecorderChecked(error) => update.screen.history.recording_error = error,
        ScreenEvent::Progress(source, progress) => update.on_progress(source, progress),
        ScreenEvent::JobFinished(source, entry) => update.on_job_finished(source, entry),
        ScreenEvent::JournalRead(source, entries) => update.on_journal(source, entries),
        ScreenEvent::MemoryFetched(source, session, memory) => {
            update.on_memory(source, session, memory)
        }
        ScreenEvent::AcksRead(acks) => update.screen.acks = Some(acks),
        ScreenEvent::Failed(why) => update.notify(Tone::Bad, why),
        ScreenEvent::Stop => update.screen.exit_reason = Some(ExitReason::Stopped),
        ScreenEvent::Panicked => {
            update.screen.exit_reason = Some(ExitReason::Failed(
                "the monitor stopped after an internal error".into(),
            ))
        }
    }
    update.read_selected_detail(false);
    update.reveal_cursors();
    update.read_timelines();
    update.read_trace();
    update.read_cost_report();
    update.effects
}

/// The state that is being changed for one event, and the effects that were asked for so far.
struct Update<'a> {
    screen: &'a mut Screen,
    effects: Vec<ScreenEffect>,
}

impl Update<'_> {
    fn start(&mut self, work: Work) {
        self.effects.push(ScreenEffect::Work(work));
    }

    fn notify(&mut self, tone: Tone, text: impl Into<String>) {
        self.screen.notice = Some(Notice {
            text: text.into(),
            tone,
            until: self.screen.now + NOTICE_TIME,
        });
    }

    fn reveal_cursors(&mut self) {
        let areas = Areas::of(self.screen);
        self.fit_log(&areas);
        let page = areas.page();
        let lists = &mut self.screen.lists;
        for list in [&mut lists.tree, &mut lists.inbox, &mut lists.source_list] {
            list.reveal(page);
        }
        self.screen.journal.list.reveal(page);
        self.screen.history.list.reveal(areas.history_page());
    }
}

//! Handles what is read from the sources: reports, the text of runs, journals and acknowledgements.

use std::sync::Arc;

use super::Update;
use crate::model::activity::ActivityTable;
use crate::model::{Code, Id};
use crate::monitor::Watched;
use crate::present::facts::Tone;
use crate::present::outline::Outline;
use crate::present::words::excerpt;
use crate::source::entry::Entry;
use crate::support::clock::{Millis, SECOND};
use crate::support::text::count;
use crate::tui::action::Tab;
use crate::tui::event::{ScreenEffect, Work};
use crate::tui::model::detail::LoadedDetail;
use crate::tui::model::source_state::GatewayMemory;
use crate::tui::model::{ExitReason, Overlay};

/// No event says that a journal or an acknowledgement has changed, so they are read this often.
const POLL: Millis = 2 * SECOND;

impl Update<'_> {
    pub(super) fn on_source_changed(&mut self, source: usize, watched: Watched) {
        let is_only_source = !self.screen.lists.is_fleet();
        let source_state = &mut self.screen.lists.sources[source];
        if let (Some(failure), None) = (&watched.failure, &watched.report)
            && is_only_source
            && source_state.address.host.is_none()
        {
            self.screen.exit_reason = Some(ExitReason::Failed(failure.cause.clone()));
        }
        let trouble_changed = source_state.failure.is_some() != watched.failure.is_some();
        source_state.failure = watched.failure;
        let fresh = source_state.failure.is_none();
        let unread = source_state.outline.is_none() && !source_state.building_outline;
        if fresh {
            let activities = watched
                .report
                .as_ref()
                .map(|report| &report.context().activities);
            source_state.next_activity = activities.map(|all| Arc::clone(&all.running));
            source_state.next_report = watched.report;
        }
        self.outline(source);
        if trouble_changed {
            self.screen.lists.reorder();
        }
        // Read the journal on the first contact, and after a lost one, because it may hold staged edits or
        // a remedy that was interrupted.
        if fresh && (trouble_changed || unread) {
            self.read_journal(source);
        }
    }

    pub(super) fn on_activity(&mut self, source: usize, activity: Arc<ActivityTable>) {
        self.screen.lists.sources[source].next_activity = Some(activity);
        self.outline(source);
        self.read_logs();
    }

    /// Starts to build an outline from the newest report, unless one is being built already.
    pub(super) fn outline(&mut self, source: usize) {
        let order = self.screen.order;
        let frozen = self.screen.frozen_at.is_some();
        let source_state = &mut self.screen.lists.sources[source];
        if let Some(activity) = source_state.next_activity.take_if(|_| !frozen) {
            source_state.activity = activity;
        }
        if source_state.building_outline {
            return;
        }
        let misordered = source_state
            .outline
            .as_ref()
            .filter(|outline| outline.order != order);
        let newest = if frozen {
            None
        } else {
            source_state.next_report.take()
        };
        if let Some(report) = newest.or_else(|| Some(Arc::clone(&misordered?.report))) {
            source_state.building_outline = true;
            let previous = source_state.outline.clone();
            self.start(Work::BuildOutline {
                source,
                report,
                order,
                previous,
            });
        }
    }

    pub(super) fn on_outline(&mut self, source: usize, outline: Arc<Outline>) {
        let has_new_trouble = self.notify_new_trouble(source, &outline);
        let is_unattended = self.screen.is_unattended();
        let is_flat = outline.order.is_flat();
        let order = outline.order;
        let lists = &mut self.screen.lists;
        let was_empty = lists.tree.lines.is_empty();
        lists.sources[source].building_outline = false;
        lists.sources[source].timelines.is_outdated = true;
        let old = lists.accept(source, outline);
        let is_first = old.as_ref().is_none_or(|old| old.is_preview());
        if is_flat && old.as_ref().is_none_or(|old| old.order != order) {
            lists.tree.cursor = 0;
        } else if was_empty || (is_unattended && (is_first || has_new_trouble)) {
            lists.select_worst();
        }
        self.effects
            .extend(old.map(Work::Discard).map(ScreenEffect::Work));
        self.outline(source);
        self.read_logs();
    }

    /// Returns whether there is a new approval or strand that has not been acknowledged.
    fn notify_new_trouble(&mut self, source: usize, outline: &Outline) -> bool {
        let report = &outline.report;
        let (approvals, strands): (Vec<_>, Vec<_>) = outline
            .new_trouble
            .iter()
            .map(|&finding| &report.findings[finding])
            .filter(|finding| self.screen.ack(source, report, finding.index).is_none())
            .partition(|finding| finding.code == Code::NeedsApproval);
        let mut news = Vec::new();
        for (what, findings) in [("Needs approval", approvals), ("Newly stranded", strands)] {
            match findings[..] {
                [] => {}
                [only] => news.push(format!(
                    "{what}: {}",
                    excerpt(report.run(only.index).name(), 60)
                )),
                ref many => news.push(format!("{what}: {}", count(many.len(), "run"))),
            }
        }
        if news.is_empty() {
            return false;
        }
        self.notify(Tone::Bad, news.join(". "));
        if self.screen.bell {
            self.effects.push(ScreenEffect::Alert(news.join(". ")));
        }
        true
    }

    pub(super) fn on_tick(&mut self) {
        let now = self.screen.now;
        self.screen.notice.take_if(|notice| notice.until <= now);
        if self.screen.frozen_at.is_some() {
            return;
        }
        self.read_logs();
        // A run's output grows without a change to its record, so read it again on each tick.
        let moving = self
            .screen
            .selected()
            .is_some_and(|selected| selected.run().is_unended());
        self.read_selected_detail(moving && matches!(self.screen.overlay, Some(Overlay::Run(_))));
        if (now - self.screen.polled_at).abs() < POLL {
            return;
        }
        self.screen.polled_at = now;
        self.start(Work::ReadAcks);
        self.poll_history();
        for source in 0..self.screen.lists.sources.len() {
            let local = self.screen.lists.sources[source].address.host.is_none();
            let expects_change = self
                .screen
                .journal
                .unreported(now)
                .any(|unreported| unreported.source == source);
            if local
                && (self.screen.tab == Tab::Journal
                    || expects_change
                    || self.screen.journal.staged() > 0)
            {
                self.read_journal(source);
            }
        }
    }

    /// Starts to read the selected run's text, unless it is loaded or its source is being read
    /// already.
    pub(super) fn read_selected_detail(&mut self, again: bool) {
        let Some(selected) = self.screen.selected() else {
            return;
        };
        let source = selected.source;
        let run = Arc::clone(&selected.report.rows[selected.row].run);
        let is_loaded = self
            .screen
            .loaded_detail
            .as_ref()
            .is_some_and(|loaded| loaded.source == source && loaded.run == run);
        let source_state = &mut self.screen.lists.sources[source];
        if (again || !is_loaded) && !source_state.reading_detail && source_state.failure.is_none() {
            source_state.reading_detail = true;
            self.start(Work::ReadDetail(source, run));
        }
    }

    pub(super) fn on_detail_read(&mut self, loaded: LoadedDetail) {
        self.screen.lists.sources[loaded.source].reading_detail = false;
        if self.screen.selected().is_some_and(|selected| {
            selected.source == loaded.source && selected.run().id == loaded.run.id
        }) {
            self.screen.loaded_detail = Some(loaded);
        }
    }

    pub(super) fn read_journal(&mut self, source: usize) {
        if self.screen.journal.loading.insert(source) {
            self.start(Work::ReadJournal(source));
        } else {
            self.screen.journal.outdated.insert(source);
        }
    }

    pub(super) fn on_journal(&mut self, source: usize, entries: Result<Vec<Entry>, String>) {
        self.screen.journal.accept(source, entries);
        self.screen.lists.sources[source].timelines.is_outdated = true;
        if self.screen.journal.outdated.remove(&source) {
            self.read_journal(source);
        }
    }

    pub(super) fn on_memory(&mut self, source: usize, session: Id, memory: GatewayMemory) {
        match &memory {
            Ok(Some(events)) => self.notify(
                Tone::Good,
                format!(
                    "The gateway holds {} for {session}",
                    count(events.len(), "event")
                ),
            ),
            Ok(None) => self.notify(
                Tone::Warning,
                "No call shows what this gateway holds in memory",
            ),
            Err(why) => self.notify(Tone::Bad, why),
        }
        self.screen.lists.sources[source]
            .memory
            .insert(session, (self.screen.now, memory));
    }
}

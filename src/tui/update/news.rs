//! Keeping up with the sources: reports, runs' text, journals and acknowledgements.

use std::sync::Arc;

use super::Turn;
use crate::model::Id;
use crate::monitor::Watched;
use crate::present::cells::Tone;
use crate::source::entry::Entry;
use crate::support::clock::{Millis, SECOND};
use crate::support::text::count;
use crate::tui::action::Tab;
use crate::tui::event::{Effect, Work};
use crate::tui::model::feed::Memory;
use crate::tui::model::outline::Outline;
use crate::tui::model::reading::Reading;
use crate::tui::model::{Cover, Leaving};

/// Journals and acknowledgements send no news, so those on view are read this often.
const POLL: Millis = 2 * SECOND;

impl Turn<'_> {
    pub(super) fn on_news(&mut self, source: usize, watched: Watched) {
        let alone = !self.screen.board.is_fleet();
        let feed = &mut self.screen.board.feeds[source];
        if let (Some(trouble), None) = (&watched.trouble, &watched.report)
            && alone
            && feed.address.host.is_none()
        {
            self.screen.leaving = Some(Leaving::Failed(trouble.cause.clone()));
        }
        let turned = feed.trouble.is_some() != watched.trouble.is_some();
        feed.trouble = watched.trouble;
        let (fresh, unread) = (
            feed.trouble.is_none(),
            feed.outline.is_none() && !feed.outlining,
        );
        if fresh {
            feed.waiting = watched.report;
        }
        self.outline(source);
        if turned {
            self.screen.board.reorder();
        }
        // Reading the journal also settles a remedy that a crash or a lost link cut off.
        if fresh && (turned || unread) {
            self.read_journal(source);
        }
    }

    /// One outline of a source is made at a time, always of the newest report.
    pub(super) fn outline(&mut self, source: usize) {
        let (order, frozen) = (self.screen.order, self.screen.frozen_at.is_some());
        let feed = &mut self.screen.board.feeds[source];
        if feed.outlining {
            return;
        }
        let misordered = feed
            .outline
            .as_ref()
            .filter(|outline| outline.order != order);
        let newest = feed.waiting.take_if(|_| !frozen);
        if let Some(report) = newest.or_else(|| Some(Arc::clone(&misordered?.report))) {
            feed.outlining = true;
            let previous = feed.outline.clone();
            self.start(Work::Outline {
                source,
                report,
                order,
                previous,
            });
        }
    }

    pub(super) fn on_outline(&mut self, source: usize, outline: Arc<Outline>) {
        self.announce(source, &outline);
        let board = &mut self.screen.board;
        let was_empty = board.tree.lines.is_empty();
        board.feeds[source].outlining = false;
        let old = board.accept(source, outline);
        if was_empty || (old.is_none() && !self.screen.touched) {
            board.select_gravest();
        }
        self.effects
            .extend(old.map(Work::Discard).map(Effect::Work));
        self.outline(source);
    }

    fn announce(&mut self, source: usize, outline: &Outline) {
        let report = &outline.report;
        let strands = outline
            .new_strands
            .iter()
            .map(|&finding| &report.findings[finding]);
        let strands: Vec<_> = strands
            .filter(|finding| self.screen.ack(source, finding).is_none())
            .collect();
        let news = match strands[..] {
            [] => return,
            [only] => report.run(only.index).name().to_owned(),
            ref many => count(many.len(), "run"),
        };
        self.say(Tone::Bad, format!("Newly stranded: {news}"));
        self.effects
            .extend(self.screen.bell.then_some(Effect::Ring));
    }

    pub(super) fn on_tick(&mut self) {
        let now = self.screen.now;
        self.screen.notice.take_if(|notice| notice.until <= now);
        if self.screen.frozen_at.is_some() {
            return;
        }
        // A run's output grows without any news of it.
        let moving = self
            .screen
            .subject()
            .is_some_and(|subject| subject.run().is_unended());
        self.read_subject(moving && matches!(self.screen.cover, Some(Cover::Run(_))));
        if (now - self.screen.polled_at).abs() < POLL {
            return;
        }
        self.screen.polled_at = now;
        self.start(Work::ReadAcks);
        for source in 0..self.screen.board.feeds.len() {
            let local = self.screen.board.feeds[source].address.host.is_none();
            let expects_change = self
                .screen
                .journal
                .untold(now)
                .any(|untold| untold.source == source);
            if local
                && (self.screen.tab == Tab::Journal
                    || expects_change
                    || self.screen.journal.staged() > 0)
            {
                self.read_journal(source);
            }
        }
    }

    /// Asks for the selected run's text, unless it is at hand or its source is busy with another's.
    pub(super) fn read_subject(&mut self, again: bool) {
        let Some(subject) = self.screen.subject() else {
            return;
        };
        let (source, run) = (
            subject.source,
            Arc::clone(&subject.report.rows[subject.row].run),
        );
        let at_hand = self
            .screen
            .reading
            .as_ref()
            .is_some_and(|reading| reading.source == source && reading.run == run);
        let feed = &mut self.screen.board.feeds[source];
        if (again || !at_hand) && !feed.reading && feed.trouble.is_none() {
            feed.reading = true;
            self.start(Work::Read(source, run));
        }
    }

    pub(super) fn on_reading(&mut self, reading: Reading) {
        self.screen.board.feeds[reading.source].reading = false;
        if self.screen.subject().is_some_and(|subject| {
            subject.source == reading.source && subject.run().id == reading.run.id
        }) {
            self.screen.reading = Some(reading);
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
        if self.screen.journal.outdated.remove(&source) {
            self.read_journal(source);
        }
    }

    pub(super) fn on_memory(&mut self, source: usize, session: Id, memory: Memory) {
        match &memory {
            Ok(Some(events)) => self.say(
                Tone::Good,
                format!(
                    "The gateway holds {} for {session}",
                    count(events.len(), "event")
                ),
            ),
            Ok(None) => self.say(
                Tone::Warning,
                "No call shows what this gateway holds in memory",
            ),
            Err(why) => self.say(Tone::Bad, why),
        }
        self.screen.board.feeds[source]
            .memory
            .insert(session, (self.screen.now, memory));
    }
}

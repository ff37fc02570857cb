//! Alerts that wait to be sent, and when each sink is next tried. It does no I/O.

use serde::{Deserialize, Serialize};

use super::event::Event;
use crate::support::clock::{HOUR, MINUTE, Millis, SECOND};

/// An alert waits this long for the rest of its burst.
const GATHER: Millis = 600;
/// Chat services take about one message a second. The gap doubles for as long as a burst goes on.
const SPACING: Millis = SECOND;
const WIDEST_SPACING: Millis = 16 * SECOND;
const SLOWEST_RETRY: Millis = MINUTE;
const MAX_PER_MESSAGE: usize = 200;
pub const MAX_WAITING: usize = 5000;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Outbox(Vec<Waiting>);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Waiting {
    event: Event,
    queued_at: Millis,
    /// The keys of the sinks that have it. So a corrected URL gets what the wrong one did not.
    sent_to: Vec<String>,
}

impl Outbox {
    /// Gives the number of old alerts that were dropped to make room.
    pub fn queue(&mut self, event: Event, now: Millis) -> usize {
        self.0.push(Waiting {
            event,
            queued_at: now,
            sent_to: Vec::new(),
        });
        let excess = self.0.len().saturating_sub(MAX_WAITING);
        self.0.drain(..excess).count()
    }

    pub fn waiting(&self) -> usize {
        self.0.len()
    }

    /// Notes that `sink` has these events, and says whether any was here.
    pub fn mark_sent(&mut self, event_ids: &[String], sink: &str) -> bool {
        let sent = |waiting: &&mut Waiting| event_ids.contains(&waiting.event.event_id);
        let marked = self.0.iter_mut().filter(sent);
        marked.map(|sent| sent.sent_to.push(sink.into())).count() > 0
    }

    /// Forgets the events that all of these sinks have, and says whether there were any.
    pub fn sweep(&mut self, sinks: &[String]) -> bool {
        let is_owed = |waiting: &Waiting| sinks.iter().any(|sink| !waiting.sent_to.contains(sink));
        self.0
            .extract_if(.., |waiting| !sinks.is_empty() && !is_owed(waiting))
            .count()
            > 0
    }
}

/// One sink's pace.
#[derive(Debug, Default)]
pub struct Pace {
    pub is_sending: bool,
    failures: u32,
    spacing: Millis,
    next_at: Millis,
}

impl Pace {
    /// The events to send to `sink` now, oldest first. With `hurry`, only a failure holds them back.
    pub fn take_due<'a>(
        &mut self,
        outboxes: impl Iterator<Item = &'a Outbox>,
        sink: &str,
        now: Millis,
        hurry: bool,
    ) -> Option<Vec<Event>> {
        let resting = match hurry {
            true => self.failures > 0,
            false => now < self.next_at,
        };
        if self.is_sending || resting {
            return None;
        }
        let owed = |waiting: &&Waiting| waiting.sent_to.iter().all(|key| key != sink);
        let mut owed: Vec<_> = outboxes.flat_map(|outbox| &outbox.0).filter(owed).collect();
        owed.sort_by_key(|waiting| waiting.queued_at);
        // An age below zero means that the clock was set back.
        let gathering = (0..GATHER).contains(&(now - owed.first()?.queued_at));
        self.is_sending = hurry || !gathering;
        let due = owed.into_iter().take(MAX_PER_MESSAGE);
        self.is_sending
            .then(|| due.map(|waiting| waiting.event.clone()).collect())
    }

    pub fn succeeded(&mut self, now: Millis) {
        let is_same_burst = self.failures == 0 && now < self.next_at + SPACING;
        let spacing = match is_same_burst {
            true => (self.spacing * 2).clamp(SPACING, WIDEST_SPACING),
            false => SPACING,
        };
        *self = Self {
            spacing,
            next_at: now + spacing,
            ..Self::default()
        };
    }

    /// Gives the time until the next try.
    pub fn failed(&mut self, now: Millis, retry_after: Option<Millis>) -> Millis {
        let back_off = SLOWEST_RETRY.min(SECOND << self.failures.min(16));
        let wait = back_off.max(retry_after.unwrap_or(0).min(HOUR));
        (self.is_sending, self.next_at) = (false, now + wait);
        self.failures += 1;
        wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::watchdog::event::Kind;

    #[test]
    fn a_burst_that_goes_on_is_sent_in_ever_fewer_messages() {
        let mut pace = Pace::default();
        let mut gap_after = |quiet: Millis| {
            let now = pace.next_at + quiet;
            pace.succeeded(now);
            (pace.next_at - now) / SECOND
        };
        assert_eq!(
            [HOUR, 0, 0, 0, 0, 0, MINUTE].map(&mut gap_after),
            [1, 2, 4, 8, 16, 16, 1]
        );
    }

    #[test]
    fn a_burst_goes_as_one_and_waits_for_the_sink_that_failed() {
        let mut outbox = Outbox::default();
        let (mut good, mut bad) = (Pace::default(), Pace::default());
        let due = |pace: &mut Pace, outbox: &Outbox, sink, now| {
            let events = pace.take_due([outbox].into_iter(), sink, now, false);
            Vec::from_iter(events.into_iter().flatten().map(|event| event.event_id))
        };
        for now in [0, 200, 500] {
            outbox.queue(Event::new(Kind::Test, now, ""), now);
            assert!(due(&mut good, &outbox, "good", now).is_empty());
        }
        let burst = due(&mut good, &outbox, "good", GATHER);
        assert_eq!(burst.len(), 3);
        outbox.mark_sent(&burst, "good");
        good.succeeded(GATHER);
        outbox.sweep(&["good".into(), "bad".into()]);
        assert!(due(&mut good, &outbox, "good", HOUR).is_empty());

        let waits = [None, None, Some(30 * SECOND)].map(|after| bad.failed(0, after));
        assert_eq!(waits, [SECOND, 2 * SECOND, 30 * SECOND]);
        assert!(due(&mut bad, &outbox, "bad", 29 * SECOND).is_empty());
        assert_eq!(due(&mut bad, &outbox, "bad", 30 * SECOND), burst);
        outbox.mark_sent(&burst, "bad");
        outbox.sweep(&["good".into(), "bad".into()]);
        assert_eq!(outbox.waiting(), 0);
    }
}

//! One source's alerts that wait to be sent, and those that were set aside. There is no I/O here.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::event::Event;
use crate::support::clock::Millis;

pub const MAX_WAITING: usize = 5000;
const SET_ASIDE_KEPT: usize = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Outbox {
    /// The oldest first.
    #[serde(rename = "outbox")]
    pub waiting: Vec<WaitingAlert>,
    /// The newest of the alerts that were given up.
    pub set_aside: Vec<SetAsideAlert>,
    pub set_aside_count: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WaitingAlert {
    pub event: Event,
    /// This only orders the alerts of several sources.
    pub queued_at: Millis,
    /// The keys of the sinks that are done with the alert. So a corrected URL gets what the wrong one did not.
    sent_to: Vec<String>,
    /// The failures with each sink, by its key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    failures: BTreeMap<String, SendFailures>,
}

/// How an alert has fared with one sink. This is stored, so that `--once` makes progress too.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SendFailures {
    pub count: u32,
    /// The alert has failed in a message of its own, so other alerts now go first.
    pub is_isolated: bool,
    /// The failures that came while the receiver was known to work.
    pub own_count: u32,
    pub is_shortened: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SetAsideAlert {
    pub event: Event,
    pub reason: String,
}

impl WaitingAlert {
    pub fn is_owed_to(&self, sink: &str) -> bool {
        self.sent_to.iter().all(|key| key != sink)
    }

    pub fn event_for(&self, sink: &str) -> Event {
        if self.failures(sink).is_shortened {
            self.event.shortened()
        } else {
            self.event.clone()
        }
    }

    pub fn mark_done(&mut self, sink: &str) {
        self.sent_to.push(sink.into());
    }

    pub fn failures(&self, sink: &str) -> SendFailures {
        self.failures.get(sink).copied().unwrap_or_default()
    }

    pub fn failures_mut(&mut self, sink: &str) -> &mut SendFailures {
        self.failures.entry(sink.into()).or_default()
    }
}

impl Outbox {
    /// Returns the oldest alert if that had to make room.
    pub fn queue(&mut self, event: Event, at: Millis) -> Option<Event> {
        // The alerts must stay in order when the clock is set back.
        let last_queued_at = self.waiting.last().map_or(at, |last| last.queued_at);
        self.waiting.push(WaitingAlert {
            event,
            queued_at: at.max(last_queued_at),
            sent_to: Vec::new(),
            failures: BTreeMap::new(),
        });
        (self.waiting.len() > MAX_WAITING).then(|| self.waiting.remove(0).event)
    }

    pub fn record_set_aside(&mut self, event: Event, reason: String) {
        self.set_aside_count += 1;
        self.set_aside.push(SetAsideAlert { event, reason });
        if self.set_aside.len() > SET_ASIDE_KEPT {
            self.set_aside.remove(0);
        }
    }

    /// Removes the alerts that all of these sinks are done with, and says whether there were any.
    /// Without any sink, they wait for a later watchdog that has one.
    pub fn remove_done(&mut self, sinks: &[String]) -> bool {
        let before = self.waiting.len();
        if !sinks.is_empty() {
            let is_owed = |alert: &WaitingAlert| sinks.iter().any(|sink| alert.is_owed_to(sink));
            self.waiting.retain(is_owed);
        }
        self.waiting.len() < before
    }
}

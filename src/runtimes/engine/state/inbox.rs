//! Each session has an inbox of events, which is bounded and loses nothing.
//!
//! An event that does not fit is held until there is room. An event leaves only after it was read.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::model::Id;
use crate::support::clock::Millis;

/// The number of events that fit in one session's inbox.
pub const CAPACITY: usize = 20;
/// OpenClaw's word for a result that could not be given to its parent yet.
pub const HANDOFF_PENDING: &str = "completion_handoff_pending";

/// An event without its text, which stays in the store.
#[derive(Clone, Debug, PartialEq)]
pub struct InboxEvent {
    /// Each event has a higher number than the one before it. No number is used twice.
    pub number: i64,
    pub session: Id,
    pub kind: InboxEventKind,
    /// The run whose result the event carries.
    pub from: Option<Id>,
    /// A hash of the event's text, context key and sender, which finds duplicates.
    pub digest: String,
    pub since: Millis,
    pub state: InboxEventState,
    /// The number of turns that were given the event.
    pub attempts: u32,
}

/// Events print this type and the store keeps it, so its JSON names must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum InboxEventKind {
    Completion,
    Message,
    /// The engine itself sent it.
    Notice,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InboxEventState {
    /// The inbox is full, so the event waits outside it.
    Held,
    Queued,
    /// The running turn was given the event when it started.
    Reading,
}

pub struct NewEvent {
    pub session: Id,
    pub kind: InboxEventKind,
    pub from: Option<Id>,
    pub text: String,
    /// Two events with the same text and sender are duplicates only if this is the same too.
    pub context_key: String,
    pub sender: Id,
}

/// Replies print this type and the store keeps it, so its JSON names must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryPath {
    /// The running turn is given the event. It also stays in the inbox until that turn ends.
    Steered,
    /// The next turn is given the event.
    DurableQueue,
    /// The inbox is full, so the event is held. OpenClaw calls this path `direct`.
    #[serde(rename = "direct")]
    Held,
}

/// What happened to a new event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PostedEvent {
    pub number: i64,
    pub path: DeliveryPath,
    pub duplicate: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inboxes {
    /// The oldest event is first.
    pub events: Vec<InboxEvent>,
    pub last_number: i64,
    /// The numbers and texts of the new events, which the store must save.
    pub new_texts: Vec<(i64, String)>,
}

impl InboxEvent {
    pub fn is_held(&self) -> bool {
        self.state == InboxEventState::Held
    }

    fn posted(&self, accepts_steering: bool, duplicate: bool) -> PostedEvent {
        let path = if self.is_held() {
            DeliveryPath::Held
        } else if accepts_steering {
            DeliveryPath::Steered
        } else {
            DeliveryPath::DurableQueue
        };
        PostedEvent {
            number: self.number,
            path,
            duplicate,
        }
    }
}

impl NewEvent {
    fn digest(&self) -> String {
        let mut hash = Sha256::new();
        for part in [&self.text, &self.context_key, &*self.sender] {
            hash.update((part.len() as u64).to_le_bytes());
            hash.update(part);
        }
        hex::encode(&hash.finalize()[..16])
    }
}

impl DeliveryPath {
    pub fn is_delivered(self) -> bool {
        self != Self::Held
    }
}

impl Inboxes {
    /// The events for one session, including those that are held.
    pub fn of<'a>(&'a self, session: &'a str) -> impl Iterator<Item = &'a InboxEvent> {
        self.events
            .iter()
            .filter(move |event| *event.session == *session)
    }

    fn of_mut<'a>(&'a mut self, session: &'a str) -> impl Iterator<Item = &'a mut InboxEvent> {
        self.events
            .iter_mut()
            .filter(move |event| *event.session == *session)
    }

    /// Adds an event, unless an equal event is still unread. A turn that accepts steering reads its
    /// events at once, although they stay queued until its end.
    pub fn post(&mut self, new: NewEvent, accepts_steering: bool, now: Millis) -> PostedEvent {
        let digest = new.digest();
        let is_duplicate =
            |event: &&InboxEvent| event.digest == digest && event.state != InboxEventState::Reading;
        if let Some(earlier) = self.of(&new.session).find(is_duplicate)
            && (!accepts_steering || earlier.is_held())
        {
            return earlier.posted(accepts_steering, true);
        }
        let state = if self.of(&new.session).count() < CAPACITY {
            InboxEventState::Queued
        } else {
            InboxEventState::Held
        };
        self.last_number += 1;
        let event = InboxEvent {
            number: self.last_number,
            session: new.session,
            kind: new.kind,
            from: new.from,
            digest,
            since: now,
            state,
            attempts: 0,
        };
        let posted = event.posted(accepts_steering, false);
        self.new_texts.push((event.number, new.text));
        self.events.push(event);
        posted
    }

    /// Gives the inbox to a turn that is starting.
    pub fn start_reading(&mut self, session: &str) {
        for event in self.of_mut(session).filter(|event| !event.is_held()) {
            event.state = InboxEventState::Reading;
            event.attempts += 1;
        }
    }

    /// Queues the events that a turn was given again, because that turn crashed.
    pub fn cancel_reading(&mut self, session: &str) {
        for event in self.of_mut(session) {
            if event.state == InboxEventState::Reading {
                event.state = InboxEventState::Queued;
            }
        }
    }

    /// Removes the events that a turn was given at its start, and those with a number in `read`.
    pub fn acknowledge(&mut self, session: &str, read: &[i64]) {
        self.events.retain(|event| {
            let was_read = event.state == InboxEventState::Reading || read.contains(&event.number);
            !(*event.session == *session && was_read)
        });
        self.let_held_events_in(session);
    }

    /// Closes the inbox of a finished run. The results that it never read go to `recipient`.
    /// The other events are dropped, and their numbers are returned.
    pub fn close(&mut self, session: &str, recipient: &Id) -> Vec<i64> {
        let dropped = self.events.extract_if(.., |event| {
            *event.session == *session && event.kind != InboxEventKind::Completion
        });
        let dropped = dropped.map(|event| event.number).collect();
        for event in self.of_mut(session) {
            event.session = recipient.clone();
            event.state = InboxEventState::Held;
        }
        self.let_held_events_in(recipient);
        dropped
    }

    fn let_held_events_in(&mut self, session: &str) {
        let inside = self.of(session).filter(|event| !event.is_held()).count();
        let room = CAPACITY.saturating_sub(inside);
        let held = self.of_mut(session).filter(|event| event.is_held());
        for event in held.take(room) {
            event.state = InboxEventState::Queued;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(text: &str, context_key: &str, sender: &str) -> NewEvent {
        NewEvent {
            session: "parent".into(),
            kind: InboxEventKind::Completion,
            from: None,
            text: text.into(),
            context_key: context_key.into(),
            sender: sender.into(),
        }
    }

    #[test]
    fn a_steered_event_and_a_queued_event_both_count_as_delivered() {
        let mut inboxes = Inboxes::default();
        let steered = inboxes.post(event("a", "k", "c"), true, 0).path;
        let queued = inboxes.post(event("b", "k", "c"), false, 0).path;
        assert_eq!(steered, DeliveryPath::Steered);
        assert_eq!(queued, DeliveryPath::DurableQueue);
        assert!(steered.is_delivered() && queued.is_delivered());
    }

    #[test]
    fn an_event_is_a_duplicate_only_with_the_same_text_context_key_and_sender() {
        let mut inboxes = Inboxes::default();
        let events = [
            event("a", "k", "c"),
            event("a", "k", "c"),
            event("b", "k", "c"),
            event("a", "l", "c"),
            event("a", "k", "d"),
            event("ak", "", "c"),
        ];
        let duplicates = events.map(|event| inboxes.post(event, false, 0).duplicate);
        assert_eq!(duplicates, [false, true, false, false, false, false]);
        assert_eq!(inboxes.events.len(), 5);
    }

    #[test]
    fn the_twenty_first_event_is_not_delivered_until_a_turn_has_read_the_others() {
        let mut inboxes = Inboxes::default();
        for number in 1..=21 {
            let posted = inboxes.post(event(&number.to_string(), "k", "c"), false, 0);
            assert_eq!(posted.path.is_delivered(), number <= 20);
        }

        inboxes.start_reading("parent");
        inboxes.cancel_reading("parent");
        inboxes.acknowledge("parent", &[]);
        assert_eq!(inboxes.events.len(), 21, "a crashed turn removes nothing");

        inboxes.start_reading("parent");
        inboxes.acknowledge("parent", &[]);
        assert_eq!(inboxes.events.len(), 1);
        assert_eq!(inboxes.events[0].number, 21);
        assert_eq!(inboxes.events[0].state, InboxEventState::Queued);
    }
}

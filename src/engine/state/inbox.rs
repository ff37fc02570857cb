//! The engine's durable inboxes: one for each session, bounded, and losing nothing.
//!
//! An event past the bound is held until there is room. An event leaves only once it was read.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::model::Id;
use crate::support::clock::Millis;

/// How many events one session's inbox holds.
pub const CAPACITY: usize = 20;
pub const HANDOFF_PENDING: &str = "completion_handoff_pending";

/// An event without its text, which the store keeps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    /// Rises with each event, and is never used again.
    pub number: i64,
    pub session: Id,
    pub kind: Kind,
    /// The run whose completion it carries.
    pub from: Option<Id>,
    /// Of its text, context key and delivery context.
    pub digest: String,
    pub since: Millis,
    pub state: State,
    /// How many turns were given it.
    pub attempts: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Completion,
    Message,
    /// From the engine itself.
    Notice,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Not in the inbox yet, which is full.
    Held,
    Queued,
    /// Given to the turn that is executing, at its start.
    Reading,
}

pub struct Letter {
    pub session: Id,
    pub kind: Kind,
    pub from: Option<Id>,
    pub text: String,
    pub context_key: String,
    /// The session that it comes from.
    pub delivery_context: Id,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Path {
    /// Written into the turn that is executing. It also stays in the inbox until that turn ends.
    Steered,
    DurableQueue,
    /// The enqueue found no room. It is tried again in every transition.
    Direct,
}

/// What became of a letter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dispatch {
    pub number: i64,
    pub path: Path,
    pub duplicate: bool,
}

impl Path {
    pub fn is_delivered(self) -> bool {
        self != Self::Direct
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mailbox {
    /// Oldest first.
    pub events: Vec<Event>,
    pub last_number: i64,
    /// The texts of new events, for the store to keep.
    pub posted: Vec<(i64, String)>,
}

impl Mailbox {
    pub fn of<'a>(&'a self, session: &'a str) -> impl Iterator<Item = &'a Event> {
        self.events.iter().filter(move |it| *it.session == *session)
    }

    fn of_mut<'a>(&'a mut self, session: &'a str) -> impl Iterator<Item = &'a mut Event> {
        let events = self.events.iter_mut();
        events.filter(move |it| *it.session == *session)
    }

    /// A letter that equals one that has not been read is not posted again.
    pub fn post(&mut self, letter: Letter, streaming: bool, now: Millis) -> Dispatch {
        let parts = [&letter.text, &letter.context_key, &*letter.delivery_context];
        let digest = parts.iter().fold(Sha256::new(), |hash, part| {
            hash.chain_update((part.len() as u64).to_le_bytes())
                .chain_update(part)
        });
        let digest = hex::encode(&digest.finalize()[..16]);
        let dispatch = |event: &Event, duplicate| Dispatch {
            number: event.number,
            path: match event.state {
                State::Held => Path::Direct,
                _ if streaming => Path::Steered,
                _ => Path::DurableQueue,
            },
            duplicate,
        };
        let twin = |event: &&Event| event.digest == digest && event.state != State::Reading;
        if let Some(twin) = self.of(&letter.session).find(twin) {
            return dispatch(twin, true);
        }
        self.last_number += 1;
        let event = Event {
            number: self.last_number,
            state: match self.of(&letter.session).count() {
                ..CAPACITY => State::Queued,
                _ => State::Held,
            },
            session: letter.session,
            kind: letter.kind,
            from: letter.from,
            digest,
            since: now,
            attempts: 0,
        };
        let dispatch = dispatch(&event, false);
        self.posted.push((event.number, letter.text));
        self.events.push(event);
        dispatch
    }

    /// Gives the inbox to a turn that is starting.
    pub fn drain(&mut self, session: &str) {
        for event in self.of_mut(session).filter(|it| it.state != State::Held) {
            event.state = State::Reading;
            event.attempts += 1;
        }
    }

    /// Takes back what a turn was given, because that turn did not end well.
    pub fn release(&mut self, session: &str) {
        for event in self.of_mut(session).filter(|it| it.state == State::Reading) {
            event.state = State::Queued;
        }
    }

    /// Removes what a turn was given at its start, and these others that it read.
    pub fn acknowledge(&mut self, session: &str, read: &[i64]) {
        self.events.retain(|it| {
            *it.session != *session || !(it.state == State::Reading || read.contains(&it.number))
        });
        self.fill(session);
    }

    /// Closes a finished run's inbox. The results that it never read go to `heir`. Gives the
    /// numbers of the other events, which nobody will read.
    pub fn bequeath(&mut self, session: &str, heir: &Id) -> Vec<i64> {
        let lapses = |it: &mut Event| *it.session == *session && it.kind != Kind::Completion;
        let unread = self
            .events
            .extract_if(.., lapses)
            .map(|it| it.number)
            .collect();
        for event in self.of_mut(session) {
            (event.session, event.state) = (heir.clone(), State::Held);
        }
        self.fill(heir);
        unread
    }

    fn fill(&mut self, session: &str) {
        let inside = self.of(session).filter(|it| it.state != State::Held);
        let room = CAPACITY.saturating_sub(inside.count());
        let held = self.of_mut(session).filter(|it| it.state == State::Held);
        for event in held.take(room) {
            event.state = State::Queued;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn letter(text: &str, context_key: &str, delivery_context: &str) -> Letter {
        Letter {
            session: "parent".into(),
            kind: Kind::Completion,
            from: None,
            text: text.into(),
            context_key: context_key.into(),
            delivery_context: delivery_context.into(),
        }
    }

    #[test]
    fn a_streaming_parent_is_steered_and_the_durable_queue_counts_as_delivered() {
        let mut mailbox = Mailbox::default();
        let steered = mailbox.post(letter("a", "k", "c"), true, 0).path;
        let queued = mailbox.post(letter("b", "k", "c"), false, 0).path;
        assert_eq!((steered, queued), (Path::Steered, Path::DurableQueue));
        assert!(steered.is_delivered() && queued.is_delivered());
    }

    #[test]
    fn a_letter_is_idempotent_on_text_context_key_and_delivery_context() {
        let mut mailbox = Mailbox::default();
        let letters = [
            ("a", "k", "c"),
            ("a", "k", "c"),
            ("b", "k", "c"),
            ("a", "l", "c"),
            ("a", "k", "d"),
            ("ak", "", "c"),
        ];
        let duplicates = letters
            .map(|(text, key, from)| mailbox.post(letter(text, key, from), false, 0).duplicate);
        assert_eq!(duplicates, [false, true, false, false, false, false]);
        assert_eq!(mailbox.events.len(), 5);
    }

    #[test]
    fn the_twenty_first_event_is_not_delivered_until_a_turn_has_read_the_others() {
        let mut mailbox = Mailbox::default();
        let paths: Vec<_> = (0..21)
            .map(|n| {
                mailbox
                    .post(letter(&n.to_string(), "k", "c"), false, 0)
                    .path
            })
            .collect();
        assert!(paths[19].is_delivered() && !paths[20].is_delivered());

        mailbox.drain("parent");
        mailbox.release("parent");
        mailbox.acknowledge("parent", &[]);
        assert_eq!(mailbox.events.len(), 21, "a crashed turn removes nothing");

        mailbox.drain("parent");
        mailbox.acknowledge("parent", &[]);
        let left: Vec<_> = mailbox
            .events
            .iter()
            .map(|it| (it.number, it.state))
            .collect();
        assert_eq!(left, [(21, State::Queued)]);
    }
}

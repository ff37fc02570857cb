//! Joins the sessions that compression has split, and orders parents before their children.

use foldhash::{HashMap, HashSet};

use super::batches::BatchRow;
use super::history::{LastMessage, SessionHistory, TurnStage};
use super::sessions::SessionRow;
use super::state::{KnownSession, KnownState};
use crate::model::Id;
use crate::support::clock::Millis;

/// A top-level session or a child, with the sessions that continue it.
pub struct Conversation<'a> {
    pub first: &'a KnownSession,
    /// Oldest first. It begins with `first`.
    pub parts: Vec<&'a KnownSession>,
    /// The position of the conversation that delegated to it, which is lower than its own.
    pub parent: Option<usize>,
    /// The rows of the batches that it has started, oldest first.
    pub batches: Vec<&'a BatchRow>,
}

/// Oldest first. They are made of the sessions in `only`, or else of all.
pub fn conversations<'a>(
    state: &'a KnownState,
    only: Option<&HashSet<Id>>,
) -> Vec<Conversation<'a>> {
    let mut sessions: Vec<&KnownSession> = match only {
        Some(only) => only
            .iter()
            .filter_map(|id| state.sessions.get(id))
            .collect(),
        None => state.sessions.values().collect(),
    };
    sessions.sort_unstable_by_key(|session| (session.row.started_at, &session.row.id));
    let mut all: Vec<Conversation> = Vec::new();
    let mut positions = HashMap::<&Id, usize>::default();
    for session in sessions {
        let row = &session.row;
        let continued = row
            .parent
            .as_ref()
            .and_then(|id| positions.get(id).copied());
        if let Some(position) = continued
            && row.continues(all[position].latest())
        {
            all[position].parts.push(session);
            positions.insert(&row.id, position);
            continue;
        }
        let parent = row.delegated_by().and_then(|id| positions.get(id).copied());
        positions.insert(&row.id, all.len());
        all.push(Conversation {
            first: session,
            parts: vec![session],
            parent,
            batches: Vec::new(),
        });
    }
    let mut batches: Vec<&BatchRow> = state.batches_of(only).collect();
    batches.sort_by_key(|batch| batch.dispatched_at);
    for batch in batches {
        if let Some(&position) = batch.parent.as_ref().and_then(|id| positions.get(id)) {
            all[position].batches.push(batch);
        }
    }
    all
}

impl<'a> Conversation<'a> {
    pub fn id(&self) -> &'a Id {
        &self.first.row.id
    }

    pub fn is_child(&self) -> bool {
        self.first.row.delegated_by().is_some()
    }

    /// The row of the session in which it goes on.
    pub fn latest(&self) -> &'a SessionRow {
        &self.parts.last().unwrap_or(&self.first).row
    }

    pub fn histories(&self) -> impl DoubleEndedIterator<Item = &'a SessionHistory> {
        self.parts.iter().map(|part| &part.history)
    }

    pub fn started_at(&self) -> Millis {
        self.first.row.started_at.unwrap_or(0)
    }

    pub fn last_message(&self) -> Option<&'a LastMessage> {
        self.histories()
            .rev()
            .find_map(|history| history.last.as_ref())
    }

    /// The conversation's last message, if the model ended a turn with that.
    pub fn answer(&self) -> Option<&'a LastMessage> {
        self.last_message()
            .filter(|last| matches!(last.kind, TurnStage::Answered(_)))
    }

    pub fn last_active_at(&self) -> Millis {
        let last_at = self.last_message().map_or(0, |last| last.at);
        last_at.max(self.started_at())
    }

    pub fn last_prompt_at(&self) -> Millis {
        let last_prompt = self
            .histories()
            .rev()
            .find_map(|history| history.last_prompt);
        last_prompt.map_or(self.started_at(), |(_, at)| at)
    }

    /// Whether the conversation's model has written anything after the message with this id.
    pub fn has_replied_after(&self, message: i64) -> bool {
        self.histories().any(|history| history.last_reply > message)
    }

    pub fn goal(&self) -> Option<u64> {
        Some(self.first.history.first_prompt.as_ref()?.key)
    }
}

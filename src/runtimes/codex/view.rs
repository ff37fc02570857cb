//! What the threads' files and their locks show together.

use super::family::ChildRecord;
use super::locks::{ThreadHolder, ThreadLocks};
use super::thread::CodexThread;
use super::threads::{ARCHIVE_FOLDER, ThreadSet};
use crate::model::Liveness;
use crate::support::clock::Millis;

/// A file could name a cycle of parents.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy)]
pub struct ThreadView<'a> {
    pub threads: &'a ThreadSet,
    pub locks: &'a ThreadLocks,
}

impl<'a> ThreadView<'a> {
    pub fn holder(self, thread: &CodexThread) -> Option<&'a ThreadHolder> {
        self.locks.holders.get(&thread.id)
    }

    pub fn parent(self, thread: &CodexThread) -> Option<&'a CodexThread> {
        self.threads.by_id.get(thread.parent()?)
    }

    /// The thread's parent, then that parent's parent, and so on.
    pub fn ancestors(
        self,
        thread: &CodexThread,
    ) -> impl Iterator<Item = &'a CodexThread> + use<'a> {
        std::iter::successors(self.parent(thread), move |above| self.parent(above)).take(MAX_DEPTH)
    }

    pub fn is_gone(self, thread: &CodexThread) -> bool {
        self.locks.liveness(&thread.id) == Liveness::Gone
    }

    /// Whether the thread has been in the same process ever since that moment.
    pub fn is_loaded_since(self, thread: &CodexThread, moment: Millis) -> bool {
        let loaded_at = self.holder(thread).and_then(|holder| holder.loaded_at);
        !self.is_gone(thread) && loaded_at.is_none_or(|loaded_at| loaded_at <= moment)
    }

    /// A turn that a crash has left open stays open in the file, even after a resume.
    pub fn is_in_turn(self, thread: &CodexThread) -> bool {
        let turn = thread.turns.open_turn();
        turn.is_some_and(|turn| self.is_loaded_since(thread, turn.started_at))
    }

    /// Whether the file is whole, and still is not like those of the releases that we know.
    pub fn does_not_fit(self, thread: &CodexThread) -> bool {
        let lacks_turns = thread.turns.last.is_none() && thread.turns.fault.is_none();
        match &thread.head {
            // Codex may be writing the first line.
            None => self.is_gone(thread) && thread.stamp.bytes > 0,
            Some(head) if head.is_spawned && head.parent.is_none() => true,
            // Early releases wrote no turns, but only for sessions.
            Some(head) => head.is_spawned && lacks_turns && self.is_gone(thread) && !thread.is_torn,
        }
    }

    pub fn why_unreadable(self, thread: &CodexThread) -> Option<String> {
        if let Some(error) = &thread.error {
            Some(error.clone())
        } else if let Some(fault) = thread.turns.fault {
            Some(fault.to_string())
        } else if thread.is_torn && self.is_gone(thread) {
            Some("its transcript ends in the middle of a line".into())
        } else {
            self.does_not_fit(thread)
                .then(|| "its transcript shows no turn".into())
        }
    }

    pub fn record_in(parent: &'a CodexThread, child: &CodexThread) -> Option<&'a ChildRecord> {
        let children = &parent.family.children;
        let path = child.head.as_ref()?.path.as_deref();
        children.get(&child.id).or_else(|| children.get(path?))
    }

    /// Whether the thread's parent has stopped its last turn on purpose, or that of a thread above it.
    pub fn was_stopped(self, thread: &'a CodexThread) -> bool {
        let mut line = std::iter::once(thread).chain(self.ancestors(thread));
        line.any(|thread| {
            let turn = thread.turns.last.as_ref();
            let has_completed = thread.turns.end().is_some_and(|end| !end.is_aborted);
            let stopped_at = self.stopped_at(thread);
            !has_completed && stopped_at.is_some() && stopped_at >= turn.map(|turn| turn.started_at)
        })
    }

    /// During a review, the session's file has the turn of the reviewer's thread as its own.
    pub fn is_in_review(self, session: &CodexThread) -> bool {
        let turn_id = |thread: &CodexThread| thread.turns.open_turn()?.id.clone();
        let Some(turn) = turn_id(session).filter(|_| session.parent().is_none()) else {
            return false;
        };
        self.threads.by_id.values().any(|thread| {
            thread.parent() == Some(&session.id) && turn_id(thread).as_ref() == Some(&turn)
        })
    }

    /// Whether a person has archived the thread's session, which then takes no message.
    pub fn is_archived(self, thread: &'a CodexThread) -> bool {
        let session = self.ancestors(thread).last().unwrap_or(thread);
        let folder = session.paths.current.parent();
        session.parent().is_none() && folder.is_some_and(|folder| folder.ends_with(ARCHIVE_FOLDER))
    }

    fn stopped_at(self, thread: &CodexThread) -> Option<Millis> {
        Self::record_in(self.parent(thread)?, thread)?.stopped_at
    }

    /// When the parent's last spawn was refused, if a finished child that it never closed held a
    /// slot then. Only the first protocol, whose children have no path, keeps slots for those.
    pub fn spawn_refused_at(self, parent: &CodexThread) -> Option<Millis> {
        let refused_at = parent.family.refused_at?;
        let holds_slot = parent.family.children.iter().any(|(id, child)| {
            let thread = self.threads.by_id.get(id);
            let end = thread.and_then(|thread| thread.turns.end());
            child.path.is_none()
                && child.stopped_at.is_none()
                && end.is_some_and(|end| end.at < refused_at)
        });
        holds_slot.then_some(refused_at)
    }
}

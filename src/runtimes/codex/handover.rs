//! What the threads and their locks show together: above all, where a child's result stands.
//!
//! Until a parent's turn takes it, a result is only in the memory of the parent's process.

use super::family::{ChildNotice, ChildRecord};
use super::locks::{ThreadHolder, ThreadLocks};
use super::thread::CodexThread;
use super::threads::ThreadSet;
use crate::model::{DeliveryStatus, Liveness, Receipt};
use crate::support::clock::{Millis, SECOND};

/// Two threads write their lines apart, so the notice of an end can seem this much older than the end.
const WRITE_LAG: Millis = SECOND;
/// A file could name a cycle of parents.
const MAX_DEPTH: usize = 64;

const INTERRUPTED: &str = "Its turn was interrupted, and not by its parent";
const CRASHED: &str = "Its process ended in the middle of its turn";
const UNLOADED: &str = "Codex kept it only in memory, and has since unloaded the parent";
const PASSED_OVER: &str = "The parent has had a whole turn since, without it";
pub const CAUSES: &[&str] = &[INTERRUPTED, CRASHED, UNLOADED, PASSED_OVER];

#[derive(Clone, Copy)]
pub struct ThreadView<'a> {
    pub threads: &'a ThreadSet,
    pub locks: &'a ThreadLocks,
}

pub struct Handover {
    pub status: DeliveryStatus,
    pub receipt: Option<Receipt>,
    pub read_at: Option<Millis>,
    /// Why the parent lacks the result, in one sentence.
    pub cause: Option<&'static str>,
}

impl Handover {
    fn new(status: DeliveryStatus, receipt: Option<Receipt>) -> Self {
        Self {
            status,
            receipt,
            read_at: None,
            cause: None,
        }
    }

    fn lost(cause: &'static str) -> Self {
        Self {
            cause: Some(cause),
            ..Self::new(DeliveryStatus::Failed, Some(Receipt::NotGiven))
        }
    }
}

impl<'a> ThreadView<'a> {
    pub fn holder(self, thread: &CodexThread) -> Option<&'a ThreadHolder> {
        self.locks.holders.get(&thread.id)
    }

    fn parent(self, thread: &CodexThread) -> Option<&'a CodexThread> {
        self.threads.by_id.get(thread.parent()?)
    }

    /// The thread's parent, then that parent's parent, and so on.
    pub fn ancestors(
        self,
        thread: &CodexThread,
    ) -> impl Iterator<Item = &'a CodexThread> + use<'a> {
        std::iter::successors(self.parent(thread), move |above| self.parent(above)).take(MAX_DEPTH)
    }

    fn is_gone(self, thread: &CodexThread) -> bool {
        self.locks.liveness(&thread.id) == Liveness::Gone
    }

    /// Whether the thread has been in the same process ever since that moment.
    fn is_loaded_since(self, thread: &CodexThread, moment: Millis) -> bool {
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

    fn record_in(parent: &'a CodexThread, child: &CodexThread) -> Option<&'a ChildRecord> {
        let children = &parent.family.children;
        let path = child.head.as_ref()?.path.as_deref();
        children.get(&child.id).or_else(|| children.get(path?))
    }

    /// Whether its parent has stopped its last turn on purpose, or that of a thread above it.
    pub fn was_stopped(self, thread: &'a CodexThread) -> bool {
        let mut line = std::iter::once(thread).chain(self.ancestors(thread));
        line.any(|thread| {
            let turn = thread.turns.last.as_ref();
            let has_completed = thread.turns.end().is_some_and(|end| !end.is_aborted);
            let stopped_at = self.stopped_at(thread);
            !has_completed && stopped_at.is_some() && stopped_at >= turn.map(|it| it.started_at)
        })
    }

    fn stopped_at(self, thread: &CodexThread) -> Option<Millis> {
        Self::record_in(self.parent(thread)?, thread)?.stopped_at
    }

    /// When the parent's last spawn was refused, if a finished child that it never closed held a
    /// slot then. Only the first protocol, whose children have no path, keeps slots for those.
    pub fn spawn_refused_at(self, parent: &CodexThread) -> Option<Millis> {
        let refused_at = parent.family.refused_at?;
        let mut children = parent.family.children.iter();
        let holds_slot = children.any(|(id, child)| {
            let thread = self.threads.by_id.get(id);
            let end = thread.and_then(|thread| thread.turns.end());
            child.path.is_none()
                && child.stopped_at.is_none()
                && end.is_some_and(|end| end.at < refused_at)
        });
        holds_slot.then_some(refused_at)
    }

    /// Only a child whose last turn is over has a handover.
    pub fn handover(self, child: &'a CodexThread) -> Handover {
        const UNKNOWN: DeliveryStatus = DeliveryStatus::Unknown;
        let (Some(parent), Some(turn)) = (self.parent(child), &child.turns.last) else {
            return Handover::new(UNKNOWN, None);
        };
        let stopped_at = turn.end.as_ref().map(|end| end.at);
        let stopped_at = stopped_at.or(child.turns.last_line_at).unwrap_or(0);
        let given = self.given(child, turn.started_at.max(stopped_at - WRITE_LAG));
        if let Some(read) = given.iter().find(|(to, notice)| to.family.has_read(notice)) {
            let receipt = match read.1.is_relayed {
                true => Receipt::Relayed,
                false => Receipt::Replied,
            };
            return Handover {
                read_at: Some(read.1.at),
                ..Handover::new(DeliveryStatus::Delivered, Some(receipt))
            };
        }
        if self.was_stopped(child) {
            return Handover::new(DeliveryStatus::Discarded, Some(Receipt::NotGiven));
        }
        if self.may_hide_result(parent, stopped_at) {
            return Handover::new(UNKNOWN, None);
        }
        if !given.is_empty() {
            // A remedy must quote a result that is only in the history of a thread it cannot wake.
            let receipt = match given.iter().any(|(to, _)| self.takes_input(to)) {
                true => Receipt::Unanswered,
                false => Receipt::NotGiven,
            };
            return Handover::new(DeliveryStatus::Pending, Some(receipt));
        }
        match &turn.end {
            Some(end) if !end.is_aborted => self.waiting_or_lost(parent, end.at),
            Some(_) => Handover::lost(INTERRUPTED),
            None => Handover::lost(CRASHED),
        }
    }

    /// The notices of the child's end since that time, each with the thread that has it. A remedy
    /// sends its message to a thread further up if the parent takes no input.
    fn given(self, child: &CodexThread, since: Millis) -> Vec<(&'a CodexThread, &'a ChildNotice)> {
        let mut given = Vec::new();
        for (distance, above) in self.ancestors(child).enumerate() {
            let records = Self::record_in(above, child).into_iter();
            let notices = records.flat_map(|record| &record.notices);
            let counted = notices.filter(|it| it.at >= since && (distance == 0 || it.is_relayed));
            given.extend(counted.map(|notice| (above, notice)));
        }
        given
    }

    fn takes_input(self, thread: &CodexThread) -> bool {
        let has_path = thread.head.iter().any(|head| head.path.is_some());
        thread.parent().is_none() || (!has_path && !self.is_gone(thread))
    }

    fn may_hide_result(self, parent: &CodexThread, ended_at: Millis) -> bool {
        parent.error.is_some()
            || parent.turns.last.is_none()
            || (parent.is_torn && self.is_gone(parent))
            || parent.family.damaged_until >= Some(ended_at - WRITE_LAG)
    }

    fn waiting_or_lost(self, parent: &CodexThread, ended_at: Millis) -> Handover {
        if !self.is_loaded_since(parent, ended_at) {
            return Handover::lost(UNLOADED);
        }
        let turn = parent.turns.last.as_ref();
        let has_had_turn = turn.is_some_and(|turn| turn.started_at > ended_at + WRITE_LAG)
            && parent.turns.end().is_some_and(|end| end.result_bytes > 0);
        if has_had_turn {
            return Handover::lost(PASSED_OVER);
        }
        Handover::new(DeliveryStatus::Pending, Some(Receipt::ParentIdle))
    }
}

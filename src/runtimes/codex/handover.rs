//! Where the result of a child stands, once its last turn is over.
//!
//! Codex keeps a result in the memory of the parent's process, and writes it into the parent's
//! file only when a turn takes it. So a result that is in no file waits while that process has the
//! parent loaded, and is lost after that.

use super::family::ChildNotice;
use super::thread::CodexThread;
use super::turns::ThreadTurn;
use super::view::ThreadView;
use crate::model::{DeliveryStatus, Receipt};
use crate::support::clock::{Millis, SECOND};

/// Two threads write their lines apart, so the notice of an end can seem this much older than the end.
const WRITE_LAG: Millis = SECOND;

const INTERRUPTED: &str = "Its turn was interrupted, and not by its parent";
const CRASHED: &str = "Its process ended in the middle of its turn";
const UNLOADED: &str = "Codex kept it only in memory, and has since unloaded the parent";
const PASSED_OVER: &str = "The parent has had a whole turn since, without it";
pub const CAUSES: &[&str] = &[INTERRUPTED, CRASHED, UNLOADED, PASSED_OVER];

pub enum Handover {
    /// A model has answered a request that held the result.
    Read(ChildNotice),
    /// The result is in the history of a thread that a message can wake, and has no answer.
    Unanswered,
    /// The result is only in the history of a thread that takes no message.
    OutOfReach,
    /// The result is in the memory of a parent that is loaded.
    Waiting,
    /// The parent will never get the result, for this reason.
    Lost(&'static str),
    /// The child was stopped on purpose, or its session was archived.
    Unwanted,
    /// The parent's file is missing or damaged.
    Unknown,
}

impl Handover {
    pub fn of<'a>(view: ThreadView<'a>, child: &'a CodexThread) -> Self {
        let (Some(parent), Some(turn)) = (view.parent(child), &child.turns.last) else {
            return Self::Unknown;
        };
        let ended_at = turn.end.as_ref().map(|end| end.at);
        let stopped_at = ended_at.or(child.turns.last_line_at).unwrap_or(0);
        let notices = notices_since(view, child, turn.started_at.max(stopped_at - WRITE_LAG));

        // A person can talk to a child that has reported. The parent is owed none of those answers.
        let earlier = if turn.is_typed {
            notices_since(view, child, 0)
        } else {
            Vec::new()
        };

        if let Some(&(_, notice)) = notices
            .iter()
            .chain(&earlier)
            .find(|(to, notice)| to.family.has_read(notice))
        {
            Self::Read(notice)
        } else if view.was_stopped(child) || view.is_archived(child) {
            Self::Unwanted
        } else if may_hide_notice(view, parent, stopped_at) {
            Self::Unknown
        } else if notices.iter().any(|(to, _)| takes_messages(view, to)) {
            Self::Unanswered
        } else if !notices.is_empty() {
            Self::OutOfReach
        } else {
            Self::without_notice(view, parent, turn)
        }
    }

    fn without_notice(view: ThreadView, parent: &CodexThread, child_turn: &ThreadTurn) -> Self {
        match &child_turn.end {
            None => Self::Lost(CRASHED),
            Some(end) if end.is_aborted => Self::Lost(INTERRUPTED),
            Some(end) if !view.is_loaded_since(parent, end.at) => Self::Lost(UNLOADED),
            Some(end) if has_answered_in_later_turn(parent, end.at) => Self::Lost(PASSED_OVER),
            Some(_) => Self::Waiting,
        }
    }

    pub fn status(&self) -> DeliveryStatus {
        match self {
            Self::Read(_) => DeliveryStatus::Delivered,
            Self::Unanswered | Self::OutOfReach | Self::Waiting => DeliveryStatus::Pending,
            Self::Lost(_) => DeliveryStatus::Failed,
            Self::Unwanted => DeliveryStatus::Discarded,
            Self::Unknown => DeliveryStatus::Unknown,
        }
    }

    pub fn receipt(&self) -> Option<Receipt> {
        Some(match self {
            Self::Read(notice) if notice.is_relayed => Receipt::Relayed,
            Self::Read(_) => Receipt::Replied,
            Self::Unanswered => Receipt::Unanswered,
            Self::Waiting => Receipt::ParentIdle,
            Self::OutOfReach | Self::Lost(_) | Self::Unwanted => Receipt::NotGiven,
            Self::Unknown => return None,
        })
    }
}

/// The notices of the child's end since that time, each with the thread that has it. Codex tells
/// only the parent, but a remedy tells a thread further up if the parent takes no message.
fn notices_since<'a>(
    view: ThreadView<'a>,
    child: &CodexThread,
    since: Millis,
) -> Vec<(&'a CodexThread, ChildNotice)> {
    let mut found = Vec::new();
    for ancestor in view.ancestors(child) {
        let is_parent = child.parent() == Some(&ancestor.id);
        let record = ThreadView::record_in(ancestor, child);
        for &notice in record.iter().flat_map(|record| &record.notices) {
            if notice.at >= since && (is_parent || notice.is_relayed) {
                found.push((ancestor, notice));
            }
        }
    }
    found
}

/// A session always does. A child does only in the first protocol, and only while it is loaded.
fn takes_messages(view: ThreadView, thread: &CodexThread) -> bool {
    let has_path = thread.head.iter().any(|head| head.path.is_some());
    thread.parent().is_none() || (!has_path && !view.is_gone(thread))
}

/// Whether the notice could be in a part of the parent's file that cannot be read.
fn may_hide_notice(view: ThreadView, parent: &CodexThread, stopped_at: Millis) -> bool {
    parent.error.is_some()
        || parent.turns.last.is_none()
        || (parent.is_torn && view.is_gone(parent))
        || parent.family.damaged_until >= Some(stopped_at - WRITE_LAG)
}

/// Such a turn would have taken a result that was still in memory.
fn has_answered_in_later_turn(parent: &CodexThread, ended_at: Millis) -> bool {
    let turn = parent.turns.last.as_ref();
    turn.is_some_and(|turn| turn.started_at > ended_at + WRITE_LAG)
        && parent.turns.end().is_some_and(|end| end.result_bytes > 0)
}

//! Finds the batch of each child. No row names a child's session, so the goal and the time decide.

use super::batches::{BatchRow, TaskEnd};
use super::family::Conversation;
use super::history::{BatchReport, CallReply, DelegateCall};
use crate::support::clock::{Millis, SECOND};

/// A call can be written a moment after its first child.
pub const SLACK: Millis = SECOND;

/// One `delegate_task` call, from its row or from the parent's transcript. Rows last only a week.
#[derive(Clone, Copy)]
pub struct Spawn<'a> {
    at: Millis,
    pub goals: &'a [u64],
    pub row: Option<&'a BatchRow>,
    pub is_in_background: bool,
    /// The message that tells the parent of its end.
    pub handover: Option<BatchReport>,
    ends: &'a [TaskEnd],
}

/// A child's place in its batch.
#[derive(Clone, Copy)]
pub struct Membership<'a> {
    pub spawn: Spawn<'a>,
    pub index: usize,
}

impl<'a> Membership<'a> {
    pub fn end(&self) -> Option<&'a TaskEnd> {
        self.spawn.ends.iter().find(|end| end.index == self.index)
    }
}

/// The batch of each conversation, by its position.
pub fn memberships<'a>(all: &[Conversation<'a>]) -> Vec<Option<Membership<'a>>> {
    let mut open_places: Vec<Option<Vec<Membership>>> = vec![None; all.len()];
    let memberships = all.iter().map(|child| {
        let parent = child.parent?;
        let places = open_places[parent].get_or_insert_with(|| places(&all[parent]));
        take_place(places, child)
    });
    memberships.collect()
}

/// A place for each goal that the parent has delegated, oldest first.
fn places<'a>(parent: &Conversation<'a>) -> Vec<Membership<'a>> {
    let rows = parent.batches.iter().map(|row| of_row(parent, row));
    let calls = parent.histories().flat_map(|history| &history.calls);
    let mut spawns: Vec<Spawn> = rows
        .chain(calls.filter_map(|call| of_call(parent, call)))
        .collect();
    spawns.sort_by_key(|spawn| spawn.at);
    let mut places = Vec::new();
    for spawn in spawns {
        let indexes = (0..spawn.goals.len()).rev();
        places.extend(indexes.map(|index| Membership { spawn, index }));
    }
    places
}

/// The latest free place with the child's goal, or else the latest free place.
fn take_place<'a>(
    places: &mut Vec<Membership<'a>>,
    child: &Conversation,
) -> Option<Membership<'a>> {
    let before = |moment| places.partition_point(|place| place.spawn.at <= moment);
    let has_goal = |place: &Membership| Some(place.spawn.goals[place.index]) == child.goal();
    let earlier = before(child.started_at());
    let soon_after = &places[earlier..before(child.started_at() + SLACK)];
    let position = places[..earlier]
        .iter()
        .rposition(has_goal)
        .or_else(|| Some(earlier + soon_after.iter().position(has_goal)?))
        .or(earlier.checked_sub(1))?;
    Some(places.remove(position))
}

fn of_row<'a>(parent: &Conversation, row: &'a BatchRow) -> Spawn<'a> {
    Spawn {
        at: row.dispatched_at,
        goals: &row.tasks.goals,
        row: Some(row),
        is_in_background: true,
        handover: notice(parent, &row.id),
        ends: &row.tasks.ends,
    }
}

/// `None` if the call has a row.
fn of_call<'a>(parent: &Conversation, call: &'a DelegateCall) -> Option<Spawn<'a>> {
    let mut rows = parent.batches.iter();
    let (has_row, handover, ends) = match &call.reply {
        Some(CallReply::Dispatched(id)) => {
            (rows.any(|row| row.id == *id), notice(parent, id), &[][..])
        }
        Some(CallReply::Returned(handover, ends)) => (false, Some(*handover), &ends[..]),
        None => {
            let is_its_row =
                |row: &&BatchRow| row.dispatched_at >= call.at && row.tasks.goals == call.goals;
            (rows.any(is_its_row), None, &[][..])
        }
    };
    (!has_row).then_some(Spawn {
        at: call.at,
        goals: &call.goals,
        row: None,
        is_in_background: matches!(call.reply, Some(CallReply::Dispatched(_))),
        handover,
        ends,
    })
}

fn notice(parent: &Conversation, batch: &str) -> Option<BatchReport> {
    let notices = parent
        .histories()
        .filter_map(|history| history.notices.get(batch));
    notices.min_by_key(|notice| !notice.has_results).copied()
}

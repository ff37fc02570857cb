//! The table `async_delegations`, which has a row for each batch that runs in the background.

use std::sync::Arc;

use foldhash::HashSet;
use rusqlite::Row;
use serde_json::Value;

use super::columns::{Table, text, time, value};
use crate::model::Id;
use crate::support::clock::Millis;
use crate::support::hash::hash;
use crate::support::text::clip;

pub const BATCHES: Table = Table {
    name: "async_delegations",
    required: &["delegation_id", "state", "delivery_state", "dispatched_at"],
    optional: &[
        "parent_session_id",
        "completed_at",
        "delivery_attempts",
        "owner_pid",
        "owner_started_at",
        "task_json",
        "result_json",
    ],
};

const STATES: [&str; 6] = [
    "running",
    "finalizing",
    "completed",
    "error",
    "interrupted",
    "unknown",
];
const DELIVERY_STATES: [&str; 3] = ["pending", "delivered", "dropped"];

#[derive(Clone, Debug)]
pub struct BatchRow {
    pub id: Id,
    pub parent: Option<Id>,
    pub state: String,
    /// `delivered` means only that the message was queued in memory.
    pub delivery_state: String,
    pub attempts: u32,
    pub dispatched_at: Millis,
    pub completed_at: Option<Millis>,
    pub owner_pid: Option<u32>,
    pub owner_started_at: Option<i64>,
    pub tasks: Arc<BatchTasks>,
}

#[derive(Debug, Default)]
pub struct BatchTasks {
    /// The [`goal_key`] of each child.
    pub goals: Vec<u64>,
    pub ends: Vec<TaskEnd>,
}

/// What Hermes reports of one child. It calls a child whose model failed `completed`.
#[derive(Clone, Debug)]
pub struct TaskEnd {
    pub index: usize,
    pub status: String,
    /// The start of its error or else of its summary, which has the error of a child that failed.
    pub words: Option<Box<str>>,
}

impl BatchRow {
    /// The large columns are decoded only if the state differs from that of the `earlier` rows.
    pub fn read<'a>(row: &Row, earlier: impl Fn(&str) -> Option<&'a Self>) -> Option<Self> {
        let id = text(row, "delegation_id")?;
        let state = text(row, "state").unwrap_or_default();
        let tasks = match earlier(&id).filter(|earlier| earlier.state == state) {
            Some(earlier) => Arc::clone(&earlier.tasks),
            None => Arc::new(BatchTasks {
                goals: goal_keys(&json(row, "task_json")),
                ends: task_ends(&json(row, "result_json")),
            }),
        };
        Some(Self {
            id: id.into(),
            parent: text(row, "parent_session_id").map(Into::into),
            state,
            delivery_state: text(row, "delivery_state").unwrap_or_default(),
            attempts: value(row, "delivery_attempts").unwrap_or(0),
            dispatched_at: time(row, "dispatched_at").unwrap_or(0),
            completed_at: time(row, "completed_at"),
            owner_pid: value(row, "owner_pid"),
            owner_started_at: value(row, "owner_started_at"),
            tasks,
        })
    }

    /// The batch's owner has not recorded its end. Later releases have more words for that than `running`.
    pub fn is_open(&self) -> bool {
        self.state == "running" || (self.completed_at.is_none() && self.tasks.ends.is_empty())
    }

    /// Whether one of these sessions has started it. `None` stands for all sessions.
    pub fn is_of(&self, sessions: Option<&HashSet<Id>>) -> bool {
        sessions.is_none_or(|ids| self.parent.as_ref().is_some_and(|id| ids.contains(id)))
    }

    pub fn is_pending(&self) -> bool {
        self.delivery_state == "pending"
    }

    /// A state that the tested release does not have.
    pub fn unknown_word(&self) -> Option<&str> {
        let state = Some(&*self.state).filter(|word| !STATES.contains(word));
        state.or(Some(&*self.delivery_state).filter(|word| !DELIVERY_STATES.contains(word)))
    }
}

fn json(row: &Row, name: &str) -> Value {
    serde_json::from_str(&text(row, name).unwrap_or_default()).unwrap_or_default()
}

/// No row names a child's session, so a child is known by its goal, which is its first message.
pub fn goal_key(goal: &str) -> u64 {
    hash(goal.trim())
}

/// The goals in a row's `task_json`, or in the arguments of a `delegate_task` call.
pub fn goal_keys(task: &Value) -> Vec<u64> {
    // A model can give the list of tasks as a string of JSON.
    let decoded: Option<Value> = task["tasks"].as_str().and_then(|text| text.parse().ok());
    let lists = [decoded.as_ref().unwrap_or(&task["tasks"]), &task["goals"]];
    let list = lists
        .into_iter()
        .find_map(|list| list.as_array().filter(|items| !items.is_empty()));
    let items = list.map_or(std::slice::from_ref(task), Vec::as_slice);
    let goals = items
        .iter()
        .map(|item| item.as_str().or(item["goal"].as_str()));
    goals.map(|goal| goal_key(goal.unwrap_or(""))).collect()
}

/// The children in a row's `result_json`, or in the result of a synchronous call.
pub fn task_ends(result: &Value) -> Vec<TaskEnd> {
    let entries = result["results"].as_array().into_iter().flatten();
    let ends = entries.filter_map(|entry| {
        let words = entry["error"].as_str().or(entry["summary"].as_str());
        Some(TaskEnd {
            index: entry["task_index"].as_u64()?.try_into().ok()?,
            status: entry["status"].as_str()?.into(),
            words: words.map(|words| clip(words, 200).into()),
        })
    });
    ends.collect()
}

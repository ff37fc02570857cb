//! A journal entry: who did what, when, why, and what was seen.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Address;
use crate::model::plan::{Intent, Route, Touch};
use crate::support::clock::Millis;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// Sorts by time, and is unique across hosts.
    pub id: String,
    pub at: Millis,
    #[serde(flatten)]
    pub by: Attribution,
    pub source: Address,
    pub kind: EntryKind,
    /// One for each run that was asked for.
    pub results: Vec<RunResult>,
    /// Each step, written before it was taken.
    pub log: Vec<Logged>,
    /// The copy of the store made before its edit. It may since have been pruned.
    pub backup: Option<PathBuf>,
    /// The entry that this one takes back.
    pub undoes: Option<String>,
    pub undone_by: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attribution {
    /// `user@host`, or the watchdog.
    pub who: String,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EntryKind {
    Remedy,
    Apply,
    Undo,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunResult {
    #[serde(flatten)]
    pub intent: Intent,
    pub label: String,
    /// `None` where it was refused.
    pub route: Option<Route>,
    pub touches: Vec<Touch>,
    pub status: Status,
    /// What was seen, or why nothing was done.
    pub seen: String,
    pub warnings: Vec<String>,
    /// The requester has not heard of this admit, and OpenClaw deletes the result at this time.
    pub tell_parent_by: Option<Millis>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Journalled, and not begun.
    Planned,
    /// Begun, and its effect not yet seen.
    Started,
    /// Its effect was seen.
    Done,
    /// Waits for `apply`.
    Staged,
    /// Was staged; a later entry applied or withdrew it.
    Closed,
    /// Nothing was changed.
    Refused,
    /// It was tried, and its effect was not seen.
    Failed,
    /// The link to its host was lost; the host's journal knows.
    Unknown,
}

impl Status {
    pub fn word(self) -> &'static str {
        match self {
            Self::Planned => "planned",
            Self::Started => "started",
            Self::Done => "done",
            Self::Staged => "staged",
            Self::Closed => "closed",
            Self::Refused => "refused",
            Self::Failed => "failed",
            Self::Unknown => "unknown",
        }
    }

    pub fn is_success(self) -> bool {
        matches!(self, Self::Done | Self::Staged | Self::Closed)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Logged {
    pub at: Millis,
    pub what: String,
}

/// News of a plan that is being carried out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Progress {
    /// The step about to be taken.
    Doing(String),
    Finished(Box<RunResult>),
}

impl RunResult {
    /// An edit that failed was written all the same.
    pub fn is_undoable(&self) -> bool {
        let written = matches!(self.status, Status::Done | Status::Failed);
        self.status == Status::Staged || (written && self.route == Some(Route::Edit))
    }
}

impl Entry {
    pub fn succeeded(&self) -> bool {
        self.results.iter().all(|result| result.status.is_success())
    }

    /// Whether `undo` has something to take back: an edit that was made, or one that is staged.
    pub fn is_undoable(&self) -> bool {
        self.kind != EntryKind::Undo
            && self.undone_by.is_none()
            && self.results.iter().any(RunResult::is_undoable)
    }
}

//! A journal entry: who did what, when, why, and what was seen.
//!
//! These types are both the public JSON and the stored format, so a new field needs a default.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::address::Address;
use crate::model::Id;
use crate::model::plan::{Action, Intent, Refusal, Route, Step, Touch};
use crate::support::clock::{self, Millis};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// Starts with the time, and is unique across hosts.
    pub id: String,
    pub at: Millis,
    /// Set if the clock had gone back, so that `at` would sort before an earlier entry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sorts_at: Option<Millis>,
    #[serde(flatten)]
    pub by: Attribution,
    pub source: Address,
    pub kind: EntryKind,
    /// One for each run that was asked for.
    pub results: Vec<RunResult>,
    /// Each step, written before it was taken.
    pub log: Vec<LoggedStep>,
    /// The copy of the store that was made before the edit. It may have been pruned since.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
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
    /// The finding that the run had, or pointed to, when the remedy began.
    pub finding: Option<TreatedFinding>,
    /// `None` if the plan refused it.
    pub route: Option<Route>,
    pub touches: Vec<Touch>,
    pub status: Status,
    /// What was seen, or why nothing was done.
    pub seen: String,
    pub warnings: Vec<String>,
    /// The parent has not been told of this admit. After this time, only our copy of the answer is left.
    pub tell_parent_by: Option<Millis>,
    /// A step of the direct route has edited rows before its other calls.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_edited: bool,
    /// The run changed between the plan and the step, so a new plan may work.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_plan_outdated: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TreatedFinding {
    /// Text, because a newer unstrand may have written a code that this one does not know.
    pub code: String,
    /// The run that causes it.
    pub id: Id,
    pub since: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    /// The remedy is journalled, and has not begun.
    Planned,
    /// The remedy has begun, and its effect has not been seen yet.
    Started,
    /// The remedy's effect was seen.
    Done,
    /// The edit waits for `apply`.
    Staged,
    /// A later entry has applied, replaced or withdrawn the staged edit.
    Closed,
    /// Nothing was changed.
    Refused,
    /// The remedy was tried, and the planned effect was not seen.
    Failed,
    /// The link to its host was lost, or its message still had no answer when the wait ended.
    Unknown,
}

impl Status {
    pub fn word(self) -> &'static str {
        self.into()
    }

    pub fn is_success(self) -> bool {
        matches!(self, Self::Done | Self::Staged | Self::Closed)
    }

    /// Whether the remedy's outcome is still to be recorded.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Planned | Self::Started)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoggedStep {
    pub at: Millis,
    pub what: String,
}

/// What has just happened in a plan that is being carried out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Progress {
    /// This step is about to be taken.
    Doing(String),
    Finished(Box<RunResult>),
}

impl RunResult {
    pub fn planned(step: &Step) -> Self {
        Self {
            route: Some(step.route),
            touches: step.touches.clone(),
            ..Self::new(&step.intent, &step.label, Status::Planned)
        }
    }

    pub fn refused(refusal: &Refusal) -> Self {
        Self {
            seen: refusal.why.clone(),
            ..Self::new(&refusal.intent, &refusal.label, Status::Refused)
        }
    }

    /// The same intent, for a later entry that applies it or takes it back.
    pub fn planned_again(&self) -> Self {
        Self {
            finding: self.finding.clone(),
            route: self.route,
            touches: self.touches.clone(),
            ..Self::new(&self.intent, &self.label, Status::Planned)
        }
    }

    fn new(intent: &Intent, label: &str, status: Status) -> Self {
        Self {
            intent: intent.clone(),
            label: label.into(),
            finding: None,
            route: None,
            touches: Vec::new(),
            status,
            seen: String::new(),
            warnings: Vec::new(),
            tell_parent_by: None,
            has_edited: false,
            is_plan_outdated: false,
        }
    }

    /// An edit that failed has still written its rows.
    pub fn has_written_rows(&self) -> bool {
        let is_tried = matches!(self.status, Status::Done | Status::Failed);
        self.has_edited || (self.route == Some(Route::Edit) && is_tried)
    }

    /// Whether the remedy changes only our own records.
    pub fn is_dismissal(&self) -> bool {
        self.route == Some(Route::Direct) && self.intent.action == Action::Dismiss
    }

    pub fn is_undoable(&self) -> bool {
        self.status == Status::Staged
            || self.has_written_rows()
            || (self.is_dismissal() && self.status == Status::Done)
    }
}

impl Entry {
    /// An entry that begins now, with no results yet.
    pub fn new(id: &str, kind: EntryKind, source: &Address, by: &Attribution) -> Self {
        Self {
            id: id.into(),
            at: clock::now(),
            sorts_at: None,
            by: by.clone(),
            source: source.clone(),
            kind,
            results: Vec::new(),
            log: Vec::new(),
            backup: None,
            undoes: None,
            undone_by: None,
        }
    }

    /// Rises with each entry that one user writes on one machine, whatever the clock does.
    pub fn order(&self) -> Millis {
        self.sorts_at.unwrap_or(self.at)
    }

    pub fn succeeded(&self) -> bool {
        self.results.iter().all(|result| result.status.is_success())
    }

    /// Whether nothing was done, because the runs had changed since the plan.
    pub fn needs_new_plan(&self) -> bool {
        self.log.is_empty()
            && self
                .results
                .iter()
                .all(|result| result.status == Status::Refused && result.is_plan_outdated)
    }

    /// Whether the entry is in progress, or was cut off.
    pub fn is_open(&self) -> bool {
        self.results.iter().any(|result| result.status.is_open())
    }

    /// The results that wait for `apply`.
    pub fn staged(&self) -> impl Iterator<Item = &RunResult> {
        self.results
            .iter()
            .filter(|result| result.status == Status::Staged)
    }

    /// Whether `undo` has something to take back: an edit that was made, or one that is staged.
    pub fn is_undoable(&self) -> bool {
        self.kind != EntryKind::Undo
            && self.undone_by.is_none()
            && self.results.iter().any(RunResult::is_undoable)
    }
}

//! What the runs of one source spent in a period, also those that their runtime has deleted.

use serde::{Deserialize, Serialize};

use super::activity::Usage;
use super::{Execution, Id, Outcome, Run};
use crate::support::clock::{MINUTE, Millis};

/// Spending is summed over this length of time. Every time zone's day begins with such a step.
pub const SPENDING_STEP: Millis = 15 * MINUTE;

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Period {
    /// `None` for all that is recorded.
    pub from: Option<Millis>,
    pub until: Millis,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spending {
    pub runtime: String,
    /// The runs and sessions that spent something, or that ended, in the period.
    pub runs: Vec<SpentRun>,
    pub warnings: Vec<String>,
    /// See [`super::Context::may_lack_runs`].
    #[serde(default)]
    pub may_lack_runs: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpentRun {
    pub facts: LedgerFacts,
    /// The top-level session above the run.
    pub session: Id,
    pub session_label: Option<Box<str>>,
    /// The runtime no longer has the run.
    pub is_deleted: bool,
    /// Some of its transcript could not be read, so it may have spent more.
    pub is_partial: bool,
    pub parts: Vec<SpentPart>,
}

/// What the ledger keeps of a run. It is stored, so a new field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LedgerFacts {
    pub id: Id,
    pub label: Option<Box<str>>,
    pub project: Option<Box<str>>,
    /// The run's own session, and its parent's. A top-level session has no parent.
    pub session: Id,
    pub parent: Option<Id>,
    pub created_at: Millis,
    pub end: Option<(Millis, EndKind)>,
    /// The sessions of another program, whose calls this run has only as sums.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub summed_sessions: Vec<Id>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum EndKind {
    Done,
    Failed,
    Killed,
    CutOff,
}

/// The calls of one run to one model, within one [`SPENDING_STEP`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpentPart {
    pub at: Millis,
    pub model: Option<Box<str>>,
    pub usage: Usage,
}

impl Period {
    pub fn contains(&self, at: Millis) -> bool {
        self.from.is_none_or(|from| from <= at) && at <= self.until
    }
}

impl LedgerFacts {
    pub fn of(run: &Run) -> Self {
        let end = match &run.execution {
            _ if run.is_session() => None,
            Execution::Ended(_) if run.has_failed() => Some(EndKind::Failed),
            Execution::Ended(ending) if ending.outcome == Outcome::Killed => Some(EndKind::Killed),
            Execution::Ended(_) => Some(EndKind::Done),
            Execution::Interrupted { .. } => Some(EndKind::CutOff),
            _ => None,
        };
        Self {
            id: run.id.clone(),
            label: run.label.clone(),
            project: run.project().map(Into::into),
            session: run.session.clone(),
            parent: (!run.is_session()).then(|| run.requester.clone()),
            created_at: run.first_created_at(),
            end: end.map(|end| (run.last_moment(), end)),
            summed_sessions: Vec::new(),
        }
    }

    /// The run's label, or else its id. It is not yet safe for a terminal.
    pub fn name(&self) -> &str {
        self.label.as_deref().unwrap_or(&self.id)
    }
}

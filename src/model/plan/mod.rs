//! Plans: what a remedy would do, as a value.
//!
//! The dialog, `--dry-run`, the journal and the watchdog all use the same plan.

mod answer;
mod effect;
mod follow_up;
mod operation;
mod options;

use serde::{Deserialize, Serialize};

pub use answer::{MAX_ANSWER_BYTES, choose_answer, is_recoverable, unread_notes};
pub use effect::Effect;
pub use operation::{Call, Edit};
pub use options::{CannotPlan, Details, PlanTarget, RouteOption, RouteOptions, touch};

use super::Id;
pub use super::action::Action;
use super::detail::Answer;

/// How a step marks the runs whose results go in a message, which their rows will not show.
pub const RELAYED: &str = "its result is sent on";
pub const KILLED: &str = "killed";

/// What the operator asks of one source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub intents: Vec<Intent>,
    /// With the gateway up, stage an edit even where a call would do.
    pub stage: bool,
}

/// One action on one run. It is what gets staged, because stranded rows change as they age.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Intent {
    pub action: Action,
    pub id: Id,
    /// The generation that the operator saw; the intent lapses once the run has another.
    pub run_id: Id,
    /// The answer to admit. Left out, the likeliest one is recovered.
    pub answer: Option<Answer>,
}

impl Intent {
    pub fn new(action: Action, run: &super::Run) -> Self {
        Self {
            action,
            id: run.id.clone(),
            run_id: run.run_id.clone(),
            answer: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// Deepest run first.
    pub steps: Vec<Step>,
    pub refusals: Vec<Refusal>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// With the answer that will be admitted, if any.
    pub intent: Intent,
    pub label: String,
    pub route: Route,
    /// Every run that it changes, the target among them.
    pub touches: Vec<Touch>,
    /// Made in order, on the routes `Rpc` and `Engine`.
    pub calls: Vec<Call>,
    /// Made together, on the routes `Edit` and `Staged`.
    pub edits: Vec<Edit>,
    /// Every answer that was recovered, for the operator to pick from.
    pub candidates: Vec<Answer>,
    pub risks: Vec<String>,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Route {
    Rpc,
    Edit,
    Staged,
    Engine,
}

impl Route {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Rpc => "by RPC to the running gateway; cannot be undone",
            Self::Edit => {
                "by an edit, with the gateway locked out and after a backup; can be undone"
            }
            Self::Staged => "staged; `unstrand apply` makes the edit while the gateway is down",
            Self::Engine => "in the engine, at once; cannot be undone",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Touch {
    pub id: Id,
    pub label: String,
    /// What happens to it, such as "killed".
    pub change: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Refusal {
    pub intent: Intent,
    pub label: String,
    /// Why not, and what to do instead.
    pub why: String,
    /// It would go ahead with a (better) answer from the operator.
    pub needs_answer: bool,
}

impl Step {
    /// The messages that it sends to agents, each of which starts a model turn.
    pub fn messages(&self) -> impl Iterator<Item = &str> {
        self.calls.iter().filter_map(Call::message)
    }
}

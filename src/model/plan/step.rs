//! A plan, its steps and its refusals.

use serde::{Deserialize, Serialize};

use super::change::{Change, Touch};
use super::effect::{Effect, has_finished_as};
use super::intent::Intent;
use super::operation::{Call, Edit};
use crate::model::action::Action;
use crate::model::detail::Answer;
use crate::model::{Id, Report, Run};
use crate::support::shell;

/// Every intent of a request is a step, a refusal, or part of a step that has the same outcome.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// Kills of queued runs come first, the last of a queue first. The other steps follow, deepest run first.
    pub steps: Vec<Step>,
    pub refusals: Vec<Refusal>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// The intent holds the answer that will be admitted, if there is one.
    pub intent: Intent,
    pub label: String,
    pub route: Route,
    /// Every run that the step changes.
    pub touches: Vec<Touch>,
    /// Made in order, on the routes `Rpc`, `Engine` and `Direct`.
    pub calls: Vec<Call>,
    /// Made together, on the routes `Edit` and `Staged`.
    pub edits: Vec<Edit>,
    /// Every answer that was recovered, for the operator to pick from.
    pub candidates: Vec<Answer>,
    pub risks: Vec<String>,
    pub effect: Effect,
    /// The remedies that will be needed after this step. Each is also described in `risks`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<NextStep>,
}

/// A remedy for a problem that a step leaves behind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NextStep {
    pub action: Action,
    pub id: Id,
    pub label: String,
    /// A whole sentence that names the problem.
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Route {
    Rpc,
    Edit,
    Staged,
    /// The engine makes the change in one transaction.
    Engine,
    /// The program's own commands and protocol, signals, and our own records.
    Direct,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Refusal {
    pub intent: Intent,
    pub label: String,
    /// Why not, and what to do instead.
    pub why: String,
    /// The admit would go ahead if the operator gave a valid answer.
    pub needs_answer: bool,
}

impl Route {
    pub fn describe(self, action: Action) -> &'static str {
        match self {
            Self::Rpc => "by RPC to the running gateway; cannot be undone",
            Self::Edit => {
                "by an edit, with the gateway locked out and after a backup; can be undone"
            }
            Self::Staged => "staged; `unstrand apply` makes the edit while the gateway is down",
            Self::Direct if action == Action::Dismiss => "in unstrand's own records; can be undone",
            Self::Direct => "directly; a signal or a message cannot be undone",
            Self::Engine => "in the engine, at once; cannot be undone",
        }
    }
}

impl NextStep {
    pub fn new(action: Action, run: &Run, why: String) -> Self {
        Self {
            action,
            id: run.id.clone(),
            label: run.name().into(),
            why,
        }
    }

    /// The problem, and the command that solves it.
    pub fn describe(&self) -> String {
        let mut words = vec!["unstrand", self.action.word()];
        if self.id.starts_with('-') {
            words.push("--");
        }
        words.push(&self.id);
        format!("{} Next step: `{}`.", self.why, shell::join(words))
    }
}

impl Step {
    /// Whether the step stops runs of a program that has no gateway. Busy runs start commands and
    /// children all the time, so such a step stops whatever is there by then.
    pub fn stops_runs_directly(&self) -> bool {
        self.route == Route::Direct && self.killed_ids().next().is_some()
    }

    pub fn killed_ids(&self) -> impl Iterator<Item = &Id> {
        self.touches
            .iter()
            .filter(|touch| touch.change == Change::Killed)
            .map(|touch| &touch.id)
    }

    /// The calls that end a whole program.
    pub fn program_calls(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(|call| match call {
            Call::Signal(signal) => !signal.whole_tree,
            other => matches!(other, Call::Command(_)),
        })
    }

    /// The messages that the step sends to agents.
    pub fn messages(&self) -> impl Iterator<Item = &str> {
        self.calls.iter().filter_map(Call::message)
    }

    /// The effect of the step's own calls, without that of any message that follows them.
    pub fn first_effect(&self) -> Effect {
        match &self.effect {
            Effect::ParentRevived { id, .. } => Effect::Delivered { id: id.clone() },
            // The run may end in any way. The parent is then told, unless it has the exact answer.
            Effect::Admitted { id, .. } => Effect::Stopped {
                ids: vec![id.clone()],
            },
            effect => effect.clone(),
        }
    }

    /// The step that revives a parent whose turn this step aborted, unless the result has revived it.
    pub fn follow_up_step(&self, report: &Report) -> Option<Self> {
        let resume_call = self.calls.first()?.as_gateway_call()?.resume_call()?;
        let Effect::ParentRevived { parent, run_id, .. } = &self.effect else {
            return None;
        };
        if !has_finished_as(report, parent, run_id) {
            return None;
        }
        Some(Self {
            calls: vec![resume_call.into()],
            effect: Effect::Resumed {
                id: parent.clone(),
                run_id: run_id.clone(),
            },
            ..self.clone()
        })
    }
}

impl Plan {
    pub fn touched_ids(&self) -> foldhash::HashSet<Id> {
        let touches = self.steps.iter().flat_map(|step| &step.touches);
        touches.map(|touch| touch.id.clone()).collect()
    }
}

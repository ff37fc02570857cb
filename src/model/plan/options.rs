//! What a runtime is asked when a remedy is planned, and what it answers.

use super::{Call, Edit, Effect, Intent, Touch};
use crate::model::detail::{Answer, Detail};
use crate::model::{Report, Run};

/// Reads a run's text, or says why it cannot.
pub type Details<'a> = &'a dyn Fn(&Run) -> Result<Detail, String>;

/// One intent, found in a report.
pub struct PlanTarget<'a> {
    pub report: &'a Report,
    pub index: usize,
    pub run: &'a Run,
    pub intent: &'a Intent,
    pub details: Details<'a>,
    /// Only which routes are open matters, so work that grows with the run's subtree can be left out.
    #[allow(dead_code)]
    pub routes_only: bool,
}

/// One way to carry out an intent.
pub struct RouteOption<Operation> {
    pub operations: Vec<Operation>,
    pub touches: Vec<Touch>,
    pub risks: Vec<String>,
    pub effect: Effect,
}

/// What an action can do for a run. A way that is closed says why.
pub struct RouteOptions {
    pub live: Result<RouteOption<Call>, String>,
    pub offline: Result<RouteOption<Edit>, String>,
    pub answer: Option<Answer>,
    pub candidates: Vec<Answer>,
}

pub struct CannotPlan {
    pub why: String,
    pub needs_answer: bool,
}

impl<Why: Into<String>> From<Why> for CannotPlan {
    fn from(why: Why) -> Self {
        Self {
            why: why.into(),
            needs_answer: false,
        }
    }
}

impl RouteOptions {
    pub fn new(
        live: Result<RouteOption<Call>, String>,
        offline: Result<RouteOption<Edit>, String>,
    ) -> Self {
        Self {
            live,
            offline,
            answer: None,
            candidates: Vec::new(),
        }
    }
}

pub fn touch(run: &Run, change: &str) -> Touch {
    Touch {
        id: run.id.clone(),
        label: run.name().into(),
        change: change.into(),
    }
}

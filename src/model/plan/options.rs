//! What a runtime is asked when a remedy is planned, and what it answers.

use super::change::Touch;
use super::effect::Effect;
use super::intent::Intent;
use super::operation::{Call, Edit};
use crate::model::detail::{Answer, Detail};
use crate::model::{Report, Run};

/// Reads a run's text, or says why it cannot.
pub type Details<'a> = &'a dyn Fn(&Run) -> Result<Detail, String>;

/// One intent, with its run in a report.
#[derive(Clone, Copy)]
pub struct PlanTarget<'a> {
    pub report: &'a Report,
    pub index: usize,
    pub run: &'a Run,
    pub intent: &'a Intent,
    pub details: Details<'a>,
    /// The caller only asks which routes are open, so work that grows with the run's subtree can be
    /// left out.
    pub routes_only: bool,
    /// The live route is taken if it is open. Otherwise no text needs to be read for its messages.
    pub prefers_calls: bool,
}

/// One way to carry out an intent.
pub struct RouteOption<Operation> {
    pub operations: Vec<Operation>,
    pub touches: Vec<Touch>,
    pub risks: Vec<String>,
    pub effect: Effect,
}

/// The routes of one intent. A route that is closed says why.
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

impl PlanTarget<'_> {
    /// Says what a person can do about a nested run, which its source's runtime cannot act on.
    pub fn why_not_for_nested(&self) -> String {
        let mut above = self
            .report
            .ancestors(self.index)
            .map(|row| self.report.run(row));
        let instead = match above.find(|run| !run.is_nested()) {
            Some(owner) => format!("act on the run that it works for, {}", owner.id),
            None => "ask for that in its session".into(),
        };
        format!(
            "{} started it by itself, and takes no order for it from outside; {instead}. \
             `unstrand show --result` prints its result, and `unstrand ack` quiets its finding",
            self.run.runtime.as_deref().unwrap_or_default()
        )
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

//! Decides what happens when two intents of one request reach the same run.

use foldhash::HashMap;

use super::change::Change;
use super::intent::Intent;
use super::step::Step;
use crate::model::action::Action;
use crate::model::{Id, Report};

/// What the steps that are planned so far do to each run.
#[derive(Default)]
pub struct PlannedChanges<'a>(HashMap<Id, PlannedChange<'a>>);

struct PlannedChange<'a> {
    change: Change,
    /// The intent whose step makes the change.
    cause: &'a Intent,
}

impl<'a> PlannedChanges<'a> {
    pub fn add(&mut self, cause: &'a Intent, step: &Step) {
        for touch in &step.touches {
            let change = touch.change;
            let planned = PlannedChange { change, cause };
            self.0.entry(touch.id.clone()).or_insert(planned);
        }
    }

    /// Whether a planned step already has the outcome that the intent asks for.
    pub fn fulfil(&self, report: &Report, intent: &Intent) -> bool {
        let Some(planned) = self.0.get(&intent.id) else {
            return false;
        };
        if planned.cause == intent {
            return true;
        }
        let delivers = matches!(
            planned.change,
            Change::Relayed
                | Change::ParentNudged
                | Change::Delivered
                | Change::DeliveredAgain
                | Change::DeliveredAtStart
        );
        match intent.action {
            Action::Kill => matches!(planned.change, Change::Killed | Change::CommandEnded),
            Action::Dismiss => matches!(planned.change, Change::Killed | Change::Dismissed),
            Action::Redeliver | Action::Resume => delivers || planned.change == Change::Resumed,
            // An admit of a result that is only undelivered is a redelivery.
            Action::Admit => {
                let index = report.index_of(&intent.id);
                let is_owed = index.is_some_and(|index| {
                    report.is_owed(index) || report.run(index).completion.untold_since.is_some()
                });
                delivers && is_owed && intent.answer.is_none()
            }
            Action::Retry | Action::Send => false,
        }
    }

    /// Why the step cannot be taken together with the planned steps.
    pub fn conflict(&self, report: &Report, step: &Step) -> Option<String> {
        step.touches.iter().find_map(|touch| {
            let planned = self.0.get(&touch.id)?;
            // Two steps may each give results to the same parent, but not if a step kills it.
            let is_target = touch.id == step.intent.id;
            let only_one_kills =
                (planned.change == Change::Killed) != (touch.change == Change::Killed);
            if !is_target && !only_one_kills {
                return None;
            }
            let cause = report.find(&planned.cause.id)?;
            Some(format!(
                "the {} of {} in this plan also changes {} ({}); do one after the other",
                planned.cause.action.word(),
                cause.name(),
                touch.label,
                planned.change,
            ))
        })
    }
}

//! The state of the dialog for a remedy or an undo. The dialog holds run ids, because rows move.

use std::time::Instant;

use tui_input::Input;

use super::list::Scroll;
use crate::model::detail::{Answer, Origin};
use crate::model::plan::{
    Action, Intent, MAX_ANSWER_BYTES, NextStep, Plan, Refusal, Request, Route, Step,
};
use crate::source::entry::{Entry, RunResult, Status};

/// The request to one source, and the plan that was made for it.
#[derive(Clone, Debug)]
pub struct SourcePlan {
    pub source: usize,
    pub request: Request,
    pub plan: Result<Plan, String>,
}

#[derive(Clone, Debug)]
pub enum DialogJob {
    Remedy(Vec<SourcePlan>),
    Undo { source: usize, entry: Box<Entry> },
}

/// The text that the dialog's editor changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EditedText {
    Answer,
    Message,
    Reason,
}

impl EditedText {
    pub fn max_bytes(self) -> usize {
        match self {
            Self::Answer | Self::Message => MAX_ANSWER_BYTES,
            Self::Reason => 1 << 10,
        }
    }
}

pub enum DialogPhase {
    Planning,
    Review,
    Editing(EditedText, Input),
    Running,
    Finished,
}

pub struct Dialog {
    pub job: DialogJob,
    pub phase: DialogPhase,
    /// Identifies the latest request for plans. An answer to an earlier request is ignored.
    pub request_id: u64,
    /// When a frame first showed the current plan. Only a later key can confirm it.
    pub plan_shown_at: Option<Instant>,
    pub scroll: Scroll,
    /// The recovered answers. They are kept even if an answer from the operator is refused.
    pub candidates: Vec<Answer>,
    /// Why the operator does this, for the journal.
    pub reason: Option<String>,
    /// The plan is shown with its calls, ids and messages.
    pub shows_calls: bool,
    pub doing: String,
    pub results: Vec<(usize, RunResult)>,
    pub errors: Vec<(usize, String)>,
    /// How many sources have not finished the job yet.
    pub unfinished: usize,
    /// The operator closed the dialog, and the job continues in the background.
    pub hidden: bool,
}

impl Dialog {
    pub fn new(job: DialogJob) -> Self {
        let phase = if matches!(job, DialogJob::Undo { .. }) {
            DialogPhase::Review
        } else {
            DialogPhase::Planning
        };
        Self {
            job,
            phase,
            request_id: 0,
            plan_shown_at: None,
            scroll: Scroll::default(),
            candidates: Vec::new(),
            reason: None,
            shows_calls: false,
            doing: String::new(),
            results: Vec::new(),
            errors: Vec::new(),
            unfinished: 0,
            hidden: false,
        }
    }

    pub fn parts(&self) -> &[SourcePlan] {
        match &self.job {
            DialogJob::Remedy(parts) => parts,
            DialogJob::Undo { .. } => &[],
        }
    }

    pub fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.parts().iter().flat_map(|part| &part.plan)
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.plans().flat_map(|plan| &plan.steps)
    }

    pub fn refusals(&self) -> impl Iterator<Item = &Refusal> {
        self.plans().flat_map(|plan| &plan.refusals)
    }

    /// The dialog's source, if it has exactly one.
    pub fn source(&self) -> Option<usize> {
        match (&self.job, self.parts()) {
            (DialogJob::Undo { source, .. }, _) | (_, [SourcePlan { source, .. }]) => Some(*source),
            _ => None,
        }
    }

    /// The dialog's source and intent, if it has exactly one intent.
    pub fn only(&self) -> Option<(usize, &Intent)> {
        match self.parts() {
            [
                SourcePlan {
                    source, request, ..
                },
            ] if request.intents.len() == 1 => Some((*source, &request.intents[0])),
            _ => None,
        }
    }

    /// The answer that would be admitted, or the one that was just refused.
    pub fn answer(&self) -> Option<&Answer> {
        let planned = self
            .steps()
            .next()
            .and_then(|step| step.intent.answer.as_ref());
        planned.or(self.only()?.1.answer.as_ref())
    }

    pub fn intents(&self) -> impl Iterator<Item = &Intent> {
        self.parts().iter().flat_map(|part| &part.request.intents)
    }

    pub fn is_only(&self, action: Action) -> bool {
        self.intents().all(|intent| intent.action == action)
    }

    /// Whether the first plan is still being made, so that there is nothing to show.
    pub fn is_blank(&self) -> bool {
        matches!(self.phase, DialogPhase::Planning)
            && self.plans().next().is_some()
            && self.expected() == 0
    }

    pub fn can_confirm(&self) -> bool {
        matches!(self.job, DialogJob::Undo { .. }) || self.steps().next().is_some()
    }

    /// Whether the current plan was on the screen when a key was read at `read_at`.
    pub fn was_shown_before(&self, read_at: Instant) -> bool {
        self.plan_shown_at
            .is_some_and(|shown_at| shown_at <= read_at)
    }

    /// How many of the runs that were asked for have not been refused.
    pub fn accepted_runs(&self) -> usize {
        self.intents()
            .count()
            .saturating_sub(self.refusals().count())
    }

    /// The text that the edit key opens, if there is one.
    pub fn editable(&self) -> Option<EditedText> {
        if self.message().is_some() {
            Some(EditedText::Message)
        } else {
            self.can_edit_answer().then_some(EditedText::Answer)
        }
    }

    /// The text that a `send` gives to its runs.
    pub fn message(&self) -> Option<&str> {
        self.intents().next()?.message.as_deref()
    }

    /// The remedies that the finished steps have named as their next steps, each with its source.
    pub fn next_steps(&self) -> Vec<(usize, &NextStep)> {
        let mut next_steps = Vec::new();
        for part in self.parts() {
            let steps = part.plan.iter().flat_map(|plan| &plan.steps);
            for step in
                steps.filter(|step| !step.next.is_empty() && self.is_done(part.source, step))
            {
                next_steps.extend(step.next.iter().map(|next| (part.source, next)));
            }
        }
        next_steps
    }

    fn is_done(&self, source: usize, step: &Step) -> bool {
        self.results.iter().any(|(from, result)| {
            *from == source && result.intent.id == step.intent.id && result.status == Status::Done
        })
    }

    fn can_edit_answer(&self) -> bool {
        let admits = self
            .only()
            .is_some_and(|(_, intent)| intent.action == Action::Admit);
        admits && (self.answer().is_some() || self.refusals().any(|refusal| refusal.needs_answer))
    }

    pub fn is_staged(&self) -> bool {
        self.parts().iter().any(|part| part.request.stage)
    }

    pub fn can_stage(&self) -> bool {
        self.is_staged() || self.steps().any(|step| step.route == Route::Rpc)
    }

    /// The recovered answer that follows the current one.
    pub fn next_answer(&self) -> Option<&Answer> {
        if !self.can_edit_answer() {
            return None;
        }
        let current = self.answer();
        let position = self
            .candidates
            .iter()
            .position(|candidate| Some(candidate) == current);
        let next = self
            .candidates
            .iter()
            .cycle()
            .nth(position.map_or(0, |at| at + 1));
        next.filter(|next| Some(*next) != current)
    }

    /// How many results a finished job will have.
    pub fn expected(&self) -> usize {
        match &self.job {
            DialogJob::Remedy(_) => self.steps().count() + self.refusals().count(),
            DialogJob::Undo { entry, .. } => entry.results.len(),
        }
    }

    pub fn accept_plans(&mut self, parts: Vec<SourcePlan>) {
        self.job = DialogJob::Remedy(parts);
        self.phase = DialogPhase::Review;
        self.plan_shown_at = None;
        let recovered = self.steps().next().map(|step| step.candidates.clone());
        if let Some(candidates) = recovered.filter(|candidates| !candidates.is_empty()) {
            self.candidates = candidates;
        }
    }

    pub fn edit(&mut self, edited: EditedText) {
        let text = match edited {
            EditedText::Answer => self.answer().map(|answer| answer.text.as_str()),
            EditedText::Message => self.message(),
            EditedText::Reason => self.reason.as_deref(),
        };
        self.phase = DialogPhase::Editing(edited, Input::new(text.unwrap_or_default().into()));
    }

    /// Changes the request. The caller must then ask for a new plan.
    pub fn amend(&mut self, change: impl Fn(&mut Request)) {
        if let DialogJob::Remedy(parts) = &mut self.job {
            parts.iter_mut().for_each(|part| change(&mut part.request));
            self.phase = DialogPhase::Planning;
        }
    }

    /// Changes every intent. The caller must then ask for a new plan.
    pub fn amend_intents(&mut self, change: impl Fn(&mut Intent)) {
        self.amend(|request| request.intents.iter_mut().for_each(&change));
    }

    pub fn choose(&mut self, answer: &Answer) {
        self.amend_intents(|intent| intent.answer = Some(answer.clone()));
    }

    /// Takes the editor's text. Returns whether the caller must ask for a new plan.
    pub fn finish_editing(&mut self, edited: EditedText, text: String) -> bool {
        match edited {
            EditedText::Answer => {
                // An unchanged answer keeps its origin.
                let unchanged = self.answer().filter(|answer| answer.text == text).cloned();
                self.choose(&unchanged.unwrap_or(Answer::new(text, Origin::Operator)));
            }
            EditedText::Message => self.amend_intents(|intent| intent.message = Some(text.clone())),
            EditedText::Reason => {
                let reason = text.trim();
                self.reason = (!reason.is_empty()).then(|| reason.to_owned());
                self.phase = DialogPhase::Review;
            }
        }
        edited != EditedText::Reason
    }

    /// Starts the job and returns it. A source without a plan is left out and reported as failed.
    pub fn begin(&mut self) -> DialogJob {
        let mut job = self.job.clone();
        self.unfinished = 1;
        if let DialogJob::Remedy(parts) = &mut job {
            self.errors.extend(
                parts
                    .iter()
                    .filter_map(|part| Some((part.source, part.plan.as_ref().err()?.clone()))),
            );
            parts.retain(|part| part.plan.is_ok());
            self.unfinished = parts.len();
        }
        self.phase = DialogPhase::Running;
        self.scroll = Scroll::at_end();
        job
    }

    /// Counts the results by status, such as `108 done, 2 refused`.
    pub fn result_counts(&self) -> String {
        let words = self.results.iter().map(|(_, result)| result.status.word());
        let mut counts = std::collections::BTreeMap::<_, usize>::new();
        for word in words.chain(self.errors.iter().map(|_| "failed")) {
            *counts.entry(word).or_default() += 1;
        }
        counts
            .iter()
            .map(|(word, count)| format!("{count} {word}"))
            .collect::<Vec<_>>()
            .join(", ")
    }

    pub fn record(&mut self, source: usize, result: RunResult) {
        let same = |(from, known): &&mut (usize, RunResult)| {
            *from == source && known.intent.id == result.intent.id
        };
        match self.results.iter_mut().find(same) {
            Some((_, known)) => *known = result,
            None => self.results.push((source, result)),
        }
    }

    pub fn succeeded(&self) -> bool {
        self.errors.is_empty()
            && self
                .results
                .iter()
                .all(|(_, result)| result.status.is_success())
    }
}

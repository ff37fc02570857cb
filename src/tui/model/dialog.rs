//! A remedy or an undo, from the first key to its results. It holds run ids, never rows.

use tui_input::Input;

use super::list::Scroll;
use crate::model::detail::{Answer, Origin};
use crate::model::plan::{Action, Intent, Plan, Refusal, Request, Route, Step};
use crate::source::entry::{Entry, RunResult};

/// What one source is asked to do.
#[derive(Clone, Debug)]
pub struct Part {
    pub source: usize,
    pub request: Request,
    pub plan: Result<Plan, String>,
}

#[derive(Clone, Debug)]
pub enum Job {
    Remedy(Vec<Part>),
    Undo { source: usize, entry: Box<Entry> },
}

pub enum Phase {
    Planning,
    Review,
    Editing(Input),
    Running,
    Finished,
}

pub struct Dialog {
    pub job: Job,
    pub phase: Phase,
    /// Tells this dialog's plans from those of one that was cancelled.
    pub ticket: u64,
    pub scroll: Scroll,
    /// The recovered answers, kept while the operator's own is refused.
    pub candidates: Vec<Answer>,
    pub doing: String,
    pub results: Vec<(usize, RunResult)>,
    pub errors: Vec<(usize, String)>,
    /// How many sources are still at work.
    pub unfinished: usize,
    /// A running job goes on out of sight.
    pub hidden: bool,
}

impl Dialog {
    pub fn new(job: Job) -> Self {
        let phase = if matches!(job, Job::Undo { .. }) {
            Phase::Review
        } else {
            Phase::Planning
        };
        Self {
            job,
            phase,
            ticket: 0,
            scroll: Scroll::default(),
            candidates: Vec::new(),
            doing: String::new(),
            results: Vec::new(),
            errors: Vec::new(),
            unfinished: 0,
            hidden: false,
        }
    }

    pub fn parts(&self) -> &[Part] {
        match &self.job {
            Job::Remedy(parts) => parts,
            Job::Undo { .. } => &[],
        }
    }

    fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.parts().iter().flat_map(|part| &part.plan)
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.plans().flat_map(|plan| &plan.steps)
    }

    pub fn refusals(&self) -> impl Iterator<Item = &Refusal> {
        self.plans().flat_map(|plan| &plan.refusals)
    }

    /// The one source that it is about, unless it is about many.
    pub fn source(&self) -> Option<usize> {
        match (&self.job, self.parts()) {
            (Job::Undo { source, .. }, _) | (_, [Part { source, .. }]) => Some(*source),
            _ => None,
        }
    }

    /// The one run that it is about, unless it is about many.
    pub fn only(&self) -> Option<(usize, &Intent)> {
        match self.parts() {
            [
                Part {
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

    /// It has had no plan yet, so there is nothing to show in a box.
    pub fn is_blank(&self) -> bool {
        matches!(self.phase, Phase::Planning)
            && self.plans().next().is_some()
            && self.expected() == 0
    }

    pub fn can_confirm(&self) -> bool {
        matches!(self.job, Job::Undo { .. }) || self.steps().next().is_some()
    }

    pub fn can_edit(&self) -> bool {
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

    /// The recovered answer after the present one.
    pub fn next_answer(&self) -> Option<&Answer> {
        let present = self
            .candidates
            .iter()
            .position(|candidate| Some(candidate) == self.answer());
        let next = self
            .candidates
            .iter()
            .cycle()
            .nth(present.map_or(0, |at| at + 1));
        next.filter(|next| self.can_edit() && Some(*next) != self.answer())
    }

    /// How many results a finished job will have.
    pub fn expected(&self) -> usize {
        match &self.job {
            Job::Remedy(_) => self.steps().count() + self.refusals().count(),
            Job::Undo { entry, .. } => entry.results.len(),
        }
    }

    pub fn accept_plans(&mut self, parts: Vec<Part>) {
        self.job = Job::Remedy(parts);
        self.phase = Phase::Review;
        let recovered = self.steps().next().map(|step| step.candidates.clone());
        if let Some(candidates) = recovered.filter(|candidates| !candidates.is_empty()) {
            self.candidates = candidates;
        }
    }

    pub fn edit(&mut self) {
        let text = self.answer().map(|answer| answer.text.clone());
        self.phase = Phase::Editing(Input::new(text.unwrap_or_default()));
    }

    /// Changes what is asked; the plan must then be made again.
    pub fn amend(&mut self, change: impl Fn(&mut Request)) {
        if let Job::Remedy(parts) = &mut self.job {
            parts.iter_mut().for_each(|part| change(&mut part.request));
            self.phase = Phase::Planning;
        }
    }

    pub fn choose(&mut self, answer: &Answer) {
        self.amend(|request| {
            request
                .intents
                .iter_mut()
                .for_each(|intent| intent.answer = Some(answer.clone()))
        });
    }

    /// Takes the editor's text. Left as it was, an answer keeps its origin.
    pub fn finish_editing(&mut self, text: String) {
        let unchanged = self.answer().filter(|answer| answer.text == text).cloned();
        self.choose(&unchanged.unwrap_or(Answer {
            text,
            origin: Origin::Operator,
        }));
    }

    /// The job to carry out. A source whose plan could not be made has no part in it.
    pub fn begin(&mut self) -> Job {
        let mut job = self.job.clone();
        self.unfinished = 1;
        if let Job::Remedy(parts) = &mut job {
            self.errors.extend(
                parts
                    .iter()
                    .filter_map(|part| Some((part.source, part.plan.as_ref().err()?.clone()))),
            );
            parts.retain(|part| part.plan.is_ok());
            self.unfinished = parts.len();
        }
        (self.phase, self.scroll) = (Phase::Running, Scroll::at_end());
        job
    }

    /// Such as `108 done, 2 refused`.
    pub fn tally(&self) -> String {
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

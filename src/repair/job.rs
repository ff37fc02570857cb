//! One journal entry while it is being carried out.

use anyhow::{Result, ensure};

use super::journal::{JournalRecord, JournalWriter};
use super::options::RemedyOptions;
use super::planning;
use crate::model::Report;
use crate::model::plan::{self, Action, Effect, NextStep, Plan, Route, Step};
use crate::monitor;
use crate::source::entry::{Entry, LoggedStep, Progress, RunResult, Status, TreatedFinding};
use crate::source::{LocalSource, Refused};
use crate::support::clock;

/// Results are named by their position in the entry.
pub struct RemedyJob<'a> {
    pub source: &'a LocalSource,
    pub options: &'a RemedyOptions,
    pub writer: JournalWriter,
    pub record: JournalRecord,
    /// The steps that the operator confirmed. They are the entry's first results.
    confirmed: &'a [Step],
    progress: &'a mut dyn FnMut(Progress),
}

impl<'a> RemedyJob<'a> {
    /// Refuses an id that the journal already has, so that nothing is done twice.
    pub fn begin(
        source: &'a LocalSource,
        options: &'a RemedyOptions,
        writer: JournalWriter,
        mut entry: Entry,
        progress: &'a mut dyn FnMut(Progress),
    ) -> Result<Self> {
        ensure!(
            writer.journal().record(&entry.id)?.is_none(),
            Refused(format!("the journal already holds {}", entry.id))
        );
        writer.place_last(&mut entry);
        tracing::info!(
            entry = entry.id,
            source = ?entry.source.to_string(),
            who = entry.by.who,
            "{} begins",
            entry.kind
        );
        Ok(Self {
            source,
            options,
            writer,
            record: JournalRecord::new(entry),
            confirmed: &[],
            progress,
        })
    }

    /// Journals what is about to be tried.
    pub fn record_plan(&mut self, plan: &'a Plan) -> Result<()> {
        self.confirmed = &plan.steps;
        self.add_plan(plan);
        // If the store cannot be read, each step will fail and say so.
        if let Ok(report) = self.read() {
            self.record_findings(&report);
        }
        self.save()
    }

    /// A remedy removes its finding, so the entry is the only place that still names it.
    pub fn record_findings(&mut self, report: &Report) {
        for result in &mut self.record.entry.results {
            let index = report.index_of(&result.intent.id);
            if result.finding.is_none()
                && let Some(finding) = index.and_then(|index| report.finding_of(index))
            {
                result.finding = Some(TreatedFinding {
                    code: finding.code.name().into(),
                    id: finding.id.clone(),
                    since: finding.since,
                });
            }
        }
    }

    pub fn add(&mut self, result: RunResult, effect: Option<Effect>) -> usize {
        self.record.entry.results.push(result);
        self.record.effects.push(effect);
        self.record.effects.len() - 1
    }

    pub fn result(&self, index: usize) -> &RunResult {
        &self.record.entry.results[index]
    }

    pub fn result_mut(&mut self, index: usize) -> &mut RunResult {
        &mut self.record.entry.results[index]
    }

    /// The results that have no outcome yet, and take one of these routes.
    pub fn open_on(&self, routes: &[Route]) -> Vec<usize> {
        let is_due = |&index: &usize| {
            let result = self.result(index);
            result.status.is_open() && result.route.is_some_and(|route| routes.contains(&route))
        };
        (0..self.record.effects.len()).filter(is_due).collect()
    }

    pub fn plan_again(&self, indices: &[usize], report: &Report) -> Plan {
        let results = indices.iter().map(|&index| self.result(index));
        let intents = results.map(|result| result.intent.clone()).collect();
        planning::plan_again(self.source, report, intents)
    }

    /// Adds the runs that have joined a group or a session since its kill was planned.
    pub fn add_late_kills(&mut self, report: &Report) {
        let results = &self.record.entry.results;
        let intents: Vec<_> = results.iter().map(|result| &result.intent).collect();
        let late = planning::plan_again(self.source, report, plan::late_kills(report, &intents));
        self.add_plan(&late);
    }

    fn add_plan(&mut self, plan: &Plan) {
        for step in &plan.steps {
            self.add(RunResult::planned(step), Some(step.effect.clone()));
        }
        for refusal in &plan.refusals {
            let index = self.add(RunResult::refused(refusal), None);
            self.announce(index);
        }
    }

    /// Takes a step as it was planned again, unless it would do more than was confirmed.
    /// `apply` has no confirmed steps: what was staged is the intent.
    pub fn adopt(&mut self, index: usize, step: &Step) -> Result<(), String> {
        if let Some(confirmed) = self.confirmed.get(index)
            && let Err(why) = planning::ensure_not_grown(confirmed, step)
        {
            self.result_mut(index).is_plan_outdated = true;
            return Err(why);
        }
        self.result_mut(index).touches = step.touches.clone();
        self.record.effects[index] = Some(step.effect.clone());
        Ok(())
    }

    pub fn ensure_not_interrupted(&self) -> Result<()> {
        ensure!(
            !self.options.interrupt.is_set(),
            "the remedy was interrupted before this step"
        );
        Ok(())
    }

    pub fn read(&self) -> Result<Report> {
        monitor::read(self.source, self.options.clock)
    }

    /// Journals a step. The step may be taken only if this succeeds.
    pub fn log_step(&mut self, what: &str) -> Result<()> {
        self.record.entry.log.push(LoggedStep {
            at: clock::now(),
            what: what.into(),
        });
        self.save()?;
        tracing::info!(entry = self.record.entry.id, step = what);
        (self.progress)(Progress::Doing(what.into()));
        Ok(())
    }

    pub fn conclude(&mut self, index: usize, status: Status, seen: &str) {
        let result = self.result_mut(index);
        result.status = status;
        result.seen = seen.into();
        self.announce(index);
    }

    pub fn conclude_all(&mut self, indices: &[usize], status: Status, seen: &str) {
        for &index in indices {
            self.conclude(index, status, seen);
        }
    }

    /// Reports a result that has its outcome. What was seen may quote an agent, so it is not logged.
    pub fn announce(&mut self, index: usize) {
        if self.result(index).status == Status::Done
            && let Some(step) = self.confirmed.get(index)
        {
            let result = self.result_mut(index);
            // If the parent is not yet told, `seen` already gives the command that nudges it.
            let offers_nudge = result.tell_parent_by.is_some();
            let is_new = |next: &&NextStep| !(offers_nudge && next.action == Action::Resume);
            let next_steps = step.next.iter().filter(is_new).map(NextStep::describe);
            result.warnings.extend(next_steps);
        }
        let result = self.result(index).clone();
        tracing::info!(
            entry = self.record.entry.id,
            run = &*result.intent.id,
            "{}: {}",
            result.intent.action.word(),
            result.status.word()
        );
        (self.progress)(Progress::Finished(Box::new(result)));
    }

    pub fn save(&mut self) -> Result<()> {
        self.writer.save(&self.record)
    }

    /// If the last write fails, the steps are still done, and the next remedy settles the entry.
    pub fn finish(mut self) -> Entry {
        if let Err(error) = self.save() {
            let warning = format!("the journal does not have this outcome yet: {error:#}");
            tracing::warn!(entry = self.record.entry.id, "{warning}");
            for result in &mut self.record.entry.results {
                result.warnings.push(warning.clone());
            }
        }
        self.record.entry
    }
}

//! One journal entry while it is being carried out. It holds the source's lock.

use std::fs::File;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::journal::{Journal, Page};
use super::{Refused, Repairer, plan_on, settle};
use crate::model::Report;
use crate::model::plan::{Effect, Intent, Plan, Request, Route, Step};
use crate::monitor;
use crate::source::Operator;
use crate::source::entry::{Attribution, Entry, EntryKind, Logged, Progress, RunResult, Status};
use crate::support::clock;

/// Long enough for another `unstrand` to finish an edit.
const LOCK_WAIT: Duration = Duration::from_secs(10);

pub struct Job<'a> {
    pub repairer: &'a Repairer,
    pub source: &'a dyn Operator,
    pub journal: Journal,
    pub page: Page,
    /// The entries before this one, oldest first.
    pub earlier: Vec<Page>,
    progress: &'a mut dyn FnMut(Progress),
    _lock: File,
}

impl<'a> Job<'a> {
    pub fn new(
        repairer: &'a Repairer,
        source: &'a dyn Operator,
        id: &str,
        kind: EntryKind,
        by: &Attribution,
        progress: &'a mut dyn FnMut(Progress),
    ) -> Result<Self> {
        let journal = Journal::of(&repairer.home, source.address());
        let lock = wait_for_lock(&journal)?;
        ensure!(
            journal.page(id)?.is_none(),
            Refused(format!("the journal already holds {id}"))
        );
        let entry = Entry {
            id: id.into(),
            at: clock::now(),
            by: by.clone(),
            source: source.address().clone(),
            kind,
            results: Vec::new(),
            log: Vec::new(),
            backup: None,
            undoes: None,
            undone_by: None,
        };
        Ok(Self {
            earlier: settle::and_save(repairer, source, &journal)?,
            page: Page {
                entry,
                effects: Vec::new(),
                changes: Vec::new(),
            },
            _lock: lock,
            repairer,
            source,
            journal,
            progress,
        })
    }

    /// Journals what is about to be tried.
    pub fn take_on(&mut self, plan: &Plan) -> Result<()> {
        for step in &plan.steps {
            let planned = RunResult {
                route: Some(step.route),
                touches: step.touches.clone(),
                ..untried(&step.intent, &step.label)
            };
            self.add(planned, Some(step.effect.clone()));
        }
        for refusal in &plan.refusals {
            let index = self.add(untried(&refusal.intent, &refusal.label), None);
            self.conclude(index, Status::Refused, &refusal.why);
        }
        self.save()
    }

    pub fn add(&mut self, result: RunResult, effect: Option<Effect>) -> usize {
        self.page.entry.results.push(result);
        self.page.effects.push(effect);
        self.page.effects.len() - 1
    }

    pub fn result(&mut self, index: usize) -> &mut RunResult {
        &mut self.page.entry.results[index]
    }

    /// The results that are still to be tried by these routes.
    pub fn planned(&self, routes: &[Route]) -> Vec<usize> {
        let due = |result: &RunResult| {
            result.status == Status::Planned
                && result.route.is_some_and(|route| routes.contains(&route))
        };
        let results = self.page.entry.results.iter().enumerate();
        results
            .filter(|(_, result)| due(result))
            .map(|(index, _)| index)
            .collect()
    }

    pub fn plan_again(&self, indices: &[usize], report: &Report) -> Plan {
        let intent = |&index: &usize| self.page.entry.results[index].intent.clone();
        let intents = indices.iter().map(intent).collect();
        plan_on(
            self.source,
            report,
            &Request {
                intents,
                stage: false,
            },
        )
    }

    /// Takes a step as it was planned again, unless it would do more than was confirmed.
    pub fn adopt(&mut self, index: usize, step: &Step) -> Result<(), String> {
        let confirmed = self.result(index);
        if confirmed.route != Some(step.route) {
            return Err(
                "the gateway has started or stopped since this was planned; look at it again"
                    .into(),
            );
        }
        let known: foldhash::HashSet<_> = confirmed.touches.iter().map(|touch| &touch.id).collect();
        if let Some(extra) = step.touches.iter().find(|touch| !known.contains(&touch.id)) {
            return Err(format!(
                "it would now also touch {}; look at it again",
                extra.label
            ));
        }
        self.follow(index, step);
        Ok(())
    }

    pub fn follow(&mut self, index: usize, step: &Step) {
        self.result(index).touches = step.touches.clone();
        self.page.effects[index] = Some(step.effect.clone());
    }

    pub fn ensure_not_interrupted(&self) -> Result<()> {
        ensure!(
            !self.repairer.interrupt.is_set(),
            "the remedy was interrupted"
        );
        Ok(())
    }

    pub fn read(&self) -> Result<Report> {
        monitor::read(self.source, self.repairer.clock)
    }

    /// Journals a step, which may be taken only if this succeeds.
    pub fn before(&mut self, what: &str) -> Result<()> {
        self.page.entry.log.push(Logged {
            at: clock::now(),
            what: what.into(),
        });
        self.save()?;
        (self.progress)(Progress::Doing(what.into()));
        Ok(())
    }

    pub fn conclude(&mut self, index: usize, status: Status, seen: &str) {
        let result = self.result(index);
        (result.status, result.seen) = (status, seen.into());
        let finished = Box::new(result.clone());
        (self.progress)(Progress::Finished(finished));
    }

    pub fn conclude_all(&mut self, indices: &[usize], status: Status, seen: &str) {
        indices
            .iter()
            .for_each(|&index| self.conclude(index, status, seen));
    }

    pub fn save(&self) -> Result<()> {
        self.journal.save(&self.page)
    }

    /// What was done stays done even if the journal cannot say so yet: the next start settles it.
    pub fn finish(mut self) -> Entry {
        if let Err(error) = self.save() {
            let warning = format!("the journal does not have this outcome yet: {error:#}");
            self.page
                .entry
                .results
                .iter_mut()
                .for_each(|result| result.warnings.push(warning.clone()));
        }
        self.page.entry
    }
}

pub fn untried(intent: &Intent, label: &str) -> RunResult {
    RunResult {
        intent: intent.clone(),
        label: label.into(),
        route: None,
        touches: Vec::new(),
        status: Status::Planned,
        seen: String::new(),
        warnings: Vec::new(),
        tell_parent_by: None,
    }
}

fn wait_for_lock(journal: &Journal) -> Result<File> {
    let began = Instant::now();
    loop {
        if let Some(lock) = journal.try_lock()? {
            return Ok(lock);
        }
        let busy = "another remedy is at work on this source; `unstrand journal` shows it";
        ensure!(began.elapsed() < LOCK_WAIT, Refused(busy.into()));
        std::thread::sleep(Duration::from_millis(20));
    }
}

//! Applies automatic remedies: plans one, records the run's only attempt, and carries the plan out.

use anyhow::Result;
use foldhash::HashMap;

use super::auto::{self, RemedyAttempt};
use super::background::Background;
use super::event::{AlertKind, Event, EventFinding, EventId};
use super::settings::AutoSettings;
use super::watched_source::WatchedSource;
use crate::history::History;
use crate::model::Id;
use crate::model::plan::{Intent, Plan, Request};
use crate::monitor::{Acks, source_time};
use crate::repair::{self, Repairer};
use crate::source::entry::{Attribution, Entry};
use crate::support::clock::{self, Clock, MINUTE, Millis};

/// The reason for skipping a remedy may be temporary, so its plan is made again this often.
const REPLAN_INTERVAL: Millis = MINUTE;

pub struct AutoRemedies {
    settings: AutoSettings,
    repairer: Repairer,
    history: History,
    clock: Clock,
    /// One for each source, at the same position.
    workers: Vec<RemedyWorker>,
}

/// A source has at most one remedy in progress.
#[derive(Default)]
struct RemedyWorker {
    target: Option<(EventFinding, RemedyAttempt)>,
    planning: Background<Result<Plan>>,
    acting: Background<Result<Entry>>,
    /// When each run was last left to an operator, by the monotonic clock.
    skipped_at: HashMap<Id, Millis>,
}

impl AutoRemedies {
    pub fn new(
        settings: AutoSettings,
        repairer: Repairer,
        history: History,
        clock: Clock,
        sources: usize,
    ) -> Self {
        Self {
            settings,
            repairer,
            history,
            clock,
            workers: (0..sources).map(|_| RemedyWorker::default()).collect(),
        }
    }

    pub fn add_source(&mut self) {
        self.workers.push(RemedyWorker::default());
    }

    pub fn is_planning(&self) -> bool {
        self.workers.iter().any(|worker| worker.planning.is_busy())
    }

    pub fn is_acting(&self) -> bool {
        self.workers.iter().any(|worker| worker.acting.is_busy())
    }

    fn has_budget(&self, sources: &[WatchedSource]) -> bool {
        let attempts = sources.iter().flat_map(|source| &source.state.attempts);
        auto::has_budget(&self.settings, attempts, clock::now())
    }

    /// Starts to plan the remedies that are due. `now` is by the monotonic clock.
    pub fn start_due(&mut self, sources: &[WatchedSource], acks: &Acks, now: Millis) {
        if self.settings.is_on() && self.has_budget(sources) {
            for (position, source) in sources.iter().enumerate() {
                self.start_planning(position, source, acks, now);
            }
        }
    }

    fn start_planning(
        &mut self,
        position: usize,
        source: &WatchedSource,
        acks: &Acks,
        now: Millis,
    ) {
        let worker = &mut self.workers[position];
        let Some(report) = source.report() else {
            return;
        };
        if worker.target.is_some() || source.has_news {
            return;
        }
        let at = source_time(&report.snapshot, self.clock);
        let Some(finding) = report.findings.iter().find(|finding| {
            let skipped_at = worker.skipped_at.get(&finding.id);
            auto::is_due(&self.settings, report, finding, &source.state.attempts, at)
                && acks.covering(source.address(), report, finding).is_none()
                && skipped_at.is_none_or(|skipped_at| now >= skipped_at + REPLAN_INTERVAL)
        }) else {
            return;
        };
        worker
            .skipped_at
            .retain(|id, _| report.index_of(id).is_some());
        let run = report.run(finding.index);
        let attempt = RemedyAttempt {
            id: run.id.clone(),
            session: run.session.clone(),
            at: clock::now(),
        };
        worker.target = Some((
            EventFinding::new(source.address(), report, finding, false),
            attempt,
        ));
        let action = finding.action;
        let request = Request {
            intents: vec![Intent::new(action, run)],
            stage: false,
        };
        let opened = source.opened.clone();
        let repairer = self.repairer.clone();
        let settings = self.settings.clone();
        worker.planning.start(move || {
            auto::check_action(action)?;
            let plan = repairer.plan(&opened, &request)?;
            auto::check_plan(&settings, &plan)?;
            Ok(plan)
        });
    }

    /// Takes the outcome of a source's planning or acting, and returns the event for that.
    pub fn advance(
        &mut self,
        position: usize,
        sources: &mut [WatchedSource],
        may_act: bool,
        now: Millis,
    ) -> Option<Event> {
        if let Some(outcome) = self.workers[position].acting.take_finished() {
            let (finding, _) = self.workers[position].target.take()?;
            return Some(self.outcome_event(&sources[position], &finding, outcome.flatten()));
        }
        let planned = self.workers[position].planning.take_finished()?;
        let (finding, attempt) = self.workers[position].target.take()?;
        if !may_act || !self.has_budget(sources) {
            return None;
        }
        let source = &mut sources[position];
        match planned.flatten() {
            Ok(plan) => {
                self.start_acting(position, source, plan, finding, attempt);
                None
            }
            Err(why) => {
                if self.workers[position]
                    .skipped_at
                    .insert(attempt.id, now)
                    .is_some()
                {
                    return None;
                }
                let news = format!("left to an operator: {why:#}");
                let mut event = self.event(AlertKind::RemedySkipped, source, &finding, &news);
                event.alert = false;
                Some(event)
            }
        }
    }

    fn start_acting(
        &mut self,
        position: usize,
        source: &mut WatchedSource,
        plan: Plan,
        finding: EventFinding,
        attempt: RemedyAttempt,
    ) {
        if let Some(report) = source.report().cloned() {
            let attempts = &mut source.state.attempts;
            attempts.retain(|earlier| earlier.is_worth_keeping(&report, attempt.at));
        }
        source.state.attempts.push(attempt.clone());
        // An attempt that cannot be saved could be repeated after a restart, so no attempt is made.
        let saved = source.save();
        let by = Attribution {
            who: format!("watchdog ({})", repair::operator(None).who),
            reason: Some(format!("automatic remedy for {}", finding.code.name())),
        };
        let opened = source.opened.clone();
        let repairer = self.repairer.clone();
        let history = self.history.clone();
        let worker = &mut self.workers[position];
        worker.target = Some((finding, attempt));
        worker.acting.start(move || {
            saved?;
            let carry_out = || repairer.carry_out(&opened, &plan, &by, &mut |_| {});
            history.around_remedy(&opened, &repairer, &plan, carry_out)
        });
    }

    fn outcome_event(
        &self,
        source: &WatchedSource,
        finding: &EventFinding,
        outcome: Result<Entry>,
    ) -> Event {
        let entry = match outcome {
            Ok(entry) => entry,
            Err(error) => {
                return self.event(
                    AlertKind::RemedyFailed,
                    source,
                    finding,
                    &format!("{error:#}"),
                );
            }
        };
        let kind = if entry.succeeded() {
            AlertKind::Remedied
        } else {
            AlertKind::RemedyFailed
        };
        let mut event = self.event(kind, source, finding, &describe(&entry));
        event.entry = Some(entry.id);
        event
    }

    fn event(
        &self,
        kind: AlertKind,
        source: &WatchedSource,
        finding: &EventFinding,
        news: &str,
    ) -> Event {
        let id = EventId::from_facts(kind, &(source.address().flags(), &finding.id));
        Event::of_finding(kind, id, self.clock.now(), source.address(), finding, news)
    }
}

/// What the remedy saw may quote a result, so that stays in the journal.
fn describe(entry: &Entry) -> String {
    let mut results = Vec::new();
    for result in &entry.results {
        let action = result.intent.action.word();
        let mut text = format!("automatic {action}: {}", result.status.word());
        if let Some(deadline) = result.tell_parent_by {
            text += &format!(
                ", but its parent must be told by {}",
                clock::date_time(deadline)
            );
        }
        results.push(text);
    }
    format!(
        "{}. See {} in `unstrand journal`.",
        results.join("; "),
        entry.id
    )
}

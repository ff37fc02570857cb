//! Applies automatic remedies and the brake's kills: plans one, records the run's only attempt, and
//! carries the plan out.

use std::fs::File;

use anyhow::{Result, ensure};
use foldhash::{HashMap, HashSet};

use super::auto::{self, RemedyAttempt};
use super::background::Background;
use super::brake::{self, StopLimit};
use super::event::{self, AlertKind, Event, EventFinding, EventId, EventRun};
use super::settings::WatchSettings;
use super::watched_source::WatchedSource;
use crate::history::History;
use crate::model::plan::{Action, Intent, Plan, Request};
use crate::model::{Id, Report};
use crate::monitor::{self, Acks, source_time};
use crate::repair::{self, Repairer};
use crate::source::Refused;
use crate::source::entry::{Attribution, Entry};
use crate::support::clock::{self, Clock, MINUTE, Millis, SECOND};
use crate::support::text::clip;

/// The reason for skipping a remedy may be temporary, so its plan is made again this often.
const REPLAN_INTERVAL: Millis = MINUTE;
const BUSY_PAUSE: Millis = SECOND;
/// A busy run can outgrow the brake's plan before its first step. That must not use up the run's only attempt.
const PLANS_PER_ATTEMPT: usize = 3;

pub struct AutoRemedies {
    settings: WatchSettings,
    repairer: Repairer,
    history: History,
    clock: Clock,
    /// The key is a source's position.
    workers: HashMap<usize, RemedyWorker>,
    unpriced_models: HashSet<String>,
}

/// A source has at most one remedy in progress.
#[derive(Default)]
struct RemedyWorker {
    target: Option<RemedyTarget>,
    /// There is no plan for a run that is no longer past its limit.
    planning: Background<Result<Option<Plan>>>,
    acting: Background<Result<Entry>>,
    /// It is held while the brake waits for the remedy in progress.
    announced_kill: Option<File>,
    /// When each run that was skipped is planned again, by the monotonic clock.
    replan_at: HashMap<Id, Millis>,
}

struct RemedyTarget {
    intent: Intent,
    attempt: RemedyAttempt,
    cause: RemedyCause,
}

enum RemedyCause {
    Finding(EventFinding),
    /// The run, and the words that say which limit was passed.
    Limit(EventRun, String),
}

impl RemedyWorker {
    fn is_stopping(&self) -> bool {
        (self.target.as_ref()).is_some_and(|target| target.attempt.is_stop)
    }

    /// Whether the remedy in progress keeps this kill waiting, and has not been told so.
    fn holds_up(&self, kill: &RemedyTarget) -> bool {
        // A run that was skipped before is likely to be skipped again.
        let was_skipped = self.replan_at.contains_key(&kill.attempt.id);
        self.acting.is_busy() && self.announced_kill.is_none() && !was_skipped
    }
}

impl AutoRemedies {
    pub fn new(
        settings: WatchSettings,
        repairer: Repairer,
        history: History,
        clock: Clock,
    ) -> Self {
        Self {
            settings,
            repairer,
            history,
            clock,
            workers: HashMap::default(),
            unpriced_models: HashSet::default(),
        }
    }

    pub fn is_planning(&self) -> bool {
        self.workers
            .values()
            .any(|worker| worker.planning.is_busy())
    }

    pub fn is_acting(&self) -> bool {
        self.workers.values().any(|worker| worker.acting.is_busy())
    }

    fn has_budget(&self, sources: &[WatchedSource]) -> bool {
        let attempts = sources.iter().flat_map(|source| &source.state.attempts);
        auto::has_budget(&self.settings.auto, attempts, clock::now())
    }

    fn budget_is_used_up(&self) -> String {
        let per_hour = self.settings.auto.per_hour;
        format!("the {per_hour} automatic remedies of this hour are used up.")
    }

    /// Names, once, each model whose runs a limit on cost cannot stop.
    pub fn new_price_warnings(&mut self, sources: &[WatchedSource]) -> Vec<String> {
        let limits = &self.settings.stop_on;
        if !limits
            .iter()
            .any(|limit| matches!(limit, StopLimit::CostUsd(_)))
        {
            return Vec::new();
        }
        let reports = sources.iter().filter_map(WatchedSource::report);
        let models = reports.flat_map(|report| &report.context().activities.unpriced_models);
        models
            .filter(|&model| self.unpriced_models.insert(model.clone()))
            .map(|model| format!("the limit on cost cannot stop runs of {model}, which has no price; add one under [prices] in the config, or use calls=N"))
            .collect()
    }

    /// Starts to plan the kills and remedies that are due. `now` is by the monotonic clock.
    pub fn start_due(&mut self, sources: &[WatchedSource], acks: &Acks, now: Millis) {
        for (position, source) in sources.iter().enumerate() {
            let worker = self.workers.entry(position).or_default();
            let Some(report) = source.report() else {
                continue;
            };
            if worker.is_stopping() || source.has_changed {
                continue;
            }
            worker
                .replan_at
                .retain(|id, _| report.index_of(id).is_some());
            let worker = &self.workers[&position];
            let is_free = |index| {
                let finding = report.finding_of(index).filter(|own| own.index == index);
                let ack = finding.and_then(|own| acks.covering(source.address(), report, own));
                let replan_at = worker.replan_at.get(&report.run(index).id);
                ack.is_none() && replan_at.is_none_or(|&at| now >= at)
            };
            let mut target = self.run_to_stop(source, report, is_free);
            if worker.target.is_some() {
                if target.is_some_and(|kill| worker.holds_up(&kill)) {
                    let announced = self.repairer.announce_kill(&source.opened);
                    self.workers.entry(position).or_default().announced_kill = announced;
                }
                continue;
            }
            if target.is_none() && self.settings.auto.is_on() {
                target = self.run_to_remedy(source, report, is_free);
            }
            let Some(target) = target else {
                continue;
            };
            // The brake plans first, because it must not alert for a run that has ended.
            let may_plan = target.attempt.is_stop || self.has_budget(sources);
            let plan = self.planner(source, &target);
            let used_up = self.budget_is_used_up();
            let worker = self.workers.entry(position).or_default();
            worker.target = Some(target);
            worker.planning.start(move || {
                ensure!(may_plan, used_up);
                plan()
            });
        }
    }

    fn run_to_stop(
        &self,
        source: &WatchedSource,
        report: &Report,
        is_free: impl Fn(usize) -> bool,
    ) -> Option<RemedyTarget> {
        if self.settings.stop_on.is_empty() {
            return None;
        }
        let may_quote = event::may_quote(report, self.settings.include_text);
        (0..report.rows.len()).find_map(|index| {
            let passed = brake::passed_limit(&self.settings.stop_on, report, index)?;
            let run = report.run(index);
            let attempts = &source.state.attempts;
            let was_tried = attempts
                .iter()
                .any(|attempt| attempt.is_stop && attempt.id == run.id);
            (!was_tried && is_free(index)).then(|| RemedyTarget {
                intent: Intent {
                    is_from_brake: true,
                    ..Intent::new(Action::Kill, run)
                },
                attempt: RemedyAttempt::new(run, true, clock::now()),
                cause: RemedyCause::Limit(EventRun::new(report, index, may_quote), passed),
            })
        })
    }

    fn run_to_remedy(
        &self,
        source: &WatchedSource,
        report: &Report,
        is_free: impl Fn(usize) -> bool,
    ) -> Option<RemedyTarget> {
        let at = source_time(&report.snapshot, self.clock);
        let finding = report.findings.iter().find(|finding| {
            auto::is_due(
                &self.settings.auto,
                report,
                finding,
                &source.state.attempts,
                at,
            ) && is_free(finding.index)
        })?;
        let run = report.run(finding.index);
        let may_quote = event::may_quote(report, self.settings.include_text);
        let event_finding = EventFinding::new(source.address(), report, finding, may_quote);
        Some(RemedyTarget {
            intent: Intent::new(finding.action, run),
            attempt: RemedyAttempt::new(run, false, clock::now()),
            cause: RemedyCause::Finding(event_finding),
        })
    }

    /// Makes the function that plans the target's remedy, and fails if an operator must decide.
    fn planner(
        &self,
        source: &WatchedSource,
        target: &RemedyTarget,
    ) -> impl Fn() -> Result<Option<Plan>> + Send + use<> {
        let intent = target.intent.clone();
        let request = Request {
            intents: vec![intent.clone()],
            stage: false,
        };
        let is_stop = target.attempt.is_stop;
        let opened = source.opened.clone();
        let repairer = self.repairer.clone();
        let settings = self.settings.clone();
        let clock = self.clock;
        move || {
            if !is_stop {
                auto::check_action(intent.action)?;
                let plan = repairer.plan(&opened, &request)?;
                auto::check_plan(&settings.auto, &plan)?;
                return Ok(Some(plan));
            }
            // This read comes second, so that it has every run that the plan touches.
            let plan = repairer.plan(&opened, &request)?;
            let report = monitor::read(&*opened.source, clock)?;
            // The kill of another run may just have ended this one.
            let index = report.index_of(&intent.id);
            let Some(index) = index
                .filter(|&index| brake::passed_limit(&settings.stop_on, &report, index).is_some())
            else {
                return Ok(None);
            };
            brake::check_plan(&plan, &report, index)?;
            Ok(Some(plan))
        }
    }

    /// Takes the outcome of a source's planning or acting, and returns the event for that.
    pub fn advance(
        &mut self,
        position: usize,
        sources: &mut [WatchedSource],
        may_act: bool,
        now: Millis,
    ) -> Option<Event> {
        let worker = self.workers.get_mut(&position)?;
        if let Some(outcome) = worker.acting.take_finished() {
            worker.announced_kill = None;
            let target = worker.target.take()?;
            let (outcome, source) = (outcome.flatten(), &mut sources[position]);
            let refusal = outcome
                .as_ref()
                .err()
                .and_then(|error| error.downcast_ref());
            if refusal != Some(&Refused::busy()) {
                return Some(target.outcome_event(source, outcome, self.clock));
            }
            // Nothing was tried, so the run keeps its attempt.
            source.state.attempts.pop();
            source.is_unsaved = true;
            let why = "waits for another remedy on this source.".into();
            return self.skip(position, source, &target, Some(why), now + BUSY_PAUSE);
        }
        let planned = worker.planning.take_finished()?.flatten();
        let target = worker.target.take().filter(|_| may_act)?;
        let has_budget = self.has_budget(sources);
        let source = &mut sources[position];
        let action = target.intent.action.word();
        let why = match planned {
            Ok(None) => None,
            Ok(Some(_)) if self.settings.dry_run => {
                Some(format!("a dry run, so no {action} was made."))
            }
            Ok(Some(plan)) if has_budget => {
                self.start_acting(position, source, plan, target);
                return None;
            }
            Ok(Some(_)) => Some(format!("left to an operator: {}", self.budget_is_used_up())),
            Err(why) => Some(format!("left to an operator: {why:#}")),
        };
        self.skip(position, source, &target, why, now + REPLAN_INTERVAL)
    }

    /// A run that is past a limit and still runs is an alert. Each skip is reported once.
    fn skip(
        &mut self,
        position: usize,
        source: &mut WatchedSource,
        target: &RemedyTarget,
        why: Option<String>,
        replan_at: Millis,
    ) -> Option<Event> {
        let id = &target.attempt.id;
        let worker = self.workers.get_mut(&position)?;
        let mut is_new = worker.replan_at.insert(id.clone(), replan_at).is_none();
        let why = why?;
        // A dry run remembers nothing, so that the next one says the same.
        if target.attempt.is_stop && !self.settings.dry_run {
            let report = source.report()?.clone();
            let reported = &mut source.state.not_stopped;
            reported.retain(|id| report.index_of(id).is_some());
            is_new = reported.insert(id.clone());
        }
        is_new.then(|| Event {
            alert: target.attempt.is_stop,
            ..target.event(AlertKind::RemedySkipped, source, &why, self.clock)
        })
    }

    fn start_acting(
        &mut self,
        position: usize,
        source: &mut WatchedSource,
        plan: Plan,
        target: RemedyTarget,
    ) {
        if let Some(report) = source.report().cloned() {
            let attempts = &mut source.state.attempts;
            attempts.retain(|earlier| earlier.is_worth_keeping(&report, target.attempt.at));
        }
        source.state.attempts.push(target.attempt.clone());
        // An attempt that cannot be saved could be repeated after a restart, so no attempt is made.
        let saved = source.save();
        let reason = match &target.cause {
            RemedyCause::Finding(finding) => {
                format!("automatic remedy for {}", finding.code.name())
            }
            RemedyCause::Limit(_, passed) => format!("--stop-on: the run {passed}"),
        };
        let by = Attribution {
            who: format!("watchdog ({})", repair::operator(None).who),
            reason: Some(reason),
        };
        let opened = source.opened.clone();
        let repairer = self.repairer.clone();
        let history = self.history.clone();
        let is_stop = target.attempt.is_stop;
        let plan_again = self.planner(source, &target);
        let worker = self.workers.entry(position).or_default();
        worker.target = Some(target);
        worker.acting.start(move || {
            saved?;
            let carry_out = |plan: &Plan| {
                let remedy = || repairer.carry_out(&opened, plan, &by, &mut |_| {});
                history.around_remedy(&opened, &repairer, &plan.touched_ids(), remedy)
            };
            let mut entry = carry_out(&plan)?;
            for _ in 1..PLANS_PER_ATTEMPT {
                let Some(Ok(Some(plan))) = (is_stop && entry.needs_new_plan()).then(&plan_again)
                else {
                    break;
                };
                entry = carry_out(&plan)?;
            }
            Ok(entry)
        });
    }
}

impl RemedyTarget {
    fn outcome_event(&self, source: &WatchedSource, outcome: Result<Entry>, clock: Clock) -> Event {
        let entry = match outcome {
            Ok(entry) => entry,
            Err(error) => {
                return self.event(
                    AlertKind::RemedyFailed,
                    source,
                    &format!("{error:#}"),
                    clock,
                );
            }
        };
        let kind = if entry.succeeded() {
            AlertKind::Remedied
        } else {
            AlertKind::RemedyFailed
        };
        Event {
            entry: Some(entry.id.clone()),
            ..self.event(kind, source, &describe(&entry), clock)
        }
    }

    fn event(&self, kind: AlertKind, source: &WatchedSource, news: &str, clock: Clock) -> Event {
        let address = source.address();
        match &self.cause {
            RemedyCause::Finding(finding) => {
                let id = EventId::from_facts(kind, &(address.flags(), &finding.id));
                Event::of_finding(kind, id, clock.now(), address, finding, news)
            }
            RemedyCause::Limit(run, passed) => {
                let id = EventId::from_facts(kind, &(address.flags(), &run.id, news));
                let name = clip(run.label.as_deref().unwrap_or(&run.id), 60);
                let message = format!("{name} on {} {passed}; {news}", address.short());
                Event {
                    source: Some(address.to_string()),
                    runs: Some(vec![run.clone()]),
                    ..Event::new(kind, id, clock.now(), &message)
                }
            }
        }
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

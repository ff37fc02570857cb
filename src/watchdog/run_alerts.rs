//! The alerts that no finding raises: a restart cut runs off, a run failed, or a budget was passed.
//!
//! Every report shows the same restart, failure or cost again. So [`RunAlerts`] remembers what has
//! been sent, and is saved with the watchdog's state. There is no I/O here.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::debounced::Debounced;
use super::event::{AlertKind, Event, EventRun, describe_failure};
use super::incidents::ObserveContext;
use crate::model::totals::UsageTotals;
use crate::model::{Id, Report, Run};
use crate::present::outage;
use crate::support::clock::{DAY, Millis};
use crate::support::text::clip;

/// A set that grows beyond this forgets the runs that their source has deleted.
const MAX_REMEMBERED_RUNS: usize = 1000;

/// What needs no further alert, for one source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RunAlerts {
    /// The time of the last restart that was sent.
    #[serde(rename = "restartAt")]
    pub restart: Debounced<Option<Millis>>,
    /// Each failed run with its generation, because a retried run can fail again. `None` while this
    /// alert is off.
    failed: Option<BTreeSet<(Id, u32)>>,
    /// The runs that passed the budget of one run, or are too old for an alert. `None` while this
    /// alert is off.
    over_budget: Option<BTreeSet<Id>>,
    /// The budget of the whole source, for as long as the source is over that budget.
    exceeded_total_usd: Option<f64>,
}

impl RunAlerts {
    /// Returns the alerts that this report adds.
    ///
    /// An alert that was off until now says nothing about the past: it skips the runs that ended
    /// before `news_since` or, without that time, all runs that have ended.
    pub fn observe(
        &mut self,
        report: &Report,
        context: ObserveContext,
        news_since: Option<Millis>,
    ) -> Vec<Event> {
        let mut events = Vec::from_iter(self.restart_event(report, context));
        let old_runs = runs_ended_before(report, news_since);

        if context.alert_on.failures {
            let known = self.failed.get_or_insert_with(|| {
                let failed = old_runs.clone().filter(|run| run.error().is_some());
                failed.map(|run| (run.id.clone(), run.generation)).collect()
            });
            events.extend(failure_events(known, report, context));
        } else {
            self.failed = None;
        }

        if let Some(budget) = context.alert_on.run_cost_usd {
            let known = self
                .over_budget
                .get_or_insert_with(|| old_runs.map(|run| run.id.clone()).collect());
            events.extend(run_cost_events(known, report, context, budget));
        } else {
            self.over_budget = None;
        }

        if let Some(budget) = context.alert_on.total_cost_usd {
            events.extend(self.total_cost_event(report, context, budget));
        }
        events
    }

    /// A gateway needs a moment to record the runs that it lost. So the alert waits until the gateway
    /// has been ready for the grace time.
    fn restart_event(&mut self, report: &Report, context: ObserveContext) -> Option<Event> {
        let is_ready = !report.gateway_life.is_starting;
        let Some(restart) = report.restart.as_ref().filter(|_| is_ready) else {
            self.restart.cancel_change();
            return None;
        };
        let grace = context.grace.unwrap_or(0);
        let is_due = self.restart.update(Some(restart.at), context.now, grace);
        if !is_due {
            return None;
        }
        let runs = restart
            .rows
            .iter()
            .map(|&index| EventRun::new(report, index, context.may_quote));
        Some(Event {
            runs: Some(runs.collect()),
            ..context.event(AlertKind::CutOff, restart.at, &outage::sentence(report)?)
        })
    }

    /// One alert is sent each time that the total passes the budget.
    fn total_cost_event(
        &mut self,
        report: &Report,
        context: ObserveContext,
        budget: f64,
    ) -> Option<Event> {
        let cost = UsageTotals::of(report).source.usage.cost_usd?;
        let is_summed = report.context().activities.summing.is_none();
        // An unfinished sum is too low, and so cannot show that the total has fallen.
        if cost <= budget && is_summed {
            self.exceeded_total_usd = None;
        }
        if cost <= budget || self.exceeded_total_usd == Some(budget) {
            return None;
        }
        self.exceeded_total_usd = Some(budget);
        // The newest run gives this alert another id than an earlier one for the same budget.
        let newest_run = report.runs().iter().map(|row| row.run.created_at).max();
        let news = format!("its runs have cost ${cost:.2}, over the budget of ${budget:.2}.");
        Some(context.event(AlertKind::OverBudget, (budget, newest_run), &news))
    }
}

/// `time` is by our clock. Without it, these are all runs that have ended.
fn runs_ended_before(report: &Report, time: Option<Millis>) -> impl Iterator<Item = &Run> + Clone {
    let time = time.map(|time| time + report.context().clock_offset);
    let runs = report.runs().iter().map(|row| &*row.run);
    runs.filter(move |run| run.is_finished() && time.is_none_or(|time| run.last_moment() < time))
}

/// An event for each failure that is not `known` yet. Afterwards, all are known.
fn failure_events(
    known: &mut BTreeSet<(Id, u32)>,
    report: &Report,
    context: ObserveContext,
) -> Vec<Event> {
    let mut events = Vec::new();
    for (index, row) in report.runs().iter().enumerate() {
        let run = &row.run;
        let Some(error) = run.error() else {
            continue;
        };
        if !known.insert((run.id.clone(), run.generation)) {
            continue;
        }
        let is_acknowledged = context.acks.covering_failure(context.source, run).is_some();
        let is_in_restart_alert = report
            .restart
            .iter()
            .any(|restart| restart.rows.contains(&index));
        if !row.abandoned && !is_acknowledged && !is_in_restart_alert {
            let news = describe_failure(error, context.may_quote);
            events.push(run_event(AlertKind::Failed, report, index, &news, context));
        }
    }
    if known.len() > MAX_REMEMBERED_RUNS {
        known.retain(|(id, _)| report.index_of(id).is_some());
    }
    events
}

/// An event for each run or session that is over the budget and not `known` yet. Those become known.
fn run_cost_events(
    known: &mut BTreeSet<Id>,
    report: &Report,
    context: ObserveContext,
    budget: f64,
) -> Vec<Event> {
    let mut events = Vec::new();
    for (index, row) in report.rows.iter().enumerate() {
        let cost = report.usage(index).and_then(|usage| usage.cost_usd);
        let Some(cost) = cost.filter(|&cost| cost > budget) else {
            continue;
        };
        // A session never ends, so only its age tells that its cost is no news.
        let is_old_session = row.run.is_session() && report.at - row.run.last_moment() > DAY;
        if !is_old_session && !row.abandoned && known.insert(row.run.id.clone()) {
            let news = format!("has cost ${cost:.2}, over the budget of ${budget:.2}.");
            events.push(run_event(
                AlertKind::OverBudget,
                report,
                index,
                &news,
                context,
            ));
        }
    }
    if known.len() > MAX_REMEMBERED_RUNS {
        known.retain(|id| report.index_of(id).is_some());
    }
    events
}

/// An event about one run. The message is the run's name, and then `news`.
fn run_event(
    kind: AlertKind,
    report: &Report,
    index: usize,
    news: &str,
    context: ObserveContext,
) -> Event {
    let run = report.run(index);
    let news = format!("{} {news}", clip(run.public_name(), 60));
    Event {
        runs: Some(vec![EventRun::new(report, index, context.may_quote)]),
        ..context.event(kind, (&run.id, run.generation), &news)
    }
}

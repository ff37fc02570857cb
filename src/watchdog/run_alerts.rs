//! Events about runs that have no finding: restarts, failures and costs. There is no I/O here.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::debounced::Debounced;
use super::event::{AlertKind, Event, EventRun, describe_failure};
use super::incidents::ObserveContext;
use crate::model::totals::UsageTotals;
use crate::model::{Id, Report};
use crate::present::outage;
use crate::support::clock::{DAY, Millis};
use crate::support::text::clip;

/// Past this many runs in a set, those that have been deleted are forgotten.
const REPORTED_KEPT: usize = 1000;

/// What has been reported about one source's runs. A set is `None` while its alert is turned off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RunAlerts {
    /// The time of the last restart that was reported.
    #[serde(rename = "restartAt")]
    pub restart: Debounced<Option<Millis>>,
    /// Each failure is a run id with its generation, because a run can be retried and fail again.
    pub failed: Option<BTreeSet<(Id, u32)>>,
    pub over_budget: Option<BTreeSet<Id>>,
    /// The budget of the whole source, while the source is over that budget.
    pub exceeded_total_usd: Option<f64>,
}

impl RunAlerts {
    pub fn observe(&mut self, report: &Report, context: ObserveContext) -> Vec<Event> {
        let mut events = Vec::from_iter(self.restart_event(report, context));
        if context.alert_on.failures {
            events.extend(self.failures(report, context));
        } else {
            self.failed = None;
        }
        match context.alert_on.run_cost_usd {
            Some(budget) => events.extend(self.expensive_runs(report, context, budget)),
            None => self.over_budget = None,
        }
        if let Some(budget) = context.alert_on.total_cost_usd {
            events.extend(self.total_cost(report, context, budget));
        }
        events
    }

    /// Without this, the alerts begin with the first report, and skip every run that has ended by then.
    pub fn skip_runs_ended_before(&mut self, time: Millis, report: &Report) {
        let time = time + report.context().clock_offset;
        let old_runs = report
            .runs()
            .iter()
            .map(|row| &row.run)
            .filter(|run| run.is_finished() && run.last_moment() < time);
        let failed = old_runs.clone().filter(|run| run.error().is_some());
        self.failed
            .get_or_insert_with(|| failed.map(|run| (run.id.clone(), run.generation)).collect());
        self.over_budget
            .get_or_insert_with(|| old_runs.map(|run| run.id.clone()).collect());
    }

    fn restart_event(&mut self, report: &Report, context: ObserveContext) -> Option<Event> {
        let restart = match &report.restart {
            Some(restart) if !report.gateway_life.is_starting => restart,
            _ => {
                self.restart = Debounced::new(self.restart.state());
                return None;
            }
        };
        // A gateway that has become ready needs a moment to record the runs that were lost.
        let wait = context.grace.unwrap_or(0);
        if !self.restart.update(Some(restart.at), context.now, wait) {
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

    /// The failures that are there when the alert is first turned on are not reported.
    fn failures(&mut self, report: &Report, context: ObserveContext) -> Vec<Event> {
        let is_first = self.failed.is_none();
        let reported = self.failed.get_or_insert_default();
        let mut events = Vec::new();
        for (index, row) in report.runs().iter().enumerate() {
            let run = &row.run;
            let Some(error) = run.error() else {
                continue;
            };
            let is_new = reported.insert((run.id.clone(), run.generation)) && !is_first;
            // The alert for the restart already names the runs that were cut off.
            let restart = report.restart.as_ref();
            if is_new
                && !row.abandoned
                && context.acks.covering_failure(context.source, run).is_none()
                && !restart.is_some_and(|restart| restart.rows.contains(&index))
            {
                let news = describe_failure(error, context.may_quote);
                events.push(run_event(AlertKind::Failed, report, index, &news, context));
            }
        }
        if reported.len() > REPORTED_KEPT {
            reported.retain(|(id, _)| report.index_of(id).is_some());
        }
        events
    }

    /// The runs that have already ended when the alert is first turned on are not reported.
    fn expensive_runs(
        &mut self,
        report: &Report,
        context: ObserveContext,
        budget: f64,
    ) -> Vec<Event> {
        let reported = self.over_budget.get_or_insert_with(|| {
            let finished = report.runs().iter().filter(|row| row.run.is_finished());
            finished.map(|row| row.run.id.clone()).collect()
        });
        let mut events = Vec::new();
        for (index, row) in report.rows.iter().enumerate() {
            // A session never ends, so only its age tells that its cost is no news.
            let is_old = row.run.is_session() && report.at - row.run.last_moment() > DAY;
            if let Some(cost) = report.usage(index).and_then(|usage| usage.cost_usd)
                && !is_old
                && !row.abandoned
                && cost > budget
                && reported.insert(row.run.id.clone())
            {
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
        if reported.len() > REPORTED_KEPT {
            reported.retain(|id| report.index_of(id).is_some());
        }
        events
    }

    fn total_cost(
        &mut self,
        report: &Report,
        context: ObserveContext,
        budget: f64,
    ) -> Option<Event> {
        let cost = UsageTotals::of(report).source.usage.cost_usd?;
        if cost <= budget {
            // The total falls when runs are deleted. A total that is still being summed is only too low.
            if report.context().activities.summing.is_none() {
                self.exceeded_total_usd = None;
            }
            return None;
        }
        if self.exceeded_total_usd.replace(budget) == Some(budget) {
            return None;
        }
        let newest_run = report.runs().iter().map(|row| row.run.created_at).max();
        let news = format!("its runs have cost ${cost:.2}, over the budget of ${budget:.2}.");
        Some(context.event(AlertKind::OverBudget, (budget, newest_run), &news))
    }
}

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

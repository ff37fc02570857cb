//! Events about runs that have no finding: restarts, failures and costs. There is no I/O here.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::debounced::Debounced;
use super::event::{AlertKind, Event, EventId, EventRun, quote_error};
use super::settings::AlertOn;
use crate::model::totals::UsageTotals;
use crate::model::{Id, Report};
use crate::present::outage;
use crate::source::Address;
use crate::support::clock::Millis;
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

/// One report of one source.
#[derive(Clone, Copy)]
pub struct RunObservation<'a> {
    pub source: &'a Address,
    pub report: &'a Report,
    /// The time that events carry.
    pub at: Millis,
    /// The monotonic clock.
    pub now: Millis,
    /// How long a gateway that is ready gets to record the runs that were lost.
    pub grace: Millis,
}

impl RunAlerts {
    pub fn observe(&mut self, observation: RunObservation, alert_on: &AlertOn) -> Vec<Event> {
        let mut events = Vec::from_iter(self.restart_event(observation));
        if alert_on.failures {
            events.extend(self.failures(observation));
        } else {
            self.failed = None;
        }
        match alert_on.run_cost_usd {
            Some(budget) => events.extend(self.expensive_runs(observation, budget)),
            None => self.over_budget = None,
        }
        if let Some(budget) = alert_on.total_cost_usd {
            events.extend(self.total_cost(observation, budget));
        }
        events
    }

    fn restart_event(&mut self, observation: RunObservation) -> Option<Event> {
        let RunObservation {
            source,
            report,
            at,
            now,
            grace,
        } = observation;
        let restart = match &report.restart {
            Some(restart) if !report.context().is_starting() => restart,
            _ => {
                self.restart = Debounced::new(self.restart.state());
                return None;
            }
        };
        if !self.restart.update(Some(restart.at), now, grace) {
            return None;
        }
        let id = EventId::from_facts(AlertKind::CutOff, &(source.flags(), restart.at));
        let runs = restart
            .rows
            .iter()
            .map(|&index| observation.event_run(index));
        Some(Event {
            runs: Some(runs.collect()),
            ..Event::of_source(
                AlertKind::CutOff,
                id,
                at,
                source,
                &outage::sentence(report)?,
            )
        })
    }

    /// The failures that are there when the alert is first turned on are not reported.
    fn failures(&mut self, observation: RunObservation) -> Vec<Event> {
        let report = observation.report;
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
            if is_new
                && !report
                    .restart
                    .iter()
                    .any(|restart| restart.rows.contains(&index))
            {
                let news = format!("failed: {}", quote_error(error));
                events.push(observation.run_event(AlertKind::Failed, index, &news));
            }
        }
        if reported.len() > REPORTED_KEPT {
            reported.retain(|(id, _)| report.index_of(id).is_some());
        }
        events
    }

    /// The runs that have already ended when the alert is first turned on are not reported.
    fn expensive_runs(&mut self, observation: RunObservation, budget: f64) -> Vec<Event> {
        let report = observation.report;
        let reported = self.over_budget.get_or_insert_with(|| {
            let finished = report.runs().iter().filter(|row| row.run.is_finished());
            finished.map(|row| row.run.id.clone()).collect()
        });
        let mut events = Vec::new();
        for (index, row) in report.runs().iter().enumerate() {
            if let Some(cost) = report.usage(index).and_then(|usage| usage.cost_usd)
                && cost > budget
                && reported.insert(row.run.id.clone())
            {
                let news = format!("has cost ${cost:.2}, over the budget of ${budget:.2}.");
                events.push(observation.run_event(AlertKind::OverBudget, index, &news));
            }
        }
        if reported.len() > REPORTED_KEPT {
            reported.retain(|id| report.index_of(id).is_some());
        }
        events
    }

    fn total_cost(&mut self, observation: RunObservation, budget: f64) -> Option<Event> {
        let RunObservation {
            source, report, at, ..
        } = observation;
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
        let id = EventId::from_facts(AlertKind::OverBudget, &(source.flags(), budget, newest_run));
        let news = format!("its runs have cost ${cost:.2}, over the budget of ${budget:.2}.");
        Some(Event::of_source(
            AlertKind::OverBudget,
            id,
            at,
            source,
            &news,
        ))
    }
}

impl RunObservation<'_> {
    fn run_event(self, kind: AlertKind, index: usize, news: &str) -> Event {
        let run = self.report.run(index);
        let id = EventId::from_facts(kind, &(self.source.flags(), &run.id, run.generation));
        let news = format!("{} {news}", clip(run.name(), 60));
        Event {
            runs: Some(vec![self.event_run(index)]),
            ..Event::of_source(kind, id, self.at, self.source, &news)
        }
    }

    fn event_run(self, index: usize) -> EventRun {
        let run = self.report.run(index);
        EventRun {
            id: run.id.clone(),
            label: run.label.clone(),
            error: run.error().map(quote_error),
            cost_usd: self.report.usage(index).and_then(|usage| usage.cost_usd),
        }
    }
}

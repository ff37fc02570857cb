//! The alerts for restarts, failures and costs.

use std::path::Path;
use std::sync::Arc;

use crate::model::activity::{Activities, Usage};
use crate::model::native::openclaw::Readiness;
use crate::model::{Context, Execution, Outcome, Report, Restart, Run};
use crate::monitor::Acks;
use crate::source::Address;
use crate::support::clock::{Clock, MINUTE, Millis, SECOND};
use crate::support::home::Home;
use crate::testing::*;
use crate::watchdog::AlertOn;
use crate::watchdog::incidents::ObserveContext;
use crate::watchdog::run_alerts::RunAlerts;

fn messages(alerts: &mut RunAlerts, topics: &[&str], report: &Report, now: Millis) -> Vec<String> {
    let topics: Vec<_> = topics.iter().map(|topic| topic.parse().unwrap()).collect();
    let context = ObserveContext {
        source: &Address::local("openclaw", Path::new("/gw")),
        at: NOW,
        now,
        grace: Some(3 * SECOND),
        is_another_time: false,
        may_quote: true,
        alert_on: AlertOn::new(&topics),
        acks: &Acks::with_clock(&Home::under(Path::new("/nowhere")), Clock::System),
    };
    let events = alerts.observe(report, context, None);
    events.into_iter().map(|event| event.message).collect()
}

fn failed(name: &str) -> Run {
    let mut run = announce(name).settled(MINUTE);
    if let Execution::Ended(ending) = &mut run.execution {
        ending.outcome = Outcome::Error(Some("no model".into()));
    }
    run
}

pub fn with_costs(costs: &[(&str, f64)]) -> Context {
    let entry = |&(name, cost): &(&str, f64)| {
        let usage = Usage {
            cost_usd: Some(cost),
            ..Usage::default()
        };
        (name.into(), Ok(usage.into()))
    };
    let activities = Activities {
        usage: Arc::new(costs.iter().map(entry).collect()),
        ..Activities::default()
    };
    Context { activities, ..up() }
}

#[test]
fn each_new_failure_is_one_alert_if_failures_are_selected() {
    let mut alerts = RunAlerts::default();
    let mut see = |topics, runs: Vec<Run>| messages(&mut alerts, topics, &report(up(), runs), 0);
    assert!(see(&["failed"], vec![failed("old")]).is_empty());
    let runs = || vec![failed("old"), failed("new"), announce("killed").killed(0)];
    assert_eq!(see(&["failed"], runs()), ["/gw: new failed: no model"]);
    assert!(see(&["failed"], runs()).is_empty());
    assert!(see(&[], vec![failed("newer")]).is_empty());
}

#[test]
fn a_budget_gives_one_alert_when_it_is_passed() {
    let mut alerts = RunAlerts::default();
    let mut see = |cost| {
        let runs = [announce("old").settled(MINUTE), announce("busy")];
        let report = report(with_costs(&[("old", 2.0), ("busy", cost)]), runs);
        messages(&mut alerts, &["cost=1", "total-cost=4"], &report, 0)
    };
    assert!(see(1.0).is_empty());
    assert_eq!(
        see(1.5),
        ["/gw: busy has cost $1.50, over the budget of $1.00."]
    );
    assert_eq!(
        see(2.5),
        ["/gw: its runs have cost $4.50, over the budget of $4.00."]
    );
    assert!(see(3.0).is_empty());
}

#[test]
fn a_restart_is_one_alert_that_names_the_runs_once_the_gateway_is_ready() {
    let mut alerts = RunAlerts::default();
    assert!(messages(&mut alerts, &["failed"], &report(up(), []), 0).is_empty());
    let mut see = |readiness, now| {
        let mut report = report(up().readiness(readiness), [failed("a"), failed("b")]);
        report.restart = Some(Restart {
            at: NOW,
            rows: vec![0, 1],
        });
        messages(&mut alerts, &["failed"], &report, now)
    };
    assert!(see(Readiness::Starting, 0).is_empty());
    assert!(see(Readiness::ReadyAt(NOW), MINUTE).is_empty());
    let [alert] = see(Readiness::ReadyAt(NOW), 2 * MINUTE).try_into().unwrap();
    assert!(alert.ends_with("cut off 2 runs: a, b."), "{alert}");
    assert!(see(Readiness::ReadyAt(NOW), 3 * MINUTE).is_empty());
}

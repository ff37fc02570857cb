//! The brake: which running runs have passed a limit, and which plans stop only such a run.

use anyhow::{Result, ensure};
use foldhash::HashSet;

use crate::model::plan::{Change, Plan, Route};
use crate::model::{Code, Liveness, Report, Role};
use crate::support::shell;

/// One word of `stop_on`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StopLimit {
    CostUsd(f64),
    Calls(u64),
    Looping,
}

impl std::str::FromStr for StopLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().split_once('=').unwrap_or((text.trim(), "")) {
            ("cost", amount) => parse_dollars(amount).map(Self::CostUsd),
            ("calls", number) => number
                .parse()
                .map(Self::Calls)
                .map_err(|_| "a limit on calls is a whole number, as in calls=500".into()),
            ("looping", "") => Ok(Self::Looping),
            _ => Err("expected cost=USD, calls=N or looping".into()),
        }
    }
}

pub fn parse_dollars(amount: &str) -> Result<f64, String> {
    match amount.trim_start_matches('$').parse::<f64>() {
        Ok(dollars) if dollars.is_finite() && dollars >= 0.0 => Ok(dollars),
        _ => Err("a budget is a number of dollars, as in cost=2.50".into()),
    }
}

/// Says which limit a row has passed, in words that follow the row's name. Only a running row counts.
pub fn passed_limit(limits: &[StopLimit], report: &Report, index: usize) -> Option<String> {
    let row = &report.rows[index];
    let is_running = row.run.is_running();
    if !is_running || row.superseded || row.abandoned || row.liveness == Liveness::Gone {
        return None;
    }
    let usage = report.usage(index).unwrap_or_default();
    limits.iter().find_map(|&limit| match limit {
        StopLimit::CostUsd(most) => {
            let cost = usage.cost_usd.filter(|&cost| cost > most)?;
            Some(format!("has cost ${cost:.2}, over the limit of ${most:.2}"))
        }
        StopLimit::Calls(most) => {
            let calls = usage.tool_calls.filter(|&calls| calls > most)?;
            Some(format!("has made {calls} calls, over the limit of {most}"))
        }
        StopLimit::Looping => (row.code == Some(Code::Looping)).then(|| "is looping".into()),
    })
}

/// Fails with the reason why the row's kill must be left to an operator.
pub fn check_plan(plan: &Plan, report: &Report, index: usize) -> Result<()> {
    let run = report.run(index);
    ensure!(
        run.role
            != Role::Session {
                is_interactive: true
            },
        "it is a person's interactive session"
    );
    // A refusal can quote a command, and this error goes into an alert.
    ensure!(
        plan.refusals.is_empty(),
        "it cannot be stopped alone; `unstrand kill {} --dry-run` says what can be done",
        shell::quote(&run.id)
    );
    let own_rows = report.descendants(index, |_| true).chain([index]);
    let own_ids: HashSet<_> = own_rows.map(|row| &report.run(row).id).collect();
    let mut is_killed = false;
    for step in &plan.steps {
        ensure!(step.route != Route::Staged, "it cannot be stopped now");
        for touch in &step.touches {
            let ends_work = matches!(
                touch.change,
                Change::Killed | Change::TurnAborted | Change::AbortedAndRevived
            );
            ensure!(
                !ends_work || own_ids.contains(&touch.id),
                "it cannot be stopped alone, and other work would end too"
            );
            is_killed |= touch.id == run.id && touch.change == Change::Killed;
        }
    }
    ensure!(is_killed, "it cannot be stopped alone");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Run;
    use crate::model::plan::{Action, Intent, Request, touch};
    use crate::testing::*;
    use crate::watchdog::tests::with_costs;

    #[test]
    fn only_a_running_run_passes_a_limit() {
        let costs = [("dear", 5.01), ("at-limit", 5.0), ("ended", 9.0)];
        let runs = [
            announce("dear"),
            announce("at-limit"),
            announce("ended").settled(0),
        ];
        let report = report(with_costs(&costs), runs);
        let limits = ["looping", "calls=1", "cost=$5"].map(|word| word.parse().unwrap());
        let passed = [0, 1, 2].map(|index| passed_limit(&limits, &report, index));
        let dear = "has cost $5.01, over the limit of $5.00".to_owned();
        assert_eq!(passed, [Some(dear), None, None]);
        for wrong in ["", "cost", "cost=-1", "calls=1.5", "looping=3", "silent"] {
            assert!(wrong.parse::<StopLimit>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_kill_may_take_descendants_and_never_a_sibling_or_a_persons_session() {
        let session = Run {
            id: "person".into(),
            session: "person".into(),
            role: Role::Session {
                is_interactive: true,
            },
            ..Run::default()
        };
        let runs = [
            announce("lead"),
            announce("child").under("lead"),
            announce("sibling"),
            session,
        ];
        let report = report(up(), runs);
        let request = Request {
            intents: vec![Intent::new(Action::Kill, report.run(0))],
            stage: false,
        };
        let mut plan = crate::runtimes::plan(&report, &request, &|_| Ok(Default::default()));
        check_plan(&plan, &report, 0).unwrap();
        let refusal =
            |plan: &Plan, index| check_plan(plan, &report, index).unwrap_err().to_string();
        assert!(refusal(&plan, 3).contains("interactive"));
        plan.steps[0]
            .touches
            .push(touch(report.run(2), Change::Killed));
        assert!(refusal(&plan, 0).contains("other work"));
        plan.steps.clear();
        assert!(refusal(&plan, 0).contains("alone"));
    }
}

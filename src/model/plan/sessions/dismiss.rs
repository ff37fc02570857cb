//! Retires a finding in our own records. The program's files stay as they are.

use crate::model::Run;
use crate::model::plan::change::{Change, touch};
use crate::model::plan::direct_calls::Dismissal;
use crate::model::plan::effect::Effect;
use crate::model::plan::operation::Call;
use crate::model::plan::options::{PlanTarget, RouteOption};
use crate::support::text::count;

pub(super) fn plan(target: &PlanTarget) -> Result<RouteOption<Call>, String> {
    let PlanTarget { report, index, .. } = *target;
    let finding = report.finding_of(index);
    if finding.is_none() && !report.is_owed(index) {
        return Err("it has no finding, and owes nothing".into());
    }
    let mut runs = vec![target.run];
    if let Some(finding) = finding.filter(|finding| finding.index == index) {
        let same_cause = finding.blocks.iter().map(|&row| report.run(row));
        runs.extend(same_cause.filter(|run| !run.is_live()));
    }
    let code = finding.map(|finding| finding.code);
    let dismissals = runs.iter().map(|run| Dismissal {
        id: run.id.clone(),
        moment: run.last_moment(),
        code: code.filter(|_| run.is_live()),
    });
    Ok(RouteOption {
        operations: vec![Call::Dismiss {
            runs: dismissals.collect(),
        }],
        touches: Vec::from_iter(runs.iter().map(|run| touch(run, Change::Dismissed))),
        risks: risks(&runs),
        effect: Effect::Dismissed {
            id: target.run.id.clone(),
        },
    })
}

fn risks(runs: &[&Run]) -> Vec<String> {
    let mut risks =
        vec!["Only unstrand's own records change, and `unstrand undo` takes that back.".into()];
    let owed = runs.iter().filter(|run| run.owes_result()).count();
    if owed > 0 {
        risks.push(format!("Nobody is given {}.", count(owed, "result")));
    }
    if runs.iter().any(|run| run.is_live()) {
        risks.push("It goes on as before.".into());
    }
    risks
}

//! Tests of plans, on runs from the builders in `crate::testing`. Each file tests one group of
//! remedies.

mod admit;
mod deliver;
mod kill;
mod requests;
mod retry_and_send;

use serde_json::json;

use crate::model::admission::NOT_CALLED;
use crate::model::detail::{Answer, Chat, Detail, Origin, SessionRouting, TextDefect};
use crate::model::plan::native::openclaw::GatewayCall;
use crate::model::plan::*;
use crate::model::{
    Attempts, Context, DeliveryStatus, Execution, Gateway, Outcome, Receipt, Report, Run,
};
use crate::runtimes::openclaw::release::{self, Release};
use crate::support::clock::{HOUR, MINUTE};
use crate::testing::*;

fn with_answers(texts: &[&str]) -> Detail {
    let answer = |text: &&str| Answer::new(*text, Origin::LastText);
    Detail {
        answers: texts.iter().map(answer).collect(),
        ..Detail::default()
    }
}

fn plan_for(report: &Report, action: Action, ids: &[&str], detail: &Detail) -> Plan {
    let intents = ids
        .iter()
        .map(|id| Intent::new(action, report.find(id).unwrap()))
        .collect();
    crate::runtimes::plan(
        report,
        &Request {
            intents,
            stage: false,
        },
        &|_| Ok(detail.clone()),
    )
}

/// The step for the first run, or why there is none.
fn first_step<const N: usize>(
    context: Context,
    action: Action,
    runs: [Run; N],
    detail: &Detail,
) -> Result<Step, Box<Refusal>> {
    let report = report(context, runs);
    let mut plan = plan_for(&report, action, &[&report.run(0).id], detail);
    plan.steps
        .pop()
        .ok_or_else(|| plan.refusals.remove(0).into())
}

fn calls(step: &Step) -> Vec<GatewayCall> {
    step.calls
        .iter()
        .map(|call| call.as_gateway_call().unwrap().clone())
        .collect()
}

fn stranded() -> Run {
    collector("c").yielded(MINUTE).with_task("running")
}

fn labels(plan: &Plan) -> Vec<&str> {
    plan.steps.iter().map(|step| &*step.label).collect()
}

fn touched(plan: &Plan) -> Vec<&str> {
    let touches = plan.steps.iter().flat_map(|step| &step.touches);
    touches.map(|touch| &*touch.id).collect()
}

fn has_risk(step: &Step, words: &str) -> bool {
    step.risks.iter().any(|risk| risk.contains(words))
}

fn suspended(run: Run) -> Run {
    let attempts = Attempts::default();
    run.ended(HOUR)
        .delivery(DeliveryStatus::Suspended, attempts)
}

fn failed(mut run: Run) -> Run {
    if let Execution::Ended(ending) = &mut run.execution {
        ending.outcome = Outcome::Error(Some("no /model here".into()));
    }
    run
}

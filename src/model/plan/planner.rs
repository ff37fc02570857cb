//! Turns intents into steps: asks each action for its ways, then picks the route.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::{Call, Edit, Effect, Intent, Plan, Refusal, Request, Route, Step, Touch};
use crate::model::detail::{Answer, Detail};
use crate::model::{Gateway, Report, Run};

/// Reads a run's text, or says why it cannot.
pub type Details<'a> = &'a dyn Fn(&Run) -> Result<Detail, String>;

/// One intent, found in a report.
pub struct PlanTarget<'a> {
    pub report: &'a Report,
    pub index: usize,
    pub run: &'a Run,
    pub intent: &'a Intent,
    pub details: Details<'a>,
}

/// One way to carry out an intent.
pub struct RouteOption<Operation> {
    pub operations: Vec<Operation>,
    pub touches: Vec<Touch>,
    pub risks: Vec<String>,
    pub effect: Effect,
}

/// What an action can do for a run. A way that is closed says why.
pub struct RouteOptions {
    pub live: Result<RouteOption<Call>, String>,
    pub offline: Result<RouteOption<Edit>, String>,
    pub answer: Option<Answer>,
    pub candidates: Vec<Answer>,
}

pub struct CannotPlan {
    pub why: String,
    pub needs_answer: bool,
}

impl<Why: Into<String>> From<Why> for CannotPlan {
    fn from(why: Why) -> Self {
        Self {
            why: why.into(),
            needs_answer: false,
        }
    }
}

impl RouteOptions {
    pub fn new(
        live: Result<RouteOption<Call>, String>,
        offline: Result<RouteOption<Edit>, String>,
    ) -> Self {
        Self {
            live,
            offline,
            answer: None,
            candidates: Vec::new(),
        }
    }
}

pub fn touch(run: &Run, change: &str) -> Touch {
    Touch {
        id: run.id.clone(),
        label: run.name().into(),
        change: change.into(),
    }
}

pub fn make(report: &Report, request: &Request, details: Details) -> Plan {
    let depth = |intent: &Intent| {
        report
            .index_of(&intent.id)
            .map_or(0, |index| report.rows[index].depth)
    };
    let mut intents: Vec<&Intent> = request.intents.iter().collect();
    // Planned from the top, so that a step that covers other targets replaces theirs.
    intents.sort_by_key(|intent| depth(intent));
    let (mut plan, mut covered) = (Plan::default(), HashSet::default());
    for intent in intents {
        if covered.contains(&intent.id) {
            continue;
        }
        match step(report, intent, request.stage, details) {
            Ok(step) => {
                covered.extend(step.touches.iter().map(|touch| touch.id.clone()));
                plan.steps.push(step);
            }
            Err(CannotPlan { why, needs_answer }) => {
                let label = report
                    .find(&intent.id)
                    .map_or(&*intent.id, Run::name)
                    .into();
                plan.refusals.push(Refusal {
                    intent: intent.clone(),
                    label,
                    why,
                    needs_answer,
                });
            }
        }
    }
    plan.refusals
        .retain(|refusal| !covered.contains(&refusal.intent.id));
    plan.steps.sort_by_key(|step| Reverse(depth(&step.intent)));
    plan
}

fn step(
    report: &Report,
    intent: &Intent,
    stage: bool,
    details: Details,
) -> Result<Step, CannotPlan> {
    let index = report.index_of(&intent.id).ok_or("the run is gone")?;
    let run = report.run(index);
    if run.run_id != intent.run_id {
        return Err("the run has been resumed or restarted since; look at it again".into());
    }
    let target = PlanTarget {
        report,
        index,
        run,
        intent,
        details,
    };
    let ways = report.runtime.route_options(&target)?;
    route(&target, ways, stage)
}

fn route(target: &PlanTarget, ways: RouteOptions, stage: bool) -> Result<Step, CannotPlan> {
    let RouteOptions {
        live,
        offline,
        answer,
        candidates,
    } = ways;
    let context = target.report.context();
    let finish = |route, calls, edits, touches, risks, effect| Step {
        intent: Intent {
            answer,
            ..target.intent.clone()
        },
        label: target.run.name().into(),
        route,
        touches,
        calls,
        edits,
        candidates,
        risks,
        effect,
    };
    let no_call = match live {
        Ok(RouteOption {
            operations,
            touches,
            risks,
            effect,
        }) if context.gateway == Gateway::NotNeeded
            || (context.gateway != Gateway::Down && !stage) =>
        {
            let route = match context.gateway {
                Gateway::NotNeeded => Route::Engine,
                _ => Route::Rpc,
            };
            return Ok(finish(
                route,
                operations,
                Vec::new(),
                touches,
                risks,
                effect,
            ));
        }
        live => live.err(),
    };
    let RouteOption {
        operations,
        touches,
        mut risks,
        effect,
    } = offline?;
    if let Some(why) = &context.edits_refused {
        return Err(format!("this needs an edit, and {why}").into());
    }
    let route = match &context.gateway {
        Gateway::Unknown(why) => {
            return Err(format!(
                "this needs an edit, and we cannot tell whether the gateway is up: {why}"
            )
            .into());
        }
        Gateway::Up { .. } => {
            risks.splice(
                0..0,
                no_call
                    .into_iter()
                    .chain(target.report.runtime.staging_risk(target.report)),
            );
            Route::Staged
        }
        _ if stage => Route::Staged,
        _ => Route::Edit,
    };
    Ok(finish(
        route,
        Vec::new(),
        operations,
        touches,
        risks,
        effect,
    ))
}

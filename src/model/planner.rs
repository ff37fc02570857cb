//! Turns intents into steps: asks the runtime for the possible routes, then picks one.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::detail::{Answer, Detail, Origin};
use super::plan::{
    Action, CannotPlan, Details, Intent, Plan, PlanTarget, Refusal, Request, Route, RouteOption,
    RouteOptions, Step,
};
use super::{Gateway, Needs, Report, Run, Runtime};

pub fn make(runtime: &dyn Runtime, report: &Report, request: &Request, details: Details) -> Plan {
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
        match step(runtime, report, intent, request.stage, details) {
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
    runtime: &dyn Runtime,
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
        routes_only: false,
    };
    let ways = runtime.route_options(&target)?;
    route(runtime, &target, ways, stage)
}

fn route(
    runtime: &dyn Runtime,
    target: &PlanTarget,
    ways: RouteOptions,
    stage: bool,
) -> Result<Step, CannotPlan> {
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
                    .chain(runtime.staging_risk(target.report)),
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

/// The state of the gateway in which the action would take effect, or why it would in none.
pub(super) fn needs(
    runtime: &dyn Runtime,
    report: &Report,
    index: usize,
    action: Action,
) -> Result<Needs, String> {
    // Judging reads no text. The routes are the same for every answer, so any answer will do.
    let any_answer = |_: &Run| {
        let answer = Answer {
            text: "answer".into(),
            origin: Origin::Record,
        };
        Ok(Detail {
            answers: vec![answer],
            ..Detail::default()
        })
    };
    let run = report.run(index);
    let target = PlanTarget {
        report,
        index,
        run,
        intent: &Intent::new(action, run),
        details: &any_answer,
        routes_only: true,
    };
    let options = runtime
        .route_options(&target)
        .map_err(|refusal| refusal.why)?;
    let context = report.context();
    let edit = match (options.offline, &context.edits_refused) {
        (Err(why), _) => Err(why),
        (Ok(_), Some(why)) => Err(format!("this needs an edit, and {why}")),
        (Ok(_), None) => Ok(()),
    };
    match (options.live, edit) {
        (Ok(_), Ok(())) => Ok(Needs::Either),
        (Ok(_), Err(_)) if context.gateway == Gateway::NotNeeded => Ok(Needs::Either),
        (Ok(_), Err(_)) => Ok(Needs::GatewayUp),
        (Err(_), Ok(())) => Ok(Needs::GatewayDown),
        (Err(_), Err(why)) => Err(why),
    }
}

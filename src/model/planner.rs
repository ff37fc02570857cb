//! Turns intents into steps: asks the runtime for the possible routes, then picks one.

use std::cell::OnceCell;
use std::cmp::Reverse;

use super::detail::{Answer, Detail, Origin};
use super::plan::kill_order;
use super::plan::overlap::PlannedChanges;
use super::plan::{
    Action, Call, CannotPlan, Details, Intent, Plan, PlanTarget, Refusal, Request, Route,
    RouteOption, Step,
};
use super::{Context, Gateway, Needs, Report, Run, Runtime};

pub fn make(runtime: &dyn Runtime, report: &Report, request: &Request, details: Details) -> Plan {
    let planner = Planner {
        runtime,
        report,
        details,
        stage: request.stage,
        staging_risk: OnceCell::new(),
    };
    let mut plan = planner.plan_intents(&request.intents);
    planner.order_steps(&mut plan);
    kill_order::add_risks(report, &mut plan.steps);
    for (position, next) in runtime.next_steps(report, &plan.steps) {
        let step = &mut plan.steps[position];
        step.risks.push(next.describe());
        step.next.push(next);
    }
    plan
}

struct Planner<'a> {
    runtime: &'a dyn Runtime,
    report: &'a Report,
    details: Details<'a>,
    stage: bool,
    /// The risk is the same for every step, and it looks at every run.
    staging_risk: OnceCell<Option<String>>,
}

impl Planner<'_> {
    fn plan_intents(&self, intents: &[Intent]) -> Plan {
        let report = self.report;
        let mut intents: Vec<&Intent> = intents.iter().collect();
        // Parents are planned first, because a parent's step can fulfil the intents for its children.
        intents.sort_by_key(|intent| self.depth(intent));
        let mut plan = Plan::default();
        let mut planned = PlannedChanges::default();
        for intent in intents {
            if planned.fulfil(report, intent) {
                continue;
            }
            match self.step(intent) {
                Ok(step) => match planned.conflict(report, &step) {
                    Some(why) => plan.refusals.push(self.refusal(intent, why.into())),
                    None => {
                        planned.add(intent, &step);
                        plan.steps.push(step);
                    }
                },
                Err(cause) => plan.refusals.push(self.refusal(intent, cause)),
            }
        }
        plan.refusals
            .retain(|refusal| !planned.fulfil(report, &refusal.intent));
        plan
    }

    fn order_steps(&self, plan: &mut Plan) {
        let queued = kill_order::take_out_queued(self.report, &mut plan.steps);
        let kills: Vec<Intent> = queued
            .into_iter()
            .map(|run| Intent::new(Action::Kill, run))
            .collect();
        let queued_kills = self.plan_intents(&kills);
        plan.steps.extend(queued_kills.steps);
        plan.refusals.extend(queued_kills.refusals);
        plan.steps.sort_by_cached_key(|step| {
            let deepest_first = Reverse(self.depth(&step.intent));
            (kill_order::rank(self.report, &step.touches), deepest_first)
        });
    }

    fn depth(&self, intent: &Intent) -> u32 {
        let index = self.report.index_of(&intent.id);
        index.map_or(0, |index| self.report.rows[index].depth)
    }

    fn refusal(&self, intent: &Intent, cause: CannotPlan) -> Refusal {
        let run = self.report.find(&intent.id);
        Refusal {
            intent: intent.clone(),
            label: run.map_or(&*intent.id, Run::name).into(),
            why: cause.why,
            needs_answer: cause.needs_answer,
        }
    }

    fn step(&self, intent: &Intent) -> Result<Step, CannotPlan> {
        let report = self.report;
        let index = report.index_of(&intent.id).ok_or("the run is gone")?;
        let run = report.run(index);
        // The kill of a whole group or session is for its runs in whatever state they are.
        if run.run_id != intent.run_id && intent.scope.is_none() {
            return Err("the run has been resumed or restarted since; look at it again".into());
        }
        let call_route = self.call_route();
        if self.stage && call_route == Some(Route::Direct) {
            return Err("this source stages nothing; without --stage, this is done at once".into());
        }
        let options = self.runtime.route_options(&PlanTarget {
            report,
            index,
            run,
            intent,
            details: self.details,
            routes_only: false,
            prefers_calls: call_route.is_some(),
        })?;
        let intent = Intent {
            answer: options.answer,
            ..intent.clone()
        };
        let mut step = match (options.live, call_route) {
            (Ok(option), Some(route)) => {
                let route = match option.operations[..] {
                    [Call::Engine] => Route::Engine,
                    _ => route,
                };
                let (step, calls) = new_step(intent, run, route, option);
                Step { calls, ..step }
            }
            (live, _) => {
                let refuse = |why| with_outlook(self.runtime, report, index, why);
                let mut option = options.offline.map_err(refuse)?;
                let route = self.edit_route(live.is_ok()).map_err(refuse)?;
                if report.context().gateway.is_up() {
                    let reasons = live.err().into_iter().chain(self.staging_risk());
                    option.risks.splice(0..0, reasons);
                }
                let (step, edits) = new_step(intent, run, route, option);
                Step { edits, ..step }
            }
        };
        step.candidates = options.candidates;
        Ok(step)
    }

    /// The route that a call would take, unless this request makes no calls.
    fn call_route(&self) -> Option<Route> {
        match self.report.context().gateway {
            Gateway::NotNeeded => Some(Route::Direct),
            Gateway::Down => None,
            _ if self.stage => None,
            _ => Some(Route::Rpc),
        }
    }

    /// If a call can do the same, a refusal says how to get that call.
    fn edit_route(&self, has_call: bool) -> Result<Route, String> {
        let context = self.report.context();
        match edit_refusal(context) {
            Some(why) if has_call && self.stage => Err(format!(
                "{why}. Without --stage, a running gateway does this with no edit"
            )),
            Some(why) if has_call => Err(format!(
                "{why}. Start the gateway, which does this with no edit"
            )),
            Some(why) => Err(why),
            None if context.gateway.is_up() || self.stage => Ok(Route::Staged),
            None => Ok(Route::Edit),
        }
    }

    fn staging_risk(&self) -> Option<String> {
        let describe = || self.runtime.staging_risk(self.report);
        self.staging_risk.get_or_init(describe).clone()
    }
}

/// Why no edit can be made or staged now.
fn edit_refusal(context: &Context) -> Option<String> {
    match (&context.edits_refused, &context.gateway) {
        (Some(why), _) => Some(format!("this needs an edit, and {why}")),
        (None, Gateway::Unknown(why)) => Some(format!(
            "this needs an edit, and we cannot tell whether the gateway is up: {why}"
        )),
        (None, _) => None,
    }
}

/// A step without operations, and the operations for the caller to put in their field.
fn new_step<Operation>(
    intent: Intent,
    run: &Run,
    route: Route,
    option: RouteOption<Operation>,
) -> (Step, Vec<Operation>) {
    let step = Step {
        intent,
        label: run.name().into(),
        route,
        touches: option.touches,
        calls: Vec::new(),
        edits: Vec::new(),
        candidates: Vec::new(),
        risks: option.risks,
        effect: option.effect,
        next: Vec::new(),
    };
    (step, option.operations)
}

fn with_outlook(runtime: &dyn Runtime, report: &Report, index: usize, why: String) -> String {
    match runtime.outlook(report, index) {
        Some(outlook) => format!("{}. {outlook}", why.trim_end_matches('.')),
        None => why,
    }
}

/// The state of the gateway in which the action would take effect, or why it would in none.
pub fn needs(
    runtime: &dyn Runtime,
    report: &Report,
    index: usize,
    action: Action,
) -> Result<Needs, String> {
    // Judging reads no text. The routes are the same for every answer, so a placeholder is enough.
    let any_answer = |_: &Run| {
        Ok(Detail {
            answers: vec![Answer::new("answer", Origin::Record)],
            ..Detail::default()
        })
    };
    let run = report.run(index);
    let target = PlanTarget {
        report,
        index,
        run,
        intent: &Intent {
            message: (action == Action::Send).then(|| "message".into()),
            ..Intent::new(action, run)
        },
        details: &any_answer,
        routes_only: true,
        prefers_calls: false,
    };
    let options = runtime
        .route_options(&target)
        .map_err(|refusal| refusal.why)?;
    let context = report.context();
    let edit = match (options.offline, edit_refusal(context)) {
        (Err(why), _) | (Ok(_), Some(why)) => Err(why),
        (Ok(_), None) => Ok(()),
    };
    match (options.live, edit) {
        (Ok(_), Ok(())) => Ok(Needs::Either),
        (Ok(_), Err(_)) if context.gateway == Gateway::NotNeeded => Ok(Needs::Either),
        (Ok(_), Err(_)) => Ok(Needs::GatewayUp),
        (Err(_), Ok(())) => Ok(Needs::GatewayDown),
        (Err(_), Err(why)) => Err(with_outlook(runtime, report, index, why)),
    }
}

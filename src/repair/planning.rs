//! Makes plans, and checks that a step which is planned again stays within what was confirmed.

use std::cell::RefCell;

use foldhash::{HashMap, HashSet};

use crate::model::plan::{Action, Call, Intent, Plan, Request, Route, Step};
use crate::model::{Id, Report};
use crate::runtimes;
use crate::source::{Refused, Source};

/// The most runs that one remedy may change.
const MAX_RUNS: usize = 2000;

pub fn plan(source: &dyn Source, report: &Report, request: &Request) -> Plan {
    // Many steps can ask about the same parent or sibling.
    let known = RefCell::new(HashMap::default());
    runtimes::plan(report, request, &|run| {
        let read = || {
            source
                .detail_for_plan(run)
                .map_err(|error| format!("{error:#}"))
        };
        known
            .borrow_mut()
            .entry(run.run_id.clone())
            .or_insert_with(read)
            .clone()
    })
}

pub fn plan_again(source: &dyn Source, report: &Report, intents: Vec<Intent>) -> Plan {
    let request = Request {
        intents,
        stage: false,
    };
    plan(source, report, &request)
}

pub fn ensure_few_selected(request: &Request) -> Result<(), Refused> {
    let selected = request.intents.len();
    if selected > MAX_RUNS {
        return Err(Refused(format!(
            "{selected} runs are over the limit of {MAX_RUNS} for one remedy"
        )));
    }
    Ok(())
}

/// Counts descendants and the rest of a batch too, but not a parent that only receives results.
pub fn ensure_few_touched(plan: &Plan, report: &Report) -> Result<(), Refused> {
    let mut touched: HashSet<&Id> = HashSet::default();
    for step in &plan.steps {
        let index = report.index_of(&step.intent.id);
        let parent = index.and_then(|index| report.parent_run(index));
        let ids = step.touches.iter().map(|touch| &touch.id);
        touched.extend(ids.filter(|id| parent.is_none_or(|parent| parent.id != **id)));
    }
    if touched.len() > MAX_RUNS {
        return Err(Refused(format!(
            "this would change {} runs, which is over the limit of {MAX_RUNS} for one remedy; \
             kill or dismiss the children in parts first",
            touched.len()
        )));
    }
    Ok(())
}

/// Says how `again` would do more than the step that the operator confirmed.
pub fn ensure_not_grown(confirmed: &Step, again: &Step) -> Result<(), String> {
    match growth(confirmed, again) {
        Some(growth) => Err(format!("{growth}; look at it again")),
        None => Ok(()),
    }
}

fn growth(confirmed: &Step, again: &Step) -> Option<String> {
    if again.route != confirmed.route {
        return Some("the gateway has started or stopped since this was planned".into());
    }
    // A busy parent spawns all the time, and must still be killed with everything under it.
    let is_whole_family = again.route == Route::Engine
        || (again.intent.scope.is_some() && again.route != Route::Direct);
    if is_whole_family && again.intent.action == Action::Kill {
        return None;
    }
    // To end only a command would leave the program running that was to end.
    let spares_program = confirmed.program_calls().next().is_some() && !again.stops_runs_directly();
    if confirmed.stops_runs_directly() && !spares_program {
        let is_new = |call: &Call| {
            !confirmed
                .program_calls()
                .any(|earlier| call.is_covered_by(earlier))
        };
        return (again.program_calls().any(is_new))
            .then(|| "it would now end a program that the plan did not show".into());
    }
    let mut changes: HashMap<&Id, Vec<_>> = HashMap::default();
    for touch in &confirmed.touches {
        changes.entry(&touch.id).or_default().push(&touch.change);
    }
    for touch in &again.touches {
        let label = &touch.label;
        match changes.get(&touch.id) {
            None => return Some(format!("it would now also touch {label}")),
            Some(changes) if !changes.contains(&&touch.change) => {
                let change = &touch.change;
                return Some(format!(
                    "it would now do something else to {label} ({change})"
                ));
            }
            Some(_) => {}
        }
    }
    for call in &again.calls {
        if !confirmed
            .calls
            .iter()
            .any(|known| call.is_covered_by(known))
        {
            let why = match call {
                Call::Signal(_) => "the run is now in another command than the plan showed",
                _ if call.message().is_none() => {
                    "it would now make a call that the plan did not show"
                }
                _ if confirmed.messages().next().is_some() => {
                    "the message would now take another way than the plan showed"
                }
                _ => "it would now start a model turn that the plan did not show",
            };
            return Some(why.into());
        }
    }
    let edits = confirmed.edits.iter();
    let edits: HashSet<_> = edits.map(|edit| (edit.kind(), edit.id())).collect();
    for edit in &again.edits {
        if !edits.contains(&(edit.kind(), edit.id())) {
            return Some("it would now make an edit that the plan did not show".into());
        }
    }
    None
}

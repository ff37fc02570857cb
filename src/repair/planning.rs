//! Makes plans, and checks that a step which is planned again stays within what was confirmed.

use std::mem::discriminant;

use foldhash::{HashMap, HashSet};

use crate::model::plan::{Action, Call, Intent, Plan, Request, Route, Step};
use crate::model::{Id, Report};
use crate::runtimes;
use crate::source::{Refused, Source};

/// The most runs that one remedy may change.
const MAX_RUNS: usize = 2000;

pub fn plan(source: &dyn Source, report: &Report, request: &Request) -> Plan {
    runtimes::plan(report, request, &|run| {
        source.detail(run).map_err(|error| format!("{error:#}"))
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
        if !confirmed.calls.iter().any(|known| covers(known, call)) {
            return Some(match call.message() {
                Some(_) => "it would now start a model turn that the plan did not show".into(),
                None => "it would now make a call that the plan did not show".into(),
            });
        }
    }
    let edits = confirmed.edits.iter();
    let edits: HashSet<_> = edits.map(|edit| (discriminant(edit), edit.id())).collect();
    for edit in &again.edits {
        if !edits.contains(&(discriminant(edit), edit.id())) {
            return Some("it would now make an edit that the plan did not show".into());
        }
    }
    None
}

/// Whether `call` is the confirmed kind of call to the same session, or one that does no more.
fn covers(confirmed: &Call, call: &Call) -> bool {
    let is_covered = match (confirmed, call) {
        // A run that has yielded is ended by a turn that never reaches its model.
        (Call::Stop(_), Call::SendAndAbort { .. })
        | (Call::SendAndAbort { .. }, Call::Stop(_))
        | (Call::Steer { .. }, Call::Send { .. }) => true,
        (Call::Signal(confirmed), Call::Signal(signal)) => confirmed == signal,
        (Call::Command(confirmed), Call::Command(command)) => confirmed.argv == command.argv,
        _ => {
            let adds_a_turn = call.message().is_some() && confirmed.message().is_none();
            discriminant(confirmed) == discriminant(call) && !adds_a_turn
        }
    };
    is_covered && session_of(confirmed) == session_of(call)
}

fn session_of(call: &Call) -> Option<&Id> {
    match call {
        Call::Send { session, .. }
        | Call::Steer { session, .. }
        | Call::Interrupt { session, .. }
        | Call::Inject { session, .. }
        | Call::RecordAnswer { session, .. }
        | Call::SendAndAbort { session, .. } => Some(session),
        Call::Stop(stop) => Some(&stop.session),
        Call::Native(call) => Some(&call.session),
        _ => None,
    }
}

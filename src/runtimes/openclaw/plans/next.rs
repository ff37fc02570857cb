//! The problems that a plan leaves behind, and the remedy for each.

use foldhash::HashSet;

use crate::model::plan::{Action, Change, Effect, NextStep, Route, Step};
use crate::model::{Id, Report};

pub fn next_steps(report: &Report, steps: &[Step]) -> Vec<(usize, NextStep)> {
    let touches = steps.iter().flat_map(|step| &step.touches);
    let touched: HashSet<&Id> = touches.map(|touch| &touch.id).collect();
    let mut checked_parents = HashSet::default();
    let mut found = Vec::new();
    for (position, step) in steps.iter().enumerate() {
        let mut next = Vec::new();
        next.extend(nudge_after_admit(report, step));
        next.extend(second_redelivery(report, step));
        if let Some(parent) = parent_of_killed(report, step)
            && !touched.contains(&report.run(parent).id)
            && checked_parents.insert(parent)
        {
            next.extend(wake_after_kill(report, step, parent, &touched));
        }
        found.extend(next.into_iter().map(|next| (position, next)));
    }
    found
}

fn nudge_after_admit(report: &Report, step: &Step) -> Option<NextStep> {
    let Effect::Admitted {
        id,
        parent_not_waiting: true,
        ..
    } = &step.effect
    else {
        return None;
    };
    // With the gateway up, the step itself tells the parent.
    if step.route == Route::Rpc {
        return None;
    }
    let why = "The edit does not give the parent the answer, so the run is `parent-not-told` until you nudge the parent, once the gateway is up.";
    Some(NextStep::new(Action::Resume, report.find(id)?, why.into()))
}

/// A release that suspends the deliveries that it inherited also suspends that of their parent.
fn second_redelivery(report: &Report, step: &Step) -> Option<NextStep> {
    let Effect::Resumed { id, .. } = &step.effect else {
        return None;
    };
    let mut relayed = step
        .touches
        .iter()
        .filter(|touch| touch.change == Change::Relayed)
        .filter_map(|touch| report.find(&touch.id));
    if !relayed.any(|run| run.attempts().is_inherited()) {
        return None;
    }
    let parent = report.find(id)?;
    let why = format!(
        "This release will suspend the delivery of {} too, once it finishes.",
        parent.name()
    );
    Some(NextStep::new(Action::Redeliver, parent, why))
}

/// The yielded parent of the run that the step kills.
fn parent_of_killed(report: &Report, step: &Step) -> Option<usize> {
    if !matches!(step.effect, Effect::Stopped { .. }) {
        return None;
    }
    let parent = report.rows[report.index_of(&step.intent.id)?].parent?;
    let parent_run = report.run(parent);
    (parent_run.is_yielded() && parent_run.collector().is_none()).then_some(parent)
}

/// OpenClaw drops a parent's wake when the last child that it waits for is killed.
fn wake_after_kill(
    report: &Report,
    step: &Step,
    parent: usize,
    touched: &HashSet<&Id>,
) -> Option<NextStep> {
    let mut untouched = report
        .children(parent)
        .filter(|&child| !touched.contains(&report.run(child).id))
        .collect::<Vec<_>>();
    if untouched.iter().any(|&child| report.is_open(child)) {
        return None;
    }
    let parent = report.run(parent);
    let name = parent.name();
    untouched.retain(|&child| report.run(child).is_handed_off() && report.is_owed(child));
    if let Some(&child) = untouched.first() {
        let child = report.run(child);
        let why = format!(
            "After this kill, {name} may never be woken with the result of {}, which is then stranded as `handoff-lost`.",
            child.name()
        );
        return Some(NextStep::new(Action::Redeliver, child, why));
    }
    if step.route == Route::Rpc {
        return None;
    }
    let why = format!(
        "The edit tells nobody, so {name} may stay yielded as `yield-unanswered` once the gateway is up."
    );
    Some(NextStep::new(Action::Resume, parent, why))
}

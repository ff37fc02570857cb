//! What only a whole plan can know about its kills: their order, and what they cost together.
//!
//! Ending a run frees its slot, and the runtime then starts a queued run. So every queued run that
//! a plan kills must end before any other run does. A queue also moves by itself, so it is killed
//! from its end: if the last run of a queue has started meanwhile, no queued run is left.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::change::{Change, Touch};
use super::effect::Effect;
use super::step::{Route, Step};
use crate::model::{Execution, Id, Report, Run};
use crate::support::clock::Millis;
use crate::support::text::count;

/// Steps are taken in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum QueuedKills {
    All,
    Some,
    None,
}

impl QueuedKills {
    /// How many of the changed runs are queued runs that are killed.
    pub fn of(report: &Report, touches: &[Touch]) -> Self {
        match killed_runs(report, touches)
            .filter(|run| is_queued(run))
            .count()
        {
            0 => Self::None,
            queued if queued == touches.len() => Self::All,
            _ => Self::Some,
        }
    }
}

/// The place of a step with these touches among the steps of a plan. The lowest is taken first.
pub fn rank(report: &Report, touches: &[Touch]) -> (QueuedKills, Reverse<Option<Millis>>) {
    let queued = killed_runs(report, touches).filter(|run| is_queued(run));
    let last_queued_at = queued.map(|run| run.created_at).max();
    (QueuedKills::of(report, touches), Reverse(last_queued_at))
}

/// The queued runs that need steps of their own, which are removed from `steps`.
///
/// If two steps each kill both queued runs and others, no order of the two is safe.
pub fn take_out_queued<'a>(report: &'a Report, steps: &mut [Step]) -> Vec<&'a Run> {
    let is_mixed = |step: &&mut Step| {
        step.route == Route::Rpc && QueuedKills::of(report, &step.touches) == QueuedKills::Some
    };
    let mixed_steps: Vec<&mut Step> = steps.iter_mut().filter(is_mixed).collect();
    let mut taken = Vec::new();
    if mixed_steps.len() < 2 {
        return taken;
    }
    for step in mixed_steps {
        let queued: Vec<&Run> = killed_runs(report, &step.touches)
            .filter(|run| is_queued(run) && run.id != step.intent.id)
            .collect();
        remove_runs(step, &queued);
        taken.extend(queued);
    }
    taken
}

fn remove_runs(step: &mut Step, runs: &[&Run]) {
    let ids: HashSet<&Id> = runs.iter().map(|run| &run.id).collect();
    let sessions: HashSet<&Id> = runs.iter().map(|run| &run.session).collect();
    step.touches.retain(|touch| !ids.contains(&touch.id));
    step.calls.retain(|call| {
        let cancelled = call
            .as_gateway_call()
            .and_then(|call| call.cancelled_session());
        cancelled.is_none_or(|session| !sessions.contains(session))
    });
    if let Effect::Stopped { ids: stopped } = &mut step.effect {
        stopped.retain(|id| !ids.contains(id));
    }
}

/// Adds the totals of the whole plan to the risks of each step that contributes to them.
pub fn add_risks(report: &Report, steps: &mut [Step]) {
    let killed: Vec<&Run> = steps
        .iter()
        .flat_map(|step| killed_runs(report, &step.touches))
        .collect();
    let running = killed.iter().filter(|run| run.is_running()).count();
    let left_queued = queued_runs_left(report, &killed);
    let waiting_groups: HashSet<_> = left_queued.iter().filter_map(|run| group_of(run)).collect();
    let frees_wanted_slot = |run: &Run| {
        !is_queued(run) && group_of(run).is_some_and(|group| waiting_groups.contains(&group))
    };
    for step in steps {
        if killed_runs(report, &step.touches).any(frees_wanted_slot) {
            let queued = count(left_queued.len(), "queued run");
            let risk = format!("This frees slots, so {queued} that this plan leaves may start.");
            step.risks.push(risk);
        }
        if killed_runs(report, &step.touches).any(Run::is_running) {
            let risk = format!("The work of {} is lost.", count(running, "running run"));
            step.risks.insert(0, risk);
        }
    }
}

/// The queued runs that are not killed, in the groups where a slot is freed.
fn queued_runs_left<'a>(report: &'a Report, killed: &[&Run]) -> Vec<&'a Run> {
    let slot_holders = killed.iter().filter(|run| !is_queued(run));
    let groups: HashSet<_> = slot_holders.filter_map(|run| group_of(run)).collect();
    let killed_ids: HashSet<&Id> = killed.iter().map(|run| &run.id).collect();
    let parents: HashSet<&Id> = groups.iter().map(|(parent, _)| *parent).collect();
    let siblings = parents
        .into_iter()
        .flat_map(|parent| report.spawned_by(parent))
        .map(|&index| report.run(index));
    siblings
        .filter(|run| is_queued(run) && !killed_ids.contains(&run.id))
        .filter(|run| group_of(run).is_some_and(|group| groups.contains(&group)))
        .collect()
}

/// A group is named by its parent and its id.
fn group_of(run: &Run) -> Option<(&Id, Option<&str>)> {
    Some((&run.requester, run.collector()?.group.as_deref()))
}

fn killed_runs<'a>(report: &'a Report, touches: &[Touch]) -> impl Iterator<Item = &'a Run> {
    touches
        .iter()
        .filter(|touch| touch.change == Change::Killed)
        .filter_map(|touch| report.find(&touch.id))
}

fn is_queued(run: &Run) -> bool {
    run.execution == Execution::Queued
}

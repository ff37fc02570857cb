//! Kill: ends a run and every open run under it.

use std::cmp::Reverse;

use super::{controller, messages};
use crate::model::plan::native::openclaw::{GatewayCall, RecordEdit, StopCall};
use crate::model::plan::{
    Call, CannotPlan, Change, Effect, PlanTarget, RouteOption, RouteOptions, touch,
};
use crate::model::{Code, Execution, Run};
use crate::runtimes::openclaw::killed_tree::KilledTree;
use crate::runtimes::openclaw::release::Feature;
use crate::runtimes::openclaw::run_fields::RunFields;

pub(super) fn options(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let PlanTarget {
        report, index, run, ..
    } = *target;
    let code = report.rows[index].code;
    if code == Some(Code::StillWorking) {
        return Ok(abort_leftover_turn(run));
    }
    let has_stuck_kill = code == Some(Code::KillStuck) && !report.is_open(index);
    let mut runs = open_runs(target);
    if has_stuck_kill {
        runs.push(run);
    }
    let may_be_woken = || {
        !report.context().has(Feature::FinalKills)
            && KilledTree::under(report, index).may_wake_lead()
    };
    if runs.is_empty() && may_be_woken() {
        runs.push(run);
    }
    if runs.is_empty() {
        return Err("it has already ended, and so has everything under it".into());
    }
    let live = if has_stuck_kill {
        Err("No call makes a kill final.".to_owned())
    } else {
        Ok(by_calls(target, &runs))
    };
    let edits = runs
        .iter()
        .map(|run| RecordEdit::Kill { id: run.id.clone() }.into());
    let offline = kill_option(&runs, edits.collect(), Vec::new());
    Ok(RouteOptions::new(live, Ok(offline)))
}

/// The runs to end, in order. Queued runs are first, the last of a queue first, because the end of
/// another would start them. The rest go from the top, so that the end of a child cannot wake its parent.
fn open_runs<'a>(target: &PlanTarget<'a>) -> Vec<&'a Run> {
    let PlanTarget { report, index, .. } = *target;
    if target.routes_only && report.is_open(index) {
        return vec![target.run];
    }
    // The members of a starved queue are killed together.
    let mut rows = if report.rows[index].code == Some(Code::QueueStarved) {
        report.same_fault_rows(index)
    } else {
        vec![index]
    };
    rows.extend(report.descendants(index, |_| true));
    rows.retain(|&row| report.is_open(row));
    rows.sort_by_key(|&row| {
        let run = report.run(row);
        Reverse((run.execution == Execution::Queued).then_some(run.created_at))
    });
    rows.into_iter().map(|row| report.run(row)).collect()
}

fn kill_option<Operation>(
    runs: &[&Run],
    operations: Vec<Operation>,
    risks: Vec<String>,
) -> RouteOption<Operation> {
    RouteOption {
        operations,
        touches: runs.iter().map(|run| touch(run, Change::Killed)).collect(),
        risks,
        effect: Effect::Stopped {
            ids: runs.iter().map(|run| run.id.clone()).collect(),
        },
    }
}

fn by_calls(target: &PlanTarget, runs: &[&Run]) -> RouteOption<Call> {
    let mut calls: Vec<GatewayCall> = runs
        .iter()
        .filter(|run| !run.is_finished() || run.lacks_record())
        .map(|run| kill_call(target, run))
        .collect();
    let mut risks = Vec::new();
    if runs.iter().any(|run| run.lacks_record()) {
        risks.push("Only a turn can write a collector's record, so one is started, and aborted before it asks the model.".into());
    }
    let has_fallback = |call: &GatewayCall| matches!(call, GatewayCall::Stop(stop) if stop.fallback_message.is_some());
    if calls.iter().any(has_fallback) {
        risks.push("If the `subagents` tool cannot cancel a yielded run, a turn is started in it with the message, and aborted.".into());
    }
    if !target.report.context().has(Feature::FinalKills) {
        risks.push("This release may record a killed run as ended well, and announce that to its parent. A staged kill announces nothing.".into());
        if target.report.children(target.index).next().is_some() {
            let session = target.run.session.clone();
            calls.push(GatewayCall::KeepStopped { session });
            risks.push("Such an announcement wakes a killed lead, so the kill goes on aborting turns until none can come.".into());
        }
    }
    kill_option(runs, calls.into_iter().map(Call::from).collect(), risks)
}

fn kill_call(target: &PlanTarget, run: &Run) -> GatewayCall {
    let context = target.report.context();
    let task_id = match run.task() {
        Some(task) if task.is_active() && !context.has(Feature::FrozenLedger) => {
            Some(task.id.clone())
        }
        _ => None,
    };
    // For a collector that ended without a record, a cancel answers ok and leaves the parent
    // waiting.
    if run.lacks_record() {
        return GatewayCall::SendAndAbort {
            session: run.session.clone(),
            task_id,
            message: messages::cancelled(),
        };
    }
    let mut stop = StopCall {
        session: run.session.clone(),
        work_session: run.openclaw().work_session.clone(),
        run_id: run.run_id.clone(),
        task_id,
        queued: run.execution == Execution::Queued,
        ..StopCall::default()
    };
    let tool_takes_it = stop.task_id.is_some() || context.has(Feature::CancelByRunId);
    if context.has(Feature::CancelTool) && tool_takes_it {
        let (session, agent) = controller::of(target, run);
        stop.controller = Some(session);
        stop.controller_agent = agent;
    }
    // With the ledger gone, the tool is the only call that ends a yielded run, and a policy can hide it.
    if run.is_yielded() && context.has(Feature::FrozenLedger) {
        stop.fallback_message = Some(messages::cancelled());
    }
    GatewayCall::Stop(stop)
}

/// The run is recorded as ended, but a turn is still executing in its session.
fn abort_leftover_turn(run: &Run) -> RouteOptions {
    let active_task = run.task().filter(|task| task.is_active());
    let stop = StopCall {
        session: run.session.clone(),
        work_session: run.openclaw().work_session.clone(),
        run_id: run.run_id.clone(),
        task_id: active_task.map(|task| task.id.clone()),
        ..StopCall::default()
    };
    let live = RouteOption {
        operations: vec![GatewayCall::Stop(stop).into()],
        touches: vec![touch(run, Change::TurnAborted)],
        risks: Vec::new(),
        effect: Effect::Idle {
            session: run.session.clone(),
        },
    };
    let offline = Err("only a running gateway can abort a turn".into());
    RouteOptions::new(Ok(live), offline)
}

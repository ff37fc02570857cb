//! Stops work with signals: one command, a whole session, or what a dead session left running.

use super::control;
use crate::model::activity::Doing;
use crate::model::plan::change::{Change, touch};
use crate::model::plan::direct_calls::SignalCall;
use crate::model::plan::effect::Effect;
use crate::model::plan::operation::Call;
use crate::model::plan::options::{PlanTarget, RouteOption};
use crate::model::process::{ControlFacts, Process, RunningCommand};
use crate::model::{Execution, Liveness, Run};
use crate::support::text::{clip, count};

/// A run that has made this many calls that bring nothing new would only start its command again.
const REPEATED_CALLS: u32 = 3;

/// The run and all under it, with each parent before its children.
pub fn family<'a>(target: &PlanTarget<'a>) -> impl Iterator<Item = &'a Run> + use<'a> {
    let PlanTarget { report, index, .. } = *target;
    let rows = std::iter::once(index).chain(report.descendants(index, |_| true));
    rows.map(|row| report.run(row))
}

/// For a program that stops these runs and itself goes on.
pub fn stop_runs(runs: &[&Run], operations: Vec<Call>, risks: Vec<String>) -> RouteOption<Call> {
    RouteOption {
        operations,
        touches: Vec::from_iter(runs.iter().map(|run| touch(run, Change::Killed))),
        risks,
        effect: Effect::NotRunning {
            ids: runs.iter().map(|run| run.id.clone()).collect(),
        },
    }
}

/// For a program that cannot stop one child. A child in a command loses only that command.
///
/// With `is_one_shot`, the run's program was started for one task, and serves nobody else.
pub fn end_command_or_session(
    target: &PlanTarget,
    facts: &ControlFacts,
    is_one_shot: bool,
) -> Result<RouteOption<Call>, String> {
    if !target.run.is_live() {
        return end_leftovers(target).map_err(|why| {
            format!("{why}; a run under it goes on, and can be killed by its own name")
        });
    }
    let activity = target.report.activity(target.index);
    let repetition = activity.and_then(|activity| activity.repetition_at(target.report.at));
    let is_repeating = repetition.is_some_and(|calls| calls.count >= REPEATED_CALLS);
    if !target.run.is_session() && !facts.commands.is_empty() && !is_repeating {
        let mut option = end_commands(target.run, &facts.commands);
        option.risks.push(
            "Only the command ends. The run is told that it failed, and goes on. To stop the run too, kill its session.".into(),
        );
        return Ok(option);
    }
    let owner = facts.owner.ok_or(
        "nothing shows for certain which process runs it; stop it in its own terminal, with Ctrl-C",
    )?;
    let brake_may_end = target.intent.is_from_brake && is_one_shot && target.run.is_session();
    if !target.intent.is_named && !brake_may_end {
        let doing = activity.and_then(|activity| activity.doing.as_ref());
        let first = match doing {
            Some(Doing::Approval { .. }) => {
                "it waits for a person, so approve or deny it where it was asked; "
            }
            _ => "",
        };
        return Err(format!(
            "{first}it can be stopped only with its whole session, and only `kill` does that, for a run that is named by itself"
        ));
    }
    end_session(target, owner)
}

/// Ends these commands of the run, with all that they have started.
pub fn end_commands(run: &Run, commands: &[RunningCommand]) -> RouteOption<Call> {
    let processes: Vec<Process> = commands.iter().map(|command| command.process).collect();
    let risks = commands.iter().map(|command| {
        format!(
            "It ends the command `{}` (process {}), and all that this command started.",
            clip(&command.text, 200),
            command.process.pid
        )
    });
    RouteOption {
        operations: processes
            .iter()
            .map(|&process| signal(process, true))
            .collect(),
        touches: vec![touch(run, Change::CommandEnded)],
        risks: risks.collect(),
        effect: Effect::ProcessesEnded { processes },
    }
}

/// Ends the process that executes the run, and so every live run and session of that process.
fn end_session(target: &PlanTarget, owner: Process) -> Result<RouteOption<Call>, String> {
    let liveness = Liveness::Alive {
        pid: Some(owner.pid),
    };
    let all_runs = target.report.rows.iter().map(|row| &*row.run);
    let in_process: Vec<&Run> = all_runs
        .filter(|run| run.process == liveness || run.id == target.run.id)
        .collect();
    let ended: Vec<&Run> = in_process
        .iter()
        .copied()
        .filter(|run| run.is_live())
        .collect();
    let sessions = ended.iter().filter(|run| run.is_session()).count();
    let mut risks = vec![format!(
        "It ends the whole program (process {}), with {} and {}, and the commands that they wait for.",
        owner.pid,
        count(sessions, "session"),
        count(ended.len() - sessions, "running sub-agent"),
    )];
    if !target.run.is_session() {
        risks.push("The program cannot stop one sub-agent from outside.".into());
    }
    let waiting = in_process.iter().filter(|run| run.owes_result()).count();
    if waiting > 0 {
        risks.push(format!(
            "{} will then need `unstrand redeliver`.",
            count(waiting, "finished result")
        ));
    }
    let mut operations = vec![signal(owner, false)];
    // A command can outlive its program.
    for run in &ended {
        let commands = (target.details)(run).map(|detail| detail.control.commands);
        operations.extend(end_commands(run, &commands.unwrap_or_default()).operations);
    }
    Ok(RouteOption {
        operations,
        touches: ended.iter().map(|run| touch(run, Change::Killed)).collect(),
        risks,
        effect: Effect::ProcessesEnded {
            processes: vec![owner],
        },
    })
}

/// Ends the commands that a stopped run, or a stopped run under it, has left running.
pub(super) fn end_leftovers(target: &PlanTarget) -> Result<RouteOption<Call>, String> {
    const NOTHING_LEFT: &str = "it has stopped, and has left no command running";
    if target.routes_only {
        return match target.run.execution {
            Execution::Interrupted { .. } => Ok(control::placeholder(target)),
            _ => Err(NOTHING_LEFT.into()),
        };
    }
    let mut commands = Vec::new();
    let mut touches = Vec::new();
    let PlanTarget { report, index, .. } = *target;
    for row in std::iter::once(index).chain(report.descendants(index, |row| !row.run.is_live())) {
        let run = report.run(row);
        let mut left = (target.details)(run)?.control.commands;
        left.retain(|command| !commands.contains(command));
        if !left.is_empty() {
            touches.push(touch(run, Change::CommandEnded));
            commands.extend(left);
        }
    }
    if commands.is_empty() {
        return Err(NOTHING_LEFT.into());
    }
    Ok(RouteOption {
        touches,
        ..end_commands(target.run, &commands)
    })
}

fn signal(process: Process, whole_tree: bool) -> Call {
    Call::Signal(SignalCall {
        process,
        whole_tree,
    })
}

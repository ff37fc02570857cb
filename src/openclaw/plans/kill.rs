//! Kill, which ends work, and dismiss, which retires what is already dead.

use super::messages;
use crate::model::plan::KILLED;
use crate::model::plan::{Call, Edit, Effect};
use crate::model::plan::{CannotPlan, PlanTarget, RouteOption, RouteOptions, touch};
use crate::model::{Code, Execution, Flaw, Row, Run, Task};
use crate::openclaw::relations;
use crate::openclaw::release::Feature;
use crate::support::text::count;

fn is_open(row: &Row) -> bool {
    let run = &row.run;
    let waiting = run.is_yielded() && run.completion.record.is_none();
    !row.superseded && run.flaw.is_none() && (run.is_unended() || waiting || run.lacks_record())
}

fn stop(run: &Run) -> Call {
    let task_id = run
        .task()
        .filter(|task| task.is_active())
        .map(|task| task.id.clone());
    let session = run.session.clone();
    // A cancel alone says ok and leaves the parent waiting.
    match run.lacks_record() {
        true => Call::SendAndAbort {
            session,
            task_id,
            message: messages::CANCELLED.into(),
        },
        false => Call::Stop {
            session,
            run_id: run.run_id.clone(),
            task_id,
        },
    }
}

pub(super) fn kill(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let PlanTarget {
        report, index, run, ..
    } = *target;
    let row = &report.rows[index];
    if row.code == Some(Code::StillWorking) {
        let effect = Effect::Idle {
            session: run.session.clone(),
        };
        let way = RouteOption {
            operations: vec![stop(run)],
            touches: vec![touch(run, "its turn is aborted")],
            risks: Vec::new(),
            effect,
        };
        return Ok(RouteOptions::new(
            Ok(way),
            Err("only a running gateway can abort a turn".into()),
        ));
    }
    // From the top, so that a dying child cannot wake its parent; a starved queue goes as one.
    let members = if row.code == Some(Code::QueueStarved) {
        report.same_fault_rows(index)
    } else {
        vec![index]
    };
    let members = members
        .into_iter()
        .chain(report.descendants(index, |_| true));
    let open: Vec<&Run> = members
        .filter(|&member| is_open(&report.rows[member]))
        .map(|member| report.run(member))
        .collect();
    let unfinal = (row.code == Some(Code::KillStuck) && !is_open(row)).then_some(run);
    if open.is_empty() && unfinal.is_none() {
        return Err("it has already ended, and so has everything under it".into());
    }
    let doomed: Vec<&Run> = unfinal.into_iter().chain(open).collect();
    let touches: Vec<_> = doomed.iter().map(|run| touch(run, KILLED)).collect();
    let effect = Effect::Stopped {
        ids: doomed.iter().map(|run| run.id.clone()).collect(),
    };
    let working = doomed
        .iter()
        .filter(|run| matches!(run.execution, Execution::Running { .. }))
        .count();
    let lost =
        (working > 0).then(|| format!("The work of {} is lost.", count(working, "running run")));

    let turns = doomed.iter().any(|run| run.lacks_record()).then(|| {
        "Only a turn can write a collector's record, so one is started in an agent that has tools, and aborted. \
         If the model answers first, the parent gets that reply as the result."
            .to_owned()
    });
    let misrecorded = (!report.context().has(Feature::FinalKills)).then(|| {
        "This release may record a killed run as ended well and announce it, which starts a turn \
         in its parent, even a killed one. A staged kill is final."
            .to_owned()
    });
    let live = match unfinal {
        Some(_) => Err("No call makes a kill final.".to_owned()),
        None => Ok(RouteOption {
            operations: doomed.iter().map(|run| stop(run)).collect(),
            touches: touches.clone(),
            risks: lost
                .iter()
                .cloned()
                .chain(turns)
                .chain(misrecorded)
                .collect(),
            effect: effect.clone(),
        }),
    };
    let sleeper = row
        .parent
        .map(|parent| report.run(parent))
        .filter(|parent| parent.is_yielded());
    let sleeper = sleeper.map(|parent| {
        format!(
            "The edit tells nobody, so {} may need a `resume` afterwards.",
            parent.name()
        )
    });
    let operations = doomed
        .iter()
        .map(|run| Edit::Kill { id: run.id.clone() })
        .collect();
    Ok(RouteOptions::new(
        live,
        Ok(RouteOption {
            operations,
            touches,
            risks: lost.into_iter().chain(sleeper).collect(),
            effect,
        }),
    ))
}

pub(super) fn dismiss(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let PlanTarget {
        report, index, run, ..
    } = *target;
    let (row, id) = (&report.rows[index], run.id.clone());
    if is_open(row) {
        return match row.finding {
            Some(_) => kill(target),
            None => Err("it is not dead; to end it, kill it".into()),
        };
    }
    let (mut operations, mut touches, mut risks) = (Vec::new(), Vec::new(), Vec::new());
    let mut add = |edit, run, change| {
        operations.push(edit);
        touches.push(touch(run, change));
    };
    match (run.flaw.as_deref(), row.code) {
        (Some(Flaw::Unreadable(_) | Flaw::Unloadable(_)), _) => {
            add(Edit::Delete { id: id.clone() }, run, "its row is deleted")
        }
        (Some(Flaw::Oversize(_)), _) => {
            add(Edit::Delete { id: id.clone() }, run, "its row is deleted");
            risks.push("Its record was not read, and may be that of a healthy run.".into());
        }
        (_, Some(Code::SchemaNotOffered | Code::SchemaRejected)) => {
            add(Edit::AcceptFailure { id: id.clone() }, run, "stays failed")
        }
        (Some(Flaw::TaskOnly), _) => add(
            Edit::CloseTasks { id: id.clone() },
            run,
            "its task is closed",
        ),
        _ if run.owes_result() || run.wake.is_some() || run.kill.is_some() || row.pending => {
            for member in report.same_fault_rows(index) {
                add(
                    Edit::Retire {
                        id: report.run(member).id.clone(),
                    },
                    report.run(member),
                    "retired",
                );
                if report.is_owed(member) {
                    risks.push(format!(
                        "The result of {} is never delivered; save it first with `show --result`.",
                        report.run(member).name()
                    ));
                }
            }
        }
        _ if run.tasks.iter().any(Task::is_active) => add(
            Edit::CloseTasks { id: id.clone() },
            run,
            "its task is closed",
        ),
        _ => return Err("it is settled; there is nothing to dismiss".into()),
    }
    let effect = Effect::Retired { id };
    let live = match run
        .task()
        .filter(|_| relations::takes_delivery_calls(report, index) && touches.len() == 1)
    {
        Some(task) => {
            let operations = vec![Call::DismissDelivery {
                task_id: task.id.clone(),
            }];
            let woken = run.wake.is_some().then(|| "Its wake goes on, and may yet take the result to the parent. Staging retires both.".to_owned());
            Ok(RouteOption {
                operations,
                touches: touches.clone(),
                risks: risks.iter().cloned().chain(woken).collect(),
                effect: effect.clone(),
            })
        }
        None => Err("No call retires this.".to_owned()),
    };
    Ok(RouteOptions::new(
        live,
        Ok(RouteOption {
            operations,
            touches,
            risks,
            effect,
        }),
    ))
}

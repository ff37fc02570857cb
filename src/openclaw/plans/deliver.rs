//! Redeliver and resume, which both get results to a requester that has not had them.

use super::{hurry, messages};
use crate::model::plan::RELAYED;
use crate::model::plan::{Call, Edit, Effect};
use crate::model::plan::{CannotPlan, PlanTarget, RouteOption, RouteOptions, touch};
use crate::model::{Code, Id, Role, Run};
use crate::openclaw::relations;
use crate::openclaw::release::Feature;

pub(super) const A_TURN: &str = "It costs a model turn in an agent that has tools.";

pub(super) fn redeliver(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let PlanTarget {
        report, index, run, ..
    } = *target;
    if run.collector().is_some() {
        return Err(
            "a collector delivers nothing; admit it, or nudge its parent with resume".into(),
        );
    }
    if !run.is_finished() {
        let waits = run.is_yielded() && report.children(index).any(|child| report.is_owed(child));
        return if waits {
            resume(target)
        } else {
            Err("it has no result to deliver yet".into())
        };
    }
    let batch: Vec<usize> = report
        .same_fault_rows(index)
        .into_iter()
        .filter(|&member| report.is_owed(member))
        .collect();
    if batch.is_empty() {
        return Err("it owes nothing; resume sends its result to its parent once more".into());
    }
    reachable(target)?;
    // 2026.9.6 accepts a retry and then fails it, and 2026.9.2 holds it behind a wake that is backing off.
    let retried = report.context().has(Feature::WorkingRetryCall)
        && run.wake.is_none()
        && relations::takes_delivery_calls(report, index);
    let live = match run.task().filter(|_| retried) {
        Some(task) => Ok(RouteOption {
            operations: vec![Call::RetryDelivery {
                task_id: task.id.clone(),
            }],
            touches: vec![touch(run, "delivered again")],
            risks: vec![format!("{A_TURN} The parent may see the result twice.")],
            effect: Effect::Delivered { id: run.id.clone() },
        }),
        None => relay(target, &run.requester, report.rows[index].parent, &batch),
    };
    Ok(RouteOptions::new(live, redrive(target, &batch)))
}

pub(super) fn resume(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let PlanTarget {
        report, index, run, ..
    } = *target;
    let row = &report.rows[index];
    if run.lacks_record() {
        return Err("nothing resumes a collector; admit it or kill it".into());
    }
    if run.is_yielded() && run.collector().is_none() {
        if report.has_work_below(index) {
            return Err("its children are still working, so it would report early".into());
        }
        let children: Vec<usize> = report
            .children(index)
            .filter(|&child| report.run(child).is_finished())
            .collect();
        let announced = children.iter().copied().filter(|&child| {
            report.run(child).role == Role::Announce && !report.run(child).is_killed()
        });
        let announced: Vec<usize> = announced.collect();
        let owed: Vec<usize> = announced
            .iter()
            .copied()
            .filter(|&child| report.is_owed(child))
            .collect();
        let offline = match redrive(target, if owed.is_empty() { &announced } else { &owed }) {
            Ok(way) if way.operations.is_empty() => Err("only a running gateway can resume a run that has no children's results to wake it; start the gateway, or admit or kill the run".into()),
            way => way,
        };
        return Ok(RouteOptions::new(
            relay(target, &run.session, Some(index), &children),
            offline,
        ));
    }
    if !run.is_finished() && run.completion.record.is_none() {
        return Err(
            "it has not yielded or finished, so there is nothing to resume or pass on".into(),
        );
    }
    if row.code == Some(Code::ParentBusy) {
        return Ok(RouteOptions::new(
            hurry::way(target),
            redrive(target, &[index]),
        ));
    }
    if report.is_owed(index) {
        return redeliver(target);
    }
    reachable(target)?;
    let offline = Err("only a running gateway can nudge a parent; start it first".into());
    Ok(RouteOptions::new(
        Ok(relay(target, &run.requester, row.parent, &[index])?),
        offline,
    ))
}

fn reachable(target: &PlanTarget) -> Result<(), String> {
    match relations::requester_gone(target.report, target.index) {
        Some(gone) => Err(format!(
            "its requester {gone}; save the result with `show --result`, then dismiss it"
        )),
        None => Ok(()),
    }
}

/// Sends the children's results to a session in a message of our own. `owner` is the run there.
fn relay(
    target: &PlanTarget,
    session: &Id,
    owner: Option<usize>,
    children: &[usize],
) -> Result<RouteOption<Call>, String> {
    let report = target.report;
    let result_of = |&child: &usize| {
        Ok((
            report.run(child),
            (target.details)(report.run(child))?.result,
        ))
    };
    let results = children
        .iter()
        .map(result_of)
        .collect::<Result<Vec<(&Run, _)>, String>>()?;
    let mut operations = vec![Call::Send {
        session: session.clone(),
        message: messages::results(&results),
    }];
    let mut touches: Vec<_> = results.iter().map(|(run, _)| touch(run, RELAYED)).collect();
    let mut risks = vec![format!("{A_TURN} It may see a result twice.")];
    // Left suspended, the row would go on counting as pending for every ancestor.
    let suspended = children
        .iter()
        .filter(|&&child| relations::takes_delivery_calls(report, child));
    operations.extend(
        suspended
            .filter_map(|&child| report.run(child).task())
            .map(|task| Call::DismissDelivery {
                task_id: task.id.clone(),
            }),
    );

    let left_open = |&child: &usize| {
        report.rows[child].pending && !relations::takes_delivery_calls(report, child)
    };
    if owner.is_some() && children.iter().any(left_open) {
        risks.push("No call closes the child's row. If its lead goes on waiting for it, that is `cleanup-stuck`, which takes an edit; staging avoids it.".into());
    }

    let effect = match owner
        .map(|owner| report.run(owner))
        .filter(|owner| owner.ending().is_some())
    {
        Some(owner) => {
            touches.push(touch(owner, "resumed"));
            if results.iter().any(|(run, _)| run.attempts().is_inherited()) {
                risks.push(format!(
                    "This release will suspend the delivery of {} too; redeliver that next.",
                    owner.name()
                ));
            }
            risks.extend(owner.is_finished().then(|| {
                format!(
                    "{} has finished; it runs again, and reports again.",
                    owner.name()
                )
            }));
            Effect::Resumed {
                id: owner.id.clone(),
                run_id: owner.run_id.clone(),
            }
        }
        None => Effect::Heard {
            session: session.clone(),
            text: results
                .first()
                .map_or(&target.run.id, |(run, _)| &run.id)
                .to_string(),
        },
    };
    Ok(RouteOption {
        operations,
        touches,
        risks,
        effect,
    })
}

fn redrive(target: &PlanTarget, children: &[usize]) -> Result<RouteOption<Edit>, String> {
    let runs: Vec<&Run> = children
        .iter()
        .map(|&child| target.report.run(child))
        .collect();
    if runs.iter().any(|run| run.attempts().is_inherited()) {
        return Err("this release suspends a delivery that it inherited from an older one again at once; start the gateway and redeliver then, which sends the result in a message".into());
    }
    Ok(RouteOption {
        operations: runs.iter().map(|run| Edit::Redrive { id: run.id.clone() }).collect(),
        touches: runs.iter().map(|run| touch(run, "delivered at the next start")).collect(),
        risks: vec!["The gateway must start within 30 minutes of the edit. The parent may see a result twice.".into()],
        effect: Effect::Redriven { ids: runs.iter().map(|run| run.id.clone()).collect() },
    })
}

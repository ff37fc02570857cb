//! Cutting short a requester's turn, so that the result behind it gets through.

use super::deliver::A_TURN;
use super::messages;
use crate::model::plan::{Call, Effect};
use crate::model::plan::{PlanTarget, RouteOption, touch};
use crate::openclaw::release::Feature;

pub(super) fn way(target: &PlanTarget) -> Result<RouteOption<Call>, String> {
    let PlanTarget {
        report, index, run, ..
    } = *target;
    let (session, message) = (run.requester.clone(), messages::HURRY.into());
    let mut touches = vec![touch(run, "delivered")];
    let mut risks = vec![format!(
        "It cuts short the turn that the parent is in. {A_TURN}"
    )];
    let Some(parent) = report.rows[index].parent.map(|parent| report.run(parent)) else {
        return Ok(RouteOption {
            operations: vec![Call::Steer { session, message }],
            touches,
            risks,
            effect: Effect::Delivered { id: run.id.clone() },
        });
    };
    if parent.collector().is_some() {
        return Err("its parent is a collector, which an abort would end for good".into());
    }
    touches.push(touch(parent, "aborted, then revived"));
    risks.push("The abort ends the parent. If the result does not revive it, a message does, for a second turn. Should that fail, or this remedy be cut off, it stays killed until its session is sent a message.".into());
    if report.context().has(Feature::AbortLeavesWake) {
        risks.push("A wake for the aborted turn may stay, as a harmless `wake-stuck`, until the gateway's next start.".into());
    }
    Ok(RouteOption {
        // A message that goes with the abort races the result, and the sub-agent can then end in an error.
        operations: vec![Call::Interrupt { session, message }],
        touches,
        risks,
        effect: Effect::Hurried {
            id: run.id.clone(),
            parent: parent.id.clone(),
            run_id: parent.run_id.clone(),
        },
    })
}

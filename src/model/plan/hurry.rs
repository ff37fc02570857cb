//! Cutting short a requester's turn, so that the result behind it gets through.

use super::deliver::A_TURN;
use super::effect::has_ended_as;
use super::planner::{Target, Way, touch};
use super::{Call, Effect, Step, messages};
use crate::model::{Dialect, Report};

pub(super) fn way(target: &Target) -> Result<Way<Call>, String> {
    let Target {
        report, index, run, ..
    } = *target;
    let (session, message) = (run.requester.clone(), messages::HURRY.into());
    let mut touches = vec![touch(run, "delivered")];
    let mut risks = vec![format!(
        "It cuts short the turn that the parent is in. {A_TURN}"
    )];
    let Some(parent) = report.rows[index].parent.map(|parent| report.run(parent)) else {
        return Ok(Way {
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
    if report.context().dialect == Dialect::Continuation {
        risks.push("A wake for the aborted turn may stay, as a harmless `wake-stuck`, until the gateway's next start.".into());
    }
    Ok(Way {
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

impl Step {
    /// What its calls bring about. That is all of its effect, unless it takes a `sequel`.
    pub fn first_effect(&self) -> Effect {
        match &self.effect {
            Effect::Hurried { id, .. } => Effect::Delivered { id: id.clone() },
            effect => effect.clone(),
        }
    }

    /// The message that revives a parent whom it has aborted. On 2026.9.2 the result itself does that.
    pub fn sequel(&self, report: &Report) -> Option<Self> {
        let ([Call::Interrupt { session, message }], Effect::Hurried { parent, run_id, .. }) =
            (&self.calls[..], &self.effect)
        else {
            return None;
        };
        has_ended_as(report, parent, run_id).then(|| Self {
            calls: vec![Call::Send {
                session: session.clone(),
                message: message.clone(),
            }],
            effect: Effect::Resumed {
                id: parent.clone(),
                run_id: run_id.clone(),
            },
            ..self.clone()
        })
    }
}

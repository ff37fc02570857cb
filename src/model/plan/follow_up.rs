//! The second half of a step that aborts a parent's turn and must then revive the parent.

use super::effect::has_ended_as;
use super::{Call, Effect, Step};
use crate::model::Report;

impl Step {
    /// What its calls bring about. That is all of its effect, unless it takes a `follow_up_step`.
    pub fn first_effect(&self) -> Effect {
        match &self.effect {
            Effect::Hurried { id, .. } => Effect::Delivered { id: id.clone() },
            effect => effect.clone(),
        }
    }

    /// The message that revives a parent whom it has aborted. On 2026.9.2 the result itself does that.
    pub fn follow_up_step(&self, report: &Report) -> Option<Self> {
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

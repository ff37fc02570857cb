//! Aborts a parent's turn, so that the result that waits behind the turn is delivered.

use super::messages::{self, TURN_RISK};
use crate::model::Run;
use crate::model::detail::SessionRouting;
use crate::model::plan::native::openclaw::GatewayCall;
use crate::model::plan::{Call, Change, Effect, PlanTarget, RouteOption, touch};
use crate::runtimes::openclaw::release::Feature;
use crate::runtimes::openclaw::run_fields::RunFields;

pub(super) fn option(target: &PlanTarget) -> Result<RouteOption<Call>, String> {
    match target.report.parent_run(target.index) {
        Some(parent) => interrupt_sub_agent(target, parent),
        None => steer_top_level_session(target),
    }
}

fn abort_risk() -> String {
    format!("It cuts short the turn that the parent is in. {TURN_RISK}")
}

fn steer_top_level_session(target: &PlanTarget) -> Result<RouteOption<Call>, String> {
    let run = target.run;
    let mut routing = SessionRouting::default();
    if target.prefers_calls {
        routing = (target.details)(run)?.parent;
    }
    let steer = GatewayCall::Steer {
        session: run.requester.clone(),
        message: messages::turn_was_cut_short(),
        routing: routing.clone(),
    }
    .into();
    let mut risks = vec![abort_risk()];
    if let Some(chat) = routing.chat {
        risks.push(format!(
            "The gateway is asked to send the parent's reply to the chat {} on {}, but no call that cuts a turn short confirms it. If nothing arrives there, run `resume` again.",
            chat.to, chat.channel
        ));
    }
    Ok(RouteOption {
        operations: vec![steer],
        touches: vec![touch(run, Change::Delivered)],
        risks,
        effect: Effect::Delivered { id: run.id.clone() },
    })
}

fn interrupt_sub_agent(target: &PlanTarget, parent: &Run) -> Result<RouteOption<Call>, String> {
    let run = target.run;
    if parent.collector().is_some() {
        return Err("its parent is a collector, which an abort would end for good".into());
    }
    let mut risks = vec![
        abort_risk(),
        "The abort ends the parent. If the result does not revive it, a message does, for a second turn.".into(),
    ];
    if target.report.context().has(Feature::AbortLeavesWake) {
        risks.push("A wake for the aborted turn may stay, as a harmless `wake-stuck`, until the gateway's next start.".into());
    }
    // A message that is sent with the abort races the result, and the parent can then end in an error.
    let interrupt = GatewayCall::Interrupt {
        session: run.requester.clone(),
        run_id: parent.run_id.clone(),
        work_session: parent.openclaw().work_session.clone(),
        message: messages::turn_was_cut_short(),
    }
    .into();
    Ok(RouteOption {
        operations: vec![interrupt],
        touches: vec![
            touch(run, Change::Delivered),
            touch(parent, Change::AbortedAndRevived),
        ],
        risks,
        effect: Effect::ParentRevived {
            id: run.id.clone(),
            parent: parent.id.clone(),
            run_id: parent.run_id.clone(),
        },
    })
}

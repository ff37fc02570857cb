//! Send: gives the operator's message to a running child, which goes on under the same id.

use super::controller;
use crate::model::Execution;
use crate::model::plan::native::openclaw::GatewayCall;
use crate::model::plan::notices;
use crate::model::plan::{
    CannotPlan, Change, Effect, PlanTarget, RouteOption, RouteOptions, touch,
};
use crate::runtimes::openclaw::release::Feature;

pub(super) fn options(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let run = target.run;
    match run.execution {
        Execution::Running { .. } => {}
        Execution::Queued => {
            return Err("it has not started yet; send the message once it runs".into());
        }
        Execution::Ended(_) => {
            return Err(
                "it has ended, and a message would overwrite its result; if it failed, retry it"
                    .into(),
            );
        }
        _ => return Err("it is not running, so it has no turn to take the message".into()),
    }
    if !target.report.context().has(Feature::SteerTool) {
        return Err("this release has no call that gives a running child a message without aborting its turn; OpenClaw 2026.9.6 added one".into());
    }
    if target.report.context().has(Feature::SteerToolForbidden) {
        return Err("the gateway's config forbids the only safe call: add \"sessions_send\" to gateway.tools.allow".into());
    }
    // The monitor asks which routes are open before the operator types a message.
    let text = if target.routes_only {
        ""
    } else {
        target.intent.checked_message()?
    };
    let (controller, controller_agent) = controller::of(target, run);
    let live = RouteOption {
        operations: vec![GatewayCall::Inject {
            session: run.session.clone(),
            message: notices::instruction(text),
            controller,
            controller_agent,
        }.into()],
        touches: vec![touch(run, Change::Messaged)],
        risks: vec![
            "The child reads the message when its current tool or model call returns. If that takes over 30 seconds, OpenClaw drops the message.".into(),
        ],
        effect: Effect::MessageReceived {
            session: run.session.clone(),
            text: notices::INSTRUCTION_OPENING.into(),
            reply_to_chat: false,
        },
    };
    let offline = "only a running gateway can take a message; it cannot be staged";
    Ok(RouteOptions::new(Ok(live), Err(offline.into())))
}

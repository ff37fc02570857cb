//! The remedies of programs that people run in a terminal, which have no gateway.
//!
//! Such a runtime implements [`SessionControl`], and answers `Runtime::route_options` with
//! [`route_options`].

mod control;
mod dismiss;
mod kill;
mod redeliver;
#[cfg(test)]
mod tests;

pub use control::{MessageRoute, SessionControl};
pub use kill::{end_command_or_session, end_commands, family, stop_runs};

use super::change::{Change, touch};
use super::effect::Effect;
use super::notices;
use super::operation::Call;
use super::options::{CannotPlan, PlanTarget, RouteOption, RouteOptions};
use crate::model::Run;
use crate::model::action::Action;

pub fn route_options(
    control: &dyn SessionControl,
    target: &PlanTarget,
) -> Result<RouteOptions, CannotPlan> {
    let option = choose(control, target)?;
    Ok(RouteOptions::new(
        Ok(option),
        Err("its files are not edited".into()),
    ))
}

fn choose(control: &dyn SessionControl, target: &PlanTarget) -> Result<RouteOption<Call>, String> {
    let action = target.intent.action;
    match action {
        Action::Dismiss => return dismiss::plan(target),
        Action::Redeliver => redeliver::check(target.report, target.index)?,
        Action::Kill | Action::Send => {}
        Action::Admit | Action::Resume | Action::Retry => return Err(not_offered(target)),
    }
    if action == Action::Kill && !kill::family(target).any(Run::is_live) {
        return kill::end_leftovers(target);
    }
    if let Some(why) = control.refusal(target.report, target.index, action) {
        return Err(why);
    }
    match action {
        _ if target.routes_only => Ok(control::placeholder(target)),
        Action::Redeliver => redeliver::plan(control, target),
        Action::Kill => control.kill(target, &(target.details)(target.run)?.control),
        _ => send(control, target),
    }
}

fn send(control: &dyn SessionControl, target: &PlanTarget) -> Result<RouteOption<Call>, String> {
    let message = notices::instruction(target.intent.checked_message()?);
    let route = control::checked_route(control, target, target.index, message)?;
    Ok(RouteOption {
        operations: route.calls,
        touches: vec![touch(target.run, Change::Messaged)],
        risks: route.risks,
        effect: Effect::MessageReceived {
            session: target.run.session.clone(),
            text: notices::INSTRUCTION_OPENING.into(),
            reply_to_chat: false,
        },
    })
}

fn not_offered(target: &PlanTarget) -> String {
    let why = match target.intent.action {
        Action::Retry => "only its parent can start it again, so ask for that in its session",
        Action::Admit => "it has no record to write; `unstrand redeliver` passes on its result",
        _ => {
            "`unstrand redeliver` wakes a parent with its result, and `unstrand send` with a message"
        }
    };
    let workspace = target.run.workspace.as_ref();
    match workspace.and_then(|workspace| workspace.resume_command.as_ref()) {
        Some(command) => format!("{why}. If the session is closed, `{command}` opens it"),
        None => why.into(),
    }
}

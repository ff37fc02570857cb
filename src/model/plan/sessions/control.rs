//! What a runtime says about its own remedies.

use crate::model::Report;
use crate::model::action::Action;
use crate::model::plan::effect::Effect;
use crate::model::plan::message::AgentMessage;
use crate::model::plan::operation::Call;
use crate::model::plan::options::{PlanTarget, RouteOption};
use crate::model::process::ControlFacts;

/// Each error says why not, and what a person can type instead.
pub trait SessionControl {
    /// Why `redeliver`, `send`, or the `kill` of a live run cannot work on this row. The screen
    /// offers an action by this answer, so it looks only at the report.
    fn refusal(&self, report: &Report, index: usize, action: Action) -> Option<String>;

    /// The row that `redeliver` gives this row's result to. By default that is its parent.
    fn recipient(&self, report: &Report, index: usize) -> Option<usize> {
        report.index_of(&report.run(index).requester)
    }

    /// The results for one parent are divided into messages of at most this size.
    fn max_message_bytes(&self) -> usize {
        usize::MAX
    }

    /// How a message reaches the model of the row `recipient`. Its facts come from `target.details`.
    fn message_route(
        &self,
        target: &PlanTarget,
        recipient: usize,
        message: AgentMessage,
    ) -> Result<MessageRoute, String>;

    /// Stops a run and all under it, of which at least one is live. A program that cannot stop one
    /// child calls `end_command_or_session`.
    fn kill(&self, target: &PlanTarget, facts: &ControlFacts) -> Result<RouteOption<Call>, String>;
}

#[derive(Default)]
pub struct MessageRoute {
    pub calls: Vec<Call>,
    /// The plan already says that a turn is paid for, and which commands run in which folder.
    pub risks: Vec<String>,
    /// The turn that the message starts can only read it.
    pub has_no_tools: bool,
}

/// The runtime's route, with the risks that every route has.
pub(super) fn checked_route(
    control: &dyn SessionControl,
    target: &PlanTarget,
    recipient: usize,
    message: AgentMessage,
) -> Result<MessageRoute, String> {
    let mut route = control.message_route(target, recipient, message)?;
    let name = target.report.run(recipient).name();
    let tools = if route.has_no_tools {
        "no tool that acts"
    } else {
        "tools"
    };
    let mut risks = vec![format!(
        "It costs a paid model turn in {name}, with {tools}."
    )];
    for call in &route.calls {
        if let Call::Command(command) = call {
            command.check_size()?;
            let folder = command.folder.as_deref().unwrap_or("your home directory");
            risks.push(format!("It runs `{}` in {folder}.", command.describe()));
        }
    }
    route.risks.splice(0..0, risks);
    Ok(route)
}

/// The answer for a caller that only asks whether the action is possible.
pub(super) fn placeholder(target: &PlanTarget) -> RouteOption<Call> {
    RouteOption {
        operations: Vec::new(),
        touches: Vec::new(),
        risks: Vec::new(),
        effect: Effect::Stopped {
            ids: vec![target.run.id.clone()],
        },
    }
}

//! The remedies for Hermes. It takes no input from outside while it runs, so a result reaches a
//! parent only through a Hermes that we start.

use serde::{Deserialize, Serialize};

use crate::model::plan::MAX_ARGUMENT_BYTES;
use crate::model::plan::sessions::{self, MessageRoute, SessionControl};
use crate::model::plan::{
    Action, AgentMessage, Call, CommandCall, Edit, PlanTarget, RouteOption, notices,
};
use crate::model::process::ControlFacts;
use crate::model::{DeliveryStatus, Id, Liveness, Receipt, Report, Run};

const NO_INPUT: &str = "Hermes takes no input from outside while it runs";

/// Hermes stores no session's `-t`, so only a turn with no tool is sure to have no wider permission
/// than its session had. This toolset has no tool of its own.
const EMPTY_TOOLSET: &str = "context_engine";

/// These variables would give the turn more than its session had, or tie it to another session.
const REMOVED_VARIABLES: [&str; 5] = [
    "HERMES_YOLO_MODE",
    "HERMES_ACCEPT_HOOKS",
    "HERMES_KANBAN_TASK",
    "HERMES_TUI",
    "TERMINAL_CWD",
];

/// What `ControlFacts::native` holds for Hermes.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HermesFacts {
    /// The start of a command for this home, and the variable that names the home.
    pub command: Vec<String>,
    pub home_variable: (String, String),
    /// No Hermes runs on this home, so its database can be edited.
    pub is_down: bool,
    pub has_gateway: bool,
    pub is_owned_by_gateway: bool,
    /// The run's Hermes was started for one task.
    pub is_one_shot: bool,
    /// The run is a chat that the gateway would go on with.
    pub is_open_chat: bool,
    /// The run's batch has a row, which Hermes has yet to deliver.
    pub is_batch_pending: bool,
}

pub struct HermesControl;

impl SessionControl for HermesControl {
    fn refusal(&self, report: &Report, index: usize, action: Action) -> Option<String> {
        let run = report.run(index);
        if action == Action::Kill {
            return None;
        }
        if action == Action::Send && !run.is_session() {
            return Some("Hermes gives a sub-agent no input; tell its parent, or kill it".into());
        }
        let session = report.run(report.session_of(index)?);
        let resume_command = resume_command(session);
        let is_written = report.context().receipts.get(&run.id) == Some(&Receipt::Unanswered);
        let is_closed = session.process == Liveness::Gone;
        if is_closed && resume_command.is_some() {
            let is_in_memory = run.delivery.status == DeliveryStatus::Pending
                && run.process != Liveness::Gone
                && !is_written;
            return is_in_memory.then(|| {
                format!(
                    "{NO_INPUT}; type `/resume {}` in the terminal that started it",
                    session.id
                )
            });
        }
        if is_closed && action == Action::Redeliver && !is_written {
            return None;
        }
        let place = resume_command.map_or("chat", |_| "terminal");
        Some(match action {
            Action::Send => format!("{NO_INPUT}; type the message in its {place}"),
            _ if is_written => format!(
                "{NO_INPUT}; type any message in its {place}, and its model reads the result"
            ),
            _ if run.delivery.status == DeliveryStatus::Pending
                && run.attempts().last_error.is_none() =>
            {
                "Hermes hands over the result by itself, once its parent is not in a turn".into()
            }
            _ => format!(
                "{NO_INPUT}; paste what `unstrand show --result {}` prints in its {place}",
                run.id
            ),
        })
    }

    /// A sub-agent cannot be resumed, so the results of its own children go to the session.
    fn recipient(&self, report: &Report, index: usize) -> Option<usize> {
        report.session_of(index)
    }

    fn max_message_bytes(&self) -> usize {
        MAX_ARGUMENT_BYTES
    }

    fn message_route(
        &self,
        target: &PlanTarget,
        recipient: usize,
        message: AgentMessage,
    ) -> Result<MessageRoute, String> {
        let session = target.report.run(recipient);
        let facts = facts_of(target, session)?;
        let ids = notices::relayed_ids(message.as_str());
        let relayed: Vec<&Run> = ids.iter().filter_map(|id| target.report.find(id)).collect();
        match resume_command(session) {
            Some(_) => resume(target, session, &facts, &relayed, message),
            None => start_gateway(target, &facts, &relayed),
        }
    }

    fn kill(&self, target: &PlanTarget, facts: &ControlFacts) -> Result<RouteOption<Call>, String> {
        const STOP: &str =
            "`/stop`, typed in its terminal, stops the sub-agents and keeps the session";
        let mut option =
            sessions::end_command_or_session(target, facts, decode(facts).is_one_shot)?;
        let ends_owner = |call: &Call| matches!(call, Call::Signal(signal) if !signal.whole_tree);
        if option.operations.iter().any(ends_owner) {
            option.risks.push(if decode(facts).is_owned_by_gateway {
                "That is the gateway, so all its chats and scheduled jobs stop until it is started again. `/new` in the chat stops only that chat's sub-agents.".into()
            } else {
                format!("{STOP}.")
            });
        }
        Ok(option)
    }
}

/// Runs one turn in a closed session, with the message as its prompt.
fn resume(
    target: &PlanTarget,
    session: &Run,
    facts: &HermesFacts,
    relayed: &[&Run],
    message: AgentMessage,
) -> Result<MessageRoute, String> {
    let typed = resume_command(session).unwrap_or_default();
    let folder = session.project().ok_or_else(|| {
        format!(
            "Hermes has not stored the session's folder, so open the session there with `{typed}`"
        )
    })?;
    let mut route = MessageRoute {
        has_no_tools: true,
        ..MessageRoute::default()
    };
    route.risks.push(format!(
        "The model of your Hermes config can reply, and cannot act. To go on with the work, use `{typed}`."
    ));
    let mut pending = Vec::new();
    for run in relayed {
        if facts_of(target, run)?.is_batch_pending {
            pending.push(*run);
        }
    }
    let would_repeat = pending
        .iter()
        .any(|run| run.delivery.status == DeliveryStatus::Pending);
    match why_not_edited(target.report, facts) {
        _ if pending.is_empty() => {}
        None => {
            route.calls.push(edit(&pending, |id| Edit::Dismiss { id }));
            route.risks.push(
                "First its batch is marked as delivered in state.db, with Hermes locked out, so that no later resume repeats the result. `unstrand undo` takes that edit back.".into(),
            );
        }
        Some(why) if would_repeat => {
            return Err(format!(
                "`{typed}`, with nothing typed, delivers it. We would have to edit its batch to keep Hermes from delivering it again, and {why}"
            ));
        }
        Some(_) => route.risks.push(
            "The session's next resume is still told that the batch's outcome is unknown.".into(),
        ),
    }
    let id = &session.id;
    let arguments = ["chat", "-Q", "-t", EMPTY_TOOLSET, "--resume", id, "-q"];
    route.calls.push(Call::Command(CommandCall {
        folder: Some(folder.into()),
        message: Some(message),
        ..command(facts, &arguments)
    }));
    Ok(route)
}

/// A chat goes on only in the gateway, which delivers the pending batches when it starts.
fn start_gateway(
    target: &PlanTarget,
    facts: &HermesFacts,
    relayed: &[&Run],
) -> Result<MessageRoute, String> {
    if !facts.is_open_chat {
        return Err(
            "its session has ended, and was not a terminal's, so it cannot be resumed".into(),
        );
    }
    if facts.has_gateway {
        return Err(NO_INPUT.into());
    }
    if relayed.iter().any(|run| run.attempts().queue_id.is_none()) {
        return Err(
            "the gateway delivers only a batch that has a row, and its batch has none".into(),
        );
    }
    let mut route = MessageRoute::default();
    let mut lost = relayed.to_vec();
    lost.retain(|run| run.delivery.status != DeliveryStatus::Pending);
    if !lost.is_empty() {
        if let Some(why) = why_not_edited(target.report, facts) {
            return Err(format!("its batch needs an edit, and {why}"));
        }
        route
            .calls
            .push(edit(&lost, |id| Edit::RequeueDelivery { id }));
        route.risks.push(
            "First the children's results are written into their batch in state.db, with Hermes locked out. `unstrand undo` takes that edit back until the gateway has read it.".into(),
        );
    }
    route
        .calls
        .push(Call::Command(command(facts, &["gateway", "run"])));
    route.risks.push(
        "The gateway then keeps running, outside any service manager, and serves all its chats and scheduled jobs. `hermes gateway stop` ends it.".into(),
    );
    Ok(route)
}

fn command(facts: &HermesFacts, arguments: &[&str]) -> CommandCall {
    let mut call = CommandCall::new(arguments);
    call.argv.splice(0..0, facts.command.iter().cloned());
    let removed = REMOVED_VARIABLES.iter().map(|&name| (name.into(), None));
    let (name, home) = facts.home_variable.clone();
    call.variables = removed.chain([(name, Some(home))]).collect();
    call.runs_turn = true;
    call
}

fn edit(runs: &[&Run], edit_of: fn(Id) -> Edit) -> Call {
    Call::Edit {
        edits: runs.iter().map(|run| edit_of(run.id.clone())).collect(),
    }
}

fn why_not_edited(report: &Report, facts: &HermesFacts) -> Option<String> {
    let is_running = (!facts.is_down).then(|| "another Hermes is running on this home".into());
    report.context().edits_refused.clone().or(is_running)
}

fn resume_command(session: &Run) -> Option<&str> {
    session.workspace.as_ref()?.resume_command.as_deref()
}

fn facts_of(target: &PlanTarget, run: &Run) -> Result<HermesFacts, String> {
    Ok(decode(&(target.details)(run)?.control))
}

fn decode(facts: &ControlFacts) -> HermesFacts {
    HermesFacts::deserialize(&facts.native).unwrap_or_default()
}

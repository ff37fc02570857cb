//! The remedies of Claude Code: its socket, `--resume`, `claude stop`, signals and our hooks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::rules::{self, HELD_BY_PANEL};
use crate::model::plan::Action;
use crate::model::plan::sessions::{self, MessageRoute, SessionControl};
use crate::model::plan::{
    AgentMessage, Call, Change, CommandCall, NativeCall, PlanTarget, RouteOption,
};
use crate::model::process::ControlFacts;
use crate::model::{DeliveryStatus, Liveness, Receipt, Report, Run};

/// The name in `Context::features` that says that our hooks are installed.
pub const HOOKS_FEATURE: &str = "hooks";
/// Claude Code gives the model only the start of a hook's longer text.
pub const MAX_HOOK_BYTES: usize = 10_000;
/// This only lists the session's own tasks. A history that holds calls needs a tool to be defined.
const HARMLESS_TOOL: &str = "TaskList";
const SKIPS_PERMISSIONS: &str = "bypassPermissions";

pub struct ClaudeControl;

/// What a plan needs to know about a run's session.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionFacts {
    pub has_socket: bool,
    /// `claude -p` runs the session.
    pub is_one_shot: bool,
    pub permission_mode: Option<String>,
    /// The id of a background session.
    pub job: Option<String>,
    /// The changes to our environment with which `claude` uses this home.
    pub variables: BTreeMap<String, Option<String>>,
}

/// The `arguments` of our native calls.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ClaudeCall {
    /// Writes the message to the socket of a live session.
    Post,
    /// Has our hook give the message to one sub-agent. With no message, the hook stops that agent.
    OrderHook,
}

impl SessionControl for ClaudeControl {
    fn refusal(&self, report: &Report, index: usize, action: Action) -> Option<String> {
        let run = report.run(index);
        match action {
            Action::Redeliver => {
                let Some(session) = self.recipient(report, index) else {
                    return Some("its session is gone".into());
                };
                cannot_redeliver(report, index).or_else(|| cannot_reach(report.run(session)))
            }
            Action::Send if has_own_process(run) => cannot_reach(run),
            Action::Send if !run.is_live() => Some(
                "only its parent can continue it, so ask for that in its session, or `unstrand send` that to the session".into(),
            ),
            Action::Send if !report.context().has(HOOKS_FEATURE) => Some(
                "Claude Code takes no input for one sub-agent. `unstrand hooks install` adds that; or ask its parent to pass the message on".into(),
            ),
            _ => None,
        }
    }

    /// Nothing outside reaches a lead, so its session takes the results of its children.
    fn recipient(&self, report: &Report, index: usize) -> Option<usize> {
        let mut leads = report.ancestors(index);
        leads
            .find(|&lead| has_own_process(report.run(lead)))
            .or_else(|| report.session_of(index))
    }

    fn message_route(
        &self,
        target: &PlanTarget,
        recipient: usize,
        message: AgentMessage,
    ) -> Result<MessageRoute, String> {
        let run = target.report.run(recipient);
        if !has_own_process(run) {
            if message.as_str().len() > MAX_HOOK_BYTES {
                return Err(format!("a hook can pass on only {MAX_HOOK_BYTES} bytes"));
            }
            return Ok(MessageRoute {
                calls: vec![order_hook(run, Some(message))],
                risks: vec!["Our hook hands it over at the sub-agent's next tool call, or at the end of the one that is open.".into()],
                ..MessageRoute::default()
            });
        }
        let facts = session_facts(&(target.details)(run)?.control);
        match run.process {
            Liveness::Gone => resume(run, facts, message),
            _ => post(run, &facts, message),
        }
    }

    fn kill(&self, target: &PlanTarget, facts: &ControlFacts) -> Result<RouteOption<Call>, String> {
        let run = target.run;
        if !has_own_process(run) && target.report.context().has(HOOKS_FEATURE) {
            return stop_by_hook(target);
        }
        let SessionFacts {
            job,
            variables,
            is_one_shot,
            ..
        } = session_facts(facts);
        let mut option = sessions::end_command_or_session(target, facts, is_one_shot)?;
        if !has_own_process(run) {
            let hint = "After `unstrand hooks install`, one sub-agent can be stopped alone.";
            option.risks.push(hint.into());
        }
        let ends_session = option
            .touches
            .iter()
            .any(|touch| touch.change == Change::Killed);
        // The supervisor of a background session would start it again after a signal.
        if let Some(job) = job.filter(|_| ends_session) {
            let stop = CommandCall {
                variables,
                ..CommandCall::new(&["claude", "stop", &job])
            };
            option.risks.push(format!("It runs `{}`.", stop.describe()));
            option.operations = vec![Call::Command(stop)];
        }
        Ok(option)
    }
}

/// A teammate in a pane of its own is a session of Claude Code too.
fn has_own_process(run: &Run) -> bool {
    run.is_session() || run.session != run.id
}

fn session_facts(control: &ControlFacts) -> SessionFacts {
    serde_json::from_value(control.native.clone()).unwrap_or_default()
}

fn cannot_redeliver(report: &Report, index: usize) -> Option<String> {
    let run = report.run(index);
    let receipt = report.context().receipts.get(&run.run_id);
    let is_parent_at_work = report
        .find(&run.requester)
        .is_some_and(|parent| parent.is_live() && !parent.is_idle());
    let why = if rules::went_to_session(run) {
        "its session has the result, and only the session can continue its parent; ask for that there"
    } else if run.delivery.status == DeliveryStatus::Unknown {
        "its parent's transcript cannot be read, so its parent may have the result"
    } else if run.delivery.status != DeliveryStatus::Pending {
        return None;
    } else if run.attempts().last_error.as_deref() == Some(HELD_BY_PANEL) {
        "an open panel holds the result, and would hold our message too; press Esc in that terminal"
    } else if is_parent_at_work && receipt == Some(&Receipt::Unanswered) {
        "its parent's model is being asked with the result now"
    } else if is_parent_at_work {
        "Claude Code hands it over once its parent's open call has ended; Esc in that terminal ends the call"
    } else {
        return None;
    };
    Some(why.into())
}

fn cannot_reach(session: &Run) -> Option<String> {
    let why = if session.process == Liveness::Unknown {
        "its session may be running where we cannot see it, and a live session must never be resumed; use that session's own terminal"
    } else if session.flaw.is_some() && session.process == Liveness::Gone {
        "the transcript of its session cannot be read, so that session is not resumed"
    } else {
        return None;
    };
    Some(why.into())
}

fn native(call: ClaudeCall, what: &str, run: &Run, message: Option<AgentMessage>) -> Call {
    Call::Native(NativeCall {
        what: what.into(),
        session: run.session.clone(),
        message,
        arguments: json!(call),
    })
}

fn order_hook(run: &Run, message: Option<AgentMessage>) -> Call {
    native(
        ClaudeCall::OrderHook,
        "leave an order for our hook",
        run,
        message,
    )
}

fn post(run: &Run, facts: &SessionFacts, message: AgentMessage) -> Result<MessageRoute, String> {
    if !facts.has_socket {
        return Err(
            "the session is live and has no socket, so it takes input only in its own terminal"
                .into(),
        );
    }
    let mut risks = vec![
        "It goes to the live session's socket. The model is told that another session sent it, and it waits behind an open command, question or panel.".into(),
    ];
    if facts.permission_mode.as_deref() == Some(SKIPS_PERMISSIONS) {
        risks.push("This session skips permissions, so Claude Code holds the message until a person accepts it there, unless `crossSessionInbound` is `accept`.".into());
    }
    let what = "write the message to the session's socket";
    Ok(MessageRoute {
        calls: vec![native(ClaudeCall::Post, what, run, Some(message))],
        risks,
        ..MessageRoute::default()
    })
}

/// No file has the flags that limited the session, such as `--disallowedTools`. So only a turn with
/// no hooks and no tool that acts is sure to have no wider permission than the session had.
fn resume(run: &Run, facts: SessionFacts, message: AgentMessage) -> Result<MessageRoute, String> {
    let folder = run.project().ok_or("the session's folder is not known")?;
    let mode = facts
        .permission_mode
        .as_deref()
        .filter(|&mode| mode != SKIPS_PERMISSIONS);
    let words = [
        "claude",
        "--print",
        "--resume",
        &run.session,
        "--permission-mode",
        mode.unwrap_or("default"),
        "--tools",
        HARMLESS_TOOL,
        "--strict-mcp-config",
        "--settings",
        r#"{"disableAllHooks":true}"#,
    ];
    let command = CommandCall {
        folder: Some(folder.into()),
        variables: facts.variables,
        message: Some(message),
        reads_stdin: true,
        runs_turn: true,
        ..CommandCall::new(&words)
    };
    let workspace = run.workspace.as_ref();
    let by_hand = workspace.and_then(|workspace| workspace.resume_command.as_deref());
    Ok(MessageRoute {
        calls: vec![Call::Command(command)],
        risks: Vec::from_iter(by_hand.map(|command| {
            format!(
                "Its only tool is {HARMLESS_TOOL}, so the model can reply, and cannot act. To go on with the work, use `{command}`."
            )
        })),
        has_no_tools: true,
    })
}

/// Stops the sub-agent and those under it. The hook runs only at a tool call, so open commands are ended too.
fn stop_by_hook(target: &PlanTarget) -> Result<RouteOption<Call>, String> {
    let is_open = |run: &&Run| run.is_live() || run.is_yielded();
    let stopped = Vec::from_iter(sessions::family(target).filter(is_open));
    let mut operations = Vec::from_iter(stopped.iter().map(|run| order_hook(run, None)));
    let mut risks = Vec::new();
    for run in &stopped {
        let commands = sessions::end_commands(run, &(target.details)(run)?.control.commands);
        operations.extend(commands.operations);
        risks.extend(commands.risks);
    }
    risks.push(
        "Our hook stops only this sub-agent and those under it, each at its next tool call. A parent is told that its child finished, with no result, which costs a model turn.".into(),
    );
    Ok(sessions::stop_runs(&stopped, operations, risks))
}

//! How a message reaches a thread, and how a thread is stopped. Both depend on what runs it.

use serde_json::{Value, json};

use super::facts::{Program, ThreadFacts};
use crate::model::plan::notices::{self, ChildResult};
use crate::model::plan::sessions::{self, MessageRoute, SessionControl};
use crate::model::plan::{
    Action, AgentMessage, Call, CommandCall, NativeCall, PlanTarget, RouteOption,
};
use crate::model::process::ControlFacts;
use crate::model::{
    DeliveryStatus, Ending, Execution, Liveness, Outcome, Receipt, Report, Role, Run,
};
use crate::support::text::count;

/// A longer message goes through the daemon's socket, because a command's argument has a limit.
const LONGEST_ARGUMENT: usize = 100 << 10;

pub struct CodexControl;

impl SessionControl for CodexControl {
    fn refusal(&self, report: &Report, index: usize, action: Action) -> Option<String> {
        let run = report.run(index);
        let parent = report.find(&run.requester);
        let why = match action {
            Action::Send if has_path(run) => {
                "Codex lets only its parent write to it; send its session a message that asks for that"
            }
            Action::Send if !takes_input(run) => {
                "it is no longer loaded; send its session a message that asks to resume it"
            }
            Action::Redeliver
                if run.delivery.status == DeliveryStatus::Pending
                    && parent.is_some_and(Run::is_running) =>
            {
                "its parent is in a turn, and takes the result with its next request"
            }
            _ => return None,
        };
        Some(why.into())
    }

    /// The parent, or else the nearest thread above it that takes input.
    fn recipient(&self, report: &Report, index: usize) -> Option<usize> {
        let mut above = report.ancestors(index).chain(report.session_of(index));
        above.find(|&row| takes_input(report.run(row)))
    }

    fn message_route(
        &self,
        target: &PlanTarget,
        recipient: usize,
        message: AgentMessage,
    ) -> Result<MessageRoute, String> {
        let run = target.report.run(recipient);
        let facts = thread_facts(&(target.details)(run)?.control);
        let mut route = MessageRoute::default();
        let call = match (facts.program, &facts.turn) {
            _ if run.process == Liveness::Unknown => {
                return Err("nothing shows whether Codex has the session loaded".into());
            }
            _ if facts.is_archived => {
                return Err(format!(
                    "its session is archived; run `codex unarchive {}` first",
                    run.id
                ));
            }
            _ if facts.is_in_review => {
                return Err("the session is in a review, which takes no message; try again once that has ended".into());
            }
            (None, _) => {
                route.risks.push("The turn keeps the session's own model and sandbox. Nobody can approve a command in it, and the sub-agents that it starts end with it.".into());
                exec_resume(run, &facts, message)
            }
            (Some(Program::Daemon), Some(turn)) => {
                route.risks.push("It is in a turn. The message ends a wait for sub-agents, and waits behind any other tool.".into());
                steer(run, turn, message)
            }
            (Some(Program::Daemon), None) if message.as_str().len() > LONGEST_ARGUMENT => {
                daemon_call("turn/start", run, json!({}), Some(message))
            }
            (Some(Program::Daemon | Program::Terminal), None) => queue(run, &facts, message),
            (Some(Program::Exec), _) => {
                return Err("`codex exec` takes no input; try again once it has ended".into());
            }
            (Some(Program::Terminal), Some(_)) => {
                return Err("a session with --no-daemon takes no input from outside during a turn; type in its terminal, or try again when it is idle".into());
            }
            (Some(Program::Server | Program::Unknown), _) => {
                return Err("another program has the session open; type the message there".into());
            }
        };
        route.calls.push(call);
        if target.intent.action == Action::Redeliver {
            route.risks.extend(risk_of_redelivery(target, run));
        }
        Ok(route)
    }

    fn kill(&self, target: &PlanTarget, facts: &ControlFacts) -> Result<RouteOption<Call>, String> {
        // The daemon knows a thread that Codex has started for itself, such as a review, only as its parent's turn.
        if target.run.role == Role::Quiet
            && let Some(parent) = target.report.find(&target.run.requester)
            && thread_facts(&(target.details)(parent)?.control).program == Some(Program::Daemon)
        {
            return interrupt(target, [parent, target.run]);
        }
        // A thread that has ended can be unloaded while the threads under it go on.
        let program = match sessions::family(target).find(|run| run.is_live()) {
            Some(live) if !target.run.is_live() => {
                thread_facts(&(target.details)(live)?.control).program
            }
            _ => thread_facts(facts).program,
        };
        if program == Some(Program::Daemon) {
            return interrupt(target, sessions::family(target));
        }
        let mut facts = facts.clone();
        let activity = target.report.activity(target.index);
        let tool = activity.and_then(|activity| activity.doing.as_ref()?.tool());
        // Ending a command that runs in the background would free nothing.
        if !matches!(tool, Some("exec" | "exec_command" | "write_stdin" | "wait")) {
            facts.commands.clear();
        }
        if program == Some(Program::Server) && facts.commands.is_empty() {
            return Err(
                "another program runs it, together with other sessions; stop it there".into(),
            );
        }
        sessions::end_command_or_session(target, &facts, program == Some(Program::Exec))
    }
}

/// Stops these threads of the daemon, and their commands.
fn interrupt<'a>(
    target: &PlanTarget,
    runs: impl IntoIterator<Item = &'a Run>,
) -> Result<RouteOption<Call>, String> {
    let mut operations = Vec::new();
    let mut signals = Vec::new();
    let mut risks = Vec::new();
    let mut stopped = Vec::new();
    // A parent is stopped before its children, so that it cannot start them again.
    for run in runs {
        let facts = (target.details)(run)?.control;
        let takes_calls = run.is_live() && run.role != Role::Quiet;
        if let Some(turn) = thread_facts(&facts).turn.filter(|_| run.is_live()) {
            if takes_calls {
                let params = json!({"turnId": turn});
                operations.push(daemon_call("turn/interrupt", run, params, None));
            }
            stopped.push(run);
        }
        // An interrupt leaves commands running. The turn may also start one more before then.
        if takes_calls {
            let method = "thread/backgroundTerminals/clean";
            operations.push(daemon_call(method, run, json!({}), None));
        }
        let commands = sessions::end_commands(run, &facts.commands);
        signals.extend(commands.operations);
        risks.extend(commands.risks);
    }
    if stopped.is_empty() && signals.is_empty() {
        return Err("it is idle, and nothing under it runs; /quit closes its terminal".into());
    }
    operations.extend(signals);
    risks.push(format!(
        "It interrupts {}. Codex's daemon and its other threads go on.",
        count(stopped.len(), "thread")
    ));
    if target.run.role == Role::Announce && target.run.is_running() {
        let (call, risk) = tell_parent(target)?;
        operations.extend(call);
        risks.push(risk.into());
    }
    Ok(sessions::stop_runs(&stopped, operations, risks))
}

/// Codex does not tell a parent that its child was interrupted, so that parent would wait on.
fn tell_parent(target: &PlanTarget) -> Result<(Option<Call>, &'static str), String> {
    const IDLE: &str =
        "Its parent is not in a turn, and is not told. `unstrand redeliver` would tell it.";
    let Some(parent) = target.report.find(&target.run.requester) else {
        return Ok((None, IDLE));
    };
    let Some(turn) = thread_facts(&(target.details)(parent)?.control).turn else {
        return Ok((None, IDLE));
    };
    if has_path(parent) {
        let risk = "Codex takes no message for its parent, which may wait until its own timeout.";
        return Ok((None, risk));
    }
    let killed = Run {
        execution: Execution::Ended(Ending {
            started_at: target.run.started_at(),
            ended_at: target.report.at,
            outcome: Outcome::Killed,
        }),
        ..target.run.clone()
    };
    let child = ChildResult {
        run: &killed,
        text: None,
        defect: None,
        is_admitted: false,
    };
    let call = steer(parent, &turn, notices::results(&[child], false));
    Ok((Some(call), "Its parent is told, in the turn that it is in."))
}

fn risk_of_redelivery(target: &PlanTarget, recipient: &Run) -> Option<String> {
    let run = target.run;
    let receipt = target.report.context().receipts.get(&run.run_id);
    if recipient.id != run.requester {
        Some("Codex takes no message for its own parent, so the result goes further up.".into())
    } else if receipt == Some(&Receipt::ParentIdle) {
        Some("Codex keeps its own copy in memory, and adds that to the history later.".into())
    } else {
        None
    }
}

/// A child of the second protocol is labelled with its path.
fn has_path(run: &Run) -> bool {
    !run.is_session() && !run.is_label_from_task && run.label.is_some()
}

fn takes_input(run: &Run) -> bool {
    run.is_session() || (!has_path(run) && run.process != Liveness::Gone)
}

fn thread_facts(facts: &ControlFacts) -> ThreadFacts {
    serde_json::from_value(facts.native.clone()).unwrap_or_default()
}

fn daemon_call(method: &str, run: &Run, mut params: Value, message: Option<AgentMessage>) -> Call {
    params["threadId"] = json!(run.id);
    let request = match method {
        "turn/interrupt" => "interrupt the turn of",
        "turn/steer" => "add the message to the turn of",
        "turn/start" => "start a turn in",
        _ => "end the commands of",
    };
    Call::Native(NativeCall {
        what: format!("ask Codex's daemon to {request} thread {}", run.id),
        session: run.id.clone(),
        message,
        arguments: json!({"method": method, "params": params}),
    })
}

fn steer(run: &Run, turn: &str, message: AgentMessage) -> Call {
    let params = json!({"expectedTurnId": turn});
    daemon_call("turn/steer", run, params, Some(message))
}

fn queue(run: &Run, facts: &ThreadFacts, message: AgentMessage) -> Call {
    let mut argv = vec!["codex", "queue", "--thread", &run.id];
    // The daemon may unload the thread at any moment.
    if facts.program == Some(Program::Daemon) {
        argv.push("--resume");
    }
    argv.push("--message");
    Call::Command(codex_command(&argv, facts, message))
}

fn exec_resume(run: &Run, facts: &ThreadFacts, message: AgentMessage) -> Call {
    let settings = &facts.settings;
    let kept = [
        ("model", &settings.model),
        ("model_reasoning_effort", &settings.effort),
        ("model_provider", &settings.model_provider),
    ];
    // A JSON string is also a TOML string.
    let options: Vec<String> = kept
        .into_iter()
        .filter_map(|(key, value)| Some(format!("--config={key}={}", json!(value.as_ref()?))))
        .collect();
    let mut argv = vec!["codex", "exec", "--skip-git-repo-check"];
    argv.extend(options.iter().map(String::as_str));
    argv.extend(["resume", &run.id, "-"]);
    Call::Command(CommandCall {
        folder: settings.cwd.as_deref().or(run.project()).map(Into::into),
        reads_stdin: true,
        runs_turn: true,
        ..codex_command(&argv, facts, message)
    })
}

fn codex_command(argv: &[&str], facts: &ThreadFacts, message: AgentMessage) -> CommandCall {
    // If an agent runs unstrand, the new process must not pass for a command of that agent.
    let variables = [
        ("CODEX_HOME".into(), Some(facts.home.clone())),
        ("CODEX_THREAD_ID".into(), None),
    ];
    CommandCall {
        variables: variables.into(),
        message: Some(message),
        ..CommandCall::new(argv)
    }
}

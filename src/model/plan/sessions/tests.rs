use std::sync::Arc;

use super::*;
use crate::model::detail::Detail;
use crate::model::plan::{
    AgentMessage, CommandCall, Intent, MAX_ARGUMENT_BYTES, Plan, Request, Route,
};
use crate::model::process::{ControlFacts, Process, RunningCommand};
use crate::model::{
    Context, DeliveryStatus, Gateway, Liveness, Receipt, Report, Role, Run, Runtime, Snapshot,
    judge, planner,
};
use crate::support::clock::MINUTE;
use crate::testing::{NOW, announce};

const OWNER: Process = Process { pid: 70, mark: 1 };

/// A program that takes a message as an argument, and cannot stop one child.
#[derive(Debug)]
struct TerminalProgram;

impl Runtime for TerminalProgram {
    fn route_options(&self, target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
        route_options(self, target)
    }
}

impl SessionControl for TerminalProgram {
    fn refusal(&self, _: &Report, _: usize, _: Action) -> Option<String> {
        None
    }

    fn max_message_bytes(&self) -> usize {
        MAX_ARGUMENT_BYTES
    }

    fn message_route(
        &self,
        _: &PlanTarget,
        _: usize,
        message: AgentMessage,
    ) -> Result<MessageRoute, String> {
        let command = CommandCall {
            message: Some(message),
            ..CommandCall::new(&["program", "resume"])
        };
        Ok(MessageRoute {
            calls: vec![Call::Command(command)],
            ..MessageRoute::default()
        })
    }

    fn kill(&self, target: &PlanTarget, facts: &ControlFacts) -> Result<RouteOption<Call>, String> {
        end_command_or_session(target, facts, false)
    }
}

fn child(name: &str) -> Run {
    Run {
        requester: "top".into(),
        process: Liveness::Alive {
            pid: Some(OWNER.pid),
        },
        ..announce(name)
    }
}

fn lost(name: &str) -> Run {
    let mut run = child(name).ended(MINUTE);
    run.delivery.status = DeliveryStatus::Failed;
    run
}

/// The run `huge` has a result of 200 KB, and the run `hung` is in a command.
fn detail(run: &Run) -> Result<Detail, String> {
    let command = RunningCommand {
        process: Process { pid: 71, mark: 1 },
        text: "sleep 170".into(),
    };
    let copies = if &*run.id == "huge" { 20_000 } else { 1 };
    Ok(Detail {
        result: Some(format!("RESULT({})", run.id).repeat(copies)),
        control: ControlFacts {
            owner: Some(OWNER),
            commands: Vec::from_iter((&*run.id == "hung").then_some(command)),
            ..ControlFacts::default()
        },
        ..Detail::default()
    })
}

fn plan(children: &[Run], receipts: &[(&str, Receipt)], intents: Vec<Intent>) -> Plan {
    let session = Run {
        session: "top".into(),
        role: Role::Session {
            is_interactive: true,
        },
        ..child("top")
    };
    let snapshot = Snapshot {
        runs: children
            .iter()
            .cloned()
            .chain([session])
            .map(Arc::new)
            .collect(),
        context: Context {
            gateway: Gateway::NotNeeded,
            receipts: receipts
                .iter()
                .map(|&(id, receipt)| (id.into(), receipt))
                .collect(),
            ..Context::default()
        },
    };
    let report = judge(Arc::new(snapshot), &TerminalProgram, NOW);
    let request = Request {
        intents,
        stage: false,
    };
    planner::make(&TerminalProgram, &report, &request, &detail)
}

fn redeliver(runs: &[Run]) -> Vec<Intent> {
    Vec::from_iter(runs.iter().map(|run| Intent::new(Action::Redeliver, run)))
}

fn only_message(plan: &Plan) -> &str {
    let [step] = &plan.steps[..] else {
        panic!("{plan:#?}");
    };
    assert_eq!(step.route, Route::Direct);
    step.messages().next().unwrap()
}

#[test]
fn the_lost_results_of_one_parent_go_in_one_turn_and_none_goes_twice() {
    let runs = ["a", "b", "read", "written"].map(lost);
    let receipts = [("read", Receipt::Replied), ("written", Receipt::Unanswered)];
    let together = plan(&runs, &receipts, redeliver(&runs[..2]));
    assert_eq!(notices::relayed_ids(only_message(&together)), ["a", "b"]);
    assert!(together.steps[0].risks[0].contains("paid model turn"));

    let again = plan(&runs, &receipts, redeliver(&runs[2..3]));
    assert_eq!(again.refusals[0].why, "its parent already has the result");
    let nudge = plan(&runs, &receipts, redeliver(&runs[3..]));
    assert!(!only_message(&nudge).contains("RESULT("));
}

#[test]
fn a_result_that_no_argument_can_hold_is_refused_and_holds_up_no_other() {
    let runs = ["huge", "small"].map(lost);
    let plan = plan(&runs, &[], redeliver(&runs));
    assert_eq!(notices::relayed_ids(only_message(&plan)), ["small"]);
    assert!(plan.refusals[0].why.contains("unstrand show --result huge"));
}

#[test]
fn results_that_do_not_fit_in_one_message_fill_several() {
    let runs: Vec<Run> = (0..1000)
        .map(|number| lost(&format!("run-{number}")))
        .collect();
    let sent_by = |plan: &Plan| -> Vec<Vec<String>> {
        plan.steps
            .iter()
            .flat_map(|step| step.messages())
            .map(notices::relayed_ids)
            .collect()
    };
    let messages = sent_by(&plan(&runs, &[], redeliver(&runs)));
    assert!((2..10).contains(&messages.len()), "{}", messages.len());
    assert!(messages.concat().iter().eq(runs.iter().map(|run| &*run.id)));

    let rest = &runs[messages[0].len()..];
    assert_eq!(sent_by(&plan(rest, &[], redeliver(rest))), messages[1..]);
}

#[test]
fn only_a_kill_by_name_ends_a_whole_session() {
    let runs = ["thinking", "hung"].map(child);
    let kill = |run, is_named| {
        let intent = Intent {
            is_named,
            ..Intent::new(Action::Kill, run)
        };
        plan(&runs, &[], vec![intent])
    };
    assert!(
        kill(&runs[0], false).refusals[0]
            .why
            .contains("whole session")
    );
    let whole = &kill(&runs[0], true).steps[0];
    let ended = Vec::from_iter(whole.touches.iter().map(|touch| &*touch.id));
    assert_eq!(ended, ["thinking", "hung", "top"]);

    let command = &kill(&runs[1], false).steps[0];
    assert_eq!(command.touches, [touch(&runs[1], Change::CommandEnded)]);
    assert!(matches!(&command.calls[..], [Call::Signal(signal)] if signal.process.pid == 71));
}

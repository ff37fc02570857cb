use serde_json::json;

use super::finish::MAX_RESTARTS;
use super::histories::{LIMITS, ROOT};
use super::*;
use crate::runtimes::engine::state::inbox::{DeliveryPath, InboxEventState};

fn collect(group: &str) -> ResultMode {
    ResultMode::Collect {
        group: Some(group.into()),
        schema: None,
    }
}

impl Swarm {
    fn get(&self, id: &str) -> &EngineRun {
        self.run(id).unwrap()
    }

    fn add(&mut self, id: &str, parent: Option<&str>, mode: ResultMode) -> &mut EngineRun {
        let parent = parent.map(|parent| self.get(parent).clone());
        let run = EngineRun {
            id: id.into(),
            ancestors: match &parent {
                Some(parent) => [parent.ancestors.clone(), vec![parent.session()]].concat(),
                None => vec![ROOT.into()],
            },
            mode,
            limits: LIMITS,
            ..EngineRun::default()
        };
        self.spawn(run, parent.and_then(|item| item.token()).as_deref(), 0)
            .unwrap();
        self.advance();
        self.runs.last_mut().unwrap()
    }

    fn exit(&mut self, id: &str, exit: TurnExit) -> Vec<String> {
        let end = TurnEnd {
            exit,
            ..TurnEnd::default()
        };
        self.end_turn(&self.get(id).token().unwrap(), end);
        self.advance()
    }

    fn yields(&mut self, id: &str, message: &str) -> Vec<String> {
        self.yield_turn(&self.get(id).token().unwrap(), message)
            .unwrap();
        self.exit(id, TurnExit::Success)
    }

    fn inbox(&self, id: &str) -> Vec<(InboxEventKind, InboxEventState)> {
        let session = self.run(id).map_or(ROOT.into(), EngineRun::session);
        self.inboxes
            .of(&session)
            .map(|event| (event.kind, event.state))
            .collect()
    }
}

#[test]
fn a_collector_that_yields_is_admitted_with_what_it_said_and_frees_its_slot() {
    let mut swarm = Swarm::default();
    for id in ["a", "b", "c"] {
        swarm.add(id, None, collect("g"));
    }
    assert_eq!(swarm.yields("a", "gamma"), ["c.1"]);
    let completion = swarm.get("a").completion().unwrap();
    assert_eq!(
        (&completion["status"], &completion["result"]),
        (&json!("done"), &json!("gamma"))
    );
}

#[test]
fn a_yielded_parent_gets_a_completion_by_the_durable_queue_and_drains_it_at_its_next_turn() {
    let mut swarm = Swarm::default();
    swarm.add("lead", None, ResultMode::Announce).is_claude = true;
    swarm.add("early", Some("lead"), ResultMode::Announce);
    swarm.add("late", Some("lead"), ResultMode::Announce);
    swarm.yields("lead", "waiting");
    assert!(
        swarm.exit("early", TurnExit::Success).is_empty(),
        "it waits for all of them"
    );
    assert_eq!(
        swarm.get("early").end().unwrap().path,
        Some(DeliveryPath::DurableQueue)
    );
    assert_eq!(swarm.exit("late", TurnExit::Success), ["lead.2"]);
    assert_eq!(
        swarm.inbox("lead"),
        [(InboxEventKind::Completion, InboxEventState::Reading); 2]
    );

    assert_eq!(
        swarm.exit("lead", TurnExit::SupervisorLost),
        ["lead.3"],
        "a crash redelivers"
    );
    assert_eq!(swarm.inbox("lead").len(), 2);
    swarm.exit("lead", TurnExit::Success);
    assert_eq!(
        (swarm.inbox("lead").len(), swarm.inbox("outside").len()),
        (0, 1)
    );
}

#[test]
fn a_steered_parent_takes_another_turn_if_it_did_not_read_the_event() {
    let mut swarm = Swarm::default();
    swarm.add("lead", None, ResultMode::Announce).is_claude = true;
    swarm.add("leaf", Some("lead"), ResultMode::Announce);
    swarm.exit("leaf", TurnExit::Success);
    assert_eq!(
        swarm.get("leaf").end().unwrap().path,
        Some(DeliveryPath::Steered)
    );
    assert_eq!(swarm.exit("lead", TurnExit::Success), ["lead.2"]);
}

#[test]
fn a_yield_with_nothing_to_wait_for_ends_the_run_unless_it_has_just_spawned_collectors() {
    let mut swarm = Swarm::default();
    swarm.add("idle", None, ResultMode::Announce);
    swarm.yields("idle", "all I have");
    assert_eq!(
        swarm.get("idle").completion().unwrap()["result"],
        "all I have"
    );

    swarm.add("lead", None, ResultMode::Announce);
    swarm.add("quick", Some("lead"), collect("g"));
    swarm.exit("quick", TurnExit::Success);
    assert_eq!(swarm.yields("lead", ""), ["lead.2"]);
    assert_eq!(
        swarm.inbox("lead"),
        [(InboxEventKind::Notice, InboxEventState::Reading)]
    );
}

#[test]
fn the_results_that_a_failed_lead_never_read_go_to_its_own_parent() {
    let mut swarm = Swarm::default();
    swarm.add("lead", None, ResultMode::Announce);
    swarm.add("before", Some("lead"), ResultMode::Announce);
    swarm.add("after", Some("lead"), ResultMode::Announce);
    swarm.exit("before", TurnExit::Success);
    swarm.exit("lead", TurnExit::Failed("no".into()));
    swarm.exit("after", TurnExit::Success);
    let from: Vec<_> = swarm
        .inboxes
        .of(ROOT)
        .filter_map(|item| item.from.as_deref())
        .collect();
    assert_eq!(from, ["before", "lead", "after"]);
}

#[test]
fn a_run_whose_turn_always_crashes_fails() {
    let mut swarm = Swarm::default();
    swarm.add("run", None, collect("g"));
    for _ in 0..=MAX_RESTARTS {
        swarm.exit("run", TurnExit::NeverStarted);
    }
    assert_eq!(swarm.get("run").completion().unwrap()["status"], "failed");
}

#[test]
fn a_valid_structured_output_that_comes_after_the_end_corrects_the_record() {
    let mut swarm = Swarm::default();
    let schema = Some(json!({"type": "null"}));
    swarm.add(
        "run",
        None,
        ResultMode::Collect {
            group: None,
            schema,
        },
    );
    swarm.exit("run", TurnExit::Success);
    assert_eq!(
        swarm.get("run").completion().unwrap()["schemaError"],
        admission::NOT_CALLED
    );
    assert!(
        swarm
            .submit("run", json!(1), None)
            .unwrap_err()
            .contains("does not fit")
    );
    swarm.submit("run", Value::Null, None).unwrap();

    let stored = swarm.get("run");
    let completion = stored.completion().unwrap();
    assert_eq!(
        (&completion["status"], completion.get("structured")),
        (&json!("done"), Some(&Value::Null))
    );
}

#[test]
fn a_long_queue_in_one_group_does_not_starve_another() {
    let mut swarm = Swarm::default();
    for id in ["a1", "a2", "a3", "a4", "b1", "b2", "c1"] {
        swarm.add(id, None, collect(&id[..1]));
    }
    assert_eq!(swarm.exit("a1", TurnExit::Success), ["c1.1"]);
    assert_eq!(swarm.exit("c1", TurnExit::Success), ["a3.1"]);
}

#[test]
fn a_retried_run_starts_from_its_task_and_its_parent_gets_the_new_result() {
    let mut swarm = Swarm::default();
    swarm.add("run", None, ResultMode::Announce);
    assert!(swarm.retry("run").is_err());
    let costing = |cost_usd, exit| TurnEnd {
        exit,
        usage: Some(TokenUsage {
            cost_usd,
            ..TokenUsage::default()
        }),
        ..TurnEnd::default()
    };
    swarm.end_turn("run.1", costing(2.0, TurnExit::Failed("no".into())));

    swarm.retry("run").unwrap();
    assert_eq!(swarm.advance(), ["run.2"]);
    assert_eq!(swarm.get("run").turns, 0);
    swarm.end_turn("run.2", costing(1.0, TurnExit::Success));
    let completion = swarm.get("run").completion().unwrap();
    assert_eq!(completion["status"], "done");
    assert_eq!(completion["usage"]["costUsd"], 3.0);
    assert_eq!(swarm.inbox("outside").len(), 2);
    assert!(swarm.retry("run").is_err());
}

use serde_json::json;

use super::histories::{LIMITS, ROOT};
use super::*;
use crate::engine::state::inbox::{Path, State};

fn collect(group: &str) -> Mode {
    Mode::Collect {
        group: Some(group.into()),
        schema: None,
    }
}

impl Swarm {
    fn get(&self, id: &str) -> &Job {
        self.job(id).unwrap()
    }

    fn add(&mut self, id: &str, parent: Option<&str>, mode: Mode) -> &mut Job {
        let parent = parent.map(|parent| self.get(parent).clone());
        let job = Job {
            id: id.into(),
            lineage: match &parent {
                Some(parent) => [parent.lineage.clone(), vec![parent.session()]].concat(),
                None => vec![ROOT.into()],
            },
            mode,
            limits: LIMITS,
            ..Job::default()
        };
        self.spawn(job, parent.and_then(|it| it.token()).as_deref(), 0)
            .unwrap();
        self.advance();
        self.jobs.last_mut().unwrap()
    }

    fn exit(&mut self, id: &str, exit: Exit) -> Vec<String> {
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
        self.exit(id, Exit::Well)
    }

    fn inbox(&self, id: &str) -> Vec<(Kind, State)> {
        let session = self.job(id).map_or(ROOT.into(), Job::session);
        self.mailbox
            .of(&session)
            .map(|it| (it.kind, it.state))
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
    swarm.add("lead", None, Mode::Announce).streams = true;
    swarm.add("early", Some("lead"), Mode::Announce);
    swarm.add("late", Some("lead"), Mode::Announce);
    swarm.yields("lead", "waiting");
    assert!(
        swarm.exit("early", Exit::Well).is_empty(),
        "it waits for all of them"
    );
    assert_eq!(
        swarm.get("early").finish().unwrap().path,
        Some(Path::DurableQueue)
    );
    assert_eq!(swarm.exit("late", Exit::Well), ["lead.2"]);
    assert_eq!(swarm.inbox("lead"), [(Kind::Completion, State::Reading); 2]);

    assert_eq!(
        swarm.exit("lead", Exit::Lost),
        ["lead.3"],
        "a crash redelivers"
    );
    assert_eq!(swarm.inbox("lead").len(), 2);
    swarm.exit("lead", Exit::Well);
    assert_eq!(
        (swarm.inbox("lead").len(), swarm.inbox("outside").len()),
        (0, 1)
    );
}

#[test]
fn a_streaming_parent_is_steered_and_takes_another_turn_if_it_did_not_read_that() {
    let mut swarm = Swarm::default();
    swarm.add("lead", None, Mode::Announce).streams = true;
    swarm.add("leaf", Some("lead"), Mode::Announce);
    swarm.exit("leaf", Exit::Well);
    assert_eq!(
        swarm.get("leaf").finish().unwrap().path,
        Some(Path::Steered)
    );
    assert_eq!(swarm.exit("lead", Exit::Well), ["lead.2"]);
}

#[test]
fn a_yield_with_nothing_to_wait_for_ends_the_run_unless_its_collectors_were_only_quick() {
    let mut swarm = Swarm::default();
    swarm.add("idle", None, Mode::Announce);
    swarm.yields("idle", "all I have");
    assert_eq!(
        swarm.get("idle").completion().unwrap()["result"],
        "all I have"
    );

    swarm.add("lead", None, Mode::Announce);
    swarm.add("quick", Some("lead"), collect("g"));
    swarm.exit("quick", Exit::Well);
    assert_eq!(swarm.yields("lead", ""), ["lead.2"]);
    assert_eq!(swarm.inbox("lead"), [(Kind::Notice, State::Reading)]);
}

#[test]
fn the_results_that_a_failed_lead_never_read_go_to_its_own_parent() {
    let mut swarm = Swarm::default();
    swarm.add("lead", None, Mode::Announce);
    swarm.add("before", Some("lead"), Mode::Announce);
    swarm.add("after", Some("lead"), Mode::Announce);
    swarm.exit("before", Exit::Well);
    swarm.exit("lead", Exit::Failed("no".into()));
    swarm.exit("after", Exit::Well);
    let from: Vec<_> = swarm
        .mailbox
        .of(ROOT)
        .filter_map(|it| it.from.as_deref())
        .collect();
    assert_eq!(from, ["before", "lead", "after"]);
}

#[test]
fn a_turn_that_always_crashes_is_given_up() {
    let mut swarm = Swarm::default();
    swarm.add("run", None, collect("g"));
    for _ in 0..=RESTARTS {
        swarm.exit("run", Exit::NeverBegan);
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
        Mode::Collect {
            group: None,
            schema,
        },
    );
    swarm.exit("run", Exit::Well);
    assert_eq!(
        swarm.get("run").completion().unwrap()["schemaError"],
        admission::NOT_CALLED
    );
    assert!(
        swarm
            .submit("run", json!(1))
            .unwrap_err()
            .contains("does not fit")
    );
    swarm.submit("run", Value::Null).unwrap();

    let stored: Job =
        serde_json::from_str(&serde_json::to_string(swarm.get("run")).unwrap()).unwrap();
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
    assert_eq!(swarm.exit("a1", Exit::Well), ["c1.1"]);
    assert_eq!(swarm.exit("c1", Exit::Well), ["a3.1"]);
}

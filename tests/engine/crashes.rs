use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;
use std::time::Duration;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::mcp::McpClient;
use crate::swarm::*;

#[test]
fn a_wait_that_is_already_blocked_recovers_a_lost_run_and_starts_the_queue() {
    let swarm = Swarm::of("task=$(cat); echo $task; pids $task; [ $task = next ] || gate never")
        .with("max_concurrent = 1");
    let [lost, next] = ["lost", "next"].map(|task| swarm.collector(task));
    let arguments = json!({"ids": [next], "timeoutSeconds": 120}).to_string();
    let waiter = swarm
        .command(&["call", "agents_wait", &arguments])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let [child, supervisor] = swarm.pids("lost");
    kill(&[supervisor]);
    assert_mentions(
        String::from_utf8(waiter.wait_with_output().unwrap().stdout).unwrap(),
        r#""result":"next""#,
    );
    assert_mentions(&swarm.completion(&lost)["error"], "supervisor-lost");
    assert!(is_gone(child));
}

#[test]
fn a_surviving_supervisor_recovers_a_lost_run_with_no_tool_call() {
    let swarm = Swarm::of("pids $(cat); gate never");
    let [lost, _] = ["lost", "survivor"].map(|task| swarm.collector(task));
    swarm.pids("survivor");
    kill(&[swarm.pids("lost")[1]]);
    swarm.sees(&lost, "failed");
}

#[test]
fn a_result_that_was_finished_but_not_committed_survives_its_supervisor() {
    let swarm = Swarm::of("pids p; gate go; echo finished");
    let id = swarm.collector("t");
    let [_, supervisor] = swarm.pids("p");
    let holder = swarm.database();
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    swarm.write("go", "");
    let file = format!("{SWARM_DIR}/turns/{id}.1");
    until("the end in the turn's file", || {
        swarm.read(&file).contains("ended").then_some(())
    });
    kill(&[supervisor]);
    drop(holder);
    let done = swarm.completion(&id);
    assert_eq!([&done["status"], &done["result"]], ["done", "finished"]);
}

#[test]
fn a_crash_in_the_turn_that_reads_an_inbox_redelivers_it() {
    let swarm = Swarm::of(
        r#"input=$(cat)
           case $UNSTRAND_TURN:$input in
           1:lead) call sessions_spawn '{"task": "leaf"}'; call sessions_yield;;
           1:leaf) echo the-result;;
           *) for try in first second; do [ -e $try ] || { pids $try; gate never; }; done
              echo "$input" | grep -c the-result;;
           esac"#,
    );
    swarm.spawn(json!({"task": "lead"}));
    kill(&swarm.pids("first")[..1]);
    kill(&swarm.pids("second")[1..]);
    assert_eq!(each(&swarm.inbox(), "result"), ["1"]);
}

/// The swarm's supervisors and their children, which all have its home in their arguments.
fn processes(swarm: &Swarm) -> Vec<i32> {
    let home = swarm.path("");
    let name = home.file_name().unwrap().to_str().unwrap();
    let mut processes = live_processes();
    processes.retain(|(_, command_line)| command_line.contains(name));
    processes.into_iter().map(|(pid, _)| pid).collect()
}

/// What the outside parent has been told. All of it must stay true.
#[derive(Default)]
struct ParentView {
    /// The task of each collector, by its id.
    collectors: BTreeMap<String, String>,
    announcers: BTreeSet<String>,
    completed: BTreeMap<String, Value>,
    announced: BTreeSet<String>,
}

/// Each method returns `None` if the server was killed during it.
impl ParentView {
    /// Spawns runs until eight are active, and reads what has finished.
    fn work(&mut self, client: &mut McpClient, round: usize) -> Option<()> {
        let list = client.call("subagents", json!({"recentMinutes": 0}))?;
        for nth in list["active"].as_array()?.len()..8 {
            let mut spawn = |arguments| {
                let reply = client.call("sessions_spawn", arguments)?;
                Some(reply["runId"].as_str().unwrap().to_owned())
            };
            if (round + nth).is_multiple_of(3) {
                self.announcers.insert(spawn(json!({"task": "lead"}))?);
            } else {
                let task = format!("task-{round}-{nth}");
                let id = spawn(json!({"task": task, "collect": true}))?;
                self.collectors.insert(id, task);
            }
        }
        self.read_results(client, 0.0)
    }

    fn read_results(&mut self, client: &mut McpClient, seconds: f64) -> Option<()> {
        let inbox = client.call("sessions_yield", json!({"timeoutSeconds": seconds}))?;
        self.announced.extend(
            inbox["inbox"]
                .as_array()?
                .iter()
                .map(|it| it["runId"].as_str().unwrap().into()),
        );
        let open: Vec<_> = self
            .collectors
            .keys()
            .filter(|id| !self.completed.contains_key(*id))
            .collect();
        if !open.is_empty() {
            let reply = client.call("agents_wait", json!({"ids": open, "timeoutSeconds": 0}))?;
            let completed = reply["completed"].as_array()?.iter();
            self.completed
                .extend(completed.map(|it| (it["runId"].as_str().unwrap().into(), it.clone())));
        }
        Some(())
    }
}

#[test]
fn two_hundred_sigkills_in_a_busy_swarm_lose_nothing_and_strand_nothing() {
    let swarm = Swarm::of(
        r#"[ $# = 1 ] || exec sh child.sh "$HOME"
           # A kill can also hit a process that this shell has forked, and the turn must then fail.
           if [ "$UNSTRAND_TURN" != 1 ]; then
               sed -n 's/^{"runId":"\([^"]*\)".*/\1/p' >>read || exit
               sleep 0.05; exit 0
           fi
           input=$(cat) || exit
           case $input in
           lead) for n in 1 2; do call sessions_spawn '{"task": "leaf"}'; done; call sessions_yield;;
           *) sleep 0.1; echo "$input";;
           esac"#,
    )
    .with("max_concurrent = 3");
    let mut runner = TestRunner::deterministic();
    let mut random = |below: usize| (0..below).new_tree(&mut runner).unwrap().current();
    let mut parent = ParentView::default();
    let mut client = McpClient::of(&swarm);
    let mut kills = 0;
    let mut round = 0;
    while kills < 200 {
        round += 1;
        let pause = random(60);
        let pick = random(1000);
        let server = client.server.id() as i32;
        let killer = || {
            std::thread::sleep(Duration::from_millis(pause as u64));
            let all = [processes(&swarm), vec![server]].concat();
            let victims = if pick % 40 == 0 {
                &all[..]
            } else {
                &all[pick % all.len()..][..1]
            };
            let hit = victims
                .iter()
                .filter(|&&pid| signal(pid, Signal::KILL))
                .count();
            (hit > 0, victims.contains(&server))
        };
        let (hit, server_died) = std::thread::scope(|scope| {
            let killer = scope.spawn(killer);
            parent.work(&mut client, round);
            killer.join().unwrap()
        });
        kills += usize::from(hit);
        if server_died {
            client = McpClient::of(&swarm);
        }
    }

    until("every run finished", || {
        parent.read_results(&mut client, 0.1).unwrap();
        swarm
            .runs()
            .iter()
            .all(|run| run["execution"]["endedAt"].is_number() && run["pendingDescendants"] == 0)
            .then_some(())
    });
    until("an empty inbox", || {
        let before = parent.announced.len();
        parent.read_results(&mut client, 0.0).unwrap();
        let events = swarm
            .database()
            .query_row("SELECT count(*) FROM events", [], |row| {
                row.get::<_, i64>(0)
            });
        (before == parent.announced.len() && events.unwrap() == 0).then_some(())
    });
    assert_eq!(swarm.json(&["audit", "--json"], 0)["findings"], json!([]));

    let mut done = 0;
    for (id, task) in &parent.collectors {
        let told = &parent.completed[id];
        let now = client.call("agents_wait", json!({"ids": [id]})).unwrap();
        assert_eq!(now["completed"][0], *told, "a record changed");
        assert!(
            told["status"] == "done" && told["result"] == **task || told["error"].is_string(),
            "{told}"
        );
        done += usize::from(told["status"] == "done");
    }
    assert!(
        done > 0 && done < parent.collectors.len(),
        "the kills must hit some runs and miss others"
    );
    let read = swarm.read("read");
    for run in swarm.runs() {
        let id = run["id"].as_str().unwrap();
        let announces = run["surfaces"]["wait"].is_null();
        assert!(
            !announces || parent.announced.contains(id) || read.contains(id),
            "nobody was given the result of {run}"
        );
    }
    assert!(parent.announcers.is_subset(&parent.announced));
    until("no process left", || {
        processes(&swarm).is_empty().then_some(())
    });
}

#[test]
fn a_supervisor_that_is_told_to_stop_keeps_an_accepted_result() {
    let swarm = Swarm::of(r#"call structured_output '{"result": 7}'; pids lingering; gate never"#);
    let id =
        swarm.spawn(json!({"task": "t", "collect": true, "outputSchema": {"type": "integer"}}));
    assert!(signal(swarm.pids("lingering")[1], Signal::TERM));
    assert_eq!(swarm.completion(&id)["status"], "done");
}

use std::io::{BufReader, Read, Write};

use portable_pty::{CommandBuilder, PtySize, native_pty_system};
use serde_json::json;

use crate::swarm::*;

#[test]
fn the_monitor_reports_a_dead_supervisor_starts_nothing_and_its_remedy_clears_it() {
    let swarm = Swarm::of("task=$(cat); pids $task; [ $task = second ] || gate never")
        .with("max_concurrent = 1");
    let [first, second] = ["first", "second"].map(|task| swarm.collector(task));
    let [child, supervisor] = swarm.pids("first");
    kill(&[supervisor]);

    let finding = swarm.json(&["audit", "--json"], 1)["findings"][0].clone();
    assert_eq!(
        [&finding["code"], &finding["id"], &finding["blocks"][0]],
        ["supervisor-lost", &first, &second]
    );
    assert_eq!(swarm.listed(&second)["surfaces"]["list"], "queued");

    let argv = finding["recovery"]["argv"]
        .as_array()
        .unwrap()
        .iter()
        .skip(1);
    let argv: Vec<_> = argv
        .map(|word| word.as_str().unwrap())
        .chain(["--yes", "--json"])
        .collect();
    swarm.json(&argv, 0);
    swarm.sees(&second, "done");
    assert!(is_gone(child));
    assert_eq!(swarm.json(&["audit", "--json"], 0)["findings"], json!([]));
}

#[test]
fn the_retry_of_a_group_does_not_pass_over_a_run_whose_supervisor_has_died() {
    let swarm = Swarm::of("pids p; gate never").with("max_concurrent = 1");
    swarm.spawn_each(&["--group", "g"], "t\nu");
    let [_, supervisor] = swarm.pids("p");
    kill(&[supervisor]);

    let retried = swarm.json(&["retry", "--group", "g", "--yes", "--json"], 1);
    assert!(retried.to_string().contains("its supervisor has died"));
    assert!(
        swarm
            .printed(&["list"], "", 0)
            .stdout
            .contains("1 queued, 1 stuck")
    );
}

#[test]
fn live_output_is_shown_and_can_be_admitted_at_once() {
    let swarm = Swarm::of("echo so far; pids p; gate never");
    let id = swarm.collector("t");
    until("its output", || {
        swarm
            .json(&["show", &id, "--json"], 0)
            .to_string()
            .contains("so far")
            .then_some(())
    });
    let [child, _] = swarm.pids("p");
    swarm.json(&["admit", &id, "--yes", "--json"], 0);
    let done = swarm.completion(&id);
    assert_eq!([&done["status"], &done["result"]], ["done", "so far"]);
    assert!(is_gone(child));
    assert_eq!(
        swarm
            .run(&["admit", &id, "--yes", "--result", "again"], "")
            .0,
        1
    );
}

#[test]
fn an_admitted_answer_must_fit_the_schema() {
    let swarm = Swarm::of("echo five");
    let id =
        swarm.spawn(json!({"task": "t", "collect": true, "outputSchema": {"type": "integer"}}));
    assert_eq!(swarm.completion(&id)["status"], "failed");
    assert_eq!(swarm.run(&["admit", &id, "--yes"], "").0, 1);
    swarm.json(&["admit", &id, "--yes", "--json", "--result", "5"], 0);
    assert_eq!(swarm.completion(&id)["structured"], 5);
}

#[test]
fn a_kill_ends_a_lead_with_everything_under_it_and_tells_its_parent_once() {
    let swarm = Swarm::of(
        r#"case $(cat) in
           lead) for n in 1 2 3 4; do call sessions_spawn '{"task": "leaf"}'; done; call sessions_yield;;
           leaf) pids leaf; gate never;;
           esac"#,
    )
    .with("max_concurrent = 1");
    let lead = swarm.spawn(json!({"task": "lead"}));
    swarm.sees(&lead, "waiting on 4 children");
    let [leaf, _] = swarm.pids("leaf");
    swarm.json(&["kill", &lead, "--yes", "--json"], 0);
    assert!(
        is_gone(leaf)
            && swarm
                .runs()
                .iter()
                .all(|run| run["surfaces"]["list"] == "killed")
    );
    assert_eq!(each(&swarm.inbox(), "status"), ["killed"]);
}

#[test]
fn a_kill_of_several_runs_starts_no_queued_run() {
    let swarm = Swarm::of("pids $(cat); gate never");
    let tasks = ["run-1", "run-2", "run-3", "run-4", "run-5"];
    swarm.spawn_each(&["--concurrency", "2"], &tasks.join("\n"));
    let running = [swarm.pids("run-1"), swarm.pids("run-2")].concat();
    swarm.json(&["kill", "--filter", "run-", "--yes", "--json"], 0);
    wait_until_gone(&running);
    let turn_files = std::fs::read_dir(swarm.path(SWARM_DIR).join("turns"));
    assert_eq!(turn_files.unwrap().count(), 2);
    assert!(tasks[2..].iter().all(|task| !swarm.path(task).exists()));
}

#[test]
fn a_retried_announce_child_does_its_task_again_and_its_parent_gets_the_new_result() {
    let swarm = Swarm::of("[ -e mended ] || exit 3; cat");
    let id = swarm.spawn(json!({"task": "the task"}));
    assert_eq!(each(&swarm.inbox(), "status"), ["failed"]);
    swarm.write("mended", "");
    swarm.json(&["retry", &id, "--yes", "--json"], 0);
    assert_eq!(each(&swarm.inbox(), "result"), ["the task"]);
    swarm.printed(&["retry", &id, "--yes"], "", 1);
}

#[test]
fn a_command_is_given_the_operators_message_in_another_turn() {
    let swarm = Swarm::of("gate go; cat");
    let id = swarm.collector("t");
    swarm.json(&["send", &id, "say \"more\"", "--yes", "--json"], 0);
    swarm.write("go", "");
    let completion = swarm.completion(&id);
    let event: serde_json::Value =
        serde_json::from_str(completion["result"].as_str().unwrap()).unwrap();
    assert_eq!(
        event,
        json!({"kind": "message", "from": "operator", "message": "say \"more\""})
    );
}

/// Starts a kill on a terminal, and confirms its plan only after `meanwhile` has run.
fn kill_after(swarm: &Swarm, selector: &[&str], meanwhile: impl FnOnce()) {
    let terminal = native_pty_system().openpty(PtySize::default()).unwrap();
    let mut command = CommandBuilder::new(env!("CARGO_BIN_EXE_unstrand"));
    command.args([&["kill"], selector].concat());
    command.env_clear();
    command.env("HOME", swarm.path(""));
    let mut kill = terminal.slave.spawn_command(command).unwrap();
    drop(terminal.slave);

    let screen = BufReader::new(terminal.master.try_clone_reader().unwrap());
    let mut printed = screen.bytes().map_while(Result::ok).map(char::from);
    let mut shown = String::new();
    while !shown.ends_with("[y/N]") {
        shown.push(printed.next().unwrap_or_else(|| panic!("{shown}")));
    }
    meanwhile();
    let mut keyboard = terminal.master.take_writer().unwrap();
    keyboard.write_all(b"y\n").unwrap();
    shown.extend(printed);
    assert!(kill.wait().unwrap().success(), "{shown}");
}

#[test]
fn a_kill_of_a_group_starts_nothing_and_leaves_nothing_however_the_queue_has_moved() {
    let swarm = Swarm::of("task=$(cat); pids $task; gate $task.go");
    let flags = ["--group", "g", "-j", "2"];
    swarm.spawn_each(&flags, "a\nb\nc\nd\ne\nf");
    let other = swarm.spawn_each(&["--group", "other"], "other");
    let mut running = Vec::new();
    kill_after(&swarm, &["--group", "g"], || {
        swarm.write("a.go", "");
        running = vec![swarm.pids("b")[0], swarm.pids("c")[0]];
        swarm.spawn_each(&flags, "late");
    });
    assert!(running.into_iter().all(is_gone));
    let completed = &swarm.json(&["wait", "--group", "g", "--json"], 1)["completed"];
    assert_eq!(each(completed, "status")[1..], ["killed"; 6]);
    let turn_files = std::fs::read_dir(swarm.path(SWARM_DIR).join("turns"));
    assert_eq!(turn_files.unwrap().count(), 4);
    swarm.sees(&other[0], "running");
    assert_mentions(swarm.printed(&["journal"], "", 0).stdout, "late");
}

#[test]
fn a_kill_ends_the_children_that_a_run_has_spawned_since_the_plan() {
    let swarm = Swarm::of(
        r#"task=$(cat); pids $task
           [ $task = leaf ] || { gate go; call sessions_spawn '{"task": "leaf"}'; }
           gate never"#,
    );
    let lead = swarm.collector("lead");
    kill_after(&swarm, &[&lead], || {
        swarm.write("go", "");
        swarm.pids("leaf");
    });
    assert!(is_gone(swarm.pids("lead")[0]) && is_gone(swarm.pids("leaf")[0]));
}

#[test]
fn a_remedy_for_many_runs_is_one_transaction_and_one_step_of_the_journal() {
    let swarm = Swarm::of("gate never");
    swarm.spawn_each(&["--group", "g", "-j", "1"], &"task\n".repeat(200));
    let count = |sql: &str| -> i64 {
        swarm
            .database()
            .query_row(sql, [], |row| row.get(0))
            .unwrap()
    };
    for (action, live) in [("kill", 0), ("retry", 1), ("kill", 0)] {
        let revision = count("SELECT revision FROM counters");
        let done = swarm.json(&[action, "--group", "g", "--yes", "--json"], 0);
        let entry = &done["entries"][0];
        assert_eq!(each(&entry["results"], "status"), ["done"; 200]);
        assert_eq!(each(&entry["log"], "what").len(), 1);
        assert_eq!(count("SELECT revision FROM counters"), revision + 1);
        // Each later transition loads the live runs, so a queued run must not be one.
        assert_eq!(count("SELECT count(*) FROM runs WHERE live"), live);
    }
}

//! A result survives a store that cannot be written for a while, and the swarm's files stay small.

use serde_json::json;

use crate::swarm::*;

#[test]
fn a_supervisor_keeps_its_result_through_a_long_lock_and_logs_why() {
    let swarm = Swarm::of("pids p; gate go; echo kept");
    let id = swarm.collector("t");
    let [_, supervisor] = swarm.pids("p");
    let holder = swarm.database();
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    swarm.write("go", "");
    until("the cause in the log", || {
        swarm.log().contains("database is locked").then_some(())
    });
    assert!(!is_gone(supervisor));
    drop(holder);
    // Unlike a tool call, the monitor recovers nothing, so this is the supervisor's own commit.
    swarm.sees(&id, "done");
    assert_eq!(swarm.completion(&id)["result"], "kept");
}

/// A limit on the size of the supervisor's files makes its writes fail as a full disk does.
#[cfg(target_os = "linux")]
#[test]
fn a_supervisor_keeps_a_result_that_it_cannot_write_anywhere_until_there_is_room() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let swarm = Swarm::of("pids p; gate go; head -c 200000 /dev/zero | tr '\\0' x");
    let mut shell = swarm.program("sh");
    let spawn = r#"trap '' XFSZ; exec "$0" spawn --task t --label long -- sh child.sh"#;
    shell.args(["-c", spawn, env!("CARGO_BIN_EXE_unstrand")]);
    assert!(shell.output().unwrap().status.success());
    let supervisor = Pid::from_raw(swarm.pids("p")[1]);
    let limit_file_size = |current| {
        let maximum = None;
        prlimit(supervisor, Resource::Fsize, Rlimit { current, maximum }).unwrap();
    };

    limit_file_size(Some(4096));
    swarm.write("go", "");
    until("the cause in the log", || {
        swarm.log().contains("will try again").then_some(())
    });
    limit_file_size(None);
    let printed = swarm.printed(&["wait", "long"], "", 0);
    assert_eq!(printed.stdout, "x".repeat(200_000) + "\n");
}

#[test]
fn a_child_that_finished_in_time_does_not_time_out_while_its_commit_is_delayed() {
    let swarm = Swarm::of("gate go; echo kept");
    let id = swarm.spawn(json!({"task": "t", "collect": true, "runTimeoutSeconds": 600}));
    let refuse_success = "CREATE TRIGGER full BEFORE UPDATE ON runs WHEN new.ended_at
        BEGIN SELECT raise(ABORT, 'disk full'); END";
    let database = swarm.database();
    database.execute_batch(refuse_success).unwrap();
    swarm.write("go", "");
    until("the cause in the log", || {
        swarm.log().contains("disk full").then_some(())
    });
    let pass_the_deadline = "BEGIN IMMEDIATE; DROP TRIGGER full;
        UPDATE runs SET deadline = 1, job = json_set(job, '$.timeout', 1); COMMIT";
    database.execute_batch(pass_the_deadline).unwrap();
    assert_eq!(swarm.completion(&id)["status"], "done");
}

#[test]
fn a_long_result_is_stored_once() {
    let swarm = Swarm::of("pids p; head -c 1000000 /dev/zero | tr '\\0' x");
    let id = swarm.collector("t");
    assert_eq!(swarm.completion(&id)["result"], "x".repeat(1_000_000));
    wait_until_gone(&swarm.pids("p"));
    let turn_file = swarm.read(&format!("{SWARM_DIR}/turns/{id}.1"));
    assert!(turn_file.len() < 80_000, "{}", turn_file.len());
}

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
    assert_eq!(printed.stdout, "x".repeat(200_000));
}

#[test]
fn a_long_output_that_the_disk_cannot_hold_fails_its_run() {
    let swarm = Swarm::of("head -c 50000000 /dev/zero | tr '\\0' x");
    let spawn = r#"trap '' XFSZ; ulimit -f 10000; exec "$0" spawn --task long -- sh child.sh"#;
    let mut shell = swarm.program("sh");
    shell.args(["-c", spawn, env!("CARGO_BIN_EXE_unstrand")]);
    assert!(shell.output().unwrap().status.success());
    assert_mentions(
        swarm.printed(&["wait", "long"], "", 1).stderr,
        "cannot be stored",
    );
}

#[test]
fn a_first_spawn_on_a_full_disk_leaves_no_store() {
    let swarm = Swarm::of("cat");
    let spawn = r#"trap '' XFSZ; ulimit -f 0; exec "$0" spawn --task t -- cat"#;
    let mut shell = swarm.program("sh");
    shell.args(["-c", spawn, env!("CARGO_BIN_EXE_unstrand")]);
    assert_eq!(shell.output().unwrap().status.code(), Some(2));
    let store = format!("{SWARM_DIR}/swarm.sqlite");
    assert!(!swarm.path(&store).exists());

    // The first release left this file.
    swarm.write(&store, "");
    assert_mentions(
        swarm.printed(&["wait", "t"], "", 2).stderr,
        "there is no swarm",
    );
    assert_eq!(swarm.completion(&swarm.collector("t"))["result"], "t");
}

#[test]
fn a_step_of_the_date_neither_hastens_nor_delays_a_timeout() {
    let swarm = Swarm::of("gate $(cat)");
    let [long, short] = [("go", 3600), ("never", 2)].map(|(task, seconds)| {
        swarm.spawn(json!({"task": task, "collect": true, "runTimeoutSeconds": seconds}))
    });
    let step = "UPDATE runs SET job = json_set(job, '$.startedAt', (job ->> 'startedAt') + ?) WHERE id = ?";
    for (hours, id) in [(-2, &long), (2, &short)] {
        swarm
            .database()
            .execute(step, (hours * 3_600_000, id))
            .unwrap();
    }
    assert_eq!(swarm.completion(&short)["status"], "timeout");
    swarm.write("go", "");
    assert_eq!(swarm.completion(&long)["status"], "done");
}

#[test]
fn a_store_of_the_first_version_is_read_unchanged_and_then_migrated_whole() {
    let swarm = Swarm::of("cat");
    std::fs::create_dir_all(swarm.path(SWARM_DIR)).unwrap();
    let dump = include_str!("../stored/1/swarm.sql")
        .replace("/home/ops", swarm.path("").to_str().unwrap())
        .replace(r#""group":null"#, r#""group":"g""#)
        .replace(r#"["false"]"#, r#"["env"]"#);
    swarm.database().execute_batch(&dump).unwrap();
    let version = || -> u32 {
        swarm
            .database()
            .query_row("PRAGMA user_version", [], |row| row.get(0))
            .unwrap()
    };
    let before = swarm.runs();
    assert_eq!((before.len(), version()), (3, 1));

    // All three runs are old, and nobody has read them.
    swarm
        .database()
        .execute_batch("UPDATE runs SET ended_at = 1")
        .unwrap();
    swarm.spawn_each(&["--session", "s", "--group", "g"], "added");
    assert_eq!((&swarm.runs()[..3], version()), (&before[..], 2));
    let inbox = swarm.json(&["call", "sessions_yield", "--session", "s"], 0);
    assert_eq!(each(&inbox["inbox"], "result"), ["north is clear"]);

    let cut = "UPDATE runs SET job = json_set(job, '$.said.cut', json('true')) WHERE number = 2";
    swarm.database().execute_batch(cut).unwrap();
    let printed = swarm.printed(&["wait", "--session", "s", "announced"], "", 1);
    assert_mentions(printed.stderr, "only 1 MiB");

    let mut retry = swarm.command(&["retry", "broken", "--yes"]);
    assert!(
        retry
            .env("KEY", "operator")
            .output()
            .unwrap()
            .status
            .success()
    );
    let results = swarm
        .printed(&["wait", "--session", "s", "--group", "g"], "", 0)
        .stdout;
    assert!(
        results.starts_with("{\"n\":7}\n") && results.ends_with("\nadded\n"),
        "{results}"
    );
    assert!(
        results.contains("HOME=") && !results.contains("KEY="),
        "{results}"
    );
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

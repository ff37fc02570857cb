//! Whatever cuts an edit short, the store is wholly before or wholly after, and the journal says which.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rusqlite::Connection;
use rustix::process::{Pid, Signal, kill_process};

use crate::user::{Done, User};

const KILL_THREE: [&str; 3] = ["kill", "release-lead", "--yes"];

fn killed_count(user: &User) -> usize {
    user.runs()
        .iter()
        .filter(|run| run["execution"]["outcome"] == "killed")
        .count()
}

#[test]
fn after_a_sigkill_at_any_moment_the_rows_and_the_journal_agree() {
    const CUTS: u32 = 24;
    let user = User::new();
    let before = user.rows();
    let began = Instant::now();
    user.run(&KILL_THREE).exits(0);
    // The cuts are spread over the time that an edit takes on this machine.
    let edit_time = began.elapsed();
    user.run(&["undo", "--yes"]).exits(0);
    for cut in 0..CUTS {
        let mut child = user
            .command(&KILL_THREE)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(edit_time * cut / CUTS);
        child.kill().unwrap();
        child.wait().unwrap();
        let last = user.journal().pop().unwrap();
        let status = &last["results"][0]["status"];
        assert!(status == "done" || status == "refused", "{last}");
        if last["kind"] == "remedy" && status == "done" {
            assert_eq!(killed_count(&user), 3);
            user.run(&["undo", "--yes"]).exits(0);
        }
        assert_eq!(user.rows(), before);
    }
}

#[test]
fn a_sigkill_just_before_or_just_after_the_commit_leaves_an_entry_that_the_rows_settle() {
    // Another writer holds back the commit. A reader holds back the checkpoint after the commit.
    for (blocking_sql, killed, status) in [
        ("BEGIN IMMEDIATE", 0, "refused"),
        ("BEGIN; SELECT count(*) FROM subagent_runs", 3, "done"),
    ] {
        let user = User::new();
        let blocker = Connection::open(user.database()).unwrap();
        blocker.execute_batch(blocking_sql).unwrap();
        let observer = Connection::open(user.database()).unwrap();
        let data_version = || -> i64 {
            let version = observer.query_row("PRAGMA data_version", [], |row| row.get(0));
            version.unwrap()
        };
        let version_before = data_version();

        let mut command = user.command(&KILL_THREE);
        command.stdout(Stdio::null()).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let mut lines = BufReader::new(process.stderr.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains("in one transaction")));
        while killed > 0 && data_version() == version_before {
            assert_eq!(process.try_wait().unwrap(), None);
            std::thread::sleep(Duration::from_millis(10));
        }
        process.kill().unwrap();
        process.wait().unwrap();
        drop(blocker);

        let entry = user.journal().pop().unwrap();
        let on_disk = std::fs::read_to_string(entry["backup"].as_str().unwrap()).unwrap();
        assert!(on_disk.contains(r#""status":"started""#), "{on_disk}");
        assert_eq!(entry["results"][0]["status"], status);
        assert_eq!(killed_count(&user), killed);
    }
}

#[test]
fn an_entry_that_was_cut_off_is_settled_from_the_rows() {
    let user = User::new();
    let copy = user.home.path().join("before.sqlite");
    std::fs::copy(user.database(), &copy).unwrap();
    let entry = user
        .run(&["kill", "release-lead", "--yes", "--json"])
        .json()["entries"][0]
        .clone();
    let record_file = entry["backup"].as_str().unwrap();
    let cut_off = std::fs::read_to_string(record_file)
        .unwrap()
        .replace(r#""status":"done""#, r#""status":"started""#);
    std::fs::write(record_file, &cut_off).unwrap();
    user.run(&["journal"])
        .says("done  release-lead")
        .says("its rows were written");
    std::fs::rename(&copy, user.database()).unwrap();
    std::fs::write(record_file, &cut_off).unwrap();
    user.run(&["journal"])
        .says("refused  release-lead")
        .says("nothing was changed");
}

#[test]
fn a_full_disk_refuses_the_edit_and_changes_nothing() {
    let user = User::new();
    let sql = "UPDATE subagent_runs SET payload_json = json_set(payload_json, '$.pad', hex(zeroblob(100000)))";
    Connection::open(user.database())
        .unwrap()
        .execute(sql, [])
        .unwrap();
    let before = user.rows();
    // A write past this size fails as it would on a full disk. The rows for the journal are larger.
    Done::of(&mut user.limited("trap '' XFSZ; ulimit -f 200;", &KILL_THREE))
        .exits(1)
        .says("nothing was changed: cannot write");
    assert_eq!(user.rows(), before);
    assert_eq!(user.journal()[0]["results"][0]["status"], "refused");
}

#[test]
fn of_three_identical_remedies_at_once_exactly_one_succeeds() {
    let user = User::new();
    let racers: Vec<_> = (0..3)
        .map(|_| {
            user.command(&KILL_THREE)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap()
        })
        .collect();
    let statuses = racers.into_iter().map(|mut racer| racer.wait().unwrap());
    assert_eq!(statuses.filter(ExitStatus::success).count(), 1);
    assert_eq!(killed_count(&user), 3);
}

/// Sends signals to a kill whose commit waits for another writer. Returns how the process ended.
fn signal_during_the_commit(user: &User, signals: &[Signal]) -> ExitStatus {
    let other_writer = Connection::open(user.database()).unwrap();
    other_writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut command = user.command(&KILL_THREE);
    command.stdout(Stdio::null()).stderr(Stdio::piped());
    let mut process = command.spawn().unwrap();
    let pid = Pid::from_child(&process);
    let mut lines = BufReader::new(process.stderr.take().unwrap()).lines();
    let mut wait_for = |text| assert!(lines.any(|line| line.unwrap().contains(text)), "{text}");

    wait_for("in one transaction");
    kill_process(pid, signals[0]).unwrap();
    wait_for("finishing the step");
    for &signal in &signals[1..] {
        kill_process(pid, signal).unwrap();
    }
    if !signals[1..].contains(&Signal::TERM) {
        drop(other_writer);
    }
    process.wait().unwrap()
}

#[test]
fn the_first_signal_and_a_hangup_let_the_step_finish() {
    let user = User::new();
    assert!(signal_during_the_commit(&user, &[Signal::INT, Signal::HUP]).success());
    assert_eq!(killed_count(&user), 3);
}

#[test]
fn the_second_signal_exits_at_once() {
    let user = User::new();
    let status = signal_during_the_commit(&user, &[Signal::INT, Signal::TERM]);
    assert_eq!(status.signal(), Some(Signal::TERM.as_raw()));
    assert_eq!(killed_count(&user), 0);
    assert_eq!(user.journal()[0]["results"][0]["status"], "refused");
}

#[test]
fn apply_gives_up_at_its_time_limit() {
    let user = User::new();
    user.run(&["kill", "release-lead", "--stage", "--yes"])
        .exits(0);
    let writer = Connection::open(user.database()).unwrap();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    user.run(&["apply", "--yes", "--timeout", "1"])
        .exits(1)
        .says("gave up");
    drop(writer);
    assert_eq!(killed_count(&user), 0);
    user.run(&["apply", "--yes"]).exits(0);
    assert_eq!(killed_count(&user), 3);
}

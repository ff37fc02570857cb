//! Edits on a release that no real gateway has confirmed, and what `doctor` says about releases.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::user::User;

const FLAG: &str = "--allow-untested";
const DISMISS: [&str; 3] = ["dismiss", "arm-b", "--yes"];
const WARNING: &str = "No real gateway of this release";

/// A store that a real 2026.9.6 wrote, marked as one of 2026.11.11. Only an edit dismisses `arm-b`.
fn user_on_a_newer_release() -> User {
    let user = User::with_store("2026.9.6-mix");
    user.sql("PRAGMA user_version = 40");
    user
}

fn with_flag<'a>(args: &[&'a str]) -> Vec<&'a str> {
    [args, &[FLAG]].concat()
}

fn owner_file_count(user: &User) -> usize {
    let folders = fs::read_dir(user.state_dir().join("tmp"));
    let folders = folders.into_iter().flatten().flatten();
    let files = folders.flat_map(|folder| fs::read_dir(folder.path()).into_iter().flatten());
    let is_owner_file =
        |file: &fs::DirEntry| file.path().extension().is_some_and(|it| it == "lock");
    files.flatten().filter(is_owner_file).count()
}

fn doctor(user: &User) -> Value {
    user.run(&["doctor", "--json"]).json()["sources"][0].clone()
}

fn check(checkup: &Value, name: &str) -> Value {
    let mut checks = checkup["checks"].as_array().unwrap().iter();
    checks.find(|check| check["name"] == name).unwrap().clone()
}

#[test]
fn an_edit_and_its_undo_each_need_the_flag_and_restore_every_byte() {
    let user = user_on_a_newer_release();
    user.sql("ALTER TABLE subagent_runs ADD novel BLOB DEFAULT x'00ff'");
    let before = user.rows();
    user.run(&DISMISS).exits(1).says(FLAG);
    user.run(&["dismiss", "arm-b", "--dry-run", FLAG])
        .exits(0)
        .says(WARNING);
    assert_eq!(user.rows(), before);

    user.run(&with_flag(&DISMISS)).exits(0);
    let edited = user.rows();
    assert_ne!(edited, before);
    user.run(&["undo", "--yes"]).exits(1).says(FLAG);
    assert_eq!(user.rows(), edited);
    user.run(&["undo", "--yes", FLAG]).exits(0).says(WARNING);
    assert_eq!(user.rows(), before);
    assert!(!user.state_dir().join("tmp").exists());
}

#[test]
fn a_staged_edit_stays_staged_until_apply_has_the_opt_in_too() {
    let user = user_on_a_newer_release();
    let before = user.rows();
    user.run(&["dismiss", "arm-b", "--yes", "--stage", FLAG])
        .exits(0);
    user.run(&["apply", "--yes"]).exits(1).says(FLAG);
    assert_eq!(user.rows(), before);

    let config = user.home.path().join("config.toml");
    fs::write(&config, "allow_untested = true").unwrap();
    user.run(&["apply", "--yes", "--config", config.to_str().unwrap()])
        .exits(0)
        .says(WARNING);
    assert_ne!(user.rows(), before);
}

#[test]
fn audit_prints_a_command_only_with_the_opt_in_and_that_command_works() {
    let user = user_on_a_newer_release();
    let recovery = |args: &[&str]| {
        let audit = user.run(args).json();
        let mut findings = audit["findings"].as_array().unwrap().iter();
        let finding = findings.find(|finding| finding["label"] == "arm-b");
        finding.unwrap()["recovery"].clone()
    };
    let refused = recovery(&["audit", "--json"]);
    assert_eq!(refused["argv"], serde_json::json!([]));
    assert!(refused["why"].as_str().unwrap().contains(FLAG));
    let allowed = recovery(&["audit", "--json", FLAG]);
    let argv = allowed["argv"].as_array().unwrap();
    let words = argv[1..].iter().filter_map(Value::as_str);
    user.run(&words.chain(["--yes"]).collect::<Vec<_>>())
        .exits(0);
}

#[test]
fn a_changed_column_refuses_the_edit_even_with_the_flag() {
    let user = user_on_a_newer_release();
    user.sql("ALTER TABLE subagent_runs ADD novel TEXT AS (length(payload_json))");
    let before = user.rows();
    user.run(&with_flag(&DISMISS))
        .exits(1)
        .says("computed column");
    assert_eq!(user.rows(), before);
}

#[test]
fn automatic_remedies_never_use_the_opt_in() {
    let user = User::new();
    let watch = "watch --once --auto collector-yielded --auto-admit-guesses --allow-untested";
    let watch: Vec<&str> = watch.split(' ').collect();
    let before = user.rows();
    user.sql("PRAGMA user_version = 40");
    user.run(&watch);
    assert_eq!(user.rows(), before);

    let on_a_proven_release = User::new();
    let before = on_a_proven_release.rows();
    on_a_proven_release.run(&watch);
    assert_ne!(on_a_proven_release.rows(), before);
}

#[test]
fn the_frozen_ledger_is_written_by_no_edit_and_by_no_undo_from_before_the_upgrade() {
    let user = User::new();
    let tasks = || {
        let database = rusqlite::Connection::open(user.database()).unwrap();
        let sql = "SELECT group_concat(concat_ws(' ', status, delivery_status, last_event_at)) FROM task_runs";
        database
            .query_row(sql, [], |row| row.get::<_, String>(0))
            .unwrap()
    };
    let at_first = tasks();
    user.run(&["kill", "api-review", "--yes"]).exits(0);
    let frozen = tasks();
    assert_ne!(frozen, at_first);

    user.sql("PRAGMA user_version = 19");
    user.run(&["undo", "--yes", FLAG]).exits(1).says("frozen");
    user.run(&["kill", "storage-review", "--yes", FLAG])
        .exits(0);
    assert_eq!(tasks(), frozen);
}

#[test]
fn a_second_signal_during_an_edit_leaves_no_owner_file() {
    let user = user_on_a_newer_release();
    let before = user.rows();
    // The edit waits for this write lock while it holds its owner files.
    let blocker = rusqlite::Connection::open(user.database()).unwrap();
    blocker.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut command = user.command(&with_flag(&DISMISS));
    let mut editor = command.stdout(Stdio::null()).spawn().unwrap();
    while owner_file_count(&user) < 2 {
        assert_eq!(editor.try_wait().unwrap(), None, "it never took the lock");
        std::thread::sleep(Duration::from_millis(5));
    }
    // While it is stopped, its wait for the write lock cannot time out.
    kill_process(Pid::from_child(&editor), Signal::STOP).unwrap();
    let seen_by_others = user.run(&["list", "--json"]).json();
    for signal in [Signal::INT, Signal::TERM, Signal::CONT] {
        kill_process(Pid::from_child(&editor), signal).unwrap();
    }
    assert!(editor.wait().unwrap().signal().is_some());
    assert_eq!(owner_file_count(&user), 0);
    assert_eq!(seen_by_others["sources"][0]["gateway"], "down");
    drop(blocker);
    assert_eq!(user.rows(), before);
}

#[test]
fn doctor_shows_the_row_of_the_release_and_promises_no_edit_that_is_refused() {
    let proven = doctor(&User::with_store("2026.9.6-mix"));
    assert_eq!(proven["releaseRow"]["provenOn"][0], "2026.9.6");
    assert_eq!(check(&proven, "schema")["status"], "ok");

    let user = user_on_a_newer_release();
    user.run(&["doctor"])
        .says("Read as 2026.11.10 to 2026.11.11")
        .says("only read")
        .says("frozen-ledger")
        .says(FLAG);
    let fix = check(&doctor(&user), "gateway")["fix"].to_string();
    assert!(fix.contains("no remedy works"), "{fix}");
}

#[test]
fn doctor_says_that_a_gateway_died_with_runs_in_flight() {
    let user = User::with_store("2026.9.6-sigkill-down");
    user.run(&["doctor"])
        .exits(0)
        .says("it died")
        .says("in flight");
}

#[test]
fn doctor_names_postgresql_for_an_agent_and_for_the_state() {
    let user = User::with_store("2026.9.6-mix");
    let anchor = "CREATE TABLE openclaw_engine_anchor AS SELECT 'id' store_id, 'postgres' engine";
    let agent = user.state_dir().join("agents/idle/agent");
    fs::create_dir_all(&agent).unwrap();
    let database = rusqlite::Connection::open(agent.join("openclaw-agent.sqlite")).unwrap();
    database.execute_batch(anchor).unwrap();
    user.run(&["doctor"])
        .says("agent idle: its data is in PostgreSQL");

    user.sql(&format!("DROP TABLE subagent_runs; {anchor}"));
    let done = user.run(&["doctor"]).exits(2).says("PostgreSQL");
    assert!(!done.out.contains("restore a backup"));
}

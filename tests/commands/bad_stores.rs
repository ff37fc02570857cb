//! A store that cannot be read is an error, never zero runs. A bad row does not affect the others.

use std::fs;

use rusqlite::Connection;

use crate::user::{Done, User};

const RUNS: usize = 26;
/// Limits the CPU time in seconds and, if the system enforces it, the heap in KiB.
const RESOURCE_LIMITS: &str = "ulimit -t 30; ulimit -d 80000 2>/dev/null;";

#[track_caller]
fn assert_unreadable(user: &User, cause: &str) {
    for args in [
        &["list", "--json"][..],
        &["audit"],
        &["kill", "synthesis", "--yes"],
    ] {
        assert_eq!(user.run(args).exits(2).says(cause).out, "");
    }
}

#[test]
fn a_missing_empty_truncated_or_foreign_store_names_the_cause() {
    let user = User::new();
    let whole = fs::read(user.database()).unwrap();
    for (bytes, cause) in [
        (&whole[..whole.len() / 2], "malformed"),
        (b"", "empty"),
        (&[b'x'; 4096], "not a database"),
    ] {
        fs::write(user.database(), bytes).unwrap();
        assert_unreadable(&user, cause);
    }
    fs::remove_dir_all(user.state_dir().join("state")).unwrap();
    assert_unreadable(&user, "state/openclaw.sqlite");
    user.run(&["list", "--state-dir", "/no/such/dir"])
        .exits(2)
        .says("does not exist");
}

#[test]
fn an_unknown_schema_is_refused_and_a_newer_one_is_read_but_not_edited() {
    let user = User::new();
    user.sql("PRAGMA user_version = 99");
    user.run(&["audit"]).exits(1).says("newer");
    user.run(&["admit", "api-review", "--yes"])
        .exits(1)
        .says("never edited");
    user.sql("ALTER TABLE subagent_runs RENAME payload_json TO other");
    assert_unreadable(&user, "payload_json");
}

#[test]
fn a_supervised_store_is_not_edited() {
    let user = User::new();
    user.sql("CREATE TABLE config_machine_state AS SELECT 'gateway.supervision' AS state_key, '{}' AS value_json");
    user.run(&["kill", "api-review", "--yes"])
        .exits(1)
        .says("supervisor");
}

#[test]
fn a_rollback_journal_is_read_as_it_is_and_its_lock_is_an_error() {
    let user = User::new();
    let writer = Connection::open(user.database()).unwrap();
    writer
        .execute_batch("PRAGMA journal_mode = DELETE")
        .unwrap();
    assert_eq!(user.runs().len(), RUNS);
    assert!(!user.state_dir().join("state/openclaw.sqlite-wal").exists());
    writer.execute_batch("BEGIN EXCLUSIVE").unwrap();
    user.run(&["list"]).exits(2).says("locked");
}

#[test]
fn a_bad_row_does_not_hide_the_others() {
    let user = User::new();
    user.rewrite("auth-review", "'{\"label\": '");
    user.rewrite("changelog", "x'ff00fe'");
    user.rewrite(
        "smoke-tests",
        r#"replace(payload_json, '"smoke-tests"', '"smoke\ud83c", "novel": {"a": null}')"#,
    );
    let runs = user.runs();
    assert_eq!(runs.len(), RUNS);
    let is_unloadable = |run: &&serde_json::Value| run["findings"][0] == "row-unloadable";
    assert_eq!(runs.iter().filter(is_unloadable).count(), 2);
    assert_eq!(user.show("smoke\u{fffd}")["verdict"], "ok");
}

#[test]
fn a_huge_record_is_refused_and_a_deep_one_read_within_resource_limits() {
    let user = User::new();
    let id = user.show("auth-review")["id"].clone();
    let nested =
        "replace(hex(zeroblob(100000)), '0', '[') || replace(hex(zeroblob(100000)), '0', ']')";
    user.rewrite(
        "api-review",
        &format!("'{{\"novel\":' || {nested} || ',' || substr(payload_json, 2)"),
    );
    user.rewrite(
        "auth-review",
        "'{\"task\":\"' || hex(zeroblob(50000000)) || '\"}'",
    );
    let run_limited = |args: &[&str]| Done::of(&mut user.limited(RESOURCE_LIMITS, args));
    run_limited(&["audit"])
        .exits(1)
        .says("over the limit of 16 MiB, so its state is unknown")
        .says("collector-yielded  api-review");
    run_limited(&["show", id.as_str().unwrap()])
        .exits(0)
        .says("16 MiB");
    run_limited(&["show", "api-review", "--json"]).exits(0);
}

#[test]
fn cycles_duplicates_and_impossible_times_are_read() {
    let user = User::new();
    user.multiply("changelog", 3, "'agent:main:subagent:copy-' || (n % 3 + 1)");
    user.sql("UPDATE subagent_runs SET payload_json = json_set(payload_json, '$.taskRunId', 'copy-1') WHERE run_id = 'copy-2'");
    user.rewrite("etl-orders", "json_set(payload_json, '$.execution.endedAt', 9e300, '$.execution.startedAt', -1, '$.runTimeoutSeconds', 1e30)");
    assert_eq!(user.runs().len(), RUNS + 2);
    user.run(&["list"]).exits(0);
    user.run(&["show", "etl-orders"]).exits(0);
    user.run(&["kill", "copy-3", "--yes"]).exits(0);
}

#[test]
fn a_tree_20_000_deep_is_judged_within_resource_limits() {
    let user = User::new();
    user.multiply("etl-lead", 20_000, "'agent:main:subagent:copy-' || (n - 1)");
    let top = Done::of(&mut user.limited(RESOURCE_LIMITS, &["show", "etl-lead-1", "--json"]))
        .exits(0)
        .json();
    assert_eq!(top["pendingDescendants"], 19_999);
    assert_eq!(top["finding"]["label"], "etl-lead-20000");
}

#[test]
fn without_its_ledger_a_store_gives_the_same_findings() {
    let user = User::new();
    let codes = || {
        user.findings()
            .iter()
            .map(|finding| finding["code"].clone())
            .collect::<Vec<_>>()
    };
    let with_ledger = codes();
    user.sql("UPDATE task_runs SET status = 'running', ended_at = NULL, last_event_at = 1");
    assert_eq!(codes(), with_ledger);
    user.sql("DROP TABLE task_runs");
    assert_eq!(codes(), with_ledger);
    user.run(&["admit", "api-review", "--yes"]).exits(0);
}

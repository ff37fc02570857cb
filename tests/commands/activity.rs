//! Activity, usage, groups and logs, on a store that a gateway wrote in the middle of a swarm.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::DirBuilderExt;
use std::process::Stdio;

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::stores;
use crate::user::{Done, User};

const BUSY: &str = "2026.9.6-busy";

/// The store, with the fresh owner file of a gateway in a container, so that its runs are live.
fn busy_user() -> User {
    let user = User::with_store(BUSY);
    let uid = rustix::process::geteuid().as_raw();
    let folder = user.state_dir().join(format!("tmp/openclaw-{uid}"));
    let mut builder = fs::DirBuilder::new();
    builder.recursive(true).mode(0o700).create(&folder).unwrap();
    let namespace =
        json!({"host": "other", "platform": "linux", "identity": "a", "pidNsInode": "1"});
    let owner =
        json!({"pid": 7, "createdAt": "2026-01-01T00:00:00.000Z", "processNamespace": namespace});
    fs::write(folder.join("gateway.state.lock"), owner.to_string()).unwrap();
    user
}

fn at_capture(user: &User, args: &[&str]) -> Done {
    let at = stores::captured_at(BUSY).to_string();
    user.run(&[args, &["--at", &at]].concat()).exits(0)
}

fn list(user: &User, flags: &[&str]) -> Value {
    at_capture(user, &[&["list", "--json"], flags].concat()).json()
}

fn labels(list: &Value) -> String {
    let runs = list["runs"].as_array().unwrap().iter();
    let mut labels: Vec<&str> = runs.map(|run| run["label"].as_str().unwrap()).collect();
    labels.sort_unstable();
    labels.join(" ")
}

fn run_named<'a>(list: &'a Value, label: &str) -> &'a Value {
    let mut runs = list["runs"].as_array().unwrap().iter();
    runs.find(|run| run["label"] == label).unwrap()
}

fn session_id(user: &User, label: &str) -> String {
    let key = user.show(label)["sessionKey"].as_str().unwrap().to_owned();
    let sql = "SELECT current_session_id FROM session_nodes WHERE session_key = ?";
    let id = user
        .agent_database()
        .query_row(sql, [key], |row| row.get(0));
    id.unwrap()
}

#[test]
fn activity_and_usage_are_true_with_audit_rows_and_without_them() {
    let user = busy_user();
    let truth = stores::json(BUSY, "truth.json");
    for change in ["", "DELETE FROM audit_events", "DROP TABLE audit_events"] {
        user.sql(change);
        let with_usage = list(&user, &["--usage"]);
        let plain = list(&user, &[]);
        for (label, expected) in truth.as_object().unwrap() {
            let run = run_named(&with_usage, label);
            let cost = run["usage"]["costUsd"].as_f64();
            let actual = json!({
                "doing": run["activity"]["doing"],
                "tool": run["activity"]["tool"],
                "tool_calls": run["activity"]["toolCalls"],
                "input_tokens": run["usage"]["inputTokens"],
                "output_tokens": run["usage"]["outputTokens"],
                "cost_usd": cost.map(|cost| (cost * 1e9).round() / 1e9),
                "looping": run["findings"][0] == "looping",
                "group": run["groupId"],
            });
            assert_eq!(&actual, expected, "{label} after {change:?}");
            let without_usage = &run_named(&plain, label)["activity"];
            if run["execution"]["state"] == "running" {
                assert_eq!(without_usage, &run["activity"], "{label}");
            } else {
                assert!(without_usage.is_null(), "{label}");
            }
        }
        let group = &plain["groups"][0];
        let counts = ["total", "queued", "running", "done", "failed"].map(|name| &group[name]);
        assert_eq!(group["id"], "review");
        assert_eq!(counts, [5, 1, 2, 2, 0]);
    }
}

#[test]
fn a_damaged_transcript_is_unknown_and_gives_no_finding() {
    let user = busy_user();
    let sql =
        "UPDATE transcript_events SET event_json = '{', event_zstd = NULL, navigation_json = NULL
        WHERE session_id = ? AND seq = 20";
    let changed = user
        .agent_database()
        .execute(sql, [session_id(&user, "poll-status")]);
    assert_eq!(changed.unwrap(), 1);
    let list = list(&user, &["--usage"]);
    let run = run_named(&list, "poll-status");
    assert_eq!(run["verdict"], "ok");
    assert!(run["activity"]["doing"].is_null() && run["usage"]["costUsd"].is_null());
    assert_eq!(
        run["activity"]["error"],
        "an event in its transcript is damaged"
    );
    assert_eq!(run_named(&list, "build")["activity"]["tool"], "exec");
}

#[test]
fn the_list_can_be_narrowed() {
    let user = busy_user();
    let narrowed = |flags: &[&str]| labels(&list(&user, flags));
    let unended = "build just-asked poll-status read-manual review-2 review-3 review-4 think";
    assert_eq!(narrowed(&["--active"]), unended);
    assert_eq!(narrowed(&["--since", "10s"]), unended);
    assert_eq!(narrowed(&["--since", "1h"]), narrowed(&[]));
    assert_eq!(narrowed(&["--filter", "is:looping"]), "poll-status");
    assert_eq!(narrowed(&["--filter", "LLM is:failed"]), "refused");
    assert_eq!(
        narrowed(&["--filter", "group:review is:queued"]),
        "review-4"
    );
    assert_eq!(narrowed(&["--filter", "group:rev"]), "");
    user.run(&["list", "--filter", "is:x"])
        .exits(2)
        .says("looping");
}

#[test]
fn the_table_has_sessions_groups_costs_and_errors() {
    let user = busy_user();
    let table = at_capture(&user, &["list", "--usage"])
        .says("session agent:main:desk")
        .says("group review: 2 done, 2 running, 1 queued");
    let line_of = |label| table.out.lines().find(|line| line.contains(label)).unwrap();
    assert!(line_of("poll-status").contains("read ×14"));
    assert!(line_of("read-manual").contains("$0.10"));
    assert!(!line_of("unpriced").contains('$'));
    // The scrubber has replaced the first line of this error.
    assert!(line_of("refused").contains("failed   [removed:d4c1a4] LLM request failed"));
    at_capture(&user, &["show", "refused"])
        .says("Error        [removed:d4c1a4]")
        .says("LLM request failed")
        .says("Verdict      failed");
    assert!(user.show("unpriced")["usage"]["costUsd"].is_null());
}

#[test]
fn a_run_that_was_woken_keeps_its_own_task() {
    let user = User::with_store("2026.9.6-mix");
    let lead = user.show("98541346");
    assert!(lead["task"].as_str().unwrap().starts_with("Work on lead."));
    assert_ne!(lead["task"], lead["record"]["task"]);
}

#[test]
fn logs_prints_each_call_and_follows_the_open_one_until_the_run_ends() {
    let user = busy_user();
    let polled = user.run(&["logs", "poll-status"]).exits(0).out;
    let lines_with = |word| polled.lines().filter(|line| line.contains(word)).count();
    assert_eq!(polled.lines().count(), 29);
    assert_eq!((lines_with("status.txt"), lines_with(" model ")), (14, 14));
    assert!(polled.lines().last().unwrap().contains("open"), "{polled}");

    let session = session_id(&user, "build");
    let mut command = user.command(&["logs", "build", "-f"]);
    let mut logs = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(logs.stdout.take().unwrap()).lines();
    let mut calls = lines
        .by_ref()
        .filter(|line| !line.as_ref().unwrap().contains(" model "));
    let open = calls.nth(1).unwrap().unwrap();
    assert!(open.contains("open") && open.contains("exec  sleep 600"));

    let content = json!([{"type": "text", "text": "woke \u{1b}]0;x\u{7}\nup"}]);
    let result = json!({"type": "message", "message": {"role": "toolResult", "content": content}});
    let sql = "INSERT INTO transcript_events (session_id, seq, event_json, created_at) VALUES (?, 99, ?, 1)";
    let added = user
        .agent_database()
        .execute(sql, [session, result.to_string()]);
    added.unwrap();
    let answered = lines.next().unwrap().unwrap();
    assert!(answered.contains("→ woke") && answered.ends_with(" up"));
    assert!(!answered.contains('\u{1b}'));

    user.rewrite("build", "json_set(payload_json, '$.execution.endedAt', 1)");
    assert!(lines.next().is_none());
    assert!(logs.wait().unwrap().success());
}

#[test]
fn an_anchor_for_postgresql_is_named() {
    let anchor =
        "CREATE TABLE openclaw_engine_anchor AS SELECT 's' AS store_id, 'postgres' AS engine";
    let user = busy_user();
    user.agent_database().execute_batch(anchor).unwrap();
    at_capture(&user, &["audit"]).says("in PostgreSQL");
    user.sql(anchor);
    user.run(&["audit"]).exits(2).says("in PostgreSQL");
}

#[test]
fn four_hundred_agents_are_read_with_few_open_files() {
    let user = busy_user();
    user.multiply("build", 400, "'agent:a' || n || ':main'");
    let schema = "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL;
        CREATE TABLE session_nodes (session_key, current_session_id, entry_json)";
    for agent in 1..=400 {
        let folder = user.state_dir().join(format!("agents/a{agent}/agent"));
        fs::create_dir_all(&folder).unwrap();
        let database = Connection::open(folder.join("openclaw-agent.sqlite")).unwrap();
        database.execute_batch(schema).unwrap();
    }
    let audit = Done::of(&mut user.limited("ulimit -n 256;", &["audit", "--json"])).json();
    assert_eq!(audit["sources"][0]["runs"], 414);
    assert_eq!(audit["sources"][0]["warnings"], json!([]));
}

#[test]
fn dismiss_does_not_kill_a_run_that_may_only_be_slow() {
    let user = busy_user();
    let at = stores::captured_at(BUSY).to_string();
    let plan = user.run(&["dismiss", "poll-status", "--dry-run", "--at", &at]);
    plan.exits(1).says("ack it");
}

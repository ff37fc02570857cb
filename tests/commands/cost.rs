//! Sessions as rows, the four token counts, and where a cost comes from.

use std::fs;

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::user::User;

const MAIN: &str = "agent:main:main";

fn list(user: &User) -> Value {
    user.run(&["list", "--usage", "--json"]).exits(0).json()
}

fn session<'a>(list: &'a Value, key: &str) -> &'a Value {
    let mut sessions = list["sessions"].as_array().unwrap().iter();
    sessions.find(|session| session["key"] == key).unwrap()
}

/// The busy store, in which the main session has made one model call, of this model and cost.
fn with_one_call(model: &str, cost: f64) -> User {
    let user = User::with_store("2026.9.6-busy");
    let path = "agents/main/agent/openclaw-agent.sqlite";
    let agent = Connection::open(user.state_dir().join(path)).unwrap();
    let usage = json!({"input": 3, "cacheRead": 60_000, "cacheWrite": 40_000, "output": 25, "cost": {"total": cost}});
    let event = json!({"type": "message", "message": {"role": "assistant", "model": model, "usage": usage}});
    let of_main = "session_id = (SELECT current_session_id FROM session_nodes WHERE session_key = 'agent:main:main')";
    agent
        .execute_batch(&format!(
            "PRAGMA foreign_keys = OFF;
            DELETE FROM transcript_events WHERE {of_main} AND seq > 0;
            UPDATE transcript_events SET event_json = '{event}' WHERE {of_main}"
        ))
        .unwrap();
    user
}

fn configure(user: &User, text: &str) -> String {
    let path = user.state_dir().join("../unstrand.toml");
    fs::write(&path, text).unwrap();
    path.to_str().unwrap().into()
}

#[test]
fn a_top_level_session_has_a_row_a_log_and_usage_and_is_no_run() {
    let user = User::with_store("2026.9.6-busy");
    let list = list(&user);
    let main = session(&list, MAIN);
    assert_eq!(main["state"], "idle");
    assert!(main["usage"]["costUsd"].as_f64().unwrap() > 0.0);
    let runs = list["runs"].as_array().unwrap();
    assert!(runs.iter().all(|run| run["sessionKey"] != MAIN));
    assert_eq!(
        user.show(MAIN)["usage"]["costUsd"],
        main["usage"]["costUsd"]
    );
    let children = runs.iter().filter(|run| run["requesterSessionKey"] == MAIN);
    let costs = children
        .chain([main])
        .filter_map(|it| it["usage"]["costUsd"].as_f64());
    let total = user.show(MAIN)["totalUsage"]["costUsd"].as_f64().unwrap();
    assert!((total - costs.sum::<f64>()).abs() < 1e-9);
    user.run(&["show", MAIN])
        .exits(0)
        .says(&format!("Total usage  ${total:.2}"));
    user.run(&["logs", MAIN]).exits(0).says("sessions_spawn");
    user.run(&["kill", MAIN, "--yes"])
        .exits(1)
        .says("top-level session");
}

#[test]
fn cached_tokens_are_counted_and_a_reported_cost_wins() {
    let expected = json!({"inputTokens": 3, "cacheReadTokens": 60_000, "cacheWriteTokens": 40_000,
        "outputTokens": 25, "costUsd": 0.21, "costSource": "reported"});
    let list = list(&with_one_call("claude-sonnet-4-5", 0.21));
    assert_eq!(session(&list, MAIN)["usage"], expected);
}

#[test]
fn a_cost_that_is_not_reported_is_estimated_if_the_model_has_a_price() {
    let cost = |list: &Value| {
        let usage = &session(list, MAIN)["usage"];
        let cents = usage["costUsd"].as_f64().map(|cost| (cost * 100.0).round());
        (cents, usage["costSource"].clone())
    };
    let listed = with_one_call("claude-sonnet-4-5", 0.0);
    assert_eq!(cost(&list(&listed)), (Some(17.0), json!("estimated")));

    let user = with_one_call("our-own", 0.0);
    assert_eq!(cost(&list(&user)), (None, Value::Null));
    let prices = "[prices.\"our-own\"]\ninput = 1\noutput = 2\ncache_read = 1\ncache_write = 10";
    let with_config = |text| {
        user.run(&[
            "list",
            "--usage",
            "--json",
            "--config",
            &configure(&user, text),
        ])
    };
    assert_eq!(
        cost(&with_config(prices).json()),
        (Some(46.0), json!("estimated"))
    );
    with_config("[prices.m]\ninput = -1\noutput = 2")
        .exits(2)
        .says("from 0 to");
    with_config("[prices.m]\ninput = 1").exits(2).says("output");
}

#[test]
fn a_run_that_was_woken_has_one_duration_from_its_first_start() {
    let user = User::with_store("2026.9.6-mix");
    let mut woken = user.runs();
    woken
        .retain(|run| run["generation"].as_u64() > Some(1) && run["execution"]["state"] == "ended");
    let all = user.runs();
    let mut children_checked = 0;
    for lead in woken {
        for child in all.iter().filter(|run| run["parent"] == lead["id"]) {
            assert!(lead["execution"]["startedAt"].as_i64() < child["createdAt"].as_i64());
            assert!(lead["createdAt"].as_i64() < child["createdAt"].as_i64());
            children_checked += 1;
        }
    }
    assert!(children_checked > 0);
}

#[test]
fn a_parent_has_a_result_only_once_it_was_handed_over() {
    let user = User::with_store("2026.9.2-cli-stranded");
    let mut seen = Vec::new();
    for run in user.runs() {
        let expected = match (
            run["completion"]["state"].as_str(),
            run["execution"]["state"].as_str(),
        ) {
            (Some("missing"), _) => json!(false),
            (_, Some("running" | "queued")) => Value::Null,
            _ if run["inbox"]["delivery"] == "delivered" => json!(true),
            _ => continue,
        };
        assert_eq!(
            run["inbox"]["parentHasResult"], expected,
            "{}",
            run["label"]
        );
        seen.push(expected);
    }
    assert!(seen.contains(&json!(false)));
}

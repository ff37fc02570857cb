//! `report`, `trace` and the merged feed of `logs`, on a store that a gateway wrote.

use serde_json::{Value, json};

use crate::homes::SavedHome;
use crate::stores;
use crate::user::{Done, User};

const BUSY: &str = "2026.9.6-busy";
const MAIN: &str = "agent:main:main";

fn at_capture(user: &User, args: &[&str]) -> Done {
    let at = stores::captured_at(BUSY).to_string();
    user.run(&[args, &["--at", &at]].concat()).exits(0)
}

fn output_tokens(list: &Value) -> u64 {
    let items = list.as_array().unwrap().iter();
    items
        .filter_map(|item| item["usage"]["outputTokens"].as_u64())
        .sum()
}

#[test]
fn every_table_of_a_report_sums_to_the_usage_of_all_runs_and_sessions() {
    let user = User::with_store(BUSY);
    let list = user.run(&["list", "--usage", "--json"]).json();
    let expected = output_tokens(&list["runs"]) + output_tokens(&list["sessions"]);
    let report = user.run(&["report", "--json"]).exits(0).json();
    assert_eq!(report["usage"]["outputTokens"], expected);
    for table in ["days", "models", "sessions", "runtimes", "projects"] {
        assert_eq!(output_tokens(&report[table]), expected, "{table}");
    }
    assert_eq!(
        (&report["runs"]["failed"], &report["crashes"]),
        (&json!(1), &Value::Null)
    );
    let later = (stores::captured_at(BUSY) + 60_000).to_string();
    let empty = user.run(&["report", "--json", "--since", &later]).json();
    assert_eq!(
        (&empty["days"], &empty["runs"]["done"]),
        (&json!([]), &json!(0))
    );
    user.run(&["report"])
        .exits(0)
        .says("All that is recorded")
        .says("COSTLIEST RUN");
}

#[test]
fn a_report_does_not_shrink_when_the_runtime_deletes_its_runs() {
    let user = User::with_store(BUSY);
    let before = user.run(&["report", "--json"]).json();
    let cost = user.show("poll-status")["usage"]["outputTokens"].take();
    user.sql("DELETE FROM subagent_runs; DELETE FROM task_runs");
    let after = user.run(&["report", "--json"]).json();
    assert_eq!(after["usage"], before["usage"]);
    assert_eq!(after["sessions"], before["sessions"]);
    let shown = user.show("poll-status");
    assert_eq!(
        (&shown["deleted"], &shown["usage"]["outputTokens"]),
        (&json!(true), &cost)
    );
    user.run(&["show", "never-there"])
        .exits(2)
        .says("no run has");
}

#[test]
fn a_session_keeps_the_usage_of_a_deleted_lead_and_of_its_deleted_child() {
    let home = SavedHome::restore("claude-code", "nested");
    home.user.run(&["report"]).exits(0);
    let session = home.run(&["list", "--json"]).json()["sessions"][0]["key"].take();
    let session = session.as_str().unwrap();
    let total = || home.user.show(session)["totalUsage"]["outputTokens"].take();
    let before = total();
    let project = home
        .user
        .home
        .path()
        .join(".claude/projects/-home-user-project");
    std::fs::remove_dir_all(project.join(session)).unwrap();
    assert!(before.is_u64());
    assert_eq!(total(), before);
}

#[test]
fn the_runs_of_a_gateway_that_is_down_are_cut_off_in_the_report_and_the_log_too() {
    let user = User::with_store(BUSY);
    at_capture(&user, &["list"]).says("7 cut off");
    at_capture(&user, &["report"]).says("7 cut off");
    at_capture(&user, &["logs", "build"]).says("no answer");
}

#[test]
fn a_trace_has_every_call_of_a_session_and_its_runs_and_a_critical_path() {
    let user = User::with_store(BUSY);
    let trace = at_capture(&user, &["trace", MAIN, "--json"]).json();
    let spans = trace["spans"].as_array().unwrap();
    let poller = user.show("poll-status")["id"].take();
    let of_poller = |kind| {
        spans
            .iter()
            .filter(|span| span["run"] == poller && span["kind"] == kind)
            .count()
    };
    assert_eq!(of_poller("tool"), 14);
    assert!(of_poller("model") >= 14);
    assert!(
        spans
            .iter()
            .all(|span| span["start"].as_i64() <= span["end"].as_i64())
    );
    let parts = trace["criticalPath"].as_array().unwrap().iter();
    let on_path: i64 = parts.map(|part| part["ms"].as_i64().unwrap()).sum();
    let whole = trace["end"].as_i64().unwrap() - trace["start"].as_i64().unwrap();
    assert!(
        whole / 2 < on_path && on_path <= whole,
        "{on_path} of {whole}"
    );
    at_capture(&user, &["trace", "--group", "review"])
        .says("queued")
        .says("critical path");
}

#[test]
fn an_exported_trace_has_no_text_of_an_agent_unless_it_is_asked_for() {
    let user = User::with_store(BUSY);
    for (flags, has_text) in [
        (&["--otlp"][..], false),
        (&["--otlp", "--include-text"], true),
    ] {
        let export = at_capture(&user, &[&["trace", "build"], flags].concat())
            .json()
            .to_string();
        assert!(export.contains("gen_ai.usage.output_tokens"));
        assert_eq!(
            [export.contains("sleep 600"), export.contains("build")],
            [has_text; 2]
        );
    }
}

#[test]
fn a_feed_has_the_calls_of_many_runs_in_the_order_of_time() {
    let user = User::with_store(BUSY);
    let calls = |args: &[&str]| -> Vec<Value> {
        let printed = at_capture(&user, &[&["logs", "--json"], args].concat()).out;
        printed
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    };
    let all = calls(&["--all"]);
    assert!(all.is_sorted_by_key(|call| call["at"].as_i64()));
    let group = calls(&["--group", "review"]);
    assert!(group.iter().any(|call| call["run"] != group[0]["run"]));
    assert!(group.len() < all.len() && group.iter().all(|call| all.contains(call)));
    at_capture(&user, &["logs", "--all"])
        .says("poll-status")
        .says("model  scripted");
    user.run(&["logs", "--group", "none"])
        .exits(2)
        .says("no run belongs");
}

#[test]
fn a_report_of_transcripts_that_cannot_be_read_says_that_the_cost_is_unknown() {
    let user = User::with_store(BUSY);
    let database = user
        .state_dir()
        .join("agents/main/agent/openclaw-agent.sqlite");
    std::fs::write(database, "not a database").unwrap();
    assert!(user.run(&["report"]).out.contains("The cost is unknown"));
}

#[test]
fn a_single_look_of_the_watchdog_keeps_the_cost_of_what_is_deleted_later() {
    let user = User::with_store(BUSY);
    let before = user.run(&["report", "--json", "--no-history"]).json();
    user.run(&["watch", "--once"]).exits(0);
    user.sql("DELETE FROM subagent_runs; DELETE FROM task_runs");
    assert_eq!(
        user.run(&["report", "--json"]).json()["usage"],
        before["usage"]
    );
}

#[test]
fn a_store_that_is_moved_or_deleted_whole_keeps_its_cost_and_counts_once() {
    for (program, name, folder, variable) in [
        ("codex", "nested", ".codex", "CODEX_HOME"),
        ("claude-code", "nested", ".claude", "CLAUDE_CONFIG_DIR"),
        ("hermes", "healthy", ".hermes", "HERMES_HOME"),
    ] {
        let user = SavedHome::restore(program, name).user;
        let totals = |done: Done| {
            let report = done.exits(0).json();
            ["usage", "runs", "runtimes"].map(|key| report[key].clone())
        };
        let before = totals(user.run(&["report", "--json"]));
        assert!(before[0]["outputTokens"].as_u64() > Some(0), "{program}");

        let moved = user.home.path().join("moved");
        std::fs::rename(user.home.path().join(folder), &moved).unwrap();
        assert_eq!(totals(user.run(&["report", "--json"])), before, "{program}");
        let mut at_new_place = user.command(&["report", "--json"]);
        at_new_place.env(variable, moved);
        assert_eq!(totals(Done::of(&mut at_new_place)), before, "{program}");
    }
}

#[test]
fn deleted_runs_keep_their_costs_and_their_ends_also_after_their_home_became_a_link() {
    let user = SavedHome::restore("codex", "failures").user;
    let totals = || {
        let report = user.run(&["report", "--json"]).exits(0).json();
        ["usage", "runs"].map(|key| report[key].clone())
    };
    let before = totals();
    assert_eq!(before[1]["failed"], 2);
    let [usual, moved] = [".codex", "moved"].map(|name| user.home.path().join(name));
    let files = crate::stores::files(&usual.join("sessions"));
    files
        .iter()
        .for_each(|file| std::fs::remove_file(file).unwrap());
    assert_eq!(totals(), before);

    std::fs::rename(&usual, &moved).unwrap();
    std::os::unix::fs::symlink(moved, usual).unwrap();
    assert_eq!(totals()[0], before[0]);
}

//! Runs the binary on homes that the real Hermes wrote, and on changed copies of them.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use rusqlite::Connection;
use serde_json::Value;

use crate::homes::SavedHome;
use crate::stores;
use crate::user::Done;

const TOP: &str = "(SELECT id FROM sessions WHERE parent_session_id IS NULL)";

fn restore(name: &str) -> SavedHome {
    SavedHome::restore("hermes", name)
}

fn folder(home: &SavedHome) -> PathBuf {
    home.user.home.path().join(".hermes")
}

fn database(home: &SavedHome) -> Connection {
    Connection::open(folder(home).join("state.db")).unwrap()
}

fn sql(home: &SavedHome, statements: &str) {
    database(home).execute_batch(statements).unwrap();
}

fn text(home: &SavedHome, query: &str) -> String {
    let query = format!("SELECT {query}");
    database(home)
        .query_row(&query, [], |row| row.get(0))
        .unwrap()
}

fn batch_states(home: &SavedHome) -> String {
    text(
        home,
        "state || ' ' || delivery_state FROM async_delegations",
    )
}

/// Adds a message to the top-level session, a second after the last one.
fn add_message(home: &SavedHome, role: &str, content: &str) {
    let insert = format!(
        "INSERT INTO messages (session_id, role, content, finish_reason, timestamp)
         VALUES ({TOP}, ?, ?, 'stop', (SELECT max(timestamp) + 1 FROM messages))"
    );
    database(home).execute(&insert, [role, content]).unwrap();
}

/// Each finding as `label code`.
fn findings(home: &SavedHome) -> Vec<String> {
    let findings = home.findings().into_iter();
    Vec::from_iter(findings.map(|(label, code)| format!("{label} {code}")))
}

fn listed(home: &SavedHome, label: &str) -> Value {
    let list = home.run(&["list", "--json", "--usage"]).json();
    let mut runs = list["runs"].as_array().unwrap().iter();
    runs.find(|run| run["id"] == home.id(label))
        .unwrap()
        .clone()
}

fn plan(home: &SavedHome, action: &str, label: &str) -> Done {
    home.run(&[action, home.id(label), "--dry-run"])
}

fn refusal(done: Done) -> String {
    assert_ne!(done.status, 0, "{}", done.out);
    done.out + &done.err
}

#[test]
fn every_home_has_its_true_values_and_each_strand_its_code() {
    let strands = BTreeMap::from([
        ("crashed", vec!["kapok result-lost", "larch ghost"]),
        ("delivered-unanswered", vec!["quince parent-not-run"]),
        ("oneshot-killed", vec!["ginkgo result-lost", "hazel ghost"]),
        ("pending", vec!["oak parent-not-run"]),
        ("query-drops-result", vec!["juniper parent-not-run"]),
        ("query-exits", vec!["ironwood ghost"]),
        ("told-unknown", vec!["maple result-lost"]),
    ]);
    let names = stores::home_names("hermes");
    assert!(names.len() > strands.len());
    for name in names {
        let home = restore(&name);
        home.assert_true_values();
        let expected = strands.get(&*name).cloned().unwrap_or_default();
        assert_eq!(findings(&home), expected, "{name}");
    }
}

#[test]
fn watching_changes_no_file_and_makes_none() {
    let home = restore("crashed");
    sql(&home, "PRAGMA journal_mode = WAL");
    let files = || {
        let paths = fs::read_dir(folder(&home))
            .unwrap()
            .map(|it| it.unwrap().path());
        BTreeMap::from_iter(paths.map(|path| (path.clone(), fs::read(path).ok())))
    };
    let before = files();
    home.assert_true_values();
    plan(&home, "redeliver", "kapok").exits(0);
    assert!(files() == before, "{:?}", files().keys());
}

#[test]
fn a_profile_is_a_source_of_its_own_and_its_commands_name_it() {
    let home = restore("pending");
    let profile = folder(&home).join("profiles/second");
    fs::create_dir_all(&profile).unwrap();
    fs::rename(folder(&home).join("state.db"), profile.join("state.db")).unwrap();
    home.assert_true_values();
    plan(&home, "redeliver", "oak").says("`hermes -p second chat -Q -t context_engine --resume ");
}

#[test]
fn a_newer_schema_is_read_with_a_warning_and_never_edited() {
    let home = restore("pending");
    sql(
        &home,
        "UPDATE schema_version SET version = 31;
         ALTER TABLE sessions ADD COLUMN mood TEXT;
         ALTER TABLE sessions DROP COLUMN git_branch;
         ALTER TABLE async_delegations ADD COLUMN stalled_at REAL;",
    );
    home.assert_true_values();
    home.run(&["list", "--json"])
        .says("this Hermes has schema 31");
    let why = refusal(plan(&home, "redeliver", "oak"));
    assert!(why.contains("only schema 22 is edited") && why.contains("`hermes --resume "));
}

#[test]
fn tokens_that_a_schema_does_not_count_are_unknown() {
    let home = restore("healthy");
    let tokens = |home: &SavedHome| {
        let list = home.run(&["list", "--json", "--usage"]).json();
        list["runs"][0]["usage"]["inputTokens"].clone()
    };
    assert!(tokens(&home).as_u64() > Some(0));
    sql(&home, "ALTER TABLE sessions DROP COLUMN input_tokens");
    assert_eq!(tokens(&home), Value::Null);
}

#[test]
fn children_that_are_stored_in_a_new_way_are_not_shown_as_zero_runs() {
    let home = restore("healthy");
    sql(
        &home,
        "UPDATE sessions SET source = 'helper', model_config = NULL",
    );
    home.run(&["list", "--json"]).says("runs may be missing");
}

#[test]
fn states_of_later_releases_are_never_taken_for_a_delivery() {
    for (change, code) in [
        ("delivery_state = 'dropped'", "result-lost"),
        ("delivery_state = 'parked'", "parent-not-run"),
        (
            "state = 'stalling', completed_at = NULL, result_json = NULL",
            "result-lost",
        ),
        ("delivery_state = 'delivered'", "result-lost"),
    ] {
        let home = restore("pending");
        sql(&home, &format!("UPDATE async_delegations SET {change}"));
        assert_eq!(findings(&home), [format!("oak {code}")], "{change}");
    }
}

#[test]
fn tables_that_no_longer_fit_are_an_error_and_not_zero_runs() {
    let home = restore("healthy");
    sql(&home, "ALTER TABLE messages RENAME COLUMN role TO author");
    let why = refusal(home.run(&["audit"]));
    assert!(
        why.contains("the table messages has no column role"),
        "{why}"
    );
}

#[test]
fn transcripts_decide_once_hermes_has_deleted_the_rows_of_batches() {
    for name in ["healthy", "failures", "told-unknown", "query-drops-result"] {
        let home = restore(name);
        sql(&home, "DELETE FROM async_delegations");
        home.assert_true_values();
    }
}

#[test]
fn a_parent_that_answers_a_result_with_many_tool_calls_at_once_has_read_it() {
    let home = restore("delivered-unanswered");
    assert_eq!(findings(&home), ["quince parent-not-run"]);
    add_message(&home, "assistant", "");
    sql(
        &home,
        r#"UPDATE messages SET finish_reason = 'tool_calls', tool_calls = '[{"function": {"name": "terminal"}}]'
           WHERE id = (SELECT max(id) FROM messages)"#,
    );
    for _ in 0..5 {
        add_message(&home, "tool", "{}");
    }
    let findings = findings(&home);
    assert!(
        !findings.iter().any(|it| it.contains("quince")),
        "{findings:?}"
    );
}

#[test]
fn a_damaged_or_huge_message_makes_only_its_run_unknown() {
    for change in ["tool_calls = '[{'", "content = zeroblob(17 << 20)"] {
        let home = restore("healthy");
        let id = home.id("alder");
        let last = format!("(SELECT max(id) FROM messages WHERE session_id = '{id}')");
        sql(
            &home,
            &format!("UPDATE messages SET {change} WHERE id = {last}"),
        );
        assert_eq!(listed(&home, "alder")["execution"]["state"], "unreadable");
        assert_eq!(listed(&home, "birch")["execution"]["outcome"], "ok");
        assert!(findings(&home).is_empty());
    }
}

#[test]
fn a_spent_budget_or_a_made_up_answer_is_no_success() {
    for change in [
        "finish_reason = NULL",
        "finish_reason = 'length'",
        "content = '(empty)'",
    ] {
        let home = restore("healthy");
        let rows = format!("session_id = '{}' AND role = 'assistant'", home.id("cedar"));
        sql(&home, &format!("UPDATE messages SET {change} WHERE {rows}"));
        let run = listed(&home, "cedar");
        assert_eq!(run["execution"]["outcome"], "error", "{change}");
        assert_eq!(findings(&home), ["cedar no-answer"], "{change}");
    }
}

#[test]
fn a_session_that_compression_has_split_is_still_one() {
    let home = restore("resumed");
    let notice = "(SELECT min(id) FROM messages WHERE content LIKE '[ASYNC%')";
    let top = text(&home, TOP);
    sql(
        &home,
        &format!(
            "UPDATE sessions SET end_reason = 'compression',
               ended_at = (SELECT timestamp FROM messages WHERE id = {notice}) WHERE id = '{top}';
             INSERT INTO sessions (id, source, parent_session_id, started_at)
               SELECT 'later', 'cli', id, ended_at FROM sessions WHERE id = '{top}';
             UPDATE messages SET session_id = 'later' WHERE id >= {notice};"
        ),
    );
    home.assert_true_values();
    home.run(&["logs", "later"]).exits(0);
}

#[test]
fn the_calls_that_hermes_makes_for_itself_count_under_their_own_model() {
    let home = restore("healthy");
    let report = || home.user.run(&["report", "--json"]).json();
    let before = report()["usage"]["outputTokens"].as_u64().unwrap();
    sql(
        &home,
        &format!(
            "INSERT INTO session_model_usage (session_id, model, task, input_tokens, output_tokens)
             VALUES ({TOP}, 'small', 'compression', 40000, 700)"
        ),
    );
    // The second report has the sums of the first in its ledger.
    for report in [report(), report()] {
        assert_eq!(report["usage"]["outputTokens"], before + 700);
        let models = report["models"].as_array().unwrap();
        let small = models.iter().find(|model| model["model"] == "small");
        assert_eq!(small.unwrap()["usage"]["inputTokens"], 40_000);
    }
}

#[test]
fn a_switch_of_the_model_counts_nothing_twice_and_an_auxiliary_call_hides_no_cost() {
    let home = restore("healthy");
    let usage = || home.user.run(&["report", "--json"]).json()["usage"].take();
    sql(&home, "UPDATE sessions SET actual_cost_usd = 2");
    let before = usage();
    sql(&home, "UPDATE sessions SET model = 'other'");
    assert_eq!(usage(), before);

    sql(
        &home,
        &format!(
            "INSERT INTO session_model_usage (session_id, model, task, input_tokens)
             VALUES ({TOP}, 'other', 'compression', 40000)"
        ),
    );
    fs::remove_dir_all(home.user.home.path().join(".local")).unwrap();
    let cost = |usage: Value| usage["costUsd"].as_f64().unwrap();
    assert!((cost(usage()) - cost(before)).abs() < 1e-6);
}

#[test]
fn the_calls_that_compression_has_copied_count_once() {
    let home = restore("healthy");
    let top = text(&home, TOP);
    let log = || home.run(&["logs", &top, "--json"]).exits(0).out;
    let before = log();
    assert!(before.contains("delegate_task"));
    let columns = "session_id, role, content, tool_call_id, tool_calls, finish_reason, timestamp";
    let copy = format!("SELECT {columns} FROM messages WHERE session_id = {TOP} ORDER BY id");
    sql(&home, &format!("INSERT INTO messages ({columns}) {copy}"));
    assert_eq!(log(), before);
}

#[test]
fn a_run_that_failed_at_its_first_request_has_no_tool_in_its_trace() {
    let home = restore("failures");
    let trace = home.run(&["trace", &text(&home, TOP), "--json"]).json();
    let spans = trace["spans"].as_array().unwrap();
    assert!(!spans.is_empty() && spans.iter().all(|span| span["name"] != "command"));
}

#[test]
fn a_result_that_a_person_has_pasted_counts_once_it_is_answered() {
    let home = restore("told-unknown");
    let result = home.run(&["show", home.id("maple"), "--result"]).out;
    add_message(&home, "user", &format!("It said: {result}"));
    assert_eq!(findings(&home), ["maple parent-not-run"]);
    add_message(&home, "assistant", "Noted.");
    assert!(findings(&home).is_empty());
    assert_eq!(listed(&home, "maple")["inbox"]["parentHasResult"], true);
}

/// Makes this test's process the owner of every batch.
#[cfg(target_os = "linux")]
fn own_the_batches(home: &SavedHome) {
    let stat = fs::read_to_string("/proc/self/stat").unwrap();
    let mut fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    let (pid, started_at) = (std::process::id(), fields.nth(19).unwrap());
    let change = format!("owner_pid = {pid}, owner_started_at = {started_at}");
    sql(home, &format!("UPDATE async_delegations SET {change}"));
}

#[test]
#[cfg(target_os = "linux")]
fn with_a_live_owner_a_waiting_result_is_healthy_unless_its_session_was_left() {
    let home = restore("pending");
    own_the_batches(&home);
    assert!(findings(&home).is_empty());
    assert!(refusal(plan(&home, "redeliver", "oak")).contains("by itself"));

    let left = "end_reason = 'new_session', ended_at = started_at + 3";
    sql(
        &home,
        &format!("UPDATE sessions SET {left} WHERE id = {TOP}"),
    );
    assert_eq!(findings(&home), ["oak parent-not-run"]);
    assert!(refusal(plan(&home, "redeliver", "oak")).contains("type `/resume "));

    sql(
        &home,
        "UPDATE async_delegations SET owner_started_at = owner_started_at + 1",
    );
    plan(&home, "redeliver", "oak").exits(0);
}

#[test]
#[cfg(target_os = "linux")]
fn a_looping_child_holds_its_batch_and_only_its_name_selects_its_session() {
    let home = restore("crashed");
    own_the_batches(&home);
    assert_eq!(findings(&home), ["larch looping"]);
    let codes = &listed(&home, "kapok")["findings"];
    assert_eq!(*codes, serde_json::json!(["batch-blocked", "looping"]));
    plan(&home, "kill", "larch")
        .exits(0)
        .says("It ends the whole program");
    let why = refusal(home.run(&["kill", "--code", "looping", "--dry-run"]));
    assert!(why.contains("only with its whole session"), "{why}");
}

#[test]
fn a_dismissal_changes_only_our_records_and_can_be_undone() {
    let home = restore("crashed");
    let stored = fs::read(folder(&home).join("state.db")).unwrap();
    let done = home.run(&[
        "dismiss",
        home.id("kapok"),
        home.id("larch"),
        "--yes",
        "--json",
    ]);
    let entry = &done.exits(0).json()["entries"][0];
    assert_eq!(entry["results"][0]["route"], "direct");
    assert!(findings(&home).is_empty());
    assert!(fs::read(folder(&home).join("state.db")).unwrap() == stored);

    home.run(&["undo", entry["id"].as_str().unwrap(), "--yes"])
        .exits(0);
    assert_eq!(findings(&home), ["kapok result-lost", "larch ghost"]);
}

#[test]
fn a_resume_that_fails_says_why_and_its_edit_can_be_undone() {
    let home = restore("crashed");
    let user_home = home.user.home.path();
    let project = user_home.display();
    sql(
        &home,
        &format!("UPDATE sessions SET cwd = '{project}' WHERE id = {TOP}"),
    );
    let redeliver = || {
        let args = ["redeliver", home.id("kapok"), "--yes", "--json"];
        let mut command = home.user.command(&args);
        Done::of(command.env("PATH", user_home)).json()["entries"][0].take()
    };
    let seen = |entry: &Value| entry["results"][0]["seen"].as_str().unwrap().to_owned();
    assert!(seen(&redeliver()).contains("`hermes` is not in PATH"));
    assert_eq!(batch_states(&home), "running pending");

    let program = user_home.join("hermes");
    fs::write(&program, "#!/bin/sh\necho no provider in \"$PWD\"; exit 1").unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o700)).unwrap();
    let entry = redeliver();
    assert_eq!(entry["results"][0]["status"], "failed");
    assert!(seen(&entry).contains(&format!("no provider in {project}")));
    assert_eq!(batch_states(&home), "unknown delivered");
    assert_eq!(findings(&home), ["kapok result-lost", "larch ghost"]);

    home.run(&["undo", entry["id"].as_str().unwrap(), "--yes"])
        .exits(0);
    assert_eq!(batch_states(&home), "running pending");
}

#[test]
fn a_session_of_several_days_is_counted_on_each_of_them() {
    let home = restore("healthy");
    let report = || home.user.run(&["report", "--json", "--no-history"]).json();
    let whole = report()["usage"]["outputTokens"].clone();
    let first_reply =
        format!("SELECT min(id) FROM messages WHERE session_id = {TOP} AND role = 'assistant'");
    sql(
        &home,
        &format!("UPDATE messages SET timestamp = timestamp - 172800 WHERE id <= ({first_reply})"),
    );
    let report = report();
    assert_eq!(report["usage"]["outputTokens"], whole);
    assert_eq!(report["days"].as_array().unwrap().len(), 2);
}

#[test]
fn many_small_requests_are_not_priced_as_one_long_one() {
    let home = restore("healthy");
    let unpriced = "model = 'claude-sonnet-4-5', cost_status = 'unknown', actual_cost_usd = NULL";
    let none = "input_tokens = 0, output_tokens = 0, cache_read_tokens = 0, cache_write_tokens = 0";
    sql(&home, &format!("UPDATE sessions SET {unpriced}, {none}"));
    sql(
        &home,
        &format!("UPDATE sessions SET input_tokens = 300000 WHERE id = {TOP}"),
    );
    let cost = home.user.run(&["report", "--json"]).json()["usage"]["costUsd"].take();
    assert!((cost.as_f64().unwrap() - 0.9).abs() < 1e-6, "{cost}");
}

#[test]
fn a_transcript_that_is_read_again_moves_no_new_tokens_to_old_days() {
    let home = restore("healthy");
    sql(&home, "UPDATE messages SET timestamp = timestamp - 172800");
    let first_day = || home.user.run(&["report", "--json"]).json()["days"][0].take();
    let before = first_day();
    add_message(&home, "assistant", "One more thing.");
    sql(
        &home,
        &format!(
            "UPDATE messages SET timestamp = unixepoch() WHERE id = (SELECT max(id) FROM messages);
             DELETE FROM messages WHERE id = (SELECT min(id) FROM messages);
             UPDATE sessions SET input_tokens = input_tokens + 100000 WHERE id = {TOP}"
        ),
    );
    assert_eq!(first_day(), before);
}

fn reported_input(home: &SavedHome) -> u64 {
    let report = home.user.run(&["report", "--json"]).json();
    report["usage"]["inputTokens"].as_u64().unwrap()
}

/// Ends a session by a compression. The session `next` continues it, and has used these tokens.
fn continue_session(home: &SavedHome, id: &str, next: &str, tokens: u64) {
    sql(
        home,
        &format!(
            "UPDATE sessions SET end_reason = 'compression',
                 ended_at = max(started_at, (SELECT max(timestamp) FROM messages)) WHERE id = '{id}';
             INSERT INTO sessions (id, source, model, parent_session_id, started_at, input_tokens)
             SELECT '{next}', source, model, id, ended_at + 1, {tokens} FROM sessions WHERE id = '{id}'"
        ),
    );
}

fn delete_session(home: &SavedHome, id: &str) {
    sql(
        home,
        &format!(
            "UPDATE sessions SET parent_session_id = NULL WHERE parent_session_id = '{id}';
             DELETE FROM messages WHERE session_id = '{id}';
             DELETE FROM session_model_usage WHERE session_id = '{id}';
             DELETE FROM sessions WHERE id = '{id}'"
        ),
    );
}

/// A home whose top-level session goes on in `second` and then in `third`, and the id of that session.
fn home_with_three_sessions() -> (SavedHome, String) {
    let home = restore("healthy");
    let first = text(&home, TOP);
    continue_session(&home, &first, "second", 1000);
    continue_session(&home, "second", "third", 20_000);
    (home, first)
}

#[test]
fn the_total_stays_when_the_sessions_of_one_conversation_are_deleted_in_any_order() {
    let total = reported_input(&restore("healthy")) + 21_000;
    let orders = [
        [0, 1, 2],
        [0, 2, 1],
        [1, 0, 2],
        [1, 2, 0],
        [2, 0, 1],
        [2, 1, 0],
    ];
    for order in orders {
        // Each of the two records in the ledger, so neither may depend on the other.
        for observed in [reported_input, SavedHome::watched_input_tokens] {
            let (home, first) = home_with_three_sessions();
            assert_eq!(observed(&home), total);
            for position in order {
                delete_session(&home, [&first, "second", "third"][position]);
                assert_eq!(observed(&home), total, "{position} of {order:?}");
            }
        }
    }
}

#[test]
fn the_total_stays_when_a_deleted_first_session_is_restored_and_deleted_again() {
    let (home, first) = home_with_three_sessions();
    let total = reported_input(&home);
    let backup = home.user.home.path().join("backup.db");
    sql(&home, &format!("VACUUM INTO '{}'", backup.display()));
    for _ in 0..2 {
        delete_session(&home, &first);
        assert_eq!(home.watched_input_tokens(), total);
        assert_eq!(reported_input(&home), total);
        fs::copy(&backup, folder(&home).join("state.db")).unwrap();
        assert_eq!(home.watched_input_tokens(), total);
        assert_eq!(reported_input(&home), total);
    }
}

#[test]
fn new_tokens_count_after_a_continuation_was_deleted() {
    let home = restore("healthy");
    continue_session(&home, &text(&home, TOP), "next", 1000);
    let before = reported_input(&home);
    delete_session(&home, "next");
    let spend = format!("UPDATE sessions SET input_tokens = input_tokens + 500 WHERE id = {TOP}");
    sql(&home, &spend);
    assert_eq!(reported_input(&home), before + 500);
}

#[test]
fn a_sum_that_falls_or_gets_its_cost_late_is_followed() {
    let home = restore("healthy");
    let usage = || {
        let usage = home.user.run(&["report", "--json"]).json()["usage"].take();
        let cents = usage["costUsd"].as_f64().map(|cost| (cost * 100.0).round());
        (usage["inputTokens"].as_u64().unwrap(), cents)
    };
    let count: u64 = text(&home, "count(*) || '' FROM sessions").parse().unwrap();
    for (change, input, dollars) in [
        (
            "input_tokens = 100000, output_tokens = 0, cache_read_tokens = 0, model = 'claude-sonnet-4-5'",
            100_000,
            0.3,
        ),
        (
            "estimated_cost_usd = 5, cost_status = 'estimated'",
            100_000,
            5.0,
        ),
        ("actual_cost_usd = 2", 100_000, 2.0),
        ("input_tokens = 10", 10, 2.0),
        ("input_tokens = 50", 50, 2.0),
    ] {
        sql(&home, &format!("UPDATE sessions SET {change}"));
        let cents = (dollars * 100.0 * count as f64).round();
        assert_eq!(usage(), (input * count, Some(cents)), "{change}");
    }
}

#[test]
fn a_folder_of_projects_does_not_make_it_a_home_of_claude_code() {
    let home = restore("pending");
    fs::create_dir(folder(&home).join("projects")).unwrap();
    let folder = folder(&home);
    let list = home.run(&["list", "--json", "--state-dir", folder.to_str().unwrap()]);
    assert_eq!(list.json()["sources"][0]["kind"], "hermes");
}

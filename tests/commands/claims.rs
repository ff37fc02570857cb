//! A session that one runtime runs in another program is listed and counted once.

use std::fs;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::homes::SavedHome;
use crate::stores;
use crate::user::User;

fn sessions_of_claude(user: &User, more: &[&str]) -> Vec<Value> {
    let list = user.run(&[&["list", "--json"], more].concat()).json();
    let source = user.home.path().canonicalize().unwrap().join(".claude");
    let mut sessions = list["sessions"].as_array().unwrap().clone();
    sessions.retain(|session| session["source"] == source.to_str().unwrap());
    sessions
}

#[test]
fn claude_sessions_that_openclaw_runs_belong_to_its_runs() {
    let user = User::with_store("2026.9.2-real-claude-cli");
    let home = user.home.path();
    fs::rename(user.state_dir().join("claude"), home.join(".claude")).unwrap();
    stores::restore_home("claude-code", "denied-print", home);

    let alone = sessions_of_claude(&user, &["--runtime", "claude-code"]);
    assert_eq!(alone.len(), 9);
    let beside_openclaw = sessions_of_claude(&user, &[]);
    assert_eq!(beside_openclaw.len(), 1, "{beside_openclaw:#?}");
    assert_eq!(beside_openclaw[0]["project"], "/home/user/project");
}

/// A saved home of Codex, whose session is bound to the demo's run `api-review`.
struct Harness {
    home: SavedHome,
    thread: String,
    owner: Value,
}

impl Harness {
    fn new(codex_home: &str) -> Self {
        let home = SavedHome::restore("codex", codex_home);
        let user = &home.user;
        let thread = user.run(&["list", "--json"]).json()["sessions"][0]["key"].clone();
        user.run(&["demo", "--write", user.state_dir().to_str().unwrap()])
            .exits(0);
        user.sql(
            "CREATE TABLE plugin_state_entries (plugin_id, namespace, entry_key, value_json, created_at)",
        );
        let mut runs = user.runs().into_iter();
        let harness = Self {
            owner: runs.find(|run| run["label"] == "api-review").unwrap(),
            thread: thread.as_str().unwrap().into(),
            home,
        };
        harness.bind(json!([]));
        harness
    }

    fn bind(&self, assignments: Value) {
        let hash = Sha256::digest(self.owner["sessionKey"].as_str().unwrap());
        let key = format!("session-key:main:{}", BASE64_URL_SAFE_NO_PAD.encode(hash));
        let value = json!({
            "binding": {"threadId": self.thread},
            "nativeSubagentAssignments": {"version": 1, "assignments": assignments},
        });
        self.home.user.sql(&format!(
            "DELETE FROM plugin_state_entries; INSERT INTO plugin_state_entries VALUES
                ('codex', 'app-server-thread-bindings', 'other', '{{\"state\":\"cleared\"}}', 1),
                ('codex', 'app-server-thread-bindings', '{key}', '{value}', 1)"
        ));
    }

    fn make_home_private(&self) {
        let user = &self.home.user;
        let private_home = user.state_dir().join("agents/main/agent/codex-home");
        fs::rename(user.home.path().join(".codex"), private_home).unwrap();
    }

    fn add_task(&self, thread: &str, status: &str, delivery: &str) {
        let session = self.owner["sessionKey"].as_str().unwrap();
        self.home.user.sql(&format!(
            "REPLACE INTO task_runs (task_id, runtime, run_id, requester_session_key, status, delivery_status,
                created_at, ended_at, terminal_summary)
            VALUES ('{thread}', 'subagent', 'codex-thread:{thread}', '{session}', '{status}', '{delivery}',
                1000, iif('{status}' = 'running', NULL, 2000), 'The copy in the task')"
        ));
    }

    /// The one row of that thread, in any source.
    fn row(&self, thread: &str) -> Value {
        let list = self.home.user.run(&["list", "--json", "--usage"]).json();
        let runs = list["runs"].as_array().unwrap().iter();
        let rows = Vec::from_iter(runs.filter(|run| run["id"].as_str().unwrap().contains(thread)));
        assert_eq!(rows.len(), 1, "{rows:#?}");
        rows[0].clone()
    }

    fn result(&self, thread: &str) -> String {
        let shown = self.home.user.run(&["show", "--result", thread]);
        shown.exits(0).out.trim().into()
    }
}

#[test]
fn the_sub_agents_of_codex_are_listed_once_beneath_the_run_that_owns_their_session() {
    let harness = Harness::new("nested");
    let user = &harness.home.user;
    let check = || {
        let yew = harness.row(harness.home.id("yew"));
        let lead = harness.row(yew["parent"].as_str().unwrap());
        assert_eq!(lead["parent"], harness.owner["id"]);
        assert_eq!(
            (&yew["runtime"], &yew["source"]),
            (&json!("codex"), &harness.owner["source"])
        );
        assert!(yew["usage"]["outputTokens"].as_u64() > Some(0));
        assert!(!user.run(&["list", "--json"]).out.contains(&harness.thread));
    };
    check();
    let runs = user.run(&["list", "--json"]).json()["runs"].take();
    let has_ended = |run: &&Value| run["execution"]["state"] == "ended";
    let ended = runs.as_array().unwrap().iter().filter(has_ended).count();
    let counts = user.run(&["report", "--json"]).json()["runs"].take();
    let counted = ["done", "failed", "killed"].map(|end| counts[end].as_u64().unwrap());
    assert_eq!(counted.iter().sum::<u64>(), ended as u64);
    let alone = user.run(&["list", "--json", "--runtime", "codex"]);
    assert!(alone.out.contains(&harness.thread));

    harness.make_home_private();
    check();
}

#[test]
fn openclaws_task_says_whether_a_nested_result_was_handed_over() {
    let harness = Harness::new("never-woken");
    let child = harness.home.id("ginkgo");
    let of_person = harness.row(child);
    assert_ne!(of_person["source"], harness.owner["source"]);
    harness.make_home_private();
    harness.add_task(child, "running", "not_applicable");
    assert_eq!(harness.row(child)["execution"]["outcome"], "ok");

    harness.add_task(child, "succeeded", "delivered");
    let row = harness.row(child);
    assert_eq!(
        (&row["findings"], &row["inbox"]["parentHasResult"]),
        (&json!([]), &json!(true))
    );

    harness.add_task(child, "succeeded", "failed");
    let row = harness.row(child);
    assert_eq!(row["findings"], json!(["result-lost"]));
    assert_eq!(row["inbox"]["parentHasResult"], false);
    assert!(harness.result(child).contains("RESULT-ginkgo"));
    let kill = harness.home.user.run(&["kill", child, "--yes"]);
    kill.exits(1).says(harness.owner["id"].as_str().unwrap());
}

#[test]
fn a_nested_run_whose_files_are_elsewhere_is_listed_from_openclaws_records() {
    let harness = Harness::new("healthy");
    harness.add_task("of-a-task", "succeeded", "failed");
    assert_eq!(harness.row("of-a-task")["findings"], json!(["result-lost"]));
    assert_eq!(harness.result("of-a-task"), "The copy in the task");

    let completion = json!({"status": "succeeded", "result": "The copy", "completedAt": 2000});
    harness.bind(json!([
        {"childThreadId": "has-ended", "recordedCompletion": completion},
        {"childThreadId": "is-at-work"},
    ]));
    assert_eq!(
        harness.row("has-ended")["findings"],
        json!(["parent-not-run"])
    );
    assert_eq!(harness.result("has-ended"), "The copy");
    assert_eq!(harness.row("is-at-work")["parent"], harness.owner["id"]);
}

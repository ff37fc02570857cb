//! Remedies on the demo's store, whose gateway is down: plans, consent, edits, staging and undo.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::user::{Done, User};

#[test]
fn every_recovery_command_clears_its_finding() {
    let user = User::new();
    for finding in user.findings() {
        let argv: Vec<&str> = finding["recovery"]["argv"]
            .as_array()
            .unwrap()
            .iter()
            .map(|word| word.as_str().unwrap())
            .collect();
        user.run(&[&argv[1..], &["--yes"]].concat()).exits(0);
    }
    // With the gateway down, no parent can be told an admitted answer yet.
    let left = user.findings();
    assert!(
        left.iter().all(|it| it["code"] == "parent-not-told"),
        "{left:?}"
    );
}

#[test]
fn fix_applies_the_remedy_of_each_finding_and_refuses_a_healthy_run() {
    let user = User::new();
    let findings = user.findings();
    let plans = user.run(&["fix", "--all", "--dry-run", "--json"]).json();
    let steps = plans["plans"][0]["steps"].as_array().unwrap();
    assert_eq!(steps.len(), findings.len());
    for finding in &findings {
        let step = steps
            .iter()
            .find(|step| step["intent"]["id"] == finding["id"]);
        assert_eq!(
            step.unwrap()["intent"]["action"],
            finding["recovery"]["action"]
        );
    }
    assert_eq!(user.findings().len(), findings.len());

    let runs = user.runs();
    let healthy = runs.iter().find(|run| run["verdict"] == "ok").unwrap();
    user.run(&["fix", healthy["id"].as_str().unwrap(), "--yes"])
        .exits(1)
        .says("has no finding");
    user.run(&["fix", "--all", "--yes"]).exits(0);
    let left = user.findings();
    assert!(left.iter().all(|it| it["code"] == "parent-not-told"));
}

#[test]
fn an_answer_that_its_parent_was_not_told_outlives_its_row() {
    let user = User::new();
    let has_finding = || {
        let mut findings = user.findings().into_iter();
        findings.any(|it| it["code"] == "parent-not-told" && it["recovery"]["action"] == "resume")
    };
    let admit = [
        "admit",
        "storage-review",
        "--result",
        "It is safe.",
        "--yes",
    ];
    user.run(&admit).exits(0);
    assert!(has_finding());
    user.run(&["undo", "--yes"]).exits(0);
    assert!(!has_finding());

    user.run(&admit).exits(0);
    user.sql("DELETE FROM subagent_runs WHERE payload_json ->> 'label' = 'storage-review'");
    assert!(has_finding());
    let shown = user.run(&["show", "storage-review", "--result"]);
    shown.exits(0).says("It is safe.");
}

#[test]
fn an_admit_is_journalled_backed_up_and_undone_byte_for_byte() {
    let user = User::new();
    user.rewrite(
        "storage-review",
        r#"'{"novel": [1.50, "\ud83c"],  ' || substr(payload_json, 2)"#,
    );
    let before = user.rows();
    user.run(&["admit", "storage-review", "--yes", "--reason", "stuck"])
        .exits(0)
        .says("parent not yet told");
    assert_eq!(user.show("storage-review")["surfaces"]["wait"], "done");
    user.run(&["show", "storage-review", "--result"])
        .says("Two leaks");

    let entry = &user.journal()[0];
    assert_eq!(
        [&entry["reason"], &entry["results"][0]["status"]],
        ["stuck", "done"]
    );
    assert!(
        entry["results"][0]["answer"]["text"]
            .as_str()
            .unwrap()
            .starts_with("Two leaks")
    );
    let backup = fs::metadata(entry["backup"].as_str().unwrap()).unwrap();
    assert_eq!(backup.permissions().mode() & 0o777, 0o600);

    user.run(&["undo", "--yes"]).exits(0);
    assert_eq!(user.rows(), before);
    user.run(&["undo", "--yes"])
        .exits(1)
        .says("nothing to undo");
    user.run(&["undo", entry["id"].as_str().unwrap(), "--yes"])
        .exits(1)
        .says("already undone");
}

#[test]
fn undo_refuses_a_row_that_has_changed_since_and_ignores_other_sources() {
    let user = User::new();
    let other = User::new();
    user.run(&["kill", "api-review", "--yes"]).exits(0);
    user.run(&[
        "undo",
        "--yes",
        "--state-dir",
        other.state_dir().to_str().unwrap(),
    ])
    .exits(1)
    .says("nothing to undo");
    user.rewrite("api-review", "json_set(payload_json, '$.archiveAtMs', 1)");
    let changed_since = user.rows();
    user.run(&["undo", "--yes"]).exits(1).says("moved on");
    assert_eq!(user.rows(), changed_since);
}

#[test]
fn nothing_changes_without_consent() {
    let user = User::new();
    let before = user.rows();
    user.run(&["kill", "release-lead"]).exits(1).says("--yes");
    user.run(&["kill", "release-lead", "--dry-run", "--yes"])
        .exits(0)
        .says("smoke-tests");
    user.run(&["--read-only", "kill", "release-lead", "--yes"])
        .exits(1)
        .says("read-only");
    user.run(&["admit", "release-lead", "--yes"])
        .exits(1)
        .says("report early");
    assert_eq!(user.rows(), before);
    assert!(user.journal().is_empty());
}

#[test]
fn a_given_answer_is_admitted_exactly_if_it_fits() {
    let user = User::new();
    user.run(&[
        "admit",
        "licence-check",
        "--result",
        "{\"risk\": 3}",
        "--yes",
    ])
    .exits(1)
    .says("outputSchema");
    let file = user.home.path().join("answer");
    let from_file = || {
        user.run(&[
            "admit",
            "api-review",
            "--result-file",
            file.to_str().unwrap(),
            "--yes",
        ])
    };
    fs::write(&file, vec![b'x'; 200_000]).unwrap();
    from_file().exits(2).says("limit of 100 KiB");
    fs::write(&file, "'); DROP TABLE x; --\n\"é\"").unwrap();
    from_file().exits(0);
    assert_eq!(
        user.run(&["show", "api-review", "--result"]).out,
        fs::read_to_string(&file).unwrap()
    );
}

#[test]
fn a_hundred_and_ten_runs_take_one_confirmation_and_one_backup() {
    let user = User::new();
    user.multiply("api-review", 108, "'agent:main:review'");
    let done = user
        .run(&["kill", "--code", "collector-yielded", "--yes", "--json"])
        .exits(0)
        .json();
    assert_eq!(done["entries"][0]["results"].as_array().unwrap().len(), 110);
    assert_eq!(user.journal().len(), 1);
    assert!(
        user.findings()
            .iter()
            .all(|finding| finding["code"] != "collector-yielded")
    );
}

#[test]
fn selectors_narrow_each_other() {
    let user = User::new();
    let step_count = |selectors: &[&str]| {
        let plan = user
            .run(&[&["admit", "--dry-run", "--json"], selectors].concat())
            .exits(0)
            .json();
        plan["plans"][0]["steps"].as_array().map_or(0, Vec::len)
    };
    assert_eq!(step_count(&["--all"]), 3);
    assert_eq!(step_count(&["--all", "--filter", "is:stranded"]), 2);
    assert_eq!(
        step_count(&["--code", "collector-yielded", "--filter", "storage"]),
        1
    );
    assert_eq!(step_count(&["--code", "ghost"]), 0);
    user.run(&["kill", "--filter", " ", "--yes"])
        .exits(2)
        .says("no words");
}

#[test]
fn the_manuals_commands_work() {
    let user = User::without_openclaw();
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_unstrand"))
        .parent()
        .unwrap();
    for (page, expected_output) in [
        (include_str!("../../docs/remedies.md"), "apply: kill 2 runs"),
        (include_str!("../../docs/install.md"), ""),
    ] {
        let script = page
            .split("```sh\n")
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap();
        let mut shell = std::process::Command::new("/bin/sh");
        shell
            .args(["-ec", script])
            .current_dir(user.home.path())
            .env_clear()
            .env("HOME", user.home.path());
        Done::of(shell.env("PATH", format!("{}:/usr/bin:/bin", folder.display())))
            .exits(0)
            .says(expected_output);
    }
    assert!(
        user.home
            .path()
            .join(".local/share/man/man1/unstrand-admit.1")
            .exists()
    );
}

#[test]
fn apply_plans_staged_intents_again_and_skips_those_that_no_longer_fit() {
    let user = User::new();
    user.run(&["apply", "--yes"])
        .exits(0)
        .says("Nothing is staged");
    let before = user.rows();
    user.run(&[
        "admit",
        "storage-review",
        "api-review",
        "--result",
        "exact",
        "--stage",
        "--yes",
    ])
    .exits(0);
    user.run(&["kill", "synthesis", "--stage", "--yes"])
        .exits(0);
    user.run(&["undo", "--yes"])
        .exits(0)
        .says("no longer staged");
    assert_eq!(user.rows(), before);

    user.rewrite(
        "storage-review",
        "json_set(payload_json, '$.delivery.lastError', 'expiry', '$.cleanupCompletedAt', 1)",
    );
    user.rewrite(
        "api-review",
        "json_set(payload_json, '$.collectorCompletion', json('{\"status\": \"killed\"}'))",
    );
    user.run(&["apply", "--yes"])
        .exits(1)
        .says("done: admit storage-review")
        .says("no longer fits");
    assert_eq!(user.show("storage-review")["result"], "exact");
    assert_eq!(user.show("synthesis")["execution"]["state"], "queued");
    user.run(&["apply", "--yes"])
        .exits(0)
        .says("Nothing is staged");
}

#[test]
fn an_edit_and_its_undo_copy_nothing_but_the_rows_that_they_change() {
    let user = User::new();
    let sql = "CREATE TABLE device_tokens (token); INSERT INTO device_tokens VALUES ('PLANTED')";
    let store = rusqlite::Connection::open(user.database()).unwrap();
    store.execute_batch(sql).unwrap();
    drop(store);
    let before = user.rows();
    user.run(&["kill", "synthesis", "--yes"]).exits(0);
    user.run(&["undo", "--yes"]).exits(0);
    assert_eq!(user.rows(), before);

    let backup = PathBuf::from(user.journal()[0]["backup"].as_str().unwrap());
    let state = backup.ancestors().find(|dir| dir.ends_with("unstrand"));
    let is_stored = |text| {
        let mut grep = std::process::Command::new("grep");
        grep.args(["-rq", text]).arg(state.unwrap());
        grep.status().unwrap().success()
    };
    assert!(is_stored("payload_json"));
    assert!(!is_stored("PLANTED"));
}

#[test]
fn a_given_result_is_refused_for_runs_that_were_not_named() {
    let user = User::new();
    user.multiply("storage-review", 2, "requester_session_key");
    let before = user.rows();
    user.run(&["admit", "--all", "--result", "42", "--yes"])
        .exits(2)
        .says("name the runs");
    assert_eq!(user.rows(), before);
}

fn states_in_group(user: &User, group: &str) -> Vec<serde_json::Value> {
    let mut runs = user.runs();
    runs.retain(|run| run["groupId"] == group);
    let states = runs.iter().map(|run| run["surfaces"]["wait"].clone());
    states.collect()
}

#[test]
fn a_group_is_killed_queue_first_and_an_id_that_two_parents_share_is_refused() {
    let user = User::new();
    user.multiply("synthesis", 2, "'agent:main:elsewhere'");
    user.sql(
        "UPDATE subagent_runs SET payload_json = json_set(payload_json,
            '$.requesterSessionKey', requester_session_key, '$.swarmRequesterSessionKey', requester_session_key)
        WHERE run_id LIKE 'copy-%'",
    );
    let before = user.rows();
    user.run(&["kill", "--group", "review", "--yes"])
        .exits(2)
        .says("--parent agent:main:elsewhere");
    user.run(&["kill", "--group", "reviw", "--yes"])
        .exits(2)
        .says("no run belongs to the group");
    assert_eq!(user.rows(), before);

    let kill = ["kill", "--group", "review", "--parent", "agent:main:review"];
    let done = user.run(&[&kill[..], &["--yes", "--json"]].concat());
    let steps = done.exits(0).json()["plans"][0]["steps"].clone();
    assert_eq!(steps[0]["label"], "synthesis");
    let states = states_in_group(&user, "review");
    let count = |state: &str| states.iter().filter(|seen| **seen == state).count();
    assert_eq!((count("killed"), count("pending")), (3, 2));
}

#[test]
fn a_staged_admit_under_a_staged_kill_is_refused_by_name() {
    let user = User::new();
    let lead = user.show("etl-lead")["sessionKey"].clone();
    let lead = lead.as_str().unwrap();
    user.sql(&format!(
        "UPDATE subagent_runs SET requester_session_key = '{lead}',
            payload_json = json_set(payload_json, '$.requesterSessionKey', '{lead}')
        WHERE payload_json ->> 'label' = 'storage-review'"
    ));
    user.run(&["kill", "etl-lead", "--stage", "--yes"]).exits(0);
    user.run(&["admit", "storage-review", "--stage", "--yes"])
        .exits(0);
    user.run(&["apply", "--yes"])
        .exits(1)
        .says("the kill of etl-lead");
}

#[test]
fn kill_all_reaches_every_collector_that_has_no_answer() {
    let user = User::new();
    user.multiply("storage-review", 230, "requester_session_key");
    user.sql(
        "UPDATE subagent_runs SET payload_json = json_remove(payload_json, '$.completion.terminalReply', '$.completion.resultText')
        WHERE run_id LIKE 'copy-%'",
    );
    let done = user.run(&["kill", "--all", "--yes", "--json"]).exits(0);
    let results = done.json()["entries"][0]["results"].clone();
    assert_eq!(results.as_array().unwrap().len(), 230);
}

#[test]
fn retry_and_send_change_nothing_while_the_gateway_is_down() {
    let user = User::new();
    let before = user.rows();
    user.run(&["send", "changelog", "-v please", "--yes"])
        .exits(1)
        .says("cannot send");
    user.run(&["retry", "auth-review", "--yes"])
        .exits(1)
        .says("collector's first record");
    assert_eq!(user.rows(), before);
}

#[test]
fn the_result_of_an_offline_admit_offers_the_nudge_once() {
    let user = User::new();
    let done = user.run(&["admit", "storage-review", "--yes", "--json"]);
    let result = done.exits(0).json()["entries"][0]["results"][0].to_string();
    assert_eq!(result.matches("unstrand resume").count(), 1, "{result}");
}

#[test]
fn the_printed_undo_takes_back_its_own_edit_and_not_one_on_the_default_store() {
    let user = User::new();
    let other = User::new();
    let other_dir = other.state_dir();
    let other_dir = other_dir.to_str().unwrap();
    let other_before = other.rows();
    user.run(&["kill", "api-review", "--yes"]).exits(0);
    let edited = user.rows();

    let done = user.run(&["kill", "api-review", "--yes", "--state-dir", other_dir]);
    assert_ne!(other.rows(), other_before);
    let printed = done.out.rsplit('`').nth(1).unwrap();
    let mut undo: Vec<&str> = printed.split(' ').skip(1).collect();
    undo.push("--yes");
    user.run(&undo).exits(0);
    assert_eq!(other.rows(), other_before);
    assert_eq!(user.rows(), edited);
}

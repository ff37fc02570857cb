//! `history`, and the timeline of `show`.

use std::fs;

use serde_json::{Value, json};

use crate::strands::Strands;
use crate::user::{Printed, User, wait_until};

fn incident(user: &User, label: &str) -> Value {
    let mut incidents = user.incidents();
    incidents.retain(|incident| incident["label"] == label);
    let [incident] = incidents.try_into().unwrap();
    incident
}

#[test]
fn an_incident_outlives_its_remedy_and_its_run() {
    let user = User::new();
    let strands = Strands::open(&user);
    strands.add(["deleted"]);
    let audit = user.json(1, &["audit"]);
    assert!(user.incidents().is_empty());
    user.watch_once(&[]);
    let findings = audit["findings"].as_array().unwrap();
    assert_eq!(user.incidents().len(), findings.len());
    for finding in findings {
        let incident = incident(&user, finding["label"].as_str().unwrap());
        assert_eq!(incident["openedAt"], finding["since"]);
        assert_eq!(incident["resolvedAt"], Value::Null);
        for field in ["code", "id", "source"] {
            assert_eq!(incident[field], finding[field]);
        }
    }

    // The remedy is not recorded, so only the journal knows of it.
    user.run(
        0,
        &[
            "kill",
            "api-review",
            "--yes",
            "--no-history",
            "--reason",
            "it blocks us",
        ],
    );
    strands.delete("deleted");
    user.watch_once(&[]);
    let killed = incident(&user, "api-review");
    assert_eq!(killed["resolvedBy"], "kill");
    assert_eq!(killed["reason"], "it blocks us");
    assert_eq!(
        killed["resolvedAt"],
        user.json(0, &["journal"])["entries"][0]["at"]
    );
    let deleted = incident(&user, "deleted");
    assert!(deleted["resolvedAt"].is_i64() && deleted["resolvedBy"].is_null());

    let Printed(text, _) = user.run(0, &["history"]);
    for expected in [
        "kill by ",
        "its record is gone",
        "still open",
        "Watching began at",
    ] {
        assert!(text.contains(expected), "{text}");
    }
    let later = user.json(0, &["history", "--at", "+2h", "--since", "1h"]);
    assert_eq!(
        later["incidents"].as_array().unwrap().len(),
        findings.len() - 2
    );
}

#[test]
fn a_remedy_by_a_command_is_recorded_without_any_watcher() {
    let user = User::new();
    user.run(
        0,
        &["kill", "api-review", "--yes", "--reason", "it blocks us"],
    );
    assert_eq!(user.incidents().len(), 1);
    assert_eq!(incident(&user, "api-review")["resolvedBy"], "kill");
    let timeline = &user.json(0, &["show", "api-review"])["timeline"];
    let events = timeline
        .as_array()
        .unwrap()
        .iter()
        .map(|moment| &moment["event"]);
    let events = Vec::from_iter(events);
    assert_eq!(
        json!(events),
        json!([
            "created", "started", "yielded", "opened", "remedy", "resolved"
        ])
    );
    let Printed(text, _) = user.run(0, &["show", "api-review"]);
    assert!(
        text.contains("kill by ") && text.contains("it blocks us"),
        "{text}"
    );

    user.run(0, &["undo", "--yes"]);
    user.watch_once(&[]);
    assert_eq!(incident(&user, "api-review")["resolvedAt"], Value::Null);
    assert!(user.run(0, &["show", "api-review"]).0.contains("(undone)"));
}

#[test]
fn a_remedy_that_was_made_on_a_host_is_found_in_its_journal() {
    let user = User::new();
    user.watch_once(&["--host", "gw"]);
    let mut on_host = user.command(&["kill", "api-review", "--yes"]);
    on_host.env("XDG_STATE_HOME", user.path("on-host/state"));
    assert!(on_host.output().unwrap().status.success());
    user.watch_once(&["--host", "gw"]);
    let history = user.json(0, &["history", "--host", "gw"]);
    let mut incidents = history["incidents"].as_array().unwrap().iter();
    let killed = incidents.find(|incident| incident["label"] == "api-review");
    assert_eq!(killed.unwrap()["resolvedBy"], "kill");
}

#[test]
fn several_watchers_make_one_record_of_each_incident() {
    let user = User::new();
    let strands = Strands::in_empty_store(&user);
    let watchers = [
        user.watch(&[]),
        user.watch(&[]),
        user.watch(&["--exec", "true"]),
    ];
    for watcher in &watchers {
        watcher.expect("summary");
    }
    strands.add(["a", "b"]);
    wait_until("both are recorded", || user.incidents().len() >= 2);
    user.run(0, &["kill", "a", "--yes", "--no-history"]);
    for mut watcher in watchers {
        watcher.expect("resolved a");
        assert_eq!(watcher.terminate(), Some(0));
    }
    assert_eq!(user.incidents().len(), 2);
    assert_eq!(incident(&user, "a")["resolvedBy"], "kill");
}

#[test]
fn it_can_be_turned_off_and_a_broken_one_stops_no_remedy() {
    let user = User::new();
    let file = user.path(".local/state/unstrand/history.sqlite");
    fs::write(user.path("off.toml"), "[history]\nenabled = false").unwrap();
    user.watch_once(&["--config", "off.toml"]);
    user.watch_once(&["--no-history"]);
    assert!(!file.exists());

    fs::create_dir(&file).unwrap();
    user.run(0, &["kill", "api-review", "--yes"]);
    let Printed(out, err) = user.run(0, &["watch", "--once"]);
    assert!(
        out.contains("resolved") && err.contains("history"),
        "{out}{err}"
    );
    user.run(0, &["show", "api-review"]);
    assert!(user.run(2, &["history"]).1.contains("history.sqlite"));
}

/// Runs a command as the host's own user would.
fn on_host(user: &User, args: &[&str]) -> String {
    let mut command = user.command(args);
    command.env("XDG_STATE_HOME", user.path("on-host/state"));
    String::from_utf8(command.output().unwrap().stdout).unwrap()
}

#[test]
fn the_history_of_a_host_has_what_only_its_own_watchdog_saw_and_nothing_twice() {
    let user = User::new();
    let strands = Strands::open(&user);
    user.watch_once(&["--host", "gw"]);
    let before = user.json(0, &["history", "--host", "gw"]);
    let ours = before["incidents"].as_array().unwrap().len();
    strands.add(["at-night"]);
    on_host(&user, &["watch", "--once"]);
    strands.delete("at-night");
    on_host(&user, &["kill", "api-review", "--yes"]);
    on_host(&user, &["watch", "--once"]);

    let history = user.json(0, &["history", "--host", "gw"]);
    let incidents = history["incidents"].as_array().unwrap();
    assert_eq!(incidents.len(), ours + 1);
    let named = |label| {
        incidents
            .iter()
            .find(|incident| incident["label"] == label)
            .unwrap()
    };
    assert!(
        named("at-night")["source"]
            .as_str()
            .unwrap()
            .starts_with("gw:")
    );
    assert_eq!(named("api-review")["resolvedBy"], "kill");
    let gaps = history["gaps"].as_array().unwrap().iter();
    let first_gaps = gaps.filter(|gap| gap["from"] == history["from"]);
    assert_eq!(first_gaps.count(), 1, "{}", history["gaps"]);
    assert!(
        user.run(0, &["history", "--host", "refused"])
            .1
            .contains("cannot be read")
    );
}

#[test]
fn an_acknowledgement_reaches_the_hosts_watchdog_and_audit_shows_it() {
    let user = User::new();
    on_host(&user, &["watch", "--once"]);
    user.run(
        0,
        &["snooze", "api-review", "--host", "gw", "--reason", "on it"],
    );
    assert!(on_host(&user, &["watch", "--once"]).contains("snoozed until"));

    let Printed(text, _) = user.run(1, &["audit", "--host", "gw"]);
    assert!(
        text.contains("snoozed until") && text.contains("on it"),
        "{text}"
    );
    let audit = user.json(1, &["audit", "--host", "gw"]);
    for finding in audit["findings"].as_array().unwrap() {
        let expected = (finding["label"] == "api-review").then_some("snoozed");
        assert_eq!(finding["acknowledgement"]["state"].as_str(), expected);
    }

    user.run(0, &["ack", "storage-review", "--host", "gw", "--read-only"]);
    assert_eq!(on_host(&user, &["watch", "--once"]), "");
}

#[test]
fn a_staged_edit_is_recorded_when_it_is_applied_with_no_watcher() {
    let user = User::new();
    user.run(0, &["kill", "api-review", "--yes", "--stage"]);
    user.run(0, &["apply", "--yes"]);
    assert_eq!(incident(&user, "api-review")["resolvedBy"], "kill");
    let report = user.json(0, &["report"]);
    assert_eq!(report["incidents"], 1);
    assert_eq!(report.get("crashes"), Some(&Value::Null));
}

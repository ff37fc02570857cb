//! `--host`, through the stand-in for ssh in `bin`.

use std::fs;

use serde_json::Value;

use crate::user::{Printed, User, headline};

fn statuses(printed: &Value) -> Vec<&str> {
    let entries = printed["entries"].as_array().unwrap().iter();
    entries
        .map(|entry| entry["results"][0]["status"].as_str().unwrap())
        .collect()
}

#[test]
fn a_noisy_host_lists_what_it_lists_itself_and_its_path_is_not_shell() {
    let user = User::new();
    let here = user.json(0, &["list"]);
    let at = here["at"].to_string();
    let runs = |flags: &[&str]| {
        user.json(0, &[&["list", "--at", &at], flags].concat())["runs"].to_string()
    };
    assert_eq!(
        runs(&["--host", "noisy"]).replace("\"noisy:", "\""),
        runs(&[])
    );
    assert!(
        user.run(0, &["show", "api-review", "--host", "noisy"])
            .0
            .contains("list_orders")
    );
    assert!(!user.path("ran").exists());
}

#[test]
fn a_recovery_command_works_as_printed_on_the_hosts_default_store() {
    let user = User::new();
    fs::rename(&user.store, user.path(".openclaw")).unwrap();
    let json = |args: &[&str]| -> Value {
        let mut command = user.bare(args);
        serde_json::from_slice(&command.arg("--json").output().unwrap().stdout).unwrap()
    };
    let audit = json(&["audit", "--host", "gw"]);
    assert_eq!(audit["findings"][0]["source"], "gw");
    let argv = audit["findings"][0]["recovery"]["argv"].as_array().unwrap();
    let argv: Vec<_> = argv[1..]
        .iter()
        .filter_map(Value::as_str)
        .chain(["--yes"])
        .collect();
    assert_eq!(statuses(&json(&argv)), ["done"]);
    assert_eq!(
        statuses(&json(&["undo", "--host", "gw", "--yes"])),
        ["done"]
    );
}

#[test]
fn a_run_of_the_engine_on_a_host_can_be_killed() {
    let user = User::new();
    let json = |args: &[&str]| -> Value {
        let mut command = user.bare(&["--swarm-dir", "swarm"]);
        serde_json::from_slice(&command.args(args).output().unwrap().stdout).unwrap()
    };
    json(&[
        "call",
        "sessions_spawn",
        r#"{"task": "x", "label": "sleeper"}"#,
        "--",
        "sleep",
        "120",
    ]);
    assert_eq!(
        statuses(&json(&[
            "kill", "sleeper", "--host", "gw", "--yes", "--json"
        ])),
        ["done"]
    );
    assert_eq!(
        json(&["list", "--json"])["runs"][0]["execution"]["outcome"],
        "killed"
    );
}

#[test]
fn a_host_that_cannot_be_used_says_what_to_do_and_hides_no_other() {
    let user = User::new();
    for (host, advice) in [
        ("refused", "Connection refused"),
        // The master of a shared connection keeps stderr open.
        ("shared", "Session open refused"),
        ("bare", "install unstrand"),
        ("newer", "runs unstrand 9.9.9"),
    ] {
        let Printed(out, err) = user.run(2, &["audit", "--host", host, "--host", "gw"]);
        assert!(
            out.contains("api-review") && err.contains(advice),
            "{out}{err}"
        );
    }
    assert!(
        user.run(2, &["list", "--host=-oPort=1"])
            .1
            .contains("not a host name")
    );
}

#[test]
fn a_silent_host_holds_up_no_news_from_another() {
    let user = User::new();
    let config =
        "[[hosts]]\nname = 'silent'\ntimeout = '1h'\n[[hosts]]\nname = 'gw'\ntimeout = '1m'";
    fs::write(user.path("config.toml"), config).unwrap();
    let watching = user.watch(&[
        "--config",
        "config.toml",
        "--host",
        "silent",
        "--host",
        "gw",
    ]);
    assert_eq!(headline(&watching.next()), "summary");
    user.run(0, &["admit", "api-review", "--yes"]);
    assert_eq!(headline(&watching.next()), "resolved api-review");
}

#[test]
fn a_remedy_that_arrived_before_the_link_was_lost_is_unknown_and_then_done() {
    let user = User::new();
    let lost = user.json(1, &["admit", "api-review", "--yes", "--host", "cut-after"]);
    assert_eq!(statuses(&lost), ["unknown"]);
    let journal = user.json(0, &["journal", "--host", "cut-after"]);
    assert_eq!(statuses(&journal), ["done"]);
    assert_eq!(journal["entries"][0]["id"], lost["entries"][0]["id"]);
    assert!(!user.is_flagged("api-review"));
}

#[test]
fn a_remedy_that_was_settled_as_never_begun_is_refused_if_it_arrives_late() {
    let user = User::new();
    let lost = user.json(1, &["admit", "api-review", "--yes", "--host", "cut-before"]);
    assert_eq!(statuses(&lost), ["unknown"]);
    assert_eq!(
        statuses(&user.json(0, &["journal", "--host", "cut-before"])),
        ["refused"]
    );

    let arrive_at = |state: &str| {
        let mut host = user.bare(&["serve"]);
        host.env("XDG_STATE_HOME", user.path(state));
        host.stdin(fs::File::open(user.path("sent")).unwrap())
            .output()
            .unwrap();
    };
    arrive_at("on-host/state");
    assert!(user.is_flagged("api-review"));
    arrive_at("a-host-that-was-never-told");
    assert!(!user.is_flagged("api-review"));
}

#[test]
fn the_clients_opt_in_allows_an_untested_edit_on_a_host() {
    let user = User::new();
    let store = rusqlite::Connection::open(user.store.join("state/openclaw.sqlite")).unwrap();
    store.pragma_update(None, "user_version", 40).unwrap();
    let kill = ["kill", "api-review", "--host", "gw", "--yes"];
    let Printed(out, err) = user.run(1, &kill);
    assert!((out + &err).contains("--allow-untested"));
    let Printed(plan, _) = user.run(0, &[&kill[..], &["--allow-untested"]].concat());
    assert!(plan.contains("No real gateway of this release"), "{plan}");
    user.run(1, &["undo", "--host", "gw", "--yes"]);
    user.run(0, &["undo", "--host", "gw", "--yes", "--allow-untested"]);
}

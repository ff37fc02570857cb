//! A host that has several stores.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use crate::stores;
use crate::user::{User, Watching, wait_until};

/// The host has the demo's store in OpenClaw's usual place.
fn user_with_default_store() -> User {
    let user = User::new();
    fs::rename(&user.store, user.path(".openclaw")).unwrap();
    user
}

/// Starts a run in the engine's default store on the host, and returns its id.
fn spawn_on_host(user: &User, command: &str) -> String {
    let mut spawn = user.bare(&["spawn", "--label", "job", "--task", "x"]);
    spawn.env("XDG_STATE_HOME", user.path("on-host/state"));
    let output = spawn.args(["--", "sh", "-c", command]).output().unwrap();
    String::from_utf8(output.stdout).unwrap().trim().into()
}

fn swarm_on_host(user: &User) -> String {
    let dir = user.path("on-host/state/unstrand/swarm");
    dir.canonicalize().unwrap().to_str().unwrap().into()
}

#[track_caller]
fn json(user: &User, status: i32, args: &[&str]) -> Value {
    let output = user.bare(args).arg("--json").output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
fn failure(user: &User, host: &str) -> String {
    let output = user.bare(&["list", "--host", host]).output().unwrap();
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

fn names_and_kinds(list: &Value) -> Vec<String> {
    let sources = list["sources"].as_array().unwrap().iter();
    sources
        .map(|source| format!("{} {}", source["name"], source["kind"]).replace('"', ""))
        .collect()
}

fn logins(user: &User) -> usize {
    let logins = fs::read_to_string(user.path("logins")).unwrap();
    logins.lines().count()
}

#[test]
fn a_call_that_two_stores_of_a_host_hold_counts_once_in_a_report() {
    let user = User::new();
    let store = user.path(".openclaw");
    stores::restore("2026.9.2-real-claude-cli", &store);
    fs::rename(store.join("claude"), user.path(".claude")).unwrap();
    let local = json(&user, 0, &["report"]);
    assert!(local["usage"]["outputTokens"].as_u64() > Some(0));
    assert_eq!(
        json(&user, 0, &["report", "--host", "gw"])["usage"],
        local["usage"]
    );
}

#[test]
fn one_connection_carries_every_store_and_each_keeps_its_name() {
    let user = user_with_default_store();
    let id = spawn_on_host(&user, "sleep 120");
    let engine = format!("gw:{} engine", swarm_on_host(&user));
    let list = json(&user, 0, &["list", "--usage", "--host", "gw"]);
    assert_eq!(names_and_kinds(&list), ["gw openclaw", &engine]);
    assert_eq!(logins(&user), 1);

    let narrowed = json(&user, 0, &["list", "--host", "gw", "--runtime", "engine"]);
    assert_eq!(names_and_kinds(&narrowed), [engine]);
    let killed = json(&user, 0, &["kill", &id, "--yes", "--host", "gw"]);
    assert_eq!(killed["entries"][0]["results"][0]["status"], "done");
    let journal = json(&user, 0, &["journal", "--host", "gw"]);
    assert_eq!(journal["entries"].as_array().unwrap().len(), 1);
    assert_eq!(journal["entries"][0]["source"]["kind"], "engine");
}

#[test]
fn the_host_finds_the_runtime_of_each_named_directory() {
    let user = user_with_default_store();
    spawn_on_host(&user, "true");
    let swarm = format!("gw:{}", swarm_on_host(&user));
    let list = json(
        &user,
        0,
        &["list", "--host", &swarm, "--host", "gw:~/.openclaw"],
    );
    assert_eq!(
        names_and_kinds(&list),
        [&format!("{swarm} engine"), "gw:~/.openclaw openclaw"]
    );
    assert_eq!(logins(&user), 1);
}

#[test]
fn a_store_that_cannot_be_read_hides_no_other_on_its_host() {
    let user = user_with_default_store();
    spawn_on_host(&user, "true");
    fs::write(
        user.path(".openclaw/state/openclaw.sqlite"),
        "junk ".repeat(1000),
    )
    .unwrap();
    let list = json(&user, 2, &["list", "--host", "gw"]);
    assert!(list["sources"][0]["error"].is_string());
    assert_eq!(list["runs"][0]["label"], "job");
}

#[test]
fn a_host_with_no_store_says_where_it_looked() {
    let user = User::new();
    let error = failure(&user, "gw");
    assert!(error.contains("on-host/state/unstrand/swarm"), "{error}");
}

#[test]
fn a_forced_command_serves_only_the_runtimes_and_directories_that_it_names() {
    let user = user_with_default_store();
    spawn_on_host(&user, "true");
    let engine = format!("forced:{} engine", swarm_on_host(&user));

    fs::write(user.path("forced"), "unstrand serve --runtime engine").unwrap();
    let list = json(&user, 0, &["list", "--host", "forced"]);
    assert_eq!(names_and_kinds(&list), [engine]);
    assert!(failure(&user, "forced:~/.openclaw").contains("lacks `--runtime openclaw`"));

    fs::write(user.path("forced"), "unstrand --state-dir ~/.openclaw").unwrap();
    let list = json(&user, 0, &["list", "--host", "forced"]);
    assert_eq!(names_and_kinds(&list), ["forced openclaw"]);
    assert!(failure(&user, "forced:~/on-host/state/unstrand/swarm").contains("does not allow"));
}

#[test]
fn a_refused_login_is_not_repeated_while_a_lost_link_is() {
    let user = User::new();
    let _watching = user.watch(&["--host", "denied", "--host", "refused"]);
    let attempts = |host| {
        let logins = fs::read_to_string(user.path("logins")).unwrap_or_default();
        logins.lines().filter(|line| *line == host).count()
    };
    wait_until("the fourth attempt", || attempts("refused") >= 4);
    assert_eq!(attempts("denied"), 1);
}

#[test]
fn the_timeout_of_a_remedy_reaches_the_host() {
    let user = User::new();
    let admit = ["admit", "api-review", "--yes", "--timeout", "7"];
    user.json(1, &[&admit[..], &["--host", "cut-before"]].concat());
    let sent = fs::read_to_string(user.path("sent")).unwrap();
    assert!(sent.contains(r#""effect_timeout":{"secs":7,"#), "{sent}");
}

#[test]
fn the_watchdog_reports_the_first_failure_in_a_store_that_appears_here_or_on_a_host() {
    for flags in [&[][..], &["--host", "gw"]] {
        let user = User::new();
        let mut command = user.bare(&["watch", "--json", "--alert-on", "failed"]);
        command.env("XDG_STATE_HOME", user.path("on-host/state"));
        command.args(flags).stderr(Stdio::piped());
        let mut watching = Watching::start(command);
        if flags.is_empty() {
            let notes = BufReader::new(watching.process.stderr.as_mut().unwrap());
            assert!(notes.lines().any(|line| line.unwrap().contains("Waiting")));
        } else {
            watching.expect("unreadable");
        }
        spawn_on_host(&user, "exit 3");
        assert_eq!(watching.expect("failed")["runs"][0]["label"], "job");

        fs::rename(&user.store, user.path(".openclaw")).unwrap();
        let summary = watching.expect("summary");
        assert_eq!(summary["sources"][0]["kind"], "openclaw");
    }
}

#[test]
fn the_history_of_a_host_has_all_its_stores() {
    let user = user_with_default_store();
    let mut watch = user.bare(&["watch", "--once", "--host", "gw:~/.openclaw"]);
    assert!(watch.output().unwrap().status.success());
    let history = json(&user, 0, &["history", "--host", "gw"]);
    assert_eq!(history["incidents"][0]["source"], "gw:~/.openclaw");
}

#[test]
fn a_host_that_is_down_blocks_no_undo_of_an_entry_that_is_named_in_full() {
    let user = User::new();
    let admitted = user.json(0, &["admit", "api-review", "--yes", "--host", "gw"]);
    let id = admitted["entries"][0]["id"].as_str().unwrap();
    let undo = ["undo", "--yes", "--host", "gw", "--host", "refused"];
    assert!(user.run(2, &undo).1.contains("nothing was done"));
    user.run(0, &[&undo[..], &[id]].concat());
    assert!(user.is_flagged("api-review"));
}

#[test]
fn peoples_own_sessions_are_served_to_a_forced_command_only_if_it_names_their_runtime() {
    let user = user_with_default_store();
    crate::stores::restore_home("codex", "never-woken", &user.path(""));
    let dir = user.path(".codex").canonicalize().unwrap();
    let codex = |host| format!("{host}:{} codex", dir.display());
    let list = |host| names_and_kinds(&json(&user, 0, &["list", "--host", host]));
    assert_eq!(list("gw"), ["gw openclaw", &codex("gw")]);

    // A client that sends no command leaves no sign that the command was forced.
    for command in [
        "unstrand serve --read-only",
        "env -u SSH_ORIGINAL_COMMAND unstrand serve",
    ] {
        fs::write(user.path("forced"), command).unwrap();
        assert_eq!(list("forced"), ["forced openclaw"]);
        assert!(failure(&user, "forced:~/.codex").contains("lacks `--runtime codex`"));
    }
    fs::write(user.path("forced"), "unstrand serve --runtime codex").unwrap();
    assert_eq!(list("forced"), [codex("forced")]);

    let saved = crate::stores::files(&dir.join("sessions"));
    let texts = Vec::from_iter(saved.iter().map(|file| fs::read(file).unwrap()));
    saved
        .iter()
        .for_each(|file| fs::write(file, "{}\n").unwrap());
    let with_error = json(&user, 2, &["list", "--host", "gw"]);
    assert_eq!(names_and_kinds(&with_error), ["gw openclaw", &codex("gw")]);
    std::iter::zip(saved, texts).for_each(|(file, text)| fs::write(file, text).unwrap());

    fs::remove_dir_all(user.path(".openclaw")).unwrap();
    assert_eq!(list("gw"), [codex("gw")]);
}

#[test]
fn a_store_that_is_named_beside_its_host_is_served_once() {
    let user = user_with_default_store();
    let both = json(
        &user,
        0,
        &["list", "--host", "gw", "--host", "gw:~/.openclaw"],
    );
    assert_eq!(both["sources"].as_array().unwrap().len(), 1);
}

#[test]
fn the_history_asks_the_hosts_of_the_config_and_has_only_the_runtime_that_is_asked_for() {
    let user = user_with_default_store();
    assert!(
        user.bare(&["watch", "--once"])
            .output()
            .unwrap()
            .status
            .success()
    );
    fs::rename(user.path(".openclaw"), user.path("moved")).unwrap();
    assert!(json(&user, 0, &["history", "--runtime", "openclaw"])["incidents"][0].is_object());
    let mut of_codex = user.bare(&["history", "--runtime", "codex"]);
    assert_eq!(of_codex.output().unwrap().status.code(), Some(2));

    let config = user.path("config.toml");
    fs::write(&config, "[[hosts]]\nname = 'gw'").unwrap();
    let history = json(&user, 0, &["history", "--config", config.to_str().unwrap()]);
    assert!(history["incidents"][0].is_object());
    assert_eq!(logins(&user), 1);
}

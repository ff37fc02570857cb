//! Which stores are found, and what one that cannot be read does to the others.

use std::fs;

use crate::user::{Done, User};

/// Gives the engine its default store, with one run that has ended.
fn spawn_and_wait(user: &User) {
    let spawn = ["spawn", "--group", "g", "--label", "echo", "--task", "hi"];
    user.run(&[&spawn[..], &["--", "/bin/cat"]].concat())
        .exits(0);
    user.run(&["wait", "--group", "g"]).exits(0);
}

fn source_fields(done: &Done, field: &str) -> Vec<String> {
    let list = done.json();
    let sources = list["sources"].as_array().unwrap().iter();
    sources
        .map(|source| source[field].as_str().unwrap().into())
        .collect()
}

fn kinds(user: &User, flags: &[&str]) -> Vec<String> {
    let done = user.run(&[&["list", "--json"], flags].concat()).exits(0);
    source_fields(&done, "kind")
}

fn write_config(user: &User, text: &str) {
    let folder = user.home.path().join(".config/unstrand");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("config.toml"), text).unwrap();
}

#[test]
fn the_flag_and_the_config_narrow_the_search_and_never_hide_a_named_directory() {
    let user = User::new();
    spawn_and_wait(&user);
    assert_eq!(kinds(&user, &[]), ["openclaw", "engine"]);
    assert_eq!(kinds(&user, &["--runtime", "engine"]), ["engine"]);
    let both = user.run(&[
        "--runtime",
        "engine",
        "list",
        "--json",
        "--runtime",
        "openclaw",
    ]);
    assert_eq!(source_fields(&both, "kind"), ["openclaw", "engine"]);

    write_config(&user, "runtimes = ['openclaw']");
    assert_eq!(kinds(&user, &[]), ["openclaw"]);
    assert_eq!(kinds(&user, &["--runtime", "engine"]), ["engine"]);
    let swarm = ["--state-dir", "~/.local/state/unstrand/swarm"];
    assert_eq!(kinds(&user, &swarm), ["engine"]);
}

#[test]
fn doctor_checks_the_store_of_any_runtime() {
    let user = User::without_openclaw();
    spawn_and_wait(&user);
    let doctor = user.run(&["doctor", "--json"]).exits(0).json();
    let engine = &doctor["sources"][0];
    assert_eq!(engine["kind"], "engine");
    assert_eq!(engine["checks"][0]["detail"], "1 run, 0 stranded");
    assert_eq!(engine["workarounds"], serde_json::json!([]));

    let database = user
        .home
        .path()
        .join(".local/state/unstrand/swarm/swarm.sqlite");
    fs::write(database, "junk ".repeat(1000)).unwrap();
    user.run(&["doctor"]).exits(2).says("FAULT");
}

#[test]
fn doctor_names_a_model_that_has_no_price_until_the_config_gives_one() {
    let user = User::with_store("2026.9.6-busy");
    let prices_check = || {
        let doctor = user.run(&["doctor", "--json"]).json();
        let mut checks = doctor["sources"][0]["checks"].as_array().unwrap().iter();
        checks.find(|check| check["name"] == "prices").cloned()
    };
    let check = prices_check().unwrap();
    let fix = check["fix"].as_str().unwrap();
    let table = &fix[fix.find('[').unwrap()..=fix.find(']').unwrap()];
    assert!(
        check["detail"].as_str().unwrap().ends_with("for free"),
        "{check}"
    );
    write_config(&user, &format!("{table}\ninput = 1\noutput = 2"));
    assert_eq!(prices_check(), None);
}

#[test]
fn an_unknown_runtime_is_refused_with_the_known_ones() {
    let user = User::new();
    user.run(&["list", "--runtime", "opneclaw"])
        .exits(2)
        .says("openclaw, engine");
    write_config(&user, "runtimes = ['opneclaw']");
    user.run(&["list"]).exits(2).says("openclaw, engine");
}

#[test]
fn a_directory_in_the_config_replaces_the_usual_places_of_its_own_runtime_only() {
    let user = User::new();
    spawn_and_wait(&user);
    let other = user.home.path().canonicalize().unwrap().join("other");
    user.run(&["demo", "--write", other.to_str().unwrap()])
        .exits(0);
    write_config(&user, "state_dirs = ['~/other']");
    let list = user.run(&["list", "--json"]).exits(0);
    assert_eq!(source_fields(&list, "kind"), ["openclaw", "engine"]);
    assert_eq!(source_fields(&list, "dir")[0], other.to_str().unwrap());
}

#[test]
fn with_no_store_every_place_is_named() {
    let user = User::without_openclaw();
    user.run(&["list"])
        .exits(2)
        .says("/.openclaw (openclaw)")
        .says("/.clawdbot (openclaw)")
        .says("/unstrand/swarm (engine)")
        .says("unstrand demo");
    let narrowed = user.run(&["list", "--runtime", "engine"]).exits(2);
    assert!(!narrowed.err.contains(".openclaw"), "{narrowed:?}");
}

#[test]
fn a_profile_beats_the_variable_which_beats_the_usual_folders() {
    let user = User::without_openclaw();
    let list_with = |variable: &str, flags: &[&str]| {
        let mut command = user.command(&[&["list"], flags].concat());
        command.env("OPENCLAW_HOME", "~/own");
        Done::of(command.env("OPENCLAW_STATE_DIR", variable)).exits(2)
    };
    fs::create_dir_all(user.home.path().join("own/.clawdbot")).unwrap();
    list_with(" ", &[]).says("/own/.clawdbot ");
    fs::create_dir(user.home.path().join("own/.openclaw")).unwrap();
    list_with("", &[]).says("/own/.openclaw ");
    list_with("~/elsewhere", &[]).says("/own/elsewhere ");
    list_with("~/elsewhere", &["--profile", "dev"]).says("/own/.openclaw-dev ");
}

#[test]
fn an_unreadable_source_blocks_no_run_that_is_named_by_its_full_id() {
    let user = User::without_openclaw();
    let spawn = ["spawn", "--label", "nap", "--task", "x", "--"];
    let spawned = user.run(&[&spawn[..], &["/bin/sleep", "120"]].concat());
    let id = spawned.exits(0).out.trim().to_owned();
    fs::create_dir_all(user.database().parent().unwrap()).unwrap();
    fs::write(user.database(), "junk ".repeat(1000)).unwrap();

    for selection in [&["nap"][..], &[&id[..8]], &[&id, "--filter", "is:running"]] {
        user.run(&[&["kill", "--yes"], selection].concat())
            .exits(2)
            .says("nothing was done")
            .says("--swarm-dir");
    }
    let bundle = user.home.path().join("case.tar.gz");
    user.run(&["bundle", &id, "-o", bundle.to_str().unwrap()])
        .exits(0);
    user.run(&["kill", &id, "--yes"])
        .exits(0)
        .says("done: kill nap");
}

#[test]
fn the_monitor_waits_for_a_first_store_and_takes_in_a_second() {
    let user = User::without_openclaw();
    let mut screen = user.open(&[]);
    screen.shows("unstrand demo").shows("Waiting for a store");
    let elsewhere = User::new();
    fs::rename(elsewhere.state_dir(), user.state_dir()).unwrap();
    screen.shows("STRANDED");

    let spawn = ["spawn", "--label", "latecomer", "--task", "x", "--"];
    user.run(&[&spawn[..], &["/bin/sleep", "120"]].concat())
        .exits(0);
    screen.press("/latecomer\r").shows("unstrand/swarm");
    screen.press("G").press("x").shows("[y] Kill");
    user.run(&["kill", "latecomer", "--yes"]).exits(0);
}

#[test]
fn a_store_that_moves_and_leaves_a_link_stays_one_source() {
    let user = User::new();
    let mut screen = user.open(&[]);
    screen.shows("STRANDED");
    let moved = user.home.path().join("moved");
    fs::rename(user.state_dir(), &moved).unwrap();
    std::os::unix::fs::symlink(moved, user.state_dir()).unwrap();
    // The search that finds this store has also seen the link.
    user.run(&[
        "spawn",
        "--label",
        "later",
        "--task",
        "x",
        "--",
        "/bin/true",
    ])
    .exits(0);
    screen.press("/later\r").shows("unstrand/swarm");
    screen.resize(200, 40).shows("2 sources");
}

#[test]
fn a_config_behind_a_broken_link_is_an_error() {
    for link in [".config/unstrand/config.toml", ".config/unstrand"] {
        let user = User::new();
        let link = user.home.path().join(link);
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink("moved", link).unwrap();
        user.run(&["list"]).exits(2).says("config.toml");
    }
}

//! The files in `tests/stored` are as a released version wrote them. They are never changed.
//!
//! Each folder is one release, with `/home/ops` in place of the home directory.

use std::fs;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use rusqlite::Connection;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::user::{Done, User};

const FIRST: &str = "tests/stored/1";
const SECOND: &str = "tests/stored/2";
const WRITTEN_AT: &str = "1798231735900";
const SECOND_WRITTEN_AT: &str = "1798783910000";
const STATE: &str = ".local/state/unstrand";

/// The hash that names the folder and the watchdog's file of the user's store.
fn store_hash(user: &User) -> String {
    let home = user.home.path().canonicalize().unwrap();
    let flags = format!("--state-dir\0{}/.openclaw", home.display());
    hex::encode(Sha256::digest(flags))
}

/// Where a release keeps the stored file `name`, below the home directory.
fn place_of(name: &str, hash: &str) -> String {
    match name {
        "config.toml" => ".config/unstrand/config.toml".into(),
        "openclaw.sql" => ".openclaw/state/openclaw.sqlite".into(),
        "swarm.sql" => format!("{STATE}/swarm/swarm.sqlite"),
        "history.sql" => format!("{STATE}/history.sqlite"),
        "acks.json" => format!("{STATE}/acks.json"),
        "alerts.json" => format!("{STATE}/watch/alerts/{}.json", &hash[..20]),
        _ if name.starts_with("journal") || name == "relayed.json" => {
            format!("{STATE}/sources/{}/{name}", &hash[..16])
        }
        _ => name.into(),
    }
}

/// A user whose home holds all the files that one release stored.
fn restored(folder: &str) -> User {
    let user = User::without_openclaw();
    let home = user.home.path().canonicalize().unwrap();
    for file in crate::stores::files(Path::new(folder)) {
        let name = file.strip_prefix(folder).unwrap().to_str().unwrap();
        let path = home.join(place_of(name, &store_hash(&user)));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if name.ends_with(".tar.gz") {
            fs::copy(&file, path).unwrap();
            continue;
        }
        let text = fs::read_to_string(&file).unwrap();
        let text = text.replace("/home/ops", home.to_str().unwrap());
        if name.ends_with(".sql") {
            let database = Connection::open(path).unwrap();
            database.execute_batch(&text).unwrap();
        } else {
            fs::write(path, text).unwrap();
        }
    }
    user
}

/// Naming the store keeps the config's host out of it.
fn on_store(user: &User, args: &[&str]) -> Done {
    user.run(&[args, &["--state-dir", "~/.openclaw", "--at", WRITTEN_AT]].concat())
}

#[test]
fn the_journal_is_read_and_its_edit_undone_and_its_staged_intent_applied() {
    let user = restored(FIRST);
    let journal = on_store(&user, &["journal", "--json"]).exits(0).json();
    let admit = &journal["entries"][0];
    assert_eq!(
        [&admit["who"], &admit["reason"]],
        ["ops@gw", "blocks the release"]
    );
    on_store(&user, &["undo", admit["id"].as_str().unwrap(), "--yes"]).exits(0);
    on_store(&user, &["apply", "--yes"]).exits(0);
    let wait = |run| on_store(&user, &["show", run, "--json"]).json()["surfaces"]["wait"].clone();
    assert_eq!(
        [wait("storage-review"), wait("api-review")],
        ["pending", "killed"]
    );
}

#[test]
fn the_watchdog_remembers_its_incidents_acknowledgements_relays_and_unsent_alert() {
    let user = restored(FIRST);
    let done = on_store(&user, &["watch", "--once", "--json"]).exits(0);
    let headline = |line| {
        let event: Value = serde_json::from_str(line).unwrap();
        format!("{} {}", event["event"], event["finding"]["label"]).replace('"', "")
    };
    let headlines: Vec<_> = done.out.lines().map(headline).collect();
    assert!(
        headlines.contains(&"acknowledged api-review".into()),
        "{headlines:?}"
    );
    assert!(
        headlines.contains(&"resolved weekly-digest".into()),
        "{headlines:?}"
    );
    assert!(!done.out.contains(r#""event":"summary""#));
    let alert = fs::read_to_string(user.home.path().join("alert.json")).unwrap();
    assert!(alert.contains(r#""event":"summary""#), "{alert}");
}

#[test]
fn the_engine_finds_its_results_and_its_inbox() {
    let user = restored(FIRST);
    let call = |tool, json| {
        user.run(&["call", tool, json, "--session", "s"])
            .exits(0)
            .json()
    };
    let ids = r#"{"ids": ["12ea9414-7701-4bbf-8941-057534374eba", "20cfd223-b8fa-4a44-bf1a-0e8251293653"]}"#;
    let completed = &call("agents_wait", ids)["completed"];
    assert_eq!(completed[0]["structured"]["n"], 7);
    assert_eq!(completed[1]["status"], "failed");
    assert_eq!(
        call("sessions_yield", "{}")["inbox"][0]["result"],
        "north is clear"
    );
}

#[test]
fn the_screen_takes_its_keys_and_theme() {
    let user = restored(FIRST);
    let mut screen = user.open(&["--state-dir", "~/.openclaw"]);
    assert!(
        screen
            .shows("NO RECORD")
            .shows("X kill")
            .has_written("\x1b[48;5;237m")
    );
}

/// `printed.json` is what the release that wrote these files printed from them.
#[test]
fn the_journal_the_history_and_the_bundles_show_all_that_their_release_showed() {
    let printed = fs::read_to_string(Path::new(SECOND).join("printed.json")).unwrap();
    crate::golden::replay_as(&restored(SECOND), &printed);
}

#[test]
fn a_journal_whose_index_is_current_has_its_staged_edit_applied_and_an_edit_undone() {
    let user = restored(SECOND);
    let path_of = |name| user.home.path().join(place_of(name, &store_hash(&user)));
    let index = fs::read(path_of("journal-index.json")).unwrap();
    let index: Value = serde_json::from_slice(&index).unwrap();
    let (seconds, nanos) = serde_json::from_value(index["folderChangedAt"].clone()).unwrap();
    let folder = fs::File::open(path_of("journal")).unwrap();
    let changed_at = UNIX_EPOCH + Duration::new(seconds, nanos);
    folder.set_modified(changed_at).unwrap();

    let run = |args: &[&str]| user.run(&[args, &["--at", SECOND_WRITTEN_AT]].concat());
    run(&["apply", "--yes"]).exits(0);
    run(&["undo", "20270101-061145850-d694cf", "--yes"]).exits(0);
    let wait = |label| run(&["show", label, "--json"]).json()["surfaces"]["wait"].clone();
    assert_eq!(
        [wait("storage-review"), wait("api-review")],
        ["pending", "killed"]
    );
}

#[test]
fn version_2_of_the_watchdogs_memory_has_its_waiting_alerts_sent_and_none_repeated() {
    let user = restored(SECOND);
    let stored = fs::read(Path::new(SECOND).join("alerts.json")).unwrap();
    let stored: Value = serde_json::from_slice(&stored).unwrap();
    let exec = "/bin/cat >> $HOME/sent";
    let watch = ["watch", "--once", "--json", "--exec", exec];
    let flags = ["--alert-on", "suspect,failed", "--at", SECOND_WRITTEN_AT];
    let done = user.run(&[&watch[..], &flags].concat()).exits(0);
    // The stored snooze has ended since then, and that is the only news.
    let event: Value = serde_json::from_str(&done.out).unwrap();
    assert_eq!(event["event"], "reminder");
    assert_eq!(event["finding"]["label"], "etl-orders");
    let sent = fs::read_to_string(user.home.path().join("sent")).unwrap();
    let waiting = stored["outbox"].as_array().unwrap();
    assert_eq!(waiting.len(), 3);
    for alert in waiting {
        let id = alert["event"]["eventId"].as_str().unwrap();
        assert!(sent.contains(id), "no {id} in {sent}");
    }
}

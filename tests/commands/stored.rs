//! The files in `tests/stored` are as a released version wrote them. They are never changed.

use std::fs;
use std::path::Path;

use rusqlite::Connection;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::user::{Done, User};

const STORED: &str = "tests/stored/1";
const WRITTEN_AT: &str = "1798231735900";

/// A user whose home holds all the stored files.
fn restored() -> User {
    let user = User::without_openclaw();
    let home = user.home.path().canonicalize().unwrap();
    let read = |name: &str| {
        let text = fs::read_to_string(Path::new(STORED).join(name)).unwrap();
        text.replace("/home/ops", home.to_str().unwrap())
    };
    let restore = |name: &str, place: &str| {
        let path = home.join(place);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if name.ends_with(".sql") {
            let database = Connection::open(path).unwrap();
            database.execute_batch(&read(name)).unwrap();
        } else {
            fs::write(path, read(name)).unwrap();
        }
    };
    let hash = hex::encode(Sha256::digest(format!(
        "--state-dir\0{}/.openclaw",
        home.display()
    )));
    let state = ".local/state/unstrand";
    let source = format!("{state}/sources/{}", &hash[..16]);
    restore("config.toml", ".config/unstrand/config.toml");
    restore("theme.toml", "theme.toml");
    restore("openclaw.sql", ".openclaw/state/openclaw.sqlite");
    restore("swarm.sql", &format!("{state}/swarm/swarm.sqlite"));
    restore("acks.json", &format!("{state}/acks.json"));
    restore(
        "alerts.json",
        &format!("{state}/watch/alerts/{}.json", &hash[..20]),
    );
    restore("relayed.json", &format!("{source}/relayed.json"));
    for file in fs::read_dir(Path::new(STORED).join("journal")).unwrap() {
        let name = format!("journal/{}", file.unwrap().file_name().display());
        restore(&name, &format!("{source}/{name}"));
    }
    user
}

/// Naming the store keeps the config's host out of it.
fn on_store(user: &User, args: &[&str]) -> Done {
    user.run(&[args, &["--state-dir", "~/.openclaw", "--at", WRITTEN_AT]].concat())
}

#[test]
fn the_journal_is_read_and_its_edit_undone_and_its_staged_intent_applied() {
    let user = restored();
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
    let user = restored();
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
    let user = restored();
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
    let user = restored();
    let mut screen = user.open(&["--state-dir", "~/.openclaw"]);
    assert!(
        screen
            .shows("NO RECORD")
            .shows("X kill")
            .has_written("\x1b[48;5;237m")
    );
}

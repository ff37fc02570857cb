//! Replays the commands in `tests/golden`, which were recorded from the released binary.
//!
//! Every recorded field, flag and exit status must still be there. New fields and flags are allowed.

use std::fs;
use std::path::Path;

use rusqlite::Connection;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::user::{Done, User};

const DATABASES: [(&str, &str); 3] = [
    (".openclaw/state/openclaw.sqlite", "state.sql"),
    (
        ".openclaw/agents/main/agent/openclaw-agent.sqlite",
        "agent.sql",
    ),
    ("swarm/swarm.sqlite", "../stored/1/swarm.sql"),
];

#[derive(Deserialize)]
struct Recording {
    command: String,
    status: i32,
    /// One value for each printed line, if the command prints JSON.
    json: Option<Vec<Value>>,
}

#[derive(Deserialize)]
struct Corrections {
    #[serde(default)]
    corrections: Vec<Correction>,
}

#[derive(Deserialize)]
struct Correction {
    command: String,
    pointer: String,
    value: String,
}

fn read(name: &str) -> String {
    fs::read_to_string(Path::new("tests/golden").join(name)).unwrap()
}

fn user_with_recorded_stores() -> User {
    let user = User::without_openclaw();
    for (name, dump) in DATABASES {
        let path = user.home.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let database = Connection::open(path).unwrap();
        database.execute_batch(&read(dump)).unwrap();
    }
    fs::write(
        user.state_dir().join("openclaw.json"),
        read("openclaw.json"),
    )
    .unwrap();
    user
}

/// Returns one line for each recorded value that is missing from `actual` or has changed.
fn differences(pointer: &str, recorded: &Value, actual: &Value) -> Vec<String> {
    match (recorded, actual) {
        (Value::Object(recorded), Value::Object(actual)) => recorded
            .iter()
            .flat_map(|(key, value)| match actual.get(key) {
                Some(actual) => differences(&format!("{pointer}/{key}"), value, actual),
                None => vec![format!("{pointer}/{key} is missing")],
            })
            .collect(),
        (Value::Array(recorded), Value::Array(actual)) if recorded.len() == actual.len() => (0
            ..recorded.len())
            .flat_map(|at| differences(&format!("{pointer}/{at}"), &recorded[at], &actual[at]))
            .collect(),
        (_, Value::String(_)) if recorded == "<string>" => Vec::new(),
        (_, Value::Number(_)) if recorded == "<number>" => Vec::new(),
        (_, Value::Array(_)) if recorded == "<array>" => Vec::new(),
        _ if recorded == actual => Vec::new(),
        _ => vec![format!("{pointer} was {recorded} and is now {actual}")],
    }
}

fn replay(session: &str) {
    replay_as(&user_with_recorded_stores(), &read(session));
}

/// Runs the recorded commands in the user's home, and compares what they print.
pub fn replay_as(user: &User, recordings: &str) {
    let home = user.home.path().canonicalize().unwrap();
    let recordings: Vec<Recording> = serde_json::from_str(recordings).unwrap();
    let Corrections { corrections } = toml::from_str(&read("corrections.toml")).unwrap();
    let mut broken = Vec::new();
    for recording in recordings {
        let command = recording.command;
        let args: Vec<_> = command.split(' ').collect();
        // The history's days begin at local midnight.
        let done = Done::of(user.command(&args).env("TZ", "UTC"));
        assert_eq!(done.status, recording.status, "{command}: {done:#?}");
        let Some(recorded_lines) = recording.json else {
            continue;
        };
        let printed = done.out.replace(home.to_str().unwrap(), "/home/ops");
        assert_eq!(printed.lines().count(), recorded_lines.len(), "{command}");
        for (mut recorded, line) in recorded_lines.into_iter().zip(printed.lines()) {
            for correction in &corrections {
                if command.starts_with(&correction.command) {
                    *recorded.pointer_mut(&correction.pointer).unwrap() =
                        serde_json::from_str(&correction.value).unwrap();
                }
            }
            let actual = serde_json::from_str(line).unwrap();
            for difference in differences("", &recorded, &actual) {
                broken.push(format!("{command}: {difference}"));
            }
        }
    }
    assert!(
        broken.is_empty(),
        "{}\nIf the released value was wrong, add it to tests/golden/corrections.toml.",
        broken.join("\n")
    );
}

#[test]
fn reading_commands_print_every_released_field() {
    replay("reading.json");
}

#[test]
fn the_engines_runs_have_every_released_field() {
    replay("engine.json");
}

#[test]
fn dry_runs_print_every_released_field() {
    replay("planning.json");
}

#[test]
fn remedies_and_the_journal_print_every_released_field() {
    replay("editing.json");
}

#[test]
fn exit_statuses_are_as_released() {
    replay("statuses.json");
}

#[test]
fn help_names_every_released_command_flag_and_value() {
    let user = User::without_openclaw();
    let pages: Map<String, Value> = serde_json::from_str(&read("help.json")).unwrap();
    for (command, names) in pages {
        let args: Vec<_> = command.split_whitespace().chain(["--help"]).collect();
        let help = user.run(&args).exits(0).out;
        let words: Vec<_> = help
            .split(|c: char| !c.is_alphanumeric() && c != '-' && c != '_')
            .collect();
        for name in names.as_str().unwrap().split(' ') {
            assert!(words.contains(&name), "`{command} --help` has no {name}");
        }
    }
}

#[test]
fn the_comparison_allows_additions_and_nothing_else() {
    let recorded = serde_json::json!({"runs": [{"id": "a", "why": "<string>", "error": null}]});
    let count = |actual: &str| differences("", &recorded, &actual.parse().unwrap()).len();
    assert_eq!(
        count(r#"{"runs": [{"id": "a", "why": "new", "error": null, "added": 1}]}"#),
        0
    );
    assert_eq!(count(r#"{"runs": [{"id": "b", "why": 1}]}"#), 3);
    assert_eq!(count(r#"{"runs": []}"#), 1);
}

//! Compares the binary's answers on `tests/stores` with OpenClaw's own answers and with a table of verdicts.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use serde_json::{Map, Value};

use crate::stores;
use crate::user::User;

/// The labels of the flagged runs, by verdict and then by code.
type Verdicts = BTreeMap<String, BTreeMap<String, String>>;

fn runs_at_capture(name: &str) -> Vec<Value> {
    let at = stores::captured_at(name).to_string();
    let user = User::with_store(name);
    let list = user.run(&["list", "--json", "--at", &at]).exits(0).json();
    list["runs"].as_array().unwrap().clone()
}

fn text<'a>(value: &'a Value, key: &str) -> &'a str {
    value[key].as_str().unwrap()
}

/// Maps each run's `key` to its answer on one surface, and leaves out the runs that have none.
fn surface(runs: &[Value], key: &str, name: &str) -> Value {
    let answers = runs
        .iter()
        .map(|run| (text(run, key).to_owned(), run["surfaces"][name].clone()));
    let known: Map<_, _> = answers.filter(|(_, answer)| !answer.is_null()).collect();
    known.into()
}

#[test]
fn surfaces_match_openclaws_own_answers() {
    for name in stores::names() {
        let expected = stores::json(&name, "expected.json");
        let runs = runs_at_capture(&name);
        assert!(!runs.is_empty(), "{name}");
        for run in &runs {
            let task = &expected["task"][text(run, "id")];
            assert_eq!(&run["surfaces"]["task"], task, "{name}: {}", run["label"]);
        }
        if expected["list"].is_null() {
            continue; // No gateway was running to ask.
        }
        assert_eq!(surface(&runs, "id", "wait"), expected["wait"], "{name}");
        assert_eq!(surface(&runs, "runId", "list"), expected["list"], "{name}");

        // A row that changed between OpenClaw's answer and the copy also changed its parent's count.
        let changed = expected["runsChangedDuringCapture"].as_array().unwrap();
        let has_changed_child = |run: &Value| {
            runs.iter()
                .any(|child| child["parent"] == run["id"] && changed.contains(&child["runId"]))
        };
        for run in runs.iter().filter(|run| !has_changed_child(run)) {
            if let Some(count) = expected["pendingDescendants"].get(text(run, "runId")) {
                let label = &run["label"];
                assert_eq!(&run["pendingDescendants"], count, "{name}: {label}");
            }
        }
    }
}

#[test]
fn verdicts_match_the_table() {
    let table = fs::read_to_string(Path::new(stores::FOLDER).join("verdicts.toml")).unwrap();
    let expected: BTreeMap<String, Verdicts> = toml::from_str(&table).unwrap();
    assert!(expected.keys().eq(&stores::names()));
    let mut wrong = Vec::new();
    for (name, expected) in expected {
        let mut runs = runs_at_capture(&name);
        runs.sort_by_key(|run| text(run, "label").to_owned());
        let mut actual = Verdicts::new();
        for run in runs.iter().filter(|run| run["verdict"] != "ok") {
            let code = run["findings"][0].as_str().unwrap();
            let codes = actual.entry(text(run, "verdict").into()).or_default();
            codes
                .entry(code.into())
                .and_modify(|labels| *labels = format!("{labels} {}", text(run, "label")))
                .or_insert_with(|| text(run, "label").into());
        }
        if actual != expected {
            wrong.push(format!("{name} has {actual:#?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// Returns every row of every table in a database, in a fixed order.
fn all_rows(path: &Path) -> Vec<(String, Vec<String>)> {
    let database = Connection::open(path).unwrap();
    let mut tables = database
        .prepare("SELECT name FROM sqlite_master WHERE type = 'table'")
        .unwrap();
    let mut rows = Vec::new();
    for table in tables.query_map([], |row| row.get::<_, String>(0)).unwrap() {
        let table = table.unwrap();
        let mut query = database.prepare(&format!("SELECT * FROM {table}")).unwrap();
        let columns = query.column_count();
        let values = query.query_map([], |row| {
            Ok((0..columns)
                .map(|at| as_text(row.get_ref_unwrap(at)))
                .collect())
        });
        rows.extend(values.unwrap().map(|row| (table.clone(), row.unwrap())));
    }
    rows.sort();
    rows
}

/// Every blob in these stores is a zstd frame.
fn as_text(value: ValueRef) -> String {
    match value {
        ValueRef::Text(text) => String::from_utf8(text.into()).unwrap(),
        ValueRef::Blob(frame) => String::from_utf8(zstd::decode_all(frame).unwrap()).unwrap(),
        other => format!("{other:?}"),
    }
}

fn longest_run_of_words(text: &str) -> usize {
    let is_prose = |c: char| c.is_alphabetic() || " ,.'".contains(c);
    let counts = text
        .split(|c| !is_prose(c))
        .map(|part| part.split_whitespace().count());
    counts.max().unwrap_or(0)
}

#[test]
fn stores_hold_no_other_table_no_prompt_no_key_and_no_machine_path() {
    const READ_TABLES: &str = "schema_meta subagent_runs task_runs flow_runs delivery_queue_entries \
        gateway_boot_lifecycle agent_databases audit_events operator_approvals session_nodes session_windows \
        session_pending_inputs transcript_events session_transcript_active_events session_transcript_index_state \
        session_transcript_archives sqlite_sequence";
    const LONG_SCRIPTED_TEXTS: [&str; 2] = [
        "Long enough to be stored as zstd.",
        "Your child has finished. Give your final answer.",
    ];
    const FORBIDDEN: [&str; 12] = [
        "subagent context",
        "<prompt-data>",
        "internal_context",
        "systemprompt\":",
        "token\":\"",
        "apikey",
        "password",
        "private key",
        "/tmp/",
        "/root/",
        "/users/",
        "/home/",
    ];
    for name in stores::names() {
        let user = User::with_store(&name);
        let mut texts = Vec::new();
        for file in stores::files(&user.state_dir()) {
            if file.extension().unwrap() == "sqlite" {
                for (table, values) in all_rows(&file) {
                    let is_read = READ_TABLES.split(' ').any(|read| read == table);
                    assert!(is_read, "{name} has rows in {table}");
                    texts.extend(values);
                }
            } else {
                texts.push(fs::read_to_string(file).unwrap());
            }
        }
        for mut text in texts {
            for scripted in LONG_SCRIPTED_TEXTS {
                text = text.replace(scripted, "");
            }
            assert!(longest_run_of_words(&text) <= 6, "{name}: {text}");
            let text = text.replace("/home/user", "").to_lowercase();
            let found = FORBIDDEN.iter().find(|part| text.contains(**part));
            assert_eq!(found, None, "{name}: {text}");
        }
    }
}

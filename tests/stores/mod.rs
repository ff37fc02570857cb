//! Restores the stores in this folder, which real gateways wrote. `README.md` lists them.
//! Also restores the homes of Codex, Claude Code and Hermes in `tests/homes`.

#![allow(
    dead_code,
    reason = "Several test crates include this file, and each uses a part of it."
)]

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use rusqlite::Connection;
use serde_json::Value;

pub const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stores");
pub const HOMES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/homes");

pub fn names() -> Vec<String> {
    folder_names(Path::new(FOLDER))
}

/// Lists the homes of `program`, which is `codex`, `claude-code` or `hermes`.
pub fn home_names(program: &str) -> Vec<String> {
    folder_names(&Path::new(HOMES).join(program))
}

fn folder_names(parent: &Path) -> Vec<String> {
    let entries = fs::read_dir(parent).unwrap().map(Result::unwrap);
    let mut names: Vec<_> = entries
        .filter(|entry| entry.path().is_dir())
        .map(|entry| entry.file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

/// Writes the store `name` into `state_dir`, with a database for each SQL file.
pub fn restore(name: &str, state_dir: &Path) {
    restore_folder(&Path::new(FOLDER).join(name), state_dir);
}

/// Writes a home of `program` into the folder `home`, and returns its `truth.json`.
pub fn restore_home(program: &str, name: &str, home: &Path) -> Value {
    let saved = Path::new(HOMES).join(program).join(name);
    let truth: Value =
        serde_json::from_slice(&fs::read(saved.join("truth.json")).unwrap()).unwrap();
    // Git keeps no file times, so each file gets the time of the capture.
    let captured = UNIX_EPOCH + Duration::from_millis(truth["capturedAtMs"].as_u64().unwrap());
    for path in restore_folder(&saved.join("home"), home) {
        fs::File::open(path)
            .unwrap()
            .set_modified(captured)
            .unwrap();
    }
    truth
}

/// Returns the files that were written.
fn restore_folder(saved: &Path, into: &Path) -> Vec<PathBuf> {
    let mut written = Vec::new();
    for file in files(saved) {
        let mut target = into.join(file.strip_prefix(saved).unwrap());
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        if file.extension().is_some_and(|extension| extension == "sql") {
            target.set_extension("");
            let text = fs::read_to_string(&file).unwrap();
            let database = Connection::open(&target).unwrap();
            database.pragma_update(None, "synchronous", "OFF").unwrap();
            database.execute_batch(&text).unwrap();
        } else {
            fs::copy(&file, &target).unwrap();
        }
        written.push(target);
    }
    written
}

/// Reads one of a store's JSON files, such as `expected.json` or `truth.json`.
pub fn json(name: &str, file: &str) -> Value {
    let text = fs::read_to_string(Path::new(FOLDER).join(name).join(file)).unwrap();
    serde_json::from_str(&text).unwrap()
}

/// The time at which to judge the store, in Unix milliseconds.
pub fn captured_at(name: &str) -> i64 {
    json(name, "expected.json")["capturedAtMs"]
        .as_i64()
        .unwrap()
}

/// Lists every file under `folder`.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(files(&path));
        } else {
            found.push(path);
        }
    }
    found
}

//! Restores the stores in this folder, which real gateways wrote. `README.md` lists them.

#![allow(
    dead_code,
    reason = "Several test crates include this file, and each uses a part of it."
)]

use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use serde_json::Value;

pub const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stores");

pub fn names() -> Vec<String> {
    let entries = fs::read_dir(FOLDER).unwrap().map(Result::unwrap);
    let mut names: Vec<_> = entries
        .filter(|entry| entry.path().is_dir())
        .map(|entry| entry.file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

/// Writes the store `name` into `state_dir`, with a database for each SQL file.
pub fn restore(name: &str, state_dir: &Path) {
    let store = Path::new(FOLDER).join(name);
    for file in files(&store) {
        let target = state_dir.join(file.strip_prefix(&store).unwrap());
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        let text = fs::read_to_string(&file).unwrap();
        if file.extension().is_some_and(|extension| extension == "sql") {
            let database = Connection::open(target.with_extension("")).unwrap();
            database.pragma_update(None, "synchronous", "OFF").unwrap();
            database.execute_batch(&text).unwrap();
        } else {
            fs::write(target, text).unwrap();
        }
    }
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

//! A store that follows its files line by line must show what a new store shows.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::claude::ClaudeStore;
use super::codex::CodexStore;
use crate::source::Store;
use crate::support::home::Home;
use crate::support::platform::inspect;

/// Copies a folder, and returns the paths of the transcripts in the copy.
fn copy(from: &Path, to: &Path) -> Vec<PathBuf> {
    fs::create_dir_all(to).unwrap();
    let mut transcripts = Vec::new();
    for entry in fs::read_dir(from).unwrap().flatten() {
        let path = to.join(entry.file_name());
        if entry.path().is_dir() {
            transcripts.extend(copy(&entry.path(), &path));
        } else {
            fs::write(&path, fs::read(entry.path()).unwrap()).unwrap();
            transcripts.extend(
                path.extension()
                    .filter(|&it| it == "jsonl")
                    .map(|_| path.clone()),
            );
        }
    }
    transcripts
}

/// Removes the files, and writes their lines again in the order of their times.
fn replay<S: Store>(transcripts: &[&PathBuf], open: impl Fn() -> S) {
    let mut lines = Vec::new();
    for &path in transcripts {
        let mut at = String::new();
        for line in fs::read_to_string(path).unwrap().split_inclusive('\n') {
            let entry: Value = line.parse().unwrap_or_default();
            at = at.max(entry["timestamp"].as_str().unwrap_or_default().into());
            lines.push((at.clone(), path, line.to_owned()));
        }
        fs::remove_file(path).unwrap();
    }
    lines.sort_by(|one, other| one.0.cmp(&other.0));
    let followed = open();
    for (_, path, line) in lines {
        let mut file = File::options()
            .append(true)
            .create(true)
            .open(path)
            .unwrap();
        file.write_all(line.as_bytes()).unwrap();
        let [followed, new] = [&followed, &open()].map(|store| store.snapshot().ok());
        assert_eq!(followed, new, "{path:?}: {line}");
    }
}

fn for_each_home(program: &str, folder: &str, check: impl Fn(&Path, &Home, &[PathBuf])) {
    for saved in fs::read_dir(Path::new("tests/homes").join(program)).unwrap() {
        let root = tempfile::tempdir().unwrap();
        let dir = root.path().join(folder);
        let transcripts = copy(&saved.unwrap().path().join("home").join(folder), &dir);
        assert!(!transcripts.is_empty());
        check(&dir, &Home::under(root.path()), &transcripts);
    }
}

#[test]
fn codex_is_followed_line_by_line() {
    for_each_home("codex", ".codex", |dir, home, transcripts| {
        replay(&Vec::from_iter(transcripts), || CodexStore::new(dir, home));
    });
}

fn register_as_live(dir: &Path, session: &str) {
    let pid = std::process::id();
    let start = inspect::start_mark(pid).unwrap().to_string();
    let entry = json!({"pid": pid, "procStart": start, "sessionId": session, "startedAt": 1});
    fs::create_dir_all(dir.join("sessions")).unwrap();
    fs::write(dir.join("sessions/1.json"), entry.to_string()).unwrap();
}

/// Each session in turn has the only process, and the others are history.
#[test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "the entry has the start time of Linux"
)]
fn claude_code_is_followed_line_by_line() {
    for_each_home("claude-code", ".claude", |dir, home, transcripts| {
        let is_session = |path: &&PathBuf| path.ancestors().nth(2) == Some(&dir.join("projects"));
        for session in transcripts.iter().filter(is_session) {
            let id = session.file_stem().unwrap().to_str().unwrap();
            register_as_live(dir, id);
            let is_own = |path: &&PathBuf| path.to_str().unwrap().contains(id);
            let own = Vec::from_iter(transcripts.iter().filter(is_own));
            replay(&own, || ClaudeStore::new(dir, home));
        }
    });
}

/// Only the new session's own lines show that a child of the cleared session is now its child.
#[test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "the entry has the start time of Linux"
)]
fn a_session_is_followed_after_clear_while_its_child_has_written_nothing() {
    let root = tempfile::tempdir().unwrap();
    let dir = root.path().join(".claude");
    let transcripts = copy(
        "tests/homes/claude-code/cleared/home/.claude".as_ref(),
        &dir,
    );
    let has_clear = |path: &&PathBuf| fs::read_to_string(path).unwrap().contains(">/clear<");
    let session = transcripts.iter().find(has_clear).unwrap();
    fs::remove_dir_all(session.with_extension("")).unwrap();
    register_as_live(&dir, session.file_stem().unwrap().to_str().unwrap());
    replay(&[session], || {
        ClaudeStore::new(&dir, &Home::under(root.path()))
    });
}

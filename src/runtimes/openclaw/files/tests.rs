use std::fs;

use serde_json::json;

use super::*;
use crate::runtimes::openclaw::state_db;
use crate::runtimes::openclaw::transcript::testing::agent_database;
use crate::storage::sqlite;
use crate::storage::stamp::{Cached, FileStamp};
use crate::support::files;

fn add_session(database: &Connection, key: &str, updated_at: i64) {
    let entry = json!({"updatedAt": updated_at}).to_string();
    let sql = "INSERT INTO session_nodes VALUES (?, 'id', ?)";
    database.execute(sql, [key, &entry]).unwrap();
}

fn default_database(dir: &Path, agent: &str) -> Connection {
    agent_database(&dir.join(format!("agents/{agent}/agent/openclaw-agent.sqlite")))
}

fn active_at(files: &StateFiles, key: &str) -> Option<i64> {
    files.session(key).unwrap()?.state.active_at
}

fn count_rows(files: &StateFiles) -> i64 {
    files.state_version().unwrap();
    let sql = "SELECT count(*) FROM session_nodes";
    let count = files.read_state(|state| Ok(state.query_row(sql, [], |row| row.get(0))?));
    count.unwrap()
}

/// Writes through another process, because connections of one process share their `-shm`.
/// The process ends without a checkpoint, so the commit is only in the WAL.
fn commit_from_another_process(path: &Path) {
    let status = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "--ignored"])
        .arg("runtimes::openclaw::files::tests::helper_commits_and_exits")
        .env("DATABASE", path)
        .stdout(std::process::Stdio::null())
        .status();
    assert!(status.unwrap().success());
}

#[test]
#[ignore = "It is the second process of other tests."]
fn helper_commits_and_exits() {
    if let Some(path) = std::env::var_os("DATABASE") {
        let database = Connection::open(path).unwrap();
        add_session(&database, "new", 0);
        std::mem::forget(database);
    }
}

#[test]
fn a_commit_is_seen_after_the_wal_files_were_removed() {
    let dir = tempfile::tempdir().unwrap();
    let path = state_db::path(dir.path());
    drop(agent_database(&path));
    let files = StateFiles::new(dir.path());
    assert_eq!(count_rows(&files), 0);
    let before = files.state_version().unwrap();
    for suffix in ["-wal", "-shm"] {
        fs::remove_file(sqlite::sidecar(&path, suffix)).unwrap();
    }
    commit_from_another_process(&path);
    assert_eq!(count_rows(&files), 1);
    assert!(files.state_version().unwrap() > before);
}

#[test]
fn a_second_connection_sees_the_same_commit_as_the_first() {
    let dir = tempfile::tempdir().unwrap();
    let writer = agent_database(&state_db::path(dir.path()));
    let files = StateFiles::new(dir.path());
    let count = |state: &Connection| -> i64 {
        let sql = "SELECT count(*) FROM session_nodes";
        state.query_row(sql, [], |row| row.get(0)).unwrap()
    };
    let counts_beside_a_commit = files.read_state_in_parallel(|first, second| {
        add_session(&writer, "during the read", 0);
        Ok((count(first), second.as_ref().map(count)))
    });
    assert_eq!(counts_beside_a_commit.unwrap(), (0, Some(0)));
}

#[test]
fn a_truncated_shm_is_opened_anew() {
    let dir = tempfile::tempdir().unwrap();
    let path = state_db::path(dir.path());
    drop(agent_database(&path));
    commit_from_another_process(&path);
    let files = StateFiles::new(dir.path());
    assert_eq!(count_rows(&files), 1);
    fs::write(sqlite::sidecar(&path, "-shm"), "").unwrap();
    assert_eq!(count_rows(&files), 1);
}

#[test]
fn a_store_that_is_swapped_in_is_followed() {
    let dir = tempfile::tempdir().unwrap();
    let path = state_db::path(dir.path());
    drop(agent_database(&path));
    let files = StateFiles::new(dir.path());
    assert_eq!(count_rows(&files), 0);
    let upgraded = dir.path().join("upgraded/openclaw.sqlite");
    add_session(&agent_database(&upgraded), "one", 0);
    fs::rename(dir.path().join("state"), dir.path().join("old")).unwrap();
    fs::rename(dir.path().join("upgraded"), dir.path().join("state")).unwrap();
    assert_eq!(count_rows(&files), 1);
}

#[test]
fn a_session_is_found_in_any_database_that_is_registered_for_its_agent() {
    let dir = tempfile::tempdir().unwrap();
    let state = agent_database(&state_db::path(dir.path()));
    let sql =
        "CREATE TABLE agent_databases AS SELECT 'main' AS agent_id, 'custom/a.sqlite' AS path";
    state.execute_batch(sql).unwrap();
    add_session(&default_database(dir.path(), "main"), "agent:main:one", 1);
    let custom = agent_database(&dir.path().join("custom/a.sqlite"));
    add_session(&custom, "agent:main:two", 2);
    let files = StateFiles::new(dir.path());
    assert_eq!(active_at(&files, "agent:main:one"), Some(1));
    assert_eq!(active_at(&files, "agent:main:two"), Some(2));
    assert_eq!(active_at(&files, "agent:main:three"), None);
}

#[test]
fn the_global_session_is_that_of_the_agent_which_was_active_last() {
    let dir = tempfile::tempdir().unwrap();
    add_session(&default_database(dir.path(), "main"), "global", 1);
    add_session(&default_database(dir.path(), "desk"), "global", 2);
    assert_eq!(active_at(&StateFiles::new(dir.path()), "global"), Some(2));
}

#[test]
fn a_commit_to_a_database_that_was_closed_for_other_agents_is_seen() {
    let dir = tempfile::tempdir().unwrap();
    let files = StateFiles::new(dir.path());
    let first = default_database(dir.path(), "0");
    let owner = SessionOwner::Agent("0".into());
    let before = files.sessions_version(&owner).unwrap();
    for agent in 1..=MAX_OPEN_AGENTS {
        assert_eq!(active_at(&files, &format!("agent:{agent}:main")), None);
    }
    add_session(&first, "agent:0:main", 7);
    assert!(files.sessions_version(&owner).unwrap() > before);
    assert_eq!(active_at(&files, "agent:0:main"), Some(7));
}

#[test]
fn an_anchor_names_postgresql() {
    let dir = tempfile::tempdir().unwrap();
    let sql = "DROP TABLE session_nodes;
        CREATE TABLE openclaw_engine_anchor AS SELECT 's' AS store_id, 'postgres' AS engine, 'x' AS schema";
    (default_database(dir.path(), "main").execute_batch(sql)).unwrap();
    let error = StateFiles::new(dir.path()).session("agent:main:main");
    assert!(error.unwrap_err().to_string().contains("in PostgreSQL"));
}

#[test]
fn a_damaged_file_is_read_again_only_when_it_has_changed() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("sessions.json");
    let mut cached = Cached::<_, Vec<u8>>::default();
    let mut reads = 0;
    let mut is_readable = || {
        let parse = || {
            reads += 1;
            Ok(serde_json::from_slice(&files::read_bytes(&path, 10)?)?)
        };
        cached.get(FileStamp::of(&path), parse).is_ok()
    };
    for content in ["[1", "[1, 2, 3, 4, 5]", "[1]"] {
        fs::write(&path, content).unwrap();
        assert_eq!([is_readable(), is_readable()], [content == "[1]"; 2]);
    }
    assert_eq!(reads, 3);
}

//! `ok` has to be earned. Each test takes every healthy run that a real program wrote, breaks one link
//! between that run and its parent, and expects a finding.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::homes::SavedHome;
use crate::stores;
use crate::user::User;

const STORES: [&str; 2] = ["2026.9.2-embedded-mix", "2026.9.6-mix"];
const TEN_MINUTES: i64 = 600_000;

fn list_at(user: &User, at: i64) -> Vec<Value> {
    let mut list = user
        .run(&["list", "--json", "--at", &at.to_string()])
        .json();
    serde_json::from_value(list["runs"].take()).unwrap()
}

fn has_earned_ok(run: &Value) -> bool {
    run["verdict"] == "ok"
        && run["execution"]["outcome"] == "ok"
        && run["inbox"]["parentHasResult"] == true
}

fn text<'a>(run: &'a Value, key: &str) -> &'a str {
    run[key].as_str().unwrap()
}

/// Removes all that the parent's transcript has from the run's end on.
fn drop_handover(user: &User, run: &Value) {
    let sql = "DELETE FROM transcript_events WHERE created_at >= ? AND session_id =
        (SELECT current_session_id FROM session_nodes WHERE session_key = ?)";
    let ended_at = run["execution"]["endedAt"].as_i64().unwrap();
    let dropped = user
        .agent_database()
        .execute(sql, (ended_at, text(run, "requesterSessionKey")));
    assert_ne!(dropped.unwrap(), 0, "{run}");
}

/// Calls `check` with a fresh copy of the store for each healthy child of a top-level session.
fn for_each_healthy_run(check: impl Fn(&User, &Value, i64)) {
    for store in STORES {
        let at = stores::captured_at(store) + TEN_MINUTES;
        let mut runs = list_at(&User::with_store(store), at);
        runs.retain(|run| {
            has_earned_ok(run)
                && text(run, "requesterSessionKey").starts_with("agent:main:")
                && run["parent"].is_null()
        });
        assert!(runs.len() >= 3, "{store}");
        for run in &runs {
            check(&User::with_store(store), run, at);
        }
    }
}

fn code_at(user: &User, run: &Value, at: i64) -> Value {
    let mut runs = list_at(user, at).into_iter();
    let found = runs.find(|listed| listed["id"] == run["id"]);
    found.unwrap_or_else(|| panic!("not listed: {run}"))["findings"][0].take()
}

#[test]
fn a_result_that_is_not_in_its_parents_transcript_is_flagged_whatever_its_row_says() {
    for_each_healthy_run(|user, run, at| {
        drop_handover(user, run);
        assert_eq!(code_at(user, run, at), "unaccounted", "{run}");
    });
}

#[test]
fn a_deleted_record_is_flagged_only_if_the_parent_has_not_heard_of_the_end() {
    for_each_healthy_run(|user, run, at| {
        let id = text(run, "runId");
        user.sql(&format!("DELETE FROM subagent_runs WHERE run_id = '{id}'"));
        assert!(list_at(user, at).iter().all(|it| it["id"] != run["id"]));
        drop_handover(user, run);
        assert_eq!(code_at(user, run, at), "unaccounted", "{run}");
    });
}

fn transcripts_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut found = Vec::new();
    for path in paths {
        if path.is_dir() {
            found.extend(transcripts_under(&path));
        } else if path
            .extension()
            .is_some_and(|extension| extension == "jsonl")
        {
            found.push(path);
        }
    }
    found
}

/// Ends each other transcript before its first line with the result, as a crash of its owner would.
/// Returns whether any had the result.
fn crash_before_handover(home: &Path, id: &str, result: &str) -> bool {
    let mut has_cut = false;
    for path in transcripts_under(home) {
        let lines = fs::read_to_string(&path).unwrap();
        if let Some((before, _)) = lines.split_once(result)
            && !path.file_name().unwrap().to_str().unwrap().contains(id)
        {
            fs::write(
                &path,
                &before[..before.rfind('\n').map_or(0, |end| end + 1)],
            )
            .unwrap();
            has_cut = true;
        }
    }
    has_cut
}

#[test]
fn a_result_whose_parent_died_before_it_was_handed_over_is_never_ok() {
    let mut wrong = Vec::new();
    for program in ["codex", "claude-code"] {
        let mut broken = 0;
        for name in stores::home_names(program) {
            let truth = SavedHome::restore(program, &name).truth;
            let at = truth["capturedAtMs"].as_i64().unwrap() + TEN_MINUTES;
            for run in truth["runs"].as_array().unwrap() {
                let (Some(result), Some(true)) = (
                    run["resultContains"].as_str(),
                    run["parentHasResult"].as_bool(),
                ) else {
                    continue;
                };
                let user = SavedHome::restore(program, &name).user;
                if crash_before_handover(user.home.path(), text(run, "id"), result) {
                    broken += 1;
                    if code_at(&user, run, at).is_null() {
                        wrong.push(format!("{program}/{name}: {}", run["label"]));
                    }
                }
            }
        }
        assert!(broken >= 5, "{program}");
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

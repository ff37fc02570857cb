//! `ok` has to be earned. A case takes a healthy run that a real program wrote, and breaks one link
//! between that run and its parent. The run must then not be `ok`.

use std::fs;
use std::path::PathBuf;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use rusqlite::Connection;
use serde_json::Value;

use crate::homes::SavedHome;
use crate::stores;
use crate::user::User;

const TEN_MINUTES: i64 = 600_000;
/// For each runtime and each link. `PROPTEST_CASES` sets another number.
const CASES: u32 = 5;
const LINKS: [Link; 4] = [Link::Row, Link::Notification, Link::Wake, Link::Owner];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Link {
    /// The run's record is gone before its parent has heard of its end.
    Row,
    /// The message with the result never reaches the parent's transcript.
    Notification,
    /// That message arrives, and the parent's model never runs again.
    Wake,
    /// The process dies while the run works.
    Owner,
}

/// A run that has succeeded, and whose parent is a session that has its result.
#[derive(Clone, Debug)]
struct HealthyRun {
    program: &'static str,
    store: &'static str,
    id: String,
    /// The id of its last generation.
    run_id: String,
    parent: String,
    ended_at: i64,
    result: String,
}

/// Returns a user with a fresh copy of the store, and the time at which to judge it.
fn restore(program: &str, store: &str) -> (User, i64) {
    if program == "openclaw" {
        let at = stores::captured_at(store) + TEN_MINUTES;
        return (User::with_store(store), at);
    }
    let SavedHome { user, truth, .. } = SavedHome::restore(program, store);
    (user, truth["capturedAtMs"].as_i64().unwrap() + TEN_MINUTES)
}

fn list(user: &User, at: i64) -> Value {
    user.run(&["list", "--json", "--at", &at.to_string()])
        .json()
}

fn healthy_runs(program: &'static str, store: &'static str) -> Vec<HealthyRun> {
    let (user, at) = restore(program, store);
    // OpenClaw's stores also hold faults. `real_stores` checks each of their verdicts.
    if program != "openclaw" {
        user.run(&["audit", "--at", &at.to_string()]).exits(0);
    }
    let list = list(&user, at);
    let runs = list["runs"].as_array().unwrap().iter().filter(|run| {
        run["verdict"] == "ok"
            && run["execution"]["outcome"] == "ok"
            && run["inbox"]["parentHasResult"] == true
            && run["parent"].is_null()
    });
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let runs = runs.map(|run| HealthyRun {
        program,
        store,
        id: text(&run["id"]),
        run_id: text(&run["runId"]),
        parent: text(&run["requesterSessionKey"]),
        ended_at: run["execution"]["endedAt"].as_i64().unwrap(),
        result: (user
            .run(&["show", &text(&run["id"]), "--result"])
            .out
            .trim())
        .into(),
    });
    // The transcript of a parent in an agent CLI does not show its calls.
    Vec::from_iter(runs.filter(|run| !run.parent.starts_with("agent:cli:")))
}

impl HealthyRun {
    fn break_in_openclaw(&self, user: &User, link: Link) {
        let sql = "DELETE FROM transcript_events WHERE created_at >= ?1 AND session_id =
            (SELECT current_session_id FROM session_nodes WHERE session_key = ?2)
            AND (?3 OR coalesce(event_json ->> '$.message.role', '') != 'user')";
        let values = (self.ended_at, &self.parent, link != Link::Wake);
        assert_ne!(user.agent_database().execute(sql, values).unwrap(), 0);
        let change = match link {
            Link::Row => "DELETE FROM subagent_runs",
            Link::Owner => {
                "UPDATE subagent_runs SET payload_json = json_remove(
                    json_set(payload_json, '$.execution.status', 'running'),
                    '$.execution.endedAt', '$.execution.outcome', '$.collectorCompletion', '$.cleanupCompletedAt')"
            }
            Link::Notification | Link::Wake => return,
        };
        user.sql(&format!("{change} WHERE run_id = '{}'", self.run_id));
    }

    fn break_in_hermes(&self, user: &User, link: Link) {
        let Self {
            id, parent, result, ..
        } = self;
        let notice = format!(
            "(SELECT min(id) FROM messages WHERE session_id = '{parent}' AND instr(content, '{result}'))"
        );
        let messages = format!("DELETE FROM messages WHERE session_id = '{parent}' AND id");
        let batch = format!("async_delegations WHERE instr(event_json, '{result}')");
        let sql = match link {
            Link::Row => format!("{messages} >= {notice}; DELETE FROM {batch}"),
            Link::Notification => format!("{messages} = {notice}"),
            Link::Wake => format!("{messages} > {notice}"),
            Link::Owner => format!(
                "{messages} >= {notice};
                DELETE FROM messages WHERE session_id = '{id}' AND instr(content, '{result}');
                UPDATE sessions SET ended_at = NULL, end_reason = NULL WHERE id IN ('{id}', '{parent}');
                UPDATE async_delegations SET state = 'running', delivery_state = 'pending',
                    event_json = NULL, result_json = NULL WHERE rowid IN (SELECT rowid FROM {batch})"
            ),
        };
        let database = Connection::open(user.home.path().join(".hermes/state.db")).unwrap();
        database.execute_batch(&sql).unwrap();
    }

    fn break_in_files(&self, user: &User, link: Link) {
        let is_own = |path: &PathBuf| path.to_str().unwrap().contains(&self.id);
        let is_reply = |line: &str| {
            let kinds = [r#""role":"assistant""#, r#"_call","#, r#""usage":{"#];
            kinds.iter().any(|kind| line.contains(kind))
        };
        for path in stores::files(user.home.path()) {
            if link == Link::Row && is_own(&path) {
                fs::remove_file(path).unwrap();
                continue;
            }
            let text = fs::read_to_string(&path).unwrap_or_default();
            let mut lines = Vec::from_iter(text.split_inclusive('\n'));
            // Claude Code can write the entry of its queue before the spawn.
            let has_result = |line: &&str| line.contains(&self.result);
            let is_given = |line: &&str| has_result(line) && !line.contains("queue-operation");
            let Some(first) = lines.iter().position(is_given) else {
                continue;
            };
            match link {
                Link::Notification | Link::Wake if is_own(&path) => continue,
                Link::Notification => lines.retain(|line| !has_result(line)),
                Link::Row | Link::Owner => {
                    lines.truncate(first);
                    lines.retain(|line| !has_result(line));
                }
                Link::Wake => {
                    let before_reply = lines[first..].iter().take_while(|line| !is_reply(line));
                    lines.truncate(first + before_reply.count());
                }
            }
            fs::write(path, lines.concat()).unwrap();
        }
    }

    /// A run without a record can only be shown as unreadable, or as a finding of its parent.
    fn is_flagged_after(&self, link: Link) -> bool {
        let (user, at) = restore(self.program, self.store);
        match self.program {
            "openclaw" => self.break_in_openclaw(&user, link),
            "hermes" => self.break_in_hermes(&user, link),
            _ => self.break_in_files(&user, link),
        }
        let list = list(&user, at);
        let row = |kind: &str, id: &str| {
            let mut rows = list[kind].as_array().unwrap().iter();
            rows.find(|row| row["id"] == id || row["key"] == id)
        };
        match row("runs", &self.id) {
            Some(run) if link == Link::Row && run["execution"]["state"] == "unreadable" => true,
            Some(run) => run["verdict"] != "ok",
            None => row("sessions", &self.parent).is_some_and(|it| it["verdict"] == "suspect"),
        }
    }
}

fn no_broken_link_is_ok(program: &'static str, stores: &[&'static str]) {
    let runs = Vec::from_iter(stores.iter().flat_map(|store| healthy_runs(program, store)));
    assert!(runs.len() >= 4, "{runs:#?}");
    let cases = std::env::var("PROPTEST_CASES").map_or(CASES, |cases| cases.parse().unwrap());
    for (link, seed) in LINKS.into_iter().zip(1..) {
        let mut runner = TestRunner::new(Config {
            cases,
            rng_seed: RngSeed::Fixed(seed),
            failure_persistence: None,
            max_shrink_iters: 0,
            ..Config::default()
        });
        let outcome = runner.run(&select(runs.clone()), |run| {
            prop_assert!(run.is_flagged_after(link), "it is ok without its {link:?}");
            Ok(())
        });
        outcome.unwrap();
    }
}

#[test]
fn no_broken_link_is_ok_on_openclaw() {
    no_broken_link_is_ok("openclaw", &["2026.9.2-embedded-mix", "2026.9.6-mix"]);
}

#[test]
fn no_broken_link_is_ok_on_codex() {
    no_broken_link_is_ok("codex", &["healthy", "healthy-v1"]);
}

#[test]
fn no_broken_link_is_ok_on_claude_code() {
    no_broken_link_is_ok("claude-code", &["healthy-terminal", "forked-agent"]);
}

#[test]
fn no_broken_link_is_ok_on_hermes() {
    no_broken_link_is_ok("hermes", &["healthy", "gateway-healthy"]);
}

#[test]
fn a_deleted_record_is_no_fault_once_its_parent_has_the_result() {
    let mut runs = healthy_runs("openclaw", "2026.9.6-mix");
    // An earlier generation would still be listed.
    runs.retain(|run| run.id == run.run_id);
    assert!(runs.len() >= 3);
    let (user, at) = restore("openclaw", "2026.9.6-mix");
    for HealthyRun { id, .. } in runs {
        user.sql(&format!("DELETE FROM subagent_runs WHERE run_id = '{id}'"));
        let list = list(&user, at);
        let mut listed = list["runs"].as_array().unwrap().iter();
        assert!(listed.all(|run| run["id"] != *id), "{id}");
    }
}

#[test]
fn newer_work_displaces_no_finding() {
    let runs = healthy_runs("openclaw", "2026.9.6-mix");
    let named = |result: &str| runs.iter().find(|run| run.result == result).unwrap();
    let (unheard, emptied) = (named("iota"), named("gamma"));
    let (user, at) = restore("openclaw", "2026.9.6-mix");
    unheard.break_in_openclaw(&user, Link::Notification);
    user.sql(&format!(
        "UPDATE subagent_runs SET payload_json = json_remove(payload_json,
            '$.completion.terminalReply', '$.completion.resultText') WHERE run_id = '{}';
        CREATE TEMP TABLE newer AS WITH RECURSIVE numbers(n) AS (SELECT 1 UNION SELECT n + 1 FROM numbers WHERE n < 100)
            SELECT subagent_runs.* FROM subagent_runs, numbers WHERE run_id = '{}';
        UPDATE newer SET run_id = 'newer-' || rowid, child_session_key = 'agent:main:subagent:' || rowid,
            requester_session_key = 'agent:main:newer-' || rowid,
            payload_json = json_set(payload_json, '$.execution.endedAt', {at} - 1000, '$.taskRunId', 'newer-' || rowid);
        INSERT INTO subagent_runs SELECT * FROM newer",
        emptied.id, unheard.id
    ));
    let list = list(&user, at);
    let listed = list["runs"].as_array().unwrap();
    assert!(listed.len() > 100);
    for (run, code) in [(unheard, "unaccounted"), (emptied, "no-answer")] {
        let found = listed.iter().find(|it| it["id"] == *run.id).unwrap();
        assert_eq!(found["findings"][0], code);
    }
}

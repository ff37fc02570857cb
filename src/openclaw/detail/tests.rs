use proptest::prelude::*;
use rusqlite::{Connection, params};
use serde_json::json;

use super::*;
use crate::support::files;
use crate::testing::{collector, session_of};

const AT: &str = "2026-12-25T12:00:00Z";

fn message(role: &str, content: Value) -> String {
    json!({"timestamp": AT, "message": {"role": role, "content": content}}).to_string()
}

fn call(kind: &str, name: &str, arguments: Value) -> String {
    let key = if kind == "tool_use" {
        "input"
    } else {
        "arguments"
    };
    message(
        "assistant",
        json!([{"type": kind, "name": name, key: arguments}]),
    )
}

fn said(text: &str) -> String {
    message("assistant", json!([{"type": "text", "text": text}]))
}

fn heard(text: &str) -> String {
    message("user", json!(text))
}

struct Agent(tempfile::TempDir, Connection);

impl Agent {
    /// Events over 1 KiB are packed, as 2026.9.6 packs them.
    fn with(entry: Value, events: &[String]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let folder = dir.path().join("agents/main/agent");
        files::create_private_dir(&folder).unwrap();
        let db = Connection::open(folder.join("openclaw-agent.sqlite")).unwrap();
        db.execute_batch(
            "PRAGMA synchronous = OFF;
             CREATE TABLE session_nodes (session_key, current_session_id, entry_json);
             CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd);",
        )
        .unwrap();
        let node = params![&*session_of("c"), entry.to_string()];
        db.execute("INSERT INTO session_nodes VALUES (?, 's', ?)", node)
            .unwrap();
        for (seq, event) in (0..).zip(events) {
            let packed =
                (event.len() > 1024).then(|| zstd::encode_all(event.as_bytes(), 1).unwrap());
            let row = params![seq as i64, packed.is_none().then_some(event), packed];
            db.execute("INSERT INTO transcript_events VALUES ('s', ?, ?, ?)", row)
                .unwrap();
        }
        Self(dir, db)
    }

    fn detail(&self, raw: &str) -> Detail {
        read_with(
            self.0.path(),
            &collector("c"),
            raw.into(),
            &[self.0.path().join(".claude")],
        )
    }
}

fn answers(detail: &Detail) -> Vec<(Origin, &str)> {
    detail
        .answers
        .iter()
        .map(|answer| (answer.origin, answer.text.as_str()))
        .collect()
}

#[test]
fn candidates_come_likeliest_first_and_from_the_last_turn_that_said_anything() {
    let events = [
        heard("an earlier task"),
        said("an earlier answer"),
        heard("the task"),
        call("toolCall", "structured_output", json!({"result": {"n": 1}})),
        said("before"),
        call(
            "function_call",
            "sessions_yield",
            json!(r#"{"message": "inside"}"#),
        ),
        said("after"),
        heard("a nudge"),
        said("NO_REPLY"),
    ];
    let raw =
        r#"{"parentCompletion": {"task": "cut \ud83c", "completion": {"resultText": "kept"}}}"#;
    let detail = Agent::with(json!({}), &events).detail(raw);
    let expected = [
        (Origin::Record, "kept"),
        (Origin::StructuredOutput, r#"{"n":1}"#),
        (Origin::YieldMessage, "inside"),
        (Origin::BeforeYield, "before"),
        (Origin::LastText, "after"),
    ];
    assert_eq!(answers(&detail), expected);
    assert_eq!(
        (detail.task.as_str(), detail.raw.as_str()),
        ("cut \u{fffd}", raw)
    );
    assert_eq!(
        (detail.transcript.len(), detail.notes.len()),
        (events.len(), 0)
    );
}

#[test]
fn a_silent_reply_is_no_result_and_no_answer() {
    let agent = Agent::with(json!({}), &[heard("task"), said("NO_REPLY")]);
    for completion in [
        json!({"resultText": "NO_REPLY"}),
        json!({"resultText": "stale", "terminalReply": {"disposition": "silent"}}),
    ] {
        let detail = agent.detail(&json!({"completion": completion}).to_string());
        assert_eq!((detail.result, detail.answers), (None, vec![]));
    }
}

#[test]
fn a_reply_that_openclaw_cut_is_recovered_whole_from_a_packed_event() {
    let whole = "word é ".repeat(2000) + "end";
    let cut: String = whole.chars().take(4095).chain(['…']).collect();
    let raw = json!({"completion": {"terminalReply": {"disposition": "visible", "text": cut}}});
    let detail = Agent::with(json!({}), &[said(&whole)]).detail(&raw.to_string());
    assert_eq!(answers(&detail), [(Origin::Record, whole.as_str())]);
    assert_eq!(detail.result, Some(cut));
}

#[test]
fn claudes_own_transcript_has_the_yield_and_its_absence_is_noted() {
    let entry = json!({"cliSessionBindings": {"claude-cli": {"sessionId": "id"}}});
    let agent = Agent::with(entry, &[heard("task"), said("Noted.")]);
    let without = agent.detail("{}");
    assert_eq!(answers(&without), [(Origin::LastText, "Noted.")]);
    assert!(without.notes[0].contains("CLAUDE_CONFIG_DIR"));

    let lines = [
        heard("task"),
        call(
            "tool_use",
            "mcp__openclaw__sessions_yield",
            json!({"message": "eta"}),
        ),
        message(
            "user",
            json!([{"type": "tool_result", "content": "yielded"}]),
        ),
        said("Noted."),
    ];
    let file = agent.0.path().join(".claude/projects/-work/id.jsonl");
    files::write_private(&file, lines.join("\n").as_bytes()).unwrap();
    let with = agent.detail("{}");
    assert_eq!(
        answers(&with),
        [(Origin::YieldMessage, "eta"), (Origin::LastText, "Noted.")]
    );
    assert_eq!(with.cli_backend.as_deref(), Some("claude-cli"));
}

#[test]
fn an_abandoned_branch_is_skipped_only_while_the_index_is_current() {
    let agent = Agent::with(json!({}), &[said("kept"), said("abandoned")]);
    let index = "CREATE TABLE session_transcript_active_events AS SELECT 's' AS session_id, 0 AS event_seq;
        CREATE TABLE session_transcript_index_state AS SELECT 's' AS session_id, 1 AS indexed_seq, 0 AS needs_rebuild;";
    agent.1.execute_batch(index).unwrap();
    assert_eq!(agent.detail("{}").answers[0].text, "kept");
    agent
        .1
        .execute_batch("UPDATE session_transcript_index_state SET indexed_seq = 0")
        .unwrap();
    assert_eq!(agent.detail("{}").answers[0].text, "abandoned");
}

#[test]
fn a_deleted_session_is_read_from_its_archive() {
    let agent = Agent::with(json!({}), &[]);
    agent.1.execute_batch("DELETE FROM session_nodes").unwrap();
    assert_eq!(agent.detail("{}").notes, ["its session is gone"]);
    let sql = "CREATE TABLE session_transcript_archives AS
        SELECT ? AS session_key, 'zstd' AS encoding, ? AS archive_blob, 0 AS created_at";
    let blob = zstd::encode_all(said("archived").as_bytes(), 1).unwrap();
    agent
        .1
        .execute(sql, params![&*session_of("c"), blob])
        .unwrap();
    assert_eq!(agent.detail("{}").answers[0].text, "archived");
}

#[test]
fn what_is_broken_or_past_a_limit_is_a_note() {
    let bomb = said(&" ".repeat(event::MAX_BYTES));
    let agent = Agent::with(json!({}), &[said("whole"), "{".into(), bomb]);
    let detail = agent.detail("[[[");
    assert_eq!(answers(&detail), [(Origin::LastText, "whole")]);
    assert!(detail.notes[0].contains("record cannot be decoded"));
    assert!(detail.notes[1].starts_with("2 transcript events"));

    let deep = format!(
        r#"{{"outputSchema": {}{}}}"#,
        "[".repeat(200_000),
        "]".repeat(200_000)
    );
    assert_eq!(agent.detail(&deep).schema, Some(Value::Bool(false)));

    let long = Agent::with(json!({}), &vec![said("again"); event::MAX_EVENTS + 1]).detail("{}");
    assert_eq!(long.transcript.len(), SHOWN);
    assert!(long.notes[0].starts_with("only the end"));
}

#[test]
fn an_early_session_is_a_file_and_only_a_fresh_message_to_it_counts_as_heard() {
    let dir = tempfile::tempdir().unwrap();
    let (key, folder) = (session_of("c"), dir.path().join("agents/main/sessions"));
    let index = json!({&*key: {"sessionFile": "/in/a/container/s.jsonl"}}).to_string();
    files::write_private(&folder.join("sessions.json"), index.as_bytes()).unwrap();
    let lines = [heard("run-1 has finished"), said("run-2 too")].join("\n");
    files::write_private(&folder.join("s.jsonl"), lines.as_bytes()).unwrap();

    let at = crate::support::clock::parse_instant(AT).unwrap();
    let hears = |text, since| has_heard(dir.path(), &key, text, since).unwrap();
    assert!(hears("run-1", at));
    assert!(!hears("run-1", at + 1) && !hears("run-2", at));
}

fn any_event() -> impl Strategy<Value = Value> {
    let words = "message|role|content|type|text|name|arguments|input|output|usage|timestamp|result";
    let leaf = prop_oneof![
        any::<i64>().prop_map(Value::from),
        "user|assistant|toolResult|text|toolCall|tool_result|sessions_yield|structured_output|\\PC{0,4}".prop_map(Value::from),
    ];
    leaf.prop_recursive(5, 60, 6, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((words, inner), 0..6).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_event_hides_the_answer_that_follows_it(junk in any_event(), content in any_event(), answer in "[a-z]\\PC{0,9}[a-z]") {
        let lines = [junk.to_string(), message("assistant", content), heard("go"), said(&answer)];
        let transcript = Transcript::of_lines(lines.join("\n").as_bytes(), false);
        let found = answers::recover([(&None, Origin::Record); 2], &transcript.events);
        prop_assert_eq!(&found[0].text, &answer);
        prop_assert!(transcript.events.iter().all(|event| !event.utterance().role.is_empty()));
    }
}

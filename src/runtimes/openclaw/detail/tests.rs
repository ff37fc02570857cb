use proptest::prelude::*;
use rusqlite::params;
use serde_json::json;

use super::*;
use crate::runtimes::openclaw::transcript::testing::{TestAgent, message};
use crate::support::files;
use crate::testing::{NOW, collector, session_of};
use crate::transcript::MAX_EVENT_BYTES;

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

fn assistant_text(text: &str) -> String {
    message("assistant", json!([{"type": "text", "text": text}]))
}

fn user_text(text: &str) -> String {
    message("user", json!(text))
}

impl TestAgent {
    fn detail(&self, raw: &str) -> Detail {
        read(&self.files(), &collector("c"), raw.into())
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
        user_text("an earlier task"),
        assistant_text("an earlier answer"),
        user_text("the task"),
        call("toolCall", "structured_output", json!({"result": {"n": 1}})),
        assistant_text("before"),
        call(
            "function_call",
            "sessions_yield",
            json!(r#"{"message": "inside"}"#),
        ),
        assistant_text("after"),
        user_text("a nudge"),
        assistant_text("NO_REPLY"),
    ];
    let raw =
        r#"{"parentCompletion": {"task": "cut \ud83c", "completion": {"resultText": "kept"}}}"#;
    let detail = TestAgent::with(json!({}), &events).detail(raw);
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
    let agent = TestAgent::with(json!({}), &[user_text("task"), assistant_text("NO_REPLY")]);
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
    let detail = TestAgent::with(json!({}), &[assistant_text(&whole)]).detail(&raw.to_string());
    assert_eq!(answers(&detail), [(Origin::Record, whole.as_str())]);
    assert_eq!(detail.result, Some(whole));
    assert_eq!(
        (detail.stored_result, detail.result_defect),
        (Some(cut), None)
    );
}

#[test]
fn a_cut_reply_is_whole_only_if_the_transcript_has_the_rest_unmasked() {
    let report: String = (0..900).map(|line| format!("line {line}\n")).collect();
    let whole = format!("token = lexer.next()\n{report}end");
    let cut = format!("{}…", &whole[..4095]);
    let raw = json!({"completion": {"terminalReply": {"disposition": "visible", "text": cut}}});
    let with_reply = |reply: &str| {
        let detail = TestAgent::with(json!({}), &[assistant_text(reply)]).detail(&raw.to_string());
        (detail.result.unwrap(), detail.result_defect)
    };
    let masked_start = whole.replace("lexer.next(", "***");
    assert_eq!(with_reply(&masked_start), (whole.clone(), None));
    assert_eq!(
        with_reply(&format!("{whole} key=***")).1,
        Some(TextDefect::Masked)
    );
    assert_eq!(with_reply("Another text."), (cut, Some(TextDefect::Cut)));
}

#[test]
fn a_masked_or_damaged_turn_gives_no_answer_that_could_be_admitted() {
    let defect_of = |events: &[String]| {
        let agent = TestAgent::with(json!({}), events);
        let stranded = collector("c").yielded(0);
        let detail = read(&agent.files(), &stranded, "{}".into());
        let defect = detail.answers[0].defect;
        let chosen = plan::choose_answer(&stranded, None, &detail);
        assert_eq!(chosen.is_ok(), defect.is_none());
        assert!(plan::is_recoverable(&stranded, &detail));
        defect
    };
    let remark = || assistant_text("I will start by reading the files.");
    let yields = |text| call("toolCall", "sessions_yield", json!({"message": text}));
    let damaged = || "{".to_owned();
    assert_eq!(
        defect_of(&[remark(), yields("token = ***)")]),
        Some(TextDefect::Masked)
    );
    for events in [
        vec![remark(), damaged()],
        vec![damaged(), assistant_text("Waiting now.")],
        vec![remark(), user_text("Go on."), damaged()],
    ] {
        assert_eq!(defect_of(&events), Some(TextDefect::UnreadableEvent));
    }
    assert_eq!(defect_of(&[damaged(), yields("42")]), None);
    assert_eq!(defect_of(&[damaged(), user_text("Go on."), remark()]), None);
}

#[test]
fn claudes_own_transcript_has_the_yield_and_its_absence_is_noted() {
    let entry = json!({"cliSessionBindings": {"claude-cli": {"sessionId": "id"}}});
    let agent = TestAgent::with(entry, &[user_text("task"), assistant_text("Noted.")]);
    let without = agent.detail("{}");
    assert_eq!(answers(&without), [(Origin::LastText, "Noted.")]);
    assert!(without.notes[0].contains("CLAUDE_CONFIG_DIR"));
    let yielded = read(&agent.files(), &collector("c").yielded(0), "{}".into());
    assert_eq!(
        yielded.answers[0].defect,
        Some(TextDefect::MissingTranscript)
    );

    let lines = [
        user_text("task"),
        call(
            "tool_use",
            "mcp__openclaw__sessions_yield",
            json!({"message": "eta"}),
        ),
        message(
            "user",
            json!([{"type": "tool_result", "content": "yielded"}]),
        ),
        assistant_text("Noted."),
    ];
    let file = agent.home.path().join(".claude/projects/-work/id.jsonl");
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
    let agent = TestAgent::with(
        json!({}),
        &[assistant_text("kept"), assistant_text("abandoned")],
    );
    let index = "CREATE TABLE session_transcript_active_events AS SELECT 'c' AS session_id, 0 AS event_seq;
        CREATE TABLE session_transcript_index_state AS SELECT 'c' AS session_id, 1 AS indexed_seq, 0 AS needs_rebuild;";
    agent.database.execute_batch(index).unwrap();
    assert_eq!(agent.detail("{}").answers[0].text, "kept");
    agent
        .database
        .execute_batch("UPDATE session_transcript_index_state SET indexed_seq = 0")
        .unwrap();
    assert_eq!(agent.detail("{}").answers[0].text, "abandoned");
}

#[test]
fn a_deleted_session_is_read_from_its_archive() {
    let agent = TestAgent::with(json!({}), &[]);
    agent
        .database
        .execute_batch("DELETE FROM session_nodes")
        .unwrap();
    assert_eq!(agent.detail("{}").notes, ["its session is gone"]);
    let sql = "CREATE TABLE session_transcript_archives AS
        SELECT ? AS session_key, 'zstd' AS encoding, ? AS archive_blob, 0 AS created_at";
    let blob = zstd::encode_all(assistant_text("archived").as_bytes(), 1).unwrap();
    agent
        .database
        .execute(sql, params![&*session_of("c"), blob])
        .unwrap();
    assert_eq!(agent.detail("{}").answers[0].text, "archived");
}

#[test]
fn what_is_broken_or_past_a_limit_is_a_note() {
    let bomb = assistant_text(&" ".repeat(MAX_EVENT_BYTES));
    let agent = TestAgent::with(json!({}), &[assistant_text("whole"), "{".into(), bomb]);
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

    let long =
        TestAgent::with(json!({}), &vec![assistant_text("again"); MAX_EVENTS + 1]).detail("{}");
    assert_eq!(long.transcript.len(), SHOWN);
    assert!(long.notes[0].starts_with("only the end"));
}

#[test]
fn an_early_session_is_a_file_and_only_a_fresh_message_to_it_counts() {
    let dir = tempfile::tempdir().unwrap();
    let (key, folder) = (session_of("c"), dir.path().join("agents/main/sessions"));
    let index = json!({&*key: {"sessionFile": "/in/a/container/s.jsonl"}}).to_string();
    files::write_private(&folder.join("sessions.json"), index.as_bytes()).unwrap();
    let lines = [user_text("run-1 has finished"), assistant_text("run-2 too")].join("\n");
    files::write_private(&folder.join("s.jsonl"), lines.as_bytes()).unwrap();

    let files = StateFiles::new(dir.path());
    let was_given = |text, since| has_message(&files, &key, text, since).unwrap();
    assert!(was_given("run-1", NOW));
    assert!(!was_given("run-1", NOW + 1) && !was_given("run-2", NOW));
}

#[test]
fn rows_without_a_payload_are_called_archived() {
    let agent = TestAgent::with(json!({}), &[user_text("task"), assistant_text("answer")]);
    let sql = "UPDATE transcript_events SET event_json = NULL WHERE seq = 0";
    agent.database.execute_batch(sql).unwrap();
    let detail = agent.detail("{}");
    assert_eq!(answers(&detail), [(Origin::LastText, "answer")]);
    assert_eq!(
        detail.notes,
        ["OpenClaw has archived 1 transcript event, so that text is not shown"]
    );
}

#[test]
fn a_later_generation_keeps_the_task_of_its_first_message() {
    let first = "Context.\n\n[Subagent Task]\n\nCount the words.\n\nBegin. Now.";
    let agent = TestAgent::with(json!({}), &[user_text(first), user_text("Wake up.")]);
    let raw = r#"{"task": "Wake up."}"#;
    let woken = Run {
        generation: 2,
        ..collector("c")
    };
    let task_of = |run: &Run| read(&agent.files(), run, raw.into()).task;
    assert_eq!(task_of(&woken), "Count the words.");
    assert_eq!(agent.detail(raw).task, "Wake up.");
    for run in [&woken, &collector("c")] {
        assert_eq!(read_task(&agent.files(), run, raw.into()), task_of(run));
    }
}

#[test]
fn a_search_reads_further_back_if_the_last_events_hold_no_answer() {
    let search = |first: String| {
        let mut events = vec![first];
        events.extend(vec![
            call("toolCall", "read", json!({}));
            3 * FIRST_SEARCH_EVENTS
        ]);
        let agent = TestAgent::with(json!({}), &events);
        has_answer(&agent.files(), &collector("c"), "{}")
    };
    assert_eq!(search(assistant_text("42")), Some(true));
    assert_eq!(search(user_text("42")), Some(false));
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
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn no_event_hides_the_answer_that_follows_it(junk in any_event(), content in any_event(), answer in "[a-z]\\PC{0,9}[a-z]") {
        let lines = [junk.to_string(), message("assistant", content), user_text("go"), assistant_text(&answer)];
        let detail = TestAgent::with(json!({}), &lines).detail("{}");
        prop_assert_eq!(&detail.answers[0].text, &answer);
    }
}

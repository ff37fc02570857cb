use std::sync::Arc;

use rusqlite::Connection;
use serde_json::{Value, json};

use super::*;
use crate::model::activity::{Activity, CallResult, Cause, Doing, LogCursor, RunLog, Usage};
use crate::model::{Context, Run};
use crate::runtimes::openclaw::files::StateFiles;
use crate::runtimes::openclaw::state_db;
use crate::runtimes::openclaw::transcript::MAX_EVENT_BYTES;
use crate::runtimes::openclaw::transcript::testing::{TestAgent, agent_database};
use crate::support::clock::{HOUR, Millis};
use crate::support::files;
use crate::testing::{NOW, announce, down, session_of, up};

/// An event at `NOW + at`.
fn event(at: Millis, mut message: Value) -> String {
    message["timestamp"] = json!(NOW + at);
    json!({"type": "message", "message": message}).to_string()
}

fn prompt(at: Millis) -> String {
    event(at, json!({"role": "user", "content": "Work."}))
}

fn call(at: Millis, path: &str) -> String {
    let call = json!({"type": "toolCall", "id": format!("call-{at}"), "name": "read", "arguments": {"path": path}});
    let usage = json!({"input": 100, "output": 10, "cost": {"total": 0.5}});
    event(
        at,
        json!({"role": "assistant", "content": [call], "usage": usage}),
    )
}

/// A call at `at`, and its result a moment later.
fn answered(at: Millis, path: &str, text: &str) -> [String; 2] {
    let result = json!({
        "role": "toolResult", "toolCallId": format!("call-{at}"), "details": {"took": at},
        "content": [{"type": "text", "text": text}],
    });
    [call(at, path), event(at + 1, result)]
}

fn repeated(count: Millis) -> Vec<String> {
    let calls = (1..=count).flat_map(|number| answered(10 * number, "status", "not ready"));
    [prompt(0)].into_iter().chain(calls).collect()
}

fn running() -> Run {
    announce("c").running(HOUR)
}

struct Watch {
    agent: TestAgent,
    state: Connection,
    files: StateFiles,
    live: LiveActivity,
}

impl Watch {
    fn of(events: &[String]) -> Self {
        let agent = TestAgent::with(json!({}), events);
        let state = agent_database(&state_db::path(&agent.state_dir()));
        let schema = "CREATE TABLE audit_events
                (sequence INTEGER PRIMARY KEY, session_key, action, tool_call_id, tool_name, occurred_at);
            CREATE TABLE operator_approvals (source_session_key, source_tool_name, kind, status,
                presentation_json, created_at_ms, expires_at_ms)";
        state.execute_batch(schema).unwrap();
        let mut live = LiveActivity::default();
        live.follow(&[Arc::new(running())]);
        Self {
            files: agent.files(),
            agent,
            state,
            live,
        }
    }

    fn under(&mut self, context: &Context) -> Result<Activity, Cause> {
        self.live.read(&self.files, context)["c"].clone()
    }

    fn activity(&mut self) -> Activity {
        self.under(&up()).unwrap()
    }

    fn doing(&mut self) -> (&'static str, Millis) {
        let activity = self.activity();
        (
            activity.doing.unwrap().word(),
            activity.since.unwrap() - NOW,
        )
    }

    fn audit(&self, action: &str, call_id: &str, at: Millis) {
        let sql = "INSERT INTO audit_events VALUES (NULL, ?, 'tool.action.' || ?, ?, 'mcp__openclaw__exec', ?)";
        let row = (&*session_of("c"), action, call_id, NOW + at);
        self.state.execute(sql, row).unwrap();
    }

    fn usage(&self) -> anyhow::Result<Usage> {
        UsageCursor::default().sum(&self.files, &running())
    }
}

#[test]
fn a_run_goes_from_the_model_to_a_tool_and_back() {
    let mut watch = Watch::of(&[prompt(0)]);
    assert_eq!(watch.doing(), ("model", 0));
    let [call, result] = answered(10, "a", "text");
    watch.agent.append(&[call]);
    assert_eq!(watch.doing(), ("tool", 10));
    watch.agent.append(&[result]);
    assert_eq!(watch.doing(), ("model", 11));
    // The audit row of that call arrives late, and its finish row later still.
    watch.audit("started", "late", 10);
    assert_eq!(watch.doing(), ("model", 11));
}

#[test]
fn a_call_on_a_cli_backend_is_seen_in_the_audit_rows() {
    let mut watch = Watch::of(&[prompt(0)]);
    watch.audit("started", "one", 5);
    let name = "exec".into();
    assert_eq!(watch.activity().doing, Some(Doing::Tool { name }));
    watch.audit("finished", "one", 9);
    assert_eq!(watch.doing(), ("model", 9));
    assert_eq!(watch.usage().unwrap().tool_calls, Some(1));
}

#[test]
fn a_pending_approval_names_its_command() {
    let mut watch = Watch::of(&[prompt(0), call(10, "a")]);
    let sql = r#"INSERT INTO operator_approvals VALUES (?, 'exec', 'exec', 'pending', '{"commandText": "rm x"}', ?, NULL)"#;
    let row = (&*session_of("c"), NOW + 12);
    watch.state.execute(sql, row).unwrap();
    let approval = Doing::Approval {
        tool: "exec".into(),
        command: "rm x".into(),
        expires_at: None,
    };
    assert_eq!(watch.activity().doing, Some(approval));
    let sql = "UPDATE operator_approvals SET status = 'allowed'";
    watch.state.execute_batch(sql).unwrap();
    assert_eq!(watch.doing(), ("tool", 10));
}

#[test]
fn a_run_that_a_crash_cut_off_is_doing_nothing() {
    let mut watch = Watch::of(&[prompt(0), call(10, "a")]);
    let restarted = Context {
        booted_at: Some(NOW + 20),
        ..up()
    };
    for context in [down(), restarted] {
        let activity = watch.under(&context).unwrap();
        assert_eq!(activity.doing, None);
        assert_eq!(activity.last_active_at, Some(NOW + 10));
    }
}

#[test]
fn a_loop_is_found_whole_and_is_not_progress() {
    let mut watch = Watch::of(&repeated(200));
    let activity = watch.activity();
    let repetition = activity.repetition.unwrap();
    assert_eq!((repetition.count, repetition.since), (200, NOW + 10));
    assert_eq!(activity.last_progress_at, Some(NOW + 11));
    assert_eq!(activity.last_active_at, Some(NOW + 2001));
}

#[test]
fn another_argument_or_another_result_ends_a_loop() {
    for (path, text) in [("other", "not ready"), ("status", "ready")] {
        let mut watch = Watch::of(&repeated(12));
        assert!(watch.activity().repetition.is_some());
        watch.agent.append(&answered(500, path, text));
        let activity = watch.activity();
        assert_eq!(activity.repetition, None);
        assert_eq!(activity.last_progress_at, Some(NOW + 501));
    }
}

#[test]
fn a_damaged_huge_or_missing_transcript_is_unknown_with_its_cause() {
    let huge = format!("'{}'", " ".repeat(MAX_EVENT_BYTES + 1));
    for (change, cause) in [
        ("SET event_json = '{'", "damaged"),
        ("SET event_json = NULL, event_zstd = x'0102'", "damaged"),
        (&format!("SET event_json = {huge}"), "limit of 16 MiB"),
        ("SET event_json = NULL", "archived"),
    ] {
        let mut watch = Watch::of(&repeated(12));
        let sql = format!("UPDATE transcript_events {change} WHERE seq = 20");
        watch.agent.database.execute_batch(&sql).unwrap();
        assert!(watch.under(&up()).unwrap_err().contains(cause), "{cause}");
        assert!(watch.usage().unwrap_err().to_string().contains(cause));
    }
    let mut watch = Watch::of(&[]);
    assert!(watch.under(&up()).unwrap_err().contains("missing"));
    assert!(watch.usage().is_err());
}

#[test]
fn activity_is_known_again_once_the_damage_is_behind() {
    let mut watch = Watch::of(&[prompt(0), "{".into()]);
    assert!(watch.under(&up()).is_err());
    watch.agent.append(&answered(10, "a", "text"));
    watch.agent.append(&answered(20, "b", "text"));
    assert_eq!(watch.doing(), ("model", 21));
}

#[test]
fn only_new_events_are_read() {
    let mut watch = Watch::of(&repeated(3));
    let mut cursor = UsageCursor::default();
    cursor.sum(&watch.files, &running()).unwrap();
    watch.activity();
    // A reader that read old events again would fail on this.
    let sql = "UPDATE transcript_events SET event_json = '{'";
    watch.agent.database.execute_batch(sql).unwrap();
    watch.agent.append(&answered(40, "status", "not ready"));
    assert_eq!(watch.activity().repetition.unwrap().count, 4);
    let usage = Usage {
        tool_calls: Some(4),
        input_tokens: Some(400),
        output_tokens: Some(40),
        cost_usd: Some(2.0),
    };
    assert_eq!(cursor.sum(&watch.files, &running()).unwrap(), usage);
}

#[test]
fn one_unpriced_call_makes_the_cost_unknown() {
    let usage = json!({"input": 1, "output": 1, "cost": {"total": 0}});
    let unpriced = event(20, json!({"role": "assistant", "usage": usage}));
    let usage = Watch::of(&[call(10, "a"), unpriced]).usage().unwrap();
    assert_eq!((usage.input_tokens, usage.cost_usd), (Some(101), None));
}

#[test]
fn a_claude_turn_is_summed_from_claudes_own_transcript_or_not_at_all() {
    let entry = json!({"cliSessionBindings": {"claude-cli": {"sessionId": "id"}}});
    let one_call = json!({"input": 900, "output": 25});
    let reply =
        json!({"role": "assistant", "api": "cli", "provider": "claude-cli", "usage": one_call});
    let agent = TestAgent::with(entry, &[prompt(0), event(9, reply)]);
    let sum = || UsageCursor::default().sum(&agent.files(), &running());
    assert_eq!(sum().unwrap(), Usage::default());

    let block = |id: &str, block: Value| {
        let usage = json!({"input_tokens": 900, "output_tokens": 25});
        event(
            1,
            json!({"role": "assistant", "id": id, "content": [block], "usage": usage}),
        )
    };
    let lines = [
        block("first", json!({"type": "text", "text": "Looking."})),
        block("first", json!({"type": "tool_use", "name": "Read"})),
        block("second", json!({"type": "text", "text": "Done."})),
    ];
    let file = agent.home.path().join(".claude/projects/-work/id.jsonl");
    files::write_private(&file, lines.join("\n").as_bytes()).unwrap();
    let usage = Usage {
        tool_calls: Some(1),
        input_tokens: Some(1800),
        output_tokens: Some(50),
        cost_usd: None,
    };
    assert_eq!(sum().unwrap(), usage);
}

#[test]
fn a_transcript_in_a_file_is_followed_past_a_line_that_is_half_written() {
    let dir = tempfile::tempdir().unwrap();
    let folder = dir.path().join("agents/main/sessions");
    let index = json!({&*session_of("c"): {"sessionId": "s"}}).to_string();
    files::write_private(&folder.join("sessions.json"), index.as_bytes()).unwrap();
    let files = StateFiles::new(dir.path());
    let mut live = LiveActivity::default();
    live.follow(&[Arc::new(running())]);
    let whole = format!("{}\n{}\n", prompt(0), call(10, "a"));
    for (length, doing) in [(whole.len() - 9, "model"), (whole.len(), "tool")] {
        std::fs::write(folder.join("s.jsonl"), &whole[..length]).unwrap();
        let activity = live.read(&files, &up())["c"].clone().unwrap();
        assert_eq!(activity.doing.unwrap().word(), doing);
    }
}

#[test]
fn a_followed_log_has_each_call_once_however_it_arrives() {
    let watch = Watch::of(&repeated(600));
    let mut log = RunLog::default();
    let mut follow = || loop {
        let page = read_log(&watch.files, &running(), &log.next).unwrap();
        let has_more = page.has_more;
        log.update(page);
        if !has_more {
            return log.calls.clone();
        }
    };
    assert_eq!(follow().len(), 600);
    watch
        .agent
        .append(&[call(7000, "lost"), call(7010, "slow")]);
    let calls = follow();
    assert_eq!(calls[600].result, CallResult::Interrupted);
    assert_eq!(calls[601].result, CallResult::Open);
    assert_eq!(calls[601].arguments, r#"{"path":"slow"}"#);
    watch.agent.append(&answered(7010, "slow", "at last")[1..]);
    let calls = follow();
    assert!(calls.iter().map(|call| call.number).eq(0..602));
    assert!(matches!(&calls[601].result, CallResult::Answered { text, .. } if text == "at last"));
}

#[test]
fn an_ended_run_has_no_open_call() {
    let watch = Watch::of(&[call(10, "a")]);
    let page = read_log(&watch.files, &running().ended(0), &LogCursor::default()).unwrap();
    assert_eq!(page.calls[0].result, CallResult::Interrupted);
}

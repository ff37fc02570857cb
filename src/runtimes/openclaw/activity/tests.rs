use crate::model::native::openclaw::OpenClawRun;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use parking_lot::Mutex;
use rusqlite::Connection;
use serde_json::{Value, json};

use super::*;
use crate::model::activity::{Activity, CallResult, Cause, Doing, LogCursor, RunLog, Usage};
use crate::model::detail::Detail;
use crate::model::{Context, Run, Snapshot};
use crate::runtimes::openclaw::files::StateFiles;
use crate::runtimes::openclaw::state_db;
use crate::runtimes::openclaw::transcript::testing::{TestAgent, agent_database};
use crate::source::{Access, Address, LocalSource, ReadSettings, Source, Store};
use crate::support::clock::{HOUR, Millis};
use crate::support::files;
use crate::testing::{NOW, announce, down, session_of, up};
use crate::transcript::activity::LifeSigns;
use crate::transcript::usage::Account;
use crate::transcript::{Events, MAX_EVENT_BYTES};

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
    let usage = json!({"input": 100, "output": 10, "cacheRead": 900, "cacheWrite": 50, "cost": {"total": 0.5}});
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

/// The store of one running run.
struct OneRun {
    address: Address,
    snapshot: Arc<Snapshot>,
    files: Arc<StateFiles>,
    events: RunEvents,
    audit: Mutex<AuditTail>,
    context: Mutex<Context>,
}

impl OneRun {
    fn new(dir: &Path, run: Run) -> Arc<Self> {
        let files = Arc::new(StateFiles::new(dir));
        let runs = vec![Arc::new(run)];
        let mut audit = AuditTail::default();
        audit.follow(runs.iter());
        Arc::new(Self {
            address: Address::local("openclaw", dir),
            snapshot: Arc::new(Snapshot {
                runs,
                context: up(),
            }),
            events: RunEvents::new(Arc::clone(&files)),
            files,
            audit: Mutex::new(audit),
            context: Mutex::new(up()),
        })
    }

    fn source(self: &Arc<Self>) -> LocalSource {
        LocalSource::new(self.clone(), Access::ReadOnly, &ReadSettings::default())
    }

    fn sum(&self, account: &mut Account) -> Result<Usage> {
        let run = &self.snapshot.runs[0];
        let events = self.events(run)?.context("missing")?;
        account.update(run, &*events)?;
        if let Some(fault) = &account.fault {
            anyhow::bail!("{fault}");
        }
        let mut usage = account.sum(None).usage;
        self.events.complete_usage(run, &mut usage);
        Ok(usage)
    }
}

impl Store for OneRun {
    fn address(&self) -> &Address {
        &self.address
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        self.events.forget_versions();
        self.audit.lock().refresh(&self.files);
        Ok(Arc::clone(&self.snapshot))
    }

    fn folders_to_watch(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    fn events(&self, run: &Run) -> Result<Option<Events<'_>>> {
        self.events.open(run)
    }

    fn events_version(&self, run: &Run) -> Option<u64> {
        self.events.version(run)
    }

    fn life_signs(&self, run: &Run) -> LifeSigns {
        self.audit.lock().life_signs(run, &self.context.lock())
    }

    fn detail(&self, _: &Run) -> Result<Detail> {
        Ok(Detail::default())
    }
}

fn activity_of(source: &LocalSource) -> Result<Activity, Cause> {
    source.snapshot().unwrap().context.activities.running["c"].clone()
}

struct Watch {
    agent: TestAgent,
    state: Connection,
    store: Arc<OneRun>,
    source: LocalSource,
}

impl Watch {
    fn of(events: &[String]) -> Self {
        let agent = TestAgent::with(json!({"status": "running"}), events);
        let state = agent_database(&state_db::path(&agent.state_dir()));
        let schema = "CREATE TABLE audit_events
                (sequence INTEGER PRIMARY KEY, session_key, action, tool_call_id, tool_name, occurred_at);
            CREATE TABLE operator_approvals (source_session_key, source_tool_name, kind, status,
                presentation_json, created_at_ms, expires_at_ms)";
        state.execute_batch(schema).unwrap();
        let store = OneRun::new(&agent.state_dir(), running());
        Self {
            source: store.source(),
            store,
            agent,
            state,
        }
    }

    fn under(&mut self, context: &Context) -> Result<Activity, Cause> {
        *self.store.context.lock() = context.clone();
        activity_of(&self.source)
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
        self.store.sum(&mut Account::default())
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
    assert_eq!(
        watch.activity().doing,
        Some(Doing::Tool { name, detail: None })
    );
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
    let restarted = up().booted_at(NOW + 20);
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
    let mut cursor = Account::default();
    watch.store.sum(&mut cursor).unwrap();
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
        cache_read_tokens: Some(3600),
        cache_write_tokens: Some(200),
        cost_usd: Some(2.0),
        ..Usage::default()
    };
    assert_eq!(watch.store.sum(&mut cursor).unwrap(), usage);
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
    let sum = || OneRun::new(&agent.state_dir(), running()).sum(&mut Account::default());
    let unknown = Usage {
        has_uncounted_calls: true,
        ..Usage::default()
    };
    assert_eq!(sum().unwrap(), unknown);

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
        cache_read_tokens: Some(0),
        cache_write_tokens: Some(0),
        ..Usage::default()
    };
    assert_eq!(sum().unwrap(), usage);
}

#[test]
fn a_transcript_in_a_file_is_followed_past_a_line_that_is_half_written() {
    let dir = tempfile::tempdir().unwrap();
    let folder = dir.path().join("agents/main/sessions");
    let index = json!({&*session_of("c"): {"sessionId": "s"}}).to_string();
    files::write_private(&folder.join("sessions.json"), index.as_bytes()).unwrap();
    let source = OneRun::new(dir.path(), running()).source();
    let whole = format!("{}\n{}\n", prompt(0), call(10, "a"));
    for (length, doing) in [(whole.len() - 9, "model"), (whole.len(), "tool")] {
        std::fs::write(folder.join("s.jsonl"), &whole[..length]).unwrap();
        let activity = activity_of(&source).unwrap();
        assert_eq!(activity.doing.unwrap().word(), doing);
    }
}

#[test]
fn a_followed_log_has_each_call_once_however_it_arrives() {
    let watch = Watch::of(&repeated(600));
    let mut log = RunLog::default();
    let mut follow = || loop {
        let page = watch.source.log(&running(), &log.next).unwrap();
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
    let page = watch
        .source
        .log(&running().ended(0), &LogCursor::default())
        .unwrap();
    assert_eq!(page.calls[0].result, CallResult::Interrupted);
}

#[test]
fn a_first_turn_on_claude_is_read_from_the_file_whose_prompt_names_its_session() {
    let agent = TestAgent::with(json!({}), &[prompt(0)]);
    let run = Run {
        created_at: 0,
        ..running()
    };
    let call =
        json!({"type": "tool_use", "name": "mcp__openclaw__exec", "input": {"command": "make"}});
    let at = jiff::Timestamp::from_millisecond(NOW + 5)
        .unwrap()
        .to_string();
    let reply =
        json!({"timestamp": at, "message": {"role": "assistant", "content": [call]}}).to_string();
    for (file, words, last_line) in [
        ("parent", "Spawned", ""),
        ("child", "Your session:", &reply),
    ] {
        let snapshot = json!({"attachment": {"text": format!("{words} {}.", run.session)}});
        let path = agent
            .home
            .path()
            .join(format!(".claude/projects/-work/{file}.jsonl"));
        files::write_private(&path, format!("{snapshot}\n{last_line}\n").as_bytes()).unwrap();
    }
    let source = OneRun::new(&agent.state_dir(), run).source();
    let doing = activity_of(&source).unwrap().doing.unwrap();
    assert_eq!((doing.tool(), doing.detail()), (Some("exec"), Some("make")));
}

#[test]
fn a_run_that_a_restart_relaunched_goes_on_in_its_second_session() {
    let watch = Watch::of(&[prompt(0), call(10, "before")]);
    let sql = "INSERT INTO session_nodes VALUES ('agent:main:second', 'second', '{\"status\": \"running\"}')";
    watch.agent.database.execute_batch(sql).unwrap();
    let sql = "INSERT INTO transcript_events VALUES ('second', 0, ?, NULL)";
    watch
        .agent
        .database
        .execute(sql, [call(50, "after")])
        .unwrap();
    let work_session = Some("agent:main:second".into());
    let store = OneRun::new(
        &watch.agent.state_dir(),
        Run {
            native: OpenClawRun {
                work_session,
                ..OpenClawRun::default()
            }
            .into(),
            ..running()
        },
    );
    let usage = store.sum(&mut Account::default()).unwrap();
    assert_eq!((usage.tool_calls, usage.cost_usd), (Some(2), Some(1.0)));
    let doing = activity_of(&store.source()).unwrap().doing.unwrap();
    assert_eq!(doing.detail(), Some("after"));
}

#[test]
fn a_command_that_exits_with_an_error_code_has_failed() {
    let result = json!({"role": "toolResult", "isError": false, "details": {"exitCode": 2}});
    let watch = Watch::of(&[call(10, "a"), event(11, result)]);
    let page = watch.source.log(&running(), &LogCursor::default()).unwrap();
    let (state, _) = crate::present::activity::call_state(&page.calls[0], NOW);
    assert!(state.starts_with("exit 2"), "{state}");
    assert!(matches!(
        page.calls[0].result,
        CallResult::Answered { is_error: true, .. }
    ));
}

#[test]
fn a_refusal_of_arguments_does_not_repeat_them() {
    let text = "Validation failed.\n\nReceived arguments:\n{\"task\": \"private\"}";
    let result = json!({"role": "toolResult", "isError": true, "content": text});
    let watch = Watch::of(&[call(10, "a"), event(11, result)]);
    let page = watch.source.log(&running(), &LogCursor::default()).unwrap();
    let shown = format!("{:?}", page.calls[0].result);
    assert!(
        shown.contains("Validation failed.") && !shown.contains("private"),
        "{shown}"
    );
}

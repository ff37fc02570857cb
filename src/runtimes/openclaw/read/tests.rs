use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use proptest::prelude::*;
use rusqlite::Connection;
use serde_json::{Value, json};

use super::RunReader;
use super::partial::MIN_RUNS;
use super::record::{RunRow, decode};
use crate::model::{DeliveryStatus, Execution, Flaw, Outcome, Role, Run, Snapshot};
use crate::runtimes::openclaw::files::StateFiles;
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::runtimes::openclaw::state_db;
use crate::runtimes::openclaw::transcript::testing::agent_database;

fn decoded(record: &str) -> Run {
    let stored = RunRow {
        run_id: "run",
        session: "child",
        requester: &"parent".into(),
        controller: "",
        created_at: 5,
        record: Some(record),
    };
    decode(&stored, true)
}

fn sample() -> Value {
    json!({
        "taskRunId": "stable", "generation": 2, "label": "a", "runTimeoutSeconds": 60, "sessionStartedAt": 6,
        "collect": false, "expectsCompletionMessage": true, "pauseReason": null, "cleanupCompletedAt": null,
        "execution": {"status": "terminal", "startedAt": 10, "endedAt": 20.0, "outcome": {"status": "ok"}},
        "completion": {"required": true, "resultText": "héllo", "capturedAt": 20},
        "delivery": {"status": "pending", "attemptCount": 1, "nextAttemptAt": 30, "deadlineAt": 99, "lastAttemptAt": 25},
        "requesterSettleWake": {"status": "pending", "batchRunIds": ["run"], "nextAttemptAt": 1},
        "killIntent": {"requestedAt": 3}, "collectorCompletion": null,
    })
}

#[test]
fn a_wrapped_record_reads_like_a_bare_one() {
    let run = decoded(&json!({"parentCompletion": sample()}).to_string());
    assert_eq!(run, decoded(&sample().to_string()));
    assert_eq!(
        (
            &*run.id,
            &run.role,
            run.ended_at(),
            run.completion.result_bytes
        ),
        ("stable", &Role::Announce, Some(20), 6)
    );
    assert_eq!(run.flaw, None);
}

#[test]
fn a_killed_run_is_winding_down_also_after_its_execution_has_ended() {
    let mut record = sample();
    assert!(!decoded(&record.to_string()).openclaw().is_winding_down);
    record["suppressAnnounceReason"] = json!("killed");
    for status in ["running", "terminal"] {
        record["execution"]["status"] = json!(status);
        assert!(decoded(&record.to_string()).openclaw().is_winding_down);
    }
}

#[test]
fn half_a_surrogate_pair_and_any_nesting_are_read() {
    let deep = format!("{}{}", "[".repeat(200_000), "]".repeat(200_000));
    let record = sample().to_string().replace(
        r#""label":"a""#,
        &format!(r#""label":"a\ud83c","groupId":{deep},"novel":{deep}"#),
    );
    let run = decoded(&record);
    assert_eq!((run.name(), &run.flaw), ("a\u{fffd}", &None));
}

#[test]
fn a_terminal_reply_alone_decides_the_result() {
    let mut record = sample();
    record["completion"]["terminalReply"] = json!({"disposition": "silent"});
    assert_eq!(decoded(&record.to_string()).completion.result_bytes, 0);
}

#[test]
fn a_flat_record_of_before_2026_5_28_is_read() {
    let record = json!({"startedAt": 1, "endedAt": 2, "outcome": {"status": "timeout"}, "frozenResultText": "x", "deliverySuspendedAt": 3});
    let run = decoded(&record.to_string());
    assert_eq!(
        (&run.ending().unwrap().outcome, run.delivery.status),
        (&Outcome::Timeout, DeliveryStatus::Suspended)
    );
}

#[test]
fn a_hand_off_reads_alike_in_both_spellings() {
    let with = |delivery: Value| {
        let mut record = sample();
        record["delivery"] = delivery;
        decoded(&record.to_string())
    };
    let marked =
        |status, state| with(json!({"status": status, "requesterDelivery": {"state": state}}));
    let handed_off = with(json!({"status": "pending", "disposition": "intentional_non_delivery"}));
    assert!(handed_off.is_handed_off());
    assert_eq!(marked("pending", "waiting"), handed_off);
    assert!(marked("suspended", "waiting").has_undelivered_result());
    assert!(!marked("pending", "consumed").has_undelivered_result());
    assert!(!marked("suspended", "consumed").has_undelivered_result());
    let novel = marked("pending", "teleported");
    assert_eq!(novel.delivery.status, DeliveryStatus::Unknown);
    assert_eq!(novel.flaw, None);
}

#[test]
fn what_openclaw_would_skip_is_a_flaw() {
    let flaw = |record: &str| *decoded(record).flaw.unwrap();
    for junk in ["", "[]", "null", "{\"label\":"] {
        assert!(matches!(flaw(junk), Flaw::Unreadable(_)), "{junk}");
    }
    assert!(matches!(
        flaw(&sample().to_string().replacen("pending", "teleported", 1)),
        Flaw::Unloadable(_)
    ));
    assert_eq!(
        decoded(r#"{"execution":{"status":"hibernating"}}"#).execution,
        Execution::Unknown
    );
}

/// A followed store that is just large enough for partial reads. Only the run `live` is unsettled.
struct LargeStore {
    database: Connection,
    files: StateFiles,
    reader: RunReader,
    _dir: tempfile::TempDir,
}

impl LargeStore {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let database = agent_database(&state_db::path(dir.path()));
        let sql = format!(
            r#"CREATE TABLE subagent_runs (run_id PRIMARY KEY, child_session_key, requester_session_key, created_at, payload_json);
            CREATE TABLE audit_events (sequence INTEGER PRIMARY KEY);
            WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < {MIN_RUNS})
            INSERT INTO subagent_runs SELECT 'old-' || n, 'child-' || n, 'parent', 1, '{{"endedAt": 2}}' FROM numbers;
            INSERT INTO subagent_runs VALUES ('live', 'child', 'parent', 1, '{{}}')"#
        );
        database.execute_batch(&sql).unwrap();
        let mut store = Self {
            database,
            files: StateFiles::new(dir.path()),
            reader: RunReader::default(),
            _dir: dir,
        };
        store.reader.allow_partial_reads();
        store.labels_after("");
        store
    }

    fn make_whole_read_due_in(&mut self, wait: Duration) {
        self.reader.partial.as_mut().unwrap().whole_read_due = Instant::now() + wait;
    }

    /// The labels that a read finds after the SQL has run.
    fn labels_after(&mut self, sql: &str) -> Vec<String> {
        self.database.execute_batch(sql).unwrap();
        let runs = self.reader.read(&self.files).unwrap().unwrap().runs;
        let labels = runs.iter().filter_map(|run| run.label.as_deref());
        labels.map(String::from).collect()
    }
}

fn set_label(run_id: &str) -> String {
    format!(
        "UPDATE subagent_runs SET payload_json = json_set(payload_json, '$.label', run_id) WHERE run_id = '{run_id}';"
    )
}

#[test]
fn a_partial_read_sees_unsettled_and_new_runs_and_a_remedy_sees_all() {
    let mut store = LargeStore::new();
    store.make_whole_read_due_in(Duration::from_secs(3600));
    let both = set_label("old-1") + &set_label("live");
    assert_eq!(store.labels_after(&both), ["live"]);
    let spawn =
        r#"INSERT INTO subagent_runs VALUES ('new', 'child-new', 'parent', 3, '{"label": "new"}')"#;
    assert_eq!(store.labels_after(spawn), ["live", "new"]);
    store.reader.suspend_partial_reads();
    assert_eq!(store.labels_after(""), ["old-1", "live", "new"]);
}

#[test]
fn a_read_on_two_threads_never_mixes_two_commits() {
    let LargeStore {
        database,
        files,
        _dir,
        ..
    } = LargeStore::new();
    database.pragma_update(None, "synchronous", "OFF").unwrap();
    let is_over = AtomicBool::new(false);
    let stamps: Vec<BTreeSet<_>> = std::thread::scope(|scope| {
        let is_over = &is_over;
        scope.spawn(move || {
            while !is_over.load(Ordering::Relaxed) {
                let in_every_range =
                    "UPDATE subagent_runs SET created_at = created_at + 1 WHERE rowid % 20 = 0";
                database.execute(in_every_range, []).unwrap();
            }
        });
        let read = |_| {
            let contents = RunReader::default().read(&files).ok().flatten();
            let runs = contents.map(|contents| contents.runs).unwrap_or_default();
            runs.iter()
                .skip(19)
                .step_by(20)
                .map(|run| run.created_at)
                .collect()
        };
        let stamps = (0..20).map(read).collect();
        is_over.store(true, Ordering::Relaxed);
        stamps
    });
    assert!(
        stamps
            .iter()
            .all(|of_read_transaction| of_read_transaction.len() == 1),
        "{stamps:?}"
    );
}

#[test]
fn a_table_without_row_ids_is_read() {
    let mut store = LargeStore::new();
    store.reader.suspend_partial_reads();
    let sql = r#"DROP TABLE subagent_runs;
        CREATE TABLE subagent_runs (run_id PRIMARY KEY, child_session_key, requester_session_key, created_at, payload_json) WITHOUT ROWID;
        INSERT INTO subagent_runs VALUES ('a', 'child', 'parent', 1, '{"label": "only"}')"#;
    assert_eq!(store.labels_after(sql), ["only"]);
}

#[test]
fn a_commit_that_a_partial_read_cannot_explain_is_read_whole_unless_that_was_just_done() {
    let mut store = LargeStore::new();
    store.make_whole_read_due_in(Duration::from_secs(3600));
    assert!(store.labels_after(&set_label("old-1")).is_empty());
    store.make_whole_read_due_in(Duration::ZERO);
    assert_eq!(store.labels_after(&set_label("old-2")), ["old-1", "old-2"]);
}

#[test]
fn a_deleted_run_is_seen_at_once() {
    let mut store = LargeStore::new();
    let swap = r#"DELETE FROM subagent_runs WHERE run_id = 'old-1';
        INSERT INTO subagent_runs VALUES ('new', 'child-new', 'parent', 3, '{"label": "new"}')"#;
    assert_eq!(store.labels_after(swap), ["new"]);
}

#[test]
fn a_whole_read_follows_a_partial_one_without_another_commit() {
    let mut store = LargeStore::new();
    let hidden = set_label("old-1") + "INSERT INTO audit_events VALUES (1)";
    assert!(store.labels_after(&hidden).is_empty());
    let deadline = Instant::now() + Duration::from_secs(60);
    let whole = loop {
        assert!(Instant::now() < deadline);
        match store.reader.read(&store.files).unwrap() {
            Some(contents) => break contents,
            None => std::thread::sleep(Duration::from_millis(50)),
        }
    };
    assert_eq!(whole.runs[1].label.as_deref(), Some("old-1"));
}

fn pointers(value: &Value, prefix: &str) -> Vec<String> {
    value
        .as_object()
        .into_iter()
        .flatten()
        .flat_map(|(key, inner)| {
            [
                vec![format!("{prefix}/{key}")],
                pointers(inner, &format!("{prefix}/{key}")),
            ]
            .concat()
        })
        .collect()
}

fn any_value() -> impl Strategy<Value = Value> {
    let words = [
        "queued",
        "terminal",
        "suspended",
        "in_progress",
        "sessions_yield",
        "error",
        "\u{1b}[2J",
        "",
    ];
    prop_oneof![
        Just(Value::Null),
        Just(json!({})),
        Just(json!([[1], "x"])),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        prop::sample::select(words.to_vec()).prop_map(Value::from),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_value_in_any_field_is_read_and_judged(
        changes in prop::collection::vec((prop::sample::select(pointers(&sample(), "")), any_value()), 0..8),
        at in 0..crate::support::clock::END_OF_TIME,
    ) {
        let mut record = sample();
        for (pointer, value) in changes {
            record.pointer_mut(&pointer).into_iter().for_each(|field| *field = value.clone());
        }
        let run = decoded(&record.to_string());
        prop_assert!(!matches!(run.flaw.as_deref(), Some(Flaw::Unreadable(_))));
        let runs = vec![Arc::new(Run { flaw: None, ..run })];
        prop_assert_eq!(crate::model::judge(Arc::new(Snapshot { runs, ..Snapshot::default() }), &crate::runtimes::openclaw::OpenClawRuntime, at).rows.len(), 1);
    }

    #[test]
    fn a_damaged_record_is_still_one_run(cut in 0..600_usize, junk in "\\PC{0,4}") {
        let record = sample().to_string();
        let cut = record.floor_char_boundary(cut);
        let run = decoded(&[&record[..cut], &junk, &record[cut..]].concat());
        prop_assert_eq!(&*run.run_id, "run");
    }
}

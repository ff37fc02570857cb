//! These tests check what is written. `tests/real` checks how a real gateway takes it.

use proptest::prelude::*;
use rusqlite::params;
use serde_json::{Value, json};

use super::record::RawRecord;
use super::*;
use crate::model::admission::{ACCEPTED, Collected, CollectedStatus};
use crate::model::plan::native::openclaw::RecordEdit;
use crate::runtimes::openclaw::OpenClawStore;
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::runtimes::openclaw::state_db;
use crate::source::{Operator, Store};
use crate::support::home::Home;
use crate::support::js;

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE subagent_runs (run_id TEXT PRIMARY KEY, child_session_key, requester_session_key, created_at, payload_json, novel);
    CREATE TABLE task_runs (task_id TEXT PRIMARY KEY, run_id, runtime, status, delivery_status, notify_policy, created_at,
        started_at, ended_at, last_event_at, cleanup_after, child_session_key, requester_session_key, label, error,
        terminal_outcome, parent_flow_id);
    CREATE TABLE flow_runs (flow_id TEXT PRIMARY KEY, sync_mode, status, revision, ended_at);
    INSERT INTO subagent_runs VALUES ('r', 'agent:main:subagent:r', 'agent:main:main', 1000, '', CAST(x'ff00' AS TEXT));
    INSERT INTO task_runs (task_id, run_id, runtime, status, delivery_status, created_at, child_session_key, error, parent_flow_id)
        VALUES ('t', 'r', 'subagent', 'running', 'failed', 1000, 'agent:main:subagent:r', 'expiry', 'f');
    INSERT INTO flow_runs VALUES ('f', 'task_mirrored', 'running', 3, NULL);";
const ODD_FIELD: &str = r#""odd":{"cut \ud83c":[1e400,0.10,"\udf89"]}"#;

struct TestStore {
    _root: tempfile::TempDir,
    store: OpenClawStore,
    db: Connection,
}

impl TestStore {
    fn with(payload: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        let state_dir = root.path().join("openclaw");
        crate::support::files::create_private_dir(&state_dir.join("state")).unwrap();
        let db = Connection::open(state_db::path(&state_dir)).unwrap();
        db.execute_batch(SCHEMA).unwrap();
        db.execute("UPDATE subagent_runs SET payload_json = ?", [payload])
            .unwrap();
        let store = OpenClawStore::new(&state_dir, &Home::under(root.path()));
        Self {
            _root: root,
            store,
            db,
        }
    }

    fn report(&self) -> Report {
        crate::model::judge(
            self.store.snapshot().unwrap(),
            &crate::runtimes::openclaw::OpenClawRuntime,
            clock::now(),
        )
    }

    fn edit(&self, edits: &[Edit]) -> Vec<RowChange> {
        let mut editor = self.store.lock_out().unwrap();
        let changes = editor.prepare(&self.report(), edits).unwrap();
        assert_eq!(self.store.compare(&changes).unwrap(), RowState::Before);
        editor.commit(&changes).unwrap();
        assert_eq!(self.store.compare(&changes).unwrap(), RowState::After);
        changes
    }

    fn text(&self, sql: &str) -> String {
        self.db.query_row(sql, [], |row| row.get(0)).unwrap()
    }

    fn record(&self) -> Value {
        let json = self
            .text("SELECT payload_json FROM subagent_runs")
            .replace("1e400", "0");
        serde_json::from_str(&js::replace_lone_surrogates(&json)).unwrap()
    }

    fn task(&self) -> String {
        self.text("SELECT concat_ws(' ', task_runs.status, delivery_status, flow_runs.status) FROM task_runs, flow_runs")
    }
}

/// The record of a run that has yielded, with these fields replaced. A null removes a field.
fn payload(fields: Value) -> String {
    let mut record = json!({
        "execution": {"status": "terminal", "startedAt": 1000, "endedAt": 2000},
        "completion": {"required": false},
        "delivery": {"status": "failed"},
        "pauseReason": "sessions_yield",
    });
    record
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    record
        .as_object_mut()
        .unwrap()
        .retain(|_, value| !value.is_null());
    record
        .to_string()
        .replacen('{', &format!("{{{ODD_FIELD},"), 1)
}

fn undelivered() -> String {
    payload(json!({
        "pauseReason": null,
        "expectsCompletionMessage": true,
        "delivery": {"status": "suspended", "attemptCount": 4, "payload": {"task": "t"}},
        "requesterSettleWake": {"status": "pending"},
    }))
}

fn admit(as_collector: bool) -> Edit {
    let record = Collected {
        status: CollectedStatus::Done,
        structured: None,
        schema_error: None,
    };
    RecordEdit::Admit {
        id: "r".into(),
        text: "zeta".into(),
        record: as_collector.then_some(record),
    }
    .into()
}

#[test]
fn an_admit_keeps_what_it_does_not_know_and_is_undone_byte_for_byte() {
    let wrapped = format!(
        r#"{{"parentCompletion":{}}}"#,
        payload(json!({"collect": true}))
    );
    let test = TestStore::with(&wrapped);
    let began = clock::now();
    let changes = test.edit(&[admit(true)]);
    let record = &test.record()["parentCompletion"];
    assert_eq!(record["collectorCompletion"], json!({"status": "done"}));
    assert_eq!(record["completion"]["resultText"], "zeta");
    assert!(record["completion"]["capturedAt"].as_i64() >= Some(began));
    assert!(record.get("pauseReason").is_none());
    assert!(
        test.text("SELECT payload_json FROM subagent_runs")
            .contains(ODD_FIELD)
    );
    assert_eq!(test.task(), "succeeded not_applicable succeeded");
    assert_eq!(test.report().findings.len(), 0);

    let back: Vec<RowChange> = changes.iter().map(RowChange::reversed).collect();
    test.store.lock_out().unwrap().commit(&back).unwrap();
    assert_eq!(test.text("SELECT payload_json FROM subagent_runs"), wrapped);
    assert_eq!(
        test.text("SELECT typeof(novel) || hex(novel) FROM subagent_runs"),
        "textFF00"
    );
    assert_eq!(test.task(), "running failed running");
}

#[test]
fn an_announce_admit_and_a_redrive_open_a_new_window() {
    let yielded = payload(json!({"expectsCompletionMessage": true, "cleanupCompletedAt": 5}));
    for (payload, edit) in [
        (yielded, admit(false)),
        (undelivered(), Edit::RequeueDelivery { id: "r".into() }),
    ] {
        let test = TestStore::with(&payload);
        test.edit(&[edit]);
        let record = test.record();
        let delivery = ["status", "generation", "attemptCount"].map(|key| &record["delivery"][key]);
        assert_eq!(json!(delivery), json!(["pending", 2, 0]));
        assert!(
            record
                .get("cleanupCompletedAt")
                .or(record.get("requesterSettleWake"))
                .is_none()
        );
        assert!(test.task().contains(" pending "));
    }
}

#[test]
fn a_kill_is_final_and_keeps_the_wake() {
    let test = TestStore::with(&payload(json!({
        "collect": true,
        "execution": {"status": "queued"},
        "queuedLaunch": {},
        "killIntent": {"requestedAt": 1},
        "requesterSettleWake": {"status": "pending"},
    })));
    test.edit(&[RecordEdit::Kill { id: "r".into() }.into()]);
    let (record, report) = (test.record(), test.report());
    assert_eq!(record["collectorCompletion"]["status"], "killed");
    assert!(record.get("queuedLaunch").is_none());
    let run = report.run(0);
    assert!(
        run.is_killed()
            && run.openclaw().kill.is_none()
            && run.openclaw().wake.is_some()
            && run.closed_at.is_some()
    );
    assert_eq!(test.task(), "cancelled not_applicable cancelled");
}

#[test]
fn several_edits_of_one_row_are_one_change() {
    let record = json!({"status": "failed", "schemaError": "no"});
    let test = TestStore::with(&payload(
        json!({"collect": true, "collectorCompletion": record}),
    ));
    let accept: Edit = RecordEdit::AcceptFailure { id: "r".into() }.into();
    let changes = test.edit(&[accept.clone(), Edit::Dismiss { id: "r".into() }, accept]);
    assert_eq!(changes.iter().filter(|change| change.key == "r").count(), 1);
    assert_eq!(
        test.record()["collectorCompletion"]["schemaError"],
        format!("no{ACCEPTED}")
    );
    assert_eq!(test.record()["cleanupHandled"], true);
}

#[test]
fn a_deleted_row_closes_its_task_and_can_be_restored() {
    let test = TestStore::with("{broken");
    let changes = test.edit(&[RecordEdit::Delete { id: "r".into() }.into()]);
    assert_eq!(test.report().rows.len(), 0);
    let back: Vec<RowChange> = changes.iter().map(RowChange::reversed).collect();
    test.store.lock_out().unwrap().commit(&back).unwrap();
    assert_eq!(
        test.text("SELECT payload_json FROM subagent_runs"),
        "{broken"
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_wide_table_gets_both_copies_and_only_statuses_that_it_knows() {
    let test = TestStore::with(&undelivered());
    for column in "started_at ended_at outcome_json cleanup_completed_at pause_reason ended_reason announce_retry_count pending_final_delivery".split(' ') {
        test.db.execute_batch(&format!("ALTER TABLE subagent_runs ADD {column}")).unwrap();
    }
    test.db
        .execute_batch(
            "UPDATE subagent_runs SET announce_retry_count = 4, pending_final_delivery = 1",
        )
        .unwrap();
    let copies = "SELECT json_array(announce_retry_count, pending_final_delivery, cleanup_completed_at > 0) FROM subagent_runs";
    test.edit(&[Edit::RequeueDelivery { id: "r".into() }]);
    assert_eq!(test.text(copies), "[0,1,null]");
    test.edit(&[Edit::Dismiss { id: "r".into() }]);
    assert_eq!(test.text(copies), "[null,0,1]");
    assert_eq!(test.task(), "succeeded not_applicable succeeded");
}

#[test]
fn a_row_that_has_changed_stops_the_whole_edit() {
    let test = TestStore::with(&undelivered());
    let mut editor = test.store.lock_out().unwrap();
    let changes = editor
        .prepare(&test.report(), &[Edit::Dismiss { id: "r".into() }])
        .unwrap();
    assert_eq!(changes.last().unwrap().table, "task_runs");
    test.db
        .execute("UPDATE task_runs SET error = ?", params!["newer"])
        .unwrap();
    let error = editor.commit(&changes).unwrap_err();
    assert!(format!("{error:#}").contains("has changed since it was read"));
    assert_eq!(
        test.text("SELECT payload_json FROM subagent_runs"),
        undelivered()
    );
    assert_eq!(test.store.compare(&changes).unwrap(), RowState::Changed);
}

#[test]
fn a_newer_schema_is_never_edited() {
    let test = TestStore::with(&undelivered());
    test.db.pragma_update(None, "user_version", 999).unwrap();
    assert!(
        test.store
            .lock_out()
            .err()
            .unwrap()
            .to_string()
            .contains("never edited")
    );
}

#[test]
fn every_edit_keeps_unknown_fields_inside_the_objects_that_it_resets() {
    let id = || "r".into();
    let outcome = json!({"status": "error", "error": "old", "novel": 1});
    let delivery =
        json!({"status": "suspended", "novel": 2, "requesterDelivery": {"state": "waiting"}});
    let execution = json!({"status": "terminal", "endedAt": 2000, "outcome": outcome});
    let yielded =
        json!({"expectsCompletionMessage": true, "execution": execution, "delivery": delivery});
    let edits = [
        admit(false),
        RecordEdit::Kill { id: id() }.into(),
        Edit::RequeueDelivery { id: id() },
        Edit::Dismiss { id: id() },
    ];
    for edit in edits {
        let test = TestStore::with(&payload(yielded.clone()));
        test.edit(std::slice::from_ref(&edit));
        let record = test.record();
        assert_eq!(record["execution"]["outcome"]["novel"], 1, "{edit:?}");
        assert_eq!(record["delivery"]["novel"], 2, "{edit:?}");
        assert_eq!(
            record["delivery"].get("requesterDelivery"),
            None,
            "{edit:?}"
        );
    }
}

#[test]
fn a_consumed_result_is_never_redriven_and_keeps_its_mark() {
    let consumed = json!({"state": "consumed", "runId": "turn"});
    let test = TestStore::with(&payload(json!({
        "pauseReason": null,
        "expectsCompletionMessage": true,
        "delivery": {"status": "suspended", "requesterDelivery": consumed},
    })));
    let mut editor = test.store.lock_out().unwrap();
    let error = editor.prepare(&test.report(), &[Edit::RequeueDelivery { id: "r".into() }]);
    assert!(format!("{:#}", error.unwrap_err()).contains("already has the result"));
    drop(editor);
    test.edit(&[Edit::Dismiss { id: "r".into() }]);
    assert_eq!(test.record()["delivery"]["requesterDelivery"], consumed);
}

#[test]
fn a_trigger_that_changes_the_row_stops_the_whole_edit() {
    let test = TestStore::with(&undelivered());
    let trigger = "CREATE TRIGGER novel AFTER UPDATE OF payload_json ON subagent_runs
        BEGIN UPDATE subagent_runs SET novel = random(); END";
    test.db.execute_batch(trigger).unwrap();
    let mut editor = test.store.lock_out().unwrap();
    let changes = editor.prepare(&test.report(), &[Edit::Dismiss { id: "r".into() }]);
    let changes = changes.unwrap();
    let error = editor.commit(&changes).unwrap_err();
    assert!(format!("{error:#}").contains("as it was written"));
    assert_eq!(test.store.compare(&changes).unwrap(), RowState::Before);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn changing_a_record_is_changing_its_json(changes in prop::collection::vec(("[ab](\\.[ab])?", prop::option::of("\\PC{0,4}")), 0..8)) {
        let mut record = RawRecord::parse(&format!("{{{ODD_FIELD}}}")).unwrap();
        let mut model = json!({});
        for (path, value) in changes {
            let (outer, inner) = path.split_once('.').map_or((&*path, None), |(outer, inner)| (outer, Some(inner)));
            match (&value, inner) {
                (Some(value), None) => model[outer] = json!(value),
                (Some(value), Some(inner)) if model[outer].is_object() => model[outer][inner] = json!(value),
                (Some(value), Some(inner)) => model[outer] = json!({inner: value}),
                (None, None) => _ = model.as_object_mut().unwrap().remove(outer),
                (None, Some(inner)) => _ = model.get_mut(outer).and_then(Value::as_object_mut).map(|object| object.remove(inner)),
            }
            record.put(&path, value.map(|value| json!(value).to_string()).as_deref());
        }
        let rest = record.json().strip_prefix(&format!("{{{ODD_FIELD}")).unwrap().trim_start_matches(',');
        prop_assert_eq!(serde_json::from_str::<Value>(&format!("{{{rest}")).unwrap(), model);
    }
}

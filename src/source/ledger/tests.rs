use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use rusqlite::Connection;
use serde_json::json;

use super::*;
use crate::model::detail::Detail;
use crate::model::spending::{Period, Spending};
use crate::model::{Run, Snapshot};
use crate::source::{Access, Address, LocalSource, ReadSettings, Source, Store};
use crate::support::clock::{DAY, HOUR, Millis};
use crate::testing::*;
use crate::transcript::lines::LineFile;
use crate::transcript::{Events, claude};

/// Each file in the folder is the transcript of a run. The connection is closed when the first is opened.
struct Folder(Address, Mutex<Option<Connection>>);

impl Store for Folder {
    fn address(&self) -> &Address {
        &self.0
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        let files = std::fs::read_dir(&self.0.dir)?.flatten();
        let runs = files.map(|file| Run {
            is_label_from_task: true,
            label: Some("a private prompt".into()),
            ..announce(file.file_name().to_str().unwrap()).settled(0)
        });
        let runs = runs.map(Arc::new).collect();
        Ok(Arc::new(Snapshot {
            runs,
            context: up(),
        }))
    }

    fn folders_to_watch(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    fn events(&self, run: &Run) -> Result<Option<Events<'_>>> {
        self.1.lock().take();
        let file = LineFile::open(&self.0.dir.join(&*run.id).canonicalize()?)?;
        Ok(file.map(|file| file.into_events(claude::decode)))
    }

    fn detail(&self, _: &Run) -> Result<Detail> {
        Ok(Detail::default())
    }
}

/// Each reply has an id, an age and its output.
fn write(home: &Path, run: &str, replies: &[(&str, Millis, u64)]) {
    let lines = replies.iter().map(|(id, age, output)| {
        let at = jiff::Timestamp::from_millisecond(NOW - age)
            .unwrap()
            .to_string();
        let usage = json!({"input_tokens": 5, "output_tokens": output});
        let message = json!({"role": "assistant", "id": id, "model": "m", "usage": usage});
        format!("{}\n", json!({"timestamp": at, "message": message}))
    });
    std::fs::create_dir_all(home.join("runs")).unwrap();
    std::fs::write(home.join("runs").join(run), String::from_iter(lines)).unwrap();
}

fn spending(home: &Path, has_ledger: bool, from: Option<Millis>) -> Spending {
    spending_beside(None, home, has_ledger, from)
}

fn spending_beside(
    lock: Option<Connection>,
    home: &Path,
    has_ledger: bool,
    from: Option<Millis>,
) -> Spending {
    let settings = ReadSettings {
        ledger: CostLedger {
            path: has_ledger.then(|| home.join("ledger.sqlite")),
            is_recording: true,
            ..CostLedger::default()
        },
        ..ReadSettings::default()
    };
    let store = Arc::new(Folder(
        Address::local("test", &home.join("runs")),
        lock.into(),
    ));
    let period = Period { from, until: NOW };
    LocalSource::new(store, Access::ReadOnly, &settings)
        .spending(period, &mut CountedCalls::default())
        .unwrap()
}

fn output(spending: &Spending) -> u64 {
    let parts = spending.runs.iter().flat_map(|run| &run.parts);
    parts.map(|part| part.usage.output_tokens.unwrap()).sum()
}

#[test]
fn a_cursor_never_changes_an_answer_however_a_file_grows_or_is_rewritten_or_cut() {
    let home = tempfile::tempdir().unwrap();
    let steps: [(&[_], u64); 6] = [
        (&[("a", HOUR, 10)], 10),
        (&[("a", HOUR, 10), ("a", HOUR, 30), ("b", 0, 11)], 41),
        (&[("a", HOUR, 10), ("a", HOUR, 30), ("b", 0, 11)], 41),
        (&[("a", HOUR, 10), ("a", HOUR, 20), ("b", 0, 11)], 31),
        (&[("c", HOUR, 1)], 1),
        (&[], 0),
    ];
    for (replies, expected) in steps {
        write(home.path(), "run", replies);
        let remembered = spending(home.path(), true, None);
        assert_eq!(remembered, spending(home.path(), false, None));
        assert_eq!(output(&remembered), expected);
    }
}

#[test]
fn a_copied_call_counts_once_in_its_own_period_and_outlives_its_file() {
    let home = tempfile::tempdir().unwrap();
    write(home.path(), "first", &[("a", 2 * DAY, 1), ("b", HOUR, 10)]);
    write(
        home.path(),
        "fork",
        &[("a", 2 * DAY, 1), ("b", HOUR, 10), ("c", 0, 100)],
    );
    assert_eq!(output(&spending(home.path(), true, None)), 111);
    assert_eq!(output(&spending(home.path(), true, Some(NOW - DAY))), 110);
    for run in ["first", "fork"] {
        std::fs::remove_file(home.path().join("runs").join(run)).unwrap();
        assert_eq!(output(&spending(home.path(), true, None)), 111);
    }
    let kept = spending(home.path(), true, None);
    assert!(
        kept.runs
            .iter()
            .all(|run| run.is_deleted && run.facts.label.is_none())
    );
    assert_eq!(&*kept.runs[0].session, MAIN);
}

#[test]
fn a_ledger_that_is_locked_while_it_is_loaded_loses_nothing() {
    let home = tempfile::tempdir().unwrap();
    let (run, other_file) = (home.path().join("runs/run"), home.path().join("other"));
    write(home.path(), "run", &[("a", HOUR, 1)]);
    spending(home.path(), true, None);
    // The run goes on in another file, so only the ledger still has its first call.
    write(home.path(), "run", &[("b", HOUR, 10)]);
    std::fs::rename(&run, &other_file).unwrap();
    std::os::unix::fs::symlink(other_file, run).unwrap();

    let lock = Connection::open(home.path().join("ledger.sqlite")).unwrap();
    lock.execute_batch("BEGIN EXCLUSIVE").unwrap();
    let locked_out = spending_beside(Some(lock), home.path(), true, None);
    assert!(locked_out.warnings[0].contains("locked"));
    assert_eq!(output(&spending(home.path(), true, None)), 11);
}

#[test]
fn each_version_of_the_ledger_is_read() {
    let facts = r#"{"id":"a","label":"x","project":null,"session":"s","parent":"p","created_at":1,"end":[2,"cut-off"]}"#;
    let version_1 = r#"'{"cursor":{"position":9,"fingerprint":1,"end":9,"written_at":5},"files":["/a"],
        "calls":[{"key":7,"at":1000,"model":"m","reported_cost":0.5,
            "tokens":{"input":1,"cache_read":2,"cache_write":3,"cache_write_1h":0,"output":4}}],
        "reported":[0.0,0],"has_unreadable_event":false}'"#;
    let version_2 = "'{}', x'0101016d0107d00f010203000401000000000000e03f00'";
    for (version, more_columns, values) in [(1, "", version_1), (2, ", calls", version_2)] {
        let home = tempfile::tempdir().unwrap();
        std::fs::create_dir(home.path().join("runs")).unwrap();
        let source = Address::local("test", &home.path().join("runs"));
        let file = Connection::open(home.path().join("ledger.sqlite")).unwrap();
        file.execute_batch(&format!(
            "CREATE TABLE accounts (source, run, facts, account{more_columns});
             INSERT INTO accounts VALUES ('{source}', 'a', '{facts}', {values});
             PRAGMA user_version = {version}"
        ))
        .unwrap();
        let run = spending(home.path(), true, None).runs.remove(0);
        let part = &run.parts[0];
        assert_eq!(
            (part.usage.tokens(), part.usage.cost_usd),
            (Some(10), Some(0.5))
        );
        assert_eq!((run.facts.name(), part.model.as_deref()), ("x", Some("m")));
    }
}

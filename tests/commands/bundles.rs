//! Bundles: what they hold, what they never hold, and what happens to one from a stranger.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::Path;

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::homes::SavedHome;
use crate::stores;
use crate::user::{Done, User};

const MARKER: &str = "zqmarkerqz";
const STATE: &str = "unstrand-bundle/source-1/state.json";

type Files = BTreeMap<String, String>;

fn bundle_path(user: &User) -> String {
    let path = user.home.path().join("case.tar.gz");
    path.to_str().unwrap().into()
}

fn write_bundle(user: &User, args: &[&str]) -> Done {
    user.run(&[&["bundle", "-o", &bundle_path(user)], args].concat())
}

/// Runs a command on `author`'s bundle, as somebody who has no store.
fn on_bundle(author: &User, args: &[&str]) -> Done {
    User::without_openclaw().run(&[args, &["--bundle", &bundle_path(author)]].concat())
}

fn unpack(user: &User) -> Files {
    let file = fs::File::open(bundle_path(user)).unwrap();
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(file));
    let mut files = Files::new();
    for entry in archive.entries().unwrap() {
        let mut entry = entry.unwrap();
        let name = entry.path().unwrap().display().to_string();
        entry
            .read_to_string(files.entry(name).or_default())
            .unwrap();
    }
    files
}

fn pack(user: &User, files: &Files) {
    let file = fs::File::create(bundle_path(user)).unwrap();
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(
        file,
        flate2::Compression::fast(),
    ));
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(text.len() as u64);
        header.set_cksum();
        archive.append(&header, text.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap();
}

#[track_caller]
fn assert_absent(files: &Files, private: &str) {
    for (name, text) in files {
        if let Some(at) = text.find(private) {
            panic!(
                "{name} has {private:?}: {}",
                &text[text.floor_char_boundary(at.saturating_sub(200))..at]
            );
        }
    }
}

/// Bundles every run of a real store, as of the store's time.
fn bundle_everything(user: &User, store: &str, flags: &[&str]) -> Done {
    let at = stores::captured_at(store).to_string();
    let list = user.run(&["list", "--json", "--at", &at]).exits(0).json();
    let runs = list["runs"].as_array().unwrap().iter();
    let ids: Vec<&str> = runs.map(|run| run["id"].as_str().unwrap()).collect();
    write_bundle(user, &[&["--at", &at], flags, &["--"], &ids].concat()).exits(0)
}

/// What must be the same in a store and in its bundle.
fn gist_of_findings(audit: &Value) -> Vec<Value> {
    let gist = |it: &Value| {
        let recovery = &it["recovery"];
        json!([
            it["id"],
            it["code"],
            it["verdict"],
            it["since"],
            it["blocks"],
            recovery["action"],
            recovery["needs"]
        ])
    };
    audit["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(gist)
        .collect()
}

#[test]
fn without_a_file_name_each_bundle_gets_a_new_one() {
    let user = User::with_store("2026.9.6-busy");
    let folder = tempfile::tempdir().unwrap();
    for _ in 0..2 {
        let mut command = user.command(&["bundle", "build"]);
        assert!(
            command
                .current_dir(&folder)
                .output()
                .unwrap()
                .status
                .success()
        );
    }
    let files = Vec::from_iter(fs::read_dir(&folder).unwrap().flatten());
    assert_eq!(files.len(), 2);
    let file = files[0].path();
    User::without_openclaw()
        .run(&["list", "--bundle", file.to_str().unwrap()])
        .exits(0);
}

#[test]
fn every_real_store_gives_the_same_findings_from_its_bundle() {
    let mut findings = 0;
    for folder in fs::read_dir("tests/stores").unwrap() {
        let folder = folder.unwrap();
        let store = folder.file_name().into_string().unwrap();
        if !folder.path().is_dir() {
            continue;
        }
        let user = User::with_store(&store);
        let written = bundle_everything(&user, &store, &[]);
        assert!(!written.err.contains("another finding"), "{written:?}");
        let at = stores::captured_at(&store).to_string();
        let original = user.run(&["audit", "--json", "--at", &at]);
        let bundled = on_bundle(&user, &["audit", "--json"]).exits(original.status);
        let original = gist_of_findings(&original.json());
        assert_eq!(gist_of_findings(&bundled.json()), original, "{store}");
        findings += original.len();
    }
    assert!(findings > 20, "{findings}");
}

#[test]
fn every_home_of_an_agents_cli_gives_the_same_findings_from_its_bundle_and_no_text() {
    // An id that is not a UUID is replaced, so the findings are compared without their ids.
    let gist = |audit: &Value| {
        let findings = audit["findings"].as_array().unwrap().iter();
        let mut gists: Vec<_> = findings
            .map(|it| format!("{} {} {}", it["code"], it["verdict"], it["since"]))
            .collect();
        gists.sort();
        gists
    };
    let mut findings = 0;
    for program in ["codex", "claude-code", "hermes"] {
        for name in stores::home_names(program) {
            let home = SavedHome::restore(program, &name);
            let list = home.run(&["list", "--json"]).exits(0).json();
            let sessions = list["sessions"].as_array().unwrap().iter();
            let keys: Vec<_> = sessions.map(|it| it["key"].as_str().unwrap()).collect();
            home.run(&[&["bundle", "-o", &bundle_path(&home.user)], &keys[..]].concat())
                .exits(0);
            let files = unpack(&home.user);
            for private in [
                "RESULT-",
                "/home/user",
                home.user.home.path().to_str().unwrap(),
            ] {
                assert_absent(&files, private);
            }
            let original = gist(&home.run(&["audit", "--json"]).json());
            let bundled = on_bundle(&home.user, &["audit", "--json"]).json();
            assert_eq!(gist(&bundled), original, "{program}/{name}");
            findings += original.len();

            // Some rules first wait for a few minutes.
            let later = (home.truth["capturedAtMs"].as_i64().unwrap() + 600_000).to_string();
            let audit = ["audit", "--json", "--at", &later];
            let bundled = on_bundle(&home.user, &audit).json();
            assert_eq!(
                gist(&bundled),
                gist(&home.user.run(&audit).json()),
                "{program}/{name}, later"
            );
        }
    }
    assert!(findings > 5, "{findings}");
}

#[test]
fn an_audit_names_the_remedy_and_prints_no_command_that_a_bundle_would_refuse() {
    let user = User::new();
    write_bundle(&user, &["storage-review"]).exits(0);
    let audit = on_bundle(&user, &["audit"]).says("The remedy is `admit`, on the machine");
    assert!(!audit.out.contains("$ unstrand"), "{audit:?}");
}

#[test]
fn one_run_brings_its_relatives_and_its_journal_and_no_other_session() {
    let user = User::new();
    user.run(&[
        "kill",
        "smoke-tests",
        "--stage",
        "--yes",
        "--reason",
        "why not",
    ])
    .exits(0);
    user.run(&["kill", "api-review", "--yes"]).exits(0);
    let lead = user.show("release-lead");
    write_bundle(&user, &["smoke-tests"])
        .exits(0)
        .says("smoke-tests is label-");

    let shown = on_bundle(&user, &["show", lead["id"].as_str().unwrap(), "--json"])
        .exits(0)
        .json();
    assert_eq!(shown["finding"]["code"], lead["finding"]["code"]);
    assert!(shown["label"].as_str().unwrap().starts_with("label-"));
    let files = unpack(&user);
    assert_absent(&files, user.show("api-review")["id"].as_str().unwrap());
    assert_absent(&files, "why not");
    let journal = on_bundle(&user, &["journal", "--json"]).exits(0).json();
    assert_eq!(journal["entries"].as_array().unwrap().len(), 1);
    assert!(files["unstrand-bundle/source-1/doctor.json"].contains("collector-yielded"));
    assert!(files["unstrand-bundle/source-1/timelines.json"].contains("yielded"));
}

/// Appends the marker to every string that `is_kept` does not spare, also inside JSON.
fn plant_in_json(value: &mut Value, key: &str, is_kept: fn(&str) -> bool) {
    match value {
        Value::String(text) if !is_kept(key) => text.push_str(MARKER),
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| plant_in_json(item, key, is_kept)),
        Value::Object(fields) => {
            fields
                .iter_mut()
                .for_each(|(key, field)| plant_in_json(field, key, is_kept));
            fields.insert(format!("new{MARKER}"), MARKER.into());
        }
        _ => {}
    }
}

fn plant_in_database(path: &Path, is_kept: fn(&str) -> bool) {
    let database = Connection::open(path).unwrap();
    database.execute_batch("BEGIN").unwrap();
    let sql = "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'";
    let mut query = database.prepare(sql).unwrap();
    let columns = query
        .query_map([], |row| <(String, String)>::try_from(row))
        .unwrap();
    for (table, column) in columns.map(Result::unwrap).collect::<Vec<_>>() {
        let sql = format!(
            r#"SELECT DISTINCT "{column}" FROM "{table}" WHERE typeof("{column}") = 'text'"#
        );
        let mut query = database.prepare(&sql).unwrap();
        let texts = query.query_map([], |row| row.get::<_, String>(0)).unwrap();
        let update = format!(r#"UPDATE "{table}" SET "{column}" = ? WHERE "{column}" = ?"#);
        for old in texts.map(Result::unwrap).collect::<Vec<_>>() {
            let json = serde_json::from_str(&old)
                .ok()
                .filter(|it: &Value| it.is_object() || it.is_array());
            let mut value = json.unwrap_or(old.clone().into());
            plant_in_json(&mut value, &column, is_kept);
            let new = value
                .as_str()
                .map_or_else(|| value.to_string(), String::from);
            database.execute(&update, [&new, &old]).unwrap();
        }
    }
    database.execute_batch("COMMIT").unwrap();
}

fn plant(user: &User, is_kept: fn(&str) -> bool) {
    for path in stores::files(&user.state_dir()) {
        if path
            .extension()
            .is_some_and(|extension| extension == "sqlite")
        {
            plant_in_database(&path, is_kept);
        } else if path.ends_with("runs.json") {
            let mut runs: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
            for run in runs["runs"].as_object_mut().unwrap().values_mut() {
                plant_in_json(run, "", is_kept);
            }
            fs::write(path, runs.to_string()).unwrap();
        }
    }
}

/// With these fields unchanged, the runs keep their states and their transcripts.
fn is_state_word(key: &str) -> bool {
    let key = key.to_lowercase();
    let endings = [
        "status",
        "state",
        "type",
        "role",
        "kind",
        "runtime",
        "disposition",
        "pausereason",
        "endedreason",
    ];
    endings.iter().any(|ending| key.ends_with(ending))
}

#[test]
fn no_marker_in_any_text_field_of_a_real_store_reaches_its_bundle() {
    let choices: [fn(&str) -> bool; 2] = [is_state_word, |key| key == "role"];
    for store in [
        "2026.5.28-basic",
        "2026.6.1-handoff-pending",
        "2026.9.2-aged",
        "2026.9.6-busy",
    ] {
        for is_kept in choices {
            let user = User::with_store(store);
            plant(&user, is_kept);
            bundle_everything(&user, store, &[]);
            let files = unpack(&user);
            assert_absent(&files, MARKER);
            assert_absent(&files, user.home.path().to_str().unwrap());

            // This shows that the markers were read, and that only the redaction kept them out.
            bundle_everything(&user, store, &["--include-text"]);
            assert!(unpack(&user)[STATE].matches(MARKER).count() > 5, "{store}");
        }
    }
}

#[test]
fn text_is_kept_on_request_and_secrets_never_are() {
    let user = User::new();
    let config = json!({
        "gateway": {"auth": {"mode": "token", "token": "correct horse"}},
        "channels": {"chat": {"botToken": "battery staple"}},
    });
    fs::write(user.state_dir().join("openclaw.json"), config.to_string()).unwrap();
    fs::write(user.state_dir().join(".env"), "MODEL_API_KEY=purple-monkey").unwrap();
    let task = "Use correct horse, battery staple, purple-monkey and sk-test-0000FAKE0000 today.";
    user.rewrite(
        "api-review",
        &format!("json_set(payload_json, '$.task', '{task}', '$.novel', 'new field')"),
    );
    write_bundle(&user, &["api-review", "--include-text"]).exits(0);

    let files = unpack(&user);
    for private in [
        "correct horse",
        "battery staple",
        "purple-monkey",
        "0000FAKE0000",
        "new field",
    ] {
        assert_absent(&files, private);
    }
    let shown = on_bundle(&user, &["show", "api-review"]).exits(0);
    shown.says("Use [secret], [secret], [secret] and [secret] today.");
}

#[test]
fn a_journal_entry_keeps_its_action_and_its_finding_and_loses_its_answer() {
    let user = User::new();
    let admit = ["admit", "api-review", "--yes", "--result", MARKER];
    user.run(&[&admit[..], &["--reason", MARKER]].concat())
        .exits(0);
    write_bundle(&user, &["api-review"]).exits(0);
    let files = unpack(&user);
    assert_absent(&files, MARKER);
    assert_absent(&files, user.home.path().to_str().unwrap());

    let original = &user.journal()[0];
    let bundled = &on_bundle(&user, &["journal", "--json"]).exits(0).json()["entries"][0];
    for pointer in [
        "/id",
        "/results/0/action",
        "/results/0/runId",
        "/results/0/answer/origin",
        "/results/0/finding",
        "/results/0/touches/0/change",
        "/results/0/status",
    ] {
        assert_eq!(
            bundled.pointer(pointer).unwrap(),
            original.pointer(pointer).unwrap()
        );
    }
}

#[test]
fn a_run_brings_its_session_with_its_usage_and_without_its_text() {
    let store = "2026.9.6-busy";
    let user = User::with_store(store);
    let at = stores::captured_at(store).to_string();
    let list = user.run(&["list", "--usage", "--json", "--at", &at]).json();
    let key = "agent:main:main";
    let mut sessions = list["sessions"].as_array().unwrap().iter();
    let session = sessions.find(|session| session["key"] == key).unwrap();
    assert!(session["usage"]["outputTokens"].as_u64().unwrap() > 0);

    write_bundle(&user, &["build", "--include-text", "--at", &at]).exits(0);
    let bundled = on_bundle(&user, &["list", "--usage", "--json"]).json();
    assert_eq!(bundled["sessions"][0]["usage"], session["usage"]);
    on_bundle(&user, &["show", key]).says("the bundle has no text");

    write_bundle(&user, &[key, "--at", &at]).exits(0);
    let bundled = on_bundle(&user, &["list", "--json"]).json();
    assert_eq!(bundled["runs"].as_array().unwrap().len(), 9);
    assert_absent(&unpack(&user), "mock");
}

#[test]
fn a_bundle_is_read_only_and_leaves_no_file() {
    let author = User::new();
    write_bundle(&author, &["api-review", "--include-text"]).exits(0);
    let reader = User::without_openclaw();
    let path = bundle_path(&author);
    let run = |args: &[&str]| reader.run(&[args, &["--bundle", &path]].concat());

    run(&["list"]).exits(0).says("api-review");
    run(&["admit", "api-review", "--yes"])
        .exits(1)
        .says("read-only");
    run(&["ack", "--all"]).exits(1).says("read-only");
    run(&["watch", "--once"]).exits(0);
    run(&["list", "--state-dir", "elsewhere"])
        .exits(2)
        .says("--state-dir");
    reader
        .open(&["--bundle", &path])
        .shows("api-review")
        .shows("read-only")
        .press("q")
        .exits(0);
    assert_eq!(stores::files(reader.home.path()), [] as [&Path; 0]);
}

#[test]
fn a_strangers_bundle_is_checked_and_its_text_stays_text() {
    let user = User::new();
    write_bundle(&user, &["api-review", "--include-text"]).exits(0);
    let good = unpack(&user);
    let audit_with = |name: &str, text: String| {
        let mut files = good.clone();
        files.insert(name.into(), text);
        pack(&user, &files);
        on_bundle(&user, &["audit"])
    };

    let escapes = good[STATE].replace("api-review", r"\u001b[2J\u202e");
    let shown = audit_with(STATE, escapes).exits(1);
    assert!(shown.out.contains("[2J") && !shown.out.contains(['\x1b', '\u{202e}']));

    let outside = user.home.path().join("outside");
    audit_with(outside.to_str().unwrap(), "text".into()).exits(1);
    assert!(!outside.exists());

    let manifest = "unstrand-bundle/manifest.json";
    audit_with(manifest, r#"{"version": 3}"#.into())
        .exits(2)
        .says("upgrade unstrand");
    audit_with(STATE, "[".repeat(100_000))
        .exits(2)
        .says("damaged");
    let huge_time = good[STATE].replace(r#""created_at":1"#, r#""created_at":-9000001"#);
    audit_with(STATE, huge_time).exits(2).says("too large");
    audit_with("padding", " ".repeat(33 << 20))
        .exits(2)
        .says("limit of 32 MiB");

    fs::write(bundle_path(&user), "not a bundle").unwrap();
    on_bundle(&user, &["list"]).exits(2).says("gzip");
}

#[test]
fn a_bundle_replaces_no_link_and_creates_no_directory() {
    let user = User::new();
    let link = user.home.path().join("link");
    std::os::unix::fs::symlink("elsewhere", &link).unwrap();
    user.run(&["bundle", "api-review", "-o", link.to_str().unwrap()])
        .exits(2)
        .says("not a regular file");
    assert!(link.is_symlink());

    let missing = user.home.path().join("missing");
    let file = missing.join("case.tar.gz");
    user.run(&["bundle", "api-review", "-o", file.to_str().unwrap()])
        .exits(2)
        .says("its directory does not exist");
    assert!(!missing.exists());
}

#[test]
fn a_bundle_has_the_model_calls_of_its_run() {
    let user = User::with_store("2026.9.6-busy");
    let id = user.show("poll-status")["id"].take();
    let args = ["trace", id.as_str().unwrap(), "--json"];
    write_bundle(&user, &["poll-status"]).exits(0);
    let model_spans = |trace: Value| {
        let spans = trace["spans"].as_array().unwrap().iter();
        spans.filter(|span| span["kind"] == "model").count()
    };
    let in_store = model_spans(user.run(&args).json());
    assert!(in_store > 0);
    assert_eq!(model_spans(on_bundle(&user, &args).json()), in_store);
}

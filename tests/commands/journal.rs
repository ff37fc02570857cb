//! The journal: its order, its index, its backups, and entries that were cut off.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::user::{Done, User};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

fn own_dir(user: &User) -> PathBuf {
    user.home.path().join(".local/state/unstrand")
}

/// Every file below a folder, with its content.
fn files_below(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for file in fs::read_dir(folder).unwrap() {
        let path = file.unwrap().path();
        if path.is_dir() {
            files.extend(files_below(&path));
        } else {
            files.insert(path.clone(), fs::read(path).unwrap());
        }
    }
    files
}

/// Runs a command with `--yes`, and returns its journal entry.
fn remedy(user: &User, args: &[&str]) -> Value {
    let done = user.run(&[args, &["--yes", "--json"]].concat()).exits(0);
    done.json()["entries"][0].clone()
}

fn file_of(user: &User, entry: &Value) -> PathBuf {
    let name = format!("journal/{}.json", entry["id"].as_str().unwrap());
    let mut paths = files_below(&own_dir(user)).into_keys();
    paths.find(|path| path.ends_with(&name)).unwrap()
}

/// Replaces a file in one step, as every release does.
fn replace_in(path: &Path, old: &str, new: &str) {
    let text = fs::read_to_string(path).unwrap();
    assert!(text.contains(old), "{text}");
    let draft = path.with_extension("draft");
    fs::write(&draft, text.replace(old, new)).unwrap();
    fs::rename(draft, path).unwrap();
}

fn mark_as_cut_off(user: &User, entry: &Value) {
    replace_in(
        &file_of(user, entry),
        r#""status":"done""#,
        r#""status":"started""#,
    );
}

#[test]
fn no_read_and_no_dry_run_writes_a_file() {
    let user = User::new();
    remedy(&user, &["kill", "synthesis", "--stage"]);
    mark_as_cut_off(&user, &remedy(&user, &["kill", "api-review"]));
    let before = files_below(&own_dir(&user));

    user.run(&["journal"]).exits(0).says("was cut off");
    user.run(&["--read-only", "journal"])
        .exits(0)
        .says("was cut off");
    user.run(&["undo", "--dry-run"]).exits(0).says("api-review");
    user.run(&["apply", "--dry-run"]).exits(0).says("synthesis");
    user.run(&["--read-only", "apply", "--yes"]).exits(1);
    user.run(&["kill", "storage-review", "--dry-run"]).exits(0);
    assert!(files_below(&own_dir(&user)) == before);
}

#[test]
fn an_entry_names_the_finding_that_it_treated_and_reaches_the_log() {
    let user = User::new();
    let findings = user.findings();
    let finding = findings
        .iter()
        .find(|it| it["label"] == "api-review")
        .unwrap();
    let entry = remedy(&user, &["admit", "api-review", "--result", "private words"]);
    for field in ["code", "id", "since"] {
        assert_eq!(entry["results"][0]["finding"][field], finding[field]);
    }

    let logs = files_below(&own_dir(&user).join("logs"));
    let log = String::from_utf8(logs.into_values().flatten().collect()).unwrap();
    assert!(log.contains(entry["id"].as_str().unwrap()), "{log}");
    assert!(
        log.contains("admit: done") && !log.contains("private words"),
        "{log}"
    );
}

#[test]
fn undo_takes_back_the_last_entry_after_the_clock_was_set_back() {
    let user = User::new();
    let other = User::new();
    let other_dir = other.state_dir();
    let own_dir = user.state_dir();
    let on_other = ["--state-dir", other_dir.to_str().unwrap()];
    let on_both = [on_other, ["--state-dir", own_dir.to_str().unwrap()]].concat();

    let first = remedy(&user, &["kill", "api-review"]);
    let tomorrow = first["at"].as_i64().unwrap() + DAY.as_millis() as i64;
    let path = file_of(&user, &first);
    replace_in(
        &path,
        &format!(r#""at":{}"#, first["at"]),
        &format!(r#""at":{tomorrow}"#),
    );
    replace_in(
        &path,
        first["id"].as_str().unwrap(),
        "29991231-235959000-aaaaaa",
    );
    fs::rename(&path, path.with_file_name("29991231-235959000-aaaaaa.json")).unwrap();
    let second = remedy(&user, &["kill", "storage-review"]);
    let third = remedy(&user, &[&["kill", "synthesis"], &on_other[..]].concat());

    let undo = [&["undo"], &on_both[..]].concat();
    assert_eq!(remedy(&user, &undo)["undoes"], third["id"]);
    assert_eq!(remedy(&user, &undo)["undoes"], second["id"]);
    assert_eq!(remedy(&user, &undo)["undoes"], "29991231-235959000-aaaaaa");
}

#[test]
fn a_remedy_and_apply_do_not_read_the_entries_that_are_finished() {
    let user = User::new();
    let finished = remedy(&user, &["kill", "api-review"]);
    fs::write(file_of(&user, &finished), "unreadable").unwrap();

    user.run(&["apply", "--yes"])
        .exits(0)
        .says("Nothing is staged");
    remedy(&user, &["kill", "storage-review", "--stage"]);
    assert_eq!(remedy(&user, &["apply"])["results"][0]["status"], "done");
    user.run(&["journal"]).exits(2).says("damaged");
}

#[test]
fn an_entry_from_a_release_that_keeps_no_index_is_still_applied() {
    let user = User::new();
    let staged = file_of(&user, &remedy(&user, &["kill", "api-review", "--stage"]));
    let aside = user.home.path().join("aside");
    fs::rename(&staged, &aside).unwrap();
    user.run(&["apply", "--yes"]).says("Nothing is staged");

    fs::rename(&aside, &staged).unwrap();
    user.run(&["apply", "--yes"])
        .exits(0)
        .says("done: kill api-review");
}

#[test]
fn an_apply_that_was_cut_off_after_its_commit_leaves_nothing_staged() {
    let user = User::new();
    let staged = file_of(&user, &remedy(&user, &["kill", "api-review", "--stage"]));
    let while_staged = fs::read(&staged).unwrap();
    let applied = remedy(&user, &["apply"]);
    fs::write(&staged, while_staged).unwrap();
    mark_as_cut_off(&user, &applied);

    assert_eq!(user.journal()[0]["results"][0]["status"], "closed");
    for flag in ["--dry-run", "--yes"] {
        user.run(&["apply", flag])
            .exits(0)
            .says("Nothing is staged");
    }
    assert!(
        fs::read_to_string(staged)
            .unwrap()
            .contains(r#""status":"closed""#)
    );
}

#[test]
fn an_admit_that_a_staged_kill_would_drop_is_refused_by_name() {
    let user = User::new();
    let lead = user.show("release-lead")["sessionKey"].clone();
    let lead = lead.as_str().unwrap();
    user.sql(&format!(
        "UPDATE subagent_runs SET requester_session_key = '{lead}', controller_session_key = '{lead}',
            payload_json = json_set(payload_json, '$.requesterSessionKey', '{lead}', '$.controllerSessionKey', '{lead}')
        WHERE payload_json ->> 'label' = 'api-review'"
    ));
    remedy(&user, &["kill", "release-lead", "--stage"]);
    remedy(&user, &["admit", "api-review", "--result", "42", "--stage"]);
    let applied = user.run(&["apply", "--yes"]).exits(1);
    applied
        .says("done: kill release-lead")
        .says("refused: admit api-review");
}

#[test]
fn a_staged_kill_that_another_one_covers_is_done_with_it() {
    let user = User::new();
    remedy(&user, &["kill", "smoke-tests", "--stage"]);
    remedy(&user, &["kill", "release-lead", "--stage"]);
    user.run(&["apply", "--yes"])
        .exits(0)
        .says("done: kill smoke-tests");
}

#[test]
fn any_command_removes_a_whole_backup_of_an_earlier_release_after_seven_days() {
    let user = User::new();
    let entry = remedy(&user, &["kill", "api-review"]);
    let journal = PathBuf::from(entry["backup"].as_str().unwrap());
    let folder = journal.ancestors().nth(2).unwrap().join("backups");
    fs::create_dir(&folder).unwrap();
    let backups = [
        ("old.sqlite", 8),
        ("old.partial", 8),
        ("20200101-000000000-abcdef.sqlite", 0),
        ("new.sqlite", 6),
    ];
    for (name, days) in backups {
        let file = fs::File::create(folder.join(name)).unwrap();
        file.set_modified(SystemTime::now() - DAY * days).unwrap();
    }
    let kept = || backups.map(|(name, _)| folder.join(name).exists());
    user.run(&["list", "--read-only"]).exits(0);
    assert_eq!(kept(), [true; 4]);
    user.run(&["list"]).exits(0);
    assert_eq!(kept(), [false, false, false, true]);
}

#[test]
fn the_limit_of_a_remedy_counts_descendants() {
    let user = User::new();
    user.multiply("smoke-tests", 2000, "requester_session_key");
    let refused = user.run(&["kill", "release-lead", "--yes"]).exits(1);
    refused.says("over the limit of 2000");
    assert!(user.journal().is_empty());
}

#[test]
fn the_printed_commands_work_for_any_id() {
    for id in ["run 1;true", "--yes", "a\x1b[2J\u{202e}'b"] {
        let user = User::new();
        user.sql(&format!(
            "UPDATE subagent_runs SET run_id = '{0}', payload_json = json_set(payload_json, '$.runId', '{0}', '$.taskRunId', '{0}')
            WHERE payload_json ->> 'label' = 'api-review'",
            id.replace('\'', "''")
        ));
        let run_printed = |command: &str, flag: &str| {
            let command = command.replacen("unstrand ", "", 1).replacen(' ', flag, 1);
            let script = format!("exec \"$1\" {command};");
            Done::of(&mut user.limited(&script, &[]))
        };
        let audit = user.run(&["audit"]).out;
        let mut lines = audit
            .lines()
            .skip_while(|line| !line.contains("api-review"));
        let admit = lines
            .find_map(|line| line.trim().strip_prefix("$ "))
            .unwrap();
        let admitted = run_printed(admit, " --yes ").exits(0).out;

        let hint = admitted
            .lines()
            .find(|line| line.contains("parent not yet told"))
            .unwrap();
        let resume = hint.split('`').nth(1).unwrap();
        run_printed(resume, " --dry-run ").says("cannot resume api-review");
        run_printed(next_command(&admitted), " --dry-run ").says("cannot resume api-review");
    }
}

fn next_command(output: &str) -> &str {
    let mut lines = output.lines();
    lines.find_map(|line| line.strip_prefix("Next: ")).unwrap()
}

#[test]
fn the_next_command_names_a_store_that_is_not_the_default() {
    let owner = User::new();
    let operator = User::without_openclaw();
    let store = owner.state_dir().display().to_string();
    let stage = ["admit", "storage-review", "--stage", "--yes", "--state-dir"];
    let staged = operator.run(&[&stage[..], &[&store]].concat()).exits(0);
    let run_next = |output: &str| {
        let words = Vec::from_iter(next_command(output).split(' ').skip(1));
        operator.run(&[&words[..], &["--yes"]].concat())
    };
    let applied = run_next(&staged.out).exits(0);
    assert_eq!(owner.show("storage-review")["surfaces"]["wait"], "done");
    run_next(&applied.out).says("cannot resume storage-review");
}

#[test]
fn kill_all_says_that_it_leaves_healthy_runs_alone() {
    let user = User::new();
    let done = user.run(&["kill", "--all", "--filter", "no-such-label", "--yes"]);
    done.exits(0)
        .says("only the runs whose finding recommends `kill`");
}

//! Codex, on the homes that the real program wrote. A lock that the test holds makes a thread live.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::homes::SavedHome;
use crate::stores;
use crate::user::Done;

const MINUTE: i64 = 60_000;

struct CodexHome(SavedHome);

impl CodexHome {
    fn restore(name: &str) -> Self {
        Self(SavedHome::restore("codex", name))
    }

    fn dir(&self) -> PathBuf {
        self.0.user.home.path().join(".codex")
    }

    fn list(&self) -> Value {
        self.0.run(&["list", "--json", "--usage"]).exits(0).json()
    }

    fn id(&self, label: &str) -> String {
        match label {
            "top" => self.list()["sessions"][0]["key"].as_str().unwrap().into(),
            _ => self.0.id(label).into(),
        }
    }

    fn run(&self, label: &str) -> Value {
        let list = self.list();
        let mut runs = list["runs"].as_array().unwrap().iter();
        let id = self.0.id(label);
        runs.find(|run| run["id"] == id).unwrap().clone()
    }

    fn rollout(&self, label: &str) -> PathBuf {
        let id = self.id(label);
        let mut files = stores::files(&self.dir().join("sessions")).into_iter();
        let is_own = |file: &PathBuf| file.to_string_lossy().contains(&id);
        files.find(is_own).unwrap()
    }

    fn rewrite(&self, label: &str, change: impl FnOnce(String) -> String) {
        let path = self.rollout(label);
        fs::write(&path, change(fs::read_to_string(&path).unwrap())).unwrap();
    }

    /// Adds a line from the moment when the home was saved.
    fn append(&self, label: &str, kind: &str, payload: Value) {
        let at = jiff::Timestamp::from_millisecond(self.saved_at()).unwrap();
        let line = json!({"timestamp": at.to_string(), "type": kind, "payload": payload});
        let file = File::options().append(true).open(self.rollout(label));
        writeln!(file.unwrap(), "{line}").unwrap();
    }

    fn lock(&self, label: &str) -> File {
        let folder = self.dir().join("thread-writer-locks");
        fs::create_dir_all(&folder).unwrap();
        let file = File::create(folder.join(self.id(label) + ".lock")).unwrap();
        file.lock().unwrap();
        file
    }

    fn saved_at(&self) -> i64 {
        self.0.truth["capturedAtMs"].as_i64().unwrap()
    }

    fn codes_after(&self, wait: i64) -> Vec<String> {
        let at = (self.saved_at() + wait).to_string();
        let audit = self.0.user.run(&["audit", "--json", "--at", &at]).json();
        let findings = audit["findings"].as_array().unwrap().iter();
        let mut codes = Vec::from_iter(findings.map(|it| it["code"].as_str().unwrap().into()));
        codes.sort();
        codes
    }

    /// Each finding as `label code`.
    fn findings(&self) -> Vec<String> {
        let found = self.0.findings().into_iter();
        Vec::from_iter(found.map(|(label, code)| format!("{label} {code}")))
    }
}

#[test]
fn every_home_has_its_true_values_and_findings() {
    for name in stores::home_names("codex") {
        let expected: &[&str] = match name.as_str() {
            "crashed" => &["larch result-lost", "maple ghost", "nutmeg ghost"],
            "exec-exits" => &["kapok ghost"],
            "nested" => &["yew result-lost"],
            "never-woken" => &["ginkgo result-lost"],
            "never-woken-v1" => &["juniper parent-not-run"],
            "recorded-unread" => &["hazel parent-not-run"],
            "redelivered" => &["pine result-lost"],
            "stopped-and-followed-up" => &["upas result-lost"],
            _ => &[],
        };
        let home = CodexHome::restore(&name);
        home.0.assert_true_values();
        assert_eq!(home.findings(), expected, "{name}");
    }
}

#[test]
fn a_result_waits_for_a_person_while_its_parent_is_loaded() {
    let home = CodexHome::restore("never-woken");
    let lock = home.lock("top");
    assert_eq!(home.list()["sessions"][0]["state"], "idle");
    assert_eq!(home.run("ginkgo")["inbox"]["owedToParent"], true);
    assert_eq!(home.codes_after(MINUTE), [""; 0]);
    assert_eq!(home.codes_after(4 * MINUTE), ["parent-not-run"]);
    lock.unlock().unwrap();
    assert_eq!(home.codes_after(0), ["result-lost"]);
}

#[test]
fn locked_threads_run_and_show_their_command_or_their_loop() {
    let home = CodexHome::restore("crashed");
    let _locks = ["top", "maple", "nutmeg"].map(|label| home.lock(label));
    let maple = home.run("maple");
    assert_eq!(maple["label"], "/root/maple");
    assert_eq!(maple["execution"]["state"], "running");
    assert_eq!(maple["activity"]["tool"], "exec");
    assert_eq!(maple["activity"]["detail"], "sleep 600");
    assert_eq!(home.findings(), ["nutmeg looping"]);
    let later = home.codes_after(20 * MINUTE);
    assert_eq!(later, ["looping", "silent", "silent"]);
}

#[test]
fn a_child_that_outlives_its_stopped_parent_is_flagged() {
    let home = CodexHome::restore("crashed");
    let _lock = home.lock("maple");
    assert!(home.findings().contains(&"maple orphaned".into()));
}

#[test]
fn a_torn_damaged_or_deleted_file_makes_only_its_run_unknown() {
    let damages: [fn(&CodexHome); 5] = [
        |home| home.rewrite("ginkgo", |text| text[..text.len() - 40].into()),
        |home| home.rewrite("ginkgo", |text| text + "\0\0 not JSON\n"),
        |home| home.rewrite("ginkgo", |text| text + &"x".repeat(17 << 20)),
        |home| home.rewrite("ginkgo", |_| String::new()),
        |home| fs::remove_file(home.rollout("ginkgo")).unwrap(),
    ];
    for (number, damage) in damages.into_iter().enumerate() {
        let home = CodexHome::restore("never-woken");
        damage(&home);
        let ginkgo = home.run("ginkgo");
        assert_eq!(ginkgo["execution"]["state"], "unreadable", "{number}");
        assert_eq!(ginkgo["inbox"]["parentHasResult"], Value::Null, "{number}");
        assert_eq!(home.run("fir")["inbox"]["parentHasResult"], true);
        assert_eq!(home.findings(), [""; 0], "{number}");
    }
}

#[test]
fn a_damaged_parent_may_hold_the_result() {
    let home = CodexHome::restore("read-later");
    home.rewrite("top", |text| {
        let lines = text.lines().map(|line| match line.find("FINAL_ANSWER") {
            Some(cut) => &line[..cut],
            None => line,
        });
        Vec::from_iter(lines).join("\n")
    });
    let child = home.run("ironwood");
    assert_eq!(child["inbox"]["parentHasResult"], Value::Null);
    assert_eq!(child["verdict"], "ok");
}

#[test]
fn archived_files_unknown_lines_and_another_layout_change_nothing() {
    let home = CodexHome::restore("healthy");
    home.append("alder", "a_new_kind", json!({"type": [1]}));
    home.append("top", "event_msg", json!({"type": "a_new_event"}));
    home.rewrite("birch", |text| {
        text.replace("{\"timestamp\":", "{ \"timestamp\": ")
    });
    let archive = home.dir().join("archived_sessions");
    fs::create_dir(&archive).unwrap();
    let file = home.rollout("alder");
    fs::rename(&file, archive.join(file.file_name().unwrap())).unwrap();
    home.0.assert_true_values();
    assert_eq!(home.list()["sources"][0]["warnings"], json!([]));
}

#[test]
fn a_newer_release_and_an_unknown_format_are_named() {
    let home = CodexHome::restore("exec-exits");
    home.rewrite("kapok", |text| text.replace("0.177.4", "0.201.0"));
    home.0.run(&["list"]).says("Codex 0.201.0 is newer than");

    home.rewrite("kapok", |text| text.replace("event_msg", "event"));
    home.0
        .run(&["list"])
        .says("1 file that cannot be read, or whose format");
    assert_eq!(home.findings(), [""; 0]);

    for file in stores::files(&home.dir().join("sessions")) {
        fs::write(file, "{\"version\":2}\n").unwrap();
    }
    home.0
        .run(&["audit"])
        .exits(2)
        .says("in a format that unstrand knows");
}

#[test]
fn a_thread_that_codex_starts_by_itself_owes_no_result() {
    let home = CodexHome::restore("never-woken");
    home.rewrite("ginkgo", |text| text.replace("thread_spawn", "other"));
    assert_eq!(home.run("ginkgo")["role"], "quiet");
    assert_eq!(home.findings(), [""; 0]);
}

#[test]
fn the_variable_and_the_flag_find_a_home_and_watching_leaves_it_as_it_is() {
    let home = CodexHome::restore("crashed");
    let moved = home.0.user.home.path().join("elsewhere");
    fs::rename(home.dir(), &moved).unwrap();
    let contents = || {
        Vec::from_iter(
            stores::files(&moved)
                .into_iter()
                .map(|it| fs::read(it).unwrap()),
        )
    };
    let before = contents();

    let mut by_variable = home.0.user.command(&["list", "--json"]);
    let by_variable = Done::of(by_variable.env("CODEX_HOME", &moved));
    let flags = ["list", "--json", "--state-dir", moved.to_str().unwrap()];
    for done in [by_variable, home.0.user.run(&flags)] {
        let list = done.exits(0).json();
        assert_eq!(list["sources"][0]["kind"], "codex");
        assert_eq!(list["runs"].as_array().unwrap().len(), 3);
    }
    assert!(before == contents());
}

#[test]
fn a_forks_log_has_only_its_own_calls() {
    let home = CodexHome::restore("healthy");
    let log = home.0.run(&["logs", home.0.id("birch")]).exits(0);
    let log = log.says("echo checked");
    assert!(!log.out.contains("spawn_agent"), "{log:?}");
}

#[test]
fn a_dead_session_is_resumed_in_its_own_folder_with_the_result() {
    let home = CodexHome::restore("never-woken");
    let plan = home.0.user.run(&["redeliver", "/root/ginkgo", "--dry-run"]);
    let command = format!(
        "'--config=model_provider=\"lab\"' resume {}",
        home.id("top")
    );
    plan.says(&command).says("/home/user/project").says("paid");
    let refused = home.0.user.run(&["redeliver", "/root/fir", "--dry-run"]);
    refused.says("already has the result");
}

#[test]
fn a_process_that_is_not_codex_is_never_signalled() {
    let home = CodexHome::restore("crashed");
    let _locks = ["top", "nutmeg"].map(|label| home.lock(label));
    let kill = home.0.user.run(&["kill", "/root/nutmeg", "--dry-run"]);
    kill.says("nothing shows for certain which process");
}

#[test]
fn a_dismissed_result_has_no_finding() {
    let home = CodexHome::restore("never-woken");
    let dismiss = ["dismiss", "/root/ginkgo", "--yes"];
    let staged = home.0.user.run(&[&dismiss[..], &["--stage"]].concat());
    staged.exits(1).says("stages nothing");
    home.0.user.run(&dismiss).exits(0);
    assert_eq!(home.findings(), [""; 0]);
}

#[test]
fn a_rewound_session_is_one_row_with_all_its_calls_and_results() {
    let home = CodexHome::restore("healthy");
    let before = home.list()["sessions"].clone();
    // As in Codex 0.177.4, the second file has the same head, and the name has a second id.
    let first = home.rollout("top");
    let text = fs::read_to_string(&first).unwrap();
    let lines = Vec::from_iter(text.split_inclusive('\n'));
    let second = first.to_str().unwrap();
    let second = second.replace(".jsonl", "_01a2d6b1-f84b-7bc2-a8a9-6a71e4c99583.jsonl");
    for cut in [lines.len(), lines.len() / 4, lines.len() - 2] {
        fs::write(&first, lines[..cut].concat()).unwrap();
        fs::write(&second, lines[0].to_owned() + &lines[cut..].concat()).unwrap();
        home.0.assert_true_values();
        assert_eq!(home.findings(), [""; 0], "{cut}");
        let sessions = home.list()["sessions"].clone();
        assert_eq!(sessions.as_array().unwrap().len(), 1, "{cut}");
        for field in ["key", "label", "state", "usage"] {
            assert_eq!(sessions[0][field], before[0][field], "{cut}");
        }
    }
}

#[test]
fn a_result_that_a_rewind_removed_before_any_answer_is_lost() {
    let home = CodexHome::restore("recorded-unread");
    let first = home.rollout("top");
    let text = fs::read_to_string(&first).unwrap();
    let second = first.to_str().unwrap();
    let second = second.replace(".jsonl", "_01a2d6b1-f84b-7bc2-a8a9-6a71e4c99583.jsonl");
    fs::write(second, text.split_inclusive('\n').next().unwrap()).unwrap();
    assert_eq!(home.findings(), ["hazel result-lost"]);
}

#[test]
fn a_huge_compaction_line_hides_nothing() {
    let home = CodexHome::restore("never-woken");
    home.rewrite("top", |text| {
        let start = r#"{"timestamp":"2026-12-25T10:00:00.000Z","type":"compacted","payload":{"#;
        format!(
            "{text}{start}\"message\":\"{}\"}}}}\n",
            "x".repeat(17 << 20)
        )
    });
    home.0.assert_true_values();
    assert_eq!(home.findings(), ["ginkgo result-lost"]);
}

#[test]
fn the_reply_of_a_compaction_is_no_answer_to_a_result() {
    for (sampled, expected) in [(1, &["parent-not-run"][..]), (1000, &[])] {
        let home = CodexHome::restore("recorded-unread");
        let line = json!({
            "timestamp": jiff::Timestamp::from_millisecond(home.saved_at()).unwrap().to_string(),
            "type": "response_item",
            "payload": {"type": "message", "role": "assistant", "content": []},
            "metadata": {"sampled_through_sequence": sampled},
        });
        home.rewrite("top", |text| format!("{text}{line}\n"));
        home.append("top", "token_usage_record", json!({}));
        assert_eq!(home.codes_after(10 * MINUTE), expected, "{sampled}");
    }
}

#[test]
fn a_child_that_its_parent_stopped_in_an_early_release_is_no_ghost() {
    let home = CodexHome::restore("exec-exits");
    let id = home.id("kapok");
    let stop = json!({"type": "sub_agent_activity", "agent_thread_id": id, "kind": "interrupted"});
    home.append("top", "event_msg", stop);
    assert_eq!(home.findings(), [""; 0]);
}

#[test]
fn an_early_releases_calls_have_the_turns_model_or_are_marked_as_missing() {
    let home = CodexHome::restore("healthy");
    let change_usage = |label: &str, change: fn(Value) -> Option<Value>| {
        home.rewrite(label, |text| {
            let text = text.replace("0.177.4", "0.147.0");
            let lines = text.lines().map(|it| it.parse::<Value>().unwrap());
            let lines = lines.filter_map(|line| match line["type"] == "token_usage_record" {
                true => change(line),
                false => Some(line),
            });
            lines.map(|line| format!("{line}\n")).collect()
        });
    };
    let report = || home.0.run(&["report", "--since", "0", "--json"]).json();
    let before = report()["models"].clone();
    assert!(before.is_array());
    for label in ["top", "alder"] {
        change_usage(label, |mut line| {
            line["payload"]["model"] = Value::Null;
            Some(line)
        });
    }
    assert_eq!(report()["models"], before);
    let marks = || home.0.run(&["list", "--usage"]).out.contains("+ tokens");
    assert!(!marks());
    change_usage("alder", |_| None);
    assert!(marks());
}

#[test]
fn a_session_has_the_last_name_that_it_was_given() {
    let home = CodexHome::restore("healthy");
    let id = home.id("top");
    let lines = ["First name", "Login bug"].map(|name| json!({"id": id, "thread_name": name}));
    let index = format!("{}\nnot JSON\n{}\n", lines[0], lines[1]);
    fs::write(home.dir().join("session_index.jsonl"), index).unwrap();
    assert_eq!(home.list()["sessions"][0]["label"], "Login bug");
}

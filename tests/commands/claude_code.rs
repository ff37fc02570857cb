//! Claude Code, on homes that the real program wrote.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::homes::SavedHome;
use crate::stores;
use crate::user::Done;

const PROGRAM: &str = "claude-code";

fn restore(name: &str) -> SavedHome {
    SavedHome::restore(PROGRAM, name)
}

fn root(home: &SavedHome) -> PathBuf {
    home.user.home.path().join(".claude")
}

fn file_ending(home: &SavedHome, end: &str) -> PathBuf {
    let mut files = stores::files(&root(home)).into_iter();
    files
        .find(|it| it.to_string_lossy().ends_with(end))
        .unwrap()
}

fn transcript_of(home: &SavedHome, label: &str) -> PathBuf {
    file_ending(home, &format!("{}.jsonl", home.id(label)))
}

fn list(home: &SavedHome) -> Value {
    home.run(&["list", "--json", "--usage"]).json()
}

fn session_id(home: &SavedHome) -> String {
    list(home)["sessions"][0]["key"].as_str().unwrap().into()
}

fn session_transcript(home: &SavedHome) -> PathBuf {
    file_ending(home, &format!("{}.jsonl", session_id(home)))
}

fn run_of(home: &SavedHome, label: &str) -> Value {
    let runs = list(home)["runs"].as_array().unwrap().clone();
    runs.into_iter().find(|it| it["label"] == label).unwrap()
}

fn found(home: &SavedHome) -> String {
    let findings = home.findings().into_iter();
    Vec::from_iter(findings.map(|(label, code)| format!("{label}: {code}"))).join(", ")
}

fn edit(path: &PathBuf, change: impl FnOnce(String) -> String) {
    fs::write(path, change(fs::read_to_string(path).unwrap())).unwrap();
}

#[test]
fn every_saved_home_has_its_true_values() {
    for name in stores::home_names(PROGRAM) {
        restore(&name).assert_true_values();
    }
}

#[test]
fn each_strand_has_its_finding_and_each_look_alike_has_none() {
    for name in stores::home_names(PROGRAM) {
        let expected = match name.as_str() {
            "background-restarted" => "sum the sizes: result-lost",
            "killed-queued" => "find the leak: result-lost",
            "killed-running" => "build the index: ghost, plan the change: ghost",
            "lead-never-woken" => "verify the finding: parent-not-run",
            "looping" => "poll the build: ghost",
            "own-command" => "run the endless job: ghost",
            "panel-open" => "price the plans: result-lost",
            "parent-limited" => {
                "measure the cache: parent-not-run, measure the queue: parent-not-run"
            }
            "permission" => "clean the build: ghost",
            "print-gave-up" => "rebuild the cache: ghost",
            "resumed" => "list the owners: result-lost",
            "workflow-killed" => "rate the queries: ghost, rate the schema: result-lost",
            _ => "",
        };
        assert_eq!(found(&restore(&name)), expected, "{name}");
    }
}

#[test]
fn each_billed_message_is_counted_once() {
    for name in stores::home_names(PROGRAM) {
        let home = restore(&name);
        let list = list(&home);
        let rows = ["runs", "sessions"].map(|key| list[key].as_array().unwrap().clone());
        for (field, total) in home.truth["totals"]["turns"].as_object().unwrap() {
            let counts = rows.concat().into_iter();
            let sum: u64 = counts.filter_map(|it| it["usage"][field].as_u64()).sum();
            assert_eq!(json!(sum), *total, "{name}: {field}");
        }
    }
}

#[test]
fn the_estimates_add_up_to_the_cost_that_claude_code_reports() {
    // This session made no request for a title, which Claude Code's sum would include.
    let home = restore("denied-print");
    let text = fs::read_to_string(session_transcript(&home)).unwrap();
    let line = text.lines().rfind(|it| it.contains("cost-state")).unwrap();
    let reported = serde_json::from_str::<Value>(line).unwrap()["totalCostUSD"].as_f64();
    let list = list(&home);
    let rows = ["runs", "sessions"].map(|key| list[key].as_array().unwrap().clone());
    let costs = rows.concat().into_iter();
    let sum: f64 = costs
        .map(|it| it["usage"]["costUsd"].as_f64().unwrap())
        .sum();
    assert!((sum - reported.unwrap()).abs() < 1e-6, "{sum} {reported:?}");

    let label = "make the folder";
    edit(&transcript_of(&home, label), |text| {
        text.replace("claude-opus-5-6", "claude-opus-5-9")
    });
    assert_eq!(run_of(&home, label)["usage"]["costUsd"], Value::Null);
}

#[test]
fn a_damaged_or_deleted_transcript_makes_only_its_run_unknown() {
    let damages: [fn(&PathBuf); 4] = [
        |path| edit(path, |text| text[..text.len() - 40].into()),
        |path| edit(path, |text| text + "\0\0\0 not a line\n"),
        |path| edit(path, |text| text + &"x".repeat(17 << 20) + "\n"),
        |path| fs::remove_file(path).unwrap(),
    ];
    for damage in damages {
        let home = restore("killed-running");
        damage(&transcript_of(&home, "build the index"));
        assert_eq!(found(&home), "plan the change: ghost");
        let state = &run_of(&home, "build the index")["execution"]["state"];
        assert_eq!(state, "unreadable");
        let other = run_of(&home, "read the notes");
        assert_eq!(other["inbox"]["parentHasResult"], true);
    }
}

#[test]
fn a_parent_that_cannot_be_read_gives_no_false_strand() {
    let damages: [fn(&PathBuf); 2] = [
        |path| edit(path, |text| text[..text.find("enqueue").unwrap()].into()),
        |path| fs::remove_file(path).unwrap(),
    ];
    for damage in damages {
        let home = restore("forked-agent");
        damage(&session_transcript(&home));
        assert_eq!(found(&home), "");
        let run = run_of(&home, "find the callers");
        assert_eq!(run["execution"]["outcome"], "ok");
        assert_eq!(run["inbox"]["parentHasResult"], Value::Null);
    }
}

#[test]
fn unknown_lines_are_skipped_and_a_newer_release_is_named() {
    let home = restore("killed-queued");
    for path in [
        session_transcript(&home),
        transcript_of(&home, "find the leak"),
    ] {
        edit(&path, |text| {
            text.replace("2.1.358", "2.2.0") + "{\"type\":\"novelty\",\"message\":7}\n"
        });
    }
    assert_eq!(found(&home), "find the leak: result-lost");
    home.run(&["audit"]).says("Claude Code 2.2.0 is newer than");
}

#[test]
fn files_that_no_longer_fit_are_not_shown_as_no_runs() {
    let home = restore("killed-queued");
    for path in [
        session_transcript(&home),
        transcript_of(&home, "find the leak"),
    ] {
        edit(&path, |text| text.replace("\"message\":", "\"payload\":"));
    }
    home.run(&["audit"]).says("no longer fit");
    let run = run_of(&home, "find the leak");
    assert_eq!(run["execution"]["state"], "unreadable");
    assert_eq!(found(&home), "");
}

#[test]
fn watching_changes_no_file() {
    let home = restore("resumed");
    let stamps = || {
        let files = stores::files(&root(&home)).into_iter();
        Vec::from_iter(files.map(|it| (it.metadata().unwrap().modified().unwrap(), it)))
    };
    let before = stamps();
    let id = home.id("list the owners");
    home.run(&["audit"]).exits(1);
    home.run(&["logs", id]).exits(0);
    home.run(&["redeliver", id, "--dry-run"]).exits(0);
    assert_eq!(stamps(), before);
}

/// These tests use `/proc` to give a session a process.
#[cfg(target_os = "linux")]
mod live {
    use std::io::Read;
    use std::os::unix::net::UnixListener;

    use super::*;

    fn without_lines(text: String, part: &str) -> String {
        let lines = text.split_inclusive('\n');
        lines.filter(|line| !line.contains(part)).collect()
    }

    /// Gives a session a live process, which is this test's. Nothing may then be killed.
    fn make_live(home: &SavedHome, session: &str, more: Value) {
        let pid = std::process::id();
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
        let start = stat.rsplit_once(") ").unwrap().1.split(' ').nth(19);
        let mut entry = json!({
            "pid": pid, "procStart": start, "sessionId": session, "startedAt": 1, "kind": "interactive",
            "entrypoint": "cli", "status": "busy", "cwd": "/home/user/project",
        });
        let more = more.as_object().unwrap().clone();
        entry.as_object_mut().unwrap().extend(more);
        let folder = root(home).join("sessions");
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(format!("{pid}.json")), entry.to_string()).unwrap();
    }

    fn minutes_later(home: &SavedHome, minutes: i64) -> Vec<Value> {
        let at = home.truth["capturedAtMs"].as_i64().unwrap() + minutes * 60_000;
        let audit = home.user.run(&["audit", "--json", "--at", &at.to_string()]);
        audit.json()["findings"].as_array().unwrap().clone()
    }

    #[test]
    fn fix_all_names_a_session_with_a_finding_and_does_not_select_it() {
        let home = restore("killed-queued");
        let session = session_id(&home);
        make_live(&home, &session, json!({"status": "waiting"}));
        let left_out = home.run(&["fix", "--all", "--yes"]).exits(1);
        left_out.says(&format!("a session must be named: {session}"));
    }

    #[test]
    fn a_result_that_waits_behind_a_command_is_healthy_and_is_not_sent_twice() {
        let home = restore("killed-queued");
        make_live(&home, &session_id(&home), json!({}));
        assert_eq!(found(&home), "");
        let redeliver = home.run(&["redeliver", home.id("find the leak"), "--yes"]);
        redeliver.exits(1).says("hands it over once");
    }

    #[test]
    fn a_later_process_with_the_same_id_is_not_the_session() {
        let home = restore("killed-queued");
        make_live(&home, &session_id(&home), json!({"procStart": "1"}));
        assert_eq!(found(&home), "find the leak: result-lost");
    }

    #[test]
    fn a_session_on_another_machine_is_never_resumed() {
        let home = restore("resumed");
        let namespace = fs::read_link("/proc/self/ns/pid").unwrap();
        let domain = format!("linux:another:{}", namespace.display());
        let elsewhere = json!({"procStart": "1", "pidDomain": domain});
        make_live(&home, &session_id(&home), elsewhere);
        let redeliver = home.run(&["redeliver", home.id("list the owners"), "--yes"]);
        redeliver.exits(1).says("must never be resumed");
    }

    #[test]
    fn a_panel_that_holds_a_result_is_a_finding_after_a_grace_period() {
        let home = restore("panel-open");
        let panel = json!({"status": "waiting", "waitingFor": "dialog open"});
        make_live(&home, &session_id(&home), panel);
        assert_eq!(found(&home), "");
        let [finding] = &minutes_later(&home, 5)[..] else {
            panic!("not one finding");
        };
        assert_eq!(finding["code"], "parent-not-run");
        assert!(finding["summary"].to_string().contains("panel"));
    }

    #[test]
    fn an_open_call_needs_approval_only_while_its_session_asks() {
        let home = restore("permission");
        let session = session_id(&home);
        make_live(&home, &session, json!({}));
        assert_eq!(found(&home), "");
        let asking = json!({"status": "waiting", "waitingFor": "permission prompt"});
        make_live(&home, &session, asking);
        assert_eq!(found(&home), "clean the build: needs-approval");
        home.run(&["audit"]).says("touch built.txt");
    }

    #[test]
    fn loops_silence_and_a_parked_child_are_found() {
        let live = |name| {
            let home = restore(name);
            make_live(&home, &session_id(&home), json!({}));
            home
        };
        assert_eq!(found(&live("looping")), "poll the build: looping");
        for (name, stalled) in [("killed-running", 2), ("own-command", 1)] {
            let home = live(name);
            assert_eq!(found(&home), "", "{name}");
            let findings = minutes_later(&home, 20);
            let codes = Vec::from_iter(findings.iter().map(|it| &it["code"]));
            assert_eq!(codes, vec!["silent"; stalled], "{name}");
        }
    }

    #[test]
    fn a_finished_agent_of_a_running_workflow_is_healthy() {
        let home = restore("workflow-killed");
        make_live(&home, &session_id(&home), json!({"entrypoint": "sdk-cli"}));
        assert!(minutes_later(&home, 10).is_empty());
    }

    #[test]
    fn a_child_outlives_clear_before_it_has_written_anything_new() {
        let home = restore("cleared");
        let files = stores::files(&root(&home));
        let has = |path: &&PathBuf| fs::read_to_string(path).unwrap().contains("<command-name>");
        let new_file = files.iter().find(has).unwrap();
        fs::remove_dir_all(new_file.with_extension("")).unwrap();
        edit(new_file, |text| without_lines(text, "task-notification"));
        let session = new_file.file_stem().unwrap().to_str().unwrap();
        make_live(&home, session, json!({}));
        let run = run_of(&home, "review the diff");
        assert_eq!(run["execution"]["state"], "running");
        assert_eq!(found(&home), "");
    }

    #[test]
    fn a_live_session_gets_the_result_by_its_socket_and_silence_is_no_success() {
        let home = restore("resumed");
        let socket = home.user.home.path().join("s");
        let listener = UnixListener::bind(&socket).unwrap();
        let idle = json!({"status": "idle", "messagingSocketPath": socket});
        make_live(&home, &session_id(&home), idle);
        let id = home.id("list the owners");
        let args = ["redeliver", id, "--yes", "--timeout", "1"];
        home.run(&args).exits(1).says("socket");
        let mut line = String::new();
        let (mut stream, _) = listener.accept().unwrap();
        stream.read_to_string(&mut line).unwrap();
        assert!(line.contains("RESULT(list the owners)"), "{line}");
    }
}

#[test]
fn a_dead_session_is_resumed_in_its_folder_with_no_tool_that_acts() {
    let home = restore("killed-queued");
    edit(&session_transcript(&home), |text| {
        text.replace("\"default\"", "\"bypassPermissions\"")
    });
    let args = ["redeliver", home.id("find the leak"), "--dry-run"];
    let plan = home.run(&args).exits(0).says("paid model turn");
    let plan = plan.says("--permission-mode default --tools TaskList");
    plan.says("in /home/user/project");
}

#[test]
fn a_dismissed_result_has_no_finding() {
    let home = restore("lead-never-woken");
    let id = home.id("verify the finding");
    let redeliver = home.run(&["redeliver", id, "--yes"]);
    redeliver.exits(1).says("its session has the result");
    home.run(&["dismiss", id, "--yes"]).exits(0);
    assert_eq!(found(&home), "");
}

/// Runs the installed command of an event as Claude Code does.
fn run_hook(home: &SavedHome, event: &str, input: &str) -> Done {
    let settings = fs::read(root(home).join("settings.json")).unwrap();
    let settings: Value = serde_json::from_slice(&settings).unwrap();
    let entry = settings["hooks"][event].as_array().unwrap().last().unwrap();
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input.as_bytes()).unwrap();
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", entry["hooks"][0]["command"].as_str().unwrap()]);
    shell.env_clear().env("HOME", home.user.home.path());
    Done::of(shell.stdin(Stdio::from(file.reopen().unwrap())))
}

#[test]
fn a_newer_file_with_only_a_title_does_not_hide_the_transcript_of_its_session() {
    let home = restore("killed-queued");
    let before = home.findings();
    assert!(!before.is_empty());
    let worktree = root(&home).join("projects/-home-user-project--claude-worktrees-x");
    fs::create_dir(&worktree).unwrap();
    let stub = worktree.join(format!("{}.jsonl", session_id(&home)));
    fs::write(stub, "{\"type\":\"ai-title\",\"aiTitle\":\"Moved\"}\n").unwrap();
    assert_eq!(home.findings(), before);
}

#[test]
fn hooks_are_shown_installed_once_and_removed_without_a_trace() {
    let home = restore("killed-queued");
    let own = json!({"matcher": "Bash", "hooks": [{"type": "command", "command": "true"}]});
    let settings = json!({"env": {"KEY": "sk-private"}, "hooks": {"PreToolUse": [own]}, "a": 1});
    let text = serde_json::to_string_pretty(&settings).unwrap() + "\n";
    let (path, target) = (root(&home).join("settings.json"), root(&home).join("mine"));
    fs::write(&target, &text).unwrap();
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    _ = fs::remove_file(&path);
    std::os::unix::fs::symlink(&target, &path).unwrap();
    let run = |args: &[&str]| home.user.run(&[&["hooks"], args].concat());

    let shown = run(&["install", "--dry-run"])
        .exits(0)
        .says("+ SessionStart");
    assert!(!shown.out.contains("sk-private"));
    run(&["install"]).exits(1).says("--yes");
    assert_eq!(fs::read_to_string(&path).unwrap(), text);
    run(&["install", "--yes"]).exits(0);
    run(&["install", "--yes"]).exits(0).says("needs no change");
    assert!(
        fs::read_to_string(&target)
            .unwrap()
            .contains("SessionStart")
    );
    run(&["uninstall", "--yes"]).exits(0).says("- PreToolUse");
    assert_eq!(fs::read_to_string(&path).unwrap(), text);
    assert_eq!(
        target.metadata().unwrap().permissions().mode() & 0o777,
        0o640
    );

    fs::write(&target, "{ broken").unwrap();
    run(&["install", "--yes"]).exits(2).says("left as it is");
}

#[test]
fn the_hook_gives_a_resumed_session_its_lost_result_and_never_fails() {
    let home = restore("resumed");
    home.user.run(&["hooks", "install", "--yes"]).exits(0);
    let event = json!({
        "hook_event_name": "SessionStart",
        "session_id": session_id(&home),
        "transcript_path": session_transcript(&home),
    });
    let answer = run_hook(&home, "SessionStart", &event.to_string()).exits(0);
    let context = &answer.json()["hookSpecificOutput"]["additionalContext"];
    assert!(context.to_string().contains("RESULT(list the owners)"));

    for event in ["SessionStart", "PreToolUse"] {
        let answer = run_hook(&home, event, "not JSON").exits(0);
        assert_eq!((&*answer.out, &*answer.err), ("", ""));
    }
}

#[test]
fn a_report_counts_the_replies_in_a_fork_once_even_if_its_original_was_deleted() {
    let output = |home: &SavedHome| {
        let report = home.run(&["report", "--json", "--no-history"]).json();
        report["usage"]["outputTokens"].as_u64().unwrap()
    };
    let home = restore("compacted-and-forked");
    let total = output(&home);
    assert_eq!(total, home.truth["totals"]["turns"]["outputTokens"]);

    let list = list(&home);
    let mut sessions = list["sessions"].as_array().unwrap().iter();
    let project = home
        .user
        .home
        .path()
        .join(".claude/projects/-home-user-project");
    let path_of =
        |session: &Value| project.join(format!("{}.jsonl", session["key"].as_str().unwrap()));
    let is_original = |session: &&Value| {
        !std::fs::read_to_string(path_of(session))
            .unwrap()
            .contains("requestSessionId")
    };
    let original = sessions.find(is_original).unwrap();
    std::fs::remove_file(path_of(original)).unwrap();
    assert!(output(&home) > total - original["usage"]["outputTokens"].as_u64().unwrap());
}

fn are_sums_partial(home: &SavedHome) -> [bool; 2] {
    let report = home.run(&["report", "--json"]).json();
    let path = home.user.home.path().join("metrics.prom");
    home.run(&["watch", "--once", "--metrics", path.to_str().unwrap()]);
    let metrics = fs::read_to_string(path).unwrap();
    let is_set =
        |line: &str| line.starts_with("unstrand_cost_is_partial") && line.ends_with(" 1.0");
    [
        report["usage"]["partial"] == true,
        metrics.lines().any(is_set),
    ]
}

#[test]
fn a_child_whose_transcript_is_missing_makes_the_sums_partial() {
    let home = restore("killed-queued");
    assert_eq!(are_sums_partial(&home), [false; 2]);
    let home = restore("killed-queued");
    fs::remove_file(transcript_of(&home, "find the leak")).unwrap();
    assert_eq!(are_sums_partial(&home), [true; 2]);
}

/// Permissions do not stop root, so the folder becomes a link to itself.
#[test]
fn a_folder_of_sub_agents_that_cannot_be_read_does_not_pass_for_empty() {
    let home = restore("killed-queued");
    let transcript = transcript_of(&home, "find the leak");
    let folder = transcript.parent().unwrap();
    fs::remove_dir_all(folder).unwrap();
    std::os::unix::fs::symlink(folder, folder).unwrap();
    home.run(&["audit"])
        .says("subagents")
        .says("in what could be read");
    assert_eq!(are_sums_partial(&home), [true; 2]);
    assert!(!found(&home).contains("unaccounted"));
}

#[test]
fn an_old_copy_of_a_session_does_not_count_although_its_file_is_newer() {
    let home = restore("healthy-terminal");
    let transcript = session_transcript(&home);
    let text = fs::read_to_string(&transcript).unwrap();
    let old_text: String = text.split_inclusive('\n').take(50).collect();
    let project = root(&home).join("projects/-home-user-old");
    let before = list(&home);
    fs::create_dir(&project).unwrap();
    fs::write(project.join(transcript.file_name().unwrap()), old_text).unwrap();
    assert_eq!(list(&home), before);
}

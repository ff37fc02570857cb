//! The `spawn` and `wait` commands.

use std::io::Read;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;

use portable_pty::{CommandBuilder, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;

use crate::swarm::*;

#[test]
fn results_come_in_the_order_of_spawning_and_a_task_never_meets_a_shell() {
    let swarm = Swarm::of(
        r#"task=$(cat)
           if [ "$task" = first ]; then gate last; else touch last; fi
           printf '%s\n' "$task""#,
    );
    let list = "first\n$(touch hit); `touch hit` 'gämma'\n--json\ttab\n";
    let ids = swarm.spawn_each(&["--group", "g"], list);
    assert_eq!(ids.len(), 3);
    assert_eq!(swarm.printed(&["wait", "--group", "g"], "", 0).stdout, list);
    assert!(!swarm.path("hit").exists());

    let waited = swarm.json(&["wait", &ids[2], &ids[0][..13], &ids[2], "--json"], 0);
    let expected = [swarm.completion(&ids[0]), swarm.completion(&ids[2])];
    assert_eq!(
        waited,
        json!({"completed": expected, "pending": [], "errors": []})
    );
}

#[test]
fn a_list_reads_the_same_however_it_was_saved() {
    let swarm = Swarm::of("echo \"<$(cat)>\"");
    let utf_16 = "\u{feff}a\r\nä b\r\n".encode_utf16();
    let lists: [Vec<u8>; 5] = [
        "a\r\nä b\r\n".into(),
        "\na\n \t\n\nä b".into(),
        "\u{feff}a\nä b\n\n".into(),
        "a\rä b\r".into(),
        utf_16.flat_map(u16::to_le_bytes).collect(),
    ];
    for (number, list) in lists.iter().enumerate() {
        let group = number.to_string();
        std::fs::write(swarm.path("list"), list).unwrap();
        let spawn = ["spawn", "--group", &group, "--each", "list"];
        swarm.printed(&[&spawn[..], &CHILD].concat(), "", 0);
        let results = swarm.printed(&["wait", "--group", &group], "", 0).stdout;
        assert_eq!(results, "<a>\n<ä b>\n", "list {number}");
    }
}

#[test]
fn bad_input_is_refused_with_its_cause_and_starts_nothing() {
    let swarm = Swarm::of("cat").with("max_children = 3");
    swarm.call("subagents", json!({}));
    std::fs::write(swarm.path("latin-1"), b"a\n\xe4\n").unwrap();
    let long_line = format!("a\n{}", "x".repeat((1 << 20) + 1));
    let huge_list = "a\n".repeat(1_000_000);
    let cases: [(&[&str], &str, &str); 11] = [
        (&["--each", "-"], &huge_list, "at least 100003 tasks"),
        (&[], "", "--task"),
        (&["--task", " "], "", "blank"),
        (&["--task", "a", "--each", "-"], "", "cannot be used with"),
        (&["--each", "missing"], "", "cannot read missing"),
        (&["--each", "latin-1"], "", "line 2 is not UTF-8"),
        (&["--each", "-"], "a\0b", "NUL"),
        (&["--each", "-"], &long_line, "line 2"),
        (
            &["--each", "-"],
            "1\n2\n3\n4",
            "4 tasks, and the limit is 3; raise engine.max_children",
        ),
        (&["--task", "a", "--concurrency", "0"], "", "--concurrency"),
        (&["--task", "a", "--output-schema", "{"], "", "not a JSON"),
    ];
    for (flags, stdin, cause) in cases {
        let printed = swarm.printed(&[&["spawn"], flags, &CHILD].concat(), stdin, 2);
        assert_mentions(printed.stderr, cause);
    }
    assert!(swarm.spawn_each(&[], "\r\n\n").is_empty());
    assert!(swarm.runs().is_empty());
}

#[test]
fn a_wait_names_each_run_that_is_not_done_and_exits_1() {
    let swarm = Swarm::of("eval \"$(cat)\"");
    let flags = ["--group", "g", "--label", "try"];
    swarm.spawn_each(&flags, "echo 'no disk' >&2; exit 3\necho fine");
    swarm.spawn_each(&["--group", "g", "--timeout", "1s"], "gate never");
    let printed = swarm.printed(&["wait", "--group", "g"], "", 1);
    assert_eq!(printed.stdout, "fine\n");
    assert_mentions(
        &printed.stderr,
        "(try-1) failed: exited with status 3: no disk",
    );
    assert_mentions(&printed.stderr, "(gate never) timed out");
    let completed = &swarm.json(&["wait", "--group", "g", "--json"], 1)["completed"];
    assert_eq!(each(completed, "status"), ["failed", "done", "timeout"]);
    assert_eq!(swarm.printed(&["wait", "try-2"], "", 0).stdout, "fine\n");
}

#[test]
fn a_wait_refuses_what_it_cannot_find_and_names_the_session_that_has_it() {
    let swarm = Swarm::of("cat");
    let refusal = |args: &[&str]| swarm.printed(&[&["wait"], args].concat(), "", 2).stderr;
    assert_mentions(refusal(&["--group", "g"]), "there is no swarm");
    let ids = swarm.spawn_each(&["--group", "g", "--session", "other"], "a");
    assert_mentions(refusal(&["--group", "h"]), "there is no group");
    assert_mentions(refusal(&["nobody"]), "there is no run");
    assert_mentions(refusal(&["--group", "g"]), "--session other");
    assert_mentions(refusal(&[&ids[0]]), "--session other");
    let list = swarm.printed(&["list"], "", 0).stdout;
    assert_eq!(list.matches("session").count(), 1, "{list}");
}

#[test]
fn the_concurrency_and_the_output_schema_apply_to_every_run() {
    let swarm = Swarm::of("gate go; cat");
    swarm.write("schema.json", r#"{"type": "integer"}"#);
    let flags = ["--group", "g", "-j", "2", "--output-schema", "schema.json"];
    swarm.spawn_each(&flags, "1\n2\nthree");
    let active = &swarm.call("subagents", json!({}))["active"];
    assert_eq!(each(active, "status"), ["running", "running", "queued"]);
    swarm.write("go", "");
    let completed = &swarm.json(&["wait", "--group", "g", "--json"], 1)["completed"];
    assert_eq!(
        each(completed, "structured"),
        [json!(1), json!(2), json!(null)]
    );
}

#[test]
fn a_timeout_ends_the_wait_and_not_the_runs() {
    let swarm = Swarm::of("task=$(cat); [ $task = quick ] || gate go; echo $task");
    let ids = swarm.spawn_each(&["--group", "g"], "slow\nquick");
    swarm.completion(&ids[1]);
    let waited = swarm.json(&["wait", "--group", "g", "--timeout", "1", "--json"], 1);
    assert_eq!(each(&waited["completed"], "result"), ["quick"]);
    assert_eq!(waited["pending"], json!([ids[0]]));
    swarm.write("go", "");
    assert_eq!(swarm.completion(&ids[0])["result"], "slow");
}

#[test]
fn ctrl_c_ends_the_wait_and_not_the_runs_that_it_started() {
    let swarm = Swarm::of("task=$(cat); pids $task; gate go; echo $task");
    let ids = swarm.spawn_each(&["--group", "g", "-j", "1"], "lost\nnext");
    kill(&swarm.pids("lost")[1..]);
    let mut command = swarm.command(&["wait", "--group", "g"]);
    let mut waiter = (command.process_group(0).stderr(Stdio::null()).spawn()).unwrap();
    // Only the wait is left to recover the lost run, and to start the next.
    swarm.pids("next");
    kill_process_group(Pid::from_child(&waiter), Signal::INT).unwrap();
    assert_eq!(waiter.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
    swarm.write("go", "");
    assert_eq!(swarm.completion(&ids[1])["result"], "next");
}

#[test]
fn a_terminal_gets_a_progress_bar_and_no_control_character_from_a_result() {
    let swarm = Swarm::of(r#"[ "$(cat)" = quick ] || gate go; printf 'a\033]0;title\007\n'"#);
    swarm.spawn_each(&["--group", "g", "--session", "s"], "quick\nslow");
    let terminal = native_pty_system().openpty(PtySize::default()).unwrap();
    let mut command = CommandBuilder::new(env!("CARGO_BIN_EXE_unstrand"));
    command.args(["wait", "--group", "g", "--session", "s"]);
    command.env_clear();
    command.env("HOME", swarm.path(""));
    let mut waiter = terminal.slave.spawn_command(command).unwrap();
    drop(terminal.slave);

    let mut shown = String::new();
    let bytes = std::io::BufReader::new(terminal.master.try_clone_reader().unwrap()).bytes();
    for byte in bytes.map_while(Result::ok) {
        shown.push(byte.into());
        if shown.ends_with("] 1/2 finished") {
            swarm.write("go", "");
        }
    }
    assert!(waiter.wait().unwrap().success(), "{shown}");
    assert_eq!(shown.matches("]0;title").count(), 2, "{shown}");
    assert!(!shown.contains("\x1b]"), "{shown:?}");
}

#[test]
fn a_run_can_spawn_and_wait_for_runs_of_its_own() {
    let swarm = Swarm::of(
        r#"task=$(cat)
           [ "$task" = lead ] || exec echo "leaf $task"
           unstrand spawn --group g --task x --task y >/dev/null
           unstrand wait --group g"#,
    );
    swarm.spawn_each(&["--group", "g"], "lead");
    let printed = swarm.printed(&["wait", "--group", "g"], "", 0);
    assert_eq!(printed.stdout, "leaf x\nleaf y\n");
}

#[test]
fn the_log_of_a_command_has_its_output_once() {
    let swarm = Swarm::of("cat");
    let ids = swarm.spawn_each(&[], "gamma");
    swarm.printed(&["wait", &ids[0]], "", 0);
    let short = swarm.printed(&["logs", &ids[0]], "", 0).stdout;
    assert_eq!(short.matches("gamma").count(), 1, "{short}");
    let full = swarm.printed(&["logs", &ids[0], "--full"], "", 0).stdout;
    assert_eq!(full.matches("gamma").count(), 1, "{full}");
}

//! A command's result is its whole output, with its bytes unchanged.

use crate::swarm::*;

#[test]
fn wait_and_show_give_back_any_output_byte_for_byte() {
    let swarm = Swarm::of(r#"cat "$(cat)""#);
    let long: String = (1..=300_000).map(|number| format!("{number}\n")).collect();
    let outputs: [&[u8]; 6] = [
        long.as_bytes(),
        b"caf\xe9\n",
        b"\x1f\x8b\0\xff",
        b"no newline",
        b"two\n\n",
        b"",
    ];
    for (number, output) in outputs.into_iter().enumerate() {
        let name = format!("file-{number}");
        std::fs::write(swarm.path(&name), output).unwrap();
        swarm.spawn_each(&[], &name);
        for command in [&["wait", &name][..], &["show", &name, "--result"]] {
            let done = swarm.command(command).output().unwrap();
            assert!(
                done.status.success() && done.stdout == output,
                "{command:?}"
            );
        }
    }
    let both = swarm.command(&["wait", "file-2", "file-3"]).output();
    assert_eq!(both.unwrap().stdout, b"\x1f\x8b\0\xffno newline\n");
    let completed = &swarm.json(&["wait", "file-1", "--json"], 0)["completed"][0];
    assert_eq!(completed["truncated"], true);
    assert_mentions(&completed["result"], "not UTF-8");
}

#[test]
fn output_that_a_filter_writes_after_the_exit_is_part_of_the_result() {
    let swarm = Swarm::of("task=$(cat); echo $task | { sleep 0.3; tee -a log; } & ");
    let list: String = (1..=16).map(|number| format!("{number}\n")).collect();
    swarm.spawn_each(&["--group", "g"], &list);
    assert_eq!(swarm.printed(&["wait", "--group", "g"], "", 0).stdout, list);
}

#[test]
fn a_silent_process_that_keeps_stdout_open_fails_the_run_and_is_killed() {
    let swarm = Swarm::of("sleep 300 & echo $! 0 >p; echo part");
    let failed = swarm.completion(&swarm.collector("t"));
    assert_eq!([&failed["status"], &failed["result"]], ["failed", "part"]);
    assert_mentions(&failed["error"], "kept stdout open");
    assert!(is_gone(swarm.pids("p")[0]));
}

#[test]
fn a_killed_run_keeps_all_of_its_output_and_no_part_of_it_is_admitted() {
    let swarm = Swarm::of(r"printf 'caf\351'; gate never");
    let id = swarm.collector("t");
    until("its output", || {
        swarm
            .printed(&["logs", &id], "", 0)
            .stdout
            .contains("caf")
            .then_some(())
    });
    assert_mentions(
        swarm.printed(&["admit", &id, "--yes"], "", 1).stderr,
        "--result",
    );
    swarm.printed(&["kill", &id, "--yes"], "", 0);
    assert_eq!(
        swarm.command(&["wait", &id]).output().unwrap().stdout,
        b"caf\xe9"
    );
}

#[test]
fn the_log_keeps_the_stderr_that_follows_a_long_output() {
    let swarm = Swarm::of("pids p; seq 30000 >long; cat long; sleep 0.3; echo WARNING >&2");
    let id = swarm.collector("t");
    wait_until_gone(&swarm.pids("p"));
    let log = swarm.printed(&["logs", &id, "--full"], "", 0).stdout;
    assert_mentions(&log, "WARNING");
    assert_mentions(&log, "left out of this log");
    let numbers: Vec<u32> = log
        .lines()
        .filter_map(|line| line.strip_prefix("  | ")?.parse().ok())
        .collect();
    assert_eq!(numbers[..9000], Vec::from_iter(1..=9000));
}

#[test]
fn a_command_is_one_span_of_its_trace() {
    for script in ["true", "echo out"] {
        let swarm = Swarm::of(script);
        let id = swarm.collector("t");
        swarm.completion(&id);
        let trace = swarm.printed(&["trace", &id, "--json"], "", 0).stdout;
        assert_eq!(trace.matches(r#""command""#).count(), 2, "{trace}");
    }
}

#[test]
fn the_log_keeps_the_end_of_a_long_stderr() {
    let swarm = Swarm::of("seq 400000 >&2; echo WARNING >&2");
    let id = swarm.collector("t");
    swarm.completion(&id);
    let log = swarm.printed(&["logs", &id, "--full"], "", 0).stdout;
    assert_mentions(&log, "WARNING");
}

#[test]
fn the_output_of_a_turn_that_a_message_follows_is_kept() {
    let swarm = Swarm::of(
        "[ $UNSTRAND_TURN = 1 ] || { echo noted; exit; }; pids first; gate go; seq 300000",
    );
    let id = swarm.collector("t");
    swarm.pids("first");
    swarm.printed(&["send", &id, "hurry", "--yes"], "", 0);
    swarm.write("go", "");
    assert_eq!(swarm.completion(&id)["result"], "noted");
    let log = swarm.printed(&["logs", &id, "--full"], "", 0).stdout;
    let (_, rest) = log.rsplit_once("whole stdout is in ").unwrap();
    let path = rest.lines().next().unwrap().trim_end_matches('.');
    let kept = std::fs::read_to_string(path).unwrap();
    assert_eq!(kept.lines().count(), 300_000);
}

#[test]
fn output_that_a_timeout_has_cut_is_not_admitted() {
    let swarm = Swarm::of("printf 'Delete /data'; gate never; echo /tmp");
    let id = &swarm.spawn_each(&["--timeout", "1s"], "t")[0];
    swarm.printed(&["wait", id], "", 1);
    let refusal = swarm.printed(&["admit", id, "--yes"], "", 1);
    assert_mentions(refusal.stdout + &refusal.stderr, "was cut");
}

#[test]
fn a_task_ends_with_a_newline() {
    let swarm = Swarm::of(r#"while read -r line; do echo "<$line>"; done"#);
    assert_eq!(
        swarm.completion(&swarm.collector("a\nb"))["result"],
        "<a>\n<b>"
    );
}

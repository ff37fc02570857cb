//! A run has the environment of whoever spawned it, and no secret outlives its use.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::swarm::*;

/// Runs a shell command line in which `unstrand` is the program under test. Returns its stdout.
#[track_caller]
fn shell(swarm: &Swarm, line: &str) -> String {
    let line = line.replace("unstrand", env!("CARGO_BIN_EXE_unstrand"));
    let done = swarm.program("sh").args(["-c", &line]).output().unwrap();
    assert!(done.status.success(), "{done:?}");
    String::from_utf8(done.stdout).unwrap()
}

fn files_with(swarm: &Swarm, secret: &str) -> Vec<String> {
    let found = shell(swarm, &format!("grep -rls {secret} . || true"));
    found.lines().map(Into::into).collect()
}

#[test]
fn a_queued_run_has_its_own_spawners_variables_and_umask() {
    let swarm = Swarm::of(r#"gate go; printf '%s %s %s\n' "$KEY" "$ONLY_ALICE" $(umask)"#);
    let spawn = "unstrand spawn --group g -j 1 --task t -- sh child.sh";
    shell(
        &swarm,
        &format!("umask 022; KEY=alice ONLY_ALICE=1 {spawn}"),
    );
    shell(
        &swarm,
        &format!(r#"umask 077; KEY="$(printf 'b=\nob')" {spawn}"#),
    );
    swarm.write("go", "");
    assert_eq!(
        shell(&swarm, "unstrand wait --group g"),
        "alice 1 0022\nb=\nob  0077\n"
    );
}

#[test]
fn neither_a_recovery_nor_a_retry_gives_a_run_the_callers_variables() {
    let swarm = Swarm::of("task=$(cat); pids $task; [ $task = next ] || gate go; echo $KEY$OTHER");
    shell(
        &swarm,
        "KEY=alice unstrand spawn --group g -j 1 --task lost --task next -- sh child.sh",
    );
    kill(&swarm.pids("lost")[1..]);
    shell(
        &swarm,
        "KEY=bob OTHER=bob unstrand call subagents --session bob",
    );
    swarm.write("go", "");
    shell(
        &swarm,
        "KEY=operator OTHER=operator unstrand retry --group g --yes",
    );
    assert_eq!(shell(&swarm, "unstrand wait --group g"), "alice\nalice\n");
}

#[test]
fn a_failed_runs_secret_is_private_and_is_erased_after_keep_days() {
    let swarm = Swarm::of("exit 1");
    shell(&swarm, "KEY=hunter2 unstrand spawn --task t -- sh child.sh");
    swarm.sees(swarm.runs()[0]["id"].as_str().unwrap(), "failed");
    let shown = shell(
        &swarm,
        "unstrand show t --json; unstrand bundle t -o b.tar.gz; gzip -dc b.tar.gz | tr -cd '[:print:]'",
    );
    assert!(!shown.contains("hunter2"));
    swarm.call("subagents", json!({}));
    let files = files_with(&swarm, "hunter2");
    assert_eq!(files.len(), 1);
    assert_eq!(
        swarm
            .path(&files[0])
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );

    swarm
        .database()
        .execute_batch("UPDATE runs SET ended_at = 1")
        .unwrap();
    swarm.call("subagents", json!({}));
    assert!(files_with(&swarm, "hunter2").is_empty());
    assert_mentions(
        swarm.json(&["retry", "t", "--yes", "--json"], 1),
        "was erased",
    );
}

#[test]
fn a_run_that_a_message_reopens_gets_only_the_variables_that_its_spawner_had() {
    let swarm = Swarm::of(r#"echo "<$KEY>""#);
    let spawn =
        r#"KEY=alice unstrand call sessions_spawn '{"task": "t", "label": "peer"}' -- sh child.sh"#;
    shell(&swarm, spawn);
    swarm.inbox();
    let send =
        r#"unstrand call sessions_send '{"label": "peer", "message": "m", "timeoutSeconds": 120}'"#;
    assert_mentions(shell(&swarm, &format!("KEY=bob {send}")), r#""reply":"<>""#);
    assert_mentions(
        shell(&swarm, &format!("KEY=alice {send}")),
        r#""reply":"<alice>""#,
    );
    assert!(files_with(&swarm, "KEY=alice").is_empty());
}

#[test]
fn a_run_inherits_no_open_file_of_its_spawner() {
    let swarm = Swarm::of("");
    let child = "[ -e /dev/fd/7 ] && echo open || echo closed";
    let id = shell(
        &swarm,
        &format!("unstrand spawn --task t -- sh -c '{child}' 7>/dev/null"),
    );
    assert_eq!(swarm.completion(id.trim())["result"], "closed");
}

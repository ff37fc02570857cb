//! The activity and usage of Claude runs. A script stands in for Claude Code, and prints its events.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::swarm::{Swarm, until};

const PRELUDE: &str = r#"#!/bin/sh
n=0
call() {
    n=$((n + 1))
    echo '{"type":"assistant","message":{"id":"m'$n'","model":"opus","content":[{"type":"tool_use","id":"c'$n'","name":"'$1'","input":{"command":"'$2'"}}],"usage":{"input_tokens":3,"cache_creation_input_tokens":50000,"cache_read_input_tokens":7,"output_tokens":10}}}'
}
result() { echo '{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"c'$n'","content":'$1'}]}}'; }
stay() { while [ -d "$HOME" ]; do sleep 0.1; done; }
"#;

/// Starts one run whose Claude is this script.
fn running(script: &str, findings: &str) -> Swarm {
    let swarm = Swarm::of("");
    let program = swarm.path("claude");
    swarm.write("claude", &format!("{PRELUDE}{script}\nstay"));
    std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o700)).unwrap();
    let swarm = swarm.with(&format!(
        "claude.program = {program:?}\n[findings]\n{findings}"
    ));
    swarm.printed(
        &["spawn", "--claude", "--label", "a", "--task", "work"],
        "",
        0,
    );
    swarm
}

/// The run, once it is in the call with this command.
fn in_call(swarm: &Swarm, command: &str) -> Value {
    until(command, || {
        let run = swarm.json(&["list", "--usage", "--json"], 0)["runs"][0].take();
        (run["activity"]["detail"] == command).then_some(run)
    })
}

#[test]
fn a_run_that_has_left_its_loop_is_ok_and_its_cached_tokens_count() {
    let swarm = running(
        r#"for i in 1 2 3; do call Bash poll; result '"no"'; done; call Bash make"#,
        "looping_calls = 3",
    );
    let run = in_call(&swarm, "make");
    assert_eq!(run["verdict"], "ok");
    assert_eq!(run["activity"]["contextTokens"], 50_010);
    let usage = &run["usage"];
    let counts = [
        "inputTokens",
        "cacheReadTokens",
        "cacheWriteTokens",
        "outputTokens",
    ];
    assert_eq!(
        counts.map(|name| usage[name].as_u64().unwrap()),
        [12, 28, 200_000, 40]
    );
}

#[test]
fn different_images_are_no_loop() {
    let script = r#"for i in 1 2 3; do call Read look; result '[{"type":"image","source":'$i'}]'; done; call Read look"#;
    let swarm = running(script, "looping_calls = 3");
    until("four calls", || {
        (in_call(&swarm, "look")["activity"]["toolCalls"] == 4).then_some(())
    });
    assert_eq!(in_call(&swarm, "look")["verdict"], "ok");
}

#[test]
fn a_remedy_judges_by_the_limits_of_the_config() {
    let swarm = running(
        r#"for i in 1 2 3; do call Bash poll; result '"no"'; done"#,
        "looping_calls = 3",
    );
    until("a loop", || {
        (swarm.runs()[0]["findings"] == json!(["looping"])).then_some(())
    });
    let killed = swarm.json(&["kill", "--all", "--yes", "--json"], 0);
    assert_eq!(
        killed["entries"][0]["results"][0]["finding"]["code"],
        "looping"
    );
}

#[test]
fn the_work_of_claudes_own_subagent_is_progress() {
    let script = r#"call Task look; while [ -d "$HOME" ]; do echo '{"type":"user","parent_tool_use_id":"c1"}'; sleep 0.2; done"#;
    let swarm = running(script, "");
    until("later progress", || {
        let activity = in_call(&swarm, "look")["activity"].take();
        (activity["lastProgressAt"].as_i64()? > activity["since"].as_i64()? + 500).then_some(())
    });
}

#[test]
fn a_report_counts_a_run_once_although_claude_code_has_its_transcript_too() {
    let swarm = running("call Bash make", "");
    let run = in_call(&swarm, "make");
    let usage =
        json!({"input_tokens": 3, "cache_creation_input_tokens": 50000, "output_tokens": 10});
    let reply = json!({"type": "assistant", "entrypoint": "sdk-cli", "timestamp": jiff::Timestamp::now().to_string(),
        "message": {"role": "assistant", "id": "m1", "model": "opus", "content": [], "usage": usage}});
    std::fs::create_dir_all(swarm.path(".claude/projects/p")).unwrap();
    let id = run["id"].as_str().unwrap();
    swarm.write(
        &format!(".claude/projects/p/{id}.jsonl"),
        &format!("{reply}\n"),
    );
    let output_tokens = |more: &[&str]| {
        swarm.json(&[&["report", "--json"], more].concat(), 0)["usage"]["outputTokens"].take()
    };
    assert_eq!(output_tokens(&["--runtime", "claude-code"]), 10);
    assert_eq!(output_tokens(&["--runtime", "engine"]), 10);
    assert_eq!(output_tokens(&[]), 10);
}

#[test]
fn a_run_that_is_admitted_in_its_turn_keeps_its_tokens_and_has_no_known_cost() {
    let swarm = running("call Bash make", "");
    let id = in_call(&swarm, "make")["id"].take();
    swarm.printed(&["admit", "a", "--result", "Enough.", "--yes"], "", 0);
    let usage = swarm.completion(id.as_str().unwrap())["usage"].take();
    assert_eq!(
        (&usage["outputTokens"], &usage["costUsd"]),
        (&json!(10), &Value::Null)
    );
}

#[test]
fn the_same_message_can_be_sent_twice_in_one_turn() {
    let script = r#"read -r prompt; call Bash first; while read -r line; do case $line in *go-on*) call Bash "heard$n" ;; esac; done"#;
    let swarm = running(script, "");
    in_call(&swarm, "first");
    for heard in ["heard1", "heard2"] {
        swarm.printed(&["send", "a", "go-on", "--yes"], "", 0);
        in_call(&swarm, heard);
    }
}

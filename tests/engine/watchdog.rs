//! The watchdog on the engine's runs: what an alert may say, and the brake.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::swarm::{SWARM_DIR, Swarm, until};

/// Stands in for Claude Code. The task decides how many calls are made, and the run then stays.
const CLAUDE: &str = r#"#!/bin/sh
read -r prompt
case $prompt in *many*) calls=6 ;; *) calls=1 ;; esac
for n in $(seq $calls); do
    echo '{"type":"assistant","message":{"id":"m'$n'","content":[{"type":"tool_use","id":"c'$n'","name":"Bash","input":{"command":"step'$n'"}}]}}'
done
while [ -d "$HOME" ]; do sleep 0.1; done
"#;

/// The events of one look that are not the summary.
fn look(swarm: &Swarm, flags: &[&str]) -> Vec<Value> {
    let args = [&["watch", "--once", "--json"], flags].concat();
    let done = swarm.command(&args).output().unwrap();
    assert!(done.status.success(), "{done:?}");
    let events = serde_json::Deserializer::from_slice(&done.stdout).into_iter::<Value>();
    let events = events.map(Result::unwrap);
    events.filter(|event| event["event"] != "summary").collect()
}

fn running_labels(swarm: &Swarm) -> Vec<String> {
    let mut labels = Vec::new();
    for run in swarm.runs() {
        if run["execution"]["state"] == "running" {
            labels.push(run["label"].as_str().unwrap().to_owned());
        }
    }
    labels.sort();
    labels
}

#[test]
fn the_brake_kills_only_the_runs_past_a_limit_within_the_hourly_cap() {
    let swarm = Swarm::of("");
    let program = swarm.path("claude");
    swarm.write("claude", CLAUDE);
    std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o700)).unwrap();
    let swarm = swarm.with(&format!("claude.program = {program:?}"));
    for (label, task) in [("dear-1", "many"), ("dear-2", "many"), ("fine", "one")] {
        swarm.printed(
            &["spawn", "--claude", "--label", label, "--task", task],
            "",
            0,
        );
    }
    until("all calls are made", || {
        let list = swarm.json(&["list", "--usage", "--json"], 0);
        let runs = list["runs"].as_array().unwrap().iter();
        let calls: u64 = runs
            .filter_map(|run| run["activity"]["toolCalls"].as_u64())
            .sum();
        (calls == 13).then_some(())
    });
    let kinds = |flags: &[&str]| {
        let events = look(&swarm, &[&["--stop-on", "calls=5,looping"], flags].concat());
        assert!(
            events.iter().all(|event| event["alert"] == true),
            "{events:?}"
        );
        Vec::from_iter(
            events
                .iter()
                .map(|event| event["event"].as_str().unwrap().to_owned()),
        )
    };

    assert_eq!(kinds(&["--dry-run", "--read-only"]), ["remedy-skipped"; 2]);
    assert_eq!(running_labels(&swarm).len(), 3);
    assert_eq!(
        kinds(&["--auto-per-hour", "1"]),
        ["remedied", "remedy-skipped"]
    );
    assert_eq!(running_labels(&swarm), ["dear-2", "fine"]);
    assert!(kinds(&["--auto-per-hour", "1"]).is_empty());
    assert_eq!(kinds(&[]), ["remedied"]);
    assert_eq!(running_labels(&swarm), ["fine"]);
    let journal = swarm.json(&["journal", "--json"], 0);
    let reason = "--stop-on: the run has made 6 calls, over the limit of 5";
    assert_eq!(journal["entries"][0]["reason"], reason);
}

#[test]
fn an_alert_has_no_task_and_no_key_and_an_acknowledged_failure_raises_none() {
    let swarm = Swarm::of("");
    let spawn = |flags: &[&str], script: &str| {
        let args = [&["spawn"], flags, &["--", "sh", "-c", script]].concat();
        let spawned = swarm
            .command(&args)
            .env("MY_KEY", "PRIVATE-key")
            .output()
            .unwrap();
        assert!(spawned.status.success(), "{spawned:?}");
    };
    spawn(&["--task", "first"], "true");
    look(&swarm, &["--alert-on", "failed"]);
    let failing = "echo refused $MY_KEY >&2; exit 1";
    spawn(&["--task", "Log in as PRIVATE"], failing);
    spawn(&["--task", "review the API", "--label", "review"], failing);
    spawn(&["--task", "x", "--label", "known"], failing);
    until("all have ended", || {
        let runs = swarm.runs();
        runs.iter()
            .all(|run| run["execution"]["state"] == "ended")
            .then_some(())
    });
    swarm.printed(&["ack", "known"], "", 0);

    let events = look(&swarm, &["--alert-on", "failed"]);
    let labels = Vec::from_iter(
        events
            .iter()
            .map(|event| event["runs"][0]["label"].as_str()),
    );
    assert_eq!(labels, [None, Some("review")]);
    let text = Value::from(events).to_string();
    assert!(
        text.contains("refused [secret]") && !text.contains("PRIVATE"),
        "{text}"
    );
    std::fs::remove_dir_all(swarm.path(SWARM_DIR).join("environments")).unwrap();
    look(&swarm, &[]);
    let history = swarm.json(&["history", "--json"], 0).to_string();
    assert!(
        history.contains("refused [secret]") && !history.contains("PRIVATE-key"),
        "{history}"
    );
}

#[test]
fn an_error_that_repeats_the_task_is_sent_without_the_task() {
    let swarm = Swarm::of(r#"echo "cannot do: $(cat)" >&2; exit 1"#);
    let exec = format!("cat >> {:?}", swarm.path("sent"));
    let flags = ["--alert-on", "failed", "--exec", &exec];
    swarm.completion(&swarm.collector("earlier"));
    look(&swarm, &flags);
    swarm.completion(&swarm.collector("Log in with the phrase opensesame"));
    swarm.completion(&swarm.collector("Say opensesame\tthere"));
    let long = Vec::from_iter((0..600).map(|number| format!("opensesame{number}")));
    swarm.completion(&swarm.collector(&long.join(" ")));
    look(&swarm, &flags);
    let sent = std::fs::read_to_string(swarm.path("sent")).unwrap();
    assert!(sent.contains("cannot do: [secret]"), "{sent}");
    assert!(sent.contains("status 1: [secret]"), "{sent}");
    assert!(!sent.contains("opensesame"), "{sent}");
}

#[test]
fn an_error_is_left_out_if_its_task_cannot_be_read_any_more() {
    let swarm = Swarm::of(r#"echo "cannot do: $(cat)" >&2; exit 1"#);
    let dir = swarm.path(SWARM_DIR);
    let exec = format!("cd {:?} && [ -e ready ] && cat >> sent", swarm.path(""));
    let look = || {
        let mut command = swarm.command(&["watch", "--once", "--alert-on", "failed"]);
        command.args(["--exec", &exec, "--swarm-dir"]).arg(&dir);
        command.output().unwrap();
    };
    swarm.completion(&swarm.collector("earlier"));
    look();
    swarm.completion(&swarm.collector("Log in with the phrase opensesame"));
    look();
    std::fs::rename(&dir, swarm.path("moved")).unwrap();
    swarm.write("ready", "");
    look();
    let sent = swarm.read("sent");
    assert!(sent.contains(r#""error":"[secret]""#), "{sent}");
    assert!(!sent.contains("opensesame"), "{sent}");
}

#[test]
fn a_result_that_does_not_fit_its_schema_is_not_quoted_in_an_alert() {
    let swarm = Swarm::of(r#"echo '["PRIVATE"]'"#);
    swarm.completion(&swarm.collector("earlier"));
    look(&swarm, &["--alert-on", "failed"]);
    let spawn = json!({"task": "t", "collect": true, "outputSchema": {"type": "object"}});
    swarm.completion(&swarm.spawn(spawn));
    let events = Value::from(look(&swarm, &["--alert-on", "failed"])).to_string();
    assert!(
        events.contains("is not of type") && !events.contains("PRIVATE"),
        "{events}"
    );
}

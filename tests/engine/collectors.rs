use serde_json::{Value, json};

use crate::swarm::*;

fn word_schema() -> Value {
    json!({"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]})
}

fn with_schema(script: &str) -> Value {
    let swarm = Swarm::of(script);
    swarm.completion(
        &swarm.spawn(json!({"task": "t", "collect": true, "outputSchema": word_schema()})),
    )
}

#[test]
fn a_collector_returns_stdout_less_one_trailing_newline_and_the_task_stays_data() {
    let swarm = Swarm::of("cat; echo");
    let task = "/usage @child.sh $(touch hit) `touch hit` 'gämma'\n";
    let id = swarm.spawn(json!({"task": task, "collect": true, "groupId": "g", "label": "name", "lightContext": true}));
    let done = swarm.completion(&id);
    assert_eq!(
        [&done["status"], &done["result"], &done["label"]],
        ["done", task, "name"]
    );
    assert!(!swarm.path("hit").exists());
    assert_eq!(
        swarm.listed(&id)["surfaces"],
        json!({"list": "done", "task": "succeeded", "wait": "done"})
    );
}

#[test]
fn a_value_that_does_not_fit_the_schema_is_refused_and_can_be_corrected() {
    let done = with_schema(
        r#"unstrand call structured_output '{"result": {"word": 5}}' && exit 9
           call structured_output '{"result": {"word": "delta"}}'"#,
    );
    assert_eq!(
        (&done["status"], &done["structured"]),
        (&json!("done"), &json!({"word": "delta"}))
    );
    assert_mentions(&done["result"], "/word");
}

#[test]
fn json_given_as_text_is_accepted_and_other_text_fails_with_the_reason() {
    assert_eq!(
        with_schema(r#"echo '{"word": "delta"}'"#)["structured"]["word"],
        "delta"
    );
    let failed = with_schema("echo delta");
    assert_eq!([&failed["status"], &failed["result"]], ["failed", "delta"]);
    assert_mentions(&failed["schemaError"], "not JSON");
}

#[test]
fn a_structured_output_call_that_lands_after_the_end_is_not_lost() {
    let swarm = Swarm::of("echo $UNSTRAND_TURN_TOKEN $UNSTRAND_SWARM_DIR");
    let id = swarm.spawn(json!({"task": "t", "collect": true, "outputSchema": word_schema()}));
    let failed = swarm.completion(&id);
    let (token, dir) = failed["result"].as_str().unwrap().split_once(' ').unwrap();
    let mut late = swarm.command(&[
        "call",
        "structured_output",
        r#"{"result": {"word": "late"}}"#,
    ]);
    let late = late
        .env("UNSTRAND_TURN_TOKEN", token)
        .env("UNSTRAND_SWARM_DIR", dir)
        .output();
    assert!(late.unwrap().status.success());
    let done = swarm.completion(&id);
    assert_eq!(
        [&done["status"], &done["structured"]["word"]],
        ["done", "late"]
    );
}

#[test]
fn a_collector_that_yields_is_admitted_and_frees_its_slot() {
    let swarm = Swarm::of(
        r#"case $(cat) in
           message) call sessions_yield '{"message": "gamma"}';;
           lingers) echo gamma; call sessions_yield; gate never;;
           esac"#,
    )
    .with("max_concurrent = 1");
    for id in ["message", "lingers", "message"].map(|task| swarm.collector(task)) {
        let done = swarm.completion(&id);
        assert_eq!([&done["status"], &done["result"]], ["done", "gamma"]);
    }
    assert_eq!(swarm.json(&["audit", "--json"], 0)["findings"], json!([]));
}

#[test]
fn a_failure_gives_its_cause_and_the_output_so_far() {
    let swarm = Swarm::of("echo half; echo 'no disk' >&2; eval \"$(cat)\"");
    for (task, cause) in [("exit 3", "status 3: no disk"), ("kill -9 $$", "SIGKILL")] {
        let failed = swarm.completion(&swarm.collector(task));
        assert_eq!([&failed["status"], &failed["result"]], ["failed", "half"]);
        assert_mentions(&failed["error"], cause);
    }
    let spawned = swarm.json(
        &[
            "call",
            "sessions_spawn",
            r#"{"task": "t", "collect": true}"#,
        ],
        0,
    );
    let missing = swarm.completion(spawned["runId"].as_str().unwrap());
    assert_mentions(&missing["error"], "cannot start claude");
}

#[test]
fn output_past_the_limit_is_cut_in_a_reply_which_says_so_and_a_child_need_not_read_its_task() {
    let swarm = Swarm::of("yes é | head -c 3000000");
    let done = swarm.completion(&swarm.collector(&"x".repeat(500_000)));
    let result = done["result"].as_str().unwrap();
    assert_eq!(
        (&done["status"], &done["truncated"]),
        (&json!("done"), &json!(true))
    );
    assert!(result.len() < (1 << 20) + 200 && result.ends_with("cut at 1 MiB]"));
    assert!(!result.contains('\u{fffd}'));
    let whole = std::fs::read(done["resultFile"].as_str().unwrap()).unwrap();
    assert!(whole == "é\n".repeat(1_000_000).as_bytes() && done["resultBytes"] == 3_000_000);
}

#[test]
fn a_wait_honours_its_timeout_and_checks_ownership_while_the_queue_keeps_its_order() {
    let swarm = Swarm::of("gate go; cat >>order").with("max_concurrent = 1");
    let ids = ["1", "2", "3"].map(|task| swarm.collector(task));
    let reply = swarm.call(
        "agents_wait",
        json!({"ids": [ids[0], "nobody"], "timeoutSeconds": 0.2}),
    );
    let errors = json!([{"runId": "nobody", "error": "not_found"}]);
    assert_eq!(
        reply,
        json!({"completed": [], "pending": [ids[0]], "errors": errors})
    );
    assert_eq!(
        each(&swarm.call("subagents", json!({}))["active"], "status"),
        ["running", "queued", "queued"]
    );

    let as_other_session = |tool, arguments: Value, status| {
        swarm.json(
            &["call", "--session", "other", tool, &arguments.to_string()],
            status,
        )
    };
    assert_eq!(
        as_other_session("agents_wait", json!({"ids": [ids[0]]}), 0)["errors"][0]["error"],
        "not_owner"
    );
    assert_eq!(
        as_other_session(
            "subagents",
            json!({"action": "cancel", "taskId": ids[0]}),
            1
        )["status"],
        "forbidden"
    );
    assert_eq!(
        as_other_session(
            "sessions_send",
            json!({"sessionKey": ids[0], "message": "m"}),
            1
        )["status"],
        "forbidden"
    );

    swarm.write("go", "");
    swarm.completion(&ids[2]);
    assert_eq!(swarm.read("order"), "1\n2\n3\n");
}

#[test]
fn a_wait_honours_its_timeout_while_another_program_holds_the_write_lock() {
    let swarm = Swarm::of("pids p; gate never");
    let id = swarm.collector("t");
    kill(&swarm.pids("p")[1..]);
    let holder = swarm.database();
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_eq!(
        swarm.call("agents_wait", json!({"ids": [id], "timeoutSeconds": 0.5}))["pending"],
        json!([id])
    );
    drop(holder);
    assert_eq!(swarm.completion(&id)["status"], "failed");
}

/// This is not a test. The next test starts it as a process that leaves its group and its parent.
/// It is not one of Apple's programs, whose environment macOS hides from a kill.
#[test]
#[ignore = "another test runs it as a helper process"]
fn escape_into_a_new_session() {
    if let Some(pid_file) = std::env::var_os("ESCAPED_PID_FILE") {
        rustix::process::setsid().unwrap();
        std::fs::write(pid_file, std::process::id().to_string()).unwrap();
        std::thread::sleep(std::time::Duration::from_secs(300));
    }
}

#[test]
fn cancel_and_timeout_end_the_whole_process_tree() {
    let swarm = Swarm::of(
        r#"name=$(cat); echo so far
           (ESCAPED_PID_FILE=$name.escaped ./tests --ignored escape_into >/dev/null &)
           until [ -s "$name.escaped" ]; do sleep 0.05; done
           env -i sleep 300 &
           echo $! $(cat "$name.escaped") >"$name.tmp"; mv "$name.tmp" "$name"
           trap '' TERM; wait"#,
    );
    std::os::unix::fs::symlink(std::env::current_exe().unwrap(), swarm.path("tests")).unwrap();
    let killed = swarm.collector("killed");
    let mut pids = swarm.pids("killed").to_vec();
    assert_eq!(
        swarm.call("subagents", json!({"action": "cancel", "taskId": killed}))["cancelled"],
        true
    );
    assert_eq!(swarm.completion(&killed)["status"], "killed");

    let late = swarm
        .completion(&swarm.spawn(json!({"task": "late", "collect": true, "runTimeoutSeconds": 4})));
    assert_eq!([&late["status"], &late["result"]], ["timeout", "so far"]);
    pids.extend(swarm.pids("late"));
    wait_until_gone(&pids);
}

#[test]
fn a_named_command_takes_a_model_and_no_secret_outlives_its_success() {
    let swarm = Swarm::of("").with(
        r#"backend = "mine"
           commands.mine = { command = ["sh", "-c", "echo $UNSTRAND_MODEL ${#API_KEY}"], takes_model = true }"#,
    );
    let mut spawn = swarm.command(&[
        "call",
        "sessions_spawn",
        r#"{"task": "t", "collect": true, "model": "small"}"#,
    ]);
    let spawned: Value =
        serde_json::from_slice(&spawn.env("API_KEY", "hunter2").output().unwrap().stdout).unwrap();
    assert_eq!(
        swarm.completion(spawned["runId"].as_str().unwrap())["result"],
        "small 7"
    );
    let grep = swarm
        .program("grep")
        .args(["-rqs", "hunter2", "."])
        .status();
    assert!(!grep.unwrap().success());
}

#[cfg(target_os = "linux")]
#[test]
fn a_kill_and_a_timeout_end_a_process_without_group_parent_or_environment() {
    let swarm = Swarm::of(
        r#"task=$(cat); (env -i setsid sh -c 'echo $$ 0 >$0.tmp; mv $0.tmp $0; exec sleep 300' $task &); gate never"#,
    );
    let killed = swarm.collector("killed");
    let [escaped, _] = swarm.pids("killed");
    swarm.printed(&["kill", &killed, "--yes"], "", 0);
    assert!(is_gone(escaped));

    let late = swarm.spawn(json!({"task": "late", "collect": true, "runTimeoutSeconds": 600}));
    let [escaped, _] = swarm.pids("late");
    let pass_the_deadline =
        "UPDATE runs SET deadline = 1, job = json_set(job, '$.timeout', 1) WHERE live";
    swarm.database().execute_batch(pass_the_deadline).unwrap();
    assert_eq!(swarm.completion(&late)["status"], "timeout");
    assert!(is_gone(escaped));
}

#[cfg(target_os = "linux")]
#[test]
fn a_kill_ends_such_a_process_also_after_its_supervisor_was_killed() {
    let swarm = Swarm::of(
        r#"(env -i setsid sh -c 'echo $$ $0 >pids.tmp; mv pids.tmp escaped; exec sleep 300' $PPID &); gate never"#,
    );
    let id = swarm.collector("task");
    let [escaped, supervisor] = swarm.pids("escaped");
    kill(&[supervisor]);
    assert!(!is_gone(escaped));
    swarm.printed(&["kill", &id, "--yes"], "", 0);
    assert!(is_gone(escaped));
}

#[cfg(target_os = "linux")]
#[test]
fn a_kill_ends_the_daemon_of_its_own_earlier_turn_and_not_that_of_another_run() {
    let swarm = Swarm::of(
        r#"task=$(cat); [ $UNSTRAND_TURN = 1 ] || { pids again; gate never; }
           (env -i setsid sh -c 'echo $$ 0 >$0.tmp; mv $0.tmp $0; exec sleep 300' $task >/dev/null 2>&1 &)
           gate $task; gate $task.go"#,
    );
    let ids = swarm.spawn_each(&["-j", "1"], "first\nsecond");
    swarm.write("first.go", "");
    let [first, second] = ["first", "second"].map(|task| swarm.pids(task)[0]);
    swarm.printed(&["send", &ids[1], "more", "--yes"], "", 0);
    swarm.write("second.go", "");
    swarm.pids("again");
    swarm.printed(&["kill", &ids[1], "--yes"], "", 0);
    assert!(is_gone(second));
    kill(&[first]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_kill_of_a_group_ends_the_daemon_of_a_member_that_has_finished() {
    let swarm = Swarm::of(
        r#"task=$(cat); [ $task = first ] || { pids second; gate never; }
           (setsid sh -c 'echo $$ 0 >$0.tmp; mv $0.tmp $0; exec sleep 300' $task >/dev/null 2>&1 &)
           gate $task"#,
    );
    swarm.spawn_each(&["-j", "1", "--group", "both"], "first\nsecond");
    let daemon = swarm.pids("first")[0];
    swarm.pids("second");
    assert!(!is_gone(daemon));
    swarm.printed(&["kill", "--group", "both", "--yes"], "", 0);
    assert!(is_gone(daemon));
}

#[test]
fn an_example_is_not_taken_for_the_answer_and_a_long_number_keeps_its_digits() {
    let failed = with_schema(r#"printf '```\n{"word": "%s"}\n```\n' example answer"#);
    assert_mentions(&failed["schemaError"], "two different values");

    let exact = r#"{"n":123456789012345678901234}"#;
    let swarm = Swarm::of(&format!(
        r#"if [ $(cat) = text ]; then echo '{exact}'; else call structured_output '{{"result": {exact}}}'; fi"#
    ));
    for id in swarm.spawn_each(&["--output-schema", "{}"], "text\ncall") {
        assert_eq!(
            swarm.printed(&["wait", &id], "", 0).stdout,
            format!("{exact}\n")
        );
        let ids = json!({"ids": [id]}).to_string();
        for command in [["wait", &id, "--json"], ["call", "agents_wait", &ids]] {
            assert_mentions(
                swarm.printed(&command, "", 0).stdout,
                &format!(r#""structured":{exact}"#),
            );
        }
    }
}

#[test]
fn a_named_config_reaches_the_children() {
    let swarm = Swarm::of(r#"unstrand call sessions_spawn '{"task": "t", "agentId": "other"}'"#);
    swarm.write("named.toml", "[engine.commands.other]\ncommand = ['true']");
    let task = r#"{"task": "t", "collect": true}"#;
    let spawned = swarm.json(
        &[
            "--config",
            "named.toml",
            "call",
            "sessions_spawn",
            task,
            "--",
            "sh",
            "child.sh",
        ],
        0,
    );
    assert_mentions(
        &swarm.completion(spawned["runId"].as_str().unwrap())["result"],
        "accepted",
    );
}

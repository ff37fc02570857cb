use serde_json::{Value, json};

use crate::swarm::*;

#[test]
fn leads_at_every_depth_yield_and_are_woken_with_their_childrens_results() {
    let swarm = Swarm::of(
        r#"input=$(cat)
           case $UNSTRAND_TURN:$input in
           1:top) call sessions_spawn '{"task": "middle"}'; call sessions_yield;;
           1:middle) for leaf in x y; do call sessions_spawn "{\"task\": \"$leaf\"}"; done; call sessions_yield;;
           1:*) gate go; echo "leaf-$input";;
           2:*) echo "$input" | grep -o 'leaf-.' | sort | tr '\n' +;;
           esac"#,
    );
    let top = swarm.spawn(json!({"task": "top"}));
    swarm.sees(&top, "waiting on 1 child");
    until("both leaves", || {
        (swarm.listed(&top)["pendingDescendants"] == 3).then_some(())
    });
    assert_eq!(swarm.json(&["audit", "--json"], 0)["findings"], json!([]));
    swarm.write("go", "");
    assert_eq!(each(&swarm.inbox(), "result"), ["leaf-x+leaf-y+"]);
    assert_eq!(
        swarm.call("sessions_yield", json!({"timeoutSeconds": 0.1}))["timedOut"],
        true
    );
}

#[test]
fn a_command_that_is_woken_and_prints_nothing_has_no_finding() {
    let swarm = Swarm::of(
        r#"case $UNSTRAND_TURN:$(cat) in
           1:lead) call sessions_spawn '{"task": "leaf"}'; call sessions_yield;;
           esac"#,
    );
    swarm.spawn(json!({"task": "lead"}));
    assert_eq!(each(&swarm.inbox(), "result"), [""]);
    assert_eq!(swarm.json(&["audit", "--json"], 0)["findings"], json!([]));
}

#[test]
fn a_child_that_yields_with_nothing_to_wait_for_is_not_left_asleep() {
    let swarm = Swarm::of(r#"call sessions_yield '{"message": "all I have"}'"#);
    swarm.spawn(json!({"task": "t"}));
    assert_eq!(each(&swarm.inbox(), "result"), ["all I have"]);
}

#[test]
fn the_twenty_first_completion_waits_and_none_is_dropped() {
    let swarm = Swarm::of("cat");
    let ids: Vec<_> = (0..23)
        .map(|n| swarm.spawn(json!({"task": n.to_string()})))
        .collect();
    ids.iter().for_each(|id| swarm.sees(id, "done"));
    let held = swarm
        .runs()
        .into_iter()
        .filter(|run| run.to_string().contains("completion_handoff_pending"));
    assert_eq!(held.count(), 3);

    let first = swarm.call("sessions_yield", json!({}));
    assert_eq!(
        (each(&first["inbox"], "runId").len(), &first["held"]),
        (20, &json!(3))
    );
    let read = [
        each(&first["inbox"], "runId"),
        each(&swarm.inbox(), "runId"),
    ]
    .concat();
    assert!(read.len() == 23 && ids.iter().all(|id| read.contains(&json!(id))));
}

#[test]
fn an_enqueue_that_fails_is_tried_again_and_the_result_is_kept() {
    let swarm = Swarm::of("gate go; echo kept");
    swarm.spawn(json!({"task": "t"}));
    let refuse =
        "CREATE TRIGGER full BEFORE INSERT ON events BEGIN SELECT raise(ABORT, 'disk full'); END";
    swarm.database().execute_batch(refuse).unwrap();
    swarm.write("go", "");
    until("the cause in the log", || {
        swarm.log().contains("disk full").then_some(())
    });
    assert_eq!(
        swarm.call("sessions_yield", json!({"timeoutSeconds": 0}))["inbox"],
        json!([])
    );
    swarm.database().execute_batch("DROP TRIGGER full").unwrap();
    assert_eq!(each(&swarm.inbox(), "result"), ["kept"]);
}

#[test]
fn an_inbox_that_could_not_be_written_out_is_given_again() {
    let swarm = Swarm::of("cat");
    let id = swarm.spawn(json!({"task": "once"}));
    swarm.sees(&id, "done");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let done = swarm
        .command(&["call", "sessions_yield"])
        .stdout(writer)
        .output();
    assert_eq!(done.unwrap().status.code(), Some(2));
    assert_eq!(each(&swarm.inbox(), "result"), ["once"]);
}

#[test]
fn a_message_is_queued_once_and_read_in_a_later_turn_even_by_a_finished_run() {
    let swarm = Swarm::of("gate go; echo \"turn $UNSTRAND_TURN $(grep -c hello)\"");
    swarm.spawn(json!({"task": "t", "label": "peer"}));
    let send = json!({"label": "peer", "message": "hello", "timeoutSeconds": 0});
    for duplicate in [false, true] {
        let delivery = json!({"delivered": true, "path": "durable_queue", "duplicate": duplicate});
        assert_eq!(
            swarm.call("sessions_send", send.clone())["delivery"],
            delivery
        );
    }
    swarm.write("go", "");
    assert_eq!(each(&swarm.inbox(), "result"), ["turn 2 1"]);
    let reply = swarm.call(
        "sessions_send",
        json!({"label": "peer", "message": "hello", "timeoutSeconds": 120}),
    );
    assert_eq!([&reply["status"], &reply["reply"]], ["ok", "turn 3 1"]);
}

#[test]
fn quiet_children_do_not_hide_one_that_is_awaited() {
    let script = r#"
case "$UNSTRAND_TURN $(cat)" in
"1 lead")
    for _ in 1 2; do call sessions_spawn '{"task": "quiet", "expectsCompletionMessage": false}'; done
    call sessions_spawn '{"task": "leaf"}'
    call sessions_yield;;
"1 quiet") gate open;;
"1 leaf") echo leaf-answer;;
*leaf-answer*) echo heard;;
*) echo early;;
esac"#;
    let swarm = Swarm::of(script).with("max_concurrent = 1");
    swarm.spawn(json!({"task": "lead"}));
    assert_eq!(each(&swarm.inbox(), "result"), ["heard"]);
    swarm.write("open", "");
}

/// Sends a message to a collector, and returns the reply and the collector's completion.
/// The gate `sent` opens when the message is in the inbox.
fn send_to(script: &str) -> (Value, Value) {
    let swarm = Swarm::of(script);
    let schema = script
        .contains("structured_output")
        .then(|| json!({"type": "integer"}));
    let id = swarm.spawn(json!({"task": "t", "collect": true, "outputSchema": schema}));
    std::thread::scope(|scope| {
        let reply = scope.spawn(|| {
            swarm.call(
                "sessions_send",
                json!({"sessionKey": id, "message": "more", "timeoutSeconds": 120}),
            )
        });
        let waiting = || {
            swarm
                .database()
                .query_row("SELECT 1 FROM events", [], |_| Ok(()))
                .ok()
        };
        until("the message", waiting);
        swarm.write("sent", "");
        (reply.join().unwrap(), swarm.completion(&id))
    })
}

#[test]
fn a_message_that_was_never_read_is_not_answered_with_ok() {
    let (reply, completion) = send_to(r#"gate sent; call structured_output '{"result": 7}'"#);
    assert_mentions(&reply["error"], "without reading");
    assert_eq!(completion["structured"], 7);
}

#[test]
fn a_later_turn_that_fails_keeps_the_earlier_result() {
    let (_, completion) = send_to("[ $UNSTRAND_TURN = 1 ] || exit 3; gate sent; echo good");
    assert_eq!(
        [&completion["status"], &completion["result"]],
        ["failed", "good"]
    );
}

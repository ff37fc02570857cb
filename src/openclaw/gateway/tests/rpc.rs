use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ed25519_dalek::{Signature, VerifyingKey};
use tungstenite::Message;

use super::stand_in::{Door, against};
use super::*;

const SHORT: Duration = Duration::from_millis(700);

fn perform(link: &Link, call: Call) -> Result<()> {
    link.perform(&[call], &mut |_| Ok(()))
}

fn send(link: &mut Link) -> Result<()> {
    perform(
        link,
        Call::Send {
            session: "child".into(),
            message: "hello".into(),
        },
    )
}

fn stop(link: &mut Link) -> Result<()> {
    perform(
        link,
        Call::Stop {
            session: "child".into(),
            run_id: "run".into(),
            task_id: Some("task".into()),
        },
    )
}

fn impatiently(link: &mut Link) -> String {
    link.patience = SHORT;
    message(send(link))
}

#[test]
fn the_login_is_signed_and_asks_for_the_least_scope() {
    let script = |door: &Door| {
        let login = door.accept().welcome(json!({}));
        let bytes = |field: &str| {
            URL_SAFE_NO_PAD
                .decode(login["device"][field].as_str().unwrap())
                .unwrap()
        };
        let (id, platform) = (
            login["device"]["id"].as_str().unwrap(),
            std::env::consts::OS,
        );
        let claim = format!("v3|{id}|cli|cli|operator|operator.read|7|{TOKEN}|n0nce|{platform}|");
        let key = VerifyingKey::try_from(&bytes("publicKey")[..]).unwrap();
        key.verify_strict(
            claim.as_bytes(),
            &Signature::from_slice(&bytes("signature")).unwrap(),
        )
        .unwrap();
    };
    assert_eq!(
        against(script, |link| link.memory_inbox("agent:a:other").unwrap()),
        None
    );
}

#[test]
fn a_refused_login_says_what_to_do_and_keeps_the_secret() {
    let cases = [
        (json!({"code": "AUTH_TOKEN_MISMATCH"}), "gateway.auth.token"),
        (
            json!({"code": "AUTH_PASSWORD_MISMATCH"}),
            "OPENCLAW_GATEWAY_PASSWORD",
        ),
        (
            json!({"code": "PAIRING_REQUIRED", "requestId": "r-1"}),
            "`openclaw devices approve r-1`",
        ),
        (
            json!({"code": "AUTH_SCOPE_MISMATCH"}),
            "`openclaw devices list`",
        ),
        (json!({"code": "PROTOCOL_MISMATCH"}), "speaks protocol 4"),
    ];
    for (details, advice) in cases {
        let script = |door: &Door| {
            let mut peer = door.accept();
            peer.challenge();
            let login = peer.request();
            peer.refuse(
                &login,
                json!({"message": format!("\x1b[2J{TOKEN} is wrong"), "details": details}),
            );
        };
        let said = message(against(script, send));
        assert!(
            said.contains(advice) && !said.contains(TOKEN) && !said.contains('\x1b'),
            "{said}"
        );
    }
}

#[test]
fn a_login_without_the_scope_sends_nothing() {
    let script = |door: &Door| {
        let mut peer = door.accept();
        peer.welcome(json!({"auth": {"scopes": ["operator.read"]}}));
        peer.hear_nothing_more();
    };
    assert!(message(against(script, send)).contains("did not grant the scope operator.write"));
}

#[test]
fn a_program_that_is_no_gateway_never_gets_the_secret() {
    let script = |door: &Door| {
        let mut peer = door.accept();
        peer.send(json!({"hello": "I am something else"}));
        peer.hear_nothing_more();
    };
    assert!(message(against(script, send)).contains("is not an OpenClaw gateway"));
    let script = |door: &Door| drop(door.0.accept().unwrap().0.write_all(b"SSH-2.0-OpenSSH\r\n"));
    assert!(message(against(script, send)).contains("does not answer as an OpenClaw gateway"));
}

#[test]
fn the_reply_is_found_among_events_other_replies_and_junk() {
    let script = |door: &Door| {
        let mut peer = door.welcome();
        let request = peer.request();
        peer.refuse(&json!({"id": "99"}), json!({"message": "not yours"}));
        peer.send(json!({"type": "event", "event": "tick", "id": request["id"]}));
        for junk in [
            Message::text("{oops"),
            Message::text("[".repeat(200_000)),
            Message::binary(vec![0xff]),
            Message::text("7"),
        ] {
            peer.socket.send(junk).unwrap();
        }
        let details = r#"{"completed": [{"status": "done", "result": "cut \ud83c"}]}"#;
        let id = &request["id"];
        let reply = format!(
            r#"{{"type": "res", "id": {id}, "ok": true, "payload": {{"output": {{"details": {details}}}}}}}"#
        );
        peer.socket.send(Message::text(reply)).unwrap();
        peer.hear_nothing_more();
    };
    let answer = against(script, |link| {
        link.ask_as_requester("parent", "run").unwrap()
    });
    assert_eq!(answer, Some(("done".into(), "cut \u{fffd}".into())));
}

#[test]
fn a_silent_or_dribbling_gateway_is_given_up_on() {
    let silent = |door: &Door| door.accept().hear_nothing_more();
    assert!(against(silent, impatiently).ends_with("did not answer in time"));
    let dribbling = |door: &Door| {
        let mut stream = door.0.accept().unwrap().0;
        stream
            .write_all(b"HTTP/1.1 101 Switching Protocols\r\nX-Slow: ")
            .unwrap();
        while stream.write_all(b"x").is_ok() {
            std::thread::sleep(SHORT / 10);
        }
    };
    assert!(against(dribbling, impatiently).ends_with("did not answer in time"));
}

#[test]
fn a_call_that_gets_no_reply_may_have_taken_effect_and_is_not_sent_again() {
    let closing = |door: &Door| assert_eq!(door.welcome().request()["method"], "sessions.send");
    assert!(
        message(against(closing, send))
            .starts_with("sessions.send got no reply, and may still take effect")
    );
}

#[test]
fn a_frame_past_the_limit_is_refused_before_it_is_read() {
    let script = |door: &Door| {
        let mut peer = door.welcome();
        peer.request();
        let header = [&[0x81, 127][..], &(1_u64 << 40).to_be_bytes()].concat();
        peer.socket.get_mut().write_all(&header).unwrap();
        peer.hear_nothing_more();
    };
    assert!(message(against(script, send)).ends_with("more than the limit of 25 MiB at once"));
}

#[test]
fn a_busy_gateway_is_asked_again_with_the_same_key() {
    let script = |door: &Door| {
        let mut peer = door.welcome();
        let first = peer.request();
        peer.refuse(
            &first,
            json!({"code": "UNAVAILABLE", "retryable": true, "retryAfterMs": 1}),
        );
        assert_eq!(peer.answer("sessions.send", json!({})), first["params"]);
    };
    against(script, send).unwrap();
}

#[test]
fn nothing_is_sent_that_was_not_journalled() {
    let call = [Call::RetryDelivery {
        task_id: "task".into(),
    }];
    let outcome = against(
        |door| door.welcome().hear_nothing_more(),
        |link| link.perform(&call, &mut |_| bail!("disk full")),
    );
    assert_eq!(message(outcome), "disk full");
}

#[test]
fn a_stranded_collector_is_cancelled_sent_to_and_aborted_by_run_id() {
    let script = |door: &Door| {
        let mut peer = door.welcome();
        peer.answer(
            "tasks.cancel",
            json!({"cancelled": false, "reason": "Task is already terminal."}),
        );
        let send = peer.request();
        let run_id = &send["params"]["idempotencyKey"];
        peer.send(json!({"event": "agent", "payload": {"runId": run_id, "stream": "lifecycle", "data": {"phase": "start"}}}));
        peer.reply(&send, json!({}));
        assert_eq!(
            peer.answer("sessions.abort", json!({})),
            json!({"key": "child", "runId": run_id})
        );
    };
    let call = Call::SendAndAbort {
        session: "child".into(),
        task_id: Some("task".into()),
        message: "stop".into(),
    };
    against(script, |link| perform(link, call)).unwrap();
}

#[test]
fn without_task_methods_a_stop_aborts_and_a_retry_offers_staging() {
    let hello = || json!({"features": {"methods": ["sessions.abort"]}});
    let script = |door: &Door| {
        let mut peer = door.accept();
        peer.welcome(hello());
        peer.answer("sessions.abort", json!({"abortedRunId": "run"}));
    };
    against(script, stop).unwrap();
    let retry = |link: &mut Link| {
        perform(
            link,
            Call::RetryDelivery {
                task_id: "task".into(),
            },
        )
    };
    assert!(
        message(against(|door| drop(door.accept().welcome(hello())), retry))
            .contains("no tasks.retry; use --stage")
    );
}

#[test]
fn admin_scope_is_asked_for_only_once_an_abort_needs_it() {
    let script = |door: &Door| {
        let mut peer = door.accept();
        assert_eq!(
            peer.welcome(json!({}))["scopes"],
            json!(["operator.read", "operator.write"])
        );
        peer.answer(
            "tasks.cancel",
            json!({"cancelled": false, "reason": "Subagent task not found."}),
        );
        let abort = peer.request();
        peer.refuse(
            &abort,
            json!({"code": "INVALID_REQUEST", "message": "unauthorized"}),
        );
        let mut admin = door.accept();
        assert_eq!(admin.welcome(json!({}))["scopes"][2], "operator.admin");
        admin.answer("sessions.abort", json!({"abortedRunId": null}));
    };
    assert!(
        message(against(script, stop)).contains("would not cancel it (Subagent task not found.)")
    );
}

#[test]
fn a_refusal_inside_a_reply_is_an_error() {
    let declined =
        json!({"results": [{"ok": false, "reason": "completion delivery is not blocked"}]});
    let dismiss = |link: &mut Link| {
        perform(
            link,
            Call::DismissDelivery {
                task_id: "task".into(),
            },
        )
    };
    let said = message(against(
        |door| drop(door.welcome().answer("tasks.dismiss", declined)),
        dismiss,
    ));
    assert_eq!(
        said,
        "the gateway declined tasks.dismiss: completion delivery is not blocked"
    );
}

#[test]
fn system_events_are_unknown_where_agents_share_the_list() {
    let events = |agents: Value, events: Value| {
        let script = |door: &Door| {
            let mut peer = door.accept();
            peer.welcome(json!({"snapshot": {"sessionDefaults": {"mainKey": "main", "mainSessionKey": "agent:a:main"}}}));
            peer.answer(
                "status",
                json!({"queuedSystemEvents": events, "heartbeat": {"agents": agents}}),
            );
        };
        against(script, |link| link.memory_inbox("agent:a:main").unwrap())
    };
    assert_eq!(
        events(json!([{}]), json!(["ping"])),
        Some(vec!["ping".to_owned()])
    );
    assert_eq!(events(json!([{}, {}]), json!(["ping"])), None);
    assert_eq!(events(json!([{}, {}]), json!([])), Some(vec![]));
}

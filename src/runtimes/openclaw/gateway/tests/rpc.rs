use std::io::Write;

use anyhow::bail;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::signature::{ED25519, UnparsedPublicKey};
use tungstenite::Message;

use super::fake_gateway::{FakeGateway, with_gateway};
use super::*;
use crate::model::detail::{Chat, SessionRouting};
use crate::model::plan::CallError;
use crate::model::plan::native::openclaw::{GatewayCall, StopCall};
use crate::runtimes::openclaw::release::Feature;

const SHORT_TIMEOUT: Duration = Duration::from_millis(700);

fn perform(link: &GatewayLink, call: GatewayCall) -> Result<()> {
    link.perform(&[call], &mut |_| Ok(()), &|| true)
}

fn send(link: &mut GatewayLink) -> Result<()> {
    perform(link, GatewayCall::send(&"child".into(), "hello".into()))
}

fn stop(link: &mut GatewayLink) -> Result<()> {
    perform(
        link,
        GatewayCall::Stop(StopCall {
            session: "child".into(),
            run_id: "run".into(),
            task_id: Some("task".into()),
            ..StopCall::default()
        }),
    )
}

fn send_with_short_timeout(link: &mut GatewayLink) -> String {
    link.timeout = SHORT_TIMEOUT;
    error_text(send(link))
}

#[test]
fn the_login_is_signed_and_asks_for_the_least_scope() {
    let script = |gateway: &FakeGateway| {
        let login = gateway.accept().accept_login(json!({}));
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
        let key = UnparsedPublicKey::new(&ED25519, bytes("publicKey"));
        key.verify(claim.as_bytes(), &bytes("signature")).unwrap();
    };
    assert_eq!(
        with_gateway(script, |link| link.memory_inbox("agent:a:other").unwrap()),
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
        let script = |gateway: &FakeGateway| {
            let mut connection = gateway.accept();
            connection.send_challenge();
            let login = connection.request();
            connection.refuse(
                &login,
                json!({"message": format!("\x1b[2J{TOKEN} is wrong"), "details": details}),
            );
        };
        let error = error_text(with_gateway(script, send));
        assert!(
            error.contains(advice) && !error.contains(TOKEN) && !error.contains('\x1b'),
            "{error}"
        );
    }
}

#[test]
fn a_login_without_the_scope_sends_nothing() {
    let script = |gateway: &FakeGateway| {
        let mut connection = gateway.accept();
        connection.accept_login(json!({"auth": {"scopes": ["operator.read"]}}));
        connection.expect_no_more_requests();
    };
    assert!(
        error_text(with_gateway(script, send)).contains("did not grant the scope operator.write")
    );
}

#[test]
fn a_program_that_is_no_gateway_never_gets_the_secret() {
    let script = |gateway: &FakeGateway| {
        let mut connection = gateway.accept();
        connection.send(json!({"hello": "I am something else"}));
        connection.expect_no_more_requests();
    };
    assert!(error_text(with_gateway(script, send)).contains("is not an OpenClaw gateway"));
    let script = |gateway: &FakeGateway| {
        drop(
            gateway
                .0
                .accept()
                .unwrap()
                .0
                .write_all(b"SSH-2.0-OpenSSH\r\n"),
        )
    };
    assert!(
        error_text(with_gateway(script, send)).contains("does not answer as an OpenClaw gateway")
    );
}

#[test]
fn the_reply_is_found_among_events_other_replies_and_junk() {
    let script = |gateway: &FakeGateway| {
        let mut connection = gateway.accept();
        connection.accept_login(
            json!({"snapshot": {"sessionDefaults": {"mainSessionKey": "agent:a:main"}}}),
        );
        let request = connection.request();
        connection.refuse(&json!({"id": "99"}), json!({"message": "not yours"}));
        connection.send(json!({"type": "event", "event": "tick", "id": request["id"]}));
        for junk in [
            Message::text("{oops"),
            Message::text("[".repeat(200_000)),
            Message::binary(vec![0xff]),
            Message::text("7"),
        ] {
            connection.socket.send(junk).unwrap();
        }
        let status = r#"{"queuedSystemEvents": ["cut \ud83c"], "heartbeat": {"agents": [{}]}}"#;
        let id = &request["id"];
        let reply = format!(r#"{{"type": "res", "id": {id}, "ok": true, "payload": {status}}}"#);
        connection.socket.send(Message::text(reply)).unwrap();
        connection.expect_no_more_requests();
    };
    let events = with_gateway(script, |link| link.memory_inbox("agent:a:main").unwrap());
    assert_eq!(events, Some(vec!["cut \u{fffd}".into()]));
}

#[test]
fn a_silent_or_slow_gateway_times_out() {
    let silent = |gateway: &FakeGateway| gateway.accept().expect_no_more_requests();
    assert!(with_gateway(silent, send_with_short_timeout).ends_with("did not answer in time"));
    let slow = |gateway: &FakeGateway| {
        let mut stream = gateway.0.accept().unwrap().0;
        stream
            .write_all(b"HTTP/1.1 101 Switching Protocols\r\nX-Slow: ")
            .unwrap();
        while stream.write_all(b"x").is_ok() {
            std::thread::sleep(SHORT_TIMEOUT / 10);
        }
    };
    assert!(with_gateway(slow, send_with_short_timeout).ends_with("did not answer in time"));
}

#[test]
fn a_call_that_gets_no_reply_may_have_taken_effect_and_is_not_sent_again() {
    let closing = |gateway: &FakeGateway| {
        assert_eq!(gateway.accept_login().request()["method"], "sessions.send")
    };
    assert!(
        error_text(with_gateway(closing, send))
            .starts_with("sessions.send got no reply, and may still take effect")
    );
}

#[test]
fn a_frame_past_the_limit_is_refused_before_it_is_read() {
    let script = |gateway: &FakeGateway| {
        let mut connection = gateway.accept_login();
        connection.request();
        let header = [&[0x81, 127][..], &(1_u64 << 40).to_be_bytes()].concat();
        connection.socket.get_mut().write_all(&header).unwrap();
        connection.expect_no_more_requests();
    };
    assert!(
        error_text(with_gateway(script, send)).ends_with("more than the limit of 25 MiB at once")
    );
}

#[test]
fn a_busy_gateway_is_asked_again_with_the_same_key() {
    let script = |gateway: &FakeGateway| {
        let mut connection = gateway.accept_login();
        let first = connection.request();
        connection.refuse(
            &first,
            json!({"code": "UNAVAILABLE", "retryable": true, "retryAfterMs": 1}),
        );
        assert_eq!(
            connection.answer("sessions.send", json!({})),
            first["params"]
        );
    };
    with_gateway(script, send).unwrap();
}

#[test]
fn nothing_is_sent_that_was_not_journalled() {
    let call = [GatewayCall::RetryDelivery {
        task_id: "task".into(),
    }];
    let outcome = with_gateway(
        |gateway| gateway.accept_login().expect_no_more_requests(),
        |link| link.perform(&call, &mut |_| bail!("disk full"), &|| true),
    );
    assert_eq!(error_text(outcome), "disk full");
}

#[test]
fn a_stranded_collector_is_cancelled_sent_to_and_aborted_by_run_id() {
    let script = |gateway: &FakeGateway| {
        let mut connection = gateway.accept_login();
        connection.answer(
            "tasks.cancel",
            json!({"cancelled": false, "reason": "Task is already terminal."}),
        );
        let send = connection.request();
        let run_id = &send["params"]["idempotencyKey"];
        connection.reply(&send, json!({}));
        assert_eq!(
            connection.answer("sessions.abort", json!({})),
            json!({"key": "child", "runId": run_id})
        );
    };
    let call = GatewayCall::SendAndAbort {
        session: "child".into(),
        task_id: Some("task".into()),
        message: "stop".into(),
    };
    with_gateway(script, |link| perform(link, call)).unwrap();
}

#[test]
fn without_task_methods_a_stop_aborts_and_a_retry_offers_staging() {
    let hello = || json!({"features": {"methods": ["sessions.abort"]}});
    let script = |gateway: &FakeGateway| {
        let mut connection = gateway.accept();
        connection.accept_login(hello());
        connection.answer("sessions.abort", json!({"abortedRunId": "run"}));
    };
    with_gateway(script, stop).unwrap();
    let retry = |link: &mut GatewayLink| {
        perform(
            link,
            GatewayCall::RetryDelivery {
                task_id: "task".into(),
            },
        )
    };
    assert!(
        error_text(with_gateway(
            |gateway| drop(gateway.accept().accept_login(hello())),
            retry
        ))
        .contains("no tasks.retry; use --stage")
    );
}

#[test]
fn admin_scope_is_asked_for_only_once_an_abort_needs_it() {
    let script = |gateway: &FakeGateway| {
        let mut connection = gateway.accept();
        assert_eq!(
            connection.accept_login(json!({}))["scopes"],
            json!(["operator.read", "operator.write"])
        );
        connection.answer(
            "tasks.cancel",
            json!({"cancelled": false, "reason": "Subagent task not found."}),
        );
        let abort = connection.request();
        connection.refuse(
            &abort,
            json!({"code": "INVALID_REQUEST", "message": "unauthorized"}),
        );
        let mut admin = gateway.accept();
        assert_eq!(admin.accept_login(json!({}))["scopes"][2], "operator.admin");
        admin.answer("sessions.abort", json!({"abortedRunId": null}));
    };
    assert!(
        error_text(with_gateway(script, stop))
            .contains("would not cancel it (Subagent task not found.)")
    );
}

#[test]
fn a_refusal_inside_a_reply_is_an_error() {
    let declined =
        json!({"results": [{"ok": false, "reason": "completion delivery is not blocked"}]});
    let dismiss = |link: &mut GatewayLink| {
        perform(
            link,
            GatewayCall::DismissDelivery {
                task_id: "task".into(),
            },
        )
    };
    let error = error_text(with_gateway(
        |gateway| drop(gateway.accept_login().answer("tasks.dismiss", declined)),
        dismiss,
    ));
    assert_eq!(
        error,
        "the gateway declined tasks.dismiss: completion delivery is not blocked"
    );
}

#[test]
fn system_events_are_unknown_where_agents_share_the_list() {
    let events = |agents: Value, events: Value| {
        let script = |gateway: &FakeGateway| {
            let mut connection = gateway.accept();
            connection.accept_login(json!({"snapshot": {"sessionDefaults": {"mainKey": "main", "mainSessionKey": "agent:a:main"}}}));
            connection.answer(
                "status",
                json!({"queuedSystemEvents": events, "heartbeat": {"agents": agents}}),
            );
        };
        with_gateway(script, |link| link.memory_inbox("agent:a:main").unwrap())
    };
    assert_eq!(
        events(json!([{}]), json!(["ping"])),
        Some(vec!["ping".to_owned()])
    );
    assert_eq!(events(json!([{}, {}]), json!(["ping"])), None);
    assert_eq!(events(json!([{}, {}]), json!([])), Some(vec![]));
}

#[test]
fn a_login_is_repeated_while_the_gateway_says_that_it_is_starting() {
    let script = |gateway: &FakeGateway| {
        let mut starting = gateway.accept();
        starting.send_challenge();
        let login = starting.request();
        starting.refuse(&login, json!({"code": "UNAVAILABLE", "retryAfterMs": 1}));
        gateway.accept_login().answer("sessions.send", json!({}));
    };
    with_gateway(script, send).unwrap();
}

#[test]
fn the_secret_in_dotenv_is_tried_after_the_services_was_refused() {
    let script = |gateway: &FakeGateway| {
        let mut first = gateway.accept();
        first.send_challenge();
        let login = first.request();
        assert_eq!(login["params"]["auth"]["token"], "stale");
        first.refuse(&login, json!({"details": {"code": "AUTH_TOKEN_MISMATCH"}}));
        let login = gateway.accept().accept_login(json!({}));
        assert_eq!(login["auth"]["token"], "current");
    };
    with_gateway(script, |link| {
        for (name, text) in [
            ("openclaw.json", "{}"),
            ("gateway.systemd.env", "OPENCLAW_GATEWAY_TOKEN=stale"),
            (".env", "OPENCLAW_GATEWAY_TOKEN=current"),
        ] {
            files::write_private(&link.files.dir.join(name), text.as_bytes()).unwrap();
        }
        link.memory_inbox("agent:a:other").unwrap();
    });
}

fn stop_by_run_id(run_id: &str, queued: bool) -> GatewayCall {
    GatewayCall::Stop(StopCall {
        session: "child".into(),
        run_id: run_id.into(),
        controller: Some("parent".into()),
        queued,
        ..StopCall::default()
    })
}

fn refuse_cancel_and_abort(connection: &mut super::fake_gateway::FakeConnection) {
    let forbidden = json!({"ok": true, "output": {"details": {"status": "forbidden"}}});
    connection.answer("tools.invoke", forbidden);
    let nothing_aborted = json!({"abortedRunId": null, "status": "no-active-run"});
    connection.answer("sessions.abort", nothing_aborted);
}

#[test]
fn no_active_run_is_a_refusal() {
    let script = |gateway: &FakeGateway| refuse_cancel_and_abort(&mut gateway.accept_login());
    let outcome = with_gateway(script, |link| perform(link, stop_by_run_id("run", false)));
    let error = outcome.unwrap_err().downcast().unwrap();
    assert!(matches!(error, CallError::Declined(why) if why.contains("no-active-run")));
}

#[test]
fn no_running_run_is_stopped_after_a_queued_one_could_not_be() {
    let script = |gateway: &FakeGateway| {
        let mut connection = gateway.accept_login();
        let killed = json!({"ok": true, "output": {"details": {"killed": true}}});
        assert_eq!(
            connection.answer("tools.invoke", killed),
            json!({"name": "subagents", "sessionKey": "parent", "args": {"action": "cancel", "runId": "a"}})
        );
        refuse_cancel_and_abort(&mut connection);
        connection.expect_no_more_requests();
    };
    let calls = [("a", true), ("b", true), ("c", false)];
    let calls = calls.map(|(run_id, queued)| stop_by_run_id(run_id, queued));
    let outcome = with_gateway(script, |link| {
        link.perform(&calls, &mut |_| Ok(()), &|| true)
    });
    assert!(!outcome.unwrap_err().is::<CallError>());
}

fn send_to_chat() -> GatewayCall {
    let chat = Chat {
        channel: "signal".into(),
        to: "reader".into(),
        account: None,
        thread: None,
    };
    GatewayCall::Send {
        session: "parent".into(),
        message: "hello".into(),
        routing: SessionRouting {
            chat: Some(chat),
            ..SessionRouting::default()
        },
    }
}

#[test]
fn a_chat_turn_that_outlasts_the_wait_is_unfinished_and_is_not_started_twice() {
    let script = |gateway: &FakeGateway| {
        let mut first = gateway.accept_login();
        first.answer(
            "chat.history",
            json!({"inFlightRun": {"runId": "a-persons-turn"}}),
        );
        let turn = first.answer("agent", json!({"status": "accepted"}));
        let mut second = gateway.accept_login();
        second.answer(
            "chat.history",
            json!({"inFlightRun": {"runId": turn["idempotencyKey"]}}),
        );
        second.expect_no_more_requests();
    };
    with_gateway(script, |link| {
        let attempt = || {
            let outcome = link.perform(&[send_to_chat()], &mut |_| Ok(()), &|| false);
            outcome.unwrap_err().downcast::<CallError>().unwrap()
        };
        assert!(matches!(attempt(), CallError::Unfinished(_)));
        assert!(matches!(attempt(), CallError::Declined(why) if why.contains("still answering")));
    });
}

#[test]
fn an_answer_is_recorded_from_the_transcript_only_if_the_gateway_stored_it_unchanged() {
    for (stored, expected) in [("token = 7", "/btw"), ("token = ***", "repeat")] {
        let script = |gateway: &FakeGateway| {
            let mut connection = gateway.accept_login();
            let mut admin = gateway.accept_login();
            assert_eq!(
                admin.answer("chat.inject", json!({}))["message"],
                "token = 7"
            );
            admin.answer(
                "chat.history",
                json!({"messages": [{}, {"content": [{"text": stored}]}]}),
            );
            let sent = connection.answer("sessions.send", json!({}));
            assert!(sent["message"].as_str().unwrap().starts_with(expected));
        };
        let call = GatewayCall::RecordAnswer {
            session: "child".into(),
            text: "token = 7".into(),
            fallback: Some(GatewayCall::send(&"child".into(), "repeat".into()).into()),
        };
        with_gateway(script, |link| perform(link, call)).unwrap();
    }
}

#[test]
fn a_reply_that_does_not_reach_the_chat_is_a_failure() {
    let send_with_delivery = |delivery: Value| {
        let script = |gateway: &FakeGateway| {
            let mut connection = gateway.accept_login();
            connection.answer("chat.history", json!({}));
            let request = connection.request();
            assert_eq!(request["method"], "agent");
            assert_eq!(request["params"]["to"], "reader");
            connection.reply(&request, json!({"status": "accepted"}));
            connection.reply(&request, json!({"result": {"deliveryStatus": delivery}}));
        };
        with_gateway(script, |link| perform(link, send_to_chat()))
    };
    send_with_delivery(json!({"status": "sent"})).unwrap();
    for status in [json!("suppressed"), json!("failed"), Value::Null] {
        let error = send_with_delivery(json!({"status": status})).unwrap_err();
        assert!(matches!(error.downcast(), Ok(CallError::Failed(_))));
    }
}

#[test]
fn the_methods_of_a_login_correct_the_features_while_that_gateway_runs() {
    let has_task_calls = |link: &GatewayLink| {
        let mut context = release::V2026_9_6.context();
        GatewayWatcher::default().fill(link, &mut context);
        [Feature::TaskCalls, Feature::DeliveryCalls].map(|feature| context.has(feature))
    };
    let hello = json!({"features": {"methods": ["tasks.cancel", "tasks.retry"]}});
    let script = |gateway: &FakeGateway| drop(gateway.accept().accept_login(hello));
    with_gateway(script, |link| {
        assert_eq!(has_task_calls(link), [true, true]);
        link.memory_inbox("agent:a:other").unwrap();
        assert_eq!(has_task_calls(link), [true, false]);

        let owner_file = link.files.dir.join("tmp/openclaw-501/gateway.state.lock");
        let restarted = std::fs::read_to_string(&owner_file)
            .unwrap()
            .replace(":07Z", ":08Z");
        std::fs::write(owner_file, restarted).unwrap();
        assert_eq!(has_task_calls(link), [true, true]);
    });
}

//! What webhooks and heartbeat services expect, and what an alert must not tell them.

use std::fs;

use serde_json::json;

use crate::receiver::Receiver;
use crate::strands::{DATABASE, Strands};
use crate::user::{Printed, User};

#[test]
fn a_password_in_the_url_is_decoded() {
    let user = User::new();
    let hook = Receiver::new(&[]);
    let url = hook.url.replace("://", "://me:p%40ss@");
    user.run(0, &["test-alert", "--webhook", &url]);
    let (head, _) = hook.next();
    let logins = Vec::from_iter(
        head.lines()
            .filter(|line| line.starts_with("authorization")),
    );
    let me_and_p_at_ss = "bWU6cEBzcw==".to_lowercase();
    assert_eq!(logins, [format!("authorization: basic {me_and_p_at_ss}")]);
}

#[test]
fn discord_is_asked_to_confirm_that_the_message_was_saved() {
    let user = User::new();
    let hook = Receiver::new(&[]);
    for (query, sent) in [("", "?wait=true "), ("?a=1", "?a=1&wait=true ")] {
        let url = format!("{}{query}", hook.url);
        user.run(0, &["test-alert", "--webhook", &url, "--format", "discord"]);
        assert!(hook.next().0.contains(sent));
    }
}

#[test]
fn a_refusal_is_quoted_without_the_url() {
    let user = User::new();
    let hook = Receiver::with_body(|_, _| (400, "Unknown name \"mrkdwn\" at /SECRET\x1b".into()));
    let Printed(_, err) = user.run(1, &["test-alert", "--webhook", &hook.url]);
    assert!(
        err.contains("Unknown name \"mrkdwn\" at /[secret]"),
        "{err}"
    );
    assert!(!err.contains('\x1b'), "{err}");
}

#[test]
fn a_refusal_that_repeats_the_alert_does_not_get_its_notice_refused() {
    let user = User::new();
    let strands = Strands::in_empty_store(&user);
    user.watch_once(&["--exec", "true"]);
    let hook = Receiver::with_body(|_, body| {
        let status = if body.contains("poison") { 400 } else { 200 };
        (status, "no poison, please".into())
    });
    strands.add(["poison"]);
    user.run(2, &["watch", "--once", "--webhook", &hook.url]);
    assert_eq!(hook.count_accepted("set-aside"), 1);
}

#[test]
fn a_heartbeat_that_the_service_ignored_is_a_failure() {
    let user = User::new();
    for answer in ["OK", "OK (not found)", "OK (rate limited)"] {
        let service = Receiver::with_body(move |_, _| (200, answer.into()));
        let Printed(_, err) = user.run(0, &["watch", "--once", "--heartbeat", &service.url]);
        assert_eq!(service.accepted_requests(), 1);
        let has_failed = err.contains("cannot send the heartbeat");
        assert_eq!(has_failed, answer != "OK", "{err}");
    }
}

#[test]
fn no_secret_reaches_a_receiver_or_the_output() {
    let user = User::new();
    let strands = Strands::in_empty_store(&user);
    let config = json!({"gateway": {"auth": {"token": "FAKE-gateway-login"}}});
    fs::write(user.store.join("openclaw.json"), config.to_string()).unwrap();
    let store = rusqlite::Connection::open(user.store.join(DATABASE)).unwrap();
    let sql = "CREATE TABLE secret_store_entries AS SELECT 'FAKE-stored' AS value";
    store.execute_batch(sql).unwrap();
    let label =
        |id| format!("{id} FAKE-stored FAKE-gateway-login bot123456789:AAFAKE0000 password=FAKE");
    let hook = Receiver::new(&[]);
    for (id, event) in [("first", "summary"), ("second", "opened")] {
        strands.add([label(id)]);
        let flags = ["watch", "--once", "--json", "--webhook", &hook.url];
        let Printed(out, _) = user.run(0, &flags);
        let (_, sent) = hook.next();
        assert!(sent.contains(event) && sent.contains("[secret]"), "{sent}");
        assert!(!sent.contains("FAKE"), "{sent}");
        assert!(!out.contains("FAKE"), "{out}");
    }
}

use std::fs;

use crate::receiver::Receiver;
use crate::user::{Said, User, gist, gists};

const NONE: [&str; 0] = [];

#[test]
fn each_change_is_printed_and_sent_once_as_it_happens() {
    let (user, hook) = (User::new(), Receiver::new(&[]));
    let watching = user.watch(&["--webhook", &hook.url]);
    let expect = |expected: &str| {
        let (printed, sent) = (watching.next(), hook.json());
        assert_eq!(
            (gist(&printed).as_str(), &printed["eventId"]),
            (expected, &sent["eventId"])
        );
        printed
    };
    let findings = |said: serde_json::Value| said["findings"].as_array().unwrap().len();
    assert_eq!(
        findings(expect("summary")),
        findings(user.json(1, &["audit"]))
    );
    user.run(0, &["admit", "api-review", "--yes"]);
    expect("resolved api-review");
    user.run(0, &["undo", "--yes"]);
    assert_eq!(
        expect("opened api-review")["finding"]["code"],
        "collector-yielded"
    );

    let Said(_, refusal) = user.run(2, &["watch", "--webhook", &hook.url]);
    assert!(refusal.contains("another `unstrand watch`"), "{refusal}");
}

#[test]
fn an_alert_that_was_not_taken_survives_a_crash_and_is_sent_until_it_is() {
    let (user, hook) = (User::new(), Receiver::new(&[500, 429, 302]));
    let flags = ["--webhook", &hook.url];
    let watching = user.watch(&flags);
    let first = hook.json();
    assert_eq!(hook.json(), first);
    drop(watching);

    let Said(out, err) = user.run(2, &["watch", "--once", flags[0], flags[1]]);
    assert!(
        out.is_empty() && err.contains("302") && !err.contains("SECRET"),
        "{out}{err}"
    );
    assert_eq!(gists(&user.look(&flags)), NONE);
    assert_eq!([hook.json(), hook.json()], [first.clone(), first]);
    user.look(&flags);
    assert!(hook.has_no_more());
}

#[test]
fn what_opened_while_it_was_stopped_is_one_grouped_alert_without_the_runs_text() {
    let user = User::new();
    let alert = |extra: &[&str]| {
        user.run(0, &["admit", "api-review", "licence-check", "--yes"]);
        user.look(&["--exec", "true"]);
        user.run(0, &["undo", "--yes"]);
        // One that only prints takes nothing from the one that alerts.
        user.look(&[]);
        user.look(&[&["--exec", "cat >alert; echo noise"], extra].concat());
        fs::read_to_string(user.path("alert")).unwrap()
    };
    let (task, result) = ("Review the public API", "list_orders");
    let plain = alert(&[]);
    let group: serde_json::Value = serde_json::from_str(&plain).unwrap();
    assert_eq!(
        gists(group["events"].as_array().unwrap()),
        ["opened api-review", "opened licence-check"]
    );
    assert!(!plain.contains(task) && !plain.contains(result), "{plain}");
    let quoting = alert(&["--include-text"]);
    assert!(
        quoting.contains(task) && quoting.contains(result),
        "{quoting}"
    );
}

#[test]
fn a_snooze_from_the_command_line_reaches_the_watchdog_and_ends_in_a_reminder() {
    let user = User::new();
    user.look(&[]);
    user.run(0, &["snooze", "api-review", "--for", "1d"]);
    user.run(0, &["ack", "synthesis"]);
    assert_eq!(
        gists(&user.look(&[])),
        ["acknowledged storage-review", "snoozed api-review"]
    );
    user.run(0, &["snooze", "api-review", "--for", "0s"]);
    assert_eq!(gists(&user.look(&[])), ["reminder api-review"]);
    user.run(1, &["ack", "auth-review"]);
}

#[test]
fn a_store_that_goes_missing_is_an_alert_and_resolves_nothing() {
    let user = User::new();
    user.look(&[]);
    fs::rename(&user.store, user.path("moved")).unwrap();
    assert_eq!(user.json(2, &["watch", "--once"])["event"], "unreadable");
    fs::rename(user.path("moved"), &user.store).unwrap();
    assert_eq!(gists(&user.look(&[])), ["readable"]);
}

#[test]
fn an_automatic_remedy_needs_every_opt_in_and_gets_one_try_within_the_budget() {
    let user = User::new();
    let remedied = |flags: &[&str]| {
        let events = user.look(&[&["--auto", "collector-yielded"], flags].concat());
        let mut gists = gists(&events);
        gists.retain(|gist| gist.starts_with("remedied"));
        gists
    };
    let guesses = "--auto-admit-guesses";
    assert_eq!(remedied(&[]), NONE, "their answers are guesses");
    assert_eq!(remedied(&[guesses, "--auto-min-age", "1d"]), NONE);
    user.run(2, &["watch", "--once", "--auto", "ghost", "--read-only"]);

    assert_eq!(
        remedied(&[guesses, "--auto-per-hour", "1"]),
        ["remedied storage-review"]
    );
    assert_eq!(remedied(&[guesses, "--auto-per-hour", "1"]), NONE);
    assert!(!user.is_flagged("storage-review") && user.is_flagged("api-review"));
    let journal = user.json(0, &["journal"]);
    assert!(
        journal["entries"][0]["who"]
            .as_str()
            .unwrap()
            .starts_with("watchdog")
    );

    user.run(0, &["undo", "--yes"]);
    user.run(0, &["ack", "api-review"]);
    assert_eq!(
        remedied(&[guesses]),
        NONE,
        "one has had its try, and one is in hand"
    );
    user.run(0, &["ack", "api-review", "--clear"]);
    assert_eq!(remedied(&[guesses]), ["remedied api-review"]);
}

#[test]
fn a_test_alert_reaches_each_configured_webhook_in_its_own_shape() {
    let (user, hook) = (User::new(), Receiver::new(&[200, 200, 200, 404]));
    user.run(2, &["test-alert"]);
    let webhook = |format| {
        let url = &hook.url;
        format!(
            "[[watch.webhooks]]\nurl = '{url}/{format}'\nformat = '{format}'\nheaders.Authorization = 'Bearer t'\n"
        )
    };
    let config = ["slack", "discord", "ntfy"].map(webhook).concat();
    fs::write(user.path("config.toml"), config).unwrap();
    user.run(0, &["test-alert", "--config", "config.toml"]);
    let is_test = |text: Option<&str>| text.unwrap().starts_with("unstrand test: ");
    assert!(is_test(hook.json()["text"].as_str()));
    assert!(is_test(hook.json()["content"].as_str()));
    let (head, body) = hook.next();
    assert!(
        is_test(Some(&body)) && head.contains("authorization: bearer t"),
        "{head}"
    );
    user.run(1, &["test-alert", "--webhook", &hook.url]);
}

#[test]
fn nothing_is_owed_to_a_webhook_that_was_removed() {
    let (user, hook) = (User::new(), Receiver::new(&[404]));
    user.run(
        2,
        &["watch", "--once", "--exec", "true", "--webhook", &hook.url],
    );
    user.run(0, &["watch", "--once", "--exec", "true"]);
}

#[test]
fn an_acknowledgement_ends_with_its_finding() {
    let user = User::new();
    user.look(&[]);
    user.run(0, &["ack", "api-review"]);
    user.run(0, &["admit", "api-review", "--yes"]);
    user.look(&[]);
    user.run(0, &["undo", "--yes"]);
    let again = user.look(&[]);
    assert_eq!(gists(&again), ["opened api-review"]);
    assert_eq!(again[0]["alert"], true);
}

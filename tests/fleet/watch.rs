//! The watchdog when nothing goes wrong around it.

use std::fs;

use crate::receiver::Receiver;
use crate::user::{Printed, User, headline, headlines};

const NONE: [&str; 0] = [];

#[test]
fn each_change_is_printed_and_sent_once_as_it_happens() {
    let user = User::new();
    let hook = Receiver::new(&[]);
    let watching = user.watch(&["--webhook", &hook.url]);
    let expect = |expected: &str| {
        let printed = watching.next();
        assert_eq!(headline(&printed), expected);
        assert_eq!(printed["eventId"], hook.json()["eventId"]);
        printed
    };
    let findings = |printed: serde_json::Value| printed["findings"].as_array().unwrap().len();
    assert_eq!(
        findings(expect("summary")),
        findings(user.json(1, &["audit"]))
    );
    user.run(0, &["kill", "api-review", "--yes"]);
    expect("resolved api-review");
    user.run(0, &["undo", "--yes"]);
    assert_eq!(
        expect("opened api-review")["finding"]["code"],
        "collector-yielded"
    );

    let Printed(_, refusal) = user.run(2, &["watch", "--webhook", &hook.url]);
    assert!(refusal.contains("another `unstrand watch`"), "{refusal}");
}

#[test]
fn an_alert_that_was_not_taken_survives_a_crash_and_is_sent_until_it_is() {
    let user = User::new();
    let hook = Receiver::new(&[500, 429, 302]);
    let flags = ["--webhook", &hook.url];
    let watching = user.watch(&flags);
    let first = hook.json();
    assert_eq!(hook.json(), first);
    drop(watching);

    let Printed(out, err) = user.run(2, &["watch", "--once", flags[0], flags[1]]);
    assert!(
        out.is_empty() && err.contains("302") && !err.contains("SECRET"),
        "{out}{err}"
    );
    assert_eq!(headlines(&user.watch_once(&flags)), NONE);
    assert_eq!([hook.json(), hook.json()], [first.clone(), first]);
    user.watch_once(&flags);
    assert!(hook.has_no_more());
}

#[test]
fn what_opened_while_it_was_stopped_is_one_grouped_alert_without_the_runs_text() {
    let user = User::new();
    let alert = |extra: &[&str]| {
        user.run(0, &["dismiss", "api-review", "licence-check", "--yes"]);
        user.watch_once(&["--exec", "true"]);
        user.run(0, &["undo", "--yes"]);
        // A watchdog that only prints must not mark another watchdog's alerts as reported.
        user.watch_once(&[]);
        user.watch_once(&[&["--exec", "cat >alert; echo noise"], extra].concat());
        fs::read_to_string(user.path("alert")).unwrap()
    };
    let task = "Review the public API";
    let result = "list_orders";
    let plain = alert(&[]);
    let group: serde_json::Value = serde_json::from_str(&plain).unwrap();
    assert_eq!(
        headlines(group["events"].as_array().unwrap()),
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
fn a_summary_prints_its_suspect_findings_and_with_stranded_only_does_not_send_them() {
    let user = User::new();
    let printed = user.watch_once(&["--stranded-only", "--exec", "cat >alert"]);
    let sent = serde_json::from_slice(&fs::read(user.path("alert")).unwrap()).unwrap();
    let count = |summary: &serde_json::Value, verdict: &str| {
        let findings = summary["findings"].as_array().unwrap().iter();
        findings
            .filter(|finding| finding["verdict"] == verdict)
            .count()
    };
    assert!(count(&printed[0], "suspect") > 0 && count(&sent, "stranded") > 0);
    assert_eq!(count(&sent, "suspect"), 0);
    assert_eq!(count(&sent, "stranded"), count(&printed[0], "stranded"));
}

#[test]
fn a_snooze_from_the_command_line_reaches_the_watchdog_and_ends_in_a_reminder() {
    let user = User::new();
    user.watch_once(&[]);
    user.run(0, &["snooze", "api-review", "--for", "1d"]);
    user.run(0, &["ack", "synthesis"]);
    assert_eq!(
        headlines(&user.watch_once(&[])),
        ["acknowledged storage-review", "snoozed api-review"]
    );
    user.run(0, &["snooze", "api-review", "--for", "0s"]);
    assert_eq!(headlines(&user.watch_once(&[])), ["reminder api-review"]);
    user.run(1, &["ack", "auth-review"]);
}

#[test]
fn a_store_that_goes_missing_is_an_alert_and_resolves_nothing() {
    let user = User::new();
    user.watch_once(&[]);
    fs::rename(&user.store, user.path("moved")).unwrap();
    assert_eq!(user.json(2, &["watch", "--once"])["event"], "unreadable");
    fs::rename(user.path("moved"), &user.store).unwrap();
    assert_eq!(headlines(&user.watch_once(&[])), ["readable"]);
}

#[test]
fn an_automatic_remedy_needs_every_opt_in_and_gets_one_attempt_within_the_budget() {
    let user = User::new();
    let remedied = |flags: &[&str]| {
        let events = user.watch_once(&[&["--auto", "collector-yielded"], flags].concat());
        let mut headlines = headlines(&events);
        headlines.retain(|headline| headline.starts_with("remedied"));
        headlines
    };
    let guesses = "--auto-admit-guesses";
    assert_eq!(remedied(&[]), NONE, "their answers are guesses");
    assert_eq!(remedied(&[guesses, "--auto-min-age", "1d"]), NONE);
    user.run(2, &["watch", "--once", "--auto", "ghost", "--read-only"]);

    assert_eq!(
        remedied(&[guesses, "--auto-per-hour", "1"]),
        ["remedied storage-review"]
    );
    let events = user.watch_once(&[
        "--auto",
        "collector-yielded",
        guesses,
        "--auto-per-hour",
        "1",
    ]);
    let skipped = events
        .iter()
        .find(|event| event["finding"]["label"] == "api-review");
    let message = skipped.unwrap()["message"].as_str().unwrap();
    assert!(message.contains("of this hour are used up"), "{message}");
    let code_of = |label| user.json(0, &["show", label])["finding"]["code"].clone();
    assert_eq!(
        [code_of("storage-review"), code_of("api-review")],
        ["parent-not-told", "collector-yielded"]
    );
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
        "one has had its attempt, and one is acknowledged"
    );
    user.run(0, &["ack", "api-review", "--clear"]);
    assert_eq!(remedied(&[guesses]), ["remedied api-review"]);
}

#[test]
fn a_test_alert_reaches_each_configured_webhook_in_its_own_format() {
    let user = User::new();
    let hook = Receiver::new(&[200, 200, 200, 404]);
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
    let user = User::new();
    let hook = Receiver::new(&[404]);
    user.run(
        2,
        &["watch", "--once", "--exec", "true", "--webhook", &hook.url],
    );
    user.run(0, &["watch", "--once", "--exec", "true"]);
}

#[test]
fn an_acknowledgement_ends_with_its_finding() {
    let user = User::new();
    user.watch_once(&[]);
    user.run(0, &["ack", "api-review"]);
    user.run(0, &["kill", "api-review", "--yes"]);
    user.watch_once(&[]);
    user.run(0, &["undo", "--yes"]);
    let again = user.watch_once(&[]);
    assert_eq!(headlines(&again), ["opened api-review"]);
    assert_eq!(again[0]["alert"], true);
}

#[test]
fn a_look_at_another_time_stores_nothing() {
    let user = User::new();
    user.watch_once(&[]);
    user.run(0, &["ack", "--all"]);
    let stored = || {
        let mut find = std::process::Command::new("find");
        find.arg(user.path(".local"));
        let sums = find.args(["-type", "f", "-exec", "cksum", "{}", "+"]);
        String::from_utf8(sums.output().unwrap().stdout).unwrap()
    };
    let before = stored();
    assert!(before.contains("acks.json") && before.contains("history.sqlite"));
    let Printed(out, err) = user.run(0, &["watch", "--once", "--at", "3d"]);
    assert!(!out.contains("resolved"), "{out}");
    assert!(err.contains("today's rows"), "{err}");
    user.watch_once(&["--at", "+1h", "--exec", "true"]);
    assert_eq!(stored(), before);
}

#[test]
fn a_watchdog_that_changes_runs_takes_no_other_time() {
    let args = ["watch", "--once", "--at", "+1h", "--stop-on", "looping"];
    assert!(
        User::new()
            .run(2, &args)
            .1
            .contains("need --dry-run with --at")
    );
}

#[test]
fn a_watchdog_without_a_receiver_takes_no_alert_away_from_a_later_one() {
    let user = User::new();
    user.watch_once(&["--stop-on", "calls=99999"]);
    let Printed(_, sent) = user.run(0, &["watch", "--once", "--exec", "cat"]);
    assert!(sent.contains(r#""event":"summary""#), "{sent}");
}

//! No fault of a receiver, an output, a source or a disk silences the watchdog.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::receiver::Receiver;
use crate::strands::{DATABASE, Strands};
use crate::user::{Printed, TIMEOUT, User, Watching, headline, headlines, wait_until};

/// A user with an empty store, whose watchdog has already sent its summary.
fn watched_user() -> (User, Strands) {
    let user = User::new();
    let strands = Strands::in_empty_store(&user);
    user.watch_once(&["--exec", "true"]);
    (user, strands)
}

fn log_of(user: &User) -> String {
    let files = fs::read_dir(user.path(".local/state/unstrand/logs"));
    let files = files.into_iter().flatten().flatten();
    files
        .map(|file| fs::read_to_string(file.path()).unwrap())
        .collect()
}

fn numbered(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|number| format!("run-{number}"))
}

#[test]
fn a_rejected_alert_is_set_aside_reported_and_counted_and_blocks_no_other() {
    let (user, strands) = watched_user();
    let hook = Receiver::answering(|body| if body.contains("poison") { 400 } else { 200 });
    strands.add(["poison", "good"]);
    let flags = [
        "watch",
        "--once",
        "--webhook",
        &hook.url,
        "--metrics",
        "m.prom",
    ];
    let Printed(out, err) = user.run(2, &flags);
    assert!(
        out.contains("set-aside") && err.contains("poison"),
        "{out}{err}"
    );
    assert_eq!(
        headlines(&hook.accepted_events()),
        ["opened good", "set-aside"]
    );

    user.run(0, &flags);
    let metrics = fs::read_to_string(user.path("m.prom")).unwrap();
    let count = metrics
        .lines()
        .find(|line| line.starts_with("unstrand_set_aside_alerts"));
    assert!(count.unwrap().ends_with(" 1.0"), "{metrics}");
    let log = log_of(&user);
    assert!(
        log.contains("set aside") && !log.contains("SECRET"),
        "{log}"
    );
}

#[test]
fn a_command_that_fails_on_one_alert_gets_the_others() {
    let (user, strands) = watched_user();
    strands.add(["poison", "good"]);
    let command = r#"a=$(cat); case $a in *poison*) exit 1;; esac; printf '%s\n' "$a" >>alerts"#;
    user.run(2, &["watch", "--once", "--exec", command]);
    let alerts = fs::read_to_string(user.path("alerts")).unwrap();
    let alerts: Vec<Value> = alerts
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(headlines(&alerts), ["opened good", "set-aside"]);
}

#[test]
fn a_receiver_with_a_size_limit_gets_every_alert_of_a_burst() {
    let (user, strands) = watched_user();
    let hook = Receiver::answering(|body| if body.len() > 100 << 10 { 413 } else { 200 });
    strands.add(numbered(301));
    user.watch_once(&["--webhook", &hook.url]);
    assert_eq!(hook.count_accepted("opened"), 301);
}

#[test]
fn a_summary_that_is_too_large_is_shortened() {
    let user = User::new();
    let hook = Receiver::answering(|body| if body.len() > 1000 { 413 } else { 200 });
    let [printed] = user
        .watch_once(&["--webhook", &hook.url])
        .try_into()
        .unwrap();
    let [sent] = hook.accepted_events().try_into().unwrap();
    assert_eq!(sent["eventId"], printed["eventId"]);
    assert_eq!(sent["shortened"], true);
    assert!(
        sent["text"]
            .as_str()
            .unwrap()
            .contains("findings already open")
    );
}

#[test]
fn a_stalled_output_and_a_hung_command_block_neither_a_webhook_nor_the_exit() {
    let (user, strands) = watched_user();
    let hook = Receiver::new(&[]);
    let flags = [
        "watch",
        "--json",
        "--webhook",
        &hook.url,
        "--exec",
        "yes | head -c 200000; sleep 600",
    ];
    let mut watching = Watching::start_unread(user.after_shell("exec 2>&1", &flags));
    strands.add(numbered(150));
    wait_until("the burst arrives", || hook.count_accepted("opened") == 150);
    strands.add(["later"]);
    wait_until("a later alert arrives", || {
        hook.count_accepted("opened") == 151
    });
    assert_eq!(watching.terminate(), Some(0));
}

#[test]
fn a_source_that_hangs_does_not_hold_back_the_alerts_of_another() {
    let (user, strands) = watched_user();
    let hook = Receiver::new(&[]);
    // Reading a named pipe that has no writer never returns.
    let other = user.path("other");
    assert!(
        user.bare(&["demo", "--write", "other"])
            .output()
            .unwrap()
            .status
            .success()
    );
    fs::remove_file(other.join("openclaw.json")).unwrap();
    assert!(
        Command::new("mkfifo")
            .arg(other.join("openclaw.json"))
            .status()
            .unwrap()
            .success()
    );
    strands.add(["good"]);
    let mut watching = user.watch(&["--webhook", &hook.url, "--state-dir", "other"]);
    wait_until("the alert arrives", || hook.count_accepted("opened") == 1);
    assert_eq!(watching.terminate(), Some(0));
}

#[test]
fn on_a_full_disk_the_command_gets_each_alert_under_the_same_id() {
    let (user, strands) = watched_user();
    strands.add(["a"]);
    let alert = || {
        let done = user
            .on_full_disk(&["watch", "--once", "--exec", "cat"])
            .output()
            .unwrap();
        let err = String::from_utf8(done.stderr).unwrap();
        assert!(err.contains("cannot write"), "{err}");
        let line = err.lines().find(|line| line.starts_with('{'));
        serde_json::from_str::<Value>(line.unwrap()).unwrap()
    };
    let first = alert();
    assert_eq!(first["finding"]["id"], "a");
    assert_eq!(alert()["eventId"], first["eventId"]);
    assert_eq!(
        user.watch_once(&["--exec", "true"])[0]["eventId"],
        first["eventId"]
    );
}

#[test]
fn damaged_files_of_our_own_do_not_keep_it_from_alerting() {
    let (user, strands) = watched_user();
    strands.add(["a"]);
    let state = user.path(".local/state/unstrand");
    let mut files = vec![state.join("acks.json"), state.join("history.sqlite")];
    let saved = fs::read_dir(state.join("watch/alerts")).unwrap();
    files.extend(saved.map(|file| file.unwrap().path()));
    for file in files {
        fs::write(file, "{\"vers".repeat(100)).unwrap();
    }
    let Printed(_, err) = user.run(0, &["watch", "--once", "--exec", "cat"]);
    assert!(err.contains("acks.json is damaged"), "{err}");
    assert!(err.contains("1 finding already open"), "{err}");
    assert_eq!(user.incidents().len(), 1);

    fs::write(state.join("acks.json"), "").unwrap();
    user.run(0, &["ack", "a"]);
}

#[test]
fn it_goes_on_after_the_stores_shared_memory_is_truncated() {
    let (user, strands) = watched_user();
    strands.add(["before"]);
    drop(strands);
    let watching = user.watch(&["--exec", "true"]);
    watching.expect("opened before");
    let shared_memory = user.store.join(format!("{DATABASE}-shm"));
    fs::write(&shared_memory, "").unwrap();
    // No other process has the store open, so only the watchdog can restore the file.
    wait_until("the watchdog has met the empty file", || {
        shared_memory.metadata().is_ok_and(|file| file.len() > 0)
    });
    Strands::open(&user).add(["after"]);
    watching.expect("opened after");
}

/// A truncation raises SIGBUS only in the middle of a read, so the test sends that signal itself.
#[test]
fn it_restarts_under_the_same_process_id_after_a_bus_error() {
    let (user, strands) = watched_user();
    strands.add(["before"]);
    let mut command = user.command(&["watch", "--json", "--exec", "true"]);
    command.stderr(fs::File::create(user.path("stderr")).unwrap());
    let mut watching = Watching::start(command);
    watching.expect("opened before");
    let saved = || fs::read_dir(user.path(".local/state/unstrand/watch/alerts")).unwrap();
    wait_until("the incident is saved", || {
        saved().any(|file| {
            fs::read_to_string(file.unwrap().path()).is_ok_and(|text| text.contains("before"))
        })
    });
    kill_process(Pid::from_child(&watching.process), Signal::BUS).unwrap();
    wait_until("the watchdog has started again", || {
        let notes = fs::read_to_string(user.path("stderr")).unwrap();
        notes.contains("1 finding already reported")
    });
    assert!(log_of(&user).contains("restarting after SIGBUS"));
    strands.add(["after"]);
    assert_eq!(headline(&watching.next()), "opened after");
    assert_eq!(watching.terminate(), Some(0));
}

#[test]
fn an_alert_holds_no_raw_control_character() {
    let (user, strands) = watched_user();
    let label = "a \u{9b}\u{202e}\u{200f}\u{e0041}\u{7f}";
    strands.add([label]);
    user.watch_once(&["--exec", "cat >alert"]);
    let alert = fs::read_to_string(user.path("alert")).unwrap();
    assert!(!alert.contains(|c| label[2..].contains(c)), "{alert:?}");
    let alert: Value = serde_json::from_str(&alert).unwrap();
    assert_eq!(alert["finding"]["label"], label);
}

#[test]
fn a_webhook_goes_through_the_proxy_that_curl_would_choose() {
    let user = User::new();
    let hook = Receiver::new(&[]);
    let proxy = Receiver::new(&[]);
    let status = |variables: &[(&str, &str)]| {
        let mut command = user.bare(&["test-alert", "--webhook", &hook.url]);
        command
            .envs(variables.iter().copied())
            .output()
            .unwrap()
            .status
            .code()
    };
    let requests = || [hook.accepted_requests(), proxy.accepted_requests()];
    assert_eq!(status(&[("HTTPS_PROXY", &proxy.origin)]), Some(0));
    assert_eq!(requests(), [1, 0]);
    assert_eq!(status(&[("http_proxy", &proxy.origin)]), Some(0));
    assert_eq!(requests(), [1, 1]);
    let exception = ("NO_PROXY", "other.test, 127.0.0.0/8");
    assert_eq!(status(&[("http_proxy", &proxy.origin), exception]), Some(0));
    assert_eq!(requests(), [2, 1]);
    let socks = proxy.origin.replace("http", "socks5");
    assert_eq!(status(&[("ALL_PROXY", &socks)]), Some(2));
    assert_eq!(requests(), [2, 1]);
}

#[test]
fn the_heartbeats_stop_while_a_source_is_unreadable_or_alerts_are_not_delivered() {
    let (user, strands) = watched_user();
    let hook = Receiver::answering(|body| if body.contains("refused") { 503 } else { 200 });
    let heartbeat = Receiver::new(&[]);
    let systemd = UnixDatagram::bind(user.path("notify")).unwrap();
    let mut command = user.command(&["watch", "--json", "--grace", "0", "--webhook", &hook.url]);
    command.args(["--heartbeat", &heartbeat.url, "--heartbeat-interval", "1s"]);
    command
        .env("NOTIFY_SOCKET", user.path("notify"))
        .env("WATCHDOG_USEC", "600000");
    let watching = Watching::start(command);
    let notification = |timeout| {
        systemd.set_read_timeout(Some(timeout)).unwrap();
        let mut buffer = [0; 64];
        let length = systemd.recv(&mut buffer).ok()?;
        Some(String::from_utf8_lossy(&buffer[..length]).trim().to_owned())
    };
    let expect_beats = || {
        let before = heartbeat.accepted_requests();
        assert_eq!(notification(TIMEOUT).unwrap(), "WATCHDOG=1");
        wait_until("the URL is requested", || {
            heartbeat.accepted_requests() > before
        });
    };
    let expect_silence = || {
        wait_until("the beats stop", || {
            notification(Duration::from_secs(1)).is_none()
        });
        let before = heartbeat.accepted_requests();
        assert_eq!(notification(Duration::from_millis(1500)), None);
        assert_eq!(heartbeat.accepted_requests(), before);
    };
    assert_eq!(notification(TIMEOUT).unwrap(), "READY=1");
    expect_beats();
    fs::rename(&user.store, user.path("moved")).unwrap();
    watching.expect("unreadable");
    expect_silence();
    fs::rename(user.path("moved"), &user.store).unwrap();
    expect_beats();
    strands.add(["refused"]);
    watching.expect("opened refused");
    expect_silence();
}

#[test]
fn the_metrics_replace_only_a_regular_file() {
    let user = User::new();
    let _socket = std::os::unix::net::UnixListener::bind(user.path("socket")).unwrap();
    let Printed(_, err) = user.run(2, &["watch", "--once", "--metrics", "socket"]);
    assert!(err.contains("not a regular file"), "{err}");
    assert!(!user.path("socket").is_file());
}

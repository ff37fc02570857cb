//! Two ends that differ in their version or in their rights.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::user::User;

#[test]
fn a_host_refuses_a_question_that_it_does_not_know_and_answers_the_next() {
    let user = User::new();
    let mut command = user.command(&["serve"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut host = command.spawn().unwrap();
    let mut input = host.stdin.take().unwrap();
    for frame in [
        json!({"kind": "openclaw", "dir": "", "at": null}),
        json!({"number": 1, "question": {"from-the-future": {}}}),
        json!({"number": 2, "question": "journal"}),
    ] {
        writeln!(input, "\x1e{frame}").unwrap();
    }
    drop(input);

    let output = String::from_utf8(host.wait_with_output().unwrap().stdout).unwrap();
    let frames = output
        .lines()
        .map(|line| serde_json::from_str::<Value>(&line[1..]).unwrap());
    let frames: Vec<Value> = frames.collect();
    let answer = |number: u64| {
        let frame = frames.iter().find(|frame| frame["answer"][0] == number);
        &frame.unwrap()["answer"][1]
    };
    assert_eq!(answer(1)["Err"]["refused"], true);
    assert_eq!(answer(2)["Ok"], json!([]));
}

#[test]
fn a_host_without_features_is_asked_only_what_the_first_release_knows() {
    let user = User::new();
    let run = |args: &[&str]| {
        let output = user
            .command(args)
            .args(["--host", "older"])
            .output()
            .unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.code().unwrap(), text)
    };
    assert!(run(&["list", "--json"]).1.contains("api-review"));
    assert_eq!(run(&["kill", "api-review", "--stage", "--yes"]).0, 0);
    assert!(run(&["apply", "--yes"]).1.contains("done: kill api-review"));

    let (status, text) = run(&["send", "smoke-tests", "hello", "--yes"]);
    assert_eq!(status, 1);
    assert!(text.contains("too old for `send`"), "{text}");
}

#[test]
fn a_read_only_client_does_not_close_a_lost_remedy_on_the_host() {
    let user = User::new();
    user.json(1, &["admit", "api-review", "--yes", "--host", "cut-before"]);
    let journal = user.json(0, &["--read-only", "journal", "--host", "cut-before"]);
    assert_eq!(journal["entries"][0]["results"][0]["status"], "unknown");
    assert!(!user.path("on-host/state/unstrand/sources").exists());
}

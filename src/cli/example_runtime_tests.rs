//! Tests that the commands and the monitor show the runs of `runtimes/example.rs`, although their
//! code never mentions that runtime.
//!
//! That runtime exists only in the test binary, so the test binary runs itself as `unstrand`.

use std::io::Read;

use clap::Parser;
use portable_pty::{CommandBuilder, PtySize};

use super::args::Cli;

const ARGUMENTS: &str = "UNSTRAND_TEST_ARGUMENTS";

#[test]
#[ignore = "the child process of the tests below, not a test"]
fn act_as_unstrand() {
    let arguments = std::env::var(ARGUMENTS).unwrap();
    let cli = Cli::parse_from(["unstrand"].into_iter().chain(arguments.split_whitespace()));
    super::run(cli).unwrap();
}

/// Runs a command in a terminal until the screen holds every wanted text.
fn assert_shows(command: &str, wanted: &[&str]) {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("jobs.txt"), "live-job\ndead-job\n").unwrap();
    let mut program = CommandBuilder::new(std::env::current_exe().unwrap());
    program.args(["act_as_unstrand", "--ignored", "--nocapture"]);
    program.cwd(home.path());
    program.env_clear();
    program.env("HOME", home.path());
    program.env("TERM", "xterm-256color");
    program.env(ARGUMENTS, format!("--state-dir . {command}"));
    let size = PtySize {
        rows: 200,
        cols: 200,
        ..PtySize::default()
    };
    let terminal = portable_pty::native_pty_system().openpty(size).unwrap();
    let mut child = terminal.slave.spawn_command(program).unwrap();
    drop(terminal.slave);

    // The monitor never ends by itself, so a text that does not come must not block the test.
    let mut killer = child.clone_killer();
    std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_secs(60));
        _ = killer.kill();
    });
    let side = 200.try_into().unwrap();
    let mut parser = vt100::Parser::new(side, side, 0);
    let mut output = terminal.master.try_clone_reader().unwrap();
    let mut bytes = [0; 4096];
    while !wanted
        .iter()
        .all(|text| parser.screen().contents().contains(text))
    {
        let count = output.read(&mut bytes).unwrap_or(0);
        assert!(
            count > 0,
            "{wanted:?} are not all in:\n{}",
            parser.screen().contents()
        );
        parser.process(&bytes[..count]);
    }
    _ = child.kill();
    child.wait().unwrap();
}

#[test]
fn list_shows_the_runs_of_a_new_runtime() {
    assert_shows("list", &["live-job", "dead-job", "stranded"]);
}

#[test]
fn audit_shows_its_findings_and_offers_no_remedy() {
    assert_shows(
        "audit",
        &[
            "dead-job",
            "Its name says that it is dead.",
            "can only be watched",
        ],
    );
}

#[test]
fn the_monitor_shows_its_runs() {
    assert_shows("", &["live-job", "dead-job", "1 STRANDED"]);
}

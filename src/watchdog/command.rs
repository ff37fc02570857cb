//! Runs the alert command. Only pipes are used, so the command works on a full disk.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use super::console::Console;
use super::send_error::{SendError, SendErrorKind};

const TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// A child that the command left in the background may keep its output open.
const LAST_OUTPUT_TIMEOUT: Duration = Duration::from_millis(200);

/// Runs a shell command with `input` on its stdin. Its output goes to our standard error.
pub fn run(
    command: &str,
    input: Vec<u8>,
    console: &Console,
    is_cancelled: &AtomicBool,
) -> Result<(), SendError> {
    let cannot_run =
        |error| SendErrorKind::UNAVAILABLE.because(format_args!("the command cannot run: {error}"));
    let (mut child, output) = spawn(command, input, console).map_err(cannot_run)?;
    let began = Instant::now();
    while began.elapsed() < TIMEOUT && !is_cancelled.load(Ordering::Relaxed) {
        let Some(status) = child.try_wait().map_err(cannot_run)? else {
            thread::sleep(POLL_INTERVAL);
            continue;
        };
        let ended = Instant::now();
        while !output.is_finished() && ended.elapsed() < LAST_OUTPUT_TIMEOUT {
            thread::sleep(POLL_INTERVAL);
        }
        if status.success() {
            return Ok(());
        }
        return Err(SendErrorKind::CommandFailed.because(format_args!("it ended with {status}")));
    }
    if kill_process_group(Pid::from_child(&child), Signal::KILL).is_ok() {
        let _ = child.wait();
    }
    let seconds = began.elapsed().as_secs();
    Err(SendErrorKind::CommandFailed.because(format_args!("it was stopped after {seconds}s")))
}

/// Returns the command, and the thread that passes its output on.
fn spawn(command: &str, input: Vec<u8>, console: &Console) -> io::Result<(Child, JoinHandle<()>)> {
    let (mut output, output_writer) = io::pipe()?;
    let mut child = Command::new("/bin/sh")
        .args(["-c", command])
        .env_remove("NOTIFY_SOCKET")
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(output_writer.try_clone()?)
        .stderr(output_writer)
        .spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        // A command does not have to read its input, so a failed write is ignored.
        thread::spawn(move || _ = stdin.write_all(&input));
    }
    let console = console.clone();
    let passing_on = thread::spawn(move || {
        let mut chunk = vec![0; 64 << 10];
        while let Ok(length @ 1..) = output.read(&mut chunk) {
            console.pass_on(&String::from_utf8_lossy(&chunk[..length]));
        }
    });
    Ok((child, passing_on))
}

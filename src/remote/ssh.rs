//! The `ssh` process of one connection.

use std::io::{BufRead, BufReader, Read};
use std::process::{ChildStderr, ChildStdin, ChildStdout, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use process_wrap::std::{ChildWrapper, CommandWrap, ProcessSession};

use super::frames;
use super::host::Host;
use super::protocol::Hello;

/// How long an `ssh` that has closed its output may take to exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// A running `ssh`, which is ended when this is dropped.
pub struct Ssh {
    process: Box<dyn ChildWrapper>,
    frames: Receiver<std::io::Result<Vec<u8>>>,
    error_lines: Receiver<Vec<String>>,
}

impl Ssh {
    pub fn start(host: &Host) -> Result<(Self, ChildStdin)> {
        let mut command = host.command();
        command.stdin(Stdio::piped());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        // In a session of its own, it has no terminal. So Ctrl-C cannot cut off a remedy, and a
        // jump host's prompt fails with its cause instead of waiting for an answer.
        let mut process = CommandWrap::from(command)
            .wrap(ProcessSession)
            .spawn()
            .context("cannot run `ssh`; install OpenSSH's client")?;
        let input = process.stdin().take().context("ssh has no input")?;
        let frames = read_frames(process.stdout().take().context("ssh has no output")?);
        let error_lines = read_last_lines(process.stderr().take().context("ssh has no stderr")?);
        let ssh = Self {
            process,
            frames,
            error_lines,
        };
        Ok((ssh, input))
    }

    pub fn read_hello(&mut self, host: &Host) -> Result<Hello> {
        while let Some(frame) = self.next_frame(host.timeout.duration())? {
            if let Ok(hello) = serde_json::from_slice(&frame) {
                return Ok(hello);
            }
        }
        let (status, error_lines) = self.wait_for_exit();
        Err(host.explain(status, &error_lines))
    }

    pub fn next_frame(&self, timeout: Duration) -> Result<Option<Vec<u8>>> {
        match self.frames.recv_timeout(timeout) {
            Ok(frame) => Ok(Some(frame?)),
            Err(RecvTimeoutError::Disconnected) => Ok(None),
            Err(RecvTimeoutError::Timeout) => {
                bail!("unreachable: no answer for {}s", timeout.as_secs())
            }
        }
    }

    /// The exit status, if it comes in time, and the last lines of stderr.
    pub fn wait_for_exit(&mut self) -> (Option<std::process::ExitStatus>, Vec<String>) {
        let deadline = Instant::now() + EXIT_TIMEOUT;
        // A shared connection's master can keep stderr open forever.
        let error_lines = self
            .error_lines
            .recv_timeout(EXIT_TIMEOUT)
            .unwrap_or_default();
        loop {
            match self.process.try_wait() {
                Ok(None) if Instant::now() < deadline => std::thread::sleep(EXIT_TIMEOUT / 100),
                status => return (status.ok().flatten(), error_lines),
            }
        }
    }
}

impl Drop for Ssh {
    fn drop(&mut self) {
        if let Ok(None) = self.process.try_wait() {
            // This kills the whole process group, which includes the connections to jump hosts.
            let _ = self.process.start_kill();
        }
        let _ = self.process.wait();
    }
}

fn read_frames(output: ChildStdout) -> Receiver<std::io::Result<Vec<u8>>> {
    let (sender, receiver) = mpsc::sync_channel(2);
    std::thread::spawn(move || {
        let mut output = BufReader::new(output);
        while let Some(frame) = frames::read(&mut output).transpose() {
            if sender.send(frame).is_err() {
                return;
            }
        }
    });
    receiver
}

/// Sends the last few lines, once the stream has ended.
fn read_last_lines(stderr: ChildStderr) -> Receiver<Vec<String>> {
    const KEPT: usize = 8;
    let (sender, error_lines) = mpsc::channel();
    std::thread::spawn(move || {
        let mut stderr = BufReader::new(stderr);
        let mut line = Vec::new();
        let mut lines = Vec::new();
        while let Ok(1..) = (&mut stderr).take(1024).read_until(b'\n', &mut line) {
            let text = String::from_utf8_lossy(&line).trim().to_owned();
            if !text.is_empty() {
                lines.push(text);
            }
            lines.drain(..lines.len().saturating_sub(KEPT));
            line.clear();
        }
        sender.send(lines)
    });
    error_lines
}

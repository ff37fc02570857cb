//! The `ssh` process of one connection.

use std::io::{BufRead, BufReader, Read};
use std::process::{ChildStderr, ChildStdin, ChildStdout, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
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
    error_lines: Arc<Mutex<Vec<String>>>,
    error_reader: JoinHandle<()>,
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
        let input = process.stdin().take().context("ssh has no stdin")?;
        let frames = read_frames(process.stdout().take().context("ssh has no stdout")?);
        let stderr = process.stderr().take().context("ssh has no stderr")?;
        let error_lines = Arc::<Mutex<Vec<String>>>::default();
        let kept = Arc::clone(&error_lines);
        let ssh = Self {
            process,
            frames,
            error_lines,
            error_reader: std::thread::spawn(move || keep_last_lines(stderr, &kept)),
        };
        Ok((ssh, input))
    }

    pub fn read_hello(&mut self, host: &Host) -> Result<Hello> {
        while let Some(frame) = self.next_frame(host.timeout.duration())? {
            // A login script can print something before `serve` starts.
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
        while !(self.error_reader.is_finished() && matches!(self.process.try_wait(), Ok(Some(_))))
            && Instant::now() < deadline
        {
            std::thread::sleep(EXIT_TIMEOUT / 100);
        }
        let status = self.process.try_wait().ok().flatten();
        (status, self.error_lines.lock().clone())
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

fn keep_last_lines(stderr: ChildStderr, kept: &Mutex<Vec<String>>) {
    const KEPT_LINES: usize = 8;
    let mut stderr = BufReader::new(stderr);
    let mut line = Vec::new();
    while let Ok(1..) = (&mut stderr).take(1024).read_until(b'\n', &mut line) {
        let text = String::from_utf8_lossy(&line).trim().to_owned();
        let mut lines = kept.lock();
        lines.extend((!text.is_empty()).then_some(text));
        if lines.len() > KEPT_LINES {
            lines.remove(0);
        }
        line.clear();
    }
}

//! The `ssh` process of one connection.

use std::io::{BufRead, BufReader, Read};
use std::process::{ChildStderr, ChildStdin, ChildStdout, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use process_wrap::std::{ChildWrapper, CommandWrap, ProcessSession};

use super::Host;
use super::protocol::{self, Hello};

/// How long an `ssh` that has closed its output gets to say why.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// A running `ssh`, which is ended when this is dropped.
pub struct Ssh {
    process: Box<dyn ChildWrapper>,
    frames: Receiver<std::io::Result<Vec<u8>>>,
    said: Receiver<Vec<String>>,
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
        let said = read_last_lines(process.stderr().take().context("ssh has no stderr")?);
        let ssh = Self {
            process,
            frames,
            said,
        };
        Ok((ssh, input))
    }

    pub fn greeting(&mut self, host: &Host) -> Result<Hello> {
        while let Some(frame) = self.next_frame(host.patience())? {
            if let Ok(hello) = serde_json::from_slice(&frame) {
                return Ok(hello);
            }
        }
        let (status, said) = self.last_words();
        bail!(host.explain(status, &said))
    }

    pub fn next_frame(&self, patience: Duration) -> Result<Option<Vec<u8>>> {
        match self.frames.recv_timeout(patience) {
            Ok(frame) => Ok(Some(frame?)),
            Err(RecvTimeoutError::Disconnected) => Ok(None),
            Err(RecvTimeoutError::Timeout) => {
                bail!("unreachable: no answer for {}s", patience.as_secs())
            }
        }
    }

    pub fn last_words(&mut self) -> (Option<std::process::ExitStatus>, Vec<String>) {
        let deadline = Instant::now() + LAST_WORDS;
        // A shared connection's master can hold stderr open for good.
        let said = self.said.recv_timeout(LAST_WORDS).unwrap_or_default();
        loop {
            match self.process.try_wait() {
                Ok(None) if Instant::now() < deadline => std::thread::sleep(LAST_WORDS / 100),
                status => return (status.ok().flatten(), said),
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
    let (sender, frames) = mpsc::sync_channel(2);
    std::thread::spawn(move || {
        let mut output = BufReader::new(output);
        while let Some(frame) = protocol::read(&mut output).transpose() {
            if sender.send(frame).is_err() {
                return;
            }
        }
    });
    frames
}

/// Gives the last few lines, once there are no more.
fn read_last_lines(stderr: ChildStderr) -> Receiver<Vec<String>> {
    const KEPT: usize = 4;
    let (sender, said) = mpsc::channel();
    std::thread::spawn(move || {
        let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
        let mut lines = Vec::new();
        while let Ok(1..) = (&mut stderr).take(1024).read_until(b'\n', &mut line) {
            let text = String::from_utf8_lossy(&line).trim().to_owned();
            lines.extend(Some(text).filter(|text| !text.is_empty()));
            lines.drain(..lines.len().saturating_sub(KEPT));
            line.clear();
        }
        sender.send(lines)
    });
    said
}

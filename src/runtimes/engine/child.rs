//! A child process and its three pipes. One thread serves them all, and never blocks on any.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::support::platform::process_tree;

/// No pipe holds more than this, so one read after the exit gets everything that the child wrote.
const MAX_READ_BYTES: u64 = 1 << 20;

pub struct ChildProcess {
    process: std::process::Child,
    status: Option<ExitStatus>,
    pub stdout: OutputPipe,
    pub stderr: OutputPipe,
    stdin: Option<File>,
    unwritten: VecDeque<u8>,
}

pub struct OutputPipe {
    /// The pipe is `None` once the child has closed its end.
    pipe: Option<File>,
    decoder: encoding_rs::Decoder,
}

fn non_blocking(pipe: Option<impl Into<OwnedFd>>) -> Option<File> {
    let pipe = File::from(pipe?.into());
    rustix::io::ioctl_fionbio(&pipe, true).ok()?;
    Some(pipe)
}

impl OutputPipe {
    fn new(pipe: Option<impl Into<OwnedFd>>) -> Self {
        Self {
            pipe: non_blocking(pipe),
            decoder: encoding_rs::UTF_8.new_decoder_without_bom_handling(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.pipe.is_some()
    }

    /// Returns what has arrived since the last read.
    pub fn read(&mut self) -> Vec<u8> {
        let Some(pipe) = &self.pipe else {
            return Vec::new();
        };
        let mut bytes = Vec::new();
        let is_closed = match pipe.take(MAX_READ_BYTES).read_to_end(&mut bytes) {
            Ok(count) => (count as u64) < MAX_READ_BYTES,
            Err(error) => error.kind() != ErrorKind::WouldBlock,
        };
        if is_closed {
            self.pipe = None;
        }
        bytes
    }

    /// Turns what `read` has just returned into text. A character can span two reads.
    pub fn decode(&mut self, bytes: &[u8]) -> String {
        if bytes.is_empty() {
            return String::new();
        }
        let capacity = self.decoder.max_utf8_buffer_length(bytes.len());
        let mut text = String::with_capacity(capacity.unwrap_or(0));
        _ = self
            .decoder
            .decode_to_string(bytes, &mut text, self.pipe.is_none());
        text
    }
}

impl ChildProcess {
    /// Starts the child in a process group of its own.
    pub fn start(command: &mut Command) -> std::io::Result<Self> {
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()?;
        Ok(Self {
            stdin: non_blocking(process.stdin.take()),
            stdout: OutputPipe::new(process.stdout.take()),
            stderr: OutputPipe::new(process.stderr.take()),
            unwritten: VecDeque::new(),
            status: None,
            process,
        })
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// Returns `None` while the child runs. It also reaps the orphans that this process has adopted.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        process_tree::reap_children(|pid, status| {
            if pid == self.process.id() {
                self.status.get_or_insert(status);
            }
        });
        self.status
    }

    pub fn wait(&mut self) -> std::io::Result<()> {
        if self.status.is_none() {
            self.status = Some(self.process.wait()?);
        }
        Ok(())
    }

    /// Adds `input` to what stdin is still to be given, and writes as much as the pipe takes.
    /// Unless `keep_open` is set, it closes stdin after the last byte.
    pub fn write(&mut self, input: Vec<u8>, keep_open: bool) {
        self.unwritten.extend(input);
        while !self.unwritten.is_empty()
            && let Some(stdin) = &mut self.stdin
        {
            match stdin.write(self.unwritten.as_slices().0) {
                Ok(count) => drop(self.unwritten.drain(..count)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                // A child does not have to read its input.
                Err(_) => self.stdin = None,
            }
        }
        // This frees the memory of a long task.
        self.unwritten = VecDeque::new();
        if !keep_open {
            self.stdin = None;
        }
    }

    /// Sleeps until a pipe is ready, `wake_up` becomes readable, or the timeout passes.
    pub fn wait_for_io(&self, mut wake_up: &UnixStream, timeout: Duration) -> Result<()> {
        let mut watched = vec![PollFd::new(wake_up, PollFlags::IN)];
        for pipe in [&self.stdout.pipe, &self.stderr.pipe].into_iter().flatten() {
            watched.push(PollFd::new(pipe, PollFlags::IN));
        }
        if let Some(stdin) = &self.stdin
            && !self.unwritten.is_empty()
        {
            watched.push(PollFd::new(stdin, PollFlags::OUT));
        }
        match poll(&mut watched, Some(&Timespec::try_from(timeout)?)) {
            Ok(_) | Err(rustix::io::Errno::INTR) => _ = wake_up.read(&mut [0; 64]),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

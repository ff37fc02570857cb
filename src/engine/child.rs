//! A child process and its three pipes, served from one thread without ever blocking on it.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// More than any pipe holds, so one read after the exit gets all that the child wrote.
const MOST_AT_ONCE: u64 = 1 << 20;

pub struct Child {
    pub process: std::process::Child,
    pub stdout: Stream,
    pub stderr: Stream,
    stdin: Option<File>,
    unwritten: VecDeque<u8>,
}

pub struct Stream {
    pipe: Option<File>,
    decoder: encoding_rs::Decoder,
}

fn unblocked(pipe: Option<impl Into<OwnedFd>>) -> Option<File> {
    let pipe = File::from(pipe?.into());
    rustix::io::ioctl_fionbio(&pipe, true).ok()?;
    Some(pipe)
}

impl Stream {
    fn new(pipe: Option<impl Into<OwnedFd>>) -> Self {
        Self {
            pipe: unblocked(pipe),
            decoder: encoding_rs::UTF_8.new_decoder_without_bom_handling(),
        }
    }

    /// What has arrived since the last read.
    pub fn read(&mut self) -> String {
        let (mut bytes, mut text) = (Vec::new(), String::new());
        let Some(pipe) = &self.pipe else { return text };
        let closed = match pipe.take(MOST_AT_ONCE).read_to_end(&mut bytes) {
            Ok(count) => (count as u64) < MOST_AT_ONCE,
            Err(error) => error.kind() != ErrorKind::WouldBlock,
        };
        text.reserve(
            self.decoder
                .max_utf8_buffer_length(bytes.len())
                .unwrap_or(0),
        );
        _ = self.decoder.decode_to_string(&bytes, &mut text, closed);
        self.pipe.take_if(|_| closed);
        text
    }
}

impl Child {
    pub fn start(command: &mut Command) -> std::io::Result<Self> {
        let piped = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut process = piped.process_group(0).spawn()?;
        Ok(Self {
            stdin: unblocked(process.stdin.take()),
            stdout: Stream::new(process.stdout.take()),
            stderr: Stream::new(process.stderr.take()),
            unwritten: VecDeque::new(),
            process,
        })
    }

    pub fn queue(&mut self, bytes: Vec<u8>) {
        self.unwritten.extend(bytes);
    }

    /// Writes what the pipe will take. Unless `more` may follow, stdin is closed after the last byte.
    pub fn write(&mut self, more: bool) {
        while let (Some(stdin), false) = (&mut self.stdin, self.unwritten.is_empty()) {
            match stdin.write(self.unwritten.as_slices().0) {
                Ok(count) => drop(self.unwritten.drain(..count)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                // A child need not read its input.
                Err(_) => self.stdin = None,
            }
        }
        self.unwritten = VecDeque::new();
        self.stdin.take_if(|_| !more);
    }

    /// Sleeps until a pipe is ready, `signals` is written to, or the time is up.
    pub fn wait_for_news(&self, mut signals: &UnixStream, at_most: Duration) -> Result<()> {
        let readable = [&self.stdout.pipe, &self.stderr.pipe].into_iter().flatten();
        let writable = self.stdin.iter().filter(|_| !self.unwritten.is_empty());
        let mut ready: Vec<_> = readable
            .map(|pipe| PollFd::new(pipe, PollFlags::IN))
            .chain(writable.map(|pipe| PollFd::new(pipe, PollFlags::OUT)))
            .chain([PollFd::new(signals, PollFlags::IN)])
            .collect();
        match poll(&mut ready, Some(&Timespec::try_from(at_most)?)) {
            Ok(_) | Err(rustix::io::Errno::INTR) => _ = signals.read(&mut [0; 64]),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

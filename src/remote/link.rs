//! Keeps one `ssh` connection up, mirrors the host's snapshot, and carries questions to it.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use foldhash::HashMap;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::de::DeserializeOwned;

use super::Host;
use super::delta::Mirror;
use super::wire::{self, Asked, Hello, Open, PROTOCOL, Question, Told};
use crate::source::Hint;
use crate::source::entry::Progress;
use crate::support::clock::{self, Millis, SECOND};
use crate::swarm::Snapshot;

const FIRST_RETRY: Duration = Duration::from_millis(500);
const SLOWEST_RETRY: Duration = Duration::from_secs(30);
/// How long an `ssh` that has closed its output gets to say why.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// The question was sent, or may have been, and no answer came.
#[derive(Debug, thiserror::Error)]
#[error(
    "the link to {0} was lost before it answered, so the outcome is unknown; `unstrand journal` will tell"
)]
pub struct LinkLost(pub String);

pub struct Link {
    host: Host,
    open: Open,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// `None` until the first attempt has an outcome.
    latest: Option<Result<Arc<Snapshot>, String>>,
    /// Present while connected. A write can block, so it has its own lock.
    input: Option<Arc<Mutex<ChildStdin>>>,
    waiting: HashMap<u64, Sender<Told>>,
    asked: u64,
    hints: Vec<Hint>,
    closed: bool,
}

impl Link {
    pub fn start(host: Host, open: Open) -> Arc<Self> {
        let link = Arc::new(Self {
            host,
            open,
            state: Mutex::default(),
            changed: Condvar::new(),
        });
        let kept = Arc::clone(&link);
        std::thread::spawn(move || kept.keep_up());
        link
    }

    /// The end of its input ends the host's `unstrand`, and with it `ssh`.
    pub fn close(&self) {
        let mut state = self.state();
        (state.closed, state.input) = (true, None);
        self.changed.notify_all();
    }

    pub fn subscribe(&self, hint: Hint) {
        self.state().hints.push(hint);
    }

    /// Blocks only until the first attempt to connect has an outcome.
    pub fn snapshot(&self) -> Result<Arc<Snapshot>> {
        let latest = self.tried().latest.clone();
        latest.context("not connected")?.map_err(anyhow::Error::msg)
    }

    /// Sends the question once. It fails with [`LinkLost`] only if the host may have received it.
    pub fn ask<T: DeserializeOwned>(
        &self,
        question: Question,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<T> {
        let (sender, replies) = mpsc::channel();
        let mut state = self.tried();
        let Some(input) = state.input.clone() else {
            let cause = state.latest.clone().and_then(Result::err);
            bail!("{}: {}", self.host.name, cause.unwrap_or_default());
        };
        state.asked += 1;
        let number = state.asked;
        state.waiting.insert(number, sender);
        drop(state);
        let lost = || anyhow!(LinkLost(self.host.name.clone()));
        wire::write(&mut *lock(&input), &Asked { number, question }).map_err(|_| lost())?;
        drop(input);
        for reply in replies {
            match reply {
                Told::Progress(_, news) => progress(news),
                Told::Answer(_, Ok(answer)) => return Ok(serde_json::from_value(answer)?),
                Told::Answer(_, Err(fault)) => return Err(fault).context(self.host.name.clone()),
                _ => {}
            }
        }
        Err(lost())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn tried(&self) -> MutexGuard<'_, State> {
        let untried = |state: &mut State| state.latest.is_none();
        let state = self.changed.wait_while(self.state(), untried);
        state.unwrap_or_else(PoisonError::into_inner)
    }

    fn publish(&self, latest: Result<Arc<Snapshot>, String>) {
        let mut state = self.state();
        state.latest = Some(latest);
        self.changed.notify_all();
        state.hints.iter().for_each(|hint| hint());
    }

    fn keep_up(&self) {
        let mut pause = FIRST_RETRY;
        loop {
            let began = Instant::now();
            let Err(cause) = self.connect();
            let mut state = self.state();
            let was_connected = state.input.take().is_some();
            let unanswered = std::mem::take(&mut state.waiting);
            drop(state);
            self.publish(Err(format!("{cause:#}")));
            drop(unanswered);
            if was_connected && began.elapsed() > SLOWEST_RETRY {
                pause = FIRST_RETRY;
            }
            let open = |state: &mut State| !state.closed;
            drop(self.changed.wait_timeout_while(self.state(), pause, open));
            if self.state().closed {
                return;
            }
            pause = SLOWEST_RETRY.min(pause * 2);
        }
    }

    /// Returns when the connection has ended, with the reason.
    fn connect(&self) -> Result<std::convert::Infallible> {
        let (mut ssh, mut input) = Ssh::start(&self.host)?;
        let hello = ssh.greeting(&self.host)?;
        let (name, ours) = (&self.host.name, Hello::ours().unstrand);
        let advice = format!(
            "{name} runs unstrand {}, and this is {ours}: install the same version on both",
            hello.unstrand
        );
        ensure!(
            hello.protocol == PROTOCOL,
            "{advice} (it speaks protocol {}, not {PROTOCOL})",
            hello.protocol
        );
        wire::write(&mut input, &self.open).context("the link was lost")?;
        self.state().input = Some(Arc::new(Mutex::new(input)));
        let (mut mirror, mut skew) = (Mirror::default(), Skew::default());
        let misread = || format!("cannot understand the host; {advice}");
        loop {
            ensure!(!self.state().closed, "closed");
            let Some(frame) = ssh.next_frame(self.host.patience())? else {
                let said = ssh.last_words().1.pop();
                bail!(
                    "the link was lost{}",
                    said.map(|line| format!(": {line}")).unwrap_or_default()
                );
            };
            let told = serde_json::from_slice(&frame).with_context(misread)?;
            let snapshot = match told {
                Told::Change(delta) => mirror.apply(delta).with_context(misread)?,
                Told::Beat(at) if skew.shifts(at - clock::now()) => {
                    let latest = self.state().latest.clone();
                    latest.and_then(Result::ok).map(Arc::unwrap_or_clone)
                }
                Told::Beat(_) => None,
                Told::Trouble(cause) => {
                    self.publish(Err(cause));
                    None
                }
                Told::Refused(why) => bail!(why),
                Told::Progress(number, _) | Told::Answer(number, _) => {
                    self.reply(number, told);
                    None
                }
            };
            if let Some(mut snapshot) = snapshot {
                snapshot.context.clock_offset = skew.offset;
                self.publish(Ok(Arc::new(snapshot)));
            }
        }
    }

    fn reply(&self, number: u64, told: Told) {
        let waiting = &mut self.state().waiting;
        let asker = match told {
            Told::Answer(..) => waiting.remove(&number),
            _ => waiting.get(&number).cloned(),
        };
        if let Some(asker) = asker {
            let _ = asker.send(told);
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How far the host's clock is ahead of ours.
#[derive(Default)]
struct Skew {
    offset: Millis,
    samples: VecDeque<Millis>,
}

impl Skew {
    /// A slow beat only ever reads too low, so the highest recent sample is the truest.
    fn shifts(&mut self, sample: Millis) -> bool {
        self.samples.truncate(4);
        self.samples.push_front(sample);
        let best = self.samples.iter().copied().fold(sample, Millis::max);
        let shifted = best.abs_diff(self.offset) > SECOND.unsigned_abs() / 2;
        if shifted {
            self.offset = best;
        }
        shifted
    }
}

/// A running `ssh`, which is ended when this is dropped.
struct Ssh {
    process: Child,
    frames: Receiver<std::io::Result<Vec<u8>>>,
    said: Receiver<Vec<String>>,
}

impl Ssh {
    fn start(host: &Host) -> Result<(Self, ChildStdin)> {
        let mut command = host.command()?;
        command.stdin(Stdio::piped());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command
            .spawn()
            .context("cannot run `ssh`; install OpenSSH's client")?;
        let input = process.stdin.take().context("ssh has no input")?;
        let frames = read_frames(process.stdout.take().context("ssh has no output")?);
        let said = read_last_lines(process.stderr.take().context("ssh has no stderr")?);
        let ssh = Self {
            process,
            frames,
            said,
        };
        Ok((ssh, input))
    }

    fn greeting(&mut self, host: &Host) -> Result<Hello> {
        while let Some(frame) = self.next_frame(host.patience())? {
            if let Ok(hello) = serde_json::from_slice(&frame) {
                return Ok(hello);
            }
        }
        let (status, said) = self.last_words();
        bail!(host.explain(status, &said))
    }

    fn next_frame(&self, patience: Duration) -> Result<Option<Vec<u8>>> {
        match self.frames.recv_timeout(patience) {
            Ok(frame) => Ok(Some(frame?)),
            Err(RecvTimeoutError::Disconnected) => Ok(None),
            Err(RecvTimeoutError::Timeout) => {
                bail!("unreachable: no answer for {}s", patience.as_secs())
            }
        }
    }

    fn last_words(&mut self) -> (Option<std::process::ExitStatus>, Vec<String>) {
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
            // The group holds its jump hosts' connections too.
            let _ = kill_process_group(Pid::from_child(&self.process), Signal::KILL);
        }
        let _ = self.process.wait();
    }
}

fn read_frames(output: ChildStdout) -> Receiver<std::io::Result<Vec<u8>>> {
    let (sender, frames) = mpsc::sync_channel(2);
    std::thread::spawn(move || {
        let mut output = BufReader::new(output);
        while let Some(frame) = wire::read(&mut output).transpose() {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_that_differs_is_followed_and_one_late_beat_is_not() {
        let mut skew = Skew::default();
        let shifts = [-20, 60_000, 57_000, 60_010].map(|sample| skew.shifts(sample));
        assert_eq!((shifts, skew.offset), ([false, true, false, false], 60_000));
    }
}

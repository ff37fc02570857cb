//! Keeps one `ssh` connection up, mirrors the host's snapshot, and carries questions to it.

use std::collections::VecDeque;
use std::process::ChildStdin;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use foldhash::HashMap;
use parking_lot::{Condvar, Mutex, MutexGuard};
use serde::de::DeserializeOwned;

use super::Host;
use super::delta::Mirror;
use super::protocol::{self, Asked, Hello, Open, PROTOCOL, Question, Told};
use super::ssh::Ssh;
use crate::model::Snapshot;
use crate::source::entry::Progress;
use crate::source::{Hint, LinkLost, Refused};
use crate::support::clock::{self, Millis, SECOND};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const SLOWEST_RETRY: Duration = Duration::from_secs(30);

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
        protocol::write(&mut *input.lock(), &Asked { number, question }).map_err(|_| lost())?;
        drop(input);
        for reply in replies {
            match reply {
                Told::Progress(_, news) => progress(news),
                Told::Answer(_, Ok(answer)) => return Ok(serde_json::from_value(answer)?),
                Told::Answer(_, Err(fault)) if fault.refused => {
                    bail!(Refused(format!("{}: {fault}", self.host.name)))
                }
                Told::Answer(_, Err(fault)) => return Err(fault).context(self.host.name.clone()),
                _ => {}
            }
        }
        Err(lost())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    fn tried(&self) -> MutexGuard<'_, State> {
        let untried = |state: &mut State| state.latest.is_none();
        let mut state = self.state();
        self.changed.wait_while(&mut state, untried);
        state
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
            self.changed.wait_while_for(&mut self.state(), open, pause);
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
        protocol::write(&mut input, &self.open).context("the link was lost")?;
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
